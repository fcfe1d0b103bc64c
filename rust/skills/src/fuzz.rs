//! The fuzzer's way in to private readers. No other build has it.

use crate::archive::unpack;
use crate::definition::{Definition, is_name};
use crate::tree::{Tree, TreeBuilder};

fn tree(definition: &[u8]) -> Tree {
    let mut tree = TreeBuilder::default();
    tree.add("SKILL.md", false, |_| Ok(definition.to_vec())).expect("it is small");
    tree.finish()
}

pub fn archive(zip: &[u8]) {
    let signed: Vec<_> = tree(&[0; 500]).manifest().cloned().collect();
    if let Ok(tree) = unpack(zip, "x", &signed) {
        assert!(tree.files().map(|(_, content)| content.len()).sum::<usize>() <= 500);
        assert!(tree.manifest().all(|file| file.path == "SKILL.md"));
    }
}

pub fn front_matter(file: &[u8]) {
    if let Ok(read) = Definition::read(&tree(file), "folder") {
        assert!(is_name(&read.name) && read.name.len() <= 64);
        assert!(!read.description.contains(['\n', '\r', '\u{2028}']));
    }
}
