//! What a model says that its run on the real data will write.

use heartwood_protocol::checks::{DeclaredOutput, Role};
use serde_json::Value;

use super::Arguments;

const MAX_BYTES: usize = 16 << 10;
const FORM: &str = r#"`outputs` must be a list such as [{"file": "n.csv", "purpose": "…", "columns": {"n": "count"}}], of up to 16 KiB; a role is label, count, share, estimate or setting"#;

impl Arguments<'_> {
    pub(super) fn outputs(&self) -> Result<Vec<DeclaredOutput>, String> {
        let given = &self.0["outputs"];
        // Small models put a list in quotes.
        let unquoted = given.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        let outputs = match unquoted.as_ref().unwrap_or(given) {
            _ if given.to_string().len() > MAX_BYTES => None,
            Value::Null => Some(Vec::new()),
            Value::Array(outputs) => outputs
                .iter()
                .map(|it| {
                    output(it["file"].as_str().or(it["path"].as_str()).or(it["name"].as_str())?, it)
                })
                .collect(),
            Value::Object(outputs) => outputs.iter().map(|(file, it)| output(file, it)).collect(),
            _ => None,
        };
        outputs.ok_or_else(|| FORM.to_owned())
    }
}

fn output(file: &str, said: &Value) -> Option<DeclaredOutput> {
    let file = file
        .rsplit_once("HEARTWOOD_OUTPUT")
        .map_or(file, |(_, below)| below.trim_start_matches(['}', '/']));
    let columns = match &said["columns"] {
        Value::Null => Some(Default::default()),
        Value::Object(columns) => columns
            .iter()
            .map(|(name, role)| Some((name.clone(), Role::named(role.as_str()?)?)))
            .collect(),
        _ => None,
    };
    let purpose = said["purpose"].as_str().or(said.as_str()).unwrap_or_default().to_owned();
    Some(DeclaredOutput { file: file.to_owned(), purpose, columns: columns? })
}
