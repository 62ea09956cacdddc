//! What a workload needs, whatever the site offers. It holds facts and no sentences.

use arcstr::ArcStr;
use serde::Serialize;

use super::reasons::WorkloadReasons;
use crate::{
    hardware::ProfileId,
    model::{
        Kind, Reason, Setting, Sharing,
        codes::{Basis, Memory, Metric, Origin, Verdict},
        limit::Limit,
        request::Request,
        run::Reading,
    },
    schedulers::requests::{self, RequestStyle},
};

/// The advice for one workload on one GPU model.
#[derive(Debug, Clone)]
pub(crate) struct Advice {
    pub workload: ArcStr,
    pub gpu: ArcStr,
    pub current_profile: ArcStr,
    pub kind: Kind,
    pub verdict: Verdict,
    /// False for advice that rests on so little that it is only something to try.
    pub firm: bool,
    /// The smallest profile that will do or, for [`Verdict::NoFit`], the closest.
    pub profile: Option<ArcStr>,
    /// The profile on which one more run would teach the most.
    pub next_trial: Option<ArcStr>,
    /// The unit of the candidates' estimates.
    pub metric: Metric,
    /// Smallest first.
    pub candidates: Vec<Candidate>,
    pub facts: WorkloadFacts,
    /// For people. Rules read `facts` instead.
    pub reasons: WorkloadReasons,
    pub targets: Vec<Limit>,
    pub confidence: f64,
    /// The profile that slowdown is measured against.
    pub reference_profile: Option<ArcStr>,
    /// The qualifying profile that costs least GPU time, where that is not `profile`.
    pub cheapest_profile: Option<ArcStr>,
    pub setting: Option<Setting>,
    pub runs: usize,
    pub peak_memory_mib: Option<f64>,
    /// How busy the workload keeps its current profile over all its hours: SM activity, else engine activity.
    pub activity: Option<f64>,
    pub follow_up: Option<Box<FollowUp>>,
    pub service: Option<Box<Service>>,
    pub sharing: Vec<SharingAdvice>,
    pub request_style: RequestStyle,
}

/// What a decision must know of a workload, besides the profiles that will do.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct WorkloadFacts {
    pub leaves_gpu_unused: bool,
    pub idleness: Option<Idleness>,
    pub surplus: Option<Surplus>,
    /// Only for a workload that keeps its size because something is not known.
    pub open_question: Option<OpenQuestion>,
    pub shares_device: bool,
    pub takes_several_attempts: bool,
    /// Whether one of the workload's targets is on a metric that no run measured.
    pub has_unchecked_target: bool,
    /// Whether the latest job gave itself a target, even if a question's target outranks that.
    pub has_own_deadline: bool,
    /// Whether advice would be firm even for a size on which no job has completed.
    pub is_firm_on_untried_sizes: bool,
    pub is_llm_server: bool,
    /// For the site's track record, if the workload has run on both a whole GPU and a slice.
    pub overshoot: Option<f64>,
    /// With `--work`: how long one run of that size takes on the current profile.
    pub seconds_of_work: Option<f64>,
}

/// A workload's gaps: stretches of four hours or more in which a run held its GPUs idle.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Idleness {
    /// The runs that idled for that long, but whose source did not count their gaps.
    pub runs: usize,
    /// How many of those runs did any work.
    pub runs_that_worked: usize,
    /// The gaps that were counted, and how many of them ended in more work.
    pub gaps: u32,
    pub wakes: u32,
    /// The part of the gaps' time in which the whole workload was idle. It is below 1 only for a service whose
    /// other replicas may have gone on working.
    pub part_in_common: f64,
}

/// What a workload holds and does not need, apart from a larger profile.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Surplus {
    Gpus(UnusedGpus),
    Replicas(SpareReplicas),
}

/// A workload whose jobs use only some of the GPUs, or instances, that they hold.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct UnusedGpus {
    /// The most that any recent job used.
    pub needed: u32,
    /// Whether the owner has since asked for no more than that, so that nothing is left to do.
    pub is_mended: bool,
    /// What the latest job with unused ones held. The next two fields are about that job too.
    pub held: u32,
    pub spans_nodes: bool,
    pub peak_on_unused_mib: Option<f64>,
    /// Whether the workload asks for too many as a rule, and not just in an odd job.
    pub is_usual_request: bool,
}

/// A service that has more replicas than its peak needs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct SpareReplicas {
    pub needed: u32,
    pub running: u32,
    /// The load at the peak, in fully busy replicas.
    pub peak_load: f64,
    /// The part of the service's hours that the other replicas held.
    pub spare_part: f64,
}

/// A smaller profile that may do, once a missing reading or name is supplied.
#[derive(Debug, Clone, Copy)]
pub(crate) struct OpenQuestion {
    /// What is missing.
    pub reason: Reason,
    pub profile: ProfileId,
    /// The part of the workload's GPU time that the profile would free.
    pub part_savable: f64,
}

/// One profile, as it would serve a workload. [`crate::Candidate`] says what its figures mean.
///
/// A large site has a million of these, so an unknown figure is a [`Reading`], and the rare parts are boxed.
#[derive(Debug, Clone)]
pub(crate) struct Candidate {
    pub profile: ArcStr,
    pub estimate: f64,
    pub bound: f64,
    pub bound_for_target: f64,
    pub basis: Basis,
    pub memory: Memory,
    pub meets_target: bool,
    pub qualifies: bool,
    /// Whether the profile passes every test but that of speed.
    pub passes_gates: bool,
    pub has_completed_a_job: bool,
    pub likely_meets_target: bool,
    pub share: f64,
    pub usable_memory_mib: Reading,
    pub slowdown: f64,
    pub slowdown_bound: f64,
    /// Why the profile will do, or what speaks against it most.
    pub reason: Reason,
    /// The part of the workload's GPU time that moving here would free. Negative where it costs more.
    pub part_savable: Reading,
    pub is_a_hopeful_trial: bool,
    /// The least time limit under which a job may be sent there. It allows for busy neighbours.
    pub seconds_needed: Reading,
    pub open_ended: Option<Box<OpenEnded>>,
}

/// What only a session or a service has on a profile.
#[derive(Debug, Clone)]
pub(crate) struct OpenEnded {
    pub burst_slowdown: Option<f64>,
    pub llm: Option<LlmOnProfile>,
    /// What to start an LLM server with.
    pub engine_flags: Option<Request>,
}

impl Candidate {
    /// Returns how many times as long a session's or a service's bursts of work take on this profile. None for a
    /// workload that has no estimate of bursts, such as a batch job.
    pub fn burst_slowdown(&self) -> Option<f64> {
        self.open_ended.as_ref()?.burst_slowdown
    }

    /// Returns the cache and the token times that an LLM server would have on this profile. None for any other
    /// workload.
    pub fn llm(&self) -> Option<&LlmOnProfile> {
        self.open_ended.as_ref()?.llm.as_ref()
    }

    /// Returns the flags to start vLLM or SGLang with on this profile. None if the workload is neither, or no flag
    /// needs setting.
    pub fn engine_flags(&self) -> Option<&Request> {
        self.open_ended.as_ref()?.engine_flags.as_ref()
    }
}

/// An LLM server on one profile. Only the figures of its current profile are measured.
#[derive(Debug, Clone, Copy, Default, Serialize, utoipa::ToSchema)]
pub(crate) struct LlmOnProfile {
    /// The tokens that the server's cache would hold.
    pub cache_tokens: Option<f64>,
    /// The server's peak use of its cache, grown by the slowdown and the headroom.
    pub load_tokens: Option<f64>,
    /// The longest request that the server allows.
    pub longest_tokens: Option<f64>,
    /// The expected time to the first token.
    pub first_token_ms: Option<f64>,
    /// The pessimistic time to the first token.
    pub first_token_bound_ms: Option<f64>,
    /// The expected time between tokens.
    pub between_tokens_ms: Option<f64>,
    /// The pessimistic time between tokens.
    pub between_tokens_bound_ms: Option<f64>,
}

impl LlmOnProfile {
    /// Returns the tokens that the cache must hold: the larger of the load and the longest request. If only one is
    /// known it is taken, and if neither is, the result is None.
    pub(crate) fn needed_tokens(&self) -> Option<f64> {
        self.load_tokens
            .into_iter()
            .chain(self.longest_tokens)
            .reduce(f64::max)
    }
}

/// What was predicted for the current profile before the workload moved to it, and what happened.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct FollowUp {
    /// The profile that the workload had before.
    pub moved_from: String,
    /// Whether the current profile is the one that was advised then.
    pub was_advised: bool,
    /// The unit of the figures.
    pub metric: Metric,
    /// The figure that was expected.
    pub predicted: f64,
    /// The pessimistic figure that was predicted.
    pub bound: f64,
    /// The figure that was measured.
    pub actual: f64,
    /// Whether the measured figure stayed within the bound.
    pub within_bound: bool,
}

/// The ways to serve a workload that has a throughput and a latency.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Service {
    /// Requests per second that the target asks of all replicas.
    pub rate: Option<f64>,
    /// For each profile, the measured setting with the most throughput within the target.
    pub options: Vec<ServiceOption>,
    /// For the advised option.
    pub triton_config: Option<String>,
}

impl Service {
    /// Returns the option whose replicas take the fewest GPUs in all. None if the service has no rate to serve, or no
    /// option meets the target. A plan can do better by mixing profiles.
    pub(crate) fn cheapest(&self) -> Option<&ServiceOption> {
        self.options
            .iter()
            .filter_map(|option| Some((option, option.gpus?)))
            .min_by(|(_, a), (_, b)| a.total_cmp(b))
            .map(|(option, _)| option)
    }
}

/// One profile at one measured setting.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct ServiceOption {
    /// The profile's name.
    pub profile: String,
    #[serde(flatten)]
    pub setting: Setting,
    /// Of one instance, with all its clients.
    pub throughput: f64,
    /// The pessimistic throughput of one instance.
    pub throughput_bound: f64,
    /// The latency at this setting.
    pub latency_ms: Option<f64>,
    /// How many such instances one GPU holds.
    pub instances_per_gpu: u32,
    /// The throughput of all the instances of one GPU.
    pub throughput_per_gpu: f64,
    /// The instances that the rate needs. Null without a rate.
    pub replicas: Option<u64>,
    /// The share of a GPU of those instances together.
    pub gpus: Option<f64>,
}

/// How many copies could share one instance within the target and the memory.
#[derive(Debug, Clone)]
pub(crate) struct SharingAdvice {
    pub sharing: Sharing,
    pub profile: ArcStr,
    pub copies: u32,
    /// False for a cautious estimate.
    pub measured: bool,
    /// Whether `allow_sharing` opted in to it.
    pub allowed: bool,
    /// Each copy's part of the instance's memory.
    pub memory_limit_mib: Reading,
    /// Whether any GPU of the fleet may have MIG.
    pub may_have_mig: bool,
}

impl SharingAdvice {
    /// Returns the configuration snippets that let the copies share one instance: for MPS a memory limit for each copy,
    /// and the settings of Kubernetes's device plugin. An unknown memory limit is written as the placeholder `<size>`.
    /// The plugin's settings are left out for MPS if the fleet may have MIG, since the plugin cannot do both.
    pub fn requests(&self) -> Vec<Request> {
        requests::for_sharing(
            &self.profile,
            self.sharing,
            self.copies,
            self.memory_limit_mib.get(),
            self.may_have_mig,
        )
    }
}

impl Advice {
    /// Returns the candidate with this profile name. None if the profile was not assessed, as for a workload that
    /// cannot be sized.
    pub(crate) fn candidate(&self, profile: &str) -> Option<&Candidate> {
        self.candidates
            .iter()
            .find(|candidate| candidate.profile == profile)
    }

    /// Returns the candidate for the advised profile, which is only the closest one if the verdict is `NoFit`. None if
    /// the advice names no profile.
    pub(crate) fn advised(&self) -> Option<&Candidate> {
        self.candidate(self.profile.as_deref()?)
    }

    /// Returns the candidate for the profile that the workload uses now. None if the workload could not be sized.
    pub(crate) fn current(&self) -> Option<&Candidate> {
        self.candidate(&self.current_profile)
    }

    /// Returns each candidate with the cache and the token times that an LLM server would have there. Empty for any
    /// other workload.
    pub(crate) fn as_llm_server(&self) -> Vec<(&Candidate, &LlmOnProfile)> {
        self.candidates
            .iter()
            .filter_map(|slice| Some((slice, slice.llm()?)))
            .collect()
    }

    /// Whether the workload is a service that must serve a given rate of requests. Such a service is sized by the sum
    /// of its replicas, and not job by job.
    pub(crate) fn has_rate(&self) -> bool {
        self.service
            .as_ref()
            .is_some_and(|service| service.rate.is_some())
    }

    /// Whether the workload's jobs usually hold several devices, although it was sized by the only one that they use.
    /// Such a job cannot go to a slice until its owner asks for one device.
    pub(crate) fn must_ask_for_fewer_gpus_first(&self) -> bool {
        matches!(self.facts.surplus, Some(Surplus::Gpus(unused)) if unused.is_usual_request && unused.needed == 1)
    }

    /// Whether the workload has "vllm" in its name, or has the readings of an LLM server of any engine.
    pub(crate) fn may_be_vllm(&self) -> bool {
        is_named_like_vllm(&self.workload) || self.facts.is_llm_server
    }

    /// Whether the workload was sized for the target that its latest job gave itself.
    pub(crate) fn has_jobs_own_target(&self) -> bool {
        self.targets.iter().any(|limit| limit.origin == Origin::Job)
    }

    /// Whether a job is sure to work on `slice`, however long it takes there.
    pub(crate) fn is_sure_to_work_on(&self, slice: &Candidate) -> bool {
        slice.passes_gates && (slice.has_completed_a_job || self.facts.is_firm_on_untried_sizes)
    }

    /// Whether the workload may miss a target or be killed on its current profile.
    pub(crate) fn is_at_risk(&self) -> bool {
        matches!(self.verdict, Verdict::Grow | Verdict::NoFit)
    }

    /// Whether a slower device would make the workload's runs no longer: it is a session or a service, or never uses
    /// its GPU.
    pub(crate) fn has_fixed_length(&self) -> bool {
        self.kind.is_open_ended() || self.facts.leaves_gpu_unused
    }

    /// Returns how many times as long a job takes on `slice` as on a whole GPU, which is the last candidate. A policy
    /// needs this even for a workload that has never had a whole GPU. Without candidates, the slice's own slowdown is
    /// returned.
    pub(crate) fn slowdown_against_whole(&self, slice: &Candidate) -> f64 {
        slice.slowdown / self.candidates.last().map_or(1.0, |whole| whole.slowdown)
    }

    /// Returns a job's GPU time on `slice`, as a fraction of its GPU time on a whole GPU. A session or a service lasts
    /// as long on either, so only the slice's share counts for it.
    pub(crate) fn cost_against_whole(&self, slice: &Candidate) -> f64 {
        if self.kind.is_open_ended() {
            slice.share
        } else {
            slice.share * self.slowdown_against_whole(slice)
        }
    }

    /// Returns the target that `slice` misses by most, or comes closest to missing. Returns the first target in a tie
    /// or without a slice, and None if there are no targets.
    pub(crate) fn deciding_target(&self, slice: Option<&Candidate>) -> Option<&Limit> {
        let Some(slice) = slice else {
            return self.targets.first();
        };
        self.targets
            .iter()
            .rev()
            .max_by(|a, b| self.excess(a, slice).total_cmp(&self.excess(b, slice)))
    }

    /// Whether `slice` is known to have enough memory, and meets every limit other than the scheduler's time limit. A
    /// limit on a metric for which the candidate has no figure counts as met.
    pub(crate) fn meets_all_but_time_limit(&self, slice: &Candidate) -> bool {
        let mut others = self
            .targets
            .iter()
            .filter(|limit| limit.origin != Origin::TimeLimit);
        slice.memory == Memory::Fits && others.all(|limit| self.excess(limit, slice) <= 1.0)
    }

    /// Returns the factor by which the bound on `slice` is over a limit, so that 1 or less meets the limit. Returns 0
    /// if the candidate has no figure in the limit's metric.
    fn excess(&self, limit: &Limit, slice: &Candidate) -> f64 {
        match self.forecast(limit.metric, slice) {
            Some(forecast) => limit.excess(forecast.bound),
            None => 0.0,
        }
    }

    /// Returns the figures of `slice` in one metric. None if the candidate has none in that metric.
    pub(crate) fn forecast(&self, metric: Metric, slice: &Candidate) -> Option<SizeForecast> {
        let (estimate, bound) = if metric == Metric::Slowdown {
            (slice.slowdown, slice.slowdown_bound)
        } else if metric == Metric::BurstSlowdown {
            (slice.burst_slowdown()?, slice.burst_slowdown()?)
        } else if metric == self.metric {
            (slice.estimate, slice.bound_for_target)
        } else {
            return None;
        };
        Some(SizeForecast { estimate, bound })
    }
}

/// What is expected of one size in one metric, and the bound that a target in that metric is held against.
pub(crate) struct SizeForecast {
    pub estimate: f64,
    pub bound: f64,
}

pub(super) fn is_named_like_vllm(workload: &str) -> bool {
    workload.to_lowercase().contains("vllm")
}
