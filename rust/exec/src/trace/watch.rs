//! Learning which files an action opens: from its supervisor, or else with inotify.
//!
//! inotify does not say who opened a file, so whatever else this host does in the project meanwhile is
//! counted too.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io::{self, PipeReader, PipeWriter};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use heartwood_project::Project;
use heartwood_protocol::data::DataAccess;
use heartwood_protocol::provenance::Trace;
use heartwood_protocol::{ChangeKind, STATE_DIR, SandboxTier};
use heartwood_sandbox::{Access, Footprint, Method};
use heartwood_undo::Changed;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use tokio::sync::oneshot;

use super::seen::{MAX_ENTRIES, Seen, is_ignored, source_of_bytecode};
use super::{environment, fingerprint};
use crate::launch::confinement::{Confinement, Exited};

/// Older kernels give a user 8,192 watches in all.
const MAX_FOLDERS: usize = 1500;
/// Between two reads of the queue, in which the kernel merges repeated events.
const REST: Duration = Duration::from_millis(2);

pub struct Watch {
    root: PathBuf,
    data: DataAccess,
    variables: BTreeMap<String, String>,
    /// Closing the first has the second answered. `None` if the project is not watched.
    thread: Option<(PipeWriter, oneshot::Receiver<Seen>)>,
    seen: Option<Seen>,
}

struct Listener {
    queue: OwnedFd,
    root: PathBuf,
    folders: HashMap<i32, PathBuf>,
    seen: Seen,
}

impl Watch {
    /// For a job in the project itself, whose footprint is given to [`Self::end`].
    pub fn of_job(confinement: &Confinement, method: Method) -> Self {
        if method.has_supervisor() { Self::idle(confinement) } else { Self::start(confinement) }
    }

    fn idle(confinement: &Confinement) -> Self {
        let (root, variables) = (confinement.policy.project(), confinement.variables().clone());
        Self { root: root.to_owned(), data: confinement.data, variables, thread: None, seen: None }
    }

    /// Watches what the sandbox shows of the project, its inputs and its data.
    pub fn start(confinement: &Confinement) -> Self {
        let listen = || {
            let mut listener = Listener::new(confinement)?;
            let ((stopped, stop), (sender, seen)) = (io::pipe()?, oneshot::channel());
            // Closing the queue takes the kernel many milliseconds, so that comes after the answer.
            std::thread::Builder::new()
                .name("watch".into())
                .spawn(move || drop(sender.send(listener.listen(&stopped))))?;
            io::Result::Ok((stop, seen))
        };
        Self { thread: listen().ok(), ..Self::idle(confinement) }
    }

    /// `None` if nothing was written. `command` is `None` for a notebook.
    pub async fn finish(
        self,
        Changed { changes, replaced }: &Changed,
        programs: &BTreeSet<PathBuf>,
        sandbox: SandboxTier,
        command: Option<&str>,
    ) -> Option<Trace> {
        let Self { root, data, variables, .. } = &self;
        let (root, data, variables) = (root.clone(), *data, variables.clone());
        let mut seen = self.stop().await;
        for change in
            changes.iter().filter(|change| change.kind != ChangeKind::Removed && seen.is_partial)
        {
            seen.written.insert(change.path.clone());
        }
        if seen.written.is_empty() && seen.folders.is_empty() {
            return None;
        }
        let has_r = command.is_none_or(environment::names_r)
            || seen.read.keys().any(|path| environment::names_r(path));
        let programs = programs.clone();
        seen.replaced = replaced.iter().map(|file| (file.path.clone(), file.clone())).collect();
        let work = move || {
            let mut trace = seen.settle(&root, data);
            trace.environment = Some(environment::describe(&variables, sandbox, &programs, has_r));
            Some(trace).filter(|trace| !trace.written.is_empty())
        };
        tokio::task::spawn_blocking(work).await.ok()?
    }

    /// For a run on the real data, which worked in a copy of `project`.
    pub(crate) async fn finish_reading(
        mut self,
        project: &Project,
        ran: &Exited,
        sandbox: SandboxTier,
    ) -> Trace {
        let (root, data) = (project.root(), self.data);
        let in_project = |footprint: &Footprint| {
            let named = footprint.read.iter().map(|(path, look)| {
                (Path::new(path).strip_prefix(root).unwrap_or(path.as_ref()), *look)
            });
            // Its own folders and the kept datasets have secret names there.
            let read = named.filter(|(path, _)| !path.starts_with(STATE_DIR));
            let read = read.map(|(path, look)| (path.display().to_string(), look)).collect();
            Footprint { read, ..Footprint::default() }
        };
        root.clone_into(&mut self.root);
        self.end(ran.footprint.as_ref().map(in_project).as_ref()).await;
        let environment =
            Some(environment::describe(&self.variables, sandbox, &ran.programs, true));
        let seen = Seen {
            written: BTreeSet::new(),
            folders: BTreeSet::new(),
            is_secret: true,
            ..self.stop().await
        };
        Trace { environment, ..seen.settle(root, data) }
    }

    /// The files of the project that were read and not written.
    pub async fn names_read(self) -> Vec<String> {
        let Seen { read, written, .. } = self.stop().await;
        read.into_keys().filter(|path| !written.contains(path) && !path.starts_with('/')).collect()
    }

    /// What is opened after this is not the action's doing.
    pub async fn end(&mut self, footprint: Option<&Footprint>) {
        if let Some((stop, seen)) = self.thread.take() {
            drop(stop);
            self.seen = seen.await.ok();
        }
        if let Some(footprint) = footprint {
            self.seen = Some(Seen::of(&self.root, footprint));
        }
    }

    async fn stop(mut self) -> Seen {
        self.end(None).await;
        self.seen.unwrap_or_else(|| Seen { is_partial: true, ..Seen::default() })
    }
}

impl Listener {
    fn new(confinement: &Confinement) -> io::Result<Self> {
        let (policy, terms) = (&confinement.policy, &confinement.terms);
        let root = policy.project().to_owned();
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let datasets = terms.register.paths();
        let outside = terms
            .inputs()
            .chain(datasets)
            .filter(|path| path.is_absolute() && !path.starts_with(&root));
        let mut waiting: VecDeque<_> =
            [root.as_path()].into_iter().chain(outside).map(Path::to_owned).collect();
        let (mut listener, mut entries) =
            (Self { queue, root, folders: HashMap::new(), seen: Seen::default() }, 0);
        let events = WatchFlags::CLOSE | WatchFlags::MODIFY | WatchFlags::CREATE | WatchFlags::MOVE;
        while let Some(folder) = waiting.pop_front() {
            if policy.access(&folder) == Access::Hidden {
                continue;
            }
            let watch =
                inotify::add_watch(&listener.queue, &folder, events | WatchFlags::DONT_FOLLOW);
            let Some(watch) = watch.ok().filter(|_| listener.folders.len() < MAX_FOLDERS) else {
                listener.seen.is_partial = true;
                break;
            };
            for entry in std::fs::read_dir(&folder)
                .into_iter()
                .flatten()
                .flatten()
                .take(MAX_ENTRIES - entries)
            {
                entries += 1;
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !is_ignored(&entry.path()) {
                    waiting.push_back(entry.path());
                }
            }
            listener.seen.is_partial |= entries == MAX_ENTRIES;
            listener.folders.insert(watch, folder);
        }
        Ok(listener)
    }

    fn listen(&mut self, stopped: &PipeReader) -> Seen {
        let rest = Timespec::try_from(REST).ok();
        loop {
            let mut ready =
                [PollFd::new(stopped, PollFlags::IN), PollFd::new(&self.queue, PollFlags::IN)];
            let _ = rustix::event::poll(&mut ready, None);
            let is_over =
                rustix::event::poll(&mut ready[..1], rest.as_ref()).is_ok_and(|ready| ready > 0);
            self.drain();
            if is_over {
                self.seen.look_inside(&self.root);
                return std::mem::take(&mut self.seen);
            }
        }
    }

    fn drain(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(&self.queue, &mut buffer);
        while let Ok(event) = events.next() {
            self.seen.is_partial |= event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            let Some(watched) = self.folders.get(&event.wd()) else { continue };
            // An input can be one file, whose events have no name.
            let file = match event.file_name().map(|name| name.to_str()) {
                Some(Ok(name)) => watched.join(name),
                Some(Err(_)) => continue,
                None => watched.clone(),
            };
            self.seen.note(&self.root, &file, event.events());
        }
    }
}

impl Seen {
    fn note(&mut self, root: &Path, file: &Path, events: ReadFlags) {
        let is_write =
            events.intersects(ReadFlags::MODIFY | ReadFlags::CREATE | ReadFlags::MOVED_TO);
        let source = source_of_bytecode(file);
        let file = source.as_deref().unwrap_or(file);
        let Some(path) = file.strip_prefix(root).unwrap_or(file).to_str() else { return };
        if self.read.len() + self.written.len() + self.folders.len() >= MAX_ENTRIES {
            self.is_partial = true;
        } else if events.contains(ReadFlags::ISDIR) {
            self.folders.extend((is_write && file.starts_with(root)).then(|| path.to_owned()));
        } else if is_write && source.is_none() {
            self.written.extend(file.starts_with(root).then(|| path.to_owned()));
        } else if !self.written.contains(path) && !self.read.contains_key(path) {
            let found = fingerprint::glance(root, path);
            // Bytecode can outlast its source.
            let found = found.or_else(|| source.is_none().then(|| fingerprint::unknown(path)));
            self.read.extend(found.map(|found| (path.to_owned(), found)));
        }
    }
}
