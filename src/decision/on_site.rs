//! A workload as it stands on one site: which profiles it may ask for, and who would change its request.
//! It does not know whether those profiles have room.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    DecisionContext, SizedWorkload,
    access::OfferAccess,
    closed_slices,
    policy_limit::{self, PolicyLimit},
    room::JobNeeds,
};
use crate::{
    hardware::{PerProfile, ProfileId, ProfileSet},
    model::{
        Reason, Site,
        action::Mover,
        codes::{Memory, Verdict},
        policy::Mode,
    },
    tuning::advice::Candidate,
};

/// One workload on one GPU model, while `decide` settles which profile it gets.
pub(crate) struct WorkloadOnSite<'a> {
    pub sized: &'a SizedWorkload,
    pub policy_limit: PolicyLimit,
    /// Whether more of the workload's jobs are expected.
    pub is_recurring: bool,
    /// The profiles that would do, whether or not the site has them.
    pub will_do: ProfileSet,
    /// What the replay needs to know. None if the workload takes no part in the replay.
    pub needs: Option<Arc<JobNeeds>>,
    pub(super) access: OfferAccess,
    /// The profiles that other workloads hold all of the time.
    pub(super) never_free: ProfileSet,
    /// The slices to which the policy may not send the workload today, and why.
    pub(super) closed: Vec<(ProfileId, Reason)>,
    /// The profile on which the replay found room. None if the workload was not replayed.
    pub(super) settled: Option<ProfileId>,
    /// Where the policy may send a few of the workload's jobs.
    pub(super) trial: Option<ProfileId>,
}

/// Somebody who would change a workload's request, and the profiles among which they may choose.
struct MoverAndChoices {
    mover: Mover,
    profiles: ProfileSet,
}

/// Works out, for each workload on each GPU model, which profiles it may ask for on the site and who would change its
/// request. Also records where the policy may not move it: because the policy is full, a queue is slow, or a quota is
/// too small. A system pod, or a workload whose current profile is unknown, gets no `needs` and is not replayed.
///
/// `sized_workloads` must be sorted by workload name. The result has the same order.
pub(crate) fn workloads_on_site<'a>(
    sized_workloads: &[&'a SizedWorkload],
    context: DecisionContext,
) -> Vec<WorkloadOnSite<'a>> {
    let mut all = Vec::with_capacity(sized_workloads.len());
    for on_each_model in sized_workloads.chunk_by(|a, b| a.advice.workload == b.advice.workload) {
        for sized in on_each_model {
            all.push(WorkloadOnSite::new(sized, on_each_model, context));
        }
    }
    closed_slices::only_advise_where_policy_is_full(&mut all, context.site);
    for on_site in &mut all {
        if let Some(current) = on_site.sized.replayed_profile() {
            on_site.needs = Some(Arc::new(on_site.job_needs(current, context.site)));
        }
    }
    for mut on_one_model in replayed_by_model(&mut all, context.site) {
        closed_slices::close_slices_to_policy(&mut on_one_model, context);
    }
    all
}

/// Groups the workloads by GPU model, with the groups in no fixed order. Leaves out a workload that has no `needs`, and
/// so is not replayed, or whose model the site lacks.
pub(super) fn replayed_by_model<'all, 'a>(
    all: &'all mut [WorkloadOnSite<'a>],
    site: &Site,
) -> impl Iterator<Item = Vec<&'all mut WorkloadOnSite<'a>>> + use<'all, 'a> {
    all.iter_mut()
        .filter(|on_site| on_site.needs.is_some() && site.has_model(&on_site.sized.gpu.name))
        .into_group_map_by(|on_site| on_site.sized.gpu.name.clone())
        .into_values()
}

impl<'a> WorkloadOnSite<'a> {
    /// Works out what one workload's own runs allow on the site. What depends on other workloads is left empty.
    /// `on_each_model` has the same workload on every GPU model that it ran on, `sized` among them.
    fn new(
        sized: &'a SizedWorkload,
        on_each_model: &[&SizedWorkload],
        context: DecisionContext,
    ) -> Self {
        let access = OfferAccess::of(sized, context.site);
        Self {
            sized,
            policy_limit: policy_limit::of(sized, on_each_model, &access, context),
            access,
            is_recurring: sized.jobs.is_expected_back_at(context.replayed.until),
            will_do: sized.profiles_that_will_do(),
            // `workloads_on_site` fills these in, once every workload's policy limit is known.
            needs: None,
            closed: Vec::new(),
            // `decide` fills these in from the replay.
            never_free: ProfileSet::default(),
            settled: None,
            trial: None,
        }
    }

    /// Returns who is expected to change the workload's request: the policy or its owner. None if nobody is, or the
    /// workload is not replayed.
    pub fn mover(&self) -> Option<Mover> {
        self.needs.as_ref()?.mover
    }

    /// Why the policy may not send the workload to a profile today. None if no queue or quota closes it.
    pub(super) fn why_closed(&self, profile: ProfileId) -> Option<Reason> {
        let (_, reason) = self.closed.iter().find(|(closed, _)| *closed == profile)?;
        Some(*reason)
    }

    /// Whether the replay should keep room for a change of the workload's request. More of its jobs must be expected,
    /// and they must be ones that the replay can run singly: with dates, on devices of their own, and not a service
    /// that is sized for a rate.
    ///
    /// No room is kept for advice to shrink that is not firm, or after a failure that nothing explains.
    fn can_be_counted_on(&self) -> bool {
        let sized = self.sized;
        let advice = &sized.advice;
        let is_only_a_try = !advice.firm && advice.verdict == Verdict::Shrink;
        let is_replayed_job_by_job =
            sized.jobs.has_replayable_runs && !advice.facts.shares_device && !advice.has_rate();
        self.is_recurring
            && !is_only_a_try
            && !sized.has_unexplained_failure()
            && is_replayed_job_by_job
    }

    /// Returns the slices to which the policy could send the workload: those that meet its needs, take less GPU time
    /// than a whole GPU, and have a queue that its jobs are sure to reach.
    pub(super) fn slices_for_policy(&self) -> ProfileSet {
        self.will_do
            .iter()
            .filter(|profile| self.sized.gains_on_whole_gpu(*profile))
            .filter(|profile| self.access.is_open_to_policy(*profile))
            .collect()
    }

    /// Returns every slice to which the policy may send one of the workload's jobs, if that job has the time: the job is
    /// sure to work and to start there, and no queue or quota closes the slice.
    pub(super) fn open_slices(&self) -> ProfileSet {
        let sized = self.sized;
        let is_sure_to_work = |profile: ProfileId| {
            sized
                .candidate(profile)
                .is_some_and(|slice| slice.share < 1.0 && sized.advice.is_sure_to_work_on(slice))
        };
        let has_quota_left = |profile: ProfileId| {
            let quota = self.access.quota(profile);
            quota.is_none_or(|quota| quota.used < quota.hard)
        };
        sized
            .gpu
            .ids()
            .filter(|profile| is_sure_to_work(*profile))
            .filter(|profile| self.access.is_open_to_policy(*profile))
            .filter(|profile| self.why_closed(*profile).is_none() && has_quota_left(*profile))
            .collect()
    }

    /// Whether the policy gave the workload its slice, and will not do so again. That is so while a failure on a slice
    /// is being watched, or if the workload still recurs and the policy may no longer rewrite its requests. On a site
    /// that is not known, only a failure counts.
    pub(super) fn is_dropped_by_policy(&self, site: &Site) -> bool {
        let standing = &self.sized.standing;
        let is_beyond_policy =
            site.is_known() && self.is_recurring && self.policy_limit.mode < Mode::OptIn;
        standing.is_placed_by_policy && (standing.watched.is_some() || is_beyond_policy)
    }

    /// Returns who would change the workload's request, and the profiles among which they may choose. None if its jobs
    /// are expected to go on as they do.
    ///
    /// The only choice is a whole GPU once the policy has dropped the workload, or a recurring workload has failed for
    /// no known reason. The policy chooses if it may rewrite the request, and has placed the workload already or could
    /// send it from a whole GPU to a slice. Otherwise the owner chooses, and may also stay on `current` unless the
    /// workload risks a missed target or being killed there.
    fn mover_and_choices(&self, current: ProfileId, site: &Site) -> Option<MoverAndChoices> {
        let sized = self.sized;
        let whole = sized.gpu.whole();
        // A job that the policy no longer rewrites gets the whole GPU that its script asks for.
        if self.is_dropped_by_policy(site) {
            return Some(MoverAndChoices {
                mover: Mover::Policy,
                profiles: whole.into(),
            });
        }
        if sized.has_unexplained_failure() && self.is_recurring {
            return Some(MoverAndChoices {
                mover: Mover::Owner,
                profiles: whole.into(),
            });
        }
        if !self.can_be_counted_on() {
            return None;
        }
        if self.policy_limit.mode == Mode::Apply {
            let slices = self.slices_for_policy();
            let can_be_sent = current == whole && !slices.is_empty();
            if sized.standing.is_placed_by_policy || can_be_sent {
                return Some(MoverAndChoices {
                    mover: Mover::Policy,
                    profiles: slices.with(whole),
                });
            }
        }
        let mut profiles = self.will_do;
        if !sized.advice.is_at_risk() {
            profiles = profiles.with(current);
        }
        Some(MoverAndChoices {
            mover: Mover::Owner,
            profiles,
        })
    }

    /// Returns what the replay must know of the workload: which profiles it may ask for, who chooses, which queues it
    /// can join, and how fast it runs on each profile. A profile without an estimate gets a slowdown of 1, and counts
    /// as meeting the target. If nobody would change its request, the workload may ask for `current`, a larger profile
    /// that will do, or the whole GPU.
    fn job_needs(&self, current: ProfileId, site: &Site) -> JobNeeds {
        let gpu = &self.sized.gpu;
        let candidates = PerProfile::new(gpu, |profile| self.sized.candidate(profile));
        let larger: ProfileSet = self
            .will_do
            .iter()
            .filter(|profile| *profile > current)
            .collect();
        let fallbacks = larger.with(current).with(gpu.whole());
        let choices = self.mover_and_choices(current, site);
        let mover = choices.as_ref().map(|choices| choices.mover);
        // The policy sends jobs to a slice only through a queue in which they are sure to start.
        let needs_sure_queue = |profile| mover == Some(Mover::Policy) && profile != gpu.whole();
        JobNeeds {
            name: self.sized.advice.workload.clone(),
            current,
            acceptable: choices.map_or(fallbacks, |choices| choices.profiles),
            fallbacks,
            mover,
            queues: self.access.queues(needs_sure_queue),
            pace: candidates
                .map(|_, candidate| candidate.map_or(1.0, |candidate| candidate.slowdown)),
            on_target: gpu
                .ids()
                .filter(|profile| is_on_target(candidates[*profile]))
                .collect(),
        }
    }
}

/// Whether a job is likely to meet its target on a profile, and is not known to need more memory than that has. True if
/// there is no estimate for the profile.
fn is_on_target(candidate: Option<&Candidate>) -> bool {
    match candidate {
        Some(slice) => slice.likely_meets_target && slice.memory != Memory::TooSmall,
        None => true,
    }
}

#[cfg(test)]
mod tests {
    use crate::{decision::testing::*, model::Reason};

    const SITE: &str = "full, 1g.5gb 3g.20gb";

    #[test]
    fn the_policy_moves_only_requests_for_a_whole_gpu() {
        let on_3g = Job {
            profile: "3g.20gb",
            busy: 0.01,
            ..LIGHT
        };
        let after_whole = |job: Job| actions(&[LIGHT.on(1..=3), job.on(4..=5)], SITE);
        assert_eq!(after_whole(on_3g), ["move to 1g.5gb by Owner"]);
        assert_eq!(
            after_whole(Job {
                policy: "apply",
                ..on_3g
            }),
            ["move to 1g.5gb by Policy"]
        );
    }

    #[test]
    fn no_room_is_kept_for_a_workload_that_is_not_expected_back() {
        let all = decided_workloads(
            &[
                Job {
                    workload: "u/once",
                    ..LIGHT
                }
                .on([1]),
                LIGHT.on(1..=5),
            ],
            SITE,
        );
        assert_eq!(
            [all[0].action.why, all[1].action.why],
            [None, Some(Reason::NotCountedOnAfterPause)]
        );
    }

    #[test]
    fn a_workload_under_watch_gets_its_whole_gpu_back() {
        assert_eq!(
            actions(&[LIGHT.on(1..=3), CRASH.on([4])], SITE),
            ["measure on full by Policy"]
        );
        let unmarked = Job {
            policy: "",
            ..CRASH
        };
        assert_eq!(
            actions(&[LIGHT.on(1..=3), unmarked.on([4])], SITE),
            ["measure on full by Owner"]
        );
    }

    #[test]
    fn it_is_not_sent_to_a_slice_on_which_a_trial_has_just_failed() {
        let runs = [
            LIGHT.on(1..=3),
            Job {
                policy: "trial",
                ..CRASH
            }
            .on([4]),
        ];
        assert_eq!(actions(&runs, SITE), ["keep"]);
    }
}
