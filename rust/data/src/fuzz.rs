//! The fuzzer's way in to private readers. No other build has it.

use std::path::Path;

use crate::columns::keys::{Chosen, Joins};
use crate::formats::Pass;
use crate::identifiers::Index;
use crate::profile::OpenedTable;
use crate::stand_in::invent::Inventor;

pub fn stand_in(empty_folder: &Path, csv: &[u8]) {
    let path = empty_folder.join("a.csv");
    std::fs::write(&path, csv).expect("the folder is ours");
    let identifiers = Index::create(&empty_folder.join("index")).expect("the folder is ours");
    let mut pass = Pass { identifiers, shared_by: 21, is_cancelled: &|| false };

    let profile = |begun: OpenedTable| {
        begun.profile("a.csv".to_owned(), &Joins::default(), Chosen::Nothing, &mut pass)
    };
    if let Ok((table, _)) = OpenedTable::new(&path, crate::formats::CSV, false).and_then(profile) {
        let tables = [table];
        tables[0].invent(&mut Inventor::new(&tables)).expect("what was profiled can be written");
    }
}
