//! Tests of the built binary. Those marked `ignore` need real servers or outside data, and `.ci/run` runs them.

mod attribution;
mod dcgm_exporter;
mod exporter;
mod files;
mod history;
mod recommend;
mod serve;
mod support;
