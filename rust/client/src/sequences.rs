//! What takes more than one method, in every interface alike.

use heartwood_protocol::evidence::{Loss, Published};
use heartwood_protocol::methods::{
    AcceptLosses, CloseData, DeleteSavedKey, ForgetKey, ListData, ListModels, Losses,
    MakeCheckpoint, Models, OpenData, ProbeModels, RecordCheckpoint, Request,
};
use heartwood_protocol::visibility::Guarding;
use heartwood_protocol::{Code, Forgotten, Result, ServiceChoice};

use crate::Client;
use crate::connection::Connection;

impl Client {
    /// Opens the whole project, or guards it again, unless it is so already.
    pub fn set_guarding(&self, wanted: Guarding) -> Result<()> {
        let paths = vec![".".to_owned()];
        match (wanted, self.call(ListData {})?.open.contains(&paths[0])) {
            (Guarding::Open, false) => self.call(OpenData { paths }).map(drop),
            (Guarding::Guarded, true) => self.call(CloseData { paths }).map(drop),
            _ => Ok(()),
        }
    }

    /// Asks the service if one is running, since it may hold the key.
    pub fn list_models(&self, service: ServiceChoice) -> Result<Models> {
        match self.send_if_running(&Request::new(&ListModels(service.clone())))? {
            Some(responses) => responses.reply(),
            None => self.call(ProbeModels { service, handover: self.handover.clone() }),
        }
    }

    /// Works whatever the running service's tier or policy, and where none can start.
    pub fn forget_key(&self) -> Result<Forgotten> {
        let running = Connection::find(&self.root).map(|(_, address)| address.profile);
        let mut guest = self.clone();
        running.iter().for_each(|profile| guest.handover.profile.clone_from(profile));
        match guest.send(&Request::new(&ForgetKey {})) {
            Ok(responses) => responses.reply(),
            Err(error) if running.is_none() && error.code != Code::OtherHost => {
                self.call(DeleteSavedKey {}).map_err(|_| error)
            }
            Err(error) => Err(error),
        }
    }

    /// Ends the service first, since it may have the lost entries in its memory.
    pub fn accept_losses(&self, losses: Vec<Loss>) -> Result<()> {
        if losses.is_empty() {
            return Ok(());
        }
        self.stop()?;
        self.call(AcceptLosses(Losses { losses }))
    }

    pub fn make_checkpoint(&self, request: MakeCheckpoint) -> Result<Published> {
        self.call(request).map(|published| self.record_checkpoint(published))
    }

    /// The checkpoint stands whether or not the project can record it. A backup cannot.
    pub fn record_checkpoint(&self, mut published: Published) -> Published {
        if let Err(error) = self.call(RecordCheckpoint(published.checkpoint.clone())) {
            published.warnings.push(format!(
                "The project's own record does not mention it, because {}.",
                error.message
            ));
        }
        published
    }
}
