//! Exporters other than migtune's and NVIDIA's, one to a file. Each respells its series as dcgm-exporter would.

mod hami;
mod slurm_job_exporter;

use super::Series;
use crate::model::counter::CounterSource;

/// The label of a respelt series that says where it came from.
pub(crate) const SOURCE_LABEL: &str = "counter_source";

struct Exporter {
    source: CounterSource,
    /// Of the metrics that it is asked for.
    names: fn() -> Vec<&'static str>,
    /// From its own series, and from all the others of the same stretch of time.
    respell: fn(&[Series], &[Series]) -> Vec<Series>,
}

const EXPORTERS: [Exporter; 2] = [slurm_job_exporter::EXPORTER, hami::EXPORTER];

pub(crate) fn series_names() -> impl Iterator<Item = &'static str> {
    EXPORTERS.iter().flat_map(|exporter| (exporter.names)())
}

/// With each of these exporters' series respelt, and the rest as they are.
pub(crate) fn respelt(mut all: Vec<Series>) -> Vec<Series> {
    for Exporter {
        source,
        names,
        respell,
    } in EXPORTERS
    {
        let names = names();
        let own: Vec<_> = all
            .extract_if(.., |series| names.contains(&series.name()))
            .collect();
        if own.is_empty() {
            continue;
        }
        let mut new = respell(&own, &all);
        new.iter_mut().for_each(|series| {
            drop(
                series
                    .labels
                    .insert(SOURCE_LABEL.into(), source.name().into()),
            )
        });
        all.append(&mut new);
    }
    all
}

impl Series {
    /// The same samples times `factor`, under another name and other labels. Its cluster stays.
    fn renamed(&self, name: &str, factor: f64, labels: &[(&str, Option<&str>)]) -> Self {
        let kept = [
            ("__name__", Some(name)),
            ("cluster", self.label(&["cluster"])),
        ];
        let labels = kept
            .iter()
            .chain(labels)
            .filter_map(|(label, value)| Some((label.to_string(), (*value)?.to_string())));
        Self {
            labels: labels.collect(),
            samples: self
                .samples
                .iter()
                .map(|(at, value)| (*at, value * factor))
                .collect(),
        }
    }
}
