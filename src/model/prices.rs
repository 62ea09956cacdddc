//! What GPU time costs.

use std::collections::BTreeMap;

use itertools::Itertools;
use thousands::Separable;

/// The price of a whole GPU for an hour.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Prices {
    /// By the catalog's names, or as they were written for a model that it lacks.
    pub by_model: BTreeMap<String, f64>,
    pub of_others: Option<f64>,
    /// A code such as `EUR`, or a sign.
    pub currency: Option<String>,
}

impl Prices {
    pub fn of(&self, model: &str) -> Option<f64> {
        let listed = self
            .by_model
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(model));
        listed.map(|(_, price)| *price).or(self.of_others)
    }

    /// What to tell someone who expects each of `models` to have its price.
    pub fn mismatches(&self, models: &[&str]) -> Vec<String> {
        let has_runs = |name: &&String| models.iter().any(|model| model.eq_ignore_ascii_case(name));
        let unused = self
            .by_model
            .keys()
            .filter(|name| !has_runs(name))
            .join(", ");
        let unpriced = models
            .iter()
            .filter(|model| !self.by_model.is_empty() && self.of(model).is_none())
            .join(", ");
        let texts = [
            (!unused.is_empty())
                .then(|| format!("no run is on {unused}, so that price is not used")),
            (!unpriced.is_empty()).then(|| {
                format!("there is no price for {unpriced}, so totals with it have no cost")
            }),
        ];
        texts.into_iter().flatten().collect()
    }
}

/// `$1,606`, or `12.50 EUR`.
pub(crate) fn show_money(amount: f64, currency: Option<&str>) -> String {
    let decimals = if amount == 0.0 || amount.abs() >= 100.0 {
        0
    } else {
        2
    };
    let (sign, digits) = (
        if amount < 0.0 { "-" } else { "" },
        format!("{:.decimals$}", amount.abs()),
    );
    match currency {
        Some(code) if code.ends_with(char::is_alphabetic) => {
            format!("{sign}{} {code}", digits.separate_with_commas())
        }
        mark => format!(
            "{sign}{}{}",
            mark.unwrap_or(""),
            digits.separate_with_commas()
        ),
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
