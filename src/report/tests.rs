//! What is said of each Action, on made-up runs. Whole texts are compared, and never parts of sentences.

use itertools::Itertools;
use strum::VariantNames;

use super::{
    action::{gain, named_candidate, next_trial, sharing_to_show, title},
    how::how,
    lead::ReportLead,
    note::{NotePart, to_owners},
    policy::message_to_submitter,
    reasons, requests,
    words::{Audience, show_factor},
};
use crate::{
    advisor::{Advisor, Query},
    decision::testing::*,
    history::{combined, group, input},
    model::{Reason, action::ActionKind},
    schedulers::site::read,
    usage::DecidedWorkload,
};

/// Whole GPUs with a limit of three days, and slices with one of 24 hours.
const SLURM_SITE: &str = "\
NodeName=whole Gres=gpu:a100:2 AvailableFeatures=a100-40gb CPUTot=64 State=IDLE Partitions=gpu
NodeName=cut Gres=gpu:nvidia_a100_1g.5gb:7 AvailableFeatures=a100-40gb CPUTot=64 State=IDLE Partitions=mig
PartitionName=gpu Default=YES MaxTime=3-00:00:00 State=UP TotalNodes=1
PartitionName=mig Default=NO MaxTime=1-00:00:00 State=UP TotalNodes=1
";

const UNUSED: Job = Job {
    busy: 0.0,
    memory_mib: Some(4),
    hours: 2.0,
    ..LIGHT
};
const LEFT_OPEN: Job = Job {
    kind: "session",
    hours: 50.0,
    idle_hours: Some(49.0),
    ..LIGHT
};
const FILLED: Job = Job {
    memory_mib: Some(30_700),
    ..LIGHT
};
const BUSY: Job = Job {
    busy: 0.95,
    ..LIGHT
};

fn one(runs: &[String], layouts: &str) -> DecidedWorkload {
    decided_workloads(runs, layouts)
        .into_iter()
        .exactly_one()
        .ok()
        .unwrap()
}

/// Three daily batch jobs on a whole GPU of [`SLURM_SITE`].
fn on_slurm(hours: f64, time_limit_h: f64, busy: f64, outcome: &str) -> DecidedWorkload {
    on_listed_site(SLURM_SITE, hours, time_limit_h, busy, outcome)
}

fn on_listed_site(
    listing: &str,
    hours: f64,
    time_limit_h: f64,
    busy: f64,
    outcome: &str,
) -> DecidedWorkload {
    let advisor = Advisor::default();
    let context = advisor.context(Some("A100-40GB"));
    let mut table = String::from(
        "workload,scheduler,partition,profile,outcome,started_at,duration_s,time_limit_s,sm_active,memory_used_mib\n",
    );
    for day in 0..3 {
        let start = 1_772_236_800 + day * 2 * 86_400;
        table += &format!(
            "u/fit,slurm,gpu,full,{outcome},{start},{},{},{busy},900\n",
            hours * 3600.0,
            time_limit_h * 3600.0
        );
    }
    let runs = combined(vec![
        input::read("test", table.as_bytes(), context).unwrap(),
    ]);
    let site = crate::schedulers::site::from_listing(
        read::text(listing, 0, context).unwrap(),
        Default::default(),
    );
    let analysis = advisor
        .analyse(group(&runs), &site, &Query::default(), None)
        .unwrap();
    analysis.decided_workloads[0].clone()
}

fn codes(decided: &DecidedWorkload) -> Vec<&'static str> {
    reasons::all(decided).iter().map(Reason::code).collect()
}

/// For each reason, the profiles that its message names.
fn sizes_by_reason(decided: &DecidedWorkload) -> Vec<Vec<&str>> {
    let names = || {
        decided
            .sized
            .gpu
            .ids()
            .map(|profile| decided.sized.gpu[profile].name.as_str())
    };
    let sizes_in = |message: &str| names().filter(|name| message.contains(name)).collect();
    reasons::shown(decided)
        .iter()
        .map(|reason| sizes_in(&reason.message))
        .collect()
}

fn lines(decided: &DecidedWorkload) -> Vec<String> {
    let for_slurm = requests::to_paste(decided, false)
        .into_iter()
        .filter(|request| request.tool == "slurm");
    for_slurm.map(|request| request.text).collect()
}

/// What the note asks of the owner, after its greeting and its summary.
fn note_items(decided: DecidedWorkload) -> Vec<NotePart> {
    let all = [decided];
    let mut note = to_owners(&all, None, |_| true).pop().unwrap().parts;
    note.split_off(2)
}

#[test]
fn the_manual_has_a_heading_for_each_code_and_no_other() {
    let manual = include_str!("../../docs/reasons.md");
    let headings = manual
        .lines()
        .filter_map(|line| line.strip_prefix("### "))
        .sorted();
    let codes = Reason::VARIANTS.iter().copied().sorted().dedup();
    assert_eq!(headings.collect_vec(), codes.collect_vec());
}

#[test]
fn a_move_to_a_larger_slice_than_needed_is_about_that_slice() {
    let decided = one(&[LIGHT.on(1..=3)], "full, 3g.20gb");
    assert_eq!(title(&decided), "move to 3g.20gb");
    assert_eq!(named_candidate(&decided).unwrap().profile, "3g.20gb");
    assert_eq!(next_trial(&decided), Some("3g.20gb"));
    assert_eq!(
        codes(&decided),
        ["meets-target", "not-cut-yet", "from-counters"]
    );
    assert_eq!(
        sizes_by_reason(&decided),
        [vec!["3g.20gb"], vec!["1g.5gb"], vec![]]
    );
    assert_eq!(lines(&decided), ["#SBATCH --gres=gpu:3g.20gb:1"]);
}

#[test]
fn an_action_that_gives_all_gpus_up_names_no_size_and_has_no_line() {
    for (job, kind) in [
        (UNUSED, ActionKind::DropGpu),
        (LEFT_OPEN, ActionKind::Release),
    ] {
        for layouts in ["", "full", "full, 1g.5gb"] {
            let decided = one(&[job.on([1])], layouts);
            assert_eq!(decided.action.kind, kind);
            assert!(named_candidate(&decided).is_none());
            assert_eq!(next_trial(&decided), None);
            assert!(!codes(&decided).is_empty());
            assert_eq!(sizes_by_reason(&decided).concat(), [""; 0]);
            assert_eq!(requests::to_paste(&decided, true).len(), 0);
        }
    }
}

#[test]
fn there_is_no_line_unless_a_request_can_change_today() {
    for (job, layouts, expected) in [
        (BUSY, "full, 1g.5gb", "keep"),
        (LIGHT, "full", "move-after-recut to 1g.5gb"),
        (FILLED, "full, 4g.20gb", "measure for 4g.20gb"),
    ] {
        let decided = one(&[job.on(1..=3)], layouts);
        assert_eq!(title(&decided), expected);
        assert_eq!(requests::to_paste(&decided, true).len(), 0);
    }
}

#[test]
fn a_short_job_with_a_long_time_limit_is_told_to_lower_it() {
    let decided = on_slurm(7.0, 48.0, 0.005, "ok");
    assert_eq!(
        decided.action.why,
        Some(Reason::AsksTooMuchTime {
            asked_s: 172_800.0,
            most_s: 86_400.0
        })
    );
    assert_eq!(title(&decided), "move to 1g.5gb (blocked)");
    let expected = "A 1g.5gb in the partition mig would do, but the job has lately asked for 2d, which is over \
                    the partition's time limit of 24h. Lower its --time to 24:00:00 or less.";
    assert_eq!(how(&decided, Audience::Operator).unwrap(), expected);
    assert_eq!(how(&decided, Audience::Owner).unwrap(), expected);
    assert_eq!(
        on_slurm(7.0, 24.0, 0.005, "ok").action.kind,
        ActionKind::Move
    );
}

#[test]
fn a_slice_that_the_site_has_comes_before_a_recut() {
    let only_larger = SLURM_SITE.replace("1g.5gb:7", "3g.20gb:2");
    let decided = on_listed_site(&only_larger, 7.0, 48.0, 0.005, "ok");
    assert_eq!(title(&decided), "move to 3g.20gb (blocked)");
    assert!(matches!(
        decided.action.why,
        Some(Reason::AsksTooMuchTime { .. })
    ));

    let drained = only_larger.replace(
        "State=IDLE Partitions=mig",
        "State=IDLE+DRAIN Partitions=mig",
    );
    let decided = on_listed_site(&drained, 7.0, 12.0, 0.005, "ok");
    assert_eq!(title(&decided), "move to 3g.20gb (blocked)");
    assert!(matches!(
        decided.action.why,
        Some(Reason::AllOutOfService { .. })
    ));
}

#[test]
fn a_time_limit_is_not_to_be_raised_past_the_partitions() {
    assert_eq!(
        how(&on_slurm(72.0, 72.0, 0.95, "timeout"), Audience::Owner).unwrap(),
        "Every run hit its time limit, so its length is not known. \
         Its partition allows no more than 3d, so checkpoint it and split it into several jobs."
    );
}

#[test]
fn a_job_that_needs_its_long_time_limit_is_not_told_to_lower_it() {
    let decided = on_slurm(30.0, 48.0, 0.005, "ok");
    assert!(matches!(
        decided.action.why,
        Some(Reason::RunTooLongForPartition {
            most_s: 86_400.0,
            ..
        })
    ));
    assert_eq!(how(&decided, Audience::Owner), None);

    // Its length is not what it is sized by, yet 30 hours are still more than 24.
    let session = on_slurm(30.0, 48.0, 0.005, "running");
    assert!(matches!(
        session.action.why,
        Some(Reason::RunTooLongForPartition {
            most_s: 86_400.0,
            ..
        })
    ));
}

#[test]
fn a_workload_that_fits_nowhere_is_told_what_to_do() {
    let timed_out = on_slurm(8.0, 8.0, 0.95, "timeout");
    assert_eq!(title(&timed_out), "keep (no fit)");
    assert_eq!(
        how(&timed_out, Audience::Owner).unwrap(),
        "Every run hit its time limit, so its length is not known. Raise its time limit (--time)."
    );

    let out_of_memory = one(
        &[Job {
            outcome: "oom",
            ..BUSY
        }
        .on(1..=2)],
        "",
    );
    assert_eq!(title(&out_of_memory), "keep (no fit)");
    assert_eq!(
        how(&out_of_memory, Audience::Owner).unwrap(),
        "It ran out of memory on full. Make it use less memory, such as by a smaller batch, or run it on a GPU model with more."
    );
}

#[test]
fn an_owner_is_told_only_the_fix_that_is_theirs() {
    let decided = one(&[FILLED.on(1..=3)], "");
    let for_owner = "It may fit on 4g.20gb, but it filled its device with 30700 MiB, which it may not \
                     need. If it uses JAX, run it once with XLA_PYTHON_CLIENT_PREALLOCATE=false.";
    assert_eq!(how(&decided, Audience::Owner).unwrap(), for_owner);
    assert_eq!(
        how(&decided, Audience::Operator).unwrap(),
        format!("{for_owner} If it does need that much, give its `memory` in the targets file.")
    );
}

#[test]
fn a_note_leaves_out_what_only_an_operator_can_do() {
    let nothing = [NotePart::Text("We have no change to suggest.".into())];
    let awaits_recut = one(&[LIGHT.on(1..=3)], "full");
    assert_eq!(awaits_recut.action.kind, ActionKind::MoveAfterRecut);
    assert_eq!(note_items(awaits_recut), nothing);

    let needs_scraping = one(
        &[Job {
            kind: "service",
            ..FILLED
        }
        .on(1..=3)],
        "",
    );
    assert_eq!(needs_scraping.action.kind, ActionKind::Measure);
    assert_eq!(note_items(needs_scraping), nothing);
}

#[test]
fn sharing_is_left_out_of_lists_and_of_failures() {
    let healthy = one(&[LIGHT.on(1..=3)], "");
    assert_eq!(sharing_to_show(&healthy).len(), 1);
    assert_eq!(
        codes(&healthy),
        ["meets-target", "smallest", "from-counters", "can-share"]
    );
    let in_a_list = reasons::shown(&healthy)[..2]
        .iter()
        .map(|reason| reason.message.clone())
        .join("; ");
    assert_eq!(reasons::in_one_line(&healthy), in_a_list);

    let failed = one(
        &[LIGHT.on(1..=3), SENT.on([4]), CRASH.on([5])],
        "full, 1g.5gb",
    );
    assert!(!failed.advice().sharing.is_empty());
    assert_eq!(sharing_to_show(&failed).len(), 0);
    assert_eq!(reasons::main_reason(&failed), Some(Reason::FailedOnSlice));
}

#[test]
fn the_headline_counts_every_action_that_the_list_has() {
    let must_grow = Job {
        workload: "u/grows",
        policy: "",
        outcome: "oom",
        ..SENT
    };
    let runs = [
        LIGHT.on(1..=7),
        Job {
            workload: "u/unused",
            ..UNUSED
        }
        .on([7]),
        Job {
            workload: "u/busy",
            ..BUSY
        }
        .on([7]),
        must_grow.on([7]),
    ];
    let all = decided_workloads(&runs, "");
    let lead = ReportLead::of(&all, 2);
    assert_eq!(
        lead.headline.to_string(),
        "Jobs held 10.1 GPU-hours from 2026-03-01 to 2026-03-07 (20% of that idle), and 3 actions could free 8 GPU-hours."
    );
    assert_eq!(lead.top.len(), 2);
    assert_eq!(lead.rest.unwrap().to_string(), "And 1 more action.");
}

#[test]
fn a_gain_of_next_to_nothing_is_not_said() {
    let decided = one(&[LIGHT.on(1..=3)], "");
    assert_eq!(gain(&decided, -0.01), None);
    assert_eq!(gain(&decided, -0.4).unwrap(), "costs 24 GPU-minutes more");
    assert_eq!(gain(&decided, 2.0).unwrap(), "frees 2 GPU-hours");
}

#[test]
fn a_submitter_hears_of_a_slowdown_only_if_there_is_one() {
    let decided = one(&[LIGHT.on(1..=3)], "");
    let mut slice = named_candidate(&decided).unwrap().clone();
    slice.slowdown = 1.001;
    assert_eq!(
        message_to_submitter(decided.advice(), &slice),
        "this job fits on a 1g.5gb slice, which saves 86% of its GPU time"
    );
    slice.slowdown = 1.2;
    assert_eq!(
        message_to_submitter(decided.advice(), &slice),
        "this job fits on a 1g.5gb slice, which saves 83% of its GPU time. It should take about 20% longer"
    );
}

#[test]
fn a_factor_that_warns_is_rounded_up() {
    assert_eq!([8.25, 8.21, 2.0].map(show_factor), ["8.3", "8.3", "2"]);
}

#[test]
fn only_real_moves_count_as_saved() {
    let saved = |runs: &[String]| {
        one(runs, "")
            .hours
            .saved
            .map(|hours| (hours * 7.0 / 6.0).round())
    };
    let by_owner = Job { policy: "", ..SENT };
    assert_eq!(saved(&[LIGHT.on(1..=3), by_owner.on(4..=5)]), Some(2.0));
    assert_eq!(saved(&[LIGHT.on([1, 3, 5]), SENT.on([2, 4, 6])]), Some(3.0));

    let by_chance = [LIGHT.on([1, 3, 5]), by_owner.on([2, 4, 6])];
    assert_eq!(saved(&by_chance), None);
    let then_for_good = [LIGHT.on([1, 3]), by_owner.on([2]), by_owner.on(4..=8)];
    assert_eq!(saved(&then_for_good), Some(5.0));
    let one_return = [LIGHT.on([1, 8]), by_owner.on(2..=7), by_owner.on([9])];
    assert_eq!(saved(&one_return), Some(7.0));
}
