//! The flags that say what the scheduler offers.

use std::path::PathBuf;

use clap::Args;

use crate::{
    advisor::query::policy::Overrides,
    error::Result,
    formats::{Context, nodes},
    hardware::Clues,
    model::{Site, policy::Spelling},
};

#[derive(Args, Clone)]
pub(crate) struct SiteFlags {
    /// The fleet with today's layouts (YAML or JSON) [default: what --prometheus shows]
    #[arg(long, value_name = "FILE", env = "MIGTUNE_NODES")]
    pub nodes: Option<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

impl SiteFlags {
    /// With no nodes unless they are listed.
    pub fn site(&self, context: Context) -> Result<Site> {
        let nodes = self.nodes.as_deref().map(|file| nodes::load(file, context.catalog, context.gpu)).transpose()?;
        let whole = |(kind, meant): &(String, String)| {
            Some((kind.clone(), context.catalog.model(meant, Clues::default()).ok()?.to_string()))
        };
        let spelling =
            Spelling { whole_types: context.gpu_types.iter().filter_map(whole).collect(), ..Spelling::default() };
        Ok(Site {
            spelling: self.overrides.over(spelling, context.catalog)?,
            ..Site::new(nodes.unwrap_or_default(), None)
        })
    }
}
