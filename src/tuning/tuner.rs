//! Puts one workload's advice together.

use itertools::Itertools;

use super::{
    Options, Prior, by_setting,
    decision::{Assessment, serving, sharing::Sharer},
    evidence::{Evidence, current_use, deployed, prevailing, size_of},
    forecast::{Forecaster, curve::Curves},
    report::{Basis, Code, FollowUp, Metric, Reason, Recommendation, Savings, Verdict},
};
use crate::{
    hardware::{FULL, Gpu},
    model::{Outcome, Run, Sharing, Target},
};

/// Sizes workloads on one GPU model.
pub(crate) struct Tuner {
    pub gpu: Gpu,
    pub(super) curves: Curves,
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
            service: None,
            sharing: Vec::new(),
            allows_for_neighbours: false,
            last_run_at: runs.iter().filter_map(|run| run.ended_at()).max(),
        };
        let (setting, current) = match Evidence::current_setting(&self.gpu, runs) {
            Ok(current) => current,
            Err(reason) => return Recommendation { reasons: vec![reason], ..blank },
        };
        let ooms = runs.iter().copied().filter(|run| run.outcome == Outcome::Oom).collect_vec();
        let evidence = by_setting(runs)
            .into_iter()
            .map(|(setting, runs)| Evidence::of_setting(&self.gpu, &runs, setting, current).beside(&ooms))
            .collect_vec();
        let all =
            evidence.iter().map(|evidence| Assessment::new(evidence, &self.curves, from_file, options)).collect_vec();
        let of = |setting| all.iter().find(|assessment| assessment.evidence.setting == setting);

        let rate = from_file.and_then(|target| target.rate);
        let is_service = rate.is_some()
            || all
                .iter()
                .any(|own| own.speed.of(Metric::Throughput).is_some() && own.speed.of(Metric::LatencyMs).is_some());
        let service = is_service.then(|| serving::service(&all, rate));
        let serving = service
            .as_ref()
            .and_then(|service| service.cheapest())
            .map(|option| (option.setting, self.gpu.position(&option.profile)));
        let Some(assessment) = of(serving.map_or(setting, |(setting, _)| setting)) else { return blank };
        let mut advice = match self.cannot_size(assessment).filter(|_| serving.is_none()) {
            Some(reason) => {
                let (peak_memory_mib, savings) = (assessment.memory.peak_mib, assessment.savings(None));
                Recommendation { reasons: vec![reason], peak_memory_mib, savings, ..blank }
            }
            None => {
                let choice = match serving {
                    Some((_, chosen)) => (chosen.map_or(Verdict::NoFit, |chosen| assessment.verdict(chosen)), chosen),
                    None if rate.is_some() => (Verdict::NoFit, None),
                    None => assessment.choose(),
                };
                self.size(assessment, choice, from_file, blank)
            }
        };
        let shared_on = if self.gpu.has_mig() {
            advice.advised().filter(|_| advice.verdict != Verdict::NoFit).and_then(|c| self.gpu.position(&c.profile))
        } else {
            Some(current)
        };
        if let Some(profile) = shared_on.filter(|_| rate.is_none()) {
            let forecaster = Forecaster {
                evidence: assessment.evidence,
                curves: &self.curves,
                confidence: options.confidence,
                allowances: &[],
            };
            let sharer = Sharer { all: &all, own: assessment, forecaster, profile };
            advice.sharing =
                [Sharing::Mps, Sharing::TimeSlicing].into_iter().filter_map(|sharing| sharer.advice(sharing)).collect();
        }
        advice.service = service.map(|service| super::report::Service {
            triton_config: advice.setting.and_then(serving::triton_config),
            ..service
        });
        super::reasons::add_serving_and_sharing(&mut advice);
        advice
    }

    fn size(
        &self,
        assessment: &Assessment,
        (verdict, chosen): (Verdict, Option<usize>),
        from_file: Option<&Target>,
        blank: Recommendation,
    ) -> Recommendation {
        let evidence = assessment.evidence;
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
            cheapest_profile: advised.and_then(|advised| cheaper(assessment, advised)).map(name),
            setting: Some(evidence.setting),
            peak_memory_mib: assessment.memory.peak_mib,
            savings: assessment.savings(advised),
            follow_up: self.follow_up(assessment, from_file),
            requests: advised.map(|p| self.gpu.requests(&self.gpu.profiles[p], devices, scheduler)).unwrap_or_default(),
            allows_for_neighbours: assessment.allows_for_neighbours,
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
    let qualifying = larger.filter(|profile| {
        !serving && assessment.qualifies(*profile) && assessment.shown(*profile).basis != Basis::Assumed
    });
    let cheapest = qualifying.min_by(|a, b| assessment.cost(*a).total_cmp(&assessment.cost(*b)))?;
    (assessment.cost(cheapest) < CLEARLY * assessment.cost(advised)).then_some(cheapest)
}
