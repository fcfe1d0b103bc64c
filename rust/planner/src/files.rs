//! A model's files, wherever they lie.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use heartwood_protocol::{Code, Diagnostic, Result};
use serde_json::Value;

/// The largest repositories have a few hundred.
const MAX_FILES: usize = 10_000;
/// The largest tokenizers are about 35 MB.
const MAX_TEXT_BYTES: u64 = 128 << 20;

pub trait Files {
    /// By name.
    fn sizes(&self) -> &BTreeMap<String, u64>;

    fn open(&self, name: &str) -> Result<Box<dyn Read + '_>>;

    /// `None` if there is no such file.
    fn text(&self, name: &str) -> Result<Option<String>> {
        match self.sizes().get(name) {
            None => return Ok(None),
            Some(&bytes) if bytes > MAX_TEXT_BYTES => {
                return Err(unusable(format!("{name} is over 128 MiB")));
            }
            Some(_) => {}
        }
        let mut bytes = Vec::new();
        let read = self.open(name)?.take(MAX_TEXT_BYTES).read_to_end(&mut bytes);
        read.map_err(|error| unusable(format!("cannot read {name}: {error}")))?;
        let text = String::from_utf8(bytes)
            .map_err(|_| unusable(format!("{name} is not UTF-8: an editor may have saved it")))?;
        Ok(Some(text.trim_start_matches('\u{feff}').to_owned()))
    }
}

/// `Null` if there is no such file.
pub fn read_json(files: &dyn Files, name: &str) -> Result<Value> {
    let Some(text) = files.text(name)? else { return Ok(Value::Null) };
    // Python writes these into some configurations, and reads them back.
    let parsed = serde_json::from_str(&text).or_else(|error| {
        let words = ["-Infinity", "Infinity", "NaN"];
        serde_json::from_str(
            &words.iter().fold(text.clone(), |text, word| text.replace(word, "null")),
        )
        .map_err(|_| error)
    });
    parsed.map_err(|error| unusable(format!("{name} is not valid JSON: {error}")))
}

/// The regular files directly in a folder. Links are followed, as a hub's cache is made of them.
pub struct Folder {
    path: PathBuf,
    sizes: BTreeMap<String, u64>,
}

impl Folder {
    pub fn read(path: &Path) -> Result<Self> {
        let entries = fs::read_dir(path).map_err(|error| unreadable(path, &error))?;
        let entries: Vec<_> = entries.flatten().take(MAX_FILES + 1).collect();
        if entries.len() > MAX_FILES {
            return Err(Code::UnusableModel.says(
                format!("{} holds over {MAX_FILES} files", path.display()),
                "put the model in a folder of its own",
            ));
        }
        let sized = entries.into_iter().filter_map(|entry| {
            let file = fs::metadata(entry.path()).ok().filter(fs::Metadata::is_file)?;
            // Such as the `._` twin that macOS leaves beside each file.
            let name =
                entry.file_name().into_string().ok().filter(|name| !name.starts_with('.'))?;
            Some((name, file.len()))
        });
        Ok(Self { path: path.to_owned(), sizes: sized.collect() })
    }

    /// The folder that `path` is or lies in, and in the second case the file's name.
    pub fn around(path: &Path) -> Result<(Self, Option<String>)> {
        if fs::metadata(path).map_err(|error| unreadable(path, &error))?.is_dir() {
            return Ok((Self::read(path)?, None));
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok((Self::read(folder.unwrap_or(Path::new(".")))?, Some(name)))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Files for Folder {
    fn sizes(&self) -> &BTreeMap<String, u64> {
        &self.sizes
    }

    fn open(&self, name: &str) -> Result<Box<dyn Read + '_>> {
        let path = self.path.join(name);
        let file = File::open(&path).map_err(|error| unreadable(&path, &error))?;
        Ok(Box::new(BufReader::new(file)))
    }
}

/// One name, which cannot lead out of its folder, hide in it, or be taken for an option.
pub fn is_plain_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "._-+=@ ()".contains(c);
    (1..=200).contains(&name.len()) && !name.starts_with(['.', '-']) && name.chars().all(is_plain)
}

pub fn unusable(why: impl Into<String>) -> Diagnostic {
    Code::UnusableModel.says(
        why,
        "give a whole GGUF file, or a folder or repository with config.json and safetensors",
    )
}

fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    Code::UnusableModel.says(
        format!("cannot read {}: {error}", path.display()),
        "check the path, and that you may read it",
    )
}
