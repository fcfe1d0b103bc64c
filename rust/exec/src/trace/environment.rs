//! Which Python and R an action ran, and their packages. Nothing is run to learn that.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use heartwood_project::{Host, toml_file};
use heartwood_protocol::provenance::Environment;
use heartwood_protocol::{SandboxTier, VERSION};

/// Of one language, in one step.
const MAX_INTERPRETERS: usize = 8;
/// Of one library.
const MAX_PACKAGES: usize = 5000;

/// Whether a command or a file's name suggests R, whose packages take long to list.
pub(crate) fn names_r(text: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_alphanumeric());
    words.any(|word| ["R", "Rscript", "Rmd", "qmd"].contains(&word))
}

pub(crate) fn has_r(environment: &Environment) -> bool {
    environment.interpreters.iter().any(|path| path.ends_with("Rscript"))
}

/// Of the `programs` that ran. Where none is known, it is of the first Python on `PATH`, and with
/// `may_be_r` of the first R.
pub fn describe(
    variables: &BTreeMap<String, String>,
    sandbox: SandboxTier,
    programs: &BTreeSet<PathBuf>,
    may_be_r: bool,
) -> Environment {
    let folders = |name: &str| {
        variables.get(name).into_iter().flat_map(std::env::split_paths).collect::<Vec<_>>()
    };
    let find = |program: &str| {
        folders("PATH").into_iter().map(|folder| folder.join(program)).find(|file| file.is_file())
    };
    let (pythons, rs): (Vec<_>, Vec<_>) = match programs.is_empty() {
        true => {
            (Vec::from_iter(find("python3")), Vec::from_iter(find("Rscript").filter(|_| may_be_r)))
        }
        false => (
            programs
                .iter()
                .filter(|program| is_python(program))
                .take(MAX_INTERPRETERS)
                .cloned()
                .collect(),
            programs.iter().filter_map(|program| rscript(program)).take(MAX_INTERPRETERS).collect(),
        ),
    };
    // An environment that is made with the system's packages has those of the next Python too.
    let inherits = |python: &PathBuf| {
        let settings =
            prefixes(python).next().and_then(|it| toml_file::read(&it.join("pyvenv.cfg")).ok());
        settings.is_some_and(|it| it.contains("include-system-site-packages = true"))
    };
    let next = folders("PATH")
        .into_iter()
        .map(|folder| folder.join("python3"))
        .find(|it| it.is_file() && !inherits(it));
    let inherited = next.filter(|_| pythons.iter().any(inherits));
    let (home, mut packages) = (folders("HOME"), BTreeSet::new());
    for python in pythons.iter().chain(&inherited) {
        let is_virtual = prefixes(python).any(|prefix| prefix.join("pyvenv.cfg").exists());
        let user = home.iter().map(|home| home.join(".local")).chain(folders("PYTHONUSERBASE"));
        let prefixes = prefixes(python).chain(user.filter(|_| !is_virtual));
        let versions = prefixes.flat_map(|prefix| entries(&prefix.join("lib")));
        let versions = versions.filter(|folder| name(folder).starts_with("python"));
        let libraries = versions
            .flat_map(|folder| ["site-packages", "dist-packages"].map(|name| folder.join(name)));
        packages.extend(
            libraries
                .flat_map(|library| entries(&library))
                .filter_map(|entry| python_package(name(&entry))),
        );
        packages.extend(python_itself(python));
    }
    for r in &rs {
        let own = prefixes(r).flat_map(|prefix| {
            ["library", "lib/R/library", "lib64/R/library", "lib/R/site-library"]
                .map(|name| prefix.join(name))
        });
        let user = home
            .iter()
            .flat_map(|home| entries(&home.join("R")))
            .filter(|folder| name(folder).ends_with("-library"));
        let named = ["R_LIBS", "R_LIBS_USER", "R_LIBS_SITE"].into_iter().flat_map(folders);
        let libraries = own.chain(user.flat_map(|platform| entries(&platform))).chain(named);
        packages.extend(
            libraries.flat_map(|library| entries(&library)).filter_map(|entry| r_package(&entry)),
        );
    }
    Environment {
        heartwood: VERSION.to_owned(),
        host: Host::this().name,
        sandbox,
        interpreters: pythons
            .iter()
            .chain(&rs)
            .map(|file| file.to_string_lossy().into_owned())
            .collect(),
        packages: packages.into_iter().collect(),
    }
}

/// As `python`, `python3` and `python3.12` are.
fn is_python(program: &Path) -> bool {
    let version = name(program).strip_prefix("python");
    version.is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

/// However R is started, `bin/exec/R` in its home is what runs. That is usually `PREFIX/lib/R`.
fn rscript(program: &Path) -> Option<PathBuf> {
    let home = program.ancestors().nth(3).filter(|_| program.ends_with("bin/exec/R"))?;
    let prefix = home.ancestors().nth(2).filter(|_| home.ends_with("R"));
    prefix.into_iter().chain([home]).map(|it| it.join("bin/Rscript")).find(|file| file.is_file())
}

/// The system's interpreters also look in `/usr/local`.
fn prefixes(program: &Path) -> impl Iterator<Item = PathBuf> {
    let prefix = program.ancestors().nth(2).map(Path::to_owned);
    let local =
        prefix.as_ref().filter(|prefix| *prefix == Path::new("/usr")).map(|usr| usr.join("local"));
    prefix.into_iter().chain(local)
}

fn python_itself(program: &Path) -> Option<String> {
    let real = program.canonicalize().ok()?;
    Some(format!("python {} (Python)", name(&real).strip_prefix("python")?))
}

fn python_package(folder: &str) -> Option<String> {
    let stem = folder.strip_suffix(".dist-info").or_else(|| folder.strip_suffix(".egg-info"))?;
    let mut parts = stem.split('-');
    Some(format!("{} {} (Python)", parts.next()?, parts.next()?))
}

fn r_package(folder: &Path) -> Option<String> {
    let description = Some(folder.join("DESCRIPTION")).filter(|file| file.is_file())?;
    let text = toml_file::read(&description).ok()?;
    let version = text.lines().find_map(|line| line.strip_prefix("Version:"))?;
    Some(format!("{} {:.40} (R)", name(folder), version.trim()))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .take(MAX_PACKAGES)
        .map(|entry| entry.path())
        .collect()
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
