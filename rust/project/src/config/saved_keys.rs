//! The user's note of which keyring entry is this project's, so that no other is ever asked for.

use heartwood_protocol::{Digest, Result};

use crate::{Project, Service};

impl Project {
    /// The name of the entry for this project and this service.
    pub fn keyring_account(&self, service: &Service) -> String {
        let project = Digest::of_path(self.root());
        format!("{} {} {}", service.source.name(), service.base_url.origin(), project.hex())
    }

    pub(crate) fn saved_key(&self) -> Result<Option<String>> {
        Ok(self.trust()?.and_then(|trust| trust.saved_key))
    }

    /// Makes `account` the entry in use, or none. Returns those that should now be deleted.
    pub fn use_saved_key(&self, account: Option<String>) -> Result<Vec<String>> {
        let mut discarded = Vec::new();
        self.update_trust(|trust| {
            trust.discarded_keys.extend(std::mem::replace(&mut trust.saved_key, account));
            trust.discarded_keys.retain(|old| Some(old) != trust.saved_key.as_ref());
            discarded.clone_from(&trust.discarded_keys);
        })?;
        Ok(discarded)
    }

    /// Marks an entry for deletion, unless [`Self::use_saved_key`] then puts it to use.
    pub fn discard_key(&self, account: &str) -> Result<()> {
        self.update_trust(|trust| {
            if !trust.discarded_keys.iter().any(|old| old == account) {
                trust.discarded_keys.push(account.to_owned());
            }
        })
    }

    pub fn note_deleted_key(&self, account: &str) -> Result<()> {
        self.update_trust(|trust| trust.discarded_keys.retain(|old| old != account))
    }
}
