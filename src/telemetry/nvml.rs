//! Keeps NVML open for as long as it is needed, and answers each cycle's question. It must not know of jobs: NVML shows
//! only processes.

use std::{ffi::OsString, sync::mpsc::RecvTimeoutError};

use nvml_wrapper::Nvml;

use super::{
    PartialRead,
    gpm::Gpm,
    memory_watch::{self, MemoryWatch},
    nvml_cycle,
    nvml_faults::NvmlFaults,
    nvml_raw,
    worker::{WorkerQuestion, WorkerQuestions},
    xid::{XidListeners, XidTotals},
};
pub(crate) use super::{nvml_cycle::NvmlGpus, nvml_faults::DENIED};
use crate::error::causes;

const USUAL_LIBRARY: &str = "libnvidia-ml.so.1";

/// How NVML is loaded, and what it is asked for.
pub(crate) struct NvmlSettings {
    /// None for the usual library.
    pub library: Option<OsString>,
    /// Whether to read activity from GPM, where a GPU has it.
    pub gpm: bool,
    /// Whether NVML stays open even while all devices are idle, which it takes to hear of XID errors.
    pub keep_open: bool,
}

/// Answers questions until there are no more.
///
/// An open NVML keeps an Ampere GPU from being reset into or out of MIG mode, and the driver from being unloaded. So
/// NVML is closed after each cycle, unless a device is at work.
pub(crate) fn serve(settings: &NvmlSettings, questions: &WorkerQuestions<(), NvmlGpus>) {
    let path = settings
        .library
        .as_deref()
        .unwrap_or(USUAL_LIBRARY.as_ref());
    let mut library = None;
    let mut xid_totals = XidTotals::new();
    while let Ok(first) = questions.recv() {
        if library.is_none() {
            library = nvml_raw::keep_loaded(path);
        }
        match Nvml::builder().lib_path(path).init() {
            Ok(nvml) => answer_while_open(&nvml, settings, first, questions, &mut xid_totals),
            Err(error) => {
                // After a driver's upgrade, only its new library starts.
                library = None;
                let fault = format!("cannot start NVML: {}", causes(&error));
                first.answer(|()| PartialRead::failed(fault));
            }
        }
    }
}

/// Answers `first`, and the questions after it until NVML should be closed.
fn answer_while_open(
    nvml: &Nvml,
    settings: &NvmlSettings,
    first: WorkerQuestion<(), NvmlGpus>,
    questions: &WorkerQuestions<(), NvmlGpus>,
    xid_totals: &mut XidTotals,
) {
    let mut gpm = settings.gpm.then(Gpm::default);
    let mut watch = MemoryWatch::default();
    let xids = if settings.keep_open {
        XidListeners::start(nvml)
    } else {
        XidListeners::default()
    };
    let mut next = Some(first);
    while let Some(question) = next {
        let mut faults = NvmlFaults::default();
        let mut gpus = nvml_cycle::read_gpus(nvml, gpm.as_mut(), &mut faults);
        for board in &mut gpus.boards {
            xids.read(xid_totals, board);
        }
        watch.report(&mut gpus.boards);
        watch = MemoryWatch::start(nvml, &gpus.boards);
        question.answer(|()| PartialRead {
            value: gpus,
            fault: faults.message(),
        });
        let is_needed = settings.keep_open || !watch.is_empty();
        if faults.needs_restart() || !is_needed {
            return;
        }
        next = watch_until_asked(&mut watch, questions);
    }
}

/// Reads the watched memory until the next question, and returns that. None if there will be no more questions.
fn watch_until_asked(
    watch: &mut MemoryWatch,
    questions: &WorkerQuestions<(), NvmlGpus>,
) -> Option<WorkerQuestion<(), NvmlGpus>> {
    loop {
        match questions.recv_timeout(memory_watch::PERIOD) {
            Ok(question) => return Some(question),
            Err(RecvTimeoutError::Timeout) => watch.read(),
            Err(RecvTimeoutError::Disconnected) => return None,
        }
    }
}
