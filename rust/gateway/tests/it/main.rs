//! Markdown against its specifications, and against anything at all.

#![allow(clippy::unwrap_used)]

mod commonmark;
mod extensions;
mod safety;

/// HTML in one spelling, without what we add to every link, table and check box.
fn normal(html: &str) -> String {
    let mut parser = ammonia::Builder::default();
    parser
        .link_rel(None)
        .add_tags(["input"])
        .add_generic_attributes(["align", "checked", "class", "disabled", "type"]);
    let html = html.replace(r##"href="#file="##, r#"href=""#);
    parser.clean(&html).to_string().replace(">\n<", "><").trim_end().to_owned()
}
