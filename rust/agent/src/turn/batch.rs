//! The approved actions of a set that have yet to run, and what their files must hold.
//!
//! An edit is tied to the content that was reviewed. The set's own earlier actions were reviewed
//! with it, so what they do to a file moves the expectation along; any other change is a conflict.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use heartwood_exec::action::{Call, FileCall, Operation};
use heartwood_project::files::ProjectPath;
use heartwood_protocol::{ActionId, Digest, Outcome};

use crate::ledger::Approved;

#[derive(Default)]
pub(crate) struct Batch {
    waiting: VecDeque<Approved>,
    expected: HashMap<String, Option<Digest>>,
    /// Files that were as expected when the running action started, and that it may change.
    entrusted: Vec<String>,
    is_editing: bool,
}

impl Batch {
    pub(crate) fn new(actions: Vec<Approved>) -> Self {
        let expected = actions
            .iter()
            .filter_map(edited)
            .map(|basis| (basis.path.clone(), basis.digest.clone()));
        Self { expected: expected.collect(), waiting: actions.into(), ..Self::default() }
    }

    /// The next action, with what its file must hold.
    pub(crate) fn next(&mut self, root: &Path) -> Option<(Approved, Option<Digest>)> {
        let action = self.waiting.pop_front()?;
        let own = edited(&action).map(|basis| &basis.path);
        let may_change = |path: &&String| action.call().runs_code() || own == Some(path);
        let later = self.waiting.iter().filter_map(edited).map(|basis| &basis.path);
        let is_intact = |path: &&String| digest(root, path).as_ref() == self.expected.get(*path);
        self.entrusted = later.filter(may_change).filter(is_intact).cloned().collect();
        self.is_editing = own.is_some() && !action.call().runs_code();
        let expected = own.and_then(|path| self.expected.get(path)?.clone());
        Some((action, expected))
    }

    pub(crate) fn finished(&mut self, root: &Path, outcome: Outcome) {
        // An edit that failed wrote nothing, so whatever changed is someone else's doing.
        let may_have_written = !self.is_editing || outcome == Outcome::Succeeded;
        for path in self.entrusted.drain(..).filter(|_| may_have_written) {
            if let Some(digest) = digest(root, &path) {
                self.expected.insert(path, digest);
            }
        }
    }

    pub(crate) fn waiting(&self) -> impl Iterator<Item = ActionId> {
        self.waiting.iter().map(Approved::id)
    }
}

fn edited(action: &Approved) -> Option<&heartwood_protocol::Basis> {
    let is_edit = matches!(
        action.call(),
        Call::File(FileCall { operation: Operation::Edit(_) | Operation::Run { .. }, .. })
    );
    action.basis().filter(|_| is_edit)
}

/// `None` if the file cannot be read; `Some(None)` if there is none.
fn digest(root: &Path, path: &str) -> Option<Option<Digest>> {
    ProjectPath::resolve(root, path).and_then(|file| file.digest()).ok()
}
