//! A page's words, as a browser's tokenizer finds them.

use std::cell::{Cell, RefCell};

use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{
    BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer,
};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// With its tables ruled with bars. Markup in a comment or an attribute is read too.
    pub text: String,
    pub scripts: Vec<String>,
    /// The comments, the attributes that hold markup, and those of scripts.
    pub hidden: Vec<String>,
    /// It ends inside a tag or a comment, which may have swallowed anything.
    pub is_cut: bool,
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
        let values = tag.attrs.iter().map(|attribute| &attribute.value);
        let hidden = values.filter(|value| &*tag.name == "script" || is_markup(value));
        self.page.borrow_mut().hidden.extend(hidden.map(String::from));
        self.page.borrow_mut().text += match (&*tag.name, is_start) {
            ("td" | "th", true) => "|",
            ("tr", false) => "|\n",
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

    /// Takes what lay between two tags.
    fn end_run(&self) {
        let (run, mut page) = (self.run.take().replace('\u{a0}', " "), self.page.borrow_mut());
        match self.within.get() {
            _ if run.is_empty() => {}
            Within::Text if run.trim().is_empty() && page.text.ends_with([' ', '\n', '|']) => {}
            Within::Text => page.text += &run.replace('\n', " "),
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
