//! Queries Prometheus, or a server with its API, and lets no secret reach a message. It must not know which metrics
//! are asked for.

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
    http::{FetchFailure, bounded_body, client_for, http_url, redacted},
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

/// Returns a user's selector without its braces. Only a list of matchers passes, so that a selector cannot change the
/// query around it.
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

/// Returns `text` as a PromQL string literal.
pub(crate) fn literal(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Series to ask for.
pub(crate) struct SeriesSelector<'a> {
    pub names: &'a [String],
    pub matchers: Option<&'a str>,
    /// How far back to give every sample. None asks for the latest sample alone.
    pub seconds: Option<u64>,
}

impl SeriesSelector<'_> {
    /// `name_test` is the operator and the value that `__name__` is matched with.
    fn query(&self, name_test: &str) -> String {
        let selector = match self.matchers {
            Some(matchers) => format!("{{__name__{name_test},{matchers}}}"),
            None => format!("{{__name__{name_test}}}"),
        };
        match self.seconds {
            Some(seconds) => format!("{selector}[{seconds}s]"),
            None => selector,
        }
    }
}

/// A connection to one server's query API.
pub(crate) struct PrometheusClient {
    http: reqwest::Client,
    endpoint: Url,
    access: PrometheusAccess,
    /// The URL, fit for a log.
    pub name: String,
}

/// The series of one reply, and the length of that reply.
struct FetchedSeries {
    series: Vec<Series>,
    bytes: usize,
}

/// One try of a query that failed.
struct FailedTry {
    failure: FetchFailure,
    /// The wait that the server asked for, if it did.
    retry_after: Option<Duration>,
}

impl FailedTry {
    /// Returns the wait before the next try, or None if the back-off has `planned` no other try.
    fn wait(&self, planned: Option<Duration>) -> Option<Duration> {
        Some(planned?.max(self.retry_after.unwrap_or_default()))
    }
}

fn read_secret(file: &Path) -> Result<String, FetchFailure> {
    let secret = text::read(file).map_err(|e| FetchFailure::Lasting(e.to_string()))?;
    Ok(secret.trim().into())
}

/// Parses headers of the form `Name: value`. The error repeats none of them, since they may be secrets.
fn parse_headers(lines: &[String]) -> Result<HeaderMap> {
    let malformed = || Error::Usage("--prometheus-header must be 'Name: value'".into());
    let mut headers = HeaderMap::new();
    for line in lines {
        let (name, value) = line.split_once(':').ok_or_else(malformed)?;
        let name = HeaderName::try_from(name.trim()).map_err(|_| malformed())?;
        let value = HeaderValue::try_from(value.trim()).map_err(|_| malformed())?;
        headers.append(name, value);
    }
    Ok(headers)
}

pub(crate) fn read_certificates(file: &Path) -> Result<Vec<reqwest::Certificate>> {
    let pem = std::fs::read(file).map_err(|e| Error::io(file.display(), e))?;
    match reqwest::Certificate::from_pem_bundle(&pem) {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(Error::Input(format!(
            "{} holds no PEM certificate",
            file.display()
        ))),
    }
}

/// Returns a reply's Retry-After, up to [`TIMEOUT`], or None unless the reply gives it in seconds.
fn retry_after(reply: &reqwest::Response) -> Option<Duration> {
    let header = reply.headers().get(reqwest::header::RETRY_AFTER)?;
    let seconds = header.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(TIMEOUT))
}

async fn series_in(reply: reqwest::Response, limit: usize) -> Result<FetchedSeries, FetchFailure> {
    let status = reply.status();
    let body = bounded_body(reply, limit).await?;
    Ok(FetchedSeries {
        series: interpret(status, &body)?,
        bytes: body.len(),
    })
}

impl PrometheusClient {
    pub fn new(access: PrometheusAccess) -> Result<Self> {
        let mut endpoint = http_url("--prometheus", &access.url)?;
        let name = redacted(&endpoint);
        let prefix = endpoint.path().trim_end_matches('/');
        endpoint.set_path(&format!("{prefix}/api/v1/query"));
        let mut builder = client_for(&endpoint)
            .default_headers(parse_headers(&access.headers)?)
            // A redirect would carry the extra headers to another host.
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(TIMEOUT);
        if let Some(file) = &access.ca_file {
            builder = builder.tls_certs_merge(read_certificates(file)?);
        }
        let http = builder.build().map_err(|e| Error::io(&name, causes(&e)))?;
        Ok(Self {
            http,
            endpoint,
            access,
            name,
        })
    }

    /// Returns the name of the cursor for this server and selector.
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

    /// Returns the series of several metrics, in as few queries as the server allows. `limit` is for all the replies
    /// together, in bytes.
    pub async fn read(
        &self,
        wanted: &SeriesSelector<'_>,
        at: i64,
        limit: usize,
    ) -> Result<Vec<Series>, FetchFailure> {
        if !self.access.is_google {
            let any_name = literal(&wanted.names.join("|"));
            let query = wanted.query(&format!("=~{any_name}"));
            return self.query(&query, at, limit).await;
        }
        let mut found = Vec::new();
        let mut bytes_left = limit;
        for name in wanted.names {
            let query = wanted.query(&format!("={}", literal(name)));
            let fetched = self.fetch_with_retries(&query, at, bytes_left).await?;
            found.extend(fetched.series);
            bytes_left -= fetched.bytes;
        }
        Ok(found)
    }

    /// Evaluates `query` at one moment, and tries again with back-off after a failure that may pass.
    /// A reply of over `limit` bytes is abandoned.
    pub async fn query(
        &self,
        query: &str,
        at: i64,
        limit: usize,
    ) -> Result<Vec<Series>, FetchFailure> {
        Ok(self.fetch_with_retries(query, at, limit).await?.series)
    }

    async fn fetch_with_retries(
        &self,
        query: &str,
        at: i64,
        limit: usize,
    ) -> Result<FetchedSeries, FetchFailure> {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_times(4)
            .with_jitter();
        let mut timeouts = 0;
        let is_worth_retrying = move |failed: &FailedTry| match failed.failure {
            FetchFailure::Passing(_) => true,
            FetchFailure::TimedOut(_) => {
                timeouts += 1;
                timeouts < 2
            }
            FetchFailure::TooLarge(_) | FetchFailure::Lasting(_) => false,
        };
        let once = async || self.fetch(query, at, limit).await;
        once.retry(backoff)
            .when(is_worth_retrying)
            .adjust(FailedTry::wait)
            .await
            .map_err(|failed| failed.failure)
    }

    async fn fetch(&self, query: &str, at: i64, limit: usize) -> Result<FetchedSeries, FailedTry> {
        let reply = self.send(query, at).await.map_err(|failure| FailedTry {
            failure,
            retry_after: None,
        })?;
        let retry_after = retry_after(&reply);
        series_in(reply, limit).await.map_err(|failure| FailedTry {
            failure,
            retry_after,
        })
    }

    /// The secrets are read for each request, since they may be renewed while migtune runs.
    async fn send(&self, query: &str, at: i64) -> Result<reqwest::Response, FetchFailure> {
        let time = format!("{:.3}", at as f64 / 1000.0);
        let mut form = vec![("query", query), ("time", &time)];
        if !self.access.is_google {
            // These parameters ask Thanos and VictoriaMetrics to fail rather than answer in part.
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
            let (user, password) = secret.split_once(':').ok_or_else(|| {
                FetchFailure::Lasting(format!("{} must hold USER:PASSWORD", file.display()))
            })?;
            request = request.basic_auth(user, Some(password));
        }
        Ok(request.send().await?)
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
