//! What the operator says of how to ask Slurm for each profile, in place of the listing.
//!
//! This module checks the names and puts them in the Site. It does not choose a job's partition.

use std::collections::BTreeSet;

use clap::Args;
use itertools::Itertools;

use crate::{
    advisor::query::policy::parse_unquoted_name,
    error::{Error, Result},
    hardware::{Catalog, FULL, ModelClues},
    model::{
        Site,
        site::{ResourceKind, SiteListing},
    },
    schedulers::site::relisted,
};

#[derive(Args, Clone, Default)]
pub(crate) struct SlurmOverrideFlags {
    /// Slurm: a profile's GRES type, in place of the listing's, such as 1g.10gb=a100_1g or A30:1g.6gb=small
    #[arg(long, value_name = "PROFILE=TYPE", env = "MIGTUNE_GRES", value_delimiter = ',', value_parser = profile_and_name)]
    gres: Vec<(String, String)>,
    /// Slurm: the partition to use for a profile, even if it pre-empts or bills more, such as 1g.10gb=mig
    #[arg(long, value_name = "PROFILE=NAME", env = "MIGTUNE_PARTITION", value_delimiter = ',', value_parser = profile_and_name)]
    partition: Vec<(String, String)>,
}

/// Reads `PROFILE=NAME`.
fn profile_and_name(text: &str) -> Result<(String, String), String> {
    let (profile, name) = text.split_once('=').ok_or("must be PROFILE=NAME")?;
    Ok((profile.trim().into(), parse_unquoted_name(name.trim())?))
}

/// Whether any GPU in the catalog has a profile of exactly this name.
fn is_known_profile(name: &str, catalog: &Catalog) -> bool {
    name == FULL
        || catalog
            .with_profile(name)
            .iter()
            .any(|gpu| gpu.profile(name).is_some())
}

/// Returns `PROFILE` or `MODEL:PROFILE` as the catalog spells it. Fails if the catalog has no such thing.
fn catalog_spelling(text: &str, catalog: &Catalog) -> Result<String, String> {
    let Some((name, profile)) = text.split_once(':') else {
        if !is_known_profile(text, catalog) {
            return Err(format!("no GPU in the catalog has a profile {text:?}"));
        }
        return Ok(text.into());
    };
    let model = catalog.model(name, ModelClues::default())?;
    let gpu = catalog
        .get(&model)
        .ok_or_else(|| format!("the catalog has no {name:?}"))?;
    Ok(format!("{model}:{}", gpu.resolve_profile(profile)?.name))
}

/// The values of one flag, with each profile as the catalog spells it.
fn with_catalog_spellings(
    flag: &str,
    values: &[(String, String)],
    catalog: &Catalog,
) -> Result<Vec<(String, String)>> {
    let mut spelt = Vec::new();
    for (profile, name) in values {
        let profile = catalog_spelling(profile, catalog)
            .map_err(|cause| Error::Usage(format!("--{flag}: {cause}")))?;
        spelt.push((profile, name.clone()));
    }
    Ok(spelt)
}

impl SlurmOverrideFlags {
    /// Returns the site with these GRES types and partitions in place of the listing's, and its offers made anew.
    pub fn apply_to(&self, mut site: Site, catalog: &Catalog) -> Result<Site> {
        if self.gres.is_empty() && self.partition.is_empty() {
            return Ok(site);
        }
        let gres = with_catalog_spellings("gres", &self.gres, catalog)?;
        let partitions = with_catalog_spellings("partition", &self.partition, catalog)?;
        site.spelling.gres.extend(gres);
        site.spelling.partitions.extend(partitions);
        check_partitions(&site)?;
        Ok(relisted(&site, SiteListing::clone(&site.listing)))
    }
}

/// Refuses a partition that has no GPU in Slurm's listing. If the listing names no partition, any name is accepted.
fn check_partitions(site: &Site) -> Result<()> {
    let listed: BTreeSet<&String> = site
        .offers
        .iter()
        .filter(|offer| offer.resource_kind == ResourceKind::Gres)
        .flat_map(|offer| &offer.partitions)
        .collect();
    if listed.is_empty() {
        return Ok(());
    }
    for name in site.spelling.partitions.values() {
        if !listed.contains(name) {
            return Err(Error::Usage(format!(
                "--partition: no GPU is in {name:?}; the listing has {}",
                listed.iter().join(", ")
            )));
        }
    }
    Ok(())
}
