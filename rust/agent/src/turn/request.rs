//! One request to the model: what must hold before it is sent, and what follows when it fails.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use heartwood_models::{Counted, Failure, Message, ModelError, Prompt, Reply, Tuning};
use heartwood_project::{Grant, ModelSettings};
use heartwood_protocol::data::DataAccess;
use heartwood_protocol::{
    Code, Diagnostic, Digest, Event, ModelCall, NextStep, Purpose, Result, RouteRule, Splice,
    ToolCallMode,
};
use tokio::sync::mpsc;

use super::specialist;
use crate::context::briefing::Briefing;
use crate::context::condense::PICTURE_BYTES;
use crate::context::conversation::Conversation;
use crate::engine::{Composed, IdleWorker, subscription};
use crate::ledger::Ledger;
use crate::turn::{Task, TurnSetup};
use crate::{context, tools};

/// How often in a row the history is halved before an overflow is reported.
const SHORTENINGS: u32 = 4;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct ModelCaller {
    /// Not stored: a server may be started again with a larger window.
    learned: Option<Learned>,
    /// The body of the last request.
    sent: String,
    weight: usize,
    /// Of the last request that was answered, while each since has begun with it.
    counted: Option<Counted>,
    shortenings: u32,
    retries: u32,
    /// For the worker that has the ChatGPT credential.
    pub subscription: IdleWorker,
}

struct Learned {
    model: ModelSettings,
    tuning: Tuning,
    /// The smallest request that has overflowed.
    overflow_bytes: usize,
}

pub(crate) struct ModelRequest {
    pub reply: Task<Result<Reply, Failure>>,
    pub text: mpsc::UnboundedReceiver<String>,
    pub shown: usize,
}

/// The record of a request.
pub fn model_call(
    model: &ModelSettings,
    purpose: Purpose,
    rule: RouteRule,
    request_bytes: usize,
) -> ModelCall {
    let (source, origin, api) = (model.source, model.base_url.origin(), model.api());
    let (data, body) = (DataAccess::None, None);
    ModelCall {
        source,
        origin,
        model: model.id.clone(),
        api,
        purpose,
        rule,
        request_bytes,
        data,
        body,
        prices: model.prices,
    }
}

impl ModelCaller {
    /// Records the request and sends it, or fails the turn. A specialist that waits is asked first.
    /// What was `composed` is dropped if the history has to be shortened.
    pub(crate) fn ask(
        &mut self,
        setup: &TurnSetup,
        composed: Option<Composed>,
        ledger: &mut Ledger,
    ) -> Result<Option<ModelRequest>> {
        let model = &setup.model;
        let consultation = ledger.conversation().consultations().front().cloned();
        let purpose = if consultation.is_some() { Purpose::Specialist } else { Purpose::Turn };
        let (grant, data) = match clearance(setup, ledger) {
            Ok(cleared) => cleared,
            Err(error) => {
                let call = model_call(model, purpose, RouteRule::Unlisted, 0);
                let is_denial = matches!(
                    error.code,
                    Code::Forbidden | Code::ProjectControlled | Code::DataUnhidden
                );
                let denied = is_denial.then_some(Event::ModelDenied(call));
                self.rest();
                return ledger
                    .commit(denied.into_iter().chain([Event::TurnFailed { error }]).collect())
                    .map(|()| None);
            }
        };
        let (tuning, window) = self.fit(model, ledger);
        let body = match &consultation {
            Some(asked) => {
                context::specialist::body(asked, ledger.conversation(), model, tuning, window)
            }
            None => match body_that_fits(setup, composed.as_ref(), ledger, tuning, window)? {
                Some(body) => body,
                None => return Ok(None),
            },
        };
        let text = String::from_utf8_lossy(&body).into_owned();
        let call = model_call(model, purpose, grant.rule, body.len());
        let call = ModelCall { data, body: Some(Splice::new(&self.sent, &text)), ..call };
        ledger.commit(vec![Event::ModelRequested(call)])?;
        // Only its closing brackets may differ.
        let start = self.sent.trim_end_matches(['"', '}', ']']);
        self.counted.take_if(|_| !text.starts_with(start));
        self.weight = weight(&body, model, ledger.conversation());
        self.sent = text;

        let (route, shared) = (setup.route.clone(), Arc::clone(&setup.runner.shared));
        let (mode, silence) = (model.tool_calls, setup.limits.model_silence);
        let (idle_worker, reader) =
            (self.subscription.clone(), composed.as_ref().map(Composed::reader));
        let (sender, text) = mpsc::unbounded_channel();
        let reply = Box::pin(async move {
            let complete = async |mode, hear: &dyn Fn(String)| {
                subscription::complete(
                    (&shared, &route, &idle_worker),
                    &grant,
                    body,
                    (mode, silence),
                    hear,
                )
                .await
            };
            match consultation {
                Some(_) => {
                    specialist::bounded(async |hear| complete(ToolCallMode::Native, hear).await)
                        .await
                }
                None => match (complete(mode, &|text| drop(sender.send(text))).await?, reader) {
                    (reply, Some(reader)) => {
                        Ok(reader.read(reply).await.map_err(ModelError::Own)?)
                    }
                    (reply, None) => Ok(reply),
                },
            }
        });
        Ok(Some(ModelRequest { reply, text, shown: 0 }))
    }

    /// Whether the model that gave this reply saw only a part of the request.
    pub(crate) fn was_cut(&mut self, reply: &Reply) -> bool {
        let (bytes, before) = (self.weight, self.counted.take());
        let is_cut = reply.is_to_cut_prompt(bytes, before);
        let usage = reply.receipt.usage.filter(|_| !is_cut);
        self.counted = usage.map(|usage| Counted { bytes, tokens: usage.prompt_tokens });
        is_cut
    }

    /// What has been learned of the service, and the most bytes that the model takes.
    fn fit(&mut self, model: &ModelSettings, ledger: &Ledger) -> (Tuning, usize) {
        self.learned.take_if(|learned| learned.model != *model);
        let Learned { tuning, overflow_bytes, .. } = *self.learned.get_or_insert_with(|| Learned {
            model: model.clone(),
            tuning: Tuning::new(model),
            overflow_bytes: usize::MAX,
        });
        let has_pictures = ledger.conversation().pictures().next().is_some();
        let window = model
            .window()
            .map_or(usize::MAX, |tokens| ledger.spending().bytes_for(tokens, has_pictures));
        (tuning, window.min(overflow_bytes))
    }

    /// Unless it fails the turn, returns how long to wait before asking again.
    pub(crate) fn recover(
        &mut self,
        failure: Failure,
        setup: &TurnSetup,
        ledger: &mut Ledger,
    ) -> Result<Option<Duration>> {
        let Failure { error, retry_after } = failure;
        let Some(learned) = &mut self.learned else { return Ok(None) };
        if learned.tuning.adapt(&error) {
            return Ok(None);
        }
        let attempts = setup.limits.model_retries;
        let wait =
            retry_after.unwrap_or_default().max(LONGEST_WAIT.min(FIRST_WAIT * (1 << self.retries)));
        let is_consulting = !ledger.conversation().consultations().is_empty();
        let event = match error {
            ModelError::StaleReasoning if ledger.conversation().has_reasoning() => {
                Event::ReasoningDropped
            }
            ModelError::ContextFull | ModelError::OutputLimit | ModelError::PromptCut
                if self.shortenings < SHORTENINGS
                    && (is_consulting || ledger.conversation().can_shorten(None)) =>
            {
                self.shortenings += 1;
                learned.overflow_bytes = learned.overflow_bytes.min(self.weight);
                learned.tuning.widen(&learned.model);
                if is_consulting {
                    // The specialist's excerpt follows the window.
                    return Ok(None);
                }
                Event::HistoryShortened { to_bytes: None }
            }
            _ if error.is_passing() && self.retries < attempts && wait <= LONGEST_WAIT => {
                self.retries += 1;
                let (error, attempt, wait_ms) =
                    (error.diagnostic(), self.retries, wait.as_millis() as u64);
                return ledger
                    .commit(vec![Event::ModelRetrying { error, attempt, attempts, wait_ms }])
                    .map(|()| Some(wait));
            }
            _ => {
                if matches!(error, ModelError::KeyRefused(..)) {
                    setup.runner.shared.keys.discard_fetched();
                }
                self.rest();
                Event::TurnFailed { error: in_turn(&error, retry_after) }
            }
        };
        ledger.commit(vec![event]).map(|()| None)
    }

    /// The next request is a first attempt.
    pub(crate) fn rest(&mut self) {
        (self.shortenings, self.retries) = (0, 0);
    }
}

/// Tells the model how the project stands. If that cannot be found out, it fails the turn and says so.
pub(super) fn brief(setup: &TurnSetup, ledger: &mut Ledger) -> Result<bool> {
    match setup.briefing(ledger.conversation()) {
        Ok(None) => Ok(true),
        Ok(Some(event)) => ledger.commit(vec![event]).map(|()| true),
        Err(error) => ledger.commit(vec![Event::TurnFailed { error }]).map(|()| false),
    }
}

/// The size of a request's `body`, with each picture counted as the text that it costs.
fn weight(body: &[u8], model: &ModelSettings, conversation: &Conversation) -> usize {
    let pictures = conversation.pictures().filter(|_| model.takes_images());
    pictures.fold(body.len(), |size, it| (size + PICTURE_BYTES).saturating_sub(it.len()))
}

/// Condenses to half of the window, so that the start of the request then stays the same for a while.
/// `None` if that has outdated what was `composed`, or the turn has failed.
fn body_that_fits(
    setup: &TurnSetup,
    composed: Option<&Composed>,
    ledger: &mut Ledger,
    tuning: Tuning,
    window: usize,
) -> Result<Option<Vec<u8>>> {
    let (model, own_tools) = (&setup.model, tools::specs(setup.offer));
    let cache_key = Digest::of(format!("{} {}", setup.confirmation, ledger.view().session_id));
    // Escaping makes text longer than it is counted, so once may not be enough.
    let mut shortenings = 0..SHORTENINGS;
    while composed.is_some() || brief(setup, ledger)? {
        let conversation = ledger.conversation();
        let own_system = conversation.briefing().map(Briefing::system).unwrap_or_default();
        let (system, mut messages, tools) = match composed {
            Some(Composed { system, messages, tools, .. }) => {
                (system, messages.iter().map(Cow::Borrowed).collect(), tools)
            }
            None => (&own_system, conversation.messages(), &own_tools),
        };
        messages.retain(|it| model.takes_images() || !matches!(**it, Message::Pictures(_)));
        let body = Prompt { system, messages: &messages, tools, cache_key: cache_key.hex() }
            .encode(model, tuning);
        let weight = weight(&body, model, conversation);
        if weight <= window / 5 * 4 || shortenings.next().is_none() {
            return Ok(Some(body));
        }
        let size = conversation.size();
        let to_bytes = Some(size.saturating_sub(weight - window / 2).max(size / 4));
        if !conversation.can_shorten(to_bytes) {
            return Ok(Some(body));
        }
        ledger.commit(vec![Event::HistoryShortened { to_bytes }])?;
        if composed.is_some() {
            break;
        }
    }
    Ok(None)
}

/// By the policy as it is now, not as it was when the turn began.
fn clearance(setup: &TurnSetup, ledger: &Ledger) -> Result<(Grant, DataAccess)> {
    let (runner, project) = (&setup.runner, &setup.runner.shared.project);
    // Whoever moves to another service, perhaps a local one, means for nothing more to go to this one.
    let chosen = project.settings().ok().and_then(|settings| settings.model);
    if chosen.is_some_and(|chosen| chosen.service() != *setup.route.service()) {
        return Err(Code::TurnCutShort.says(
            "another model was connected during this turn",
            NextStep::resume(" to go on with it"),
        ));
    }
    let grant = project.grant(setup.route.service().clone())?;
    let (access, register) = runner.shared.clear_route(&setup.model)?;
    if ledger.conversation().is_outdated(access, &register) {
        return Err(Code::TurnCutShort
            .says("files were hidden from the model during this turn", "send your message again"));
    }
    if grant.supply.has_key() {
        runner.confinement()?.refuse_exposed_supply(&grant)?;
    }
    let limits = setup.limits.within(&project.deployment()?.caps);
    let obstacle = ledger.spending().obstacle(&limits, &setup.model);
    obstacle
        .or_else(|| ledger.progress().obstacle(limits.steps_per_turn))
        .map_or(Ok((grant, access)), Err)
}

fn in_turn(error: &ModelError, retry_after: Option<Duration>) -> Diagnostic {
    let mut error = error.diagnostic();
    if let Some(wait) = retry_after.filter(|wait| *wait > LONGEST_WAIT) {
        error = error
            .instead(format!("wait {} minutes, as the service asks", wait.as_secs().div_ceil(60)));
    }
    if error.code == Code::ContextFull { error } else { error.then(NextStep::resume("")) }
}
