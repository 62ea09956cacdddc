//! Takes one workload through the steps, and puts its advice together. It holds no rule of its own: the rules are in the
//! steps' folders.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    Prior, SizingOptions,
    advice::{Advice, Service, SharingAdvice, Surplus, WorkloadFacts},
    assessment::{
        Assessment, candidate,
        choice::{self, ChosenProfile},
        firmness, savings, serving,
        sharing::SharedProfile,
        targets::target_of_latest_job,
    },
    by_setting,
    evidence::{
        Evidence,
        current::{current_setting, current_use, deployed, key_of_latest_run},
        load::preferring_own_activity,
    },
    follow_up,
    forecast::curve::Curves,
    open_questions,
    reasons::{self, WorkloadReasons},
    workload::{PreparedWorkload, WorkloadTraits, idleness},
};
use crate::{
    hardware::{FULL, Gpu, ProfileId, SHARD},
    model::{
        Kind, Outcome, Reason, Run, Setting, Sharing, Target,
        codes::{Metric, Verdict},
    },
    schedulers::{Scheduler, requests::RequestStyle},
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

    /// Sizes one workload from its `recorded` runs on this GPU model. `from_file` is its entry in the targets file, if
    /// it has one. A workload that cannot be sized, such as one without runs, gets the verdict `Unsizable` and a
    /// reason.
    pub fn recommend(
        &self,
        recorded: &[&Run],
        from_file: Option<&Target>,
        options: &SizingOptions,
    ) -> Advice {
        let workload = PreparedWorkload::new(&self.gpu, recorded, from_file);
        let runs = &workload.runs();
        let traits = workload.traits;
        let held = current_use(&self.gpu, runs);
        let current_profile = held.map_or(FULL, |held| held.profile);
        let mut advice = self.unsized_advice(recorded, runs, current_profile, traits, options);

        let (setting, current) = match current_setting(&self.gpu, runs, held) {
            Ok(in_use) => in_use,
            Err(reason) => return with_unsizable_reason(advice, reason),
        };
        if let Some(reason) = unsizable_kind(traits.kind) {
            return with_unsizable_reason(advice, reason);
        }
        let evidence = self.evidence_by_setting(runs, current, traits);
        let all = evidence
            .iter()
            .map(|evidence| Assessment::new(evidence, &self.curves, from_file, options))
            .collect_vec();

        // A service with a rate is advised the setting of its cheapest replicas, and any other workload its own.
        let rate = from_file.and_then(|target| target.rate);
        let service = service_of(&all, rate);
        let replicas = service.as_ref().and_then(Service::cheapest);
        let Some(assessed) = at_setting(&all, replicas.map_or(setting, |option| option.setting))
        else {
            return advice;
        };
        let profile_of_replicas = replicas.and_then(|option| self.gpu.id(&option.profile));
        advice = match self.choose(assessed, rate, profile_of_replicas) {
            Ok(chosen) => self.sized_advice(assessed, chosen, from_file, advice),
            Err(reason) => with_unsizable_reason(advice, reason),
        };

        let is_llm_server = recorded.iter().any(|run| run.llm.is_some());
        if rate.is_none() && !traits.leaves_gpu_unused && !is_llm_server {
            advice.sharing = self.ways_to_share(&all, assessed, &advice);
        }
        if let Some(service) = service {
            self.add_service(&mut advice, service, is_llm_server);
        }
        // The site's track record must not depend on the bounds that it widens, so the setting in use stands for all.
        advice.facts.overshoot =
            at_setting(&all, setting).and_then(|in_use| in_use.speed.overshoot);
        advice.facts.open_question =
            open_questions::find(self, assessed, &advice, recorded, from_file);
        advice
    }

    /// Returns advice with the verdict `Unsizable`, holding only the facts that need no sizing. The profile, the
    /// candidates, the targets and the like are left empty, to be filled if the workload is then sized. `runs` are the
    /// `recorded` runs as prepared for sizing.
    fn unsized_advice(
        &self,
        recorded: &[&Run],
        runs: &[&Run],
        current_profile: &str,
        traits: WorkloadTraits,
        options: &SizingOptions,
    ) -> Advice {
        let on_current = recorded
            .iter()
            .copied()
            .filter(|run| run.profile == current_profile && run.outcome != Outcome::Oom)
            .collect_vec();
        let facts = WorkloadFacts {
            shares_device: traits.shared_part.is_some() || current_profile == SHARD,
            takes_several_attempts: traits.takes_several_attempts,
            ..idleness::facts(&self.gpu, recorded, current_profile, &traits)
        };
        let mut reasons = WorkloadReasons::default();
        if facts.leaves_gpu_unused {
            reasons.leading.push(Reason::GpuUnused);
        }
        Advice {
            workload: runs
                .first()
                .map(|run| run.workload.clone())
                .unwrap_or_default(),
            gpu: self.gpu.name.clone(),
            current_profile: match self.gpu.profile(current_profile) {
                Some(known) => known.name.clone(),
                None => current_profile.into(),
            },
            kind: traits.kind,
            facts,
            reasons,
            firm: false,
            activity: savings::activity(&self.gpu, &preferring_own_activity(&on_current)),
            verdict: Verdict::Unsizable,
            profile: None,
            next_trial: None,
            metric: Metric::Slowdown,
            candidates: Vec::new(),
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

    /// Groups the runs by setting (batch size and sharing), and returns the evidence for each. Each also gets the runs
    /// that ran out of memory at a lighter setting.
    fn evidence_by_setting<'a>(
        &'a self,
        runs: &[&'a Run],
        current: ProfileId,
        traits: WorkloadTraits,
    ) -> Vec<Evidence<'a>> {
        let ooms = runs
            .iter()
            .copied()
            .filter(|run| run.outcome == Outcome::Oom)
            .collect_vec();
        let evidence_of = |(setting, runs): (Setting, Vec<&'a Run>)| {
            Evidence::of_setting(&self.gpu, &runs, setting, current)
                .with_related_ooms(&ooms)
                .with_traits(traits)
        };
        by_setting(runs).into_iter().map(evidence_of).collect()
    }

    /// Returns the profile to advise, or why the workload cannot be sized. A service with a `rate` to serve gets
    /// `profile_of_replicas`, the profile that serves the rate most cheaply, and the verdict `NoFit` if there is none.
    fn choose(
        &self,
        assessment: &Assessment,
        rate: Option<f64>,
        profile_of_replicas: Option<ProfileId>,
    ) -> Result<ChosenProfile, Reason> {
        if let Some(profile) = profile_of_replicas {
            return Ok(ChosenProfile {
                verdict: assessment.verdict(profile),
                profile: Some(profile),
            });
        }
        if !self.gpu.has_mig() {
            return Err(Reason::NoMig);
        }
        if assessment
            .evidence
            .all()
            .all(|run| run.outcome == Outcome::Failed)
        {
            return Err(Reason::EveryRunFailed);
        }
        if assessment.options.work.is_some() && !assessment.speed.per_work {
            return Err(Reason::WorkUnknown);
        }
        if rate.is_some() {
            return Ok(ChosenProfile {
                verdict: Verdict::NoFit,
                profile: None,
            });
        }
        Ok(choice::choose(assessment))
    }

    /// Returns the advice for a workload that was sized: the verdict and profile that were `chosen`, a candidate for
    /// every profile, and the reasons. The facts that need no sizing are taken from `before_sizing`. `from_file` is the
    /// workload's entry in the targets file, if it has one.
    fn sized_advice(
        &self,
        assessment: &Assessment,
        chosen: ChosenProfile,
        from_file: Option<&Target>,
        before_sizing: Advice,
    ) -> Advice {
        let evidence = assessment.evidence;
        let name = |profile: ProfileId| self.gpu[profile].name.clone();
        let cheapest = chosen
            .advised()
            .and_then(|advised| choice::cheaper_than(assessment, advised));
        let not_firm = firmness::reason_not_firm(assessment, chosen);
        Advice {
            verdict: chosen.verdict,
            profile: chosen.profile.map(name),
            next_trial: choice::next_trial(assessment, chosen).map(name),
            metric: assessment.metric(),
            candidates: assessment
                .profiles()
                .map(|profile| candidate::of(assessment, profile))
                .collect(),
            targets: assessment.targets.limits.clone(),
            reference_profile: Some(self.gpu[evidence.reference].name.clone()),
            cheapest_profile: cheapest.map(name),
            setting: Some(evidence.setting),
            peak_memory_mib: assessment.memory.peak_mib,
            firm: not_firm.is_none(),
            follow_up: follow_up::of(assessment, &self.curves, from_file).map(Box::new),
            facts: WorkloadFacts {
                has_unchecked_target: !assessment.targets.unmeasurable.is_empty(),
                is_llm_server: assessment.llm.is_some(),
                has_own_deadline: target_of_latest_job(evidence).is_some(),
                is_firm_on_untried_sizes: firmness::reason_to_doubt_untried_sizes(assessment)
                    .is_none(),
                seconds_of_work: savings::seconds_of_work(assessment),
                ..before_sizing.facts
            },
            reasons: WorkloadReasons::of(assessment, before_sizing.reasons.leading, not_firm),
            ..before_sizing
        }
    }

    /// Returns how many copies of the workload could share one instance, under MPS and by time-slicing. The instance is
    /// the advised profile or, on a GPU without MIG, the current one. Empty if no profile qualifies, or no copies can
    /// share.
    fn ways_to_share(
        &self,
        all: &[Assessment],
        assessed: &Assessment,
        advice: &Advice,
    ) -> Vec<SharingAdvice> {
        let profile = if !self.gpu.has_mig() {
            Some(assessed.evidence.current)
        } else if advice.verdict == Verdict::NoFit {
            None
        } else {
            advice
                .profile
                .as_deref()
                .and_then(|advised| self.gpu.id(advised))
        };
        let Some(profile) = profile else {
            return Vec::new();
        };
        let shared = SharedProfile {
            all,
            current: assessed,
            profile,
        };
        let mut ways = [Sharing::Mps, Sharing::TimeSlicing]
            .into_iter()
            .filter_map(|sharing| shared.advice(sharing))
            .collect_vec();
        ways.shrink_to_fit();
        ways
    }

    /// Attaches the `service` to the advice, with a Triton configuration if the advised setting has a batch size and
    /// the workload is no LLM server. If the service has a rate to serve, its count of replicas becomes the first
    /// reason, and the savings of single instances are cleared.
    fn add_service(&self, advice: &mut Advice, mut service: Service, is_llm_server: bool) {
        if !is_llm_server {
            service.triton_config = advice.setting.and_then(serving::triton_config);
        }
        // A service with a rate is sized by the sum of its replicas, so all that compares one instance with another goes.
        if service.rate.is_some() {
            let surplus = &mut advice.facts.surplus;
            surplus.take_if(|surplus| matches!(surplus, Surplus::Replicas(_)));
            let replicas = reasons::replicas(&self.gpu, &service).unwrap_or(Reason::NoSettingFits);
            advice.reasons.leading.insert(0, replicas);
            advice.cheapest_profile = None;
            for candidate in &mut advice.candidates {
                candidate.part_savable = None.into();
            }
        }
        advice.service = Some(Box::new(service));
    }
}

/// Adds the reason why the workload cannot be sized to advice whose verdict is still `Unsizable`.
fn with_unsizable_reason(mut advice: Advice, reason: Reason) -> Advice {
    advice.reasons.leading.push(reason);
    advice
}

/// Returns why a workload of this kind is never sized. None for a kind that can be.
fn unsizable_kind(kind: Kind) -> Option<Reason> {
    match kind {
        Kind::Distributed => Some(Reason::PodsWorkTogether),
        Kind::System => Some(Reason::SystemPod),
        Kind::Batch | Kind::Session | Kind::Service => None,
    }
}

/// Returns the assessment of this setting. None if the workload has no runs at it.
fn at_setting<'all, 'a>(
    all: &'all [Assessment<'a>],
    setting: Setting,
) -> Option<&'all Assessment<'a>> {
    all.iter()
        .find(|assessment| assessment.evidence.setting == setting)
}

/// Returns the best measured setting on each profile for serving the workload. None unless it has a `rate` of requests
/// to serve, or some setting has both a throughput and a latency.
fn service_of(all: &[Assessment], rate: Option<f64>) -> Option<Service> {
    if rate.is_none() && !all.iter().any(is_benchmarked) {
        return None;
    }
    Some(serving::service(all, rate))
}

/// Whether a setting has both a throughput and a latency, as a service's benchmark does.
fn is_benchmarked(assessment: &Assessment) -> bool {
    assessment.speed.of(Metric::Throughput).is_some()
        && assessment.speed.of(Metric::LatencyMs).is_some()
}

/// Returns how to write a request for the workload: for the scheduler of its latest deployed run, and with as many
/// devices as the latest such run that was on one GPU. The scheduler is None if it is unknown, and the count is 1
/// without such a run.
fn request_style(runs: &[&Run], options: &SizingOptions) -> RequestStyle {
    let mut in_use = deployed(runs);
    let scheduler = key_of_latest_run(&in_use, |run| run.scheduler.as_deref())
        .flatten()
        .and_then(Scheduler::named);
    in_use.retain(|run| !run.spans_gpus());
    RequestStyle {
        scheduler,
        count: key_of_latest_run(&in_use, Run::devices).unwrap_or(1),
        names_model: options.is_mixed_fleet,
    }
}
