//! The lines to paste for an Action. A line is given only for a change that can be made today. `schedulers` spells it.

use super::{
    action::{sharing_to_show, site_lacks},
    words::word,
};
use crate::{
    decision::{SizedWorkload, routes},
    hardware::ProfileId,
    model::{
        Site,
        action::ActionKind,
        codes::Verdict,
        request::{Ask, Request},
    },
    schedulers::{Scheduler, kubernetes, requests::for_other_tools},
    tuning::advice::{SpareReplicas, Surplus, UnusedGpus},
    usage::DecidedWorkload,
};

/// The size that an Action's lines ask for. None if the request is to stay or to lose its GPU, or the site lacks the size.
pub(super) fn size_to_ask_for(decided: &DecidedWorkload) -> Option<ProfileId> {
    let ask = decided.action.ask?;
    if decided.action.kind.gives_gpus_up() || site_lacks(decided, ask) {
        return None;
    }
    Some(ask)
}

/// The lines that carry out an Action. `with_other_tools` adds the DRA claim, the Docker flag and the vGPU type.
pub(crate) fn to_paste(decided: &DecidedWorkload, with_other_tools: bool) -> Vec<Request> {
    match decided.surplus() {
        Some(Surplus::Gpus(unused)) => return for_fewer_gpus(decided, unused),
        Some(Surplus::Replicas(spare)) => {
            return Vec::from_iter(for_fewer_replicas(decided, spare));
        }
        None => {}
    }
    let Some(size) = size_to_ask_for(decided) else {
        return Vec::from_iter(flags_for_new_setting(decided));
    };
    let mut requests = for_size(&decided.sized, &decided.site, size);
    if with_other_tools {
        requests.extend(for_other_tools(&routes::best_ask(
            &decided.sized,
            &decided.site,
            size,
        )));
    }
    requests
}

/// The lines that ask for as many devices as the workload uses, of the size that it has. Empty if that size is unknown.
fn for_fewer_gpus(decided: &DecidedWorkload, unused: UnusedGpus) -> Vec<Request> {
    let sized = &decided.sized;
    let Some(size) = sized.current else {
        return Vec::new();
    };
    let ask = Ask {
        count: unused.needed,
        is_only_a_new_count: true,
        spans_nodes: unused.spans_nodes,
        ..routes::best_ask(sized, &decided.site, size)
    };
    sized.advice.request_style.requests(&ask)
}

/// None for a service under a scheduler that has no replicas.
fn for_fewer_replicas(decided: &DecidedWorkload, spare: SpareReplicas) -> Option<Request> {
    match decided.advice().request_style.scheduler {
        Some(Scheduler::Kubernetes) | None => Some(kubernetes::requests::replicas(spare.needed)),
        Some(Scheduler::Slurm | Scheduler::Htcondor) => None,
    }
}

/// All that an owner must write to run on a size. The scheduler's line says what is in doubt about it.
pub(crate) fn for_size(sized: &SizedWorkload, site: &Site, size: ProfileId) -> Vec<Request> {
    let mut requests = routes::requests(sized, site, size);
    let route = routes::best_route(sized, site, size);
    let scheduler = sized.scheduler(site).name();
    if let Some(request) = requests
        .iter_mut()
        .find(|request| request.tool == scheduler)
    {
        for reason in [route.barred, route.doubt].into_iter().flatten() {
            request.note += &format!("; {}", word(reason, sized, site).message());
        }
    }
    requests
}

/// For an LLM server that keeps its size, and whose replicas were counted at a batch size that its flags must set.
fn flags_for_new_setting(decided: &DecidedWorkload) -> Option<Request> {
    let advice = decided.advice();
    if !advice.has_rate()
        || advice.verdict != Verdict::Keep
        || decided.action.kind != ActionKind::Keep
    {
        return None;
    }
    advice.current()?.engine_flags().cloned()
}

/// The lines that set up a service's batch size, and the ways of sharing that `--allow-sharing` asked for.
pub(crate) fn for_setting(decided: &DecidedWorkload) -> Vec<Request> {
    let mut requests = Vec::from_iter(triton(decided));
    for way in sharing_to_show(decided) {
        if way.allowed {
            requests.extend(way.requests());
        }
    }
    requests
}

/// None unless the workload is a service with a batch size that can run today on a size that will do.
pub(super) fn triton(decided: &DecidedWorkload) -> Option<Request> {
    let advice = decided.advice();
    let kind = decided.action.kind;
    if kind.gives_gpus_up()
        || kind == ActionKind::MoveAfterRecut
        || advice.verdict == Verdict::NoFit
    {
        return None;
    }
    let config = advice.service.as_ref()?.triton_config.clone()?;
    Some(Request::new("triton", config, "config.pbtxt"))
}
