//! What a sandboxed program may reach: a list of real paths, of which the longest match decides.

use std::collections::BTreeMap;

use std::io;
use std::path::{Component, Path, PathBuf};

use heartwood_visibility::{FileState, Visibility, starts_with_in_any_case};
use serde::{Deserialize, Serialize};

use crate::Method;

/// The kernel's own limit on links in one path.
pub(crate) const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// Also the answer for every path that no rule covers.
    Hidden,
    Read,
    Write,
    /// Can be read and written, but its owner, mode and name cannot be changed.
    Device,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    pub(crate) project: PathBuf,
    pub(crate) scratch: PathBuf,
    /// Sorted, so that a folder comes before what is in it.
    pub(crate) rules: BTreeMap<PathBuf, Access>,
    /// The links on the way to those paths, which a mount namespace has to recreate.
    pub(crate) links: BTreeMap<PathBuf, PathBuf>,
    /// Hidden down to their sizes, each with what a mount namespace shows in its place.
    pub(crate) secrets: BTreeMap<PathBuf, Option<PathBuf>>,
    /// Files among those that can be read all the same.
    pub(crate) public: Vec<PathBuf>,
    /// The places of the stand-ins, each with its dataset's name.
    pub stand_ins: Vec<(PathBuf, String)>,
    pub(crate) has_gpu: bool,
    /// It runs on the real data while actions go on, so it must leave no sign on a file that they share.
    pub is_beside_actions: bool,
    /// Code below this folder cannot be read if it has changed after this time, in nanoseconds.
    pub code_as_of: Option<(PathBuf, i64)>,
    /// Read-only, whether or not they exist.
    pub(crate) reserved: Vec<PathBuf>,
    /// Which of the files that the rules allow are held all the same.
    pub visibility: Option<Visibility>,
    /// A held notebook that Heartwood's own tool may use.
    pub(crate) lent: Option<PathBuf>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Secrecy {
    Open,
    Itself,
    Inside,
}

impl Policy {
    /// Writes in the project and the scratch folder, both real paths, and nothing else at all.
    pub fn new(project: &Path, scratch: &Path) -> Self {
        let rules =
            [(project.to_owned(), Access::Write), (scratch.to_owned(), Access::Write)].into();
        Self { project: project.to_owned(), scratch: scratch.to_owned(), rules, ..Self::default() }
    }

    pub fn project(&self) -> &Path {
        &self.project
    }

    pub fn paths(&self) -> impl Iterator<Item = (&Path, Access)> {
        self.rules.iter().map(|(path, access)| (path.as_path(), *access))
    }

    /// `path` must be real: this compares names, and follows no link.
    pub fn access(&self, path: &Path) -> Access {
        if let Some((rule, access)) =
            path.ancestors().find_map(|above| self.rules.get_key_value(above))
        {
            // A file system that ignores case may report a protected name in the caller's spelling.
            let guards = || {
                self.rules
                    .range(rule.clone()..)
                    .skip(1)
                    .take_while(|(guard, _)| guard.starts_with(rule))
            };
            let in_other_case =
                || guards().filter(|(guard, _)| starts_with_in_any_case(path, guard)).last();
            return match access {
                Access::Write if self.is_reserved(path) && !self.conceals(path) => Access::Read,
                Access::Write => in_other_case().map_or(Access::Write, |(_, access)| *access),
                Access::Read if self.conceals(path) => Access::Hidden,
                other => *other,
            };
        }
        Access::Hidden
    }

    pub fn conceals(&self, path: &Path) -> bool {
        self.secrecy(path) != Secrecy::Open
    }

    /// Whether a model must learn nothing of what is at this real path.
    pub fn withholds(&self, path: &Path) -> bool {
        self.conceals(path) || self.holds(path)
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.visibility.as_ref().is_some_and(|it| it.state(path) == FileState::Held)
    }

    /// Whether a listing of its folder names it.
    pub fn lists(&self, path: &Path) -> bool {
        self.visibility.as_ref().is_none_or(|it| it.is_listed(path))
    }

    /// Whether any file could be held.
    pub fn is_guarding(&self) -> bool {
        self.visibility.as_ref().is_some_and(Visibility::is_guarding)
    }

    /// The dataset of whose stand-in the file at this real path is, there or where it covers the data.
    pub(crate) fn stand_in_of(&self, path: &Path) -> Option<&str> {
        self.stand_ins.iter().find(|(place, _)| path.starts_with(place)).map(|(_, name)| &**name)
    }

    pub(crate) fn is_reserved(&self, path: &Path) -> bool {
        self.reserved.iter().any(|reserved| starts_with_in_any_case(path, reserved))
    }

    pub(crate) fn supervises_files(&self, method: Method) -> bool {
        method == Method::Supervised || method.has_supervisor() && self.visibility.is_some()
    }

    pub(crate) fn supervises_names(&self, method: Method) -> bool {
        method.has_supervisor() && self.is_guarding()
    }

    pub(crate) fn supervises_status(&self, method: Method) -> bool {
        method == Method::Supervised && !self.secrets.is_empty() || self.supervises_names(method)
    }

    pub(crate) fn secrecy(&self, path: &Path) -> Secrecy {
        let secrets = self.secrets.keys().filter(|secret| starts_with_in_any_case(path, secret));
        match secrets.map(|secret| secret.iter().count()).min() {
            None => Secrecy::Open,
            Some(_) if self.public.iter().any(|file| file == path) => Secrecy::Open,
            Some(names) if names == path.iter().count() => Secrecy::Itself,
            Some(_) => Secrecy::Inside,
        }
    }

    /// Whether the name may be made, removed or renamed. A folder that has a protected path in it
    /// may not, or the protection would be left behind.
    pub(crate) fn may_change_entry(&self, path: &Path) -> bool {
        self.access(path) == Access::Write
            && !self.rules.keys().any(|rule| starts_with_in_any_case(rule, path))
    }

    /// Gives access to what `path` leads to, unless it is covered already. It need not exist.
    pub(crate) fn allow(&mut self, path: &Path, access: Access) {
        let Some(real) = self.follow(path) else { return };
        if self.access(&real) == Access::Hidden {
            self.rules.entry(real).or_insert(access);
        }
    }

    /// Lets it read what `path` leads to, unless the way there is one that an action could steer.
    pub fn allow_reading(&mut self, path: &Path) {
        self.allow(path, Access::Read);
    }

    /// Makes what `path` leads to read-only, if it is writable. If `path` is a link at the top of
    /// the project, that cannot be replaced either.
    pub(crate) fn protect(&mut self, path: &Path) -> io::Result<()> {
        if path.parent() == Some(&self.project) && path.is_symlink() {
            self.rules.insert(path.to_owned(), Access::Read);
        }
        if let Some(real) = self.real(path)?.filter(|real| self.access(real) == Access::Write) {
            self.rules.insert(real, Access::Read);
        }
        Ok(())
    }

    /// Keeps actions from making or changing anything at `path`, which is at the top of the project.
    pub(crate) fn reserve(&mut self, path: PathBuf) -> io::Result<()> {
        self.protect(&path).map(|()| self.reserved.push(path))
    }

    /// Only for a job whose program is Heartwood's own.
    pub fn lend(&mut self, notebook: PathBuf) {
        self.lent = Some(notebook);
    }

    pub fn lent(&self) -> Option<&Path> {
        self.lent.as_deref()
    }

    /// Hides the folder that `path` leads to, if it can be seen.
    pub(crate) fn hide(&mut self, path: &Path) -> io::Result<()> {
        if let Some(real) = self.real(path)?.filter(|real| self.access(real) != Access::Hidden) {
            self.rules.insert(real, Access::Hidden);
        }
        Ok(())
    }

    /// Hides the real path and all below it, whatever was allowed there. `cover` must be readable.
    pub fn conceal(&mut self, path: &Path, cover: Option<PathBuf>) {
        self.rules.retain(|rule, _| !rule.starts_with(path));
        self.links.retain(|link, _| !link.starts_with(path));
        self.rules.insert(path.to_owned(), Access::Hidden);
        self.secrets.insert(path.to_owned(), cover);
    }

    /// Lets one file of what is concealed be read. A cover has to have a file or a link in its place.
    pub fn disclose(&mut self, file: PathBuf) {
        self.rules.insert(file.clone(), Access::Read);
        self.public.push(file);
    }

    /// Leaves only the scratch folder writable.
    pub fn freeze_project(&mut self) {
        self.rules.insert(self.project.clone(), Access::Read);
    }

    /// Gives access to a real path of Heartwood's own making, even in a folder that is hidden.
    pub fn grant(&mut self, path: PathBuf, access: Access) {
        self.rules.insert(path, access);
    }

    /// What stands in for the dataset at this real path.
    pub fn cover(&self, path: &Path) -> Option<&Path> {
        self.secrets.get(path)?.as_deref()
    }

    /// Makes `copy`, a real path, the project. What could be seen of the old one is now read-only.
    pub fn move_to(&mut self, copy: &Path) {
        self.freeze_project();
        self.rules.insert(copy.to_owned(), Access::Write);
        self.project = copy.to_owned();
    }

    /// `None` if there is nothing there to guard. In the project no other failure may pass, because
    /// an action can close a folder for just as long as it takes the next policy to overlook it.
    fn real(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        match path.canonicalize() {
            Ok(real) => {
                Ok(Some(real).filter(|real| *real != self.project && real.to_str().is_some()))
            }
            Err(error)
                if matches!(
                    error.raw_os_error(),
                    Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP)
                ) || !path.starts_with(&self.project) =>
            {
                Ok(None)
            }
            Err(error) => Err(io::Error::new(error.kind(), format!("{}: {error}", path.display()))),
        }
    }

    /// The real path, noting each link on the way. `None` if the way leads through a writable
    /// folder, where an action could have pointed it at anything.
    fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        let (mut real, mut links, mut is_steerable) = (PathBuf::from("/"), Vec::new(), false);
        let mut left: Vec<PathBuf> = names(path).collect();
        while let Some(name) = left.pop() {
            if name == Path::new("..") {
                real.pop();
                continue;
            }
            real.push(name);
            is_steerable |= real == self.project || real == self.scratch;
            if real.symlink_metadata().ok()?.is_symlink() {
                let target = real.read_link().ok().filter(|_| links.len() < MAX_LINKS)?;
                left.extend(names(&target));
                links.push((real.clone(), target));
                real.pop();
            }
        }
        let is_text = |path: &PathBuf| path.to_str().is_some();
        // The namespace has its own of these.
        links.retain(|(link, _)| !link.starts_with("/proc") && !link.starts_with("/dev"));
        self.links
            .extend(links.into_iter().filter(|(link, target)| is_text(link) && is_text(target)));
        Some(real).filter(|real| is_text(real) && !is_steerable)
    }
}

/// Last first, to be popped. The root is a name too: pushing it starts a path afresh.
fn names(path: &Path) -> impl Iterator<Item = PathBuf> {
    path.components()
        .rev()
        .filter(|part| *part != Component::CurDir)
        .map(|part| part.as_os_str().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy() -> Policy {
        let mut policy = Policy::new(Path::new("/p"), Path::new("/s"));
        let rules = [
            ("/usr", Access::Read),
            ("/p/.heartwood", Access::Hidden),
            ("/p/data/raw", Access::Read),
        ];
        policy.rules.extend(rules.map(|(path, access)| (path.into(), access)));
        policy
    }

    #[test]
    fn the_longest_rule_decides_by_whole_names_in_any_case() {
        let cases = [
            ("/p/a", Access::Write),
            ("/p/.heartwood/x", Access::Hidden),
            ("/p/.HeartWood/x", Access::Hidden),
            ("/p/.heartwooden", Access::Write),
            ("/p/data/raw/x", Access::Read),
            ("/p2", Access::Hidden),
            ("/usr/bin", Access::Read),
            ("/USR/bin", Access::Hidden),
            ("/", Access::Hidden),
            ("pipe:[1]", Access::Hidden),
        ];
        for (path, access) in cases {
            assert_eq!(policy().access(Path::new(path)), access, "{path}");
        }
    }

    #[test]
    fn a_concealed_path_is_hidden_with_all_that_was_allowed_below_it() {
        let mut policy = policy();
        policy.conceal(Path::new("/p/data"), None);
        policy.conceal(Path::new("/usr/cohort"), None);
        for path in ["/p/data/raw/x", "/p/DATA/x", "/usr/cohort", "/usr/Cohort/x"] {
            assert_eq!(policy.access(Path::new(path)), Access::Hidden, "{path}");
        }
        let secrecy = ["/p", "/p/data", "/p/data/x"].map(|path| policy.secrecy(Path::new(path)));
        assert_eq!(secrecy, [Secrecy::Open, Secrecy::Itself, Secrecy::Inside]);
    }

    #[test]
    fn a_folder_above_a_protected_path_keeps_its_name() {
        for (path, may) in [
            ("/p/data/new", true),
            ("/p/data", false),
            ("/p/data/raw", false),
            ("/p", false),
            ("/x", false),
        ] {
            assert_eq!(policy().may_change_entry(Path::new(path)), may, "{path}");
        }
    }
}
