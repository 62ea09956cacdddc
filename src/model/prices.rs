//! What GPU time costs, and how money is written. This module does not know how prices are given, or how hours are
//! counted.

use std::collections::BTreeMap;

use itertools::Itertools;
use thousands::Separable;

/// The price of a whole GPU for an hour.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Prices {
    /// By the catalog's names, or as they were written for a model that it lacks.
    pub by_model: BTreeMap<String, f64>,
    /// The price of any model that `by_model` lacks.
    pub of_others: Option<f64>,
    /// A code such as `EUR`, or a sign.
    pub currency: Option<String>,
}

impl Prices {
    /// The price of a model, or None if it has none of its own and there is none for others.
    pub fn of(&self, model: &str) -> Option<f64> {
        let listed = self
            .by_model
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(model));
        listed.map(|(_, price)| *price).or(self.of_others)
    }

    /// Warnings of prices that match none of the `models` with runs, and of models that a list of prices leaves out.
    pub fn mismatches(&self, models: &[&str]) -> Vec<String> {
        let has_runs = |name: &str| models.iter().any(|model| model.eq_ignore_ascii_case(name));
        let unused = self
            .by_model
            .keys()
            .filter(|name| !has_runs(name))
            .join(", ");
        let unpriced = models
            .iter()
            .filter(|model| self.of(model).is_none())
            .join(", ");

        let mut warnings = Vec::new();
        if !unused.is_empty() {
            warnings.push(format!("no run is on {unused}, so that price is not used"));
        }
        if !unpriced.is_empty() && !self.by_model.is_empty() {
            warnings.push(format!(
                "there is no price for {unpriced}, so totals with it have no cost"
            ));
        }
        warnings
    }
}

/// `$1,606`, or `12.50 EUR`.
pub(crate) fn show_money(amount: f64, currency: Option<&str>) -> String {
    let has_cents = amount != 0.0 && amount.abs() < 100.0;
    let decimals = if has_cents { 2 } else { 0 };
    let digits = format!("{:.decimals$}", amount.abs()).separate_with_commas();
    let minus = if amount < 0.0 { "-" } else { "" };
    match currency {
        Some(code) if code.ends_with(char::is_alphabetic) => format!("{minus}{digits} {code}"),
        Some(symbol) => format!("{minus}{symbol}{digits}"),
        None => format!("{minus}{digits}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn money_has_its_currency_and_separators() {
        let shown = [
            show_money(1606.4, Some("$")),
            show_money(-12.5, Some("EUR")),
            show_money(1e6, None),
        ];
        assert_eq!(shown, ["$1,606", "-12.50 EUR", "1,000,000"]);
    }
}
