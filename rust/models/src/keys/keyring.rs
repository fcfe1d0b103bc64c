//! The system keyring, which may be absent, locked or silent. There is no fallback to a file.

use std::time::Duration;

use heartwood_protocol::{Code, Diagnostic, Result};
use keyring_core::api::CredentialStoreApi;
use keyring_core::{Entry, Error};
use secrecy::{ExposeSecret, SecretString};
use zbus_secret_service_keyring_store::Store;

const SERVICE: &str = "heartwood";
const UNLOCK: &str = "unlock it, or give the key in its variable instead";
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) async fn read(account: &str) -> Result<SecretString> {
    with_entry(account, |entry| entry.get_password().map(SecretString::from))
        .await
        .unwrap_or_else(silent)
}

/// Some stores accept a key and keep nothing, so it is read back. `None` if the store has not
/// answered, and may save it yet.
pub async fn save(account: &str, key: SecretString) -> Option<Result<()>> {
    let save = move |entry: &Entry| {
        entry.set_password(key.expose_secret())?;
        let kept = SecretString::from(entry.get_password()?);
        if kept.expose_secret() == key.expose_secret() {
            return Ok(());
        }
        entry.delete_credential().and(Err(Error::NoEntry))
    };
    with_entry(account, save).await
}

pub async fn delete(account: &str) -> Result<()> {
    let delete = |entry: &Entry| match entry.delete_credential() {
        Err(Error::NoEntry) => Ok(()),
        deleted => deleted,
    };
    with_entry(account, delete).await.unwrap_or_else(silent)
}

/// On a thread that nobody waits for, since a call to a silent store cannot be cancelled.
async fn with_entry<T: Send + 'static>(
    account: &str,
    work: impl FnOnce(&Entry) -> keyring_core::Result<T> + Send + 'static,
) -> Option<Result<T>> {
    let (account, (sender, outcome)) = (account.to_owned(), tokio::sync::oneshot::channel());
    let _ = std::thread::Builder::new().spawn(move || {
        // Opened each time, since the service can outlast a login and its keyring.
        let store = Store::new().map_err(|_| Error::NoDefaultStore);
        let _ = sender.send(store.and_then(|store| work(&store.build(SERVICE, &account, None)?)));
    });
    // The store's own errors can quote what it was given, so none is repeated.
    Some(match tokio::time::timeout(PATIENCE, outcome).await.ok()? {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(Error::NoEntry)) => Err(fault(
            "the system keyring has not kept the key",
            "enter the key again with `heartwood setup`",
        )),
        Ok(Err(Error::NoDefaultStore)) => {
            Err(fault("there is no system keyring here", "give the key in its variable instead"))
        }
        _ => Err(fault("the system keyring is locked, or does not work", UNLOCK)),
    })
}

pub fn silent<T>() -> Result<T> {
    Err(fault("the system keyring did not answer in ten seconds", UNLOCK))
}

fn fault(message: &str, hint: &str) -> Diagnostic {
    Code::NoKeyring.says(message, hint)
}
