//! One connection: who is calling, whether they may, and their one request.
//!
//! A caller must run as this user, which the kernel vouches for before a byte is read, and must
//! know the token, which proves that they can read the project's private state.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use heartwood_exec::Caller;
use heartwood_protocol::methods::{Json, Request, dispatch};
use heartwood_protocol::wire::{self, Greeting, Hello, MAX_REQUEST_BYTES, Response, Update};
use heartwood_protocol::{Actor, Code, Diagnostic, Result, VERSION};
use heartwood_sandbox::process;
use serde::Serialize;
use serde::de::DeserializeOwned;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};

use crate::actor;
use crate::handlers::Call;
use crate::service::Service;

/// How long a client may take to send a line.
const PATIENCE: Duration = Duration::from_secs(30);

/// How many updates wait here for a slow client. A session keeps its own backlog.
const UNSENT: usize = 256;

struct Connection(BufReader<UnixStream>);

pub(crate) async fn serve(service: Rc<Service>, stream: UnixStream) {
    let Ok(peer) = stream.peer_cred() else { return };
    if peer.uid() != rustix::process::geteuid().as_raw() {
        return;
    }
    // This stops the plain attempt. Only a sandbox can stop an action that goes round.
    let is_action = peer.pid().is_some_and(process::is_descendant);
    let actor = actor::of(peer.uid(), peer.pid());
    let _ = Connection(BufReader::new(stream)).converse(&service, actor, is_action).await;
}

impl Connection {
    async fn converse(
        mut self,
        service: &Rc<Service>,
        actor: Actor,
        is_action: bool,
    ) -> io::Result<()> {
        let hello: Hello = self.receive().await?;
        if !bool::from(hello.token.as_bytes().ct_eq(service.token.as_bytes())) {
            return self
                .send(&Greeting::Failed { error: refused("the service's token is wrong") })
                .await;
        }
        if is_action {
            return self
                .send(&Greeting::Failed {
                    error: refused("an action cannot give commands to Heartwood"),
                })
                .await;
        }
        let is_stranger = hello.version != VERSION || hello.handover.profile != service.profile;
        if is_stranger && !hello.stop && service.is_needed() {
            let busy = Code::OtherVersion.says(
                format!(
                    "Heartwood {VERSION} is at work in this project, with another version, sandbox tier or policy"
                ),
                "wait until it has finished and its windows are closed, or run `heartwood stop`",
            );
            return self.send(&Greeting::Failed { error: busy }).await;
        }
        if hello.stop || is_stranger || service.is_leaving() {
            service.leave();
            self.send(&Greeting::Leaving).await?;
            // The connection closes when the process ends, which is what the client waits for.
            std::mem::forget(self);
            return Ok(());
        }

        let _visit = service.visit();
        self.send(&Greeting::Welcome).await?;
        let request: Request = self.receive().await?;
        let ((updates, received), (reply, replied)) = (mpsc::channel(UNSENT), oneshot::channel());
        let call = Call {
            service: Rc::clone(service),
            caller: Caller { actor, handover: hello.handover },
            updates,
        };
        // The handler goes on if the client goes. One that should not sees that its updates are closed.
        let handled = async { drop(reply.send(dispatch(call, &request).await)) };
        tokio::join!(handled, self.respond(received, replied)).1
    }

    async fn respond(
        mut self,
        mut updates: mpsc::Receiver<Update>,
        mut reply: oneshot::Receiver<Result<Json>>,
    ) -> io::Result<()> {
        loop {
            tokio::select! {
                biased;
                Some(update) = updates.recv() => self.send(&Response::Update(update)).await?,
                Ok(reply) = &mut reply => return self.send(&Response::from(reply)).await,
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
                self.send(&Greeting::Failed {
                    error: refused("the service did not understand the request"),
                })
                .await?;
                Err(error.into())
            }
        }
    }

    async fn send(&mut self, response: &impl Serialize) -> io::Result<()> {
        self.0.write_all(&wire::line(response)).await
    }
}

fn refused(why: &str) -> Diagnostic {
    Code::CallerRefused.says(why, "run the `heartwood` command yourself, in the project folder")
}
