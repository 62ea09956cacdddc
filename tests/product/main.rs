//! Tests of the built binary. Those marked `ignore` need real servers or outside data, and `.ci/run` runs them.

mod attribution;
mod crashes;
mod dcgm_exporter;
mod exporter;
mod files;
mod history;
mod plan;
mod prometheus;
mod recommend;
mod recording;
mod schedulers;
mod serve;
mod services;
mod support;
mod trial;
