//! Turns a snapshot into migtune's own series. It must not know how the snapshot was read, or how the page is served.

use std::collections::BTreeMap;

use crate::{
    hardware::Catalog,
    model::{
        Kind, Sharing,
        counter::{Counter, CounterSource},
        snapshot::{Board, DeviceId, Instance, JobOnInstance, Snapshot, SourceStatus},
    },
    prometheus::{
        names,
        page::{Labels, MetricSamples, labels},
    },
};

fn flag(set: bool) -> f64 {
    if set { 1.0 } else { 0.0 }
}

fn seconds(millis: Option<i64>) -> Option<f64> {
    millis.map(|millis| millis as f64 / 1000.0)
}

fn device_labels(device: &DeviceId) -> Labels {
    let instance = device
        .instance
        .map_or_else(|| "none".into(), |id| id.to_string());
    let index = device.gpu_index.to_string();
    labels(
        &[],
        &[
            ("gpu_uuid", &device.gpu_uuid),
            ("gpu_index", &index),
            ("gpu_instance", &instance),
            ("profile", &device.profile),
        ],
    )
}

pub(crate) fn source_metrics(sources: &[SourceStatus]) -> MetricSamples {
    let mut page = MetricSamples::default();
    for source in sources {
        let named = labels(&[], &[("source", source.name)]);
        page.add(names::SOURCE_UP, &named, flag(source.fault.is_none()));
        page.add(names::SOURCE_DURATION, &named, source.duration_s);
        page.add(names::SOURCE_SUCCESS, &named, seconds(source.last_success));
    }
    page
}

pub(crate) fn node_metrics(snapshot: &Snapshot, catalog: &Catalog) -> MetricSamples {
    let mut page = MetricSamples::default();
    for board in &snapshot.boards {
        add_board(&mut page, &snapshot.node, board);
        for instance in &board.instances {
            let device = device_labels(&board.device(instance));
            let info = instance_info_labels(&device, &snapshot.node, board, instance);
            page.add(names::INSTANCE_INFO, &info, 1.0);
            page.add(names::SHARE, &device, share(board, instance, catalog));
            add_instance_readings(&mut page, &device, instance);
        }
    }
    add_whether_up(&mut page, snapshot);
    for (device, job) in &snapshot.ended {
        add_job(&mut page, &device_labels(device), job);
    }
    add_node_counts(&mut page, snapshot);
    page
}

fn add_board(page: &mut MetricSamples, node: &str, board: &Board) {
    let index = board.index.to_string();
    let gpu = labels(&[], &[("gpu_uuid", &board.uuid), ("gpu_index", &index)]);
    let facts = [
        ("node", node),
        ("gpu_model", &board.model),
        ("product", &board.product),
        ("driver", &board.driver),
        ("pci_bus_id", &board.pci_bus_id),
    ];
    page.add(names::GPU_INFO, &labels(&gpu, &facts), 1.0);
    page.add(names::MIG_ENABLED, &gpu, flag(board.mig_enabled));
    page.add(names::INSTANCES, &gpu, board.instances.len() as f64);
    for (reading, family) in names::BOARD {
        page.add(family, &gpu, board.readings.get(&reading).copied());
    }
    for (reason, is_throttled) in &board.throttles {
        let with_reason = labels(&gpu, &[("reason", reason)]);
        page.add(names::THROTTLED, &with_reason, flag(*is_throttled));
    }
}

/// An unknown placement or source gets no label.
fn instance_info_labels(device: &Labels, node: &str, board: &Board, instance: &Instance) -> Labels {
    let start = instance.placement_start.map(|start| start.to_string());
    let source = instance.activity_source.map(CounterSource::name);
    let facts = [
        ("node", node),
        ("gpu_model", &board.model),
        ("placement_start", start.as_deref().unwrap_or("")),
        ("activity_source", source.unwrap_or("")),
    ];
    labels(device, &facts)
}

/// Returns the part of its GPU that an instance takes, or None for a profile that the catalog lacks.
fn share(board: &Board, instance: &Instance, catalog: &Catalog) -> Option<f64> {
    if instance.id.is_none() {
        return Some(1.0);
    }
    let gpu = catalog.get(&board.model)?;
    let profile = gpu.resolve_profile(&instance.profile).ok()?;
    Some(profile.share)
}

fn add_instance_readings(page: &mut MetricSamples, device: &Labels, instance: &Instance) {
    page.add(names::SMS, device, instance.sm_count.map(f64::from));
    page.add(names::MEMORY_USED, device, instance.memory_used);
    page.add(names::MEMORY_TOTAL, device, instance.memory_total);
    for counter in Counter::ALL {
        page.add(names::activity(counter), device, instance.activity[counter]);
    }
    if instance.activity_source.is_some() {
        page.add(names::DOUBTFUL, device, flag(instance.doubtful));
    }
    page.add(names::JOBS, device, instance.jobs.len() as f64);
    for job in &instance.jobs {
        add_job(page, device, job);
    }
}

fn add_job(page: &mut MetricSamples, device: &Labels, job: &JobOnInstance) {
    let name = &job.name;
    let of_job = labels(
        device,
        &[("workload", &name.workload), ("job_id", &name.id)],
    );
    let state = if job.ended_at.is_some() {
        "ended"
    } else {
        "running"
    };
    let facts = [
        ("scheduler", name.scheduler.as_str()),
        ("owner", &name.owner),
        ("sharing", job.sharing.map_or("none", Sharing::name)),
        ("named_by", name.named_by.name()),
        ("kind", name.role.kind.map_or("unknown", Kind::name)),
        ("state", state),
    ];
    page.add(names::JOB_INFO, &labels(&of_job, &facts), 1.0);
    page.add(names::JOB_START, &of_job, seconds(job.started_at));
    page.add(names::JOB_END, &of_job, seconds(job.ended_at));
    page.add(names::JOB_PEAK, &of_job, job.peak_memory);
    page.add(names::JOB_TARGET, &of_job, job.target_s);
    page.add(names::JOB_OBSERVED, &of_job, job.observed_s);
    for (counter, family) in names::JOB_BUSY {
        page.add(family, &of_job, job.busy_s[counter]);
    }
}

/// This metric names a GPU by its index alone, since a lost GPU does not tell its UUID.
fn add_whether_up(page: &mut MetricSamples, snapshot: &Snapshot) {
    let read = snapshot.boards.iter().map(|board| (board.index, true));
    let lost = snapshot.lost_gpus.iter().map(|index| (*index, false));
    // dcgm-exporter may show a GPU that NVML has lost. Then the later entry stays, which says that it is down.
    let by_index: BTreeMap<_, _> = read.chain(lost).collect();
    for (index, is_up) in by_index {
        let index = index.to_string();
        let gpu = labels(&[], &[("node", &snapshot.node), ("gpu_index", &index)]);
        page.add(names::GPU_UP, &gpu, flag(is_up));
    }
}

fn add_node_counts(page: &mut MetricSamples, snapshot: &Snapshot) {
    let node = labels(&[], &[("node", &snapshot.node)]);
    let unattributed = snapshot
        .boards
        .iter()
        .flat_map(|board| &board.instances)
        .filter(|instance| instance.holds_memory() && instance.jobs.is_empty())
        .count();
    page.add(names::UNATTRIBUTED, &node, unattributed as f64);
    page.add(
        names::UNMATCHED,
        &node,
        snapshot.unmatched_devices.len() as f64,
    );
    page.add(names::OVER_RANGE, &node, snapshot.over_range as f64);
}
