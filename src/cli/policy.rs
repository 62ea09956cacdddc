//! `migtune policy`

use clap::Args;

use super::{output, sources::Sources};
use crate::{advisor::PolicyQuery, error::Result, model::Site, report::policy::stale_history};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    asked: PolicyQuery,
    #[command(flatten)]
    sources: Sources,
}

pub(super) async fn run(Arguments { mut asked, sources }: Arguments) -> Result<()> {
    let (advisor, scheduler) = (sources.advisor()?, asked.scheduler().name());
    let under_scheduler = |site: &mut Site| site.scheduler = site.scheduler.or(Some(scheduler));

    let decided = sources
        .decide(&advisor, &mut asked.query, under_scheduler)
        .await?;
    let blind = sources
        .as_of()
        .and_then(|as_of| stale_history(&decided.all, as_of));
    let (policy, text) = advisor.policy(&decided.all, &decided.site, &asked, blind)?;
    policy
        .warnings
        .iter()
        .for_each(|warning| tracing::warn!("{warning}"));
    output::warn_of_omissions(&policy.site);
    output::print(|out| out.write_all(text.as_bytes()))
}
