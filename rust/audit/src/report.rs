//! What a reviewer wants to know, gathered from audit records alone.
//!
//! So a report holds nothing that an export does not, and can be made from a checkpoint, even one of
//! the Python Heartwood's. What a record lacks is left out, never guessed.

use std::collections::HashMap;

use heartwood_protocol::report::{Decision, Findings, Note, Route};
use serde_json::Value;

/// Takes the records of one chain after another.
#[derive(Default)]
pub struct Tally {
    findings: Findings,
    /// The tool and risk of each action that awaits a decision.
    proposed: HashMap<String, String>,
    /// The decision on each action that has not ended.
    decided: HashMap<String, usize>,
    /// The job that each such action starts.
    starting: HashMap<String, String>,
    /// For each job that has not ended, its decision and its place among that one's outcomes.
    jobs: HashMap<String, (usize, usize)>,
    /// The route of the last request, which the next reply comes from.
    route: Option<usize>,
    /// The Python Heartwood names the actor on the command, not on the decision.
    commander: Option<String>,
    /// Its tokens sent and received so far.
    used: [u64; 2],
}

impl Tally {
    pub fn add(&mut self, record: &[u8]) {
        let Ok(record) = serde_json::from_slice::<Value>(record) else { return };
        if record["sequence"] == 0 {
            *self = Self { findings: std::mem::take(&mut self.findings), ..Self::default() };
        }
        let payload = &record["payload"];
        let note = |what: String| Note {
            at: text(&record["occurred_at"]),
            chain: text(&record["session_id"]),
            by: actor(&payload["actor"]),
            what,
        };
        let (kind, found) = (record["event_type"].as_str().unwrap_or_default(), &mut self.findings);
        match kind {
            "command.received" => self.commander = payload["actor_id"].as_str().map(str::to_owned),
            "tool_call.proposed" => {
                let tool = payload["tool_name"].as_str().unwrap_or("an unknown tool");
                let words = format!("{tool}, {} risk", text(&payload["risk"]));
                self.proposed.insert(action(payload), words);
            }
            "confirmation.resolved" => self.decide(note(text(&payload["decision"])), payload),
            "tool.execution.started" => {
                *found.actions_by_sandbox.entry(text(&payload["sandbox"])).or_default() += 1;
            }
            "tool.execution.recorded" => {
                if payload.get("exit_code").is_some() {
                    *found.actions_by_sandbox.entry("not recorded".to_owned()).or_default() += 1;
                }
                if let Some(index) = self.decided.remove(&action(payload)) {
                    let exit = || format!("exit status {}", text(&payload["exit_code"]));
                    let outcome = payload["outcome"].as_str().map_or_else(exit, str::to_owned);
                    let outcomes = &mut found.decisions[index].outcomes;
                    match self.starting.remove(&action(payload)).filter(|_| outcome == "succeeded")
                    {
                        Some(job) => {
                            self.jobs.insert(job, (index, outcomes.len()));
                            outcomes.push("started".to_owned());
                        }
                        None => outcomes.push(outcome),
                    }
                }
            }
            "job.named" => drop(self.starting.insert(action(payload), text(&payload["job"]))),
            "job.ended" => {
                if let Some((index, at)) = self.jobs.remove(&text(&payload["job"])) {
                    found.decisions[index].outcomes[at] = text(&payload["state"]);
                }
            }
            "model_call.decision.recorded" => {
                let decision = payload["decision"].get("decision").unwrap_or(&payload["decision"]);
                let origin = payload.get("origin").unwrap_or(&payload["decision"]["endpoint"]);
                match decision == "allow" {
                    true => self.request(text(origin), payload),
                    false => found
                        .denials
                        .push(note(format!("The policy refused a request to {}", text(origin)))),
                }
            }
            "agent_message.emitted" | "project.model_validated" | "specialist.answered" => {
                if let Some(route) = self.route.map(|index| &mut found.routes[index]) {
                    add(&mut route.prompt_tokens, &payload["usage"]["prompt_tokens"]);
                    add(&mut route.completion_tokens, &payload["usage"]["completion_tokens"]);
                }
            }
            // The Python Heartwood keeps a running total.
            "model.usage.updated" if payload["usage"]["usage_id"] == "total" => {
                if let Some(route) = self.route.map(|index| &mut found.routes[index]) {
                    let totals = [
                        ("prompt_tokens", &mut route.prompt_tokens),
                        ("completion_tokens", &mut route.completion_tokens),
                    ];
                    for ((name, total), before) in totals.into_iter().zip(&mut self.used) {
                        let now = payload["usage"][name].as_u64().unwrap_or(*before);
                        add(total, &now.saturating_sub(std::mem::replace(before, now)).into());
                    }
                }
            }
            "egress.denied" => {
                let reasons = payload["reasons"].as_array().into_iter().flatten().map(text);
                let reasons = reasons.collect::<Vec<_>>().join(", ");
                found.denials.push(note(format!("Connections were blocked: {reasons}")));
            }
            "sandbox.measured" => found.sandbox_tests.push(note(sandbox(payload))),
            _ if kind.starts_with("data.") => {
                found.controlled_data.push(note(change(kind, payload)))
            }
            _ if kind.starts_with("skill.") => found.skills.push(note(change(kind, payload))),
            _ if kind == "files.undone" || !payload["actor"].is_null() => {
                found.changes.push(note(change(kind, payload)));
            }
            _ => {}
        }
    }

    pub fn finish(mut self) -> Findings {
        let Findings {
            decisions, denials, sandbox_tests, skills, controlled_data, changes, ..
        } = &mut self.findings;
        decisions.sort_by(|a, b| a.at.cmp(&b.at));
        for notes in [denials, sandbox_tests, skills, controlled_data, changes] {
            notes.sort_by(|a, b| a.at.cmp(&b.at));
        }
        self.findings
    }

    fn decide(&mut self, Note { at, chain, by, what }: Note, payload: &Value) {
        let ids = match payload["actions"].as_array() {
            Some(ids) => ids.iter().map(text).collect(),
            None => vec![action(payload)],
        };
        let actions = ids.iter().filter_map(|id| self.proposed.remove(id)).collect();
        if matches!(what.as_str(), "allowed" | "approved") {
            self.decided.extend(ids.into_iter().map(|id| (id, self.findings.decisions.len())));
        }
        self.findings.decisions.push(Decision {
            at,
            chain,
            by: by.or_else(|| self.commander.clone()),
            verdict: what,
            proven: payload["proven"].as_bool(),
            actions,
            outcomes: Vec::new(),
        });
    }

    fn request(&mut self, origin: String, payload: &Value) {
        let (routes, model) = (&mut self.findings.routes, payload["model"].as_str());
        let known = routes.iter().position(|r| r.origin == origin && r.model.as_deref() == model);
        let index = known.unwrap_or_else(|| {
            routes.push(Route { origin, model: model.map(str::to_owned), ..Route::default() });
            routes.len() - 1
        });
        routes[index].requests += 1;
        let access = serde_json::from_value(payload["controlled_data"].clone()).ok();
        routes[index].controlled_data = routes[index].controlled_data.max(access);
        add(&mut routes[index].request_bytes, &payload["request_bytes"]);
        self.route = Some(index);
    }
}

fn add(total: &mut Option<u64>, amount: &Value) {
    if let Some(amount) = amount.as_u64() {
        *total = Some(total.unwrap_or_default().saturating_add(amount));
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => "unknown".to_owned(),
        other => other.to_string(),
    }
}

fn action(payload: &Value) -> String {
    text(payload.get("action").unwrap_or(&payload["tool_call_id"]))
}

fn actor(actor: &Value) -> Option<String> {
    if let Some(policy) = actor["policy"].as_str() {
        return Some(format!("the policy {policy}"));
    }
    let (uid, interface) = (actor["uid"].as_u64()?, text(&actor["interface"]));
    let user = actor["user"].as_str().unwrap_or("an account with no name");
    Some(format!("{user} (uid {uid}, {interface})"))
}

fn sandbox(payload: &Value) -> String {
    let properties = payload["properties"].as_array().map(Vec::as_slice).unwrap_or_default();
    let gaps = properties.iter().filter(|property| property["enforced"] != true);
    let gaps: Vec<_> = gaps.map(|property| text(&property["name"])).collect();
    match (text(&payload["tier"]).as_str(), &gaps[..]) {
        ("none", _) => "There was NO sandbox".to_owned(),
        (tier, []) => format!("{tier}: all {} protections held", properties.len()),
        (tier, gaps) => format!("{tier}: NOT enforced: {}", gaps.join(", ")),
    }
}

fn change(kind: &str, payload: &Value) -> String {
    let mut payload = payload.clone();
    payload.as_object_mut().map(|fields| fields.remove("actor"));
    let (title, details) = heartwood_protocol::audit_words::describe(kind, &payload);
    if details.is_empty() { title.to_owned() } else { format!("{title} ({details})") }
}
