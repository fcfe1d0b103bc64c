//! VCF. Its samples are read for the index, and of the rest only which standard fields it has.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::formats::plink::{self, Spelling, Variant};
use crate::formats::{Format, Invented, Source, packing};

/// Half a million samples take a tenth of this.
const HEADER_BYTES: u64 = 64 << 20;
const FIXED: &str = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO";
/// Each field's section, name, number and type, and its value for each dosage.
const FIELDS: [(&str, &str, &str, &str, [&str; 3]); 13] = [
    ("FORMAT", "GT", "1", "String", ["0/0", "0/1", "1/1"]),
    ("FORMAT", "AD", "R", "Integer", ["30,0", "14,16", "0,30"]),
    ("FORMAT", "DP", "1", "Integer", ["30"; 3]),
    ("FORMAT", "GQ", "1", "Integer", ["90", "99", "80"]),
    ("FORMAT", "PL", "G", "Integer", ["0,90,900", "400,0,400", "900,80,0"]),
    ("FORMAT", "DS", "A", "Float", ["0", "1", "2"]),
    ("FORMAT", "GP", "G", "Float", ["1,0,0", "0,1,0", "0,0,1"]),
    ("INFO", "AC", "A", "Integer", [""; 3]),
    ("INFO", "AN", "1", "Integer", [""; 3]),
    ("INFO", "AF", "A", "Float", [""; 3]),
    ("INFO", "MAF", "1", "Float", [""; 3]),
    ("INFO", "DP", "1", "Integer", ["30000"; 3]),
    ("INFO", "R2", "1", "Float", ["0.95"; 3]),
];

pub(super) struct Vcf;

#[derive(Serialize, Deserialize)]
struct Layout {
    spelling: Spelling,
    has_samples: bool,
    is_phased: bool,
    /// As their definitions start.
    fields: Vec<String>,
}

fn definition(section: &str, name: &str) -> String {
    format!("##{section}=<ID={name},")
}

impl Format for Vcf {
    fn name(&self) -> &'static str {
        "VCF"
    }

    fn extensions(&self) -> &'static str {
        "vcf"
    }

    fn open(&self, path: &Path, _: bool) -> io::Result<Vec<Source>> {
        let (text, packing) = packing::unpack(File::open(path)?)?;
        let known = FIELDS.map(|(section, name, ..)| definition(section, name));
        let (mut fields, mut samples, mut first) = (Vec::new(), None, String::new());
        for line in text.take(HEADER_BYTES).split(b'\n') {
            let line =
                String::from_utf8_lossy(&line?).trim().trim_start_matches('\u{feff}').to_owned();
            if line.starts_with(FIXED) {
                samples = Some(Vec::from_iter(line.split('\t').skip(9).map(str::to_owned)));
            } else if !line.is_empty() && !line.starts_with('#') {
                first = line;
                break;
            } else {
                fields.extend(known.iter().find(|it| line.starts_with(*it)).cloned());
            }
        }
        let samples =
            samples.ok_or_else(|| io::Error::other("it has no line that starts with #CHROM"))?;
        fields.sort();
        let layout = Layout {
            spelling: Spelling::new(packing, &first),
            has_samples: !samples.is_empty(),
            is_phased: first.split('\t').nth(9).is_some_and(|call| call.contains('|')),
            fields,
        };
        Ok(vec![Source { samples, ..plink::of_variants(layout)? }])
    }

    fn write(&self, tables: &[Invented]) -> io::Result<Vec<u8>> {
        let (table, layout) = (&tables[0], Layout::deserialize(tables[0].layout)?);
        let text = layout.text(table).map_err(io::Error::other)?;
        layout.spelling.packing.pack(table.file, text.into_bytes())
    }
}

impl Layout {
    fn text(&self, table: &Invented) -> Result<String, std::fmt::Error> {
        let has = |(section, name, ..): &&(&str, &str, _, _, _)| {
            *name == "GT" || self.fields.contains(&definition(section, name))
        };
        let (calls, info): (Vec<_>, Vec<_>) =
            FIELDS.iter().filter(has).partition(|it| it.0 == "FORMAT");
        let mut text = "##fileformat=VCFv4.2\n".to_owned();
        let mut contigs = Vec::from_iter(self.spelling.variants(table).map(|it| it.chromosome));
        contigs.dedup();
        contigs.iter().try_for_each(|contig| writeln!(text, "##contig=<ID={contig}>"))?;
        for (section, name, number, kind, _) in info.iter().chain(&calls) {
            writeln!(
                text,
                "{}Number={number},Type={kind},Description=\"Invented\">",
                definition(section, name)
            )?;
        }
        let samples = self.has_samples.then(|| format!("\tFORMAT\t{}", table.people.join("\t")));
        writeln!(text, "{FIXED}{}", samples.unwrap_or_default())?;
        let keys = Vec::from_iter(calls.iter().map(|field| field.1)).join(":");
        let calls = [0, 1, 2].map(|dosage| {
            let call = Vec::from_iter(calls.iter().map(|field| field.4[dosage])).join(":");
            if self.is_phased { call.replace('/', "|") } else { call }
        });
        for (row, variant) in self.spelling.variants(table).enumerate() {
            let Variant { chromosome, position, id, alleles: [usual, other] } = variant;
            let (count, all) = (
                plink::dosages(table, row).map(usize::from).sum::<usize>(),
                table.people.len() * 2,
            );
            let info = Vec::from_iter(info.iter().map(|(_, name, .., fixed)| match *name {
                "AC" => format!("AC={count}"),
                "AN" => format!("AN={all}"),
                "AF" | "MAF" => format!("{name}={}", count as f64 / all as f64),
                _ => format!("{name}={}", fixed[0]),
            }));
            let info = if info.is_empty() { ".".to_owned() } else { info.join(";") };
            write!(text, "{chromosome}\t{position}\t{id}\t{usual}\t{other}\t99\tPASS\t{info}")?;
            if self.has_samples {
                text.extend(["\t", &keys]);
                text.extend(
                    plink::dosages(table, row).flat_map(|it| ["\t", &calls[usize::from(it)]]),
                );
            }
            text.push('\n');
        }
        Ok(text)
    }
}
