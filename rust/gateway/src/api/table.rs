//! The routes that follow from the table of methods. Each passes its request on, and the reply back.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request as HttpRequest, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use heartwood_protocol::methods::{Method, Request, Route, Routes, Verb};
use utoipa::ToSchema;

use super::description::{JsonApi, Shape};
use crate::Shared;
use crate::extract::{self, Session, malformed};
use crate::failure::Answer;
use crate::project::Project;

type Parse = fn(&[u8]) -> Answer<Request>;

impl Routes for JsonApi {
    fn with_body<M: Method<Reply: ToSchema> + ToSchema>(&mut self, route: Route) {
        let parse: Parse = |body| extract::json::<M>(body).map(|request| Request::new(&request));
        self.pass_on(&route, parse, &Shape::of::<M>(), &Shape::of::<M::Reply>());
    }

    fn with_query<M: Method<Reply: ToSchema> + ToSchema>(&mut self, route: Route) {
        let parse: Parse = |query| extract::query::<M>(query).map(|request| Request::new(&request));
        self.pass_on(&route, parse, &Shape::of::<M>(), &Shape::of::<M::Reply>());
    }
}

impl JsonApi {
    fn pass_on(&mut self, route: &Route, parse: Parse, request: &Shape, reply: &Shape) {
        let (verb, names_session, takes_nothing) =
            (route.verb, route.path.contains("{id}"), request.is_empty());
        let handler = move |State(gateway): State<Shared>, request: HttpRequest| async move {
            let (mut parts, body) = request.into_parts();
            let project = Project::from_request_parts(&mut parts, &gateway).await?;
            let mut query = extract::own_query(&parts.uri);
            if names_session {
                let Session(session) = Session::from_request_parts(&mut parts, &gateway).await?;
                query += &format!("&session={session}");
            }
            let given = match verb {
                _ if takes_nothing => Bytes::new(),
                Verb::Post => Bytes::from_request(HttpRequest::from_parts(parts, body), &gateway)
                    .await
                    .map_err(|error| malformed("body", error))?,
                Verb::Get | Verb::Delete => query.into(),
            };
            answer(project, parse(&given)?).await
        };
        self.offer(route, request, reply, handler);
    }
}

async fn answer(project: Project, request: Request) -> Answer<Response> {
    let reply = project.work(move |project| project.client.send(&request)?.json()).await?;
    Ok(match reply.get() {
        "null" => StatusCode::NO_CONTENT.into_response(),
        _ => ([(CONTENT_TYPE, "application/json")], String::from(Box::<str>::from(reply)))
            .into_response(),
    })
}
