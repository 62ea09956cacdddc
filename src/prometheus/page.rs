//! A page of metrics, encoded at most once in each form however often it is scraped.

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

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Family {
    pub name: &'static str,
    help: &'static str,
    is_counter: bool,
}

impl Family {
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

/// Shared by all the series of one device or job.
pub(crate) type Labels = Arc<Vec<(&'static str, String)>>;

/// `base` and `more`, less those with no value.
pub(crate) fn labels(base: &[(&'static str, String)], more: &[(&'static str, &str)]) -> Labels {
    let more = more
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| (*name, value.to_string()));
    Arc::new(base.iter().cloned().chain(more).collect())
}

#[derive(Debug, Default)]
pub(crate) struct Metrics(Vec<(Family, Vec<(Labels, f64)>)>);

impl Metrics {
    /// Adds a sample, if its value is known.
    pub fn add(&mut self, family: Family, labels: &Labels, value: impl Into<Option<f64>>) {
        let Some(value) = value.into().filter(|value| value.is_finite()) else {
            return;
        };
        match self
            .0
            .iter_mut()
            .find(|(known, _)| known.name == family.name)
        {
            Some((_, rows)) => rows.push((labels.clone(), value)),
            None => self.0.push((family, vec![(labels.clone(), value)])),
        }
    }

    /// What Prometheus would store from a scrape at `at`.
    pub fn series(&self, at: i64) -> Vec<Series> {
        let one = |family: &Family, (labels, value): &(Labels, f64)| {
            let labels = labels
                .iter()
                .map(|(name, value)| (name.to_string(), value.clone()));
            Series {
                labels: labels
                    .chain([("__name__".into(), family.name.into())])
                    .collect(),
                samples: vec![(at, *value)],
            }
        };
        self.0
            .iter()
            .flat_map(|(family, rows)| rows.iter().map(move |row| one(family, row)))
            .collect()
    }
}

#[derive(Debug)]
struct AllMetrics(Vec<Arc<Metrics>>);

impl Collector for AllMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        for (family, rows) in self.0.iter().flat_map(|part| &part.0) {
            let (name, kind) = match family.name.strip_suffix("_total") {
                Some(name) if family.is_counter => (name, MetricType::Counter),
                _ => (family.name, MetricType::Gauge),
            };
            let mut encoder = encoder.encode_descriptor(name, family.help, None, kind)?;
            for (labels, value) in rows {
                let mut row = encoder.encode_family(&**labels)?;
                if family.is_counter {
                    row.encode_counter::<NoLabelSet, _, f64>(value, None)?
                } else {
                    row.encode_gauge(value)?
                }
            }
        }
        Ok(())
    }
}

pub(crate) struct Page {
    registry: Registry,
    /// By whether it is OpenMetrics, then by whether it is compressed.
    encoded: [[OnceLock<Bytes>; 2]; 2],
}

impl Page {
    /// The parts have no family in common.
    pub fn new(parts: Vec<Arc<Metrics>>) -> Self {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(AllMetrics(parts)));
        Self {
            registry,
            encoded: Default::default(),
        }
    }

    pub fn body(&self, open_metrics: bool, gzip: bool) -> Bytes {
        let encode = || {
            let mut text = String::new();
            let encode = if open_metrics {
                encoding::text::encode
            } else {
                encoding::prometheus_text::encode
            };
            encode(&mut text, &self.registry).expect("writing to memory cannot fail");
            if !gzip {
                return text.into();
            }
            let mut packer = GzEncoder::new(Vec::new(), Compression::default());
            packer
                .write_all(text.as_bytes())
                .and_then(|()| packer.finish())
                .expect("writing to memory cannot fail")
                .into()
        };
        self.encoded[usize::from(open_metrics)][usize::from(gzip)]
            .get_or_init(encode)
            .clone()
    }
}
