//! An Action in words, as the tables, the pages and the metrics all give it.

use std::cmp::Ordering;

use itertools::Itertools;

use crate::{
    decision::Why,
    hardware::ProfileId,
    model::{
        action::{ActionKind, Mover},
        display::{show_gpu_time, show_percent},
    },
    tuning::{
        Advice,
        advice::{Missing, Reason},
        codes::{Code, Verdict},
    },
    usage::DecidedWorkload,
};

/// Idle time is worth a mention from this part of the time held.
const NOTABLE_IDLE_PART: f64 = 0.25;

/// What the owner of a workload that shrinks must not miss.
const VITAL: [Code; 4] = [
    Code::Bursts,
    Code::NotFirm,
    Code::PrefixHits,
    Code::TargetUnmeasurable,
];

impl Advice {
    /// The place of the reason that sets it apart. That a profile meets the target is true of all advice.
    fn main_place(&self) -> usize {
        self.reasons
            .iter()
            .position(|reason| reason.code != Code::MeetsTarget.name())
            .unwrap_or(0)
    }

    pub(crate) fn main_reason(&self) -> Option<&Reason> {
        self.reasons.get(self.main_place())
    }

    /// For a summary: the reasons up to the main one, and the vital ones.
    pub(crate) fn why(&self) -> String {
        let is_vital = |reason: &Reason| {
            (self.verdict == Verdict::Shrink && VITAL.map(Code::name).contains(&reason.code))
                || reason.code == Code::OthersActivity.name()
        };
        let shown = self
            .reasons
            .iter()
            .enumerate()
            .filter(|(at, reason)| *at <= self.main_place() || is_vital(reason));
        shown.map(|(_, reason)| &reason.message).join("; ")
    }
}

impl DecidedWorkload {
    /// The Action in a few words, such as `move to 1g.10gb`.
    pub fn phrase(&self) -> String {
        let (name, profile) = (
            self.action.kind.name(),
            self.candidate().map(|slice| &slice.profile),
        );
        match (self.action.kind, profile, self.advice().verdict) {
            (
                ActionKind::Move | ActionKind::MoveAfterRecut | ActionKind::Grow,
                Some(profile),
                _,
            ) => {
                format!("{name} to {profile}")
            }
            (ActionKind::Measure, Some(profile), _) if self.doubt().is_none() => {
                format!("{name} on {profile}")
            }
            (ActionKind::Keep, _, Verdict::NoFit) => format!("{name} (no fit)"),
            (ActionKind::Keep, _, Verdict::Unsizable) => format!("{name} (unsizable)"),
            _ => name.into(),
        }
    }

    /// Who changes the request, as a sentence.
    pub fn who(&self) -> Option<&'static str> {
        Some(match self.action.mover? {
            Mover::Policy => "The policy makes this change, where it runs with --mode apply.",
            Mover::Owner => "Its owner must make this change.",
        })
    }

    /// What the site or the workload's standing adds to the advice.
    pub fn site_reason(&self) -> Option<Reason> {
        let (advice, name) = (self.advice(), |profile: ProfileId| {
            &self.sized.gpu[profile].name
        });
        let today = self
            .action
            .ask
            .map_or(format!("stay on {}", advice.current_profile), |ask| {
                format!("ask for {}", name(ask))
            });
        let (code, message) = match self.action.why? {
            Why::FailedOnSlice => {
                let failure = self.sized.standing.watched.as_ref()?;
                let (profile, cause) = (&failure.profile, &failure.cause);
                let at = if failure.at.is_empty() {
                    String::new()
                } else {
                    format!(" at {}", failure.at)
                };
                (
                    Code::FailedOnSlice,
                    format!("a run on {profile} ended as {cause}{at}, so {today}"),
                )
            }
            Why::ModelNotOnSite => (Code::NotOnSite, format!("the site has no {}", advice.gpu)),
            Why::CurrentIsGone => (
                Code::NotOnSite,
                format!("the site has no {}, so {today}", advice.current_profile),
            ),
            Why::Unsettled(best) => {
                let question = self
                    .site
                    .unsettled_offer(&self.sized.gpu, name(best))?
                    .open_question()?;
                (
                    Code::SiteUnsettled,
                    format!(
                        "a {} would do, and the site may have one, so settle {question}",
                        name(best)
                    ),
                )
            }
            Why::NotCut(best)
                if self
                    .site
                    .offers_with(&advice.gpu, name(best))
                    .next()
                    .is_some() =>
            {
                (
                    Code::NotCutYet,
                    format!(
                        "every {} is down, drained or cordoned, so {today}",
                        name(best)
                    ),
                )
            }
            Why::NotCut(best) => (
                Code::NotCutYet,
                format!("no GPU has a {} today, so {today}", name(best)),
            ),
            Why::NoRoom(best) => (
                Code::NoRoom,
                format!("jobs would wait longer for a {}, so {today}", name(best)),
            ),
            Why::Barred(best, why) => (
                Code::NotOpen,
                format!("a {} would do, but {why}; so {today}", name(best)),
            ),
            Why::NotCountedOn => {
                let cause = if advice.facts.shares_device {
                    "it shares its device"
                } else {
                    "it has not run lately"
                };
                (
                    Code::NotCountedOn,
                    format!("{cause}, so no room is kept for this move, and no plan counts on it"),
                )
            }
        };
        Some(Reason::new(code, message))
    }

    /// What makes its Action one about waste or naming, which the advice on its size does not say.
    pub fn action_reason(&self) -> Option<Reason> {
        let advice = self.advice();
        let (code, message) = match (self.action.kind, self.doubt().map(|doubt| doubt.missing)) {
            (ActionKind::Release, _) => (
                Code::Release,
                format!(
                    "it left {} idle for hours on end",
                    show_gpu_time(self.savable())
                ),
            ),
            (ActionKind::FewerGpus, _) => (
                Code::BarelyBusy,
                format!(
                    "it takes several GPUs and keeps them {} busy",
                    show_percent(advice.activity?)
                ),
            ),
            (_, Some(Missing::OwnName(part))) => (
                Code::UnlikeJobs,
                format!(
                    "{} of its hours are of smaller jobs under the same name",
                    show_percent(part)
                ),
            ),
            _ => return None,
        };
        Some(Reason::new(code, message))
    }

    /// For a workload that uses its GPU, and was idle for a notable part of the period.
    fn held_idle(&self) -> Option<Reason> {
        let idle = self.hours.idle?;
        let all = self.hours.all?;
        if self.advice().facts.leaves_gpu_unused || idle <= 0.0 || idle < NOTABLE_IDLE_PART * all {
            return None;
        }
        let message = format!(
            "it was idle for {} of its {}",
            show_percent(idle / all),
            show_gpu_time(all)
        );
        Some(Reason::new(Code::HeldIdle, message))
    }

    pub fn reasons(&self) -> Vec<Reason> {
        self.action_reason()
            .into_iter()
            .chain(self.advice().reasons.iter().cloned())
            .chain(self.held_idle())
            .chain(self.site_reason())
            .collect()
    }

    /// The reasons for a summary, in one line.
    pub fn why(&self) -> String {
        let first = self.action_reason().into_iter().chain(self.site_reason());
        let is_about_size = self.action.ask.is_some()
            || !matches!(
                self.action.kind,
                ActionKind::Release | ActionKind::FewerGpus
            );
        first
            .map(|reason| reason.message)
            .chain(is_about_size.then(|| self.advice().why()))
            .join("; ")
    }

    /// Those at risk first, then the largest gains, then those that hold most.
    pub fn by_importance(&self, other: &Self) -> Ordering {
        let held = |decided: &Self| decided.hours.all.unwrap_or(0.0);
        let rank = |decided: &Self| {
            (
                !decided.advice().is_at_risk(),
                decided.action.kind == ActionKind::Keep,
            )
        };
        rank(self)
            .cmp(&rank(other))
            .then(other.savable().total_cmp(&self.savable()))
            .then(held(other).total_cmp(&held(self)))
    }
}
