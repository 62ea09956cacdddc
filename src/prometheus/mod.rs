//! Prometheus's formats and API, and the names of the series that migtune writes and reads.
//!
//! It must not know of schedulers or of runs: what a series says of a job is for `schedulers` and `recorder` to read.

pub(crate) mod client;
pub(crate) mod dcgm;
pub(crate) mod exposition;
pub(crate) mod http;
pub(crate) mod llm;
pub(crate) mod names;
pub(crate) mod others;
pub(crate) mod page;
mod reply;
mod series;

pub(crate) use series::Series;
