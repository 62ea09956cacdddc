//! Every test for activity readings that may be too low. Such readings are published as they are, and never shrink a
//! job. The signs come first, and then which of them can be seen in a snapshot, in a sample and in a run.

use itertools::Itertools;

use super::{
    Run,
    counter::{Activity, Counter, CounterSource, possible_ratio},
    snapshot::{Board, BoardReading},
};
use crate::hardware::{FULL, Gpu, ProfileName};

/// DRAM activity reads about this on a saturated bus (DCGM user guide).
pub(crate) const DRAM_CEILING: f64 = 0.8;
/// Idle boards in published captures draw up to 19% of their limit, and up to 130 W.
const WORKING_POWER_PART: f64 = 0.5;
const WORKING_WATTS: f64 = 250.0;
/// NVML's utilisation reads a few percent on an idle GPU.
const WORKING_UTILIZATION: f64 = 0.1;
/// Below this, DRAM activity is the noise of an idle instance.
const DRAM_NOISE: f64 = 0.01;
/// Red Hat's falsely low instances read half of their peers, or less.
const FAR_BELOW: f64 = 0.6;
/// A run's counters are doubtful if they were for this part of it.
const DOUBTFUL_PART: f64 = 0.1;

/// Only DCGM's readings of an Ampere's instances are known to read low. An unknown GPU may be an Ampere.
pub(crate) fn may_read_low(
    gpu: Option<&Gpu>,
    profile: &str,
    source: Option<CounterSource>,
) -> bool {
    gpu.is_none_or(|gpu| gpu.ampere) && profile != FULL && source != Some(CounterSource::Gpm)
}

/// The memory bus cannot be much busier than the engine that drives it.
pub(crate) fn dram_outruns_engine(dram: Option<f64>, engine: Option<f64>) -> bool {
    dram.zip(engine)
        .is_some_and(|(dram, engine)| dram > DRAM_NOISE && dram > DRAM_CEILING * engine)
}

/// Against the highest reading of the same workload on the same size.
pub(crate) fn is_far_below(reading: f64, highest: f64) -> bool {
    reading < FAR_BELOW * highest
}

/// A profiler that has died reads exactly 0, while NVML's own utilisation goes on.
pub(crate) fn profiler_is_dead(engine: Option<f64>, utilization: Option<f64>) -> bool {
    engine == Some(0.0) && utilization > Some(WORKING_UTILIZATION)
}

fn draws_working_power(watts: Option<f64>, limit: Option<f64>) -> bool {
    watts > Some(limit.map_or(WORKING_WATTS, |limit| WORKING_POWER_PART * limit))
}

fn readings_over_range(activity: &Activity) -> usize {
    activity
        .values()
        .flatten()
        .filter(|value| possible_ratio(**value).is_none())
        .count()
}

/// Marks a board's doubtful instances, and makes their readings above 1 unknown. Returns how many were above 1.
pub(crate) fn mark_instances(board: &mut Board, gpu: Option<&Gpu>) -> u64 {
    let mixed_sizes = !board
        .instances
        .iter()
        .map(|i| ProfileName::parse(&i.profile).map(|name| name.slices))
        .all_equal();
    let reading = |reading| board.readings.get(&reading).copied();
    let at_work = draws_working_power(
        reading(BoardReading::Power),
        reading(BoardReading::PowerLimit),
    );
    let all_zero = board
        .instances
        .iter()
        .flat_map(|i| i.activity.values())
        .flatten()
        .all(|value| *value == 0.0);

    let mut over_range = 0;
    for instance in board
        .instances
        .iter_mut()
        .filter(|instance| instance.activity_source.is_some())
    {
        let (activity, source) = (instance.activity, instance.activity_source);
        let is_dead = all_zero && at_work && source != Some(CounterSource::Nvml);
        // A profiler that reports some counters, all of them 0, but not the engine's cannot be checked at all.
        let is_mute = all_zero && !activity.is_known();
        let has_signs =
            mixed_sizes || dram_outruns_engine(activity[Counter::Dram], activity[Counter::Engine]);
        let reads_low = has_signs && may_read_low(gpu, &instance.profile, source);
        instance.doubtful |= is_dead || is_mute || reads_low || readings_over_range(&activity) > 0;
        over_range += readings_over_range(&activity) as u64;
        instance.activity = Activity::new(|counter| activity[counter].and_then(possible_ratio));
    }
    over_range
}

/// For one of dcgm-exporter's samples, which nobody has judged yet. Only a whole GPU's power says that it is at work.
pub(crate) fn of_sample(activity: &Activity, whole_gpu_watts: Option<f64>) -> bool {
    let is_dead =
        activity[Counter::Engine] == Some(0.0) && draws_working_power(whole_gpu_watts, None);
    is_dead || readings_over_range(activity) > 0
}

/// What was seen over one run.
pub(crate) struct RunSigns {
    /// The part of its time in which its samples were doubtful.
    pub doubtful_part: f64,
    /// The part of its time in which its GPU had instances of another size.
    pub mixed_sizes_part: f64,
    pub mean: Activity,
}

/// What the recorder stores with a run.
pub(crate) fn of_recorded_run(signs: &RunSigns, may_read_low: bool) -> bool {
    let has_signs = signs.mixed_sizes_part > DOUBTFUL_PART
        || dram_outruns_engine(signs.mean[Counter::Dram], signs.mean[Counter::Engine]);
    signs.doubtful_part > DOUBTFUL_PART || (may_read_low && has_signs)
}

/// A dead profiler reads exactly 0, and an idle instance a little more.
fn zero_is_real(run: &Run) -> bool {
    let Some(source) = run.counter_source.as_deref() else {
        // It is from a user's own table, where an empty cell is the way to say "unknown".
        return true;
    };
    match CounterSource::named(source) {
        Some(CounterSource::Nvml) => true,
        Some(_) => run.left_gpu_unused(),
        // A scheduler's accounting has no profiler, and its reader vouches for a real 0.
        None => run.counters_doubtful == Some(false) || run.left_gpu_unused(),
    }
}

/// Whether a run has counters, and they should not be believed. It may come from a file that nobody has judged.
pub(crate) fn of_stored_run(gpu: &Gpu, run: &Run) -> bool {
    let (engine, dram) = (run.gr_engine_active.get(), run.dram_active.get());
    let Some(busy) = run.sm_active.get().or(engine) else {
        return false;
    };
    (busy == 0.0 && !zero_is_real(run))
        || run.counters_doubtful == Some(true)
        || (may_read_low(Some(gpu), &run.profile, None) && dram_outruns_engine(dram, engine))
}
