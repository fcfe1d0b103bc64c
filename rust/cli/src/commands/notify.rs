//! `notify`.

use heartwood_protocol::notice::{NoticeOrder, Notifications};
use heartwood_protocol::{Exit, Result, safe};

use super::Context;
use crate::args::Notify;

pub(super) fn run(context: &Context, command: Option<Notify>) -> Result<Exit> {
    context.project.settings()?;
    let is_test = matches!(command, Some(Notify::Test));
    let found = context.client.notifications(match command {
        None => NoticeOrder::Show,
        Some(Notify::Set { url }) => NoticeOrder::Set { url },
        Some(Notify::Test) => NoticeOrder::Test,
        Some(Notify::Off) => NoticeOrder::Off,
    })?;
    let Notifications { origin, project, secret } = &found;
    context.output.either(&found, || match origin.as_deref().map(safe::line) {
        None => "Notifications are off. `heartwood notify set URL` switches them on.\n".to_owned(),
        Some(origin) if is_test => format!("{origin} took a test notification.\n"),
        Some(origin) => {
            let secret = secret.as_ref().map(|secret| format!("\nWhatever receives them can check them with this secret, which is shown only now:\n\n  {secret}\n"));
            format!(
                "{origin} is told when a review waits, or a job or repair ends.\nIt is sent no names and no content. This project goes by {project} there.\n{}",
                secret.unwrap_or_default()
            )
        }
    });
    Ok(Exit::Done)
}
