//! Narrows a list of advice by owner, Action and length. A selection must not change any Action.

use clap::Args;

use crate::{
    error::{Error, Result},
    model::action::ActionKind,
    report::action::by_importance,
    usage::DecidedWorkload,
};

/// Which workloads' advice to give. The default gives all.
#[derive(Args)]
pub(crate) struct Selection {
    /// Show only workloads that this user or namespace has run, each with the hours of all who ran it
    #[arg(long, value_name = "OWNER")]
    owner: Option<String>,
    /// Show only these actions: release, drop-gpu, fewer-gpus, move, move-after-recut, measure, grow, keep
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = ActionKind::named)]
    action: Vec<ActionKind>,
    /// Show only this many workloads: those at risk first, and then those with the largest gain
    #[arg(long, value_name = "N", value_parser = parse_limit)]
    pub limit: Option<usize>,
}

fn parse_limit(text: &str) -> Result<usize, String> {
    match text.trim().parse() {
        Ok(count @ 1..) => Ok(count),
        _ => Err("must be a whole number above 0".into()),
    }
}

impl Selection {
    /// Returns the workloads that are selected. Fails if the owner has run none of `workloads`, since the name is then
    /// most likely misspelt.
    pub fn apply(&self, mut workloads: Vec<DecidedWorkload>) -> Result<Vec<DecidedWorkload>> {
        if let Some(owner) = &self.owner {
            workloads.retain(|decided| decided.has_owner(owner));
            if workloads.is_empty() {
                return Err(Error::NotFound(format!(
                    "no matching workload has the owner {owner:?}"
                )));
            }
        }
        if !self.action.is_empty() {
            workloads.retain(|decided| self.action.contains(&decided.action.kind));
        }
        if let Some(limit) = self.limit {
            workloads.sort_by(by_importance);
            workloads.truncate(limit);
        }
        Ok(workloads)
    }
}
