//! What a turn works with. It is read anew for each command that sets the turn going.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use heartwood_exec::run::Runner;
use heartwood_exec::{Served, ServiceState};
use heartwood_models::Route;
use heartwood_project::engine::EngineChoice;
use heartwood_project::{Limits, ModelSettings};
use heartwood_protocol::{Digest, Event, Handover, PromptPart, Result};

use crate::context::briefing::Briefing;
use crate::context::conversation::Conversation;
use crate::context::prompt;
use crate::tools::{self, Offer};

pub(crate) struct TurnSetup {
    pub model: ModelSettings,
    pub route: Route,
    pub limits: Limits,
    pub engine: EngineChoice,
    /// How the project stood when the turn began, until the model has been told.
    pub untold: RefCell<Option<Vec<PromptPart>>>,
    pub offer: Offer,
    pub confirmation: String,
    pub runner: Runner,
    /// Where the route to a local model leads.
    socket: Option<PathBuf>,
}

impl TurnSetup {
    /// Rereads the settings, and takes the caller's key and environment. `old` gives it its scratch
    /// folder, and within a turn its tools.
    pub(crate) fn new(
        shared: &Arc<ServiceState>,
        handover: &Handover,
        old: Option<&Self>,
        is_new_turn: bool,
    ) -> Result<Self> {
        let project = &shared.project;
        let settings = project.settings()?;
        let model = settings.require_model()?;
        let service = model.service();
        shared.keys.accept(&service, handover);
        // A refusal is for the request to report, and to record.
        let grant = project.grant(service.clone()).ok();
        grant.iter().for_each(|grant| shared.keys.note_file(grant));
        let on_same_route = old.filter(|old| *old.route.service() == service);
        let route = match on_same_route {
            Some(old) => old.route.clone(),
            None => Route::new(service).map_err(|error| error.diagnostic())?,
        };
        let scratch = old.map_or_else(
            || shared.scratch().map(Rc::new),
            |old| Ok(Rc::clone(&old.runner.scratch)),
        )?;
        let runner = Runner {
            saved_for: grant.filter(|grant| grant.saved_as.is_some()).map(|grant| grant.service),
            ..Runner::new(shared, scratch, handover, Some(model.clone()))
        };
        let register = project.register()?;
        let data = register.access(project.is_approved(&register, Some(model))?);
        let (untold, offer) = match old.filter(|old| !is_new_turn && old.offer.data == data) {
            Some(old) => (old.untold.borrow().clone(), old.offer),
            // A turn that goes on after a restart has been told already.
            None => {
                let now = prompt::current(&runner)?;
                ((is_new_turn || old.is_some()).then_some(now), Offer::new(&runner, data))
            }
        };
        Ok(Self {
            model: model.clone(),
            route,
            limits: settings.limits,
            engine: project.engine()?,
            untold: RefCell::new(untold),
            offer,
            confirmation: project.confirmation()?,
            runner,
            socket: on_same_route.and_then(|old| old.socket.clone()),
        })
    }

    /// What the model has to be told of the project before it is asked.
    pub(crate) fn briefing(&self, conversation: &Conversation) -> Result<Option<Event>> {
        let (model, tools) = (&self.model, serde_json::json!(tools::specs(self.offer)));
        let basis =
            Digest::of(format!("{} {} {} {tools}", model.base_url, model.id, model.is_roomy()));
        let old = conversation.briefing();
        let now = match self.untold.take() {
            Some(now) => now,
            None if old.is_some_and(|old| old.has_basis(&basis)) => return Ok(None),
            None => prompt::current(&self.runner)?,
        };
        Ok(Briefing::event(old, basis, now))
    }

    /// What would refuse the request is left for the request to report, and to record.
    pub(crate) fn may_start_model(&self) -> bool {
        let project = &self.runner.shared.project;
        self.model.is_local()
            && project.grant(self.model.service()).is_ok()
            && !project.settings().is_ok_and(|now| now.model.is_some_and(|model| !model.is_local()))
    }

    pub(crate) fn take(&mut self, Served { model, socket }: Served) -> Result<()> {
        if self.socket.as_ref() != Some(&socket) {
            self.route =
                Route::through(model.service(), &socket).map_err(|error| error.diagnostic())?;
        }
        (self.model, self.socket) = (model, Some(socket));
        Ok(())
    }
}
