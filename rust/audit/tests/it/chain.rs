use heartwood_audit::{Chain, Fault};
use heartwood_protocol::{Digest, Event, Stamped};
use proptest::prelude::*;

fn chain(id: &str) -> Chain {
    Chain::new(id.parse().unwrap())
}

fn lines(id: &str, texts: &[&str]) -> Vec<String> {
    let mut chain = chain(id);
    let record = |text: &&str| {
        let event = Event::UserMessage { text: (*text).into() };
        let occurred_at = "2026-01-01T00:00:00Z".into();
        chain.extend(&Stamped { sequence: chain.length(), occurred_at, event }, text)
    };
    texts.iter().map(record).collect()
}

/// The length of the chain, or the place and kind of its first fault.
fn check<L: AsRef<[u8]>>(lines: &[L]) -> Result<u64, (u64, Fault)> {
    let mut chain = chain("session-main");
    for line in lines {
        chain.follow(line.as_ref()).map_err(|fault| (chain.length(), fault))?;
    }
    Ok(chain.length())
}

#[test]
fn moved_missing_and_foreign_records_break_the_chain() {
    let [a, b, c] = &lines("session-main", &["a", "b", "c"])[..] else { panic!() };
    assert_eq!(check(&[a, b, c]), Ok(3));
    assert_eq!(check(&[a, c]), Err((1, Fault::OutOfPlace)));
    assert_eq!(check(&[a, c, b]), Err((1, Fault::OutOfPlace)));
    assert_eq!(check(&[a, b, b]), Err((2, Fault::OutOfPlace)));
    assert_eq!(check(&[a, &lines("session-main", &["x", "b"])[1]]), Err((1, Fault::Unlinked)));
    assert_eq!(check(&lines("other", &["a"])), Err((0, Fault::Foreign)));
}

#[test]
fn another_spelling_of_the_same_record_is_refused() {
    let line = &lines("session-main", &["a"])[0];
    let repeated = line.replace(r#""payload":{"#, r#""payload":{"content_chars":99,"#);
    assert_eq!(check(&[repeated]), Err((0, Fault::Malformed)));
    // Its hash is that of its own bytes, so only the spelling is wrong.
    let rest = line[line.find(',').unwrap()..].replace("chars", "char\\u0073");
    let hash = Digest::of(format!(r#"{{"event_hash":null{rest}"#));
    assert_eq!(check(&[format!(r#"{{"event_hash":"{hash}"{rest}"#)]), Err((0, Fault::Altered)));
}

#[test]
fn a_record_binds_only_its_own_event() {
    let line = lines("s", &["yes"]).remove(0);
    let record = chain("s").follow(line.as_bytes()).unwrap();
    assert_eq!(record.binds(b"yes"), Ok(()));
    assert_eq!(record.binds(b"no"), Err(Fault::EventAltered));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_changed_byte_breaks_the_chain_at_that_record(which in 0..3usize, at: prop::sample::Index, flip in 1..=255u8) {
        let mut lines: Vec<_> = lines("session-main", &["a", "b", "c"]).into_iter().map(String::into_bytes).collect();
        *at.get_mut(&mut lines[which]) ^= flip;
        prop_assert_eq!(check(&lines).map_err(|(place, _)| place), Err(which as u64));
    }
}
