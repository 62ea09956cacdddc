//! How much slower a job is on an instance when the other instances are busy.

use crate::{
    hardware::{PerSize, Size},
    tuning::{
        evidence::{Evidence, agreement::REPEATS_AGREE, change::pace},
        lists::Sorted,
        noise::deviate,
    },
};

/// Red Hat and ParvaGPU measured 0 to 13% with every instance busy.
const PUBLISHED_SLOWDOWN: f64 = 1.13;

/// How much of the neighbours' cost a bound carries: all from the default confidence on, and none at the median.
fn weight_at(confidence: f64) -> f64 {
    (deviate(confidence) / deviate(0.9)).min(1.0)
}

/// The published cost, as it adds to a bound of log time.
pub(crate) fn published_cost(confidence: f64) -> f64 {
    weight_at(confidence).max(0.0) * PUBLISHED_SLOWDOWN.ln()
}

/// What busy neighbours add to the bounds of log time. The default adds nothing.
#[derive(Default)]
pub(crate) struct NeighbourCost {
    /// None for a size on which the cost is not known.
    by_size: Option<PerSize<Option<f64>>>,
}

/// The median log pace on each size, of the runs for whose number of neighbours `keep` holds.
fn paces(evidence: &Evidence, keep: fn(Option<u32>) -> bool) -> PerSize<Option<f64>> {
    let own_clients = evidence.setting.clients - 1;
    evidence.runs.map(|_, runs| {
        let kept = runs.iter().filter(|run| {
            keep(
                run.co_running
                    .map(|others| others.saturating_sub(own_clients)),
            )
        });
        Sorted::new(kept.filter_map(|run| pace(run))).map(|paces| paces.median().ln())
    })
}

impl NeighbourCost {
    /// What the history shows always counts. The published figure counts only `among_neighbours`.
    pub fn new(evidence: &Evidence, confidence: f64, among_neighbours: bool) -> Self {
        if !among_neighbours && evidence.all().all(|run| run.co_running.is_none()) {
            return Self::default();
        }
        let (gpu, weight) = (evidence.gpu, weight_at(confidence));
        let crowded = paces(evidence, |others| others > Some(0));
        let alone = paces(evidence, |others| others == Some(0));
        let overall = paces(evidence, |_| true);
        // On a whole GPU the others were no neighbours: they took turns with it.
        let slices = gpu.sizes().filter(|size| gpu[*size].share < 1.0);
        let costs = Sorted::new(slices.filter_map(|size| Some(crowded[size]? - alone[size]?)));
        let learned = costs.map(|costs| costs.median().max(0.0));
        let is_published = among_neighbours
            && weight > 0.0
            && gpu.has_mig()
            && crowded.values().all(Option::is_none);
        let cost = |size: Size| match crowded[size] {
            _ if gpu[size].share >= 1.0 => Some(0.0),
            Some(crowded) => Some((crowded - overall[size].unwrap_or(crowded)).max(0.0)),
            None if is_published => Some(PUBLISHED_SLOWDOWN.ln()),
            None => learned,
        };
        // Runs that are further apart are different jobs.
        Self {
            by_size: Some(PerSize::new(gpu, |size| {
                Some(weight * cost(size)?.min(REPEATS_AGREE.ln()))
            })),
        }
    }

    pub fn on(&self, size: Size) -> f64 {
        self.by_size
            .as_ref()
            .and_then(|by_size| by_size[size])
            .unwrap_or(0.0)
    }

    /// Whether the bounds on a size already allow for busy neighbours.
    pub fn is_known_on(&self, size: Size) -> bool {
        self.by_size
            .as_ref()
            .is_some_and(|by_size| by_size[size].is_some())
    }
}
