//! Reads a reply of Prometheus's query API, and tells whether a failed query is worth another try. It must not know
//! what was asked, and does no I/O.

use std::collections::BTreeMap;

use reqwest::StatusCode;
use serde::{Deserialize, Deserializer};

use super::{Series, http::FetchFailure};
use crate::text::printable;

/// A message quotes this many bytes from the end of a server's error, where the first cause stands.
const MOST_QUOTED: usize = 300;
/// What Prometheus, Thanos, Mimir and VictoriaMetrics say of a query that asks for too much.
const SIGNS_OF_SIZE: [&str; 6] = [
    "too many",
    "limit",
    "timed out",
    "exceeds",
    "-search.max",
    "cannot select more",
];

/// The JSON of a reply, whether the query succeeded or not.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct QueryReply {
    data: Option<QueryData>,
    error: Option<String>,
    warnings: Option<Vec<String>>,
    #[serde(default)]
    is_partial: bool,
}

/// The `data` of a reply to a query that succeeded.
#[derive(Deserialize)]
struct QueryData {
    result: Vec<SeriesRow>,
}

/// One series in a reply. It has `values` if a range was asked for, and else one `value`.
#[derive(Deserialize)]
struct SeriesRow {
    metric: BTreeMap<String, String>,
    #[serde(default)]
    values: Vec<TimedValue>,
    value: Option<TimedValue>,
}

impl SeriesRow {
    fn into_series(self) -> Series {
        let samples = self
            .values
            .into_iter()
            .chain(self.value)
            // VictoriaMetrics returns the markers that say a series has ended, as NaN.
            .filter(|sample| !sample.value.is_nan())
            .map(|sample| (sample.at, sample.value));
        Series {
            samples: samples.collect(),
            labels: self.metric,
        }
    }
}

/// One sample, which a reply gives as seconds and a number in quotes.
struct TimedValue {
    /// Epoch milliseconds.
    at: i64,
    value: f64,
}

impl<'de> Deserialize<'de> for TimedValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (seconds, value) = <(f64, &str)>::deserialize(deserializer)?;
        Ok(Self {
            at: (seconds * 1000.0).round() as i64,
            value: value.parse().unwrap_or(f64::NAN),
        })
    }
}

/// Returns the series in a reply that have a sample. A reply that may lack any series is a failure.
pub(super) fn interpret(status: StatusCode, body: &[u8]) -> Result<Vec<Series>, FetchFailure> {
    if !status.is_success() {
        return Err(failure_in(status, body));
    }
    let reply: QueryReply = serde_json::from_slice(body).map_err(|e| unreadable(&e))?;
    let warnings = reply.warnings.unwrap_or_default();
    let is_whole = !reply.is_partial && warnings.is_empty() && reply.error.is_none();
    if is_whole && let Some(data) = reply.data {
        let series = data.result.into_iter().map(SeriesRow::into_series);
        return Ok(series.filter(|series| !series.samples.is_empty()).collect());
    }
    let said = printable(&reply.error.unwrap_or_else(|| warnings.join("; ")));
    Err(FetchFailure::Passing(format!(
        "the reply may be partial: {said}"
    )))
}

fn unreadable(error: &serde_json::Error) -> FetchFailure {
    if error.is_eof() {
        return FetchFailure::Passing("the reply was cut short".into());
    }
    FetchFailure::Lasting(
        "the reply is not from Prometheus's query API; check the URL and its path prefix".into(),
    )
}

/// Returns the failure that a reply with an error's status stands for.
fn failure_in(status: StatusCode, body: &[u8]) -> FetchFailure {
    // A refusal's text can echo the credentials that it refuses.
    if matches!(status.as_u16(), 401 | 403) {
        return FetchFailure::Lasting(format!(
            "{status}; check the token, or the user and password"
        ));
    }
    if String::from_utf8_lossy(body).contains("Cannot bind query parameter") {
        return FetchFailure::Lasting(format!(
            "{status}; Google's managed service needs --prometheus-google"
        ));
    }
    let reply = serde_json::from_slice::<QueryReply>(body).ok();
    let said = printable(&reply.and_then(|reply| reply.error).unwrap_or_default());
    let end_of_said = &said[said.floor_char_boundary(said.len().saturating_sub(MOST_QUOTED))..];
    let cause = format!("{status} {end_of_said}");
    if says_too_large(status, &said) {
        return FetchFailure::TooLarge(cause);
    }
    match status.as_u16() {
        504 => FetchFailure::TimedOut(cause),
        // Thanos answers 422 while one of its stores is away.
        408 | 422 | 429 | 500.. => FetchFailure::Passing(cause),
        300..=399 | 404 | 405 => {
            FetchFailure::Lasting(format!("{status}; check the URL and its path prefix"))
        }
        _ => FetchFailure::Lasting(cause),
    }
}

fn says_too_large(status: StatusCode, said: &str) -> bool {
    match status {
        StatusCode::PAYLOAD_TOO_LARGE => true,
        // A limit on the rate of queries is worded like a limit on their size.
        StatusCode::TOO_MANY_REQUESTS => false,
        _ => SIGNS_OF_SIZE.iter().any(|sign| said.contains(sign)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_that_is_away_is_told_from_a_query_that_is_too_large() {
        let read = |said: &str| {
            let body = serde_json::json!({"status": "error", "error": said}).to_string();
            interpret(StatusCode::UNPROCESSABLE_ENTITY, body.as_bytes())
        };
        assert!(matches!(
            read("query processing would load too many samples into memory"),
            Err(FetchFailure::TooLarge(_))
        ));
        assert!(
            matches!(read("rpc error: code = Unavailable \u{1b}[2J"), Err(FetchFailure::Passing(said)) if !said.contains('\u{1b}'))
        );
    }

    #[test]
    fn a_staleness_marker_is_no_sample() {
        let body = r#"{"status":"success","data":{"result":[{"metric":{},"values":[[1,"2"],[2,"NaN"]]},{"metric":{},"values":[[2,"NaN"]]}]}}"#;
        let series = interpret(StatusCode::OK, body.as_bytes()).ok().unwrap();
        assert_eq!(
            series
                .iter()
                .map(|series| series.samples.clone())
                .collect::<Vec<_>>(),
            [[(1000, 2.0)]]
        );
    }

    #[test]
    fn a_partial_reply_is_never_taken_for_whole() {
        let whole = r#"{"status":"success","data":{"result":[{"metric":{},"values":[[1.5,"2"]]}]}"#;
        let read = |end: &str| interpret(StatusCode::OK, format!("{whole}{end}").as_bytes());
        assert_eq!(read("}").ok().unwrap()[0].samples, [(1500, 2.0)]);
        for end in [
            "",
            r#","warnings":["store down"]}"#,
            r#","isPartial":true}"#,
        ] {
            assert!(matches!(read(end), Err(FetchFailure::Passing(_))), "{end}");
        }
    }
}
