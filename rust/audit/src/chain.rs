//! Making and checking the links of a chain.

use heartwood_protocol::{Digest, SessionId, Stamped};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Audited, canonical};

const SCHEMA: &str = "heartwood.audit-event.v1";

/// The payload key under which a record holds the hash of its full event.
const BINDING: &str = "session_event_hash";

/// The end of a chain. It moves only by making the next record or by checking it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chain {
    id: SessionId,
    length: u64,
    head: Option<Digest>,
}

/// One line of an audit export.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    schema_version: String,
    event_id: String,
    session_id: String,
    sequence: u64,
    event_type: String,
    occurred_at: String,
    payload: Map<String, Value>,
    previous_event_hash: Option<Digest>,
    event_hash: Option<Digest>,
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
        let record: Record = serde_json::from_slice(line).map_err(|_| Fault::Malformed)?;
        Ok(Self { id, length: record.sequence, head: record.previous_event_hash })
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

    /// Makes the record for an event that is stored as `body`, and returns its line.
    pub fn extend(&mut self, stamped: &Stamped<impl Audited>, body: &str) -> String {
        let (event_type, mut payload) = stamped.event.audit();
        payload[BINDING] = json!(Digest::of(body));
        let Value::Object(payload) = payload else { unreachable!("indexing made it an object") };
        let mut record = Record {
            schema_version: SCHEMA.to_owned(),
            event_id: format!("{}-audit-{:06}", self.id, self.length),
            session_id: self.id.to_string(),
            sequence: self.length,
            event_type: event_type.to_owned(),
            occurred_at: stamped.occurred_at.clone(),
            payload,
            previous_event_hash: self.head.take(),
            event_hash: None,
        };
        record.event_hash = Some(Digest::of(record.line()));
        self.advance(&record);
        record.line()
    }

    /// Checks that `line` is the next record.
    pub fn follow(&mut self, line: &[u8]) -> Result<Record, Fault> {
        let mut record: Record = serde_json::from_slice(line).map_err(|_| Fault::Malformed)?;
        let named = [&record.event_id, &record.event_type, &record.occurred_at];
        if record.schema_version != SCHEMA || named.iter().any(|text| text.is_empty()) {
            return Err(Fault::Malformed);
        }
        // A second spelling of the same values, such as a repeated key, could show one thing to
        // a person and another to this check.
        if record.line().as_bytes() != line {
            return Err(Fault::Altered);
        }
        let claimed = record.event_hash.take();
        record.event_hash = Some(Digest::of(record.line()));
        if claimed != record.event_hash {
            Err(Fault::Altered)
        } else if record.session_id != self.id.as_str() {
            Err(Fault::Foreign)
        } else if record.sequence != self.length {
            Err(Fault::OutOfPlace)
        } else if record.previous_event_hash != self.head {
            Err(Fault::Unlinked)
        } else {
            self.advance(&record);
            Ok(record)
        }
    }

    fn advance(&mut self, record: &Record) {
        self.length += 1;
        self.head.clone_from(&record.event_hash);
    }
}

impl Record {
    /// Checks that `body` is the event that this record was made for.
    pub fn binds(&self, body: &[u8]) -> Result<(), Fault> {
        let bound = self.payload.get(BINDING) == Some(&json!(Digest::of(body)));
        if bound { Ok(()) } else { Err(Fault::EventAltered) }
    }

    fn line(&self) -> String {
        canonical(&json!(self))
    }
}
