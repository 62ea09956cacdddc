//! The choice of moves, on made-up queues. Every job takes an hour on a whole GPU, and up to 75 minutes on a slice.

use foldhash::{HashMap, HashSet};

use super::{
    choice::{Destination, MoveChooser, PendingJob},
    forecast::{GpuNode, HeldGpu, JobSize, QueueForecast},
    module::AllowedMove,
    queue::QueuedJob,
    request::{GpuRequest, MoveRecord},
};
use crate::model::policy::RunLength;

const NOW: i64 = 1_000_000;
const MINUTE: f64 = 60.0;
const CANNOT_START: &str = "CannotStart { may_pass: false }";
const MARK: &str = "migtune=apply_A100-80GB_1g.10gb";

/// A node whose GPUs come free in so many minutes. One that is free now has 0.
fn node(partition: &str, gres_type: &str, minutes: &[f64]) -> (GpuNode, Vec<HeldGpu>) {
    let busy = minutes.iter().filter(|minutes| **minutes > 0.0);
    let holds: Vec<_> = busy
        .map(|minutes| HeldGpu {
            gres_type: gres_type.into(),
            free_in_s: minutes * MINUTE,
        })
        .collect();
    let node = GpuNode {
        name: partition.into(),
        partitions: vec![partition.into()],
        gpus: [(gres_type.into(), minutes.len())].into(),
        gpus_in_use: [(gres_type.into(), holds.len())].into(),
        free_cpus: 8.0,
        ..GpuNode::default()
    };
    (node, holds)
}

fn array(tasks: &str) -> PendingJob {
    let request = GpuRequest {
        tres: [("tres_per_node", "gres/gpu:a100:1".into())].into(),
        partitions: "gpu".into(),
        ..GpuRequest::default()
    };
    let to_slice = AllowedMove {
        field: "tres_per_node".into(),
        tres: "gres/gpu:1g:1".into(),
        partition: Some("mig".into()),
        qos: None,
        features: None,
        mark: MARK.into(),
        record: String::new(),
        is_only_at_submission: false,
        length: RunLength {
            expected_s: 65.0 * MINUTE,
            bound_s: 75.0 * MINUTE,
        },
    };
    PendingJob {
        job: QueuedJob {
            array_id: 7,
            tasks: Some(tasks.into()),
            reason: "Resources".into(),
            eligible_at: Some(0),
            request,
            ..QueuedJob::default()
        },
        size: JobSize {
            gpus: 1,
            cpus_per_gpu: 4.0,
            memory_mib_per_gpu: 0.0,
        },
        time_limit_s: None,
        record: None,
        has_running_neighbours: false,
        first_length: Some(RunLength {
            expected_s: 60.0 * MINUTE,
            bound_s: 60.0 * MINUTE,
        }),
        allowed: vec![to_slice],
    }
}

/// One task that was sent to a slice so many seconds ago.
fn sent(seconds_ago: i64) -> PendingJob {
    let mut pending = array("1");
    let sent_at = NOW - seconds_ago;
    pending.job.admin_comment = format!(
        "{MARK} migtune-was=TresPernode=gres/gpu:a100:1;Partition=gpu migtune-sent={sent_at}:1g:mig"
    );
    pending.job.request = pending.job.request.after(&pending.allowed[0]);
    pending.record = MoveRecord::of(&pending.job.admin_comment, &pending.job.request);
    pending
}

/// The moves, where the whole GPUs and the slices come free in so many minutes.
fn moves(whole: &[f64], slices: &[f64], queue: &[PendingJob]) -> Vec<String> {
    let (nodes, holds): (Vec<_>, Vec<_>) = [node("gpu", "a100", whole), node("mig", "1g", slices)]
        .into_iter()
        .unzip();
    let holds = nodes
        .iter()
        .map(|node| node.name.clone())
        .zip(holds)
        .collect();
    let chooser = MoveChooser {
        forecast: QueueForecast::new(nodes, holds),
        array_places: HashMap::default(),
        interval_s: 4.0 * MINUTE,
        unsettled_types: HashSet::default(),
        now: NOW,
    };
    let planned = chooser.choose(queue).into_iter();
    planned
        .map(|planned| match planned.destination {
            Destination::Slice { .. } => planned.id,
            Destination::SliceAgain(_) => "SliceAgain".into(),
            Destination::FirstRequest(why) => format!("{why:?}"),
        })
        .collect()
}

#[test]
fn a_task_goes_only_to_a_slice_that_is_free_before_the_next_renewal() {
    assert_eq!(
        moves(&[50.0], &[0.0, 3.0, 5.0], &[array("1-9")]),
        ["7_1", "7_2"]
    );
}

#[test]
fn a_task_stays_if_it_would_end_later_on_the_slice() {
    assert!(moves(&[10.0, 10.0], &[0.0], &[array("1-2")]).is_empty());
    assert_eq!(moves(&[10.0, 10.0], &[0.0], &[array("1-3")]), ["7_3"]);
}

#[test]
fn a_free_slice_is_of_no_use_without_cpus_beside_it() {
    assert_eq!(moves(&[50.0], &[0.0; 7], &[array("1-9")]), ["7_1", "7_2"]);
}

#[test]
fn a_task_that_waits_for_something_else_is_not_moved() {
    let mut limited = array("1-9");
    limited.job.reason = "QOSMaxGRESPerUser".into();
    assert!(moves(&[50.0], &[0.0], &[limited]).is_empty());
}

#[test]
fn a_first_request_comes_back_only_if_it_starts_sooner_after_the_jobs_ahead() {
    assert_eq!(moves(&[10.0], &[30.0], &[sent(10)]), ["StartsSooner"]);
    assert!(moves(&[40.0], &[30.0], &[sent(10)]).is_empty());
    let mut ahead = array("5");
    ahead.allowed.clear();
    assert!(moves(&[10.0], &[30.0], &[ahead, sent(10)]).is_empty());
}

#[test]
fn a_job_that_something_unknown_keeps_off_its_slice_comes_back_for_good() {
    assert!(moves(&[50.0], &[0.0], &[sent(10)]).is_empty());
    assert_eq!(moves(&[50.0], &[0.0], &[sent(600)]), [CANNOT_START]);
    let mut refused = sent(10);
    refused.job.reason = "BadConstraints".into();
    assert_eq!(moves(&[50.0], &[30.0], &[refused]), [CANNOT_START]);
}

#[test]
fn an_owners_later_request_is_not_overwritten() {
    let PendingJob {
        mut job, record, ..
    } = sent(10);
    let record = record.unwrap();
    assert!(!record.is_overruled_by(&job.request));
    let mut elsewhere = record.first_request.clone();
    elsewhere.partitions = "long".into();
    assert!(record.is_overruled_by(&elsewhere));
    job.request
        .tres
        .insert("tres_per_node", "gres/gpu:a100:2".into());
    assert!(record.is_overruled_by(&job.request));
}

#[test]
fn a_job_that_cannot_start_with_its_first_request_returns_to_its_slice_and_stays() {
    let mut capped = array("1");
    capped.job.admin_comment = "migtune-gave-back".into();
    capped.job.reason = "AssocGrpGRES".into();
    assert_eq!(moves(&[0.0], &[30.0], &[capped]), ["SliceAgain"]);
    let mut returned = sent(10);
    returned.job.admin_comment += " migtune-needs-slice";
    assert!(moves(&[0.0], &[30.0], &[returned]).is_empty());
}

#[test]
fn an_untyped_request_is_not_given_back_where_it_could_land_on_any_slice() {
    let mut untyped = sent(10);
    let first_request = &mut untyped.record.as_mut().unwrap().first_request;
    first_request
        .tres
        .insert("tres_per_node", "gres/gpu:1".into());
    first_request.partitions = "gpu,mig".into();
    assert!(moves(&[10.0], &[30.0], &[untyped]).is_empty());
}

#[test]
fn every_job_is_given_back_however_many_there_are() {
    let no_longer_allowed = |_| PendingJob {
        allowed: Vec::new(),
        ..sent(10)
    };
    let queue: Vec<_> = (0..1050).map(no_longer_allowed).collect();
    assert_eq!(moves(&[10.0], &[30.0], &queue), ["NoLongerAllowed"; 1050]);
}
