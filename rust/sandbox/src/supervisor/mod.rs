//! The supervisor: it answers the system calls that the filter hands over.
//!
//! The rule is to copy an argument once, resolve it to a handle, judge where the handle really is,
//! and act on that handle. A call is let through to the kernel only on the strength of its
//! registers, which no other thread can change, or, for `exec`, with a check afterwards.

mod caller;
mod exec;
mod files;
mod metadata;
mod processes;
mod resolve;
mod sockets;
mod status;

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::io::Errno;
use rustix::process::{Pid, WaitStatus};

use self::caller::Caller;
use self::resolve::Resolver;
use self::sockets::Sockets;
use crate::Job;
use crate::sys::Listener;

type Result<T> = std::result::Result<T, Errno>;

/// What becomes of a call.
enum Answer {
    Done,
    /// The call returns a copy of this descriptor.
    Descriptor {
        descriptor: OwnedFd,
        close_on_exec: bool,
    },
    /// The kernel carries the call out as it was made.
    Proceed,
    /// The work may block until another sandboxed process acts, so it is done on a thread.
    Later(Box<dyn FnOnce() -> Result<Answer> + Send>),
}

pub(crate) struct Supervisor<'a> {
    listener: Arc<Listener>,
    resolver: Resolver<'a>,
    sockets: Sockets,
    has_verified_an_exec: bool,
}

impl<'a> Supervisor<'a> {
    pub(crate) fn new(
        job: &'a Job,
        listener: OwnedFd,
        proxy: Option<SocketAddr>,
    ) -> io::Result<Self> {
        let listener = Listener(listener);
        listener.prefer_quick_wakeups();
        Ok(Self {
            listener: Arc::new(listener),
            resolver: Resolver::new(&job.policy)?,
            sockets: Sockets::new(job.method, proxy),
            has_verified_an_exec: false,
        })
    }

    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.listener.0.as_fd()
    }

    /// Answers the call that is waiting. Returns the children that were reaped meanwhile, and
    /// fails only if the program could not be started at all.
    pub(crate) fn answer_one(&mut self) -> io::Result<Vec<(Pid, WaitStatus)>> {
        // The caller may have been killed since the listener became readable.
        let Ok(call) = self.listener.receive() else { return Ok(Vec::new()) };
        let caller = Caller::new(&self.listener, &call);
        let answer = match caller.number {
            libc::SYS_execve | libc::SYS_execveat => match exec::attach(&caller, &self.resolver) {
                Ok(traced) => {
                    self.has_verified_an_exec = true;
                    respond(&self.listener, call.id, Ok(Answer::Proceed));
                    return Ok(traced.verify(&self.resolver));
                }
                Err(exec::Refusal::Untraceable(error)) if !self.has_verified_an_exec => {
                    return Err(io::Error::other(format!(
                        "cannot trace a program as it starts: {error}"
                    )));
                }
                Err(exec::Refusal::Untraceable(error) | exec::Refusal::Path(error)) => Err(error),
            },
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

/// A response fails only if the caller has gone.
fn respond(listener: &Arc<Listener>, id: u64, answer: Result<Answer>) {
    let reply = |val, error, flags| {
        let _ = listener.respond(libc::seccomp_notif_resp { id, val, error, flags });
    };
    match answer {
        Ok(Answer::Done) => reply(0, 0, 0),
        Ok(Answer::Proceed) => reply(0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Ok(Answer::Descriptor { descriptor, close_on_exec }) => {
            let request = |flags| libc::seccomp_notif_addfd {
                id,
                flags,
                srcfd: descriptor.as_raw_fd().cast_unsigned(),
                newfd: 0,
                newfd_flags: if close_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 },
            };
            // In two steps, so that our copy is closed before the caller goes on. While it is open,
            // a script that has just been written cannot be run, and a pipe shows no end.
            let added = listener.add_descriptor(request(0));
            drop(descriptor);
            match added {
                Ok(number) => reply(number.into(), 0, 0),
                Err(error) => reply(0, -error.raw_os_error(), 0),
            }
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
