//! From a file back to the step that wrote its bytes, and to those that made what that one read.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use heartwood_project::Project;
use heartwood_project::files::ProjectPath;
use heartwood_protocol::provenance::{Fingerprint, Provenance, Step, Used};
use heartwood_protocol::{Actor, Code, Result};

use super::fingerprint::{self, are_same, is_current};
use super::records::{self, Recorded};
use crate::tools::notebook;

const MAX_STEPS: usize = 100;
const CODE: &str = "py r rmd qmd ipynb sh bash sql jl do sas stan wdl nf smk pl awk m c cpp";

pub(super) struct Lineage {
    /// As the last step left it.
    pub file: Fingerprint,
    pub steps: Vec<Recorded>,
    /// What the steps read and none of them made, each with whether it is still the same.
    pub sources: Vec<Used>,
    released_by: Option<Actor>,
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
        file: standing(root, &lineage.file),
        steps: lineage.steps.iter().map(shown).collect(),
        not_reproducible: lineage.obstacle(root).map(str::to_owned),
        released_by: lineage.released_by,
    })
}

impl Lineage {
    pub(super) fn of(project: &Project, path: &str) -> Result<Self> {
        let root = project.root();
        let file = ProjectPath::resolve(root, path)?;
        let (path, mut all) = (file.as_str(), records::actions(project)?);
        let mut now = fingerprint::glance(root, path);
        fingerprint::add_digests(root, now.iter_mut());

        let sha256 = now.as_ref().and_then(|now| now.sha256.as_ref());
        let released =
            sha256.map(|sha256| records::release(project, &all, sha256)).transpose()?.flatten();
        let writers = Writers::of(&all);
        let exact =
            now.as_ref().and_then(|now| writers.last(path, all.len(), |then| are_same(then, now)));
        // A table from the stand-in can equal the real one, and a release is then the better account.
        let is_released =
            path.starts_with(heartwood_protocol::data::RELEASED_FOLDER) || exact.is_none();
        if let Some(((run, actor), file)) = released.zip(now).filter(|_| is_released) {
            return Ok(Self {
                file,
                steps: vec![run],
                sources: Vec::new(),
                released_by: Some(actor),
            });
        }
        let (last, made) =
            exact.or_else(|| writers.last(path, all.len(), |_| true)).ok_or_else(|| {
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

        let (file, mut sources) = (made.clone(), Vec::new());
        let (mut needed, mut waiting) = (BTreeSet::from([last]), vec![last]);
        while let Some(at) = waiting.pop() {
            sources.extend(cells(root, &all[at]));
            for read in &all[at].trace.read {
                let maker = writers
                    .last(&read.path, at, |then| read.modified.is_none() || are_same(then, read));
                match maker.filter(|(maker, _)| all[*maker].runs_code() && needed.len() < MAX_STEPS)
                {
                    Some((maker, _)) => waiting.extend(needed.insert(maker).then_some(maker)),
                    None => sources.push(standing(root, read)),
                }
            }
        }
        let mut places = 0..;
        all.retain(|_| places.next().is_some_and(|at| needed.contains(&at)));
        Ok(Self { file, steps: all, sources, released_by: None })
    }

    /// Why there is nothing to run again, or nothing to compare with.
    pub(super) fn obstacle(&self, root: &Path) -> Option<&'static str> {
        if self.released_by.is_some() {
            Some("it came from a run on the real data, whose outputs go only to the quarantine")
        } else if !self.steps.iter().any(Recorded::runs_code) {
            Some("the agent wrote it directly, so there is no code to run again")
        } else if self.file.sha256.is_none() && !is_current(root, &self.file) {
            Some("it was too large to take a digest of, and has changed since")
        } else {
            None
        }
    }
}

/// For each path, the places of the steps that wrote it, and what they left.
struct Writers<'a>(HashMap<&'a str, Vec<(usize, &'a Fingerprint)>>);

impl<'a> Writers<'a> {
    fn of(all: &'a [Recorded]) -> Self {
        let mut writers = HashMap::<_, Vec<_>>::new();
        for (at, recorded) in all.iter().enumerate() {
            for file in &recorded.trace.written {
                writers.entry(file.path.as_str()).or_default().push((at, file));
            }
        }
        Self(writers)
    }

    /// The one that started last. A long job also sees what was written during it, by later steps.
    fn last(
        &self,
        path: &str,
        before: usize,
        fits: impl Fn(&Fingerprint) -> bool,
    ) -> Option<(usize, &'a Fingerprint)> {
        self.0.get(path)?.iter().rfind(|(at, file)| *at < before && fits(file)).copied()
    }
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
    Some(Used { path: basis.path.clone(), sha256: basis.cells.clone(), changed_since })
}

fn standing(root: &Path, then: &Fingerprint) -> Used {
    Used {
        path: then.path.clone(),
        sha256: then.sha256.clone(),
        changed_since: !is_current(root, then),
    }
}

fn is_code(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
    let is_listed =
        |(_, extension): (&str, &str)| CODE.split(' ').any(|listed| listed == extension);
    name.rsplit_once('.').is_some_and(is_listed)
        || ["makefile", "snakefile"].contains(&name.as_str())
}
