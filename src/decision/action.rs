//! Names the one thing to do about a workload, by weighing a change of size against waste. It has no sentences.
//! docs/actions.md says when each Action applies.

use super::{
    SizedWorkload, WorkloadOnSite,
    policy_limit::PolicyLimit,
    resize::Resize,
    routes,
    waste::{self, Waste},
};
use crate::{
    hardware::{ProfileId, ProfileSet},
    model::{
        Reason, Site,
        action::{ActionKind, Mover},
        hours::FreedHours,
        policy::Mode,
    },
    tuning::advice::OpenQuestion,
};

/// Nobody is asked to measure for less, in GPU-hours. It is a judgement.
const WORTH_MEASURING: f64 = 1.0;
/// What a measurement may free counts this much against hours that were surely idle. It is a judgement.
const CHANCE_OF_A_MEASUREMENT: f64 = 0.5;

/// The one thing to do about one workload on one GPU model.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Action {
    pub kind: ActionKind,
    /// What the workload's jobs are to ask for today. None if they are to go on as they do.
    pub ask: Option<ProfileId>,
    /// Who makes that change.
    pub mover: Option<Mover>,
    /// The profile that the Action's figures are about: `ask`, the one that awaits a recut, or else the current one.
    pub profile: Option<ProfileId>,
    /// The profile that the workload would get, if it were not for `why`.
    pub ideal: Option<ProfileId>,
    /// None where the Action is not for saving.
    pub frees: Option<FreedHours>,
    /// Why the Action is not simply the advice.
    pub why: Option<Reason>,
    /// Whose choice of profile the replay has kept room for. None where nobody is expected to change the request.
    pub counted_on: Option<Mover>,
    /// The profiles among which that choice was made.
    pub choices: ProfileSet,
    /// Whether more of the workload's jobs are expected.
    pub is_recurring: bool,
    pub policy_limit: PolicyLimit,
    /// The slice that the policy names for a job that asks for one whole GPU, and gives no target of its own.
    pub policy_slice: Option<ProfileId>,
    /// The slices among which a job's own target chooses, and to which a pending job may be moved.
    pub open_slices: ProfileSet,
    /// Where the policy may send a few of the workload's jobs.
    pub trial: Option<ProfileId>,
}

impl Action {
    /// Decides a workload's Action. It starts as the change of size, or as `Keep` if the workload is not replayed. A
    /// `Keep` with no reason becomes `Measure` if a reading could allow a smaller size. Waste that matters more then
    /// replaces the Action's kind and the hours that it frees, but not the profile to ask for.
    pub(super) fn of(on_site: &WorkloadOnSite, site: &Site) -> Self {
        let sized = on_site.sized;
        let mut action = Self::keep(on_site);
        if let Some(resize) = Resize::of(on_site, site) {
            action.apply_resize(resize, on_site);
        }
        action.choose_policy_slice(sized, site);

        let has_nothing_to_say = action.kind == ActionKind::Keep && action.why.is_none();
        if has_nothing_to_say && let Some(question) = question_worth_settling(sized) {
            action.kind = ActionKind::Measure;
            action.frees = Some(FreedHours::Part(question.part_savable));
        }
        if let Some(Waste { kind, frees }) =
            waste::waste_that_outranks_resizing(sized, action.hours_expected(sized))
        {
            action.kind = kind;
            action.frees = Some(frees);
        }
        action
    }

    /// Returns an Action that changes nothing and has no profile, reason or saving. It carries what is already settled
    /// of the workload, such as its policy limit and its trial. A workload without `needs` has no choices, and no room
    /// is counted on for one that was not replayed.
    fn keep(on_site: &WorkloadOnSite) -> Self {
        let was_replayed = on_site.settled.is_some();
        Self {
            kind: ActionKind::Keep,
            ask: None,
            mover: None,
            profile: None,
            ideal: None,
            frees: None,
            why: None,
            counted_on: if was_replayed { on_site.mover() } else { None },
            choices: on_site
                .needs
                .as_ref()
                .map(|needs| needs.acceptable)
                .unwrap_or_default(),
            is_recurring: on_site.is_recurring,
            policy_limit: on_site.policy_limit,
            policy_slice: None,
            open_slices: on_site.open_slices(),
            trial: on_site.trial,
        }
    }

    /// Makes this Action the given change of size: sets its kind, profiles and reason, and the fraction of the
    /// workload's hours that it frees, which is None if there is no saving to estimate. If the request is to change,
    /// also sets who changes it. That is the owner, unless the policy may choose the new profile.
    fn apply_resize(&mut self, resize: Resize, on_site: &WorkloadOnSite) {
        self.kind = resize.kind;
        self.profile = Some(resize.about);
        self.ideal = Some(resize.ideal);
        self.why = resize.why;
        self.frees = on_site
            .sized
            .part_savable_on(resize.about)
            .map(FreedHours::Part);
        self.ask = resize.ask;
        if let Some(ask) = self.ask {
            let is_by_policy = on_site.mover() == Some(Mover::Policy) && self.choices.contains(ask);
            // A change that nobody is counted on to make is still its owner's to make.
            self.mover = Some(if is_by_policy {
                Mover::Policy
            } else {
                Mover::Owner
            });
        }
    }

    /// Returns the GPU-hours that the Action can be expected to free, or 0 if they are unknown. The hours of a
    /// `Measure` are discounted, since a measurement may come to nothing.
    fn hours_expected(&self, sized: &SizedWorkload) -> f64 {
        let hours = sized.hours_freed(self.frees);
        if self.kind == ActionKind::Measure {
            CHANCE_OF_A_MEASUREMENT * hours
        } else {
            hours
        }
    }

    /// Returns the profile that the workload's jobs are to ask for today: the Action's new one, or else the current
    /// one. Without a new one, it is None if the current one is unknown, or risks a missed target or being killed.
    pub fn to_ask_for(self, sized: &SizedWorkload) -> Option<ProfileId> {
        if self.ask.is_some() || sized.advice.is_at_risk() {
            self.ask
        } else {
            sized.current
        }
    }

    /// Returns the profile for a job with no target of its own. That is the one to ask for today, unless only the latest
    /// job's own target allows it. It is then the smallest open slice above it that meets the usual target, if any does.
    fn for_job_without_target(self, sized: &SizedWorkload) -> Option<ProfileId> {
        let today = self.to_ask_for(sized)?;
        if sized.meets_usual_target(today) {
            return Some(today);
        }
        if !sized.advice.has_jobs_own_target() {
            return None;
        }
        self.open_slices
            .iter()
            .find(|slice| *slice > today && sized.meets_usual_target(*slice))
    }

    /// Sets `policy_slice` to the profile for a job with no target of its own, if the policy may name that. The
    /// policy must not be off, and the profile must take less GPU time than a whole GPU, and be in
    /// service if the site is known. A profile that is unknown or has no estimate is not set.
    ///
    /// If the jobs could never start on the profile, turns the policy off for the workload instead. If they are not
    /// sure to start, sets the slice but lowers the policy to advising.
    fn choose_policy_slice(&mut self, sized: &SizedWorkload, site: &Site) {
        let Some(profile) = self.for_job_without_target(sized) else {
            return;
        };
        if self.policy_limit.mode == Mode::Off || !sized.gains_on_whole_gpu(profile) {
            return;
        }
        if site.is_known() && !sized.is_in_service(profile, site) {
            return;
        }
        let route = routes::best_route(sized, site, profile);
        if let Some(why) = route.barred {
            self.policy_limit.lower_to(Mode::Off, why);
            return;
        }
        if let Some(why) = route.doubt {
            self.policy_limit.lower_to(Mode::Advise, why);
        }
        self.policy_slice = Some(profile);
    }
}

/// Returns the missing reading that keeps a workload on its current size. None if there is none, or the GPU-hours of
/// the runs that the advice is about are unknown or too few to be worth a measurement.
fn question_worth_settling(sized: &SizedWorkload) -> Option<OpenQuestion> {
    if sized.held.now? < WORTH_MEASURING {
        return None;
    }
    sized.advice.facts.open_question
}

#[cfg(test)]
mod tests {
    use crate::{decision::testing::*, model::Reason, report::action::title};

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
            (title(decided).as_str(), decided.freed(), decided.action.ask),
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
            device_readings: "0.005/0/900 0.005/0/900 0/1/0 0/1/0",
            ..LIGHT
        };
        let all = decided_workloads(&[unused.on([1]), left_open.on([1]), wide.on([1])], "");
        let gists: Vec<_> = all
            .iter()
            .map(|decided| (title(decided), decided.freed()))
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
        (title(decided), decided.savable().round())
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
            "measure for 4g.20gb"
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
        let question = |job: Job| {
            let decided = &decided_workloads(&[job.on(1..=3)], "")[0];
            decided.open_question().unwrap().reason
        };
        let filled = Job {
            memory_mib: Some(30_700),
            ..LIGHT
        };
        assert!(matches!(
            question(filled),
            Reason::MemoryFilled {
                peak_mib: 30_700.0,
                ..
            }
        ));
        assert_eq!(
            question(Job {
                kind: "service",
                ..filled
            }),
            Reason::MemoryFilledByServer { peak_mib: 30_700.0 }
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
                title(decided).as_str(),
                decided.savable().round(),
                decided.action.ask
            ),
            ("measure for a slice", 3.0, None)
        );
        assert_eq!(
            decided.open_question().unwrap().reason,
            Reason::UnlikeJobs { part: 0.3 }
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
        assert!(decided.advice().activity.unwrap() > 0.9);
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
            (title(decided).as_str(), decided.action.why),
            ("grow to 3g.20gb", Some(Reason::CurrentProfileIsGone))
        );
    }

    #[test]
    fn nothing_moves_on_a_model_that_the_site_lacks() {
        let mut nodes = site("full").nodes().to_vec();
        nodes[0].gpus[0].model = "A30".into();
        let decided = &decided_workloads_on(
            &[LIGHT.on(1..=3)],
            &crate::schedulers::site::with_nodes(&crate::model::Site::default(), nodes),
        )[0];
        assert_eq!(
            (title(decided).as_str(), decided.action.why),
            ("keep", Some(Reason::ModelNotOnSite))
        );
    }
}
