//! Making a checkpoint: verify, have it signed, and only then let it appear, whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use heartwood_audit::{CHECKPOINT_FILE, Checkpoint, RECORDS_FILE, Statement};
use heartwood_project::private::sync_folder_of;
use heartwood_project::{Project, enclosing_project, now, records, verification};
use heartwood_protocol::evidence::{Claims, Published, Sealed, SignerMode};
use heartwood_protocol::{Code, Diagnostic, Hasher, Result, SessionId};
use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;

use crate::LocalSigner;
use crate::client::Signer;
use crate::registry::{self, Registry};

/// Of a session's chain, or else of the project's own.
pub fn checkpoint(
    project: &Project,
    session: Option<&SessionId>,
    output: &Path,
    claims: &Claims,
) -> Result<Published> {
    let user = project.user();
    let (output, nearest) = destination(project, output)?;
    let registry = Registry::require(user)?;
    let profile = registry.profile(registry::selected(project)?.as_deref())?;
    let signer = Signer { profile, key: profile.key(user)?, token: profile.token(user)? };

    // The records wait in a file with no name, so nothing is left however this ends.
    let failed = |error: io::Error| refused(&output, &error.kind().to_string());
    let mut copy = BufWriter::new(tempfile::tempfile_in(nearest).map_err(failed)?);
    let mut content = Hasher::default();
    let chain = records::scan(project, session, |record| {
        [record, b"\n"].into_iter().try_for_each(|part| {
            content.update(part);
            copy.write_all(part).map_err(failed)
        })
    })?;
    let copy = copy.into_inner().map_err(|error| failed(error.into_error()))?;
    let statement = Statement::new(claims, &now(), chain, content.finish())?;

    let local = LocalSigner::on_demand(profile, user)?;
    let checkpoint = signer
        .sign(local.as_ref().map_or(&profile.endpoint, |local| &local.endpoint), statement)?;
    publish(&checkpoint, copy, &output).map_err(failed)?;
    let warning = (profile.mode == SignerMode::Development).then(|| Sealed::DEVELOPMENT.to_owned());
    Ok(Published {
        path: output.to_string_lossy().into_owned(),
        checkpoint: checkpoint.summary(),
        warnings: warning.into_iter().chain(verification::accepted_losses(project)).collect(),
    })
}

/// The real path of a new folder outside every project, and the nearest folder above it that exists.
fn destination(project: &Project, output: &Path) -> Result<(PathBuf, PathBuf)> {
    let named = project.typed_path(output);
    let nearest =
        named.ancestors().find(|above| above.symlink_metadata().is_ok()).unwrap_or(&named);
    let rest = named.strip_prefix(nearest).unwrap_or(Path::new(""));
    if rest.as_os_str().is_empty() {
        return Err(refused(
            output,
            "something is there already, and a checkpoint replaces nothing",
        ));
    } else if rest.components().any(|part| part == Component::ParentDir) {
        return Err(refused(output, "the way to it leads through a folder that does not exist"));
    }
    let nearest =
        nearest.canonicalize().map_err(|error| refused(output, &error.kind().to_string()))?;
    if [CHECKPOINT_FILE, RECORDS_FILE].iter().all(|name| nearest.join(name).exists()) {
        return Err(refused(output, "it is inside a checkpoint, which would then fail"));
    }
    match enclosing_project(&nearest, project.user()) {
        Some(_) => Err(refused(output, "it is inside a project, where an action could change it")),
        None => Ok((nearest.join(rest), nearest)),
    }
}

fn publish(checkpoint: &Checkpoint, mut records: File, output: &Path) -> io::Result<()> {
    let parent = output.parent().unwrap_or(output);
    fs::create_dir_all(parent)?;
    let draft = tempfile::Builder::new().prefix(".draft-").tempdir_in(parent)?;
    let create = |name| {
        File::options().write(true).create_new(true).mode(0o600).open(draft.path().join(name))
    };
    let (mut first, mut second) = (create(RECORDS_FILE)?, create(CHECKPOINT_FILE)?);
    records.rewind()?;
    io::copy(&mut records, &mut first)?;
    second.write_all(checkpoint.line().as_bytes())?;
    first.sync_all()?;
    second.sync_all()?;
    sync_folder_of(&draft.path().join(RECORDS_FILE))?;
    match rustix::fs::renameat_with(CWD, draft.path(), CWD, output, RenameFlags::NOREPLACE) {
        // NFS and Lustre lack that flag. There the name is claimed as an empty folder, which is all
        // that a folder can be renamed over.
        Err(Errno::INVAL | Errno::NOSYS) => {
            fs::create_dir(output).and_then(|()| fs::rename(draft.path(), output))?
        }
        renamed => renamed?,
    }
    drop(draft.keep());
    sync_folder_of(output)
}

fn refused(output: &Path, why: &str) -> Diagnostic {
    Code::CannotExport.says(
        format!("cannot make a checkpoint at {}: {why}", output.display()),
        "name a new folder outside the project, such as ~/checkpoints/first",
    )
}
