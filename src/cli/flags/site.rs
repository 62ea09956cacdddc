//! The flags that say what the scheduler offers. This module picks the listing's source, and knows no listing's format.

use std::path::PathBuf;

use clap::Args;

use super::overrides::SlurmOverrideFlags;
use crate::{
    error::{Error, Result},
    formats::SourceContext,
    history::Store,
    model::{
        Site,
        site::{SiteListing, SiteSpelling},
    },
    report::site::unlisted_types,
    schedulers::site,
    schedulers::site::{models, read},
};

#[derive(Args, Clone)]
pub(crate) struct NodesFlag {
    /// What scontrol (with or without --json), sinfo --json or kubectl prints of the nodes, or migtune's own list. May be repeated [default: the history's listing, or what --prometheus shows]
    #[arg(long, value_name = "FILE", env = "MIGTUNE_NODES")]
    pub nodes: Vec<PathBuf>,
}

impl NodesFlag {
    /// The files' site, or else the one that is kept in the history. With neither, the site has no nodes.
    pub async fn site(&self, store: Option<&Store>, context: SourceContext<'_>) -> Result<Site> {
        let whole_types = models::whole_types(context)
            .map_err(|cause| Error::Usage(format!("--gpu-type {cause}")))?;
        let listing = if !self.nodes.is_empty() {
            read::files(&self.nodes, context)?
        } else if let Some(store) = store {
            read::stored(store.listing().await?, context)?.unwrap_or_default()
        } else {
            SiteListing::default()
        };
        let spelling = SiteSpelling {
            whole_types,
            ..SiteSpelling::default()
        };
        Ok(site::from_listing(listing, spelling))
    }
}

#[derive(Args, Clone)]
pub(crate) struct SiteFlags {
    #[command(flatten)]
    pub listed: NodesFlag,
    #[command(flatten)]
    overrides: SlurmOverrideFlags,
}

impl SiteFlags {
    /// The listed site, with `--gres` and `--partition` applied. Warns of GRES types that the listing lacks.
    pub async fn site(&self, store: Option<&Store>, context: SourceContext<'_>) -> Result<Site> {
        let listed = self.listed.site(store, context).await?;
        let site = self.overrides.apply_to(listed, context.catalog)?;
        for warning in unlisted_types(&site, context.gpu_types) {
            tracing::warn!("{warning}");
        }
        Ok(site)
    }
}
