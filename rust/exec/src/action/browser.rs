//! A call to the `browser` tool.

use serde::Serialize;
use url::Url;

use super::Arguments;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct BrowserCall {
    /// An HTTP or HTTPS address in its one spelling, or else a path.
    pub url: String,
    /// Starts the app that is to listen at `url`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

impl BrowserCall {
    pub(super) fn read(arguments: &Arguments) -> Result<Self, String> {
        let given = arguments.text("url")?;
        let url = match Url::parse(given.trim()) {
            _ if given.trim().is_empty() || given.len() > 4096 || given.contains('\0') => None,
            Ok(url) if matches!(url.scheme(), "http" | "https") && url.username().is_empty() => {
                Some(url.into())
            }
            Ok(url) if url.scheme() == "file" => {
                url.to_file_path().ok().and_then(|path| path.to_str().map(str::to_owned))
            }
            Ok(_) => None,
            Err(_) => Some(given).filter(|path| !Self::is_web(path)),
        };
        let url =
            url.ok_or("`url` must be a file in the project, or start with http:// or https://")?;
        let has_command =
            arguments.0["command"].as_str().is_some_and(|command| !command.trim().is_empty());
        let command =
            has_command.then(|| arguments.command()).transpose()?.map(|(command, _)| command);
        let is_own =
            Url::parse(&url).is_ok_and(|url| heartwood_project::unattended::is_loopback(&url));
        if command.is_some() && !is_own {
            return Err("with `command`, `url` must be where its app listens, such as http://localhost:8000".into());
        }
        Ok(Self { url, command })
    }

    pub(crate) fn is_web(url: &str) -> bool {
        url.starts_with("http://") || url.starts_with("https://")
    }
}
