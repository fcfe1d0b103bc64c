//! The supervisor: it answers the system calls that the filter hands over.
//!
//! The rule is to copy an argument once, resolve it to a handle, judge where the handle really is,
//! and act on that handle. A call is let through to the kernel only on the strength of its
//! registers, which no other thread can change, or, for `exec`, with a check afterwards.

mod authorship;
mod caller;
mod changes;
mod exec;
mod files;
mod listing;
mod metadata;
mod names;
mod open_files;
mod processes;
mod resolve;
mod sockets;
mod status;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, WaitStatus, getrlimit, setrlimit};

use self::authorship::Authorship;
use self::caller::{Caller, Memory};
use self::resolve::Resolver;
use self::sockets::Sockets;
use crate::journal::Writer;
use crate::sys::Listener;
use crate::{Footprint, Job};

const REST: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

type Result<T> = std::result::Result<T, Errno>;

/// What becomes of a call.
enum Answer {
    Done,
    /// The call returns a copy of this descriptor.
    Descriptor {
        descriptor: OwnedFd,
        close_on_exec: bool,
    },
    /// The call returns `value`, and this descriptor takes the place of one of the caller's.
    Replacing {
        number: i32,
        descriptor: OwnedFd,
        close_on_exec: bool,
        value: i64,
    },
    /// The kernel carries the call out as it was made.
    Proceed,
    /// The work may block until another sandboxed process acts, so it is done on a thread.
    Later(Box<dyn FnOnce() -> Result<Answer> + Send>),
}

pub(crate) struct Supervisor<'a> {
    listener: Arc<Listener>,
    resolver: Resolver<'a>,
    memory: Memory,
    sockets: Sockets,
    has_verified_an_exec: bool,
    /// No held file has been saved behind one of the program's descriptors.
    pub is_sound: bool,
    pub programs: BTreeSet<PathBuf>,
}

impl<'a> Supervisor<'a> {
    pub(crate) fn new(
        job: &'a Job,
        listener: OwnedFd,
        proxy: Option<SocketAddr>,
        journal: Option<Writer>,
    ) -> io::Result<Self> {
        let listener = Listener(listener);
        listener.prefer_quick_wakeups();
        let mut resolver = Resolver::new(&job.policy)?;
        let authorship = job.policy.visibility.as_ref().map(|it| Authorship::new(job, it, journal));
        (resolver.has_mounts, resolver.authorship) =
            (job.method.has_namespaces(), authorship.map(RefCell::new));
        // It keeps a handle on each file that any of the program's processes is writing.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        Ok(Self {
            listener: Arc::new(listener),
            resolver,
            memory: Memory::default(),
            is_sound: true,
            programs: BTreeSet::new(),
            sockets: Sockets::new(job.method, proxy),
            has_verified_an_exec: false,
        })
    }

    /// Waits for a call, for one of `others` or for a file's closing, and says which of the first two
    /// are ready, the call last. A rest is used to let other actions know of this one's files.
    pub(crate) fn wait(&mut self, others: [BorrowedFd; 2]) -> Vec<PollFlags> {
        let own = self.resolver.authorship();
        let rest = own.as_ref().filter(|own| own.has_unsaved()).map(|_| REST);
        let sources = others.into_iter().chain([self.listener.0.as_fd()]);
        let ready =
            poll(sources.chain(own.as_ref().and_then(|own| own.descriptor())), rest.as_ref());
        if let Some(mut own) = own {
            self.is_sound &= own.settle(&self.resolver, false);
            if self.is_sound && ready.iter().all(PollFlags::is_empty) {
                own.save();
            }
        }
        ready
    }

    /// Call it once the program's processes have gone.
    pub(crate) fn finish(&mut self) -> Option<Footprint> {
        let mut own = self.resolver.authorship()?;
        self.is_sound &= own.settle(&self.resolver, true);
        self.is_sound.then(|| own.finish())
    }

    /// Answers the call that is waiting. Returns the children that were reaped meanwhile, and
    /// fails only if the program could not be started at all.
    pub(crate) fn answer_one(&mut self) -> io::Result<Vec<(Pid, WaitStatus)>> {
        // The caller may have been killed since the listener became readable.
        let Ok(call) = self.listener.receive() else { return Ok(Vec::new()) };
        let caller = Caller::new(&self.listener, &self.memory, &call);
        let attach = || {
            let attached = exec::attach(&caller, &self.resolver);
            self.memory.forget();
            attached
        };
        let answer = match caller.number {
            libc::SYS_execve | libc::SYS_execveat => match attach() {
                Ok(traced) => {
                    self.has_verified_an_exec = true;
                    respond(&self.listener, call.id, Ok(Answer::Proceed));
                    return Ok(traced.verify(&self.resolver, &mut self.programs));
                }
                // Mounts keep everything from a program but held files, for which there was the first look.
                Err(exec::Refusal::Untraceable(_))
                    if self.resolver.has_mounts && !self.has_verified_an_exec =>
                {
                    Ok(Answer::Proceed)
                }
                Err(exec::Refusal::Untraceable(error)) if !self.has_verified_an_exec => {
                    return Err(io::Error::other(format!(
                        "cannot trace a program as it starts: {error}"
                    )));
                }
                Err(exec::Refusal::Untraceable(error) | exec::Refusal::Path(error)) => Err(error),
            },
            libc::SYS_umask => {
                self.memory.has_set_umask.set(true);
                Ok(Answer::Proceed)
            }
            libc::SYS_getdents64 => listing::answer(&caller, &self.resolver),
            libc::SYS_socket | libc::SYS_bind | libc::SYS_listen | libc::SYS_connect => {
                self.sockets.answer(&caller, &self.resolver)
            }
            _ => processes::answer(&caller)
                .or_else(|| status::answer(&caller, &self.resolver))
                .or_else(|| metadata::answer(&caller, &self.resolver))
                .unwrap_or_else(|| files::answer(&caller, &self.resolver)),
        };
        respond(&self.listener, call.id, answer);
        Ok(Vec::new())
    }
}

pub(crate) fn poll<'a>(
    sources: impl Iterator<Item = BorrowedFd<'a>>,
    timeout: Option<&Timespec>,
) -> Vec<PollFlags> {
    let mut watched: Vec<_> =
        sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    let _ = rustix::event::poll(&mut watched, timeout);
    watched.iter().map(PollFd::revents).collect()
}

/// A response fails only if the caller has gone.
fn respond(listener: &Arc<Listener>, id: u64, answer: Result<Answer>) {
    let reply = |val, error, flags| {
        let _ = listener.respond(libc::seccomp_notif_resp { id, val, error, flags });
    };
    // In two steps, so that our copy is closed before the caller goes on. While it is open, a script
    // that has just been written cannot be run, and a pipe shows no end.
    let hand_over = |descriptor: OwnedFd, number: Option<i32>, close_on_exec: bool| {
        listener.add_descriptor(libc::seccomp_notif_addfd {
            id,
            flags: number.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: descriptor.as_raw_fd().cast_unsigned(),
            newfd: number.unwrap_or(0).cast_unsigned(),
            newfd_flags: if close_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 },
        })
    };
    let conclude = |value: Result<i64>| match value {
        Ok(value) => reply(value, 0, 0),
        Err(error) => reply(0, -error.raw_os_error(), 0),
    };
    match answer {
        Ok(Answer::Done) => reply(0, 0, 0),
        Ok(Answer::Proceed) => reply(0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Ok(Answer::Descriptor { descriptor, close_on_exec }) => {
            conclude(hand_over(descriptor, None, close_on_exec).map(i64::from))
        }
        Ok(Answer::Replacing { number, descriptor, close_on_exec, value }) => {
            conclude(hand_over(descriptor, Some(number), close_on_exec).map(|_| value))
        }
        Ok(Answer::Later(work)) => {
            let listener = Arc::clone(listener);
            let thread = std::thread::Builder::new()
                .stack_size(64 << 10)
                .spawn(move || respond(&listener, id, work()));
            if thread.is_err() {
                reply(0, -libc::EAGAIN, 0);
            }
        }
        Err(error) => reply(0, -error.raw_os_error(), 0),
    }
}
