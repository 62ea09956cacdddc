//! Names an HTCondor job from its job ad.

use std::{fs::File, os::unix::fs::MetadataExt};

use rustix::fs::{Mode, OFlags};

use super::job_in_ad;
use crate::{
    model::workload::JobName,
    schedulers::process::{ProcessInfo, read_bounded},
};

pub(crate) fn slot(cgroup: &[&str]) -> Option<String> {
    let slot = cgroup
        .iter()
        .filter(|part| part.contains("condor"))
        .find_map(|part| Some(&part[part.rfind("slot")?..]))?;
    Some(slot.split('@').next()?.into())
}

/// The job chooses the path, and the exporter may be root. So only a plain `.job.ad` that the job could read itself
/// is opened, and without waiting, in case it is a pipe.
fn job_ad(process: &ProcessInfo) -> Option<String> {
    let path = process
        .raw_variable("_CONDOR_JOB_AD")
        .filter(|path| path.ends_with("/.job.ad") && !path.contains(".."))?;
    let path = process
        .folder
        .join("root")
        .join(path.trim_start_matches('/'));
    let file = File::from(
        rustix::fs::open(
            path,
            OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        )
        .ok()?,
    );
    let facts = file.metadata().ok()?;
    let readable = Some(facts.uid()) == process.uid() || facts.mode() & 0o004 != 0;
    (facts.is_file() && readable).then(|| read_bounded(file).ok())?
}

/// The owner is the process's, not the ad's: the job can write to its ad.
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
