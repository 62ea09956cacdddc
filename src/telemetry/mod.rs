//! Reads devices, one source to a file. All `unsafe` code is here.

pub(crate) mod dcgm;
pub(crate) mod dcgm_exporter;
mod dcgm_ffi;
mod gpm;
mod memory_watch;
pub(crate) mod nvml;
mod nvml_health;
mod nvml_raw;
pub(crate) mod worker;
mod xid;

/// What a source could read, and what went wrong with the rest.
#[derive(Debug, Default)]
pub(crate) struct Partial<T> {
    pub value: T,
    pub fault: Option<String>,
}

impl<T: Default> From<Result<T, String>> for Partial<T> {
    fn from(result: Result<T, String>) -> Self {
        match result {
            Ok(value) => Self { value, fault: None },
            Err(fault) => Self {
                value: T::default(),
                fault: Some(fault),
            },
        }
    }
}
