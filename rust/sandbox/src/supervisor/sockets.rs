//! Stream sockets that reach only the proxy and each other.
//!
//! The supervisor makes each socket and keeps a copy, on which it binds, listens and connects with
//! its own copy of the address. (`pidfd_getfd` would fetch the caller's, but containers deny it.) It
//! lets go as soon as a socket is connected or listening, or a close would never be seen.

use std::collections::{HashMap, HashSet};
use std::io::BufRead;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::caller::Caller;
use super::resolve::{Object, Resolver};
use super::{Answer, Result};
use crate::Method;
use crate::process::Census;
use crate::sys::numbered_entries;

/// With this many copies held, those that the program has closed are looked for.
const SWEEP_AT: usize = 128;

/// File times lag the clock by up to this much.
const CLOCK_TICK: Duration = Duration::from_millis(20);

pub(super) struct Sockets {
    /// By inode: sockets that are neither connected nor listening yet.
    fresh: HashMap<u64, OwnedFd>,
    /// By inode, with the address if it is TCP.
    listening: HashMap<u64, Option<SocketAddr>>,
    /// The socket files that the program made, held so that their inodes stay theirs.
    files: Vec<Object>,
    /// Put before every abstract name, so that none can mean a socket outside.
    tag: Vec<u8>,
    proxy: Option<SocketAddr>,
    method: Method,
    sweep_at: usize,
}

enum Address {
    Tcp(SocketAddr),
    File(Vec<u8>),
    Abstract(SocketAddrUnix),
}

impl Sockets {
    pub(super) fn new(method: Method, proxy: Option<SocketAddr>) -> Self {
        Self {
            fresh: HashMap::new(),
            listening: HashMap::new(),
            files: Vec::new(),
            tag: heartwood_protocol::random_hex(8).into_bytes(),
            proxy,
            method,
            sweep_at: SWEEP_AT,
        }
    }

    pub(super) fn answer(&mut self, caller: &Caller, resolver: &Resolver) -> Result<Answer> {
        if caller.number == libc::SYS_socket {
            return self.create(caller);
        }
        let held = caller
            .held(resolver, 0)?
            .object
            .filter(|object| object.kind == FileType::Socket)
            .ok_or(Errno::NOTSOCK)?;
        let inode = fs::fstat(&held.handle)?.st_ino;
        match (caller.number, self.fresh.contains_key(&inode)) {
            (libc::SYS_bind, true) => self.bind(inode, caller, resolver),
            (libc::SYS_listen, true) => self.listen(inode, caller.int(1)),
            (libc::SYS_connect, true) => return self.connect(inode, caller, resolver),
            (libc::SYS_listen, false) if self.listening.contains_key(&inode) => Ok(()),
            (libc::SYS_connect, false) => Err(Errno::ISCONN),
            _ => Err(Errno::INVAL),
        }
        .map(|()| Answer::Done)
    }

    /// The filter has checked the family and the type.
    fn create(&mut self, caller: &Caller) -> Result<Answer> {
        let (family, kind) =
            (AddressFamily::from_raw(caller.int(0) as u16), caller.int(1).cast_unsigned());
        let (kind, flags) =
            (SocketType::from_raw(kind & 0xf), SocketFlags::from_bits_truncate(kind & !0xf));
        // Plain TCP only: multipath and SCTP open further connections by themselves.
        let is_plain = kind == SocketType::STREAM && matches!(caller.int(2), 0 | libc::IPPROTO_TCP);
        if family != AddressFamily::UNIX && !is_plain {
            return Err(Errno::PROTONOSUPPORT);
        }
        if self.fresh.len() + self.listening.len() >= self.sweep_at {
            self.sweep();
        }
        let socket = net::socket_with(family, kind, flags | SocketFlags::CLOEXEC, None)?;
        let descriptor = rustix::io::fcntl_dupfd_cloexec(&socket, 0)?;
        self.fresh.insert(fs::fstat(&socket)?.st_ino, socket);
        Ok(Answer::Descriptor { descriptor, close_on_exec: flags.contains(SocketFlags::CLOEXEC) })
    }

    fn bind(&mut self, inode: u64, caller: &Caller, resolver: &Resolver) -> Result<()> {
        let socket = &self.fresh[&inode];
        match self.address(caller)? {
            Address::Tcp(address) => {
                // A program that binds and closes to find a free port would find our copy in its way.
                net::sockopt::set_socket_reuseaddr(socket, true)?;
                net::bind(socket, &on_loopback(address).ok_or(Errno::ADDRNOTAVAIL)?)
            }
            Address::Abstract(name) => net::bind(socket, &name),
            Address::File(path) => {
                let place = resolver.resolve(caller.origin(None), &path, false)?;
                let (folder, name) = place
                    .entry
                    .as_ref()
                    .filter(|_| place.object.is_none())
                    .ok_or(Errno::ADDRINUSE)?;
                let location = resolver.location(folder)?.join(name);
                // With mounts of its own, the kernel knows what is writable.
                if !self.method.has_namespaces() {
                    resolver.changeable(&place)?;
                }
                caller.adopt_umask()?;
                // Programs ask a socket for its name and pass that on, so it has to be the real
                // one. That is safe in the scratch folder, which changes only through us.
                let is_scratch = location.starts_with(&resolver.policy.scratch);
                let by_handle =
                    || PathBuf::from(format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name);
                let before = SystemTime::now() - CLOCK_TICK;
                net::bind(
                    socket,
                    &SocketAddrUnix::new(if is_scratch { location } else { by_handle() })?,
                )?;
                let handle = fs::openat(
                    folder,
                    name,
                    OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                    Mode::empty(),
                )?;
                // Where renames are not ours, another name may have taken its place. A time of birth cannot be set.
                let born = std::fs::metadata(format!("/proc/self/fd/{}", handle.as_raw_fd()))
                    .and_then(|file| file.created());
                if self.method.has_namespaces()
                    && !is_scratch
                    && born.is_ok_and(|born| born < before)
                {
                    return Err(Errno::ADDRINUSE);
                }
                self.files
                    .retain(|file| fs::fstat(&file.handle).is_ok_and(|file| file.st_nlink > 0));
                self.files.push(Object::new(handle)?);
                Ok(())
            }
        }
    }

    fn listen(&mut self, inode: u64, backlog: i32) -> Result<()> {
        let socket = &self.fresh[&inode];
        let address = || SocketAddr::try_from(net::getsockname(socket).ok()?).ok();
        // Listening would bind it to every interface.
        if let Some(unbound) =
            address().filter(|address| !address.ip().to_canonical().is_loopback())
        {
            net::bind(socket, &on_loopback(unbound).ok_or(Errno::ADDRNOTAVAIL)?)?;
        }
        net::listen(socket, backlog)?;
        self.listening.insert(inode, address());
        self.fresh.remove(&inode);
        Ok(())
    }

    fn connect(&mut self, inode: u64, caller: &Caller, resolver: &Resolver) -> Result<Answer> {
        let (address, pinned): (net::SocketAddrAny, _) = match self.address(caller)? {
            Address::Tcp(address) => (self.reachable(address)?.into(), None),
            Address::Abstract(name) => (name.into(), None),
            Address::File(path) => {
                let file = resolver
                    .resolve(caller.origin(None), &path, true)?
                    .object
                    .ok_or(Errno::NOENT)?;
                let identity =
                    |file: &Object| fs::fstat(&file.handle).map(|stat| (stat.st_dev, stat.st_ino));
                let is_ours = self
                    .files
                    .iter()
                    .any(|ours| identity(ours).is_ok_and(|ours| Ok(ours) == identity(&file)));
                (
                    SocketAddrUnix::new(file.path())?.into(),
                    Some(is_ours.then_some(file).ok_or(Errno::CONNREFUSED)?),
                )
            }
        };
        let socket = self.fresh.remove(&inode).ok_or(Errno::ISCONN)?;
        // Without blocking, this is how it nearly always ends. On failure the socket can try again.
        if fs::fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK) {
            let connected = net::connect(&socket, &address);
            if connected.is_err_and(|error| error != Errno::INPROGRESS) {
                self.fresh.insert(inode, socket);
            }
            return connected.map(|()| Answer::Done);
        }
        Ok(Answer::Later(Box::new(move || {
            let _pinned = pinned;
            rustix::io::retry_on_intr(|| net::connect(&socket, &address)).map(|()| Answer::Done)
        })))
    }

    fn reachable(&self, address: SocketAddr) -> Result<SocketAddr> {
        let address = on_loopback(address).ok_or(Errno::NETUNREACH)?;
        let is_same = |other: &SocketAddr| {
            (other.ip().to_canonical(), other.port())
                == (address.ip().to_canonical(), address.port())
        };
        // A port that the program has closed may be anyone's by now.
        let mut ours =
            self.listening.iter().filter(|(_, listener)| listener.as_ref().is_some_and(is_same));
        let is_ours = self.method.has_own_network()
            || self.proxy.as_ref().is_some_and(is_same)
            || ours.any(|(inode, _)| is_listening(*inode, address));
        if is_ours { Ok(address) } else { Err(Errno::CONNREFUSED) }
    }

    fn address(&self, caller: &Caller) -> Result<Address> {
        let length = usize::try_from(caller.int(2))
            .ok()
            .filter(|length| (2..=128).contains(length))
            .ok_or(Errno::INVAL)?;
        let bytes = caller.confirmed(caller.bytes(1, length)?)?;
        let tcp = |ip: Option<IpAddr>| {
            Ok(Address::Tcp(SocketAddr::new(
                ip.ok_or(Errno::INVAL)?,
                u16::from_be_bytes([bytes[2], bytes[3]]),
            )))
        };
        match (u16::from_ne_bytes([bytes[0], bytes[1]]).into(), &bytes[2..]) {
            (libc::AF_INET, rest) => {
                tcp(rest.get(2..).and_then(<[u8]>::first_chunk::<4>).map(|ip| (*ip).into()))
            }
            (libc::AF_INET6, rest) => {
                tcp(rest.get(6..).and_then(<[u8]>::first_chunk::<16>).map(|ip| (*ip).into()))
            }
            (libc::AF_UNIX, []) => self.abstract_name(heartwood_protocol::random_hex(4).as_bytes()),
            (libc::AF_UNIX, [0, name @ ..]) => self.abstract_name(name),
            (libc::AF_UNIX, path) => {
                Ok(Address::File(path.split(|byte| *byte == 0).next().unwrap_or(path).to_vec()))
            }
            _ => Err(Errno::AFNOSUPPORT),
        }
    }

    /// A name that came from `getsockname` has the tag already.
    fn abstract_name(&self, name: &[u8]) -> Result<Address> {
        let name = name.strip_prefix(&self.tag[..]).unwrap_or(name);
        SocketAddrUnix::new_abstract_name(&[&self.tag, name].concat()).map(Address::Abstract)
    }

    /// Forgets the sockets that no sandboxed process holds any more.
    fn sweep(&mut self) {
        let descriptors = |(pid, _): (i32, _)| {
            numbered_entries(&format!("/proc/{pid}/fd"))
                .into_iter()
                .flatten()
                .map(move |fd| (pid, fd))
        };
        let inodes =
            Census::default().take().into_iter().flat_map(descriptors).filter_map(|(pid, fd)| {
                std::fs::read_link(format!("/proc/{pid}/fd/{fd}"))
                    .ok()?
                    .to_str()?
                    .strip_prefix("socket:[")?
                    .strip_suffix(']')?
                    .parse()
                    .ok()
            });
        let held: HashSet<u64> = inodes.collect();
        self.fresh.retain(|inode, _| held.contains(inode));
        self.listening.retain(|inode, _| held.contains(inode));
        self.sweep_at = self.fresh.len() + self.listening.len() + SWEEP_AT;
    }
}

/// The address if it is loopback, with "every interface" taken to mean that.
fn on_loopback(mut address: SocketAddr) -> Option<SocketAddr> {
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(ip) if ip.is_unspecified() => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address.ip().to_canonical().is_loopback().then_some(address)
}

fn is_listening(inode: u64, address: SocketAddr) -> bool {
    const LISTEN: &str = "0A";
    let inode = inode.to_string();
    let tables = if address.is_ipv4() { ["tcp", "tcp6"] } else { ["tcp6", "tcp"] };
    tables
        .into_iter()
        .filter_map(|table| std::fs::File::open(format!("/proc/net/{table}")).ok())
        .any(|table| {
            let rows =
                std::io::BufReader::new(table).lines().map_while(std::io::Result::ok).skip(1);
            let fields =
                rows.map(|row| row.split_ascii_whitespace().map(str::to_owned).collect::<Vec<_>>());
            // Listeners come first, and the rest of the table is long on a busy host.
            fields
                .take_while(|fields| fields.get(3).is_some_and(|state| state == LISTEN))
                .any(|fields| fields.get(9) == Some(&inode))
        })
}
