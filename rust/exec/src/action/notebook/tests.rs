use super::*;

/// As no tool would write it again: its own order of keys, escapes and numbers.
const ODD: &str = "\u{feff}{\r\n\t\"nbformat\": 4, \"nbformat_minor\": 4, \"metadata\": {\"z\": 1.50, \"a\": \"\\u00e9\"},\r\n\t\"cells\": [\r\n\t\t\
    {\"source\": \"x = 1\", \"metadata\": {\"n\": 1e3}, \"cell_type\": \"code\", \"outputs\": [{\"output_type\": \"stream\", \"text\": \"old\"}], \"execution_count\": 7},\r\n\t\t\
    {\"cell_type\":\"markdown\",\"source\":[\"\\u00e9\"],\"metadata\":{}}\r\n\t]\r\n}";

fn applied(edit: &CellEdit, text: &str) -> String {
    String::from_utf8(edit.apply(Some(text.as_bytes())).unwrap()).unwrap()
}

#[test]
fn inserting_a_cell_anywhere_and_deleting_it_gives_the_same_bytes() {
    let empty = String::from_utf8(document::empty(json!({}))).unwrap();
    for (text, places, has_ids) in [(ODD, 0..=2, false), (&empty, 0..=0, true)] {
        for index in places {
            let insert = CellEdit::Insert {
                index: Some(index),
                cell_type: CellType::Code,
                source: "a\n\"b\"".into(),
            };
            let longer = applied(&insert, text);
            let cell = &Document::read(longer.as_bytes()).unwrap().cells()[index].clone();
            assert_eq!(
                (&cell["source"], cell["id"].is_string()),
                (&json!(["a\n", "\"b\""]), has_ids)
            );
            assert_eq!(longer.contains('\r'), !longer.replace("\r\n", "").contains('\n'));
            assert_eq!(applied(&CellEdit::Delete { index }, &longer), text);
        }
    }
}

#[test]
fn replacing_a_source_clears_its_outputs_and_moves_nothing_else() {
    let replace = |index, cell_type| CellEdit::Replace { index, cell_type, source: String::new() };
    let expected = ODD
        .replace("\"x = 1\"", "[]")
        .replace("[{\"output_type\": \"stream\", \"text\": \"old\"}]", "[]")
        .replace(": 7}", ": null}");
    assert_eq!(applied(&replace(0, None), ODD), expected);
    let retyped = applied(&replace(0, Some(CellType::Markdown)), ODD);
    let cell = &Document::read(retyped.as_bytes()).unwrap().cells()[0].clone();
    assert_eq!(*cell, json!({ "cell_type": "markdown", "metadata": { "n": 1e3 }, "source": [] }));
    assert_eq!(replace(2, None).apply(Some(ODD.as_bytes())), Err(EditError::NoSuchCell(2)));
}

#[test]
fn what_is_not_a_notebook_of_format_4_is_refused() {
    for (text, why) in [
        ("", EditError::EmptyNotebook),
        ("[]", EditError::NotNotebook),
        (&ODD[..90], EditError::NotNotebook),
        (r#"{"worksheets": [], "nbformat": 3}"#, EditError::OldNotebook(3)),
        (r#"{"cells": [1], "nbformat": 4}"#, EditError::InvalidCell(0)),
        (&ODD.replace("old", r"half of \ud83d"), EditError::InvalidCell(0)),
        (&ODD.replace("outputs", "results"), EditError::InvalidCell(0)),
    ] {
        assert_eq!(code(text.as_bytes()), Err(why));
    }
    assert_eq!(code(ODD.as_bytes()).unwrap(), "# Cell 0\nx = 1\n");
}
