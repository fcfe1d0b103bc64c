//! Lists of the files of large datasets, by which a second name for one is known wherever it is.
//!
//! After a first line that is not ours, a list has each file's device and inode, sorted.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::OnceLock;

type Inode = [u8; 16];

#[derive(Debug, Default)]
pub(crate) struct Lists {
    files: OnceLock<Vec<io::Result<File>>>,
    /// `None` if one could not be read.
    contents: OnceLock<Option<Vec<Vec<u8>>>>,
}

pub fn encode<'a>(files: impl Iterator<Item = &'a Metadata>) -> Vec<u8> {
    let mut inodes = Vec::from_iter(files.map(inode));
    inodes.sort_unstable();
    inodes.concat()
}

impl Lists {
    /// A small dataset has none.
    pub(crate) fn open(&self, paths: &[PathBuf]) -> &[io::Result<File>] {
        let is_there = |file: &io::Result<_>| !file.as_ref().is_err_and(crate::is_absence);
        self.files.get_or_init(|| paths.iter().map(File::open).filter(is_there).collect())
    }

    pub(crate) fn may_have(&self, paths: &[PathBuf], file: &Metadata) -> bool {
        let read = |list: &io::Result<File>| {
            let mut bytes = Vec::new();
            list.as_ref().ok()?.read_to_end(&mut bytes).ok()?;
            Some(bytes.split_off(bytes.iter().position(|byte| *byte == b'\n')? + 1))
        };
        let has = |list: &Vec<u8>| list.as_chunks().0.binary_search(&inode(file)).is_ok();
        let lists = self.contents.get_or_init(|| self.open(paths).iter().map(read).collect());
        lists.as_ref().is_none_or(|lists| lists.iter().any(has))
    }
}

fn inode(file: &Metadata) -> Inode {
    (u128::from(file.dev()) << 64 | u128::from(file.ino())).to_be_bytes()
}
