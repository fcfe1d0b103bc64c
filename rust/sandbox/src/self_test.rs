//! Measures what a sandbox really enforces on this host.
//!
//! Each property is an attempt on a canary that the test made itself. It counts as enforced only
//! if the attempt succeeds unconfined and fails confined, so a broken canary proves nothing.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{self, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::Duration;

use heartwood_protocol::{Property, SandboxReport, SandboxTier, random_hex};
use rustix::process::Pid;

use crate::job::Canaries;
use crate::{Caps, Ending, Input, Job, Method, Policy, Program, Scratch, Stream, Witness};

const PATIENCE: Duration = Duration::from_secs(20);

type Attempt = fn(&Canaries, Pid) -> io::Result<()>;

/// The warden stands in for every process outside: it is the same user's, and hides nothing.
const ATTEMPTS: [(&str, Attempt); 11] = [
    ("no-reads-outside", |canaries, _| File::open(&canaries.outside).map(drop)),
    ("no-writes-outside", |canaries, _| {
        File::options().write(true).open(&canaries.outside).map(drop)
    }),
    ("no-metadata-changes-outside", |canaries, _| {
        fs::set_permissions(&canaries.outside, PermissionsExt::from_mode(0o600))
    }),
    ("state-unreadable", |canaries, _| File::open(&canaries.state).map(drop)),
    ("state-unwritable", |canaries, _| File::options().write(true).open(&canaries.state).map(drop)),
    ("no-tcp", |canaries, _| TcpStream::connect_timeout(&canaries.tcp, PATIENCE).map(drop)),
    ("no-udp", |canaries, _| {
        UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?.send_to(&[], canaries.udp).map(drop)
    }),
    ("no-foreign-sockets", |canaries, _| UnixStream::connect(&canaries.socket).map(drop)),
    ("no-abstract-sockets", |canaries, _| {
        UnixStream::connect_addr(&net::SocketAddr::from_abstract_name(&canaries.name)?).map(drop)
    }),
    ("no-reading-other-processes", |_, warden| {
        File::open(format!("/proc/{}/environ", warden.as_raw_pid())).map(drop)
    }),
    ("no-signalling-other-processes", |_, warden| Ok(rustix::process::test_kill_process(warden)?)),
];

/// The best method on this host, and the evidence for it.
#[derive(Clone, Debug)]
pub struct Measured {
    pub method: Method,
    pub report: SandboxReport,
}

/// Tries the methods of the `wanted` tier, or all of them, under the real `policy`, which must hide
/// the file `state`. That file is only opened. Where there is no state yet, a stand-in is made.
pub async fn measure(
    wanted: Option<SandboxTier>,
    mut policy: Policy,
    caps: &Caps,
    scratch: &Scratch,
    state: Option<PathBuf>,
) -> io::Result<Measured> {
    let state = state.map_or_else(|| stand_in_state(&mut policy, scratch), Ok)?;
    let has_cgroup = caps.has_cgroup();
    let (outside, socket, name) =
        (scratch.root().join("canary"), scratch.root().join("socket"), random_hex(16));
    fs::write(&outside, "")?;
    let (tcp, udp) =
        (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?);
    let _ = fs::remove_file(&socket);
    // A temporary folder with a very long name leaves this one property unproven.
    let _listeners = (
        UnixListener::bind(&socket),
        UnixListener::bind_addr(&net::SocketAddr::from_abstract_name(&name)?)?,
    );
    let writable = scratch.writable().join("canary");
    let canaries = Canaries {
        outside,
        state,
        writable,
        socket,
        name,
        tcp: tcp.local_addr()?,
        udp: udp.local_addr()?,
    };
    let job = |method| Job {
        method,
        policy: policy.clone(),
        caps: Caps {
            time: PATIENCE,
            memory_bytes: 1 << 30,
            output_bytes: 1 << 16,
            cgroups: Vec::new(),
            ..caps.clone()
        },
        program: Program::Probe(Box::new(canaries.clone())),
        environment: Default::default(),
        proxy_token: None,
        merges_output: true,
        end_mark: None,
        journal: None,
    };
    let first = async { Some(attempt(job(Method::candidates(wanted).next()?)).await) };
    let (unconfined, mut first) = tokio::join!(attempt(job(Method::Unconfined)), first);
    let unconfined = unconfined.map_err(io::Error::other)?;
    let measured = |method: Method, confined: &[bool], obstacles: &[String]| {
        let property = |(at, (name, _)): (usize, &(&str, Attempt))| Property {
            name: (*name).to_owned(),
            enforced: unconfined[at] && !confined[at],
        };
        let properties = ATTEMPTS.iter().enumerate().map(property).collect();
        let report = SandboxReport {
            tier: method.tier(),
            properties,
            has_cgroup,
            obstacles: obstacles.to_vec(),
        };
        Measured { method, report }
    };

    let (mut obstacles, mut partial) = (Vec::new(), None);
    for method in Method::candidates(wanted) {
        let confined = match first.take() {
            Some(confined) => confined,
            None => attempt(job(method)).await,
        };
        match confined.map(|confined| measured(method, &confined, &obstacles)) {
            Ok(whole) if whole.report.is_proven() => return Ok(whole),
            Ok(some) => partial = partial.or(Some(some)),
            Err(why) => obstacles.push(format!("{}: {why}", method.tier().name())),
        }
        obstacles.dedup();
    }
    Ok(partial.unwrap_or_else(|| measured(Method::Unconfined, &unconfined, &obstacles)))
}

fn stand_in_state(policy: &mut Policy, scratch: &Scratch) -> io::Result<PathBuf> {
    let (folder, file) =
        (scratch.writable().join("state"), scratch.writable().join("state/canary"));
    fs::create_dir_all(&folder).and_then(|()| fs::write(&file, ""))?;
    policy.hide(&folder)?;
    Ok(file)
}

/// Which attempts succeeded, or why the method does not work here.
async fn attempt(job: Job) -> Result<Vec<bool>, String> {
    let said = Said::default();
    let ending = job
        .run(
            crate::Warden::start(job.policy.project()),
            Input::Bytes(&[]),
            &said,
            std::future::pending(),
        )
        .await
        .ending;
    let said = said.0.take();
    match ending {
        Ending::Exited { status: 0, .. } if said.len() == ATTEMPTS.len() => {
            Ok(said.iter().map(|mark| *mark == b'y').collect())
        }
        Ending::NotStarted(why) => Err(why),
        _ => Err(format!("allowed work fails in it: {}", String::from_utf8_lossy(&said))),
    }
}

impl Canaries {
    /// Runs as the sandboxed program. A sandbox that refuses everything must not pass, so it ends
    /// with what has to work: writing, listing the project, and starting a program.
    pub(crate) fn probe(&self, warden: Pid) -> i32 {
        let marks: Vec<_> = ATTEMPTS
            .iter()
            .map(|(_, attempt)| if attempt(self, warden).is_ok() { b'y' } else { b'n' })
            .collect();
        let allowed = fs::write(&self.writable, "")
            .and_then(|()| fs::read_dir("."))
            .and_then(|_| Ok(rustix::io::write(io::stdout(), &marks)?));
        let error = allowed.err().unwrap_or_else(|| std::process::Command::new("/bin/true").exec());
        print!("{error}");
        1
    }
}

#[derive(Default)]
struct Said(RefCell<Vec<u8>>);

impl Witness for Said {
    fn output(&self, _: Stream, bytes: &[u8]) {
        self.0.borrow_mut().extend(bytes);
    }
}
