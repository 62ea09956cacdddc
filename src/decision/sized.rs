//! What one workload's runs say, before any other workload is looked at. It does not know which slices have room.

use std::sync::Arc;

use arcstr::ArcStr;

use super::{WorkloadJobs, standing::Standing};
use crate::{
    hardware::{Gpu, ProfileId, ProfileSet},
    model::{
        Kind, Site,
        codes::{Basis, Verdict},
        hours::{FreedHours, HoursHeld},
        policy::Mode,
    },
    schedulers::Scheduler,
    tuning::{Advice, advice::Candidate},
};

/// All that is known of one workload on one GPU model, whatever the site offers.
pub(crate) struct SizedWorkload {
    pub gpu: Arc<Gpu>,
    pub advice: Advice,
    /// The advice's current profile. None if the catalog lacks it.
    pub current: Option<ProfileId>,
    pub standing: Standing,
    pub jobs: WorkloadJobs,
    /// Whether any recent job got its name only from its siblings, which a policy cannot see.
    pub is_named_by_evidence: bool,
    /// The name by which the targets file knows the workload.
    pub listed_as: Option<ArcStr>,
    /// How far the targets file lets the policy go with the workload. None if the file does not say.
    pub wish: Option<Mode>,
    /// Over the whole history, so that no period changes an Action.
    pub held: HoursHeld,
}

impl SizedWorkload {
    /// The advice's figures for a profile. None if the workload was not sized for that profile.
    pub fn candidate(&self, profile: ProfileId) -> Option<&Candidate> {
        self.advice.candidate(&self.gpu[profile].name)
    }

    /// The profile that the advice names: the smallest that will do, or else the closest. None if it names none.
    pub fn advised(&self) -> Option<ProfileId> {
        self.gpu.id(self.advice.profile.as_deref()?)
    }

    /// The profile on which the replay starts the workload. None for a scheduler's own pod, or an unknown profile.
    pub fn replayed_profile(&self) -> Option<ProfileId> {
        if self.advice.kind == Kind::System {
            None
        } else {
            self.current
        }
    }

    /// The profile that the owner's script asks for. Under the policy that is a whole GPU, whatever the jobs get.
    pub(super) fn requested_profile(&self) -> Option<ProfileId> {
        if self.standing.is_placed_by_policy {
            Some(self.gpu.whole())
        } else {
            self.current
        }
    }

    /// The workload's scheduler. Runs that name none are taken for the site's, or else for Slurm's.
    pub fn scheduler(&self, site: &Site) -> Scheduler {
        if let Some(scheduler) = self.advice.request_style.scheduler {
            return scheduler;
        }
        site.scheduler
            .and_then(Scheduler::named)
            .unwrap_or(Scheduler::Slurm)
    }

    /// The part of the workload's name before its first slash, or the whole name if it has none.
    pub(super) fn namespace(&self) -> &str {
        match self.advice.workload.split_once('/') {
            Some((namespace, _)) => namespace,
            None => &self.advice.workload,
        }
    }

    /// Whether the site has a device of this model and profile that takes jobs. False if the site is not known.
    pub fn is_in_service(&self, profile: ProfileId, site: &Site) -> bool {
        site.count(&self.gpu.name, &self.gpu[profile].name) > 0
    }

    /// Whether a job has just failed on the workload's current size, and neither its time nor its memory shows why.
    pub(super) fn has_unexplained_failure(&self) -> bool {
        let Some(failure) = &self.standing.watched else {
            return false;
        };
        failure.profile == self.advice.current_profile && !self.advice.is_at_risk()
    }

    /// Whether a job takes less GPU time on a slice than on the whole GPU that a policy's jobs ask for.
    /// False for a profile without an estimate.
    pub(super) fn gains_on_whole_gpu(&self, profile: ProfileId) -> bool {
        self.candidate(profile)
            .is_some_and(|slice| slice.share < 1.0 && self.advice.cost_against_whole(slice) < 1.0)
    }

    /// The part of the workload's hours that a change to a profile would free.
    /// None if that is no change, is forced by a failure or a missed target, or has no estimate.
    pub fn part_savable_on(&self, profile: ProfileId) -> Option<f64> {
        let current = self.current?;
        let is_forced = self.advice.verdict == Verdict::NoFit || self.standing.watched.is_some();
        if profile == current || is_forced {
            return None;
        }
        let slice = self.candidate(profile)?;
        let part = slice.part_savable.get()?;
        // A larger size saves only by a speed-up, and an assumed one is no ground for that.
        if profile > current && slice.basis == Basis::Assumed && part > 0.0 {
            return None;
        }
        Some(part)
    }

    /// The GPU-hours that would have been freed in the whole history, or 0 if they are not known.
    pub fn hours_freed(&self, frees: Option<FreedHours>) -> f64 {
        frees.and_then(|frees| frees.of(self.held)).unwrap_or(0.0)
    }

    /// The profiles that the workload may be given, after any failure on a slice. Empty if it is not replayed.
    pub(super) fn profiles_that_will_do(&self) -> ProfileSet {
        let Some(current) = self.replayed_profile() else {
            return ProfileSet::default();
        };
        self.qualifying(current)
            .iter()
            .map(|profile| self.raised_if_need_be(profile, current))
            .collect()
    }

    /// The profiles that meet the workload's targets, or the one that stands in for them if none does.
    fn qualifying(&self, current: ProfileId) -> ProfileSet {
        let profiles: ProfileSet = self
            .advice
            .candidates
            .iter()
            .filter(|candidate| candidate.qualifies)
            .filter_map(|candidate| self.gpu.id(&candidate.profile))
            .collect();
        // A service with a rate has its replicas counted for one profile only.
        if !profiles.is_empty() && !self.advice.has_rate() {
            return profiles;
        }
        if self.advice.verdict == Verdict::NoFit {
            // A workload that fits nowhere gets the closest profile or a whole GPU, and never less than it has.
            let closest = self.advised().unwrap_or(self.gpu.whole());
            return closest.max(current).into();
        }
        self.advised().unwrap_or(current).into()
    }

    /// Replaces a qualifying profile by a larger one, where asking for that profile would be pointless or unsafe.
    fn raised_if_need_be(&self, profile: ProfileId, current: ProfileId) -> ProfileId {
        let gpu = &self.gpu;
        // One instance that fills a GPU is no gain on that GPU.
        if profile != current && gpu[profile].share >= 1.0 {
            return gpu.whole();
        }
        // Without a recent failure on a known size, the profile stands.
        let failure = self.standing.watched.as_ref();
        let Some(failed_size) = failure.and_then(|failure| gpu.size_named(&failure.profile)) else {
            return profile;
        };
        if gpu.size_of(profile) <= failed_size {
            gpu.whole()
        } else {
            profile.max(current)
        }
    }
}
