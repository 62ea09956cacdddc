//! Tells a reading of 0 from a missing one, which schedulers' records also give as 0.
//!
//! The only evidence is the other records of the same file. This module does not know which scheduler wrote them.

use foldhash::{HashMap, HashSet};

use crate::{
    hardware::{FULL, UNKNOWN},
    model::Run,
};

/// Slurm reads a job every 30 seconds, so a shorter job may have been missed.
const SURELY_SAMPLED_S: f64 = 300.0;

/// Whether a record shows work on a whole GPU.
fn reads_work(run: &Run) -> bool {
    run.profile == FULL && run.gr_engine_active.get().is_some_and(|busy| busy > 0.0)
}

fn reads_zero(run: &Run) -> bool {
    run.gr_engine_active.get() == Some(0.0) || run.memory_used_mib.get() == Some(0.0)
}

/// Records that name no node count as being of one node.
fn node_of(run: &Run) -> &str {
    run.node.as_deref().unwrap_or("")
}

/// Where a file's records show that the scheduler really gathers GPU usage.
struct UsageCoverage<'a> {
    /// The GPU models on which some job shows work.
    gathered_models: HashSet<&'a str>,
    /// The nodes on which several workloads read 0, and none shows work.
    silent_nodes: HashSet<&'a str>,
}

impl<'a> UsageCoverage<'a> {
    fn of(runs: &'a [Run]) -> Self {
        let mut zero_workloads_by_node: HashMap<&str, HashSet<&str>> = HashMap::default();
        for run in runs.iter().filter(|run| reads_zero(run)) {
            let workloads = zero_workloads_by_node.entry(node_of(run)).or_default();
            workloads.insert(&run.workload);
        }
        let mut gathered_models = HashSet::default();
        for run in runs.iter().filter(|run| reads_work(run)) {
            gathered_models.insert(run.gpu.as_str());
            zero_workloads_by_node.remove(node_of(run));
        }
        zero_workloads_by_node.retain(|_, workloads| workloads.len() > 1);
        Self {
            gathered_models,
            silent_nodes: zero_workloads_by_node.into_keys().collect(),
        }
    }

    /// Whether a run's activity is a real 0. A run of unknown length may have been too short to be sampled.
    fn vouches_for_zero(&self, run: &Run) -> bool {
        let was_sampled = run
            .duration_s
            .get()
            .is_some_and(|seconds| seconds >= SURELY_SAMPLED_S);
        run.gr_engine_active.get() == Some(0.0)
            && run.profile != UNKNOWN
            && was_sampled
            && self.gathered_models.contains(run.gpu.as_str())
            && !self.silent_nodes.contains(node_of(run))
    }
}

fn forget_zeros(run: &mut Run) {
    // Where even the busiest device's 0 is in doubt, so is all that follows from it.
    if run.gr_engine_active.get() == Some(0.0) {
        run.idle_s = None.into();
        run.device_readings = None;
    }
    for reading in [&mut run.memory_used_mib, &mut run.gr_engine_active] {
        *reading = reading.get().filter(|value| *value > 0.0).into();
    }
    if run.memory_used_mib.get().is_none() && run.gr_engine_active.get().is_none() {
        run.counter_source = None;
    }
}

/// Marks the zeros in one file of accounting records that are real, and makes the others unknown.
pub(super) fn settle(runs: &mut [Run]) {
    let coverage = UsageCoverage::of(runs);
    let real_zeros: Vec<bool> = runs
        .iter()
        .map(|run| coverage.vouches_for_zero(run))
        .collect();
    for (run, is_real_zero) in runs.iter_mut().zip(real_zeros) {
        if is_real_zero {
            run.counters_doubtful = Some(false);
        } else if reads_zero(run) {
            forget_zeros(run);
        }
    }
}
