//! What a client can ask for: each method is a request type, paired with its reply type by one row
//! of the [table](table).
//!
//! The client's call, the service's dispatch, the JSON routes and their description all follow from
//! that row. A row without a handler does not compile.

#[macro_use]
mod row;

mod audit;
mod data;
mod files;
mod jobs;
mod local;
mod models;
mod notifications;
mod project;
mod provenance;
mod repairs;
mod sessions;
mod skills;
mod table;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

pub use self::audit::*;
pub use self::data::*;
pub use self::files::*;
pub use self::jobs::*;
pub use self::local::*;
pub use self::models::*;
pub use self::notifications::*;
pub use self::project::*;
pub use self::provenance::*;
pub use self::repairs::*;
pub use self::sessions::*;
pub use self::skills::*;
pub use self::table::{METHODS, dispatch, dispatch_standalone, routes};
use crate::{Code, Diagnostic, Result};

pub trait Method: Serialize + DeserializeOwned + 'static {
    const NAME: &str;
    type Reply: Serialize + DeserializeOwned + 'static;
}

/// What answers the method `M`.
pub trait Handle<M: Method> {
    fn handle(self, request: M) -> impl Future<Output = Result<M::Reply>>;
}

/// Which process answers a method.
#[derive(Clone, Copy)]
pub enum Place {
    /// The project's service, which is started if need be.
    Service,
    /// The service if one is running. Otherwise this makes the reply.
    RunningService(fn() -> Json),
    /// A process of its own, for what must work where there is no service, and perhaps can be none.
    Standalone,
}

/// How the JSON API offers a method.
pub struct Route {
    /// Its `operationId`.
    pub name: &'static str,
    pub area: &'static str,
    pub verb: Verb,
    /// `{id}` stands for the request's `session`.
    pub path: &'static str,
    /// A summary on the first line, and any details below it.
    pub doc: &'static str,
}

/// A `Post` carries the request as its body, and the others in their query.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Get,
    Post,
    Delete,
}

/// Is shown each method that has a route.
pub trait Routes {
    fn with_body<M: Method<Reply: ToSchema> + ToSchema>(&mut self, route: Route);
    fn with_query<M: Method<Reply: ToSchema> + ToSchema>(&mut self, route: Route);
}

/// A request or a reply, as it is passed on.
pub type Json = Box<RawValue>;

/// A request for any method.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub method: String,
    pub params: Json,
}

impl Request {
    pub fn new<M: Method>(request: &M) -> Self {
        Self { method: M::NAME.to_owned(), params: json(request) }
    }

    pub fn place(&self) -> Result<Place> {
        let row = METHODS.iter().find(|(name, _)| *name == self.method);
        row.map(|(_, place)| *place).ok_or_else(|| self.unknown())
    }

    async fn answer<M: Method>(&self, handler: impl Handle<M>) -> Result<Json> {
        let request = serde_json::from_slice(self.params.get().as_bytes()).map_err(malformed)?;
        handler.handle(request).await.map(|reply| json(&reply))
    }

    fn unknown(&self) -> Diagnostic {
        Code::BadInput.says(format!("there is no method `{:.60}`", self.method), "check its name")
    }
}

pub fn malformed(error: serde_json::Error) -> Diagnostic {
    // A place in JSON that the caller never wrote would tell them nothing.
    let place = format!(" at line {} column {}", error.line(), error.column());
    let problem = error.to_string().replace(&place, "");
    Code::BadInput
        .says(format!("an argument cannot be used: {problem}"), "check the call's arguments")
}

fn json(value: &impl Serialize) -> Json {
    to_raw_value(value).expect("requests and replies have string keys")
}
