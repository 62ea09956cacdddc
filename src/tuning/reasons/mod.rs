//! Step 5: puts an assessment into words. The deciding reason comes first, then what else the reader should know.

mod caveats;
pub(super) mod cost;
mod llm;
mod obstacles;
pub(super) mod settings;

use itertools::Itertools;

use super::{
    advice::{Advice, Reason},
    assessment::{Assessment, Obstacle, choice::Choice},
    codes::{Code, Memory, Verdict},
};
use crate::{
    hardware::ProfileId,
    model::display::{show_count, show_duration, show_number},
};

impl Assessment<'_> {
    /// Largest first.
    fn smaller_than(&self, chosen: ProfileId) -> impl Iterator<Item = ProfileId> {
        self.profiles()
            .rev()
            .filter(move |profile| self.share(*profile) < self.share(chosen))
    }

    fn why_no_smaller(&self, chosen: ProfileId) -> Option<Reason> {
        let offered = self
            .smaller_than(chosen)
            .find(|profile| self.obstacle(*profile) != Some(Obstacle::NotOffered));
        match offered.or(self.smaller_than(chosen).next()) {
            Some(next) => self.why_not(next),
            None => Some(Reason::new(
                Code::Smallest,
                format!("no profile is smaller than {}", self.name(chosen)),
            )),
        }
    }

    fn where_memory_ends(&self, chosen: ProfileId) -> Option<Reason> {
        let first = self
            .smaller_than(chosen)
            .find(|profile| self.obstacle(*profile) == Some(Obstacle::Memory))?;
        Some(self.memory_reason(first))
    }

    fn why_it_will_do(&self, chosen: ProfileId) -> Option<Reason> {
        let mut reason = self.speed_reason(chosen)?;
        if let (Some(need @ 1.0..), Some(has)) =
            (self.memory.need_mib, self.memory.usable_mib[chosen])
            && need <= has
        {
            reason.message += &format!(", and its {need:.0} MiB fit in {has:.0} MiB");
        }
        reason.message.extend(self.cache_fits(chosen));
        Some(reason)
    }

    fn bursts(&self, choice: Choice) -> Option<Reason> {
        let advised = choice.advised()?;
        let slowdown = self
            .burst_slowdown(advised)
            .filter(|slowdown| *slowdown > 1.0)?;
        let factor = show_number((slowdown * 10.0).ceil() / 10.0);
        let message = format!(
            "on {} each burst of work may take {factor}x as long",
            self.name(advised)
        );
        Some(Reason::new(Code::Bursts, message))
    }

    fn not_firm(&self, advice: &Advice) -> Option<Reason> {
        if advice.firm || advice.verdict != Verdict::Shrink {
            return None;
        }
        let watched = self.watched_s();
        let seen = if watched > 0.0 {
            format!("only {} of it was seen", show_duration(watched))
        } else {
            "it is not known for how long it was seen".into()
        };
        let message = match self.llm {
            Some(_) => "this is an estimate until the server has run on that size".into(),
            None if self.evidence.rests_on_time_alone() => {
                "it may have worked harder while it shared its device".into()
            }
            None if self.memory.has_unsettled_peaks => {
                format!("{seen}, and its memory varies widely from run to run")
            }
            None => format!("{seen}, and a longer run may need more memory"),
        };
        Some(Reason::new(Code::NotFirm, message))
    }

    fn deciding(&self, choice: Choice) -> Vec<Option<Reason>> {
        let current = self.evidence.current;
        let Some(chosen) = choice.profile else {
            return vec![self.why_not(current)];
        };
        let speed = self.speed_reason(chosen);
        match choice.verdict {
            Verdict::Grow => vec![self.why_not(current), speed],
            Verdict::NoFit if self.obstacle(current).is_some() => {
                vec![speed, self.why_not(current)]
            }
            Verdict::NoFit => vec![speed],
            Verdict::Shrink => {
                vec![
                    self.why_it_will_do(chosen),
                    self.why_no_smaller(chosen),
                    self.where_memory_ends(chosen),
                ]
            }
            _ => vec![
                self.why_no_smaller(chosen),
                speed,
                self.where_memory_ends(chosen),
            ],
        }
    }

    /// For a profile that has less memory than the job once took.
    fn preallocation(&self, chosen: ProfileId) -> Option<Reason> {
        let (memory, name) = (&self.memory, self.name(chosen));
        let (peak, has) = (memory.peak_mib?, memory.usable_mib[chosen]?);
        if !memory.filled || peak <= has || memory.verdicts[chosen] != Memory::Fits {
            return None;
        }
        let doubt = format!("if it has grown past {has:.0} MiB, try {name} first");
        Some(Reason::new(
            Code::MemoryFilled,
            format!("its peak of {peak:.0} MiB is taken for preallocation; {doubt}"),
        ))
    }

    fn fails_here(&self) -> Option<Reason> {
        let evidence = self.evidence;
        if evidence.reference <= evidence.current_size() {
            return None;
        }
        let runs = show_count(evidence.only_failures()?, "run");
        let (now, before) = (
            self.name(evidence.current),
            &evidence.gpu[evidence.reference].name,
        );
        let message = format!(
            "it worked on {before}, but has only failed on {now} ({runs}); check whether it ran out of memory"
        );
        Some(Reason::new(Code::FailsHere, message))
    }

    /// `advice` is complete but for its reasons. A code is given once, where it first applies.
    pub fn reasons(&self, advice: &Advice, choice: Choice) -> Vec<Reason> {
        let release = cost::waste(&advice.facts);
        let preallocation = choice.profile.and_then(|chosen| self.preallocation(chosen));

        let mut reasons = vec![release, self.fails_here()];
        if self.memory.took_more_since_proof && choice.verdict == Verdict::Shrink {
            // A summary shows only the first reason, and a job that has really grown would be killed.
            reasons.push(preallocation.clone());
        }
        reasons.extend(self.deciding(choice));
        reasons.extend([
            self.bursts(choice),
            self.not_firm(advice),
            choice.advised().and_then(|advised| self.lost_hits(advised)),
        ]);
        reasons.extend([
            preallocation,
            cost::costs_more(advice),
            cost::cheaper(advice),
            cost::moved(advice),
        ]);
        reasons
            .into_iter()
            .flatten()
            .chain(self.caveats(choice.profile))
            .unique_by(|reason| reason.code)
            .collect()
    }
}
