//! Turns a workload's runs and target into advice. No I/O and no clock.

mod assessment;
pub(crate) mod backtest;
mod counters;
mod curve;
mod evidence;
mod forecast;
mod memory;
mod noise;
mod prior;
#[cfg(test)]
mod properties;
mod reasons;
pub(crate) mod refit;
pub(crate) mod report;
mod savings;
mod series;
mod speed;
mod targets;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    hardware::{FULL, Gpu},
    model::{Outcome, Run, Setting, Target},
};
use assessment::Assessment;
use curve::Curves;
pub(crate) use evidence::anchors;
use evidence::{Evidence, current_use, deployed, prevailing, size_of};
pub(crate) use noise::Sample;
pub(crate) use prior::Prior;
use report::{Basis, Code, FollowUp, Metric, Reason, Recommendation, Savings, Verdict};

/// How the question was asked.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Options {
    pub target: Target,
    /// Whether `target` was given together with a workload, and so outranks all others.
    pub target_is_specific: bool,
    /// The size of the real job, in the runs' `work` units.
    pub work: Option<f64>,
    pub confidence: f64,
    /// The part added to a memory peak.
    pub headroom: f64,
    /// The only profiles to advise, besides the current one. Empty allows all.
    pub profiles: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        let (target, profiles) = Default::default();
        Self { target, target_is_specific: false, work: None, confidence: 0.9, headroom: 0.1, profiles }
    }
}

pub(crate) fn by_setting<'a>(runs: &[&'a Run]) -> BTreeMap<Setting, Vec<&'a Run>> {
    runs.iter().copied().into_group_map_by(|run| run.setting()).into_iter().collect()
}

/// Sizes workloads on one GPU model.
pub(crate) struct Tuner {
    pub gpu: Gpu,
    curves: Curves,
}

impl Tuner {
    pub fn new(gpu: Gpu, prior: &Prior) -> Self {
        Self { curves: Curves::new(prior, &gpu), gpu }
    }

    /// `runs` are one workload's on this GPU model. `from_file` is its entry in the targets file.
    pub fn recommend(&self, runs: &[&Run], from_file: Option<&Target>, options: &Options) -> Recommendation {
        let blank = Recommendation {
            workload: runs.first().map(|run| run.workload.to_string()).unwrap_or_default(),
            gpu: self.gpu.name.to_string(),
            current_profile: current_use(&self.gpu, runs).map_or(FULL, |(profile, _)| profile).into(),
            verdict: Verdict::Unsizable,
            profile: None,
            next_trial: None,
            metric: Metric::Slowdown,
            candidates: Vec::new(),
            reasons: Vec::new(),
            targets: Vec::new(),
            confidence: options.confidence,
            reference_profile: None,
            cheapest_profile: None,
            setting: None,
            runs: runs.len(),
            peak_memory_mib: None,
            savings: Savings::default(),
            follow_up: None,
            requests: Vec::new(),
        };
        let evidence = match Evidence::gather(&self.gpu, runs) {
            Ok(evidence) => evidence,
            Err(reason) => return Recommendation { reasons: vec![reason], ..blank },
        };
        let assessment = Assessment::new(&evidence, &self.curves, from_file, options);
        if let Some(reason) = self.cannot_size(&assessment) {
            let (peak_memory_mib, savings) = (assessment.memory.peak_mib, assessment.savings(None));
            return Recommendation { reasons: vec![reason], peak_memory_mib, savings, ..blank };
        }

        let (verdict, chosen) = assessment.choose();
        let advised = chosen.filter(|_| verdict != Verdict::NoFit);
        let name = |profile: usize| self.gpu.profiles[profile].name.to_string();
        let in_use = deployed(&evidence.all().collect_vec());
        let scheduler = prevailing(&in_use, |run| run.scheduler.as_deref()).flatten();
        let devices = prevailing(&assessment.held(), Run::devices).unwrap_or(1);
        let mut advice = Recommendation {
            verdict,
            profile: chosen.map(name),
            next_trial: assessment.next_trial(verdict, chosen).map(name),
            metric: assessment.metric(),
            candidates: assessment.listed.iter().map(|profile| assessment.candidate(*profile)).collect(),
            targets: assessment.targets.limits.clone(),
            reference_profile: Some(name(evidence.reference)),
            cheapest_profile: advised.and_then(|advised| cheaper(&assessment, advised)).map(name),
            setting: Some(evidence.setting),
            peak_memory_mib: assessment.memory.peak_mib,
            savings: assessment.savings(advised),
            follow_up: self.follow_up(&assessment, from_file),
            requests: advised.map(|p| self.gpu.requests(&self.gpu.profiles[p], devices, scheduler)).unwrap_or_default(),
            ..blank
        };
        advice.reasons = assessment.reasons(&advice, chosen);
        advice
    }

    fn cannot_size(&self, assessment: &Assessment) -> Option<Reason> {
        if !self.gpu.has_mig() {
            let message = format!("{} has no MIG, or is not in the catalog (see --catalog)", self.gpu.name);
            Some(Reason::new(Code::NoMig, message))
        } else if assessment.evidence.all().all(|run| run.outcome == Outcome::Failed) {
            Some(Reason::new(Code::NoUsableRun, "every run failed, and a crash says nothing of speed"))
        } else if assessment.options.work.is_some() && !assessment.speed.per_work {
            Some(Reason::new(Code::WorkUnknown, "--work needs runs that have `work` and a duration, or a throughput"))
        } else {
            None
        }
    }

    /// Replays the advice from the runs before the workload came to its current size.
    fn follow_up(&self, now: &Assessment, from_file: Option<&Target>) -> Option<FollowUp> {
        let evidence = now.evidence;
        let size = size_of(&self.gpu, evidence.current);
        let arrived = evidence.runs[size].iter().filter(|run| !run.is_trial()).map(|run| run.started_at).min()??;
        let (before, since): (Vec<_>, Vec<_>) = evidence.all().partition(|run| run.started_at < Some(arrived));
        let stayed = since.iter().all(|run| run.is_trial() || run.profile == self.gpu.profiles[evidence.current].name);
        let past =
            Evidence::gather(&self.gpu, &before).ok().filter(|past| stayed && past.current != evidence.current)?;
        let then = Assessment::new(&past, &self.curves, from_file, now.options);
        let metric = now.metric();
        let actual = now.estimate(metric, size).filter(|estimate| estimate.basis == Basis::Measured)?;
        let predicted = then.estimate(metric, size)?;
        Some(FollowUp {
            moved_from: self.gpu.profiles[past.current].name.to_string(),
            was_advised: then.choose().1 == Some(evidence.current),
            metric,
            predicted: metric.of_log(predicted.median),
            bound: metric.of_log(predicted.bound),
            actual: metric.of_log(actual.median),
            within_bound: actual.median <= predicted.bound,
        })
    }
}

/// A qualifying profile that uses clearly less GPU time than the smallest does.
fn cheaper(assessment: &Assessment, advised: usize) -> Option<usize> {
    /// Less than this is within the noise of repeats.
    const CLEARLY: f64 = 0.97;
    let serving = assessment.held().iter().all(|run| run.outcome == Outcome::Running);
    let larger =
        assessment.listed.iter().copied().filter(|p| assessment.profile(*p).share > assessment.profile(advised).share);
    let qualifying = larger.filter(|profile| !serving && assessment.qualifies(*profile));
    let cheapest = qualifying.min_by(|a, b| assessment.cost(*a).total_cmp(&assessment.cost(*b)))?;
    (assessment.cost(cheapest) < CLEARLY * assessment.cost(advised)).then_some(cheapest)
}
