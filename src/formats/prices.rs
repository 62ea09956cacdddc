//! The prices file: what a whole GPU of each model costs per hour.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;

use super::{
    document::{self, Scalar},
    units,
};
use crate::{
    error::Result,
    hardware::{Catalog, Clues},
    model::prices::Prices,
    text::bounded,
};

#[derive(Deserialize)]
#[serde(expecting = "one line for each model, with a plain number, such as `A100-80GB: 2.50`")]
struct File(BTreeMap<String, Scalar>);

fn price(name: &str, text: &str) -> Result<f64, String> {
    let number = text.trim().parse().map_err(|_| {
        format!("the price of {name:?} must be a plain number, such as 2.50; name its currency as `currency: EUR`")
    })?;
    units::in_range(number).map_err(|cause| format!("the price of {name:?} {cause}"))
}

fn read(File(listed): File, catalog: &Catalog) -> Result<Prices, String> {
    let mut prices = Prices::default();
    for (name, Scalar(text)) in listed {
        match name.to_lowercase().as_str() {
            "currency" => prices.currency = Some(bounded(&text)),
            "default" => prices.of_others = Some(price(&name, &text)?),
            _ => {
                let model = catalog.get(&name).map_or_else(
                    || catalog.model(&name, Clues::default()),
                    |gpu| Ok(gpu.name.clone()),
                )?;
                if prices
                    .by_model
                    .keys()
                    .any(|other| other.eq_ignore_ascii_case(&model))
                {
                    return Err(format!("{model} has two prices"));
                }
                prices
                    .by_model
                    .insert(model.to_string(), price(&name, &text)?);
            }
        }
    }
    Ok(prices)
}

pub(crate) fn load(path: &Path, catalog: &Catalog) -> Result<Prices> {
    document::load(path, |file| read(file, catalog))
}
