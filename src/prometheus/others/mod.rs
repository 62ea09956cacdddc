//! Exporters other than migtune's and NVIDIA's, one to a file. Each has its series respelt as dcgm-exporter would write
//! them, so that the recorder reads one set of names. It must not know how runs are made of those.

mod hami;
mod slurm_job_exporter;

use super::Series;
use crate::model::counter::CounterSource;

/// The label of a respelt series that says where it came from.
pub(crate) const SOURCE_LABEL: &str = "counter_source";

/// An exporter whose series are respelt.
struct OtherExporter {
    source: CounterSource,
    /// Returns the names of the exporter's metrics that migtune asks for.
    names: fn() -> Vec<&'static str>,
    /// Returns the exporter's `own` series respelt. `others` are all the other series of the same stretch of time.
    respell: fn(own: &[Series], others: &[Series]) -> Vec<Series>,
}

const EXPORTERS: [OtherExporter; 2] = [slurm_job_exporter::EXPORTER, hami::EXPORTER];

pub(crate) fn series_names() -> impl Iterator<Item = &'static str> {
    EXPORTERS.iter().flat_map(|exporter| (exporter.names)())
}

/// Returns `all` with the series of these exporters respelt, and the rest as they are.
pub(crate) fn respelt(mut all: Vec<Series>) -> Vec<Series> {
    for exporter in EXPORTERS {
        let names = (exporter.names)();
        let own: Vec<_> = all
            .extract_if(.., |series| names.contains(&series.name()))
            .collect();
        if own.is_empty() {
            continue;
        }
        for mut series in (exporter.respell)(&own, &all) {
            let source = exporter.source.name();
            series.labels.insert(SOURCE_LABEL.into(), source.into());
            all.push(series);
        }
    }
    all
}

/// A label's name, and its value if there is one.
type OptionalLabel<'a> = (&'a str, Option<&'a str>);

/// Returns a series' samples times `factor`, under another name and other labels. Only its cluster is kept.
fn renamed(series: &Series, name: &str, factor: f64, labels: &[OptionalLabel]) -> Series {
    let kept = [
        ("__name__", Some(name)),
        ("cluster", series.label(&["cluster"])),
    ];
    let labels = kept
        .iter()
        .chain(labels)
        .filter_map(|&(label, value)| Some((label.to_string(), value?.to_string())));
    let samples = series
        .samples
        .iter()
        .map(|(at, value)| (*at, value * factor));
    Series {
        labels: labels.collect(),
        samples: samples.collect(),
    }
}
