//! The Python Heartwood's `.heartwood/`, which is only ever read and renamed.

use std::fs;
use std::path::{Path, PathBuf};

use heartwood_protocol::{ModelChoice, ModelSource, Result, STATE_DIR, ToolCallMode};
use toml::{Table, Value};

use crate::disk::private::{storage, sync_folder_of};

#[derive(Debug)]
pub struct PythonState {
    /// Its active model, if that is of a kind that this version can connect to.
    pub model: Option<ModelChoice>,
}

impl PythonState {
    pub(crate) fn recognise(state: &Path, settings: &str) -> Option<Self> {
        if !state.join(crate::config::settings::FILE).exists() {
            let mut sessions = fs::read_dir(state.join("sessions")).ok()?.flatten();
            return sessions
                .any(|session| session.path().join("events.jsonl").exists())
                .then_some(Self { model: None });
        }
        let settings: Table = settings.parse().ok()?;
        let schema = settings.get("schema_version")?.as_str()?;
        schema
            .starts_with("heartwood.project-config.")
            .then(|| Self { model: active_model(&settings) })
    }

    /// Renames the folder to the first free name beside it. The new name also starts with
    /// `.heartwood`, so the file tools keep out of it.
    pub(crate) fn set_aside(state: &Path) -> Result<PathBuf> {
        let aside = (1..)
            .map(|n| {
                if n == 1 {
                    format!("{STATE_DIR}-python")
                } else {
                    format!("{STATE_DIR}-python-{n}")
                }
            })
            .map(|name| state.with_file_name(name))
            .find(|path| path.symlink_metadata().is_err())
            .expect("some number is free");
        fs::rename(state, &aside)
            .and_then(|()| sync_folder_of(state))
            .map_err(storage("rename", state))?;
        Ok(aside)
    }
}

fn active_model(settings: &Table) -> Option<ModelChoice> {
    let text = |value: &Value, key| value.get(key).and_then(Value::as_str).map(str::to_owned);
    let source = settings.get("model_source")?.clone().try_into::<ModelSource>().ok();
    // Its own models stay with its state.
    let source = source.filter(|source| *source != ModelSource::Heartwood)?;
    let models = settings.get("models")?;
    let active = text(models, "active_profile")?;
    let profiles = models.get("profiles")?.as_array()?;
    let profile =
        profiles.iter().find(|profile| text(profile, "profile_id").as_ref() == Some(&active))?;
    let model = text(profile, "model")?;
    Some(ModelChoice {
        source,
        // The prefix told LiteLLM which protocol to speak; the service never saw it.
        id: ["openai/", "anthropic/"]
            .iter()
            .find_map(|prefix| model.strip_prefix(prefix))
            .unwrap_or(&model)
            .to_owned(),
        base_url: text(profile, "base_url").filter(|_| source == ModelSource::Custom),
        api: None,
        context_tokens: None,
        tool_calls: ToolCallMode::Auto,
    })
}
