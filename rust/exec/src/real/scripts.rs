//! The project's code that a command names, and that which those files name in turn. A decision to run
//! on the real data is a decision about this code.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use heartwood_project::files::ProjectPath;
use heartwood_project::private::ensure_folder;
use heartwood_project::{Project, write_private};
use heartwood_protocol::{Code, Diagnostic, Digest, Preview, Result, ReviewedScript, is_in};
use heartwood_sandbox::Policy;
use heartwood_sandbox::journal::Stamp;
use heartwood_undo::text_diff;

use crate::action::notebook;
use crate::launch::held;

const EXTENSIONS: &str =
    "py r rmd qmd ipynb sh bash zsh sql jl do ado sas sps stan wdl nf smk mk pl awk m js c cpp";
pub const MOST_SCRIPTS: usize = 40;
/// Of the folders that a command or its scripts name, and may work in.
const MOST_FOLDERS: usize = 20;
const SHOWN_BYTES: usize = 256 << 10;

pub struct Named {
    path: String,
    pub(super) text: String,
}

/// Gives a file's content as it will be when the command runs, if there is such a file.
pub type Reader<'a> = &'a mut dyn FnMut(&ProjectPath) -> Option<Vec<u8>>;

/// Those of the `other` paths that are code count as named too.
pub fn named(root: &Path, command: &str, other: &[&str], read: Reader) -> Vec<Named> {
    let (mut found, mut tried) = (Vec::<Named>::new(), BTreeSet::new());
    let (mut folders, mut waiting) =
        (vec![".".to_owned()], VecDeque::from([(command.to_owned(), true)]));
    let mut other = other.iter().map(|path| (format!("'{path}'"), true));
    while let Some((text, is_command)) = waiting.pop_front().or_else(|| other.next()) {
        let moves = text
            .lines()
            .filter(|line| ["cd ", "setwd", "chdir", "path"].iter().any(|it| line.contains(it)));
        for word in
            moves.flat_map(words).filter(|word| !word.starts_with('/') && root.join(word).is_dir())
        {
            add_folder(&mut folders, word);
        }
        let bare = text
            .lines()
            .flat_map(words)
            .filter(|word| is_command && is_bare(word))
            .map(str::to_owned);
        for name in text.lines().flat_map(files).chain(bare) {
            let places = folders.iter().map(|folder| Path::new(folder).join(&name));
            for file in Vec::from_iter(
                places.filter_map(|it| ProjectPath::resolve(root, it.to_str()?).ok()),
            ) {
                let path = file.as_str().to_owned();
                let is_new = found.len() < MOST_SCRIPTS
                    && !path.contains("site-packages/")
                    && tried.insert(path.clone());
                let Some(bytes) = is_new.then(|| read(&file)).flatten() else { continue };
                // A notebook's outputs change nothing about what it does.
                let cells = path.ends_with(".ipynb").then(|| notebook::code(&bytes).ok()).flatten();
                let text = cells.unwrap_or_else(|| String::from_utf8_lossy(&bytes).into_owned());
                path.rsplit_once('/')
                    .into_iter()
                    .for_each(|(folder, _)| add_folder(&mut folders, folder));
                waiting.push_back((text.clone(), path.ends_with("sh")));
                found.push(Named { path, text });
            }
        }
    }
    found
}

/// Fails unless they are all as the review showed them.
pub(super) fn as_reviewed(
    root: &Path,
    command: &str,
    review: &Preview,
    read: Reader,
) -> Result<Vec<Named>> {
    let shown = &review.scripts;
    let mut named = named(root, command, &Vec::from_iter(shown.iter().map(|it| &*it.path)), read);
    // A new file of no known kind may be what an earlier command of the set has written.
    named.retain(|now| may_run(root, &now.path) || shown.iter().any(|then| then.path == now.path));
    let is_shown = |now: &Named| {
        shown.iter().any(|then| now.path == then.path && Digest::of(&now.text) == then.sha256)
    };
    (named.len() == shown.len() && named.iter().all(is_shown)).then_some(named).ok_or_else(changed)
}

/// Whether it is code that the review did not show, and that has changed since.
pub(super) fn is_unseen(root: &Path, path: &str, review: &Preview) -> bool {
    let changed_at = || {
        Some(Stamp::of(&root.join(path).metadata().ok().filter(|it| it.is_file())?)?.changed / 1000)
    };
    may_run(root, path)
        && review.scripts.iter().all(|shown| shown.path != path)
        && review.read_at.zip(changed_at()).is_some_and(|(read, changed)| changed >= read)
}

pub(super) fn changed() -> Diagnostic {
    Code::WrongState.says(
        "its scripts are no longer as the review showed them, so nothing was run on the real data",
        "propose it again, once no command has yet to change them",
    )
}

/// The relative paths that the code may mean, each after the folders above it.
pub(super) fn paths(code: &str) -> BTreeSet<&Path> {
    let is_plain = |path: &&Path| path.components().all(|it| matches!(it, Component::Normal(_)));
    let named = code.lines().flat_map(words).map(|word| Path::new(word.trim_start_matches("./")));
    named.filter(is_plain).flat_map(Path::ancestors).collect()
}

/// Whether `name` stands in the code as a folder's would.
pub(super) fn names_folder(code: &str, name: &str) -> bool {
    code.lines().any(|line| {
        line.split(['/', '"', '\'']).skip(1).any(|part| part.split([' ', ';']).next() == Some(name))
    })
}

pub(crate) fn is_code(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
    name.rsplit_once('.')
        .map_or(is_in("makefile snakefile", &name), |(_, it)| is_in(EXTENSIONS, it))
}

/// With no extension, it may be a script of any kind, or a setting such as `.Rprofile`.
fn is_bare(path: &str) -> bool {
    Path::new(path).extension().is_none()
}

fn may_run(root: &Path, path: &str) -> bool {
    let is_executable = || root.join(path).metadata().is_ok_and(|it| it.mode() & 0o100 != 0);
    is_code(path) || is_bare(path) && (path.ends_with(".Rprofile") || is_executable())
}

fn add_folder(folders: &mut Vec<String>, folder: &str) {
    if folders.len() < MOST_FOLDERS && !folders.iter().any(|known| known == folder) {
        folders.push(folder.to_owned());
    }
}

/// With whatever stands between quotation marks, since that can have spaces.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let bare = line.split(|c: char| !c.is_alphanumeric() && !"_./-".contains(c));
    bare.chain(line.split(['"', '\''])).filter(|word| (1..=200).contains(&word.len()))
}

/// The files of code that a line may mean.
fn files(line: &str) -> Vec<String> {
    let mut files = Vec::from_iter(words(line).filter(|word| is_code(word)).map(str::to_owned));
    files.extend(words(line).filter_map(|word| match word {
        "make" => Some("Makefile".to_owned()),
        "Rscript" => Some(".Rprofile".to_owned()),
        "snakemake" => Some("Snakefile".to_owned()),
        _ => None,
    }));
    if words(line).any(|word| word == "import" || word == "-m") {
        let modules =
            Vec::from_iter(words(line).map(|word| word.trim_start_matches('.').replace('.', "/")));
        // In `from a import b`, `b` may be a module too.
        let inner = modules
            .iter()
            .take(2)
            .flat_map(|above| modules.iter().map(move |name| format!("{above}/{name}")));
        let all = modules
            .iter()
            .cloned()
            .chain(inner)
            .filter(|module| !module.contains(' ') && !module.starts_with('/'));
        files.extend(all.flat_map(|module| {
            [".py", "/__init__.py", "/__main__.py"].map(|end| format!("{module}{end}"))
        }));
    }
    files
}

impl Named {
    pub fn shown(&self, project: &Project, policy: &Policy) -> ReviewedScript {
        let is_held = ProjectPath::resolve(project.root(), &self.path).map_or(true, |file| {
            held::refuse(policy, file.as_str(), false).is_err()
                || policy.conceals(&policy.project().join(&self.path))
        });
        let end = if is_held { 0 } else { self.text.floor_char_boundary(SHOWN_BYTES) };
        let earlier = fs::read_to_string(self.last_run(project))
            .ok()
            .filter(|_| !is_held && end == self.text.len());
        ReviewedScript {
            path: self.path.clone(),
            sha256: Digest::of(&self.text),
            text: self.text[..end].to_owned(),
            is_cut: end < self.text.len(),
            is_held,
            changes: earlier.map(|earlier| text_diff(&earlier, &self.text)),
        }
    }

    /// It is about to run on the real data.
    pub(super) fn remember(&self, project: &Project) -> Result<()> {
        let file = self.last_run(project);
        file.parent().map(ensure_folder).transpose()?;
        write_private(&file, self.text.as_bytes())
    }

    fn last_run(&self, project: &Project) -> PathBuf {
        project.data_folder().join("code").join(Digest::of(&self.path).hex())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_command_names_is_followed_through_imports_and_folders() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for (path, text) in [
            ("work/main.py", "import os, helpers\nfrom lib import dates\nrun('my plot.R')"),
            ("work/helpers.py", "import main"),
            ("lib/dates.py", ""),
            ("my plot.R", "source('theme.R')"),
            ("theme.R", ""),
            ("Makefile", "all:\n\tRscript theme.R"),
            ("unused.py", ""),
        ] {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        }
        let paths = |command| {
            let found = named(&root, command, &[], &mut |file| file.read().ok()?);
            Vec::from_iter(found.into_iter().map(|script| script.path)).join(", ")
        };
        let all = "work/main.py, work/helpers.py, lib/dates.py, my plot.R, theme.R";
        assert_eq!(paths("cd work && python3 main.py"), all);
        assert_eq!(paths("python3 -m work.main"), all);
        assert_eq!(paths("make"), "Makefile, theme.R");
        assert_eq!(paths("python3 ../outside.py /etc/x.sh; cat a.csv"), "");
    }
}
