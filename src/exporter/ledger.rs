//! Keeps each job's totals from cycle to cycle, so that a slow scrape loses neither a memory spike nor a burst.
//!
//! It must not know the sources or the clock: a snapshot's own time is all that it reads.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::{
    counter::Counter,
    snapshot::{DeviceId, Instance, JobOnInstance, Snapshot},
};

/// An ended job stays on the page this long: two scrapes at Prometheus's default interval.
const LINGER_MS: i64 = 120_000;
/// No more ended jobs than this are kept, however fast jobs come and go.
const MAX_ENDED: usize = 256;

/// Where a snapshot shows every job that there is. Elsewhere, a job that is missing may only be hidden.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum JobCoverage {
    AllGpus,
    /// Only on the GPUs that NVML read in full.
    SoundGpus,
    Nowhere,
}

/// Which job, on which device.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct LedgerKey {
    device: DeviceId,
    job_id: String,
}

/// A job with its totals, as of the last cycle that saw it.
struct LedgerEntry {
    job: JobOnInstance,
    seen_at: i64,
}

/// The times of one cycle.
#[derive(Clone, Copy)]
struct LedgerCycle {
    at: i64,
    /// None in the first cycle.
    previous_at: Option<i64>,
    /// Whether a job that appears in this cycle has only just started.
    sees_starts: bool,
}

/// The jobs that are on a node's devices, or were a moment ago.
#[derive(Default)]
pub(super) struct JobLedger {
    jobs: BTreeMap<LedgerKey, LedgerEntry>,
    last_cycle_at: Option<i64>,
    /// Whether the last cycle's snapshot showed every job on all GPUs.
    was_complete: bool,
}

impl JobLedger {
    /// Fills in the totals of the snapshot's jobs, and lists in it the jobs that have ended.
    pub fn update(&mut self, snapshot: &mut Snapshot, coverage: JobCoverage) {
        let cycle = self.begin_cycle(snapshot.at, coverage);
        for board in &mut snapshot.boards {
            for position in 0..board.instances.len() {
                let device = board.device(&board.instances[position]);
                self.update_instance(&device, &mut board.instances[position], cycle);
            }
        }
        self.list_ended_jobs(snapshot, coverage);
    }

    fn begin_cycle(&mut self, at: i64, coverage: JobCoverage) -> LedgerCycle {
        let is_complete = coverage == JobCoverage::AllGpus;
        let has_recovered = is_complete && !self.was_complete;
        let previous_at = self.last_cycle_at;
        self.last_cycle_at = Some(at);
        self.was_complete = is_complete;
        LedgerCycle {
            at,
            previous_at,
            // A job that appears with the first cycle, or as a source recovers, may have been there for days.
            sees_starts: previous_at.is_some() && !has_recovered,
        }
    }

    fn update_instance(&mut self, device: &DeviceId, instance: &mut Instance, cycle: LedgerCycle) {
        let mut jobs = std::mem::take(&mut instance.jobs);
        let is_alone = jobs.len() == 1;
        if !is_alone {
            for job in &mut jobs {
                job.others_memory = held_by_others(job, instance);
            }
        }
        if let Some(peak) = instance.memory_peak
            && let Some(previous_at) = cycle.previous_at
        {
            self.add_peak_between_cycles(device, &jobs, peak, previous_at);
        }
        for job in &mut jobs {
            let key = LedgerKey {
                device: device.clone(),
                job_id: job.name.id.clone(),
            };
            let earlier = self.jobs.remove(&key);
            let seconds = seconds_since_previous_cycle(earlier.as_ref(), cycle);
            carry_over(job, earlier.map(|entry| entry.job), cycle);
            add_memory(job, instance, is_alone);
            add_activity(job, instance, seconds);
            let entry = LedgerEntry {
                job: job.clone(),
                seen_at: cycle.at,
            };
            self.jobs.insert(key, entry);
        }
        instance.jobs = jobs;
    }

    /// Gives a device's peak to each job that was on it in the previous cycle, even one that has ended since. Each gets
    /// the peak less the most that the others held, then or now. A job with no known peak stays without one.
    fn add_peak_between_cycles(
        &mut self,
        device: &DeviceId,
        present: &[JobOnInstance],
        peak: f64,
        previous_at: i64,
    ) {
        let held_now: f64 = present.iter().filter_map(|job| job.memory).sum();
        let first_key = LedgerKey {
            device: device.clone(),
            job_id: String::new(),
        };
        let on_device = self
            .jobs
            .range_mut(first_key..)
            .take_while(|(key, _)| key.device == *device);
        for (key, LedgerEntry { job, seen_at }) in on_device {
            if *seen_at != previous_at {
                continue;
            }
            let others_now = match present.iter().find(|now| now.name.id == key.job_id) {
                Some(now) => now.others_memory,
                None => held_now,
            };
            let others = others_now.max(job.others_memory);
            job.peak_memory = job.peak_memory.map(|known| known.max(peak - others));
        }
    }

    /// Lists the jobs that are missing where the snapshot would have shown them, and forgets the oldest of all missing.
    fn list_ended_jobs(&mut self, snapshot: &mut Snapshot, coverage: JobCoverage) {
        let newest_first = self
            .jobs
            .iter()
            .filter(|(_, entry)| entry.seen_at != snapshot.at)
            .map(|(key, entry)| (entry.seen_at, key.clone()))
            .sorted()
            .rev();
        for (rank, (seen_at, key)) in newest_first.enumerate() {
            if rank >= MAX_ENDED || snapshot.at - seen_at > LINGER_MS {
                self.jobs.remove(&key);
                continue;
            }
            let Some(LedgerEntry { job, .. }) = self.jobs.get_mut(&key) else {
                continue;
            };
            if job.ended_at.is_some() || shows_every_job_on(&key.device, snapshot, coverage) {
                job.ended_at = Some(seen_at);
                snapshot.ended.push((key.device, job.clone()));
            }
        }
    }
}

fn shows_every_job_on(device: &DeviceId, snapshot: &Snapshot, coverage: JobCoverage) -> bool {
    match coverage {
        JobCoverage::AllGpus => true,
        JobCoverage::SoundGpus => snapshot
            .boards
            .iter()
            .any(|board| board.uuid == device.gpu_uuid && board.is_read_in_full),
        JobCoverage::Nowhere => false,
    }
}

/// Returns the time that this cycle's reading stands for, which is 0 unless the previous cycle saw the job too.
fn seconds_since_previous_cycle(earlier: Option<&LedgerEntry>, cycle: LedgerCycle) -> f64 {
    match (earlier, cycle.previous_at) {
        (Some(entry), Some(previous_at)) if entry.seen_at == previous_at => {
            (cycle.at - previous_at).max(0) as f64 / 1000.0
        }
        _ => 0.0,
    }
}

/// Gives a job what earlier cycles knew of it.
fn carry_over(job: &mut JobOnInstance, earlier: Option<JobOnInstance>, cycle: LedgerCycle) {
    let has_just_started = earlier.is_none() && cycle.sees_starts;
    let earlier = earlier.unwrap_or_default();
    job.started_at = match earlier.started_at.or(job.started_at) {
        Some(start) => Some(start.min(cycle.at)),
        None => has_just_started.then_some(cycle.at),
    };
    job.target_s = job.target_s.or(earlier.target_s);
    // A pod keeps the name that its process gave it while that process restarts.
    if earlier.name.named_by > job.name.named_by {
        job.name = earlier.name;
    }
    raise_peak(job, earlier.peak_memory);
    job.observed_s = earlier.observed_s;
    job.busy_s = earlier.busy_s;
}

/// An unknown amount leaves the peak as it is.
fn raise_peak(job: &mut JobOnInstance, bytes: Option<f64>) {
    if let Some(bytes) = bytes {
        job.peak_memory = Some(job.peak_memory.map_or(bytes, |known| known.max(bytes)));
    }
}

/// Returns the bytes of an instance that are not the job's, or 0 unless both amounts are known.
fn held_by_others(job: &JobOnInstance, instance: &Instance) -> f64 {
    match (instance.memory_used, job.memory) {
        (Some(all), Some(own)) => (all - own).max(0.0),
        _ => 0.0,
    }
}

fn add_memory(job: &mut JobOnInstance, instance: &Instance, is_alone: bool) {
    raise_peak(job, job.memory);
    // The instance's figure includes what the driver holds for the job, but on a shared one it includes the others too.
    if is_alone || job.memory.is_none() {
        raise_peak(job, instance.memory_used);
    }
}

fn add_activity(job: &mut JobOnInstance, instance: &Instance, seconds: f64) {
    if !instance.activity.is_known() {
        return;
    }
    job.observed_s += seconds;
    for counter in Counter::ALL {
        if let Some(part) = instance.activity[counter] {
            *job.busy_s[counter].get_or_insert(0.0) += part * seconds;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{
        JobCoverage::{AllGpus, Nowhere},
        *,
    };
    use crate::model::{snapshot::Board, workload::JobName};

    fn job(id: &str) -> JobOnInstance {
        JobOnInstance {
            name: JobName::new("slurm", id, "ann"),
            ..JobOnInstance::default()
        }
    }

    /// Returns an instance that one job has to itself.
    fn held_by(id: &str, busy: f64, memory: f64) -> Instance {
        let mut instance = Instance {
            jobs: vec![job(id)],
            memory_used: Some(memory),
            ..Instance::default()
        };
        instance.activity[Counter::Sm] = Some(busy);
        instance
    }

    /// Returns the snapshot of a node with this one instance, once the ledger has updated it.
    fn cycle(
        ledger: &mut JobLedger,
        at: i64,
        instance: Instance,
        coverage: JobCoverage,
    ) -> Snapshot {
        let board = Board {
            instances: vec![instance],
            ..Board::default()
        };
        let mut snapshot = Snapshot {
            at,
            boards: vec![board],
            ..Snapshot::default()
        };
        ledger.update(&mut snapshot, coverage);
        snapshot
    }

    #[test]
    fn a_spike_and_a_burst_outlast_their_cycle_and_the_job() {
        let mut ledger = JobLedger::default();
        let empty = Instance::default;
        cycle(&mut ledger, -5000, empty(), AllGpus);
        for (at, busy, memory) in [(0, 0.0, 1.0), (5000, 1.0, 9.0), (10_000, 0.0, 1.0)] {
            cycle(&mut ledger, at, held_by("7", busy, memory), AllGpus);
        }
        assert!(
            cycle(&mut ledger, 15_000, empty(), Nowhere)
                .ended
                .is_empty()
        );
        let (_, job) = cycle(&mut ledger, 20_000, empty(), AllGpus).ended.remove(0);
        assert_eq!(job.peak_memory, Some(9.0));
        assert_eq!(job.busy_s[Counter::Sm], Some(5.0));
        assert_eq!(job.observed_s, 10.0);
        assert_eq!(job.started_at, Some(0));
        assert_eq!(job.ended_at, Some(10_000));
        assert!(
            cycle(&mut ledger, 200_000, empty(), AllGpus)
                .ended
                .is_empty()
        );
        assert!(ledger.jobs.is_empty());
    }

    /// Returns the peaks of all jobs, after two cycles with these jobs and their memory, and a peak between the two.
    fn peaks(first: &[(&str, f64)], between: f64, second: &[(&str, f64)]) -> Vec<f64> {
        let mut ledger = JobLedger::default();
        for (at, jobs, memory_peak) in [(0, first, None), (5000, second, Some(between))] {
            let with_memory = |&(id, held): &(&str, f64)| JobOnInstance {
                memory: Some(held),
                ..job(id)
            };
            let instance = Instance {
                jobs: jobs.iter().map(with_memory).collect(),
                memory_used: Some(jobs.iter().map(|(_, held)| held).sum()),
                memory_peak,
                ..Instance::default()
            };
            cycle(&mut ledger, at, instance, AllGpus);
        }
        ledger
            .jobs
            .values()
            .filter_map(|entry| entry.job.peak_memory)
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
        let mut ledger = JobLedger::default();
        for at in [0, 5000] {
            let snapshot = cycle(&mut ledger, at, held_by("7", 0.5, 1.0), AllGpus);
            let job = &snapshot.boards[0].instances[0].jobs[0];
            assert_eq!(job.started_at, None);
        }
    }

    #[test]
    fn a_flood_of_jobs_is_not_kept() {
        let mut ledger = JobLedger::default();
        for at in 0..1000 {
            cycle(&mut ledger, at, held_by(&at.to_string(), 0.5, 1.0), AllGpus);
        }
        assert_eq!(ledger.jobs.len(), MAX_ENDED + 1);
    }
}
