//! What has happened to a workload on slices: what the policy did with it, and which failures still count against it.
//!
//! A failure on a slice puts the workload under watch, until a later run completes. A size on which the workload keeps
//! failing is ruled out. This module reads only one workload's runs and advice, and knows nothing of the site or the
//! clock.

use std::cmp::Ordering;

use itertools::Itertools;
use serde::Serialize;

use crate::{
    hardware::{FULL, Gpu, ProfileId, ProfileSet, Size},
    model::{
        Kind, Outcome, Period, Run,
        codes::Memory,
        display::show_time,
        policy::{APPLIED, NEVER_STARTED, TRIED},
    },
    tuning::{Advice, Sorted},
};

/// A session or a service that is still running has shown that it works once it has run this long.
const SERVED_S: f64 = 86_400.0;
/// Until its own runs say otherwise, a workload is taken to crash once in so many runs. The figure is a judgement.
const RUNS_PER_CRASH: f64 = 20.0;
/// Failures are blamed on the slice if ordinary crashes are less likely than this to explain them, as for two out of
/// two.
const BEYOND_CHANCE: f64 = 0.005;

/// A run that took less than this part of the usual time is a quick try. The figure is a judgement.
const QUICK_TRY: f64 = 0.25;
/// One run's outcome may be missed between two scrapes. So many unknown outcomes in a row mean that nothing reports
/// them.
const LATEST_ENDINGS: usize = 3;

/// One workload's track record on slices, which limits what the policy may do with it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Standing {
    /// The runs that the policy moved to the advised slice.
    pub runs_applied: usize,
    /// The runs that the policy sent to a smaller slice as a trial.
    pub runs_tried: usize,
    /// Whether the workload's jobs ask for a whole GPU, and get their slice only because the policy rewrites the
    /// request.
    pub is_placed_by_policy: bool,
    /// A failure on a slice that no successful run has followed yet. Meanwhile the workload's jobs get what they ask
    /// for.
    pub watched: Option<Box<Withdrawal>>,
    /// None if the workload keeps failing on no size.
    pub ruled_out: Option<RuledOutSize>,
    /// Whether nothing says how the last few runs ended, so that a crash would not be seen.
    pub has_unseen_endings: bool,
    /// When the first job that the policy changed was submitted, in epoch milliseconds. None if no such job has a date.
    pub first_marked_at: Option<i64>,
    /// When each job was submitted that the policy moved and that never started, in epoch milliseconds.
    pub stuck_at: Box<[i64]>,
    /// The profiles on which a run has ended, however it ended.
    pub ended_on: ProfileSet,
}

/// The largest size that a workload's repeated failures rule out.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct RuledOutSize {
    pub size: Size,
    pub latest_failure: Box<Withdrawal>,
}

/// A failure on a slice, for which the policy stops moving the workload there.
#[derive(Debug, Clone, PartialEq, Serialize, utoipa::ToSchema)]
pub(crate) struct Withdrawal {
    /// The profile on which the job failed.
    pub profile: String,
    /// `failed`, `oom`, `timeout` or `never-started`.
    pub cause: String,
    /// In RFC 3339.
    pub at: String,
    /// False where the run has no mark, so that its owner may have chosen the slice.
    pub is_marked: bool,
    /// When the failed run lasted.
    #[serde(skip)]
    pub lasted: Period,
}

impl Withdrawal {
    /// Describes a failed run: its profile, the cause and when it ended. `at` is empty if the run has no date.
    fn after(failure: &Run) -> Box<Self> {
        let cause = if never_started(failure) {
            NEVER_STARTED
        } else {
            failure.outcome.name()
        };
        Box::new(Self {
            profile: failure.profile.to_string(),
            cause: cause.into(),
            at: failure.ended_at().map(show_time).unwrap_or_default(),
            is_marked: failure.is_marked(),
            lasted: Period::lasted_by(failure),
        })
    }
}

impl Standing {
    /// Works out what the policy has done with a workload, and which failures on slices count against it. `runs` must
    /// be all its runs on one GPU model, in any order.
    pub fn of(gpu: &Gpu, advice: &Advice, runs: &[&Run]) -> Self {
        let failures = SliceFailures::new(gpu, advice, runs);
        let ruled_out = failures.size_to_rule_out();
        let size_ruled_out = ruled_out.as_ref().map(|ruled_out| ruled_out.size);
        Self {
            runs_applied: count_marked_as(APPLIED, runs),
            runs_tried: count_marked_as(TRIED, runs),
            is_placed_by_policy: is_placed_by_policy(advice, runs),
            watched: failures.failure_to_watch(size_ruled_out),
            ruled_out,
            has_unseen_endings: has_unseen_endings(runs),
            first_marked_at: first_marked_at(runs),
            stuck_at: stuck_at(runs),
            ended_on: profiles_ended_on(gpu, runs),
        }
    }

    /// Returns the failure that holds the policy back: the watched one, or else the one that rules out a size.
    /// None if no failure counts against the workload.
    pub fn withdrawn(&self) -> Option<&Withdrawal> {
        match (&self.watched, &self.ruled_out) {
            (Some(watched), _) => Some(watched),
            (None, Some(ruled_out)) => Some(&ruled_out.latest_failure),
            (None, None) => None,
        }
    }
}

/// Whether the run is the record of a job that the policy moved to a slice, and that never started there.
fn never_started(run: &Run) -> bool {
    run.policy.as_deref() == Some(NEVER_STARTED)
}

/// Whether the run is over. One whose outcome is unknown is over too.
fn has_ended(run: &Run) -> bool {
    run.outcome != Outcome::Running
}

/// Counts the runs on which the policy left this mark.
fn count_marked_as(mark: &str, runs: &[&Run]) -> usize {
    runs.iter()
        .filter(|run| run.policy.as_deref() == Some(mark))
        .count()
}

/// When the job reached its scheduler: its submission, or its start if that is unknown. None if it has no date at all.
fn arrived_at(run: &Run) -> Option<i64> {
    run.submitted_at.or(run.started_at)
}

/// Returns when the first job that the policy changed was submitted, or else started. Runs with no date are left out.
/// None if the policy changed no dated run.
fn first_marked_at(runs: &[&Run]) -> Option<i64> {
    let marked = runs.iter().filter(|run| run.is_marked());
    marked.filter_map(|run| arrived_at(run)).min()
}

/// Returns the time of submission of each job that the policy moved and that never started. The record of such a job
/// keeps that time in `started_at`. A record with no date is left out.
fn stuck_at(runs: &[&Run]) -> Box<[i64]> {
    let stuck = runs.iter().filter(|run| never_started(run));
    stuck.filter_map(|run| run.started_at).collect()
}

/// The profiles on which any run has ended. A profile that the catalog lacks is left out.
fn profiles_ended_on(gpu: &Gpu, runs: &[&Run]) -> ProfileSet {
    let ended = runs.iter().filter(|run| has_ended(run));
    ended.filter_map(|run| gpu.id(&run.profile)).collect()
}

/// Whether the last few runs that ended all have an unknown outcome. A run with no date counts as the oldest. False if
/// no run has ended.
fn has_unseen_endings(runs: &[&Run]) -> bool {
    let latest_ended = runs
        .iter()
        .filter(|run| has_ended(run))
        .k_largest_by_key(LATEST_ENDINGS, |run| (run.start_or_oldest(), run.outcome))
        .collect_vec();
    !latest_ended.is_empty()
        && latest_ended
            .iter()
            .all(|run| run.outcome == Outcome::Unknown)
}

/// Whether the workload is on a slice now because the policy put it there, and not because its owner asked for one.
/// That is so if its latest run on a slice, other than a trial, bears the policy's mark. A run with no date counts as
/// the oldest. False if the workload is on a whole GPU now, or has no such run.
fn is_placed_by_policy(advice: &Advice, runs: &[&Run]) -> bool {
    if advice.current_profile == FULL {
        return false;
    }
    let latest_on_slice = runs
        .iter()
        .filter(|run| run.profile != FULL && !run.is_trial_or_unstarted())
        // sacct shows no mark until a job has ended, so a running job without one says nothing.
        .filter(|run| run.is_marked() || has_ended(run))
        .max_by_key(|run| (run.start_or_oldest(), run.is_marked()));
    latest_on_slice.is_some_and(|run| run.is_marked())
}

/// Whether the run ended in a way for which its device may be to blame. Running out of memory and never starting always
/// count. A crash or a timeout counts unless the job was disrupted, the run is a session, or it is a service that
/// the policy did not move. An unknown outcome is no failure.
pub(crate) fn has_failed(run: &Run, kind: Kind) -> bool {
    if run.outcome == Outcome::Oom || never_started(run) {
        return true;
    }
    // A crash is excused only if the cluster or a person is known to have ended the job, as by pre-emption.
    if run.disrupted == Some(true) {
        return false;
    }
    let ended_badly = matches!(run.outcome, Outcome::Failed | Outcome::Timeout);
    match kind {
        Kind::Batch | Kind::Distributed | Kind::System => ended_badly,
        // Being cancelled or timing out is how a session normally ends.
        Kind::Session => false,
        // A service's bad end counts as a failure only if the policy moved the service.
        Kind::Service => ended_badly && run.is_marked(),
    }
}

/// Whether the run shows that the workload works on its device. A job must be known to have completed. A session or a
/// service never completes, so it need only have ended without a failure, or be known to have run for a day.
fn has_succeeded(run: &Run, kind: Kind) -> bool {
    if run.outcome == Outcome::Ok {
        return true;
    }
    if !kind.is_open_ended() || has_failed(run, kind) {
        return false;
    }
    let has_run_for_a_day = run
        .duration_s
        .get()
        .is_some_and(|seconds| seconds >= SERVED_S);
    has_ended(run) || has_run_for_a_day
}

/// Whether a failed run is only a benchmark finding its limit, as when a sweep of batch sizes runs out of memory. The
/// advice already allows for such a failure, and no user's job was lost.
///
/// The run must have neither a job id nor the policy's mark. It must also have run out of memory with no date, or have
/// had another setting than the advised one. If no setting is advised, only the first of these counts.
fn is_a_benchmarks_limit(failure: &Run, advice: &Advice) -> bool {
    let is_a_users_job = failure.job_id.is_some() || failure.is_marked();
    if is_a_users_job {
        return false;
    }
    let is_undated_oom = failure.outcome == Outcome::Oom && failure.started_at.is_none();
    let has_another_setting = match advice.setting {
        Some(advised) => failure.setting() != advised,
        None => false,
    };
    is_undated_oom || has_another_setting
}

/// Whether the run's slice may have been chosen by the policy or on migtune's advice. True if the run bears the
/// policy's mark. A mark can go unrecorded, so it is also true for any run on a smaller profile than `reference`,
/// against which slowdown is measured. If either profile is unknown, only a mark counts.
fn may_have_been_moved(run: &Run, gpu: &Gpu, reference: Option<ProfileId>) -> bool {
    if run.is_marked() {
        return true;
    }
    match (gpu.profile(&run.profile), reference) {
        (Some(ran_on), Some(reference)) => ran_on.share < gpu[reference].share,
        _ => false,
    }
}

/// Whether `run` started after `other`. False if `run` has no date, and true if only `other` has none.
fn started_after(run: &Run, other: &Run) -> bool {
    match (run.started_at, other.started_at) {
        (Some(start), Some(others_start)) => start > others_start,
        (Some(_), None) => true,
        (None, _) => false,
    }
}

/// Whether `run` started after `failure`, and was not submitted before it: a job that was in the queue first may have
/// older code. False if `run` has no start, and true if only `failure` has no date.
fn was_queued_and_started_after(run: &Run, failure: &Run) -> bool {
    let was_queued_first = match (arrived_at(run), arrived_at(failure)) {
        (Some(arrival), Some(failures_arrival)) => arrival < failures_arrival,
        _ => false,
    };
    started_after(run, failure) && !was_queued_first
}

/// Whether both runs have the same job id. False if either has none.
fn is_same_job(run: &Run, other: &Run) -> bool {
    match (&run.job_id, &other.job_id) {
        (Some(id), Some(others_id)) => id == others_id,
        _ => false,
    }
}

/// Returns the chance that at least `failures` of `runs` runs fail, if each fails independently with the chance `rate`.
/// `failures` must not exceed `runs`, and `rate` must lie between 0 and 1.
fn chance_of_at_least(failures: usize, runs: usize, rate: f64) -> f64 {
    // The chance of exactly `count` failures, as a logarithm because the chance itself underflows for many runs.
    let mut log_chance = runs as f64 * (1.0 - rate).ln();
    let mut chance_of_fewer = 0.0;
    for count in 0..failures {
        chance_of_fewer += log_chance.exp();
        log_chance += ((runs - count) as f64 / (count + 1) as f64 * rate / (1.0 - rate)).ln();
    }
    1.0 - chance_of_fewer
}

/// A run that failed, and the size that it ran on.
#[derive(Clone, Copy)]
struct FailedRun<'a> {
    size: Size,
    run: &'a Run,
}

impl<'a> FailedRun<'a> {
    /// A key that sorts failures oldest first. One with no date is the oldest. The other parts only break ties, so that
    /// the order of rows cannot matter: an unknown end comes first, and so does a run with no mark.
    fn oldest_first(&self) -> impl Ord + use<'a> {
        let run = self.run;
        (
            run.start_or_oldest(),
            self.size,
            run.outcome,
            run.ended_at().unwrap_or(i64::MIN),
            run.is_marked(),
            run.policy.as_deref().unwrap_or(""),
        )
    }
}

/// One workload's failures on slices, with all its runs to weigh them against.
struct SliceFailures<'a> {
    gpu: &'a Gpu,
    advice: &'a Advice,
    /// The profile that slowdown is measured against. None if the advice names none, or the catalog lacks it.
    reference: Option<ProfileId>,
    runs: &'a [&'a Run],
    /// Oldest first.
    failures: Vec<FailedRun<'a>>,
}

impl<'a> SliceFailures<'a> {
    /// Picks out of `runs` the failures that count against the workload, oldest first: those on a slice to which it may
    /// have been moved. Leaves out a failure that the operator has cleared, one of a benchmark that sought its limit,
    /// and one on a profile that the catalog lacks.
    fn new(gpu: &'a Gpu, advice: &'a Advice, runs: &'a [&'a Run]) -> Self {
        let reference = advice
            .reference_profile
            .as_deref()
            .and_then(|name| gpu.id(name));
        let mut failures = Vec::new();
        for &run in runs {
            let is_cleared = run.cleared == Some(true);
            let counts = has_failed(run, advice.kind)
                && !is_cleared
                && may_have_been_moved(run, gpu, reference)
                && !is_a_benchmarks_limit(run, advice);
            if counts && let Some(size) = gpu.size_named(&run.profile) {
                failures.push(FailedRun { size, run });
            }
        }
        failures.sort_by_key(FailedRun::oldest_first);
        Self {
            gpu,
            advice,
            reference,
            runs,
            failures,
        }
    }

    /// The runs on any profile of this size. A run on a profile that the catalog lacks is on no size.
    fn runs_on(&self, size: Size) -> impl Iterator<Item = &'a Run> {
        self.runs
            .iter()
            .copied()
            .filter(move |run| self.gpu.size_named(&run.profile) == Some(size))
    }

    /// Counts the runs on this size that show that the workload works there.
    fn successes_on(&self, size: Size) -> usize {
        self.runs_on(size)
            .filter(|run| has_succeeded(run, self.advice.kind))
            .count()
    }

    /// The latest failure on each size that has any, the most recent first.
    fn latest_on_each_size(&self) -> impl Iterator<Item = FailedRun<'a>> {
        let newest_first = self.failures.iter().rev().copied();
        newest_first.unique_by(|failure| failure.size)
    }

    /// Returns the most recent failure that no successful retry has followed. None if there is none, or if that
    /// failure's size is no larger than `size_ruled_out`, since the workload stays off that size anyway. With no
    /// `size_ruled_out`, any size counts.
    fn failure_to_watch(&self, size_ruled_out: Option<Size>) -> Option<Box<Withdrawal>> {
        let failure = self
            .latest_on_each_size()
            .find(|failure| !self.has_successful_retry(*failure))?;
        let is_ruled_out =
            size_ruled_out.is_some_and(|size_ruled_out| failure.size <= size_ruled_out);
        if is_ruled_out {
            return None;
        }
        Some(Withdrawal::after(failure.run))
    }

    /// Whether a run that came after `failure` has succeeded where it would have met the same fault, which shows that
    /// the failure was an ordinary crash. A run with no date never counts as coming after. If the failure has no date,
    /// every dated run does.
    fn has_successful_retry(&self, failure: FailedRun) -> bool {
        self.runs.iter().any(|run| {
            was_queued_and_started_after(run, failure.run)
                && has_succeeded(run, self.advice.kind)
                && self.is_a_fair_retry(run, failure)
        })
    }

    /// Whether a success of `run` would show that the cause of `failure` is gone. On the same size it would, unless the
    /// run is a restart of the same session or service. On a larger size it would, unless the run lacks the usual
    /// memory reading or was unusually short. False on a smaller size, and on a profile that the catalog lacks.
    fn is_a_fair_retry(&self, run: &Run, failure: FailedRun) -> bool {
        let Some(size) = self.gpu.size_named(&run.profile) else {
            return false;
        };
        match size.cmp(&failure.size) {
            Ordering::Less => false,
            Ordering::Equal => {
                // A service that crashes and restarts over and over must not vouch for itself.
                let is_restart = self.advice.kind.is_open_ended() && is_same_job(run, failure.run);
                !is_restart
            }
            // A larger device would hide that the workload has grown, unless the run's memory was read.
            Ordering::Greater => {
                !self.lacks_usual_memory_reading(run) && !self.is_unusually_short(run, size)
            }
        }
    }

    /// Whether the run has no memory reading, although the workload's peak is known from other runs.
    fn lacks_usual_memory_reading(&self, run: &Run) -> bool {
        run.memory_used_mib.get().is_none() && self.advice.peak_memory_mib.is_some()
    }

    /// Whether `run`, on `size`, was far shorter than the runs that completed there before it. Such a run may have
    /// stopped short of the step that failed. False if its length or the usual one is unknown, and for a session or a
    /// service.
    fn is_unusually_short(&self, run: &Run, size: Size) -> bool {
        if self.advice.kind.is_open_ended() {
            return false;
        }
        let earlier_lengths = self
            .runs_on(size)
            .filter(|earlier| earlier.outcome == Outcome::Ok && started_after(run, earlier))
            .filter_map(|earlier| earlier.duration_s.get());
        match (run.duration_s.get(), Sorted::new(earlier_lengths)) {
            (Some(seconds), Some(earlier)) => seconds < QUICK_TRY * earlier.median(),
            _ => false,
        }
    }

    /// Returns the size up to which the workload must stay off slices, with the failure that shows it. That is the
    /// largest size on which it keeps failing, or the GPU's largest slice if the latest failure there has no known
    /// cause. None if the workload keeps failing on no size.
    fn size_to_rule_out(&self) -> Option<RuledOutSize> {
        let failure = self
            .latest_on_each_size()
            .filter(|failure| self.keeps_failing_on(failure.size))
            .max_by_key(|failure| failure.size)?;
        // A crash with no known cause may be due to MIG itself, as a renderer's is. Then no slice will do.
        let has_no_known_cause =
            failure.run.outcome == Outcome::Failed && !never_started(failure.run);
        let size = if has_no_known_cause {
            largest_slice(self.gpu).unwrap_or(failure.size)
        } else {
            failure.size
        };
        Some(RuledOutSize {
            size,
            latest_failure: Withdrawal::after(failure.run),
        })
    }

    /// Whether the workload fails on this size too often for its ordinary crashes to explain. Until it has succeeded on
    /// this size, its runs on smaller ones count too. False for a size that the advice has no estimate for, or knows to
    /// have too little memory.
    fn keeps_failing_on(&self, size: Size) -> bool {
        if !self.may_be_advised(size) {
            return false;
        }
        let sizes = self.sizes_counted_in_judging(size);
        let failures = self
            .failures
            .iter()
            .filter(|failure| sizes.contains(&failure.size))
            .count();
        let successes: usize = sizes.iter().map(|size| self.successes_on(*size)).sum();
        chance_of_at_least(failures, failures + successes, self.ordinary_crash_rate())
            < BEYOND_CHANCE
    }

    /// The sizes whose runs count in judging `size`: itself and, until the workload has succeeded there, every smaller
    /// one that may be advised. Otherwise a workload that fails on all slices would have to fail repeatedly on each in
    /// turn.
    fn sizes_counted_in_judging(&self, size: Size) -> Vec<Size> {
        if self.successes_on(size) > 0 {
            return vec![size];
        }
        self.gpu
            .sizes()
            .filter(|other| *other <= size && self.may_be_advised(*other))
            .collect()
    }

    /// Whether the size is among the advice's candidates, and is not known to have too little memory. Failures on any
    /// other size teach nothing new.
    fn may_be_advised(&self, size: Size) -> bool {
        match self.advice.candidate(&self.gpu[size].name) {
            Some(candidate) => candidate.memory != Memory::TooSmall,
            None => false,
        }
    }

    /// Returns the chance that a run crashes for reasons other than its slice. The estimate starts at one in
    /// [`RUNS_PER_CRASH`], and moves toward the rate seen on the size against which slowdown is measured. If that size
    /// is unknown, the starting estimate is returned.
    fn ordinary_crash_rate(&self) -> f64 {
        let Some(reference) = self.reference else {
            return 1.0 / RUNS_PER_CRASH;
        };
        let size = self.gpu.size_of(reference);
        let crashes = self
            .runs_on(size)
            .filter(|run| has_failed(run, self.advice.kind))
            .count() as f64;
        let successes = self.successes_on(size) as f64;
        (crashes + 1.0) / (crashes + successes + RUNS_PER_CRASH)
    }
}

/// The size just below the whole GPU. None for a model without MIG.
fn largest_slice(gpu: &Gpu) -> Option<Size> {
    gpu.sizes().nth_back(1)
}

#[cfg(test)]
mod tests {
    use super::chance_of_at_least;
    use crate::decision::testing::*;

    #[derive(Debug, PartialEq)]
    enum StandingKind {
        Good,
        Watched,
        RuledOutASize,
    }
    use StandingKind::*;

    /// The standing after three good runs on a whole GPU, and then the `later` runs.
    fn standing(later: &[String]) -> StandingKind {
        let runs = [LIGHT.on(1..=3), later.concat()];
        let decided = decided_workloads(&runs, "full, 1g.5gb 3g.20gb");
        let standing = &decided[0].sized.standing;
        match (&standing.watched, &standing.ruled_out) {
            (Some(_), _) => Watched,
            (None, Some(_)) => RuledOutASize,
            (None, None) => Good,
        }
    }

    #[test]
    fn an_ordinary_crash_is_forgiven_once_a_later_run_shows_the_same() {
        let quick_try = Job {
            hours: 0.01,
            ..LIGHT
        };
        let without_memory = Job {
            memory_mib: None,
            ..LIGHT
        };
        assert_eq!(standing(&[CRASH.on([4])]), Watched);
        assert_eq!(standing(&[CRASH.on([4]), LIGHT.on([5])]), Good);
        assert_eq!(standing(&[CRASH.on([4]), quick_try.on([5])]), Watched);
        assert_eq!(standing(&[CRASH.on([4]), SENT.on([5])]), Good);
        assert_eq!(standing(&[CRASH.on([4]), without_memory.on([5])]), Watched);
    }

    #[test]
    fn a_watched_workload_is_sent_to_no_other_slice() {
        let crash_on_whole_gpu = Job {
            outcome: "failed",
            ..LIGHT
        };
        let runs = [LIGHT.on(1..=3), CRASH.on([4]), crash_on_whole_gpu.on([5])];
        assert_eq!(actions(&runs, "full, 1g.5gb 3g.20gb"), ["keep"]);
    }

    #[test]
    fn a_model_that_grew_is_sized_anew() {
        let grown = Job {
            memory_mib: Some(15_000),
            ..LIGHT
        };
        let runs = [LIGHT.on(1..=3), CRASH.on([4, 4, 4]), grown.on([5])];
        assert_eq!(
            actions(&runs, "full, 1g.5gb 3g.20gb"),
            ["move to 3g.20gb by Policy"]
        );
    }

    #[test]
    fn failures_are_weighed_against_successes() {
        assert_eq!(standing(&[CRASH.on(4..=12), SENT.on([13])]), RuledOutASize);
        assert_eq!(
            standing(&[CRASH.on([4, 6]), LIGHT.on([5, 7])]),
            RuledOutASize
        );
        assert_eq!(
            standing(&[CRASH.on([4, 14]), SENT.on(5..=13), SENT.on([15])]),
            Good
        );
    }

    #[test]
    fn crashes_with_no_cause_rule_out_every_slice() {
        let runs = [LIGHT.on(1..=3), CRASH.on([4, 6]), LIGHT.on([5, 7])];
        assert_eq!(actions(&runs, "full, 1g.5gb 3g.20gb"), ["keep"]);
    }

    #[test]
    fn a_cleared_failure_does_not_count() {
        let cleared = Job {
            is_cleared: true,
            ..CRASH
        };
        assert_eq!(standing(&[cleared.on(4..=9)]), Good);
    }

    #[test]
    fn the_chance_is_the_binomial_tail() {
        assert!((chance_of_at_least(2, 3, 0.1) - 0.028).abs() < 1e-12);
        assert_eq!(chance_of_at_least(0, 5, 0.1), 1.0);
    }
}
