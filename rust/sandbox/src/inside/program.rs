//! The last steps, in the process that becomes the program.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{DumpableBehavior, Pid};

use super::Step;
use crate::caps::Meter;
use crate::{Job, Method, Program, channel, filter, sys};

pub(super) struct Start<'a> {
    pub job: &'a Job,
    pub meter: &'a Meter<'a>,
    pub proxy: Option<SocketAddr>,
    /// As the host numbers it.
    pub warden: Pid,
    pub builtin: fn() -> i32,
}

impl Start<'_> {
    /// Down `keeper` go the filter's listener, and then either nothing or why there was no start.
    pub(super) fn become_program(&self, mut keeper: &UnixStream) -> i32 {
        if let Err(error) = self.confine(keeper).and_then(|()| sys::close_other_descriptors(&[])) {
            let _ = keeper.write_all(error.to_string().as_bytes());
            return 126;
        }
        let status = match &self.job.program {
            Program::Command(words) => self.execute(words),
            Program::Builtin => (self.builtin)(),
            Program::Probe(canaries) => canaries.probe(self.warden),
        };
        let _ = io::stdout().flush();
        status
    }

    fn confine(&self, keeper: &UnixStream) -> io::Result<()> {
        let method = self.job.method;
        // A session of its own, so that no signal to a group of the program's reaches anyone else.
        rustix::process::setsid()?;
        self.meter.bind_self().step("apply the caps")?;
        if method == Method::Unconfined {
            return Ok(());
        }
        // The supervisor has to read this process's memory.
        rustix::process::set_dumpable_behavior(DumpableBehavior::Dumpable)?;
        let program = filter::program(method, &self.job.policy);
        if !method.has_supervisor() {
            return sys::install_filter(&program, 0)
                .map(drop)
                .step("install the system call filter");
        }
        // Without the second flag (Linux 5.19), a signal restarts a call that has been carried out.
        let listen = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let listener = match sys::install_filter(
            &program,
            listen | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
        ) {
            Err(Errno::INVAL) => sys::install_filter(&program, listen),
            installed => installed,
        };
        listener
            .step("install the supervised filter")?
            .iter()
            .try_for_each(|listener| channel::send(keeper, listener.as_fd()))?;
        // Fails where the kernel cannot hand descriptors over (before 5.9).
        rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)
            .map(drop)
            .step("get a descriptor from the supervisor")
    }

    /// Returns, as a shell would, only if the program cannot be run.
    fn execute(&self, words: &[String]) -> i32 {
        let Some((name, arguments)) = words.split_first() else { return 127 };
        let mut command = Command::new(name);
        command.args(arguments).env_clear().envs(&self.job.environment);
        if let (Some(address), Some(token)) = (self.proxy, &self.job.proxy_token) {
            let url = format!("http://heartwood:{token}@{address}");
            command.envs(
                ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, &url)),
            );
            command.envs(["no_proxy", "NO_PROXY"].map(|name| (name, "localhost,127.0.0.1,::1")));
        }
        let error = command.exec();
        let _ = writeln!(io::stderr(), "heartwood: cannot run {name}: {error}");
        if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}
