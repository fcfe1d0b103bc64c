//! The `namespaces` tier's view of the files: an empty root, with the policy's paths mounted in.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, StatVfsMountFlags};
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::thread::UnshareFlags;

use super::Step;
use crate::{Access, Policy, sys};

/// Where the new root is put together. Any folder would do, since every source is opened first.
const STAGE: &str = "/tmp";
const SAFE: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// Writable, private to the job, and gone when it ends.
const VOLATILE: [&str; 2] = ["/tmp", "/dev/shm"];

enum Layer {
    /// A part of the host.
    Bind(OwnedFd, Access),
    /// Read-only, and empty but for the mount points in it.
    Blank,
    Volatile,
    /// A set of pseudo-terminals of the job's own.
    Terminals,
}

/// Moves this process into a mount namespace that shows only what `policy` allows.
pub(super) fn enter(policy: &Policy, volatile_bytes: u64) -> io::Result<()> {
    sys::unshare(UnshareFlags::NEWNS).step("make a mount namespace")?;
    mount::mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::PRIVATE)
        .step("make mounts private")?;
    let layers = plan(policy)?;
    for (path, layer) in &layers {
        let is_in_host = path
            .ancestors()
            .skip(1)
            .find_map(|above| layers.get(above))
            .is_some_and(|above| matches!(above, Layer::Bind(..)));
        lay(&staged(path), layer, !is_in_host && path.parent().is_some(), volatile_bytes)
            .step(&format!("mount {}", path.display()))?;
    }
    let standard = [
        ("/dev/fd", "/proc/self/fd"),
        ("/dev/stdin", "fd/0"),
        ("/dev/stdout", "fd/1"),
        ("/dev/stderr", "fd/2"),
        ("/dev/ptmx", "pts/ptmx"),
    ];
    let links = policy.links.iter().map(|(link, target)| (link.as_path(), target.as_path()));
    for (link, target) in
        links.chain(standard.map(|(link, target)| (Path::new(link), Path::new(target))))
    {
        if policy.access(link) == Access::Hidden {
            let link = staged(link);
            let _ = link.parent().map(fs::create_dir_all);
            let _ = symlink(target, link);
        }
    }
    // Read-only, because root may write to /proc/sys by ownership alone.
    let proc = staged(Path::new("/proc"));
    fs::create_dir(&proc)?;
    mount::mount("proc", &proc, "proc", SAFE | MountFlags::NOEXEC | MountFlags::RDONLY, None)
        .step("mount /proc")?;
    seal(&layers)?;

    std::env::set_current_dir(STAGE)?;
    rustix::process::pivot_root(".", ".").step("change the root")?;
    mount::unmount(".", UnmountFlags::DETACH).step("let go of the host's files")?;
    std::env::set_current_dir(&policy.project)
}

/// What to mount where, with each folder before what is in it.
fn plan(policy: &Policy) -> io::Result<BTreeMap<PathBuf, Layer>> {
    let bind = |path: &Path, access| -> io::Result<Layer> {
        let source = handle(path)?;
        // Another session's action could have swapped a link in since the policy was made.
        match fs::read_link(through(&source))? == path {
            true => Ok(Layer::Bind(source, access)),
            false => Err(io::Error::other(format!("{} has moved", path.display()))),
        }
    };
    let mut layers = BTreeMap::from([(PathBuf::from("/"), Layer::Blank)]);
    layers.extend(VOLATILE.map(|path| (path.into(), Layer::Volatile)));
    layers.insert("/dev/pts".into(), Layer::Terminals);
    for (path, &access) in &policy.rules {
        let layer = match (policy.secrets.get(path), access) {
            (Some(Some(cover)), _) => bind(cover, Access::Read),
            (Some(None), _) if path.is_file() => bind(Path::new("/dev/null"), Access::Read),
            (_, Access::Hidden) => Ok(Layer::Blank),
            _ => bind(path, access),
        };
        layers.insert(path.clone(), layer.step(&format!("open {}", path.display()))?);
        for above in path.ancestors().skip(1) {
            if layers.contains_key(above) {
                break;
            } else if policy.access(above) == Access::Write {
                // A mount point cannot be renamed, which would carry the protection away.
                layers.insert(above.to_owned(), bind(above, Access::Write)?);
            } else if above
                .parent()
                .is_some_and(|parent| VOLATILE.iter().any(|path| parent == Path::new(path)))
            {
                // Or a write beside a project under /tmp would seem to succeed.
                layers.insert(above.to_owned(), Layer::Blank);
            }
        }
    }
    Ok(layers)
}

fn lay(
    target: &Path,
    layer: &Layer,
    needs_mount_point: bool,
    volatile_bytes: u64,
) -> io::Result<()> {
    let kind = match layer {
        Layer::Bind(source, _) => FileType::from_raw_mode(rustix::fs::fstat(source)?.st_mode),
        _ => FileType::Directory,
    };
    if needs_mount_point && kind.is_dir() {
        fs::create_dir_all(target)?;
    } else if needs_mount_point {
        let make = || rustix::fs::mknodat(CWD, target, FileType::RegularFile, Mode::RUSR, 0);
        if make().is_err() {
            target.parent().map(fs::create_dir_all).transpose()?;
            make()?;
        }
    }
    let tmpfs = |options: String| {
        mount::mount("tmpfs", target, "tmpfs", SAFE, CString::new(options).ok().as_deref())
    };
    Ok(match layer {
        // By handle, so that a link is pinned or covered itself instead of being followed.
        Layer::Bind(source, _) if kind.is_symlink() || kind.is_file() && target.is_symlink() => {
            mount::mount_bind(through(source), through(&handle(target)?))
        }
        Layer::Bind(source, _) => mount::mount_bind_recursive(through(source), target),
        Layer::Terminals => mount::mount(
            "devpts",
            target,
            "devpts",
            MountFlags::NOSUID,
            c"newinstance,ptmxmode=666",
        ),
        Layer::Blank => tmpfs("mode=755".to_owned()),
        Layer::Volatile => tmpfs(format!("mode=1777,size={volatile_bytes}")),
    }?)
}

/// Makes read-only all that is not to be written, including what was mounted below it on the host.
fn seal(layers: &BTreeMap<PathBuf, Layer>) -> io::Result<()> {
    let table = fs::read("/proc/self/mountinfo")?;
    let points = table
        .split(|byte| *byte == b'\n')
        .filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
    // What the host has mounted below the stage is listed too, before it, and is covered by it.
    let points: Vec<PathBuf> = points.map(unescape).collect();
    let ours = points.iter().rposition(|point| point == Path::new(STAGE)).unwrap_or(0);
    for point in &points[ours..] {
        let Ok(inside) = point.strip_prefix(STAGE).map(|path| Path::new("/").join(path)) else {
            continue;
        };
        let is_writable = |layer: &Layer| {
            matches!(layer, Layer::Volatile | Layer::Terminals | Layer::Bind(_, Access::Write))
        };
        if inside == Path::new("/proc")
            || inside.ancestors().find_map(|above| layers.get(above)).is_some_and(is_writable)
        {
            continue;
        }
        // A link cannot be written to, and a remount would follow it.
        if point.is_symlink() {
            continue;
        }
        let current = match rustix::fs::statvfs(point) {
            // One of the host's that is covered by another, or closed to us, cannot be reached either.
            Err(_) if !layers.contains_key(&inside) => continue,
            current => current?,
        };
        // Flags that came from the host are locked, and have to be asked for again.
        let locked = [
            (StatVfsMountFlags::NODEV, MountFlags::NODEV),
            (StatVfsMountFlags::NOEXEC, MountFlags::NOEXEC),
        ];
        let kept = locked
            .into_iter()
            .filter(|(flag, _)| current.f_flag.contains(*flag))
            .map(|(_, flag)| flag)
            .collect::<MountFlags>();
        if !current.f_flag.contains(StatVfsMountFlags::RDONLY) {
            mount::mount_remount(
                point,
                kept | MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID,
                "",
            )
            .step(&format!("make {} read-only", inside.display()))?;
        }
    }
    Ok(())
}

/// The mount table writes white space and backslashes as three octal digits.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    while let [first, rest @ ..] = field {
        let octal = rest
            .get(..3)
            .filter(|_| *first == b'\\')
            .and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok());
        bytes.push(octal.unwrap_or(*first));
        field = &rest[if octal.is_some() { 3 } else { 0 }..];
    }
    OsString::from_vec(bytes).into()
}

fn staged(path: &Path) -> PathBuf {
    Path::new(STAGE).join(path.strip_prefix("/").unwrap_or(path))
}

fn handle(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?)
}

fn through(descriptor: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd())
}
