//! The page's scripts, style and icon, which are part of the executable.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use crate::Shared;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

macro_rules! assets {
    ($($media:expr => $($name:literal)+;)+) => {
        [$($((concat!("/assets/", $name), $media, include_str!(concat!("../assets/", $name))),)+)+]
    };
}

pub(crate) fn routes() -> Router<Shared> {
    let assets = assets! {
        SCRIPT => "actions.js" "api.js" "conversation.js" "data.js" "dom.js" "drafting.js" "evidence.js" "jobs.js" "lab.js" "live.js" "local.js" "main.js" "model.js" "release.js" "repairs.js" "skills.js" "workspace.js";
        STYLE => "base.css" "content.css" "layout.css";
        "image/svg+xml" => "icon.svg";
    };
    assets.into_iter().fold(Router::new(), |router, (path, media, text)| {
        router.route(path, get(async move || ([(CONTENT_TYPE, media)], text)))
    })
}
