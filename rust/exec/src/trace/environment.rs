//! Which Python and R an action would find, and their packages. Nothing is run to learn that.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use heartwood_project::{Host, toml_file};
use heartwood_protocol::provenance::Environment;
use heartwood_protocol::{SandboxTier, VERSION};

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

pub fn describe(
    variables: &BTreeMap<String, String>,
    sandbox: SandboxTier,
    with_r: bool,
) -> Environment {
    let folders = |name: &str| {
        variables.get(name).into_iter().flat_map(std::env::split_paths).collect::<Vec<_>>()
    };
    let find = |program: &str| {
        folders("PATH").into_iter().map(|folder| folder.join(program)).find(|file| file.is_file())
    };
    let (python, r, home) = (find("python3"), find("Rscript").filter(|_| with_r), folders("HOME"));
    let mut packages = BTreeSet::new();
    if let Some(python) = &python {
        let user = home.iter().map(|home| home.join(".local")).chain(folders("PYTHONUSERBASE"));
        let versions = prefixes(python).chain(user).flat_map(|prefix| entries(&prefix.join("lib")));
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
    if let Some(r) = &r {
        let own = prefixes(r).flat_map(|prefix| {
            ["lib/R/library", "lib64/R/library", "lib/R/site-library"].map(|name| prefix.join(name))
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
        interpreters: python
            .iter()
            .chain(&r)
            .map(|file| file.to_string_lossy().into_owned())
            .collect(),
        packages: packages.into_iter().collect(),
    }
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
