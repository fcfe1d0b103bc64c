//! Finds the project's service, or starts one, and talks to it.
//!
//! A client reads one file of the project's state, the service's address, and writes none.

mod connection;
mod responses;
mod sequences;
mod start;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use heartwood_protocol::methods::{DescribeService, Method, Place, Request, ServiceInfo};
use heartwood_protocol::wire::{Greeting, Hello, Response, Startup, Update, gone};
use heartwood_protocol::{Code, Handover, Result, VERSION};

use crate::connection::Connection;
pub use crate::responses::Responses;

/// How long to wait for a service that someone else is starting or that is ending.
const HANDOFF: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Client {
    root: PathBuf,
    executable: PathBuf,
    pub handover: Handover,
    /// Without it, a request fails where there is no service to take it.
    pub may_start: bool,
}

enum Reached {
    Absent,
    Welcome(Connection),
    /// The service has ended.
    Left,
}

impl Client {
    /// `root` is the project's real path, and `executable` is `heartwood`.
    pub fn new(root: &Path, executable: &Path, handover: Handover) -> Self {
        Self { root: root.to_owned(), executable: executable.to_owned(), handover, may_start: true }
    }

    pub fn call<M: Method>(&self, request: M) -> Result<M::Reply> {
        self.send(&Request::new(&request))?.reply()
    }

    /// As [`Self::call`], and shows each update on the way.
    pub fn follow<M: Method>(&self, request: M, mut show: impl FnMut(Update)) -> Result<M::Reply> {
        let mut responses = self.send(&Request::new(&request))?;
        responses.try_for_each(|update| update.map(&mut show))?;
        responses.reply()
    }

    /// For a caller that reads updates at its own pace, or passes the reply on unread.
    pub fn send(&self, request: &Request) -> Result<Responses> {
        match request.place()? {
            Place::Service if self.may_start => self.send_to_service(request),
            Place::Service => self.send_if_running(request)?.ok_or_else(gone),
            Place::RunningService(idle) => {
                let responses = self.send_if_running(request)?;
                Ok(responses.unwrap_or_else(|| Responses::only(Response::Reply(idle()))))
            }
            Place::Standalone => {
                start::standalone(&self.executable, &self.root, request, &self.handover)
                    .map(Responses::only)
            }
        }
    }

    fn send_to_service(&self, request: &Request) -> Result<Responses> {
        let give_up = Instant::now() + HANDOFF;
        while Instant::now() < give_up {
            match self.greet(false)? {
                Reached::Welcome(connection) => {
                    return connection.ask(request).map(Responses::coming);
                }
                Reached::Left => {}
                Reached::Absent => self.start(false)?,
            }
        }
        Err(no_answer())
    }

    /// `None` rather than starting or replacing a service.
    pub fn send_if_running(&self, request: &Request) -> Result<Option<Responses>> {
        let is_suitable = Connection::find(&self.root).is_some_and(|(_, address)| {
            address.version == VERSION && address.profile == self.handover.profile
        });
        match is_suitable.then(|| self.greet(false)).transpose()? {
            Some(Reached::Welcome(connection)) => {
                connection.ask(request).map(Responses::coming).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The process that serves the project, if one does, without starting or replacing it. It is
    /// described too unless it is of another version.
    pub fn service(&self) -> Result<Option<(u32, Option<ServiceInfo>)>> {
        let Some((connection, address)) = Connection::find(&self.root) else { return Ok(None) };
        if address.version != VERSION {
            return Ok(connection.peer().map(|pid| (pid, None)));
        }
        let mut guest = self.clone();
        guest.handover.profile = address.profile;
        let Reached::Welcome(connection) = guest.greet(false)? else { return Ok(None) };
        let asked = connection.ask(&Request::new(&DescribeService {}))?;
        let service: ServiceInfo = Responses::coming(asked).reply()?;
        Ok(Some((service.pid, Some(service))))
    }

    /// Ends the service on this host and waits until it has gone. Says whether there was one.
    pub fn stop(&self) -> Result<bool> {
        Ok(matches!(self.greet(true)?, Reached::Left))
    }

    /// Takes the project from another host, and leaves it free for any host.
    pub fn take_over(&self) -> Result<()> {
        self.start(true)?;
        self.stop().map(drop)
    }

    fn greet(&self, stop: bool) -> Result<Reached> {
        let Some((mut connection, address)) = Connection::find(&self.root) else {
            return Ok(Reached::Absent);
        };
        let hello = Hello {
            token: address.token,
            version: VERSION.to_owned(),
            stop,
            handover: self.handover.clone(),
        };
        match connection.greet(&hello)? {
            Some(Greeting::Welcome) => Ok(Reached::Welcome(connection)),
            Some(Greeting::Failed { error }) => Err(error),
            Some(Greeting::Leaving) => {
                let _ = connection.receive::<Greeting>();
                Ok(Reached::Left)
            }
            // It was ending as we came. No request has been sent, so trying again is safe.
            None => Ok(Reached::Left),
        }
    }

    fn start(&self, take_over: bool) -> Result<()> {
        match start::service(&self.executable, &self.root, take_over)? {
            Startup::Ready => {}
            Startup::AlreadyRunning => std::thread::sleep(Duration::from_millis(20)),
            Startup::Failed { error } => return Err(error),
        }
        Ok(())
    }
}

fn no_answer() -> heartwood_protocol::Diagnostic {
    Code::SessionBusy.says(
        "another Heartwood process on this host holds the project, and cannot be reached",
        "try again in a moment; .heartwood/logs/service.log names the process",
    )
}
