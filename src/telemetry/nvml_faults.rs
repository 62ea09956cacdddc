//! Collects what went wrong in one cycle of NVML's calls, and words it. It must not know which calls a cycle makes.

use std::collections::BTreeSet;

use itertools::Itertools;
use nvml_wrapper::error::NvmlError;

pub(crate) const DENIED: &str = "permission denied";

/// One call that failed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NvmlFault {
    /// The GPU's index. None for a fault of no one GPU, which is listed first.
    gpu: Option<u32>,
    text: String,
}

/// The faults of one cycle.
#[derive(Default)]
pub(super) struct NvmlFaults {
    all: BTreeSet<NvmlFault>,
    /// The GPU that is being read, which the next faults are put down to.
    current_gpu: Option<u32>,
    needs_restart: bool,
}

impl NvmlFaults {
    /// Puts the faults from now on down to this GPU.
    pub fn turn_to_gpu(&mut self, index: u32) {
        self.current_gpu = Some(index);
    }

    /// Returns a call's value, or notes its fault under the name `what`. What a GPU does not have is no fault.
    pub fn check<T>(&mut self, what: &str, result: Result<T, NvmlError>) -> Option<T> {
        let cause = match result {
            Ok(value) => return Some(value),
            Err(NvmlError::NotSupported) => return None,
            Err(NvmlError::NoPermission) => DENIED.into(),
            Err(NvmlError::FailedToLoadSymbol(_)) => "the driver is too old for this call".into(),
            Err(error) => {
                self.needs_restart = true;
                error.to_string()
            }
        };
        self.all.insert(NvmlFault {
            gpu: self.current_gpu,
            text: format!("{what}: {cause}"),
        });
        None
    }

    /// Adds a remark that is about no one GPU.
    pub fn add_hint(&mut self, text: &str) {
        self.all.insert(NvmlFault {
            gpu: None,
            text: text.into(),
        });
    }

    /// Whether a call named `what` failed for any cause but a lack of permission.
    pub fn is_broken(&self, what: &str) -> bool {
        self.all
            .iter()
            .any(|fault| fault.text.starts_with(what) && !fault.text.ends_with(DENIED))
    }

    pub fn has_any_on_gpu(&self, index: u32) -> bool {
        self.all.iter().any(|fault| fault.gpu == Some(index))
    }

    /// Whether NVML must be started again to recover.
    pub fn needs_restart(&self) -> bool {
        self.needs_restart
    }

    /// Returns each fault once, with the GPUs that have it, or None if nothing went wrong.
    pub fn message(&self) -> Option<String> {
        if self.all.is_empty() {
            return None;
        }
        let texts = self.all.iter().map(|fault| &fault.text).unique();
        Some(texts.map(|text| self.with_its_gpus(text)).join("; "))
    }

    fn with_its_gpus(&self, text: &str) -> String {
        let gpus = self
            .all
            .iter()
            .filter(|fault| fault.text == text)
            .filter_map(|fault| fault.gpu)
            .join(",");
        if gpus.is_empty() {
            text.into()
        } else {
            format!("GPU {gpus}: {text}")
        }
    }
}
