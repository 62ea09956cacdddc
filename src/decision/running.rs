//! Finds what a running job is wasting now. A job gets one finding at most, so that its owner gets one alert.
//! It knows nothing of the job's workload, or of the history.

use crate::model::{
    live::{LiveDevice, LiveHold, LiveJob},
    period::HOUR,
    run::CONTEXT_MIB,
};

/// A device is wasted after so long without work.
const IDLE_S: f64 = HOUR;
/// A job is underutilized after so long with only light work.
const LIGHT_S: f64 = 2.0 * HOUR;
/// A job that holds less of a GPU than this has little to give back.
const LEAST_GPUS: f64 = 0.5;
/// A job with this much of its memory in use may need its device for the memory alone.
const FULL_MEMORY: f64 = 0.7;
/// A job's name can reach an exporter late, and a node's health check works a GPU for some minutes.
const WITHOUT_JOB_S: f64 = 1800.0;

/// The ways in which a running job wastes its devices.
#[derive(Debug, Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum WasteNow {
    /// The job has put neither work nor data on any of its devices.
    Untouched,
    /// All its devices have stopped working.
    Idle,
    /// Some of its devices are idle, while another works.
    UnusedGpus,
    Underutilized,
}

/// One job's waste, and how many of its devices that is about.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct RunningWaste {
    pub kind: WasteNow,
    pub devices: usize,
}

/// Returns None for a job that wastes nothing, as far as its readings show. The job was given `granted` devices, and
/// any that no exporter shows may be working.
pub(crate) fn waste_of(job: &LiveJob, granted: usize) -> Option<RunningWaste> {
    let held = job.devices(granted);
    let idle = job.holds.iter().filter(|hold| is_idle(hold)).count();
    let (kind, devices) = if idle == held && job.holds.iter().all(is_untouched) {
        (WasteNow::Untouched, held)
    } else if idle == held {
        (WasteNow::Idle, held)
    } else if idle > 0 && has_a_working_device(job) {
        (WasteNow::UnusedGpus, idle)
    } else if job.holds.len() == held && is_underutilized(job) {
        (WasteNow::Underutilized, held)
    } else {
        return None;
    };
    Some(RunningWaste { kind, devices })
}

/// False while the device has no reading that can be believed.
fn is_idle(hold: &LiveHold) -> bool {
    hold.now.busy.is_some() && hold.idle_s >= IDLE_S
}

/// Whether some device is known to have worked well after another stopped. Nodes are scraped at different moments, so
/// of devices that stopped together, the first passes the hour a little before the last.
fn has_a_working_device(job: &LiveJob) -> bool {
    const SAME_MOMENT_S: f64 = 600.0;
    let longest_s = job.holds.iter().map(|hold| hold.idle_s).fold(0.0, f64::max);
    job.holds
        .iter()
        .any(|hold| hold.now.busy.is_some() && longest_s - hold.idle_s > SAME_MOMENT_S)
}

/// False if the device's memory is unknown.
fn is_untouched(hold: &LiveHold) -> bool {
    hold.is_unused && hold.peak_mib.is_some_and(|mib| mib <= CONTEXT_MIB)
}

/// False if the job's share of a GPU, or any device's activity or memory, is unknown.
fn is_underutilized(job: &LiveJob) -> bool {
    let is_light = |hold: &LiveHold| {
        hold.now.busy.is_some()
            && hold.light_s >= LIGHT_S
            && hold.now.memory_part.is_some_and(|part| part < FULL_MEMORY)
    };
    job.gpus().is_some_and(|gpus| gpus >= LEAST_GPUS) && job.holds.iter().all(is_light)
}

/// Whether a device has worked without a job for long enough to tell an operator.
pub(crate) fn works_without_job(device: &LiveDevice) -> bool {
    device
        .work_without_job_s
        .is_some_and(|seconds| seconds >= WITHOUT_JOB_S)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::live::LatestReadings;

    /// A whole GPU that has worked, and has been idle and light for so many minutes.
    fn gpu(idle_min: f64, light_min: f64, memory_part: f64) -> LiveHold {
        LiveHold {
            gpus: Some(1.0),
            now: LatestReadings {
                busy: Some(0.0),
                memory_part: Some(memory_part),
            },
            idle_s: 60.0 * idle_min,
            light_s: 60.0 * light_min,
            peak_mib: Some(80_000.0 * memory_part),
            ..LiveHold::default()
        }
    }

    fn job_on(holds: &[LiveHold]) -> LiveJob {
        LiveJob {
            scheduler: String::new(),
            id: String::new(),
            cluster: None,
            nodes: None,
            holds: holds.into(),
        }
    }

    fn waste(holds: &[LiveHold]) -> Option<(WasteNow, usize)> {
        waste_of(&job_on(holds), 1).map(|waste| (waste.kind, waste.devices))
    }

    #[test]
    fn full_memory_excuses_a_light_job_but_not_an_idle_one() {
        assert_eq!(
            waste(&[gpu(0.0, 130.0, 0.1)]),
            Some((WasteNow::Underutilized, 1))
        );
        assert_eq!(waste(&[gpu(0.0, 130.0, 0.9)]), None);
        assert_eq!(waste(&[gpu(70.0, 130.0, 0.9)]), Some((WasteNow::Idle, 1)));
    }

    #[test]
    fn a_job_that_loaded_a_model_has_touched_its_gpu() {
        let never_worked = |memory_part| LiveHold {
            is_unused: true,
            ..gpu(70.0, 70.0, memory_part)
        };
        assert_eq!(waste(&[never_worked(0.0)]), Some((WasteNow::Untouched, 1)));
        assert_eq!(waste(&[never_worked(0.9)]), Some((WasteNow::Idle, 1)));
    }

    #[test]
    fn gpus_that_stopped_together_are_not_unused_beside_a_working_one() {
        assert_eq!(waste(&[gpu(61.0, 61.0, 0.5), gpu(59.0, 59.0, 0.5)]), None);
        assert_eq!(
            waste(&[
                gpu(61.0, 61.0, 0.5),
                gpu(0.0, 0.0, 0.5),
                gpu(61.0, 61.0, 0.5)
            ]),
            Some((WasteNow::UnusedGpus, 2))
        );
    }

    #[test]
    fn a_device_whose_readings_have_stopped_is_not_idle() {
        let mut unread = gpu(500.0, 500.0, 0.1);
        unread.now.busy = None;
        assert_eq!(waste(&[unread]), None);
    }

    #[test]
    fn a_job_is_not_idle_by_only_some_of_its_devices() {
        let job = job_on(&[gpu(500.0, 500.0, 0.1)]);
        assert_eq!(waste_of(&job, 2), None);
    }

    #[test]
    fn a_small_slice_is_never_underutilized() {
        let slice = LiveHold {
            gpus: Some(1.0 / 7.0),
            ..gpu(0.0, 500.0, 0.1)
        };
        assert_eq!(waste(&[slice]), None);
    }
}
