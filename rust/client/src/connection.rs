//! One connection to a service that has been shown to be this user's.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::Path;
use std::time::Duration;

use heartwood_protocol::methods::Request;
use heartwood_protocol::wire::{self, ADDRESS_FILE, Address, Greeting, Hello, gone};
use heartwood_protocol::{Code, Digest, Result, STATE_DIR};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::net::sockopt::socket_peercred;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// How long a service may take to answer a greeting.
const PATIENCE: Duration = Duration::from_secs(15);

pub(crate) struct Connection(BufReader<UnixStream>);

impl Connection {
    pub(crate) fn find(root: &Path) -> Option<(Self, Address)> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file =
            rustix::fs::open(root.join(STATE_DIR).join(ADDRESS_FILE), flags, Mode::empty()).ok()?;
        let address: Address =
            serde_json::from_reader(BufReader::new(std::fs::File::from(file).take(4096))).ok()?;
        if address.root != Digest::of_path(root) {
            return None;
        }
        let stream =
            UnixStream::connect_addr(&SocketAddr::from_abstract_name(&address.socket).ok()?)
                .ok()?;
        // Once a service has died anyone can listen under its name, and we are about to send a key.
        let is_ours = socket_peercred(&stream).ok()?.uid == rustix::process::geteuid();
        is_ours.then(|| (Self(BufReader::new(stream)), address))
    }

    pub(crate) fn peer(&self) -> Option<u32> {
        Some(socket_peercred(self.0.get_ref()).ok()?.pid.as_raw_pid().cast_unsigned())
    }

    pub(crate) fn ask(mut self, request: &Request) -> Result<Self> {
        self.send(request).map(|()| self)
    }

    /// `None` if the service went without answering.
    pub(crate) fn greet(&mut self, hello: &Hello) -> Result<Option<Greeting>> {
        let is_sent = self.send(hello).is_ok();
        if is_sent && !self.is_ready(PATIENCE) {
            let pid = self.peer().map(|pid| format!(" ({pid})")).unwrap_or_default();
            return Err(Code::SessionBusy.says(
                "the project service does not answer",
                format!("try again; if it stays frozen, kill its process{pid}, which loses nothing recorded"),
            ));
        }
        Ok(self.receive().ok())
    }

    pub(crate) fn is_ready(&self, patience: Duration) -> bool {
        let mut watched = [PollFd::new(self.0.get_ref(), PollFlags::IN)];
        let patience = Timespec::try_from(patience).ok();
        !self.0.buffer().is_empty()
            || rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, patience.as_ref()))
                != Ok(0)
    }

    fn send(&mut self, message: &impl Serialize) -> Result<()> {
        let line = wire::line(message);
        if line.len() > wire::MAX_REQUEST_BYTES {
            return Err(wire::too_long());
        }
        self.0.get_mut().write_all(&line).map_err(|_| gone())
    }

    pub(crate) fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).map_err(|_| gone())?;
        serde_json::from_slice(&line).map_err(|_| gone())
    }
}
