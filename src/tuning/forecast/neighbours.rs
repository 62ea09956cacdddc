//! How much slower a job is on an instance when the other instances are busy.

use crate::tuning::{
    evidence::{Evidence, change::pace},
    noise::{Sample, deviate},
};

/// Red Hat and ParvaGPU measured 0 to 13% with every instance busy.
pub(crate) const PUBLISHED_SLOWDOWN: f64 = 1.13;

/// What to add to each size's log time bounds, and whether any of it is the published figure.
///
/// What the history shows always counts. The published figure counts only `among_neighbours`, as a plan puts a job.
pub(crate) fn allowances(evidence: &Evidence, confidence: f64, among_neighbours: bool) -> (Vec<f64>, bool) {
    let median = |size: usize, keep: fn(Option<u32>) -> bool| {
        let runs = evidence.runs[size]
            .iter()
            .filter(|run| keep(run.co_running.map(|others| others.saturating_sub(evidence.setting.clients - 1))));
        Sample::new(runs.filter_map(|run| pace(run))).map(|paces| paces.median().ln())
    };
    let sizes = 0..evidence.runs.len();
    if !among_neighbours && evidence.all().all(|run| run.co_running.is_none()) {
        return (Vec::new(), false);
    }
    let crowded: Vec<_> = sizes.clone().map(|size| median(size, |others| others > Some(0))).collect();
    let costs = sizes.clone().filter_map(|size| Some(crowded[size]? - median(size, |others| others == Some(0))?));
    let learned = Sample::new(costs).map(|costs| costs.median().max(0.0));
    let (weight, mut published) = ((deviate(confidence) / deviate(0.9)).min(1.0), false);
    let allowance = |size: usize| match (crowded[size], learned) {
        _ if evidence.gpu.profiles[size].share >= 1.0 => 0.0,
        (Some(crowded), _) => weight * (crowded - median(size, |_| true).unwrap_or(crowded)).max(0.0),
        (None, Some(learned)) => weight * learned,
        (None, None) if among_neighbours && weight > 0.0 && crowded.iter().all(Option::is_none) => {
            published = true;
            weight * PUBLISHED_SLOWDOWN.ln()
        }
        (None, None) => 0.0,
    };
    (sizes.map(allowance).collect(), published)
}
