//! A page's words, as a browser's tokenizer finds them.

use std::cell::{Cell, RefCell};

use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{
    BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer,
};

const PICTURES: [&str; 7] = ["img", "svg", "canvas", "video", "audio", "object", "embed"];
const MAX_SPAN: usize = 100;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// With its tables ruled with bars. Markup in a comment or an attribute is read too.
    pub text: String,
    pub scripts: Vec<String>,
    /// The comments, the attributes that hold markup or words, and those of scripts.
    pub hidden: Vec<String>,
    /// It ends inside a tag or a comment, which may have swallowed anything.
    pub is_cut: bool,
    pub has_pictures: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Within {
    #[default]
    Text,
    Preformatted,
    Script,
    Style,
}

#[derive(Default)]
struct Reader {
    page: RefCell<Page>,
    within: Cell<Within>,
    run: RefCell<String>,
    has_ended: Cell<bool>,
    /// For each column of the table, how many more rows its last cell spans.
    spans: RefCell<Vec<usize>>,
    /// The column that comes next, and how many of those before it have yet to get their bars.
    column: Cell<(usize, usize)>,
    is_in_cell: Cell<bool>,
}

impl Page {
    pub fn read(html: &str) -> Self {
        let mut page = Self::tokenize(html);
        for inner in page.hidden.iter().filter(|hidden| is_markup(hidden)) {
            page.text = page.text + "\n\n" + &Self::tokenize(inner).text;
        }
        page
    }

    fn tokenize(html: &str) -> Self {
        let (tokenizer, input) =
            (Tokenizer::new(Reader::default(), Default::default()), BufferQueue::default());
        input.push_back(html.into());
        let _ = tokenizer.feed(&input);
        tokenizer.sink.has_ended.set(true);
        tokenizer.end();
        tokenizer.sink.page.take()
    }
}

impl TokenSink for Reader {
    type Handle = ();

    fn process_token(&self, token: Token, _: u64) -> TokenSinkResult<()> {
        match token {
            Token::CharacterTokens(words) => self.run.borrow_mut().push_str(&words),
            Token::CommentToken(words) => self.page.borrow_mut().hidden.push(words.into()),
            Token::ParseError(_) if self.has_ended.get() => self.page.borrow_mut().is_cut = true,
            Token::TagToken(tag) => return self.tag(&tag),
            Token::EOFToken => self.end_run(),
            _ => {}
        }
        TokenSinkResult::Continue
    }
}

impl Reader {
    fn tag(&self, tag: &Tag) -> TokenSinkResult<()> {
        self.end_run();
        let is_start = tag.kind == TagKind::StartTag;
        let is_told = |name: &str| {
            ["title", "alt", "value"].contains(&name)
                || name.starts_with("data-")
                || name.starts_with("aria-")
        };
        let hidden = tag
            .attrs
            .iter()
            .filter(|it| &*tag.name == "script" || is_markup(&it.value) || is_told(&it.name.local));
        self.page.borrow_mut().hidden.extend(hidden.map(|it| String::from(&it.value)));
        self.page.borrow_mut().has_pictures |= PICTURES.contains(&&*tag.name);
        self.keep_columns(tag, is_start);
        self.page.borrow_mut().text += match (&*tag.name, is_start) {
            ("td" | "th", true) => "|",
            ("tr", false) => "|\n",
            ("br", _) => {
                if self.is_in_cell.get() {
                    " "
                } else {
                    "\n"
                }
            }
            ("p" | "div", _) if self.is_in_cell.get() => " ",
            ("table", _)
            | ("caption" | "p" | "div" | "li" | "h1" | "h2" | "h3" | "text", false) => "\n",
            _ => "",
        };
        let (within, next) = match &*tag.name {
            _ if !is_start || tag.self_closing => (Within::Text, TokenSinkResult::Continue),
            "script" => (Within::Script, TokenSinkResult::RawData(RawKind::ScriptData)),
            "style" => (Within::Style, TokenSinkResult::RawData(RawKind::Rawtext)),
            "pre" | "code" => (Within::Preformatted, TokenSinkResult::Continue),
            _ => (Within::Text, TokenSinkResult::Continue),
        };
        self.within.set(within);
        next
    }

    /// A cell that spans others leaves those blank, so that each bar is under its like.
    fn keep_columns(&self, tag: &Tag, is_start: bool) {
        let (mut spans, (mut column, mut owed)) = (self.spans.borrow_mut(), self.column.get());
        let span = |name: &str| {
            let given = tag.attrs.iter().find(|it| &*it.name.local == name);
            given.and_then(|it| it.value.trim().parse().ok()).unwrap_or(1_usize).clamp(1, MAX_SPAN)
        };
        match (&*tag.name, is_start) {
            ("table", _) => spans.clear(),
            ("tr", true) => {
                spans.iter_mut().for_each(|rows| *rows = rows.saturating_sub(1));
                (column, owed) = (0, 0);
            }
            ("tr", false) => self.page.borrow_mut().text += &"|".repeat(std::mem::take(&mut owed)),
            ("td" | "th", true) => {
                let taken = spans.iter().skip(column).take_while(|rows| **rows > 0).count();
                self.page.borrow_mut().text += &"|".repeat(owed + taken);
                let (first, width) = (column + taken, span("colspan"));
                let length = spans.len().max(first + width);
                spans.resize(length, 0);
                spans[first..first + width].fill(span("rowspan"));
                (column, owed) = (first + width, width - 1);
            }
            _ => {}
        }
        self.column.set((column, owed));
        if ["td", "th", "tr", "table"].contains(&&*tag.name) {
            self.is_in_cell.set(is_start && tag.name.len() == 2 && &*tag.name != "tr");
        }
    }

    /// Takes what lay between two tags.
    fn end_run(&self) {
        let (run, mut page) = (self.run.take().replace('\u{a0}', " "), self.page.borrow_mut());
        match self.within.get() {
            _ if run.is_empty() => {}
            Within::Text if run.trim().is_empty() && page.text.ends_with([' ', '\n', '|']) => {}
            Within::Text => page.text += &run.replace('\n', " ").replace('|', "¦"),
            Within::Preformatted => page.text += &run,
            Within::Script => page.scripts.push(run),
            Within::Style => {}
        }
    }
}

fn is_markup(text: &str) -> bool {
    text.contains(['<', '>'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_reads_as_a_browser_shows_it() {
        let cases: [(&str, &str, &[&str]); 8] = [
            ("<TABLE><tr><th>a\n</th><td>&lt;5</td></tr></TABLE>", "\n|a |<5|\n\n", &[]),
            ("<p title='a>b'>n &#61; 3 < 4</p>", "n = 3 < 4\n\n\na>b", &["a>b"]),
            ("<pre>a\nb</pre><style>td { top: 3px }</style>", "a\nb", &[]),
            ("<script>if (a<b) x = '<td>'</script>c", "c", &["if (a<b) x = '<td>'"]),
            ("a<!-- MRN1 -->", "a", &[" MRN1 "]),
            ("<b>3</b>&nbsp;<b>patients</b> <i>died</i>", "3 patients died", &[]),
            ("<!--<p>3 people</p>-->", "\n\n3 people\n", &["<p>3 people</p>"]),
            ("<script id=MRN1></script>", "", &["MRN1"]),
        ];
        for (html, text, unseen) in cases {
            let page = Page::read(html);
            assert_eq!((page.text.as_str(), page.is_cut), (text, false));
            assert_eq!([page.scripts, page.hidden].concat(), unseen);
        }
    }

    #[test]
    fn a_page_that_ends_inside_a_tag_or_comment_is_cut() {
        for html in ["<p class=\"a>hi</p><p>3</p>", "<!-- a", "<script><!-- <script> </script>3"] {
            assert!(Page::read(html).is_cut, "{html}");
        }
    }
}
