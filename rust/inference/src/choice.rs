//! Which of the catalog's models, and of the project's own, can run here.

use heartwood_planner::catalog;
use heartwood_project::Project;
use heartwood_protocol::Result;
use heartwood_protocol::local::{Managed, ManagedModel, ModelCard, Prospect, Runtime};

use crate::site::Cluster;
use crate::{Manifest, Site, Store};

impl Site {
    /// That of the project's model, or else that of the best model that could run here.
    pub fn fitting_runtime(&self, project: Option<&Project>) -> Runtime {
        let own = |project: &Project| {
            let id = project.settings().ok()?.require_local_model().ok()?.id.clone();
            let downloaded = Store::new(project).find(&id).ok()?.map(|own| own.runtime);
            downloaded.or_else(|| Some(catalog::named(&id)?.needs.runtime))
        };
        let best = || {
            catalog::entries()
                .iter()
                .map(|entry| &entry.needs)
                .find(|needs| self.prospect(needs).fit.is_some())
        };
        project.and_then(own).or_else(|| Some(best()?.runtime)).unwrap_or(Runtime::LlamaCpp)
    }

    /// What the researcher should know of a model that is here already.
    pub fn cautions(&self, store: &Store, manifest: &Manifest) -> Result<Vec<String>> {
        let mut description = store.describe(manifest)?;
        let prospect = self.prospect(&description.needs);
        description.warnings.extend(prospect.obstacle.is_some().then(|| prospect.words()));
        Ok(description.warnings)
    }

    pub fn managed(&self, store: &Store) -> Result<Managed> {
        let row = |card: ModelCard, prospect, is_downloaded| ManagedModel {
            card,
            prospect,
            is_downloaded,
            is_recommended: false,
        };
        let (mut own, mut models) = (store.list()?, Vec::new());
        for entry in catalog::entries() {
            let is_downloaded = own.extract_if(.., |own| own.id == entry.id).count() > 0;
            models.push(row(entry.card(), self.prospect(&entry.needs), is_downloaded));
        }
        if let Some(best) = catalog::entries().iter().position(|entry| self.outlook(&entry.needs).1)
        {
            models[best].is_recommended = true;
        }
        for manifest in own {
            let prospect = match store.describe(&manifest) {
                Ok(description) => self.prospect(&description.needs),
                Err(obstacle) => Prospect { fit: None, obstacle: Some(obstacle) },
            };
            models.push(row(manifest.card(), prospect, true));
        }
        let cluster = self.cluster();
        let silence =
            cluster.as_ref().err().map(|error| format!("No partition is used: {}.", error.message));
        Ok(Managed {
            models,
            hardware: self.machine().hardware.clone(),
            partitions: cluster.ok().flatten().map(Cluster::words).unwrap_or_default(),
            installed: Runtime::ALL
                .into_iter()
                .filter(|&runtime| self.program(runtime).is_some())
                .collect(),
            warnings: self.machine().warning.clone().into_iter().chain(silence).collect(),
        })
    }
}
