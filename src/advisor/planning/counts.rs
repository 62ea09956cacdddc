//! Turns counts of instances, such as `1g.5gb=5`, into a demand on each GPU model. It must not know any run or workload.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use itertools::Itertools;

use crate::{
    advisor::Advisor,
    error::{Error, Result},
    geometry::{Demand, InstanceNeed, InstancePurpose},
    hardware::ProfileOfModel,
    hardware::{Catalog, Gpu, ModelClues},
};

/// Turns profiles' names and their counts into the demand on each GPU model. Fails if the catalog lacks a model or a
/// profile, or a name could mean several.
///
/// Where a name does not tell its model, `asked_model` from `--gpu` does. If that is None, the name is looked up in
/// `fleet_models`, the models of the GPUs at hand.
pub(super) fn demands(
    advisor: &Advisor,
    counts: &[(String, usize)],
    asked_model: Option<&str>,
    fleet_models: &[&str],
) -> Result<Vec<(Gpu, Demand)>> {
    let catalog = &advisor.catalog;
    let mut needs_by_model = BTreeMap::<ArcStr, Vec<InstanceNeed>>::new();
    for (name, count) in counts {
        let ProfileOfModel { model, profile } = match asked_model {
            Some(model) => resolve(catalog, name, Some(model))?,
            None => resolve_in_fleet(catalog, name, fleet_models)?,
        };
        let Some(gpu) = catalog.get(&model) else {
            return Err(Error::Usage(format!(
                "the catalog has no {model:?}; see --catalog"
            )));
        };
        let Some(profile_id) = gpu.id(&profile) else {
            return Err(Error::Usage(format!("{model} has no profile {name:?}")));
        };
        needs_by_model
            .entry(model)
            .or_default()
            .push(InstanceNeed::Instances {
                count: *count,
                profiles: vec![profile_id],
                purpose: InstancePurpose::default(),
            });
    }
    Ok(needs_by_model
        .into_iter()
        .map(|(model, needs)| (advisor.gpu(&model), Demand::Needs(needs)))
        .collect())
}

/// The profile that `name` means on the one model of the fleet that has it. Fails if several models do.
///
/// If none does, the fleet's first model gives the error. With no fleet, the name alone must tell the model.
fn resolve_in_fleet(
    catalog: &Catalog,
    name: &str,
    fleet_models: &[&str],
) -> Result<ProfileOfModel> {
    let meanings = fleet_models
        .iter()
        .filter_map(|model| resolve(catalog, name, Some(model)).ok())
        .unique()
        .collect_vec();
    match &meanings[..] {
        [] => resolve(catalog, name, fleet_models.first().copied()),
        [only] => Ok(only.clone()),
        [first, ..] => Err(Error::Usage(format!(
            "several of the fleet's models have {name}; write {}:{name}, or give --gpu",
            first.model
        ))),
    }
}

/// The profile that `name` means. `likely_model` is used where the name does not tell the GPU model.
fn resolve(catalog: &Catalog, name: &str, likely_model: Option<&str>) -> Result<ProfileOfModel> {
    let clues = ModelClues {
        model: likely_model,
        ..ModelClues::default()
    };
    let no_product_name = "";
    catalog
        .resolve(no_product_name, name, clues)
        .map_err(|cause| Error::Usage(format!("the demand for {name:?}: {cause}")))
}
