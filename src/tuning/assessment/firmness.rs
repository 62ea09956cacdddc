//! Whether enough has been seen to act on the advice without a try.

use itertools::Itertools;

use super::{Assessment, choice::Choice};
use crate::{
    Verdict,
    hardware::ProfileId,
    model::{Outcome, period::HOUR},
    tuning::{evidence::current::preferring, lists::Sorted},
};

/// On real recurring jobs, most peaks that later outgrew their slice came from less time than this.
const ENOUGH_S: f64 = HOUR;
/// Where a few peaks vary widely, the workload is probably still being tried out.
const ENOUGH_IF_UNSETTLED_S: f64 = 4.0 * HOUR;

impl Assessment<'_> {
    /// The time for which its memory was watched, or for which it ran where that is all that is known.
    pub fn watched_s(&self) -> f64 {
        let real = self.evidence.all().filter(|run| run.outcome.did_work());
        let with_peak = preferring(&real.collect_vec(), |run| {
            run.memory_used_mib.get().is_some()
        });
        let each = with_peak
            .iter()
            .filter_map(|run| run.observed_s.get().or(run.duration_s.get()));
        Sorted::new(each).map_or(0.0, |each| each.sum())
    }

    fn has_completed_on(&self, profile: ProfileId) -> bool {
        let runs = &self.evidence.runs[self.evidence.gpu.size_of(profile)];
        runs.iter()
            .any(|run| run.outcome == Outcome::Ok && !(run.is_trial() && run.work.get().is_some()))
    }

    /// Advice to grow, or that nothing fits, rests on how runs on the current size have ended.
    fn has_ended_here(&self) -> bool {
        self.evidence.runs[self.evidence.current_size()]
            .iter()
            .any(|run| run.outcome != Outcome::Running)
    }

    pub fn is_firm(&self, choice: Choice) -> bool {
        if self.llm.is_some() {
            let runs = |profile| &self.evidence.runs[self.evidence.gpu.size_of(profile)];
            return choice
                .profile
                .is_some_and(|profile| runs(profile).iter().any(|run| run.outcome.did_work()));
        }
        let enough_s = if self.memory.has_unsettled_peaks {
            ENOUGH_IF_UNSETTLED_S
        } else {
            ENOUGH_S
        };
        self.declares_memory
            || choice
                .profile
                .is_some_and(|profile| self.has_completed_on(profile))
            || (choice.verdict != Verdict::Shrink && self.has_ended_here())
            || (self.watched_s() >= enough_s && !self.evidence.rests_on_time_alone())
    }
}
