//! Adds what DCGM or dcgm-exporter read to the GPUs that NVML showed, and names them by the catalog. It must not know
//! how any source is read.

use crate::{
    hardware::{Catalog, ModelClues, ProfileName, UNKNOWN},
    model::{
        counter::{Activity, Counter, CounterSource},
        doubt,
        snapshot::{self, Board, Instance, MIB},
    },
    telemetry::dcgm::{DcgmReading, DevicesByProduct, WatchedDevice},
};

/// Whether DCGM could tell more of an instance than NVML has.
fn lacks_activity(instance: &Instance) -> bool {
    instance.activity_source != Some(CounterSource::Gpm)
}

/// Replaces an instance's activity, but keeps NVML's engine and decoder where the new source has none.
fn take_activity(instance: &mut Instance, mut activity: Activity, source: CounterSource) {
    instance.doubtful |= doubt::profiler_is_dead(
        activity[Counter::Engine],
        instance.activity[Counter::Engine],
    );
    for counter in [Counter::Engine, Counter::Decoder] {
        activity[counter] = activity[counter].or(instance.activity[counter]);
    }
    instance.activity = activity;
    instance.activity_source = Some(source);
}

/// Returns the devices whose activity DCGM should be asked for.
pub(super) fn wanted_from_dcgm(boards: &[Board]) -> DevicesByProduct {
    let mut wanted = DevicesByProduct::new();
    for (board, instance) in snapshot::instances(boards) {
        if lacks_activity(instance) {
            let device = WatchedDevice {
                gpu_uuid: board.uuid.clone(),
                instance: instance.id,
            };
            wanted
                .entry(board.product.clone())
                .or_default()
                .push(device);
        }
    }
    wanted
}

pub(super) fn add_dcgm_reading(boards: &mut [Board], reading: &DcgmReading) {
    let device = &reading.device;
    for board in boards {
        for instance in &mut board.instances {
            if board.uuid == device.gpu_uuid && instance.id == device.instance {
                take_activity(instance, reading.activity, CounterSource::Dcgm);
            }
        }
    }
}

/// Refuses a scrape that shows none of the `local` GPUs, if any are known. A Kubernetes Service answers with any node's
/// page, unless it is told otherwise.
pub(super) fn of_this_node(scraped: Vec<Board>, local: &[Board]) -> Result<Vec<Board>, String> {
    let is_local = |other: &Board| local.iter().any(|board| board.uuid == other.uuid);
    if local.is_empty() || scraped.iter().any(is_local) {
        return Ok(scraped);
    }
    Err("it shows another node's GPUs; behind a Service, set internalTrafficPolicy to Local".into())
}

/// Fills what NVML left open from a scrape of dcgm-exporter. A GPU that NVML did not show is taken whole.
pub(super) fn add_scraped(boards: &mut Vec<Board>, scraped: Vec<Board>) {
    for scraped_board in scraped {
        match boards
            .iter_mut()
            .find(|board| board.uuid == scraped_board.uuid)
        {
            Some(board) => {
                for instance in scraped_board.instances {
                    add_scraped_instance(board, instance);
                }
            }
            None => boards.push(scraped_board),
        }
    }
}

/// An instance that NVML does not show is passed over.
fn add_scraped_instance(board: &mut Board, scraped: Instance) {
    let mut instances = board.instances.iter_mut();
    let Some(instance) = instances.find(|local| is_same_instance(local, &scraped)) else {
        return;
    };
    if lacks_activity(instance) && scraped.activity.is_known() {
        take_activity(instance, scraped.activity, CounterSource::DcgmExporter);
    }
    instance.memory_used = instance.memory_used.or(scraped.memory_used);
    instance.memory_total = instance.memory_total.or(scraped.memory_total);
    instance.jobs = scraped.jobs;
}

/// After a GPU is cut anew, dcgm-exporter's page can still show an old instance under an id that was used again. So the
/// sizes must match too, where the page gives one.
fn is_same_instance(local: &Instance, scraped: &Instance) -> bool {
    let slices =
        |instance: &Instance| ProfileName::parse(&instance.profile).map(|name| name.slices);
    local.id == scraped.id && (scraped.profile == UNKNOWN || slices(local) == slices(scraped))
}

/// Gives a board the catalog's name for its model, and the catalog's names for the profiles that NVML did not read.
pub(super) fn name_by_catalog(board: &mut Board, catalog: &Catalog) {
    board.model = model_name(board, catalog);
    let Some(gpu) = catalog.get(&board.model) else {
        return;
    };
    for instance in &mut board.instances {
        // Only NVML gives a slice's UUIDs, and its name for a profile beats any table.
        if instance.uuids.is_empty()
            && let Ok(profile) = gpu.resolve_profile(&instance.profile)
        {
            instance.profile = profile.name.to_string();
        }
    }
}

/// A model that the catalog lacks keeps the name of its product.
fn model_name(board: &Board, catalog: &Catalog) -> String {
    let first = board.instances.first();
    let whole_gpu = first.filter(|instance| instance.id.is_none());
    let clues = ModelClues {
        pci_id: board.pci_id,
        memory_mib: whole_gpu.and_then(|gpu| Some(gpu.memory_total? / MIB)),
        model: None,
    };
    // An instance's profile can tell apart the models that share a product's name.
    if let Some(instance) = first
        && let Ok(resolved) = catalog.resolve(&board.product, &instance.profile, clues)
    {
        return resolved.model.to_string();
    }
    match catalog.model(&board.product, clues) {
        Ok(model) => model.to_string(),
        Err(_) => board.product.clone(),
    }
}
