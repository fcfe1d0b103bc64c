//! GitHub-flavoured Markdown that nobody vouches for.
//!
//! The parser's events are filtered first, and the HTML made from them is then cleaned against a
//! list of what may remain. Either step alone would keep scripts out.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use heartwood_protocol::safe;
use linkify::{LinkFinder, LinkKind};
use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd,
    TextMergeStream,
};
use url::Url;

use super::spell_out_in_html;

/// About sixty printed pages.
pub const MAX_BYTES: usize = 200_000;
const MAX_DEPTH: usize = 32;
/// Parsing nested tags takes time with the square of their number.
const MAX_TAGS: usize = 2000;

/// A link that starts so opens the project's file, in the page's own viewer.
const FILE_LINK: &str = "#file=";
const SCHEMES: [&str; 3] = ["http", "https", "mailto"];

static CLEANER: LazyLock<ammonia::Builder> = LazyLock::new(|| {
    let tags = "a blockquote br code del em h3 h4 h5 h6 hr input li ol p pre strong table tbody td th thead tr ul";
    let attributes: [(&str, &[&str]); 6] = [
        ("a", &["href", "title"]),
        ("code", &["class"]),
        ("input", &["aria-label", "checked", "disabled", "type"]),
        ("ol", &["start"]),
        ("td", &["align"]),
        ("th", &["align"]),
    ];
    let mut cleaner = ammonia::Builder::empty();
    cleaner
        .tags(tags.split(' ').collect())
        .generic_attributes(HashSet::new())
        .tag_attributes(HashMap::from(
            attributes.map(|(tag, names)| (tag, names.iter().copied().collect())),
        ))
        .set_tag_attribute_value("a", "target", "_blank")
        .set_tag_attribute_value("table", "tabindex", "0")
        .link_rel(Some("noopener noreferrer"))
        .url_schemes(SCHEMES.into())
        .url_relative(ammonia::UrlRelative::Custom(Box::new(only_files)));
    cleaner
});

static WORDS: LazyLock<ammonia::Builder> = LazyLock::new(|| {
    let mut cleaner = ammonia::Builder::empty();
    cleaner.clean_content_tags(["script", "style"].into());
    cleaner
});

/// Whether what parses as a tag is likelier to be a comparison, as in `age<cutoff and bmi>30`.
fn is_prose(tag: &str) -> bool {
    static ELEMENTS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let active = "audio base body button embed font form iframe input link math \
             meta object script source style svg textarea title video";
        ammonia::Builder::default().clone_tags().into_iter().chain(active.split(' ')).collect()
    });
    let inside = tag.trim_matches(['<', '/', '>', ' ']).to_lowercase();
    let (name, rest) = inside.split_once(char::is_whitespace).unwrap_or((&inside, ""));
    let is_element = ELEMENTS.contains(name) && (rest.is_empty() || rest.contains('='));
    !(is_element || name.starts_with(['!', '?']))
}

fn only_files(url: &str) -> Option<std::borrow::Cow<'_, str>> {
    url.starts_with(FILE_LINK).then_some(url.into())
}

pub fn render(source: &str) -> String {
    let shown = &source[..source.floor_char_boundary(MAX_BYTES)];
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut filter = Filter::default();
    TextMergeStream::new(Parser::new_ext(shown, options)).for_each(|event| filter.take(event));

    let (mut html, mut is_cut) = (String::new(), shown.len() < source.len());
    // A short text can repeat one long address very many times.
    let mut room = 4 * MAX_BYTES;
    let events = filter.events.into_iter().take_while(|event| {
        let cost = match event {
            Event::Start(Tag::Link { dest_url, title, .. }) => dest_url.len() + title.len(),
            _ => 4,
        };
        is_cut |= cost > room;
        room.checked_sub(cost).map(|left| room = left).is_some()
    });
    pulldown_cmark::html::push_html(&mut html, events);
    let mut html = CLEANER.clean(&html).to_string();
    let notes = [
        (filter.has_lost_html, "HTML in this text is not shown."),
        (is_cut, "This text is too long to show in full."),
    ];
    for (_, note) in notes.into_iter().filter(|(applies, _)| *applies) {
        html.extend([r#"<p class="note">"#, note, "</p>\n"]);
    }
    html
}

#[derive(Default)]
struct Filter<'a> {
    events: Vec<Event<'a>>,
    /// How each element that is open will end, if it is shown at all.
    open: Vec<Option<Event<'a>>>,
    /// The depth at which a link, an image or a code block began. Text in them is never linked.
    literal_from: Option<usize>,
    columns: Vec<Alignment>,
    column: usize,
    is_table_head: bool,
    /// The block of HTML that is being read.
    block: String,
    tags_read: usize,
    has_lost_html: bool,
}

impl<'a> Filter<'a> {
    fn take(&mut self, event: Event<'a>) {
        match event {
            Event::Start(tag) => {
                if matches!(tag, Tag::Link { .. } | Tag::Image { .. } | Tag::CodeBlock(_)) {
                    self.literal_from.get_or_insert(self.open.len());
                }
                let shown = (self.open.len() < MAX_DEPTH).then(|| self.element(tag)).flatten();
                let (start, end) = shown.unzip();
                self.events.extend(start);
                self.open.push(end);
            }
            Event::End(tag) => {
                self.events.extend(self.open.pop().flatten());
                if tag == TagEnd::HtmlBlock {
                    self.end_block();
                }
                self.literal_from.take_if(|depth| *depth == self.open.len());
                self.is_table_head &= tag != TagEnd::TableHead;
            }
            Event::Text(text) if self.literal_from.is_none() => self.linkify(&safe::prose(&text)),
            Event::Text(text) => self.text(&safe::prose(&text)),
            Event::Code(code) => self.events.push(Event::Code(safe::prose(&code).into())),
            // It is the only way to break a line in a table's cell.
            Event::InlineHtml(html) if matches!(&*html, "<br>" | "<br/>" | "<br />") => {
                self.events.push(Event::HardBreak);
            }
            Event::InlineHtml(html) if is_prose(&html) => self.text(&safe::prose(&html)),
            Event::Html(html) => self.block += &html,
            Event::TaskListMarker(is_done) => {
                let state =
                    if is_done { r#"checked aria-label="Done""# } else { r#"aria-label="To do""# };
                self.events.push(Event::InlineHtml(
                    format!(r#"<input type="checkbox" disabled {state}> "#).into(),
                ));
            }
            Event::SoftBreak | Event::HardBreak | Event::Rule => self.events.push(event),
            _ => self.has_lost_html = true,
        }
    }

    /// Its tags go, and the words between them stay.
    fn end_block(&mut self) {
        let block = std::mem::take(&mut self.block);
        self.has_lost_html = true;
        self.tags_read += block.matches('<').count();
        if self.tags_read <= MAX_TAGS {
            let words = spell_out_in_html(WORDS.clean(&block).to_string().trim());
            self.events.extend(
                (!words.is_empty()).then(|| Event::Html(format!("<p>{words}</p>\n").into())),
            );
        }
    }

    /// The events that start and end an element, or `None` to show only what is inside it.
    fn element(&mut self, tag: Tag<'a>) -> Option<(Event<'a>, Event<'a>)> {
        let tag = match tag {
            Tag::HtmlBlock => return None,
            Tag::Image { .. } => {
                return Some((Event::Text("[image not loaded: ".into()), Event::Text("]".into())));
            }
            // The page has its own first two levels.
            Tag::Heading { level, .. } => Tag::Heading {
                level: HeadingLevel::try_from(level as usize + 2).unwrap_or(HeadingLevel::H6),
                id: None,
                classes: Vec::new(),
                attrs: Vec::new(),
            },
            Tag::Link { link_type: LinkType::Email, dest_url, .. } => {
                link(&format!("mailto:{dest_url}"), "")?
            }
            Tag::Link { dest_url, title, .. } => link(&dest_url, &title)?,
            // The language becomes a class, and a second word would be one of the page's own.
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                let language = info.split_whitespace().next().unwrap_or_default();
                Tag::CodeBlock(CodeBlockKind::Fenced(safe::line(language).into()))
            }
            Tag::Table(ref columns) => {
                self.columns.clone_from(columns);
                tag
            }
            Tag::TableHead | Tag::TableRow => {
                (self.column, self.is_table_head) = (0, tag == Tag::TableHead);
                tag
            }
            Tag::TableCell => return Some(self.cell()),
            tag => tag,
        };
        let end = tag.to_end();
        Some((Event::Start(tag), Event::End(end)))
    }

    /// The parser's own cells have a `style`, which the page forbids.
    fn cell(&mut self) -> (Event<'a>, Event<'a>) {
        let name = if self.is_table_head { "th" } else { "td" };
        let align = match self.columns.get(self.column) {
            Some(Alignment::Left) => r#" align="left""#,
            Some(Alignment::Center) => r#" align="center""#,
            Some(Alignment::Right) => r#" align="right""#,
            Some(Alignment::None) | None => "",
        };
        self.column += 1;
        (
            Event::InlineHtml(format!("<{name}{align}>").into()),
            Event::InlineHtml(format!("</{name}>").into()),
        )
    }

    /// GitHub's extended autolinks: `http`, `https`, `www.` and mail addresses, and never a file's name.
    fn linkify(&mut self, text: &str) {
        for span in LinkFinder::new().url_must_have_scheme(false).spans(text) {
            let found = span.as_str();
            let address = match span.kind() {
                Some(LinkKind::Email) => Some(format!("mailto:{found}")),
                Some(_) if found.starts_with("www.") => Some(format!("http://{found}")),
                Some(_) if found.contains("://") => Some(found.to_owned()),
                _ => None,
            };
            let tag = address.and_then(|address| link(&address, ""));
            let end = tag.as_ref().map(|tag| Event::End(tag.to_end()));
            self.events.extend(tag.map(Event::Start));
            self.text(found);
            self.events.extend(end);
        }
    }

    fn text(&mut self, text: &str) {
        self.events.push(Event::Text(text.to_owned().into()));
    }
}

/// `None` for an address that is neither a file of the project nor safe to offer.
fn link(address: &str, title: &str) -> Option<Tag<'static>> {
    let address = match Url::parse(address) {
        // To a browser, `https:name` is a path on the page's own server.
        Ok(url)
            if url.scheme() == "mailto"
                || address.get(url.scheme().len()..)?.starts_with("://") =>
        {
            SCHEMES.contains(&url.scheme()).then(|| address.to_owned())?
        }
        Err(url::ParseError::RelativeUrlWithoutBase)
            if !(address.is_empty() || address.starts_with('#') || address.starts_with("//")) =>
        {
            format!("{FILE_LINK}{address}")
        }
        _ => return None,
    };
    let title = safe::prose(title).into();
    Some(Tag::Link { link_type: LinkType::Inline, dest_url: address.into(), title, id: "".into() })
}
