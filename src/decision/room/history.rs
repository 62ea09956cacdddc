//! One GPU model's workloads and jobs, as the replay takes them. It knows nothing of instances or of waiting.

use std::sync::Arc;

use arcstr::ArcStr;
use ordered_float::OrderedFloat;

use crate::{
    decision::WorkloadOnSite,
    hardware::{Gpu, PerProfile, ProfileId, ProfileSet},
    model::{Period, action::Mover, run::STILL_RUNNING_MS},
};

/// Shares of a device that differ by less than this count as equal, so that three thirds make one device.
const SHARE_TOLERANCE: f64 = 1e-3;
/// Longer than any history, and short enough to be added to a time.
const LONGEST_JOB_MS: f64 = 1e15;

/// The jobs of one GPU model that are to be replayed, and their workloads.
#[derive(Clone)]
pub(crate) struct ReplayedJobs {
    pub workloads: Vec<Arc<JobNeeds>>,
    /// In the order of their submission.
    pub jobs: Vec<Arrival>,
    /// Each workload's job with the most devices among those that are too old to be replayed.
    pub widest_earlier_jobs: Vec<Arrival>,
    /// Whether any job has a recorded time of submission.
    pub has_submissions: bool,
    /// When the last job ends. None if there is no job.
    ended_at: Option<i64>,
    /// Jobs that ended before this time may have been left out.
    complete_since: i64,
}

/// What a workload's jobs can ask for.
#[derive(Debug, Clone)]
pub(crate) struct JobNeeds {
    pub name: ArcStr,
    /// The profile that the workload asks for today.
    pub current: ProfileId,
    /// The profiles that its mover may choose.
    pub acceptable: ProfileSet,
    /// If nobody moves the workload, it asks for the smallest of these that exists, however busy that is.
    pub fallbacks: ProfileSet,
    /// Who may change its request. None if nobody will.
    pub mover: Option<Mover>,
    /// The queues that are open to it, each as a profile and a number. A profile's best queue comes first.
    pub queues: Box<[(ProfileId, u32)]>,
    /// How long its jobs take on each profile. Only the ratios between profiles mean anything.
    pub pace: PerProfile<f64>,
    /// The profiles on which it is expected to fit in memory and meet its target.
    pub on_target: ProfileSet,
}

/// One recorded run. Times are epoch milliseconds.
#[derive(Debug, Clone)]
pub(crate) struct Arrival {
    /// An index into [`ReplayedJobs::workloads`].
    pub workload: usize,
    pub submitted_at: i64,
    pub started_at: i64,
    pub seconds: f64,
    /// False for a job that is still running, and of which only the start is known.
    pub has_length: bool,
    pub state: JobState,
    /// The profile that `seconds` was measured on. None for a job that lasts as long on any profile, as a session does.
    pub ran_on: Option<ProfileId>,
    /// The profile that the job really had, if that is known.
    pub held: Option<ProfileId>,
    /// How long the job waited in the real queue, if that is known.
    pub waited_ms: Option<u32>,
    pub devices: usize,
    /// Whether the job takes several whole GPUs, whatever its workload asks for. A job that opted out of the policy
    /// keeps its whole GPU in the same way, and so counts as wide too.
    pub is_wide: bool,
    /// The part of its device that was its own: 1 unless it shared the device with other jobs.
    pub own_part: f64,
}

/// What a job is doing at the moment when the history ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum JobState {
    Ended,
    Running,
    /// A service, which never gives its device back.
    Serving,
}

impl Arrival {
    pub fn ended_at(&self) -> i64 {
        self.started_at + (self.seconds * 1000.0) as i64
    }

    /// Returns the profile that the job asks for: its workload's entry in `asks`, or a whole GPU if the job takes
    /// several.
    pub fn ask(&self, gpu: &Gpu, asks: &[ProfileId]) -> ProfileId {
        if self.is_wide {
            gpu.whole()
        } else {
            asks[self.workload]
        }
    }

    /// Returns the job as it stood at `moment`, or at its own end if that is None. A job that went on longer is cut off
    /// there, and one of unknown length is taken to run until just after. A job that was last seen long before `moment`
    /// counts as ended. None if the job had not started by then.
    pub(in crate::decision) fn as_of(&self, moment: Option<i64>) -> Option<Self> {
        let moment = moment.unwrap_or(self.ended_at());
        if moment < self.started_at {
            return None;
        }
        let mut job = self.clone();
        let seconds_so_far = (moment - self.started_at) as f64 / 1000.0;
        if !self.has_length {
            // Only its start is known, so it is taken to run until a second after the moment.
            job.seconds = seconds_so_far + 1.0;
        } else if self.ended_at() > moment {
            job.seconds = seconds_so_far;
        } else if self.ended_at() + STILL_RUNNING_MS < moment {
            // A job that was last seen running long before the moment has ended since.
            job.state = JobState::Ended;
        }
        Some(job)
    }

    /// Returns the job without the time before `since`. A job that was already running then is taken to be submitted
    /// and started at `since`. None if it had ended before.
    fn part_since(&self, since: i64) -> Option<Self> {
        if self.started_at >= since {
            return Some(self.clone());
        }
        let seconds_left = self.seconds - (since - self.started_at) as f64 / 1000.0;
        if seconds_left >= 0.0 {
            Some(Self {
                started_at: since,
                submitted_at: since,
                seconds: seconds_left,
                ..self.clone()
            })
        } else {
            None
        }
    }
}

impl JobNeeds {
    /// Records that nobody will change the workload's request, so that the replay leaves it on its current profile, or
    /// on a fallback if that is not offered.
    pub fn leave_unmoved(&mut self) {
        self.mover = None;
        self.acceptable = self.fallbacks;
    }
}

/// Sorts jobs by submission. Ties are broken by the other fields only so that the order of the input does not
/// matter, and any fixed order of them would do.
fn sort_by_submission(jobs: &mut [Arrival]) {
    let tie_break = |job: &Arrival| {
        (
            job.started_at,
            job.workload,
            OrderedFloat(job.seconds),
            job.devices,
            job.ran_on,
            OrderedFloat(job.own_part),
            job.state,
        )
    };
    jobs.sort_unstable_by(|a, b| {
        a.submitted_at
            .cmp(&b.submitted_at)
            .then_with(|| tie_break(a).cmp(&tie_break(b)))
    });
}

/// Removes some of the jobs that shared a device, because the replay gives every job a device to itself. One job is
/// kept for each device's worth: of four jobs that each had a quarter, the first. A job that had a device to itself is
/// always kept. `jobs` must be sorted by submission.
fn keep_one_job_per_shared_device(jobs: &mut Vec<Arrival>) {
    // The part of a device that the jobs kept so far are given beyond what all jobs so far really had.
    let mut unused_part = 0.0;
    jobs.retain(|job| {
        let shared_its_device = job.own_part < 1.0;
        if shared_its_device && unused_part + SHARE_TOLERANCE >= job.own_part {
            unused_part -= job.own_part;
            return false;
        }
        unused_part += 1.0 - job.own_part;
        true
    });
}

/// Returns the job with the most devices, and the latest among equals. None if there are no jobs.
fn widest_of(jobs: impl Iterator<Item = Arrival>) -> Option<Arrival> {
    jobs.max_by_key(|job| (job.devices, job.ended_at()))
}

/// Returns when the last job ends, or None if there are no jobs.
fn last_end(jobs: &[Arrival]) -> Option<i64> {
    jobs.iter().map(Arrival::ended_at).max()
}

/// Returns a workload's jobs within the `replayed` period, each cut off at the period's start and end. An open end cuts
/// nothing off. Each job gets `workload` as its workload's index.
fn jobs_within(
    on_site: &WorkloadOnSite,
    workload: usize,
    replayed: Period,
) -> impl Iterator<Item = Arrival> + Clone {
    // A period without a start cuts nothing off.
    let since = replayed.since.unwrap_or(i64::MIN);
    let jobs = on_site.sized.jobs.jobs_in(replayed);
    jobs.filter_map(move |job| job.part_since(since))
        .map(move |job| Arrival { workload, ..job })
}

impl ReplayedJobs {
    /// Gathers the workloads' jobs within the `replayed` period, sorted by submission. An open end of the period leaves
    /// no job out. The workloads must all be on one GPU model, and each must have `needs`.
    pub fn of(workloads_on_site: &[&WorkloadOnSite], replayed: Period) -> Self {
        let mut jobs = Vec::new();
        for (workload, on_site) in workloads_on_site.iter().enumerate() {
            jobs.extend(jobs_within(on_site, workload, replayed));
        }
        Self::of_jobs(workloads_on_site, jobs)
    }

    /// Gathers the workloads' jobs from `since` to the end of the `replayed` period, sorted by submission. A job that
    /// was running at `since` keeps only its later part. Each workload's job with the most devices in the period is
    /// kept even if it ended before `since`, because a layout must still be able to run it.
    ///
    /// The workloads must all be on one GPU model, and each must have `needs`.
    pub fn of_jobs_since(
        workloads_on_site: &[&WorkloadOnSite],
        replayed: Period,
        since: i64,
    ) -> Self {
        let mut jobs = Vec::new();
        for (workload, on_site) in workloads_on_site.iter().enumerate() {
            let all = jobs_within(on_site, workload, replayed);
            jobs.extend(all.clone().filter_map(|job| job.part_since(since)));
            if let Some(widest) = widest_of(all)
                && widest.ended_at() < since
            {
                jobs.push(widest);
            }
        }
        Self {
            complete_since: since,
            ..Self::of_jobs(workloads_on_site, jobs)
        }
    }

    /// Prepares `jobs` for the replay: sorts them by submission, and keeps one for each device that several shared.
    /// Each workload must have `needs`, and each job's `workload` must be an index into `workloads_on_site`.
    fn of_jobs(workloads_on_site: &[&WorkloadOnSite], mut jobs: Vec<Arrival>) -> Self {
        let workloads = workloads_on_site
            .iter()
            .filter_map(|on_site| on_site.needs.clone())
            .collect();
        let has_submissions = workloads_on_site
            .iter()
            .any(|on_site| on_site.sized.jobs.has_submissions);
        sort_by_submission(&mut jobs);
        keep_one_job_per_shared_device(&mut jobs);
        Self {
            workloads,
            widest_earlier_jobs: Vec::new(),
            has_submissions,
            ended_at: last_end(&jobs),
            jobs,
            // No job was left out for its age.
            complete_since: i64::MIN,
        }
    }

    /// Adds each workload's widest job that ended before `since`. The workloads must be those of `self`.
    pub fn remember_jobs_before(&mut self, since: i64, workloads_on_site: &[&WorkloadOnSite]) {
        for (workload, on_site) in workloads_on_site.iter().enumerate() {
            let all = on_site.sized.jobs.jobs_in(Period::default());
            let earlier = all.filter(|job| job.ended_at() < since);
            if let Some(widest) = widest_of(earlier) {
                self.widest_earlier_jobs
                    .push(Arrival { workload, ..widest });
            }
        }
    }

    /// Fixes each workload's request to its profile in `asks`, so that the replay can give it no other. `asks` must be
    /// in the order of `self.workloads`.
    pub(in crate::decision) fn pin_requests(&mut self, asks: &[ProfileId]) {
        for (needs, ask) in self.workloads.iter_mut().zip(asks) {
            let needs = Arc::make_mut(needs);
            needs.current = *ask;
            needs.fallbacks = ProfileSet::from(*ask);
            needs.leave_unmoved();
        }
    }

    /// Whether any job takes several whole GPUs.
    pub fn has_wide_jobs(&self) -> bool {
        self.jobs.iter().any(|job| job.is_wide)
    }

    /// Removes the jobs that take more than `gpus` whole GPUs. Returns how many were removed.
    pub fn leave_out_wider_than(&mut self, gpus: usize) -> usize {
        let left_out = self
            .jobs
            .extract_if(.., |job| job.is_wide && job.devices > gpus)
            .count();
        if left_out > 0 {
            self.ended_at = last_end(&self.jobs);
        }
        left_out
    }

    /// Returns how many milliseconds a job would last on `profile`, and at least 1. Its recorded length is scaled by
    /// the workload's slowdown there against the profile that it ran on. If `ran_on` is None, as for a session, the
    /// length is not scaled.
    pub fn millis_on(&self, job: &Arrival, profile: ProfileId) -> i64 {
        let mut stretch = 1.0;
        if let Some(ran_on) = job.ran_on
            && ran_on != profile
        {
            let pace = &self.workloads[job.workload].pace;
            stretch = pace[profile] / pace[ran_on];
        }
        (job.seconds * stretch * 1000.0).clamp(1.0, LONGEST_JOB_MS) as i64
    }

    /// When the first job was submitted, or 0 if there is no job.
    pub(super) fn first_submission(&self) -> i64 {
        self.jobs.first().map_or(0, |job| job.submitted_at)
    }

    /// The milliseconds from the first submission to the last end. At least 1, so that it can be divided by.
    pub(super) fn span_ms(&self) -> i64 {
        match self.ended_at {
            Some(end) => (end - self.first_submission()).max(1),
            None => 1,
        }
    }

    /// Returns the milliseconds for which the history has every job: up to the last end, from the first submission or
    /// from `complete_since`, whichever is later. Only that time shows how heavy the load is. At least 1, even without
    /// jobs.
    pub(super) fn complete_span_ms(&self) -> i64 {
        let first = self.first_submission();
        let end = first + self.span_ms();
        (end - first.max(self.complete_since)).max(1)
    }

    /// Returns the jobs that started at or after `complete_since`, from when on no job was left out.
    pub(super) fn jobs_in_complete_span(&self) -> impl Iterator<Item = &Arrival> {
        self.jobs
            .iter()
            .filter(|job| job.started_at >= self.complete_since)
    }
}
