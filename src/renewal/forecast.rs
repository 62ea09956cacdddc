//! Works out when each pending job would start, by giving the jobs their GPUs one after another. It does no I/O, and does
//! not know which requests a job may have. Times are in seconds from now.

use std::{collections::BTreeMap, sync::LazyLock};

use foldhash::HashMap;
use itertools::Itertools;
use regex::Regex;

use super::request::GpuRequest;
use crate::schedulers::names::pattern;

/// Finds the `1g` in a GRES type such as `1g.10gb` or `a100_1g`, and none in `a10g`.
static SLICE_TYPE: LazyLock<Regex> = LazyLock::new(|| pattern("(^|[^a-z0-9])[1-7]g([^a-z]|$)"));

/// When a GPU is taken to come free if nothing says so, as under a job with no time limit: in a year.
pub(super) const UNKNOWN_END_S: f64 = 365.0 * 86_400.0;

/// A node that takes jobs.
#[derive(Default)]
pub(super) struct GpuNode {
    pub name: String,
    pub partitions: Vec<String>,
    pub features: Vec<String>,
    /// By type, in lower case.
    pub gpus: BTreeMap<String, usize>,
    pub gpus_in_use: BTreeMap<String, usize>,
    pub free_cpus: f64,
    pub free_memory_mib: f64,
    /// When a job next leaves its CPUs and memory. None if the node has no job.
    pub first_end_in_s: Option<f64>,
}

/// One GPU that a running job holds.
pub(super) struct HeldGpu {
    /// Empty if the job asked for any type.
    pub gres_type: String,
    pub free_in_s: f64,
}

/// What a job needs, besides the type and place of its request.
#[derive(Clone, Copy)]
pub(super) struct JobSize {
    pub gpus: usize,
    pub cpus_per_gpu: f64,
    pub memory_mib_per_gpu: f64,
}

struct ForecastGpu {
    node: usize,
    gres_type: String,
    /// None while it is idle. An idle GPU needs free CPUs and memory, while one that a job leaves comes with that job's.
    free_in_s: Option<f64>,
}

/// The GPUs that a job would get, and when.
pub(super) struct JobStart {
    /// Infinite if no GPU would ever do.
    pub in_s: f64,
    /// Whether the request names no type, and could be given a slice.
    pub may_be_any_slice: bool,
    gpus: Vec<usize>,
}

pub(super) struct QueueForecast {
    nodes: Vec<GpuNode>,
    gpus: Vec<ForecastGpu>,
    /// The GPUs that match a type, partitions and features, kept since many jobs ask for the same.
    matching: HashMap<[String; 3], Vec<usize>>,
}

/// Takes out the hold on a GPU of this type, or else one of a job that asked for any, and returns when it ends.
fn take_hold(holds: &mut Vec<HeldGpu>, gres_type: &str) -> f64 {
    let of_type = |wanted: &str| holds.iter().position(|hold| hold.gres_type == wanted);
    match of_type(gres_type).or(of_type("")) {
        Some(index) => holds.swap_remove(index).free_in_s,
        None => UNKNOWN_END_S,
    }
}

/// A constraint that is more than a list of features is taken to allow every node.
fn meets_constraint(node: &GpuNode, constraint: &str) -> bool {
    let is_a_list = !constraint.contains(['|', '[', '(', '*']);
    let mut wanted = constraint.split(['&', ',']).filter(|name| !name.is_empty());
    !is_a_list || wanted.all(|name| node.features.iter().any(|feature| feature == name))
}

impl QueueForecast {
    /// `holds` are by the node's name.
    pub fn new(nodes: Vec<GpuNode>, mut holds: HashMap<String, Vec<HeldGpu>>) -> Self {
        let mut gpus = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            let mut holds = holds.remove(&node.name).unwrap_or_default();
            for (gres_type, count) in &node.gpus {
                let in_use = node.gpus_in_use.get(gres_type).copied().unwrap_or(0);
                for number in 0..*count {
                    gpus.push(ForecastGpu {
                        node: index,
                        gres_type: gres_type.clone(),
                        free_in_s: (number < in_use).then(|| take_hold(&mut holds, gres_type)),
                    });
                }
            }
        }
        Self {
            nodes,
            gpus,
            matching: HashMap::default(),
        }
    }

    /// Returns when a job would start with `request`, if it were next in the queue. A job that needs several GPUs is
    /// taken to get the first that come free, wherever they are.
    pub fn start_of(&mut self, request: &GpuRequest, size: JobSize) -> JobStart {
        let Self {
            nodes,
            gpus,
            matching,
        } = self;
        let gres_type = request
            .gpus()
            .map(|asked| asked.gres_type)
            .unwrap_or_default();
        let matches = |gpu: &ForecastGpu| {
            let node = &nodes[gpu.node];
            let mut partitions = request.partitions.split(',');
            (gres_type.is_empty() || gres_type == gpu.gres_type)
                && partitions.any(|name| node.partitions.iter().any(|own| own == name))
                && meets_constraint(node, &request.features)
        };
        let key = [
            gres_type.clone(),
            request.partitions.clone(),
            request.features.clone(),
        ];
        let candidates = matching
            .entry(key)
            .or_insert_with(|| gpus.iter().positions(matches).collect());

        let free_in_s = |index: usize| {
            let gpu = &gpus[index];
            let node = &nodes[gpu.node];
            let has_room = node.free_cpus >= size.cpus_per_gpu
                && node.free_memory_mib >= size.memory_mib_per_gpu;
            match gpu.free_in_s {
                Some(seconds) => seconds,
                None if has_room => 0.0,
                None => node.first_end_in_s.unwrap_or(UNKNOWN_END_S),
            }
        };
        let first_free = candidates
            .iter()
            .copied()
            .k_smallest_by(size.gpus, |a, b| free_in_s(*a).total_cmp(&free_in_s(*b)))
            .collect_vec();
        let may_be_any_slice = gres_type.is_empty()
            && candidates
                .iter()
                .any(|index| SLICE_TYPE.is_match(&gpus[*index].gres_type));
        match first_free.last() {
            Some(&last) if first_free.len() == size.gpus => JobStart {
                in_s: free_in_s(last),
                may_be_any_slice,
                gpus: first_free,
            },
            _ => JobStart {
                in_s: f64::INFINITY,
                may_be_any_slice,
                gpus: Vec::new(),
            },
        }
    }

    /// Has a job hold the GPUs of `start` until `ends_in_s`.
    pub fn take(&mut self, start: &JobStart, size: JobSize, ends_in_s: f64) {
        for &index in &start.gpus {
            let gpu = &mut self.gpus[index];
            if gpu.free_in_s.replace(ends_in_s).is_none() {
                let node = &mut self.nodes[gpu.node];
                node.free_cpus -= size.cpus_per_gpu;
                node.free_memory_mib -= size.memory_mib_per_gpu;
                node.first_end_in_s.get_or_insert(ends_in_s);
            }
        }
    }
}
