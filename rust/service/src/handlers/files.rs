//! The project's files, for the researcher's own eyes.

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_project::files::{MAX_TEXT_BYTES, ProjectPath};
use heartwood_protocol::data::DataAccess;
use heartwood_protocol::methods::{
    FileText, GetText, Handle, IsInvented, ListFiles, ReadBase64, ReadText,
};
use heartwood_protocol::{Code, Listing, Result};
use heartwood_visibility::Subject;

use super::{Call, Work};

const LISTED: usize = 5000;
const SHOWN_BYTES: u64 = 1 << 20;

impl Handle<ListFiles> for Call {
    async fn handle(self, ListFiles { path }: ListFiles) -> Result<Listing> {
        self.blocking(move |work| {
            let folder = resolve(&work, &path)?;
            // One more for Heartwood's own folder, which is read and left out.
            let mut entries = folder.list(LISTED + 2)?;
            let truncated = entries.len() > LISTED;
            entries.truncate(LISTED);
            Ok(Listing { path: folder.as_str().to_owned(), entries, truncated })
        })
        .await
    }
}

impl Handle<GetText> for Call {
    async fn handle(self, GetText { path }: GetText) -> Result<FileText> {
        self.handle(ReadText { path, limit: SHOWN_BYTES }).await
    }
}

impl Handle<ReadText> for Call {
    async fn handle(self, ReadText { path, limit }: ReadText) -> Result<FileText> {
        self.blocking(move |work| {
            let file = resolve(&work, &path)?;
            let excerpt = file.excerpt(limit.min(MAX_TEXT_BYTES))?;
            Ok(FileText {
                path: file.as_str().to_owned(),
                text: excerpt.text,
                truncated: !excerpt.is_whole,
            })
        })
        .await
    }
}

impl Handle<ReadBase64> for Call {
    async fn handle(self, ReadBase64 { path }: ReadBase64) -> Result<String> {
        self.blocking(move |work| match resolve(&work, &path)?.start(MAX_TEXT_BYTES)? {
            (bytes, true) => Ok(BASE64_STANDARD.encode(bytes)),
            (_, false) => Err(Code::NotText.says(
                format!("`{path}` is over 16 MiB, which is too large to show"),
                "open it with a program that reads its format",
            )),
        })
        .await
    }
}

impl Handle<IsInvented> for Call {
    async fn handle(self, IsInvented { path }: IsInvented) -> Result<bool> {
        self.blocking(move |work| {
            let project = &work.shared.project;
            let path = &project.root().join(resolve(&work, &path)?.as_str());
            let visibility = project.visibility(&project.terms()?, DataAccess::StandIn);
            let metadata = path.symlink_metadata();
            Ok(metadata.is_ok_and(|it| {
                visibility.is_invented(&Subject { path, via: path, metadata: &it })
            }))
        })
        .await
    }
}

fn resolve(work: &Work, path: &str) -> Result<ProjectPath> {
    ProjectPath::resolve(work.shared.project.root(), path)
}
