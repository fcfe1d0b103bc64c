//! The system keyring, which may be absent, locked or silent. There is no fallback to a file.

use std::time::Duration;

use heartwood_protocol::{Code, Diagnostic, Result};
use keyring_core::api::CredentialStoreApi;
use keyring_core::{Entry, Error};
use secrecy::{ExposeSecret, SecretString};
use zbus_secret_service_keyring_store::Store;

const SERVICE: &str = "heartwood";
const PATIENCE: Duration = Duration::from_secs(10);

/// After this failure, what was asked may still happen.
pub const SILENT: &str = "the system keyring did not answer in ten seconds";

pub(super) async fn read(account: &str) -> Result<SecretString> {
    with_entry(account, |entry| entry.get_password().map(SecretString::from)).await
}

/// Some stores accept a key and keep nothing, so it is read back.
pub async fn save(account: &str, key: SecretString) -> Result<()> {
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
    with_entry(account, delete).await
}

/// On a thread that nobody waits for, since a call to a silent store cannot be cancelled.
async fn with_entry<T: Send + 'static>(
    account: &str,
    work: impl FnOnce(&Entry) -> keyring_core::Result<T> + Send + 'static,
) -> Result<T> {
    let (account, (sender, outcome)) = (account.to_owned(), tokio::sync::oneshot::channel());
    let _ = std::thread::Builder::new().spawn(move || {
        // Opened each time, since the service can outlast a login and its keyring.
        let store = Store::new().map_err(|_| Error::NoDefaultStore);
        let _ = sender.send(store.and_then(|store| work(&store.build(SERVICE, &account, None)?)));
    });
    // The store's own errors can quote what it was given, so none is repeated.
    match tokio::time::timeout(PATIENCE, outcome).await {
        Ok(Ok(Ok(value))) => Ok(value),
        Ok(Ok(Err(Error::NoEntry))) => Err(fault(
            "the system keyring has not kept the key",
            "enter the key again with `heartwood setup`",
        )),
        Ok(Ok(Err(Error::NoDefaultStore))) => {
            Err(fault("there is no system keyring here", "give the key in its variable instead"))
        }
        Ok(_) => Err(fault(
            "the system keyring is locked, or does not work",
            "unlock it, or give the key in its variable instead",
        )),
        Err(_) => Err(fault(SILENT, "unlock it, or give the key in its variable instead")),
    }
}

fn fault(message: &str, hint: &str) -> Diagnostic {
    Code::NoKeyring.says(message, hint)
}
