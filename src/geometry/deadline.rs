//! When a search must stop. It is bounded by work, so that a busy machine finds the same plan as an idle one.
//! It does not know what the work is spent on.

use std::{
    cell::Cell,
    sync::atomic::{AtomicBool, Ordering},
    time::Instant,
};

/// The work of one plan. A unit is the replay of one job, and all of it takes about 2 s of one core.
const MOST_WORK: usize = 20_000_000;

/// Counts a plan's work, and keeps the time limit as a last resort.
#[derive(Debug)]
pub(crate) struct PlanEffort<'a> {
    spent: Cell<usize>,
    time_limit: Instant,
    /// Set when nobody waits for the answer any more.
    cancelled: &'a AtomicBool,
    was_cut_short: Cell<bool>,
}

impl<'a> PlanEffort<'a> {
    pub fn new(time_limit: Instant, cancelled: &'a AtomicBool) -> Self {
        Self {
            spent: Cell::new(0),
            time_limit,
            cancelled,
            was_cut_short: Cell::new(false),
        }
    }

    /// Returns the deadline for all the work of one plan.
    pub fn deadline(&'a self) -> Deadline<'a> {
        Deadline {
            effort: self,
            work: MOST_WORK,
        }
    }

    /// Whether the clock, or a cancellation, stopped a search that had work left.
    pub fn was_cut_short(&self) -> bool {
        self.was_cut_short.get()
    }
}

/// The point at which one search must stop. All deadlines of a plan share one count of the work spent.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Deadline<'a> {
    effort: &'a PlanEffort<'a>,
    /// The deadline is past once the plan has spent so much work in all.
    work: usize,
}

impl Deadline<'_> {
    /// Adds `work` to what the plan has spent. Replaying one job counts as 1.
    pub fn spend(self, work: usize) {
        let spent = &self.effort.spent;
        spent.set(spent.get().saturating_add(work));
    }

    pub fn work_left(self) -> usize {
        self.work.saturating_sub(self.effort.spent.get())
    }

    /// Whether the time limit has passed or the plan was cancelled. If so, the effort is marked as cut short.
    pub fn is_out_of_time(self) -> bool {
        let effort = self.effort;
        if effort.cancelled.load(Ordering::Relaxed) || Instant::now() >= effort.time_limit {
            effort.was_cut_short.set(true);
        }
        effort.was_cut_short()
    }

    /// Whether the search must stop, for want of work or of time.
    pub fn is_past(self) -> bool {
        self.work_left() == 0 || self.is_out_of_time()
    }

    /// Returns an earlier deadline, which allows only `1 / parts` of the work that is left.
    pub fn one_part_in(self, parts: usize) -> Self {
        Self {
            work: self.effort.spent.get() + self.work_left() / parts,
            ..self
        }
    }
}
