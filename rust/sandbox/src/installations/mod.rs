//! Finds the researcher's Python, conda and R from the client's `PATH`, without running any of them.
//!
//! An action can write a virtual environment in the project and make it point anywhere. So a
//! folder counts only if it holds an installation's own files, and a home never counts.

mod r_libraries;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub use self::r_libraries::{r_repositories, read_r_start_up};

type Environment = BTreeMap<String, String>;

/// The parts of a virtual environment, whose folder may hold anything else besides.
const VENV: [&str; 7] = ["bin", "lib", "lib64", "include", "share", "etc", "pyvenv.cfg"];
/// All that is taken of an installation that only the project points to, since an action chose it.
const RUNTIME: [&str; 6] = ["bin", "lib", "lib64", "include", "ssl", "pyvenv.cfg"];
const PYENV: [&str; 7] = ["shims", "bin", "libexec", "plugins", "pyenv.d", "versions", "version"];

struct Finder<'a> {
    homes: &'a [PathBuf],
    found: Vec<PathBuf>,
    /// What is being followed started in the project.
    is_steered: bool,
}

/// The paths to make readable, as they are spelled, with their links not yet followed.
pub(crate) fn find(
    environment: &Environment,
    project: &Path,
    homes: &[PathBuf],
    private: &[PathBuf],
) -> Vec<PathBuf> {
    let paths = |name: &str| {
        let list = environment.get(name).map(std::env::split_paths).into_iter().flatten();
        list.filter(|path| path.is_absolute()).collect::<Vec<_>>()
    };
    let mut finder = Finder { homes, found: Vec::new(), is_steered: false };
    let is_in = |folder: &Path, path: &Path| {
        path.starts_with(folder) || path.canonicalize().is_ok_and(|real| real.starts_with(folder))
    };
    for folder in paths("PATH") {
        let before = finder.found.len();
        finder.is_steered = is_in(project, &folder);
        finder.on_path(&folder);
        if finder.is_steered {
            let chosen = finder.found.split_off(before);
            finder.found.extend(
                chosen.into_iter().filter(|path| !private.iter().any(|other| is_in(other, path))),
            );
        }
    }

    finder.is_steered = false;
    for base in user_base(environment).iter() {
        finder.found.extend(named(&base.join("lib"), |name| name.starts_with("python")));
    }
    let home = paths("HOME").pop().unwrap_or_default();
    finder.found.extend(named(&home.join("R"), |name| name.ends_with("-library")));
    for library in ["R_LIBS", "R_LIBS_USER", "R_LIBS_SITE"].into_iter().flat_map(paths) {
        // R fills in `%p` and `%v` itself, with its platform and version.
        finder.whole(
            &library
                .iter()
                .take_while(|name| !name.as_encoded_bytes().contains(&b'%'))
                .collect::<PathBuf>(),
        );
    }
    r_libraries::renv_caches(environment).iter().for_each(|cache| finder.whole(cache));
    let uv = [
        ("UV_PYTHON_INSTALL_DIR", ""),
        ("XDG_DATA_HOME", "uv/python"),
        ("HOME", ".local/share/uv/python"),
    ];
    for folder in uv
        .into_iter()
        .flat_map(|(name, below)| paths(name).into_iter().map(move |it| it.join(below)))
    {
        for python in named(&folder, |name| name.starts_with("cpython-")) {
            finder.base_prefix(&python);
        }
    }
    // A module's prefix has its name and version in it, as in `SAMtools/1.21-GCC` or `samtools-1.21-x7f`.
    let modules = environment.get("LOADEDMODULES").into_iter().flat_map(|list| list.split(':'));
    for (name, version) in modules.filter_map(|module| module.rsplit_once('/')) {
        let name = name.rsplit('/').next().unwrap_or(name);
        let marks = ['/', '-'].map(|gap| {
            format!("/{name}{gap}{}", version.split('-').next().unwrap_or(version)).to_lowercase()
        });
        let is_its = |folder: &&Path| {
            marks.iter().any(|mark| folder.to_string_lossy().to_lowercase().contains(mark))
        };
        for folder in
            ["PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "R_LIBS_SITE"].into_iter().flat_map(paths)
        {
            folder
                .ancestors()
                .take_while(is_its)
                .last()
                .into_iter()
                .for_each(|prefix| finder.whole(prefix));
        }
    }
    ["JAVA_HOME", "SPARK_HOME", "CUDA_HOME"]
        .into_iter()
        .flat_map(paths)
        .for_each(|folder| finder.whole(&folder));
    // These two can name any folder, and a project's `src` is not an installation.
    let is_library = |folder: &PathBuf| {
        ["lib", "lib64", "site-packages"].iter().any(|name| folder.ends_with(name))
    };
    let libraries =
        ["LD_LIBRARY_PATH", "PYTHONPATH"].into_iter().flat_map(paths).filter(is_library);
    libraries.for_each(|folder| finder.whole(&folder));
    let bundles = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"]
        .into_iter()
        .flat_map(paths);
    finder.found.extend(bundles.filter(|bundle| bundle.is_file()));
    finder.found.sort_unstable();
    finder.found.dedup();
    finder.found
}

/// Python, pip and R look for their user's things below `HOME`, which is about to become the scratch folder.
pub(crate) fn keep_user_settings(environment: &mut Environment) {
    // They lead to folders that cannot be written in here.
    let elsewhere = format!(
        "XDG_DATA_HOME XDG_CACHE_HOME JUPYTER_PATH JUPYTER_DATA_DIR UV_PYTHON_INSTALL_DIR {}",
        r_libraries::CACHE_VARIABLES
    );
    environment.retain(|name, _| !heartwood_protocol::is_in(&elsewhere, name));
    if let Some(base) = user_base(environment).filter(|base| base.join("lib").is_dir()) {
        environment.insert("PYTHONUSERBASE".to_owned(), base.to_string_lossy().into_owned());
    }
    if let Some(home) = environment.get("HOME").cloned() {
        environment
            .entry("R_LIBS_USER".to_owned())
            .or_insert_with(|| format!("{home}/R/%p-library/%v"));
        let files = [
            format!("{home}/.config/pip/pip.conf"),
            format!("{home}/.pip/pip.conf"),
            "/etc/pip.conf".to_owned(),
        ];
        let settings = Vec::from_iter(files.iter().filter_map(|file| small_text(Path::new(file))));
        for (key, variable) in
            [("index-url", "PIP_INDEX_URL"), ("trusted-host", "PIP_TRUSTED_HOST")]
        {
            if let Some(value) = settings.iter().find_map(|it| pip_setting(it, key)) {
                environment.entry(variable.to_owned()).or_insert(value);
            }
        }
    }
}

/// The file stays hidden, because it can hold passwords.
fn pip_setting(settings: &str, wanted: &str) -> Option<String> {
    let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
    let (_, value) = pairs.find(|(key, _)| key.trim().replace('_', "-") == wanted)?;
    Some(heartwood_protocol::without_login(value.trim()))
}

fn user_base(environment: &Environment) -> Option<PathBuf> {
    let default = || environment.get("HOME").map(|home| Path::new(home).join(".local"));
    environment
        .get("PYTHONUSERBASE")
        .map(PathBuf::from)
        .or_else(default)
        .filter(|base| base.is_absolute())
}

impl Finder<'_> {
    fn on_path(&mut self, folder: &Path) {
        let Some(prefix) = folder.parent().filter(|_| folder.is_dir()) else { return };
        if folder.ends_with("shims") && prefix.join("versions").is_dir() {
            self.found.extend(PYENV.map(|part| prefix.join(part)));
            return;
        }
        if folder.ends_with("bin") || folder.ends_with("condabin") {
            self.prefix(prefix);
        }
        for name in ["python", "python3", "R", "Rscript", "conda", "mamba", "micromamba", "uv"] {
            self.interpreter(&folder.join(name));
        }
    }

    /// A program on `PATH`, which is often a link into the installation that it belongs to.
    fn interpreter(&mut self, program: &Path) {
        let Some(real) = program.exists().then(|| program.canonicalize().ok()).flatten() else {
            return;
        };
        let mut prefixes = real.ancestors().skip(2).step_by(2).take(2);
        // R's own launcher is PREFIX/lib/R/bin/R, two folders deeper than the rest.
        let is_installed = prefixes.any(|prefix| self.prefix(prefix));
        if is_installed || !program.is_symlink() {
            self.found.push(program.to_owned());
        }
    }

    /// Takes the folder if it is an installation, and says whether it is.
    fn prefix(&mut self, prefix: &Path) -> bool {
        if let Some(settings) = small_text(&prefix.join("pyvenv.cfg")) {
            if !self.is_broad(prefix) {
                let parts = if self.is_steered { &RUNTIME[..] } else { &VENV };
                self.found.extend(parts.iter().map(|part| prefix.join(part)));
            }
            let home = settings
                .lines()
                .filter_map(|line| line.split_once('='))
                .find(|(key, _)| key.trim() == "home");
            if let Some(base) = home.and_then(|(_, bin)| Path::new(bin.trim()).parent()) {
                self.base_prefix(base);
            }
            return true;
        }
        self.base_prefix(prefix)
    }

    fn base_prefix(&mut self, prefix: &Path) -> bool {
        // The system's own folders are readable already.
        if !prefix.is_absolute()
            || prefix.parent().is_none()
            || ["/usr", "/usr/local"].iter().any(|system| prefix == Path::new(system))
        {
            return prefix.starts_with("/usr");
        }
        let is_runtime = |folder: &PathBuf| {
            folder.join("os.py").is_file() || folder.join("etc/Renviron").is_file()
        };
        let libraries = ["lib", "lib64"].into_iter().flat_map(|lib| {
            let lib = prefix.join(lib);
            (8..20)
                .map(|minor| format!("python3.{minor}"))
                .chain(["R".to_owned()])
                .map(move |name| lib.join(name))
        });
        if self.is_broad(prefix) {
            // Built with `--prefix=$HOME/.local`: the runtime itself, and none of its neighbours.
            let before = self.found.len();
            self.found.extend(libraries.filter(is_runtime));
            let is_installed = self.found.len() > before;
            self.found.extend(named(&prefix.join("lib"), |name| {
                is_installed && name.starts_with("libpython")
            }));
            return is_installed;
        }
        let is_installed = (!self.is_steered && prefix.join("conda-meta").is_dir())
            || libraries.into_iter().any(|folder| is_runtime(&folder));
        match (is_installed, self.is_steered) {
            (true, true) => self.found.extend(RUNTIME.map(|part| prefix.join(part))),
            (true, false) => self.found.push(prefix.to_owned()),
            (false, _) => {}
        }
        is_installed
    }

    fn whole(&mut self, folder: &Path) {
        if !self.is_broad(folder) {
            self.found.push(folder.to_owned());
        }
    }

    fn is_broad(&self, folder: &Path) -> bool {
        let Ok(real) = folder.canonicalize() else { return true };
        let is_personal = |home: &PathBuf| {
            home.starts_with(&real)
                || real == home.join(".local")
                || real == home.join(".local/lib")
        };
        real.parent().is_none_or(|parent| parent == Path::new("/home"))
            || self.homes.iter().any(is_personal)
    }
}

fn named(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(move |entry| entry.file_name().to_str().is_some_and(&is_wanted))
        .map(|entry| entry.path())
}

/// An action may have put a pipe or a huge file there.
pub(crate) fn small_text(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|file| file.is_file() && file.len() < 1 << 16)?;
    fs::read_to_string(file).ok()
}
