//! Marks activity readings that may be too low. They are published as they are, and never shrink a job.

use itertools::Itertools;

use super::snapshot::{Board, BoardReading, Counter, HIGHEST_ACTIVITY, dram_outruns_engine};
use crate::hardware::ProfileName;

/// Idle boards in published captures draw up to 19% of their limit, and up to 130 W.
const WORKING_POWER_PART: f64 = 0.5;
const WORKING_WATTS: f64 = 250.0;
/// NVML's utilisation reads a few percent on an idle GPU.
const WORKING_UTILIZATION: f64 = 0.1;

/// A profiler that has died reads exactly 0, while NVML's own utilisation goes on.
pub(crate) fn profiler_is_dead(engine: Option<f64>, utilization: Option<f64>) -> bool {
    engine == Some(0.0) && utilization > Some(WORKING_UTILIZATION)
}

pub(crate) fn draws_working_power(watts: Option<f64>, limit: Option<f64>) -> bool {
    watts > Some(limit.map_or(WORKING_WATTS, |limit| WORKING_POWER_PART * limit))
}

/// Clamps readings above 1, and returns how many there were. `unreliable_under_mig` is true of Ampere, and of a GPU
/// that is not known to be anything else.
pub(crate) fn judge(board: &mut Board, unreliable_under_mig: bool) -> u64 {
    let mixed = !board.instances.iter().map(|i| ProfileName::parse(&i.profile).map(|name| name.slices)).all_equal();
    let reading = |reading| board.readings.get(&reading).copied();
    let all_zero = board.instances.iter().flat_map(|i| i.activity.0).flatten().all(|value| value == 0.0);
    let dead = all_zero && draws_working_power(reading(BoardReading::Power), reading(BoardReading::PowerLimit));
    let mut over_range = 0;
    for instance in board.instances.iter_mut().filter(|instance| instance.activity_source.is_some()) {
        let reads_low =
            mixed || dram_outruns_engine(instance.activity[Counter::Dram], instance.activity[Counter::Engine]);
        let profiled = instance.activity_source != Some("nvml");
        // A profiler that reports some counters, all of them 0, but not the engine's cannot be checked at all.
        let mute = all_zero && !instance.activity.is_known();
        instance.doubtful |= mute
            || (dead && profiled)
            || (unreliable_under_mig && instance.id.is_some() && instance.activity_source != Some("gpm") && reads_low);
        for value in instance.activity.0.iter_mut().flatten().filter(|value| **value > 1.0) {
            if *value > HIGHEST_ACTIVITY {
                (over_range, instance.doubtful) = (over_range + 1, true);
            }
            *value = 1.0;
        }
    }
    over_range
}
