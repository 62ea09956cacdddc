//! Holds a finished plan against the requests that jobs really make. The replay sees only queues and sizes, and misses
//! what a partition, a label or a resource's name does to a request.
//!
//! This module must not change a layout.

use crate::{
    decision::routes,
    model::{
        Period, Site,
        plan::{CountedMoves, Harm, Objection, Plan},
    },
    schedulers::kubernetes::{KUBERNETES, nodes::names_new_slices_as_whole},
    usage::DecidedWorkload,
};

/// Adds what speaks against a plan from a history beyond its replay.
/// `listed_site` is the site as it is, and `replayed` is the time whose jobs were replayed.
pub(super) fn add(
    plan: &mut Plan,
    listed_site: &Site,
    workloads: &[DecidedWorkload],
    replayed: Period,
) {
    if plan.gpus_changed == 0 || plan.replay.is_none() {
        return;
    }
    if plan.moves == CountedMoves::Policy
        && breaks_a_request(plan, listed_site, workloads, replayed)
    {
        plan.object(Objection::Harm(Harm::JobsNeverStart));
    }
    if plan.may_be_for(KUBERNETES) && names_new_slices_as_whole(plan, listed_site) {
        plan.object(Objection::SlicesNamedAsWhole);
    }
    if !plan.today_known {
        plan.object(Objection::NodesAssumed);
    }
}

/// Whether some workload that ran within `replayed` makes a request today that no device would serve after the plan.
fn breaks_a_request(
    plan: &Plan,
    listed_site: &Site,
    workloads: &[DecidedWorkload],
    replayed: Period,
) -> bool {
    let recent = workloads
        .iter()
        .map(|decided| &decided.sized)
        .filter(|sized| !sized.jobs.ended_before(replayed));
    for sized in recent {
        if let Some(profile) = sized.requested_profile()
            && routes::stops_working(sized, profile, listed_site, &plan.site_after)
        {
            return true;
        }
    }
    false
}
