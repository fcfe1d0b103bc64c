use heartwood_models::Redactor;
use proptest::prelude::*;

use crate::seeded;

const KEY: &str = "sk-sk-0123456789";

#[test]
fn a_key_is_removed_and_a_placeholder_is_not() {
    let redacted = |key: &str| Redactor::new(Some(&key.into())).text(&format!("use {key}."));
    assert_eq!(redacted(KEY), "use [key removed].");
    assert_eq!(redacted("ollama"), "use ollama.");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_stream_is_redacted_as_the_whole_text_would_be(text in "(sk-|0123456789|sk-sk-0123456789|é){0,12}", size in 1..20usize) {
        let redactor = Redactor::new(Some(&KEY.into()));
        let mut stream = redactor.stream();
        let mut clean: Vec<u8> = text.as_bytes().chunks(size).flat_map(|piece| stream.push(piece)).collect();
        clean.extend(stream.finish());
        prop_assert_eq!(String::from_utf8(clean).unwrap(), redactor.text(&text));
    }
}
