//! The words for every Reason, written once for text, JSON and HTML. It does not choose which reasons are shown.

use itertools::Itertools;

use crate::{
    decision::SizedWorkload,
    hardware::ProfileId,
    model::{
        Reason, Sharing, Site,
        codes::{Basis, Metric, Origin, Verdict},
        display::{
            sentence, show_count, show_duration, show_gpu_time, show_memory, show_number,
            show_percent,
        },
        limit::Limit,
        reason::{CountersUsed, SpeedCheck},
    },
    tuning::{advice::SharingAdvice, assessment::engine_flags::length_flag},
};

/// JAX takes 75% of a device's memory, and TensorFlow nearly all.
const MOST_OF_JAX: f64 = 0.85;

/// A bound is shown from this factor over its limit.
const CLEARLY_OVER: f64 = 1.03;

/// Whom a text is for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Audience {
    /// Somebody who can change a job, and nothing else.
    Owner,
    /// Somebody who runs migtune and the cluster, and passes advice on to owners.
    Operator,
}

/// A reason in words. Each part is a clause, with no capital and no full stop.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Wording {
    pub fact: String,
    pub owner_fix: Option<String>,
    pub operator_fix: Option<String>,
}

pub(super) fn fact(fact: impl Into<String>) -> Wording {
    Wording {
        fact: fact.into(),
        owner_fix: None,
        operator_fix: None,
    }
}

impl Wording {
    pub(super) fn owner_can(mut self, fix: impl Into<String>) -> Self {
        self.owner_fix = Some(fix.into());
        self
    }

    pub(super) fn operator_can(mut self, fix: impl Into<String>) -> Self {
        self.operator_fix = Some(fix.into());
        self
    }

    fn fixes(&self, audience: Audience) -> Vec<&str> {
        let mut fixes = Vec::from_iter(self.owner_fix.as_deref());
        if audience == Audience::Operator {
            fixes.extend(self.operator_fix.as_deref());
        }
        fixes
    }

    /// The fact and every fix, in one line.
    pub fn message(&self) -> String {
        [self.fact.as_str()]
            .into_iter()
            .chain(self.fixes(Audience::Operator))
            .join("; ")
    }

    /// The fact, and then each fix that the audience can make, as sentences.
    pub fn sentences(&self, audience: Audience) -> String {
        [self.fact.as_str()]
            .into_iter()
            .chain(self.fixes(audience))
            .map(sentence)
            .join(" ")
    }
}

/// Words a reason of one workload. "It" is that workload in every clause.
pub(crate) fn word(reason: Reason, sized: &SizedWorkload, site: &Site) -> Wording {
    let advice = &sized.advice;
    let model = &advice.gpu;
    let current = &advice.current_profile;
    let name = |profile: ProfileId| &sized.gpu[profile].name;
    let would_do =
        |profile: ProfileId, obstacle: &str| fact(would_do_but(sized, profile, obstacle));
    let count_runs = |runs: usize| show_count(runs, "run");
    let declare_memory = "if it does need that much, give its `memory` in the targets file";

    match reason {
        Reason::MeetsTarget { profile, speed } => fact(meets_target(sized, profile, speed)),
        Reason::Smallest { profile } => fact(format!("no profile is smaller than {}", name(profile))),
        Reason::TooSlow { profile, speed } => with_hint(too_slow(sized, profile, speed), sized, profile, speed),
        Reason::TooCloseToTarget { profile, speed } => with_hint(too_close(sized, profile, speed), sized, profile, speed),
        Reason::SpeedUnknown { profile, speed } => {
            let text = format!("its speed on {} is not known, and could miss {}", name(profile), the_limit(speed.limit));
            with_hint(text, sized, profile, speed)
        }
        Reason::Bursts { profile, slowdown } => fact(bursts(sized, profile, slowdown)),
        Reason::RunsTogether => {
            fact("its pods start and end together, so they may be one distributed job, which slices cannot run")
                .operator_can("if they are independent, give its `kind` in the targets file")
        }
        Reason::EveryRunTimedOut => fact("every run hit its time limit, so its length is not known"),
        Reason::LatestRunTimedOut => fact("its latest run hit the time limit, so it should not get less"),
        Reason::SomeRunsTimedOut { runs } => fact(format!("{} hit the time limit", count_runs(runs))),
        Reason::RunningLong { seconds } => fact(format!(
            "a run has gone on for {}, longer than those before it, so it should not get less",
            show_duration(seconds)
        )),
        Reason::FailsHere { worked_on, runs } => fact(format!(
            "it worked on {}, but has only failed on {current} ({})",
            name(worked_on),
            count_runs(runs)
        ))
        .owner_can("check whether it ran out of memory"),
        Reason::TargetUnmeasurable { limit } => fact(format!(
            "no run has a {}, so {} cannot be checked",
            limit.metric.name(),
            the_limit(limit)
        )),

        Reason::MemoryBelowDeclared { profile, usable_mib, declared_mib } => fact(format!(
            "{} has {usable_mib:.0} MiB; its target declares {declared_mib:.0} MiB",
            name(profile)
        )),
        Reason::MemoryBelowPeak { profile, usable_mib, peak_mib, headroom } => {
            let mut text = format!("{} has {usable_mib:.0} MiB; the job peaked at {peak_mib:.0} MiB", name(profile));
            if peak_mib <= usable_mib {
                text += &format!(", plus {} headroom", show_percent(headroom));
            }
            fact(text)
        }
        Reason::PeakUnknown { profile } => fact(format!("nothing shows whether its memory fits in {}", name(profile)))
            .owner_can("one run on a slice would tell"),
        Reason::UsableMemoryUnknown { profile } => {
            fact(format!("the usable memory of {} is not known", name(profile))).operator_can("give it with --catalog")
        }
        Reason::MemoryFromListing { profile, usable_mib } => fact(format!(
            "the catalog lacks the memory of {}, so it is taken as {usable_mib:.0} MiB, as the site's listing reports",
            name(profile)
        )),
        Reason::MemoryFromName { profile, usable_mib } => fact(format!(
            "the catalog lacks the memory of {}, so it is taken as {usable_mib:.0} MiB, a cautious figure from its name",
            name(profile)
        )),
        Reason::MemoryFilled { peak_mib, given_mib } => fact(filled(peak_mib))
            .owner_can(stop_preallocating(peak_mib, given_mib))
            .operator_can(declare_memory),
        Reason::MemoryFilledByServer { peak_mib } => fact(filled(peak_mib)).operator_can(
            "if it is vLLM, or SGLang with --enable-metrics, have Prometheus scrape its /metrics, and otherwise give its `memory` in the targets file",
        ),
        Reason::PeakTakenForPreallocation { profile, usable_mib, peak_mib } => {
            fact(format!("its peak of {peak_mib:.0} MiB is taken for preallocation"))
                .owner_can(format!("if it has grown past {usable_mib:.0} MiB, try {} first", name(profile)))
        }
        Reason::OutOfMemory { profile } => fact(format!("it ran out of memory on {}", name(profile))),
        Reason::NeedsDecoder { profile } => fact(format!("it decodes video, and {} has no decoder", name(profile))),
        Reason::NotOffered { profile } => fact(format!("--profiles leaves out {}", name(profile))),

        Reason::SeenTooBriefly { seconds, has_unsettled_peaks } => fact(seen_too_briefly(seconds, has_unsettled_peaks)),
        Reason::SeenOnlyWhileSharing => fact("it may have worked harder while it shared its device"),
        Reason::ServerNotRunThere => fact("this is an estimate until the server has run on that size"),
        Reason::HigherPeakOnUnknownSize { peak_mib } => {
            fact(format!("a run of unknown size took {peak_mib:.0} MiB, so it should not get less"))
                .operator_can("check --gpu-type and --nodes")
        }
        Reason::ImpossibleActivity { runs } => {
            fact(format!("{} read over 100% busy, so it should not get less", count_runs(runs)))
        }
        Reason::OddRuns { runs } => fact(format!("its speed is judged without {} unlike the others", count_runs(runs))),
        Reason::SeveralAttempts => {
            fact("the attempts of each job are added up, less any work that its scheduler says was lost")
        }
        Reason::AssumedLinear => fact("with no usable counters, linear scaling is assumed"),
        Reason::FromCounters { counters, widening } => fact(from_counters(counters, widening)),
        Reason::CountersDoubtful { runs } => {
            fact(format!("the counters of {} may be wrong, and were not used", count_runs(runs)))
        }
        Reason::PartlyObserved { runs } => {
            fact(format!("telemetry covers too little of {} to size the job by", count_runs(runs)))
        }
        Reason::RunsDisagree => fact("its runs do not look like one job, so each is judged by its own counters")
            .operator_can("fill the `work` column to compare them"),
        Reason::RunsChanged => fact("its recent runs no longer match the earlier ones, so the recent ones are trusted"),
        Reason::WorkAssumed { work } => {
            fact(format!("its runs differ in work, and the durations are for a `work` of {}", show_number(work)))
                .operator_can("--work gives another amount")
        }
        Reason::OutcomeUnknown => fact("no run is known to have completed").operator_can("add the scheduler's records"),
        Reason::FiguresMissing => fact(format!("SM counts of {model} are not all known, so slices stand in for them")),
        Reason::Moved => fact(moved(sized)),

        Reason::GpuUnused => fact("it never used its GPU"),
        Reason::SharesLessThanProfile { profile, held_share } => fact(format!(
            "it shares its device and holds {} of a GPU, so {} would save nothing",
            show_percent(held_share),
            name(profile)
        )),
        Reason::SharedDevice => fact("it shares its device, so only the time in which it was alone shows its activity"),
        Reason::TakesShards => fact("it takes shards of a GPU, and the records do not say what part of one that is"),
        Reason::OthersActivity => {
            fact("it shared its device, so the activity shown is not its own, and may be far too high")
        }
        Reason::CostsMore { extra_part } => {
            fact(format!("it would run so much longer that it uses {} more GPU time", show_percent(extra_part)))
        }
        Reason::CheaperProfile { profile } => fact(format!("{} also qualifies, and uses less GPU time", name(profile))),
        Reason::HeldIdle { idle_hours, held_hours } => fact(format!(
            "it was idle for {} of its {}",
            show_percent(idle_hours / held_hours),
            show_gpu_time(held_hours)
        )),
        Reason::Release { idle_hours } => fact(format!("it left {} idle for hours on end", show_gpu_time(idle_hours))),
        Reason::UnusedGpus { needed, held } => fact(format!("it holds {held} GPUs, and works on only {needed}")),
        Reason::SpareReplicas { running, peak_load } => fact(format!(
            "at their peak, its {running} replicas had enough work to keep {peak_load:.1} busy"
        )),
        Reason::UnlikeJobs { part } => {
            fact(format!("{} of its hours are of smaller jobs under the same name", show_percent(part)))
                .owner_can("give the small jobs a name of their own, or set MIGTUNE_WORKLOAD in them")
        }

        Reason::Replicas { profile, replicas, rate, throughput_of_each } => fact(format!(
            "{}/s takes {} of {}{}, at {}/s each at worst",
            show_number(rate),
            show_count(replicas as usize, "replica"),
            name(profile),
            setting_in_brackets(sized),
            show_number(throughput_of_each)
        )),
        Reason::NoSettingFits => fact("no measured profile and setting meets the target")
            .owner_can("benchmark more profiles and batch sizes")
            .operator_can("if none will do, loosen its target in the targets file"),
        Reason::CanShare { profile } => can_share(&advice.sharing, name(profile)),

        Reason::LlmPreempts { requests } => fact(format!("its cache ran out, and it preempted {requests:.0} requests")),
        Reason::LlmCacheFull { peak_use } => {
            fact(format!("its cache peaked at {}, which leaves it no room", show_percent(peak_use)))
        }
        Reason::LlmQueues { part_of_time } => {
            fact(format!("its requests waited for {} of the time", show_percent(part_of_time)))
        }
        Reason::LlmSeveralServers { servers } => fact(format!(
            "{servers:.0} servers share its device, and a slice would have to hold the weights of them all"
        ))
        .owner_can("to size them, give each a pod of its own"),
        Reason::LlmFixedCache => fact("its cache has a fixed size, which would not follow a smaller device"),
        Reason::LlmHybridModel => {
            fact("its model has sliding-window or Mamba layers, so what a slice would cache is not known")
        }
        Reason::LlmCacheUnknown => fact("its metrics do not give both the cache's size and its use"),
        Reason::LlmCacheTypeUnknown => fact("its cache's type is not known")
            .operator_can(add_to_targets(sized, "kv_bytes_per_token: N, max_model_len: N")),
        Reason::LlmCacheLargerThanDevice => {
            fact("at the bytes per token given, its cache would be larger than its device")
                .operator_can("check that figure in the targets file")
        }
        Reason::LlmModelUnknown { knows_longest_request } => {
            let keys = if knows_longest_request {
                "model_config: PATH/config.json"
            } else {
                "model_config: PATH/config.json, max_model_len: N"
            };
            fact("its model is not known, so its cache cannot be sized").operator_can(add_to_targets(sized, keys))
        }
        Reason::LlmLongestRequestUnknown => {
            fact("its longest request is not known").operator_can(add_to_targets(sized, "max_model_len: N"))
        }
        Reason::NoRoomForCache { profile } => {
            fact(format!("on {} its model would leave no room for a cache", name(profile)))
        }
        Reason::CacheBelowLoad { profile, cache_tokens, load_tokens } => fact(format!(
            "{} would cache {cache_tokens:.0} tokens, and its load would need {load_tokens:.0}",
            name(profile)
        )),
        Reason::CacheBelowLongestRequest { profile, engine, cache_tokens, longest_tokens, shorter_tokens } => fact(format!(
            "{} would cache {cache_tokens:.0} tokens, and one request may have {longest_tokens:.0}",
            name(profile)
        ))
        .owner_can(format!("{} {shorter_tokens:.0} would allow it", length_flag(engine))),
        Reason::FirstTokenTooSlow { profile, worst_ms, limit_ms } => {
            fact(token_too_slow("the first token", name(profile), worst_ms, limit_ms))
        }
        Reason::NextTokensTooSlow { profile, worst_ms, limit_ms } => {
            fact(token_too_slow("each later token", name(profile), worst_ms, limit_ms))
        }
        Reason::PrefixHits { hit_part, cache_kept } => fact(format!(
            "{} of its prompts' tokens come from its cache, and with {} of that cache it would lose some of those hits",
            show_percent(hit_part),
            show_percent(cache_kept)
        )),

        Reason::NoMig => fact(format!("{model} has no MIG, or is not in the catalog (see --catalog)")),
        Reason::GpuModelUnknown => fact("its GPU model is not known").operator_can("give --nodes or --gpu"),
        Reason::ProfileNotInCatalog => {
            fact(format!("the catalog has no {current} on {model}")).operator_can("see --catalog")
        }
        Reason::SeveralGpus => fact("it uses several whole GPUs, and MIG instances cannot work together"),
        Reason::PodsWorkTogether => fact("its pods work together, and MIG instances cannot"),
        Reason::SystemPod => fact("it is a scheduler's or a driver's own pod, and holds the GPU for others"),
        Reason::MixedProfiles => fact("it holds instances of different profiles"),
        Reason::NoRuns => fact("there are no runs"),
        Reason::EveryRunFailed => fact("every run failed, and a crash says nothing of speed"),
        Reason::ProfileUnknown => fact("its runs do not say which profile they had")
            .operator_can("on Slurm, list gres/gpu and each GRES type in AccountingStorageTRES, and elsewhere run `migtune exporter`"),
        Reason::WorkUnknown => fact("--work needs runs that have `work` and a duration, or a throughput"),

        Reason::NotCutYet { profile } => would_do(profile, "the site has none"),
        Reason::AllOutOfService { profile } => would_do(profile, "every one is down, drained or cordoned"),
        Reason::NoRoom { profile } => would_do(profile, "there are too few, so jobs would wait longer"),
        Reason::ModelNotOnSite => fact(format!("the site has no {model}")),
        Reason::CurrentProfileIsGone => fact(format!("the site has no {current}")),
        Reason::CurrentProfileOutOfService => fact(format!("every {} is down, drained or cordoned", size_noun(sized, sized.current))),
        Reason::SiteUnsettled { profile } => {
            let offer = site.unsettled_offer(&sized.gpu, name(profile));
            Wording {
                operator_fix: offer.and_then(|offer| offer.open_question()).map(|question| format!("settle {question}")),
                ..would_do(profile, "the listing does not settle whether the site has one")
            }
        }
        Reason::NotCountedOnAfterPause => fact("it has not run lately, so no room is kept for it"),
        Reason::NotCountedOnWhileSharing => fact("it shares its device, so no room is kept for it"),
        Reason::FailedOnSlice => fact(failed_on_slice(sized)),
        Reason::KeepsFailing { profile } => fact(format!(
            "it fails on slices more often than chance explains, so {} is ruled out",
            name(profile)
        )),

        Reason::WasteFreesMore { action } => fact(format!(
            "its Action is {}, which frees more, so this size is only for the meantime",
            action.name()
        )),
        Reason::FitsGpusBetter { than } => fact(format!("this fits the GPUs better than {}", name(than))),
        Reason::PlanLacksCurrentProfile => fact(format!("the plan has no {current}")),
        Reason::PlanLacksProfile { profile } => {
            would_do(profile, "the plan has none")
        }

        Reason::PartitionIsDown => fact("the slice's partition takes no jobs now"),
        Reason::PartitionGivesWholeNodes => fact("the slice's partition gives each job one or more whole nodes"),
        Reason::PartitionIsRestricted => fact("the slice's partition is only for some accounts or groups").operator_can("see the partition's AllowAccounts, DenyAccounts and AllowGroups"),
        Reason::PartitionPreempts => fact("the slice's partition pre-empts").operator_can(ALLOW_PARTITION),
        Reason::PartitionBillsMore => fact("the slice's partition bills more").operator_can(ALLOW_PARTITION),
        Reason::PartitionRefusesQos => fact("the slice's partition does not take this job's QOS"),
        Reason::NotInNamedPartition => fact("the slice is not in the partition that is named for it").operator_can("check migtune's --partition"),
        Reason::NodesInNoPartition => fact("the slice's nodes are in no partition"),
        Reason::RunTooLongForPartition { needed_s, most_s } => fact(format!(
            "a run there could take {}, and the partition's time limit is {}",
            show_duration(needed_s),
            show_duration(most_s)
        ))
        .operator_can("raising the partition's MaxTime would let it in"),
        Reason::AsksTooMuchTime { asked_s, most_s } => fact(format!(
            "the job has lately asked for {}, which is over the partition's time limit of {}",
            show_duration(asked_s),
            show_duration(most_s)
        ))
        .owner_can(format!("lower its --time to {} or less", slurm_time(most_s))),
        Reason::AsksTooManyCpus { asked, most } => {
            fact(format!("the job takes {} CPUs, and could have only {} there", show_number(asked), show_number(most)))
                .owner_can("ask for fewer CPUs, if it can do with them")
        }
        Reason::AsksTooMuchRam { asked_mib, most_mib } => fact(format!(
            "the job asks for {} of RAM, and could have only {} there",
            show_memory(asked_mib),
            show_memory(most_mib)
        ))
        .owner_can("ask for less RAM, if it can do with that"),
        Reason::DefaultCpusTooMany => fact("the slice's partition gives each GPU more CPUs than a job may have there")
            .operator_can("lower the partition's DefCpuPerGPU"),
        Reason::NodesKeptForOthers => fact("the slice's nodes are tainted, shared, or ones that the cloud can take away"),
        Reason::NoQuota => fact("its namespace's quota for the slice is too small").operator_can(RAISE_QUOTA),

        Reason::TypeMayGiveOtherDevice => fact("the same request could get another GPU model or size")
            .operator_can("tell their nodes apart by a feature, or give --gres or --partition with MODEL:PROFILE"),
        Reason::ResourceMayGiveOtherDevice => fact("no label keeps a pod off the other devices of that name")
            .operator_can("run GPU Feature Discovery, and put its labels in kube-state-metrics' --metric-labels-allowlist"),
        Reason::PartitionLimitsUnknown => {
            fact("the listing lacks that partition's limits").operator_can("add `scontrol -a show partitions`")
        }
        Reason::PartitionHasOtherRule { key } => fact(format!(
            "the slice's partition differs from the job's own in {}, which could refuse or harm the job",
            key.unwrap_or("a setting that migtune does not know")
        ))
        .operator_can(ALLOW_PARTITION),
        Reason::PartitionNeedsOwnQos => {
            fact("that partition needs its own QOS, which the job's account may lack").operator_can(ALLOW_PARTITION)
        }
        Reason::AskedForByClaim => fact("the slice is asked for by a claim, which no policy can rewrite"),
        Reason::QueueIsSlow => fact("jobs have lately waited longer for the slice than for a whole GPU"),
        Reason::QuotaTooSmall => {
            fact("its namespace's quota for the slice would not hold all the pods that are sent there")
                .operator_can(RAISE_QUOTA)
        }

        Reason::MostlyOnOtherModel => fact("it held more on another GPU model"),
        Reason::Withdrawn => fact(withdrawn(sized)),
        Reason::OptedOut => fact("the targets file opts it out"),
        Reason::NoProfileAdvised => fact("no profile can be advised for it"),
        Reason::IsLlmServer => fact("it is an LLM server, whose flags must change with its slice"),
        Reason::TakesSeveralInstances => fact("it asks for several GPUs or instances"),
        Reason::SizedWithSetting => fact("it is sized together with its batch size or its replicas"),
        Reason::OnlyRanOnSlices => fact("it has only run on slices, so nothing shows that a whole GPU is too much"),
        Reason::NotRunForAMonth => fact("it has not run for 30 days"),
        Reason::NoNameAtSubmission => fact("its name cannot be told at submission"),
        Reason::SiteUnknown => fact("the fleet is not known"),
        Reason::StartedByOtherScheduler => fact("neither Slurm nor Kubernetes starts it"),
        Reason::OnlyToBeAdvised => fact("the targets file says only to advise it"),
        Reason::AdviceNotFirm => fact("its advice is not firm"),
        Reason::PodWasStuck => fact("one of its pods was stuck on a slice in the last 30 days")
            .operator_can("`migtune history clear-failures` forgives that"),
        Reason::HasUncheckedTarget => fact("one of its targets cannot be checked"),
        Reason::RunsUndated => fact("its runs have no dates"),
        Reason::LengthUnknown => fact("its length is not known"),
        Reason::FailureMayNotShow => fact("a session's or a service's failure may never show"),
        Reason::EndingsUnseen => fact("nothing says how its runs end, so a crash would not be seen")
            .operator_can("that needs sacct, or kube-state-metrics and a ttlSecondsAfterFinished longer than a scrape"),
        Reason::NameIsGeneric => fact("unrelated jobs may share its name"),
        Reason::NameCannotBeALabel => fact("the name of its GPU model or its slice cannot stand in a label"),
        Reason::PolicyIsFull => fact("the policy is full of workloads that matter more"),
    }
}

const ALLOW_PARTITION: &str = "to use that partition anyway, name it with migtune's --partition";
const RAISE_QUOTA: &str = "raising that quota would let it in";

/// `1g.10gb`, or `whole GPU`, for use after an article.
pub(super) fn size_noun(sized: &SizedWorkload, profile: Option<ProfileId>) -> &str {
    match profile {
        Some(profile) if sized.gpu[profile].is_full() => "whole GPU",
        Some(profile) => &sized.gpu[profile].name,
        None => "device of its size",
    }
}

/// `would do`, or `would come closest` for a size that is known not to qualify.
pub(super) fn would_do_or_come_closest(sized: &SizedWorkload, profile: ProfileId) -> &'static str {
    match sized.candidate(profile) {
        Some(slice) if !slice.qualifies => "would come closest",
        _ => "would do",
    }
}

/// `a 1g.10gb would do, but the site has none`
pub(super) fn would_do_but(sized: &SizedWorkload, profile: ProfileId, obstacle: &str) -> String {
    let size = size_noun(sized, Some(profile));
    format!(
        "a {size} {}, but {obstacle}",
        would_do_or_come_closest(sized, profile)
    )
}

/// A factor to one decimal. It is rounded up, since it warns of something.
pub(super) fn show_factor(factor: f64) -> String {
    show_number((factor * 10.0).ceil() / 10.0)
}

/// `the target of 8h`, or `its time limit of 8h`.
fn the_limit(limit: Limit) -> String {
    let value = limit.metric.show(limit.limit);
    match (limit.origin, limit.metric) {
        (Origin::TimeLimit, Metric::DurationS) => format!("its time limit of {value}"),
        (Origin::TimeLimit, _) => "its time limit".into(),
        _ => format!("the target of {value}"),
    }
}

/// `take 4h`, `take 1.2x as long` or `give 300/s`.
fn do_figure(metric: Metric, value: f64) -> String {
    let figure = metric.show(value);
    match metric {
        Metric::Throughput => format!("give {figure}"),
        Metric::Slowdown => format!("take {figure} as long"),
        Metric::DurationS | Metric::LatencyMs | Metric::BurstSlowdown => format!("take {figure}"),
    }
}

/// Whether a slowdown would be shown as `1x`.
fn is_no_slower(metric: Metric, value: f64) -> bool {
    metric == Metric::Slowdown && show_number(value.max(1.0)) == "1"
}

fn meets_target(sized: &SizedWorkload, profile: ProfileId, speed: SpeedCheck) -> String {
    let name = &sized.gpu[profile].name;
    let metric = speed.limit.metric;
    let limit = the_limit(speed.limit);
    let worst = metric.show(speed.worst());
    let mut text = if metric == Metric::Slowdown
        && sized.advice.reference_profile.as_ref() == Some(name)
    {
        format!("{name} meets {limit}")
    } else if is_no_slower(metric, speed.worst()) {
        format!("{name} should be no slower")
    } else if is_no_slower(metric, speed.expected()) {
        format!("{name} should be about as fast, and at worst take {worst} as long, within {limit}")
    } else {
        format!(
            "{name} should {} and at worst {worst}, within {limit}",
            do_figure(metric, speed.expected())
        )
    };
    if sized.current != Some(profile) {
        text.extend(room_to_spare(sized, profile));
    }
    text
}

/// How a profile's memory or cache compares with the need. None if either is not known.
fn room_to_spare(sized: &SizedWorkload, profile: ProfileId) -> Option<String> {
    let slice = sized.candidate(profile)?;
    if let Some(server) = slice.llm() {
        let cache = server.cache_tokens?;
        let needed = server.needed_tokens()?;
        return Some(format!(
            ", and would cache {cache:.0} tokens where it needs {needed:.0}"
        ));
    }
    let need_mib = sized.advice.reasons.need_mib.get()?;
    let usable_mib = slice.usable_memory_mib.get()?;
    if need_mib < 1.0 || need_mib > usable_mib {
        return None;
    }
    Some(format!(
        ", and its {need_mib:.0} MiB fit in {usable_mib:.0} MiB"
    ))
}

fn too_slow(sized: &SizedWorkload, profile: ProfileId, speed: SpeedCheck) -> String {
    let is_measured = sized
        .candidate(profile)
        .is_some_and(|slice| slice.basis == Basis::Measured);
    let subject = if is_measured { "its runs" } else { "it would" };
    format!(
        "on {} {subject} {}, which misses {}",
        sized.gpu[profile].name,
        do_figure(speed.limit.metric, speed.expected()),
        the_limit(speed.limit)
    )
}

/// For a size whose estimate meets the limit and whose bound does not. A bound that is barely over is left out, since
/// it would read as the limit itself.
fn too_close(sized: &SizedWorkload, profile: ProfileId, speed: SpeedCheck) -> String {
    let size = size_noun(sized, Some(profile));
    let limit = the_limit(speed.limit);
    if speed.limit.excess(speed.worst()) < CLEARLY_OVER {
        return format!("a {size} is too close to {limit}");
    }
    format!(
        "on {} it could {}, which would miss {limit}",
        sized.gpu[profile].name,
        do_figure(speed.limit.metric, speed.worst())
    )
}

/// Adds what might let a workload that keeps its size go to a smaller one, which its speed rules out today.
fn with_hint(
    text: String,
    sized: &SizedWorkload,
    profile: ProfileId,
    speed: SpeedCheck,
) -> Wording {
    let advice = &sized.advice;
    let Some(slice) = sized.candidate(profile) else {
        return fact(text);
    };
    if advice.verdict != Verdict::Keep {
        fact(text)
    } else if speed.limit.origin == Origin::TimeLimit && advice.meets_all_but_time_limit(slice) {
        fact(text).owner_can("a longer time limit would allow it")
    } else if advice.next_trial.as_ref() == Some(&slice.profile) {
        fact(text).owner_can("one run there would tell")
    } else {
        fact(text)
    }
}

/// The slowdown of bursts is against the reference profile, which is named unless the workload is on it today.
fn bursts(sized: &SizedWorkload, profile: ProfileId, slowdown: f64) -> String {
    let name = &sized.gpu[profile].name;
    let mut text = format!(
        "on {name} each burst of work may take {} times as long",
        show_factor(slowdown)
    );
    if let Some(reference) = &sized.advice.reference_profile
        && *reference != sized.advice.current_profile
    {
        text += &format!(" as on {reference}");
    }
    text
}

fn filled(peak_mib: f64) -> String {
    format!("it filled its device with {peak_mib:.0} MiB, which it may not need")
}

/// The part of its memory that a job took suggests its framework. Where that part is not known, TensorFlow is named.
fn stop_preallocating(peak_mib: f64, given_mib: Option<f64>) -> &'static str {
    if given_mib.is_some_and(|given_mib| peak_mib / given_mib <= MOST_OF_JAX) {
        "if it uses JAX, run it once with XLA_PYTHON_CLIENT_PREALLOCATE=false"
    } else {
        "if it uses TensorFlow, run it once with TF_FORCE_GPU_ALLOW_GROWTH=true"
    }
}

fn seen_too_briefly(seconds: Option<f64>, has_unsettled_peaks: bool) -> String {
    let seen = match seconds {
        Some(seconds) if seconds > 0.0 => format!("only {} of it was seen", show_duration(seconds)),
        _ => "it is not known for how long it was seen".into(),
    };
    if has_unsettled_peaks {
        format!("{seen}, and its memory varies widely from run to run")
    } else {
        format!("{seen}, and a longer run may need more memory")
    }
}

/// Names the readings behind an estimate, and the measurements behind their rule.
fn from_counters(counters: Option<CountersUsed>, widening: f64) -> String {
    let by_h200 = "by a rule fitted to an H200 with fewer SMs, which is gentler than a slice";
    let source = match counters {
        Some(CountersUsed::SmAndPower) => format!("SM activity and power, {by_h200}"),
        Some(CountersUsed::EngineAndPower) => format!("engine activity and power, {by_h200}"),
        Some(CountersUsed::Sm) => {
            "SM activity, by a rule fitted to ten jobs on an A100's slices".into()
        }
        Some(CountersUsed::Engine) => {
            "engine activity alone, by a rule checked on an A100's slices".into()
        }
        None => "activity counters, by a rule checked on an A100's slices".into(),
    };
    let mut text = format!("its speed on that size is estimated from {source}");
    if widening > 1.0 {
        text += &format!(
            "; such bounds have held too seldom here, so they are widened by up to {widening:.2}x"
        );
    }
    text
}

fn moved(sized: &SizedWorkload) -> String {
    let current = &sized.advice.current_profile;
    let Some(moved) = &sized.advice.follow_up else {
        return format!("it moved to {current}");
    };
    format!(
        "it moved to {current} from {}, and was predicted to {} ({} {}); its runs {}",
        moved.moved_from,
        do_figure(moved.metric, moved.predicted),
        moved.metric.side(),
        moved.metric.show(moved.bound),
        do_figure(moved.metric, moved.actual)
    )
}

/// ` (batch 64)`, or nothing for the default setting.
fn setting_in_brackets(sized: &SizedWorkload) -> String {
    match super::sizes::setting(&sized.advice) {
        Some(setting) => format!(" ({setting})"),
        None => String::new(),
    }
}

/// The isolation that a way of sharing loses.
pub(super) fn gives_up(sharing: Sharing) -> &'static str {
    match sharing {
        Sharing::Mps => {
            "one copy's fatal fault stops them all, they compete for bandwidth, and by default all must be one user's"
        }
        Sharing::TimeSlicing => "nothing limits a copy's memory or its share of the time",
    }
}

fn can_share(ways: &[SharingAdvice], profile: &str) -> Wording {
    let describe = |way: &SharingAdvice| {
        let basis = if way.measured {
            "measured"
        } else {
            "estimated"
        };
        format!(
            "by {}, {} copies can share {profile} ({basis}), but {}",
            way.sharing.name(),
            way.copies,
            gives_up(way.sharing)
        )
    };
    let wording = fact(ways.iter().map(describe).join("; "));
    if ways.iter().all(|way| way.allowed) {
        return wording;
    }
    wording.operator_can("--allow-sharing shows how")
}

/// The entry of the targets file that would let an LLM server be sized.
fn add_to_targets(sized: &SizedWorkload, keys: &str) -> String {
    let workload = serde_json::json!(globset::escape(&sized.advice.workload));
    format!("add {{workload: {workload}, {keys}}} to the targets file")
}

fn token_too_slow(token: &str, profile: &str, worst_ms: Option<f64>, limit_ms: f64) -> String {
    let limit = Metric::LatencyMs.show(limit_ms);
    match worst_ms {
        Some(ms) => format!(
            "on {profile} {token} could take {}, which misses the target of {limit}",
            Metric::LatencyMs.show(ms)
        ),
        None => format!(
            "the time of {token} was not measured, so {profile} could miss the target of {limit}"
        ),
    }
}

fn failed_on_slice(sized: &SizedWorkload) -> String {
    let Some(failure) = &sized.standing.watched else {
        return "a run failed on a slice".into();
    };
    let mut text = format!("a run on {} ended as {}", failure.profile, failure.cause);
    if !failure.at.is_empty() {
        text += &format!(" at {}", failure.at);
    }
    text
}

fn withdrawn(sized: &SizedWorkload) -> String {
    if sized.standing.watched.is_some() {
        return format!("it is withdrawn: {}", failed_on_slice(sized));
    }
    match &sized.standing.ruled_out {
        Some(ruled_out) => format!(
            "it is withdrawn: it keeps failing on {}",
            ruled_out.latest_failure.profile
        ),
        None => "it is withdrawn: a run failed on a slice of another GPU model".into(),
    }
}

/// A length as `--time` takes it, rounded down to the minute: `24:00:00`.
fn slurm_time(seconds: f64) -> String {
    let minutes = (seconds / 60.0) as u64;
    format!("{}:{:02}:00", minutes / 60, minutes % 60)
}
