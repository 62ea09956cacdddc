//! What a workload may ask of a site, and who would change its request.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    DecisionContext, SizedWorkload,
    access::Access,
    limits,
    policy_limit::{self, PolicyLimit, is_a_gain},
    room::JobNeeds,
};
use crate::{
    hardware::{PerProfile, ProfileId, ProfileSet},
    model::{Kind, Site, action::Mover, policy::Mode},
    tuning::{
        advice::Candidate,
        codes::{Memory, Verdict},
    },
};

pub(crate) struct WorkloadOnSite<'a> {
    pub sized: &'a SizedWorkload,
    pub policy_limit: PolicyLimit,
    pub is_recurring: bool,
    /// The profiles that will do.
    pub will_do: ProfileSet,
    /// None if it takes no part in the replay.
    pub needs: Option<Arc<JobNeeds>>,
    pub(super) access: Access,
    /// The profiles that other workloads hold all of the time.
    pub(super) never_free: ProfileSet,
    /// The slices to which the policy may not send it today, and why.
    pub(super) closed: Vec<(ProfileId, &'static str)>,
    /// What the replay found room for.
    pub(super) settled: Option<ProfileId>,
    pub(super) trial: Option<ProfileId>,
}

/// One for each case, with all that keeps the policy off a slice. `sized_workloads` are ordered by workload.
pub(crate) fn workloads_on_site<'a>(
    sized_workloads: &[&'a SizedWorkload],
    context: DecisionContext,
) -> Vec<WorkloadOnSite<'a>> {
    let mut workloads_on_site = Vec::with_capacity(sized_workloads.len());
    for on_each_model in sized_workloads.chunk_by(|a, b| a.advice.workload == b.advice.workload) {
        workloads_on_site.extend(
            on_each_model
                .iter()
                .map(|sized| WorkloadOnSite::new(sized, on_each_model, context)),
        );
    }
    limits::share_out_policy(&mut workloads_on_site, context.site);
    for on_site in &mut workloads_on_site {
        on_site.needs = on_site
            .sized
            .replayed_profile()
            .map(|current| Arc::new(on_site.job_needs(current, context)));
    }
    for mut workloads_on_site in by_model(&mut workloads_on_site, context.site) {
        limits::apply(&mut workloads_on_site, context);
    }
    workloads_on_site
}

/// The claims that take part in the replay, for each GPU model that the site has.
pub(super) fn by_model<'c, 'a>(
    workloads_on_site: &'c mut [WorkloadOnSite<'a>],
    site: &Site,
) -> impl Iterator<Item = Vec<&'c mut WorkloadOnSite<'a>>> + use<'c, 'a> {
    let on_site = workloads_on_site
        .iter_mut()
        .filter(|on_site| on_site.needs.is_some() && site.has_model(&on_site.sized.gpu.name));
    on_site
        .into_group_map_by(|on_site| on_site.sized.gpu.name.clone())
        .into_values()
}

impl SizedWorkload {
    /// None if it takes no part in the replay: it is a scheduler's own pod, or has no one known profile.
    pub fn replayed_profile(&self) -> Option<ProfileId> {
        if self.advice.kind == Kind::System {
            None
        } else {
            self.current
        }
    }

    /// A service with a rate is sized by the sum of its replicas, and not job by job.
    pub fn has_rate(&self) -> bool {
        self.advice
            .service
            .as_ref()
            .is_some_and(|service| service.rate.is_some())
    }

    /// The profiles that meet its targets. One that fits nowhere, or cannot be sized, gets no less than it has.
    fn qualifying(&self, current: ProfileId) -> Vec<ProfileId> {
        let (gpu, advice) = (&self.gpu, &self.advice);
        let qualifying = advice
            .candidates
            .iter()
            .filter(|candidate| candidate.qualifies && !self.has_rate());
        let profiles = qualifying
            .filter_map(|candidate| gpu.id(&candidate.profile))
            .collect_vec();
        match (
            advice
                .profile
                .as_deref()
                .and_then(|profile| gpu.id(profile)),
            advice.verdict,
        ) {
            _ if !profiles.is_empty() => profiles,
            (closest, Verdict::NoFit) => vec![closest.unwrap_or(gpu.whole()).max(current)],
            (advised, _) => vec![advised.unwrap_or(current)],
        }
    }

    /// After a failure, nothing as small as that slice, nor smaller than it has now.
    /// One instance that fills a GPU is no gain on that GPU.
    fn will_do(&self, current: ProfileId) -> ProfileSet {
        let gpu = &self.gpu;
        let failed_on = self
            .standing
            .watched
            .as_ref()
            .and_then(|failure| gpu.size_named(&failure.profile));
        let or_whole = |profile: ProfileId| {
            let is_pointless = profile != current && gpu[profile].share >= 1.0;
            if is_pointless || Some(gpu.size_of(profile)) <= failed_on {
                gpu.whole()
            } else {
                profile
            }
        };
        let least = if failed_on.is_some() {
            current
        } else {
            gpu.smallest()
        };
        self.qualifying(current)
            .into_iter()
            .map(|profile| or_whole(profile).max(least))
            .collect()
    }

    /// Whether it has just failed on the size that it is on, and nothing shows why.
    pub(super) fn is_watched(&self) -> bool {
        let failure = self.standing.watched.as_ref();
        failure.is_some_and(|failure| failure.profile == self.advice.current_profile)
            && !self.advice.is_at_risk()
    }
}

impl<'a> WorkloadOnSite<'a> {
    fn new(
        sized: &'a SizedWorkload,
        on_each_model: &[&SizedWorkload],
        context: DecisionContext,
    ) -> Self {
        let current = sized.replayed_profile();
        let access = Access::of(sized, context.site);
        Self {
            sized,
            policy_limit: policy_limit::of(sized, on_each_model, &access, context),
            access,
            never_free: ProfileSet::default(),
            closed: Vec::new(),
            is_recurring: sized.is_likely_to_run_again(context.replayed.until),
            will_do: current
                .map(|current| sized.will_do(current))
                .unwrap_or_default(),
            needs: None,
            settled: None,
            trial: None,
        }
    }

    pub(super) fn why_closed(&self, profile: ProfileId) -> Option<&'static str> {
        self.closed
            .iter()
            .find(|(closed, _)| *closed == profile)
            .map(|(_, why)| *why)
    }

    /// Nobody changes the request of a one-off job, and no room is set aside for advice that is only something to try.
    fn can_be_counted_on(&self) -> bool {
        let (sized, advice) = (self.sized, &self.sized.advice);
        let is_sure = (advice.firm || advice.verdict != Verdict::Shrink) && !sized.is_watched();
        let is_replayed = sized.demand.is_dated && !advice.facts.shares_device && !sized.has_rate();
        self.is_recurring && is_sure && is_replayed
    }

    /// The slices to which the policy may send it.
    pub(super) fn slices_for_policy(&self) -> ProfileSet {
        let (gpu, advice) = (&self.sized.gpu, &self.sized.advice);
        let is_fit = |profile: &ProfileId| {
            let name = &gpu[*profile].name;
            advice
                .candidate(name)
                .is_some_and(|slice| is_a_gain(advice, slice))
                && self.access.is_open_to_policy(*profile)
        };
        self.will_do.iter().filter(is_fit).collect()
    }

    /// Whether the policy gave it its slice, and will not again.
    pub(super) fn is_let_go(&self, site: &Site) -> bool {
        let is_beyond_reach =
            site.is_known() && self.is_recurring && self.policy_limit.mode < Mode::OptIn;
        self.sized.standing.is_placed_by_policy
            && (self.sized.standing.watched.is_some() || is_beyond_reach)
    }

    /// Who chooses its profile, and among which. A policy that lets go of a workload gives it back its whole GPU.
    fn choice(&self, current: ProfileId, context: DecisionContext) -> Option<(Mover, ProfileSet)> {
        let (sized, whole) = (self.sized, self.sized.gpu.whole());
        if self.is_let_go(context.site) {
            return Some((Mover::Policy, whole.into()));
        }
        if sized.is_watched() && self.is_recurring {
            return Some((Mover::Owner, whole.into()));
        }
        if !self.can_be_counted_on() {
            return None;
        }
        let slices = if self.policy_limit.mode == Mode::Apply {
            self.slices_for_policy()
        } else {
            ProfileSet::default()
        };
        if sized.standing.is_placed_by_policy && self.policy_limit.mode == Mode::Apply
            || current == whole && !slices.is_empty()
        {
            return Some((Mover::Policy, slices.with(whole)));
        }
        let may_stay = (!sized.advice.is_at_risk()).then_some(current);
        Some((Mover::Owner, self.will_do.iter().chain(may_stay).collect()))
    }

    fn job_needs(&self, current: ProfileId, context: DecisionContext) -> JobNeeds {
        let (gpu, advice) = (&self.sized.gpu, &self.sized.advice);
        let candidates = PerProfile::new(gpu, |profile| advice.candidate(&gpu[profile].name));
        let is_on_target =
            |slice: &Candidate| slice.likely_meets_target && slice.memory != Memory::TooSmall;
        let larger = self.will_do.iter().filter(|profile| *profile > current);
        let fallbacks = larger
            .collect::<ProfileSet>()
            .with(current)
            .with(gpu.whole());
        let (mover, acceptable) = self.choice(current, context).unzip();
        JobNeeds {
            name: advice.workload.clone(),
            current,
            acceptable: acceptable.unwrap_or(fallbacks),
            fallbacks,
            mover,
            queues: self
                .access
                .queues(|id| mover == Some(Mover::Policy) && id != gpu.whole()),
            pace: candidates
                .map(|_, candidate| candidate.map_or(1.0, |candidate| candidate.slowdown)),
            on_target: gpu
                .ids()
                .filter(|id| candidates[*id].is_none_or(is_on_target))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::decision::{Why, testing::*};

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
            [None, Some(Why::NotCountedOn)]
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
