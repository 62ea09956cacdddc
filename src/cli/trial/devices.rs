//! Finds a device for a trial, and never a busy one.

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

pub(super) struct TrialDevice {
    pub id: DeviceId,
    pub model: String,
    pub uuid: String,
}

impl TrialDevice {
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

    pub fn find<'a>(&self, snapshot: &'a Snapshot) -> Option<(&'a Board, &'a Instance)> {
        instances(&snapshot.boards).find(|(board, instance)| board.device(instance) == self.id)
    }

    /// Keeps other trials off it for as long as the file is held. It is opened to read, so any user can lock it.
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
        let file = File::from(
            open(OFlags::RDONLY)
                .or_else(|_| open(OFlags::CREATE))
                .ok()?,
        );
        file.try_lock().ok().map(|()| file)
    }
}

/// An empty list of processes proves nothing inside a container, so memory must be known to be free too.
fn is_unused(instance: &Instance) -> bool {
    instance.processes.is_empty()
        && instance.memory_used.is_some()
        && !instance.holds_memory()
        && instance.activity[Counter::Engine] < Some(QUIET)
}

/// The devices that nothing uses and no scheduler has given away.
pub(super) fn idle(snapshot: &Snapshot) -> Result<Vec<TrialDevice>> {
    // A failing source may hide a process or a pod.
    if let Some(source) = snapshot
        .sources
        .iter()
        .find(|source| source.fault.is_some() && !source.name.starts_with("dcgm"))
    {
        let fault = source.fault.as_deref().unwrap_or("");
        return Err(Error::Unavailable(format!(
            "cannot tell which instances are idle: {}: {fault}; see `migtune doctor`",
            source.name
        )));
    }
    let free = instances(&snapshot.boards)
        .filter(|(_, instance)| is_unused(instance) && instance.jobs.is_empty());
    Ok(free
        .filter_map(|(board, instance)| TrialDevice::new(board, instance))
        .collect())
}

/// The one device that CUDA_VISIBLE_DEVICES names.
pub(super) fn given(snapshot: &Snapshot, name: &str) -> Result<TrialDevice> {
    let unknown = || {
        Error::Usage(format!(
            "CUDA_VISIBLE_DEVICES={name} is not one device of this node; give its UUID, or unset it"
        ))
    };
    // Where a scheduler hides all other devices, a number means the one that is left.
    let only = instances(&snapshot.boards).count() == 1 && name.parse::<u32>().is_ok();
    let uuids =
        find_device(&mut snapshot.boards.clone(), name).map(|instance| instance.uuids.clone());
    let (board, instance) = instances(&snapshot.boards)
        .find(|(_, instance)| only || Some(&instance.uuids) == uuids.as_ref())
        .ok_or_else(unknown)?;
    if !is_unused(instance) {
        return Err(Error::Unavailable(format!(
            "the device in CUDA_VISIBLE_DEVICES ({name}) is busy"
        )));
    }
    TrialDevice::new(board, instance).ok_or_else(unknown)
}
