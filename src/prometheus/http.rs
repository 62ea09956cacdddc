//! What reading from Prometheus and from an exporter share: URLs, bounded bodies and failures. It must not know what
//! a body holds.

use url::Url;

use crate::error::{Error, Result, causes};

/// A URL fit for a log: without its user, password or query.
pub(crate) fn redacted(url: &Url) -> String {
    format!(
        "{}{}",
        url.origin().ascii_serialization(),
        url.path().trim_end_matches('/')
    )
}

/// Parses the HTTP URL of a flag. The error does not repeat the text, which may hold a password.
pub(crate) fn http_url(flag: &str, text: &str) -> Result<Url> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| {
        Error::Usage(format!(
            "{flag} must be a URL that begins with http:// or https://"
        ))
    })
}

/// Starts a client for `url`. One for plain HTTP loads no certificate authorities, which a small image may lack.
pub(crate) fn client_for(url: &Url) -> reqwest::ClientBuilder {
    let client = reqwest::Client::builder();
    if url.scheme() == "http" {
        client.tls_certs_only([])
    } else {
        client
    }
}

/// Why a request failed, by what to do about it. Each holds the cause, for a message.
pub(crate) enum FetchFailure {
    /// The same query over less time may pass.
    TooLarge(String),
    /// A gateway gave up. If it does so again, the query is taken to be too large.
    TimedOut(String),
    /// The same query may pass later.
    Passing(String),
    /// No other try will help.
    Lasting(String),
}

/// Reads a body of at most `limit` bytes.
pub(crate) async fn bounded_body(
    mut reply: reqwest::Response,
    limit: usize,
) -> Result<Vec<u8>, FetchFailure> {
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await.map_err(FetchFailure::from)? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            return Err(FetchFailure::TooLarge(format!(
                "the reply is over {} MiB",
                limit >> 20
            )));
        }
    }
    Ok(body)
}

impl From<reqwest::Error> for FetchFailure {
    fn from(error: reqwest::Error) -> Self {
        Self::Passing(causes(&error.without_url()))
    }
}

impl std::fmt::Display for FetchFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::TooLarge(cause)
        | Self::TimedOut(cause)
        | Self::Passing(cause)
        | Self::Lasting(cause)) = self;
        f.write_str(cause)
    }
}
