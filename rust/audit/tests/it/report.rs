use heartwood_audit::Tally;
use heartwood_protocol::report::Findings;
use serde_json::{Value, json};

fn findings(records: &[(u64, &str, Value)]) -> Findings {
    let mut tally = Tally::default();
    for (sequence, kind, payload) in records {
        let record = json!({ "sequence": sequence, "event_type": kind, "payload": payload });
        tally.add(record.to_string().as_bytes());
    }
    tally.finish()
}

#[test]
fn gaps_denials_and_skills_are_named() {
    let gap =
        json!([{ "name": "keys", "enforced": true }, { "name": "network", "enforced": false }]);
    let found = findings(&[
        (0, "sandbox.measured", json!({ "tier": "supervised", "properties": gap })),
        (1, "sandbox.measured", json!({ "tier": "none" })),
        (
            2,
            "model_call.decision.recorded",
            json!({ "decision": "deny", "origin": "https://a.test" }),
        ),
        (3, "skill.installed", json!({ "name": "cohort" })),
    ]);
    let notes = [&found.sandbox_tests, &found.denials, &found.skills].into_iter().flatten();
    let expected = [
        "supervised: NOT enforced: network",
        "There was NO sandbox",
        "The policy refused a request to https://a.test",
        "A Skill was approved and installed (name: cohort)",
    ];
    assert_eq!(notes.map(|note| &note.what).collect::<Vec<_>>(), expected);
    assert!(found.routes.is_empty());
}

#[test]
fn an_outcome_belongs_to_no_decision_of_another_chain() {
    let allowed = json!({ "decision": "allowed", "actions": [1] });
    let ended = json!({ "action": 1, "outcome": "failed" });
    for (sequence, outcomes) in [(1, 1), (0, 0)] {
        let found = findings(&[
            (0, "confirmation.resolved", allowed.clone()),
            (sequence, "tool.execution.recorded", ended.clone()),
        ]);
        assert_eq!(found.decisions[0].outcomes.len(), outcomes);
    }
}
