//! From a file back to the step that wrote its bytes, and to those that made what that one read.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use heartwood_project::files::ProjectPath;
use heartwood_project::{Project, ReleaseHistory};
use heartwood_protocol::provenance::{Fingerprint, Provenance, Step, Used};
use heartwood_protocol::{Actor, Code, Result};

use super::again::Earlier;
use super::records::{self, Recorded};
use crate::action::notebook;
use crate::real::scripts::is_code;
use crate::trace::fingerprint::{self, are_same, is_current};

const MAX_STEPS: usize = 100;

pub(super) struct Lineage {
    /// As the last step left it.
    pub file: Fingerprint,
    /// Where it is now.
    pub path: String,
    pub steps: Vec<Recorded>,
    /// What the steps read and none of them made, each with whether it is still the same.
    pub sources: Vec<Used>,
    /// For a release, its steps as runs on the real data.
    pub stages: Vec<Earlier>,
    released_by: Option<Actor>,
    pub release: Option<heartwood_protocol::Grounds>,
}

pub fn why(project: &Project, path: &str) -> Result<Provenance> {
    let (root, lineage) = (project.root(), Lineage::of(project, path)?);
    let shown = |recorded: &Recorded| {
        let (code, inputs) = used(root, recorded).partition(|used| is_code(&used.path));
        let trace = &recorded.trace;
        let (incomplete, controlled_data, environment) =
            (trace.is_partial, trace.data, trace.environment.clone());
        Step { code, inputs, incomplete, controlled_data, environment, ..recorded.step.clone() }
    };
    Ok(Provenance {
        file: standing(root, &Fingerprint { path: lineage.path.clone(), ..lineage.file.clone() }),
        moved_from: Some(lineage.file.path.clone()).filter(|then| *then != lineage.path),
        steps: lineage.steps.iter().map(shown).collect(),
        not_reproducible: lineage.obstacle(root).map(str::to_owned),
        other_versions: ReleaseHistory::of(project)?.others(
            project,
            &lineage.path,
            lineage.file.sha256.as_ref(),
        ),
        released_by: lineage.released_by,
        release: lineage.release,
    })
}

/// The code that a run on the real data read, by its paths. Fails if any has changed since.
pub fn code_of_run(project: &Project, run: &str) -> Result<Vec<(String, Vec<u8>)>> {
    let (wanted, mut read) = (heartwood_protocol::Digest::of(run), Vec::new());
    heartwood_project::Store::project(project).events(|stamped| match stamped.event {
        heartwood_protocol::ProjectEvent::DataRunTraced { run, trace } if run == wanted => {
            read = trace.read
        }
        _ => {}
    })?;
    let code = read.into_iter().filter(|file| is_code(&file.path) && !file.path.starts_with('/'));
    let content = |Fingerprint { path, sha256, .. }| {
        let now =
            ProjectPath::resolve(project.root(), &path).and_then(|file| file.read()).ok().flatten();
        let same = now.filter(|now| Some(heartwood_protocol::Digest::of(now)) == sha256);
        same.map(|content| (path.clone(), content)).ok_or_else(|| {
            Code::OutputChanged.says(
                format!("`{path}` has changed since the run, so a second checker cannot be shown the code that ran"),
                "run the code again",
            )
        })
    };
    code.map(content).collect()
}

impl Lineage {
    pub(super) fn of(project: &Project, path: &str) -> Result<Self> {
        let root = project.root();
        let file = ProjectPath::resolve(root, path)?;
        let (path, mut all) = (file.as_str(), records::actions(project)?);
        let mut now = fingerprint::glance(root, path);
        fingerprint::add_digests(root, now.iter_mut());

        let now_is_gone = now.is_none();
        let sha256 = now.as_ref().and_then(|now| now.sha256.as_ref());
        let released =
            sha256.map(|sha256| records::release(project, &all, sha256)).transpose()?.flatten();
        let writers = Writers::of(root, &all);
        let exact = now.as_ref().and_then(|now| writers.of_bytes(now, all.len()));
        let moved =
            now.as_ref().filter(|_| exact.is_none()).and_then(|now| writers.before_move(now));
        // A table from the stand-in can equal the real one, and a release is then the better account.
        let is_released =
            path.starts_with(heartwood_protocol::data::RELEASED_FOLDER) || exact.is_none();
        if let Some((release, file)) = released.zip(now).filter(|_| is_released) {
            let (stages, steps): (_, Vec<Recorded>) = release.stages.into_iter().unzip();
            let read = steps.iter().flat_map(|recorded| &recorded.trace.read);
            return Ok(Self {
                file,
                path: path.to_owned(),
                sources: read.map(|file| standing(root, file)).collect(),
                steps,
                stages,
                released_by: Some(release.actor),
                release: release.grounds,
            });
        }
        let (last, made) = exact
            .or(moved)
            .or_else(|| writers.standing(path, all.len()))
            .or_else(|| writers.last(path, all.len(), |_| now_is_gone))
            .ok_or_else(|| {
                let (message, hint) = match file.open_file() {
                    Ok(_) => (
                        format!("no recorded action wrote `{path}`"),
                        "it may be your own, or from a session that was deleted",
                    ),
                    Err(_) if file.is_folder() => {
                        (format!("`{path}` is a folder"), "name a file in it")
                    }
                    Err(_) => (
                        format!("there is no file `{path}`, and no recorded action wrote one"),
                        "check its name",
                    ),
                };
                Code::NoProvenance.says(message, hint)
            })?;

        let (left, mut sources, mut contested) = (made.clone(), Vec::new(), Vec::new());
        let mut undone = Vec::new();
        let (mut needed, mut waiting) = (BTreeSet::new(), vec![(last, made)]);
        while let Some((at, made)) = waiting.pop() {
            contested.extend((writers.witnesses(made).count() > 1).then_some(at));
            undone.extend(writers.is_undone((at, made)).then_some(at));
            // Adding to a file does not show as reading it.
            let begun = writers.standing(&made.path, at).filter(|(maker, then)| {
                writers.can_run_again[*maker]
                    && then.bytes < made.bytes
                    && BTreeSet::from([&made.path, path])
                        .iter()
                        .any(|now| fingerprint::has_grown_from(root, now, then))
            });
            waiting.extend(begun.filter(|_| needed.len() < MAX_STEPS));
            if !needed.insert(at) {
                continue;
            }
            sources.extend(cells(root, &all[at]));
            for read in &all[at].trace.read {
                match writers.maker(read, at).filter(|_| needed.len() < MAX_STEPS) {
                    Some(maker) => waiting.push(maker),
                    None => sources.push(standing(root, read)),
                }
            }
        }
        undone.into_iter().for_each(|at| all[at].step.undone = true);
        contested.into_iter().for_each(|at| all[at].step.concurrent = true);
        let mut places = 0..;
        all.retain(|_| places.next().is_some_and(|at| needed.contains(&at)));
        let path = path.to_owned();
        Ok(Self {
            file: left,
            path,
            steps: all,
            sources,
            stages: Vec::new(),
            released_by: None,
            release: None,
        })
    }

    /// Why there is nothing to run again, or nothing to compare with.
    pub(super) fn obstacle(&self, root: &Path) -> Option<&'static str> {
        if self.released_by.is_some() {
            None
        } else if !self.steps.iter().any(Recorded::runs_code) {
            Some("the agent wrote it directly, so there is no code to run again")
        } else if self.sources.iter().any(|source| source.replaced) {
            Some("its step changed or removed a file that it read, and no step can make that again")
        } else if self.file.sha256.is_none()
            && self.path == self.file.path
            && !is_current(root, &self.file)
        {
            Some("it was too large to take a digest of, and has changed since")
        } else {
            None
        }
    }
}

struct Writers<'a> {
    root: &'a Path,
    all: &'a [Recorded],
    /// For each path, the places of the steps that wrote it, and what they left.
    by_path: HashMap<&'a str, Vec<Writer<'a>>>,
    /// For each step: it ran code, and whatever it used up can be made again.
    can_run_again: Vec<bool>,
}

type Writer<'a> = (usize, &'a Fingerprint);

impl<'a> Writers<'a> {
    fn of(root: &'a Path, all: &'a [Recorded]) -> Self {
        let mut writers = Self { root, all, by_path: HashMap::new(), can_run_again: Vec::new() };
        for (at, recorded) in all.iter().enumerate() {
            let mut used_up = recorded.trace.read.iter().filter(|read| read.modified.is_none());
            let can_run_again =
                recorded.runs_code() && used_up.all(|read| writers.maker(read, at).is_some());
            writers.can_run_again.push(can_run_again);
            for file in &recorded.trace.written {
                writers.by_path.entry(&file.path).or_default().push((at, file));
            }
        }
        writers
    }

    /// The step that made what another read, if it can make that again.
    fn maker(&self, read: &Fingerprint, before: usize) -> Option<Writer<'a>> {
        let maker = match read.modified.is_none() && read.sha256.is_none() {
            true => self.standing(&read.path, before),
            false => self.of_bytes(read, before),
        };
        maker.filter(|(maker, _)| self.can_run_again[*maker])
    }

    /// The last step to have written the file, apart from those that were undone.
    fn standing(&self, path: &str, before: usize) -> Option<Writer<'a>> {
        self.last(path, before, |writer| !self.is_undone(writer))
    }

    /// The step whose bytes these are. One that was undone counts only if no other wrote them.
    fn of_bytes(&self, file: &Fingerprint, before: usize) -> Option<Writer<'a>> {
        let fits = |(_, then): Writer| are_same(then, file);
        self.last(&file.path, before, |writer| fits(writer) && !self.is_undone(writer))
            .or_else(|| self.last(&file.path, before, fits))
    }

    /// The step that wrote the file under a name that it no longer has.
    fn before_move(&self, now: &Fingerprint) -> Option<Writer<'a>> {
        // A copy can keep its original's time too.
        let is_copied = |(at, then): Writer| {
            is_current(self.root, then)
                || self.all[at].trace.read.iter().any(|it| it.path == now.path)
        };
        let writers = self.by_path.values().flatten().copied();
        writers
            .filter(|it| {
                fingerprint::is_moved(it.1, now) && !self.is_undone(*it) && !is_copied(*it)
            })
            .max_by_key(|(at, then)| (*at, &then.path))
    }

    fn is_undone(&self, (at, file): Writer) -> bool {
        self.all[at].undone.contains(&file.path)
    }

    /// Steps that overlap see each other's writes. Of those, one that names the file is taken.
    fn last(&self, path: &str, before: usize, fits: impl Fn(Writer) -> bool) -> Option<Writer<'a>> {
        let last =
            *self.by_path.get(path)?.iter().rfind(|writer| writer.0 < before && fits(**writer))?;
        let mut rivals: Vec<_> = self.witnesses(last.1).filter(|(at, _)| *at < before).collect();
        if rivals.len() > 1 {
            rivals.retain(|(at, _)| self.names(&self.all[*at], path));
        }
        rivals.pop().or(Some(last))
    }

    /// The steps that saw this very write.
    fn witnesses(&self, file: &'a Fingerprint) -> impl Iterator<Item = Writer<'a>> {
        let writers = self.by_path.get(file.path.as_str()).into_iter().flatten().copied();
        writers.filter(move |(_, other)| *other == file)
    }

    /// Whether the step edits the file, or its command or a script that this names has the file's name.
    fn names(&self, recorded: &Recorded, path: &str) -> bool {
        let (name, command) = (name(path), recorded.step.command.as_deref().unwrap_or_default());
        let scripts = recorded
            .trace
            .read
            .iter()
            .filter(|read| is_code(&read.path) && command.contains(self::name(&read.path)));
        let text = |script: &Fingerprint| {
            ProjectPath::resolve(self.root, &script.path).ok()?.excerpt(1 << 20).ok()
        };
        recorded.basis.as_ref().is_some_and(|basis| basis.path == path)
            || command.contains(name)
            || scripts.filter_map(text).any(|script| script.text.contains(name))
    }
}

fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn used<'a>(root: &'a Path, recorded: &'a Recorded) -> impl Iterator<Item = Used> + 'a {
    cells(root, recorded)
        .into_iter()
        .chain(recorded.trace.read.iter().map(|read| standing(root, read)))
}

/// A notebook that ran is known by its cells, since the run itself changes the rest.
fn cells(root: &Path, recorded: &Recorded) -> Option<Used> {
    let basis = recorded.basis.as_ref().filter(|_| recorded.runs_code())?;
    let now = ProjectPath::resolve(root, &basis.path).and_then(|file| file.read()).ok().flatten();
    let changed_since = notebook::gist(now.as_deref()) != basis.cells;
    Some(Used {
        path: basis.path.clone(),
        sha256: basis.cells.clone(),
        changed_since,
        replaced: false,
    })
}

fn standing(root: &Path, then: &Fingerprint) -> Used {
    Used {
        path: then.path.clone(),
        sha256: then.sha256.clone().filter(|_| then.modified.is_some()),
        changed_since: then.modified.is_some() && !is_current(root, then),
        replaced: then.modified.is_none(),
    }
}
