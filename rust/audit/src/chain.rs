//! Making and checking the links of a chain.

use heartwood_protocol::evidence::Verified;
use heartwood_protocol::{Digest, SessionId, Stamped};
use serde_json::json;

use crate::canonical::Canonicalizer;
use crate::{Audited, canonical};

pub(crate) const SCHEMA: &str = "heartwood.audit-event.v1";

/// The payload key under which a record holds the hash of its full event.
const BINDING: &str = "session_event_hash";

/// What comes before each of a record's nine values.
const KEYS: [&str; 9] = [
    r#"{"event_hash":"#,
    r#","event_id":"#,
    r#","event_type":"#,
    r#","occurred_at":"#,
    r#","payload":"#,
    r#","previous_event_hash":"#,
    r#","schema_version":"#,
    r#","sequence":"#,
    r#","session_id":"#,
];

/// The end of a chain. It moves only by making the next record or by checking it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain {
    id: SessionId,
    length: u64,
    head: Option<Digest>,
}

/// One line of an audit export, known to be canonical and to match its own hash.
#[derive(Debug)]
pub struct Record<'a> {
    hash: Digest,
    payload: &'a str,
    previous: Option<&'a str>,
    sequence: u64,
    session_id: &'a str,
}

/// What is wrong with the first record that fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("it is not an audit record")]
    Malformed,
    #[error("it was changed after it was written")]
    Altered,
    #[error("it belongs to another session")]
    Foreign,
    #[error("it is missing, or another record is in its place")]
    OutOfPlace,
    #[error("it does not follow from the record before it")]
    Unlinked,
    #[error("the event that it describes was changed")]
    EventAltered,
}

impl Chain {
    pub fn new(id: SessionId) -> Self {
        Self { id, length: 0, head: None }
    }

    /// The chain as it was before the record `line`, on that record's word. What follows is then
    /// checked as ever, and nothing before it is.
    pub fn before(id: SessionId, line: &[u8]) -> Result<Self, Fault> {
        let Record { sequence, previous, .. } = Record::read(line)?;
        let head = previous.map(|hash| Digest::parse(hash).ok_or(Fault::Malformed)).transpose()?;
        Ok(Self { id, length: sequence, head })
    }

    /// The empty chain of the session that `line` names.
    pub(crate) fn of(line: &[u8]) -> Result<Self, Fault> {
        Record::read(line)?.session_id.parse().map(Self::new).map_err(|_| Fault::Malformed)
    }

    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// The number of records, which is also the next record's sequence number.
    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn head(&self) -> Option<&Digest> {
        self.head.as_ref()
    }

    pub fn verified(self, end_checked: bool) -> Verified {
        Verified { id: self.id, records: self.length, head: self.head, end_checked }
    }

    /// Makes the record for an event that is stored as `body`, and returns its line.
    pub fn extend(&mut self, stamped: &Stamped<impl Audited>, body: &str) -> String {
        let (event_type, payload) = stamped.event.audit();
        let mut record = json!({
            "event_hash": null,
            "event_id": format!("{}-audit-{:06}", self.id, self.length),
            "event_type": event_type,
            "occurred_at": stamped.occurred_at,
            "payload": payload.with(BINDING, &Digest::of(body)),
            "previous_event_hash": self.head,
            "schema_version": SCHEMA,
            "sequence": self.length,
            "session_id": self.id,
        });
        let hash = Digest::of(canonical(&record));
        record["event_hash"] = json!(hash);
        self.advance(hash);
        canonical(&record)
    }

    /// Checks that `line` is the next record.
    pub fn follow<'a>(&mut self, line: &'a [u8]) -> Result<Record<'a>, Fault> {
        let record = Record::read(line)?;
        if record.session_id != self.id.as_str() {
            Err(Fault::Foreign)
        } else if record.sequence != self.length {
            Err(Fault::OutOfPlace)
        } else if record.previous != self.head.as_ref().map(Digest::as_str) {
            Err(Fault::Unlinked)
        } else {
            self.advance(record.hash.clone());
            Ok(record)
        }
    }

    fn advance(&mut self, hash: Digest) {
        self.length += 1;
        self.head = Some(hash);
    }
}

impl<'a> Record<'a> {
    /// Checks that `body` is the event that this record was made for.
    pub fn binds(&self, body: &[u8]) -> Result<(), Fault> {
        let member = ["\"", BINDING, "\":\"", Digest::of(body).as_str()].concat();
        if self.payload.contains(&member) { Ok(()) } else { Err(Fault::EventAltered) }
    }

    fn read(line: &'a [u8]) -> Result<Self, Fault> {
        let line = str::from_utf8(line).map_err(|_| Fault::Malformed)?;
        let mut speller = Canonicalizer::new(line);
        let places = KEYS.map(|key| speller.literal(key).and_then(|()| speller.value(1)));
        let spelled = speller.literal("}").and_then(|()| speller.finish());
        if spelled.ok_or(Fault::Malformed)? != line.as_bytes() {
            return Err(Fault::Altered);
        }
        let values = places.map(|place| place.and_then(|place| line.get(place)).unwrap_or(""));
        let [claimed, id, kind, at, payload, previous, schema, sequence, session_id] = values;
        let is_record = [id, kind, at, session_id].into_iter().all(|value| text(value).is_some())
            && payload.starts_with('{')
            && (previous == "null" || text(previous).is_some())
            && text(schema) == Some(SCHEMA);
        let (true, Ok(sequence), Some(_)) = (is_record, sequence.parse(), text(claimed)) else {
            return Err(Fault::Malformed);
        };
        let hash = Digest::of_parts([KEYS[0], "null", &line[KEYS[0].len() + claimed.len()..]]);
        if text(claimed) != Some(hash.as_str()) {
            return Err(Fault::Altered);
        }
        let session_id = text(session_id).unwrap_or_default();
        Ok(Self { hash, payload, previous: text(previous), sequence, session_id })
    }
}

/// Whether `line`, which a chain has followed, is the record with this hash.
pub fn has_hash(line: &[u8], hash: &Digest) -> bool {
    line.get(KEYS[0].len() + 1..)
        .is_some_and(|rest| rest.starts_with(format!("{hash}\"").as_bytes()))
}

/// The inside of a string that is not empty.
fn text(value: &str) -> Option<&str> {
    value.strip_prefix('"')?.strip_suffix('"').filter(|inside| !inside.is_empty())
}
