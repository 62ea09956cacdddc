//! Why one profile will do, or will not.

use crate::{
    hardware::{ProfileId, Size},
    model::display::show_duration,
    tuning::{
        advice::Reason,
        assessment::{Assessment, Obstacle},
        codes::{Basis, Code, Memory, Metric},
    },
};

impl Assessment<'_> {
    pub(super) fn name(&self, profile: ProfileId) -> &str {
        &self.profile(profile).name
    }

    pub(super) fn oom_reason(&self, size: Size) -> Reason {
        Reason::new(
            Code::OutOfMemory,
            format!("it ran out of memory on {}", self.evidence.gpu[size].name),
        )
    }

    fn too_small(&self, profile: ProfileId, has: f64) -> String {
        let (name, peak) = (self.name(profile), self.memory.peak_mib.unwrap_or(0.0));
        match self.memory.declared_mib {
            Some(declared) if declared > has => {
                format!("{name} has {has:.0} MiB; its target declares {declared:.0} MiB")
            }
            _ if peak > has => format!("{name} has {has:.0} MiB; the job peaked at {peak:.0} MiB"),
            _ => {
                let percent = 100.0 * self.memory.headroom;
                format!(
                    "{name} has {has:.0} MiB; the job peaked at {peak:.0} MiB, plus {percent:.0}% headroom"
                )
            }
        }
    }

    pub(super) fn memory_reason(&self, profile: ProfileId) -> Reason {
        let (gpu, memory, name) = (self.evidence.gpu, &self.memory, self.name(profile));
        if let Some(oom) = memory
            .out_of_memory
            .filter(|oom| gpu[*oom].memory_slices >= gpu[profile].memory_slices)
        {
            return self.oom_reason(oom);
        }
        if let Some(reason) = self.cache_reason(profile) {
            return reason;
        }
        match (memory.verdicts[profile], memory.usable_mib[profile]) {
            (Memory::TooSmall, Some(has)) => {
                Reason::new(Code::MemoryTooSmall, self.too_small(profile, has))
            }
            _ if memory.filled => {
                let took = format!(
                    "it took {:.0} MiB, most of what it had",
                    memory.peak_mib.unwrap_or(0.0)
                );
                Reason::new(
                    Code::MemoryFilled,
                    format!("{took}, and may only preallocate; try {name}, or declare its memory"),
                )
            }
            (_, None) if memory.need_mib.is_some() => Reason::new(
                Code::MemoryUnknown,
                format!("the usable memory of {name} is not known; see --catalog"),
            ),
            _ => Reason::new(
                Code::MemoryUnknown,
                format!("its need for memory is not known, so {name} needs a trial"),
            ),
        }
    }

    pub(super) fn speed_reason(&self, profile: ProfileId) -> Option<Reason> {
        if let Some(reason) = self.token_speed_reason(profile) {
            return Some(reason);
        }
        let (limit, _) = self.tightest_for_bound(profile)?;
        let Some(estimate) = self.estimate(limit.metric, profile) else {
            return Some(Reason::new(
                Code::TimedOut,
                "every run hit its time limit, so its length is not known",
            ));
        };
        let unit = if limit.metric == Metric::Slowdown {
            " as long"
        } else {
            ""
        };
        let (name, show) = (self.name(profile), |log| {
            limit.metric.show(limit.metric.of_log(log)) + unit
        });
        let worst = self.bound_against(limit, profile)?;
        let neighbours = if worst > estimate.bound {
            " beside busy neighbours"
        } else {
            ""
        };
        let (expected, bound, target) = (
            show(estimate.median),
            show(worst) + neighbours,
            limit.metric.show(limit.limit),
        );
        let verb = if limit.metric == Metric::Throughput {
            "give"
        } else {
            "take"
        };
        let is_as_fast = limit.metric == Metric::Slowdown && bound == show(0.0);
        let (code, message) = if self.meets_target(profile) && is_as_fast {
            (Code::MeetsTarget, format!("{name} should be no slower"))
        } else if self.meets_target(profile) {
            (
                Code::MeetsTarget,
                format!(
                    "{name} should {verb} {expected} and at worst {}, against {target}",
                    limit.metric.show(limit.metric.of_log(worst))
                ),
            )
        } else if estimate.basis == Basis::Assumed {
            (
                Code::NotProvenFastEnough,
                format!(
                    "its speed on {name} is not known; it could {verb} {bound}, against {target}"
                ),
            )
        } else if limit.excess(limit.metric.of_log(estimate.median)) <= 1.0 {
            (
                Code::NotProvenFastEnough,
                format!(
                    "{name} should {verb} {expected} but could {verb} {bound}, against {target}"
                ),
            )
        } else if estimate.basis == Basis::Measured {
            (
                Code::TooSlow,
                format!("{name} {verb}s {expected}, against {target}"),
            )
        } else {
            (
                Code::TooSlow,
                format!("{name} would {verb} {expected}, against {target}"),
            )
        };
        Some(Reason::new(code, message))
    }

    /// Why a profile does not qualify. A certain obstacle comes before an open question.
    pub(super) fn why_not(&self, profile: ProfileId) -> Option<Reason> {
        let name = self.name(profile);
        let (code, message) = match self.obstacle(profile) {
            Some(Obstacle::Llm) => return self.llm_hindrance(),
            Some(Obstacle::KeepsFailing) => (
                Code::KeepsFailing,
                format!(
                    "it fails on slices more often than chance explains, so {name} is ruled out"
                ),
            ),
            Some(Obstacle::Decoder) => (
                Code::NeedsDecoder,
                format!("it decodes video, and {name} has no decoder"),
            ),
            Some(Obstacle::TimedOut) => (
                Code::TimedOut,
                "its latest run hit the time limit, so it should not get less".into(),
            ),
            Some(Obstacle::RunningLong(seconds)) => {
                let length = show_duration(seconds);
                (
                    Code::RunningLong,
                    format!(
                        "a run has gone on for {length}, longer than those before it, so it should not get less"
                    ),
                )
            }
            Some(Obstacle::Unread(unread)) => (
                Code::UnreadRuns,
                format!("{unread}, so it should not get less"),
            ),
            Some(Obstacle::RunsTogether) => {
                let message = "its pods start and end together, so they may be one distributed job, which slices cannot run; \
 if they are independent, give its `kind` in the targets file";
                (Code::RunsTogether, message.into())
            }
            Some(Obstacle::SharesLess) => {
                let percent = 100.0 * self.held_share();
                (
                    Code::SharedDevice,
                    format!(
                        "it shares its device and holds {percent:.0}% of a GPU, so {name} would save nothing"
                    ),
                )
            }
            Some(Obstacle::NotOffered) => (
                Code::NotOffered,
                format!("{name} is not among the profiles asked for"),
            ),
            Some(Obstacle::Memory)
                if self.memory.verdicts[profile] == Memory::TooSmall
                    || self.meets_target(profile) =>
            {
                return Some(self.memory_reason(profile));
            }
            _ if self.meets_target(profile) => return None,
            _ => return self.speed_reason(profile),
        };
        Some(Reason::new(code, message))
    }
}
