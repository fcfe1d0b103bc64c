//! Consulting a specialist: how often, for how long, and what becomes of its answer.

use std::cell::RefCell;

use heartwood_models::{Failure, Reply};
use heartwood_protocol::{Event, Receipt, Result, Specialist};
use tokio::sync::Notify;

use crate::ledger::Ledger;

/// By the agent, between two messages of the researcher's.
const MOST_IN_A_TURN: usize = 5;
const ANSWER_BYTES: usize = 16_000;

/// Drops the questions that wait, if the turn has had its share.
pub(crate) fn drop_excess(ledger: &mut Ledger) -> Result<()> {
    let waiting = ledger.conversation().consultations().len();
    if waiting == 0 || ledger.progress().consultations < MOST_IN_A_TURN {
        return Ok(());
    }
    let why = format!("this turn has had its {MOST_IN_A_TURN} consultations");
    ledger.commit(vec![Event::ConsultationDropped { why }; waiting])
}

/// Ends the request once the answer has run past its limit. `ask` is given what hears each piece.
pub(crate) async fn bounded(
    ask: impl AsyncFnOnce(&dyn Fn(String)) -> Result<Reply, Failure>,
) -> Result<Reply, Failure> {
    let (heard, full) = (RefCell::new(String::new()), Notify::new());
    let hear = |piece: String| {
        *heard.borrow_mut() += &piece;
        if heard.borrow().len() > ANSWER_BYTES {
            full.notify_one();
        }
    };
    tokio::select! {
        reply = ask(&hear) => reply,
        () = full.notified() => {
            Ok(Reply { text: heard.take(), calls: Vec::new(), receipt: Receipt::default(), carried: None, is_from_ollama: false })
        }
    }
}

/// A call in the reply is dropped unread.
pub(crate) fn take_answer(
    specialist: Specialist,
    Reply { mut text, receipt, .. }: Reply,
    ledger: &mut Ledger,
) -> Result<()> {
    if text.len() > ANSWER_BYTES {
        text.replace_range(
            text.floor_char_boundary(ANSWER_BYTES)..,
            "\n[The answer was cut off at its limit.]",
        );
    } else if text.trim().is_empty() {
        text = "[It gave no answer.]".to_owned();
    }
    let ended = (!ledger.conversation().is_working()).then_some(Event::TurnEnded);
    ledger.commit(
        [Event::SpecialistAnswered { specialist, text, receipt }]
            .into_iter()
            .chain(ended)
            .collect(),
    )
}
