//! What passes between the service and a monitor: one JSON value a line, and in them any number of
//! connections to the runtime's socket.
//!
//! Lines, because `srun` passes on nothing shorter. Marked, because a cluster's scripts may print too.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_protocol::local::Runtime;
use heartwood_protocol::{Diagnostic, wire};
use serde::{Deserialize, Serialize};

const MARK: &[u8] = b"heartwood ";
const MAX_LINE_BYTES: u64 = 1 << 20;
const PIECE_BYTES: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Message {
    /// The monitor's first word.
    Hello {
        version: String,
    },
    Run(LaunchRequest),
    Stop,
    Loading(String),
    /// A line of the runtime's, while it has yet to see any of the researcher's work.
    Said(String),
    Ready {
        has_tools: bool,
    },
    Failed(Diagnostic),
    Open(u64),
    Data(u64, String),
    Close(u64),
}

#[derive(Serialize, Deserialize)]
pub(super) struct LaunchRequest {
    pub runtime: Runtime,
    pub command: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// Made by the monitor, for the socket.
    pub folder: PathBuf,
}

/// All that either end waits for.
pub(super) enum RelayEvent {
    Message(Message),
    /// The other end has closed its stream.
    Gone,
    Line(String),
    Caller(UnixStream),
}

pub(super) struct Relay {
    out: Sender<Message>,
    connections: HashMap<u64, Sender<Vec<u8>>>,
}

impl Relay {
    /// The thread ends when the relay and its connections have, and all that they sent is written.
    pub(super) fn new(
        from: impl Read + Send + 'static,
        mut to: impl Write + Send + 'static,
        heard: Sender<RelayEvent>,
    ) -> (Self, thread::JoinHandle<()>) {
        thread::spawn(move || {
            each_line(from, |line| {
                let at = line.windows(MARK.len()).position(|start| start == MARK);
                let message =
                    at.and_then(|at| serde_json::from_slice(&line[at + MARK.len()..]).ok());
                message.is_none_or(|message| heard.send(RelayEvent::Message(message)).is_ok())
            });
            heard.send(RelayEvent::Gone)
        });
        let (out, messages) = mpsc::channel::<Message>();
        let writer = thread::spawn(move || {
            let mut write = |message| {
                to.write_all(&[MARK, &wire::line(&message)].concat()).and_then(|()| to.flush())
            };
            let _ = messages.iter().try_for_each(&mut write);
        });
        (Self { out, connections: HashMap::new() }, writer)
    }

    pub(super) fn send(&self, message: Message) {
        let _ = self.out.send(message);
    }

    /// Joins the stream to the other end's of the same number, until either is closed.
    pub(super) fn attach(&mut self, id: u64, stream: std::io::Result<UnixStream>) {
        let Ok((mut reading, mut writing)) =
            stream.and_then(|stream| Ok((stream.try_clone()?, stream)))
        else {
            return self.send(Message::Close(id));
        };
        let ((sender, pieces), out) = (mpsc::channel::<Vec<u8>>(), self.out.clone());
        self.connections.insert(id, sender);
        thread::spawn(move || {
            let _ = pieces.iter().try_for_each(|piece| writing.write_all(&piece));
            writing.shutdown(Shutdown::Both)
        });
        thread::spawn(move || {
            let mut buffer = vec![0; PIECE_BYTES];
            while let Ok(length @ 1..) = reading.read(&mut buffer) {
                let _ = out.send(Message::Data(id, BASE64_STANDARD.encode(&buffer[..length])));
            }
            out.send(Message::Close(id))
        });
    }

    /// Gives back a message that is not about a connection's traffic.
    pub(super) fn pass(&mut self, message: Message) -> Option<Message> {
        match message {
            Message::Data(id, piece) => {
                let both = self.connections.get(&id).zip(BASE64_STANDARD.decode(piece).ok());
                let _ = both.map(|(connection, piece)| connection.send(piece));
            }
            Message::Close(id) => drop(self.connections.remove(&id)),
            other => return Some(other),
        }
        None
    }
}

/// Passes on what a program prints. A progress bar's every redrawing counts as a line.
pub(super) fn hear_lines(from: Option<impl Read + Send + 'static>, heard: Sender<RelayEvent>) {
    let Some(from) = from else { return };
    thread::spawn(move || {
        each_line(from, |line| {
            let text = String::from_utf8_lossy(line);
            let mut lines = text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty());
            lines.all(|line| heard.send(RelayEvent::Line(format!("{line:.1000}"))).is_ok())
        })
    });
}

/// For as long as there are lines, and `take` wants more.
fn each_line(from: impl Read, mut take: impl FnMut(&[u8]) -> bool) {
    let (mut from, mut line) = (BufReader::new(from), Vec::new());
    while let Ok(1..) = (&mut from).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)
        && take(&line)
    {
        line.clear();
    }
}
