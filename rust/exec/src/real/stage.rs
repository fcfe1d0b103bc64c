//! What a kept dataset was made from. It is all known from the rehearsal, so a model may be told of it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use heartwood_project::private::read_versioned;
use heartwood_project::{Dataset, Project, Register, write_private};
use heartwood_protocol::data::{KeptStage, Run};
use heartwood_protocol::provenance::Fingerprint;
use heartwood_protocol::{Digest, JobName, Result, wire};
use serde::{Deserialize, Serialize};

use crate::trace::fingerprint;

const MOST_FILES: usize = 1000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Origin {
    version: u32,
    /// The digest of the run's id.
    pub run: Digest,
    pub job: Option<JobName>,
    command: String,
    files: Vec<Fingerprint>,
    /// Each name, with what tells whether it is still the same.
    datasets: Vec<(String, Option<Digest>)>,
}

impl Origin {
    pub(crate) fn new(
        project: &Project,
        run: &Run,
        files: &BTreeSet<String>,
        datasets: &[&Dataset],
    ) -> Self {
        let files = files.iter().filter_map(|path| fingerprint::glance(project.root(), path));
        let mut files = Vec::from_iter(files.take(MOST_FILES));
        fingerprint::add_digests(project.root(), files.iter_mut());
        Self {
            version: 1,
            run: Digest::of(&run.id),
            job: run.job.clone(),
            command: run.command.clone(),
            files,
            datasets: datasets.iter().map(|it| (it.name.clone(), look(project, it))).collect(),
        }
    }

    pub(super) fn of(project: &Project, dataset: &Dataset) -> Option<Self> {
        dataset.secret().and_then(|_| read_versioned(&file(project, dataset)).ok()?)
    }

    pub(crate) fn save(&self, project: &Project, dataset: &Dataset) -> Result<()> {
        write_private(&file(project, dataset), &wire::line(self))
    }
}

/// The code, files and datasets behind a kept dataset that have changed since. With any, it is stale.
pub fn changed(project: &Project, register: &Register, dataset: &Dataset) -> Vec<String> {
    let origin = Origin::of(project, dataset).filter(|_| !dataset.is_withheld(register));
    let Some(Origin { files, datasets, .. }) = origin else {
        return Vec::from_iter(dataset.secret().map(|_| "what the model may read".to_owned()));
    };
    let files = files.into_iter().filter(|then| !fingerprint::is_current(project.root(), then));
    let has_changed = |(name, then): &(String, Option<Digest>)| {
        let now = register.datasets.iter().find(|it| it.name == *name && it.id != dataset.id);
        now.is_none_or(|now| {
            look(project, now) != *then || !changed(project, register, now).is_empty()
        })
    };
    let datasets =
        datasets.into_iter().filter(has_changed).map(|(name, _)| format!("the dataset {name}"));
    files.map(|file| file.path).chain(datasets).collect()
}

/// For the researcher. `None` unless a run kept it.
pub fn stage(project: &Project, register: &Register, dataset: &Dataset) -> Option<KeptStage> {
    let origin = dataset.secret().map(|_| Origin::of(project, dataset))?;
    let (command, inputs) = origin.map(|it| (it.command, it.datasets)).unwrap_or_default();
    Some(KeptStage {
        command,
        is_query: dataset.result.is_some(),
        inputs: inputs.into_iter().map(|(name, _)| name).collect(),
        changed: changed(project, register, dataset),
        has_real_files: project.real_files(dataset).exists(),
        has_earlier: heartwood_data::kept::earlier(project, dataset).is_some(),
    })
}

/// A kept one gets a new secret each time that it is made, however its real run goes.
fn look(project: &Project, dataset: &Dataset) -> Option<Digest> {
    dataset.secret().map(Digest::of).or_else(|| heartwood_data::look(project, dataset))
}

fn file(project: &Project, dataset: &Dataset) -> PathBuf {
    project.dataset_folder(&dataset.id).join(heartwood_data::kept::ORIGIN)
}
