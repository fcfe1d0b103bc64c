//! Verifying exports and bundles as a stream, with no project.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use heartwood_protocol::evidence::{Identity, Verified};
use heartwood_protocol::{Code, Diagnostic, Hasher, Result};

use crate::checkpoint::Claimed;
use crate::{
    CHECKPOINT_FILE, Chain, Checkpoint, Fault, PublicKey, RECORDS_FILE, Unsigned, respell,
};

/// A record is under a kilobyte. This bounds the memory that verification takes.
const MAX_LINE: u64 = 1 << 20;
const MAX_CHECKPOINT: u64 = 64 << 10;
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A folder that has the shape of a bundle. Nothing in it is verified yet.
pub struct Bundle {
    folder: PathBuf,
    claimed: Claimed,
}

impl Bundle {
    pub fn open(folder: &Path) -> Result<Self> {
        // Without a slash at its end, which would lead through a link.
        let folder: PathBuf = folder.components().collect();
        let not_one = |why: &str| {
            Code::BadInput.says(
                format!("{} is not a checkpoint: {why}", folder.display()),
                format!(
                    "name the folder that holds {RECORDS_FILE} and {CHECKPOINT_FILE}, unpacked"
                ),
            )
        };
        let unreadable = |error: io::Error| not_one(&error.kind().to_string());
        match folder.symlink_metadata().map_err(unreadable)? {
            found if found.is_symlink() => return Err(failed(&folder, "it is a link to a folder")),
            found if !found.is_dir() => return Err(not_one("it is not a folder")),
            _ if [CHECKPOINT_FILE, RECORDS_FILE].iter().all(|name| !folder.join(name).exists()) => {
                return Err(not_one("it holds neither file"));
            }
            _ => {}
        }
        for name in [CHECKPOINT_FILE, RECORDS_FILE] {
            if !folder.join(name).symlink_metadata().is_ok_and(|found| found.is_file()) {
                return Err(failed(&folder, &format!("{name} is missing, or is not a plain file")));
            }
        }
        for entry in fs::read_dir(&folder).map_err(unreadable)? {
            let name = entry.map_err(unreadable)?.file_name();
            if name != RECORDS_FILE && name != CHECKPOINT_FILE {
                return Err(Code::BadCheckpoint.says(
                    format!(
                        "{} holds `{}`, which is not part of a checkpoint",
                        folder.display(),
                        name.display()
                    ),
                    "the signature does not cover it: move it out of the folder, and verify again",
                ));
            }
        }
        let mut bytes = Vec::new();
        File::open(folder.join(CHECKPOINT_FILE))
            .and_then(|file| file.take(MAX_CHECKPOINT).read_to_end(&mut bytes))
            .map_err(unreadable)?;
        match Claimed::parse(&bytes) {
            Ok(claimed) => Ok(Self { folder, claimed }),
            Err(why) => {
                let why = resaved(&bytes).unwrap_or(&why);
                Err(failed(&folder, &format!("{CHECKPOINT_FILE} is not as it was signed: {why}")))
            }
        }
    }

    /// Whose key to look for. It is only the bundle's own word.
    pub fn signer(&self) -> &Identity {
        &self.claimed.signature.identity
    }

    pub fn lines(&self) -> Result<Lines> {
        Lines::open(&self.folder.join(RECORDS_FILE))
    }

    /// Checks the signature, and then passes on each record as it is checked.
    pub fn verify(&self, key: &PublicKey, mut each: impl FnMut(&[u8])) -> Result<Checkpoint> {
        let Claimed { statement, signature, .. } = self.claimed.clone();
        let checkpoint = Checkpoint::new(statement, signature, key).map_err(|why| match why {
            Unsigned::Mismatch => failed(&self.folder, &why.to_string()),
            Unsigned::OtherKey => Code::BadCheckpoint.says(
                format!(
                    "{} names the {} key {}, and was checked against {}",
                    self.folder.display(),
                    self.signer().algorithm.name(),
                    self.signer().public_key_sha256,
                    key.fingerprint()
                ),
                "ask whoever runs the signer for that key; never take one that came with the checkpoint",
            ),
        })?;
        let signed = checkpoint.statement();
        let file = self.folder.join(RECORDS_FILE);
        let (mut lines, mut content) = (self.lines()?, Hasher::default());
        let mut chain = Chain::new(signed.session_id.clone());
        while let Some(line) = lines.read()? {
            let place = chain.length();
            let broken = |why: &str| broken(&file, place, resaved(line).unwrap_or(why));
            let record = match line.strip_suffix(b"\n") {
                _ if place == signed.audit_event_count => {
                    return Err(broken("it was added after signing"));
                }
                None => return Err(broken("its line is cut short, or far too long")),
                Some(record) => record,
            };
            chain.follow(record).map_err(|fault| broken(&fault.to_string()))?;
            content.update(line);
            each(record);
        }
        if chain.length() < signed.audit_event_count {
            let why = format!("it is missing, and {} were signed", signed.audit_event_count);
            return Err(broken(&file, chain.length(), &why));
        }
        let is_signed = chain.head() == signed.terminal_event_hash.as_ref()
            && content.finish() == (signed.audit_size_bytes, signed.audit_content_sha256.clone());
        match is_signed {
            true => Ok(checkpoint),
            false => Err(failed(
                &self.folder,
                "its entries fit together, but are not those that were signed",
            )),
        }
    }
}

/// Checks an export, or a live log of the Python Heartwood, whose lines are not canonical. An empty
/// file has no chain.
pub fn verify_export(file: &Path) -> Result<Option<Verified>> {
    let (mut lines, mut chain) = (Lines::open(file)?, None::<Chain>);
    while let Some(line) = lines.read()? {
        let place = chain.as_ref().map_or(0, Chain::length);
        if place > 0 && line.trim_ascii().is_empty() {
            continue;
        }
        let mut follow = || {
            let text =
                str::from_utf8(line).ok().map(|text| text.trim_start_matches(BYTE_ORDER_MARK));
            let record = text.and_then(respell).ok_or(Fault::Malformed)?;
            let chain = match &mut chain {
                Some(chain) => chain,
                none => none.insert(Chain::of(record.as_bytes())?),
            };
            chain.follow(record.as_bytes()).map(drop)
        };
        follow().map_err(|fault: Fault| match is_utf16(line) {
            true => broken(file, place, AS_UTF16),
            false => broken(file, place, &fault.to_string()),
        })?;
    }
    Ok(chain.map(|chain| chain.verified(false)))
}

/// The lines of an export, unverified.
pub struct Lines {
    file: PathBuf,
    reader: BufReader<File>,
    line: Vec<u8>,
}

impl Lines {
    fn open(file: &Path) -> Result<Self> {
        let open = File::open(file).map_err(|error| cannot_read(file, &error))?;
        Ok(Self {
            file: file.to_owned(),
            reader: BufReader::with_capacity(256 << 10, open),
            line: Vec::new(),
        })
    }

    /// With its end, if it has one.
    pub fn read(&mut self) -> Result<Option<&[u8]>> {
        self.line.clear();
        let read = (&mut self.reader).take(MAX_LINE).read_until(b'\n', &mut self.line);
        Ok((read.map_err(|error| cannot_read(&self.file, &error))? > 0).then_some(&self.line))
    }
}

const AS_UTF16: &str = "the file was saved again as UTF-16";

fn is_utf16(start: &[u8]) -> bool {
    matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}

/// What an editor or a transfer does to a file, which breaks a signature as surely as a forger.
fn resaved(line: &[u8]) -> Option<&'static str> {
    if is_utf16(line) {
        Some(AS_UTF16)
    } else if line.starts_with(BYTE_ORDER_MARK.as_bytes()) {
        Some("the file was saved again with a byte-order mark")
    } else {
        line.ends_with(b"\r\n").then_some("the file's line ends were changed to Windows' (CRLF)")
    }
}

const KEEP_IT: &str =
    "do not rely on this copy, and keep it as it is; get the original from whoever holds it";

fn failed(folder: &Path, why: &str) -> Diagnostic {
    let message = format!("the checkpoint {} fails verification: {why}", folder.display());
    Code::BadCheckpoint.says(message, KEEP_IT)
}

fn broken(file: &Path, place: u64, why: &str) -> Diagnostic {
    let (file, line) = (file.display(), place + 1);
    let message = format!("{file}, line {line}, fails verification at entry {place}: {why}");
    Code::BrokenChain.says(message, KEEP_IT)
}

fn cannot_read(file: &Path, error: &io::Error) -> Diagnostic {
    Code::BadInput.says(
        format!("cannot read {}: {}", file.display(), error.kind()),
        "name an audit export that you can read",
    )
}
