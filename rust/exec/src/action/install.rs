//! A call to the `install` tool.

use serde::Serialize;

use super::Arguments;

const MOST_PACKAGES: usize = 20;
const NAME_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct InstallCall {
    pub language: Language,
    /// They go to the package host, so each is a name and nothing else.
    pub packages: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Python,
    R,
}

impl InstallCall {
    pub(super) fn read(arguments: &Arguments) -> Result<Self, String> {
        let language = match &*arguments.text("language")?.to_lowercase() {
            "python" => Language::Python,
            "r" => Language::R,
            _ => return Err("`language` must be python or r".into()),
        };
        let packages: Option<Vec<_>> = match &arguments.0["packages"] {
            serde_json::Value::String(names) => {
                Some(names.split([' ', ',']).filter(|it| !it.is_empty()).collect())
            }
            list => list.as_array().and_then(|it| it.iter().map(|it| it.as_str()).collect()),
        };
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it))
        };
        let is_package = |text: &&str| {
            text.len() <= NAME_BYTES
                && match text.split_once("==").filter(|_| language == Language::Python) {
                    Some((name, version)) => is_name(name) && is_name(version),
                    None => is_name(text),
                }
        };
        let packages = packages
            .filter(|it| (1..=MOST_PACKAGES).contains(&it.len()) && it.iter().all(is_package));
        let packages = packages.ok_or("`packages` must list 1 to 20 names, with no option, path or address; a Python one may end in ==VERSION")?;
        Ok(Self { language, packages: packages.into_iter().map(str::to_owned).collect() })
    }

    pub fn title(&self) -> String {
        let language = if self.language == Language::R { "R" } else { "Python" };
        format!("Install for {language}: {}", self.packages.join(", "))
    }
}
