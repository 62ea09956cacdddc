//! Finds out who holds each instance, one scheduler to a file.

use std::{collections::HashMap, path::PathBuf};

use super::{
    cgroup::{self, Container},
    device_ids::find_device,
    htcondor,
    process::{ProcessInfo, Procfs},
    slurm::{self, mapping},
};
use crate::{
    formats::units,
    model::{
        Sharing,
        run::TRIAL,
        snapshot::{Board, Job},
        workload::{HTCONDOR, JobName, KUBERNETES, NamedBy},
    },
    telemetry::Partial,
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
        Self { procfs: Procfs::new(proc_root), node, mapping_dirs, members: HashMap::new() }
    }

    pub fn attribute(&mut self, mut boards: Vec<Board>, mut allocations: Vec<Allocation>) -> Partial<Attributed> {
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
                Some(instance) => instance.jobs.push(Job { name: job, ..Job::default() }),
                None => unmatched.push(device),
            }
        }
        let mut earlier = std::mem::take(&mut self.members);
        for instance in boards.iter_mut().flat_map(|board| &mut board.instances) {
            let allocated = instance.jobs.len();
            for process in &instance.processes {
                // A process that has just ended, or that belongs to another PID namespace, is passed over.
                let Some(info) = self.procfs.process(process.pid) else { continue };
                let key = (process.pid, info.start_ticks);
                let member = self
                    .members
                    .entry(key)
                    .or_insert_with(|| earlier.remove(&key).unwrap_or_else(|| identify(&info, &self.node)));
                if let Some(member) = member {
                    enrol(&mut instance.jobs, allocated, member, process.memory);
                }
            }
            let by_mps = instance.processes.iter().any(|process| process.mps_client);
            let sharing =
                if by_mps { Some(Sharing::Mps) } else { (instance.jobs.len() > 1).then_some(Sharing::TimeSlicing) };
            instance.jobs.iter_mut().for_each(|job| job.sharing = sharing);
        }
        Partial { value: Attributed { boards, unmatched }, fault }
    }
}

fn identify(process: &ProcessInfo, node: &str) -> Option<Member> {
    if process.command.starts_with("nvidia-cuda-mps") {
        return None;
    }
    let (owner, program) = (process.owner(), process.program());
    let local = |scheduler: &str, id: &str| JobName::new(scheduler, &format!("{node}/{id}"), &owner);
    let job = match cgroup::classify(&process.read("cgroup")) {
        _ if process.variable(TRIAL_VARIABLE).is_some() => local(TRIAL, &process.launcher()),
        Some(Container::Slurm(id)) => slurm::process::job(process, &id, &owner),
        Some(Container::Htcondor(slot)) => {
            htcondor::process::job(process, &owner).unwrap_or_else(|| local(HTCONDOR, &slot))
        }
        Some(Container::Pod(uid)) => JobName::new(KUBERNETES, &uid, KUBERNETES),
        Some(Container::Docker(id)) => local("docker", &id),
        None => local("process", &process.launcher()),
    };
    let wished_name = process.variable("MIGTUNE_WORKLOAD");
    let job = if job.named_by == NamedBy::Id { job.named(&program, NamedBy::Job) } else { job };
    Some(Member {
        job: job.named(wished_name.as_deref().unwrap_or(""), NamedBy::User),
        wished_name,
        hostname: process.variable("HOSTNAME"),
        target_s: process.variable("MIGTUNE_TARGET").and_then(|text| units::time_span(&text).ok()),
        started_at: process.started_at,
    })
}

/// Adds a process to its job. The first `allocated` jobs are those that a scheduler named.
fn enrol(jobs: &mut Vec<Job>, allocated: usize, member: &Member, memory: Option<f64>) {
    // The kubelet names a pod but not its UID, and a cgroup holds only the UID.
    let pods: Vec<_> = (0..allocated)
        .filter(|at| jobs[*at].name.scheduler == KUBERNETES && member.job.scheduler == KUBERNETES)
        .collect();
    let is_its_pod =
        |at: &usize| pods.len() == 1 || jobs[*at].name.id.split_once('/').map(|id| id.1) == member.hostname.as_deref();
    let position = match pods.iter().copied().find(is_its_pod) {
        Some(at) => {
            jobs[at].name = jobs[at].name.clone().named(member.wished_name.as_deref().unwrap_or(""), NamedBy::User);
            at
        }
        None if !pods.is_empty() => return,
        None => jobs.iter().position(|job| job.name.id == member.job.id).unwrap_or_else(|| {
            jobs.push(Job { name: member.job.clone(), ..Job::default() });
            jobs.len() - 1
        }),
    };
    let job = &mut jobs[position];
    if pods.is_empty() && member.job.named_by > job.name.named_by {
        job.name = member.job.clone();
    }
    job.target_s = job.target_s.or(member.target_s);
    job.started_at = job.started_at.into_iter().chain(member.started_at).min();
    job.memory = job.memory.into_iter().chain(memory).reduce(|a, b| a + b);
}
