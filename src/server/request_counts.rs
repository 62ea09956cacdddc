//! Counts requests for `/metrics`. It must not know a request's own path or parameters, of which there is no end.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use axum::http::StatusCode;

use crate::prometheus::page::{MetricFamily, MetricSamples, labels};

const REQUESTS: MetricFamily =
    MetricFamily::counter("migtune_http_requests_total", "Requests answered");
const SECONDS: MetricFamily = MetricFamily::counter(
    "migtune_http_request_seconds_total",
    "Time spent answering them",
);

/// The requests to one route that were answered with one status.
#[derive(Default)]
struct RouteTotals {
    requests: f64,
    seconds: f64,
}

/// All the requests that have been answered since the server started.
#[derive(Default)]
pub(super) struct RequestCounts {
    by_route_and_status: Mutex<BTreeMap<(String, u16), RouteTotals>>,
}

impl RequestCounts {
    pub fn count(&self, route: &str, status: StatusCode, took: Duration) {
        let mut all = self
            .by_route_and_status
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let totals = all.entry((route.into(), status.as_u16())).or_default();
        totals.requests += 1.0;
        totals.seconds += took.as_secs_f64();
    }

    pub fn metrics(&self) -> MetricSamples {
        let all = self
            .by_route_and_status
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let mut page = MetricSamples::default();
        for ((route, status), totals) in all.iter() {
            let named = labels(&[], &[("route", route), ("status", &status.to_string())]);
            page.add(REQUESTS, &named, totals.requests);
            page.add(SECONDS, &named, totals.seconds);
        }
        page
    }
}
