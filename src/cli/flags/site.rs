//! The flags that say what the scheduler offers.

use std::path::PathBuf;

use clap::Args;

use super::overrides::Overrides;
use crate::{
    error::{Error, Result},
    formats::SourceContext,
    history::Store,
    model::{
        Site,
        site::{Listing, Spelling},
    },
    report::site::unlisted_types,
    schedulers::site::{models, read},
};

#[derive(Args, Clone)]
pub(crate) struct NodesFlag {
    /// What scontrol or kubectl prints of the nodes, or migtune's own list. May be repeated [default: the history's listing, or what --prometheus shows]
    #[arg(long, value_name = "FILE", env = "MIGTUNE_NODES")]
    pub nodes: Vec<PathBuf>,
}

impl NodesFlag {
    /// The files' site, or else the one that is kept in the history. With neither, it has no nodes.
    pub async fn site(&self, store: Option<&Store>, context: SourceContext<'_>) -> Result<Site> {
        let whole_types = models::whole_types(context)
            .map_err(|cause| Error::Usage(format!("--gpu-type {cause}")))?;
        let listing = match store {
            _ if !self.nodes.is_empty() => read::files(&self.nodes, context)?,
            Some(store) => read::stored(store.listing().await?, context)?.unwrap_or_default(),
            None => Listing::default(),
        };
        Ok(Site::new(
            listing,
            Spelling {
                whole_types,
                ..Spelling::default()
            },
        ))
    }
}

#[derive(Args, Clone)]
pub(crate) struct SiteFlags {
    #[command(flatten)]
    pub listed: NodesFlag,
    #[command(flatten)]
    overrides: Overrides,
}

impl SiteFlags {
    pub async fn site(&self, store: Option<&Store>, context: SourceContext<'_>) -> Result<Site> {
        let site = self
            .overrides
            .over(self.listed.site(store, context).await?, context.catalog)?;
        unlisted_types(&site, context.gpu_types)
            .iter()
            .for_each(|warning| tracing::warn!("{warning}"));
        Ok(site)
    }
}
