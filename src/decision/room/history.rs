//! One GPU model's workloads and jobs, as the replay takes them.

use std::sync::Arc;

use arcstr::ArcStr;

use crate::{
    decision::WorkloadOnSite,
    hardware::{PerProfile, ProfileId, ProfileSet},
    model::{Period, action::Mover, run::STILL_RUNNING_MS},
};

#[derive(Clone)]
pub(crate) struct ReplayedJobs {
    pub workloads: Vec<Arc<JobNeeds>>,
    /// In the order of their submission.
    pub jobs: Vec<Arrival>,
    /// Whether any job is known to have been submitted when it was.
    pub has_submissions: bool,
    /// The last moment of any job.
    ended_at: Option<i64>,
    /// Jobs that ended earlier may have been left out.
    complete_since: i64,
}

/// What a workload's jobs can ask for.
#[derive(Debug, Clone)]
pub(crate) struct JobNeeds {
    pub name: ArcStr,
    /// What it asks for today.
    pub current: ProfileId,
    /// Those that its mover may choose.
    pub acceptable: ProfileSet,
    /// If nobody moves it, it asks for the smallest of these that exists, however busy that is.
    pub fallbacks: ProfileSet,
    pub mover: Option<Mover>,
    /// The queues that are open to it, each with its profile. A profile's best queue comes first.
    pub queues: Box<[(ProfileId, u32)]>,
    /// Its time, as a multiple of any one base.
    pub pace: PerProfile<f64>,
    /// Where it is expected to fit in memory and meet its target.
    pub on_target: ProfileSet,
}

/// One recorded run. Times are epoch milliseconds.
#[derive(Debug, Clone)]
pub(crate) struct Arrival {
    /// Its place in [`ReplayedJobs::workloads`].
    pub workload: usize,
    pub submitted_at: i64,
    pub started_at: i64,
    pub seconds: f64,
    /// False for a job that is still running, and of which only the start is known.
    pub has_length: bool,
    pub state: JobState,
    /// The profile that `seconds` was measured on. None for a job that is no longer for being slower.
    pub ran_on: Option<ProfileId>,
    /// The profile that it had, and its milliseconds in the real queue if they are known.
    pub held: Option<ProfileId>,
    pub waited_ms: Option<u32>,
    pub devices: usize,
    /// Whether it takes several whole GPUs, whatever its workload asks for.
    pub is_wide: bool,
    /// The part of its device that was its own.
    pub own_part: f64,
}

/// Where the history ends.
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

    /// The job as it stood at a moment. None if it had not started. A job that was last seen running long before has ended.
    pub(in crate::decision) fn as_of(&self, moment: Option<i64>) -> Option<Self> {
        let mut job = self.clone();
        let moment = moment.unwrap_or(self.ended_at());
        if moment < self.started_at {
            return None;
        }
        let seconds_so_far = (moment - self.started_at) as f64 / 1000.0;
        if !self.has_length {
            job.seconds = seconds_so_far + 1.0;
        } else if self.ended_at() > moment {
            job.seconds = seconds_so_far;
        } else if self.ended_at() + STILL_RUNNING_MS < moment {
            job.state = JobState::Ended;
        }
        Some(job)
    }

    /// What is left of it from `since` on.
    fn from(&self, since: i64) -> Option<Self> {
        if self.started_at >= since {
            return Some(self.clone());
        }
        let seconds = self.seconds - (since - self.started_at) as f64 / 1000.0;
        (seconds >= 0.0).then(|| Self {
            started_at: since,
            submitted_at: since,
            seconds,
            ..self.clone()
        })
    }
}

impl JobNeeds {
    /// It is left where it is.
    pub fn fix(&mut self) {
        (self.mover, self.acceptable) = (None, self.fallbacks);
    }
}

/// Jobs that share a device stand for one job for each device's worth of them.
fn as_whole_devices(mut jobs: Vec<Arrival>) -> Vec<Arrival> {
    let tie_break = |job: &Arrival| {
        (
            job.started_at,
            job.workload,
            job.seconds.to_bits(),
            job.devices,
            job.ran_on,
            job.own_part.to_bits(),
            job.state,
        )
    };
    jobs.sort_unstable_by(|a, b| {
        a.submitted_at
            .cmp(&b.submitted_at)
            .then_with(|| tie_break(a).cmp(&tie_break(b)))
    });
    let mut paid_for = 0.0;
    jobs.retain(|job| {
        let is_covered = job.own_part < 1.0 && paid_for + 1e-3 >= job.own_part;
        paid_for += f64::from(!is_covered) - job.own_part;
        !is_covered
    });
    jobs
}

fn last_end(jobs: &[Arrival]) -> Option<i64> {
    jobs.iter().map(Arrival::ended_at).max()
}

impl ReplayedJobs {
    /// `workloads_on_site` all have needs, and are on one GPU model.
    pub fn of(workloads_on_site: &[&WorkloadOnSite], replayed: Period) -> Self {
        let since = replayed.since.unwrap_or(i64::MIN);
        let jobs = workloads_on_site
            .iter()
            .enumerate()
            .flat_map(|(workload, on_site)| {
                on_site
                    .sized
                    .demand
                    .jobs_in(replayed)
                    .filter_map(move |job| {
                        Some(Arrival {
                            workload,
                            ..job.from(since)?
                        })
                    })
            });
        Self::of_jobs(workloads_on_site, jobs.collect())
    }

    /// The jobs from `since` on. Every workload must still be able to run, so an earlier job stays if it is its widest.
    pub fn of_latest(workloads_on_site: &[&WorkloadOnSite], replayed: Period, since: i64) -> Self {
        let jobs = workloads_on_site
            .iter()
            .enumerate()
            .flat_map(|(workload, on_site)| {
                let came = on_site
                    .sized
                    .demand
                    .jobs_in(replayed)
                    .filter_map(|job| job.from(replayed.since.unwrap_or(i64::MIN)));
                let widest = came.clone().max_by_key(|job| (job.devices, job.ended_at()));
                let jobs = came
                    .filter_map(move |job| job.from(since))
                    .chain(widest.filter(|job| job.ended_at() < since));
                jobs.map(move |job| Arrival { workload, ..job })
            });
        Self {
            complete_since: since,
            ..Self::of_jobs(workloads_on_site, jobs.collect())
        }
    }

    fn of_jobs(workloads_on_site: &[&WorkloadOnSite], jobs: Vec<Arrival>) -> Self {
        let workloads = workloads_on_site
            .iter()
            .filter_map(|on_site| on_site.needs.clone())
            .collect();
        let has_submissions = workloads_on_site
            .iter()
            .any(|on_site| on_site.sized.demand.has_submissions);
        let jobs = as_whole_devices(jobs);
        Self {
            workloads,
            has_submissions,
            ended_at: last_end(&jobs),
            jobs,
            complete_since: i64::MIN,
        }
    }

    /// The jobs that show how heavy the load is, and the milliseconds over which they came.
    pub(super) fn load(&self) -> (impl Iterator<Item = &Arrival>, i64) {
        let (first, length) = self.span();
        let jobs = self
            .jobs
            .iter()
            .filter(|job| job.started_at >= self.complete_since);
        (
            jobs,
            (first + length - first.max(self.complete_since)).max(1),
        )
    }

    /// Puts every workload on its one of `asks`, for good.
    pub(in crate::decision) fn fix_at(&mut self, asks: &[ProfileId]) {
        for (needs, ask) in self.workloads.iter_mut().zip(asks) {
            let needs = Arc::make_mut(needs);
            needs.current = *ask;
            needs.fallbacks = ProfileSet::from(*ask);
            needs.fix();
        }
    }

    pub fn has_wide_jobs(&self) -> bool {
        self.jobs.iter().any(|job| job.is_wide)
    }

    /// Returns how many jobs took more GPUs than these.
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

    pub fn millis_on(&self, job: &Arrival, profile: ProfileId) -> i64 {
        let stretch = match job.ran_on {
            Some(ran_on) if ran_on != profile => {
                let pace = &self.workloads[job.workload].pace;
                pace[profile] / pace[ran_on]
            }
            _ => 1.0,
        };
        (job.seconds * stretch * 1000.0).clamp(1.0, 1e15) as i64
    }

    /// Its first submission, and the milliseconds from then to its last end.
    pub(super) fn span(&self) -> (i64, i64) {
        let first = self.jobs.first().map_or(0, |job| job.submitted_at);
        (first, self.ended_at.map_or(0, |end| end - first).max(1))
    }
}
