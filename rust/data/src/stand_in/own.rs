//! A stand-in that the researcher supplies, and copies of the real data that lie about.

use std::path::Path;

use heartwood_project::private::storage;
use heartwood_project::{Dataset, Project};
use heartwood_protocol::data::DataAccess;
use heartwood_protocol::{Code, Result};
use heartwood_visibility::FileState;

use crate::sources::files::{self, Member};
use crate::sources::store::{copy_files, files_folder, stand_in_files};

/// It is copied for each session.
const MAX_OWN_BYTES: u64 = 1 << 30;

/// A copy that is held does no harm.
pub(super) fn copies_warning(
    project: &Project,
    real: &Path,
    members: &[Member],
) -> Result<Option<String>> {
    let visibility = project.visibility(&project.terms()?, DataAccess::StandIn);
    let mut copies =
        files::copies(members, project.root(), |path| path == real || path == project.state());
    copies.retain(|copy| matches!(visibility.state(copy), FileState::Visible | FileState::Open));
    let others = match copies.len() {
        0 | 1 => String::new(),
        2 => ", like one other file".to_owned(),
        count => format!(", like {} other files", count - 1),
    };
    let first = copies.first().and_then(|first| first.strip_prefix(project.root()).ok());
    Ok(first.map(|first| {
        format!(
            "{} is a copy of part of this data{others}, and the model can read it.",
            first.display()
        )
    }))
}

/// Copies it now, so that what was shown is what is used. Returns its files.
pub(super) fn take(
    project: &Project,
    own: &str,
    (dataset, real): (&Dataset, &Path),
    members: &[Member],
) -> Result<Vec<String>> {
    let own = project.admit_data(&project.typed_path(own))?;
    let refuse = |why: &str| {
        Err(Code::BadDataset.says(
            format!("{} cannot be the stand-in: {why}", own.display()),
            "supply made-up data that is laid out like the real data, or let Heartwood invent it",
        ))
    };
    let sizes =
        walkdir::WalkDir::new(&own).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    if own.starts_with(real)
        || real.starts_with(&own)
        || !project.overlapping_data(&own)?.is_empty()
    {
        return refuse("it holds or lies in controlled data");
    } else if own.is_dir() != real.is_dir() {
        return refuse("one of the two is a file, and the other a folder");
    } else if sizes.map(|file| file.len()).sum::<u64>() > MAX_OWN_BYTES {
        return refuse("it is over 1 GiB");
    } else if let Some(copy) = files::copies(members, &own, |_| false).first() {
        return refuse(&format!("{} is a copy of the real data", copy.display()));
    }
    let files = files_folder(project, &dataset.id);
    let copy = if own.is_dir() { files } else { files.join(real.file_name().unwrap_or_default()) };
    copy_files(&own, &copy).map_err(storage("copy", &own))?;
    Ok(stand_in_files(project, dataset))
}
