//! A route is offered and described in one step, so that neither can lack the other.

use std::any::TypeId;
use std::collections::HashSet;

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, on};
use heartwood_ingress::PAGE_TOKEN_HEADER;
use heartwood_protocol::VERSION;
use heartwood_protocol::methods::{Route, Verb};
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa::openapi::{RefOr, Schema};

use crate::Shared;
use crate::failure::Failure;

const JSON: &str = "application/json";
/// These are the same whatever the project.
const WITHOUT_PROJECT: [&str; 2] = ["page_token", "list_specialists"];

pub(super) struct JsonApi {
    pub router: Router<Shared>,
    /// In OpenAPI 3.1.
    pub document: Value,
    /// Each route's path, with the name of one of its query's parameters.
    pub parameters: HashSet<(&'static str, String)>,
}

/// The type of a request or a reply.
pub(super) struct Shape {
    /// `None` for no content.
    media: Option<&'static str>,
    name: String,
    schema: Value,
    /// The types that it refers to.
    parts: Vec<(String, RefOr<Schema>)>,
    /// A reply may also have no content.
    is_optional: bool,
}

impl Shape {
    pub(super) fn of<T: ToSchema + 'static>() -> Self {
        let mut parts = Vec::new();
        T::schemas(&mut parts);
        let media = (TypeId::of::<T>() != TypeId::of::<()>()).then_some(JSON);
        Self::new(media, &T::name(), &T::schema(), parts)
    }

    fn new(
        media: Option<&'static str>,
        name: &str,
        schema: &RefOr<Schema>,
        parts: Vec<(String, RefOr<Schema>)>,
    ) -> Self {
        Self { media, name: name.to_owned(), schema: json!(schema), parts, is_optional: false }
    }

    pub(super) fn text(media: &'static str) -> Self {
        Self { media: Some(media), ..Self::of::<String>() }
    }

    pub(super) fn or_nothing(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// It takes nothing.
    pub(super) fn is_empty(&self) -> bool {
        self.media.is_none()
            || self.schema["type"] == "object" && self.schema["properties"].is_null()
    }
}

impl JsonApi {
    pub(super) fn new() -> Self {
        let document = json!({
            "openapi": "3.1.0",
            "info": {
                "title": "Heartwood",
                "description": "Later versions add routes, fields and values, and remove none.",
                "license": { "name": "MIT", "identifier": "MIT" },
                "version": VERSION,
            },
            "servers": [{ "url": "..", "description": "Wherever the gateway is, behind any proxy" }],
            "security": [{ "launch-token": [] }, { "page-token": [] }],
            "components": { "securitySchemes": {
                "launch-token": { "type": "http", "scheme": "bearer" },
                "page-token": { "type": "apiKey", "in": "header", "name": PAGE_TOKEN_HEADER },
            } },
        });
        let mut api = Self { router: Router::new(), document, parameters: HashSet::new() };
        api.content(&Shape::of::<Failure>());
        api
    }

    pub(super) fn offer<T: 'static>(
        &mut self,
        route: &Route,
        request: &Shape,
        reply: &Shape,
        handler: impl Handler<T, Shared>,
    ) {
        let filter = self.describe(route, request, reply);
        self.router = std::mem::take(&mut self.router).route(route.path, on(filter, handler));
    }

    fn describe(&mut self, route: &Route, request: &Shape, reply: &Shape) -> MethodFilter {
        let mut lines = route.doc.lines().map(str::trim).filter(|line| !line.is_empty());
        let mut operation = json!({
            "operationId": route.name,
            "tags": [route.area],
            "summary": lines.next(),
            "description": lines.collect::<Vec<_>>().join(" "),
            "parameters": self.parameters(route, request),
            "responses": { "default": {
                "description": "What went wrong, and what to do next",
                "content": { JSON: { "schema": reference("Failure") } },
            } },
        });
        if route.verb == Verb::Post && !request.is_empty() {
            operation["requestBody"] =
                json!({ "required": true, "content": self.content(request) });
        }
        if reply.media.is_some() {
            operation["responses"]["200"] =
                json!({ "description": "The reply", "content": self.content(reply) });
        }
        if reply.media.is_none() || reply.is_optional {
            operation["responses"]["204"] = json!({ "description": "It was done" });
        }
        let (verb, filter) = match route.verb {
            Verb::Get => ("get", MethodFilter::GET),
            Verb::Post => ("post", MethodFilter::POST),
            Verb::Delete => ("delete", MethodFilter::DELETE),
        };
        self.document["paths"][route.path][verb] = operation;
        filter
    }

    fn parameters(&mut self, route: &Route, request: &Shape) -> Vec<Value> {
        let names_session = route.path.contains("{id}");
        let project = json!({
            "type": "string",
            "description": "The project's folder, below the one that the gateway serves. By default, that folder itself.",
        });
        let fields = request.schema["properties"].as_object().filter(|_| route.verb != Verb::Post);
        let fields = fields.into_iter().flatten().map(|(name, schema)| (name.as_str(), schema));
        let fields = fields.filter(|(name, _)| !(names_session && *name == "session"));
        let project = (!WITHOUT_PROJECT.contains(&route.name)).then_some(("project", &project));
        let required = request.schema["required"].as_array().into_iter().flatten();
        let in_query = fields.chain(project).map(|(name, schema)| {
            self.parameters.insert((route.path, name.to_owned()));
            json!({
                "name": name,
                "in": "query",
                "description": schema["description"].as_str().unwrap_or_default(),
                "required": required.clone().any(|required| required == name),
                "schema": schema,
            })
        });
        let id =
            json!({ "name": "id", "in": "path", "required": true, "schema": { "type": "string" } });
        names_session.then_some(id).into_iter().chain(in_query).collect()
    }

    /// Also adds the type and its parts to the document's components.
    fn content(&mut self, shape: &Shape) -> Value {
        let Some(JSON) = shape.media else {
            return json!({ shape.media.unwrap_or_default(): { "schema": shape.schema } });
        };
        let schemas = &mut self.document["components"]["schemas"];
        schemas[&shape.name] = shape.schema.clone();
        for (name, schema) in &shape.parts {
            if schemas[name].is_null() {
                schemas[name] = json!(schema);
            }
        }
        json!({ JSON: { "schema": reference(&shape.name) } })
    }
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}
