//! Finds out who holds each instance, from what schedulers have given out and from the processes on it.
//!
//! The boards arrive already read: nothing here talks to a driver or to the kubelet.

use std::{collections::HashMap, ops::Add, path::PathBuf};

use super::{
    Scheduler,
    cgroup::{Cgroups, container_id},
    device_ids::find_device,
    known::combine_known,
    kubernetes::process::{PodMatch, find_pod},
    process::{ProcessInfo, Procfs},
    slurm::mapping,
};
use crate::{
    formats::units,
    model::{
        Sharing,
        run::TRIAL,
        snapshot::{Board, Instance, JobOnInstance, Process},
        workload::{JobName, NamedBy},
    },
};

/// Set by `migtune trial` for its child, whose run it records itself.
pub(crate) const TRIAL_VARIABLE: &str = "MIGTUNE_TRIAL";

/// A job, and a device that its scheduler gave it, whether or not the job uses the device.
#[derive(Debug, Clone)]
pub(crate) struct Allocation {
    pub device: String,
    pub job: JobName,
}

/// What one process says of its job.
#[derive(Clone)]
struct ProcessJob {
    job: JobName,
    /// The value of `MIGTUNE_WORKLOAD`. It is kept apart because it also renames the pod, once that is known.
    chosen_name: Option<String>,
    /// A pod's host name is its own name.
    hostname: Option<String>,
    target_s: Option<f64>,
    started_at: Option<i64>,
}

/// Puts jobs on the instances of one node, and remembers what each process said from one sample to the next.
pub(crate) struct Attributor {
    procfs: Procfs,
    node: String,
    mapping_dirs: Vec<PathBuf>,
    process_jobs: JobsByProcess,
}

/// Each process's job, by PID and start time. None for a process that is no job, such as the MPS server.
type JobsByProcess = HashMap<(u32, u64), Option<ProcessJob>>;

/// The boards with their jobs, and the devices that a scheduler named but no board has.
#[derive(Default)]
pub(crate) struct AttributedBoards {
    pub boards: Vec<Board>,
    pub unmatched: Vec<String>,
}

/// The result of one round of attribution.
pub(crate) struct AttributionRound {
    pub attributed: AttributedBoards,
    /// The error of the last mapping folder that could not be read. None if all were read.
    pub mapping_fault: Option<String>,
}

impl Attributor {
    pub fn new(proc_root: PathBuf, node: String, mapping_dirs: Vec<PathBuf>) -> Self {
        Self {
            procfs: Procfs::new(proc_root),
            node,
            mapping_dirs,
            process_jobs: HashMap::new(),
        }
    }

    /// Returns the boards with their jobs.
    pub fn attribute(
        &mut self,
        mut boards: Vec<Board>,
        mut allocations: Vec<Allocation>,
    ) -> AttributionRound {
        let mut mapping_fault = None;
        for dir in &self.mapping_dirs {
            match mapping::read(dir) {
                Ok(mapped) => allocations.extend(mapped),
                Err(error) => mapping_fault = Some(format!("{}: {error}", dir.display())),
            }
        }
        let unmatched = add_allocated_jobs(&mut boards, allocations);
        // Only processes that are seen again are carried over, so those that ended are forgotten.
        let mut of_last_sample = std::mem::take(&mut self.process_jobs);
        for instance in boards.iter_mut().flat_map(|board| &mut board.instances) {
            self.add_processes(instance, &mut of_last_sample);
            let sharing = sharing_of(instance);
            for job in &mut instance.jobs {
                job.sharing = sharing;
            }
        }
        AttributionRound {
            attributed: AttributedBoards { boards, unmatched },
            mapping_fault,
        }
    }

    /// Adds each of an instance's processes to its job.
    fn add_processes(&mut self, instance: &mut Instance, of_last_sample: &mut JobsByProcess) {
        let allocated = instance.jobs.len();
        for process in &instance.processes {
            // A process that has just ended, or that belongs to another PID namespace, is passed over.
            let Some(info) = self.procfs.process(process.pid) else {
                continue;
            };
            let key = (process.pid, info.start_ticks);
            let process_job = self.process_jobs.entry(key).or_insert_with(|| {
                of_last_sample
                    .remove(&key)
                    .unwrap_or_else(|| identify(&info, &self.node))
            });
            if let Some(process_job) = process_job {
                enrol(&mut instance.jobs, allocated, process_job, process);
            }
        }
    }
}

/// Puts each job on the instance that it was given. Returns the devices that no board has.
fn add_allocated_jobs(boards: &mut [Board], allocations: Vec<Allocation>) -> Vec<String> {
    let mut unmatched = Vec::new();
    for Allocation { device, job } in allocations {
        let Some(instance) = find_device(boards, &device) else {
            unmatched.push(device);
            continue;
        };
        if !instance.jobs.iter().any(|known| known.name.id == job.id) {
            instance.jobs.push(JobOnInstance {
                name: job,
                ..JobOnInstance::default()
            });
        }
    }
    unmatched
}

/// Returns how an instance's jobs share it. None if it has at most one job, and no MPS client.
fn sharing_of(instance: &Instance) -> Option<Sharing> {
    if instance.processes.iter().any(|process| process.mps_client) {
        Some(Sharing::Mps)
    } else if instance.jobs.len() > 1 {
        Some(Sharing::TimeSlicing)
    } else {
        None
    }
}

/// A trial comes first, then a scheduler's job, then a container, and last the program that started the process.
fn job_of(process: &ProcessInfo, node: &str) -> JobName {
    let local_job =
        |starter: &str, id: &str| JobName::new(starter, &format!("{node}/{id}"), &process.owner());
    if process.variable(TRIAL_VARIABLE).is_some() {
        return local_job(TRIAL, &process.launcher_id());
    }
    let text = process.read("cgroup");
    let cgroups = Cgroups::new(&text);
    for scheduler in Scheduler::ALL {
        if let Some(job) = scheduler.naming().job_of_process(process, &cgroups, node) {
            return job;
        }
    }
    match cgroups.find(container_id) {
        Some(container) => local_job("docker", &container),
        None => local_job("process", &process.launcher_id()),
    }
}

/// Reads what a process says of its job. None for the MPS server, which belongs to no job.
fn identify(process: &ProcessInfo, node: &str) -> Option<ProcessJob> {
    if process.command.starts_with("nvidia-cuda-mps") {
        return None;
    }
    let mut job = job_of(process, node);
    if job.named_by == NamedBy::Id {
        job = job.named(&process.program(), NamedBy::Job);
    }
    let chosen_name = process.variable("MIGTUNE_WORKLOAD");
    Some(ProcessJob {
        job: job.named(chosen_name.as_deref().unwrap_or(""), NamedBy::User),
        chosen_name,
        hostname: process.variable("HOSTNAME"),
        target_s: process
            .variable("MIGTUNE_TARGET")
            .and_then(|text| units::time_span(&text).ok()),
        started_at: process.started_at,
    })
}

/// Returns the job with this id, adding it if it is new. A known job keeps the higher-ranking of its two names.
fn find_or_add<'a>(jobs: &'a mut Vec<JobOnInstance>, name: &JobName) -> &'a mut JobOnInstance {
    if let Some(position) = jobs.iter().position(|job| job.name.id == name.id) {
        jobs[position].name.learn_from(name);
        return &mut jobs[position];
    }
    let position = jobs.len();
    jobs.push(JobOnInstance {
        name: name.clone(),
        ..JobOnInstance::default()
    });
    &mut jobs[position]
}

/// Adds a process to its job. The first `allocated` jobs are those that a scheduler named. A process that could be
/// any of several pods' is left out.
fn enrol(
    jobs: &mut Vec<JobOnInstance>,
    allocated: usize,
    process_job: &ProcessJob,
    process: &Process,
) {
    let hostname = process_job.hostname.as_deref();
    let job = match find_pod(&jobs[..allocated], &process_job.job, hostname) {
        PodMatch::Found(position) => {
            let pod = &mut jobs[position];
            let chosen_name = process_job.chosen_name.as_deref().unwrap_or("");
            pod.name = pod.name.clone().named(chosen_name, NamedBy::User);
            pod
        }
        PodMatch::Unclear => return,
        PodMatch::NoPod => find_or_add(jobs, &process_job.job),
    };
    job.target_s = job.target_s.or(process_job.target_s);
    job.started_at = combine_known(job.started_at, process_job.started_at, Ord::min);
    job.memory = combine_known(job.memory, process.memory, f64::add);
    let peak_memory = process.peak_memory.or(process.memory);
    job.peak_memory = combine_known(job.peak_memory, peak_memory, f64::add);
}
