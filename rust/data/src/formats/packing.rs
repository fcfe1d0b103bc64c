//! Compression: reading through it, and putting it on again.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom, Write};

use flate2::bufread::{DeflateDecoder, MultiGzDecoder};
use flate2::{Compression, GzBuilder};
use heartwood_protocol::is_in;
use serde::{Deserialize, Serialize};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::formats::{extension, stem};

pub(super) const EXTENSIONS: &str = "gz bgz bz2 xz zst zip";
const BUFFER: usize = 1 << 16;
const BGZF_BLOCK: usize = 60_000;
const XZ_MEMORY_KB: u32 = 128 << 10;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Packing {
    None,
    Gzip,
    /// Gzip in blocks, which tabix can index.
    Bgzf,
    Bzip2,
    Xz,
    Zstd,
    /// With the extension of its one file, which is named after the archive.
    Zip(String),
}

pub(super) fn unpack(file: File) -> io::Result<(Box<dyn BufRead>, Packing)> {
    let mut file = BufReader::with_capacity(BUFFER, file);
    let (plain, packing): (Box<dyn Read>, _) = match file.fill_buf()? {
        start @ [0x1f, 0x8b, ..] => {
            let is_blocked = start.get(12..14) == Some(b"BC");
            (
                Box::new(MultiGzDecoder::new(file)),
                if is_blocked { Packing::Bgzf } else { Packing::Gzip },
            )
        }
        [b'B', b'Z', b'h', _, 0x31, 0x41, ..] => {
            (Box::new(bzip2::bufread::MultiBzDecoder::new(file)), Packing::Bzip2)
        }
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            (Box::new(lzma_rust2::XzReader::new_mem_limit(file, true, XZ_MEMORY_KB)), Packing::Xz)
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            (Box::new(zstd::Decoder::with_buffer(file)?), Packing::Zstd)
        }
        [b'P', b'K', 3, 4, ..] => unzip(file)?,
        _ => return Ok((Box::new(file), Packing::None)),
    };
    Ok((Box::new(BufReader::with_capacity(BUFFER, plain)), packing))
}

fn unzip(file: BufReader<File>) -> io::Result<(Box<dyn Read>, Packing)> {
    let damaged = || io::Error::other("it is a zip archive that is damaged or has a password");
    let mut archive = ZipArchive::new(file).map_err(|_| damaged())?;
    let mut files = Vec::new();
    for at in 0..archive.len() {
        let entry = archive.by_index_raw(at).map_err(|_| damaged())?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        if entry.is_file() && !name.starts_with("__MACOSX") {
            let start = entry.data_start().filter(|_| !entry.encrypted()).ok_or_else(damaged)?;
            files.push((name, start, entry.compressed_size(), entry.compression()));
        }
    }
    let Ok([(name, start, size, method)]) = <[_; 1]>::try_from(files) else {
        return Err(io::Error::other("it is a zip archive of several files, so unpack it first"));
    };
    let mut file = archive.into_inner();
    file.seek(SeekFrom::Start(start))?;
    let extension = Some(extension(&name).1).filter(|it| is_in("csv tsv tab txt dat vcf", it));
    let packing = Packing::Zip(extension.unwrap_or("csv".to_owned()));
    match method {
        CompressionMethod::Stored => Ok((Box::new(file.take(size)), packing)),
        CompressionMethod::Deflated => {
            Ok((Box::new(DeflateDecoder::new(file.take(size))), packing))
        }
        _ => Err(damaged()),
    }
}

impl Packing {
    pub(super) fn pack(&self, file: &str, plain: Vec<u8>) -> io::Result<Vec<u8>> {
        let gzip = |builder: GzBuilder, plain: &[u8]| {
            let mut packed = builder.write(Vec::new(), Compression::fast());
            packed.write_all(plain).and_then(|()| packed.finish())
        };
        let block = |plain: &[u8]| {
            let mut block = gzip(GzBuilder::new().extra(*b"BC\x02\0\0\0"), plain)?;
            let size = block.len() as u16 - 1;
            block[16..18].copy_from_slice(&size.to_le_bytes());
            Ok(block)
        };
        match self {
            Self::None => Ok(plain),
            Self::Gzip => gzip(GzBuilder::new(), &plain),
            Self::Bgzf => {
                // Readers look for exactly this empty block at the end.
                let end =
                    b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0\x1b\0\x03\0\0\0\0\0\0\0\0\0";
                let blocks = plain.chunks(BGZF_BLOCK).map(block).chain([Ok(end.to_vec())]);
                blocks.collect::<io::Result<Vec<_>>>().map(|blocks| blocks.concat())
            }
            Self::Bzip2 => {
                let mut packed =
                    bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
                packed.write_all(&plain).and_then(|()| packed.finish())
            }
            Self::Xz => {
                let options = lzma_rust2::XzOptions::with_preset(1);
                let mut packed = lzma_rust2::XzWriter::new(Vec::new(), options)?;
                packed.write_all(&plain).and_then(|()| packed.finish())
            }
            Self::Zstd => zstd::encode_all(&plain[..], 1),
            Self::Zip(extension) => {
                let mut packed = ZipWriter::new(Cursor::new(Vec::new()));
                packed.start_file(
                    format!("{}.{extension}", stem(file)),
                    SimpleFileOptions::DEFAULT,
                )?;
                packed.write_all(&plain)?;
                Ok(packed.finish()?.into_inner())
            }
        }
    }
}
