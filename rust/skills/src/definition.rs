//! `SKILL.md`, read as authors really write it: whatever can be understood is, with a warning.

use heartwood_project::Text;
use heartwood_protocol::skills::Declared;
use heartwood_protocol::{Diagnostic, Result};
use serde_json::{Map, Value};

use crate::tree::{Tree, refusal};

const FILE: &str = "SKILL.md";
const KEYS: [&str; 6] =
    ["name", "description", "license", "compatibility", "metadata", "allowed-tools"];
const MAX_FRONT_MATTER_BYTES: usize = 64 << 10;
const MAX_NAME_BYTES: usize = 64;
pub(crate) const MAX_DESCRIPTION_CHARS: usize = 1024;

pub(crate) struct Definition {
    /// Safe as a file name, in a command and in the record.
    pub name: String,
    pub description: String,
    pub license: Option<String>,
    pub compatibility: Option<String>,
    pub declared: Declared,
    pub body: String,
    /// How it departs from the Agent Skills specification. Each follows "the Skill".
    pub faults: Vec<String>,
    pub has_mcp_servers: bool,
    metadata: Map<String, Value>,
}

impl Definition {
    /// `folder` is the name of the folder that the tree was in.
    pub(crate) fn read(tree: &Tree, folder: &str) -> Result<Self> {
        let mut faults = Vec::new();
        let text = text(tree, &mut faults)?;
        let (yaml, body) = split(&text)?;
        let mut fields = front_matter(&yaml, &mut faults)?;
        let at = |key: &str| {
            on_line(&yaml, |line| key_of(line).is_some_and(|it| it.eq_ignore_ascii_case(key)))
        };
        let field = |key: &str| fields.get(key).and_then(scalar);

        let description = field("description").ok_or_else(|| {
            refusal(
                FILE,
                "has no description",
                "add `description:` to it, saying when to use the Skill",
            )
        })?;
        if description.chars().count() > MAX_DESCRIPTION_CHARS {
            faults.push(format!(
                "has a description of over 1,024 characters{}; the model is shown the start",
                at("description")
            ));
        }
        let before = faults.len();
        let name = name(field("name"), folder, &mut faults)?;
        faults[before..].iter_mut().for_each(|fault| *fault += &at("name"));
        let (license, compatibility) = (field("license"), field("compatibility"));
        let unknown: Vec<_> =
            fields.keys().filter(|key| !KEYS.contains(&key.as_str())).cloned().collect();
        if !unknown.is_empty() {
            faults.push(format!(
                "has keys that are ignored: {:.200}{}",
                unknown.join(", "),
                at(&unknown[0])
            ));
        }
        let has_mcp_servers = unknown.iter().any(|key| key.to_lowercase().starts_with("mcp"))
            || tree.manifest().any(|file| file.role == "mcp-config");
        let mut metadata = match fields.remove("metadata") {
            Some(Value::Object(metadata)) => metadata,
            None | Some(Value::Null) => Map::new(),
            Some(_) => {
                faults.push(format!(
                    "has `metadata` that is not a map, and is ignored{}",
                    at("metadata")
                ));
                Map::new()
            }
        };
        // YAML would read the version 1.10 as 1.1.
        for (key, value) in metadata.iter_mut().filter(|(_, value)| value.is_number()) {
            let line = yaml
                .lines()
                .find(|line| line.starts_with([' ', '\t']) && key_of(line) == Some(key));
            let written = line.and_then(|line| line.split_once(':')?.1.split_whitespace().next());
            match written {
                Some(written) => *value = written.into(),
                None if value.is_f64() => faults.push(format!(
                    "has a number without quotes for `{key:.80}`, so YAML reads 1.10 as 1.1{}",
                    at("metadata")
                )),
                None => {}
            }
        }
        if let Some((key, _)) =
            metadata.iter().find(|(_, value)| value.is_object() || value.is_array())
        {
            faults.push(format!(
                "has maps or lists under `metadata`, where only text is expected{}",
                at(key)
            ));
        }
        let own = |key: &str| metadata.get(&format!("heartwood.{key}"));
        let declared = Declared {
            tools: fields.get("allowed-tools").and_then(list),
            requires_network: own("requires-network").and_then(scalar).and_then(|text| match text
                .to_lowercase()
                .as_str()
            {
                "true" | "yes" => Some(true),
                "false" | "no" => Some(false),
                _ => None,
            }),
            phi_risk: own("phi-risk").and_then(scalar),
            dataset_types: own("dataset-types").and_then(list),
            platforms: own("platforms").and_then(list),
            approval_summary: own("approval-summary").and_then(scalar),
        };
        let body = body.trim().to_owned();
        Ok(Self {
            name,
            description,
            license,
            compatibility,
            declared,
            body,
            faults,
            has_mcp_servers,
            metadata,
        })
    }

    /// The value of `heartwood.<key>` in the metadata.
    pub(crate) fn own(&self, key: &str) -> Option<String> {
        self.metadata.get(&format!("heartwood.{key}")).and_then(scalar)
    }

    /// Some agents run what follows when they load the Skill.
    pub(crate) fn has_inline_shell(&self) -> bool {
        self.body.contains("!`")
            || self.body.lines().any(|line| line.trim_start().starts_with("```!"))
    }
}

/// Lower-case letters and digits, with single hyphens between them.
pub(crate) fn is_name(text: &str) -> bool {
    !text.is_empty() && slug(text) == text
}

/// White space as one line has it.
pub(crate) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn slug(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let words: Vec<_> =
        lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    format!("{:.MAX_NAME_BYTES$}", words.join("-")).trim_end_matches('-').to_owned()
}

fn name(written: Option<String>, folder: &str, faults: &mut Vec<String>) -> Result<String> {
    let mut names = [slug(written.as_deref().unwrap_or_default()), slug(folder)].into_iter();
    let name = names.find(|name| !name.is_empty()).ok_or_else(|| {
        refusal(
            FILE,
            "has no usable name",
            "give it a `name:` of lower-case letters, digits and hyphens",
        )
    })?;
    match written {
        None => faults.push(format!("has no name, so it is called `{name}`")),
        Some(written) if written != name => {
            faults.push(format!(
                "has the name `{written:.80}`, which is not valid, so it is called `{name}`"
            ));
        }
        Some(_) if name != folder => faults.push(format!("is named `{name}`, unlike its folder")),
        Some(_) => {}
    }
    Ok(name)
}

fn text(tree: &Tree, faults: &mut Vec<String>) -> Result<String> {
    let Some((file, content)) = tree.files().find(|(file, _)| file.path.eq_ignore_ascii_case(FILE))
    else {
        let inner = tree.manifest().find_map(|file| file.path.strip_suffix("/SKILL.md"));
        let hint = inner
            .map_or("name the folder that holds the Skill's SKILL.md".to_owned(), |inner| {
                format!("name one Skill's own folder, such as `{inner}` in this one")
            });
        return Err(refusal(FILE, "is missing", &hint));
    };
    if file.path != FILE {
        faults.push(format!("has `{}` where `{FILE}` is expected", file.path));
    }
    let text = Text::decode(content)
        .ok_or_else(|| refusal(FILE, "is not text", "save it as plain text"))?;
    Ok(text.content.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The front matter, after as many empty lines as keep its line numbers, and the body.
fn split(text: &str) -> Result<(String, &str)> {
    let fault = |why| {
        refusal(FILE, why, "start it with a line of ---, `name:`, `description:` and another ---")
    };
    let mut lines =
        text.split_inclusive('\n').enumerate().skip_while(|(_, line)| line.trim().is_empty());
    let opening = lines.next().filter(|(_, line)| line.trim() == "---");
    let (above, _) = opening.ok_or_else(|| fault("does not start with front matter"))?;
    let mut yaml = "\n".repeat(above + 1);
    for (number, line) in lines {
        if line.trim_end() == "---" {
            let used = text.split_inclusive('\n').take(number + 1).map(str::len).sum();
            return Ok((yaml, &text[used..]));
        }
        yaml += line;
        if yaml.len() > MAX_FRONT_MATTER_BYTES {
            return Err(fault("has front matter of over 64 KiB"));
        }
    }
    Err(fault("has front matter that never ends"))
}

fn key_of(line: &str) -> Option<&str> {
    Some(line.split_once(':')?.0.trim().trim_matches(['"', '\'']))
}

/// Where the first such line is, to follow a fault.
fn on_line(yaml: &str, is_it: impl Fn(&str) -> bool) -> String {
    yaml.lines().position(is_it).map(|at| format!(" (line {})", at + 1)).unwrap_or_default()
}

fn front_matter(yaml: &str, faults: &mut Vec<String>) -> Result<Map<String, Value>> {
    let parse = |yaml: &str| {
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        serde_saphyr::from_str_with_options::<Option<Map<String, Value>>>(yaml, options)
    };
    let fields = parse(yaml).or_else(|error| -> Result<_, Diagnostic> {
        let mend = |entry: String| if parse(&entry).is_ok() { entry } else { quoted(&entry) };
        let fields =
            parse(&entries(yaml).into_iter().map(mend).collect::<String>()).map_err(|_| {
                let why = format!(
                    "has front matter that is not YAML: {:.200}",
                    one_line(&error.to_string())
                );
                refusal(
                    FILE,
                    &why,
                    "correct that line; indent with plain spaces, and put unusual text in quotes",
                )
            })?;
        let line = error.location().map(|it| format!(" (line {})", it.line())).unwrap_or_default();
        faults.push(format!("has a value with a colon or brackets that should be in quotes{line}"));
        Ok(fields)
    })?;
    let is_cut = |line: &str| {
        let value = line.strip_prefix("description:").map(str::trim_start);
        value.is_some_and(|value| !value.starts_with(['"', '\'', '|', '>']) && value.contains(" #"))
    };
    if yaml.lines().any(is_cut) {
        faults.push(format!(
            "has a `#` in its description, which YAML cuts off there unless it is in quotes{}",
            on_line(yaml, is_cut)
        ));
    }
    let spelling = |(key, value): (String, Value)| match key.to_lowercase().replace('_', "-") {
        known if KEYS.contains(&known.as_str()) => (known, value),
        _ => (key, value),
    };
    Ok(fields.into_iter().flatten().map(spelling).collect())
}

/// Each line at the margin, with the indented lines below it.
fn entries(yaml: &str) -> Vec<String> {
    let mut entries = vec![String::new()];
    for line in yaml.split_inclusive('\n') {
        match entries.last_mut().filter(|_| line.starts_with([' ', '\t', '\n', '-'])) {
            Some(entry) => *entry += line,
            None => entries.push(line.to_owned()),
        }
    }
    entries
}

/// The commonest slips: `description: Use when: ...` and `argument-hint: [file] [column]`.
fn quoted(entry: &str) -> String {
    let quote = |text: &str| {
        let (key, value) =
            text.split_once(": ").filter(|(key, _)| !key.trim_start().contains([' ', '\n']))?;
        let is_bare = !value.trim_start().starts_with(['"', '\'', '|', '>', '&', '*', '\n']);
        is_bare.then(|| format!("{key}: {}\n", Value::from(one_line(value))))
    };
    let nested = |line: &str| {
        quote(line).filter(|_| line.matches(": ").count() > 1).unwrap_or_else(|| line.to_owned())
    };
    let is_map = entry
        .lines()
        .next()
        .is_some_and(|first| first.trim_end().ends_with(':') && first.matches(':').count() == 1);
    quote(entry)
        .filter(|_| !is_map)
        .unwrap_or_else(|| entry.split_inclusive('\n').map(nested).collect())
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(one_line(text)).filter(|text| !text.is_empty()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A YAML list, or words apart by commas or spaces. `Bash(git add:*)` is one word.
fn list(value: &Value) -> Option<Vec<String>> {
    if let Value::Array(items) = value {
        return Some(items.iter().filter_map(scalar).collect());
    }
    let mut depth = 0;
    let is_gap = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth <= 0 && (c == ',' || c.is_whitespace())
    };
    Some(value.as_str()?.split(is_gap).filter(|word| !word.is_empty()).map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::tree::tests::tree;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]

        #[test]
        fn whatever_is_read_has_a_safe_name_and_a_description_of_one_line(
            name in "\\PC{0,80}",
            description in "[a-z]( |\n  |: |#|\u{2028}|\\PC){0,30}",
        ) {
            let text = format!("---\nname: {name}\ndescription: {description}\n---\n");
            if let Ok(read) = Definition::read(&tree(&[(FILE, text.as_bytes())]).unwrap(), "folder") {
                prop_assert!(is_name(&read.name) && read.name.len() <= 64, "{}", read.name);
                prop_assert!(!read.description.contains(['\n', '\u{2028}']), "{}", read.description);
            }
        }
    }
}
