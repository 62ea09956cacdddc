//! Every test for activity readings that may be too low. Such readings are published as they are, and never shrink a
//! job.
//!
//! The signs come first, and then which of them can be seen in a snapshot, in a sample and in a run. This module only
//! judges readings, and knows nothing of the advice that follows.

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
/// A run's counters are doubtful if they were so for more than this part of its time.
const DOUBTFUL_PART: f64 = 0.1;

/// Whether readings of this profile can be falsely low, as DCGM's are on an Ampere's instances. An unknown GPU may be
/// an Ampere, and an unknown source may be DCGM.
pub(crate) fn may_read_low(
    gpu: Option<&Gpu>,
    profile: &str,
    source: Option<CounterSource>,
) -> bool {
    gpu.is_none_or(|gpu| gpu.ampere) && profile != FULL && source != Some(CounterSource::Gpm)
}

/// Whether the memory bus reads busier than the engine that drives it could make it. False if either reading is
/// unknown.
pub(crate) fn dram_outruns_engine(dram: Option<f64>, engine: Option<f64>) -> bool {
    let (Some(dram), Some(engine)) = (dram, engine) else {
        return false;
    };
    dram > DRAM_NOISE && dram > DRAM_CEILING * engine
}

/// Whether a reading is suspiciously low beside the `highest` of the same workload on the same size.
pub(crate) fn is_far_below(reading: f64, highest: f64) -> bool {
    reading < FAR_BELOW * highest
}

/// Whether the profiler reads exactly 0 while NVML's own utilisation shows work. False if either reading is unknown.
pub(crate) fn profiler_is_dead(engine: Option<f64>, utilization: Option<f64>) -> bool {
    let (Some(engine), Some(utilization)) = (engine, utilization) else {
        return false;
    };
    engine == 0.0 && utilization > WORKING_UTILIZATION
}

/// Whether a board draws more than an idle one would. False if the draw is unknown. A fixed figure stands in for an
/// unknown limit.
fn draws_working_power(watts: Option<f64>, limit: Option<f64>) -> bool {
    match (watts, limit) {
        (Some(watts), Some(limit)) => watts > WORKING_POWER_PART * limit,
        (Some(watts), None) => watts > WORKING_WATTS,
        (None, _) => false,
    }
}

/// Counts the readings that are known, and are not from 0 to 1.
fn readings_over_range(activity: &Activity) -> usize {
    let known = activity.values().flatten();
    known
        .filter(|value| possible_ratio(**value).is_none())
        .count()
}

/// Whether the board's instances differ in their compute slices. A profile whose name cannot be read differs from any
/// that can.
fn has_mixed_sizes(board: &Board) -> bool {
    let mut slices = board
        .instances
        .iter()
        .map(|instance| ProfileName::parse(&instance.profile).map(|name| name.slices));
    !slices.all_equal()
}

/// Whether every counter that was read on the board is exactly 0. True if none was read.
fn reads_all_zero(board: &Board) -> bool {
    let readings = board
        .instances
        .iter()
        .flat_map(|instance| instance.activity.values());
    readings.flatten().all(|value| *value == 0.0)
}

/// Marks a board's doubtful instances, and makes their readings above 1 unknown. Returns how many were above 1.
pub(crate) fn mark_instances(board: &mut Board, gpu: Option<&Gpu>) -> u64 {
    let mixed_sizes = has_mixed_sizes(board);
    let all_zero = reads_all_zero(board);
    let at_work = draws_working_power(
        board.readings.get(&BoardReading::Power).copied(),
        board.readings.get(&BoardReading::PowerLimit).copied(),
    );

    let mut all_over_range = 0;
    for instance in &mut board.instances {
        let Some(source) = instance.activity_source else {
            continue;
        };
        let activity = instance.activity;
        let is_dead = all_zero && at_work && source != CounterSource::Nvml;
        // A profiler that reports some counters, all of them 0, but not the engine's cannot be checked at all.
        let is_mute = all_zero && !activity.is_known();
        let has_signs =
            mixed_sizes || dram_outruns_engine(activity[Counter::Dram], activity[Counter::Engine]);
        let reads_low = has_signs && may_read_low(gpu, &instance.profile, Some(source));
        let over_range = readings_over_range(&activity);
        instance.doubtful |= is_dead || is_mute || reads_low || over_range > 0;
        instance.activity = Activity::new(|counter| activity[counter].and_then(possible_ratio));
        all_over_range += over_range as u64;
    }
    all_over_range
}

/// Whether one of dcgm-exporter's samples, which nobody has judged yet, is doubtful. Only a whole GPU's power can show
/// that a sample of 0 is false, so without `whole_gpu_watts` it is believed.
pub(crate) fn of_sample(activity: &Activity, whole_gpu_watts: Option<f64>) -> bool {
    let is_dead =
        activity[Counter::Engine] == Some(0.0) && draws_working_power(whole_gpu_watts, None);
    is_dead || readings_over_range(activity) > 0
}

/// The signs of false readings that the recorder saw over one run.
pub(crate) struct RunSigns {
    /// The part of the run's time in which its samples were doubtful.
    pub doubtful_part: f64,
    /// The part of the run's time in which its GPU had instances of another size.
    pub mixed_sizes_part: f64,
    pub mean: Activity,
}

/// Whether a run's counters are doubtful, as the recorder stores it with the run.
pub(crate) fn of_recorded_run(signs: &RunSigns, may_read_low: bool) -> bool {
    let has_signs = signs.mixed_sizes_part > DOUBTFUL_PART
        || dram_outruns_engine(signs.mean[Counter::Dram], signs.mean[Counter::Engine]);
    signs.doubtful_part > DOUBTFUL_PART || (may_read_low && has_signs)
}

/// Whether a run's activity of exactly 0 can be believed. A dead profiler reads exactly 0, and an idle instance a
/// little more.
fn zero_is_real(run: &Run) -> bool {
    let Some(source) = run.counter_source.as_deref() else {
        // The run is from a user's own table, where an empty cell is the way to say "unknown".
        return true;
    };
    match CounterSource::named(source) {
        Some(CounterSource::Nvml) => true,
        Some(_) => run.left_gpu_unused(),
        // A scheduler's accounting has no profiler, and its reader vouches for a real 0.
        None => run.counters_doubtful == Some(false) || run.left_gpu_unused(),
    }
}

/// Whether a run has counters, and they should not be believed. The run may come from a file that nobody has judged.
pub(crate) fn of_stored_run(gpu: &Gpu, run: &Run) -> bool {
    let engine = run.gr_engine_active.get();
    let dram = run.dram_active.get();
    let Some(busy) = run.sm_active.get().or(engine) else {
        return false;
    };
    (busy == 0.0 && !zero_is_real(run))
        || run.counters_doubtful == Some(true)
        || (may_read_low(Some(gpu), &run.profile, None) && dram_outruns_engine(dram, engine))
}
