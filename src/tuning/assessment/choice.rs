//! Picks the profile to advise, the cheapest one, and the one to try next.

use super::Assessment;
use crate::{
    hardware::ProfileId,
    tuning::codes::{Basis, Memory, Verdict},
};

/// A cost must be under this part of another to count as lower. Less is within the noise of repeats.
const CLEARLY_CHEAPER: f64 = 0.97;

/// No trial is proposed whose estimate is over this many times its target.
const PATIENCE: f64 = 2.0;

#[derive(Clone, Copy)]
pub(crate) struct Choice {
    pub verdict: Verdict,
    /// The advised profile or, where none qualifies, the closest.
    pub profile: Option<ProfileId>,
}

impl Choice {
    /// The profile, if it qualifies.
    pub fn advised(self) -> Option<ProfileId> {
        if self.verdict == Verdict::NoFit {
            None
        } else {
            self.profile
        }
    }
}

impl Assessment<'_> {
    pub fn choose(&self) -> Choice {
        let current = self.evidence.current;
        let (verdict, profile) = match self.profiles().find(|profile| self.qualifies(*profile)) {
            Some(first) if self.verdict(first) == Verdict::Shrink => (Verdict::Shrink, Some(first)),
            Some(_) if self.qualifies(current) => (Verdict::Keep, Some(current)),
            Some(first) => (Verdict::Grow, self.best_known_like(first)),
            None => (Verdict::NoFit, self.closest()),
        };
        Choice { verdict, profile }
    }

    /// Of the qualifying profiles with the share of `first`, the one that most is known of.
    fn best_known_like(&self, first: ProfileId) -> Option<ProfileId> {
        let reference = self.evidence.gpu.first_of(self.evidence.reference);
        let as_small = self
            .profiles()
            .filter(|other| self.share(*other) == self.share(first) && self.qualifies(*other));
        as_small.min_by_key(|profile| (self.shown(*profile).basis, *profile != reference))
    }

    /// The profile that misses the target by least, among those that nothing else speaks against.
    fn closest(&self) -> Option<ProfileId> {
        let miss = |profile| self.excess_of_bound(profile);
        let time = |profile| self.shown(profile).median;
        let possible = self
            .profiles()
            .rev()
            .filter(|profile| self.obstacle(*profile).is_none());
        possible.min_by(|a, b| {
            miss(*a)
                .total_cmp(&miss(*b))
                .then(time(*a).total_cmp(&time(*b)))
        })
    }

    /// Whether a run there is possible, and would measure something new.
    fn is_worth_a_trial(&self, profile: ProfileId) -> bool {
        let memory = self.memory.verdicts[profile];
        let is_untried = self.shown(profile).basis != Basis::Measured || memory == Memory::Unknown;
        profile != self.evidence.current
            && memory != Memory::TooSmall
            && self.unsuitable(profile).is_none()
            && is_untried
    }

    /// Whether a trial there may meet the target, and should not outlast its owner's patience.
    pub fn is_a_hopeful_trial(&self, profile: ProfileId) -> bool {
        let is_hopeful = match self.shown(profile).basis {
            Basis::Assumed => self.excess_of_median(profile) <= PATIENCE,
            _ => self.likely_meets_target(profile),
        };
        is_hopeful && self.is_worth_a_trial(profile)
    }

    /// The profile on which a run may change the advice. Trials step down from the nearest size, so that none is very late.
    pub fn next_trial(&self, choice: Choice) -> Option<ProfileId> {
        let Some(advised) = choice.advised() else {
            let largest = self
                .profiles()
                .rfind(|profile| self.is_worth_a_trial(*profile));
            return largest.filter(|largest| *largest > self.evidence.current);
        };
        let mut smaller = self
            .profiles()
            .filter(|profile| self.share(*profile) < self.share(advised));
        let hopeful = smaller.rfind(|profile| self.is_a_hopeful_trial(*profile));
        hopeful.or(self.is_worth_a_trial(advised).then_some(advised))
    }

    /// GPU time for the same work. Only its ratio between profiles has a meaning.
    pub fn cost(&self, profile: ProfileId) -> f64 {
        self.share(profile) * self.shown(profile).median.exp()
    }

    /// A qualifying profile that uses clearly less GPU time than the smallest does.
    pub fn cheaper_than(&self, advised: ProfileId) -> Option<ProfileId> {
        if self.evidence.traits.has_fixed_length() {
            return None;
        }
        let larger = self
            .profiles()
            .filter(|profile| self.share(*profile) > self.share(advised));
        let known = larger.filter(|profile| {
            self.qualifies(*profile) && self.shown(*profile).basis != Basis::Assumed
        });
        let cheapest = known.min_by(|a, b| self.cost(*a).total_cmp(&self.cost(*b)))?;
        (self.cost(cheapest) < CLEARLY_CHEAPER * self.cost(advised)).then_some(cheapest)
    }
}
