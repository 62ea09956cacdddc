//! Says how a replay of today's layouts differs from what really happened, what the likely cause is, and how to mend it.
//!
//! This module must not decide whether the two differ too much, which `geometry` does.

use std::collections::BTreeSet;

use crate::{
    model::{
        Period, Site,
        display::{show_count, show_some, show_wait},
        plan::{Objection, Plan, ReplayMismatch},
    },
    schedulers::site::back_in_service,
    usage::DecidedWorkload,
};

/// Returns two sentences for each GPU model whose replay is in doubt. Each lacks its full stop.
pub(super) fn cautions(
    plan: &Plan,
    workloads: &[DecidedWorkload],
    replayed: Period,
) -> Vec<String> {
    let mut cautions = Vec::new();
    let mut models_in_doubt = 0;
    for objection in &plan.objections {
        if let Objection::ReplayMismatch(mismatch) = objection {
            models_in_doubt += 1;
            let unlisted = unlisted_nodes(&plan.site_before, &mismatch.gpu, workloads, replayed);
            cautions.push(difference(mismatch, plan));
            cautions.push(likely_cause(mismatch, &plan.site_before, &unlisted));
        }
    }
    let models_planned: BTreeSet<_> = plan
        .gpus()
        .filter(|gpu| gpu.left_as_is.is_none())
        .map(|gpu| &gpu.model)
        .collect();
    if models_in_doubt > 0 && models_planned.len() > models_in_doubt {
        cautions.push("`--gpu MODEL` plans for one of the other GPU models alone".into());
    }
    cautions
}

fn difference(mismatch: &ReplayMismatch, plan: &Plan) -> String {
    let model = &mismatch.gpu;
    if mismatch.jobs_without_device > 0 {
        let jobs = show_count(mismatch.jobs_without_device, "job");
        return format!("The listing has no room for {jobs} that ran on {model}");
    }
    let replayed = show_wait(mismatch.replayed_mean_wait_s);
    if plan
        .replay
        .as_ref()
        .is_some_and(|replay| replay.waits_known)
    {
        let real = show_wait(mismatch.real_mean_wait_s);
        format!(
            "On {model}, the mean wait was really {real}, and is {replayed} in the replay of today's layouts"
        )
    } else {
        format!(
            "On {model}, more jobs ran at once than the listing has room for, so the replay starts them {replayed} late on average"
        )
    }
}

/// Returns the nodes that a recent workload of this GPU model last ran on, and that the site lacks. A list of several
/// nodes is not looked into.
fn unlisted_nodes<'a>(
    site: &Site,
    model: &str,
    workloads: &'a [DecidedWorkload],
    replayed: Period,
) -> BTreeSet<&'a str> {
    workloads
        .iter()
        .filter(|decided| {
            decided.advice().gpu == model && !decided.sized.jobs.ended_before(replayed)
        })
        .filter_map(|decided| decided.sized.jobs.usual_request.node.as_deref())
        .filter(|name| !name.contains(['[', ',']) && site.node(name).is_none())
        .collect()
}

/// Returns the first cause that fits, and what mends it.
fn likely_cause(mismatch: &ReplayMismatch, site: &Site, unlisted_nodes: &BTreeSet<&str>) -> String {
    const SINCE: &str = "If the site has changed, give --since with the day of the change";
    let has_too_little_room = mismatch.jobs_without_device > 0
        || mismatch.replayed_mean_wait_s > mismatch.real_mean_wait_s;
    if !has_too_little_room {
        if site
            .offers_of(&mismatch.gpu)
            .any(|offer| offer.healthy < offer.count)
        {
            return "The likely cause is that nodes were out of service, which the replay counts as back. \
                    Plan again once they are back, or take them out of the listing"
                .into();
        }
        return format!(
            "The likely cause is that jobs waited for something that no cut mends, such as a limit, another job or CPUs. {SINCE}"
        );
    }
    if let Some(question) = site.open_questions().first() {
        return format!("The likely cause is a type that the listing does not settle, {question}");
    }
    if !unlisted_nodes.is_empty() {
        let names = show_some(unlisted_nodes.iter(), ", ");
        return format!(
            "The likely cause is that jobs ran on {names}, where the listing shows no GPU. Give --nodes a new listing of every node. {SINCE}"
        );
    }
    let site = back_in_service(site);
    if let Some(offer) = site
        .offers_of(&mismatch.gpu)
        .find(|offer| offer.healthy < offer.count)
    {
        let names = show_some(offer.partitions.iter(), ", ");
        return format!(
            "The likely cause is that the partition {names} takes no jobs. Plan again once it is up"
        );
    }
    format!(
        "The likely cause is that the listing lacks some GPUs, or that jobs shared them. Give --nodes a new listing of every node. {SINCE}"
    )
}
