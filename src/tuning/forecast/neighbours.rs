//! How much slower a job is on an instance when the other instances are busy.
//! It knows only how many neighbours a run had, and nothing of what they did.

use crate::{
    hardware::{PerSize, Size},
    model::Run,
    tuning::{
        evidence::{Evidence, agreement::MAX_REPEAT_RATIO, change::pace},
        lists::Sorted,
        noise::error_quantile,
    },
};

/// Red Hat and ParvaGPU measured 0 to 13% with every instance busy.
const PUBLISHED_SLOWDOWN: f64 = 1.13;

/// Returns the fraction of the slowdown from busy neighbours that a bound at this `confidence` allows for: 0 at 50%,
/// rising to 1 at 90% and above.
fn weight_at(confidence: f64) -> f64 {
    (error_quantile(confidence) / error_quantile(0.9)).min(1.0)
}

/// Returns what to add to a bound of log time at this `confidence`, for the published slowdown from busy jobs on a
/// GPU's other slices.
pub(crate) fn published_cost(confidence: f64) -> f64 {
    weight_at(confidence).max(0.0) * PUBLISHED_SLOWDOWN.ln()
}

/// Returns, for each size, the log of the median pace (time per unit of work) of the runs that pass `keep`. A size is
/// None if none of those runs has a pace.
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
    /// Works out the median log pace on each size three times: for the runs that had other jobs on their GPU, for those
    /// that had none, and for all. A run whose neighbours were not counted is only in the last.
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

    /// Returns how much slower, in log time, the runs with neighbours were than all runs on a size, and 0 if they were
    /// faster. None if no timed run there had neighbours.
    fn cost_seen_on(&self, size: Size) -> Option<f64> {
        Some((self.with_neighbours[size]? - self.overall[size]?).max(0.0))
    }

    /// Returns how much slower, in log time, the job was with neighbours than alone: the median over the slices on
    /// which it ran both ways, and at least 0. None if there is no such slice.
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
    /// Works out what busy jobs on the GPU's other slices add to the bound of log time on each size. A slice uses the
    /// slowdown seen on it, or else the typical one seen on other slices, and is otherwise left unknown. A whole GPU
    /// gets 0.
    ///
    /// If `among_neighbours` is set and the workload never had neighbours, the published slowdown is used on a GPU with
    /// MIG.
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
            Some(weight * cost.min(MAX_REPEAT_RATIO.ln()))
        });
        Self {
            by_size: Some(by_size),
        }
    }

    /// Returns what busy neighbours add to a bound of log time on a size. None if that is unknown for this size, or for
    /// all sizes.
    fn known_cost_on(&self, size: Size) -> Option<f64> {
        self.by_size.as_ref()?[size]
    }

    /// Returns what to add to a bound of log time on a size for busy neighbours, or 0 if that is unknown.
    pub fn on(&self, size: Size) -> f64 {
        self.known_cost_on(size).unwrap_or(0.0)
    }

    /// Whether the bounds on a size already allow for busy neighbours.
    pub fn is_known_on(&self, size: Size) -> bool {
        self.known_cost_on(size).is_some()
    }
}
