//! The headers that both the gate and the page have to know.

use heartwood_ingress::{Ingress, Origin};

/// The page's script sends it, to have failures worded for the page. With the value `passive`, the
/// researcher did not ask for the request, so it must not start a service that they have stopped.
pub(crate) const PAGE_HEADER: &str = "x-heartwood-page";

/// Where the origin is not known, `'self'` also stands for its WebSockets in today's browsers. The page
/// makes a blob only of a PDF in quarantine, for the browser's own viewer.
pub(crate) fn content_policy(origin: Option<&Origin>) -> String {
    let socket = origin.map(|origin| format!(" {}", origin.websocket())).unwrap_or_default();
    format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
         frame-src blob:; object-src blob:; connect-src 'self'{socket}; base-uri 'none'; form-action 'none'"
    )
}

pub(crate) fn referrer_policy(ingress: &Ingress) -> &'static str {
    if ingress.needs_referrer() { "same-origin" } else { "no-referrer" }
}
