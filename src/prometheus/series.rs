//! A time series, from a scrape or a query.

use std::collections::BTreeMap;

/// One time series. Its name is the label `__name__`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Series {
    pub labels: BTreeMap<String, String>,
    /// Epoch milliseconds and values, oldest first.
    pub samples: Vec<(i64, f64)>,
}

fn letters(name: &str) -> impl Iterator<Item = char> + Clone {
    name.chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
}

impl Series {
    pub fn name(&self) -> &str {
        self.labels.get("__name__").map_or("", String::as_str)
    }

    /// A pod's label, however it was respelt. kube-state-metrics gives `app.io/jobName` as `label_app_io_job_name`,
    /// and dcgm-exporter as `app_io_jobName`.
    pub fn pod_label(&self, name: &str) -> Option<&str> {
        let wanted = letters(name.strip_prefix("label_").unwrap_or(name));
        ["label_", "pod_label_", "exported_", ""]
            .into_iter()
            .find_map(|prefix| {
                let is_it = |label: &str| {
                    let name = label
                        .strip_prefix(prefix)
                        .and_then(|rest| rest.split("_conflict").next());
                    name.is_some_and(|name| letters(name).eq(wanted.clone()))
                };
                self.labels
                    .iter()
                    .find(|(label, value)| !value.is_empty() && is_it(label))
                    .map(|(_, value)| value.as_str())
            })
    }

    /// The host that was scraped.
    pub fn host(&self) -> Option<&str> {
        let target = self.label(&["instance"])?;
        Some(
            target
                .rsplit_once(':')
                .map_or(target, |(host, _)| host)
                .trim_matches(['[', ']']),
        )
    }

    /// The first of these labels that has a value.
    pub fn label(&self, names: &[&str]) -> Option<&str> {
        names
            .iter()
            .filter_map(|name| self.labels.get(*name))
            .map(String::as_str)
            .find(|value| !value.is_empty())
    }
}
