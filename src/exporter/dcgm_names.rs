//! Turns a snapshot into the DCGM_FI_ series that NVIDIA's Grafana dashboard reads. It must not know of jobs.

use crate::{
    model::{
        counter::Counter,
        snapshot::{BoardReading, Instance, MIB, Snapshot},
    },
    prometheus::page::{Labels, MetricFamily, MetricSamples, labels},
};

const TEMPERATURE: MetricFamily =
    MetricFamily::gauge("DCGM_FI_DEV_GPU_TEMP", "GPU temperature in degrees Celsius");
const POWER: MetricFamily = MetricFamily::gauge(
    "DCGM_FI_DEV_POWER_USAGE",
    "Power in watts, once for each board",
);
const SM_CLOCK: MetricFamily = MetricFamily::gauge("DCGM_FI_DEV_SM_CLOCK", "SM clock in MHz");
const UTILIZATION: MetricFamily = MetricFamily::gauge(
    "DCGM_FI_DEV_GPU_UTIL",
    "Engine activity of the instance, in percent",
);
const MEMORY: MetricFamily = MetricFamily::gauge("DCGM_FI_DEV_FB_USED", "Memory in use, in MiB");
const TENSOR: MetricFamily = MetricFamily::gauge(
    "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE",
    "Tensor core activity, from 0 to 1",
);

pub(crate) fn dcgm_metrics(snapshot: &Snapshot) -> MetricSamples {
    let mut page = MetricSamples::default();
    for board in &snapshot.boards {
        let index = board.index.to_string();
        let board_labels = labels(
            &[],
            &[
                ("gpu", &index),
                ("UUID", &board.uuid),
                ("modelName", &board.product),
                ("Hostname", &snapshot.node),
            ],
        );
        let reading = |reading| board.readings.get(&reading).copied();
        page.add(
            TEMPERATURE,
            &board_labels,
            reading(BoardReading::Temperature),
        );
        page.add(POWER, &board_labels, reading(BoardReading::Power));
        page.add(
            SM_CLOCK,
            &board_labels,
            reading(BoardReading::SmClock).map(|hertz| hertz / 1e6),
        );
        for instance in &board.instances {
            add_instance(&mut page, &board_labels, instance);
        }
    }
    page
}

fn add_instance(page: &mut MetricSamples, board_labels: &Labels, instance: &Instance) {
    let device = match instance.id {
        Some(id) => labels(
            board_labels,
            &[
                ("GPU_I_PROFILE", &instance.profile),
                ("GPU_I_ID", &id.to_string()),
            ],
        ),
        None => board_labels.clone(),
    };
    let engine_percent = instance.activity[Counter::Engine].map(|part| part * 100.0);
    page.add(UTILIZATION, &device, engine_percent);
    page.add(
        MEMORY,
        &device,
        instance.memory_used.map(|bytes| bytes / MIB),
    );
    page.add(TENSOR, &device, instance.activity[Counter::Tensor]);
}
