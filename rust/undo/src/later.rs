//! Files that other programs run without being asked, and so outside any sandbox.

/// `HEAD` makes git take its folder for a repository, and obey the `config` beside it.
const NAMES: &str = ".rprofile .renviron .rdata .envrc .bashrc .bash_profile .profile .zshrc .python-version \
    sitecustomize.py usercustomize.py conftest.py kernel.json pyvenv.cfg activate activate.r head \
    .pre-commit-config.yaml .gitmodules .lintr ipykernel_launcher.py";
const FOLDERS: &str =
    ".git .githooks .husky .vscode .ipython .jupyter activate.d ipykernel ipykernel_launcher";

/// `path` is relative to the project.
pub fn runs_later(path: &str) -> bool {
    let path = path.trim_end_matches('/').to_lowercase();
    let is_in = |list: &str, name: &str| list.split_ascii_whitespace().any(|listed| listed == name);
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_path_hook = name.ends_with(".pth") && path.contains("site-packages/");
    is_in(NAMES, name) || is_path_hook || path.split('/').any(|folder| is_in(FOLDERS, folder))
}
