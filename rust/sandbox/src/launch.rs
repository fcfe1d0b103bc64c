//! The service's side of a launch.
//!
//! The warden's standard input is a socket. Down it go the program's input and the job, and its
//! closing, on purpose or by the service's death, is the order to end everything. Up it come the
//! proxy's listener and the [`Report`]. The program holds only pipes: never a terminal, nor a file
//! that it could open again with more rights.

use std::cell::Cell;
use std::io::{self, Seek, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::fs::MemfdFlags;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::Notify;

use crate::process::THIS_EXECUTABLE;
use crate::{Cap, Ending, Job, LAUNCHER_ARGUMENT, Report, channel};

/// How long to go on reading once the warden has gone. The pipes close at once unless an
/// unconfined process got away with them.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

pub enum Input<'a> {
    Bytes(&'a [u8]),
    Pipe(&'a io::PipeReader),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Output,
    Error,
}

/// Whoever waits for a job.
pub trait Witness {
    fn output(&self, stream: Stream, bytes: &[u8]);

    /// Serves the job's proxy, which listens inside the sandbox, for as long as the job lasts.
    fn proxy(&self, listener: TcpListener) -> impl Future<Output = ()> {
        async { drop(listener) }
    }
}

/// A warden that waits for its job, and ends if it is dropped without one. Loading takes it a few
/// milliseconds, so it is started before the job is made.
pub struct Warden(io::Result<(Child, std::os::unix::net::UnixStream)>);

impl Warden {
    /// If it cannot start, its job's ending says why.
    pub fn start(project: &Path) -> Self {
        Self(std::os::unix::net::UnixStream::pair().and_then(|(ours, theirs)| {
            let warden = Command::new(THIS_EXECUTABLE)
                .arg0(&*crate::warden::NAME.to_string_lossy())
                .arg(LAUNCHER_ARGUMENT)
                .env_clear()
                .current_dir(project)
                .stdin(OwnedFd::from(theirs))
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()?;
            Ok((warden, ours))
        }))
    }
}

impl Job {
    /// Runs the job in its project. It ends early when `stop` completes or this future is dropped.
    pub async fn run(
        &self,
        warden: Warden,
        input: Input<'_>,
        witness: &impl Witness,
        stop: impl Future<Output = ()>,
    ) -> Report {
        self.launch(warden, input, witness, stop)
            .await
            .unwrap_or_else(|error| Ending::NotStarted(error.to_string()).into())
    }

    /// Fails only before the job has been sent.
    async fn launch(
        &self,
        warden: Warden,
        input: Input<'_>,
        witness: &impl Witness,
        stop: impl Future<Output = ()>,
    ) -> io::Result<Report> {
        let (mut warden, ours) = warden.0?;
        channel::send(&ours, input.descriptor()?)?;
        ours.set_nonblocking(true)?;
        let mut control = UnixStream::from_std(ours)?;
        let mut order = serde_json::to_vec(self)?;
        order.push(b'\n');
        control.write_all(&order).await?;

        let (written, overflow) = (Cell::new(0), Notify::new());
        let pass_on = |stream, bytes: &[u8]| {
            let room = self
                .caps
                .output_bytes
                .saturating_sub(written.replace(written.get() + bytes.len() as u64));
            witness.output(stream, &bytes[..room.min(bytes.len() as u64) as usize]);
            if room < bytes.len() as u64 {
                overflow.notify_one();
            }
        };
        let output = async {
            let (out, error) = (warden.stdout.take(), warden.stderr.take());
            tokio::join!(
                drain(out, |bytes| pass_on(Stream::Output, bytes)),
                drain(error, |bytes| pass_on(Stream::Error, bytes))
            );
        };
        let stop = async {
            tokio::select! {
                () = stop => {}
                () = overflow.notified() => {}
            }
            let _ = rustix::net::shutdown(&control, rustix::net::Shutdown::Write);
            std::future::pending().await
        };
        let report = async {
            tokio::select! {
                report = hear(&control, witness) => report,
                () = stop => Vec::new(),
            }
        };
        let report = {
            tokio::pin!(output, report);
            tokio::select! {
                () = &mut output => report.await,
                report = &mut report => {
                    let _ = tokio::time::timeout(LAST_OUTPUT, output).await;
                    report
                }
            }
        };
        // Tokio reaps the warden, which may take a moment more to leave.
        let mut report = serde_json::from_slice(&report).unwrap_or(Report::from(Ending::Lost));
        if written.get() > self.caps.output_bytes && report.ending != Ending::Overwritten {
            report.ending = Ending::Exceeded(Cap::Output);
        }
        Ok(report)
    }
}

impl Input<'_> {
    fn descriptor(&self) -> io::Result<OwnedFd> {
        match self {
            Self::Pipe(pipe) => Ok(pipe.try_clone()?.into()),
            Self::Bytes([]) => Ok(io::pipe()?.0.into()),
            Self::Bytes(bytes) => {
                let mut file =
                    std::fs::File::from(rustix::fs::memfd_create("input", MemfdFlags::CLOEXEC)?);
                file.write_all(bytes)?;
                file.rewind()?;
                Ok(file.into())
            }
        }
    }
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>, each: impl Fn(&[u8])) {
    let (Some(mut pipe), mut buffer) = (pipe, vec![0; 64 << 10]) else { return };
    while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
        each(&buffer[..length]);
    }
}

/// Everything that the warden says, serving the proxy meanwhile.
async fn hear(control: &UnixStream, witness: &impl Witness) -> Vec<u8> {
    let first = control.async_io(Interest::READABLE, || channel::receive(control)).await;
    let (mut report, listener) = first.unwrap_or_default();
    let proxy = async {
        if let Some(listener) = listener {
            witness.proxy(listener.into()).await;
        }
        std::future::pending().await
    };
    let rest = async {
        while control.readable().await.is_ok() {
            match control.try_read_buf(&mut report) {
                Ok(1..) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => break,
            }
        }
    };
    tokio::select! {
        () = rest => {}
        () = proxy => {}
    }
    report
}
