//! A page of metrics, encoded at most once in each form however often it is scraped. It must not know which
//! metrics migtune has.

use std::{
    io::Write,
    sync::{Arc, OnceLock},
};

use axum::body::Bytes;
use flate2::{Compression, write::GzEncoder};
use prometheus_client::{
    collector::Collector,
    encoding::{self, DescriptorEncoder, NoLabelSet},
    metrics::MetricType,
    registry::Registry,
};

use super::Series;

/// A metric's name, its help text and its type.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct MetricFamily {
    pub name: &'static str,
    help: &'static str,
    is_counter: bool,
}

impl MetricFamily {
    pub const fn gauge(name: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            is_counter: false,
        }
    }

    /// `name` ends in `_total`.
    pub const fn counter(name: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            is_counter: true,
        }
    }
}

/// Labels that all the series of one device or job share.
pub(crate) type Labels = Arc<Vec<(&'static str, String)>>;

/// Returns `base`, followed by those of `more` that have a value.
pub(crate) fn labels(base: &[(&'static str, String)], more: &[(&'static str, &str)]) -> Labels {
    let more = more
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| (*name, value.to_string()));
    Arc::new(base.iter().cloned().chain(more).collect())
}

/// One family's samples.
#[derive(Debug)]
struct FamilySamples {
    family: MetricFamily,
    rows: Vec<(Labels, f64)>,
}

impl FamilySamples {
    fn encode(&self, encoder: &mut DescriptorEncoder) -> std::fmt::Result {
        let family = self.family;
        // The encoder adds `_total` to a counter's name.
        let (name, kind) = match family.name.strip_suffix("_total") {
            Some(name) if family.is_counter => (name, MetricType::Counter),
            _ => (family.name, MetricType::Gauge),
        };
        let mut encoder = encoder.encode_descriptor(name, family.help, None, kind)?;
        for (labels, value) in &self.rows {
            let mut row = encoder.encode_family(&**labels)?;
            if family.is_counter {
                row.encode_counter::<NoLabelSet, _, f64>(value, None)?;
            } else {
                row.encode_gauge(value)?;
            }
        }
        Ok(())
    }
}

/// The samples of one part of a page.
#[derive(Debug, Default)]
pub(crate) struct MetricSamples {
    /// In the order of their first samples.
    families: Vec<FamilySamples>,
}

impl MetricSamples {
    /// Adds a sample, if its value is known and finite.
    pub fn add(&mut self, family: MetricFamily, labels: &Labels, value: impl Into<Option<f64>>) {
        let Some(value) = value.into().filter(|value| value.is_finite()) else {
            return;
        };
        let row = (labels.clone(), value);
        let mut families = self.families.iter_mut();
        match families.find(|known| known.family.name == family.name) {
            Some(known) => known.rows.push(row),
            None => self.families.push(FamilySamples {
                family,
                rows: vec![row],
            }),
        }
    }

    /// Returns what Prometheus would store from a scrape at `at`.
    pub fn series(&self, at: i64) -> Vec<Series> {
        let mut all = Vec::new();
        for FamilySamples { family, rows } in &self.families {
            for (labels, value) in rows {
                let labels = labels
                    .iter()
                    .map(|(name, value)| (name.to_string(), value.clone()))
                    .chain([("__name__".into(), family.name.into())]);
                all.push(Series {
                    labels: labels.collect(),
                    samples: vec![(at, *value)],
                });
            }
        }
        all
    }
}

/// All parts of a page, in the form that prometheus-client encodes.
#[derive(Debug)]
struct AllMetrics {
    parts: Vec<Arc<MetricSamples>>,
}

impl Collector for AllMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        for family in self.parts.iter().flat_map(|part| &part.families) {
            family.encode(&mut encoder)?;
        }
        Ok(())
    }
}

/// The two text formats that a scraper can ask for.
#[derive(Clone, Copy)]
pub(crate) enum ExpositionFormat {
    Prometheus,
    OpenMetrics,
}

/// A page's body in one format. Each form is made when a scraper first asks for it.
#[derive(Default)]
struct EncodedPage {
    plain: OnceLock<Bytes>,
    gzipped: OnceLock<Bytes>,
}

/// What `/metrics` shows until the next change.
pub(crate) struct MetricsPage {
    registry: Registry,
    prometheus: EncodedPage,
    open_metrics: EncodedPage,
}

impl MetricsPage {
    /// The parts must have no family in common.
    pub fn new(parts: Vec<Arc<MetricSamples>>) -> Self {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(AllMetrics { parts }));
        Self {
            registry,
            prometheus: EncodedPage::default(),
            open_metrics: EncodedPage::default(),
        }
    }

    pub fn body(&self, format: ExpositionFormat, gzip: bool) -> Bytes {
        let encoded = match format {
            ExpositionFormat::Prometheus => &self.prometheus,
            ExpositionFormat::OpenMetrics => &self.open_metrics,
        };
        let body = if gzip {
            encoded.gzipped.get_or_init(|| gzipped(&self.text(format)))
        } else {
            encoded.plain.get_or_init(|| self.text(format).into())
        };
        body.clone()
    }

    fn text(&self, format: ExpositionFormat) -> String {
        let encode = match format {
            ExpositionFormat::Prometheus => encoding::prometheus_text::encode,
            ExpositionFormat::OpenMetrics => encoding::text::encode,
        };
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("writing to memory cannot fail");
        text
    }
}

fn gzipped(text: &str) -> Bytes {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer
        .write_all(text.as_bytes())
        .and_then(|()| packer.finish())
        .expect("writing to memory cannot fail")
        .into()
}
