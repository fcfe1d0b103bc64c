//! JSON, as the tables that its arrays and objects make.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Reader;
use crate::check::meaning::Meaning;

const MOST_DEPTH: usize = 32;

/// Keys keep their order and their repeats, and numbers their spelling.
enum Json {
    Flat(String),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
}

struct Entries;

impl<'a> Visitor<'a> for Entries {
    type Value = Vec<(String, &'a RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

impl Json {
    fn parse(raw: &RawValue, depth: usize) -> Option<Self> {
        let (text, depth) = (raw.get(), depth.checked_sub(1)?);
        Some(match text.as_bytes().first()? {
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
                Self::Array(
                    items.into_iter().map(|it| Self::parse(it, depth)).collect::<Option<_>>()?,
                )
            }
            b'{' => {
                let entries =
                    serde_json::Deserializer::from_str(text).deserialize_map(Entries).ok()?;
                Self::Object(
                    entries
                        .into_iter()
                        .map(|(key, it)| Some((key, Self::parse(it, depth)?)))
                        .collect::<Option<_>>()?,
                )
            }
            b'"' => Self::Flat(serde_json::from_str(text).ok()?),
            _ => Self::Flat(text.replace("null", "")),
        })
    }

    fn flat(&self) -> Option<String> {
        if let Self::Flat(text) = self { Some(text.clone()) } else { None }
    }

    /// The cells of an array or an object that has nothing else inside, with their names.
    fn line(&self) -> Option<Vec<(String, String)>> {
        match self {
            Self::Flat(_) => None,
            Self::Array(items) => {
                items.iter().map(|it| Some((String::new(), it.flat()?))).collect()
            }
            Self::Object(entries) => {
                entries.iter().map(|(key, it)| Some((key.clone(), it.flat()?))).collect()
            }
        }
    }
}

impl Reader<'_> {
    /// Says whether it is JSON, or lines of it.
    pub(super) fn json(&mut self, text: &str, place: &str) -> bool {
        // Python writes these, though JSON has none.
        let text = text.replace(": NaN", ": null").replace(", NaN", ", null");
        let values = serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>();
        let values: Option<Vec<_>> = values.map(|it| Json::parse(it.ok()?, MOST_DEPTH)).collect();
        match values
            .filter(|values| !values.is_empty() && values.iter().all(|it| it.flat().is_none()))
        {
            Some(values) if values.len() == 1 => self.value(&values[0], "", place),
            Some(values) => self.value(&Json::Array(values), "", place),
            None => return false,
        }
        true
    }

    fn value(&mut self, value: &Json, key: &str, outer: &str) {
        let place = if key.is_empty() || !outer.is_empty() {
            outer.to_owned()
        } else {
            format!("“{key:.60}”")
        };
        let entries = match value {
            Json::Flat(text) => return self.text(text, &place),
            Json::Array(items) => {
                if let Some(cells) = value.line() {
                    let records =
                        [key.to_owned()].into_iter().chain(cells.into_iter().map(|it| it.1));
                    return self.records(&place, &Vec::from_iter(records.map(|cell| vec![cell])));
                }
                return match grid(items.iter().map(|it| ("", it))) {
                    Some(rows) => self.records(
                        &place,
                        &Vec::from_iter(rows.into_iter().map(|row| row[1..].to_vec())),
                    ),
                    None => items.iter().for_each(|item| self.value(item, key, outer)),
                };
            }
            Json::Object(entries) => entries,
        };
        let field = |name: &str| entries.iter().find(|(key, _)| key == name).map(|(_, it)| it);
        // pandas' `split`.
        if let (Some(names), Some(Json::Array(rows)), 2 | 3) =
            (field("columns").and_then(Json::line), field("data"), entries.len())
            && let Some(index) = field("index")
                .map_or(Some(Vec::new()), Json::line)
                .filter(|it| it.is_empty() == (entries.len() == 2) && it.len() <= rows.len())
            && let Some(mut rows) = grid(
                rows.iter().enumerate().map(|(at, it)| (index.get(at).map_or("", |it| &it.1), it)),
            )
        {
            rows[0] = [String::new()].into_iter().chain(names.into_iter().map(|it| it.1)).collect();
            return self.records(&place, &rows);
        } else if let (Some(Json::Object(_)), Some(data), 2) =
            (field("schema"), field("data"), entries.len())
        {
            return self.value(data, key, outer);
        }
        let (flat, nested): (Vec<_>, Vec<_>) =
            entries.iter().partition(|(_, it)| it.flat().is_some());
        let (sentences, flat): (Vec<_>, Vec<_>) = flat.into_iter().partition(|(_, it)| {
            it.flat().is_some_and(|it| it.split(' ').count() > 3 || it.contains('\n'))
        });
        if !flat.is_empty() {
            let heading =
                vec![String::new(), if key.is_empty() { "value" } else { key }.to_owned()];
            let rows =
                flat.iter().map(|(name, it)| vec![name.clone(), it.flat().unwrap_or_default()]);
            self.records_with(
                &place,
                &Vec::from_iter([heading].into_iter().chain(rows)),
                |table| table.index_width = 1,
            );
            let size = |(name, it): &&(String, Json)| {
                it.flat()?.parse::<u64>().ok().filter(|_| Meaning::of(name) == Meaning::Size)
            };
            if let Some(size) = flat.iter().find_map(size) {
                self.sizes = vec![size];
            }
        }
        match grid(nested.iter().map(|(name, it)| (name.as_str(), it))).filter(|_| nested.len() > 1)
        {
            // Each is a column, unless they are named as rows are.
            Some(rows) if rows[0].iter().any(|it| Meaning::of(it).summarises()) => {
                self.records(&place, &rows)
            }
            Some(rows) => {
                let first = usize::from(rows[0].iter().all(String::is_empty));
                let turned = (0..rows[0].len())
                    .map(|at| Vec::from_iter(rows[first..].iter().map(|row| row[at].clone())));
                self.records(&place, &Vec::from_iter(turned));
            }
            None => nested.iter().for_each(|(name, it)| self.value(it, name, outer)),
        }
        sentences.iter().for_each(|(name, it)| {
            self.text(&format!("{name}: {}", it.flat().unwrap_or_default()), &place)
        });
    }
}

/// Named lines with the same keys, under those keys.
fn grid<'a>(lines: impl Iterator<Item = (&'a str, &'a Json)>) -> Option<Vec<Vec<String>>> {
    let mut rows = Vec::<Vec<String>>::new();
    for (name, line) in lines {
        let (keys, cells): (Vec<_>, Vec<_>) = line.line()?.into_iter().unzip();
        if rows.is_empty() {
            rows.push([vec![String::new()], keys].concat());
        } else if rows[0][1..] != keys {
            return None;
        }
        rows.push([vec![name.to_owned()], cells].concat());
    }
    (!rows.is_empty()).then_some(rows)
}
