//! PLINK 1 and 2: a list of samples, which is a table, a list of variants, and their genotypes.
//!
//! A rare variant can identify someone, so nothing is taken from the last two but how they are laid out.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use fastrand::Rng;
use heartwood_tables::Sample;
use serde::{Deserialize, Serialize};

use crate::columns::keys::FirstRows;
use crate::formats::delimited::{Delimited, Start};
use crate::formats::packing::{self, Packing};
use crate::formats::{Format, Holds, Invented, Source, extension};
use crate::{identifiers, names};

const FAM: [&str; 6] = ["FID", "IID", "PAT", "MAT", "SEX", "PHENO1"];
const BED: [u8; 3] = [0x6c, 0x1b, 1];
/// The kind of `.pgen` in which every variant takes two bits a sample.
const PLAIN_PGEN: [u8; 3] = [0x6c, 0x1b, 2];

pub(super) struct Samples;
pub(super) struct Variants;
pub(super) struct Genotypes;

/// How a file spells its variants.
#[derive(Serialize, Deserialize)]
pub(super) struct Spelling {
    pub packing: Packing,
    /// `chr`, or nothing.
    pub prefix: String,
}

pub(super) struct Variant<'a> {
    pub chromosome: String,
    pub position: usize,
    pub id: &'a str,
    pub alleles: [char; 2],
}

impl Spelling {
    /// `line` is that of a variant.
    pub(super) fn new(packing: Packing, line: &str) -> Self {
        Self { packing, prefix: if line.starts_with("chr") { "chr" } else { "" }.to_owned() }
    }

    /// They are spread over the autosomes, unless the file is named after one.
    pub(super) fn variants<'a>(&self, table: &'a Invented) -> impl Iterator<Item = Variant<'a>> {
        let own = names::chromosome(table.file);
        (0..table.rows()).map(move |row| Variant {
            chromosome: format!("{}{}", self.prefix, own.unwrap_or(1 + row * 22 / table.rows())),
            position: 1_000_000 + row * 10_000,
            id: table.text(0, row),
            alleles: [['A', 'G'], ['C', 'T'], ['G', 'A'], ['T', 'C']][row % 4],
        })
    }
}

/// How many other alleles each person has of a variant. The files of one set agree.
pub(super) fn dosages(table: &Invented, row: usize) -> impl Iterator<Item = u8> {
    let mut chance = Rng::with_seed(identifiers::hash(table.text(0, row).as_bytes()));
    let frequency = chance.u8(25..115);
    table
        .people
        .iter()
        .map(move |_| u8::from(chance.u8(..) < frequency) + u8::from(chance.u8(..) < frequency))
}

/// A file of variants, as a table of their identifiers.
pub(super) fn of_variants(layout: impl Serialize) -> io::Result<Source> {
    let first_rows = FirstRows { names: vec!["ID".to_owned()], rows: Vec::new() };
    Source { holds: Holds::Variants, ..Source::new(first_rows, &[]) }.with_layout(layout)
}

impl Format for Samples {
    fn name(&self) -> &'static str {
        "PLINK samples"
    }

    fn extensions(&self) -> &'static str {
        "fam psam"
    }

    fn open(&self, path: &Path, _: bool) -> io::Result<Vec<Source>> {
        let start = Start::of(path)?;
        let separator = if start.text.contains('\t') { b'\t' } else { b' ' };
        let mut sample = Sample::aligned(&start.text, start.is_whole, separator);
        let is_header =
            |record: &Vec<String>| record.first().is_some_and(|it| it == "#FID" || it == "#IID");
        let header = sample.records.iter().position(is_header);
        sample.titles = header.unwrap_or(0);
        let names = match header {
            Some(at) => sample.records[at].clone(),
            None if sample.width == FAM.len() => FAM.map(str::to_owned).into(),
            None => {
                return Err(io::Error::other("it has neither six columns nor PLINK's headings"));
            }
        };
        let rows = sample.records[header.map_or(0, |at| at + 1)..].to_vec();
        let source =
            Source { holds: Holds::Samples, ..Source::new(FirstRows { names, rows }, &[]) };
        Ok(vec![start.complete(path, &sample, source, header.iter().count())?])
    }

    fn write(&self, tables: &[Invented]) -> io::Result<Vec<u8>> {
        Delimited::Tabs.write(tables)
    }
}

impl Format for Variants {
    fn name(&self) -> &'static str {
        "PLINK variants"
    }

    fn extensions(&self) -> &'static str {
        "bim pvar"
    }

    fn open(&self, path: &Path, _: bool) -> io::Result<Vec<Source>> {
        let (text, packing) = packing::unpack(File::open(path)?)?;
        let mut start = Vec::new();
        text.take(2 << 20).read_to_end(&mut start)?;
        let start = String::from_utf8_lossy(&start);
        let first = start.lines().find(|line| !line.starts_with('#'));
        Ok(vec![of_variants(Spelling::new(packing, first.unwrap_or_default()))?])
    }

    fn write(&self, tables: &[Invented]) -> io::Result<Vec<u8>> {
        let (spelling, is_bim) =
            (Spelling::deserialize(tables[0].layout)?, extension(tables[0].file).1 == "bim");
        let lines = spelling.variants(&tables[0]).map(|variant| {
            let Variant { chromosome, position, id, alleles: [usual, other] } = variant;
            match is_bim {
                true => format!("{chromosome}\t{id}\t0\t{position}\t{other}\t{usual}\n"),
                false => format!("{chromosome}\t{position}\t{id}\t{usual}\t{other}\n"),
            }
        });
        let header = (!is_bim).then(|| "#CHROM\tPOS\tID\tREF\tALT\n".to_owned());
        spelling
            .packing
            .pack(tables[0].file, String::from_iter(header.into_iter().chain(lines)).into_bytes())
    }
}

impl Format for Genotypes {
    fn name(&self) -> &'static str {
        "PLINK genotypes"
    }

    fn extensions(&self) -> &'static str {
        "bed pgen"
    }

    fn open(&self, path: &Path, _: bool) -> io::Result<Vec<Source>> {
        let mut start = Vec::new();
        File::open(path)?.take(3).read_to_end(&mut start)?;
        match start.starts_with(&BED[..2]) {
            true => Ok(vec![of_variants(())?]),
            false => Err(io::Error::other("it does not hold PLINK's genotypes")),
        }
    }

    fn write(&self, tables: &[Invented]) -> io::Result<Vec<u8>> {
        let table = &tables[0];
        let counts = [table.rows(), table.people.len()].map(|count| (count as u32).to_le_bytes());
        let (mut file, codes) = match &*extension(table.file).1 {
            "bed" => (BED.to_vec(), [0b11, 0b10, 0b00]),
            // The last byte says that no reference allele is in doubt.
            _ => ([&PLAIN_PGEN[..], counts.as_flattened(), &[0x40]].concat(), [0, 1, 2]),
        };
        for row in 0..table.rows() {
            let coded =
                Vec::from_iter(dosages(table, row).map(|dosage| codes[usize::from(dosage)]));
            file.extend(
                coded
                    .chunks(4)
                    .map(|four| four.iter().rev().fold(0, |byte, code| byte << 2 | code)),
            );
        }
        Ok(file)
    }
}
