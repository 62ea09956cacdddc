//! Puts an assessment into words: the deciding reason first, then what else the reader should know.

use itertools::Itertools;

use super::{
    decision::{Assessment, Bar, savings::HOUR},
    evidence::work::{usual_work, with_work},
    forecast::counters::{is_doubtful, is_partly_observed},
    report::{Basis, Code, Memory, Metric, Reason, Recommendation, Verdict},
};
use crate::model::{
    Outcome, Run,
    display::{show_count, show_duration, show_number},
};

/// A job that is still running, has held its device this long, and was idle for this part, should give it back.
const RELEASE_AFTER_S: f64 = 4.0 * HOUR;
const RELEASE_IDLE_PART: f64 = 0.95;
/// Idle time is worth a mention from this part of the time held.
const NOTABLE_IDLE_PART: f64 = 0.25;

impl Assessment<'_> {
    fn name(&self, profile: usize) -> &str {
        &self.profile(profile).name
    }

    fn memory_reason(&self, profile: usize) -> Reason {
        let (memory, name) = (&self.memory, self.name(profile));
        let slices = |profile: usize| self.profile(profile).memory_slices;
        if let Some(oom) = memory.out_of_memory.filter(|oom| slices(*oom) >= slices(profile)) {
            return Reason::new(Code::OutOfMemory, format!("it ran out of memory on {}", self.name(oom)));
        }
        let peak = memory.peak_mib.unwrap_or(0.0);
        match (memory.verdicts[profile], memory.usable_mib[profile], memory.declared_mib) {
            (Memory::TooSmall, Some(has), Some(declared)) if declared > has => Reason::new(
                Code::MemoryTooSmall,
                format!("{name} has {has:.0} MiB; its target declares {declared:.0} MiB"),
            ),
            (Memory::TooSmall, Some(has), _) => {
                let headroom = format!(", plus {:.0}% headroom", 100.0 * self.options.headroom);
                let headroom = if peak <= has { &headroom } else { "" };
                Reason::new(
                    Code::MemoryTooSmall,
                    format!("{name} has {has:.0} MiB; the job peaked at {peak:.0} MiB{headroom}"),
                )
            }
            _ if memory.filled => Reason::new(
                Code::MemoryFilled,
                format!(
                    "it took {peak:.0} MiB, most of what it had, and may only preallocate; try {name}, or declare its memory"
                ),
            ),
            (_, None, _) => {
                Reason::new(Code::MemoryUnknown, format!("the usable memory of {name} is not known; see --catalog"))
            }
            _ => Reason::new(Code::MemoryUnknown, format!("its need for memory is not known, so {name} needs a trial")),
        }
    }

    fn speed_reason(&self, profile: usize) -> Option<Reason> {
        let (limit, _) = self.tightest(profile, |e| e.bound)?;
        let Some(estimate) = self.estimate(limit.metric, profile) else {
            return Some(Reason::new(Code::TimedOut, "every run hit its time limit, so its length is not known"));
        };
        let unit = if limit.metric == Metric::Slowdown { " as long" } else { "" };
        let (name, show) = (self.name(profile), |log| limit.metric.show(limit.metric.of_log(log)) + unit);
        let (expected, bound, target) = (show(estimate.median), show(estimate.bound), limit.metric.show(limit.limit));
        let verb = if limit.metric == Metric::Throughput { "give" } else { "take" };
        Some(if self.meets_target(profile) {
            Reason::new(Code::MeetsTarget, format!("{name} should {verb} {expected}, and its bound is within {target}"))
        } else if estimate.basis == Basis::Assumed {
            Reason::new(
                Code::NotProvenFastEnough,
                format!("its speed on {name} is not known; it could {verb} {bound}, against {target}"),
            )
        } else if limit.excess(limit.metric.of_log(estimate.median)) <= 1.0 {
            Reason::new(
                Code::NotProvenFastEnough,
                format!("{name} should {verb} {expected} but could {verb} {bound}, against {target}"),
            )
        } else {
            let verb = if estimate.basis == Basis::Measured { format!("{verb}s") } else { format!("would {verb}") };
            Reason::new(Code::TooSlow, format!("{name} {verb} {expected}, against {target}"))
        })
    }

    /// Why a profile does not qualify. A certain obstacle comes before an open question.
    fn obstacle(&self, profile: usize) -> Option<Reason> {
        let name = self.name(profile);
        match self.bar(profile) {
            Some(Bar::Decoder) => {
                Some(Reason::new(Code::NeedsDecoder, format!("it decodes video, and {name} has no decoder")))
            }
            Some(Bar::TimedOut) => {
                Some(Reason::new(Code::TimedOut, "its latest run hit the time limit, so it should not get less"))
            }
            Some(Bar::RunningLong(seconds)) => Some(Reason::new(
                Code::RunningLong,
                format!(
                    "a run has gone on for {}, longer than those before it, so it should not get less",
                    show_duration(seconds)
                ),
            )),
            Some(Bar::NotOffered) => {
                Some(Reason::new(Code::NotOffered, format!("{name} is not among the profiles asked for")))
            }
            Some(Bar::Memory) if self.memory.verdicts[profile] == Memory::TooSmall || self.meets_target(profile) => {
                Some(self.memory_reason(profile))
            }
            _ if self.meets_target(profile) => None,
            _ => self.speed_reason(profile),
        }
    }

    fn deciding(&self, verdict: Verdict, chosen: Option<usize>) -> Vec<Reason> {
        let current = self.evidence.current;
        let Some(chosen) = chosen else { return self.obstacle(current).into_iter().collect() };
        let smaller = self.listed.iter().rev().copied().filter(|p| self.profile(*p).share < self.profile(chosen).share);
        let next_smaller = smaller.clone().find(|p| self.bar(*p) != Some(Bar::NotOffered)).or(smaller.clone().next());
        let limit = match next_smaller {
            Some(profile) => self.obstacle(profile),
            None => Some(Reason::new(
                Code::Smallest,
                format!("{} is the smallest profile, and meets the target", self.name(chosen)),
            )),
        };
        let own = self.speed_reason(chosen);
        let memory = smaller.clone().find(|p| self.bar(*p) == Some(Bar::Memory)).map(|p| self.memory_reason(p));
        let reasons = match verdict {
            Verdict::Grow => [self.obstacle(current), own, None],
            Verdict::NoFit => [own, self.obstacle(current).filter(|_| self.bar(current).is_some()), None],
            _ => [limit, own, memory],
        };
        reasons.into_iter().flatten().collect()
    }

    fn idleness(&self, advice: &Recommendation) -> Option<Reason> {
        let held = self.held();
        let serving = held.iter().filter(|run| run.outcome == Outcome::Running);
        let spans: Vec<_> =
            serving.map(|run| (run.idle_s.get().unwrap_or(0.0), run.duration_s.get().unwrap_or(0.0))).collect();
        let abandoned = |(idle, all): &(f64, f64)| *all >= RELEASE_AFTER_S && *idle >= RELEASE_IDLE_PART * all;
        if let Some(longest) = spans.iter().map(|span| span.1).reduce(f64::max).filter(|_| spans.iter().all(abandoned))
        {
            let message =
                format!("it has been idle for nearly all of {}; release the GPU instead", show_duration(longest));
            return Some(Reason::new(Code::Release, message));
        }
        let (idle, all) = advice.savings.gpu_hours_idle.zip(advice.savings.gpu_hours_now)?;
        let message = format!("it held {} of its {} GPU-hours idle", show_number(idle), show_number(all));
        (idle > 0.0 && idle >= NOTABLE_IDLE_PART * all).then(|| Reason::new(Code::HeldIdle, message))
    }

    /// For a profile that has less memory than the job once took.
    fn preallocation(&self, chosen: usize) -> Option<Reason> {
        let (memory, name) = (&self.memory, self.name(chosen));
        let (peak, has) = memory.peak_mib.zip(memory.usable_mib[chosen])?;
        (memory.filled && peak > has && memory.verdicts[chosen] == Memory::Fits).then(|| {
            let doubt = format!("if it has grown past {has:.0} MiB, try {name} first");
            Reason::new(Code::MemoryFilled, format!("its peak of {peak:.0} MiB is taken for preallocation; {doubt}"))
        })
    }

    /// What weakens the advice.
    fn caveats(&self, chosen: Option<usize>, add: &mut impl FnMut(Code, String)) {
        let evidence = self.evidence;
        for limit in &self.targets.unmeasurable {
            add(
                Code::TargetUnmeasurable,
                format!("no run has a {}, so {limit} cannot be checked", limit.metric.name()),
            );
        }
        if self.speed.runs_disagree {
            add(
                Code::RunsDisagree,
                "its runs do not look like one job, so each is judged by its own counters; `work` would settle it"
                    .into(),
            );
        }
        if self.speed.per_work && self.options.work.is_none() {
            let sized = with_work(evidence);
            if let Some(work) = usual_work(&sized).filter(|_| !sized.iter().map(|run| run.work.get()).all_equal()) {
                let work = show_number(work);
                add(Code::WorkAssumed, format!("its runs differ in work; durations are for {work}, or give --work"));
            }
        }
        if let Some(oom) = self.memory.out_of_memory {
            add(Code::OutOfMemory, format!("it ran out of memory on {}", self.name(oom)));
        }
        if evidence.has_changed() {
            add(
                Code::RunsChanged,
                "its recent runs no longer match the earlier ones; the recent ones are trusted".into(),
            );
        }
        let count =
            |keep: &dyn Fn(&Run) -> bool| Some(evidence.all().filter(|run| keep(run)).count()).filter(|n| *n > 0);
        if let Some(runs) = count(&|run| run.outcome.did_work() && is_doubtful(evidence.gpu, run)) {
            add(
                Code::CountersDoubtful,
                format!("the counters of {} may read too low, and were not used", show_count(runs, "run")),
            );
        }
        if let Some(runs) = count(&|run| run.outcome.did_work() && is_partly_observed(run)) {
            add(
                Code::PartlyObserved,
                format!("telemetry covers too little of {} to size the job by", show_count(runs, "run")),
            );
        }
        if let Some(runs) = count(&|run| run.outcome == Outcome::Timeout) {
            add(Code::TimedOut, format!("{} hit the time limit", show_count(runs, "run")));
        }
        if count(&|run| run.outcome == Outcome::Ok).is_none() && count(&|run| run.outcome == Outcome::Unknown).is_some()
        {
            add(Code::OutcomeUnknown, "no run is known to have completed; add the scheduler's records".into());
        }
        match chosen.map(|profile| self.shown(profile).basis) {
            Some(Basis::Counters) => {
                add(Code::FromCounters, "the estimate comes from activity counters, not from a run on that size".into())
            }
            Some(Basis::Assumed) => {
                add(Code::AssumedLinear, "with no usable counters, linear scaling is assumed".into())
            }
            _ => {}
        }
        if !evidence.gpu.has_sm_counts() {
            add(
                Code::FiguresMissing,
                format!("SM counts of {} are not all known, so slices stand in for them", evidence.gpu.name),
            );
        }
    }

    /// `advice` is complete but for its reasons.
    pub fn reasons(&self, advice: &Recommendation, chosen: Option<usize>) -> Vec<Reason> {
        let mut reasons = self.deciding(advice.verdict, chosen);
        if let Some(caveat) = chosen.and_then(|chosen| self.preallocation(chosen)) {
            // A summary shows only the first reason, and a job that has really grown would be killed.
            let leads = self.memory.took_more_since_proof && advice.verdict == Verdict::Shrink;
            reasons.insert(if leads { 0 } else { reasons.len() }, caveat);
        }
        if let Some(runs) = self.evidence.only_failures().filter(|_| self.evidence.reference > self.evidence.current) {
            let (runs, now, before) =
                (show_count(runs, "run"), self.name(self.evidence.current), self.name(self.evidence.reference));
            reasons.insert(0, Reason::new(Code::FailsHere, format!("it worked on {before}, but has only failed on {now} ({runs}); check whether it ran out of memory")));
        }
        if let Some(idle) = self.idleness(advice) {
            reasons.insert(if idle.code == Code::Release.name() { 0 } else { reasons.len() }, idle);
        }
        let mut add = |code, message| reasons.push(Reason::new(code, message));
        if let Some(part) = advice.savings.part_saved.filter(|part| *part < 0.0 && advice.verdict == Verdict::Shrink) {
            add(
                Code::CostsMore,
                format!("it would run so much longer that it uses {:.0}% more GPU time", -100.0 * part),
            );
        }
        if let Some(cheapest) = &advice.cheapest_profile {
            add(Code::CheaperProfile, format!("{cheapest} also qualifies, and uses less GPU time"));
        }
        if let Some(moved) = &advice.follow_up {
            let [predicted, bound, actual] =
                [moved.predicted, moved.bound, moved.actual].map(|value| moved.metric.show(value));
            let (from, side) = (&moved.moved_from, moved.metric.side());
            add(
                Code::Moved,
                format!("it moved here from {from}: predicted {predicted} ({side} {bound}), actual {actual}"),
            );
        }
        self.caveats(chosen, &mut add);
        let mut seen = std::collections::HashSet::new();
        reasons.retain(|reason| seen.insert(reason.code));
        reasons
    }
}

/// Adds the reasons that span several settings.
pub(crate) fn add_serving_and_sharing(advice: &mut Recommendation) {
    if let Some((service, rate)) =
        advice.service.as_ref().and_then(|service| Some((service, show_number(service.rate?))))
    {
        let first = match service.cheapest() {
            Some(option) => {
                let (replicas, setting) =
                    (show_count(option.replicas.unwrap_or(0) as usize, "replica"), option.setting.to_string());
                let setting = if setting.is_empty() { setting } else { format!(" ({setting})") };
                Reason::new(Code::Replicas, format!("{rate}/s takes {replicas} of {}{setting}", option.profile))
            }
            None => Reason::new(Code::NoSettingFits, "no measured profile and setting meets the target"),
        };
        // Those compare one instance with another, and a service is sized by the sum of its replicas.
        advice.reasons.retain(|reason| {
            ![Code::CostsMore, Code::CheaperProfile, Code::Smallest].iter().any(|code| code.name() == reason.code)
        });
        (advice.savings.gpu_hours_saved, advice.savings.part_saved, advice.cheapest_profile) = (None, None, None);
        advice.reasons.insert(0, first);
    }
    let ways = advice.sharing.iter().map(|way| {
        format!(
            "{} by {} ({})",
            way.copies,
            way.sharing.name(),
            if way.measured { "measured" } else { "a cautious estimate" }
        )
    });
    if let Some(first) = advice.sharing.first() {
        let reason = Reason::new(
            Code::CanShare,
            format!("copies that can share {}: {}", first.profile, ways.collect::<Vec<_>>().join(", or ")),
        );
        let leads = advice.sharing.iter().any(|way| way.allowed)
            && advice.reasons.first().is_none_or(|first| first.code != Code::Release.name());
        advice.reasons.insert(if leads { 0 } else { advice.reasons.len() }, reason);
    }
}
