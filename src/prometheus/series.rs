//! A time series, from a scrape or a query.

use std::collections::BTreeMap;

/// One time series. Its name is the label `__name__`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Series {
    pub labels: BTreeMap<String, String>,
    /// Epoch milliseconds and values, oldest first.
    pub samples: Vec<(i64, f64)>,
}

impl Series {
    pub fn name(&self) -> &str {
        self.labels.get("__name__").map_or("", String::as_str)
    }

    /// The first of these labels that has a value.
    pub fn label(&self, names: &[&str]) -> Option<&str> {
        names.iter().filter_map(|name| self.labels.get(*name)).map(String::as_str).find(|value| !value.is_empty())
    }
}
