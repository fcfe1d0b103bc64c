//! Audit records in words, for the report and for Activity.

use serde_json::Value;

/// A record in words: what happened, and its details.
pub fn describe<'a>(event_type: &'a str, payload: &Value) -> (&'a str, String) {
    (title(event_type), details(payload))
}

fn details(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            let shown = fields.iter().filter(|(name, value)| {
                !name.ends_with("_hash") && !name.ends_with("_sha256") && !value.is_null()
            });
            let field = |(name, value): (&String, &Value)| match value {
                Value::Object(_) | Value::Array(_) => {
                    format!("{} ({})", name.replace('_', " "), details(value))
                }
                _ => format!("{}: {}", name.replace('_', " "), details(value)),
            };
            shown.map(field).collect::<Vec<_>>().join(", ")
        }
        Value::Array(items) => items.iter().map(details).collect::<Vec<_>>().join("; "),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn title(event_type: &str) -> &str {
    match event_type {
        "agent.lifecycle.updated" => "The turn ended",
        "agent_message.emitted" => "The model replied",
        "audit.checkpointed" => "A checkpoint was signed",
        "audit.loss_accepted" => "The loss of entries was accepted",
        "audit.signer_chosen" => "A signer was chosen",
        "command.received" => "A command arrived",
        "confirmation.requested" => "Review was asked for",
        "confirmation.resolved" => "A decision was made",
        "data.added" => "Data was declared controlled",
        "data.closed" => "Files were closed to the model",
        "data.dictionary_released" => {
            "Common values or reference files were released with a stand-in"
        }
        "data.kept" => "Held files were kept from the model",
        "data.opened" => "Files were opened to the model",
        "data.released" => "An output was released",
        "data.removed" => "Data was declared no longer controlled",
        "data.route_approved" => "A model was approved for controlled data",
        "data.route_revoked" => "A model's approval was taken back",
        "data.rule_chosen" => "The rule for outputs was chosen",
        "data.run_discarded" => "A run's outputs were discarded",
        "data.run_started" => "Code was run on the real data",
        "data.sealed" => "The data became readable, and the whole project controlled",
        "database.listed" => "A database was asked for its tables and columns",
        "database.looked_up" => "The agent looked up tables, columns or public codes",
        "packages.requested" => "A package host was opened for an installation",
        "query.billed" => "What a query cost was noted",
        "query.checked" => "A database was asked to check a statement",
        "query.sent" => "A query was sent to BigQuery",
        "query.started" => "A query was run on the real data",
        "egress.denied" => "A connection was blocked",
        "engine.started" => "The engine was started",
        "project.signed_in" => "The researcher signed in with ChatGPT",
        "error.recorded" => "An error stopped the turn",
        "files.changed" => "Files changed",
        "data.run_traced" => "What a run on the real data read was noted",
        "files.traced" => "What an action read and wrote was noted",
        "job.cancelled" => "A job was cancelled",
        "job.ended" => "A job ended",
        "outputs.decided" => "The agent was told what was released",
        "job.named" => "A job was about to start",
        "reproduction.ended" => "A reproduction ended",
        "reproduction.started" => "A file's steps were run again",
        "files.undone" => "Changes were undone",
        "history.shortened" => "The model's history was shortened",
        "history.withheld" => "Earlier conversation was withheld from the model",
        "model_call.decision.recorded" => "A request to the model was decided on",
        "history.briefed" => "The model was told of the project",
        "history.reasoning_dropped" => "The model's reasoning was left out",
        "model_call.retried" => "A request will be tried again",
        "notification.sent" => "A notification was sent",
        "notifications.changed" => "Notifications were set or switched off",
        "repair.traced" => "What a repair wrote was noted",
        "repair.applied" => "A repair was applied",
        "repair.configured" => "Repair was set up or switched off",
        "repair.discarded" => "A repair was discarded",
        "repair.ended" => "A repair ended",
        "repair.published" => "A repair was handed out for a pull request",
        "repair.queued" => "An error was queued for repair",
        "repair.started" => "A repair started",
        "repair.tested" => "A repair's tests were run",
        "repair.token_drawn" => "The webhook's token was replaced",
        "pictures.drawn" => "Pictures were kept for the model",
        "plan.recorded" => "The model used its plan",
        "project.key_forgotten" => "The key was forgotten",
        "project.key_remembered" => "The key was saved in the keyring",
        "project.model_validated" => "The model was tested",
        "project.confirmed" => "The project was confirmed",
        "project.model_chosen" => "A model was chosen",
        "project.model_added" => "A local model was added",
        "project.model_removed" => "A local model was removed",
        "project.session_deleted" => "A session was deleted",
        "project.taken_over" => "The project was taken over",
        "project.terms_changed" => "A setting changed",
        "runtime.allocation_requested" => "Slurm was asked for an allocation",
        "runtime.ended" => "The local model ended",
        "runtime.started" => "The local model was started",
        "sandbox.measured" => "The sandbox was tested",
        "session.paused" => "Paused",
        "session.renamed" => "The session was renamed",
        "session.resumed" => "Resumed",
        "skill.declined" => "A Skill was declined",
        "skill.installed" => "A Skill was approved and installed",
        "skill.loaded" => "The agent loaded a Skill",
        "skill.refused" => "A Skill was refused",
        "skill.removed" => "A Skill was removed",
        "skill.source_refreshed" => "A source of Skills was read",
        "skill.withdrawn" => "A loaded Skill was withdrawn",
        "skill_call.proposed" => "The agent asked for a Skill",
        "stand_in.planted" => "The agent put its own values in a stand-in",
        "specialist.answered" => "A specialist answered",
        "specialist.asked" => "A specialist was asked",
        "specialist.dropped" => "A question to a specialist was dropped",
        "tool.execution.recorded" => "An action ended",
        "tool.execution.started" => "An action started",
        "tool_call.proposed" => "An action was proposed",
        "user_message.recorded" => "You sent a message",
        other => other,
    }
}
