//! Made-up sites with two GPU models, quotas, drained and sleeping nodes, closed partitions and unsettled types, and
//! made-up jobs on them.

use std::collections::BTreeMap;

use itertools::Itertools;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::queue::Queue;

pub const HEADER: &str = "workload,gpu,profile,duration_s,sm_active,memory_used_mib,outcome,scheduler,job_id,\
    submitted_at,started_at,partition,policy,name_from,power_w,idle_s,gres_type,gpu_count\n";
/// 2026-03-01, in epoch seconds.
pub const FIRST_DAY: i64 = 1_772_323_200;
pub const DAYS: i64 = 8;
const DAY: i64 = 86_400;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trouble {
    None,
    Drained,
    /// Powered down by Slurm, which wakes it for a job. Kubernetes has no such state.
    Sleeping,
    /// In a partition that is down or only for one account, or behind a taint.
    Closed,
    /// Its devices have a name that says no model or size.
    Unsettled,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Model {
    pub name: &'static str,
    product: &'static str,
    whole_type: &'static str,
    slice_prefix: &'static str,
    layouts: [&'static str; 4],
}

const A100: Model = Model {
    name: "A100-40GB",
    product: "NVIDIA-A100-SXM4-40GB",
    whole_type: "nvidia_a100-sxm4-40gb",
    slice_prefix: "nvidia_a100_",
    layouts: [
        "full",
        "full",
        "3g.20gb 2g.10gb 1g.5gb 1g.5gb",
        "3g.20gb 3g.20gb",
    ],
};
const A30: Model = Model {
    name: "A30",
    product: "NVIDIA-A30",
    whole_type: "nvidia_a30",
    slice_prefix: "nvidia_a30_",
    layouts: ["full", "full", "full", "2g.12gb 1g.6gb 1g.6gb"],
};

#[derive(Debug, Clone)]
pub struct Node {
    pub model: Model,
    /// Its partition on Slurm.
    pub partition: String,
    /// Each GPU's profiles.
    pub gpus: Vec<Vec<String>>,
    pub trouble: Trouble,
}

#[derive(Debug, Clone)]
pub struct Site {
    pub is_slurm: bool,
    /// Slurm: whether jobs name a GPU type.
    pub is_typed: bool,
    /// The first has whole GPUs, and is open to all.
    pub nodes: Vec<Node>,
    /// Kubernetes: how many of each slice the namespace `ann` may have.
    pub quota: usize,
}

const SLICES: [&str; 5] = ["1g.5gb", "1g.10gb", "2g.10gb", "3g.20gb", "4g.20gb"];

fn node() -> impl Strategy<Value = Node> {
    use Trouble::*;
    let trouble =
        prop::sample::select(vec![None, None, None, Drained, Sleeping, Closed, Unsettled]);
    let model = prop::sample::select(vec![A100, A100, A30]);
    let layouts = prop::collection::vec(0..4_usize, 1..3);
    (model, layouts, trouble, any::<bool>()).prop_map(|(model, layouts, trouble, is_other)| {
        let partition = match (trouble, is_other) {
            (Closed, false) => "owned",
            (Closed, true) => "down",
            (_, false) => "gpu",
            (_, true) => "more",
        };
        let profiles = |layout: usize| model.layouts[layout].split(' ').map_into().collect();
        Node {
            model,
            partition: partition.into(),
            gpus: layouts.into_iter().map(profiles).collect(),
            trouble,
        }
    })
}

pub fn site() -> impl Strategy<Value = Site> {
    use Trouble::*;
    let of_first = prop::sample::select(vec![
        None, None, None, None, None, Drained, Sleeping, Unsettled,
    ]);
    let others = prop::collection::vec(node(), 1..5);
    (any::<[bool; 2]>(), of_first, others, 0..4_usize).prop_map(
        |([is_slurm, is_typed], trouble, others, quota)| {
            let first = Node {
                model: A100,
                partition: "gpu".into(),
                gpus: vec![vec!["full".into()]; 3],
                trouble,
            };
            Site {
                is_slurm,
                is_typed,
                nodes: [vec![first], others].concat(),
                quota,
            }
        },
    )
}

impl Node {
    /// How many devices of this profile a job with no selector or account could get.
    pub fn count_of(&self, model: &str, profile: &str) -> usize {
        if self.model.name != model || self.trouble == Trouble::Closed {
            return 0;
        }
        self.gpus
            .iter()
            .flatten()
            .filter(|own| *own == profile)
            .count()
    }

    pub fn offers(&self, model: &str, profile: &str) -> bool {
        self.count_of(model, profile) > 0
    }

    fn counts(&self) -> Vec<(usize, &String)> {
        self.gpus
            .iter()
            .flatten()
            .sorted()
            .dedup_with_count()
            .collect()
    }

    fn in_scontrol(&self, number: usize) -> String {
        let kind = |profile: &str| {
            if profile == "full" {
                self.model.whole_type.into()
            } else {
                format!("{}{profile}", self.model.slice_prefix)
            }
        };
        let gres = match self.trouble {
            Trouble::Unsettled => "gpu:small:7".into(),
            _ => self
                .counts()
                .iter()
                .map(|(count, profile)| format!("gpu:{}:{count}", kind(profile)))
                .join(","),
        };
        let features = if self.trouble == Trouble::Unsettled {
            "(null)".into()
        } else {
            self.model.name.to_lowercase()
        };
        let state = match self.trouble {
            Trouble::Drained => "IDLE+DRAIN",
            Trouble::Sleeping => "IDLE+POWERED_DOWN",
            _ => "IDLE",
        };
        let partition = &self.partition;
        format!(
            "NodeName=n{number} CPUTot=64 AvailableFeatures={features} ActiveFeatures={features} Gres={gres} \
             RealMemory=512000 State={state} Partitions={partition}\n"
        )
    }

    fn in_kubectl(&self, number: usize) -> Value {
        let resource = |profile: &str| {
            if profile == "full" {
                "nvidia.com/gpu".into()
            } else {
                format!("nvidia.com/mig-{profile}")
            }
        };
        let allocatable: serde_json::Map<_, _> = self
            .counts()
            .iter()
            .map(|(count, profile)| (resource(profile), json!(count.to_string())))
            .collect();
        let labels = match self.trouble {
            Trouble::Unsettled => json!({}),
            _ => json!({"nvidia.com/gpu.product": self.model.product}),
        };
        let spec = match self.trouble {
            Trouble::Drained => json!({"unschedulable": true}),
            Trouble::Closed => {
                json!({"taints": [{"key": "team", "value": "x", "effect": "NoSchedule"}]})
            }
            _ => json!({}),
        };
        json!({"kind": "Node", "metadata": {"name": format!("n{number}"), "labels": labels}, "spec": spec, "status": {"allocatable": allocatable}})
    }
}

impl Site {
    pub fn scheduler(&self) -> &'static str {
        if self.is_slurm { "slurm" } else { "kubernetes" }
    }

    /// What scontrol or kubectl would print.
    pub fn listing(&self) -> String {
        let nodes = self.nodes.iter().enumerate();
        if self.is_slurm {
            let mut partitions = vec![
                ("gpu", "ALL", "YES", "UP"),
                ("more", "ALL", "NO", "UP"),
                ("owned", "x", "NO", "UP"),
                ("down", "ALL", "NO", "DOWN"),
            ];
            for node in &self.nodes {
                if partitions.iter().all(|(name, ..)| *name != node.partition) {
                    partitions.push((&node.partition, "ALL", "NO", "UP"));
                }
            }
            let partitions = partitions.into_iter().map(|(name, accounts, default, state)| {
                format!(
                    "PartitionName={name} AllowGroups=ALL AllowAccounts={accounts} AllowQos=ALL Default={default} \
                     MaxTime=3-00:00:00 PriorityTier=1 PreemptMode=OFF State={state} TotalNodes=1\n"
                )
            });
            return nodes
                .map(|(number, node)| node.in_scontrol(number))
                .chain(partitions)
                .collect();
        }
        let limit = |slice| {
            (
                format!("requests.nvidia.com/mig-{slice}"),
                json!(self.quota.to_string()),
            )
        };
        let hard = serde_json::Map::from_iter(SLICES.map(limit));
        let quota = json!({"kind": "ResourceQuota", "metadata": {"name": "q", "namespace": "ann"}, "status": {"hard": hard}});
        let items = nodes
            .map(|(number, node)| node.in_kubectl(number))
            .chain([quota]);
        json!({"kind": "List", "items": items.collect_vec()}).to_string()
    }

    /// With the layouts of a plan's JSON, and the partitions that its `--output slurm` defines.
    pub fn recut(mut self, plan: &Value, slurm_lines: &str) -> Self {
        let definition = regex::Regex::new(r"(?m)^PartitionName=(\S+) Nodes=(\S+)").unwrap();
        for found in definition.captures_iter(slurm_lines) {
            for name in found[2].split(',') {
                self.nodes[name[1..].parse::<usize>().unwrap()].partition = found[1].into();
            }
        }
        for node in plan["nodes"].as_array().unwrap() {
            let number: usize = node["name"].as_str().unwrap()[1..].parse().unwrap();
            let profiles = |gpu: &Value| {
                let slices = gpu["instances"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|slice| slice["profile"].as_str().unwrap().into());
                if gpu["mig_enabled"] == true {
                    slices.collect()
                } else {
                    vec!["full".into()]
                }
            };
            self.nodes[number].gpus = node["gpus"]
                .as_array()
                .unwrap()
                .iter()
                .map(profiles)
                .collect();
        }
        self
    }

    /// Whether the site's jobs could be given this node. They are all submitted to the partition `gpu`.
    pub fn is_submitted_to(&self, node: &Node) -> bool {
        node.trouble != Trouble::Closed && (!self.is_slurm || node.partition == "gpu")
    }

    /// The whole GPUs of a model on which the site's jobs ran, before any node was drained.
    fn whole_gpus(&self, model: Model) -> usize {
        let nodes = self
            .nodes
            .iter()
            .filter(|node| node.model == model && self.is_submitted_to(node));
        nodes
            .flat_map(|node| &node.gpus)
            .filter(|profiles| *profiles == &["full"])
            .count()
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Habit {
    Nightly,
    /// A nightly job whose name ends in a number.
    Stage,
    /// Each job has the next number in its name.
    Sweep,
    /// The policy sends its later jobs to a slice.
    Moved,
    /// The same, and the last of those fails.
    Crashes,
    Idles,
    /// Its owner asks for a 3g.20gb, if its partition has one.
    AsksForSlice,
    /// It takes two whole GPUs, if it runs on an A100.
    Wide,
}

#[derive(Debug, Clone)]
pub struct Workload {
    habit: Habit,
    /// It runs on an A100 if the site has no whole GPU of this model.
    model: Model,
    hours: i64,
    busy: f64,
    memory_mib: u32,
}

pub fn workloads() -> impl Strategy<Value = Vec<Workload>> {
    use Habit::*;
    let habit = prop::sample::select(vec![
        Nightly,
        Nightly,
        Nightly,
        Stage,
        Stage,
        Sweep,
        Moved,
        Crashes,
        Idles,
        AsksForSlice,
        Wide,
    ]);
    let busy = prop::sample::select(vec![0.01, 0.01, 0.15, 0.9]);
    let memory = prop::sample::select(vec![900, 900, 7000, 15_000]);
    let model = prop::sample::select(vec![A100, A100, A100, A30]);
    let workload = (habit, model, 2..7_i64, busy, memory).prop_map(
        |(habit, model, hours, busy, memory_mib)| Workload {
            habit,
            model,
            hours,
            busy,
            memory_mib,
        },
    );
    prop::collection::vec(workload, 6..12)
}

impl Workload {
    fn model_on(&self, site: &Site) -> Model {
        if site.whole_gpus(self.model) > 0 {
            self.model
        } else {
            A100
        }
    }

    /// Its rows for one day, in which it joins `queue` if it asks for a whole GPU.
    /// A job that telemetry saw running has a row from then too.
    fn rows(&self, number: usize, day: i64, site: &Site, queue: &mut Queue) -> Vec<String> {
        let owner = ["ann", "ann", "bob"][number % 3];
        let word = format!("fit{}", char::from(b'a' + number as u8));
        let name = match self.habit {
            Habit::Stage => format!("stage-{number}"),
            Habit::Sweep => format!("{word}-{day}"),
            _ => word,
        };
        let model = self.model_on(site);
        let mut with_slice = site
            .nodes
            .iter()
            .filter(|node| node.offers(model.name, "3g.20gb"));
        let (profile, mark) = match self.habit {
            Habit::Moved | Habit::Crashes if day >= DAYS / 2 && with_slice.next().is_some() => {
                ("3g.20gb", "apply")
            }
            Habit::AsksForSlice if with_slice.any(|node| site.is_submitted_to(node)) => {
                ("3g.20gb", "")
            }
            _ => ("full", ""),
        };
        let is_on_slice = profile != "full";
        let gpus = if self.habit == Habit::Wide && model == A100 {
            2
        } else {
            1
        };
        let outcome = if self.habit == Habit::Crashes && day == DAYS - 1 {
            "failed"
        } else {
            "ok"
        };
        let (id, partition) = if site.is_slurm {
            (format!("{}", 100 * (day + 1) + number as i64), "gpu")
        } else {
            (format!("{owner}/{name}-{}-x7k2p", 29_000_000 + day), "")
        };
        let submitted = FIRST_DAY + day * DAY + number as i64 * 60;
        let started = if is_on_slice {
            submitted
        } else {
            queue.start(submitted, self.hours * 3600, gpus)
        };
        let gres_type = match (site.is_slurm && site.is_typed, is_on_slice) {
            (false, _) => "",
            (true, false) => model.whole_type,
            (true, true) => "nvidia_a100_3g.20gb",
        };
        let Self {
            busy, memory_mib, ..
        } = self;
        let row = |seconds: i64, outcome: &str| {
            let idle = if self.habit == Habit::Idles {
                seconds * 9 / 10
            } else {
                0
            };
            format!(
                "{owner}/{name},{},{profile},{seconds},{busy},{memory_mib},{outcome},{},{id},{submitted},{started},\
                 {partition},{mark},name,{},{idle},{gres_type},{gpus}\n",
                model.name,
                site.scheduler(),
                60.0 + 300.0 * busy
            )
        };
        let ended = row(self.hours * 3600, outcome);
        if day % 3 == 0 {
            vec![row(1800, "running"), ended]
        } else {
            vec![ended]
        }
    }
}

/// Without the [`HEADER`], in the order of their days.
pub fn rows(workloads: &[Workload], site: &Site) -> Vec<String> {
    let mut queues = BTreeMap::new();
    let mut rows = Vec::new();
    for (day, (number, workload)) in (0..DAYS).cartesian_product(workloads.iter().enumerate()) {
        let model = workload.model_on(site);
        let queue = queues
            .entry(model.name)
            .or_insert_with(|| Queue::for_devices(site.whole_gpus(model)));
        rows.extend(workload.rows(number, day, site, queue));
    }
    rows
}
