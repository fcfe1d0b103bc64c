//! The kernel is the oracle: on any tree and any path, the resolver must reach what it reaches.

use std::os::unix::fs::symlink;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// `R` stands for the tree's own absolute path.
const PATH: &str = r"(R/)?((p|hidden|open|out|a|b|c|f|none|\.\.|\.|)/){0,4}(p|hidden|open|out|a|b|c|f|none|\.\.|\.)/?";

fn identity(handle: impl AsFd) -> (u64, u64) {
    fs::fstat(handle).map(|stat| (stat.st_dev, stat.st_ino)).unwrap()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_path_resolves_as_the_kernel_resolves_it_and_is_judged_by_where_it_ends(
        targets in prop::collection::vec(PATH, 12),
        paths in prop::collection::vec((PATH, any::<bool>()), 100),
    ) {
        let tree = tempfile::tempdir().unwrap();
        let root = tree.path().canonicalize().unwrap();
        let absolute = |path: &str| path.replace('R', root.to_str().unwrap());
        let folders = ["p", "p/hidden", "p/open", "out"].map(|folder| root.join(folder));
        for (folder, targets) in folders.iter().zip(targets.chunks(3)) {
            std::fs::create_dir(folder).unwrap();
            std::fs::write(folder.join("f"), "").unwrap();
            for (name, target) in ["a", "b", "c"].iter().zip(targets) {
                symlink(absolute(target), folder.join(name)).unwrap();
            }
        }
        let mut policy = Policy::new(&folders[0], &root.join("scratch"));
        policy.hide(&folders[1]).unwrap();
        let resolver = Resolver::new(&policy).unwrap();
        let open = |path: &Path, flags| fs::open(path, HANDLE | flags, Mode::empty());
        let writable = [&folders[0], &folders[2]].into_iter().flat_map(|folder| ["", "f", "a", "b", "c"].map(|name| folder.join(name)));
        let writable: Vec<_> = writable.map(|path| identity(open(&path, OFlags::NOFOLLOW).unwrap())).collect();
        let project = open(&folders[0], OFlags::empty()).unwrap();
        let origin = Origin { thread: std::process::id().cast_signed(), descriptor: Some(project.as_raw_fd()) };

        for (path, follows) in paths {
            let path = absolute(&path);
            // A final slash makes the kernel follow the link even when told not to; so does `open` here.
            let follows = follows || path.ends_with('/');
            let flags = if follows { OFlags::empty() } else { OFlags::NOFOLLOW };
            let expected = fs::openat(&project, &path, HANDLE | flags, Mode::empty()).map(|handle| identity(&handle));
            let object = resolver.resolve(origin, path.as_bytes(), follows).and_then(|place| place.object.ok_or(Errno::NOENT));
            prop_assert_eq!(object.as_ref().map(|object| identity(&object.handle)), expected.as_ref().copied(), "{}", path);
            if let Ok(object) = object {
                let is_open = resolver.access(&object).unwrap() != Access::Hidden;
                prop_assert_eq!(is_open, writable.contains(&identity(&object.handle)), "{}", path);
            }
        }
    }
}
