//! Finding a forge's credential where it is usually kept, so that what listens is never what can push.

use std::path::{Path, PathBuf};

/// Where one is, in words.
pub(crate) fn visible(project: &Path) -> Option<String> {
    let is_credential = regex!(
        r"(?i)^(.*_)?(GH|GITHUB|GITEA|FORGEJO|CODEBERG|GITLAB|FORGE)_(.*_)?(TOKEN|PAT|PASSWORD)$"
    );
    let mut set = std::env::vars_os()
        .filter(|(_, value)| !value.is_empty())
        .filter_map(|(name, _)| name.into_string().ok());
    if let Some(name) = set.find(|name| is_credential.is_match(name)) {
        return Some(format!("the variable {name}"));
    }
    let folder = |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let home = folder("HOME").unwrap_or_default();
    let config = folder("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
    let login = regex!(
        r"(?i)https?://([^/\s@]+:[^/\s@]+|gh\w_\w+|github_pat_\w+)@|extraheader *= *authorization"
    );
    let files = [
        (home.join(".git-credentials"), login),
        (config.join("git/credentials"), login),
        (home.join(".gitconfig"), login),
        (project.join(".git/config"), login),
        (
            folder("GH_CONFIG_DIR").unwrap_or_else(|| config.join("gh")).join("hosts.yml"),
            regex!(r"oauth_token: *\S"),
        ),
        (config.join("tea/config.yml"), regex!(r"token: *\S")),
        (home.join(".netrc"), regex!(r"machine\s+\S*(github|gitea|forgejo|codeberg|gitlab)")),
    ];
    let holds_one = |(file, sign): &(PathBuf, &regex::Regex)| {
        file.is_file()
            && std::fs::read(file)
                .is_ok_and(|bytes| sign.is_match(&String::from_utf8_lossy(&bytes)))
    };
    files.into_iter().find(holds_one).map(|(file, _)| file.display().to_string())
}
