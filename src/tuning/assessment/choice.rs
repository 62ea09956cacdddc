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
    /// Returns the chosen profile if it qualifies. None if the verdict is `NoFit`, where the profile is only the
    /// closest.
    pub fn advised(self) -> Option<ProfileId> {
        if self.verdict == Verdict::NoFit {
            None
        } else {
            self.profile
        }
    }
}

/// Chooses the smallest profile that qualifies, if it is smaller than the current one. Otherwise the workload keeps its
/// profile if that qualifies, and grows if not. If no profile qualifies, the verdict is `NoFit` with the closest one.
pub(crate) fn choose(assessment: &Assessment) -> ChosenProfile {
    let current = assessment.evidence.current;
    let Some(smallest) = assessment
        .profiles()
        .find(|profile| assessment.qualifies(*profile))
    else {
        return ChosenProfile {
            verdict: Verdict::NoFit,
            profile: closest_to_target(assessment),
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
            profile: best_known_with_share_of(assessment, smallest),
        }
    }
}

/// Of the qualifying profiles with the same share of the GPU as `like`, returns the one whose estimate rests on the
/// best evidence, preferring the reference profile in a tie. None if none qualifies.
fn best_known_with_share_of(assessment: &Assessment, like: ProfileId) -> Option<ProfileId> {
    let reference = assessment
        .evidence
        .gpu
        .first_profile_of(assessment.evidence.reference);
    assessment
        .profiles()
        .filter(|other| assessment.share(*other) == assessment.share(like))
        .filter(|other| assessment.qualifies(*other))
        .min_by_key(|other| (assessment.shown_estimate(*other).basis, *other != reference))
}

/// Returns the profile that misses the target by least, among those that fail on speed alone. A tie goes to the faster,
/// and then to the larger. None if every profile is ruled out or lacks memory.
fn closest_to_target(assessment: &Assessment) -> Option<ProfileId> {
    let miss = |profile| assessment.excess_of_bound(profile);
    let time = |profile| assessment.shown_estimate(profile).median;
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

/// Whether a trial on a profile would measure a speed or a need for memory that is not known yet. False for the current
/// profile, and for one that is ruled out or known to have too little memory.
fn is_worth_a_trial(assessment: &Assessment, profile: ProfileId) -> bool {
    let memory = assessment.memory.verdicts[profile];
    let is_untried =
        assessment.shown_estimate(profile).basis != Basis::Measured || memory == Memory::Unknown;
    profile != assessment.evidence.current
        && memory != Memory::TooSmall
        && assessment.reason_to_rule_out(profile).is_none()
        && is_untried
}

/// Whether a trial on a profile would teach something, and its median estimate meets the target. An estimate that only
/// assumes linear scaling may be up to [`PATIENCE`] times over the target.
pub(super) fn is_a_hopeful_trial(assessment: &Assessment, profile: ProfileId) -> bool {
    let is_hopeful = if assessment.shown_estimate(profile).basis == Basis::Assumed {
        assessment.excess_of_median(profile) <= PATIENCE
    } else {
        assessment.likely_meets_target(profile)
    };
    is_hopeful && is_worth_a_trial(assessment, profile)
}

/// Returns the profile on which one more run may change the advice: the largest hopeful one below the advised profile,
/// so that no trial is very slow, or else the advised profile if it is untried. If nothing qualifies, it is the largest
/// untried profile above the current one. None if there is no such profile.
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

/// Returns the GPU time that the same work takes on a profile. Only its ratio between profiles has a meaning.
fn cost(assessment: &Assessment, profile: ProfileId) -> f64 {
    assessment.share(profile) * assessment.shown_estimate(profile).median.exp()
}

/// Returns the qualifying profile larger than `advised` that uses the least GPU time, if that is clearly less than
/// `advised` uses. Profiles whose speed is only assumed are passed over. None if there is none, or if the workload's
/// runs last as long on any profile.
pub(crate) fn cheaper_than(assessment: &Assessment, advised: ProfileId) -> Option<ProfileId> {
    if assessment.evidence.traits.has_fixed_length() {
        return None;
    }
    let cheapest = assessment
        .profiles()
        .filter(|profile| assessment.share(*profile) > assessment.share(advised))
        .filter(|profile| assessment.qualifies(*profile))
        .filter(|profile| assessment.shown_estimate(*profile).basis != Basis::Assumed)
        .min_by(|a, b| cost(assessment, *a).total_cmp(&cost(assessment, *b)))?;
    if cost(assessment, cheapest) < CLEARLY_CHEAPER * cost(assessment, advised) {
        Some(cheapest)
    } else {
        None
    }
}
