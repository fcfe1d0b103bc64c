//! The browser interface and the JSON API.
//!
//! The gateway is a client like the terminal: it asks a project's service for everything. It links
//! to neither the store nor the models, and a key typed in a page only passes through it.

mod api;
mod assets;
mod content;
mod extract;
mod failure;
mod feed;
mod gate;
mod headers;
mod listen;
mod live;
mod pages;
mod project;

use std::path::PathBuf;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::{Router, middleware};
use heartwood_ingress::Ingress;
use heartwood_protocol::Handover;

pub use content::markdown;
pub use listen::Listening;
pub use pages::report_page;

pub struct Config {
    pub ingress: Ingress,
    /// Projects are this folder, or lie below it.
    pub root: PathBuf,
    /// The `heartwood` executable, which is also the service.
    pub executable: PathBuf,
    pub handover: Handover,
}

struct Gateway {
    config: Config,
    feeds: feed::Feeds,
}

type Shared = Arc<Gateway>;

fn application(config: Config) -> Router {
    let gateway = Arc::new(Gateway { config, feeds: feed::Feeds::default() });
    let routes = Router::new()
        .merge(api::routes())
        .merge(pages::routes())
        .merge(live::routes())
        .merge(assets::routes())
        .fallback(async || failure::no_route(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(async || failure::no_route(StatusCode::METHOD_NOT_ALLOWED))
        .with_state(Arc::clone(&gateway));
    // A router's own layers run after it has chosen a route, so the gate goes around it.
    Router::new()
        .fallback_service(routes)
        .layer(middleware::from_fn_with_state(gateway, gate::guard))
}
