//! Reading a stretch of a chain, in a time that does not grow with its length.

use std::ops::Range;

use heartwood_audit::{Chain, Fault};
use heartwood_protocol::{Result, Stamped};
use rusqlite::{Connection, OptionalExtension};
use serde::de::DeserializeOwned;

use super::Store;
use crate::disk::private::newer_format;
use crate::record::heads::lost;

pub(crate) struct Pages<'a, E> {
    store: &'a Store<E>,
    connection: Connection,
}

impl<E: DeserializeOwned> Store<E> {
    /// `None` if nothing has been recorded.
    pub(crate) fn pages(&self) -> Result<Option<Pages<'_, E>>> {
        Ok(self.connect()?.map(|connection| Pages { store: self, connection }))
    }

    /// Where the chain ends, on its last record's word.
    pub(crate) fn end(&self) -> Result<Option<Chain>> {
        let Some(pages) = self.pages()? else { return Ok(None) };
        let length = pages.length()?;
        let end = |(_, record): (_, Vec<u8>)| {
            let mut chain = Chain::before(self.id.clone(), &record).ok()?;
            chain.follow(&record).is_ok().then_some(chain)
        };
        Ok(pages.read(length.saturating_sub(1)..length)?.pop().and_then(end))
    }

    /// Checks that the noted end is there, and nothing before it.
    pub(crate) fn check_end(&self) -> Result<()> {
        let Some(note) = self.note()? else { return Ok(()) };
        let pages = self.pages()?;
        let found = pages.as_ref().map_or(Ok(0), Pages::length)?;
        let last = pages
            .filter(|_| found >= note.records)
            .map(|pages| pages.read(note.records - 1..note.records));
        match last.transpose()?.iter().flatten().any(|(_, record)| note.is_of(record)) {
            true => Ok(()),
            false => Err(lost(&note.loss(&self.id, found, &self.file))),
        }
    }
}

impl<E: DeserializeOwned> Pages<'_, E> {
    pub(crate) fn length(&self) -> Result<u64> {
        let last =
            self.number("SELECT sequence FROM journal ORDER BY sequence DESC LIMIT 1", [])?;
        Ok(last.map_or(0, |last| last + 1))
    }

    /// Where the last event of this type is, at or before `place`.
    pub(crate) fn last(&self, event_type: &'static str, place: u64) -> Result<Option<u64>> {
        // Looking for the word first spares parsing nearly every row. Spelled out, it can match an index.
        let query = format!(
            r#"SELECT sequence FROM journal
            WHERE sequence <= ?2 AND instr(event, '"{event_type}"')
            AND json_valid(event) AND event ->> '$.event.type' = ?1
            ORDER BY sequence DESC LIMIT 1"#
        );
        self.number(&query, (event_type, place.cast_signed()))
    }

    /// Each event with its audit record, after checking both and the links between them.
    pub(crate) fn read(&self, range: Range<u64>) -> Result<Vec<(Stamped<E>, Vec<u8>)>> {
        let failed = |error| self.store.failure(&error);
        let query = "SELECT event, record FROM journal WHERE sequence >= ?1 AND sequence < ?2 ORDER BY sequence";
        let mut statement = self.connection.prepare(query).map_err(failed)?;
        let mut rows = statement
            .query([range.start.cast_signed(), range.end.cast_signed()])
            .map_err(failed)?;
        let (mut chain, mut page) = (None, Vec::new());
        for place in range {
            let broken = |fault| self.store.broken(place, fault);
            let row = rows.next().map_err(failed)?.ok_or_else(|| broken(Fault::OutOfPlace))?;
            let column = |index| row.get_ref(index).ok().and_then(|value| value.as_bytes().ok());
            let (event, record) = (column(0).unwrap_or_default(), column(1).unwrap_or_default());
            let chain = match &mut chain {
                Some(chain) => chain,
                none => none.insert(Chain::before(self.store.id.clone(), record).map_err(broken)?),
            };
            if chain.length() != place {
                return Err(broken(Fault::OutOfPlace));
            }
            chain.follow(record).and_then(|record| record.binds(event)).map_err(broken)?;
            let event =
                serde_json::from_slice(event).map_err(|_| newer_format(&self.store.file))?;
            page.push((event, record.to_owned()));
        }
        Ok(page)
    }

    fn number(&self, query: &str, parameters: impl rusqlite::Params) -> Result<Option<u64>> {
        let found = self.connection.query_row(query, parameters, |row| row.get::<_, i64>(0));
        let found = found.optional().map_err(|error| self.store.failure(&error))?;
        Ok(found.and_then(|number| number.try_into().ok()))
    }
}
