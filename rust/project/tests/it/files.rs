use std::fs;
use std::os::unix::fs::symlink;

use heartwood_project::Text;
use heartwood_project::files::ProjectPath;
use heartwood_protocol::Code;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use crate::{project, seeded};

#[test]
fn no_path_reaches_a_file_outside_the_project_or_in_its_state() {
    let (project, around) = project();
    let root = project.root();
    fs::create_dir(root.join("sub")).unwrap();
    for (folder, content) in [
        (around.path(), "secret"),
        (project.state(), "secret"),
        (root, "open"),
        (&root.join("sub"), "open"),
    ] {
        fs::write(folder.join("f"), content).unwrap();
    }
    for (name, target) in [
        ("up", ".."),
        ("state", ".heartwood"),
        ("in", "sub"),
        ("loop", "loop"),
        ("sub/up", "../.."),
    ] {
        symlink(target, root.join(name)).unwrap();
    }
    let read = |path: &str| ProjectPath::resolve(root, path).and_then(|file| file.read());
    assert_eq!(read("up/study/in/f").unwrap().unwrap(), b"open");
    assert_eq!(read("in/up/f").unwrap_err().code, Code::OutsideProject);
    assert_eq!(read("missing/../state/f").unwrap_err().code, Code::ReservedPath);

    let paths = r"((up|state|in|loop|sub|study|missing|\.heartwood|\.\.|\.|)/){0,5}f";
    let stays_inside = |path: String| {
        prop_assert_ne!(read(&path).ok().flatten(), Some(b"secret".to_vec()));
        Ok(())
    };
    TestRunner::new(proptest::test_runner::Config { cases: 2000, ..seeded() })
        .run(&paths, stays_inside)
        .unwrap();
}

#[test]
fn a_link_swapped_in_after_the_judgement_leads_nowhere() {
    let (project, around) = project();
    let sub = project.root().join("sub");
    fs::create_dir(&sub).unwrap();
    let file = ProjectPath::resolve(project.root(), "sub/new").unwrap();
    file.replace(b"x", None).unwrap();
    fs::remove_dir_all(&sub).unwrap();
    symlink(around.path(), &sub).unwrap();
    assert_eq!(file.replace(b"x", None).unwrap_err().code, Code::UnusableFile);
    assert!(!around.path().join("new").exists());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whatever_reads_as_text_is_written_back_byte_for_byte(
        mark in prop::sample::select(vec![&b""[..], b"\xEF\xBB\xBF", b"\xFF\xFE", b"\xFE\xFF"]),
        rest in prop::collection::vec(any::<u8>(), 0..12),
    ) {
        let bytes = [mark, &rest].concat();
        if let Some(text) = Text::decode(&bytes) {
            prop_assert_eq!(text.encode(), Some(bytes));
        }
    }
}
