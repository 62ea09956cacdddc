//! Reads a reply of Prometheus's query API, and tells whether a failed query is worth another try.

use std::collections::BTreeMap;

use reqwest::StatusCode;
use serde::{Deserialize, Deserializer};

use super::{Series, http::Failure};
use crate::text::printable;

/// What Prometheus, Thanos, Mimir and VictoriaMetrics say of a query that asks for too much.
const SIGNS_OF_SIZE: [&str; 6] = [
    "too many",
    "limit",
    "timed out",
    "exceeds",
    "-search.max",
    "cannot select more",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct QueryReply {
    data: Option<Data>,
    error: Option<String>,
    warnings: Option<Vec<String>>,
    #[serde(default)]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<SeriesRow>,
}

#[derive(Deserialize)]
struct SeriesRow {
    metric: BTreeMap<String, String>,
    #[serde(default)]
    values: Vec<TimedValue>,
    value: Option<TimedValue>,
}

/// Seconds and a number in quotes, read as epoch milliseconds and a value.
struct TimedValue(i64, f64);

impl<'de> Deserialize<'de> for TimedValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (seconds, value) = <(f64, &str)>::deserialize(deserializer)?;
        Ok(Self(
            (seconds * 1000.0).round() as i64,
            value.parse().unwrap_or(f64::NAN),
        ))
    }
}

pub(super) fn interpret(status: StatusCode, body: &[u8]) -> Result<Vec<Series>, Failure> {
    let reply = serde_json::from_slice::<QueryReply>(body);
    if !status.is_success() {
        // A refusal's text can echo the credentials that it refuses.
        if matches!(status.as_u16(), 401 | 403) {
            return Err(Failure::Lasting(format!(
                "{status}; check the token, or the user and password"
            )));
        }
        if String::from_utf8_lossy(body).contains("Cannot bind query parameter") {
            return Err(Failure::Lasting(format!(
                "{status}; Google's managed service needs --prometheus-google"
            )));
        }
        let said = printable(&reply.ok().and_then(|reply| reply.error).unwrap_or_default());
        let cause = format!(
            "{status} {}",
            &said[said.floor_char_boundary(said.len().saturating_sub(300))..]
        );
        return Err(match status.as_u16() {
            413 => Failure::TooLarge(cause),
            _ if SIGNS_OF_SIZE.iter().any(|sign| said.contains(sign)) && status != 429 => {
                Failure::TooLarge(cause)
            }
            504 => Failure::TimedOut(cause),
            // Thanos answers 422 while one of its stores is away.
            408 | 422 | 429 | 500.. => Failure::Passing(cause),
            300..=399 | 404 | 405 => {
                Failure::Lasting(format!("{status}; check the URL and its path prefix"))
            }
            _ => Failure::Lasting(cause),
        });
    }
    let reply = reply.map_err(|e| match e.is_eof() {
        true => Failure::Passing("the reply was cut short".into()),
        false => Failure::Lasting(
            "the reply is not from Prometheus's query API; check the URL and its path prefix"
                .into(),
        ),
    })?;
    let warnings = reply.warnings.unwrap_or_default();
    let is_whole = !reply.is_partial && warnings.is_empty() && reply.error.is_none();
    let (Some(data), true) = (reply.data, is_whole) else {
        return Err(Failure::Passing(format!(
            "the reply may be partial: {}",
            printable(&reply.error.unwrap_or_else(|| warnings.join("; ")))
        )));
    };
    let series = data.result.into_iter().map(|row| {
        let samples = row
            .values
            .into_iter()
            .chain(row.value)
            .map(|TimedValue(at, value)| (at, value));
        // VictoriaMetrics returns the markers that say a series has ended, as NaN.
        Series {
            samples: samples.filter(|(_, value)| !value.is_nan()).collect(),
            labels: row.metric,
        }
    });
    Ok(series.filter(|series| !series.samples.is_empty()).collect())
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
            Err(Failure::TooLarge(_))
        ));
        assert!(
            matches!(read("rpc error: code = Unavailable \u{1b}[2J"), Err(Failure::Passing(said)) if !said.contains('\u{1b}'))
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
            assert!(matches!(read(end), Err(Failure::Passing(_))), "{end}");
        }
    }
}
