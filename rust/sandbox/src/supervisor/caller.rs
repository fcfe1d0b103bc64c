//! The thread that made a call, and the one copy that is taken of each of its arguments.

use std::cell::{Cell, RefCell};
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::Result;
use super::resolve::{Origin, Place, Resolver};
use crate::process::field;
use crate::sys::Listener;

const PATH_MAX: usize = 4096;

pub(super) struct Caller<'a> {
    pub thread: i32,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
    id: u64,
    listener: &'a Listener,
    memory: &'a Memory,
}

/// The memory of the thread that last made a call, which most often makes the next one too.
#[derive(Default)]
pub(super) struct Memory {
    last: RefCell<Option<(i32, OwnedFd)>>,
    /// Until one sets it, every process has the supervisor's own.
    pub has_set_umask: Cell<bool>,
}

impl Memory {
    /// A thread that runs a program gets other memory.
    pub(super) fn forget(&self) {
        self.last.take();
    }
}

impl<'a> Caller<'a> {
    pub(super) fn new(
        listener: &'a Listener,
        memory: &'a Memory,
        call: &libc::seccomp_notif,
    ) -> Self {
        memory.last.borrow_mut().take_if(|(thread, _)| *thread != call.pid.cast_signed());
        let (thread, number) = (call.pid.cast_signed(), call.data.nr.into());
        Self { thread, number, arguments: call.data.args, id: call.id, listener, memory }
    }

    /// An argument that the kernel reads as an `int`.
    pub(super) fn int(&self, index: usize) -> i32 {
        self.arguments[index] as i32
    }

    /// Exactly `length` bytes from the address in an argument.
    pub(super) fn bytes(&self, index: usize, length: usize) -> Result<Vec<u8>> {
        self.read(index, length)
            .and_then(|bytes| if bytes.len() == length { Ok(bytes) } else { Err(Errno::FAULT) })
    }

    pub(super) fn string(&self, index: usize) -> Result<Vec<u8>> {
        // Most paths are short. Only the last reading counts, so a change in between does no harm.
        for length in [256, PATH_MAX] {
            let mut bytes = self.read(index, length)?;
            match bytes.iter().position(|byte| *byte == 0) {
                Some(end) => {
                    bytes.truncate(end);
                    return Ok(bytes);
                }
                None if bytes.len() < length => return Err(Errno::FAULT),
                None => {}
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// Resolves the path in argument `path`, relative to the descriptor in argument `at` if the call
    /// has one. `flags` are `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    pub(super) fn place(
        &self,
        resolver: &Resolver,
        at: Option<usize>,
        path: usize,
        flags: i32,
    ) -> Result<Place> {
        let (path, origin) = (self.string(path)?, self.origin(at));
        let place = match path.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
            true => resolver.held(origin),
            false => resolver.resolve(origin, &path, flags & libc::AT_SYMLINK_NOFOLLOW == 0),
        };
        self.confirmed(place?)
    }

    /// What the descriptor in an argument refers to.
    pub(super) fn held(&self, resolver: &Resolver, index: usize) -> Result<Place> {
        let origin = Origin { thread: self.thread, descriptor: Some(self.int(index)) };
        self.confirmed(resolver.held(origin)?)
    }

    pub(super) fn origin(&self, at: Option<usize>) -> Origin {
        Origin {
            thread: self.thread,
            descriptor: at.map(|index| self.int(index)).filter(|fd| *fd != libc::AT_FDCWD),
        }
    }

    /// Makes what the supervisor creates next get the mode that the caller's own would.
    pub(super) fn adopt_umask(&self) -> Result<()> {
        if !self.memory.has_set_umask.get() {
            return Ok(());
        }
        let mask = field(&format!("/proc/{}/status", self.thread), "Umask")
            .and_then(|mask| u32::from_str_radix(&mask, 8).ok());
        rustix::process::umask(Mode::from_raw_mode(mask.ok_or(Errno::SRCH)?));
        Ok(())
    }

    /// Passes `value` on if the caller still waits. Otherwise its number may have become another
    /// process's, and `value` may have come from that one.
    pub(super) fn confirmed<T>(&self, value: T) -> Result<T> {
        if self.listener.is_waiting(self.id) { Ok(value) } else { Err(Errno::SRCH) }
    }

    /// Fills the memory at the address in an argument. Some hosts deny one way, and some the other.
    pub(super) fn write(&self, index: usize, bytes: &[u8]) -> Result<()> {
        let address = self.arguments[index];
        let written = self
            .with_memory(|memory| rustix::io::pwrite(memory, bytes, address))
            .or_else(|_| crate::sys::write_memory(self.confirmed(self.thread)?, address, bytes));
        if written == Ok(bytes.len()) { Ok(()) } else { Err(Errno::FAULT) }
    }

    /// Stops short at unmapped memory.
    fn read(&self, index: usize, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let read = self.with_memory(|memory| {
            rustix::io::pread(memory, &mut bytes, self.arguments[index]).map_err(|_| Errno::FAULT)
        })?;
        bytes.truncate(read);
        Ok(bytes)
    }

    /// Through `/proc`, since some containers deny `process_vm_readv`.
    fn with_memory(&self, work: impl FnOnce(&OwnedFd) -> Result<usize>) -> Result<usize> {
        let open = |access| {
            rustix::fs::open(
                format!("/proc/{}/mem", self.thread),
                access | OFlags::CLOEXEC,
                Mode::empty(),
            )
        };
        let mut kept = self.memory.last.borrow_mut();
        let memory = match kept.take() {
            Some((_, memory)) => memory,
            None => self.confirmed(open(OFlags::RDWR).or_else(|_| open(OFlags::RDONLY))?)?,
        };
        let done = work(&memory);
        // Memory that has gone reads as empty.
        *kept = (done != Ok(0)).then_some((self.thread, memory));
        done
    }
}
