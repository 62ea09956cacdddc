//! Hides measured sizes, asks for them back, and scores the answers. It knows nothing of the site or of real targets.

mod mps;
mod peers;
mod tally;

use std::collections::BTreeMap;

use itertools::Itertools;
use mps::MpsScore;
use peers::PeerReadings;
use serde::Serialize;
use strum::IntoStaticStr;
pub(crate) use tally::MethodScore;
use tally::{MethodTally, PredictedTime};

use super::{
    SizingOptions, TrackRecord, Tuner,
    evidence::{
        Evidence, agreement,
        metrics::all_timings,
        timings::{MeasuredPoint, Timings},
    },
    forecast::{Forecast, Forecaster, neighbours::NeighbourCost, speed::SpeedForecast},
    memory::MemoryGate,
};
use crate::{
    hardware::{PerSize, Size},
    model::{
        Outcome, Run,
        codes::{Memory, Metric},
    },
};

const PEER_RULES: [(SizingMethod, peers::PeerRule); 3] = [
    (SizingMethod::Kruize, peers::kruize),
    (SizingMethod::MemoryFit, peers::memory_fit),
    (SizingMethod::Jobstats, peers::jobstats),
];

/// Which of the measured sizes a method is shown. Scores are listed in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
enum SizesShown {
    #[strum(serialize = "largest only")]
    LargestOnly,
    #[strum(serialize = "largest and smallest")]
    LargestAndSmallest,
    #[strum(serialize = "all but one")]
    AllButOne,
}

/// A way to size a job. Scores are listed in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
enum SizingMethod {
    #[strum(serialize = "migtune")]
    Migtune,
    Amdahl,
    Kruize,
    #[strum(serialize = "jobstats")]
    Jobstats,
    #[strum(serialize = "memory fit")]
    MemoryFit,
}

/// Returns the subsets of the `measured` points that a method is shown: the largest alone and, with three points or
/// more, also both ends, and all but each one in turn. Empty with fewer than two points. `measured` must be sorted by
/// size, smallest first.
fn ways_to_hide(measured: &[MeasuredPoint]) -> Vec<(SizesShown, Vec<MeasuredPoint>)> {
    let [smallest, .., largest] = *measured else {
        return Vec::new();
    };
    let mut ways = vec![(SizesShown::LargestOnly, vec![largest])];
    if measured.len() > 2 {
        ways.push((SizesShown::LargestAndSmallest, vec![smallest, largest]));
        for hidden in 0..measured.len() {
            let mut shown = measured.to_vec();
            shown.remove(hidden);
            ways.push((SizesShown::AllButOne, shown));
        }
    }
    ways
}

/// Returns what migtune forecasts when it has only the runs on the `shown` sizes, which must be sorted smallest first.
/// None if nothing is shown, or those runs do not measure the metric.
fn forecast_from(
    tuner: &Tuner,
    evidence: &Evidence,
    shown: &[MeasuredPoint],
    metric: Metric,
    confidence: f64,
) -> Option<Forecast> {
    let runs = shown
        .iter()
        .flat_map(|point| &evidence.runs[point.size])
        .copied()
        .collect_vec();
    let largest = tuner.gpu.first_profile_of(shown.last()?.size);
    let forecaster = Forecaster {
        evidence: &Evidence::of_setting(&tuner.gpu, &runs, evidence.setting, largest),
        curves: &tuner.curves,
        confidence,
        neighbours: &NeighbourCost::default(),
        widening: 0.0,
    };
    SpeedForecast::new(&forecaster, None).of(metric).cloned()
}

/// Returns a forecast's log times, all shifted by one amount so that the estimate on the `point`'s size equals its
/// measurement. The shift is needed because hiding a size can change the usual `work`, and with it the unit of time.
fn shifted_to_meet(forecast: &Forecast, point: MeasuredPoint) -> PerSize<PredictedTime> {
    let shift = point.log_time - forecast.estimates[point.size].median;
    forecast.estimates.map(|_, estimate| PredictedTime {
        estimate: estimate.median + shift,
        bound: estimate.bound + shift,
    })
}

/// Of the out-of-memory runs whose workload has a known peak, those that the gate would have let through.
#[derive(Debug, Default, Serialize)]
pub(crate) struct GateScore {
    pub out_of_memory_runs: usize,
    pub allowed: usize,
}

/// How migtune and other methods have done on the workloads that were added so far.
#[derive(Default)]
pub(crate) struct Backtest {
    tallies: BTreeMap<(SizesShown, SizingMethod), MethodTally>,
    pub gate: GateScore,
    pub track_records: BTreeMap<String, TrackRecord>,
    /// Of the throughputs under MPS that were estimated from one client's runs: estimate / measured - 1.
    mps_errors: Vec<f64>,
}

impl Backtest {
    /// Scores the memory gate and the speed forecasts on one workload's runs at its current setting. Speed is scored
    /// only if the runs are of one job, measured on two sizes or more. A workload that cannot be sized adds nothing.
    pub fn add(&mut self, tuner: &Tuner, runs: &[&Run], options: &SizingOptions) {
        let Ok(evidence) = Evidence::gather(&tuner.gpu, runs) else {
            return;
        };
        self.test_gate(&evidence, options.headroom);
        let all = all_timings(&evidence, None);
        if let Some(timings) = Timings::on_most_sizes(all.iter())
            && agreement::is_of_one_job(timings, evidence.gpu)
        {
            self.test_speed(tuner, &evidence, timings, options.confidence);
        }
    }

    fn tally(&mut self, sizes_shown: SizesShown, method: SizingMethod) -> &mut MethodTally {
        self.tallies.entry((sizes_shown, method)).or_default()
    }

    /// Hides some of the measured sizes in every way in turn, and scores how well migtune and Amdahl's law predict them
    /// from the rest. Other tools' rules are scored where only the largest size is shown. Sizes that were only filled
    /// in are not used, and a case that migtune cannot forecast is skipped.
    fn test_speed(
        &mut self,
        tuner: &Tuner,
        evidence: &Evidence,
        timings: &Timings,
        confidence: f64,
    ) {
        let gpu = evidence.gpu;
        let truth = timings
            .measured()
            .filter(|(_, measured)| measured.is_direct)
            .map(|(size, measured)| MeasuredPoint {
                size,
                log_time: measured.median,
            })
            .collect_vec();
        for (sizes_shown, shown) in ways_to_hide(&truth) {
            let Some(forecast) = forecast_from(tuner, evidence, &shown, timings.metric, confidence)
            else {
                continue;
            };
            let by_migtune = shifted_to_meet(&forecast, shown[0]);
            self.tally(sizes_shown, SizingMethod::Migtune)
                .add_predictions(gpu, &truth, &shown, &by_migtune);

            let by_amdahl = peers::amdahl(gpu, &shown).map(|_, log_time| PredictedTime {
                estimate: *log_time,
                bound: *log_time,
            });
            self.tally(sizes_shown, SizingMethod::Amdahl)
                .add_predictions(gpu, &truth, &shown, &by_amdahl);

            if sizes_shown == SizesShown::LargestOnly {
                self.test_peers(evidence, &truth);
            }
        }
    }

    /// Scores the sizes that other tools' rules choose when they see only the runs on the largest size. `truth` must be
    /// sorted by size, smallest first. Nothing is scored with fewer than two sizes, or for a rule that lacks the
    /// readings it needs.
    fn test_peers(&mut self, evidence: &Evidence, truth: &[MeasuredPoint]) {
        let [smallest, .., largest] = truth else {
            return;
        };
        let gpu = evidence.gpu;
        let readings = PeerReadings::new(gpu, largest.size, &evidence.working(largest.size));
        for (method, rule) in PEER_RULES {
            let answer_on = |size: Size| rule(&readings, &gpu[size]);
            if answer_on(smallest.size).is_none() {
                continue;
            }
            self.tally(SizesShown::LargestOnly, method)
                .add_choices(gpu, truth, |size, _limit| answer_on(size) == Some(true));
        }
    }

    /// Counts the runs that ran out of memory, and how many of them the memory gate would have let through had it seen
    /// only the runs on the largest size that worked. A workload without a memory peak on that size is not counted.
    fn test_gate(&mut self, evidence: &Evidence, headroom: f64) {
        let gpu = evidence.gpu;
        let working = evidence.working(evidence.reference);
        let largest = gpu.first_profile_of(evidence.reference);
        let shown = Evidence::of_setting(gpu, &working, evidence.setting, largest);
        let gate = MemoryGate::new(&shown, None, headroom);
        if gate.peak_mib.is_none() {
            return;
        }
        for (size, runs) in evidence.runs.iter() {
            let ooms = runs
                .iter()
                .filter(|run| run.outcome == Outcome::Oom)
                .count();
            self.gate.out_of_memory_runs += ooms;
            if gate.verdicts[gpu.first_profile_of(size)] == Memory::Fits {
                self.gate.allowed += ooms;
            }
        }
    }

    /// Estimates the throughput of each of one workload's MPS settings from its one-client runs alone, and records the
    /// errors against what was measured.
    pub fn add_sharing(&mut self, tuner: &Tuner, runs: &[&Run]) {
        self.mps_errors.extend(mps::errors(tuner, runs));
    }

    /// Returns how well throughputs under MPS were estimated. None if none could be both estimated and measured.
    pub fn mps_score(&self) -> Option<MpsScore> {
        MpsScore::of(&self.mps_errors)
    }

    /// Returns one score for each method and each choice of sizes that it was shown.
    pub fn scores(&self) -> Vec<MethodScore> {
        self.tallies
            .iter()
            .map(|((sizes_shown, method), tally)| tally.score(sizes_shown.into(), method.into()))
            .collect()
    }
}
