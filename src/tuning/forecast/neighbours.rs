//! How much slower a job is on an instance when the other instances are busy.
//! It knows only how many neighbours a run had, and nothing of what they did.

use crate::{
    hardware::{PerSize, Size},
    model::Run,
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

/// What the published slowdown adds to a bound of log time.
pub(crate) fn published_cost(confidence: f64) -> f64 {
    weight_at(confidence).max(0.0) * PUBLISHED_SLOWDOWN.ln()
}

/// The median log pace on each size, of the runs that pass `keep`. None for a size on which none of those has a pace.
fn log_paces(evidence: &Evidence, keep: impl Fn(&Run) -> bool) -> PerSize<Option<f64>> {
    evidence.runs.map(|_, runs| {
        let kept = runs.iter().copied().filter(|run| keep(run));
        Some(Sorted::new(kept.filter_map(pace))?.median().ln())
    })
}

/// A workload's median log paces by size. A run whose neighbours were not counted is only in `overall`.
struct PacesByNeighbours {
    with_neighbours: PerSize<Option<f64>>,
    alone: PerSize<Option<f64>>,
    overall: PerSize<Option<f64>>,
}

impl PacesByNeighbours {
    fn of(evidence: &Evidence) -> Self {
        // `co_running` also counts the job's own other clients.
        let own_clients = evidence.setting.clients - 1;
        let had_neighbours = |run: &Run| Some(run.co_running? > own_clients);
        Self {
            with_neighbours: log_paces(evidence, |run| had_neighbours(run) == Some(true)),
            alone: log_paces(evidence, |run| had_neighbours(run) == Some(false)),
            overall: log_paces(evidence, |_| true),
        }
    }

    /// How much slower the runs with neighbours were than all runs on a size. None if no run there had neighbours.
    fn cost_seen_on(&self, size: Size) -> Option<f64> {
        Some((self.with_neighbours[size]? - self.overall[size]?).max(0.0))
    }

    /// The median cost over the slices on which the job ran both with neighbours and alone. None if there is none.
    fn typical_cost(&self, evidence: &Evidence) -> Option<f64> {
        let gpu = evidence.gpu;
        // On a whole GPU the other jobs were no neighbours: they took turns with this one.
        let slices = gpu.sizes().filter(|size| gpu[*size].share < 1.0);
        let costs = slices.filter_map(|size| Some(self.with_neighbours[size]? - self.alone[size]?));
        Some(Sorted::new(costs)?.median().max(0.0))
    }
}

/// What busy neighbours add to the bounds of log time. The default adds nothing.
#[derive(Default)]
pub(crate) struct NeighbourCost {
    /// None if nothing is known on any size. An entry is None for a size on which the cost is not known.
    by_size: Option<PerSize<Option<f64>>>,
}

impl NeighbourCost {
    /// What the history shows always counts. The published figure counts only `among_neighbours`, and only for a
    /// workload that never had any.
    pub fn new(evidence: &Evidence, confidence: f64, among_neighbours: bool) -> Self {
        if !among_neighbours && evidence.all().all(|run| run.co_running.is_none()) {
            return Self::default();
        }
        let gpu = evidence.gpu;
        let weight = weight_at(confidence);
        let paces = PacesByNeighbours::of(evidence);
        let never_had_neighbours = paces.with_neighbours.values().all(Option::is_none);
        let cost_where_unseen =
            if among_neighbours && weight > 0.0 && gpu.has_mig() && never_had_neighbours {
                Some(PUBLISHED_SLOWDOWN.ln())
            } else {
                paces.typical_cost(evidence)
            };
        let by_size = PerSize::new(gpu, |size| {
            if gpu[size].share >= 1.0 {
                return Some(0.0);
            }
            let cost = paces.cost_seen_on(size).or(cost_where_unseen)?;
            // Runs that are further apart than repeats can be are different jobs.
            Some(weight * cost.min(REPEATS_AGREE.ln()))
        });
        Self {
            by_size: Some(by_size),
        }
    }

    fn known_on(&self, size: Size) -> Option<f64> {
        self.by_size.as_ref()?[size]
    }

    /// What to add to a bound on a size. Where the cost is not known, that is nothing.
    pub fn on(&self, size: Size) -> f64 {
        self.known_on(size).unwrap_or(0.0)
    }

    /// Whether the bounds on a size already allow for busy neighbours.
    pub fn is_known_on(&self, size: Size) -> bool {
        self.known_on(size).is_some()
    }
}
