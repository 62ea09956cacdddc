//! Decides which `Host` headers a server answers to.
//!
//! A web page can point a name of its own at 127.0.0.1 (DNS rebinding), and then read a server there. Only the name in
//! the `Host` header gives such a request away. Names are compared as text, and must never be looked up in DNS.

use std::net::{IpAddr, SocketAddr};

use axum::http::{HeaderMap, header::HOST, uri::Authority};

/// What a refused client is told.
pub(crate) const UNKNOWN_HOST: &str =
    "this server does not answer to that Host header; add the name with --allowed-host";

/// The names by which a server may be addressed.
#[derive(Clone)]
pub(crate) struct AllowedHosts {
    listens_on_loopback: bool,
    /// From `--allowed-host`. A name without a port allows every port.
    listed: Vec<String>,
}

fn is_loopback_name(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host.trim_end_matches('.').eq_ignore_ascii_case("localhost"),
    }
}

impl AllowedHosts {
    pub fn new(address: SocketAddr, listed: Vec<String>) -> Self {
        Self {
            listens_on_loopback: address.ip().to_canonical().is_loopback(),
            listed,
        }
    }

    /// Whether the name that was asked for is listed, with or without its port.
    fn lists(&self, asked: &Authority) -> bool {
        let spellings = [asked.as_str(), asked.host()];
        self.listed.iter().any(|name| {
            spellings
                .iter()
                .any(|spelling| name.eq_ignore_ascii_case(spelling))
        })
    }

    /// Whether a request's `Host` header is one to answer. Where names are checked, a missing or malformed one is not.
    ///
    /// A server beyond loopback cannot know its own names, so it answers to all unless some are listed.
    pub fn admit(&self, headers: &HeaderMap) -> bool {
        if !self.listens_on_loopback && self.listed.is_empty() {
            return true;
        }
        let Some(asked) = headers
            .get(HOST)
            .and_then(|value| Authority::try_from(value.as_bytes()).ok())
        else {
            return false;
        };
        self.lists(&asked) || (self.listens_on_loopback && is_loopback_name(asked.host()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(address: &str, listed: &[&str], host: &str) -> bool {
        let hosts = AllowedHosts::new(
            address.parse().unwrap(),
            listed.iter().map(|name| name.to_string()).collect(),
        );
        hosts.admit(&HeaderMap::from_iter([(HOST, host.parse().unwrap())]))
    }

    #[test]
    fn on_loopback_only_its_own_and_the_listed_names_pass() {
        for host in [
            "localhost",
            "LocalHost:9480",
            "127.0.0.1:1",
            "127.3.2.1",
            "[::1]:9480",
            "a.example",
        ] {
            assert!(admits("127.0.0.1:9480", &["a.example"], host), "{host}");
        }
        for host in [
            "b.example",
            "localhost.b.example",
            "127.0.0.1.b.example",
            "10.0.0.1",
            "",
        ] {
            assert!(!admits("127.0.0.1:9480", &[], host), "{host}");
            assert!(!admits("[::1]:9480", &["a.example"], host), "{host}");
        }
    }

    #[test]
    fn beyond_loopback_any_name_passes_unless_some_are_listed() {
        assert!(admits("0.0.0.0:9480", &[], "b.example"));
        assert!(!admits("0.0.0.0:9480", &["a.example"], "b.example"));
    }
}
