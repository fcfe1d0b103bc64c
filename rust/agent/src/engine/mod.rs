//! OpenHands as a session's engine. Its agent composes each request and reads the model's calls.
//!
//! It is handed the history anew for each step, and hands back only words. Whether a request is
//! sent, and what runs, is decided and recorded as for the native engine.

pub mod subscription;
mod worker;

use std::borrow::Cow;
use std::sync::Arc;

use heartwood_exec::ServiceState;
use heartwood_exec::launch::confinement::WorkerReach;
use heartwood_models::{Message, Reply, ToolCall, ToolSpec};
use heartwood_project::engine::{EngineChoice, not_allowed};
use heartwood_protocol::Result;
use heartwood_protocol::engine::Engine;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::worker::IdleWorker;
use self::worker::{Worker, failed, misspoke};
use crate::context::briefing::Briefing;
use crate::context::conversation::Conversation;
use crate::tools::{self, Offer};

const SOURCE: &str = include_str!("conversation.py");

/// A request as OpenHands would have it.
pub(crate) struct Composed {
    pub system: String,
    pub messages: Vec<Message>,
    pub tools: Vec<ToolSpec>,
    /// The SDK's version, if it was started for this.
    pub started: Option<String>,
    history: Vec<Message>,
    reader: Reader,
}

/// The worker that waits for the reply to its request.
#[derive(Clone)]
pub(crate) struct Reader {
    idle_worker: IdleWorker,
    /// A worker keeps to the tools that it was first given.
    tools: String,
}

#[derive(Deserialize)]
struct Request {
    version: String,
    system: String,
    messages: Vec<Said>,
    tools: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
struct Said {
    role: String,
    text: String,
    calls: Vec<Called>,
}

#[derive(Serialize, Deserialize)]
struct Called {
    id: String,
    name: String,
    arguments: String,
}

/// A session keeps the engine that it began with.
pub(crate) fn of(
    begun: Option<Engine>,
    EngineChoice { engine, is_required }: EngineChoice,
) -> Result<Engine> {
    match begun {
        Some(begun) if is_required && begun != engine => Err(not_allowed(begun)),
        begun => Ok(begun.unwrap_or(engine)),
    }
}

pub(crate) fn compose(
    idle_worker: &IdleWorker,
    shared: &Arc<ServiceState>,
    offer: Offer,
    conversation: &Conversation,
) -> impl Future<Output = Result<Composed>> + use<> {
    let (shared, specs) = (Arc::clone(shared), tools::specs(offer));
    let history: Vec<_> = conversation.messages().into_iter().map(Cow::into_owned).collect();
    let (instructions, skills) =
        conversation.briefing().map(Briefing::for_openhands).unwrap_or_default();
    let order = json!({
        "instructions": instructions,
        "skills": skills,
        "tools": specs,
        "history": history.iter().filter_map(said).collect::<Vec<_>>(),
    });
    let reader = Reader { idle_worker: idle_worker.clone(), tools: order["tools"].to_string() };
    async move {
        // One that has died since its last step is replaced.
        let mut answered = None;
        if let Some(mut worker) = reader.idle_worker.take(&reader.tools) {
            answered = worker.ask(&order).await.ok().map(|request| (request, worker));
        }
        let is_new = answered.is_none();
        let (Request { version, system, messages, tools }, worker) = match answered {
            Some(answered) => answered,
            None => {
                let mut worker = Worker::start(&shared, SOURCE, &[], WorkerReach::default())?;
                (worker.ask(&order).await?, worker)
            }
        };
        reader.idle_worker.put_back(&reader.tools, worker);
        let offered = |mut tool: Value| {
            let spec = specs.iter().find(|spec| tool["name"] == spec.name)?;
            Some(ToolSpec { parameters: tool["parameters"].take(), ..*spec })
        };
        let tools = tools.into_iter().map(offered).collect::<Option<_>>().ok_or_else(misspoke)?;
        let messages = restored(messages, &history).ok_or_else(misspoke)?;
        Ok(Composed {
            system,
            messages,
            tools,
            started: is_new.then_some(version),
            history,
            reader,
        })
    }
}

impl Composed {
    /// Guidance or a job's result may have come meanwhile.
    pub(crate) fn is_current(&self, conversation: &Conversation) -> bool {
        conversation.messages().iter().map(|message| &**message).eq(&self.history)
    }

    pub(crate) fn reader(&self) -> Reader {
        self.reader.clone()
    }
}

impl Reader {
    /// The reply with its calls as OpenHands understands them, which forgives some wrong names.
    pub(crate) async fn read(self, mut reply: Reply) -> Result<Reply> {
        #[derive(Deserialize)]
        struct Made {
            calls: Vec<Called>,
        }
        if reply.calls.is_empty() {
            return Ok(reply);
        }
        let mut worker = self
            .idle_worker
            .take(&self.tools)
            .ok_or_else(|| failed("ended while the model replied"))?;
        let calls = reply.calls.iter().map(called).collect();
        let said = Said { role: "assistant".to_owned(), text: reply.text.clone(), calls };
        let Made { calls } = worker.ask(&json!({ "reply": said })).await?;
        if calls.len() != reply.calls.len() {
            return Err(misspoke());
        }
        self.idle_worker.put_back(&self.tools, worker);
        // One that was cut off stays so.
        for (call, read) in
            reply.calls.iter_mut().zip(calls).filter(|(call, _)| call.arguments.is_some())
        {
            (call.name, call.arguments) = (read.name, serde_json::from_str(&read.arguments).ok());
        }
        Ok(reply)
    }
}

fn said(message: &Message) -> Option<Said> {
    let (role, text, calls) = match message {
        Message::User(text) | Message::Notice(text) => ("user", &text[..], Vec::new()),
        Message::Pictures(_) => return None,
        Message::Assistant { text, calls, .. } => {
            ("assistant", &text[..], calls.iter().map(called).collect())
        }
        Message::ToolResult { output, .. } => ("tool", &output[..], Vec::new()),
    };
    Some(Said { role: role.to_owned(), text: text.to_owned(), calls })
}

fn called(ToolCall { id, name, arguments, .. }: &ToolCall) -> Called {
    let arguments = arguments.as_ref().map(Value::to_string).unwrap_or_default();
    Called { id: id.clone(), name: name.clone(), arguments }
}

/// Gives the SDK's messages back what it has no place for: reasoning, pictures, and how each call was written.
fn restored(messages: Vec<Said>, history: &[Message]) -> Option<Vec<Message>> {
    let is_words = |message: &&Message| matches!(message, Message::User(_) | Message::Notice(_));
    let is_pictures = |message: &&Message| matches!(message, Message::Pictures(_));
    let mut originals = history.iter().filter(|message| !is_words(message)).peekable();
    let mut restored = Vec::new();
    for Said { role, text, .. } in messages {
        if role == "user" {
            restored.push(Message::User(text));
            continue;
        }
        restored.extend(std::iter::from_fn(|| originals.next_if(is_pictures)).cloned());
        let mut message = originals.next()?.clone();
        match (&mut message, role.as_str()) {
            (Message::Assistant { text: own, .. }, "assistant")
            | (Message::ToolResult { output: own, .. }, "tool") => *own = text,
            _ => return None,
        }
        restored.push(message);
    }
    restored.extend(std::iter::from_fn(|| originals.next_if(is_pictures)).cloned());
    originals.next().is_none().then_some(restored)
}
