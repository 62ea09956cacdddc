//! The summary that Princeton's jobstats keeps in a job's AdminComment: `JS1:`, and then JSON in gzip and base64.

use std::{collections::BTreeMap, io::Read};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use serde::Deserialize;

use crate::{
    formats::units,
    hardware::{Catalog, FULL, SHARD},
    model::{Run, snapshot::MIB},
};

pub(super) const SOURCE: &str = "jobstats";
/// Of the JSON. A node takes about 400 bytes.
const MOST_BYTES: u64 = 4 << 20;

#[derive(Deserialize)]
pub(super) struct Summary {
    nodes: BTreeMap<String, Node>,
}

/// By a GPU's minor number. Memory is the peak in bytes, and utilisation the mean percentage.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Node {
    gpu_total_memory: BTreeMap<String, Option<f64>>,
    gpu_used_memory: BTreeMap<String, Option<f64>>,
    gpu_utilization: BTreeMap<String, Option<f64>>,
}

impl Summary {
    /// None where there is none, as after `JS1:Short` and `JS1:None`. An error where it is damaged.
    pub fn within(comment: &str) -> Option<Result<Self, ()>> {
        let is_base64 = |letter: char| letter.is_ascii_alphanumeric() || "+/=".contains(letter);
        let text = comment
            .split_once("JS1:")?
            .1
            .split(|letter| !is_base64(letter))
            .next()?;
        let read = || {
            let packed = BASE64_STANDARD.decode(text).map_err(drop)?;
            let mut json = Vec::new();
            GzDecoder::new(&packed[..])
                .take(MOST_BYTES)
                .read_to_end(&mut json)
                .map_err(drop)?;
            serde_json::from_slice(&json).map_err(drop)
        };
        (!["Short", "None"].contains(&text)).then(read)
    }

    fn highest(&self, read: fn(&Node) -> &BTreeMap<String, Option<f64>>) -> Option<f64> {
        let values = self
            .nodes
            .values()
            .flat_map(|node| read(node).values().flatten());
        values
            .filter_map(|value| units::in_range(*value).ok())
            .reduce(f64::max)
    }

    /// Of one of its devices.
    pub fn total_mib(&self) -> Option<f64> {
        self.highest(|node| &node.gpu_total_memory)
            .map(|bytes| (bytes / MIB).round())
            .filter(|mib| *mib > 0.0)
    }

    /// Whether a run that sacct shows on a whole GPU had a device of another size.
    pub fn contradicts(&self, run: &Run, catalog: &Catalog) -> bool {
        let whole_mib = catalog
            .get(&run.gpu)
            .and_then(|gpu| gpu.memory_mib)
            .filter(|_| run.profile == FULL);
        self.total_mib()
            .zip(whole_mib)
            .is_some_and(|(seen, whole)| (seen / f64::from(whole) - 1.0).abs() > 0.15)
    }

    /// With the fullest and the busiest of its devices. Under MIG, a utilisation may be that of the whole GPU.
    pub fn fill(&self, run: &mut Run) {
        let busy = self
            .highest(|node| &node.gpu_utilization)
            .filter(|_| run.profile == FULL || run.profile == SHARD);
        run.gr_engine_active = busy.map(|percent| (percent * 10.0).round() / 1000.0).into();
        run.memory_used_mib = self
            .highest(|node| &node.gpu_used_memory)
            .map(|bytes| (bytes / MIB).round())
            .into();
        if busy.or(run.memory_used_mib.get()).is_some() {
            run.counter_source = Some(SOURCE.into());
        }
    }
}
