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
    /// Whether a recent job has a name of its own, and joined this workload only by its likeness to the other jobs. A
    /// policy cannot see that likeness.
    pub has_recent_runs_under_another_name: bool,
    /// The profiles that qualify for a job with no target of its own. None unless the advice is for such a target.
    pub qualifying_without_own_target: Option<ProfileSet>,
    /// When a pod was last stuck on a slice while no mark could be seen, unless the operator has cleared that.
    pub last_stuck_without_mark_at: Option<i64>,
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

    /// Whether a profile qualifies for a job that gives no target of its own. False for one without an estimate.
    pub fn meets_usual_target(&self, profile: ProfileId) -> bool {
        match self.qualifying_without_own_target {
            Some(profiles) => profiles.contains(profile),
            None => self.candidate(profile).is_some_and(|slice| slice.qualifies),
        }
    }

    /// The profile that the advice names: the smallest that will do, or else the closest. None if it names none.
    pub fn advised(&self) -> Option<ProfileId> {
        self.gpu.id(self.advice.profile.as_deref()?)
    }

    /// Returns the profile on which the replay starts the workload, which is its current one. None for a scheduler's
    /// own pod, or if the catalog lacks the profile.
    pub fn replayed_profile(&self) -> Option<ProfileId> {
        if self.advice.kind == Kind::System {
            None
        } else {
            self.current
        }
    }

    /// Returns the profile that the owner's script asks for. That is a whole GPU if the policy rewrites the request,
    /// and otherwise the current profile, or None if the catalog lacks that.
    pub fn requested_profile(&self) -> Option<ProfileId> {
        if self.standing.is_placed_by_policy {
            Some(self.gpu.whole())
        } else {
            self.current
        }
    }

    /// Returns the scheduler that the workload's runs name. If they name none, it is the site's, and if that is unknown
    /// too, Slurm.
    pub fn scheduler(&self, site: &Site) -> Scheduler {
        if let Some(scheduler) = self.advice.request_style.scheduler {
            return scheduler;
        }
        site.scheduler
            .and_then(Scheduler::named)
            .unwrap_or(Scheduler::Slurm)
    }

    /// The part of the workload's name before its first slash, or the whole name if it has none.
    pub fn namespace(&self) -> &str {
        match self.advice.workload.split_once('/') {
            Some((namespace, _)) => namespace,
            None => &self.advice.workload,
        }
    }

    /// Whether the site has a device of this model and profile that takes jobs. False if the site is not known.
    pub fn is_in_service(&self, profile: ProfileId, site: &Site) -> bool {
        site.count(&self.gpu.name, &self.gpu[profile].name) > 0
    }

    /// Whether a job has failed on the workload's current profile with no successful retry since, although the advice
    /// sees no lack of time or memory there.
    pub(super) fn has_unexplained_failure(&self) -> bool {
        let Some(failure) = &self.standing.watched else {
            return false;
        };
        failure.profile == self.advice.current_profile && !self.advice.is_at_risk()
    }

    /// Whether `profile` is a slice on which a job takes less GPU time than on a whole GPU. False for a profile without
    /// an estimate.
    pub fn gains_on_whole_gpu(&self, profile: ProfileId) -> bool {
        self.candidate(profile)
            .is_some_and(|slice| slice.share < 1.0 && self.advice.cost_against_whole(slice) < 1.0)
    }

    /// Returns the fraction of the workload's GPU-hours that a change to `profile` would free. None if the current
    /// profile is unknown or the same, if no profile fits or a failure is being watched, or if there is no estimate.
    /// Also None for a saving on a larger profile that rests only on an assumed speed-up.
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

    /// Returns the GPU-hours that `frees` comes to over the workload's whole history. 0 if `frees` is None, or the
    /// hours are unknown.
    pub fn hours_freed(&self, frees: Option<FreedHours>) -> f64 {
        frees.and_then(|frees| frees.of(self.held)).unwrap_or(0.0)
    }

    /// Returns the profiles that the workload may be given: those that meet its targets, or one substitute if none
    /// does. While a failure is being watched, each is raised above the size that failed. Empty for a system pod, or if
    /// the current profile is unknown.
    pub(super) fn profiles_that_will_do(&self) -> ProfileSet {
        let Some(current) = self.replayed_profile() else {
            return ProfileSet::default();
        };
        if self.advice.must_ask_for_fewer_gpus_first() && !self.advice.is_at_risk() {
            return current.into();
        }
        self.qualifying_profiles(current)
            .iter()
            .map(|profile| self.raise_if_pointless_or_unsafe(profile, current))
            .collect()
    }

    /// Returns the profiles that meet the workload's targets. If none does, or the workload is a service that is sized
    /// for a rate, returns only the advised profile, or `current` if none is advised. A workload that fits nowhere gets
    /// the closest profile, or else a whole GPU, and never less than `current`.
    fn qualifying_profiles(&self, current: ProfileId) -> ProfileSet {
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

    /// Returns the profile to ask for in place of `profile`, which is usually `profile` itself. An instance that fills
    /// a GPU becomes a whole GPU, unless it is `current`.
    ///
    /// While a failure is being watched, a profile that is no larger than the failed one becomes a whole GPU, and any
    /// other becomes at least `current`. A failure on a profile that the catalog lacks is ignored.
    fn raise_if_pointless_or_unsafe(&self, profile: ProfileId, current: ProfileId) -> ProfileId {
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
