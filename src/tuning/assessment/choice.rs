//! Picks the profile to advise, the cheapest one, and the one to try next. It does not know what the site offers.

use super::Assessment;
use crate::{
    hardware::ProfileId,
    model::codes::{Basis, Memory, Verdict},
};

/// A cost must be under this part of another to count as lower. Less is within the noise of repeats.
const CLEARLY_CHEAPER: f64 = 0.97;

/// No trial is proposed whose estimate is over this many times its target.
const PATIENCE: f64 = 2.0;

/// The outcome of sizing one workload.
#[derive(Clone, Copy)]
pub(crate) struct ChosenProfile {
    pub verdict: Verdict,
    /// The advised profile or, where none qualifies, the closest. None if no profile passes the gates.
    pub profile: Option<ProfileId>,
}

impl ChosenProfile {
    /// The profile, if it qualifies.
    pub fn advised(self) -> Option<ProfileId> {
        if self.verdict == Verdict::NoFit {
            None
        } else {
            self.profile
        }
    }
}

/// Chooses the smallest profile that qualifies. A workload stays on its own profile if that qualifies and is as small.
pub(crate) fn choose(assessment: &Assessment) -> ChosenProfile {
    let current = assessment.evidence.current;
    let Some(smallest) = assessment
        .profiles()
        .find(|profile| assessment.qualifies(*profile))
    else {
        return ChosenProfile {
            verdict: Verdict::NoFit,
            profile: closest(assessment),
        };
    };
    if assessment.verdict(smallest) == Verdict::Shrink {
        ChosenProfile {
            verdict: Verdict::Shrink,
            profile: Some(smallest),
        }
    } else if assessment.qualifies(current) {
        ChosenProfile {
            verdict: Verdict::Keep,
            profile: Some(current),
        }
    } else {
        ChosenProfile {
            verdict: Verdict::Grow,
            profile: best_known_like(assessment, smallest),
        }
    }
}

/// Of the qualifying profiles with the share of `like`, the one whose estimate is firmest.
fn best_known_like(assessment: &Assessment, like: ProfileId) -> Option<ProfileId> {
    let reference = assessment
        .evidence
        .gpu
        .first_of(assessment.evidence.reference);
    assessment
        .profiles()
        .filter(|other| assessment.share(*other) == assessment.share(like))
        .filter(|other| assessment.qualifies(*other))
        .min_by_key(|other| (assessment.shown(*other).basis, *other != reference))
}

/// The profile that misses the target by least, among those that nothing else speaks against.
fn closest(assessment: &Assessment) -> Option<ProfileId> {
    let miss = |profile| assessment.excess_of_bound(profile);
    let time = |profile| assessment.shown(profile).median;
    assessment
        .profiles()
        .rev()
        .filter(|profile| assessment.passes_gates(*profile))
        .min_by(|a, b| {
            miss(*a)
                .total_cmp(&miss(*b))
                .then(time(*a).total_cmp(&time(*b)))
        })
}

/// Whether a run on a profile is possible, and would measure a speed or a need for memory that is not known yet.
fn is_worth_a_trial(assessment: &Assessment, profile: ProfileId) -> bool {
    let memory = assessment.memory.verdicts[profile];
    let is_untried =
        assessment.shown(profile).basis != Basis::Measured || memory == Memory::Unknown;
    profile != assessment.evidence.current
        && memory != Memory::TooSmall
        && assessment.reason_to_rule_out(profile).is_none()
        && is_untried
}

/// Whether a trial on a profile may meet the target, and should not outlast its owner's patience.
pub(super) fn is_a_hopeful_trial(assessment: &Assessment, profile: ProfileId) -> bool {
    let is_hopeful = if assessment.shown(profile).basis == Basis::Assumed {
        assessment.excess_of_median(profile) <= PATIENCE
    } else {
        assessment.likely_meets_target(profile)
    };
    is_hopeful && is_worth_a_trial(assessment, profile)
}

/// The profile on which a run may change the advice. Trials step down from the nearest size, so that none is very late.
pub(crate) fn next_trial(assessment: &Assessment, chosen: ChosenProfile) -> Option<ProfileId> {
    let Some(advised) = chosen.advised() else {
        // Nothing qualifies, so only a larger size could help.
        return assessment
            .profiles()
            .filter(|profile| *profile > assessment.evidence.current)
            .rfind(|profile| is_worth_a_trial(assessment, *profile));
    };
    let next_smaller = assessment
        .profiles()
        .filter(|profile| assessment.share(*profile) < assessment.share(advised))
        .rfind(|profile| is_a_hopeful_trial(assessment, *profile));
    if next_smaller.is_none() && is_worth_a_trial(assessment, advised) {
        return Some(advised);
    }
    next_smaller
}

/// GPU time for the same work. Only its ratio between profiles has a meaning.
fn cost(assessment: &Assessment, profile: ProfileId) -> f64 {
    assessment.share(profile) * assessment.shown(profile).median.exp()
}

/// A larger qualifying profile that uses clearly less GPU time than `advised`. An assumed speed is no ground for that.
pub(crate) fn cheaper_than(assessment: &Assessment, advised: ProfileId) -> Option<ProfileId> {
    if assessment.evidence.traits.has_fixed_length() {
        return None;
    }
    let cheapest = assessment
        .profiles()
        .filter(|profile| assessment.share(*profile) > assessment.share(advised))
        .filter(|profile| assessment.qualifies(*profile))
        .filter(|profile| assessment.shown(*profile).basis != Basis::Assumed)
        .min_by(|a, b| cost(assessment, *a).total_cmp(&cost(assessment, *b)))?;
    if cost(assessment, cheapest) < CLEARLY_CHEAPER * cost(assessment, advised) {
        Some(cheapest)
    } else {
        None
    }
}
