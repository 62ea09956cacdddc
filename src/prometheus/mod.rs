//! Prometheus's formats and API, and the names of the series that migtune writes and reads.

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
