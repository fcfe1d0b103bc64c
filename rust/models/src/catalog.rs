//! The models that a service lists.

use std::time::Duration;

use heartwood_project::{Grant, ModelSettings};
use heartwood_protocol::{Api, ListedModel};
use serde_json::Value;

use crate::route::start_of;
use crate::{Keys, ModelError, Route};

/// For the whole list. Terra's proxy gives a page's request sixty seconds.
const PATIENCE: Duration = Duration::from_secs(45);
const MAX_PAGES: usize = 100;
const MAX_PAGE_BYTES: usize = 16 << 20;

/// Where Anthropic, vLLM, other gateways and llama-server give the window.
const WINDOWS: [&str; 5] =
    ["/max_input_tokens", "/max_model_len", "/context_length", "/context_window", "/meta/n_ctx"];

impl Route {
    /// In the service's own order.
    pub async fn list(&self, grant: &Grant, keys: &Keys) -> Result<Vec<ListedModel>, ModelError> {
        tokio::select! {
            biased;
            () = keys.forgetting() => Err(ModelError::KeyForgotten(self.service().source)),
            listed = tokio::time::timeout(PATIENCE, self.pages(grant, keys)) => listed.map_err(|_| ModelError::Silent(PATIENCE))?,
        }
    }

    async fn pages(&self, grant: &Grant, keys: &Keys) -> Result<Vec<ListedModel>, ModelError> {
        let (first, cursor) = match self.service().api {
            Api::Messages => (Some(("limit", "1000".to_owned())), "after_id"),
            _ => (None, "after"),
        };
        let (mut models, mut after, mut seen) =
            (Vec::new(), None, std::collections::HashSet::new());
        for _ in 0..MAX_PAGES {
            let query: Vec<_> =
                first.clone().into_iter().chain(after.take().map(|id| (cursor, id))).collect();
            let sent = self.send(self.get("models").query(&query), grant, keys, PATIENCE).await;
            let (response, redactor) = sent.map_err(|failure| failure.error)?;
            let page: Value = serde_json::from_slice(&start_of(response, MAX_PAGE_BYTES).await)
                .unwrap_or_default();
            let listed = page["data"]
                .as_array()
                .or(page.as_array())
                .ok_or(ModelError::Nonsense("it is not a list of models"))?;
            let is_new = |model: &ListedModel| {
                !redactor.occurs_in(model.id.as_bytes()) && seen.insert(model.id.clone())
            };
            models.extend(listed.iter().filter_map(model).filter(is_new));
            let last = page["last_id"].as_str().or_else(|| listed.last()?["id"].as_str());
            match last.filter(|_| page["has_more"] == true) {
                Some(last) => after = Some(last.to_owned()),
                None => return Ok(models),
            }
        }
        Err(ModelError::Nonsense("its list of models does not end"))
    }
}

fn model(entry: &Value) -> Option<ListedModel> {
    let id = entry["id"].as_str().filter(|id| (1..=512).contains(&id.len()))?;
    let window = WINDOWS.iter().find_map(|place| entry.pointer(place)?.as_u64()?.try_into().ok());
    Some(ListedModel {
        id: id.to_owned(),
        context_tokens: window.filter(|tokens| ModelSettings::WINDOWS.contains(tokens)),
    })
}
