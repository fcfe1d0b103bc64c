//! The system calls that have no safe wrapper. This is the only module with `unsafe` code.
#![expect(unsafe_code)]

use std::io;
use std::mem::zeroed;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::io::Errno;
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

fn checked<T: PartialEq + From<i8>>(result: T) -> Result<T, Errno> {
    match result == T::from(-1) {
        true => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
        false => Ok(result),
    }
}

/// Runs `child` in a copy of this process, which exits with what it returns.
///
/// # Panics
/// If this process has other threads, whose locks would stay taken in the copy for ever.
pub(crate) fn fork(child: impl FnOnce() -> i32) -> io::Result<Pid> {
    assert!(
        rustix::fs::stat("/proc/self/task").is_ok_and(|tasks| tasks.st_nlink <= 3),
        "forking with threads"
    );
    // SAFETY: there is one thread, so the copy is consistent, and it never returns from here.
    match Pid::from_raw(checked(unsafe { libc::fork() })?) {
        Some(pid) => Ok(pid),
        None => {
            let status =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(101);
            // SAFETY: `_exit` takes no pointer, and skips handlers that belong to the parent.
            unsafe { libc::_exit(status) }
        }
    }
}

/// Closes every descriptor above 2 except those in `keep`. For the start of a process, or of a
/// [`fork`]'s child, where nothing will use or drop any other.
pub(crate) fn close_other_descriptors(keep: &[BorrowedFd]) -> io::Result<()> {
    let open: Vec<RawFd> = numbered_entries("/proc/self/fd")?.collect();
    for fd in
        open.into_iter().filter(|&fd| fd > 2 && keep.iter().all(|kept| kept.as_raw_fd() != fd))
    {
        // SAFETY: see above. The listing's own descriptor is closed already, which is harmless.
        unsafe { libc::close(fd) };
    }
    Ok(())
}

/// Has the command's process sent SIGTERM when the thread that starts it ends, however that happens.
pub fn end_with_this_thread(command: &mut std::process::Command) {
    use rustix::process::{Signal, set_parent_process_death_signal};
    let bind = || Ok(set_parent_process_death_signal(Some(Signal::TERM))?);
    // SAFETY: one system call, which neither allocates nor takes a lock.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, bind) };
}

pub(crate) fn unshare(flags: UnshareFlags) -> Result<(), Errno> {
    assert!(!flags.contains(UnshareFlags::FILES));
    // SAFETY: only unsharing the descriptor table could invalidate anything.
    unsafe { rustix::thread::unshare_unsafe(flags) }
}

/// Writes to another process's memory, and returns how much it wrote.
pub(crate) fn write_memory(thread: i32, address: u64, bytes: &[u8]) -> Result<usize, Errno> {
    let span = |start: usize| libc::iovec { iov_base: start as *mut _, iov_len: bytes.len() };
    let (ours, theirs) = (span(bytes.as_ptr() as usize), span(address as usize));
    // SAFETY: the kernel only reads our bytes, and checks the other process's address itself.
    checked(unsafe { libc::process_vm_writev(thread, &ours, 1, &theirs, 1, 0) })
        .map(isize::cast_unsigned)
}

pub(crate) fn bring_up_loopback(socket: impl AsFd) -> Result<(), Errno> {
    // SAFETY: `ifreq` is plain data, and the kernel reads no more than its size.
    unsafe {
        let mut request: libc::ifreq = zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l'.cast_signed(), b'o'.cast_signed()]);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK) as i16;
        checked(libc::ioctl(socket.as_fd().as_raw_fd(), libc::SIOCSIFFLAGS, &request)).map(drop)
    }
}

/// Installs a seccomp filter, and returns its listener if `flags` ask for one.
pub(crate) fn install_filter(
    program: &[libc::sock_filter],
    flags: libc::c_ulong,
) -> Result<Option<OwnedFd>, Errno> {
    let len = u16::try_from(program.len()).map_err(|_| Errno::TOOBIG)?;
    let program = libc::sock_fprog { len, filter: program.as_ptr().cast_mut() };
    // SAFETY: the kernel copies `len` instructions, and writes none.
    let fd = checked(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
    })?;
    let has_listener = flags & libc::SECCOMP_FILTER_FLAG_NEW_LISTENER != 0;
    // SAFETY: with that flag, the result is a new descriptor that nothing else owns.
    Ok(has_listener.then(|| unsafe { OwnedFd::from_raw_fd(fd as RawFd) }))
}

/// The supervisor's end of a seccomp filter.
pub(crate) struct Listener(pub OwnedFd);

impl Listener {
    /// Asks for the caller and the supervisor to hand one processor back and forth (Linux 6.6).
    pub(crate) fn prefer_quick_wakeups(&self) {
        // SAFETY: this request takes its flags by value.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, 1u64) };
    }

    pub(crate) fn receive(&self) -> Result<libc::seccomp_notif, Errno> {
        // SAFETY: the structure is plain data, and the kernel requires it zeroed.
        let mut call: libc::seccomp_notif = unsafe { zeroed() };
        self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call).map(|()| call)
    }

    /// Whether the caller still waits, and so whether its process id has been its own throughout.
    pub(crate) fn is_waiting(&self, mut id: u64) -> bool {
        self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id).is_ok()
    }

    pub(crate) fn respond(&self, mut response: libc::seccomp_notif_resp) -> Result<(), Errno> {
        self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response)
    }

    /// Copies a descriptor into the caller, and returns its number there.
    pub(crate) fn add_descriptor(&self, request: libc::seccomp_notif_addfd) -> Result<i32, Errno> {
        // SAFETY: the request's number encodes the size of this very structure.
        checked(unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request)
        })
    }

    fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<(), Errno> {
        assert_eq!((request >> 16) as usize & 0x3fff, size_of::<T>());
        // SAFETY: the kernel touches only as many bytes as the request's number says.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) })
            .map(drop)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Trace {
    /// Attach, stop at `exec`, and kill the tracee if the tracer dies.
    Seize,
    Interrupt,
    /// Detach, passing on this signal unless it is 0.
    Detach(i32),
}

pub(crate) fn trace(thread: i32, what: Trace) -> Result<(), Errno> {
    let (request, data) = match what {
        Trace::Seize => (libc::PTRACE_SEIZE, libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_EXITKILL),
        Trace::Interrupt => (libc::PTRACE_INTERRUPT, 0),
        Trace::Detach(signal) => (libc::PTRACE_DETACH, signal),
    };
    // SAFETY: none of these requests takes a pointer.
    checked(unsafe { libc::ptrace(request, thread, 0usize, data as usize) }).map(drop)
}

pub(crate) fn numbered_entries(folder: &str) -> io::Result<impl Iterator<Item = i32> + use<>> {
    Ok(std::fs::read_dir(folder)?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok()))
}
