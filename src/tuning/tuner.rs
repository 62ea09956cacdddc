//! Takes one workload through the steps, and puts its advice together.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    Prior, SizingOptions,
    advice::{Advice, FollowUp, Reason, Service, SharingAdvice, WorkloadFacts},
    assessment::{Assessment, choice::Choice, serving, sharing::Sharer},
    by_setting,
    codes::{Code, Metric, Verdict},
    evidence::{
        Evidence,
        current::{current_setting, current_use, deployed, prevailing},
    },
    forecast::curve::Curves,
    reasons::settings,
};
use crate::{
    hardware::{FULL, Gpu, ProfileId, SHARD},
    model::{Kind, Outcome, Run, Setting, Sharing, Target},
    schedulers::{Scheduler, requests::RequestStyle},
    tuning::{
        assessment::savings,
        evidence::load::preferring_own_activity,
        reasons::cost,
        workload::{Traits, Workload, idleness},
    },
};

/// Sizes workloads on one GPU model.
pub(crate) struct Tuner {
    pub gpu: Arc<Gpu>,
    pub(super) curves: Curves,
}

impl Tuner {
    pub fn new(gpu: Gpu, prior: &Prior) -> Self {
        Self {
            curves: Curves::new(prior, &gpu),
            gpu: Arc::new(gpu),
        }
    }

    /// `recorded` are one workload's runs on this GPU model. `from_file` is its entry in the targets file.
    pub fn recommend(
        &self,
        recorded: &[&Run],
        from_file: Option<&Target>,
        options: &SizingOptions,
    ) -> Advice {
        let workload = Workload::new(&self.gpu, recorded, from_file);
        let (runs, traits) = (&workload.runs(), workload.traits);
        let held = current_use(&self.gpu, runs);
        let blank = self.without_advice(
            recorded,
            runs,
            held.map_or(FULL, |held| held.profile),
            traits,
            options,
        );
        let unsizable = |reason: Reason, blank: Advice| {
            let reasons = cost::waste(&blank.facts)
                .into_iter()
                .chain([reason])
                .collect();
            Advice { reasons, ..blank }
        };
        let (setting, current) = match current_setting(&self.gpu, runs, held)
            .and_then(|current| sizable(traits.kind).map(|()| current))
        {
            Ok(current) => current,
            Err(reason) => return unsizable(reason, blank),
        };
        let evidence = self.evidence_by_setting(runs, current, traits);
        let all = evidence
            .iter()
            .map(|evidence| Assessment::new(evidence, &self.curves, from_file, options))
            .collect_vec();

        // The site's track record must not depend on the bounds that it widens, so the setting in use stands for all.
        let in_use = all
            .iter()
            .find(|assessment| assessment.evidence.setting == setting);
        let overshoot = in_use.and_then(|assessment| assessment.speed.overshoot);

        let rate = from_file.and_then(|target| target.rate);
        let service = (rate.is_some() || all.iter().any(is_benchmarked))
            .then(|| serving::service(&all, rate));
        let replicas = service.as_ref().and_then(Service::cheapest);
        let setting = replicas.map_or(setting, |option| option.setting);
        let Some(assessed) = all
            .iter()
            .find(|assessment| assessment.evidence.setting == setting)
        else {
            return blank;
        };

        let choice = match (
            replicas.and_then(|option| self.gpu.id(&option.profile)),
            self.cannot_size(assessed),
        ) {
            (Some(profile), _) => Ok(Choice {
                verdict: assessed.verdict(profile),
                profile: Some(profile),
            }),
            (None, Some(reason)) => Err(reason),
            (None, None) if rate.is_some() => Ok(Choice {
                verdict: Verdict::NoFit,
                profile: None,
            }),
            (None, None) => Ok(assessed.choose()),
        };
        let mut advice = match choice {
            Ok(choice) => self.advise(assessed, choice, from_file, blank),
            Err(reason) => unsizable(reason, blank),
        };
        let is_llm_server = recorded.iter().any(|run| run.llm.is_some());
        if rate.is_none() && !traits.leaves_gpu_unused && !is_llm_server {
            advice.sharing = self.ways_to_share(&all, assessed, &advice);
        }
        advice.service = service.map(|service| {
            Box::new(Service {
                triton_config: advice
                    .setting
                    .filter(|_| !is_llm_server)
                    .and_then(serving::triton_config),
                ..service
            })
        });
        advice.facts.overshoot = overshoot;
        advice.facts.doubt = self.doubt(assessed, &advice, recorded, from_file);
        settings::add_replicas(&mut advice);
        settings::add_sharing(&mut advice);
        advice.reasons.shrink_to_fit();
        advice.sharing.shrink_to_fit();

        advice
    }

    /// What can be said of any workload, even one that cannot be sized.
    fn without_advice(
        &self,
        recorded: &[&Run],
        runs: &[&Run],
        current_profile: &str,
        traits: Traits,
        options: &SizingOptions,
    ) -> Advice {
        let on_current = recorded
            .iter()
            .copied()
            .filter(|run| run.profile == current_profile && run.outcome != Outcome::Oom)
            .collect_vec();
        let may_be_waste = traits.kind != Kind::System;
        Advice {
            kind: traits.kind,
            facts: WorkloadFacts {
                leaves_gpu_unused: traits.leaves_gpu_unused && may_be_waste,
                idleness: idleness::of(&self.gpu, recorded).filter(|_| may_be_waste),
                shares_device: traits.shared_part.is_some() || current_profile == SHARD,
                takes_several_attempts: traits.takes_several_attempts,
                has_own_deadline: recorded.iter().any(|run| run.target_s.get().is_some()),
                ..WorkloadFacts::default()
            },
            firm: false,
            activity: savings::activity(&self.gpu, &preferring_own_activity(&on_current)),
            workload: runs
                .first()
                .map(|run| run.workload.clone())
                .unwrap_or_default(),
            gpu: self.gpu.name.clone(),
            current_profile: self
                .gpu
                .profile(current_profile)
                .map_or_else(|| current_profile.into(), |known| known.name.clone()),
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
            runs: recorded.len(),
            peak_memory_mib: on_current
                .iter()
                .filter_map(|run| run.memory_used_mib.get())
                .reduce(f64::max),

            follow_up: None,
            service: None,
            sharing: Vec::new(),
            request_style: request_style(runs, options),
        }
    }

    fn evidence_by_setting<'a>(
        &'a self,
        runs: &[&'a Run],
        current: ProfileId,
        traits: Traits,
    ) -> Vec<Evidence<'a>> {
        let ooms = runs
            .iter()
            .copied()
            .filter(|run| run.outcome == Outcome::Oom)
            .collect_vec();
        let of = |(setting, runs): (Setting, Vec<&'a Run>)| {
            Evidence::of_setting(&self.gpu, &runs, setting, current)
                .with_related_ooms(&ooms)
                .with_traits(traits)
        };
        by_setting(runs).into_iter().map(of).collect()
    }

    fn cannot_size(&self, assessment: &Assessment) -> Option<Reason> {
        if !self.gpu.has_mig() {
            let message = format!(
                "{} has no MIG, or is not in the catalog (see --catalog)",
                self.gpu.name
            );
            Some(Reason::new(Code::NoMig, message))
        } else if assessment
            .evidence
            .all()
            .all(|run| run.outcome == Outcome::Failed)
        {
            Some(Reason::new(
                Code::NoUsableRun,
                "every run failed, and a crash says nothing of speed",
            ))
        } else if assessment.options.work.is_some() && !assessment.speed.per_work {
            Some(Reason::new(
                Code::WorkUnknown,
                "--work needs runs that have `work` and a duration, or a throughput",
            ))
        } else {
            None
        }
    }

    fn advise(
        &self,
        assessment: &Assessment,
        choice: Choice,
        from_file: Option<&Target>,
        blank: Advice,
    ) -> Advice {
        let (evidence, advised) = (assessment.evidence, choice.advised());
        let name = |profile: ProfileId| self.gpu[profile].name.clone();
        let mut advice = Advice {
            verdict: choice.verdict,
            profile: choice.profile.map(name),
            next_trial: assessment.next_trial(choice).map(name),
            metric: assessment.metric(),
            candidates: assessment
                .profiles()
                .map(|profile| assessment.candidate(profile))
                .collect(),
            targets: assessment.targets.limits.clone(),
            reference_profile: Some(self.gpu[evidence.reference].name.clone()),
            cheapest_profile: advised
                .and_then(|advised| assessment.cheaper_than(advised))
                .map(name),
            setting: Some(evidence.setting),
            peak_memory_mib: assessment.memory.peak_mib,

            firm: assessment.is_firm(choice),
            follow_up: self.follow_up(assessment, from_file).map(Box::new),
            facts: WorkloadFacts {
                has_unchecked_target: !assessment.targets.unmeasurable.is_empty(),
                is_llm_server: assessment.llm.is_some(),
                seconds_of_work: assessment.seconds_of_work(),
                ..blank.facts
            },
            ..blank
        };
        advice.reasons = assessment.reasons(&advice, choice);
        advice
    }

    /// On the advised profile or, where there is no MIG, on the whole GPU.
    fn ways_to_share(
        &self,
        all: &[Assessment],
        assessed: &Assessment,
        advice: &Advice,
    ) -> Vec<SharingAdvice> {
        let profile = match &advice.profile {
            _ if !self.gpu.has_mig() => Some(assessed.evidence.current),
            Some(advised) if advice.verdict != Verdict::NoFit => self.gpu.id(advised),
            _ => None,
        };
        let Some(profile) = profile else {
            return Vec::new();
        };
        let sharer = Sharer {
            all,
            current: assessed,
            profile,
        };
        [Sharing::Mps, Sharing::TimeSlicing]
            .into_iter()
            .filter_map(|sharing| sharer.advice(sharing))
            .collect()
    }

    /// Replays the advice from the runs before the workload came to its current size.
    fn follow_up(&self, now: &Assessment, from_file: Option<&Target>) -> Option<FollowUp> {
        let (evidence, current) = (now.evidence, now.evidence.current);
        let here = evidence.runs[evidence.current_size()]
            .iter()
            .filter(|run| !run.is_trial());
        let arrived = here.map(|run| run.started_at).min()??;
        let (before, since): (Vec<_>, Vec<_>) = evidence
            .all()
            .partition(|run| run.started_at < Some(arrived));
        let stayed = since
            .iter()
            .all(|run| run.is_trial() || run.profile == self.gpu[current].name);
        let past = Evidence::gather(&self.gpu, &before)
            .ok()?
            .with_traits(evidence.traits);
        if !stayed || past.current == current {
            return None;
        }
        let (then, metric) = (
            Assessment::new(&past, &self.curves, from_file, now.options),
            now.metric(),
        );
        let (predicted, actual) = (
            then.estimate(metric, current)?,
            now.measured(metric, current)?,
        );
        Some(FollowUp {
            moved_from: self.gpu[past.current].name.to_string(),
            was_advised: then.choose().profile == Some(current),
            metric,
            predicted: metric.of_log(predicted.median),
            bound: metric.of_log(predicted.bound),
            actual: metric.of_log(actual.median),
            within_bound: actual.median <= predicted.bound,
        })
    }
}

fn request_style(runs: &[&Run], options: &SizingOptions) -> RequestStyle {
    let mut in_use = deployed(runs);
    let scheduler = prevailing(&in_use, |run| run.scheduler.as_deref())
        .flatten()
        .and_then(Scheduler::named);
    in_use.retain(|run| !run.spans_gpus());
    RequestStyle {
        scheduler,
        count: prevailing(&in_use, Run::devices).unwrap_or(1),
        names_model: options.is_mixed_fleet,
    }
}

fn sizable(kind: Kind) -> Result<(), Reason> {
    match kind {
        Kind::Distributed => Err(Reason::new(
            Code::SeveralGpus,
            "its pods work together, and MIG instances cannot",
        )),
        Kind::System => Err(Reason::new(
            Code::SystemPod,
            "it is a scheduler's or a driver's own pod, and holds the GPU for others",
        )),
        _ => Ok(()),
    }
}

/// Whether it has both a throughput and a latency, as a service's benchmark does.
fn is_benchmarked(assessment: &Assessment) -> bool {
    assessment.speed.of(Metric::Throughput).is_some()
        && assessment.speed.of(Metric::LatencyMs).is_some()
}
