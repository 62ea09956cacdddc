//! Names the one thing to do about a workload. docs/actions.md says when each applies.

use super::{
    SizedWorkload, WorkloadOnSite,
    policy_limit::{PolicyLimit, is_a_gain},
};
use crate::{
    hardware::{ProfileId, ProfileSet},
    model::{
        Kind, Site,
        action::{ActionKind, Mover},
        hours::Frees,
        policy::Mode,
    },
    tuning::{
        advice::{Candidate, Doubt},
        codes::{Basis, Verdict},
    },
};

/// A job of several GPUs that is less busy than this is asked to try fewer. It is a judgement.
const BARELY_BUSY: f64 = 0.1;
/// Less than this, in GPU-hours, does not show that.
const ENOUGH_SEEN: f64 = 1.0;
/// Nobody is asked to measure for less, in GPU-hours. It is a judgement.
const WORTH_MEASURING: f64 = 1.0;
/// What a measurement may free counts this much against hours that were surely idle. It is a judgement.
const CHANCE_OF_A_MEASUREMENT: f64 = 0.5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Action {
    pub kind: ActionKind,
    /// What its jobs are to ask for today. None if they are to go on as they do.
    pub ask: Option<ProfileId>,
    /// Who makes that change.
    pub mover: Option<Mover>,
    /// The profile that its figures are about: `ask`, the one that awaits a recut, or else the current one.
    pub profile: Option<ProfileId>,
    /// None where the Action is not for saving.
    pub frees: Option<Frees>,
    pub why: Option<Why>,
    /// Whose choice of profile the replay has kept room for. None where nobody is expected to change the request.
    pub counted_on: Option<Mover>,
    /// The profiles among which that choice was made.
    pub choices: ProfileSet,
    /// Whether more of its jobs are expected.
    pub is_recurring: bool,
    pub policy_limit: PolicyLimit,
    /// The slice that the policy names for its requests of one whole GPU.
    pub policy_slice: Option<ProfileId>,
    /// Where the policy may send a few of its jobs.
    pub trial: Option<ProfileId>,
}

/// Why an Action is not simply the advice.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Why {
    /// Its standing has the failure.
    FailedOnSlice,
    ModelNotOnSite,
    /// This profile would do, and the listing does not settle whether the site has it.
    Unsettled(ProfileId),
    /// This profile would do, but the site has none.
    NotCut(ProfileId),
    /// This profile would do, but jobs would wait longer for it.
    NoRoom(ProfileId),
    /// This profile would do and the site has it, but it is not open to this workload, or not to the policy.
    Barred(ProfileId, &'static str),
    /// The site no longer has its current profile.
    CurrentIsGone,
    /// It has not run lately, or it shares its device, so the replay keeps no room for its move.
    NotCountedOn,
}

impl SizedWorkload {
    pub fn candidate(&self, profile: ProfileId) -> Option<&Candidate> {
        self.advice.candidate(&self.gpu[profile].name)
    }

    /// The part of its hours that a change to a profile would free. None where the change is not for saving.
    pub fn part_savable_on(&self, profile: ProfileId) -> Option<f64> {
        let is_forced = self.advice.verdict == Verdict::NoFit || self.standing.watched.is_some();
        let slice = self
            .candidate(profile)
            .filter(|_| Some(profile) != self.current && !is_forced)?;
        // A larger size saves only by a speed-up, and an assumed one is no ground for that.
        let is_a_guess = Some(profile) > self.current && slice.basis == Basis::Assumed;
        slice
            .part_savable
            .get()
            .filter(|part| !(is_a_guess && *part > 0.0))
    }

    /// The GPU-hours that would have been freed in the whole history, or 0 if they are not known.
    pub fn hours_freed(&self, frees: Option<Frees>) -> f64 {
        frees.and_then(|frees| frees.of(self.held)).unwrap_or(0.0)
    }

    /// Whether it keeps several GPUs barely busy, and has done so for long enough to tell.
    fn has_too_many_gpus(&self) -> bool {
        self.advice.kind == Kind::Distributed
            && self.advice.activity.is_some_and(|busy| busy < BARELY_BUSY)
            && self.held.now.is_some_and(|hours| hours >= ENOUGH_SEEN)
    }

    /// What to do about GPUs that it should not hold at all, if that frees more than a change of size.
    fn waste(&self, freed_by_resizing: f64) -> Option<(ActionKind, Frees)> {
        if self.advice.facts.leaves_gpu_unused {
            return Some((ActionKind::DropGpu, Frees::All));
        }
        // A job that is late or killed matters more than any saving, unless it only idled into its time limit.
        let is_mostly_idle = self
            .held
            .all
            .is_some_and(|all| self.held.in_gaps > all / 2.0);
        if (self.advice.is_at_risk() || self.is_watched()) && !is_mostly_idle {
            return None;
        }
        let half = Frees::Part(0.5);
        let (kind, frees) =
            if self.has_too_many_gpus() && self.hours_freed(Some(half)) > self.held.in_gaps {
                (ActionKind::FewerGpus, half)
            } else if self.advice.facts.idleness.is_some() {
                (ActionKind::Release, Frees::Gaps)
            } else {
                return None;
            };
        (self.hours_freed(Some(frees)) > freed_by_resizing).then_some((kind, frees))
    }

    /// What is missing for a workload that is kept only for want of a reading, if it holds enough to be worth that.
    fn doubt_worth_settling(&self) -> Option<Doubt> {
        if self.held.now? < WORTH_MEASURING {
            return None;
        }
        self.advice.facts.doubt
    }
}

impl WorkloadOnSite<'_> {
    pub fn mover(&self) -> Option<Mover> {
        self.needs.as_ref()?.mover
    }

    /// The profile that it would ask for on a site that had everything.
    fn best(&self, current: ProfileId) -> ProfileId {
        let sized = self.sized;
        match (sized.advice.verdict, self.will_do.smallest()) {
            _ if sized.is_watched() => sized.gpu.whole(),
            (Verdict::Keep | Verdict::Unsizable, _) | (_, None) => current,
            (_, Some(smallest)) => smallest,
        }
    }

    /// Whether the site has no such device that is settled, but has some that could be it.
    fn may_be_unsettled(&self, profile: ProfileId, site: &Site) -> bool {
        let (gpu, name) = (&self.sized.gpu, &self.sized.gpu[profile].name);
        site.count(&gpu.name, name) == 0 && site.unsettled_offer(gpu, name).is_some()
    }

    fn ask(&self, current: ProfileId, site: &Site) -> ProfileId {
        let best = self.best(current);
        let is_offered = |profile: &ProfileId| self.access.is_open(*profile);
        if !site.is_known() {
            return best;
        }
        if best == current && self.may_be_unsettled(current, site) {
            return current;
        }
        let settled = self.settled.filter(|_| self.mover().is_some());
        let has_room =
            |profile: &ProfileId| *profile >= current || !self.never_free.contains(*profile);
        let moves = self
            .will_do
            .iter()
            .filter(|profile| best != current && *profile >= best && has_room(profile));
        let fallbacks = self.needs.iter().flat_map(|needs| needs.fallbacks.iter());
        settled
            .or(moves.chain(fallbacks).find(is_offered))
            .unwrap_or(current)
    }

    fn why(&self, current: ProfileId, ask: ProfileId, site: &Site) -> Option<Why> {
        let (sized, best) = (self.sized, self.best(current));
        let lacks = |profile: ProfileId| site.count(&sized.gpu.name, &sized.gpu[profile].name) == 0;
        if sized.standing.watched.is_some() {
            Some(Why::FailedOnSlice)
        } else if ask != best && self.may_be_unsettled(best, site) {
            Some(Why::Unsettled(best))
        } else if site.has_model(&sized.gpu.name)
            && ask > current
            && lacks(current)
            && !sized.advice.is_at_risk()
        {
            Some(Why::CurrentIsGone)
        } else if ask == best {
            let is_uncounted =
                site.is_known() && ask < current && sized.advice.firm && self.mover().is_none();
            (is_uncounted && sized.demand.is_dated && !sized.has_rate())
                .then_some(Why::NotCountedOn)
        } else if !site.has_model(&sized.gpu.name) {
            Some(Why::ModelNotOnSite)
        } else if lacks(best) {
            Some(if best == current {
                Why::CurrentIsGone
            } else {
                Why::NotCut(best)
            })
        } else {
            Some(
                self.obstacle(best, site)
                    .map_or(Why::NoRoom(best), |why| Why::Barred(best, why)),
            )
        }
    }

    /// What keeps it off a profile that the site has, other than the waits.
    fn obstacle(&self, profile: ProfileId, site: &Site) -> Option<&'static str> {
        let doubt = self
            .access
            .doubt(profile)
            .or(self.why_closed(profile))
            .filter(|_| self.mover() == Some(Mover::Policy));
        self.access
            .barred(profile)
            .or(self.is_let_go(site).then_some(self.policy_limit.why))
            .or(doubt)
    }

    /// The change of size, and the profile that it is about.
    fn resizing(
        &self,
        current: ProfileId,
        ask: ProfileId,
        why: Option<Why>,
    ) -> (ActionKind, ProfileId) {
        let (sized, best) = (self.sized, self.best(current));
        let is_unsure = !sized.advice.firm || why == Some(Why::Unsettled(best));
        if sized.is_watched() || (ask < current && !sized.advice.firm) {
            (ActionKind::Measure, ask)
        } else if ask < current {
            (ActionKind::Move, ask)
        } else if ask > current {
            (ActionKind::Grow, ask)
        } else if best == current
            || why == Some(Why::ModelNotOnSite)
            || (best < current && is_unsure)
        {
            (ActionKind::Keep, current)
        } else {
            (
                if best < current {
                    ActionKind::MoveAfterRecut
                } else {
                    ActionKind::Grow
                },
                best,
            )
        }
    }
}

impl Action {
    pub(super) fn of(on_site: &WorkloadOnSite, site: &Site) -> Self {
        let mut action = Self {
            kind: ActionKind::Keep,
            ask: None,
            mover: None,
            profile: None,
            frees: None,
            why: None,
            counted_on: on_site.settled.and(on_site.mover()),
            choices: on_site
                .needs
                .as_ref()
                .map(|needs| needs.acceptable)
                .unwrap_or_default(),
            is_recurring: on_site.is_recurring,
            policy_limit: on_site.policy_limit,
            policy_slice: None,
            trial: on_site.trial,
        };
        if let Some(needs) = &on_site.needs {
            action.resize(on_site, needs.current, site);
        }
        let sized = on_site.sized;
        action.choose_policy_slice(sized, site);
        if action.kind == ActionKind::Keep
            && action.why.is_none()
            && let Some(doubt) = sized.doubt_worth_settling()
        {
            action.kind = ActionKind::Measure;
            action.frees = Some(Frees::Part(doubt.part_savable));
        }
        let chance = if action.kind == ActionKind::Measure {
            CHANCE_OF_A_MEASUREMENT
        } else {
            1.0
        };
        if let Some((kind, frees)) = sized.waste(chance * sized.hours_freed(action.frees)) {
            action.kind = kind;
            action.frees = Some(frees);
        }
        action
    }

    /// The profile that its jobs are to ask for today, whether or not that is a change. None if nothing is advised.
    pub fn to_ask_for(self, sized: &SizedWorkload) -> Option<ProfileId> {
        if self.ask.is_some() || sized.advice.is_at_risk() {
            self.ask
        } else {
            sized.current
        }
    }

    /// The policy names the Action's own slice, if that gains on a whole GPU and the site has one that is open to the job.
    fn choose_policy_slice(&mut self, sized: &SizedWorkload, site: &Site) {
        let Some(profile) = self.to_ask_for(sized) else {
            return;
        };
        let Some(slice) = sized.candidate(profile) else {
            return;
        };
        let is_offered = !site.is_known() || site.count(&sized.gpu.name, &slice.profile) > 0;
        if self.policy_limit.mode == Mode::Off
            || !slice.qualifies
            || !is_a_gain(&sized.advice, slice)
            || !is_offered
        {
            return;
        }
        let route = sized.route(site, profile);
        if let Some(why) = route.barred {
            self.policy_limit.lower_to(Mode::Off, why);
            return;
        }
        if let Some(why) = route.doubt {
            self.policy_limit.lower_to(Mode::Advise, why);
        }
        self.policy_slice = Some(profile);
    }

    fn resize(&mut self, on_site: &WorkloadOnSite, current: ProfileId, site: &Site) {
        let (sized, ask) = (on_site.sized, on_site.ask(current, site));
        self.why = on_site.why(current, ask, site);
        let (kind, profile) = on_site.resizing(current, ask, self.why);
        (self.kind, self.profile) = (kind, Some(profile));
        self.ask = (ask != current).then_some(ask);
        self.mover = self.ask.map(|_| on_site.mover().unwrap_or(Mover::Owner));
        self.frees = sized.part_savable_on(profile).map(Frees::Part);
    }
}

#[cfg(test)]
mod tests {
    use super::Why;
    use crate::decision::testing::*;

    #[test]
    fn a_workload_moves_to_the_smallest_slice_that_exists() {
        let runs = [LIGHT.on(1..=3)];
        assert_eq!(
            actions(&runs, "full, 1g.5gb 3g.20gb"),
            ["move to 1g.5gb by Policy"]
        );
        assert_eq!(
            actions(&runs, "full, 3g.20gb"),
            ["move to 3g.20gb by Policy"]
        );
        assert_eq!(actions(&runs, "full"), ["move-after-recut to 1g.5gb"]);
        assert_eq!(actions(&runs, ""), ["move to 1g.5gb by Owner"]);
    }

    #[test]
    fn its_hours_are_those_of_the_slice_that_it_gets() {
        let hours = |layouts| {
            decided_workloads(&[LIGHT.on(1..=7)], layouts)[0]
                .freed()
                .unwrap()
                .round()
        };
        assert_eq!(
            [hours("full, 1g.5gb"), hours("full, 4g.20gb"), hours("full")],
            [6.0, 3.0, 6.0]
        );
    }

    #[test]
    fn advice_that_is_not_firm_is_something_to_measure() {
        assert_eq!(
            actions(
                &[Job {
                    hours: 0.1,
                    ..LIGHT
                }
                .on(1..=3)],
                "full, 1g.5gb"
            ),
            ["measure on 1g.5gb by Owner"]
        );
    }

    #[test]
    fn a_busy_workload_is_kept_and_has_no_hours() {
        let decided = &decided_workloads(
            &[Job {
                busy: 0.95,
                ..LIGHT
            }
            .on(1..=3)],
            "full, 1g.5gb",
        )[0];
        assert_eq!(
            (
                decided.phrase().as_str(),
                decided.freed(),
                decided.action.ask
            ),
            ("keep", None, None)
        );
    }

    #[test]
    fn a_workload_that_ran_out_of_memory_grows() {
        let runs = [
            Job {
                policy: "",
                outcome: "oom",
                ..SENT
            }
            .on([2]),
            Job {
                memory_mib: Some(15_000),
                ..LIGHT
            }
            .on([1]),
        ];
        assert_eq!(
            actions(&runs, "full, 1g.5gb 3g.20gb"),
            ["grow to 3g.20gb by Owner"]
        );
    }

    #[test]
    fn waste_outranks_a_change_of_size_and_frees_more() {
        let unused = Job {
            workload: "u/a",
            busy: 0.0,
            memory_mib: Some(4),
            hours: 2.0,
            ..LIGHT
        };
        let left_open = Job {
            workload: "u/b",
            outcome: "running",
            kind: "session",
            hours: 50.0,
            idle_hours: Some(49.0),
            ..LIGHT
        };
        let wide = Job {
            workload: "u/c",
            gpus: 4,
            ..LIGHT
        };
        let all = decided_workloads(&[unused.on([1]), left_open.on([1]), wide.on([1])], "");
        let gists: Vec<_> = all
            .iter()
            .map(|decided| (decided.phrase(), decided.freed()))
            .collect();
        assert_eq!(
            gists,
            [
                ("drop-gpu".into(), Some(2.0)),
                ("release".into(), Some(49.0)),
                ("fewer-gpus".into(), Some(2.0))
            ]
        );
    }

    fn gist(runs: &[String]) -> (String, f64) {
        let decided = &decided_workloads(runs, "")[0];
        (decided.phrase(), decided.savable().round())
    }

    #[test]
    fn idle_hours_count_once_a_run_has_ended_and_on_any_number_of_gpus() {
        let left = Job {
            hours: 20.0,
            idle_hours: Some(19.0),
            memory_mib: Some(30_000),
            kind: "session",
            ..LIGHT
        };
        assert_eq!(
            gist(&[Job { gpus: 4, ..left }.on([1]), left.on(2..=4)]),
            ("release".into(), 133.0)
        );
    }

    #[test]
    fn a_move_that_frees_more_outranks_one_idle_run() {
        let session = Job {
            hours: 20.0,
            idle_hours: Some(1.0),
            kind: "session",
            ..LIGHT
        };
        assert_eq!(
            gist(&[
                session.on(1..=9),
                Job {
                    idle_hours: Some(19.0),
                    ..session
                }
                .on([10])
            ])
            .0,
            "move to 1g.5gb"
        );
    }

    #[test]
    fn a_job_that_idles_into_its_time_limit_is_to_be_released() {
        let forgotten = Job {
            hours: 24.0,
            idle_hours: Some(23.9),
            outcome: "timeout",
            ..LIGHT
        };
        assert_eq!(gist(&[forgotten.on(1..=5)]).0, "release");
    }

    #[test]
    fn one_idle_run_does_not_displace_a_large_measurement() {
        let filled = Job {
            hours: 20.0,
            memory_mib: Some(30_700),
            ..LIGHT
        };
        assert_eq!(
            gist(&[
                filled.on(1..=9),
                Job {
                    hours: 5.0,
                    idle_hours: Some(4.9),
                    ..filled
                }
                .on([10])
            ])
            .0,
            "measure"
        );
    }

    #[test]
    fn dropping_a_gpu_frees_the_hours_of_every_size() {
        let unused = Job {
            busy: 0.0,
            memory_mib: Some(4),
            hours: 2.0,
            ..LIGHT
        };
        assert_eq!(
            gist(&[
                unused.on(1..=3),
                Job {
                    profile: "3g.20gb",
                    ..unused
                }
                .on([4])
            ]),
            ("drop-gpu".into(), 7.0)
        );
    }

    #[test]
    fn a_light_job_that_fills_its_memory_is_to_be_measured() {
        let how = |job: Job| decided_workloads(&[job.on(1..=3)], "")[0].how();
        let filled = Job {
            memory_mib: Some(30_700),
            ..LIGHT
        };
        assert!(how(filled).contains("XLA_PYTHON_CLIENT_PREALLOCATE=false"));
        assert!(
            how(Job {
                memory_mib: Some(39_000),
                ..filled
            })
            .contains("TF_FORCE_GPU_ALLOW_GROWTH=true")
        );
        assert!(
            how(Job {
                kind: "service",
                ..filled
            })
            .contains("/metrics")
        );
        assert_eq!(
            gist(&[Job {
                busy: 0.95,
                ..filled
            }
            .on(1..=3)])
            .0,
            "keep"
        );
    }

    #[test]
    fn unlike_jobs_under_one_name_are_to_be_named_apart() {
        let large = Job {
            busy: 0.95,
            memory_mib: Some(25_000),
            ..LIGHT
        };
        let decided =
            &decided_workloads(&[LIGHT.on([1, 3, 5]), large.on([2, 4, 6, 7, 8, 9, 10])], "")[0];
        assert_eq!(
            (
                decided.phrase().as_str(),
                decided.savable().round(),
                decided.action.ask
            ),
            ("measure", 3.0, None)
        );
        assert!(
            decided.how().contains("30% of its hours") && decided.how().contains("1g.5gb"),
            "{}",
            decided.how()
        );
    }

    #[test]
    fn many_short_light_runs_do_not_outvote_one_long_busy_one() {
        let decided = &decided_workloads(
            &[
                Job {
                    hours: 0.02,
                    ..LIGHT
                }
                .on(2..=30),
                Job {
                    hours: 20.0,
                    busy: 0.95,
                    ..LIGHT
                }
                .on([1]),
            ],
            "",
        )[0];
        assert!(decided.advice().activity > Some(0.9));
        assert_eq!(decided.action.ask, None);
    }

    #[test]
    fn a_workload_that_never_finished_on_a_slice_is_to_grow() {
        for outcome in ["oom", "timeout"] {
            assert_eq!(
                gist(&[Job {
                    policy: "",
                    outcome,
                    ..CRASH
                }
                .on(1..=2)])
                .0,
                "grow to full",
                "{outcome}"
            );
        }
    }

    #[test]
    fn a_workload_whose_slice_is_gone_is_told_what_exists() {
        let decided =
            &decided_workloads(&[Job { policy: "", ..SENT }.on(1..=3)], "full, 3g.20gb")[0];
        assert_eq!(
            (decided.phrase().as_str(), decided.action.why),
            ("grow to 3g.20gb", Some(Why::CurrentIsGone))
        );
    }

    #[test]
    fn nothing_moves_on_a_model_that_the_site_lacks() {
        let mut nodes = site("full").nodes().to_vec();
        nodes[0].gpus[0].model = "A30".into();
        let decided = &decided_workloads_on(
            &[LIGHT.on(1..=3)],
            &crate::model::Site::default().with_nodes(nodes),
        )[0];
        assert_eq!(
            (decided.phrase().as_str(), decided.action.why),
            ("keep", Some(Why::ModelNotOnSite))
        );
    }
}
