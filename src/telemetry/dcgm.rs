//! Activity from a running nv-hostengine, for GPUs without GPM. DCGM is never embedded: only one process can profile.

use std::{collections::BTreeMap, ffi::OsString, time::Duration};

use itertools::Itertools;

use super::{
    Partial,
    dcgm_ffi::{self, Connection, Entity},
    worker::Questions,
};
use crate::{
    model::counter::{Activity, Counter},
    prometheus::dcgm::is_blank,
};

/// These five can be read together. Others would make the profiler take turns.
const FIELDS: [(u16, Counter); 5] = [
    (1001, Counter::Engine),
    (1002, Counter::Sm),
    (1003, Counter::Occupancy),
    (1004, Counter::Tensor),
    (1005, Counter::Dram),
];
/// A value that has missed this many updates is frozen.
const STALE_AFTER_UPDATES: u32 = 3;

/// A GPU's UUID, and NVML's id of an instance on it.
pub(crate) type WatchedDevice = (String, Option<u32>);
/// DCGM profiles a group only if its GPUs are alike, so each product has its own.
pub(crate) type ByModel = BTreeMap<String, Vec<WatchedDevice>>;
/// None where there is no libdcgm and nobody asked for one.
pub(crate) type DcgmReadings = Option<Vec<(WatchedDevice, Activity)>>;

pub(crate) struct DcgmSettings {
    pub library: Option<OsString>,
    pub address: Option<String>,
    pub interval: Duration,
}

pub(crate) fn serve(settings: &DcgmSettings, requests: &Questions<ByModel, DcgmReadings>) {
    let load = || match &settings.library {
        Some(path) => dcgm_ffi::load(path),
        None => dcgm_ffi::load("libdcgm.so.4".as_ref())
            .or_else(|_| dcgm_ffi::load("libdcgm.so.3".as_ref())),
    };
    while let Ok(first) = requests.recv() {
        match load() {
            Ok(library) => {
                let mut watches = BTreeMap::new();
                for request in std::iter::once(first).chain(requests) {
                    request.answer(|wanted| read_all(&library, settings, &mut watches, wanted));
                }
            }
            Err(_) if settings.library.is_none() && settings.address.is_none() => {
                first.answer(|_| Partial::default())
            }
            Err(fault) => first.answer(|_| Err(fault).into()),
        }
    }
}

type Watch<'a> = (Connection<'a>, Vec<Entity>);

fn read_all<'a>(
    library: &'a libloading::Library,
    settings: &DcgmSettings,
    watches: &mut BTreeMap<String, Option<Watch<'a>>>,
    wanted: ByModel,
) -> Partial<DcgmReadings> {
    watches.retain(|product, _| wanted.contains_key(product));
    let (mut readings, mut fault) = (Vec::new(), None);
    for (product, devices) in wanted {
        let of_model = read(
            library,
            settings,
            watches.entry(product).or_default(),
            &devices,
        )
        .unwrap_or_else(|fault| Err(fault).into());
        readings.extend(of_model.value.into_iter().flatten());
        fault = fault.or(of_model.fault);
    }
    Partial {
        value: Some(readings),
        fault,
    }
}

/// After an error, or when the GPUs are cut anew, it connects again.
fn read<'a>(
    library: &'a libloading::Library,
    settings: &DcgmSettings,
    watch: &mut Option<Watch<'a>>,
    wanted: &[WatchedDevice],
) -> Result<Partial<DcgmReadings>, String> {
    let open = || Connection::open(library, settings.address.as_deref().unwrap_or("127.0.0.1"));
    let (mut connection, watched) = watch
        .take()
        .map_or_else(|| open().map(|connection| (connection, Vec::new())), Ok)?;
    let known = connection
        .entities()?
        .into_iter()
        .map(|(entity, uuid, id)| (entity, (uuid, id)));
    let (entities, devices): (Vec<_>, Vec<_>) =
        known.filter(|(_, device)| wanted.contains(device)).unzip();
    let (fields, interval) = (
        FIELDS.map(|(id, _)| id),
        settings.interval.max(Duration::from_secs(1)),
    );
    if entities != watched && !entities.is_empty() {
        if !watched.is_empty() {
            drop(connection);
            connection = open()?;
        }
        connection.watch(&entities, &fields, interval)?;
    }
    let oldest =
        chrono::Utc::now().timestamp_micros() - (interval * STALE_AFTER_UPDATES).as_micros() as i64;
    let values = connection.latest(&entities, &fields)?;
    let activity = |entity: &Entity| {
        let mut activity = Activity::default();
        for (field, counter) in FIELDS {
            let value = values.iter().find(|value| {
                value.entity == *entity && value.field == field && value.timestamp >= oldest
            });
            activity[counter] = value
                .and_then(|value| value.double())
                .filter(|value| !is_blank(*value));
        }
        activity
    };
    let readings = devices
        .into_iter()
        .zip(entities.iter().map(activity))
        .filter(|(_, activity)| activity.is_known())
        .collect_vec();
    let fault = if entities.len() < wanted.len() {
        Some("nv-hostengine does not know every instance; restart it after repartitioning")
    } else if readings.len() < entities.len() {
        Some("nv-hostengine gives blank or old values; profiling may be paused")
    } else {
        None
    };
    *watch = Some((connection, entities));
    Ok(Partial {
        value: Some(readings),
        fault: fault.map(String::from),
    })
}
