//! The tools that load a Skill and consult a specialist. Neither runs anything or reads a file of
//! the project's, so they are not actions and have no review.

use heartwood_models::{Redactor, ToolCall, ToolSpec};
use heartwood_protocol::{Asked, Code, Diagnostic, Event, Specialist};
use serde_json::{Value, json};

pub(crate) const SKILL: &str = "invoke_skill";
pub(crate) const SPECIALIST: &str = "consult_specialist";

const QUESTION_CHARS: usize = 4000;

enum Aside<'a> {
    Skill(&'a str),
    Consultation(Specialist, &'a str),
}

pub(super) fn specs() -> [ToolSpec; 2] {
    let text = json!({ "type": "string" });
    let first_words = Specialist::ALL.map(|specialist| specialist.name().split('-').next());
    let specialists = json!({ "type": "string", "enum": first_words });
    [
        ToolSpec {
            name: SKILL,
            description: "Load a Skill's instructions.",
            parameters: json!({ "type": "object", "properties": { "name": text }, "required": ["name"] }),
        },
        ToolSpec {
            name: SPECIALIST,
            description: "Get a second opinion, if asked or much is at stake.",
            parameters: json!({
                "type": "object",
                "properties": { "specialist": specialists, "question": text },
                "required": ["specialist", "question"],
            }),
        },
    ]
}

/// `None` for a call to another tool, and for a malformed one, which is answered as any other is.
pub(crate) fn event(call: &ToolCall, redactor: &Redactor) -> Option<Event> {
    let aside = read(&call.name, call.arguments.as_ref()?)?.ok()?;
    let call = Asked { id: redactor.text(&call.id), as_text: call.as_text };
    Some(match aside {
        Aside::Skill(name) => {
            Event::SkillAsked { name: redactor.text(&format!("{name:.200}")), call }
        }
        Aside::Consultation(specialist, question) => Event::SpecialistAsked {
            specialist,
            question: redactor.text(question),
            call: Some(call),
        },
    })
}

/// What is wrong with a call to one of these tools.
pub(super) fn fault(tool: &str, arguments: &Value) -> Option<String> {
    read(tool, arguments)?.err()
}

fn read<'a>(tool: &str, arguments: &'a Value) -> Option<Result<Aside<'a>, String>> {
    let text = |name: &str| {
        let text = arguments[name].as_str().map(str::trim).filter(|text| !text.is_empty());
        text.ok_or_else(|| format!("`{name}` is required, as a string"))
    };
    let consultation = || {
        let names = || {
            format!(
                "`specialist` must be one of {}",
                Specialist::ALL.map(Specialist::name).join(", ")
            )
        };
        let specialist = Specialist::named(text("specialist")?).ok_or_else(names)?;
        let question = question(text("question")?).map_err(|error| error.message)?;
        Ok(Aside::Consultation(specialist, question))
    };
    match tool {
        SKILL => Some(text("name").map(Aside::Skill)),
        SPECIALIST => Some(consultation()),
        _ => None,
    }
}

pub(crate) fn question(text: &str) -> Result<&str, Diagnostic> {
    Some(text.trim())
        .filter(|text| (1..=QUESTION_CHARS).contains(&text.chars().count()))
        .ok_or_else(|| {
            Code::BadInput.says(
                "a question to a specialist must have 1 to 4,000 characters",
                "ask briefly: it sees the latest part of the session too",
            )
        })
}
