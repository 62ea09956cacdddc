//! Reads the folders in which a Slurm prolog notes each device's job: dcgm-exporter's, and jobstats' /run/gpustat.
//!
//! It does not know which instance a device's name means.

use std::{fs::File, path::Path};

use super::SLURM;
use crate::{
    model::workload::JobName,
    schedulers::{
        attribution::Allocation,
        process::{read_bounded, user_name},
    },
};

/// MPS allows no more clients on a device.
const MAX_JOBS_PER_FILE: usize = 64;

/// Reads a line of a job's id and, from jobstats, its user's UID. None for an empty line, and for the id 0.
fn job_in_line(line: &str) -> Option<JobName> {
    let mut words = line.split_whitespace();
    let id = words.next().filter(|id| *id != "0")?;
    let owner = match words.next().and_then(|uid| uid.parse().ok()) {
        Some(uid) => user_name(uid),
        None => SLURM.into(),
    };
    Some(JobName::new(SLURM, id, &owner))
}

/// Each file is named for its device, and has a line for each job.
pub(crate) fn read(dir: &Path) -> std::io::Result<Vec<Allocation>> {
    let mut allocations = Vec::new();
    for entry in dir.read_dir()?.flatten() {
        if !entry.file_type().is_ok_and(|kind| kind.is_file()) {
            continue;
        }
        // An epilog may have removed the file just now.
        let text = File::open(entry.path())
            .and_then(read_bounded)
            .unwrap_or_default();
        for job in text.lines().take(MAX_JOBS_PER_FILE).filter_map(job_in_line) {
            allocations.push(Allocation {
                device: entry.file_name().to_string_lossy().into(),
                job,
            });
        }
    }
    Ok(allocations)
}
