//! `/metrics`. A scrape only copies the page that was last published, and never waits for a driver or a fit.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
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
    prometheus::page::{Metrics, Page},
};

#[derive(Default)]
struct Parts {
    by_name: BTreeMap<&'static str, Arc<Metrics>>,
    sources: BTreeMap<&'static str, Vec<SourceStatus>>,
    page: Option<Arc<Page>>,
}

/// The parts of the page, each replaced by whoever makes it.
#[derive(Clone, Default)]
pub(crate) struct Published(Arc<Mutex<Parts>>);

impl Published {
    pub fn set(&self, part: &'static str, metrics: impl Into<Arc<Metrics>>) {
        let mut parts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        parts.by_name.insert(part, metrics.into());
        parts.page = None;
    }

    /// Replaces the sources that `reporter` speaks for.
    pub fn set_sources(&self, reporter: &'static str, sources: Vec<SourceStatus>) {
        let mut parts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        parts.sources.insert(reporter, sources);
        let metrics = exporter::source_metrics(
            &parts
                .sources
                .values()
                .flatten()
                .cloned()
                .collect::<Vec<_>>(),
        );
        parts.by_name.insert("sources", metrics.into());
        parts.page = None;
    }

    pub fn sources(&self) -> Vec<SourceStatus> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .sources
            .values()
            .flatten()
            .cloned()
            .collect()
    }

    fn page(&self) -> Arc<Page> {
        let Parts { by_name, page, .. } =
            &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        page.get_or_insert_with(|| Arc::new(Page::new(by_name.values().cloned().collect())))
            .clone()
    }

    pub fn routes<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        Router::new()
            .route("/metrics", get(scrape))
            .with_state(self.clone())
    }
}

/// The weight that a header such as `Accept` gives to `wanted`.
fn weight(headers: &HeaderMap, name: HeaderName, wanted: &str) -> f64 {
    let offers = headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','));
    let weights = offers.filter_map(|offer| {
        let mut parts = offer.split(';').map(str::trim);
        parts.next()?.eq_ignore_ascii_case(wanted).then(|| {
            parts
                .find_map(|part| part.strip_prefix("q=")?.parse().ok())
                .unwrap_or(1.0)
        })
    });
    weights.fold(0.0, f64::max)
}

async fn scrape(State(published): State<Published>, headers: HeaderMap) -> Response {
    let accepts = |kind| weight(&headers, header::ACCEPT, kind);
    let open_metrics = accepts("application/openmetrics-text") > accepts("text/plain");
    let gzip = weight(&headers, header::ACCEPT_ENCODING, "gzip") > 0.0;
    let kind = if open_metrics {
        "application/openmetrics-text; version=1.0.0; charset=utf-8"
    } else {
        "text/plain; version=0.0.4; charset=utf-8"
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::VARY, "accept, accept-encoding"),
    ];
    let mut response = (headers, published.page().body(open_metrics, gzip)).into_response();
    if gzip {
        response
            .headers_mut()
            .insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    response
}
