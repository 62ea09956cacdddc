//! The DCGM_FI_ series that NVIDIA's Grafana dashboard reads.

use crate::{
    model::{
        counter::Counter,
        snapshot::{BoardReading, MIB, Snapshot},
    },
    prometheus::page::{Family, Metrics, labels},
};

const TEMPERATURE: Family =
    Family::gauge("DCGM_FI_DEV_GPU_TEMP", "GPU temperature in degrees Celsius");
const POWER: Family = Family::gauge(
    "DCGM_FI_DEV_POWER_USAGE",
    "Power in watts, once for each board",
);
const SM_CLOCK: Family = Family::gauge("DCGM_FI_DEV_SM_CLOCK", "SM clock in MHz");
const UTILIZATION: Family = Family::gauge(
    "DCGM_FI_DEV_GPU_UTIL",
    "Engine activity of the instance, in percent",
);
const MEMORY: Family = Family::gauge("DCGM_FI_DEV_FB_USED", "Memory in use, in MiB");
const TENSOR: Family = Family::gauge(
    "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE",
    "Tensor core activity, from 0 to 1",
);

pub(crate) fn dcgm_metrics(snapshot: &Snapshot) -> Metrics {
    let mut page = Metrics::default();
    for board in &snapshot.boards {
        let index = board.index.to_string();
        let named = labels(
            &[],
            &[
                ("gpu", &index),
                ("UUID", &board.uuid),
                ("modelName", &board.product),
                ("Hostname", &snapshot.node),
            ],
        );
        let reading = |reading| board.readings.get(&reading).copied();
        page.add(TEMPERATURE, &named, reading(BoardReading::Temperature));
        page.add(POWER, &named, reading(BoardReading::Power));
        page.add(
            SM_CLOCK,
            &named,
            reading(BoardReading::SmClock).map(|hertz| hertz / 1e6),
        );
        for instance in &board.instances {
            let named = match instance.id {
                Some(id) => labels(
                    &named,
                    &[
                        ("GPU_I_PROFILE", &instance.profile),
                        ("GPU_I_ID", &id.to_string()),
                    ],
                ),
                None => named.clone(),
            };
            page.add(
                UTILIZATION,
                &named,
                instance.activity[Counter::Engine].map(|part| part * 100.0),
            );
            page.add(
                MEMORY,
                &named,
                instance.memory_used.map(|bytes| bytes / MIB),
            );
            page.add(TENSOR, &named, instance.activity[Counter::Tensor]);
        }
    }
    page
}
