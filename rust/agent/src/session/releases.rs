//! Telling the agent what the researcher has released of its run, or that they have declined.

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_exec::Caller;
use heartwood_exec::action::notebook;
use heartwood_project::Text;
use heartwood_project::files::ProjectPath;
use heartwood_protocol::data::Released;
use heartwood_protocol::{ActionId, Digest, Event, Result, Status, ToldFile};

use super::commands::message;
use super::driver::Driver;

/// Of one file's text, and of all. The agent can read the others.
const TEXT_BYTES: (usize, usize) = (12_000, 24_000);
const MOST_PICTURES: usize = 4;

pub struct Decided {
    pub action: ActionId,
    /// Each with whether it is a suppressed copy.
    pub released: Vec<(Released, bool)>,
    pub note: Option<String>,
    pub caller: Caller,
}

impl Driver {
    pub(super) fn take_decision(
        &mut self,
        Decided { action, released, note, caller }: Decided,
    ) -> Result<()> {
        self.seal_or_withhold()?;
        // It has started afresh since, and its prompt lists the releases.
        if !self.ledger.conversation().has_proposed(action) {
            return Ok(());
        }
        let note = note.filter(|note| !note.trim().is_empty());
        let wakes =
            self.ledger.view().status == Status::Idle && (note.is_some() || !released.is_empty());
        // One that cannot go on now is told with its next request.
        let setup = wakes.then(|| self.set_up_turn(&caller, true).ok()).flatten();
        let (root, redactor) = (self.shared.project.root(), self.shared.keys.redactor());
        let (mut files, mut pictures, mut room) = (Vec::new(), Vec::new(), TEXT_BYTES.1);
        for (Released { path, sha256, .. }, is_suppressed) in released {
            let bytes =
                ProjectPath::resolve(root, &path).and_then(|file| file.read()).ok().flatten();
            let bytes = bytes.filter(|bytes| Digest::of(bytes) == sha256).unwrap_or_default();
            pictures
                .extend(Some(BASE64_STANDARD.encode(&bytes)).filter(|it| notebook::is_picture(it)));
            let text = text_of(&path, &bytes)
                .filter(|it| (1..=TEXT_BYTES.0.min(room)).contains(&it.len()));
            room -= text.as_ref().map_or(0, String::len);
            files.push(ToldFile {
                path,
                is_suppressed,
                text: text.map(|text| redactor.text(&text)),
            });
        }
        pictures.truncate(MOST_PICTURES);
        let sees =
            setup.as_ref().or(self.turn.setup.as_ref()).is_some_and(|it| it.model.takes_images());
        let drawn =
            (sees && !pictures.is_empty()).then_some(Event::PicturesDrawn { action, pictures });
        let note = note.map(|note| message(&note, &redactor)).transpose()?;
        let decided = Event::OutputsDecided {
            action,
            files,
            note,
            actor: caller.actor,
            continues: setup.is_some(),
        };
        self.ledger.commit([decided].into_iter().chain(drawn).collect())?;
        self.turn.setup = setup.or(self.turn.setup.take());
        Ok(())
    }
}

fn text_of(path: &str, bytes: &[u8]) -> Option<String> {
    let is_drawn = [".pdf", ".svg"].iter().any(|ending| path.to_lowercase().ends_with(ending));
    Text::decode(bytes).filter(|_| !is_drawn).map(|text| notebook::readable(path, text.content))
}
