//! Queries Prometheus, or a server with its API. No secret reaches a message.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use regex::Regex;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::{
    Series,
    http::{Failure, bounded_body, client_for, http_url, redacted},
    reply::interpret,
};
use crate::{
    error::{Error, Result, causes},
    text,
};

/// The longest reply that is ever read, in bytes.
pub(crate) const MAX_REPLY: usize = 128 << 20;
/// Prometheus's own limit on a query is two minutes.
const TIMEOUT: Duration = Duration::from_secs(150);

/// Where Prometheus is, and how to get in.
pub(crate) struct PrometheusAccess {
    pub url: String,
    /// Checked by [`matchers`].
    pub selector: Option<String>,
    pub token_file: Option<PathBuf>,
    pub basic_auth_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// Each is `Name: value`.
    pub headers: Vec<String>,
    /// Google's managed service refuses a pattern for a metric's name, and any parameter that Prometheus lacks.
    pub is_google: bool,
}

/// Only a list of matchers passes, so that a selector cannot change the query around it.
pub(crate) fn matchers(text: &str) -> Result<String, String> {
    static LIST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^(\s*[a-zA-Z_][a-zA-Z0-9_]*\s*(=~|!~|!=|=)\s*("([^"\\]|\\.)*"|'([^'\\]|\\.)*')\s*(,|$))+$"#)
            .expect("valid pattern")
    });
    let text = text.trim();
    let text = text
        .strip_prefix('{')
        .and_then(|text| text.strip_suffix('}'))
        .unwrap_or(text)
        .trim()
        .trim_end_matches(',');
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

/// Series to ask for.
pub(crate) struct SeriesSelector<'a> {
    pub names: &'a [String],
    pub matchers: Option<&'a str>,
    /// How far back to give every sample. Without it, only the latest.
    pub seconds: Option<u64>,
}

impl SeriesSelector<'_> {
    fn query(&self, name_test: &str) -> String {
        let more = self
            .matchers
            .map(|matchers| format!(",{matchers}"))
            .unwrap_or_default();
        let range = self
            .seconds
            .map(|seconds| format!("[{seconds}s]"))
            .unwrap_or_default();
        format!("{{__name__{name_test}{more}}}{range}")
    }
}

pub(crate) struct Client {
    http: reqwest::Client,
    endpoint: Url,
    access: PrometheusAccess,
    /// The URL, fit for a log.
    pub name: String,
}

fn read_secret(file: &Path) -> Result<String, Failure> {
    Ok(text::read(file)
        .map_err(|e| Failure::Lasting(e.to_string()))?
        .trim()
        .into())
}

impl Client {
    pub fn new(access: PrometheusAccess) -> Result<Self> {
        let mut endpoint = http_url("--prometheus", &access.url)?;
        let name = redacted(&endpoint);
        endpoint.set_path(&format!(
            "{}/api/v1/query",
            endpoint.path().trim_end_matches('/')
        ));
        let mut headers = HeaderMap::new();
        for header in &access.headers {
            let parts = header.split_once(':').and_then(|(name, value)| {
                Some((
                    HeaderName::try_from(name.trim()).ok()?,
                    HeaderValue::try_from(value.trim()).ok()?,
                ))
            });
            let (name, value) = parts
                .ok_or_else(|| Error::Usage("--prometheus-header must be 'Name: value'".into()))?;
            headers.append(name, value);
        }
        // A redirect would carry the extra headers to another host.
        let mut http = client_for(&endpoint)
            .default_headers(headers)
            .redirect(reqwest::redirect::Policy::none());
        if let Some(file) = &access.ca_file {
            let pem = std::fs::read(file).map_err(|e| Error::io(file.display(), e))?;
            let found = reqwest::Certificate::from_pem_bundle(&pem)
                .ok()
                .filter(|found| !found.is_empty());
            http = http.tls_certs_merge(found.ok_or_else(|| {
                Error::Input(format!("{} holds no PEM certificate", file.display()))
            })?);
        }
        let http = http
            .connect_timeout(Duration::from_secs(10))
            .timeout(TIMEOUT)
            .build()
            .map_err(|e| Error::io(&name, causes(&e)))?;
        Ok(Self {
            http,
            endpoint,
            access,
            name,
        })
    }

    /// What is being read, as the name of its cursor.
    pub fn source(&self) -> String {
        format!(
            "{} {}",
            self.name,
            self.access.selector.as_deref().unwrap_or("")
        )
    }

    /// Whether the user's selector may pick some of a GPU's instances and not others.
    pub fn selects_within_gpus(&self) -> bool {
        let signs = [
            "namespace",
            "pod",
            "container",
            "hpc_job",
            "jobid",
            "user",
            "GPU_I_",
        ];
        self.access
            .selector
            .as_ref()
            .is_some_and(|selector| signs.iter().any(|sign| selector.contains(sign)))
    }

    /// The user's matchers.
    pub fn selector(&self) -> Option<&str> {
        self.access.selector.as_deref()
    }

    /// The series of several metrics, in as few queries as the server allows.
    pub async fn read(
        &self,
        wanted: &SeriesSelector<'_>,
        at: i64,
        limit: usize,
    ) -> Result<Vec<Series>, Failure> {
        if !self.access.is_google {
            return self
                .query(
                    &wanted.query(&format!("=~{}", literal(&wanted.names.join("|")))),
                    at,
                    limit,
                )
                .await;
        }
        let (mut found, mut room) = (Vec::new(), limit);
        for name in wanted.names {
            let (series, bytes) = self
                .ask(&wanted.query(&format!("={}", literal(name))), at, room)
                .await?;
            found.extend(series);
            room -= bytes;
        }
        Ok(found)
    }

    /// Evaluates `query` at one moment, and tries again with back-off after a failure that may pass.
    /// A reply of over `limit` bytes is abandoned.
    pub async fn query(&self, query: &str, at: i64, limit: usize) -> Result<Vec<Series>, Failure> {
        Ok(self.ask(query, at, limit).await?.0)
    }

    /// Also returns the length of the reply.
    async fn ask(
        &self,
        query: &str,
        at: i64,
        limit: usize,
    ) -> Result<(Vec<Series>, usize), Failure> {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_times(4)
            .with_jitter();
        let mut timeouts = 0;
        let mut is_worth_retrying = move |failure: &Failure| {
            timeouts += usize::from(matches!(failure, Failure::TimedOut(_)));
            matches!(failure, Failure::Passing(_) | Failure::TimedOut(_)) && timeouts < 2
        };
        let asked_for = |(_, wait): &(Failure, Option<Duration>), planned: Option<Duration>| {
            Some(planned?.max(wait.unwrap_or_default()))
        };

        let once = async || {
            let mut wait = None;
            self.query_once(query, at, limit, &mut wait)
                .await
                .map_err(|failure| (failure, wait))
        };
        once.retry(backoff)
            .when(|(failure, _)| is_worth_retrying(failure))
            .adjust(asked_for)
            .await
            .map_err(|(failure, _)| failure)
    }

    /// Sets `wait` to the server's Retry-After, if it gives one in seconds.
    async fn query_once(
        &self,
        query: &str,
        at: i64,
        limit: usize,
        wait: &mut Option<Duration>,
    ) -> Result<(Vec<Series>, usize), Failure> {
        let time = format!("{:.3}", at as f64 / 1000.0);
        let mut form = vec![("query", query), ("time", &time)];
        if !self.access.is_google {
            // These ask Thanos and VictoriaMetrics to fail rather than answer in part.
            form.extend([
                ("partial_response", "false"),
                ("deny_partial_response", "1"),
            ]);
        }
        let mut request = self.http.post(self.endpoint.clone()).form(&form);
        if let Some(file) = &self.access.token_file {
            request = request.bearer_auth(read_secret(file)?);
        }
        if let Some(file) = &self.access.basic_auth_file {
            let secret = read_secret(file)?;
            let parts = secret.split_once(':').ok_or_else(|| {
                Failure::Lasting(format!("{} must hold USER:PASSWORD", file.display()))
            })?;
            request = request.basic_auth(parts.0, Some(parts.1));
        }
        let reply = request.send().await?;
        let status = reply.status();
        let seconds = reply
            .headers()
            .get(reqwest::header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok());
        *wait = seconds.map(|seconds| Duration::from_secs(seconds).min(TIMEOUT));
        let body = bounded_body(reply, limit).await?;
        Ok((interpret(status, &body)?, body.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_cannot_leave_its_braces() {
        assert_eq!(
            matchers(r#"{a="x}", b=~'y.*'}"#).unwrap(),
            r#"a="x}", b=~'y.*'"#
        );
        assert!(
            [r#"a="x"} or up{b="y""#, "a=x", ""]
                .iter()
                .all(|text| matchers(text).is_err())
        );
    }
}
