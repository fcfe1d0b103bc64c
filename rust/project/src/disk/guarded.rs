//! Reading the files that decide whom to trust. Nobody else, and no action, may have written them.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use heartwood_protocol::{Code, Result};
use rustix::fs::OFlags;

use crate::{Text, User, enclosing_project};

/// For one kind of file: the code that it is refused with, and its limit.
pub struct Guard {
    pub code: Code,
    pub max_bytes: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Secrecy {
    Public,
    OwnerOnly,
}

impl Guard {
    /// The file's text, however an editor saved it.
    pub fn read(&self, file: &Path, secrecy: Secrecy, user: &User) -> Result<String> {
        let refuse =
            |why: &str, hint: &str| self.code.says(format!("{} {why}", file.display()), hint);
        let unreadable = |error: io::Error| {
            refuse(
                &format!("cannot be read: {}", error.kind()),
                "check the path, or ask whoever set it up",
            )
        };
        if !file.is_absolute() {
            return Err(refuse("is not a full path", "give it from the root, starting with /"));
        } else if file.is_symlink() {
            return Err(refuse("is a link", "put the file itself there"));
        }
        // What is judged is the open file, so that no other can take its place in between.
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
        let open = File::options().read(true).custom_flags(flags).open(file).map_err(unreadable)?;
        let found = open.metadata().map_err(unreadable)?;
        let real = file.canonicalize().map_err(unreadable)?;
        let is_ours = |uid| uid == 0 || uid == rustix::process::geteuid().as_raw();
        let is_open_to_all =
            |folder: &&Path| folder.metadata().is_ok_and(|found| found.mode() & 0o1002 == 0o002);

        if !found.is_file() {
            return Err(refuse("is not a file", "name the file itself"));
        } else if [file, &real].into_iter().any(|path| enclosing_project(path, user).is_some()) {
            return Err(refuse(
                "is inside a project, where an action can reach it",
                "keep it outside every project",
            ));
        } else if !is_ours(found.uid()) {
            return Err(refuse("belongs to another user", "it must belong to you or to root"));
        } else if found.nlink() > 1 {
            return Err(refuse("has a second name, as a hard link", "replace it with a copy"));
        } else if secrecy == Secrecy::OwnerOnly && found.mode() & 0o077 != 0 {
            return Err(refuse(
                "is a secret that others can reach",
                "close it with `chmod 600`, and replace it if they may have read it",
            ));
        } else if found.mode() & 0o022 != 0 {
            return Err(refuse(
                "can be changed by others",
                "check its content, then close it with `chmod go-w`",
            ));
        } else if let Some(folder) = real.ancestors().skip(1).find(is_open_to_all) {
            let why = format!("is below {}, where anyone can replace it", folder.display());
            return Err(refuse(&why, "close that folder with `chmod o-w`"));
        }
        let mut bytes = Vec::new();
        open.take(self.max_bytes + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        let text = Text::decode(&bytes).filter(|_| bytes.len() as u64 <= self.max_bytes);
        text.map(|text| text.content).ok_or_else(|| {
            refuse(
                &format!("is not a text file of at most {} KiB", self.max_bytes >> 10),
                "check the path",
            )
        })
    }
}
