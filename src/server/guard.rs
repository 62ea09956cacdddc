//! Decides who may ask what. The guard must not read a body until it has admitted the request.

use std::{path::Path, sync::Arc, time::Instant};

use axum::{
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

use super::{Server, limits::RequestLimits, refusal::Refusal};
use crate::{
    daemon::hosts::{AllowedHosts, UNKNOWN_HOST},
    error::{Error, Result},
    text,
};

const SHORTEST_TOKEN: usize = 16;
const WRITES_ARE_OFF: &str = "writes over HTTP are off, because serve has no --token-file";

/// What every request but a probe must get past.
pub(crate) struct Guard {
    /// None turns writes off.
    token: Option<String>,
    /// Whether reads need the token too.
    private: bool,
    hosts: AllowedHosts,
    limits: RequestLimits,
}

/// The token in a request's `Authorization` header: a bearer token, or the password that a browser asked its user for.
fn offered_token(request: &Request) -> Option<String> {
    let value = request
        .headers()
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?;
    let (scheme, credentials) = value.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(credentials.trim().into()),
        "basic" => {
            let pair = BASE64_STANDARD.decode(credentials.trim()).ok()?;
            let (_any_user, password) = str::from_utf8(&pair).ok()?.split_once(':')?;
            Some(password.into())
        }
        _ => None,
    }
}

fn read_token(file: &Path) -> Result<String> {
    let contents = text::read(file)?;
    let token = contents.trim();
    if token.len() < SHORTEST_TOKEN {
        return Err(Error::Input(format!(
            "{} must hold a token of at least {SHORTEST_TOKEN} characters",
            file.display()
        )));
    }
    Ok(token.to_string())
}

impl Guard {
    pub fn new(token_file: Option<&Path>, private: bool, hosts: AllowedHosts) -> Result<Self> {
        let token = token_file.map(read_token).transpose()?;
        if token.is_none() {
            tracing::info!("{WRITES_ARE_OFF}");
        }
        Ok(Self {
            token,
            private,
            hosts,
            limits: RequestLimits::new(),
        })
    }

    /// Fails unless the request carries the server's token. A server with no token refuses every request here.
    fn check_token(&self, request: &Request) -> Result<(), Refusal> {
        let Some(token) = &self.token else {
            return Err(Refusal::new(StatusCode::FORBIDDEN, WRITES_ARE_OFF));
        };
        let offered = offered_token(request).unwrap_or_default();
        if !bool::from(token.as_bytes().ct_eq(offered.as_bytes())) {
            let cause = "this needs the header `Authorization: Bearer TOKEN`, or in a browser the token as the password";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, cause));
        }
        Ok(())
    }

    /// Fails if the request names an unknown host, is posted by a web page, or lacks a token that it needs.
    fn admit(&self, request: &Request) -> Result<(), Refusal> {
        if !self.hosts.admit(request.headers()) {
            return Err(Refusal::new(StatusCode::FORBIDDEN, UNKNOWN_HOST));
        }
        let posts = !request.method().is_safe();
        // Browsers put an Origin on every POST, and no page of migtune's posts.
        if posts && request.headers().contains_key(header::ORIGIN) {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "a web page may not post here",
            ));
        }
        // A plan is posted, but changes nothing.
        let writes = posts && request.uri().path() != "/plan";
        if writes || self.private {
            self.check_token(request)?;
        }
        Ok(())
    }

    /// Admits a request, and then has it answered within the limits.
    async fn pass(&self, request: Request, next: Next) -> Result<Response, Refusal> {
        self.admit(&request)?;
        self.limits.answer(request, next).await
    }
}

/// The layer that puts a request through the guard, counts it, and adds the headers that every reply has.
pub(super) async fn guard(
    State(server): State<Arc<Server>>,
    request: Request,
    next: Next,
) -> Response {
    let started = Instant::now();
    let matched_path = request.extensions().get::<MatchedPath>().cloned();
    let mut response = server.guard.pass(request, next).await.into_response();

    let route = matched_path.as_ref().map_or("other", MatchedPath::as_str);
    server
        .request_counts
        .count(route, response.status(), started.elapsed());
    let headers = response.headers_mut();
    headers.insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    if server.is_simulated() {
        headers.insert("x-migtune-simulated", HeaderValue::from_static("true"));
    }
    response
}
