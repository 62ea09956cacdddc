//! A simulated Slurm site: two nodes of four A100-80GB, a first-come, first-served queue, and what Slurm would print.
//!
//! It shares no code with migtune's own replay of a queue, so a fault there cannot hide itself here.

use std::collections::BTreeMap;

use super::jobs::Job;

const NODES: [&str; 2] = ["gpu01", "gpu02"];
const GPUS_IN_A_NODE: usize = 4;
/// A job that does not fit dies as it loads its model.
const OUT_OF_MEMORY_AFTER_S: i64 = 300;

/// A whole GPU, or a slice of one.
#[derive(Clone)]
struct Device {
    node: String,
    gpu_index: usize,
    profile: String,
    free_at: i64,
}

impl Device {
    fn gres_type(&self) -> &str {
        gres_type(&self.profile)
    }
}

fn gres_type(profile: &str) -> &str {
    if profile == "full" { "a100" } else { profile }
}

/// What a job asks for once it has been submitted.
pub struct Request {
    pub gres_type: String,
    /// Where the policy marks a job that it has rewritten.
    pub admin_comment: String,
}

impl Request {
    /// What every owner writes. No owner ever edits a script.
    pub fn whole_gpu() -> Self {
        Self {
            gres_type: gres_type("full").into(),
            admin_comment: String::new(),
        }
    }
}

/// A job that the queue has given a device and a time.
#[derive(Clone)]
pub struct PlacedJob {
    pub job: Job,
    pub profile: String,
    pub started: i64,
    ended: i64,
    node: String,
    admin_comment: String,
}

#[derive(Clone)]
pub struct Site {
    devices: Vec<Device>,
    pub placed: Vec<PlacedJob>,
}

impl Site {
    pub fn of_whole_gpus() -> Self {
        let mut devices = Vec::new();
        for node in NODES {
            for gpu_index in 0..GPUS_IN_A_NODE {
                devices.push(Device {
                    node: node.into(),
                    gpu_index,
                    profile: "full".into(),
                    free_at: 0,
                });
            }
        }
        Self {
            devices,
            placed: Vec::new(),
        }
    }

    /// The new slices take no job until every job that was sent to their node has ended.
    pub fn cut(&mut self, node: &str, gpu_index: usize, profiles: &[&str]) {
        let on_node = self.devices.iter().filter(|device| device.node == node);
        let drained_at = on_node.map(|device| device.free_at).max().unwrap();
        self.devices
            .retain(|device| device.node != node || device.gpu_index != gpu_index);
        for profile in profiles {
            self.devices.push(Device {
                node: node.into(),
                gpu_index,
                profile: profile.to_string(),
                free_at: 0,
            });
        }
        for device in &mut self.devices {
            if device.node == node {
                device.free_at = drained_at;
            }
        }
    }

    /// Jobs must come in the order of their submission. Panics where slurmctld would refuse the request.
    pub fn submit(&mut self, job: Job, request: Request) {
        let of_that_type = self
            .devices
            .iter_mut()
            .filter(|device| device.gres_type() == request.gres_type);
        let Some(device) = of_that_type.min_by_key(|device| device.free_at) else {
            panic!(
                "{}/{} is refused: no node has a {}",
                job.owner, job.workload.name, request.gres_type
            );
        };
        let length_s = if job.fits_in(&device.profile) {
            (job.length_s as f64 * job.slowdown_on(&device.profile)) as i64
        } else {
            OUT_OF_MEMORY_AFTER_S
        };
        let started = job.submitted.max(device.free_at);
        device.free_at = started + length_s;
        self.placed.push(PlacedJob {
            job,
            profile: device.profile.clone(),
            started,
            ended: device.free_at,
            node: device.node.clone(),
            admin_comment: request.admin_comment,
        });
    }

    /// What `scontrol show nodes` and `scontrol show partitions` print.
    pub fn listing(&self) -> String {
        let mut text = String::new();
        for node in NODES {
            let mut counts = BTreeMap::new();
            for device in self.devices.iter().filter(|device| device.node == node) {
                *counts.entry(device.gres_type()).or_insert(0) += 1;
            }
            let gres: Vec<_> = counts
                .iter()
                .map(|(gres_type, count)| format!("gpu:{gres_type}:{count}"))
                .collect();
            text += &format!(
                "NodeName={node} CPUTot=128 AvailableFeatures=a100-80gb ActiveFeatures=a100-80gb Gres={} \
                 RealMemory=1020000 State=IDLE Partitions=gpu\n",
                gres.join(",")
            );
        }
        text + "PartitionName=gpu Default=YES MaxTime=3-00:00:00 Nodes=gpu[01-02] PreemptMode=OFF State=UP TotalNodes=2\n"
    }

    /// What sacct prints at the moment `now`, of the jobs that have started.
    pub fn sacct(&self, now: i64) -> String {
        let mut text = String::from(
            "JobIDRaw|User|Account|Partition|State|Submit|Start|ElapsedRaw|Timelimit|NodeList|ReqTRES|AllocTRES|\
             TRESUsageInMax|TRESUsageInTot|AdminComment|JobName\n",
        );
        for (id, placed) in (1000..).zip(&self.placed) {
            if placed.started < now {
                text += &placed.sacct_rows(id, now);
            }
        }
        text
    }
}

impl PlacedJob {
    /// As in Slurm, a running job has no readings and no AdminComment yet, and a job on a slice never has readings.
    fn sacct_rows(&self, id: usize, now: i64) -> String {
        let Self {
            job,
            profile,
            started,
            node,
            admin_comment,
            ..
        } = self;
        let Job {
            owner,
            submitted,
            memory_mib,
            workload,
            ..
        } = job;
        let name = workload.name;
        let elapsed = self.ended.min(now) - started;
        let tres = format!(
            "cpu=4,gres/gpu:{}=1,gres/gpu=1,mem=16G,node=1",
            gres_type(profile)
        );
        let allocation = format!("{submitted}|{started}|{elapsed}|12:00:00|{node}|{tres}|{tres}");
        if self.ended > now {
            return format!("{id}|{owner}|lab|gpu|RUNNING|{allocation}||||{name}\n");
        }
        let state = if job.fits_in(profile) {
            "COMPLETED"
        } else {
            "FAILED"
        };
        let mut used = String::from("cpu=00:50:00,mem=4G");
        if profile == "full" {
            used += &format!(
                ",gres/gpumem={memory_mib}M,gres/gpuutil={}",
                workload.busy_percent
            );
        }
        format!(
            "{id}|{owner}|lab|gpu|{state}|{allocation}|||{admin_comment}|{name}\n\
             {id}.batch||lab||{state}|{started}|{started}|{elapsed}||{node}||{tres}|{used}|{used}||batch\n"
        )
    }
}
