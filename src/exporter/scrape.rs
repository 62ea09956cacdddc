//! Serves `/metrics`. It must not know what the metrics are of, or how they are read.
//!
//! A scrape only copies the page that was last published, and never waits for a driver or a fit.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, HeaderName, HeaderValue, header},
    response::{IntoResponse, Response},
    routing::get,
};

use crate::{
    exporter,
    model::snapshot::SourceStatus,
    prometheus::page::{ExpositionFormat, MetricSamples, MetricsPage},
};

/// What has been published so far.
#[derive(Default)]
struct PageParts {
    by_name: BTreeMap<&'static str, Arc<MetricSamples>>,
    sources_by_reporter: BTreeMap<&'static str, Vec<SourceStatus>>,
    /// None from a change until the next scrape.
    page: Option<Arc<MetricsPage>>,
}

impl PageParts {
    fn set(&mut self, part: &'static str, metrics: Arc<MetricSamples>) {
        self.by_name.insert(part, metrics);
        self.page = None;
    }

    fn sources(&self) -> Vec<SourceStatus> {
        self.sources_by_reporter
            .values()
            .flatten()
            .cloned()
            .collect()
    }

    fn page(&mut self) -> Arc<MetricsPage> {
        let build = || Arc::new(MetricsPage::new(self.by_name.values().cloned().collect()));
        self.page.get_or_insert_with(build).clone()
    }
}

/// The parts of the page, each replaced by whoever makes it. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct PublishedMetrics {
    parts: Arc<Mutex<PageParts>>,
}

impl PublishedMetrics {
    fn lock(&self) -> MutexGuard<'_, PageParts> {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, part: &'static str, metrics: impl Into<Arc<MetricSamples>>) {
        self.lock().set(part, metrics.into());
    }

    /// Replaces the sources that `reporter` speaks for.
    pub fn set_sources(&self, reporter: &'static str, sources: Vec<SourceStatus>) {
        let mut parts = self.lock();
        parts.sources_by_reporter.insert(reporter, sources);
        let metrics = exporter::source_metrics(&parts.sources());
        parts.set("sources", metrics.into());
    }

    pub fn sources(&self) -> Vec<SourceStatus> {
        self.lock().sources()
    }

    pub fn routes<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        Router::new()
            .route("/metrics", get(scrape))
            .with_state(self.clone())
    }
}

/// Returns the weight that a header such as `Accept` gives to `wanted`, or 0 if the header does not name it.
fn weight(headers: &HeaderMap, name: HeaderName, wanted: &str) -> f64 {
    headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','))
        .filter_map(|entry| weight_in_entry(entry, wanted))
        .fold(0.0, f64::max)
}

/// Returns the weight of an entry such as `text/plain;q=0.5`, or None if the entry is not about `wanted`.
fn weight_in_entry(entry: &str, wanted: &str) -> Option<f64> {
    let mut parts = entry.split(';').map(str::trim);
    if !parts.next()?.eq_ignore_ascii_case(wanted) {
        return None;
    }
    let stated = parts.find_map(|part| part.strip_prefix("q=")?.parse().ok());
    Some(stated.unwrap_or(1.0))
}

fn preferred_format(headers: &HeaderMap) -> ExpositionFormat {
    let weight_of = |kind| weight(headers, header::ACCEPT, kind);
    if weight_of("application/openmetrics-text") > weight_of("text/plain") {
        ExpositionFormat::OpenMetrics
    } else {
        ExpositionFormat::Prometheus
    }
}

async fn scrape(State(published): State<PublishedMetrics>, headers: HeaderMap) -> Response {
    let format = preferred_format(&headers);
    let gzip = weight(&headers, header::ACCEPT_ENCODING, "gzip") > 0.0;
    let content_type = match format {
        ExpositionFormat::OpenMetrics => {
            "application/openmetrics-text; version=1.0.0; charset=utf-8"
        }
        ExpositionFormat::Prometheus => "text/plain; version=0.0.4; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::VARY, "accept, accept-encoding"),
    ];
    // The lock is given up before the page is encoded, so that a scrape holds up no publisher.
    let page = published.lock().page();
    let mut response = (headers, page.body(format, gzip)).into_response();
    if gzip {
        response
            .headers_mut()
            .insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    response
}
