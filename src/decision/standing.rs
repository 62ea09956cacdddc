//! What has happened to a workload on slices. It follows from its runs alone, which carry the operator's clearings.
//!
//! A failure on a slice puts a workload under watch, until a later run completes. A size on which it keeps failing is left.

use itertools::Itertools;
use serde::Serialize;

use crate::{
    hardware::{FULL, Gpu, ProfileSet, Size},
    model::{
        Kind, Outcome, Run,
        display::show_time,
        policy::{APPLIED, NEVER_STARTED, TRIED},
    },
    tuning::{Advice, Sorted, codes::Memory},
};

/// A service shows that it works by running this long.
const SERVED_S: f64 = 86_400.0;
/// Until its own runs say otherwise, a workload crashes as if one in so many had. It is a judgement.
const RUNS_PER_CRASH: f64 = 20.0;
/// Failures that are less likely than this to be its ordinary crashes are the slice's. Two out of two are.
const BEYOND_CHANCE: f64 = 0.005;

/// A run under this part of the usual length does not show that nothing has changed. It is a judgement.
const QUICK_TRY: f64 = 0.25;
/// One ending may be missed between two scrapes. So many in a row are not.
const LATEST_ENDINGS: usize = 3;

#[derive(Debug, Clone, Default)]
pub(crate) struct Standing {
    pub runs_applied: usize,
    pub runs_tried: usize,
    /// Whether its jobs ask for a whole GPU, and have their slice only by the policy.
    pub is_placed_by_policy: bool,
    /// A failure that no run has followed yet. Meanwhile its jobs get what they ask for.
    pub watched: Option<Box<Withdrawal>>,
    /// The largest size that it must leave, and its latest failure there.
    pub left: Option<(Size, Box<Withdrawal>)>,
    /// Whether nothing says how its last few runs ended, so that a crash would not be seen.
    pub has_unseen_endings: bool,
    /// When a policy first changed one of its requests, and when it sent each job that never started.
    pub first_marked_at: Option<i64>,
    pub stuck_at: Box<[i64]>,
    /// The profiles on which a run has ended.
    pub ended_on: ProfileSet,
}

#[derive(Debug, Clone, PartialEq, Serialize, utoipa::ToSchema)]
pub(crate) struct Withdrawal {
    pub profile: String,
    /// `failed`, `oom`, `timeout` or `never-started`.
    pub cause: String,
    /// In RFC 3339.
    pub at: String,
    /// False where the run has no mark, so that its owner may have chosen the slice.
    pub is_marked: bool,
}

fn never_started(run: &Run) -> bool {
    run.policy.as_deref() == Some(NEVER_STARTED)
}

impl Withdrawal {
    fn after(run: &Run) -> Box<Self> {
        Box::new(Self {
            profile: run.profile.to_string(),
            cause: if never_started(run) {
                NEVER_STARTED
            } else {
                run.outcome.name()
            }
            .into(),
            at: run.ended_at().map(show_time).unwrap_or_default(),
            is_marked: run.policy.is_some(),
        })
    }
}

/// A session's other endings are its owner's choice, and so are a service's unless a policy placed it. A disruption is
/// not the job's doing.
pub(crate) fn has_failed(run: &Run, kind: Kind) -> bool {
    let tells = !kind.is_open_ended() || (kind == Kind::Service && run.policy.is_some());
    let ended_badly = tells && matches!(run.outcome, Outcome::Failed | Outcome::Timeout);
    (ended_badly && run.disrupted != Some(true))
        || run.outcome == Outcome::Oom
        || never_started(run)
}

/// A sweep goes on until it runs out of memory. The advice has taken that in, and no user's job was lost.
fn is_a_benchmarks_limit(run: &Run, advice: &Advice) -> bool {
    let is_no_job = run.job_id.is_none() && run.policy.is_none();
    let is_undated_oom = run.outcome == Outcome::Oom && run.started_at.is_none();
    is_no_job
        && (is_undated_oom
            || advice
                .setting
                .is_some_and(|advised| advised != run.setting()))
}

fn has_succeeded(run: &Run, kind: Kind) -> bool {
    let has_served = run.duration_s.get() >= Some(SERVED_S) || run.outcome != Outcome::Running;
    run.outcome == Outcome::Ok || (kind.is_open_ended() && !has_failed(run, kind) && has_served)
}

/// The chance of at least `failures` among `runs`, if each fails with the chance `rate`.
fn chance_of(failures: usize, runs: usize, rate: f64) -> f64 {
    let (mut log_chance, mut of_fewer) = (runs as f64 * (1.0 - rate).ln(), 0.0);
    for count in 0..failures {
        of_fewer += log_chance.exp();
        log_chance += ((runs - count) as f64 / (count + 1) as f64 * rate / (1.0 - rate)).ln();
    }
    1.0 - of_fewer
}

/// One workload's runs, and its failures on slices among them.
struct Record<'a> {
    gpu: &'a Gpu,
    advice: &'a Advice,
    runs: &'a [&'a Run],
    /// Oldest first.
    failures: Vec<(Size, &'a Run)>,
}

impl<'a> Record<'a> {
    /// A mark may not have been recorded, so any run on less than the workload has had counts.
    fn new(gpu: &'a Gpu, advice: &'a Advice, runs: &'a [&'a Run]) -> Self {
        let share = |profile: &str| gpu.profile(profile).map(|profile| profile.share);
        let most = advice.reference_profile.as_deref().and_then(share);
        let may_be_chosen = |run: &Run| {
            run.policy.is_some()
                || share(&run.profile)
                    .zip(most)
                    .is_some_and(|(share, most)| share < most)
        };
        let failed = runs
            .iter()
            .filter(|run| has_failed(run, advice.kind) && run.cleared != Some(true));
        let failures = failed
            .filter(|run| may_be_chosen(run) && !is_a_benchmarks_limit(run, advice))
            .filter_map(|run| Some((gpu.size_named(&run.profile)?, *run)));
        let failures = failures.sorted_by_key(|(size, run)| {
            (
                run.started_at,
                *size,
                run.outcome,
                run.ended_at(),
                &run.policy,
            )
        });
        Self {
            gpu,
            advice,
            runs,
            failures: failures.collect(),
        }
    }

    fn on(&self, size: Size) -> impl Iterator<Item = &'a Run> + Clone {
        self.runs
            .iter()
            .copied()
            .filter(move |run| self.gpu.size_named(&run.profile) == Some(size))
    }

    fn successes_on(&self, size: Size) -> usize {
        self.on(size)
            .filter(|run| has_succeeded(run, self.advice.kind))
            .count()
    }

    /// How often it crashes on the largest size that it has had.
    fn ordinary_rate(&self) -> f64 {
        let reference = self
            .advice
            .reference_profile
            .as_deref()
            .and_then(|profile| self.gpu.size_named(profile));
        let Some(reference) = reference else {
            return 1.0 / RUNS_PER_CRASH;
        };
        let crashes = self
            .on(reference)
            .filter(|run| has_failed(run, self.advice.kind))
            .count() as f64;
        (crashes + 1.0) / (crashes + self.successes_on(reference) as f64 + RUNS_PER_CRASH)
    }

    /// Whether it was far shorter than the successes before it, and so may have stopped short of what failed.
    fn is_a_quick_try(&self, run: &Run, size: Size) -> bool {
        if self.advice.kind.is_open_ended() {
            return false;
        }
        let earlier = self
            .on(size)
            .filter(|other| other.outcome == Outcome::Ok && other.started_at < run.started_at);
        let usual =
            Sorted::new(earlier.filter_map(|other| other.duration_s.get())).map(|all| all.median());
        run.duration_s
            .get()
            .zip(usual)
            .is_some_and(|(seconds, usual)| seconds < QUICK_TRY * usual)
    }

    /// A job that came after the failed one has since completed: on the same size, or on a larger one with its memory read.
    /// A service that goes on crashing does not answer for itself.
    fn is_answered(&self, size: Size, failure: &Run) -> bool {
        let came_at = |run: &Run| run.submitted_at.or(run.started_at);
        let is_later =
            |run: &Run| run.started_at > failure.started_at && came_at(run) >= came_at(failure);
        let shows_memory = |run: &Run| {
            run.memory_used_mib.get().is_some() || self.advice.peak_memory_mib.is_none()
        };
        let answers = |run: &Run| match self.gpu.size_named(&run.profile) {
            Some(ran_on) if ran_on == size => {
                !(self.advice.kind.is_open_ended()
                    && run.job_id.is_some()
                    && run.job_id == failure.job_id)
            }
            Some(ran_on) => ran_on > size && shows_memory(run) && !self.is_a_quick_try(run, ran_on),
            None => false,
        };
        self.runs
            .iter()
            .any(|run| is_later(run) && has_succeeded(run, self.advice.kind) && answers(run))
    }

    fn latest_on_each_size(&self) -> impl Iterator<Item = (Size, &'a Run)> {
        self.failures
            .iter()
            .rev()
            .copied()
            .unique_by(|(size, _)| *size)
    }

    fn watched(&self) -> Option<Box<Withdrawal>> {
        let unanswered = self
            .latest_on_each_size()
            .find(|(size, failure)| !self.is_answered(*size, failure));
        unanswered.map(|(_, failure)| Withdrawal::after(failure))
    }

    /// Failures that its need for memory explains are not counted, since the advice already rules that size out.
    fn is_unexplained(&self, size: Size) -> bool {
        self.advice
            .candidate(&self.gpu[size].name)
            .is_some_and(|slice| slice.memory != Memory::TooSmall)
    }

    /// A size on which it has never succeeded also answers for its failures on smaller ones.
    fn keeps_failing_on(&self, size: Size) -> bool {
        let is_counted =
            |other: Size| other == size || (other < size && self.successes_on(size) == 0);
        let sizes = self
            .gpu
            .sizes()
            .filter(|other| is_counted(*other) && self.is_unexplained(*other))
            .collect_vec();
        let failures = self
            .failures
            .iter()
            .filter(|(failed_on, _)| sizes.contains(failed_on))
            .count();
        let successes: usize = sizes.iter().map(|size| self.successes_on(*size)).sum();
        sizes.contains(&size)
            && chance_of(failures, failures + successes, self.ordinary_rate()) < BEYOND_CHANCE
    }

    /// Crashes with no cause may be MIG's own, as a renderer's are. Then no slice will do.
    fn left(&self) -> Option<(Size, Box<Withdrawal>)> {
        let failing = self
            .latest_on_each_size()
            .filter(|(size, _)| self.keeps_failing_on(*size));
        let (size, failure) = failing.max_by_key(|(size, _)| *size)?;
        let is_crash = failure.outcome == Outcome::Failed && !never_started(failure);
        let largest_slice = self.gpu.sizes().nth_back(1).filter(|_| is_crash);
        Some((largest_slice.unwrap_or(size), Withdrawal::after(failure)))
    }
}

/// sacct shows no mark until a job has ended, so the latest on a slice that has one, or has ended, decides.
fn is_placed_by_policy(advice: &Advice, runs: &[&Run]) -> bool {
    let told = runs
        .iter()
        .filter(|run| !run.is_trial() && (run.policy.is_some() || run.outcome != Outcome::Running));
    let on_slices = told.filter(|run| run.profile != FULL);
    let latest = on_slices.max_by_key(|run| (run.started_at, run.policy.is_some()));
    advice.current_profile != FULL && latest.is_some_and(|run| run.policy.is_some())
}

impl Standing {
    pub fn of(gpu: &Gpu, advice: &Advice, runs: &[&Run]) -> Self {
        let count = |how: &str| {
            runs.iter()
                .filter(|run| run.policy.as_deref() == Some(how))
                .count()
        };
        let (record, ended) = (
            Record::new(gpu, advice, runs),
            runs.iter().filter(|run| run.outcome != Outcome::Running),
        );
        let left = record.left();
        let mut latest_endings = ended
            .clone()
            .k_largest_by_key(LATEST_ENDINGS, |run| (run.started_at, run.outcome))
            .peekable();
        Self {
            runs_applied: count(APPLIED),
            runs_tried: count(TRIED),
            is_placed_by_policy: is_placed_by_policy(advice, runs),
            watched: record.watched().filter(|failure| {
                gpu.size_named(&failure.profile) > left.as_ref().map(|(size, _)| *size)
            }),
            left,
            has_unseen_endings: latest_endings.peek().is_some()
                && latest_endings.all(|run| run.outcome == Outcome::Unknown),
            first_marked_at: runs
                .iter()
                .filter(|run| run.policy.is_some())
                .filter_map(|run| run.submitted_at.or(run.started_at))
                .min(),
            stuck_at: runs
                .iter()
                .filter(|run| never_started(run))
                .filter_map(|run| run.started_at)
                .collect(),
            ended_on: ended.filter_map(|run| gpu.id(&run.profile)).collect(),
        }
    }

    /// The failure for which the policy leaves it alone, or keeps it off a size.
    pub fn withdrawn(&self) -> Option<&Withdrawal> {
        self.watched
            .as_deref()
            .or(self.left.as_ref().map(|(_, failure)| &**failure))
    }
}

#[cfg(test)]
mod tests {
    use super::chance_of;
    use crate::decision::testing::*;

    /// After three good runs on a whole GPU.
    fn standing(later: &[String]) -> &'static str {
        let decided =
            &decided_workloads(&[LIGHT.on(1..=3), later.concat()], "full, 1g.5gb 3g.20gb")[0];
        match (
            &decided.sized.standing.watched,
            &decided.sized.standing.left,
        ) {
            (Some(_), _) => "watched",
            (_, Some(_)) => "left",
            _ => "good",
        }
    }

    #[test]
    fn an_ordinary_crash_is_forgiven_once_a_later_run_shows_the_same() {
        assert_eq!(standing(&[CRASH.on([4])]), "watched");
        assert_eq!(standing(&[CRASH.on([4]), LIGHT.on([5])]), "good");
        assert_eq!(
            standing(&[
                CRASH.on([4]),
                Job {
                    hours: 0.01,
                    ..LIGHT
                }
                .on([5])
            ]),
            "watched"
        );
        assert_eq!(standing(&[CRASH.on([4]), SENT.on([5])]), "good");
        assert_eq!(
            standing(&[
                CRASH.on([4]),
                Job {
                    memory_mib: None,
                    ..LIGHT
                }
                .on([5])
            ]),
            "watched"
        );
    }

    #[test]
    fn a_watched_workload_is_sent_to_no_other_slice() {
        let runs = [
            LIGHT.on(1..=3),
            CRASH.on([4]),
            Job {
                outcome: "failed",
                ..LIGHT
            }
            .on([5]),
        ];
        assert_eq!(actions(&runs, "full, 1g.5gb 3g.20gb"), ["keep"]);
    }

    #[test]
    fn a_model_that_grew_is_sized_anew() {
        let runs = [
            LIGHT.on(1..=3),
            CRASH.on([4, 4, 4]),
            Job {
                memory_mib: Some(15_000),
                ..LIGHT
            }
            .on([5]),
        ];
        assert_eq!(
            actions(&runs, "full, 1g.5gb 3g.20gb"),
            ["move to 3g.20gb by Policy"]
        );
    }

    #[test]
    fn failures_are_weighed_against_successes() {
        assert_eq!(standing(&[CRASH.on(4..=12), SENT.on([13])]), "left");
        assert_eq!(standing(&[CRASH.on([4, 6]), LIGHT.on([5, 7])]), "left");
        assert_eq!(
            standing(&[CRASH.on([4, 14]), SENT.on(5..=13), SENT.on([15])]),
            "good"
        );
    }

    #[test]
    fn crashes_with_no_cause_rule_out_every_slice() {
        let runs = [LIGHT.on(1..=3), CRASH.on([4, 6]), LIGHT.on([5, 7])];
        assert_eq!(actions(&runs, "full, 1g.5gb 3g.20gb"), ["keep"]);
    }

    #[test]
    fn a_cleared_failure_does_not_count() {
        assert_eq!(
            standing(&[Job {
                is_cleared: true,
                ..CRASH
            }
            .on(4..=9)]),
            "good"
        );
    }

    #[test]
    fn the_chance_is_the_binomial_tail() {
        assert!((chance_of(2, 3, 0.1) - 0.028).abs() < 1e-12 && chance_of(0, 5, 0.1) == 1.0);
    }
}
