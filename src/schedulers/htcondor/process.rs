//! Names the HTCondor job of a process, from its cgroup and its job ad. It never asks a daemon.

use std::{fs::File, os::unix::fs::MetadataExt};

use rustix::fs::{Mode, OFlags};

use super::job_in_ad;
use crate::{
    model::workload::JobName,
    schedulers::process::{ProcessInfo, read_bounded},
};

/// Returns the slot in a cgroup path, such as `slot1_3`. None for a path that is not HTCondor's.
pub(crate) fn slot(cgroup: &[&str]) -> Option<String> {
    let slot = cgroup
        .iter()
        .filter(|part| part.contains("condor"))
        .find_map(|part| Some(&part[part.rfind("slot")?..]))?;
    Some(slot.split('@').next()?.into())
}

/// Returns the text of a process's job ad. None if it has none that is safe to read.
///
/// The job chooses the path, and the exporter may be root. So only a plain `.job.ad` that the job could read itself
/// is read, and it is opened without waiting, in case it is a pipe.
fn job_ad(process: &ProcessInfo) -> Option<String> {
    let path = process.raw_variable("_CONDOR_JOB_AD")?;
    if !path.ends_with("/.job.ad") || path.contains("..") {
        return None;
    }
    let path = process
        .folder
        .join("root")
        .join(path.trim_start_matches('/'));
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let metadata = file.metadata().ok()?;
    let is_jobs_own = process.uid() == Some(metadata.uid());
    let is_readable_by_all = metadata.mode() & 0o004 != 0;
    if !metadata.is_file() || !(is_jobs_own || is_readable_by_all) {
        return None;
    }
    read_bounded(file).ok()
}

/// Names a process's job after its ad. `owner` is the process's and not the ad's, since the job can write to its ad.
pub(crate) fn job(process: &ProcessInfo, owner: &str) -> Option<JobName> {
    let ad = job_ad(process)?;
    let attribute = |name: &str| {
        let mut pairs = ad.lines().filter_map(|line| line.split_once('='));
        pairs
            .find(|(key, _)| key.trim().eq_ignore_ascii_case(name))
            .map(|(_, value)| value.trim().trim_matches('"').to_string())
    };
    job_in_ad(attribute, owner)
}
