//! The R libraries that the start-up files in the researcher's home name, and renv's cache.
//!
//! R would read those files itself, but they stay hidden, since people keep tokens in them. The
//! project's own are not looked at: an action can write them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use heartwood_protocol::{is_in, without_login};

use super::small_text;

const LIBRARIES: &str = "R_LIBS R_LIBS_USER R_LIBS_SITE";
/// They say where renv keeps its cache. In the sandbox it must not try to write there.
pub(crate) const CACHE_VARIABLES: &str = "RENV_PATHS_CACHE RENV_PATHS_ROOT R_USER_CACHE_DIR";

/// Sets the variables as R would have them once it had started.
pub fn read_r_start_up(environment: &mut BTreeMap<String, String>, project: &Path) {
    let Some(home) = environment.get("HOME").cloned() else { return };
    let read = |name: &str| start_up_file(&home, name, project);
    for (name, value) in read(".Renviron").lines().filter_map(|line| line.split_once('=')) {
        let (name, value) = (name.trim(), value.trim().trim_matches(['"', '\'']));
        if is_in(LIBRARIES, name) || is_in(CACHE_VARIABLES, name) {
            let own = environment.get(name).cloned().unwrap_or_default();
            let value = value.replace(&format!("${{{name}}}"), &own);
            let paths = Vec::from_iter(value.split(':').map(|path| expanded(path, &home)));
            environment.insert(name.to_owned(), paths.join(":"));
        }
    }
    let profile = read(".Rprofile");
    let named = arguments_of_lib_paths(&profile).into_iter().map(|path| expanded(&path, &home));
    let mut libraries = Vec::from_iter(named.filter(|path| is_library(Path::new(path))));
    if !libraries.is_empty() {
        libraries.extend(environment.remove("R_LIBS"));
        environment.insert("R_LIBS".to_owned(), libraries.join(":"));
    }
}

/// The addresses that the home's profile gives for packages, without any login.
pub fn r_repositories(environment: &BTreeMap<String, String>, project: &Path) -> Vec<String> {
    let profile = environment.get("HOME").map(|home| start_up_file(home, ".Rprofile", project));
    let lines = profile.iter().flat_map(|it| it.lines()).filter_map(|line| line.split('#').next());
    let strings = lines
        .filter(|it| it.contains("repos") || it.contains("CRAN"))
        .flat_map(|it| it.split(['"', '\'']));
    strings
        .filter(|it| it.starts_with("https://") || it.starts_with("http://"))
        .map(without_login)
        .collect()
}

fn start_up_file(home: &str, name: &str, project: &Path) -> String {
    let file = Path::new(home).join(name).canonicalize().ok();
    let text = file.filter(|it| !it.starts_with(project)).and_then(|it| small_text(&it));
    text.unwrap_or_default().trim_start_matches('\u{feff}').to_owned()
}

/// A project's library is links into this.
pub(crate) fn renv_caches(environment: &BTreeMap<String, String>) -> Vec<PathBuf> {
    let below = [
        ("RENV_PATHS_CACHE", ""),
        ("RENV_PATHS_ROOT", "cache"),
        ("R_USER_CACHE_DIR", "R/renv/cache"),
        ("XDG_CACHE_HOME", "R/renv/cache"),
        ("HOME", ".cache/R/renv/cache"),
        ("HOME", ".local/share/renv/cache"),
    ];
    let caches = below.into_iter().flat_map(|(name, rest)| {
        let roots = environment.get(name).into_iter().flat_map(|it| it.split([':', ';']));
        roots.map(move |root| Path::new(root).join(rest))
    });
    // Its packages are under the version of its layout.
    caches.filter(|it| it.is_absolute()).map(|it| it.join("v5")).collect()
}

fn expanded(path: &str, home: &str) -> String {
    let rest = ["~", "${HOME}", "$HOME"].iter().find_map(|start| path.strip_prefix(start));
    rest.filter(|it| it.starts_with('/')).map_or(path.to_owned(), |rest| format!("{home}{rest}"))
}

/// The strings in each call of `.libPaths`.
fn arguments_of_lib_paths(profile: &str) -> Vec<String> {
    let code = Vec::from_iter(profile.lines().filter_map(|line| line.split('#').next())).join(" ");
    let strings = |call: &str| {
        let mut depth = 1;
        let end = call.find(|c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            depth == 0
        });
        Vec::from_iter(
            call[..end.unwrap_or(0)].split(['"', '\'']).skip(1).step_by(2).map(str::to_owned),
        )
    };
    code.match_indices(".libPaths(").flat_map(|(at, it)| strings(&code[at + it.len()..])).collect()
}

/// A string there may be only the start of a library's path.
fn is_library(folder: &Path) -> bool {
    let mut entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    folder.is_absolute() && entries.any(|it| it.path().join("Meta/package.rds").is_file())
}
