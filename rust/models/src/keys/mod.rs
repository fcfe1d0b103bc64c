//! The only place that a model key is kept.
//!
//! Whatever is held belongs to one source and one origin, and is dropped when another is named.

pub mod keyring;
mod supplied;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use heartwood_project::{Grant, Service};
use heartwood_protocol::{CredentialBoundary, Handover, KeySource, ModelSource};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::watch;

use crate::{ModelError, Redactor};

const TOKEN_LIFE: Duration = Duration::from_secs(300);

/// How many keys are still taken out of text after they were replaced.
const REMEMBERED: usize = 8;

#[derive(Default)]
pub struct Keys {
    held: Mutex<Held>,
    forgotten: watch::Sender<()>,
}

#[derive(Default)]
struct Held {
    owner: Option<(ModelSource, String)>,
    entered: Option<SecretString>,
    environment: Option<SecretString>,
    /// From the keyring or the deployment's command.
    fetched: Option<(Key, Instant)>,
    /// The latest last.
    seen: Vec<SecretString>,
}

#[derive(Clone)]
pub(crate) struct Key {
    pub secret: SecretString,
    pub source: KeySource,
}

impl Keys {
    /// Takes from a client the keys that are for this service, and no others.
    pub fn accept(&self, service: &Service, handover: &Handover) {
        let mut held = self.lock();
        if !held.is_for(service) {
            let owner = Some((service.source, service.base_url.origin()));
            *held = Held { owner, seen: std::mem::take(&mut held.seen), ..Held::default() };
        }
        if let Some(key) = handover.entered_key(&service.base_url.origin()) {
            held.entered = Some(held.note(key));
        }
        if let Some(key) = handover.key(service.source) {
            held.environment = Some(held.note(key));
        }
    }

    pub fn is_for(&self, service: &Service) -> bool {
        self.lock().is_for(service)
    }

    /// The key that a client gave for this service.
    pub fn given(&self, service: &Service) -> Option<(KeySource, SecretString)> {
        let held = self.lock();
        let given =
            [(KeySource::Entered, &held.entered), (KeySource::Environment, &held.environment)];
        given
            .into_iter()
            .filter(|_| held.is_for(service))
            .find_map(|(source, key)| Some((source, key.clone()?)))
    }

    /// Where the next request would get its key, found without touching any. `given` is the source
    /// of the one in the service's memory.
    pub fn source(
        grant: &Grant,
        given: Option<KeySource>,
        handover: &Handover,
    ) -> Option<KeySource> {
        let Grant { service, supply, saved_as, .. } = grant;
        let sources = [
            (KeySource::Entered, handover.entered_key(&service.base_url.origin()).is_some()),
            (KeySource::Environment, handover.key(service.source).is_some()),
            (KeySource::File, supply.key_file.is_some()),
            (KeySource::Keyring, saved_as.is_some()),
            (KeySource::Identity, supply.key_command.is_some()),
        ];
        let present =
            sources.into_iter().filter_map(|(source, is_present)| is_present.then_some(source));
        present
            .chain(given)
            .min()
            .filter(|_| !supply.is_platform_isolated && service.source.takes_key())
            .or(grant.is_signed_in.then_some(KeySource::SignIn))
    }

    pub fn boundary(
        grant: &Grant,
        source: Option<KeySource>,
        is_sandbox_proven: bool,
    ) -> CredentialBoundary {
        match source {
            _ if grant.supply.is_platform_isolated => CredentialBoundary::PlatformIsolated,
            None => CredentialBoundary::CredentialFree,
            Some(_) if is_sandbox_proven => CredentialBoundary::SandboxIsolated,
            Some(_) => CredentialBoundary::ApplicationScrubbed,
        }
    }

    /// Learns the route's key file, so that the key is taken out of text before its first use.
    pub fn note_file(&self, grant: &Grant) {
        if let Some(Ok(key)) = grant.supply.key_file.as_deref().map(supplied::from_file) {
            self.lock().note(&key);
        }
    }

    /// The same for a key in the keyring. A failure is left for the next request to report.
    pub async fn note_saved(&self, grant: &Grant) {
        let _ = self.resolve(grant).await;
    }

    /// Whether a request could take a key from this file.
    pub fn check_file(file: &std::path::Path) -> heartwood_protocol::Result<()> {
        supplied::from_file(file).map(drop)
    }

    /// Says whether there was a key. Every request under way ends. The key is still taken out of text.
    pub fn forget(&self) -> bool {
        let mut now = self.lock();
        let mut held = std::mem::take(&mut *now);
        now.seen = std::mem::take(&mut held.seen);
        self.forgotten.send_replace(());
        held.entered.is_some() || held.environment.is_some() || held.fetched.is_some()
    }

    pub fn redactor(&self) -> Redactor {
        let held = self.lock();
        let is_replaced = |key: &&SecretString| {
            !held.seen.iter().any(|seen| seen.expose_secret() == key.expose_secret())
        };
        Redactor::new(
            held.seen
                .iter()
                .chain(held.entered.iter().chain(&held.environment).filter(is_replaced)),
        )
    }

    /// Completes when the keys are next forgotten.
    pub fn forgetting(&self) -> impl Future<Output = ()> + use<> {
        let mut forgotten = self.forgotten.subscribe();
        async move { drop(forgotten.changed().await) }
    }

    pub(crate) async fn resolve(&self, grant: &Grant) -> Result<Option<Key>, ModelError> {
        let Grant { service, supply, saved_as, .. } = grant;
        if service.source == ModelSource::OpenaiSubscription {
            // Only OpenHands has its credential, so nothing is sent to it from here.
            return Err(ModelError::KeyMissing(service.source));
        } else if supply.is_platform_isolated || !service.source.takes_key() {
            return Ok(None);
        }
        if let Some((source, secret)) = self.given(service) {
            return Ok(Some(Key { secret, source }));
        }
        let fetched = |source| {
            let held = self.lock();
            let (key, at) = held
                .fetched
                .clone()
                .filter(|(key, _)| key.source == source && held.is_for(service))?;
            (source == KeySource::Keyring || at.elapsed() < TOKEN_LIFE).then_some(key)
        };
        let (source, secret) = match (&supply.key_file, saved_as, &supply.key_command) {
            (Some(file), ..) => (KeySource::File, supplied::from_file(file)),
            (_, Some(_), _) if let Some(key) = fetched(KeySource::Keyring) => return Ok(Some(key)),
            (_, Some(account), _) => (KeySource::Keyring, keyring::read(account).await),
            (.., Some(_)) if let Some(key) = fetched(KeySource::Identity) => return Ok(Some(key)),
            (.., Some(command)) => (KeySource::Identity, supplied::from_command(command).await),
            _ if service.source == ModelSource::Custom => return Ok(None),
            _ => return Err(ModelError::KeyMissing(service.source)),
        };
        let mut held = self.lock();
        let key = Key { secret: held.note(&secret.map_err(ModelError::Own)?), source };
        if source != KeySource::File && held.is_for(service) {
            held.fetched = Some((key.clone(), Instant::now()));
        }
        Ok(Some(key))
    }

    /// The next request asks the keyring or the command again.
    pub fn discard_fetched(&self) {
        self.lock().fetched = None;
    }

    fn lock(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Held {
    fn is_for(&self, service: &Service) -> bool {
        self.owner.as_ref().is_some_and(|(source, origin)| {
            *source == service.source && *origin == service.base_url.origin()
        })
    }

    fn note(&mut self, key: &SecretString) -> SecretString {
        self.seen.retain(|seen| seen.expose_secret() != key.expose_secret());
        self.seen.drain(..self.seen.len().saturating_sub(REMEMBERED - 1));
        self.seen.push(key.clone());
        key.clone()
    }
}
