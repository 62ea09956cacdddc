//! Finds out who holds each instance, one scheduler to a file.

mod cgroup;
mod htcondor;
pub(crate) mod kubelet;
pub(crate) mod ledger;
mod mapping;
mod process;
mod slurm;

use std::{collections::HashMap, path::PathBuf};

use crate::{
    model::{
        Sharing,
        run::TRIAL,
        snapshot::{Board, Instance, Job},
        units,
        workload::{JobName, KUBERNETES, NamedBy},
    },
    telemetry::Partial,
};
use cgroup::Container;
use process::{ProcessInfo, Procfs};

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

/// The instance that a device id means, in any of the spellings of the kubelet, CUDA and the mapping files.
pub(crate) fn find_device<'a>(boards: &'a mut [Board], device: &str) -> Option<&'a mut Instance> {
    let device = device.split("::").next()?.split("/vgpu").next()?;
    let spellings = |board: &Board, instance: &Instance| {
        let (uuid, index, minor) = (&board.uuid, board.index, board.minor.unwrap_or(board.index));
        let mut names = instance.uuids.clone();
        match instance.id {
            None => names.extend([index.to_string(), format!("nvidia{minor}"), format!("gpu-{minor}")]),
            Some(id) => {
                names.extend([format!("{index}.{id}"), format!("{index}-{id}"), format!("nvidia{minor}/gi{id}")])
            }
        }
        let old_uuid = instance.id.is_some_and(|id| device.starts_with(&format!("MIG-{uuid}/{id}/")));
        // DRA: gpu-<minor>-mig-<profile>-<profile id>-<placement start>
        let by_placement = instance.placement_start.is_some_and(|start| {
            device.starts_with(&format!("gpu-{minor}-mig-")) && device.ends_with(&format!("-{start}"))
        });
        old_uuid || by_placement || names.iter().any(|name| name == device)
    };
    boards.iter_mut().find_map(|board| {
        let position = board.instances.iter().position(|instance| spellings(board, instance))?;
        board.instances.get_mut(position)
    })
}

fn identify(process: &ProcessInfo, node: &str) -> Option<Member> {
    if process.command.starts_with("nvidia-cuda-mps") {
        return None;
    }
    let (owner, program) = (process.owner(), process.program());
    let local = |scheduler: &str, id: &str| JobName::new(scheduler, &format!("{node}/{id}"), &owner);
    let job = match cgroup::classify(&process.read("cgroup")) {
        _ if process.variable(TRIAL_VARIABLE).is_some() => local(TRIAL, &process.launcher()),
        Some(Container::Slurm(id)) => slurm::job(process, &id, &owner),
        Some(Container::Htcondor(slot)) => {
            htcondor::job(process, &owner).unwrap_or_else(|| local(crate::model::workload::HTCONDOR, &slot))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_device_finds_it() {
        let slice =
            Instance { id: Some(9), uuids: vec!["MIG-x".into()], placement_start: Some(2), ..Instance::default() };
        let whole = Instance { uuids: vec!["GPU-b".into()], ..Instance::default() };
        let mut boards = [
            Board { uuid: "GPU-a".into(), index: 0, minor: Some(1), instances: vec![slice], ..Board::default() },
            Board { uuid: "GPU-b".into(), index: 1, minor: Some(0), instances: vec![whole], ..Board::default() },
        ];
        let mut id = |device| find_device(&mut boards, device).map(|instance| instance.id);
        for device in ["MIG-x", "MIG-x::3", "MIG-GPU-a/9/0", "nvidia1/gi9/vgpu2", "gpu-1-mig-1g10gb-19-2", "0.9", "0-9"]
        {
            assert_eq!(id(device), Some(Some(9)), "{device}");
        }
        for device in ["GPU-b", "GPU-b::0", "nvidia0", "gpu-0", "1"] {
            assert_eq!(id(device), Some(None), "{device}");
        }
        assert_eq!([id("GPU-a"), id("0"), id("MIG-GPU-a/90/0")], [None; 3]);
    }
}
