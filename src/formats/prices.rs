//! The prices file: what a whole GPU of each model costs per hour.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;

use super::{document, units};
use crate::{
    error::Result,
    hardware::{Catalog, Clues},
    model::prices::Prices,
};

#[derive(Deserialize)]
#[serde(untagged, expecting = "write one line for each model, with a plain number, such as `A100-80GB: 2.50`")]
enum File {
    Headed { prices: BTreeMap<String, f64> },
    Bare(BTreeMap<String, f64>),
}

fn read(file: File, catalog: &Catalog) -> Result<Prices, String> {
    let (File::Headed { prices: listed } | File::Bare(listed)) = file;
    let mut prices = Prices::default();
    for (name, price) in listed {
        let price = units::in_range(price).map_err(|cause| format!("the price of {name:?} {cause}"))?;
        if name.eq_ignore_ascii_case("default") {
            prices.of_others = Some(price);
            continue;
        }
        let model =
            catalog.get(&name).map_or_else(|| catalog.model(&name, Clues::default()), |gpu| Ok(gpu.name.clone()))?;
        if prices.by_model.insert(model.to_string(), price).is_some() {
            return Err(format!("{model} has two prices"));
        }
    }
    Ok(prices)
}

pub(crate) fn load(path: &Path, catalog: &Catalog) -> Result<Prices> {
    document::load(path, |file| read(file, catalog))
}
