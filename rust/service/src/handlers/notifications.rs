//! Where notifications go.

use heartwood_project::Project;
use heartwood_project::unattended::{Callback, Outbound};
use heartwood_protocol::methods::{GetNotifications, Handle, SetNotifications, TestNotifications};
use heartwood_protocol::notice::{Notice, Notifications};
use heartwood_protocol::{Code, ProjectEvent, Result};
use reqwest::Url;

use super::{Call, Work};
use crate::notify;

impl Handle<GetNotifications> for Call {
    async fn handle(self, _: GetNotifications) -> Result<Notifications> {
        self.blocking(|work| current(&work.shared.project)).await
    }
}

impl Handle<SetNotifications> for Call {
    async fn handle(self, SetNotifications { url }: SetNotifications) -> Result<Notifications> {
        self.blocking(|Work { shared, caller, .. }| {
            let url = url
                .map(|url| shared.project.admit_outbound(Outbound::Notifications, &url))
                .transpose()?;
            let callback =
                url.map(|url| Callback { url: url.into(), secret: notify::new_secret() });
            let secret = callback.as_ref().map(|callback| callback.secret.clone());
            let changed = ProjectEvent::NotificationsChanged {
                origin: callback.as_ref().and_then(origin),
                actor: caller.actor,
            };
            shared.project_log.record(changed, |project| {
                project.update_unattended(|settings| settings.callback = callback)
            })?;
            Ok(Notifications { secret, ..current(&shared.project)? })
        })
        .await
    }
}

impl Handle<TestNotifications> for Call {
    async fn handle(self, _: TestNotifications) -> Result<Notifications> {
        self.blocking(|Work { shared, .. }| {
            if shared.project.unattended()?.callback.is_none() {
                return Err(Code::NotDelivered
                    .says("notifications are off", "run `heartwood notify set URL`"));
            }
            notify::deliver(&shared.project_log, &Notice::Test {}, &[])?;
            current(&shared.project)
        })
        .await
    }
}

fn current(project: &Project) -> Result<Notifications> {
    let origin = project.unattended()?.callback.as_ref().and_then(origin);
    Ok(Notifications { origin, project: project.tag(), secret: None })
}

fn origin(callback: &Callback) -> Option<String> {
    Some(Url::parse(&callback.url).ok()?.origin().ascii_serialization())
}
