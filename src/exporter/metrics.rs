//! A snapshot as migtune's own series.

use std::collections::BTreeMap;

use crate::{
    hardware::Catalog,
    model::{
        Kind,
        counter::{Counter, CounterSource},
        snapshot::{DeviceId, Instance, Job, Snapshot, SourceStatus},
    },
    prometheus::{
        names,
        page::{Labels, Metrics, labels},
    },
};

fn flag(set: bool) -> f64 {
    u8::from(set).into()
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

pub(crate) fn source_metrics(sources: &[SourceStatus]) -> Metrics {
    let mut page = Metrics::default();
    for source in sources {
        let named = labels(&[], &[("source", source.name)]);
        page.add(names::SOURCE_UP, &named, flag(source.fault.is_none()));
        page.add(names::SOURCE_DURATION, &named, source.duration_s);
        page.add(names::SOURCE_SUCCESS, &named, seconds(source.last_success));
    }
    page
}

/// By index alone, since a lost GPU does not tell its UUID.
fn add_whether_up(page: &mut Metrics, snapshot: &Snapshot) {
    let read = snapshot.boards.iter().map(|board| (board.index, true));
    let lost = snapshot.lost_gpus.iter().map(|index| (*index, false));
    for (index, is_up) in read.chain(lost).collect::<BTreeMap<_, _>>() {
        page.add(
            names::GPU_UP,
            &labels(
                &[],
                &[("node", &snapshot.node), ("gpu_index", &index.to_string())],
            ),
            flag(is_up),
        );
    }
}

pub(crate) fn node_metrics(snapshot: &Snapshot, catalog: &Catalog) -> Metrics {
    let mut page = Metrics::default();
    for board in &snapshot.boards {
        let named = labels(
            &[],
            &[
                ("gpu_uuid", &board.uuid),
                ("gpu_index", &board.index.to_string()),
            ],
        );
        let place = [
            ("node", snapshot.node.as_str()),
            ("gpu_model", &board.model),
        ];
        page.add(
            names::GPU_INFO,
            &labels(
                &labels(&named, &place),
                &[
                    ("product", &board.product),
                    ("driver", &board.driver),
                    ("pci_bus_id", &board.pci_bus_id),
                ],
            ),
            1.0,
        );
        page.add(names::MIG_ENABLED, &named, flag(board.mig_enabled));
        page.add(names::INSTANCES, &named, board.instances.len() as f64);
        for (reading, family) in names::BOARD {
            page.add(family, &named, board.readings.get(&reading).copied());
        }
        for (reason, throttled) in &board.throttles {
            page.add(
                names::THROTTLED,
                &labels(&named, &[("reason", reason)]),
                flag(*throttled),
            );
        }
        for instance in &board.instances {
            let named = device_labels(&board.device(instance));
            let start = instance
                .placement_start
                .map(|start| start.to_string())
                .unwrap_or_default();
            let facts = [
                ("placement_start", start.as_str()),
                (
                    "activity_source",
                    instance.activity_source.map_or("", CounterSource::name),
                ),
            ];
            page.add(
                names::INSTANCE_INFO,
                &labels(&labels(&named, &place), &facts),
                1.0,
            );
            let share = || {
                Some(
                    catalog
                        .get(&board.model)?
                        .resolve_profile(&instance.profile)
                        .ok()?
                        .share,
                )
            };
            page.add(
                names::SHARE,
                &named,
                if instance.id.is_none() {
                    Some(1.0)
                } else {
                    share()
                },
            );
            add_instance(&mut page, &named, instance);
        }
    }
    add_whether_up(&mut page, snapshot);
    for (device, job) in &snapshot.ended {
        add_job(&mut page, &device_labels(device), job);
    }
    let node = labels(&[], &[("node", &snapshot.node)]);
    let instances = snapshot.boards.iter().flat_map(|board| &board.instances);
    page.add(
        names::UNATTRIBUTED,
        &node,
        instances
            .filter(|i| i.holds_memory() && i.jobs.is_empty())
            .count() as f64,
    );
    page.add(
        names::UNMATCHED,
        &node,
        snapshot.unmatched_devices.len() as f64,
    );
    page.add(names::OVER_RANGE, &node, snapshot.over_range as f64);
    page
}

fn add_instance(page: &mut Metrics, named: &Labels, instance: &Instance) {
    page.add(names::SMS, named, instance.sm_count.map(f64::from));
    page.add(names::MEMORY_USED, named, instance.memory_used);
    page.add(names::MEMORY_TOTAL, named, instance.memory_total);
    for counter in Counter::ALL {
        page.add(names::activity(counter), named, instance.activity[counter]);
    }
    page.add(
        names::DOUBTFUL,
        named,
        instance.activity_source.map(|_| flag(instance.doubtful)),
    );
    page.add(names::JOBS, named, instance.jobs.len() as f64);
    instance
        .jobs
        .iter()
        .for_each(|job| add_job(page, named, job));
}

fn add_job(page: &mut Metrics, device: &Labels, job: &Job) {
    let named = labels(
        device,
        &[("workload", &job.name.workload), ("job_id", &job.name.id)],
    );
    let facts = [
        ("scheduler", job.name.scheduler.as_str()),
        ("owner", &job.name.owner),
        (
            "sharing",
            job.sharing.map_or("none", |sharing| sharing.name()),
        ),
        ("named_by", job.name.named_by.name()),
        ("kind", job.name.role.kind.map_or("unknown", Kind::name)),
        (
            "state",
            if job.ended_at.is_some() {
                "ended"
            } else {
                "running"
            },
        ),
    ];
    page.add(names::JOB_INFO, &labels(&named, &facts), 1.0);
    page.add(names::JOB_START, &named, seconds(job.started_at));
    page.add(names::JOB_END, &named, seconds(job.ended_at));
    page.add(names::JOB_PEAK, &named, job.peak_memory);
    page.add(names::JOB_TARGET, &named, job.target_s);
    page.add(names::JOB_OBSERVED, &named, job.observed_s);
    for (counter, family) in names::JOB_BUSY {
        page.add(family, &named, job.busy_s[counter]);
    }
}
