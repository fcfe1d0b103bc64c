//! The gateway's socket, and what the kernel says of each connection to it.

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use heartwood_ingress::Peer;
use heartwood_protocol::wire::GATEWAY_NAME;
use heartwood_protocol::{Code, Diagnostic, Result};
use rustix::process::{Pid, getppid};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::OnceCell;

use crate::Config;

const PARENT_CHECK: Duration = Duration::from_millis(200);

/// A gateway that has its socket, and does not answer yet.
pub struct Listening {
    config: Config,
    socket: Socket,
}

enum Socket {
    Tcp(std::net::TcpListener),
    /// With the process to end with.
    Unix(std::os::unix::net::UnixListener, Option<Pid>),
}

#[derive(Clone, Default)]
pub(crate) struct Connection {
    /// The peer's address and ours, on TCP.
    ends: Option<(SocketAddr, SocketAddr)>,
    uid: std::sync::Arc<OnceCell<Option<u32>>>,
}

impl Listening {
    /// With `may_move`, a port that is taken gives way to any free one.
    pub fn on_tcp(config: Config, may_move: bool) -> Result<Self> {
        let address = config.ingress.address().expect("every declared route has an address");
        let bound = std::net::TcpListener::bind(address).or_else(|error| match error.kind() {
            io::ErrorKind::AddrInUse if may_move => std::net::TcpListener::bind((address.ip(), 0)),
            _ => Err(error),
        });
        let socket = Socket::Tcp(bound.map_err(|error| cannot_listen(&address, &error))?);
        Ok(Self { config, socket })
    }

    /// For the tile. The gateway ends with its parent, which may be killed without a word.
    pub fn on_socket(config: Config, path: &Path) -> Result<Self> {
        let parent = getppid();
        let is_socket = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
        if is_socket && UnixStream::connect(path).is_err() {
            let _ = fs::remove_file(path);
        }
        let bound = std::os::unix::net::UnixListener::bind(path).and_then(|listener| {
            fs::set_permissions(path, Permissions::from_mode(0o600)).map(|()| listener)
        });
        let socket =
            Socket::Unix(bound.map_err(|error| cannot_listen(&path.display(), &error))?, parent);
        Ok(Self { config, socket })
    }

    pub fn port(&self) -> Option<u16> {
        let Socket::Tcp(listener) = &self.socket else { return None };
        Some(listener.local_addr().ok()?.port())
    }

    pub fn link(&self) -> Option<String> {
        self.config.ingress.link(self.port()?)
    }

    pub fn serve(self) -> Result<()> {
        let _ = rustix::thread::set_name(GATEWAY_NAME);
        let service =
            crate::application(self.config).into_make_service_with_connect_info::<Connection>();
        let serve = async {
            match self.socket {
                Socket::Tcp(listener) => {
                    listener.set_nonblocking(true)?;
                    axum::serve(TcpListener::from_std(listener)?, service).await
                }
                Socket::Unix(listener, parent) => {
                    listener.set_nonblocking(true)?;
                    tokio::spawn(
                        axum::serve(UnixListener::from_std(listener)?, service).into_future(),
                    );
                    // The kernel's signal for this fires when the parent's thread ends, not its process.
                    while getppid() == parent {
                        tokio::time::sleep(PARENT_CHECK).await;
                    }
                    Ok(())
                }
            }
        };
        let served = tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(
            |runtime| {
                let served = runtime.block_on(serve);
                runtime.shutdown_background();
                served
            },
        );
        served.map_err(|error| cannot_listen(&"its socket", &error))
    }
}

fn cannot_listen(place: &dyn std::fmt::Display, error: &io::Error) -> Diagnostic {
    Code::CannotListen.says(
        format!("the gateway cannot listen on {place}: {}", error.kind()),
        "choose another port with `--port`, or end the program that has this one",
    )
}

impl Connected<IncomingStream<'_, TcpListener>> for Connection {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        let _ = stream.io().set_nodelay(true);
        let ends = stream.io().local_addr().ok().map(|ours| (*stream.remote_addr(), ours));
        Self { ends, ..Self::default() }
    }
}

impl Connected<IncomingStream<'_, UnixListener>> for Connection {
    fn connect_info(_: IncomingStream<'_, UnixListener>) -> Self {
        Self::default()
    }
}

impl Connection {
    pub(crate) async fn peer(&self, needs_uid: bool) -> Peer {
        let Some((theirs, ours)) = self.ends else { return Peer::default() };
        let look_up =
            async || tokio::task::spawn_blocking(move || owner(theirs, ours)).await.ok()?;
        let uid = if needs_uid { *self.uid.get_or_init(look_up).await } else { None };
        Peer { address: Some(theirs.ip()), uid }
    }
}

/// The user who made the socket at the other end of a loopback connection.
fn owner(theirs: SocketAddr, ours: SocketAddr) -> Option<u32> {
    const ESTABLISHED: &str = "01";
    let is =
        |text: &str, end: SocketAddr| endpoint(text) == Some((end.ip().to_canonical(), end.port()));
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .into_iter()
        .filter_map(|table| fs::File::open(table).ok());
    tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok)).find_map(|row| {
        let fields: Vec<_> = row.split_ascii_whitespace().collect();
        let [_, local, remote, ESTABLISHED, _, _, _, uid, _, inode, ..] = fields[..] else {
            return None;
        };
        // A socket that its process has closed has no inode, and is listed as root's.
        (is(local, theirs) && is(remote, ours) && inode != "0").then(|| uid.parse().ok())?
    })
}

/// The kernel prints an address as 32-bit words, each in the machine's own byte order.
fn endpoint(text: &str) -> Option<(IpAddr, u16)> {
    let (address, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for word in address.as_bytes().chunks(8) {
        bytes.extend(u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?.to_ne_bytes());
    }
    let address = <[u8; 4]>::try_from(&bytes[..])
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from));
    Some((address.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_has_an_owner_only_while_it_is_open() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let ours = listener.local_addr().unwrap();
        let client = std::net::TcpStream::connect(ours).unwrap();
        let (_accepted, theirs) = listener.accept().unwrap();
        assert_eq!(owner(theirs, ours), Some(rustix::process::geteuid().as_raw()));
        drop(client);
        assert_eq!(owner(theirs, ours), None);
    }
}
