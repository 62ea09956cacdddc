//! What GPU time costs.

use std::collections::BTreeMap;

/// The price of a whole GPU for an hour, in any one currency.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Prices {
    /// By the catalog's names.
    pub by_model: BTreeMap<String, f64>,
    pub of_others: Option<f64>,
}

impl Prices {
    pub fn of(&self, model: &str) -> Option<f64> {
        self.by_model.get(model).copied().or(self.of_others)
    }
}
