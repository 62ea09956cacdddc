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

/// The memory that the run's node reported for its instance. A zero is unknown.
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
    fn part_taken(&self) -> Option<f64> {
        Some(self.peak? / self.given?)
    }

    /// Whether the run took so much of its memory that it may only have preallocated. False if that part is unknown.
    pub fn filled(&self) -> bool {
        self.part_taken().is_some_and(|part| part >= FILLED)
    }

    /// Whether the run's peak is above an amount. An unknown amount may be less than any peak. False without a peak.
    pub fn may_exceed(&self, mib: Option<f64>) -> bool {
        match (self.peak, mib) {
            (Some(peak), Some(mib)) => peak > mib,
            (Some(_), None) => true,
            (None, _) => false,
        }
    }

    /// Whether this and a run on a `larger` size took the same large part of what they had, as an allocator does.
    /// False if either part is unknown.
    fn filled_like(&self, larger: &Self) -> bool {
        let (Some(ours), Some(theirs)) = (self.part_taken(), larger.part_taken()) else {
            return false;
        };
        let most_growth = if theirs >= NEARLY_ALL {
            CONTEXT_PART
        } else {
            SAME_PART
        };
        self.filled() && larger.filled() && (-CONTEXT_PART..=most_growth).contains(&(theirs - ours))
    }

    /// A dated run counts as later than an undated one, and an undated run as later than none.
    pub fn started_after(&self, other: &Self) -> bool {
        Recency::of_start(self.run) > Recency::of_start(other.run)
    }

    /// Whether the run shows that its size has enough memory: it completed, or is known to have worked for a day.
    /// A trial must also be of the whole job, have ended, and have a peak, which shows that it was on the device.
    pub fn proves_its_size(&self) -> bool {
        let run = self.run;
        if run.is_trial() {
            let is_shortened = run.work.get().is_some();
            if is_shortened || run.outcome == Outcome::Running || self.peak.is_none() {
                return false;
            }
        }
        let lasted_a_day = run.duration_s.get().is_some_and(|seconds| seconds >= DAY_S);
        run.outcome == Outcome::Ok || (run.outcome.did_work() && lasted_a_day)
    }

    /// Whether `other` needed more than this run was given, in a way that an allocator taking what is there does not
    /// explain. False if either amount is unknown. `least_need` is the lowest peak of any run that proves its size.
    pub fn is_outgrown_by(&self, other: &Self, least_need: Option<f64>) -> bool {
        let (Some(others_peak), Some(given)) = (other.peak, self.given) else {
            return false;
        };
        if other.memory_slices <= self.memory_slices || others_peak <= given {
            return false;
        }
        let was_smaller_job = if self.peak.is_some() {
            !self.filled()
        } else {
            // A run with no peak may have been the workload's smallest job.
            let smallest_job_fits = least_need.is_some_and(|need| need <= given);
            smallest_job_fits && !other.filled()
        };
        let has_grown_since = other.started_after(self) && !self.filled_like(other);
        was_smaller_job || has_grown_since
    }
}
