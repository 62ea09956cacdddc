//! Holds a finished plan against the requests that jobs really make. The replay sees only queues and sizes, and misses
//! what a partition, a label or a resource's name does to a request.
//!
//! This module must not change a layout.

use crate::{
    decision::routes,
    model::{
        Site,
        plan::{CountedMoves, Objection, Plan},
    },
    schedulers::kubernetes::{KUBERNETES, nodes::names_new_slices_as_whole},
    usage::DecidedWorkload,
};

/// Adds what speaks against a plan from a history beyond its replay.
/// `listed_site` is the site as it is.
pub(super) fn add(plan: &mut Plan, listed_site: &Site, workloads: &[DecidedWorkload]) {
    if plan.gpus_changed == 0 || plan.replay.is_none() {
        return;
    }
    if plan.moves == CountedMoves::Policy
        && let Some(objection) = broken_request(plan, listed_site, workloads)
    {
        plan.object(objection);
    }
    if plan.may_be_for(KUBERNETES) && names_new_slices_as_whole(plan, listed_site) {
        plan.object(Objection::SlicesNamedAsWhole);
    }
    if !plan.today_known {
        plan.object(Objection::NodesAssumed);
    }
}

/// Objects to the first request that a workload makes today, and that no device would serve after the plan. None if
/// there is no such request.
fn broken_request(
    plan: &Plan,
    listed_site: &Site,
    workloads: &[DecidedWorkload],
) -> Option<Objection> {
    for sized in workloads.iter().map(|decided| &decided.sized) {
        let Some(profile) = sized.requested_profile() else {
            continue;
        };
        if routes::stops_working(sized, profile, listed_site, &plan.site_after) {
            let changed = plan.changed_nodes().map(|node| node.name.as_str());
            return Some(Objection::BreaksRequest {
                workload: sized.advice.workload.to_string(),
                node: routes::node_that_serves(sized, profile, listed_site, changed)
                    .map(String::from),
            });
        }
    }
    None
}
