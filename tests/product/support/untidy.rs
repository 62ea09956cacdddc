//! Made-up sites with quotas, drained nodes, closed partitions and unsettled types, and made-up jobs on them.

use itertools::Itertools;
use proptest::prelude::*;
use serde_json::{Value, json};

pub const HEADER: &str = "workload,gpu,profile,duration_s,sm_active,memory_used_mib,outcome,scheduler,job_id,\
    submitted_at,started_at,partition,policy,name_from,power_w,idle_s\n";
/// 2026-03-01, in epoch seconds.
pub const FIRST_DAY: i64 = 1_772_323_200;
pub const DAYS: i64 = 8;
const DAY: i64 = 86_400;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trouble {
    None,
    Drained,
    /// In a partition that is down or only for one account, or behind a taint.
    Closed,
    /// Its devices have a name that says no model or size.
    Unsettled,
}

#[derive(Debug, Clone)]
pub struct Node {
    /// Each GPU's profiles.
    pub gpus: Vec<Vec<String>>,
    pub trouble: Trouble,
}

#[derive(Debug, Clone)]
pub struct Site {
    pub is_slurm: bool,
    /// The first is whole and well, and the jobs ran there.
    pub nodes: Vec<Node>,
    /// Kubernetes: how many of each slice the namespace `ann` may have.
    pub quota: usize,
}

const SLICES: [&str; 5] = ["1g.5gb", "1g.10gb", "2g.10gb", "3g.20gb", "4g.20gb"];

fn node() -> impl Strategy<Value = Node> {
    let layouts = vec![
        "full",
        "full",
        "3g.20gb 2g.10gb 1g.5gb 1g.5gb",
        "3g.20gb 3g.20gb",
    ];
    let troubles = vec![
        Trouble::None,
        Trouble::None,
        Trouble::Drained,
        Trouble::Closed,
        Trouble::Unsettled,
    ];
    let gpu =
        prop::sample::select(layouts).prop_map(|layout| layout.split(' ').map_into().collect());
    (
        prop::collection::vec(gpu, 1..3),
        prop::sample::select(troubles),
    )
        .prop_map(|(gpus, trouble)| Node { gpus, trouble })
}

pub fn site() -> impl Strategy<Value = Site> {
    (
        any::<bool>(),
        prop::collection::vec(node(), 1..4),
        0..4_usize,
    )
        .prop_map(|(is_slurm, others, quota)| {
            let first = Node {
                gpus: vec![vec!["full".into()]; 3],
                trouble: Trouble::None,
            };
            Site {
                is_slurm,
                nodes: [vec![first], others].concat(),
                quota,
            }
        })
}

impl Node {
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
                "nvidia_a100-sxm4-40gb".into()
            } else {
                format!("nvidia_a100_{profile}")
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
            "(null)"
        } else {
            "a100-40gb"
        };
        let state = if self.trouble == Trouble::Drained {
            "IDLE+DRAIN"
        } else {
            "IDLE"
        };
        let partition = match self.trouble {
            Trouble::Closed => ["owned", "down"][number % 2],
            _ => ["gpu", "more"][number % 2],
        };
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
            _ => json!({"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB"}),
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
            let partitions = [
                ("gpu", "ALL", "YES", "UP"),
                ("more", "ALL", "NO", "UP"),
                ("owned", "x", "NO", "UP"),
                ("down", "ALL", "NO", "DOWN"),
            ];
            let partitions = partitions.map(|(name, accounts, default, state)| {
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

    /// With the layouts of a plan's JSON.
    pub fn recut(mut self, plan: &Value) -> Self {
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
}

#[derive(Debug, Clone)]
pub struct Workload {
    habit: Habit,
    hours: i64,
    busy: f64,
    memory_mib: u32,
}

pub fn workloads() -> impl Strategy<Value = Vec<Workload>> {
    use Habit::*;
    let habit = prop::sample::select(vec![
        Nightly, Nightly, Nightly, Stage, Stage, Sweep, Moved, Crashes, Idles,
    ]);
    let busy = prop::sample::select(vec![0.01, 0.01, 0.15, 0.9]);
    let memory = prop::sample::select(vec![900, 900, 7000, 15_000]);
    let workload =
        (habit, 2..7_i64, busy, memory).prop_map(|(habit, hours, busy, memory_mib)| Workload {
            habit,
            hours,
            busy,
            memory_mib,
        });
    prop::collection::vec(workload, 6..12)
}

impl Workload {
    /// Its rows for one day. A job that telemetry saw running has a row from then too.
    fn rows(&self, number: usize, day: i64, site: &Site) -> Vec<String> {
        let owner = ["ann", "ann", "bob"][number % 3];
        let word = format!("fit{}", char::from(b'a' + number as u8));
        let name = match self.habit {
            Habit::Stage => format!("stage-{number}"),
            Habit::Sweep => format!("{word}-{day}"),
            _ => word,
        };
        let is_on_slice = matches!(self.habit, Habit::Moved | Habit::Crashes) && day >= DAYS / 2;
        let (profile, mark) = if is_on_slice {
            ("3g.20gb", "apply")
        } else {
            ("full", "")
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
        let submitted = FIRST_DAY + day * DAY;
        let started = submitted + number as i64 * 600;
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
                "{owner}/{name},A100-40GB,{profile},{seconds},{busy},{memory_mib},{outcome},{},{id},{submitted},{started},\
                 {partition},{mark},name,{},{idle}\n",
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
    let each = (0..DAYS).cartesian_product(workloads.iter().enumerate());
    each.flat_map(|(day, (number, workload))| workload.rows(number, day, site))
        .collect()
}
