//! Reads the prices file: what a whole GPU of each model costs per hour. This module knows nothing of hours, or of what
//! a slice costs.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;

use super::{
    document::{self, ScalarText},
    units,
};
use crate::{
    error::Result,
    hardware::{Catalog, ModelClues},
    model::prices::Prices,
    text::bounded,
};

/// Each key is a GPU model, `default` or `currency`.
#[derive(Deserialize)]
#[serde(expecting = "one line for each model, with a plain number, such as `A100-80GB: 2.50`")]
struct PricesFile(BTreeMap<String, ScalarText>);

fn price(name: &str, text: &str) -> Result<f64, String> {
    let number = text.trim().parse().map_err(|_| {
        format!("the price of {name:?} must be a plain number, such as 2.50; name its currency as `currency: EUR`")
    })?;
    units::in_range(number).map_err(|cause| format!("the price of {name:?} {cause}"))
}

fn add_model(prices: &mut Prices, name: &str, text: &str, catalog: &Catalog) -> Result<(), String> {
    let model = catalog.exact_or_likely_model(name, ModelClues::default())?;
    if prices
        .by_model
        .keys()
        .any(|other| other.eq_ignore_ascii_case(&model))
    {
        return Err(format!("{model} has two prices"));
    }
    prices
        .by_model
        .insert(model.to_string(), price(name, text)?);
    Ok(())
}

fn read(PricesFile(listed): PricesFile, catalog: &Catalog) -> Result<Prices, String> {
    let mut prices = Prices::default();
    for (name, ScalarText(text)) in listed {
        match name.to_lowercase().as_str() {
            "currency" => prices.currency = Some(bounded(&text)),
            "default" => prices.of_others = Some(price(&name, &text)?),
            _ => add_model(&mut prices, &name, &text, catalog)?,
        }
    }
    Ok(prices)
}

pub(crate) fn load(path: &Path, catalog: &Catalog) -> Result<Prices> {
    document::load(path, |file| read(file, catalog))
}
