//! Tells a reading of 0 from a missing one, which schedulers' records also give as 0.

use foldhash::{HashMap, HashSet};

use crate::{
    hardware::{FULL, UNKNOWN},
    model::Run,
};

/// Slurm reads a job every 30 seconds, so a short one may have been missed.
const SURELY_SAMPLED_S: f64 = 300.0;

fn reads_work(run: &Run) -> bool {
    run.profile == FULL && run.gr_engine_active.get() > Some(0.0)
}

fn reads_zero(run: &Run) -> bool {
    run.gr_engine_active.get() == Some(0.0) || run.memory_used_mib.get() == Some(0.0)
}

/// Where the other records show that usage is gathered.
struct Gathered<'a> {
    models: HashSet<&'a str>,
    /// Those on which several workloads read 0, and none reads more.
    mute_nodes: HashSet<&'a str>,
}

impl<'a> Gathered<'a> {
    fn new(runs: &'a [Run]) -> Self {
        let working = runs.iter().filter(|run| reads_work(run));
        let mut zeros: HashMap<&str, HashSet<&str>> = HashMap::default();
        for run in runs.iter().filter(|run| reads_zero(run)) {
            zeros
                .entry(run.node.as_deref().unwrap_or(""))
                .or_default()
                .insert(&run.workload);
        }
        working
            .clone()
            .for_each(|run| drop(zeros.remove(run.node.as_deref().unwrap_or(""))));
        Self {
            models: working.map(|run| run.gpu.as_str()).collect(),
            mute_nodes: zeros
                .into_iter()
                .filter(|(_, workloads)| workloads.len() > 1)
                .map(|(node, _)| node)
                .collect(),
        }
    }

    fn vouches_for(&self, run: &Run) -> bool {
        run.gr_engine_active.get() == Some(0.0)
            && run.profile != UNKNOWN
            && run.duration_s.get() >= Some(SURELY_SAMPLED_S)
            && self.models.contains(run.gpu.as_str())
            && !self.mute_nodes.contains(run.node.as_deref().unwrap_or(""))
    }
}

fn forget_zeros(run: &mut Run) {
    for reading in [&mut run.memory_used_mib, &mut run.gr_engine_active] {
        *reading = reading.get().filter(|value| *value > 0.0).into();
    }
    if run
        .memory_used_mib
        .get()
        .or(run.gr_engine_active.get())
        .is_none()
    {
        run.counter_source = None;
    }
}

/// Marks the zeros in one file of accounting records that are real, and makes the others unknown.
pub(super) fn settle(runs: &mut [Run]) {
    let gathered = Gathered::new(runs);
    let real: Vec<_> = runs.iter().map(|run| gathered.vouches_for(run)).collect();
    for (run, is_real) in runs.iter_mut().zip(real).filter(|(run, _)| reads_zero(run)) {
        if is_real {
            run.counters_doubtful = Some(false)
        } else {
            forget_zeros(run)
        }
    }
}
