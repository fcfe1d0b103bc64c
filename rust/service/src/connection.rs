//! One connection: who is calling, whether they may, and their one request.
//!
//! A caller must run as this user, which the kernel vouches for before a byte is read, and must
//! know the token, which proves that they can read the project's private state.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use heartwood_agent::{BACKLOG, Caller};
use heartwood_protocol::wire::{self, GATEWAY_NAME, Hello, MAX_REQUEST_BYTES, Request, Response};
use heartwood_protocol::{Actor, Code, Diagnostic, Interface, VERSION};
use heartwood_sandbox::process;
use serde::de::DeserializeOwned;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::mpsc;

use crate::service::Service;

/// How long a client may take to send a line.
const PATIENCE: Duration = Duration::from_secs(30);

struct Connection(BufReader<UnixStream>);

/// The interface is told by the name of the caller's process. It says how the user acted, and
/// grants nothing.
fn actor(uid: u32, pid: Option<i32>) -> Actor {
    let name = pid.and_then(|pid| std::fs::read(format!("/proc/{pid}/comm")).ok());
    let is_gateway = name.is_some_and(|name| name.trim_ascii_end() == GATEWAY_NAME.to_bytes());
    let program = pid.and_then(|pid| std::fs::read_link(format!("/proc/{pid}/exe")).ok());
    let interface = match program.as_ref().and_then(|program| program.file_name()?.to_str()) {
        _ if is_gateway => Interface::Web,
        Some(program) if program.starts_with("python") => Interface::Python,
        _ => Interface::Terminal,
    };
    Actor { uid, user: heartwood_project::user_name(uid), interface }
}

/// The client that started this process. It is still the parent for as long as it waits for our word.
pub(crate) fn parent() -> Actor {
    let starter = rustix::process::getppid().map(rustix::process::Pid::as_raw_pid);
    actor(rustix::process::geteuid().as_raw(), starter)
}

pub(crate) async fn serve(service: Rc<Service>, stream: UnixStream) {
    let Ok(peer) = stream.peer_cred() else { return };
    if peer.uid() != rustix::process::geteuid().as_raw() {
        return;
    }
    // This stops the plain attempt. Only a sandbox can stop an action that goes round.
    let is_action = peer.pid().is_some_and(process::is_descendant);
    let actor = actor(peer.uid(), peer.pid());
    let _ = Connection(BufReader::new(stream)).converse(&service, actor, is_action).await;
}

impl Connection {
    async fn converse(
        mut self,
        service: &Service,
        actor: Actor,
        is_action: bool,
    ) -> io::Result<()> {
        let hello: Hello = self.receive().await?;
        if !bool::from(hello.token.as_bytes().ct_eq(service.token.as_bytes())) {
            return self.send(&refused("the service's token is wrong").into()).await;
        }
        if is_action {
            return self.send(&refused("an action cannot give commands to Heartwood").into()).await;
        }
        let is_stranger = hello.version != VERSION || hello.handover.profile != service.profile;
        if is_stranger && !hello.stop && service.is_needed() {
            let busy = Code::OtherVersion.says(
                format!(
                    "Heartwood {VERSION} is at work in this project, with another version, sandbox tier or policy"
                ),
                "wait until it has finished and its windows are closed, or run `heartwood stop`",
            );
            return self.send(&busy.into()).await;
        }
        if hello.stop || is_stranger || service.is_leaving() {
            service.leave();
            self.send(&Response::Leaving).await?;
            // The connection closes when the process ends, which is what the client waits for.
            std::mem::forget(self);
            return Ok(());
        }

        let _visit = service.visit();
        self.send(&Response::Welcome).await?;
        let request: Request = self.receive().await?;
        let (is_watch, mut changes) = (matches!(request, Request::Watch { .. }), service.changes());
        let shows_stages = is_watch || matches!(request, Request::Command { follow: true, .. });
        let mut stages = service.local.stages();
        let (listener, mut responses) = mpsc::channel(BACKLOG);
        service.handle(request, Caller { actor, handover: hello.handover }, listener).await;
        // A watcher is first told where the session stands.
        let mut has_begun = !is_watch;
        loop {
            tokio::select! {
                biased;
                status = stages.next(), if shows_stages && has_begun => self.send(&Response::Local { status }).await?,
                response = responses.recv() => match response {
                    Some(response) => {
                        has_begun |= matches!(response, Response::View { .. });
                        self.send(&response).await?
                    }
                    None => return Ok(()),
                },
                Ok(()) = changes.changed(), if is_watch => self.send(&Response::ProjectChanged).await?,
                // The client has gone. Whatever it started goes on.
                _ = self.0.read_u8() => return Ok(()),
            }
        }
    }

    async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        let mut limited = (&mut self.0).take(MAX_REQUEST_BYTES as u64);
        tokio::time::timeout(PATIENCE, limited.read_until(b'\n', &mut line)).await??;
        match serde_json::from_slice(&line) {
            Ok(message) => Ok(message),
            Err(error) => {
                self.send(&refused("the service did not understand the request").into()).await?;
                Err(error.into())
            }
        }
    }

    async fn send(&mut self, response: &Response) -> io::Result<()> {
        self.0.write_all(&wire::line(response)).await
    }
}

fn refused(why: &str) -> Diagnostic {
    Code::CallerRefused.says(why, "run the `heartwood` command yourself, in the project folder")
}
