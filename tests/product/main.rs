//! Tests of the built binary. Those marked `ignore` need real servers or outside data, and `.ci/run` runs them.

mod attribution;
mod crashes;
mod dcgm_exporter;
mod deployment;
mod exporter;
mod files;
mod fleet;
mod history;
mod htcondor;
mod library;
mod manual;
mod monitoring;
mod plan;
mod plan_history;
mod prometheus;
mod recommend;
mod recording;
mod report;
mod schedulers;
mod security;
mod serve;
mod services;
mod slurm;
mod support;
mod trial;
