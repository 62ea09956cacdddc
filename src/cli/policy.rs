//! `migtune policy`

use clap::Args;

use super::{output, sources::Sources};
use crate::{advisor::PolicyQuery, error::Result, report::policy::stale_history};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    asked: PolicyQuery,
    #[command(flatten)]
    sources: Sources,
}

pub(super) async fn run(Arguments { mut asked, sources }: Arguments) -> Result<()> {
    let advisor = sources.advisor()?;
    asked.query = sources.dated(asked.query)?;
    let analysis = sources
        .analyse(
            &advisor,
            &asked.query,
            advisor.context(asked.query.gpu.as_deref()),
        )
        .await?;
    let blind = sources
        .as_of()
        .and_then(|as_of| stale_history(&analysis.decided_workloads, as_of));
    let (policy, text) = advisor.policy(&analysis, &asked, blind)?;
    policy
        .warnings
        .iter()
        .for_each(|warning| tracing::warn!("{warning}"));
    output::warn_of_omissions(&policy.site);
    output::print(|out| out.write_all(text.as_bytes()))
}
