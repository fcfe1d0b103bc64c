//! All that the loop knows of a model that Heartwood runs itself.

use std::path::PathBuf;
use std::pin::Pin;

use heartwood_project::ModelSettings;
use heartwood_protocol::{Handover, Result};

pub trait LocalModel: Send + Sync {
    /// Starts the project's model unless it is running, and waits until it answers. Dropping the
    /// future stops only the wait.
    fn serve(&self, handover: &Handover) -> Pin<Box<dyn Future<Output = Result<Served>>>>;
}

#[derive(Clone, Debug)]
pub struct Served {
    /// With the window that it was given, and the way that it takes tools.
    pub model: ModelSettings,
    pub socket: PathBuf,
}
