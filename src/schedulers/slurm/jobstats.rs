//! The summary that Princeton's jobstats keeps in a job's AdminComment: `JS1:`, and then JSON in gzip and base64.
//!
//! It knows nothing of sacct's table, and is given the comment alone.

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
/// A node takes about 400 bytes.
const MOST_JSON_BYTES: u64 = 4 << 20;
/// A device whose memory is further from a whole GPU's than this share of it is some other device.
const MOST_MEMORY_MISMATCH: f64 = 0.15;

/// Returns the base64 in a comment. None where jobstats wrote no summary, as after `JS1:Short` and `JS1:None`.
pub(super) fn encoded_summary(comment: &str) -> Option<&str> {
    let is_base64 = |letter: char| letter.is_ascii_alphanumeric() || "+/=".contains(letter);
    let (_, rest) = comment.split_once("JS1:")?;
    let encoded = rest.split(|letter| !is_base64(letter)).next()?;
    match encoded {
        "Short" | "None" => None,
        _ => Some(encoded),
    }
}

/// What jobstats measured of one job, on each of its nodes.
#[derive(Deserialize)]
pub(super) struct JobstatsSummary {
    nodes: BTreeMap<String, JobstatsNode>,
}

/// One node's readings, by each GPU's minor number. Memory is the peak in bytes, and utilisation the mean percentage.
#[derive(Deserialize, Default)]
#[serde(default)]
struct JobstatsNode {
    gpu_total_memory: BTreeMap<String, Option<f64>>,
    gpu_used_memory: BTreeMap<String, Option<f64>>,
    gpu_utilization: BTreeMap<String, Option<f64>>,
}

impl JobstatsSummary {
    /// None if the summary is damaged or cut short.
    pub fn decode(encoded: &str) -> Option<Self> {
        let packed = BASE64_STANDARD.decode(encoded).ok()?;
        let mut json = Vec::new();
        GzDecoder::new(&packed[..])
            .take(MOST_JSON_BYTES)
            .read_to_end(&mut json)
            .ok()?;
        serde_json::from_slice(&json).ok()
    }

    /// Returns the highest possible value of one reading, over all of the job's devices.
    fn highest(&self, read: fn(&JobstatsNode) -> &BTreeMap<String, Option<f64>>) -> Option<f64> {
        let values = self
            .nodes
            .values()
            .flat_map(|node| read(node).values().flatten());
        values
            .filter_map(|value| units::in_range(*value).ok())
            .reduce(f64::max)
    }

    /// Returns the memory of the job's largest device. None if jobstats did not see it.
    pub fn total_mib(&self) -> Option<f64> {
        self.highest(|node| &node.gpu_total_memory)
            .map(|bytes| (bytes / MIB).round())
            .filter(|mib| *mib > 0.0)
    }

    /// Whether a run that sacct shows on a whole GPU had a device of another size. False if either size is unknown.
    pub fn contradicts(&self, run: &Run, catalog: &Catalog) -> bool {
        if run.profile != FULL {
            return false;
        }
        let whole_mib = catalog.get(&run.gpu).and_then(|gpu| gpu.memory_mib);
        let (Some(seen_mib), Some(whole_mib)) = (self.total_mib(), whole_mib) else {
            return false;
        };
        (seen_mib / f64::from(whole_mib) - 1.0).abs() > MOST_MEMORY_MISMATCH
    }

    /// Gives a run the readings of its fullest and of its busiest device.
    pub fn fill(&self, run: &mut Run) {
        // Under MIG, a utilisation may be that of the whole GPU, so a slice gets none.
        let busy_percent = if run.profile == FULL || run.profile == SHARD {
            self.highest(|node| &node.gpu_utilization)
        } else {
            None
        };
        let used_bytes = self.highest(|node| &node.gpu_used_memory);
        run.gr_engine_active = busy_percent
            .map(|percent| (percent * 10.0).round() / 1000.0)
            .into();
        run.memory_used_mib = used_bytes.map(|bytes| (bytes / MIB).round()).into();
        if busy_percent.is_some() || used_bytes.is_some() {
            run.counter_source = Some(SOURCE.into());
        }
    }
}
