//! Decides who may ask what, and how much at once.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, Method, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::TryStreamExt;
use subtle::ConstantTimeEq;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::Semaphore;

use super::{Server, refusal::Refusal};
use crate::{
    error::{Error, Result},
    text,
};

/// About 200,000 runs as CSV.
const MAX_BODY: usize = 32 << 20;
/// A fleet of 10,000 nodes as JSON. Parsed, it takes about 30 times as much.
const MAX_OTHER_BODY: usize = 4 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REQUESTS: usize = 256;
/// The bodies of all requests in progress, in KiB.
const MAX_BODIES_KIB: usize = 256 << 10;
/// The large replies that have not been read yet.
const MAX_REPLIES_MIB: usize = 128;
const SHORTEST_TOKEN: usize = 16;

pub(crate) struct Guard {
    token: Option<String>,
    /// Whether reads need the token too.
    private: bool,
    on_loopback: bool,
    /// Empty allows any.
    hosts: Vec<String>,
    requests: Semaphore,
    bodies_kib: Semaphore,
    replies_mib: Arc<Semaphore>,
}

/// Bytes that hold their room for as long as they are in memory.
struct Counted {
    chunk: Bytes,
    _room: Arc<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.chunk
    }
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
            tracing::warn!("POST /runs is off: beyond loopback it needs --token-file");
        }
        Ok(Self {
            token,
            private,
            on_loopback,
            hosts: Vec::new(),
            requests: Semaphore::new(MAX_REQUESTS),
            bodies_kib: Semaphore::new(MAX_BODIES_KIB),
            replies_mib: Arc::new(Semaphore::new(MAX_REPLIES_MIB)),
        })
    }

    pub fn only_for(self, hosts: Vec<String>) -> Self {
        Self { hosts, ..self }
    }

    /// An allowed host without a port allows every port.
    fn is_for_allowed_host(&self, request: &Request) -> bool {
        let named = request.headers().get(header::HOST).and_then(|value| Authority::try_from(value.as_bytes()).ok());
        let is_it = |allowed: &String| {
            named
                .as_ref()
                .is_some_and(|own| [own.as_str(), own.host()].iter().any(|text| allowed.eq_ignore_ascii_case(text)))
        };
        self.hosts.is_empty() || self.hosts.iter().any(is_it)
    }

    fn admit(&self, request: &Request) -> Result<(), Refusal> {
        if !self.is_for_allowed_host(request) {
            return Err(Refusal(StatusCode::FORBIDDEN, "the Host header is not among serve's --allowed-host".into()));
        }
        let (headers, posts) = (request.headers(), request.method() == Method::POST);
        // Browsers put an Origin on every POST, also after DNS rebinding, and no page of migtune's posts.
        if posts && headers.contains_key(header::ORIGIN) {
            return Err(Refusal(StatusCode::FORBIDDEN, "a web page may not post here".into()));
        }
        let writes = posts && request.uri().path() == "/runs";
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

    /// Reads the body only once the request is admitted, and within the limits.
    async fn pass(&self, request: Request, next: Next) -> Result<Response, Refusal> {
        self.admit(&request)?;
        let (parts, body) = request.into_parts();
        let most = if parts.uri.path() == "/runs" { MAX_BODY } else { MAX_OTHER_BODY };
        let too_large = || {
            Refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is over {} MiB, or was cut short; send it in parts", most >> 20),
            )
        };
        let length = body
            .size_hint()
            .upper()
            .map_or(Some(most), |length| usize::try_from(length).ok())
            .filter(|length| *length <= most);
        let kib = length.ok_or_else(too_large)?.div_ceil(1024) as u32;
        let _room = self
            .requests
            .try_acquire()
            .and_then(|request| Ok((request, self.bodies_kib.try_acquire_many(kib)?)))
            .map_err(|_| Refusal::busy())?;
        let slow = |_| {
            Refusal(StatusCode::REQUEST_TIMEOUT, format!("the body took over {}s to arrive", BODY_TIMEOUT.as_secs()))
        };
        let body = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, most))
            .await
            .map_err(slow)?
            .map_err(|_| too_large())?;
        self.within_room(next.run(Request::from_parts(parts, Body::from(body))).await)
    }

    /// A large reply keeps its room until its client has read it, or has gone.
    fn within_room(&self, response: Response) -> Result<Response, Refusal> {
        let (parts, body) = response.into_parts();
        let mib = body.size_hint().lower() >> 20;
        if mib == 0 {
            return Ok(Response::from_parts(parts, body));
        }
        let room = self
            .replies_mib
            .clone()
            .try_acquire_many_owned(mib.min(MAX_REPLIES_MIB as u64) as u32)
            .map_err(|_| Refusal::busy())?;
        let room = Arc::new(room);
        let chunks =
            body.into_data_stream().map_ok(move |chunk| Bytes::from_owner(Counted { chunk, _room: room.clone() }));
        Ok(Response::from_parts(parts, Body::from_stream(chunks)))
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
