//! Reads devices, one source to a file. All `unsafe` code is here. It must not know how sources are joined, or what is
//! published of them.

pub(crate) mod dcgm;
pub(crate) mod dcgm_exporter;
mod dcgm_ffi;
mod gpm;
mod memory_watch;
pub(crate) mod nvml;
mod nvml_cycle;
mod nvml_faults;
mod nvml_health;
mod nvml_raw;
pub(crate) mod worker;
mod xid;

/// What a source could read, and what went wrong with the rest.
#[derive(Debug, Default)]
pub(crate) struct PartialRead<T> {
    pub value: T,
    pub fault: Option<String>,
}

impl<T: Default> PartialRead<T> {
    /// Returns a read of which nothing succeeded.
    pub fn failed(fault: String) -> Self {
        Self {
            value: T::default(),
            fault: Some(fault),
        }
    }
}

impl<T: Default> From<Result<T, String>> for PartialRead<T> {
    fn from(result: Result<T, String>) -> Self {
        match result {
            Ok(value) => Self { value, fault: None },
            Err(fault) => Self::failed(fault),
        }
    }
}
