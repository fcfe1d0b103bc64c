//! The life of the service process, from claiming the project to giving it up.

use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use heartwood_exec::launch::tier;
use heartwood_exec::{ProjectLog, ServiceState};
use heartwood_project::{Host, Lease, Project, Store, write_private};
use heartwood_protocol::wire::{self, Address, Startup};
use heartwood_protocol::{
    Code, Digest, Handover, ProjectEvent, Result, SandboxReport, VERSION, random_hex,
};
use heartwood_sandbox::process;
use tokio::net::UnixListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::local::Local;
use crate::service::Service;
use crate::threads::cannot_start;
use crate::{actor, connection, log, notify};

/// How often the service looks whether it is idle, and whether it still holds the project.
const TICK: Duration = Duration::from_millis(500);

/// How long clients get to read the last of what they were sent.
const FAREWELL: Duration = Duration::from_secs(1);

pub fn service_main(take_over: bool) -> ExitCode {
    process::name_self();
    let runtime = process::hide_memory()
        .and_then(|()| process::detach())
        .and_then(|()| tokio::runtime::Builder::new_current_thread().enable_all().build());
    let served = runtime
        .map_err(cannot_start)
        .and_then(|runtime| tokio::task::LocalSet::new().block_on(&runtime, serve(take_over)));
    match served {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            announce(&Startup::Failed { error });
            ExitCode::FAILURE
        }
    }
}

/// Fails only before it has announced itself.
async fn serve(take_over: bool) -> Result<()> {
    let project = Project::here()?;
    let confirmation = project.confirmation()?;
    project.ensure_layout()?;
    if take_over {
        // Displace nobody if that could not be recorded.
        match Store::project(&project).records(|_| Ok(())) {
            Err(error) if error.code != Code::OtherHost => return Err(error),
            _ => {}
        }
    }
    let profile = Handover::from_environment(std::env::vars_os()).profile;
    let wanted = tier::wanted_tier(&profile)?;
    let terminate = signal(SignalKind::terminate()).map_err(cannot_start)?;

    // An abstract socket has no limit on the project's path, needs nothing of its file system and
    // vanishes with us. It also has no mode, so `connection` checks every caller's identity.
    let address = Address {
        socket: format!("heartwood-{}", random_hex(16)),
        token: random_hex(32),
        version: VERSION.to_owned(),
        profile,
        root: Digest::of_path(project.root()),
    };
    let listener = listen(&address.socket).map_err(cannot_start)?;
    let host = Host::this();
    let Some(lease) = Lease::claim(&project, &host, &address.socket, take_over)? else {
        announce(&Startup::AlreadyRunning);
        return Ok(());
    };
    log::begin(&project);
    let address_file = project.state().join(wire::ADDRESS_FILE);
    let lease = Arc::new(lease);
    let start = async {
        let local = Local::new(ProjectLog::new(project.clone(), Arc::clone(&lease)));
        let ((notices, undelivered), project_log) =
            (std::sync::mpsc::channel(), Arc::clone(&local.project_log));
        let notifier = std::thread::Builder::new().name("notify".into());
        notifier
            .spawn(move || notify::deliver_all(&project_log, undelivered))
            .map_err(cannot_start)?;
        let sandbox = ServiceState::start(
            Arc::clone(&local.project_log),
            Arc::clone(&lease),
            wanted,
            Arc::new(local.clone()),
            notices,
        )
        .await;
        record_arrival(
            &project,
            &lease,
            confirmation,
            host,
            sandbox.as_ref().ok().map(|shared| shared.sandbox.report.clone()),
        )?;
        let service = Service::new(sandbox?, local, address.token.clone(), address.profile.clone());
        write_private(&address_file, &wire::line(&address)).map(|()| Rc::new(service))
    };
    let started = start.await;
    if let Ok(service) = &started {
        log::note(&format!(
            "started, version {VERSION}, sandbox {}",
            service.shared.sandbox.report.tier.name()
        ));
        announce(&Startup::Ready);
        tokio::task::spawn_local(Rc::clone(service).follow_jobs());
        let why = accept(service, &listener, terminate).await;
        log::note(&format!("ending: {why}"));
        service.close_sessions().await;
        service.local.close().await;
    }
    if lease.check().is_ok() {
        let _ = std::fs::remove_file(&address_file);
        let _ = lease.release();
    }
    drop(listener);
    let _ = tokio::time::timeout(FAREWELL, started?.clients_gone()).await;
    Ok(())
}

/// Records a takeover, the self-test, and the user's confirmation of the project if no service has
/// yet. A client confirms before there is a service, so this is the first chance.
fn record_arrival(
    project: &Project,
    lease: &Arc<Lease>,
    confirmation: String,
    host: Host,
    sandbox: Option<SandboxReport>,
) -> Result<()> {
    let mut is_recorded = false;
    let mut journal = Store::project(project).open(Arc::clone(lease), |stamped| {
        is_recorded |= matches!(stamped.event, ProjectEvent::Confirmed { confirmation: recorded, .. } if recorded == confirmation);
    })?;
    let actor = actor::parent;
    let taken = lease.displaced.clone().map(|from_host| ProjectEvent::TakenOver {
        from_host,
        to_host: host.name,
        actor: actor(),
    });
    let confirmed =
        (!is_recorded).then(|| ProjectEvent::Confirmed { confirmation, actor: actor() });
    let measured = sandbox.map(|report| ProjectEvent::SandboxMeasured { report });
    journal.commit(taken.into_iter().chain(confirmed).chain(measured).collect()).map(drop)
}

/// Takes clients until there is a reason to end, and returns it.
async fn accept(
    service: &Rc<Service>,
    listener: &UnixListener,
    mut terminate: Signal,
) -> &'static str {
    let mut tick = tokio::time::interval(TICK);
    loop {
        tokio::select! {
            biased;
            () = service.asked_to_leave() => return "asked to by a client",
            _ = terminate.recv() => return "terminated",
            _ = tick.tick() => {
                if service.shared.lease.check().is_err_and(|error| error.code == Code::TakenOver) {
                    return "the project was taken over, moved or deleted";
                } else if service.has_idled() {
                    return "idle";
                }
            }
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(tokio::task::spawn_local(connection::serve(Rc::clone(service), stream))),
                // Out of descriptors, most likely; some will be closed soon.
                Err(_) => tokio::time::sleep(TICK).await,
            },
        }
    }
}

fn listen(name: &str) -> io::Result<UnixListener> {
    let listener =
        std::os::unix::net::UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

fn announce(startup: &Startup) {
    let _ = io::stdout().write_all(&wire::line(startup));
}
