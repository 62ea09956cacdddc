//! Decides who may ask what.

use std::{path::Path, sync::Arc, time::Instant};

use axum::{
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;

use super::{Server, limits::Limits, refusal::Refusal};
use crate::{
    daemon::hosts::{AllowedHosts, UNKNOWN_HOST},
    error::{Error, Result},
    text,
};

const SHORTEST_TOKEN: usize = 16;
const WRITES_ARE_OFF: &str = "writes over HTTP are off, because serve has no --token-file";

pub(crate) struct Guard {
    token: Option<String>,
    /// Whether reads need the token too.
    private: bool,
    hosts: AllowedHosts,
    limits: Limits,
}

fn bearer_token(request: &Request) -> Option<&str> {
    let (scheme, token) = request
        .headers()
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme
        .eq_ignore_ascii_case("bearer")
        .then_some(token.trim())
}

impl Guard {
    pub fn new(token_file: Option<&Path>, private: bool, hosts: AllowedHosts) -> Result<Self> {
        let read = |file: &Path| match text::read(file)?.trim() {
            token if token.len() >= SHORTEST_TOKEN => Ok(token.to_string()),
            _ => Err(Error::Input(format!(
                "{} must hold a token of at least {SHORTEST_TOKEN} characters",
                file.display()
            ))),
        };
        let token = token_file.map(read).transpose()?;
        if token.is_none() {
            tracing::info!("{WRITES_ARE_OFF}");
        }
        Ok(Self {
            token,
            private,
            hosts,
            limits: Limits::new(),
        })
    }

    fn check_token(&self, request: &Request) -> Result<(), Refusal> {
        let Some(token) = &self.token else {
            return Err(Refusal(StatusCode::FORBIDDEN, WRITES_ARE_OFF.into()));
        };
        let offered = bearer_token(request).unwrap_or("");
        if !bool::from(token.as_bytes().ct_eq(offered.as_bytes())) {
            let cause = "this needs the header `Authorization: Bearer TOKEN`";
            return Err(Refusal(StatusCode::UNAUTHORIZED, cause.into()));
        }
        Ok(())
    }

    fn admit(&self, request: &Request) -> Result<(), Refusal> {
        if !self.hosts.admit(request.headers()) {
            return Err(Refusal(StatusCode::FORBIDDEN, UNKNOWN_HOST.into()));
        }
        let posts = !request.method().is_safe();
        // Browsers put an Origin on every POST, and no page of migtune's posts.
        if posts && request.headers().contains_key(header::ORIGIN) {
            return Err(Refusal(
                StatusCode::FORBIDDEN,
                "a web page may not post here".into(),
            ));
        }
        let writes = posts && request.uri().path() != "/plan";
        if writes || self.private {
            self.check_token(request)?;
        }
        Ok(())
    }

    /// Reads the body only once the request is admitted.
    async fn pass(&self, request: Request, next: Next) -> Result<Response, Refusal> {
        self.admit(&request)?;
        self.limits.answer(request, next).await
    }
}

pub(super) async fn guard(
    State(service): State<Arc<Server>>,
    request: Request,
    next: Next,
) -> Response {
    let (started, route) = (
        Instant::now(),
        request.extensions().get::<MatchedPath>().cloned(),
    );
    let mut response = service.guard.pass(request, next).await.into_response();
    service.requests.count(
        route.as_ref().map_or("other", MatchedPath::as_str),
        response.status(),
        started.elapsed(),
    );
    response.headers_mut().insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    if service.is_simulated() {
        response
            .headers_mut()
            .insert("x-migtune-simulated", HeaderValue::from_static("true"));
    }
    response
}
