//! Activity from a running nv-hostengine, for GPUs without GPM. It must not know the layouts of libdcgm's structs.
//!
//! DCGM is never embedded, since only one process can profile.

use std::{collections::BTreeMap, ffi::OsString, time::Duration};

use libloading::Library;

use super::{
    PartialRead,
    dcgm_ffi::{self, DcgmConnection, DcgmEntity, FieldValue},
    worker::WorkerQuestions,
};
use crate::{
    model::counter::{Activity, Counter},
    prometheus::dcgm::is_blank,
};

/// DCGM's ids of the five counters that can be read together. Any other would make the profiler take turns.
const FIELDS: [(u16, Counter); 5] = [
    (1001, Counter::Engine),
    (1002, Counter::Sm),
    (1003, Counter::Occupancy),
    (1004, Counter::Tensor),
    (1005, Counter::Dram),
];
/// A value that has missed this many updates is frozen.
const STALE_AFTER_UPDATES: u32 = 3;

/// A device whose activity DCGM is asked for.
#[derive(PartialEq)]
pub(crate) struct WatchedDevice {
    pub gpu_uuid: String,
    /// NVML's id of the instance. None for a whole GPU.
    pub instance: Option<u32>,
}

/// One device's activity.
pub(crate) struct DcgmReading {
    pub device: WatchedDevice,
    pub activity: Activity,
}

/// The devices to read. DCGM profiles a group only if its GPUs are alike, so each product has its own.
pub(crate) type DevicesByProduct = BTreeMap<String, Vec<WatchedDevice>>;
/// None, with no fault, where there is no libdcgm and nobody asked for one.
pub(crate) type DcgmReadings = Option<Vec<DcgmReading>>;

/// Where DCGM is, and how often it should update its values.
pub(crate) struct DcgmSettings {
    /// None for the usual libraries.
    pub library: Option<OsString>,
    /// None for the nv-hostengine on this host.
    pub address: Option<String>,
    pub interval: Duration,
}

impl DcgmSettings {
    fn load_library(&self) -> Result<Library, String> {
        match &self.library {
            Some(path) => dcgm_ffi::load(path),
            None => dcgm_ffi::load("libdcgm.so.4".as_ref())
                .or_else(|_| dcgm_ffi::load("libdcgm.so.3".as_ref())),
        }
    }

    /// Whether the operator has named a library or an address, and so expects DCGM to be there.
    fn was_asked_for(&self) -> bool {
        self.library.is_some() || self.address.is_some()
    }

    fn update_interval(&self) -> Duration {
        self.interval.max(Duration::from_secs(1))
    }
}

/// Answers questions until there are no more. Until libdcgm has been loaded, each question tries again.
pub(crate) fn serve(
    settings: &DcgmSettings,
    questions: &WorkerQuestions<DevicesByProduct, DcgmReadings>,
) {
    while let Ok(first) = questions.recv() {
        match settings.load_library() {
            Ok(library) => {
                let mut reader = DcgmReader {
                    library: &library,
                    settings,
                    groups: BTreeMap::new(),
                };
                for question in std::iter::once(first).chain(questions) {
                    question.answer(|wanted| reader.read_all(wanted));
                }
            }
            Err(fault) if settings.was_asked_for() => first.answer(|_| PartialRead::failed(fault)),
            Err(_) => first.answer(|_| PartialRead::default()),
        }
    }
}

/// A connection to nv-hostengine, and the devices of one product that are watched through it.
struct WatchedGroup<'a> {
    connection: DcgmConnection<'a>,
    entities: Vec<DcgmEntity>,
}

/// A loaded libdcgm, and what it watches.
struct DcgmReader<'a> {
    library: &'a Library,
    settings: &'a DcgmSettings,
    /// By product. A group is dropped after an error, so that the next read connects again.
    groups: BTreeMap<String, WatchedGroup<'a>>,
}

impl<'a> DcgmReader<'a> {
    /// Returns the readings of all products, and the first of their faults.
    fn read_all(&mut self, wanted: DevicesByProduct) -> PartialRead<DcgmReadings> {
        self.groups
            .retain(|product, _| wanted.contains_key(product));
        let mut readings = Vec::new();
        let mut fault = None;
        for (product, devices) in wanted {
            let read = self
                .read_product(product, &devices)
                .unwrap_or_else(PartialRead::failed);
            readings.extend(read.value);
            fault = fault.or(read.fault);
        }
        PartialRead {
            value: Some(readings),
            fault,
        }
    }

    fn read_product(
        &mut self,
        product: String,
        wanted: &[WatchedDevice],
    ) -> Result<PartialRead<Vec<DcgmReading>>, String> {
        let group = match self.groups.remove(&product) {
            Some(group) => group,
            None => self.connect()?,
        };
        let mut entities = Vec::new();
        let mut devices = Vec::new();
        for known in group.connection.devices()? {
            let device = WatchedDevice {
                gpu_uuid: known.gpu_uuid,
                instance: known.nvml_instance_id,
            };
            if wanted.contains(&device) {
                entities.push(known.entity);
                devices.push(device);
            }
        }
        let group = self.watching(group, entities)?;

        let stale_after = self.settings.update_interval() * STALE_AFTER_UPDATES;
        let oldest = chrono::Utc::now().timestamp_micros() - stale_after.as_micros() as i64;
        let values = group.connection.latest(&group.entities, &field_ids())?;
        let mut readings = Vec::new();
        for (device, entity) in devices.into_iter().zip(&group.entities) {
            let activity = activity_of(*entity, &values, oldest);
            if activity.is_known() {
                readings.push(DcgmReading { device, activity });
            }
        }

        let fault = if group.entities.len() < wanted.len() {
            Some("nv-hostengine does not know every instance; restart it after repartitioning")
        } else if readings.len() < group.entities.len() {
            Some("nv-hostengine gives blank or old values; profiling may be paused")
        } else {
            None
        };
        self.groups.insert(product, group);
        Ok(PartialRead {
            value: readings,
            fault: fault.map(String::from),
        })
    }

    fn connect(&self) -> Result<WatchedGroup<'a>, String> {
        let address = self.settings.address.as_deref().unwrap_or("127.0.0.1");
        Ok(WatchedGroup {
            connection: DcgmConnection::open(self.library, address)?,
            entities: Vec::new(),
        })
    }

    /// Returns a group that watches `entities`. If the GPUs were cut anew, that has a new connection, since closing the
    /// old one is what ends its watch.
    fn watching(
        &self,
        mut group: WatchedGroup<'a>,
        entities: Vec<DcgmEntity>,
    ) -> Result<WatchedGroup<'a>, String> {
        if entities != group.entities && !entities.is_empty() {
            if !group.entities.is_empty() {
                drop(group);
                group = self.connect()?;
            }
            let interval = self.settings.update_interval();
            group.connection.watch(&entities, &field_ids(), interval)?;
        }
        group.entities = entities;
        Ok(group)
    }
}

fn field_ids() -> [u16; FIELDS.len()] {
    FIELDS.map(|(id, _)| id)
}

/// Returns one device's activity. A counter is unknown if its value is blank, or from before the microsecond `oldest`.
fn activity_of(entity: DcgmEntity, values: &[FieldValue], oldest: i64) -> Activity {
    let mut activity = Activity::default();
    for (field, counter) in FIELDS {
        let value = values.iter().find(|value| {
            value.entity == entity && value.field == field && value.timestamp >= oldest
        });
        activity[counter] = value
            .and_then(FieldValue::double)
            .filter(|value| !is_blank(*value));
    }
    activity
}
