//! SPSS system files, plain or compressed either way. The one crate that reads them needs all of Arrow.

mod dictionary;
mod writing;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use flate2::bufread::ZlibDecoder;
use serde::{Deserialize, Serialize};

use self::dictionary::{Dictionary, Variable};
use crate::formats::{Filler, Format, Invented, Rows, Sink, Source, Value};

const MISSING: f64 = f64::MIN;
/// SPSS counts seconds from 14 October 1582.
const START_1582: i32 = -141_428;
const SECONDS: f64 = 86_400.0;

pub(super) struct Spss;

/// How a variable is shown: its kind, width and decimal places, a byte each.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Shown(u32);

impl Shown {
    fn is_text(self) -> bool {
        matches!(self.0 >> 16, 1 | 2)
    }

    fn is_date(self) -> bool {
        matches!(self.0 >> 16, 20 | 22..=24 | 28..=30 | 38 | 39 | 41)
    }
}

fn damaged() -> io::Error {
    io::Error::other("it is damaged or encrypted, or is not an SPSS file")
}

impl Format for Spss {
    fn name(&self) -> &'static str {
        "SPSS"
    }

    fn extensions(&self) -> &'static str {
        "sav zsav"
    }

    fn open(&self, path: &Path, is_headed: bool) -> io::Result<Vec<Source>> {
        let dictionary =
            Dictionary::read(&mut BufReader::new(File::open(path)?)).map_err(|_| damaged())?;
        let variables = || dictionary.variables.iter().filter(|variable| !variable.is_continuation);
        let names = variables().map(|it| dictionary.text(&it.name)).collect();
        let declared = variables().map(|it| dictionary.declared(it)).collect();
        let (layout, path) = (Vec::from_iter(variables().map(|it| it.shown)), path.to_owned());
        let rows: Rows = Box::new(move |_, sink| read(&path, sink));
        Ok(vec![Source::typed(names, declared, rows, is_headed)?.with_layout(layout)?])
    }

    fn write(&self, tables: &[Invented]) -> io::Result<Vec<u8>> {
        Ok(writing::write(&tables[0], &Vec::<Shown>::deserialize(tables[0].layout)?))
    }
}

fn read(path: &Path, sink: Sink) -> io::Result<()> {
    let mut file = BufReader::new(File::open(path)?);
    let dictionary = Dictionary::read(&mut file).map_err(|_| damaged())?;
    let width = dictionary.variables.iter().filter(|variable| !variable.is_continuation).count();
    if width == 0 {
        return Err(damaged());
    }
    let mut filler = Filler::new(width, Some(file.get_ref()), sink);
    let data: Box<dyn Read> = match dictionary.compression {
        2 => Box::new(BufReader::new(Blocks::new(file)?)),
        _ => Box::new(file),
    };
    let mut slots = Slots {
        data,
        bias: (dictionary.compression > 0).then_some(dictionary.bias),
        codes: Vec::new(),
    };
    let mut text = Vec::new();
    'rows: loop {
        for (at, Variable { width, shown, is_continuation, .. }) in
            dictionary.variables.iter().enumerate()
        {
            text.clear();
            for slot in 0..width.div_ceil(8).max(1) {
                match slots.next()? {
                    Some(bytes) => text.extend(bytes),
                    None if (at, slot) == (0, 0) => break 'rows,
                    None => return Err(damaged()),
                }
            }
            match (width, text.first_chunk().map(|bytes| f64::from_le_bytes(*bytes))) {
                _ if *is_continuation => {}
                (0, Some(MISSING) | None) => filler.push(Value::Missing),
                (0, Some(it)) if shown.is_date() => {
                    filler.push(Value::number(it).moment(SECONDS, START_1582))
                }
                (0, Some(it)) => filler.push(Value::number(it)),
                _ => filler.text(dictionary.text(&text)),
            }
        }
        filler.end_row()?;
    }
    filler.flush()
}

/// The rows, eight bytes at a time.
struct Slots {
    data: Box<dyn Read>,
    /// In a compressed file, a code is a small number plus this, or says where the bytes are.
    bias: Option<f64>,
    /// The next one last.
    codes: Vec<u8>,
}

impl Slots {
    fn eight(&mut self) -> io::Result<Option<[u8; 8]>> {
        let mut bytes = [0; 8];
        match self.data.read_exact(&mut bytes) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            read => read.map(|()| Some(bytes)).map_err(|_| damaged()),
        }
    }

    fn next(&mut self) -> io::Result<Option<[u8; 8]>> {
        let Some(bias) = self.bias else { return self.eight() };
        loop {
            return match self.codes.pop() {
                Some(0) => continue,
                Some(252) => Ok(None),
                Some(253) => self.eight(),
                Some(254) => Ok(Some([b' '; 8])),
                Some(255) => Ok(Some(MISSING.to_le_bytes())),
                Some(code) => Ok(Some((f64::from(code) - bias).to_le_bytes())),
                None => {
                    let Some(codes) = self.eight()? else { return Ok(None) };
                    self.codes.extend(codes.iter().rev());
                    continue;
                }
            };
        }
    }
}

/// The data of a `.zsav`: one zlib stream after another.
struct Blocks(Option<ZlibDecoder<io::Take<BufReader<File>>>>);

impl Blocks {
    fn new(mut file: BufReader<File>) -> io::Result<Self> {
        let mut header = [[0; 8]; 3];
        file.read_exact(header.as_flattened_mut())?;
        let length = u64::from_le_bytes(header[1]).saturating_sub(file.stream_position()?);
        Ok(Self(Some(ZlibDecoder::new(file.take(length)))))
    }
}

impl Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut block) = self.0.take() {
            match block.read(buffer)? {
                0 if block.total_in() == 0 || block.get_mut().fill_buf()?.is_empty() => {}
                0 => self.0 = Some(ZlibDecoder::new(block.into_inner())),
                read => {
                    self.0 = Some(block);
                    return Ok(read);
                }
            }
        }
        Ok(0)
    }
}
