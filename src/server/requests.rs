//! Counts requests.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use axum::http::StatusCode;

use crate::prometheus::page::{Family, Metrics, labels};

const REQUESTS: Family = Family::counter("migtune_http_requests_total", "Requests answered");
const SECONDS: Family = Family::counter(
    "migtune_http_request_seconds_total",
    "Time spent answering them",
);

#[derive(Default)]
pub(super) struct Requests(Mutex<BTreeMap<(String, u16), (f64, f64)>>);

impl Requests {
    pub fn count(&self, route: &str, status: StatusCode, took: Duration) {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (requests, seconds) = counts.entry((route.into(), status.as_u16())).or_default();
        (*requests, *seconds) = (*requests + 1.0, *seconds + took.as_secs_f64());
    }

    pub fn metrics(&self) -> Metrics {
        let mut page = Metrics::default();
        for ((route, status), (requests, seconds)) in
            self.0.lock().unwrap_or_else(PoisonError::into_inner).iter()
        {
            let named = labels(&[], &[("route", route), ("status", &status.to_string())]);
            page.add(REQUESTS, &named, *requests);
            page.add(SECONDS, &named, *seconds);
        }
        page
    }
}
