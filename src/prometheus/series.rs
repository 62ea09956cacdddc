//! A time series, from a scrape or a query. It must not know what any metric means.

use std::collections::BTreeMap;

/// One time series. Its name is the label `__name__`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Series {
    pub labels: BTreeMap<String, String>,
    /// Epoch milliseconds and values, oldest first.
    pub samples: Vec<(i64, f64)>,
}

/// Returns a name's letters and digits in lower case, which are all that exporters keep of a pod's label.
fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|letter| letter.to_ascii_lowercase())
}

/// Whether `label` is `prefix` and then some spelling of `wanted`. Labels that would clash end in `_conflict1` and so on.
fn is_spelling_of(label: &str, prefix: &str, wanted: &str) -> bool {
    let Some(rest) = label.strip_prefix(prefix) else {
        return false;
    };
    let name = rest.split_once("_conflict").map_or(rest, |(name, _)| name);
    letters(name).eq(letters(wanted))
}

impl Series {
    pub fn name(&self) -> &str {
        self.labels.get("__name__").map_or("", String::as_str)
    }

    /// Returns the value of the first of these labels that has one.
    pub fn label(&self, names: &[&str]) -> Option<&str> {
        names
            .iter()
            .filter_map(|name| self.labels.get(*name))
            .map(String::as_str)
            .find(|value| !value.is_empty())
    }

    /// Returns the value of a pod's label, however it was respelt. kube-state-metrics gives `app.io/jobName` as
    /// `label_app_io_job_name`, and dcgm-exporter as `app_io_jobName`.
    pub fn pod_label(&self, name: &str) -> Option<&str> {
        let wanted = name.strip_prefix("label_").unwrap_or(name);
        for prefix in ["label_", "pod_label_", "exported_", ""] {
            for (label, value) in &self.labels {
                if !value.is_empty() && is_spelling_of(label, prefix, wanted) {
                    return Some(value);
                }
            }
        }
        None
    }

    /// Returns the host that was scraped, without its port, or the brackets of an IPv6 address.
    pub fn host(&self) -> Option<&str> {
        let target = self.label(&["instance"])?;
        let host = target.rsplit_once(':').map_or(target, |(host, _)| host);
        Some(host.trim_matches(['[', ']']))
    }

    pub fn first_time(&self) -> Option<i64> {
        self.samples.first().map(|(at, _)| *at)
    }

    pub fn last_time(&self) -> Option<i64> {
        self.samples.last().map(|(at, _)| *at)
    }

    /// Returns a series with the same labels, and other samples.
    pub fn with_samples(&self, samples: Vec<(i64, f64)>) -> Self {
        Self {
            labels: self.labels.clone(),
            samples,
        }
    }
}
