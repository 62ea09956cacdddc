//! Hides measured sizes, asks for them back, and scores the answers.

mod peers;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::{
    SizingOptions, Sorted, TrackRecord, Tuner,
    assessment::{Assessment, sharing},
    by_setting,
    codes::{Memory, Metric},
    evidence::{
        Evidence,
        timings::{Point, Timings},
    },
    forecast::{Forecast, Forecaster, neighbours::NeighbourCost, speed::Speed},
    memory::MemoryGate,
};
use crate::{
    hardware::{ProfileId, Size},
    model::{Outcome, Run, Setting, Sharing},
};

/// The targets tried, as slowdowns against the largest measured size.
const SLOWDOWNS: [f64; 6] = [1.1, 1.25, 1.5, 2.0, 3.0, 5.0];

const RULES: [(&str, peers::Rule); 3] = [
    ("Kruize", peers::kruize),
    ("memory fit", peers::memory_fit),
    ("jobstats", peers::jobstats),
];

/// Which of the measured sizes a method is shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scenario {
    LargestOnly,
    LargestAndSmallest,
    AllButOne,
}

impl Scenario {
    fn name(self) -> &'static str {
        match self {
            Self::LargestOnly => "largest only",
            Self::LargestAndSmallest => "largest and smallest",
            Self::AllButOne => "all but one",
        }
    }

    /// Every case that these measurements allow, with the points that it shows.
    fn cases(truth: &[Point]) -> Vec<(Self, Vec<Point>)> {
        let [smallest, .., largest] = truth[..] else {
            return Vec::new();
        };
        let mut cases = vec![(Self::LargestOnly, vec![largest])];
        if truth.len() > 2 {
            cases.push((Self::LargestAndSmallest, vec![smallest, largest]));
            let without = |hidden: &Point| {
                truth
                    .iter()
                    .copied()
                    .filter(|point| point != hidden)
                    .collect()
            };
            cases.extend(
                truth
                    .iter()
                    .map(|hidden| (Self::AllButOne, without(hidden))),
            );
        }
        cases
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Method {
    Migtune,
    Amdahl,
    Peer(&'static str),
}

impl Method {
    fn name(self) -> &'static str {
        match self {
            Self::Migtune => "migtune",
            Self::Amdahl => "Amdahl",
            Self::Peer(name) => name,
        }
    }
}

#[derive(Default)]
struct Tally {
    cases: usize,
    errors: Vec<f64>,
    bounds_held: usize,
    choices: usize,
    missed: usize,
    freed: f64,
    freeable: f64,
}

/// One method's record in one scenario. All figures are parts of 1.
#[derive(Debug, Serialize)]
pub(crate) struct Score {
    pub scenario: &'static str,
    pub method: &'static str,
    pub cases: usize,
    pub median_error: Option<f64>,
    pub p90_error: Option<f64>,
    pub bound_held: Option<f64>,
    pub targets_missed: f64,
    /// GPU share freed, as a part of what perfect knowledge would free.
    pub savings: Option<f64>,
}

/// Of the out-of-memory runs whose workload has a known peak, those that the gate would have let through.
#[derive(Debug, Default, Serialize)]
pub(crate) struct GateScore {
    pub out_of_memory_runs: usize,
    pub allowed: usize,
}

#[derive(Debug, Serialize)]
pub(crate) struct MpsScore {
    pub cases: usize,
    pub too_high: f64,
    pub median_error: f64,
}

#[derive(Default)]
pub(crate) struct Backtest {
    tallies: BTreeMap<(Scenario, Method), Tally>,
    pub gate: GateScore,
    pub track_records: BTreeMap<String, TrackRecord>,
    /// Of the throughputs under MPS that were estimated from one client's runs: estimate / measured - 1.
    mps_errors: Vec<f64>,
}

impl Tally {
    /// `accepts` says whether the method would put the job on a size, given a limit on log time.
    fn choose(&mut self, tuner: &Tuner, truth: &[Point], accepts: impl Fn(Size, f64) -> bool) {
        let Some(&largest) = truth.last() else { return };
        let freed = |size: Size| tuner.gpu[largest.0].share - tuner.gpu[size].share;
        self.cases += 1;
        for limit in SLOWDOWNS.map(|slowdown| largest.1 + slowdown.ln()) {
            let chosen = truth
                .iter()
                .find(|point| accepts(point.0, limit))
                .unwrap_or(&largest);
            self.choices += 1;
            if chosen.1 > limit {
                self.missed += 1
            } else {
                self.freed += freed(chosen.0)
            }
            self.freeable += truth
                .iter()
                .find(|point| point.1 <= limit)
                .map_or(0.0, |point| freed(point.0));
        }
    }

    /// `answer` gives the estimate and the bound on a size.
    fn predict(
        &mut self,
        tuner: &Tuner,
        truth: &[Point],
        shown: &[Point],
        answer: impl Fn(Size) -> (f64, f64),
    ) {
        for &(size, time) in truth.iter().filter(|point| !shown.contains(point)) {
            self.errors.push((answer(size).0 - time).exp_m1().abs());
            self.bounds_held += usize::from(time <= answer(size).1);
        }
        self.choose(tuner, truth, |size, limit| answer(size).1 <= limit);
    }
}

/// What migtune forecasts when it has only the runs on the `shown` sizes.
fn forecast_from(
    tuner: &Tuner,
    evidence: &Evidence,
    shown: &[Point],
    metric: Metric,
    options: &SizingOptions,
) -> Option<Forecast> {
    let runs = shown
        .iter()
        .flat_map(|point| &evidence.runs[point.0])
        .copied()
        .collect_vec();
    let evidence = &Evidence::of_setting(
        &tuner.gpu,
        &runs,
        evidence.setting,
        tuner.gpu.first_of(shown.last()?.0),
    );
    let neighbours = &NeighbourCost::default();
    let forecaster = Forecaster {
        evidence,
        curves: &tuner.curves,
        confidence: options.confidence,
        neighbours,
        widening: 0.0,
    };
    Speed::new(&forecaster, None).of(metric).cloned()
}

/// The estimate of a throughput under MPS, divided by its measurement, less 1.
fn mps_error(all: &[Assessment], shared: &Assessment, profile: ProfileId) -> Option<f64> {
    let setting = shared.evidence.setting;
    let alone = all.iter().find(|assessment| {
        assessment.evidence.setting
            == Setting {
                clients: 1,
                sharing: None,
                ..setting
            }
    })?;
    let busy = sharing::with_contention(sharing::busy_by_throughput(all, alone, profile)?);
    let slowdown = sharing::mps_slowdown(setting.clients, busy);
    let (measured, of_one) = (
        shared.measured(Metric::Throughput, profile)?,
        alone.estimate(Metric::Throughput, profile)?,
    );
    Some((measured.median - of_one.median - slowdown.ln()).exp_m1())
}

impl Backtest {
    /// Scores one workload, if it was measured on two sizes or more.
    pub fn add(&mut self, tuner: &Tuner, runs: &[&Run], options: &SizingOptions) {
        let Ok(evidence) = Evidence::gather(&tuner.gpu, runs) else {
            return;
        };
        self.test_gate(&evidence, options);
        let all = Timings::all(&evidence, None);
        let Some(timings) = Timings::best(all.iter()).filter(|timings| timings.agrees(&evidence))
        else {
            return;
        };
        let truth = timings
            .measured()
            .filter(|(_, m)| m.direct)
            .map(|(size, m)| (size, m.median))
            .collect_vec();
        for (scenario, shown) in Scenario::cases(&truth) {
            let Some(forecast) = forecast_from(tuner, &evidence, &shown, timings.metric, options)
            else {
                continue;
            };
            // Hiding a size can change the usual `work`, and with it the unit of time.
            let unit = shown[0].1 - forecast.estimates[shown[0].0].median;
            let answer = |size: Size| {
                (
                    forecast.estimates[size].median + unit,
                    forecast.estimates[size].bound + unit,
                )
            };
            self.tally(scenario, Method::Migtune)
                .predict(tuner, &truth, &shown, answer);
            let amdahl = peers::amdahl(&tuner.gpu, &shown);
            self.tally(scenario, Method::Amdahl)
                .predict(tuner, &truth, &shown, |size| (amdahl[size], amdahl[size]));
            if scenario == Scenario::LargestOnly {
                self.test_peers(tuner, &evidence, &truth);
            }
        }
    }

    fn tally(&mut self, scenario: Scenario, method: Method) -> &mut Tally {
        self.tallies.entry((scenario, method)).or_default()
    }

    /// Scores each rule that has the readings which it needs.
    fn test_peers(&mut self, tuner: &Tuner, evidence: &Evidence, truth: &[Point]) {
        let [(smallest, _), .., (largest, _)] = *truth else {
            return;
        };
        let seen = peers::Seen::new(&tuner.gpu, largest, &evidence.working(largest));
        for (name, rule) in RULES {
            let accepts = |size: Size| rule(&seen, &tuner.gpu[size]);
            if accepts(smallest).is_some() {
                self.tally(Scenario::LargestOnly, Method::Peer(name))
                    .choose(tuner, truth, |size, _| accepts(size) == Some(true));
            }
        }
    }

    /// Shows the gate only the largest size that worked, and asks about each size that ran out of memory.
    fn test_gate(&mut self, evidence: &Evidence, options: &SizingOptions) {
        let (gpu, working) = (evidence.gpu, evidence.working(evidence.reference));
        let partial = Evidence::of_setting(
            gpu,
            &working,
            evidence.setting,
            gpu.first_of(evidence.reference),
        );
        let gate = MemoryGate::new(&partial, None, options.headroom);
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
        let (gpu, options, settings) = (&tuner.gpu, SizingOptions::default(), by_setting(runs));
        let evidence = settings
            .iter()
            .map(|(setting, runs)| Evidence::of_setting(gpu, runs, *setting, gpu.smallest()))
            .collect_vec();
        let all = evidence
            .iter()
            .map(|evidence| Assessment::new(evidence, &tuner.curves, None, &options))
            .collect_vec();
        for shared in all
            .iter()
            .filter(|shared| shared.evidence.setting.sharing == Some(Sharing::Mps))
        {
            self.mps_errors.extend(
                shared
                    .profiles()
                    .filter_map(|profile| mps_error(&all, shared, profile)),
            );
        }
    }

    pub fn mps_score(&self) -> Option<MpsScore> {
        let (cases, median_error) = (
            self.mps_errors.len(),
            Sorted::new(self.mps_errors.iter().map(|error| error.abs()))?.median(),
        );
        Some(MpsScore {
            cases,
            too_high: self.mps_errors.iter().filter(|error| **error > 0.0).count() as f64
                / cases as f64,
            median_error,
        })
    }

    pub fn scores(&self) -> Vec<Score> {
        let score = |((scenario, method), tally): (&(Scenario, Method), &Tally)| {
            let errors = Sorted::new(tally.errors.iter().copied());
            Score {
                scenario: scenario.name(),
                method: method.name(),
                cases: tally.cases,
                median_error: errors.as_ref().map(Sorted::median),
                p90_error: errors.as_ref().map(|errors| errors.above(0.9)),
                bound_held: errors.map(|_| tally.bounds_held as f64 / tally.errors.len() as f64),
                targets_missed: tally.missed as f64 / tally.choices as f64,
                savings: (tally.freeable > 0.0).then(|| tally.freed / tally.freeable),
            }
        };
        self.tallies.iter().map(score).collect()
    }
}
