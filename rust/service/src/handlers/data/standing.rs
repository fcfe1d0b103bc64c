//! How the project's data stands, and whether its model may read the real data.

use heartwood_data::Quarantine;
use heartwood_project::{Address, ReleaseHistory, shown_paths};
use heartwood_protocol::data::{Data, ListedDataset, NewDataset};
use heartwood_protocol::{Code, ProjectEvent, Result};

use crate::handlers::Work;

/// All of Us calls its tables the curated data repository.
const OFFERED_NAME: &str = "cdr";

impl Work {
    pub(super) fn list_data(&self) -> Result<Data> {
        let project = &self.shared.project;
        let (register, model) = (project.register()?, project.settings()?.model);
        let datasets = register.datasets.iter().map(|dataset| {
            let unchanged = project.references(dataset);
            let references = |are_unchanged: bool| {
                let files = dataset.references.iter().map(|reference| &*reference.file);
                let files = files.filter(|file| unchanged.contains(file) == are_unchanged);
                files.map(|file| file.display().to_string()).collect()
            };
            ListedDataset {
                name: dataset.name.clone(),
                path: dataset.place(),
                dialect: dataset.address().map(Address::dialect),
                files: heartwood_data::stand_in_files(project, dataset),
                has_own_stand_in: dataset.has_own_stand_in,
                references: [references(true), dataset.reference_tables().to_vec()].concat(),
                changed_references: references(false),
                is_out_of_date: heartwood_data::is_out_of_date(project, dataset),
                stage: heartwood_exec::real::stage::stage(project, &register, dataset),
            }
        });
        let mut runs = Quarantine(project).runs()?;
        for run in
            runs.iter_mut().filter(|run| run.ending.is_none() && !self.shared.is_under_way(run))
        {
            // It may have ended since it was read.
            *run = Quarantine(project).open(Some(&run.id)).map_or(run.clone(), |held| held.run);
            run.ending.get_or_insert_with(|| {
                "was cut short when Heartwood ended, and left nothing".to_owned()
            });
        }
        let (held, held_groups) = self.held()?;
        let own = self.caller.handover.login.get("WORKSPACE_CDR");
        let own = own.and_then(|it| Address::of_dataset(&format!("bigquery://{}", it.trim())).ok());
        let is_new = |own: &Address| {
            project.deployment().is_ok_and(|it| it.require_source(own).is_ok())
                && register
                    .datasets
                    .iter()
                    .all(|it| it.address() != Some(own) && it.name != OFFERED_NAME)
        };
        let offer = |own: Address| NewDataset {
            name: OFFERED_NAME.to_owned(),
            path: own.to_string(),
            ..NewDataset::default()
        };
        Ok(Data {
            offered_source: own.filter(is_new).map(offer),
            sees: project.model_sees(self.shared.sandbox.report.is_proven())?,
            held,
            held_groups,
            open: shown_paths(&register.opened),
            closed: shown_paths(&register.closed),
            may_open: project.require_may_open().is_ok(),
            withdrew: false,
            datasets: datasets.collect(),
            route: model
                .as_ref()
                .map(|model| project.route_standing(&register, model))
                .transpose()?,
            problem: model
                .and_then(|model| self.shared.clear_route(&model).err())
                .or_else(|| heartwood_data::require_stand_ins(project, &register.datasets).err()),
            controlled_since: register.sealed_at.clone(),
            rule: project.rule(None)?,
            missing_releases: ReleaseHistory::of(project)?
                .missing(project)
                .map(|(path, _)| path.to_owned())
                .collect(),
            is_rule_pinned: project.deployment()?.data.rule.is_some(),
            runs,
        })
    }

    /// Approves the connected model if it is the one that was `shown`, and else takes its approval back.
    pub(super) fn approve(&self, shown: Option<&str>) -> Result<()> {
        let (project, settings) = (&self.shared.project, self.shared.project.settings()?);
        let model = settings.require_model()?;
        let standing = project.route_standing(&project.register()?, model)?;
        if shown.is_some_and(|shown| shown != standing.route) {
            return Err(Code::WrongState.says(
                "another model has been connected since, so nothing was approved",
                "look again at which model it is",
            ));
        } else if shown.is_some() && !standing.may_be_approved {
            return Err(Code::Forbidden.says(
                format!("the policy here does not let {} be approved for controlled data", standing.route),
                "go on with the stand-in, or ask whoever administers Heartwood here which models are approved",
            ));
        }
        if shown.is_some() {
            self.shared.jobs.refuse_during("approving a model", None)?;
        }
        let (is_approved, is_listed) = (shown.is_some(), standing.is_listed);
        let event = ProjectEvent::RouteApproved {
            origin: model.base_url.origin(),
            model: model.id.clone(),
            is_approved,
            is_listed,
            actor: self.caller.actor.clone(),
        };
        self.shared
            .project_log
            .record(event, |project| project.set_route_approval(model, is_approved))
    }
}
