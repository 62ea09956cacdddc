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

/// Every way to hide some of the measured points, with the points that it shows. Empty with fewer than two points.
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

/// What migtune forecasts when it has only the runs on the `shown` sizes. None if those do not measure the metric.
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
    let largest = tuner.gpu.first_of(shown.last()?.size);
    let forecaster = Forecaster {
        evidence: &Evidence::of_setting(&tuner.gpu, &runs, evidence.setting, largest),
        curves: &tuner.curves,
        confidence,
        neighbours: &NeighbourCost::default(),
        widening: 0.0,
    };
    SpeedForecast::new(&forecaster, None).of(metric).cloned()
}

/// Shifts a forecast so that it passes through a measured point. Hiding a size can change the usual `work`, and with
/// it the unit of time.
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
    /// Scores one workload at one setting. Its speed is scored only if one job was measured on two sizes or more.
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

    /// Scores every method on every way to hide some of the sizes that were measured directly.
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

    /// Shows each peer's rule the runs on the largest size. A rule that lacks the readings it needs is not scored.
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

    /// Shows the gate only the largest size that worked, and asks about each size that ran out of memory.
    /// A workload without a peak on that size is not scored.
    fn test_gate(&mut self, evidence: &Evidence, headroom: f64) {
        let gpu = evidence.gpu;
        let working = evidence.working(evidence.reference);
        let largest = gpu.first_of(evidence.reference);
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
            if gate.verdicts[gpu.first_of(size)] == Memory::Fits {
                self.gate.allowed += ooms;
            }
        }
    }

    /// Estimates each of one workload's MPS runs from its one-client runs alone.
    pub fn add_sharing(&mut self, tuner: &Tuner, runs: &[&Run]) {
        self.mps_errors.extend(mps::errors(tuner, runs));
    }

    /// None if no throughput under MPS could be both estimated and measured.
    pub fn mps_score(&self) -> Option<MpsScore> {
        MpsScore::of(&self.mps_errors)
    }

    pub fn scores(&self) -> Vec<MethodScore> {
        self.tallies
            .iter()
            .map(|((sizes_shown, method), tally)| tally.score(sizes_shown.into(), method.into()))
            .collect()
    }
}
