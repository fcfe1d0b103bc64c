//! The kinds of file that are known to be code, prose or settings.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use heartwood_protocol::is_in;

use crate::{Subject, is_absence};

/// People do not write more than this by hand.
const MODEST_BYTES: u64 = 1 << 20;

/// Not `.tex`, which is how statistical tables are exported.
const SOURCE: &str = "py pyi pyx rmd qmd rnw rd jl sas do ado sps m stan sh bash zsh sbatch slurm \
    smk nf wdl cwl c h cc cpp hpp cu f f90 rs go java scala js mjs cjs jsx ts tsx css scss pl pm rb \
    lua awk mk cmake bib bst sty cls csl";
const SETTINGS: &str = "toml cfg ini conf config rproj lock cff";
const NAMES: &str = "makefile dockerfile containerfile snakefile justfile pipfile description \
    namespace license license.txt licence copying notice readme readme.txt manifest.in py.typed \
    cmakelists.txt constraints.txt package.json package-lock.json tsconfig.json .gitignore \
    .gitattributes .gitkeep .dockerignore .editorconfig .rprofile .rbuildignore .lintr .flake8 \
    .python-version .here agents.md";

/// Each is turned into a Markdown file of the same name, with its results in it.
const KNITTED_FROM: [&str; 8] = ["Rmd", "rmd", "RMD", "qmd", "ipynb", "R", "r", "jmd"];
/// A statement with one of these can carry rows.
const LOADING: [&str; 5] = ["insert", "values", "copy", "load", "merge"];

const MOST_REPEATS: usize = 20;

/// Folders in which a tool keeps earlier versions of everything beside and below them.
pub const VERSION_STORES: &str = ".git .hg .svn .dvc .snapshot .snapshots .snap .zfs";
/// And those in which an editor keeps copies of some files.
const EDITOR_STORES: &str = ".ipynb_checkpoints .rproj.user .virtual_documents";
/// Names that say nothing about a person.
const FOLDERS: &str = "data dataset datasets raw processed derived interim clean external input \
    inputs output outputs out result results figure figures plots images tables reports logs docs \
    extract extracts omop reference released lib lib64 tmp";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Plain,
    Markdown,
    Sql,
    R,
    Yaml,
    Notebook,
}

impl Kind {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.to_ascii_lowercase();
        let (stem, ending) = name.rsplit_once('.').unwrap_or((&name, ""));
        match ending {
            _ if is_in(NAMES, &name) => Some(Self::Plain),
            _ if path.ends_with("renv/settings.json") => Some(Self::Plain),
            "txt" if stem.split(['-', '_', '.']).any(|word| word == "requirements") => {
                Some(Self::Plain)
            }
            "md" if stem.ends_with(".knit") || stem.ends_with(".utf8") => None,
            "md" | "markdown" | "rst" => Some(Self::Markdown),
            "r" => Some(Self::R),
            "yaml" | "yml" => Some(Self::Yaml),
            "sql" => Some(Self::Sql),
            "ipynb" => Some(Self::Notebook),
            _ => (is_in(SOURCE, ending) || is_in(SETTINGS, ending)).then_some(Self::Plain),
        }
    }

    /// Whether a file with such a name is what its name says. A notebook takes more than that.
    pub(crate) fn admits(self, file: &Subject) -> bool {
        let text_is = |test: fn(&str) -> bool| {
            // Without its NULs, UTF-16 reads as ASCII.
            let read = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).replace('\0', "");
            file.content(MODEST_BYTES).is_some_and(|bytes| test(&read(bytes)))
        };
        match self {
            _ if file.metadata.is_symlink() => true,
            Self::Notebook => false,
            _ if !file.metadata.is_file() || file.metadata.len() > MODEST_BYTES => false,
            Self::Plain => true,
            Self::Markdown => !has_source(file.path) && text_is(|text| !shows_results(text)),
            Self::Sql => text_is(|text| !loads_rows(text)),
            // As `dput` and `dump` write a data frame.
            Self::R => text_is(|text| {
                !(text.contains("structure(list(") && text.contains("\"data.frame\""))
            }),
            Self::Yaml => text_is(|text| !lists_records(text)),
        }
    }
}

fn has_source(markdown: &Path) -> bool {
    let is_there = |source: PathBuf| !source.symlink_metadata().is_err_and(|why| is_absence(&why));
    KNITTED_FROM.into_iter().any(|ending| is_there(markdown.with_extension(ending)))
}

/// The Markdown file that `source` would be turned into.
pub(crate) fn knitted_from(source: &Path) -> Option<PathBuf> {
    KNITTED_FROM.contains(&source.extension()?.to_str()?).then(|| source.with_extension("md"))
}

/// As knitr, Quarto, nbconvert and pandas leave them.
fn shows_results(markdown: &str) -> bool {
    let lines = || markdown.lines().filter(|line| !line.trim().is_empty());
    let (mut is_fenced, mut follows_code) = (false, false);
    let is_result = |line: &str| {
        let is_fence = line.starts_with("```");
        is_fenced ^= is_fence;
        let printed = if is_fenced { Some(line) } else { line.strip_prefix("    ") };
        let follows_code = std::mem::replace(&mut follows_code, is_fence && !is_fenced);
        printed.is_some_and(|it| {
            follows_code && !is_fence || it.starts_with("## ") || it.starts_with("#> ")
        }) || ["class=\"dataframe\"", ".cell-output", ".. parsed-literal::"]
            .iter()
            .any(|it| line.contains(it))
    };
    let in_tables = lines().filter(|line| line.trim_start().starts_with(['|', '+'])).count();
    lines().any(is_result) || in_tables * 4 > lines().count() * 3
}

fn loads_rows(sql: &str) -> bool {
    sql.lines().any(|line| {
        // A comment may speak of loading, and can be a statement that was switched off.
        let loading = if line.trim_start().starts_with("--") { &LOADING[..1] } else { &LOADING };
        let mut words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words.any(|word| loading.iter().any(|loading| word.eq_ignore_ascii_case(loading)))
    })
}

/// Settings are a mapping, and do not give one key for each of many rows.
fn lists_records(yaml: &str) -> bool {
    let mut lines = yaml
        .lines()
        .filter(|it| !it.trim().is_empty() && !it.starts_with(['#', '%']) && *it != "---");
    let mut keys = HashMap::<_, usize>::new();
    let is_repeated = |line: &str| {
        line.split_once(": ").is_some_and(|(key, _)| {
            let count = keys.entry(key.to_owned()).or_default();
            *count += 1;
            *count > MOST_REPEATS
        })
    };
    lines.clone().next().is_some_and(|first| first.starts_with(['-', '[']))
        || lines.any(is_repeated)
}

/// `path` is relative to the project.
pub(crate) fn is_archived(path: &Path) -> bool {
    let names = path.as_os_str().as_bytes().split(|byte| *byte == b'/');
    let mut dotted = names.filter(|name| name.starts_with(b"."));
    dotted.any(|name| {
        let name = String::from_utf8_lossy(name).to_ascii_lowercase();
        is_in(VERSION_STORES, &name) || is_in(EDITOR_STORES, &name)
    })
}

/// The folder whose earlier versions are kept at `path`, if any are.
pub(crate) fn archive_of(path: &Path) -> Option<&Path> {
    let is_archive =
        |above: &&Path| above.file_name().is_some_and(|name| is_archived(Path::new(name)));
    is_archived(path).then(|| path.ancestors().filter(is_archive).last()?.parent())?
}

pub(crate) fn is_ordinary_folder(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    name.split(['-', '_', ' ']).all(|word| is_in(FOLDERS, word))
}
