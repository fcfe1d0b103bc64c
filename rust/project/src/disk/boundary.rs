//! Which folders may be a project. Every path here is real: links have been followed.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use heartwood_protocol::{Code, Diagnostic, Platform, Result, STATE_DIR};

use crate::User;

const TERRA_STORAGE: &str = "/home/jupyter";

/// Folders that hold the system, or everyone's work.
const SHARED_ROOTS: &str = "/bin /boot /data /dev /etc /home /labs /lib /lib64 /media /mnt /oak \
    /opt /proc /projects /root /run /sbin /scratch /srv /sys /usr /usr/bin /usr/lib /usr/local \
    /usr/sbin /usr/share /var /var/lib /Users";

/// How many folders the search for a project inside this one reads, nearest first.
const SEARCHED_FOLDERS: usize = 20_000;

pub(crate) fn refuse_broad(root: &Path, user: &User) -> Result<()> {
    let Some(what) = broadness(root, user) else { return Ok(()) };
    Err(Code::BroadRoot.says(
        format!("{} is {what}, which is too broad for a project", root.display()),
        "the agent can work on everything in the project, so give the analysis a folder of its \
         own: `mkdir my-analysis && cd my-analysis`",
    ))
}

fn broadness(root: &Path, user: &User) -> Option<&'static str> {
    let parent_is = |folder: &str| root.parent() == Some(Path::new(folder));
    if root.parent().is_none() {
        Some("the root of the file system")
    } else if root == Path::new(TERRA_STORAGE) {
        Some("the whole of Terra's persistent disk")
    } else if user.homes.iter().any(|home| home == root)
        || parent_is("/home")
        || parent_is("/Users")
    {
        Some("a home folder")
    } else if user.homes.iter().any(|home| home.starts_with(root)) {
        Some("above a home folder")
    } else if user.temporary.iter().any(|folder| folder == root) {
        Some("the temporary folder itself")
    } else if SHARED_ROOTS.split_ascii_whitespace().any(|folder| root == Path::new(folder)) {
        Some("a folder that the whole system shares")
    } else if user.state.as_ref().is_some_and(|s| s.starts_with(root) || root.starts_with(s)) {
        Some("where Heartwood remembers which projects you confirmed")
    } else {
        None
    }
}

/// The project that `path` is, or lies in.
pub fn enclosing_project<'a>(path: &'a Path, user: &User) -> Option<&'a Path> {
    // A broad folder is never a project, so state that someone left in /tmp blocks nobody.
    path.ancestors().find(|folder| is_project(folder) && broadness(folder, user).is_none())
}

pub(crate) fn refuse_inside_another(root: &Path, user: &User) -> Result<()> {
    match root.parent().and_then(|parent| enclosing_project(parent, user)) {
        None => Ok(()),
        Some(outer) => Err(Code::NestedProject.says(
            format!("this folder is inside the Heartwood project {}", outer.display()),
            "run Heartwood in that folder, or move this one out of it",
        )),
    }
}

/// `known` are projects that the user has confirmed, which are found however deep they lie.
pub(crate) fn refuse_around_another(root: &Path, known: &[PathBuf]) -> Result<()> {
    let around = |inner: &Path| -> Diagnostic {
        Code::NestedProject.says(
            format!("this folder contains the Heartwood project {}", inner.display()),
            "run Heartwood in that folder, or make a new folder beside it",
        )
    };
    if let Some(inner) = known.iter().find(|p| *p != root && p.starts_with(root) && is_project(p)) {
        return Err(around(inner));
    }
    let mut queue = VecDeque::from([root.to_owned()]);
    for _ in 0..SEARCHED_FOLDERS {
        let Some(folder) = queue.pop_front() else { break };
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                continue;
            }
            if entry.file_name() != STATE_DIR {
                queue.push_back(entry.path());
            } else if folder != root {
                return Err(around(&folder));
            }
        }
    }
    Ok(())
}

/// Why actions of `project` must not be given `input`, if they must not.
pub(crate) fn unfit_as_input(input: &Path, project: &Path, user: &User) -> Option<String> {
    let is_dotted = |home: &PathBuf| {
        input.strip_prefix(home).is_ok_and(|rest| rest.to_string_lossy().starts_with('.'))
    };
    let is_system =
        ["/etc", "/proc", "/sys", "/run"].iter().any(|folder| input.starts_with(folder));
    // Which a link may have moved out of the home.
    let is_sign_in = user
        .sign_in_folder()
        .is_some_and(|folder| folder.canonicalize().is_ok_and(|real| input.starts_with(real)));
    let mut outside = input.ancestors().take_while(|folder| *folder != project);
    let why = if project.starts_with(input) {
        "it is the project, or holds it"
    } else if input.iter().any(crate::disk::files::is_reserved) {
        "it is Heartwood's private state"
    } else if !(input.is_dir() || input.is_file()) {
        "it is not a file or a folder"
    } else if input.starts_with(project) {
        return None;
    } else if let Some(what) = broadness(input, user) {
        return Some(format!("it is {what}"));
    } else if is_system || is_sign_in || user.homes.iter().any(is_dotted) {
        "it is where programs keep their settings and keys"
    } else if outside.any(|folder| is_project(folder) && broadness(folder, user).is_none()) {
        "it is in another Heartwood project"
    } else {
        return None;
    };
    Some(why.to_owned())
}

pub(crate) fn is_project(folder: &Path) -> bool {
    folder.join(STATE_DIR).symlink_metadata().is_ok_and(|state| state.is_dir())
}

/// Why work saved in `root` may be lost, if it may.
pub(crate) fn impermanence(root: &Path, user: &User) -> Option<&'static str> {
    const TMPFS: i64 = 0x0102_1994;
    const OVERLAYFS: i64 = 0x794c_7630;
    let file_system = rustix::fs::statfs(root).map(|stat| stat.f_type).unwrap_or_default();
    let named_scratch = |part: &std::ffi::OsStr| {
        let part = part.to_string_lossy().to_lowercase();
        part.starts_with("scratch") || part.ends_with("scratch")
    };
    if user.temporary.iter().any(|folder| root.starts_with(folder)) || file_system == TMPFS {
        Some("temporary storage")
    } else if root.parent().is_some_and(|parent| parent.iter().any(named_scratch)) {
        Some("scratch storage")
    } else if user.platform == Platform::Terra && !root.starts_with(TERRA_STORAGE) {
        Some("storage outside Terra's persistent disk")
    } else if file_system == OVERLAYFS {
        Some("a container's own file system")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user() -> User {
        User {
            stores: None,
            homes: vec!["/nfs/people/me".into()],
            state: Some("/nfs/people/me/.local/state/heartwood".into()),
            temporary: vec!["/job/tmp".into()],
            platform: Platform::Generic,
            policy_file: None,
            config: None,
            signer_registry: None,
            skill_sources: None,
        }
    }

    #[test]
    fn broad_folders_are_refused_and_folders_below_them_are_not() {
        let broad = "/ /nfs /nfs/people /nfs/people/me /nfs/people/me/.local /home /home/other \
            /home/jupyter /job/tmp /etc /scratch";
        for root in broad.split_whitespace() {
            assert!(broadness(Path::new(root), &user()).is_some(), "{root}");
        }
        let narrow = "/nfs/people/me/study /nfs/people/median /home/jupyter/study /workspace \
            /job/tmp/study /projects/lab/study";
        for root in narrow.split_whitespace() {
            assert_eq!(broadness(Path::new(root), &user()), None, "{root}");
        }
    }

    #[test]
    fn storage_that_does_not_last_is_named() {
        let why =
            |root: &str, platform| impermanence(Path::new(root), &User { platform, ..user() });
        assert_eq!(why("/job/tmp/study", Platform::Generic), Some("temporary storage"));
        assert_eq!(why("/local_scratch/42/study", Platform::Generic), Some("scratch storage"));
        assert_eq!(
            why("/elsewhere/study", Platform::Terra),
            Some("storage outside Terra's persistent disk")
        );
        assert_eq!(why("/home/jupyter/study", Platform::Terra), None);
        assert_eq!(why("/elsewhere/scratch-assay", Platform::Generic), None);
    }
}
