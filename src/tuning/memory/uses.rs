//! What one run's use of memory shows, alone and beside one other run's. It knows nothing of headroom or of the catalog.

use crate::{
    hardware::Size,
    model::{Outcome, Run},
    tuning::evidence::recency::Recency,
};

/// A job that fills this much of what it was given may only have preallocated: JAX takes 75%, vLLM 90%.
const FILLED: f64 = 0.7;
/// An allocator takes one part of any size. The CUDA context adds up to this much to that part of a small slice.
const CONTEXT_PART: f64 = 0.15;
/// On a larger size that part grows by no more than this, unless the allocator takes nearly all, as TensorFlow's does.
const SAME_PART: f64 = 0.03;
const NEARLY_ALL: f64 = 0.95;
/// Serving this long proves a memory size.
const DAY_S: f64 = 86_400.0;

/// Returns the memory that the run's node reported for its instance. None if it reported none, or zero.
pub(super) fn reported_mib(run: &Run) -> Option<f64> {
    run.memory_total_mib.get().filter(|mib| *mib > 0.0)
}

/// One run's use of memory.
#[derive(Clone, Copy)]
pub(super) struct MemoryUse<'a> {
    pub run: &'a Run,
    pub size: Size,
    pub memory_slices: u32,
    /// The most MiB that all of the run's clients took together.
    pub peak: Option<f64>,
    /// The MiB that the run's instance had.
    pub given: Option<f64>,
}

impl MemoryUse<'_> {
    /// Returns the run's memory peak as a fraction of the memory that its instance had. None if either is unknown.
    fn fraction_of_memory_taken(&self) -> Option<f64> {
        Some(self.peak? / self.given?)
    }

    /// Whether the run's peak was at least [`FILLED`] of its instance's memory, so that it may only have preallocated.
    /// False if either amount is unknown.
    pub fn filled_its_memory(&self) -> bool {
        self.fraction_of_memory_taken()
            .is_some_and(|part| part >= FILLED)
    }

    /// Whether the run's memory peak is above `mib`. True if `mib` is unknown and the run has a peak, and false if it
    /// has no peak.
    pub fn may_exceed(&self, mib: Option<f64>) -> bool {
        match (self.peak, mib) {
            (Some(peak), Some(mib)) => peak > mib,
            (Some(_), None) => true,
            (None, _) => false,
        }
    }

    /// Whether this run and one on a `larger` size both filled their memory, and to about the same fraction, as an
    /// allocator does that reserves a fixed fraction of any device. False if either fraction is unknown.
    fn filled_same_fraction_as(&self, larger: &Self) -> bool {
        let (Some(ours), Some(theirs)) = (
            self.fraction_of_memory_taken(),
            larger.fraction_of_memory_taken(),
        ) else {
            return false;
        };
        let most_growth = if theirs >= NEARLY_ALL {
            CONTEXT_PART
        } else {
            SAME_PART
        };
        self.filled_its_memory()
            && larger.filled_its_memory()
            && (-CONTEXT_PART..=most_growth).contains(&(theirs - ours))
    }

    /// Whether this run started after `other`. An undated run counts as older than every dated one, and two undated
    /// runs as equally old.
    pub fn started_after(&self, other: &Self) -> bool {
        Recency::of_start(self.run) > Recency::of_start(other.run)
    }

    /// Whether the run shows that its size has enough memory: it completed, or it lasted a day and is not known to have
    /// crashed. A trial proves nothing while it still runs, if it has no peak (so it may never have used the device),
    /// or if it states its `work` (so it was shortened).
    pub fn proves_its_size(&self) -> bool {
        let run = self.run;
        if run.is_trial_or_unstarted() {
            let is_shortened = run.work.get().is_some();
            if is_shortened || run.outcome == Outcome::Running || self.peak.is_none() {
                return false;
            }
        }
        let lasted_a_day = run.duration_s.get().is_some_and(|seconds| seconds >= DAY_S);
        run.outcome == Outcome::Ok || (run.outcome.may_have_worked() && lasted_a_day)
    }

    /// Whether `other`, on a size with more memory, took more than this run was given, and really needed it. It did if
    /// this run was a smaller job that left memory free, or if `other` is later and the two did not just fill the same
    /// fraction of their memory. False if `other`'s peak or this run's memory is unknown.
    ///
    /// If this run has no peak, it counts as a smaller job if `other` left memory free and `least_need` would have
    /// fitted here. `least_need` is the lowest peak of any successful run, and an unknown one does not fit.
    pub fn is_outgrown_by(&self, other: &Self, least_need: Option<f64>) -> bool {
        let (Some(others_peak), Some(given)) = (other.peak, self.given) else {
            return false;
        };
        if other.memory_slices <= self.memory_slices || others_peak <= given {
            return false;
        }
        let was_smaller_job = if self.peak.is_some() {
            !self.filled_its_memory()
        } else {
            // A run with no peak may have been the workload's smallest job.
            let smallest_job_fits = least_need.is_some_and(|need| need <= given);
            smallest_job_fits && !other.filled_its_memory()
        };
        let has_grown_since = other.started_after(self) && !self.filled_same_fraction_as(other);
        was_smaller_job || has_grown_since
    }
}
