//! `notify`.

use heartwood_protocol::methods::{GetNotifications, SetNotifications, TestNotifications};
use heartwood_protocol::notice::Notifications;
use heartwood_protocol::{Exit, Result, safe};

use super::Context;
use crate::args::Notify;

pub(super) fn run(context: &Context, command: Option<Notify>) -> Result<Exit> {
    context.require_settings()?;
    let is_test = matches!(command, Some(Notify::Test));
    let found = match command {
        None => context.client.call(GetNotifications {}),
        Some(Notify::Set { url }) => context.client.call(SetNotifications { url: Some(url) }),
        Some(Notify::Test) => context.client.call(TestNotifications {}),
        Some(Notify::Off) => context.client.call(SetNotifications { url: None }),
    }?;
    let Notifications { origin, project, secret } = &found;
    context.output.either(&found, || match origin.as_deref().map(safe::line) {
        None => "Notifications are off. `heartwood notify set URL` switches them on.\n".to_owned(),
        Some(origin) if is_test => format!("{origin} took a test notification.\n"),
        Some(origin) => {
            let secret = secret.as_ref().map(|secret| format!("\nWhatever receives them can check them with this secret, which \
                 is shown only now:\n\n  {secret}\n"));
            format!(
                "{origin} is told when a review waits, or a job or repair ends.\nIt is sent no names and no content. This project goes by {project} there.\n{}",
                secret.unwrap_or_default()
            )
        }
    });
    Ok(Exit::Done)
}
