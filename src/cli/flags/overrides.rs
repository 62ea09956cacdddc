//! What the operator says of how to ask Slurm for each profile, in place of the listing.

use clap::Args;

use crate::{
    advisor::query::policy::plain,
    error::{Error, Result},
    hardware::{Catalog, Clues, FULL},
    model::{
        Site,
        site::{Listing, ResourceKind},
    },
};

#[derive(Args, Clone, Default)]
pub(crate) struct Overrides {
    /// Slurm: a profile's GRES type, in place of the listing's, such as 1g.10gb=a100_1g or A30:1g.6gb=small
    #[arg(long, value_name = "PROFILE=TYPE", env = "MIGTUNE_GRES", value_delimiter = ',', value_parser = spelt)]
    gres: Vec<(String, String)>,
    /// Slurm: the partition to use for a profile, even if it pre-empts or bills more, such as 1g.10gb=mig
    #[arg(long, value_name = "PROFILE=NAME", env = "MIGTUNE_PARTITION", value_delimiter = ',', value_parser = spelt)]
    partition: Vec<(String, String)>,
}

fn spelt(text: &str) -> Result<(String, String), String> {
    let (profile, name) = text.split_once('=').ok_or("must be PROFILE=NAME")?;
    Ok((profile.trim().into(), plain(name.trim())?))
}

/// `PROFILE` or `MODEL:PROFILE`, as the catalog spells them.
fn key(text: &str, catalog: &Catalog) -> Result<String, String> {
    let Some((name, profile)) = text.split_once(':') else {
        let is_known = text == FULL
            || catalog
                .with_profile(text)
                .iter()
                .any(|gpu| gpu.profile(text).is_some());
        return is_known
            .then(|| text.into())
            .ok_or_else(|| format!("no GPU in the catalog has a profile {text:?}"));
    };
    let model = catalog.model(name, Clues::default())?;
    let gpu = catalog
        .get(&model)
        .ok_or_else(|| format!("the catalog has no {name:?}"))?;
    Ok(format!("{model}:{}", gpu.resolve_profile(profile)?.name))
}

impl Overrides {
    pub fn over(&self, site: Site, catalog: &Catalog) -> Result<Site> {
        if self.gres.is_empty() && self.partition.is_empty() {
            return Ok(site);
        }
        let keyed = |flag: &str, pairs: &[(String, String)]| -> Result<Vec<_>> {
            let each = pairs
                .iter()
                .map(|(text, name)| Ok((key(text, catalog)?, name.clone())));
            each.collect::<Result<_, String>>()
                .map_err(|cause| Error::Usage(format!("--{flag}: {cause}")))
        };
        let mut spelling = site.spelling.clone();
        spelling.gres.extend(keyed("gres", &self.gres)?);
        spelling
            .partitions
            .extend(keyed("partition", &self.partition)?);
        let site = Site { spelling, ..site };
        check_partitions(&site)?;
        Ok(site.relisted(Listing::clone(&site.listing)))
    }
}

/// Refuses a partition that Slurm's listing lacks.
fn check_partitions(site: &Site) -> Result<()> {
    let offers = site
        .offers
        .iter()
        .filter(|offer| offer.resource_kind == ResourceKind::Gres);
    let mut known: Vec<_> = offers
        .flat_map(|offer| offer.partitions.iter().map(String::as_str))
        .collect();
    known.sort_unstable();
    known.dedup();
    match site
        .spelling
        .partitions
        .values()
        .find(|name| !known.is_empty() && !known.contains(&name.as_str()))
    {
        Some(name) => Err(Error::Usage(format!(
            "--partition: no GPU is in {name:?}; the listing has {}",
            known.join(", ")
        ))),
        None => Ok(()),
    }
}
