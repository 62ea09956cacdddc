//! The summary that Princeton's jobstats keeps in a job's AdminComment: `JS1:`, and then JSON in gzip and base64.
//!
//! It knows nothing of sacct's table, and is given the comment alone.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use serde::Deserialize;

use crate::{
    formats::units,
    hardware::{Catalog, FULL, SHARD},
    model::{
        Run,
        run::{DeviceReading, DeviceReadings},
        snapshot::MIB,
    },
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

impl JobstatsNode {
    /// The GPUs of which there is any reading.
    fn minor_numbers(&self) -> BTreeSet<&String> {
        let all = [
            &self.gpu_total_memory,
            &self.gpu_used_memory,
            &self.gpu_utilization,
        ];
        all.into_iter().flat_map(BTreeMap::keys).collect()
    }
}

/// One GPU's reading. None if it is missing or impossible.
fn reading(by_gpu: &BTreeMap<String, Option<f64>>, minor: &str) -> Option<f64> {
    units::in_range((*by_gpu.get(minor)?)?).ok()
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

    /// Returns the memory of the job's largest device. None if jobstats did not see it.
    pub fn total_mib(&self) -> Option<f64> {
        let nodes = self.nodes.values();
        nodes
            .flat_map(|node| node.gpu_total_memory.values().flatten())
            .filter_map(|bytes| units::in_range(*bytes).ok())
            .reduce(f64::max)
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

    /// Returns what each device did, node by node. jobstats has only a mean, so idle time is known only where that is 0.
    fn each_device(&self, run: &Run) -> DeviceReadings {
        // Under MIG, a utilisation may be that of the whole GPU, so a slice gets none.
        let has_own_utilization = run.profile == FULL || run.profile == SHARD;
        let mut readings = DeviceReadings::default();
        for node in self.nodes.values() {
            for minor in node.minor_numbers() {
                let busy = reading(&node.gpu_utilization, minor)
                    .filter(|_| has_own_utilization)
                    .map(|percent| (percent * 10.0).round() / 1000.0);
                readings.each.push(DeviceReading {
                    busy,
                    idle_part: (busy == Some(0.0)).then_some(1.0),
                    peak_mib: reading(&node.gpu_used_memory, minor)
                        .map(|bytes| (bytes / MIB).round()),
                });
            }
        }
        readings
    }

    /// Gives a run the readings of each device, and those of its fullest and of its busiest one.
    pub fn fill(&self, run: &mut Run) {
        let readings = self.each_device(run);
        let highest = |read: fn(&DeviceReading) -> Option<f64>| {
            readings.each.iter().filter_map(read).reduce(f64::max)
        };
        let busy = highest(|device| device.busy);
        let peak_mib = highest(|device| device.peak_mib);
        run.gr_engine_active = busy.into();
        run.memory_used_mib = peak_mib.into();
        if busy.is_some() || peak_mib.is_some() {
            run.counter_source = Some(SOURCE.into());
        }
        let devices = run.devices() as usize;
        if readings.idle_devices() == Some(devices as f64) && busy == Some(0.0) {
            run.idle_s = run.duration_s;
        }
        // With more devices than the job was given, nothing says which were its own.
        let are_possible = readings.each.len() <= devices && busy.is_none_or(|busy| busy <= 1.0);
        if are_possible {
            run.device_readings = readings.as_column();
        }
    }
}
