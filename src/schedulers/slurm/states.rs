//! The states of Slurm's nodes and jobs that migtune understands, from Slurm 21.08 to 26.05.
//!
//! Each state is matched whole, and a word that is not listed takes the cautious path. It does not know which command
//! printed the state.

use crate::model::Outcome;

/// A node with only these words starts jobs now, or after a short while. One that sleeps is woken for a job.
const TAKES_JOBS: [&str; 21] = [
    "IDLE",
    "MIXED",
    "ALLOCATED",
    "COMPLETING",
    "PLANNED",
    "BLOCKED",
    "CLOUD",
    "POWERED_DOWN",
    "POWER_DOWN",
    "POWERING_DOWN",
    "POWER_UP",
    "POWERING_UP",
    "POWER",
    "REBOOT_REQUESTED",
    "REBOOT_CANCELED",
    "RESUME",
    "UNDRAIN",
    "DYNAMIC",
    "DYNAMIC_FUTURE",
    "DYNAMIC_NORM",
    "PERFCTRS",
];
/// Older releases put these after a state, for power saving, a pending reboot or a plan. `*` and `$` are not among
/// them: those mean that the node does not respond, or is under maintenance.
const HARMLESS_MARKS: [char; 6] = ['~', '#', '%', '!', '@', '-'];

/// The endings that are the cluster's doing.
const DISRUPTIONS: [&str; 8] = [
    "NODE_FAIL",
    "BOOT_FAIL",
    "PREEMPTED",
    "REQUEUED",
    "REQUEUE_FED",
    "REQUEUE_HOLD",
    "RESIZING",
    "REVOKED",
];

/// A job that is pending for one of these reasons would not start on a whole GPU either.
const NOT_ABOUT_ITS_GPU: [&str; 24] = [
    "JobHeldUser",
    "JobHeldAdmin",
    "JobHoldMaxRequeue",
    "launch failed requeued held",
    "user env retrieval failed requeued held",
    "Dependency",
    "DependencyNeverSatisfied",
    "BeginTime",
    "JobArrayTaskLimit",
    "DeadLine",
    "InvalidAccount",
    "Licenses",
    "Reservation",
    "ReservationDeleted",
    "ReservationInvalid",
    "AssocGrpCpuLimit",
    "AssocGrpJobsLimit",
    "AssocMaxJobsLimit",
    "MaxJobsPerAccount",
    "QOSGrpCpuLimit",
    "QOSGrpJobsLimit",
    "QOSMaxCpuPerUserLimit",
    "QOSMaxJobsPerUserLimit",
    "Cleaning",
];

/// A job that is pending for one of these reasons starts once a device is free. Slurm may add nodes' names after a comma.
const WAITS_ITS_TURN: [&str; 5] = [
    "None",
    "Priority",
    "Resources",
    "ReqNodeNotAvail",
    "Nodes required for job are DOWN",
];

/// `state` is a base state and its flags, such as `IDLE+CLOUD+POWERED_DOWN`.
pub(crate) fn node_takes_jobs(state: &str) -> bool {
    let mut words: Vec<_> = state
        .split(['+', ','])
        .filter(|word| !word.is_empty())
        .collect();
    if words.contains(&"POWERING_UP") {
        // Slurm calls every node NOT_RESPONDING until it has booted.
        words.retain(|word| *word != "NOT_RESPONDING");
    }
    let takes_jobs = |word: &&str| {
        let plain = word.trim_end_matches(HARMLESS_MARKS).to_uppercase();
        TAKES_JOBS.contains(&plain.as_str())
    };
    !words.is_empty() && words.iter().all(takes_jobs)
}

/// Any state that is not listed is a failure. That includes OUT_OF_MEMORY, which is about the host's memory and says
/// nothing of the GPU's.
pub(super) fn outcome(state: &str) -> Outcome {
    match state.to_ascii_uppercase().as_str() {
        "COMPLETED" => Outcome::Ok,
        "TIMEOUT" | "DEADLINE" => Outcome::Timeout,
        "RUNNING" | "SUSPENDED" | "COMPLETING" => Outcome::Running,
        _ => Outcome::Failed,
    }
}

pub(super) fn is_disruption(state: &str) -> bool {
    DISRUPTIONS
        .iter()
        .any(|known| known.eq_ignore_ascii_case(state))
}

/// sacct adds who cancelled the job, as in `CANCELLED by 1001`.
pub(super) fn is_cancel(state: &str) -> bool {
    let first_word = state.split(' ').next().unwrap_or(state);
    first_word.eq_ignore_ascii_case("CANCELLED")
}

/// False for a reason that is not known, so that no job is moved whose wait migtune does not understand.
pub(crate) fn waits_its_turn(reason: &str) -> bool {
    let before_comma = reason.split(',').next().unwrap_or(reason);
    WAITS_ITS_TURN.contains(&before_comma)
}

/// True for a reason that is not known, so that no job that is stuck on a slice is overlooked.
pub(crate) fn may_wait_for_its_gpu(reason: &str) -> bool {
    !NOT_ABOUT_ITS_GPU.contains(&reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_takes_jobs_only_if_every_word_of_its_state_allows_it() {
        for state in [
            "IDLE+CLOUD+POWERED_DOWN",
            "MIXED+POWERING_DOWN",
            "idle,",
            "IDLE+DYNAMIC_FUTURE",
            "IDLE~",
            "IDLE+NOT_RESPONDING+POWERING_UP",
        ] {
            assert!(node_takes_jobs(state), "{state}");
        }
        for state in [
            "DOWN+POWERED_DOWN",
            "IDLE+DRAIN",
            "IDLE*",
            "IDLE+NOT_RESPONDING",
            "FUTURE",
            "IDLE+EXTERNAL",
            "IDLE+SOMETHING_NEW",
            "",
        ] {
            assert!(!node_takes_jobs(state), "{state}");
        }
    }

    #[test]
    fn an_ending_that_is_not_listed_is_the_jobs_own_failure() {
        assert!(is_disruption("REQUEUED") && !is_disruption("REQUEUED_BY_ITSELF"));
        assert_eq!(
            ["COMPLETED_BADLY", "CANCELLED by 1001"].map(outcome),
            [Outcome::Failed; 2]
        );
        assert_eq!(outcome("Completed"), Outcome::Ok);
    }
}
