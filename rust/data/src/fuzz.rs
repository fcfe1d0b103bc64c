//! The fuzzer's way in to private readers. No other build has it.

use std::path::Path;

use heartwood_protocol::data::NewDataset;

use crate::profile::profile;
use crate::sources::files;
use crate::stand_in::invent::Inventor;

/// Profiles a file of this name, and invents its stand-in with every value kept.
pub fn stand_in(empty_folder: &Path, name: &str, bytes: &[u8]) {
    let path = empty_folder.join(name);
    std::fs::write(&path, bytes).expect("the folder is ours");
    let members = files::members(&path).expect("the folder is ours");
    let profile = profile(&members, &NewDataset::default(), empty_folder, 2, &|_, _| true);
    let tables = profile.expect("a file that cannot be read has no stand-in").tables;
    let inventor = Inventor::new(&tables, &[]);
    // A format may refuse a name that a damaged file had.
    inventor.files().for_each(|(_, tables)| drop(inventor.write(tables, 0)));
}
