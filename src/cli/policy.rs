//! `migtune policy`: prints a policy and its warnings. It must not know any scheduler's language.

use clap::Args;

use super::{output, sources::Sources};
use crate::{
    advisor::{self, PolicyConditions, PolicyQuery},
    error::Result,
    report::policy::stale_history,
};

#[derive(Args)]
pub(super) struct PolicyArguments {
    #[command(flatten)]
    asked: PolicyQuery,
    #[command(flatten)]
    sources: Sources,
}

pub(super) async fn run(PolicyArguments { mut asked, sources }: PolicyArguments) -> Result<()> {
    let advisor = sources.advisor()?;
    asked.query = sources.dated(asked.query)?;
    let context = advisor.context(asked.query.gpu.as_deref());
    let analysis = sources.analyse(&advisor, &asked.query, context).await?;
    // Only a source that is still being written can have gone stale. Files end where they end.
    let why_blind = match sources.should_be_recorded_until() {
        Some(until) => stale_history(&analysis.decided_workloads, until),
        None => None,
    };
    let conditions = PolicyConditions {
        why_blind,
        stuck_pods: sources
            .stuck_pod_sight(context, analysis.last_seen_at)
            .await?,
        pauses: sources.pauses().await?,
    };
    let written = advisor::write_policy(&advisor, &analysis, &asked, conditions)?;
    for warning in &written.policy.warnings {
        tracing::warn!("{warning}");
    }
    output::warn_of_omissions(&written.policy.site);
    output::print(|out| out.write_all(written.text.as_bytes()))
}
