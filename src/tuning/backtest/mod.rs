//! Hides measured sizes, asks for them back, and scores the answers.

mod peers;

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::{
    Options, Sample, Tuner, by_setting,
    decision::{Assessment, sharing},
    evidence::{Evidence, timings::Series},
    forecast::{Forecaster, curve::Point, speed::Speed},
    memory::MemoryGate,
    report::{Basis, Memory, Metric},
};
use crate::model::{Outcome, Run, Setting, Sharing};

/// The targets tried, as slowdowns against the largest measured size.
const SLOWDOWNS: [f64; 6] = [1.1, 1.25, 1.5, 2.0, 3.0, 5.0];
const SCENARIOS: [&str; 3] = ["largest only", "largest and smallest", "all but one"];
const RULES: [(&str, peers::Rule); 3] =
    [("Kruize", peers::kruize), ("memory fit", peers::memory_fit), ("jobstats", peers::jobstats)];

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
    /// By scenario, then by the method's rank and name.
    tallies: BTreeMap<(usize, usize, &'static str), Tally>,
    pub gate: GateScore,
    /// Of the throughputs under MPS that were estimated from one client's runs: estimate / measured - 1.
    mps_errors: Vec<f64>,
}

impl Tally {
    /// `accepts` says whether the method would put the job on a size, given a limit on log time.
    fn choose(&mut self, tuner: &Tuner, truth: &[Point], accepts: impl Fn(usize, f64) -> bool) {
        let Some(&largest) = truth.last() else { return };
        let freed = |size: usize| tuner.gpu.profiles[largest.0].share - tuner.gpu.profiles[size].share;
        self.cases += 1;
        for limit in SLOWDOWNS.map(|slowdown| largest.1 + slowdown.ln()) {
            let chosen = truth.iter().find(|point| accepts(point.0, limit)).unwrap_or(&largest);
            self.choices += 1;
            if chosen.1 > limit {
                self.missed += 1
            } else {
                self.freed += freed(chosen.0)
            }
            self.freeable += truth.iter().find(|point| point.1 <= limit).map_or(0.0, |point| freed(point.0));
        }
    }

    /// `answer` gives the estimate and the bound on a size.
    fn predict(&mut self, tuner: &Tuner, truth: &[Point], shown: &[Point], answer: impl Fn(usize) -> (f64, f64)) {
        for &(size, time) in truth.iter().filter(|point| !shown.contains(point)) {
            self.errors.push((answer(size).0 - time).exp_m1().abs());
            self.bounds_held += usize::from(time <= answer(size).1);
        }
        self.choose(tuner, truth, |size, limit| answer(size).1 <= limit);
    }
}

impl Backtest {
    /// Scores one workload, if it was measured on two sizes or more.
    pub fn add(&mut self, tuner: &Tuner, runs: &[&Run], options: &Options) {
        let Ok(evidence) = Evidence::gather(&tuner.gpu, runs) else { return };
        self.test_gate(&evidence, options);
        let all = Series::all(&evidence, None);
        let Some(series) = Series::best(&all).filter(|series| series.count() > 1 && series.agrees(&evidence)) else {
            return;
        };
        let truth = series.measured().filter(|(_, m)| m.direct).map(|(size, m)| (size, m.median)).collect_vec();
        let [smallest, .., largest] = truth[..] else { return };

        let mut cases = vec![(0, vec![largest])];
        if truth.len() > 2 {
            cases.push((1, vec![smallest, largest]));
            cases.extend(
                truth.iter().map(|hidden| (2, truth.iter().copied().filter(|point| point != hidden).collect())),
            );
        }
        for (scenario, shown) in cases {
            let runs = shown.iter().flat_map(|point| &evidence.runs[point.0]).copied().collect_vec();
            let partial = Evidence::of_setting(&tuner.gpu, &runs, evidence.setting, shown[shown.len() - 1].0);
            let speed = Speed::new(
                &Forecaster {
                    evidence: &partial,
                    curves: &tuner.curves,
                    confidence: options.confidence,
                    allowances: &[],
                },
                None,
            );
            let Some(forecast) = speed.of(series.metric) else { continue };
            // Hiding a size can change the usual `work`, and with it the unit of time.
            let unit = shown[0].1 - forecast.estimates[shown[0].0].median;
            let answer = |size: usize| (forecast.estimates[size].median + unit, forecast.estimates[size].bound + unit);
            self.tallies.entry((scenario, 0, "migtune")).or_default().predict(tuner, &truth, &shown, answer);
            let amdahl = peers::amdahl(&tuner.gpu, &shown);
            self.tallies
                .entry((scenario, 1, "Amdahl"))
                .or_default()
                .predict(tuner, &truth, &shown, |size| (amdahl[size], amdahl[size]));

            let seen = peers::Seen::new(&tuner.gpu, largest.0, &evidence.working(largest.0));
            let accepts = |rule: peers::Rule, size: usize| rule(&seen, &tuner.gpu.profiles[size]);
            for (name, rule) in
                RULES.into_iter().filter(|(_, rule)| scenario == 0 && accepts(*rule, smallest.0).is_some())
            {
                self.tallies
                    .entry((0, 2, name))
                    .or_default()
                    .choose(tuner, &truth, |size, _| accepts(rule, size) == Some(true));
            }
        }
    }

    /// Shows the gate only the largest size that worked, and asks about each size that ran out of memory.
    fn test_gate(&mut self, evidence: &Evidence, options: &Options) {
        let working = evidence.working(evidence.reference);
        let partial = Evidence::of_setting(evidence.gpu, &working, evidence.setting, evidence.reference);
        let gate = MemoryGate::new(&partial, None, options.headroom);
        for (size, runs) in evidence.runs.iter().enumerate().filter(|_| gate.peak_mib.is_some()) {
            let ooms = runs.iter().filter(|run| run.outcome == Outcome::Oom).count();
            self.gate.out_of_memory_runs += ooms;
            self.gate.allowed += if gate.verdicts[size] == Memory::Fits { ooms } else { 0 };
        }
    }

    /// Estimates each of one workload's MPS runs from its one-client runs alone.
    pub fn add_sharing(&mut self, tuner: &Tuner, runs: &[&Run]) {
        let (options, settings) = (Options::default(), by_setting(runs));
        let evidence =
            settings.iter().map(|(setting, runs)| Evidence::of_setting(&tuner.gpu, runs, *setting, 0)).collect_vec();
        let all =
            evidence.iter().map(|evidence| Assessment::new(evidence, &tuner.curves, None, &options)).collect_vec();
        for shared in all.iter().filter(|shared| shared.evidence.setting.sharing == Some(Sharing::Mps)) {
            let setting = shared.evidence.setting;
            let Some(alone) =
                all.iter().find(|own| own.evidence.setting == Setting { clients: 1, sharing: None, ..setting })
            else {
                continue;
            };
            self.mps_errors.extend(shared.listed.iter().filter_map(|&profile| {
                let measured = shared
                    .estimate(Metric::Throughput, profile)
                    .filter(|estimate| estimate.basis == Basis::Measured)?;
                let stretch = sharing::mps_stretch(setting.clients, sharing::busy_by_throughput(&all, alone, profile)?);
                Some((measured.median - alone.estimate(Metric::Throughput, profile)?.median - stretch.ln()).exp_m1())
            }));
        }
    }

    pub fn mps_score(&self) -> Option<MpsScore> {
        let (cases, median_error) =
            (self.mps_errors.len(), Sample::new(self.mps_errors.iter().map(|error| error.abs()))?.median());
        Some(MpsScore {
            cases,
            too_high: self.mps_errors.iter().filter(|error| **error > 0.0).count() as f64 / cases as f64,
            median_error,
        })
    }

    pub fn scores(&self) -> Vec<Score> {
        let score = |(&(scenario, _, method), tally): (&(usize, usize, &'static str), &Tally)| {
            let errors = Sample::new(tally.errors.iter().copied());
            Score {
                scenario: SCENARIOS[scenario],
                method,
                cases: tally.cases,
                median_error: errors.as_ref().map(Sample::median),
                p90_error: errors.as_ref().map(|errors| errors.above(0.9)),
                bound_held: errors.map(|_| tally.bounds_held as f64 / tally.errors.len() as f64),
                targets_missed: tally.missed as f64 / tally.choices as f64,
                savings: (tally.freeable > 0.0).then(|| tally.freed / tally.freeable),
            }
        };
        self.tallies.iter().map(score).collect()
    }
}
