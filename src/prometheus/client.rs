//! Queries Prometheus, or a server with its API. No secret reaches a message.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use clap::Args;
use regex::Regex;
use reqwest::{
    StatusCode,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use serde::{Deserialize, Deserializer};
use url::Url;

use super::Series;
use crate::error::{Error, Result, causes};

/// The longest reply that is ever read, in bytes.
pub(crate) const MAX_REPLY: usize = 128 << 20;
/// Prometheus's own limit on a query is two minutes.
const TIMEOUT: Duration = Duration::from_secs(150);

#[derive(Args, Clone)]
#[command(next_help_heading = "Prometheus")]
pub(crate) struct Access {
    /// Read runs from this Prometheus, Thanos, Mimir or VictoriaMetrics. It may have a path prefix
    #[arg(long, value_name = "URL", env = "MIGTUNE_PROMETHEUS", hide_env_values = true)]
    pub prometheus: Option<String>,
    /// Read only the series that match, such as 'cluster="east",node=~"gpu-.*"'
    #[arg(long, value_name = "MATCHERS", env = "MIGTUNE_SELECTOR", value_parser = matchers)]
    selector: Option<String>,
    /// A file that holds a bearer token. It is read for each query, so the token can be rotated
    #[arg(long, value_name = "FILE", env = "MIGTUNE_PROMETHEUS_TOKEN_FILE")]
    prometheus_token_file: Option<PathBuf>,
    /// A file that holds USER:PASSWORD for basic authentication
    #[arg(
        long,
        value_name = "FILE",
        env = "MIGTUNE_PROMETHEUS_BASIC_AUTH_FILE",
        conflicts_with = "prometheus_token_file"
    )]
    prometheus_basic_auth_file: Option<PathBuf>,
    /// Certificate authorities to trust (PEM)
    #[arg(long, value_name = "FILE", env = "MIGTUNE_PROMETHEUS_CA_FILE")]
    prometheus_ca_file: Option<PathBuf>,
    /// An extra header, such as 'X-Scope-OrgID: gpu'. May be repeated
    #[arg(long, value_name = "HEADER", env = "MIGTUNE_PROMETHEUS_HEADER", hide_env_values = true)]
    prometheus_header: Vec<String>,
}

/// Only a list of matchers passes, so that a selector cannot change the query around it.
fn matchers(text: &str) -> Result<String, String> {
    static LIST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^(\s*[a-zA-Z_][a-zA-Z0-9_]*\s*(=~|!~|!=|=)\s*("([^"\\]|\\.)*"|'([^'\\]|\\.)*')\s*(,|$))+$"#)
            .expect("valid pattern")
    });
    let text = text.trim();
    let text =
        text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text).trim().trim_end_matches(',');
    if LIST.is_match(text) {
        Ok(text.into())
    } else {
        Err("must be label matchers with quoted values, such as cluster=\"east\"".into())
    }
}

/// A PromQL string literal.
pub(crate) fn literal(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A URL fit for a log: without its user, password or query.
pub(crate) fn redacted(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

/// An HTTP URL. The message does not repeat the text, which may hold a password.
pub(crate) fn http_url(flag: &str, text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| Error::Usage(format!("{flag} must be a URL that begins with http:// or https://")))
}

pub(crate) enum Failure {
    /// The same query over less time may pass.
    TooLarge(String),
    /// The same query may pass later.
    Passing(String),
    Lasting(String),
}

/// Reads a body of at most `limit` bytes.
pub(crate) async fn bounded_body(mut reply: reqwest::Response, limit: usize) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await.map_err(Failure::from)? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            return Err(Failure::TooLarge(format!("the reply is over {} MiB", limit >> 20)));
        }
    }
    Ok(body)
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Self::Passing(causes(&error.without_url()))
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::TooLarge(cause) | Self::Passing(cause) | Self::Lasting(cause)) = self;
        f.write_str(cause)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    data: Option<Data>,
    error: Option<String>,
    warnings: Option<Vec<String>>,
    #[serde(default)]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    metric: BTreeMap<String, String>,
    #[serde(default)]
    values: Vec<Point>,
    value: Option<Point>,
}

/// Seconds and a number in quotes, read as epoch milliseconds and a value.
struct Point(i64, f64);

impl<'de> Deserialize<'de> for Point {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (seconds, value) = <(f64, &str)>::deserialize(deserializer)?;
        Ok(Self((seconds * 1000.0).round() as i64, value.parse().unwrap_or(f64::NAN)))
    }
}

pub(crate) struct Client {
    http: reqwest::Client,
    endpoint: Url,
    access: Access,
    /// The URL, fit for a log.
    pub name: String,
}

fn read_secret(file: &Path) -> Result<String, Failure> {
    let text = std::fs::read_to_string(file).map_err(|e| Failure::Lasting(format!("{}: {e}", file.display())))?;
    Ok(text.trim().into())
}

impl Client {
    /// None if no Prometheus was asked for.
    pub fn new(access: &Access) -> Result<Option<Self>> {
        let Some(mut endpoint) = access.prometheus.as_deref().map(|url| http_url("--prometheus", url)).transpose()?
        else {
            return Ok(None);
        };
        let name = redacted(&endpoint);
        endpoint.set_path(&format!("{}/api/v1/query", endpoint.path().trim_end_matches('/')));
        let mut headers = HeaderMap::new();
        for header in &access.prometheus_header {
            let parts = header.split_once(':').and_then(|(name, value)| {
                Some((HeaderName::try_from(name.trim()).ok()?, HeaderValue::try_from(value.trim()).ok()?))
            });
            let (name, value) =
                parts.ok_or_else(|| Error::Usage("--prometheus-header must be 'Name: value'".into()))?;
            headers.append(name, value);
        }
        // A redirect would carry the extra headers to another host.
        let mut http = reqwest::Client::builder().default_headers(headers).redirect(reqwest::redirect::Policy::none());
        if let Some(file) = &access.prometheus_ca_file {
            let pem = std::fs::read(file).map_err(|e| Error::io(file.display(), e))?;
            let found = reqwest::Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
            http = http.tls_certs_merge(
                found.ok_or_else(|| Error::Input(format!("{} holds no PEM certificate", file.display())))?,
            );
        }
        let http = http
            .connect_timeout(Duration::from_secs(10))
            .timeout(TIMEOUT)
            .build()
            .map_err(|e| Error::io(&name, causes(&e)))?;
        Ok(Some(Self { http, endpoint, access: access.clone(), name }))
    }

    /// What is being read, as the name of its cursor.
    pub fn source(&self) -> String {
        format!("{} {}", self.name, self.access.selector.as_deref().unwrap_or(""))
    }

    /// `{matchers}`, narrowed by the user's selector.
    pub fn select(&self, matchers: &str) -> String {
        format!("{{{matchers}{}}}", self.access.selector.as_ref().map(|more| format!(",{more}")).unwrap_or_default())
    }

    /// Evaluates `query` at one moment, and tries again with back-off after a failure that may pass.
    /// A reply of over `limit` bytes is abandoned.
    pub async fn query(&self, query: &str, at: i64, limit: usize) -> Result<Vec<Series>, Failure> {
        let backoff =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_max_times(4).with_jitter();
        (|| self.query_once(query, at, limit))
            .retry(backoff)
            .when(|failure| matches!(failure, Failure::Passing(_)))
            .await
    }

    async fn query_once(&self, query: &str, at: i64, limit: usize) -> Result<Vec<Series>, Failure> {
        let time = format!("{:.3}", at as f64 / 1000.0);
        // The last two ask Thanos and VictoriaMetrics to fail rather than answer in part.
        let form = [("query", query), ("time", &time), ("partial_response", "false"), ("deny_partial_response", "1")];
        let mut request = self.http.post(self.endpoint.clone()).form(&form);
        if let Some(file) = &self.access.prometheus_token_file {
            request = request.bearer_auth(read_secret(file)?);
        }
        if let Some(file) = &self.access.prometheus_basic_auth_file {
            let secret = read_secret(file)?;
            let parts = secret
                .split_once(':')
                .ok_or_else(|| Failure::Lasting(format!("{} must hold USER:PASSWORD", file.display())))?;
            request = request.basic_auth(parts.0, Some(parts.1));
        }
        let reply = request.send().await?;
        let status = reply.status();
        interpret(status, &bounded_body(reply, limit).await?)
    }
}

fn interpret(status: StatusCode, body: &[u8]) -> Result<Vec<Series>, Failure> {
    let reply = serde_json::from_slice::<Reply>(body);
    if !status.is_success() {
        // A refusal's text can echo the credentials that it refuses.
        if matches!(status.as_u16(), 401 | 403) {
            return Err(Failure::Lasting(format!("{status}; check the token, or the user and password")));
        }
        let said = reply.ok().and_then(|reply| reply.error).unwrap_or_default();
        let cause = format!("{status} {}", &said[said.floor_char_boundary(said.len().saturating_sub(300))..]);
        return Err(match status.as_u16() {
            413 | 422 | 504 => Failure::TooLarge(cause),
            _ if ["too many samples", "limit", "timed out"].iter().any(|sign| said.contains(sign)) && status != 429 => {
                Failure::TooLarge(cause)
            }
            408 | 429 | 500.. => Failure::Passing(cause),
            300..=399 | 404 | 405 => Failure::Lasting(format!("{status}; check the URL and its path prefix")),
            _ => Failure::Lasting(cause),
        });
    }
    let reply = reply.map_err(|e| match e.is_eof() {
        true => Failure::Passing("the reply was cut short".into()),
        false => {
            Failure::Lasting("the reply is not from Prometheus's query API; check the URL and its path prefix".into())
        }
    })?;
    let warnings = reply.warnings.unwrap_or_default();
    let Some(data) = reply.data.filter(|_| !reply.is_partial && warnings.is_empty() && reply.error.is_none()) else {
        return Err(Failure::Passing(format!(
            "the reply may be partial: {}",
            reply.error.unwrap_or_else(|| warnings.join("; "))
        )));
    };
    let series = data.result.into_iter().map(|row| {
        let samples = row.values.into_iter().chain(row.value).map(|Point(at, value)| (at, value));
        Series { samples: samples.collect(), labels: row.metric }
    });
    Ok(series.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_cannot_leave_its_braces() {
        assert_eq!(matchers(r#"{a="x}", b=~'y.*'}"#).unwrap(), r#"a="x}", b=~'y.*'"#);
        assert!([r#"a="x"} or up{b="y""#, "a=x", ""].iter().all(|text| matchers(text).is_err()));
    }

    #[test]
    fn a_partial_reply_is_never_taken_for_whole() {
        let whole = r#"{"status":"success","data":{"result":[{"metric":{},"values":[[1.5,"2"]]}]}"#;
        let read = |end: &str| interpret(StatusCode::OK, format!("{whole}{end}").as_bytes());
        assert_eq!(read("}").ok().unwrap()[0].samples, [(1500, 2.0)]);
        for end in ["", r#","warnings":["store down"]}"#, r#","isPartial":true}"#] {
            assert!(matches!(read(end), Err(Failure::Passing(_))), "{end}");
        }
    }
}
