//! Finds out who holds each instance, from what schedulers have given out and from the processes on it.

use std::{collections::HashMap, path::PathBuf};

use super::{
    Scheduler,
    cgroup::{Cgroups, container_id},
    device_ids::find_device,
    kubernetes::process::{PodMatch, find_pod},
    process::{ProcessInfo, Procfs},
    slurm::mapping,
};
use crate::{
    formats::units,
    model::{
        Sharing,
        run::TRIAL,
        snapshot::{Board, Job, Process},
        workload::{JobName, NamedBy},
    },
};

/// Set by `migtune trial` for its child, whose run it records itself.
pub(crate) const TRIAL_VARIABLE: &str = "MIGTUNE_TRIAL";

/// A job, and a device that its scheduler gave it, whether or not it uses it.
#[derive(Debug, Clone)]
pub(crate) struct Allocation {
    pub device: String,
    pub job: JobName,
}

/// What one process says of its job.
#[derive(Clone)]
struct Member {
    job: JobName,
    /// What it asks to be called, which matters once its pod is known.
    wished_name: Option<String>,
    /// A pod's host name is its own name.
    hostname: Option<String>,
    target_s: Option<f64>,
    started_at: Option<i64>,
}

pub(crate) struct Attributor {
    procfs: Procfs,
    node: String,
    mapping_dirs: Vec<PathBuf>,
    /// By PID and start time. None for a process that is no job, such as the MPS server.
    members: HashMap<(u32, u64), Option<Member>>,
}

/// The boards with their jobs, and the devices named by a scheduler that none of them has.
#[derive(Default)]
pub(crate) struct Attributed {
    pub boards: Vec<Board>,
    pub unmatched: Vec<String>,
}

impl Attributor {
    pub fn new(proc_root: PathBuf, node: String, mapping_dirs: Vec<PathBuf>) -> Self {
        Self {
            procfs: Procfs::new(proc_root),
            node,
            mapping_dirs,
            members: HashMap::new(),
        }
    }

    /// Also returns what went wrong with a mapping folder.
    pub fn attribute(
        &mut self,
        mut boards: Vec<Board>,
        mut allocations: Vec<Allocation>,
    ) -> (Attributed, Option<String>) {
        let mut fault = None;
        for dir in &self.mapping_dirs {
            match mapping::read(dir) {
                Ok(found) => allocations.extend(found),
                Err(error) => fault = Some(format!("{}: {error}", dir.display())),
            }
        }
        let mut unmatched = Vec::new();
        for Allocation { device, job } in allocations {
            match find_device(&mut boards, &device) {
                Some(instance) if instance.jobs.iter().any(|known| known.name.id == job.id) => {}
                Some(instance) => instance.jobs.push(Job {
                    name: job,
                    ..Job::default()
                }),
                None => unmatched.push(device),
            }
        }
        let mut earlier = std::mem::take(&mut self.members);
        for instance in boards.iter_mut().flat_map(|board| &mut board.instances) {
            let allocated = instance.jobs.len();
            for process in &instance.processes {
                // A process that has just ended, or that belongs to another PID namespace, is passed over.
                let Some(info) = self.procfs.process(process.pid) else {
                    continue;
                };
                let key = (process.pid, info.start_ticks);
                let member = self.members.entry(key).or_insert_with(|| {
                    earlier
                        .remove(&key)
                        .unwrap_or_else(|| identify(&info, &self.node))
                });
                if let Some(member) = member {
                    enrol(&mut instance.jobs, allocated, member, process);
                }
            }
            let by_mps = instance.processes.iter().any(|process| process.mps_client);
            let sharing = if by_mps {
                Some(Sharing::Mps)
            } else {
                (instance.jobs.len() > 1).then_some(Sharing::TimeSlicing)
            };
            instance
                .jobs
                .iter_mut()
                .for_each(|job| job.sharing = sharing);
        }
        (Attributed { boards, unmatched }, fault)
    }
}

/// A trial comes first, then a scheduler's job, then a container, and last the program that started the process.
fn job_of(process: &ProcessInfo, node: &str) -> JobName {
    let local =
        |starter: &str, id: &str| JobName::new(starter, &format!("{node}/{id}"), &process.owner());
    if process.variable(TRIAL_VARIABLE).is_some() {
        return local(TRIAL, &process.launcher());
    }
    let text = process.read("cgroup");
    let cgroups = Cgroups::new(&text);
    let scheduled = Scheduler::ALL
        .iter()
        .find_map(|scheduler| scheduler.naming().job_of_process(process, &cgroups, node));
    let contained = || Some(local("docker", &cgroups.find(container_id)?));
    scheduled
        .or_else(contained)
        .unwrap_or_else(|| local("process", &process.launcher()))
}

fn identify(process: &ProcessInfo, node: &str) -> Option<Member> {
    if process.command.starts_with("nvidia-cuda-mps") {
        return None;
    }
    let job = job_of(process, node);
    let wished_name = process.variable("MIGTUNE_WORKLOAD");
    let job = if job.named_by == NamedBy::Id {
        job.named(&process.program(), NamedBy::Job)
    } else {
        job
    };
    Some(Member {
        job: job.named(wished_name.as_deref().unwrap_or(""), NamedBy::User),
        wished_name,
        hostname: process.variable("HOSTNAME"),
        target_s: process
            .variable("MIGTUNE_TARGET")
            .and_then(|text| units::time_span(&text).ok()),
        started_at: process.started_at,
    })
}

/// The job with this id, under the better of its names.
fn find_or_add<'a>(jobs: &'a mut Vec<Job>, name: &JobName) -> &'a mut Job {
    let position = jobs
        .iter()
        .position(|job| job.name.id == name.id)
        .unwrap_or(jobs.len());
    if position == jobs.len() {
        jobs.push(Job {
            name: name.clone(),
            ..Job::default()
        });
    } else {
        jobs[position].name.learn_from(name);
    }
    &mut jobs[position]
}

/// Adds a process to its job. The first `allocated` jobs are those that a scheduler named.
fn enrol(jobs: &mut Vec<Job>, allocated: usize, member: &Member, process: &Process) {
    let job = match find_pod(&jobs[..allocated], &member.job, member.hostname.as_deref()) {
        PodMatch::Found(at) => {
            let pod = &mut jobs[at];
            pod.name = pod
                .name
                .clone()
                .named(member.wished_name.as_deref().unwrap_or(""), NamedBy::User);
            pod
        }
        PodMatch::Unclear => return,
        PodMatch::NoPod => find_or_add(jobs, &member.job),
    };
    job.target_s = job.target_s.or(member.target_s);
    job.started_at = job.started_at.into_iter().chain(member.started_at).min();
    let sum = |so_far: Option<f64>, more: Option<f64>| {
        so_far.into_iter().chain(more).reduce(|a, b| a + b)
    };
    job.memory = sum(job.memory, process.memory);
    job.peak_memory = sum(job.peak_memory, process.peak_memory.or(process.memory));
}
