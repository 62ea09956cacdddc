//! The requests that a renewal, a pause and `migtune job` make of `migtune serve`. This module knows nothing of Slurm's commands.

use std::{path::Path, time::Duration};

use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use url::{Host, Url};

use crate::{
    error::{Error, Result, causes},
    model::{
        pause::{Pause, PauseReply, PauseScope},
        policy::Mode,
        renewal::REPORT_HEADER,
    },
    prometheus::{
        client::read_certificates,
        http::{client_for, http_url, redacted},
    },
    text,
};

const LONGEST_REQUEST: Duration = Duration::from_secs(120);

/// One server, and the token that it takes.
pub(crate) struct ServerClient {
    http: reqwest::Client,
    url: Url,
    token: Option<String>,
}

/// A policy as the server gave it.
pub(super) struct FetchedPolicy {
    pub text: String,
    /// The query with which to report that the policy is installed.
    pub report: String,
}

fn is_on_this_machine(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

impl ServerClient {
    pub fn new(url: &str, token_file: Option<&Path>, ca_file: Option<&Path>) -> Result<Self> {
        let url = http_url("--server", url)?;
        let mut builder = client_for(&url).timeout(LONGEST_REQUEST);
        // A proxy would be given the token, and could not reach this machine's loopback.
        if is_on_this_machine(&url) {
            builder = builder.no_proxy();
        }
        if let Some(file) = ca_file {
            builder = builder.tls_certs_merge(read_certificates(file)?);
        }
        let token = token_file.map(text::read).transpose()?;
        Ok(Self {
            http: builder
                .build()
                .map_err(|e| Error::io(redacted(&url), causes(&e)))?,
            token: token.map(|token| token.trim().into()),
            url,
        })
    }

    /// `route` may have a query.
    fn address_of(&self, route: &str) -> String {
        let base = self.url.as_str().trim_end_matches('/');
        format!("{base}/{route}")
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let request = self.http.request(method, self.address_of(route));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    fn failed(&self, cause: reqwest::Error) -> Error {
        Error::io(redacted(&self.url), causes(&cause.without_url()))
    }

    /// Fails with the server's own words if it refuses the request.
    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let reply = request.send().await.map_err(|e| self.failed(e))?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let route = redacted(reply.url());
        let body: Value = reply.json().await.unwrap_or_default();
        let cause = if status == StatusCode::UNAUTHORIZED {
            "it needs the server's token in --token-file"
        } else {
            body["error"].as_str().unwrap_or("it gave no reason")
        };
        Err(Error::io(route, format!("{status}: {cause}")))
    }

    pub(super) async fn put_site(&self, listing: String) -> Result<()> {
        let request = self.request(Method::PUT, "site").body(listing);
        self.send(request).await.map(drop)
    }

    pub(super) async fn post_runs(&self, table: String) -> Result<()> {
        let request = self.request(Method::POST, "runs").body(table);
        self.send(request).await.map(drop)
    }

    pub(super) async fn slurm_policy(
        &self,
        mode: Mode,
        has_trials: bool,
        valid_s: f64,
    ) -> Result<FetchedPolicy> {
        let mode = mode.name();
        let route = format!("policy?for=slurm&mode={mode}&trials={has_trials}&valid_for={valid_s}");
        let reply = self.send(self.request(Method::GET, &route)).await?;
        let header = reply.headers().get(REPORT_HEADER);
        let Some(report) = header.and_then(|value| value.to_str().ok()) else {
            let cause = "this is no migtune server, or an older one than this program";
            return Err(Error::io(redacted(&self.url), cause));
        };
        Ok(FetchedPolicy {
            report: report.into(),
            text: reply.text().await.map_err(|e| self.failed(e))?,
        })
    }

    /// Up to when earlier renewals have sent Slurm's jobs, in epoch seconds. 0 if none has.
    pub(super) async fn jobs_sent_until(&self) -> Result<i64> {
        let reply = self
            .send(self.request(Method::GET, "policy-status"))
            .await?;
        let status: Value = reply.json().await.map_err(|e| self.failed(e))?;
        let mut renewals = status["renewals"].as_array().into_iter().flatten();
        let last = renewals.find(|renewal| renewal["scheduler"] == "slurm");
        let milliseconds = last.and_then(|renewal| renewal["jobs_sent_until"].as_i64());
        Ok(milliseconds.unwrap_or(0) / 1000)
    }

    /// Whether the server answers a reader who has no token. Fails if the reply does not tell, as that of a busy server.
    pub(super) async fn is_open_to_all(&self) -> Result<bool> {
        let request = self.http.get(self.address_of("policy-status"));
        let reply = request.send().await.map_err(|e| self.failed(e))?;
        if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&reply.status()) {
            return Ok(false);
        }
        reply.error_for_status().map_err(|e| self.failed(e))?;
        Ok(true)
    }

    /// Tells the server what is installed, and the `fault` of the renewal if it had one.
    pub(super) async fn report(&self, query: &str, fault: Option<&str>) -> Result<()> {
        let mut request = self.request(Method::POST, &format!("renewals?{query}"));
        if let Some(fault) = fault {
            let line = text::bounded(fault).replace(char::is_control, " ");
            request = request.query(&[("fault", line)]);
        }
        self.send(request).await.map(drop)
    }

    /// Returns the JSON of `/job`.
    pub async fn job(&self, id: &str, owner: Option<&str>) -> Result<Value> {
        let request = self
            .request(Method::GET, "job")
            .query(&[("id", Some(id)), ("owner", owner)]);
        let reply = self.send(request).await?;
        reply.json().await.map_err(|e| self.failed(e))
    }

    /// Adds a pause with `POST`, or ends it with `DELETE`.
    pub async fn change_pause(&self, method: Method, pause: &Pause) -> Result<PauseReply> {
        let mut request = self.request(method, "pauses");
        if pause.scope != PauseScope::All {
            request = request.query(&[(pause.scope.name(), &pause.name)]);
        }
        let reply = self.send(request).await?;
        reply.json().await.map_err(|e| self.failed(e))
    }
}
