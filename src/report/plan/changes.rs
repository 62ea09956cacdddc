//! The words and the lines for each request that a plan changes. It knows nothing of layouts.

use std::collections::HashMap;

use crate::{
    decision::SizedWorkload,
    model::{Reason, Site, plan::Plan},
    report::{
        requests,
        words::{word, would_do_but},
    },
    usage::DecidedWorkload,
};

/// Fills in each request change's `why` and `requests`. `workloads` are those that the plan was made for.
pub(crate) fn word_changes(plan: &mut Plan, workloads: &[DecidedWorkload]) {
    let by_name: HashMap<_, _> = workloads
        .iter()
        .map(|decided| {
            (
                (
                    decided.advice().workload.as_str(),
                    decided.advice().gpu.as_str(),
                ),
                &decided.sized,
            )
        })
        .collect();
    for change in &mut plan.request_changes {
        let sized = by_name[&(change.workload.as_str(), change.gpu.as_str())];
        change.requests = requests::for_size(sized, &plan.site_after, change.ask);
        change.why = change
            .reason
            .map(|reason| why(reason, sized, &plan.site_after));
    }
}

fn why(reason: Reason, sized: &SizedWorkload, site: &Site) -> String {
    let message = word(reason, sized, site).message();
    match sized.advised() {
        Some(advised) if reason.closes_an_offer() => would_do_but(sized, advised, &message),
        _ => message,
    }
}
