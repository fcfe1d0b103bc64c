//! A model's name as people give it, turned into a place on the hub.

use heartwood_planner::catalog;
use heartwood_protocol::local::{DownloadRequest, Runtime};
use heartwood_protocol::{Code, Result};

use super::Manifest;

/// No part of it can leave its place in a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub source: String,
    pub revision: Option<String>,
    pub file: Option<String>,
    pub runtime: Option<Runtime>,
}

impl Address {
    pub(super) fn of_name(name: &str) -> Result<Self> {
        Self::of(&DownloadRequest { model: name.to_owned(), ..DownloadRequest::default() })
    }

    /// Takes a catalog id, `OWNER/NAME[@REVISION][:FILE]`, or the link to a model's page or file.
    pub(super) fn of(wanted: &DownloadRequest) -> Result<Self> {
        let name = wanted.model.trim();
        let (source, revision, file) = match name
            .split_once("huggingface.co/")
            .or_else(|| name.split_once("hf.co/"))
        {
            Some((_, path)) => {
                let path = path.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
                let (path, kind) =
                    path.split_once(':').map_or((path, None), |(path, kind)| (path, Some(kind)));
                let parts: Vec<_> = path.splitn(5, '/').collect();
                (
                    parts[..parts.len().min(2)].join("/"),
                    parts.get(3).copied(),
                    parts.get(4).copied().or(kind),
                )
            }
            None => {
                let (rest, file) =
                    name.split_once(':').map_or((name, None), |(rest, file)| (rest, Some(file)));
                let (source, revision) =
                    rest.split_once('@').map_or((rest, None), |(source, at)| (source, Some(at)));
                (source.to_owned(), revision, file)
            }
        };
        let given = |own: &Option<String>, other: Option<&str>| {
            own.as_deref()
                .or(other)
                .map(str::trim)
                .filter(|text| !text.is_empty())
                .map(str::to_owned)
        };
        let (revision, file) = (given(&wanted.revision, revision), given(&wanted.file, file));
        let mut address = Self { source, revision, file, runtime: wanted.for_runtime };
        if let Some(entry) = catalog::named(&address.source) {
            address.source.clone_from(&entry.source);
            address.file = address.file.or(entry.file.clone());
            if *address.revision.get_or_insert(entry.revision.clone()) == entry.revision {
                address.runtime.get_or_insert(entry.needs.runtime);
            }
        }
        let is_word = |word: &str| {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
            (1..=128).contains(&word.len()) && !word.starts_with('.') && word.bytes().all(is_plain)
        };
        let is_path = |path: &String| path.len() <= 256 && path.split('/').all(is_word);
        match address.source.split('/').count() == 2 && is_path(&address.source) && address.revision.iter().all(is_path) {
            true => Ok(address),
            false => Err(Code::UnusableModel.says(
                format!("`{name:.200}` is not a model in the catalog, or a repository and its revision"),
                "give a name from `heartwood models managed`, or OWNER/NAME; a file on this computer takes `heartwood models import`",
            )),
        }
    }

    pub(super) fn is_source_of(&self, model: &Manifest) -> bool {
        let agrees = |wanted: &Option<String>, own| wanted.is_none() || wanted == own;
        model.source.as_ref().is_some_and(|source| source.eq_ignore_ascii_case(&self.source))
            && agrees(&self.revision, &model.revision)
            && self.file.as_deref().is_none_or(|kind| {
                model
                    .file
                    .as_deref()
                    .is_some_and(|own| heartwood_planner::meant(kind, &[own]) == own)
            })
            && self.runtime.is_none_or(|runtime| runtime == model.runtime)
    }
}

pub(super) fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_name_one_place() {
        let expected = Address {
            source: "a/B".into(),
            revision: Some("v1".into()),
            file: Some("q/m.gguf".into()),
            runtime: None,
        };
        for name in
            [" a/B@v1:q/m.gguf ", "https://huggingface.co/a/B/resolve/v1/q/m.gguf?download=true"]
        {
            assert_eq!(Address::of_name(name).unwrap(), expected);
        }
        assert_eq!(Address::of_name("hf.co/a/B:Q4_K_M").unwrap().file.unwrap(), "Q4_K_M");
        assert_eq!(
            Address::of_name("SmolLM3-3B"),
            Address::of_name("huggingface.co/huggingfacetb/smollm3-3b/")
        );
    }

    #[test]
    fn a_name_cannot_lead_elsewhere_on_the_hub() {
        for name in [
            "",
            "a",
            "a/b/c",
            "../b",
            "a/..",
            "a/b?x",
            "a/b@../x",
            "a/b@x#y",
            "/tmp/m.gguf",
            "a/%2e",
        ] {
            assert_eq!(Address::of_name(name).unwrap_err().code, Code::UnusableModel, "{name}");
        }
    }
}
