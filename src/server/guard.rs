//! Decides who may ask what.

use std::{path::Path, sync::Arc, time::Instant};

use axum::{
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;

use super::{Server, limits::Limits, refusal::Refusal};
use crate::{
    error::{Error, Result},
    text,
};

const SHORTEST_TOKEN: usize = 16;

pub(crate) struct Guard {
    token: Option<String>,
    /// Whether reads need the token too.
    private: bool,
    on_loopback: bool,
    /// Empty allows any.
    hosts: Vec<String>,
    limits: Limits,
}

impl Guard {
    pub fn new(token_file: Option<&Path>, private: bool, on_loopback: bool) -> Result<Self> {
        let read = |file: &Path| match text::read(file)?.trim() {
            token if token.len() >= SHORTEST_TOKEN => Ok(token.to_string()),
            _ => Err(Error::Input(format!(
                "{} must hold a token of at least {SHORTEST_TOKEN} characters",
                file.display()
            ))),
        };
        let token = token_file.map(read).transpose()?;
        if token.is_none() && !on_loopback {
            tracing::warn!("POST /runs and PUT /site are off: beyond loopback they need --token-file");
        }
        Ok(Self { token, private, on_loopback, hosts: Vec::new(), limits: Limits::new() })
    }

    pub fn only_for(self, hosts: Vec<String>) -> Self {
        Self { hosts, ..self }
    }

    /// An allowed host without a port allows every port.
    fn is_for_allowed_host(&self, request: &Request) -> bool {
        let named = request.headers().get(header::HOST).and_then(|value| Authority::try_from(value.as_bytes()).ok());
        let is_it = |allowed: &String| {
            named.as_ref().is_some_and(|authority| {
                [authority.as_str(), authority.host()].iter().any(|text| allowed.eq_ignore_ascii_case(text))
            })
        };
        self.hosts.is_empty() || self.hosts.iter().any(is_it)
    }

    fn admit(&self, request: &Request) -> Result<(), Refusal> {
        if !self.is_for_allowed_host(request) {
            return Err(Refusal(StatusCode::FORBIDDEN, "the Host header is not among serve's --allowed-host".into()));
        }
        let (headers, posts) = (request.headers(), !request.method().is_safe());
        // Browsers put an Origin on every POST, also after DNS rebinding, and no page of migtune's posts.
        if posts && headers.contains_key(header::ORIGIN) {
            return Err(Refusal(StatusCode::FORBIDDEN, "a web page may not post here".into()));
        }
        let writes = !request.method().is_safe() && request.uri().path() != "/plan";
        let offered = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let offered =
            offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token.trim());
        match &self.token {
            Some(token) if (writes || self.private) && !bool::from(token.as_bytes().ct_eq(offered.as_bytes())) => {
                Err(Refusal(StatusCode::UNAUTHORIZED, "this needs the header `Authorization: Bearer TOKEN`".into()))
            }
            None if writes && !self.on_loopback => {
                Err(Refusal(StatusCode::FORBIDDEN, "beyond loopback, writes need serve's --token-file".into()))
            }
            _ => Ok(()),
        }
    }

    /// Reads the body only once the request is admitted.
    async fn pass(&self, request: Request, next: Next) -> Result<Response, Refusal> {
        self.admit(&request)?;
        self.limits.answer(request, next).await
    }
}

pub(super) async fn guard(State(service): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let (started, route) = (Instant::now(), request.extensions().get::<MatchedPath>().cloned());
    let mut response = service.guard.pass(request, next).await.into_response();
    service.requests.count(route.as_ref().map_or("other", MatchedPath::as_str), response.status(), started.elapsed());
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    if service.is_simulated() {
        response.headers_mut().insert("x-migtune-simulated", HeaderValue::from_static("true"));
    }
    response
}

#[cfg(test)]
mod tests {
    use axum::body::Body;

    use super::*;

    #[test]
    fn beyond_loopback_a_server_without_a_token_only_reads() {
        let admits = |on_loopback, request: axum::http::request::Builder| {
            Guard::new(None, false, on_loopback).unwrap().admit(&request.body(Body::empty()).unwrap()).is_ok()
        };
        assert!(admits(true, Request::post("/runs")) && !admits(false, Request::post("/runs")));
        assert!(admits(false, Request::get("/recommend")) && admits(false, Request::post("/plan")));
    }
}
