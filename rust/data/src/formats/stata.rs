//! Stata's `.dta`, of any release. The stand-in is of release 118, which Stata 14 and later read.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

use dta::stata::dta::byte_order::ByteOrder;
use dta::stata::dta::characteristic_reader::CharacteristicReader;
use dta::stata::dta::dta_error::Result;
use dta::stata::dta::dta_reader::DtaReader;
use dta::stata::dta::dta_writer::DtaWriter;
use dta::stata::dta::header::Header;
use dta::stata::dta::release::Release;
use dta::stata::dta::schema::Schema;
use dta::stata::dta::value::Value as Datum;
use dta::stata::dta::variable::Variable;
use dta::stata::dta::variable_type::VariableType;
use dta::stata::missing_value::MissingValue;
use dta::stata::{stata_byte::StataByte, stata_double::StataDouble, stata_float::StataFloat};
use dta::stata::{stata_int::StataInt, stata_long::StataLong};
use serde::{Deserialize, Serialize};

use crate::columns::column::{Declared, Level};
use crate::formats::{
    Filler, Format, Invented, Rows, Sink, Source, Value, guarded, label, refuse_too_wide,
};

const DAMAGED: &str = "it is damaged, or is not a Stata file";
const START_1960: i32 = -3653;
/// Long texts are kept apart from their rows. So much of them is looked at.
const LONG_TEXT_BYTES: usize = 32 << 20;
const LONGEST_TEXT: usize = 2045;

pub(super) struct Stata;

/// How a variable is stored, and how it is shown.
#[derive(Serialize, Deserialize)]
struct Stored(Storage, String);

#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
enum Storage {
    Byte,
    Int,
    Long,
    Float,
    Double,
    Text,
}

/// How many of a date's units make a day.
fn per_day(format: &str) -> Option<f64> {
    match format.trim_start_matches(['%', '-']).as_bytes() {
        [b't', b'd', ..] | [b'd', ..] => Some(1.0),
        [b't', b'c' | b'C', ..] => Some(86_400_000.0),
        _ => None,
    }
}

fn begin(file: File) -> Result<CharacteristicReader<BufReader<File>>> {
    DtaReader::new().from_file(file).read_header()?.read_schema()
}

/// The library makes room for as much as a file claims to have, so the claims are checked first.
fn refuse_false_lengths(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    let start = || file.try_clone().and_then(|mut again| again.rewind().map(|()| again));
    let again = start()?;
    let header =
        guarded(DAMAGED, || DtaReader::new().from_file(again).read_header())?.header().clone();
    refuse_too_wide(header.variable_count() as usize)?;
    let (release, size) = (header.release() as u64, file.metadata()?.len());
    // Each entry has so many bytes before its length, and so many more than that after it.
    let walk = |opening: &str, is_entry: fn(&[u8]) -> bool, before: usize, after: u64| {
        let mut at = (&file).stream_position()? + opening.len() as u64;
        let mut head = vec![0; before + 4];
        while file.read_exact_at(&mut head, at).is_ok() && is_entry(&head) {
            let length = std::array::from_fn(|place| head[before + place]);
            let length = match header.byte_order() {
                ByteOrder::LittleEndian => u32::from_le_bytes(length),
                ByteOrder::BigEndian => u32::from_be_bytes(length),
            };
            at += head.len() as u64 + after + u64::from(length);
        }
        if at > size { Err(io::Error::other(DAMAGED)) } else { Ok(()) }
    };
    if (110..117).contains(&release) {
        let unbuffered = start()?;
        guarded(DAMAGED, || DtaReader::new().from_reader(unbuffered).read_header()?.read_schema())?;
        walk("", |note| note[0] != 0, 1, 0)?;
    }
    let again = start()?;
    let texts = guarded(DAMAGED, || begin(again)?.seek_long_strings())?;
    if release >= 117 {
        walk("<strls>", |text| text.starts_with(b"GSO"), if release == 117 { 12 } else { 16 }, 0)?;
    }
    guarded(DAMAGED, || texts.seek_value_labels())?;
    let is_labels = |set: &[u8]| set.starts_with(b"<lbl>");
    match release {
        ..108 => Ok(()),
        108..117 => walk("", |_| true, 0, if release == 108 { 12 } else { 36 }),
        _ => walk("<value_labels>", is_labels, 5, if release == 117 { 42 } else { 138 }),
    }
}

impl Format for Stata {
    fn name(&self) -> &'static str {
        "Stata"
    }

    fn extensions(&self) -> &'static str {
        "dta"
    }

    fn open(&self, path: &Path, is_headed: bool) -> io::Result<Vec<Source>> {
        refuse_false_lengths(path)?;
        let file = File::open(path)?;
        let (variables, sets) = guarded(DAMAGED, || {
            let records = begin(file)?.seek_records()?;
            let variables = records.schema().variables().to_vec();
            let (mut labels, mut sets) = (records.seek_value_labels()?, HashMap::new());
            while let Some(set) = labels.read_value_label_set()? {
                let levels = set.entries().iter().map(|entry| Level {
                    value: entry.value().to_string(),
                    label: label(entry.label()),
                    ..Level::default()
                });
                sets.insert(set.name().to_owned(), Vec::from_iter(levels));
            }
            Result::Ok((variables, sets))
        })?;
        let declared = variables.iter().map(|variable| Declared {
            label: label(variable.label()),
            levels: sets.get(variable.value_label_name()).cloned().unwrap_or_default(),
            ..Declared::default()
        });
        let layout = Vec::from_iter(variables.iter().map(|variable| {
            let storage = match variable.variable_type() {
                VariableType::Byte => Storage::Byte,
                VariableType::Int => Storage::Int,
                VariableType::Long => Storage::Long,
                VariableType::Float => Storage::Float,
                VariableType::Double => Storage::Double,
                _ => return Stored(Storage::Text, "%20s".to_owned()),
            };
            Stored(storage, variable.format().to_owned())
        }));
        let (path, names) = (path.to_owned(), variables.iter().map(|it| it.name().to_owned()));
        let rows: Rows = Box::new(move |_, sink| read(&path, sink));
        Ok(vec![
            Source::typed(names.collect(), declared.collect(), rows, is_headed)?
                .with_layout(layout)?,
        ])
    }

    fn write(&self, tables: &[Invented]) -> io::Result<Vec<u8>> {
        let layout = Vec::<Stored>::deserialize(tables[0].layout)?;
        let file = guarded("Stata does not allow one of its names or values", || {
            write(&tables[0], &layout)
        })?;
        with_labels(file, &tables[0])
            .ok_or_else(|| io::Error::other("its labels cannot be written"))
    }
}

fn read(path: &Path, sink: Sink) -> io::Result<()> {
    let (file, again) = (File::open(path)?, File::open(path)?);
    let gauged = file.try_clone()?;
    let mut records = guarded(DAMAGED, || begin(file)?.seek_records())?;
    let variables = records.schema().variables();
    let units = Vec::from_iter(variables.iter().map(|variable| per_day(variable.format())));
    let mut long = HashMap::new();
    if variables.iter().any(|variable| variable.variable_type() == VariableType::LongString) {
        guarded(DAMAGED, || {
            let (mut texts, mut bytes) = (begin(again)?.seek_long_strings()?, 0);
            while let Some(text) = texts.read_long_string()?.filter(|_| bytes < LONG_TEXT_BYTES) {
                let start = &text.data()[..text.data().len().min(LONGEST_TEXT)];
                bytes += start.len() + 64;
                long.insert(
                    (text.variable(), text.observation()),
                    start.strip_suffix(b"\0").unwrap_or(start).to_vec(),
                );
            }
            Result::Ok(())
        })?;
    }
    let mut filler = Filler::new(units.len(), Some(&gauged), sink);
    while !units.is_empty()
        && let Some(record) = guarded(DAMAGED, || records.read_record())?
    {
        for (value, per_day) in record.values().iter().zip(&units) {
            let number = match value {
                Datum::Byte(it) => it.present().map(|it| Value::Whole(it.into())),
                Datum::Int(it) => it.present().map(|it| Value::Whole(it.into())),
                Datum::Long(it) => it.present().map(|it| Value::Whole(it.into())),
                Datum::Float(it) => it.present().map(Value::single),
                Datum::Double(it) => it.present().map(Value::number),
                Datum::String(text) => {
                    filler.text(&**text);
                    continue;
                }
                Datum::LongStringRef(at) => {
                    filler.text(
                        long.get(&(at.variable(), at.observation())).map_or(&[][..], Vec::as_slice),
                    );
                    continue;
                }
            };
            let number = number.unwrap_or(Value::Missing);
            filler.push(per_day.map_or(number, |per_day| number.moment(per_day, START_1960)));
        }
        filler.end_row()?;
    }
    filler.flush()
}

fn write(table: &Invented, layout: &[Stored]) -> Result<Vec<u8>> {
    let number = |at: usize, row| {
        let since = |days: f64, per_day: f64| ((days - f64::from(START_1960)) * per_day).floor();
        table
            .number(at, row)
            .map(|it| per_day(&layout[at].1).map_or(it, |per_day| since(it, per_day)))
    };
    // An invented value may need more room than the real ones did.
    let storage = Vec::from_iter(layout.iter().enumerate().map(|(at, Stored(storage, _))| {
        let needs = |number: f64| match number.abs() {
            _ if number.fract() != 0.0 => Storage::Float,
            ..=100.0 => Storage::Byte,
            ..=32_740.0 => Storage::Int,
            ..=16e6 => Storage::Long,
            ..=2e9 if *storage == Storage::Long => Storage::Long,
            _ => Storage::Double,
        };
        let needed = (0..table.rows()).filter_map(|row| number(at, row)).map(needs);
        needed.fold(*storage, |most, needed| if needed > most { needed } else { most })
    }));
    let variables = table.columns.iter().enumerate().map(|(at, column)| {
        let kind = match storage[at] {
            Storage::Byte => VariableType::Byte,
            Storage::Int => VariableType::Int,
            Storage::Long => VariableType::Long,
            Storage::Float => VariableType::Float,
            Storage::Double => VariableType::Double,
            Storage::Text => VariableType::FixedString(table.width(at).min(LONGEST_TEXT) as u16),
        };
        Variable::builder(kind, &column.name)
            .format(&layout[at].1)
            .label(format!("{:.80}", column.values.label.as_deref().unwrap_or_default()))
            .value_label_name(if column.is_labelled { &column.name } else { "" })
    });
    let mut records = DtaWriter::new()
        .from_writer(Cursor::new(Vec::new()))
        .write_header(Header::builder(Release::V118, ByteOrder::LittleEndian).build())?
        .write_schema(Schema::builder().variables(variables.collect()).build()?)?
        .into_record_writer()?;
    for row in 0..table.rows() {
        const NONE: MissingValue = MissingValue::System;
        let value = |(at, storage): (usize, &Storage)| match (storage, number(at, row)) {
            (Storage::Byte, it) => {
                Datum::Byte(it.map_or(StataByte::Missing(NONE), |it| StataByte::Present(it as i8)))
            }
            (Storage::Int, it) => {
                Datum::Int(it.map_or(StataInt::Missing(NONE), |it| StataInt::Present(it as i16)))
            }
            (Storage::Long, it) => {
                Datum::Long(it.map_or(StataLong::Missing(NONE), |it| StataLong::Present(it as i32)))
            }
            (Storage::Float, it) => Datum::Float(
                it.map_or(StataFloat::Missing(NONE), |it| StataFloat::Present(it as f32)),
            ),
            (Storage::Double, it) => {
                Datum::Double(it.map_or(StataDouble::Missing(NONE), StataDouble::Present))
            }
            (Storage::Text, _) => Datum::string(table.text(at, row)),
        };
        records.write_record(&Vec::from_iter(storage.iter().enumerate().map(value)))?;
    }
    Ok(records.into_long_string_writer()?.into_value_label_writer()?.finish()?.into_inner())
}

/// The library writes only labels that it has read, so these are put into its empty section for them.
fn with_labels(mut file: Vec<u8>, table: &Invented) -> Option<Vec<u8>> {
    let mut sets = Vec::new();
    for (at, column) in table.columns.iter().enumerate().filter(|(_, it)| it.is_labelled) {
        let labels = table.labels(at).into_iter();
        let mut labels = Vec::from_iter(
            labels.filter_map(|(value, label)| Some((value.parse::<i32>().ok()?, label))),
        );
        labels.sort();
        let (mut offsets, mut text) = (Vec::new(), Vec::new());
        for (_, label) in &labels {
            offsets.push(text.len() as i32);
            text.extend(label.bytes().chain([0]));
        }
        let values = labels.iter().map(|(value, _)| *value);
        let numbers =
            [labels.len() as i32, text.len() as i32].into_iter().chain(offsets).chain(values);
        let set = Vec::from_iter(numbers.flat_map(i32::to_le_bytes).chain(text));
        let name = Vec::from_iter(column.name.bytes().chain(std::iter::repeat(0)).take(132));
        sets.extend(
            [b"<lbl>", &(set.len() as u32).to_le_bytes()[..], &name, &set, b"</lbl>"].concat(),
        );
    }
    // The last two offsets of the map are of what follows the labels.
    let map_end = memchr::memmem::find(&file, b"</map>")?;
    for offset in file.get_mut(map_end - 16..map_end)?.as_chunks_mut::<8>().0 {
        *offset = (u64::from_le_bytes(*offset) + sets.len() as u64).to_le_bytes();
    }
    let end = memchr::memmem::rfind(&file, b"</value_labels>")?;
    file.splice(end..end, sets);
    Some(file)
}
