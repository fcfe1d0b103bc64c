//! Setting a project up, and its terms.

use heartwood_models::Keys;
use heartwood_project::{ModelSettings, Project, Standing};
use heartwood_protocol::data::DataAccess;
use heartwood_protocol::methods::{
    ChangeTerms, ConfirmFolder, DescribeService, GetOverview, Handle, ReportDenials, ServiceInfo,
    SurveyFolder,
};
use heartwood_protocol::{
    Code, FolderStanding, Overview, ProjectEvent, Result, ReviewMode, Survey, TermsChange,
};

use super::{Call, Standalone};

impl Handle<DescribeService> for Call {
    async fn handle(self, _: DescribeService) -> Result<ServiceInfo> {
        let (shared, handover) = (&self.service.shared, &self.caller.handover);
        let model = shared.project.settings().ok().and_then(|settings| settings.model);
        // A terminal hands over a key that was typed, and then keeps no copy.
        if let Some(model) = &model
            && handover.entered_key(&model.base_url.origin()).is_some()
        {
            shared.keys.accept(&model.service(), handover);
            shared.project_log.announce();
        }
        Ok(ServiceInfo {
            pid: std::process::id(),
            held_key: model.and_then(|model| Some(shared.keys.given(&model.service())?.0)),
            sandbox: shared.sandbox.report.clone(),
        })
    }
}

impl Handle<GetOverview> for Call {
    async fn handle(self, _: GetOverview) -> Result<Overview> {
        let Self { service, caller, .. } = self;
        let (project, sandbox) = (&service.shared.project, service.shared.sandbox.report.clone());
        let (terms, grant) = (project.terms()?, service.grant().ok());
        let credential_source =
            grant.as_ref().and_then(|grant| service.key_source(grant, &caller.handover));
        let boundary =
            grant.map(|grant| Keys::boundary(&grant, credential_source, sandbox.is_proven()));
        let model = project.settings().ok().and_then(|settings| settings.model);
        let is_real = project.is_approved(&terms.register, model.as_ref())?
            || terms.register.sealed_at.is_some();
        Ok(Overview {
            sees: project.model_sees(sandbox.is_proven())?,
            controlled_data: if is_real { DataAccess::Real } else { terms.register.access(false) },
            credential_boundary: boundary.unwrap_or_default(),
            credential_source,
            engine: project.engine()?.engine,
            review: terms.review,
            review_in_force: if sandbox.is_proven() {
                terms.review
            } else {
                ReviewMode::AskEveryTime
            },
            permissions: terms.permissions,
            sandbox,
        })
    }
}

impl Handle<ChangeTerms> for Call {
    async fn handle(self, ChangeTerms(change): ChangeTerms) -> Result<()> {
        let Self { service, caller, .. } = self;
        let (shared, change) = (&service.shared, service.shared.project.check_change(change)?);
        let has_key = service
            .grant()
            .is_ok_and(|grant| service.key_source(&grant, &caller.handover).is_some());
        if change == TermsChange::Review(ReviewMode::AutoApproveLowRisk)
            && has_key
            && !shared.sandbox.report.is_proven()
        {
            return Err(Code::KeyNotIsolated.says(
                "actions cannot be approved automatically, because no sandbox \
                 keeps them from the model key",
                "run `heartwood sandbox check` to see why",
            ));
        }
        let event = ProjectEvent::TermsChanged { change: change.clone(), actor: caller.actor };
        shared.project_log.record(event, |project| project.change_terms(&change))?;
        shared.project_log.announce();
        Ok(())
    }
}

impl Handle<ReportDenials> for Call {
    async fn handle(self, ReportDenials { denials }: ReportDenials) -> Result<()> {
        self.service
            .shared
            .project_log
            .note(ProjectEvent::EgressDenied { denials, actor: self.caller.actor })
    }
}

impl Handle<SurveyFolder> for Standalone {
    async fn handle(self, _: SurveyFolder) -> Result<Survey> {
        survey(&self.project)
    }
}

impl Handle<ConfirmFolder> for Standalone {
    async fn handle(self, ConfirmFolder { model, remember }: ConfirmFolder) -> Result<()> {
        let project = &self.project;
        let checked = model.map(|model| project.check_model(&model, remember)).transpose()?;
        if let Some((model, _)) = checked.filter(|(model, _)| model.is_local()) {
            heartwood_inference::Store::new(project).id_for(&model.id)?;
        }
        if project.standing()?.obstacle().is_some() {
            project.confirm()?;
        }
        Ok(())
    }
}

fn survey(project: &Project) -> Result<Survey> {
    let policy = project.deployment()?;
    let (standing, model) = match project.standing()? {
        Standing::New => (FolderStanding::New, None),
        Standing::Python(python) => (
            FolderStanding::Python,
            python.model.and_then(|choice| Some(project.check_model(&choice, false).ok()?.0)),
        ),
        Standing::Unconfirmed(settings) => (FolderStanding::Unconfirmed, settings.model),
        Standing::Confirmed(settings) => (FolderStanding::Confirmed, settings.model),
    };
    if standing != FolderStanding::Confirmed {
        project.refuse_inner_projects()?;
    }
    let exposure = model.as_ref().and_then(ModelSettings::exposure_warning);
    Ok(Survey {
        root: project.root().to_string_lossy().into_owned(),
        standing,
        model: model.as_ref().map(ModelSettings::choice),
        platform: policy.platform(),
        routes: policy.offers(),
        warnings: project.durability_warning().into_iter().chain(exposure).collect(),
    })
}
