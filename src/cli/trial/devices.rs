//! Finds a device for a trial, and never a busy one. This module does not know which profiles are worth trying.

use std::fs::File;

use rustix::fs::{Mode, OFlags};

use crate::{
    error::{Error, Result},
    model::{
        counter::Counter,
        snapshot::{Board, DeviceId, Instance, Snapshot, instances},
    },
    schedulers::device_ids::find_device,
};

/// NVML's utilisation flickers up to this on an idle GPU.
const QUIET: f64 = 0.02;

/// A whole GPU or an instance on which a trial can run.
pub(super) struct TrialDevice {
    pub id: DeviceId,
    pub model: String,
    pub uuid: String,
}

impl TrialDevice {
    /// None unless the instance has exactly one compute instance.
    fn new(board: &Board, instance: &Instance) -> Option<Self> {
        // On one of several compute instances, a job would be slower than its profile says.
        let [uuid] = &instance.uuids[..] else {
            return None;
        };
        Some(Self {
            id: board.device(instance),
            model: board.model.clone(),
            uuid: uuid.clone(),
        })
    }

    /// This device in a later snapshot. None if it has gone.
    pub fn find<'a>(&self, snapshot: &'a Snapshot) -> Option<(&'a Board, &'a Instance)> {
        instances(&snapshot.boards).find(|(board, instance)| board.device(instance) == self.id)
    }

    /// Keeps other trials off the device for as long as the returned file is held. None if another trial holds the
    /// lock, or the file cannot be opened. The file is opened only to read, so that any user can lock it.
    pub fn lock(&self) -> Option<File> {
        let path =
            std::env::temp_dir().join(format!("migtune-{}.lock", self.uuid.replace('/', "-")));
        let open = |flags| {
            rustix::fs::open(
                &path,
                flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
                Mode::from_raw_mode(0o444),
            )
        };
        let opened = open(OFlags::RDONLY).or_else(|_| open(OFlags::CREATE));
        let file = File::from(opened.ok()?);
        file.try_lock().ok()?;
        Some(file)
    }
}

/// Whether nothing runs on the instance. An empty list of processes proves nothing inside a container, so the memory
/// must be known to be free too. Activity need not be known, since many instances have no counters.
fn is_unused(instance: &Instance) -> bool {
    let is_memory_free = instance.memory_used.is_some() && !instance.holds_memory();
    let is_quiet = match instance.activity[Counter::Engine] {
        Some(activity) => activity < QUIET,
        None => true,
    };
    instance.processes.is_empty() && is_memory_free && is_quiet
}

/// The devices that nothing uses and no scheduler has given away. Fails if a source that could hide a process or a pod
/// has a fault, which is any source but DCGM.
pub(super) fn idle(snapshot: &Snapshot) -> Result<Vec<TrialDevice>> {
    for source in &snapshot.sources {
        if let Some(fault) = &source.fault
            && !source.name.starts_with("dcgm")
        {
            return Err(Error::Unavailable(format!(
                "cannot tell which instances are idle: {}: {fault}; see `migtune doctor`",
                source.name
            )));
        }
    }
    let devices = instances(&snapshot.boards)
        .filter(|(_, instance)| is_unused(instance) && instance.jobs.is_empty())
        .filter_map(|(board, instance)| TrialDevice::new(board, instance));
    Ok(devices.collect())
}

/// The instance that a value of CUDA_VISIBLE_DEVICES stands for. None if this node has no such instance.
fn instance_named<'a>(boards: &'a [Board], name: &str) -> Option<(&'a Board, &'a Instance)> {
    // Where a scheduler hides all other devices, a number means the one that is left.
    if instances(boards).count() == 1 && name.parse::<u32>().is_ok() {
        return instances(boards).next();
    }
    let uuids = find_device(&mut boards.to_vec(), name)?.uuids.clone();
    instances(boards).find(|(_, instance)| instance.uuids == uuids)
}

/// The one device that CUDA_VISIBLE_DEVICES names. Fails if there is no such device, or if it is busy.
pub(super) fn given(snapshot: &Snapshot, name: &str) -> Result<TrialDevice> {
    let unknown = || {
        Error::Usage(format!(
            "CUDA_VISIBLE_DEVICES={name} is not one device of this node; give its UUID, or unset it"
        ))
    };
    let (board, instance) = instance_named(&snapshot.boards, name).ok_or_else(unknown)?;
    if !is_unused(instance) {
        return Err(Error::Unavailable(format!(
            "the device in CUDA_VISIBLE_DEVICES ({name}) is busy"
        )));
    }
    TrialDevice::new(board, instance).ok_or_else(unknown)
}
