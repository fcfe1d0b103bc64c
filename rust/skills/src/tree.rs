//! A Skill's files, and the digest of all of them.
//!
//! A [`Tree`] holds only plain files, within the limits, under paths that stay inside it and stay
//! apart on every file system.

use std::collections::HashMap;

use heartwood_protocol::skills::SkillFile;
use heartwood_protocol::{Code, Diagnostic, Digest, Result, STATE_DIR};
use unicode_normalization::UnicodeNormalization;

const MAX_FILES: usize = 256;
pub(crate) const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_TREE_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 32;
const MAX_PATH_BYTES: usize = 1024;

pub(crate) struct Tree {
    /// In the manifest's order.
    files: Vec<(SkillFile, Vec<u8>)>,
    digest: Digest,
}

#[derive(Default)]
pub(crate) struct TreeBuilder {
    files: Vec<(SkillFile, Vec<u8>)>,
    bytes: u64,
    /// Every file and folder so far, by its folded spelling. A folder's own ends in `/`.
    spellings: HashMap<String, String>,
}

impl Tree {
    pub(crate) fn digest(&self) -> &Digest {
        &self.digest
    }

    pub(crate) fn manifest(&self) -> impl Iterator<Item = &SkillFile> {
        self.files.iter().map(|(file, _)| file)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = (&SkillFile, &[u8])> {
        self.files.iter().map(|(file, content)| (file, content.as_slice()))
    }
}

impl TreeBuilder {
    /// `read` is given the most that it need read, and is called only for an acceptable path.
    pub(crate) fn add(
        &mut self,
        path: &str,
        executable: bool,
        read: impl FnOnce(u64) -> Result<Vec<u8>>,
    ) -> Result<()> {
        check_path(path)?;
        self.claim(path)?;
        if self.files.len() == MAX_FILES {
            return Err(refusal(path, "is past the limit of 256 files", TRIM));
        }
        let content = read(MAX_FILE_BYTES + 1)?;
        let size = content.len() as u64;
        self.bytes += size;
        if size > MAX_FILE_BYTES {
            return Err(refusal(path, "is over the limit of 8 MiB for one file", TRIM));
        } else if self.bytes > MAX_TREE_BYTES {
            return Err(refusal(path, "takes the Skill over its limit of 64 MiB", TRIM));
        }
        let (sha256, role) = (Digest::of(&content).hex().to_owned(), role(path).to_owned());
        self.files
            .push((SkillFile { path: path.to_owned(), size, sha256, executable, role }, content));
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Tree {
        self.files.sort_by(|(a, _), (b, _)| a.path.split('/').cmp(b.path.split('/')));
        let manifest: Vec<_> = self.files.iter().map(|(file, _)| file).collect();
        Tree { digest: Digest::of(heartwood_audit::canonical(&manifest)), files: self.files }
    }

    fn claim(&mut self, path: &str) -> Result<()> {
        let folders = path.match_indices('/').map(|(at, _)| &path[..=at]);
        for own in folders.chain([path]) {
            let folded = own.trim_end_matches('/').to_uppercase().to_lowercase().nfd().collect();
            match self.spellings.insert(folded, own.to_owned()) {
                Some(other) if other == path => {
                    return Err(refusal(path, "is there twice", "keep one of the two"));
                }
                Some(other) if other != own => {
                    let why = format!("and `{other}` would be one name on some file systems");
                    return Err(refusal(own, &why, "rename one of the two"));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

const TRIM: &str = "leave data and other large or generated files out of the Skill's folder";

pub(crate) fn check_path(path: &str) -> Result<()> {
    let has = |name: &str| path.split('/').any(|part| part.eq_ignore_ascii_case(name));
    let (why, hint) = if has("") || has(".") || has("..") || path.contains('\\') {
        ("is not a plain path inside the Skill", "use relative names, with no `..` or backslash")
    } else if path.contains(char::is_control) {
        ("has a control character in its name", "rename it")
    } else if has(".git") {
        ("is Git's own, and no part of a Skill", "copy the Skill to a folder without `.git`")
    } else if has(STATE_DIR) {
        ("is Heartwood's own, and no part of a Skill", "name the folder that holds just the Skill")
    } else if path.len() > MAX_PATH_BYTES || path.split('/').count() > MAX_DEPTH {
        ("is longer than 1,024 bytes, or deeper than 32 folders", "move it up, or rename it")
    } else {
        return Ok(());
    };
    Err(refusal(path, why, hint))
}

pub(crate) fn refusal(path: &str, why: &str, hint: &str) -> Diagnostic {
    Code::BadSkill.says(format!("`{path:.200}` {why}"), hint)
}

fn role(path: &str) -> &'static str {
    match (path, path.split('/').next()) {
        ("SKILL.md", _) => "definition",
        (".mcp.json", _) => "mcp-config",
        (_, Some("scripts")) => "script",
        (_, Some("references")) => "reference",
        (_, Some("assets")) => "asset",
        _ => "other",
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn tree(files: &[(&str, &[u8])]) -> Result<Tree> {
        let mut builder = TreeBuilder::default();
        for (path, content) in files {
            builder.add(path, false, |_| Ok(content.to_vec()))?;
        }
        Ok(builder.finish())
    }

    #[test]
    fn files_are_ordered_by_their_lists_of_components() {
        let tree = tree(&[("a.txt", b""), ("a-b", b""), ("a/x", b""), ("B", b"")]).unwrap();
        let paths: Vec<_> = tree.manifest().map(|file| file.path.as_str()).collect();
        assert_eq!(paths, ["B", "a/x", "a-b", "a.txt"]);
    }

    #[test]
    fn paths_that_escape_or_collide_are_refused_by_name() {
        let refused: [&[&str]; 10] = [
            &["../x"],
            &["/x"],
            &["a//b"],
            &["a\\b"],
            &["a/.GIT/config"],
            &["x", "x"],
            &["a", "a/b"],
            &["Docs/a", "docs/b"],
            &["stra\u{df}e", "STRASSE"],
            &["caf\u{e9}", "cafe\u{301}"],
        ];
        for paths in refused {
            let files: Vec<_> = paths.iter().map(|path| (*path, &b""[..])).collect();
            assert_eq!(tree(&files).err().unwrap().code, Code::BadSkill, "{paths:?}");
        }
        assert!(
            tree(&[("docs/a", b""), ("docs/b", b""), (".gitignore", b""), ("..a", b"")]).is_ok()
        );
    }
}
