//! What a service's replicas did together: whether all were idle at once, and how many their peak load needs.
//! It knows only each replica's totals, and not when its busy hours were.

use itertools::Itertools;
use ordered_float::OrderedFloat;

use crate::{
    model::{
        Outcome, Run,
        period::RECENT_MS,
        run::{GAP_S, STILL_RUNNING_MS},
    },
    tuning::advice::SpareReplicas,
};

/// The replicas that remain are to be no busier than this at the peak. Beyond it, requests queue. It is a judgement.
const BUSIEST_AT_PEAK: f64 = 0.7;

/// One replica over its whole life. Times are epoch milliseconds.
#[derive(Clone, Copy)]
struct Replica {
    start: i64,
    end: i64,
    /// The part of its time that was in long idle stretches.
    gap_part: f64,
    /// Its load at its own peak, from 0 to 1. None if that is unknown.
    peak_load: Option<f64>,
}

impl Replica {
    /// None for a trial, and for a run with no dates or no length.
    fn of(run: &Run, current_profile: &str) -> Option<Self> {
        let (start, end) = (run.counted_from()?, run.ended_at()?);
        if run.is_trial_or_unstarted() || end <= start {
            return None;
        }
        Some(Self {
            start,
            end,
            gap_part: run.gap_part(),
            // A load on another size says too little of the load on this one.
            peak_load: peak_load(run).filter(|_| run.profile == current_profile),
        })
    }
}

/// Returns a replica's highest activity, or the use of its cache if that is higher. None if its
/// activity is unknown or doubtful, or is only a mean over its whole life.
fn peak_load(run: &Run) -> Option<f64> {
    if run.counters_doubtful == Some(true) || run.outcome != Outcome::Running {
        return None;
    }
    let activity = [run.peak_active, run.gr_engine_active, run.sm_active]
        .into_iter()
        .filter_map(|reading| reading.get())
        .reduce(f64::max)?;
    let cache_use = run.llm_server().and_then(|server| server.peak_use);
    Some(activity.max(cache_use.unwrap_or(0.0)))
}

/// A stretch of time in which the same replicas ran.
struct Stretch {
    end: i64,
    seconds: f64,
    replicas: u32,
    /// The sum of the replicas' parts in gaps.
    gap_parts: f64,
    /// The replicas that would carry the sum of the peak loads. One whose load is unknown needs a replica to itself.
    replicas_for_load: f64,
}

/// Ends each replica that was replaced a little earlier. In a rollout, the old and the new run side by side for some
/// minutes, and their peaks are one load.
fn leave_out_rollouts(replicas: &mut [Replica]) {
    const ROLLOUT_MS: i64 = 600_000;
    const LONG_LIVED_MS: i64 = 3_600_000;
    let starts = replicas.iter().map(|replica| replica.start);
    let starts = starts.sorted_unstable().collect_vec();
    for replica in replicas {
        let first_new = starts.partition_point(|start| *start < replica.end - ROLLOUT_MS);
        if let Some(new_start) = starts.get(first_new)
            && replica.end - replica.start >= LONG_LIVED_MS
        {
            replica.end = replica.end.min(*new_start);
        }
    }
}

/// Divides the service's time at each start and end of a replica. Time without any replica is left out.
fn stretches(runs: &[&Run], current_profile: &str) -> Vec<Stretch> {
    let mut replicas = runs
        .iter()
        .filter_map(|run| Replica::of(run, current_profile))
        .collect_vec();
    leave_out_rollouts(&mut replicas);
    let starts = replicas.iter().map(|replica| (replica.start, 1, replica));
    let ends = replicas.iter().map(|replica| (replica.end, -1, replica));
    let changes = starts.chain(ends).sorted_by_key(|(at, step, replica)| {
        let readings = (replica.gap_part, replica.peak_load.unwrap_or(1.0));
        (
            *at,
            *step,
            OrderedFloat(readings.0),
            OrderedFloat(readings.1),
        )
    });

    let mut stretches = Vec::new();
    let mut running = 0;
    let mut gap_parts = 0.0;
    let mut replicas_for_load = 0.0;
    for ((at, step, replica), (next_at, ..)) in changes.tuple_windows() {
        running += step;
        gap_parts += f64::from(step) * replica.gap_part;
        let needs = replica.peak_load.map_or(1.0, |load| load / BUSIEST_AT_PEAK);
        replicas_for_load += f64::from(step) * needs;
        if running > 0 && next_at > at {
            stretches.push(Stretch {
                end: next_at,
                seconds: (next_at - at) as f64 / 1000.0,
                replicas: running as u32,
                gap_parts,
                replicas_for_load,
            });
        }
    }
    stretches
}

/// What one service's replicas did together.
pub(super) struct ReplicatedService {
    stretches: Vec<Stretch>,
}

impl ReplicatedService {
    pub fn of(runs: &[&Run], current_profile: &str) -> Self {
        Self {
            stretches: stretches(runs, current_profile),
        }
    }

    /// Returns the part of the replicas' long idle stretches in which the whole service must have been idle. Only then
    /// could it have been scaled to zero. The replicas are taken to have worked in turns as far as they could, so two
    /// that each idle for 20 hours of a day have 16 in common. It is 1 if no dated replica had such a stretch.
    pub fn part_of_gaps_in_common(&self) -> f64 {
        /// Less time in common than this comes from a rollout, in which one replica is alone for a moment.
        const LEAST_IN_COMMON_S: f64 = GAP_S / 2.0;
        let mut service_idle_s = 0.0;
        let mut in_common_s = 0.0;
        let mut all_s = 0.0;
        for stretch in &self.stretches {
            let replicas = f64::from(stretch.replicas);
            let working_parts = replicas - stretch.gap_parts;
            let idle_s = stretch.seconds * (1.0 - working_parts).max(0.0);
            service_idle_s += idle_s;
            in_common_s += idle_s * replicas;
            all_s += stretch.seconds * stretch.gap_parts;
        }
        if all_s < 1.0 || in_common_s >= all_s - 1.0 {
            1.0
        } else if service_idle_s < LEAST_IN_COMMON_S {
            0.0
        } else {
            in_common_s / all_s
        }
    }

    /// Returns how many replicas the recent peak needs. None unless the service has more now, and has had more for
    /// [`GAP_S`]. The replicas' peaks are taken to have come at the same time, which can only overstate the need.
    pub fn spare_replicas(&self) -> Option<SpareReplicas> {
        let last_end = self.stretches.last()?.end;
        let since = |ms: i64| {
            let all = self.stretches.iter();
            all.filter(move |stretch| last_end - stretch.end <= ms)
        };
        let for_peak = since(RECENT_MS)
            .map(|stretch| stretch.replicas_for_load)
            .reduce(f64::max)?;
        // A sum that should be exactly 2 can come out as 2.0000000001, which must not become 3.
        let needed = ((for_peak - 1e-6).ceil() as u32).max(1);
        // Each node is scraped at a moment of its own, so the replicas were last seen at slightly different times.
        let lately = since(STILL_RUNNING_MS).max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;

        let mut held_s = 0.0;
        let mut spare_s = 0.0;
        let mut with_spares_s = 0.0;
        for stretch in &self.stretches {
            held_s += stretch.seconds * f64::from(stretch.replicas);
            if stretch.replicas > needed {
                spare_s += stretch.seconds * f64::from(stretch.replicas - needed);
                with_spares_s += stretch.seconds;
            }
        }
        if lately.replicas <= needed || with_spares_s < GAP_S {
            return None;
        }
        Some(SpareReplicas {
            needed,
            running: lately.replicas,
            peak_load: for_peak * BUSIEST_AT_PEAK,
            spare_part: spare_s / held_s,
        })
    }
}
