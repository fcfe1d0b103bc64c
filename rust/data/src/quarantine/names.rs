//! The names of outputs. Code chose them, and they have to be seen for what they are.

const NAME_BYTES: usize = 100;
const FOLDERS: usize = 8;

pub(super) fn plain(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_alphanumeric() && !"._- ".contains(c), "_");
    let name = &name[name.ceil_char_boundary(name.len().saturating_sub(NAME_BYTES))..];
    let name = name.trim_start_matches(['.', '-', ' ']).trim_end();
    if name.is_empty() { "output" } else { name }.to_owned()
}

/// With each of its parts [`plain`], so that it leads nowhere but down.
pub(super) fn plain_path(path: &str) -> String {
    Vec::from_iter(path.trim_start_matches("./").splitn(FOLDERS + 1, '/').map(plain)).join("/")
}

/// The path, and then others like it.
pub(super) fn numbered(path: &str) -> impl Iterator<Item = String> + use<> {
    let name = path.rfind('/').map_or(0, |at| at + 1);
    let (stem, extension) =
        path.split_at(path[name..].find('.').map_or(path.len(), |at| name + at));
    let (stem, extension) = (stem.to_owned(), extension.to_owned());
    std::iter::once(path.to_owned())
        .chain((2..10_000).map(move |number| plain_path(&format!("{stem}-{number}{extension}"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_path_stays_below_and_stays_as_it_is() {
        for (path, expected) in [
            ("./tables/n.csv", "tables/n.csv"),
            ("../../.git/hooks/x", "output/output/git/hooks/x"),
            ("/etc//a\u{202e}b", "output/etc/output/a_b"),
            ("Table 1/性別.csv", "Table 1/性別.csv"),
            ("a/b/c/d/e/f/g/h/i/j", "a/b/c/d/e/f/g/h/i_j"),
        ] {
            assert_eq!([plain_path(path), plain_path(expected)], [expected; 2]);
        }
        assert_eq!(numbered("v1.2/km.png").nth(1).unwrap(), "v1.2/km-2.png");
    }
}
