//! Keeps each job's totals from cycle to cycle, so that a slow scrape loses neither a memory spike nor a burst.

use std::collections::BTreeMap;

use crate::model::{
    counter::Counter,
    snapshot::{DeviceId, Instance, Job, Snapshot},
};

/// An ended job stays on the page this long: two scrapes at Prometheus's default interval.
const LINGER_MS: i64 = 120_000;
/// And no more of them than this, however fast jobs come and go.
const MAX_ENDED: usize = 256;

/// Where a snapshot shows every job that there is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Complete {
    Wholly,
    /// On the GPUs that NVML read in full.
    OnSoundGpus,
    No,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// By device and job id: the job, and when it was last seen.
    jobs: BTreeMap<(DeviceId, String), (Job, i64)>,
    last_cycle: Option<i64>,
    was_complete: bool,
}

impl Ledger {
    /// Gives it to each job that was on the device `before` and may have made it, even one that has ended since.
    fn add_peak_between_cycles(
        &mut self,
        device: &DeviceId,
        present: &[Job],
        peak: f64,
        before: Option<i64>,
    ) {
        let held_now: f64 = present.iter().filter_map(|job| job.memory).sum();
        let on_device = self
            .jobs
            .range_mut((device.clone(), String::new())..)
            .take_while(|(key, _)| key.0 == *device);
        for (_, (job, _)) in on_device.filter(|(_, (_, seen))| Some(*seen) == before) {
            let now = present.iter().find(|now| now.name.id == job.name.id);
            let others = now
                .map_or(held_now, |now| now.others_memory)
                .max(job.others_memory);
            job.peak_memory = job.peak_memory.map(|known| known.max(peak - others));
        }
    }

    /// Fills in the totals of the snapshot's jobs, and lists those that have ended. Unless the snapshot is `complete`,
    /// a job that is missing from it may only be hidden, and is not said to have ended.
    pub fn update(&mut self, snapshot: &mut Snapshot, complete: Complete) {
        let sound = snapshot
            .boards
            .iter()
            .filter(|board| board.is_read_in_full && complete == Complete::OnSoundGpus);
        let sound: Vec<_> = sound.map(|board| board.uuid.clone()).collect();
        let complete = complete == Complete::Wholly;
        let (now, before) = (snapshot.at, self.last_cycle.replace(snapshot.at));
        // A job that appears with the first cycle, or as a source recovers, may have been there for days.
        let would_have_seen = before.is_some() && (self.was_complete || !complete);
        self.was_complete = complete;
        for board in &mut snapshot.boards {
            for position in 0..board.instances.len() {
                let device = board.device(&board.instances[position]);
                let instance = &mut board.instances[position];
                let mut jobs = std::mem::take(&mut instance.jobs);
                let alone = jobs.len() == 1;
                jobs.iter_mut()
                    .filter(|_| !alone)
                    .for_each(|job| job.others_memory = held_by_others(job, instance));
                if let Some(peak) = instance.memory_peak {
                    self.add_peak_between_cycles(&device, &jobs, peak, before);
                }
                for job in &mut jobs {
                    let key = (device.clone(), job.name.id.clone());
                    let earlier = self.jobs.remove(&key);
                    let elapsed = earlier
                        .as_ref()
                        .filter(|(_, seen)| Some(*seen) == before)
                        .map_or(0, |(_, seen)| now - seen);
                    carry(job, earlier.map(|(job, _)| job), would_have_seen, now);
                    accumulate(job, instance, alone, elapsed.max(0) as f64 / 1000.0);
                    self.jobs.insert(key, (job.clone(), now));
                }
                instance.jobs = jobs;
            }
        }
        let mut gone: Vec<_> = self
            .jobs
            .iter()
            .filter(|(_, (_, seen))| *seen != now)
            .map(|(key, (_, seen))| (*seen, key.clone()))
            .collect();
        gone.sort_unstable_by(|a, b| b.cmp(a));
        for (rank, (seen, key)) in gone.into_iter().enumerate() {
            if rank >= MAX_ENDED || now - seen > LINGER_MS {
                self.jobs.remove(&key);
            } else if let Some((job, _)) = self.jobs.get_mut(&key).filter(|(job, _)| {
                complete || sound.contains(&key.0.gpu_uuid) || job.ended_at.is_some()
            }) {
                job.ended_at = Some(seen);
                snapshot.ended.push((key.0, job.clone()));
            }
        }
    }
}

fn carry(job: &mut Job, earlier: Option<Job>, would_have_seen: bool, now: i64) {
    let appeared = (earlier.is_none() && would_have_seen).then_some(now);
    let earlier = earlier.unwrap_or_default();
    job.started_at = earlier
        .started_at
        .or(job.started_at)
        .or(appeared)
        .map(|start| start.min(now));
    job.target_s = job.target_s.or(earlier.target_s);
    // A pod keeps the name that its process gave it while that process restarts.
    if earlier.name.named_by > job.name.named_by {
        job.name = earlier.name;
    }
    job.peak_memory = job
        .peak_memory
        .into_iter()
        .chain(earlier.peak_memory)
        .reduce(f64::max);
    (job.observed_s, job.busy_s) = (earlier.observed_s, earlier.busy_s);
}

fn held_by_others(job: &Job, instance: &Instance) -> f64 {
    instance
        .memory_used
        .zip(job.memory)
        .map_or(0.0, |(all, own)| (all - own).max(0.0))
}

fn accumulate(job: &mut Job, instance: &Instance, alone: bool, seconds: f64) {
    // The instance's figure includes what the driver holds for the job, but in company it includes the others too.
    let whole = if alone || job.memory.is_none() {
        instance.memory_used
    } else {
        None
    };
    job.peak_memory = [job.peak_memory, job.memory, whole]
        .into_iter()
        .flatten()
        .reduce(f64::max);
    if instance.activity.is_known() {
        job.observed_s += seconds;
        for counter in Counter::ALL {
            if let Some(part) = instance.activity[counter] {
                *job.busy_s[counter].get_or_insert(0.0) += part * seconds;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{snapshot::Board, workload::JobName};

    fn cycle(
        ledger: &mut Ledger,
        second: i64,
        job: Option<(&str, f64, f64)>,
        complete: bool,
    ) -> Snapshot {
        let mut instance = Instance::default();
        if let Some((id, busy, memory)) = job {
            (instance.activity[Counter::Sm], instance.memory_used) = (Some(busy), Some(memory));
            instance.jobs.push(Job {
                name: JobName::new("slurm", id, "ann"),
                ..Job::default()
            });
        }
        let boards = vec![Board {
            instances: vec![instance],
            ..Board::default()
        }];
        let mut snapshot = Snapshot {
            at: second * 1000,
            boards,
            ..Snapshot::default()
        };
        ledger.update(
            &mut snapshot,
            if complete {
                Complete::Wholly
            } else {
                Complete::No
            },
        );
        snapshot
    }

    #[test]
    fn a_spike_and_a_burst_outlast_their_cycle_and_the_job() {
        let mut ledger = Ledger::default();
        cycle(&mut ledger, -5, None, true);
        for (second, busy, memory) in [(0, 0.0, 1.0), (5, 1.0, 9.0), (10, 0.0, 1.0)] {
            cycle(&mut ledger, second, Some(("7", busy, memory)), true);
        }
        assert!(cycle(&mut ledger, 15, None, false).ended.is_empty());
        let job = cycle(&mut ledger, 20, None, true).ended.remove(0).1;
        assert_eq!(
            (job.peak_memory, job.busy_s[Counter::Sm], job.observed_s),
            (Some(9.0), Some(5.0), 10.0)
        );
        assert_eq!((job.started_at, job.ended_at), (Some(0), Some(10_000)));
        assert!(cycle(&mut ledger, 200, None, true).ended.is_empty() && ledger.jobs.is_empty());
    }

    /// The peaks of all jobs, after two cycles with these jobs and their memory, and a peak between the two.
    fn peaks(first: &[(&str, f64)], between: f64, second: &[(&str, f64)]) -> Vec<f64> {
        let mut ledger = Ledger::default();
        for (at, jobs, memory_peak) in [(0, first, None), (5000, second, Some(between))] {
            let job = |&(id, held): &(&str, f64)| Job {
                name: JobName::new("slurm", id, "ann"),
                memory: Some(held),
                ..Job::default()
            };
            let memory_used = Some(jobs.iter().map(|(_, held)| held).sum());
            let instance = Instance {
                jobs: jobs.iter().map(job).collect(),
                memory_used,
                memory_peak,
                ..Instance::default()
            };
            let boards = vec![Board {
                instances: vec![instance],
                ..Board::default()
            }];
            ledger.update(
                &mut Snapshot {
                    at,
                    boards,
                    ..Snapshot::default()
                },
                Complete::Wholly,
            );
        }
        ledger
            .jobs
            .values()
            .filter_map(|(job, _)| job.peak_memory)
            .collect()
    }

    #[test]
    fn a_peak_between_cycles_goes_to_the_jobs_that_may_have_made_it() {
        assert_eq!(peaks(&[("a", 1.0)], 33.0, &[("a", 1.0)]), [33.0]);
        assert_eq!(peaks(&[("a", 1.0)], 33.0, &[]), [33.0]);
        assert_eq!(
            peaks(&[("a", 1.0)], 33.0, &[("a", 1.0), ("b", 2.0)]),
            [31.0, 2.0]
        );
        assert_eq!(peaks(&[("a", 1.0)], 30.0, &[("b", 30.0)]), [1.0, 30.0]);
        assert_eq!(peaks(&[("a", 30.0)], 30.0, &[("b", 1.0)]), [30.0, 1.0]);
        assert_eq!(
            peaks(&[("a", 30.0), ("b", 1.0)], 31.0, &[("b", 1.0)]),
            [30.0, 1.0]
        );
        assert_eq!(
            peaks(&[("a", 30.0), ("b", 1.0)], 36.0, &[("a", 30.0), ("b", 1.0)]),
            [35.0, 6.0]
        );
    }

    #[test]
    fn a_job_that_was_there_first_has_no_known_start() {
        let mut ledger = Ledger::default();
        for second in [0, 5] {
            assert_eq!(
                cycle(&mut ledger, second, Some(("7", 0.5, 1.0)), true).boards[0].instances[0].jobs
                    [0]
                .started_at,
                None
            );
        }
    }

    #[test]
    fn a_flood_of_jobs_is_not_kept() {
        let mut ledger = Ledger::default();
        for id in 0..1000 {
            let mut snapshot = cycle(
                &mut Ledger::default(),
                0,
                Some((&id.to_string(), 0.5, 1.0)),
                true,
            );
            snapshot.at = id;
            ledger.update(&mut snapshot, Complete::Wholly);
        }
        assert_eq!(ledger.jobs.len(), MAX_ENDED + 1);
    }
}
