//! A diagnostic as an HTTP response.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use heartwood_ingress::Refusal;
use heartwood_protocol::{Code, Diagnostic, Exit};
use serde::Serialize;
use utoipa::ToSchema;

pub(crate) type Answer<T> = Result<T, Failure>;

/// The body of every response that is not a success.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Failure {
    error: Diagnostic,
    #[serde(skip)]
    status: StatusCode,
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Self {
        use Code::*;
        let status = match (error.code, error.code.exit()) {
            (NoSuchSession | NoSuchSkill | NoSuchData | UnusableFile, _) => StatusCode::NOT_FOUND,
            (Forbidden | ProjectControlled | OutsideProject | ReservedPath, _) => {
                StatusCode::FORBIDDEN
            }
            (WrongState | CommandIdReused | EditedSince | NothingToUndo, _)
            | (
                KeyMissing | NoKeyring | KeyUnavailable | NotSetUp | Unconfirmed | PythonState
                | NoModel,
                _,
            )
            | (_, Exit::Busy) => StatusCode::CONFLICT,
            (SourceUnavailable, _) => StatusCode::BAD_GATEWAY,
            (_, Exit::Refused | Exit::Usage) => StatusCode::BAD_REQUEST,
            (_, Exit::CheckFailed) => StatusCode::UNPROCESSABLE_ENTITY,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self { error, status }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let status = StatusCode::from_u16(refusal.status()).unwrap_or(StatusCode::FORBIDDEN);
        Self { error: refusal.into(), status }
    }
}

impl IntoResponse for Failure {
    /// The gate finds the diagnostic there, and words it for a page if a page asked.
    fn into_response(self) -> Response {
        (self.status, Extension(self.error.clone()), Json(self)).into_response()
    }
}

pub(crate) fn no_route(status: StatusCode) -> Failure {
    let error = Code::NoSuchRoute.says(
        "the gateway has no such route",
        "/api/openapi.json lists the routes and their methods",
    );
    Failure { error, status }
}
