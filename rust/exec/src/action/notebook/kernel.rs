//! Starting the researcher's own kernel in the sandbox, where their home is not there to be searched.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use heartwood_project::toml_file;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::EditError;
use super::document::Document;

const DRIVER: &str = include_str!("driver.py");

/// Takes the first Python that has nbclient; Heartwood's own does, through Jupyter. It starts outside
/// the project, whose `json.py` or `random.py` would be imported in place of Python's.
const STARTER: &str = r#"cd /
for python in python3 "$1"; do
    "$python" -c 'import importlib.util as u; exit(not u.find_spec("nbclient"))' 2> /dev/null && exec "$python" -c "$0"
done
echo 'No Python here has nbclient, which runs notebooks. The researcher can install it with pip.' >&2
exit 127"#;

#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    pub program: Vec<String>,
    pub input: String,
    /// The action's, with the kernel's installation on `PATH`, which also makes that readable.
    pub environment: BTreeMap<String, String>,
}

impl Launch {
    /// `file` is the notebook's real path, and `bytes` what it holds. With `saves`, the notebook
    /// is written there with its outputs, which are otherwise printed.
    pub fn new(
        project: &Path,
        file: &Path,
        bytes: &[u8],
        mut environment: BTreeMap<String, String>,
        saves: bool,
    ) -> Result<Self, EditError> {
        let document = Document::read(bytes)?;
        super::code_of(&document)?;
        let name = document.kernel();
        let own = std::env::current_exe().unwrap_or_default().with_file_name("python3");
        let mut path: Vec<_> =
            environment.get("PATH").into_iter().flat_map(std::env::split_paths).collect();
        path.extend(own.parent().filter(|_| own.exists()).map(Path::to_owned));
        let argv = find(name, project, &path, &environment);
        let program = argv
            .as_ref()
            .and_then(|argv| Path::new(argv.first()?).parent())
            .filter(|folder| folder.is_absolute());
        path.splice(..0, program.map(Path::to_owned));
        environment.extend(
            std::env::join_paths(path)
                .map(|path| ("PATH".to_owned(), path.to_string_lossy().into_owned())),
        );

        let input = json!({ "notebook": document.for_running(), "folder": file.parent(), "kernel": name, "project": project, "argv": argv, "save": saves.then_some(file) });
        let program = ["bash", "--norc", "-c", STARTER, DRIVER, &own.to_string_lossy()]
            .map(str::to_owned)
            .into();
        Ok(Self { program, input: input.to_string(), environment })
    }
}

/// The command of the kernel that the researcher has installed under this name. Its `env` is left
/// out, since people keep tokens there.
fn find(
    name: &str,
    project: &Path,
    path: &[PathBuf],
    environment: &BTreeMap<String, String>,
) -> Option<Vec<String>> {
    let named = [
        ("JUPYTER_PATH", ""),
        ("JUPYTER_DATA_DIR", ""),
        ("XDG_DATA_HOME", "jupyter"),
        ("HOME", ".local/share/jupyter"),
    ];
    let named = named.into_iter().flat_map(|(variable, below)| {
        environment
            .get(variable)
            .into_iter()
            .flat_map(std::env::split_paths)
            .map(move |it| it.join(below))
    });
    let prefixes =
        path.iter().filter_map(|bin| bin.parent()).chain(["/usr/local", "/usr"].map(Path::new));
    let is_plain = !name.starts_with('.')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let files = named
        .chain(prefixes.map(|prefix| prefix.join("share/jupyter")))
        .filter(|folder| is_plain && folder.is_absolute())
        .filter_map(|folder| {
            folder.join("kernels").join(name.to_lowercase()).join("kernel.json").canonicalize().ok()
        });
    // An action can write one in the project, and must not choose what becomes readable.
    let file = files.take_while(|file| !file.starts_with(project)).next()?;
    let spec: Value = serde_json::from_str(&toml_file::read(&file).ok()?).ok()?;
    serde_json::from_value(spec["argv"].clone()).ok()
}
