//! Finds the project's service, or starts one, and talks to it.
//!
//! A client reads one file of the project's state, the service's address, and writes none.

mod connection;
mod data;
mod evidence;
mod jobs;
mod repair;
mod start;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use heartwood_protocol::local::{LocalFinding, LocalInquiry, LocalOrder, LocalStatus};
use heartwood_protocol::skills::{SkillOrder, SkillReview, Skills};
use heartwood_protocol::wire::{Errand, Hello, Request, Response, Startup};
use heartwood_protocol::{
    Code, Forgotten, Handover, KeySource, ListedModel, Receipt, Result, SandboxReport,
    ServiceChoice, Survey, VERSION,
};

use crate::connection::Connection;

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

/// The responses to one request, up to its end. A failure is the last item.
pub struct Responses(Option<Connection>);

/// A service that is running.
#[derive(Clone, Debug)]
pub struct ServiceInfo {
    pub pid: u32,
    pub held_key: Option<KeySource>,
    pub sandbox: SandboxReport,
}

enum Greeting {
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

    pub fn request(&self, request: &Request) -> Result<Responses> {
        if !self.may_start {
            return self.request_if_running(request)?.ok_or_else(connection::gone);
        }
        let give_up = Instant::now() + HANDOFF;
        while Instant::now() < give_up {
            match self.greet(false)? {
                Greeting::Welcome(connection) => return connection.ask(request),
                Greeting::Left => {}
                Greeting::Absent => self.start(false)?,
            }
        }
        Err(no_answer())
    }

    /// As [`Self::request`], but `None` rather than starting or replacing a service.
    pub fn request_if_running(&self, request: &Request) -> Result<Option<Responses>> {
        let is_suitable = Connection::find(&self.root).is_some_and(|(_, address)| {
            address.version == VERSION && address.profile == self.handover.profile
        });
        match is_suitable.then(|| self.greet(false)).transpose()? {
            Some(Greeting::Welcome(connection)) => connection.ask(request).map(Some),
            _ => Ok(None),
        }
    }

    /// Sends a request that has one response, and returns what `pick` takes from it.
    pub fn ask<T>(&self, request: &Request, pick: impl FnOnce(Response) -> Option<T>) -> Result<T> {
        self.request(request)?.next().transpose()?.and_then(pick).ok_or_else(connection::gone)
    }

    /// Does the errand, and describes the folder. It needs no service, and starts none.
    pub fn survey(&self, errand: &Errand) -> Result<Survey> {
        match start::errand(&self.executable, &self.root, errand)? {
            Response::Survey { survey } => Ok(*survey),
            _ => Err(connection::gone()),
        }
    }

    /// Asks the service if one is running, since it may hold the key.
    pub fn list_models(&self, service: ServiceChoice) -> Result<Vec<ListedModel>> {
        let response =
            match self.request_if_running(&Request::ListModels { service: service.clone() })? {
                Some(mut responses) => responses.next().ok_or_else(connection::gone)??,
                None => {
                    let errand = Errand::ListModels { service, handover: self.handover.clone() };
                    start::errand(&self.executable, &self.root, &errand)?
                }
            };
        if let Response::Models { models } = response {
            Ok(models)
        } else {
            Err(connection::gone())
        }
    }

    /// Needs no service, and starts none.
    pub fn inquire_local(&self, inquiry: LocalInquiry) -> Result<LocalFinding> {
        let errand = Errand::Local { inquiry, handover: self.handover.for_runtimes() };
        match start::errand(&self.executable, &self.root, &errand)? {
            Response::LocalFinding { finding } => Ok(*finding),
            _ => Err(connection::gone()),
        }
    }

    /// Shows each status that answers the order, and returns the last.
    pub fn order_local(
        &self,
        order: LocalOrder,
        mut show: impl FnMut(&LocalStatus),
    ) -> Result<LocalStatus> {
        let starts = matches!(order, LocalOrder::Do { .. } | LocalOrder::Start { .. });
        let request = Request::Local { order };
        // Where there is no service, nothing is running that could be shown or stopped.
        let responses =
            if starts { Some(self.request(&request)?) } else { self.request_if_running(&request)? };
        let mut last = LocalStatus::default();
        for response in responses.into_iter().flatten() {
            if let Response::Local { status } = response? {
                show(&status);
                last = *status;
            }
        }
        Ok(last)
    }

    /// For an order that is answered by the list.
    pub fn skills(&self, order: SkillOrder) -> Result<Skills> {
        self.ask(&Request::Skills { order }, |response| match response {
            Response::Skills { skills } => Some(skills),
            _ => None,
        })
    }

    /// For one that is answered by a Skill.
    pub fn skill(&self, order: SkillOrder) -> Result<SkillReview> {
        self.ask(&Request::Skills { order }, |response| match response {
            Response::Skill { skill } => Some(*skill),
            _ => None,
        })
    }

    pub fn validate_model(&self) -> Result<Receipt> {
        self.ask(&Request::ValidateModel, |response| match response {
            Response::Validated { receipt } => Some(receipt),
            _ => None,
        })
    }

    /// Returns the code to enter, or `None` once that has been done.
    pub fn sign_in(&self, begins: bool) -> Result<Option<heartwood_protocol::engine::DeviceCode>> {
        self.ask(&Request::SignIn { begins }, |response| match response {
            Response::SignIn { waiting } => Some(waiting),
            _ => None,
        })
    }

    /// Works whatever the running service's tier or policy, and where none can start.
    pub fn forget_key(&self) -> Result<Forgotten> {
        let running = Connection::find(&self.root).map(|(_, address)| address.profile);
        let mut guest = self.clone();
        running.iter().for_each(|profile| guest.handover.profile.clone_from(profile));
        let response = match guest.request(&Request::ForgetKey) {
            Ok(mut responses) => responses.next().ok_or_else(connection::gone)??,
            Err(error) if running.is_none() && error.code != Code::OtherHost => {
                start::errand(&self.executable, &self.root, &Errand::ForgetKey)
                    .map_err(|_| error)?
            }
            Err(error) => return Err(error),
        };
        if let Response::Forgotten { outcome } = response {
            Ok(outcome)
        } else {
            Err(connection::gone())
        }
    }

    /// Sends a request whose only answer is that it was done.
    pub fn order(&self, request: &Request) -> Result<()> {
        self.request(request)?.try_for_each(|response| response.map(drop))
    }

    /// Describes the service, starting it if need be.
    pub fn describe(&self) -> Result<ServiceInfo> {
        described(self.request(&Request::Describe)?)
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
        let Greeting::Welcome(connection) = guest.greet(false)? else { return Ok(None) };
        described(connection.ask(&Request::Describe)?)
            .map(|service| Some((service.pid, Some(service))))
    }

    /// Ends the service on this host and waits until it has gone. Says whether there was one.
    pub fn stop(&self) -> Result<bool> {
        Ok(matches!(self.greet(true)?, Greeting::Left))
    }

    /// Takes the project from another host, and leaves it free for any host.
    pub fn take_over(&self) -> Result<()> {
        self.start(true)?;
        self.stop().map(drop)
    }

    fn greet(&self, stop: bool) -> Result<Greeting> {
        let Some((mut connection, address)) = Connection::find(&self.root) else {
            return Ok(Greeting::Absent);
        };
        let hello = Hello {
            token: address.token,
            version: VERSION.to_owned(),
            stop,
            handover: self.handover.clone(),
        };
        match connection.greet(&hello)? {
            Some(Response::Welcome) => Ok(Greeting::Welcome(connection)),
            Some(Response::Failed { error }) => Err(error),
            Some(_) => {
                let _ = connection.receive();
                Ok(Greeting::Left)
            }
            // It was ending as we came. No request has been sent, so trying again is safe.
            None => Ok(Greeting::Left),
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

impl Responses {
    /// Waits no longer than `patience` for the next response to begin, and says whether it has.
    pub fn is_ready(&self, patience: Duration) -> bool {
        self.0.as_ref().is_none_or(|connection| connection.is_ready(patience))
    }
}

impl Iterator for Responses {
    type Item = Result<Response>;

    fn next(&mut self) -> Option<Result<Response>> {
        let mut connection = self.0.take()?;
        match connection.receive() {
            Ok(Response::Done) => None,
            Ok(Response::Failed { error }) | Err(error) => Some(Err(error)),
            Ok(response) => {
                self.0 = Some(connection);
                Some(Ok(response))
            }
        }
    }
}

fn described(mut responses: Responses) -> Result<ServiceInfo> {
    match responses.next().transpose()? {
        Some(Response::Service { pid, held_key, sandbox }) => {
            Ok(ServiceInfo { pid, held_key, sandbox })
        }
        _ => Err(connection::gone()),
    }
}

fn no_answer() -> heartwood_protocol::Diagnostic {
    Code::SessionBusy.says(
        "another Heartwood process on this host holds the project, and cannot be reached",
        "try again in a moment; .heartwood/logs/service.log names the process",
    )
}
