//! What a workload is, and which of its runs decide. All runs are made up.

use crate::{
    model::{Kind, Reason, Target, codes::Verdict},
    tuning::{
        Advice, SizingOptions,
        tests::{advise, advise_with, has, hours, main_reason, reasons_of},
    },
};

/// Checks the verdict, the advised profile, and the main reason.
#[track_caller]
fn assert_advice(advice: &Advice, verdict: Verdict, profile: Option<&str>, reason: &str) {
    assert_eq!(advice.verdict, verdict);
    assert_eq!(advice.profile.as_deref(), profile);
    assert_eq!(main_reason(advice).code(), reason);
}

/// The advice under an entry in the targets file.
fn advise_under(table: &str, from_file: Target) -> Advice {
    advise_with(table, Some(from_file), SizingOptions::default())
}

fn seconds_on_whole_gpu(advice: &Advice) -> f64 {
    advice.candidate("full").unwrap().estimate.round()
}

#[test]
fn a_session_that_ends_by_its_time_limit_shrinks_and_a_batch_job_does_not_fit() {
    let table = |kind| {
        format!(
            "kind,profile,duration_s,time_limit_s,outcome,sm_active,memory_used_mib; {kind},full,7200,7200,timeout,0.03,2000"
        )
    };
    let session = advise(&table("session"));
    assert_advice(&session, Verdict::Shrink, Some("1g.5gb"), "smallest");
    assert_eq!(session.targets[0].limit, 2.0);
    let part_savable = session.advised().unwrap().part_savable.get().unwrap();
    assert_eq!((part_savable * 7.0).round(), 6.0);

    assert_eq!(advise(&table("batch")).verdict, Verdict::NoFit);
}

#[test]
fn the_targets_file_overrides_the_kind() {
    let table = "kind,profile,duration_s,sm_active,memory_used_mib; batch,full,7200,0.03,2000";
    let from_file = Target {
        kind: Some(Kind::Session),
        ..Target::default()
    };
    assert_eq!(advise_under(table, from_file).kind, Kind::Session);
}

#[test]
fn distributed_and_system_pods_get_no_profile_but_their_hours_count() {
    for (kind, code) in [("distributed", "several-gpus"), ("system", "system-pod")] {
        let table = format!(
            "kind,profile,duration_s,sm_active,memory_used_mib; {kind},full,7200,0.03,2000"
        );
        assert_advice(&advise(&table), Verdict::Unsizable, None, code);
        assert_eq!(hours(&table).all, Some(2.0));
    }
}

#[test]
fn siblings_that_start_and_end_together_stay_unless_they_are_said_to_be_independent() {
    let table = |second_start| {
        format!(
            "scheduler,job_id,parent_id,profile,duration_s,sm_active,memory_used_mib,started_at;
             kubernetes,ml/w-0,Job/w,full,7200,0.02,2000,2026-01-01T00:00:00Z;
             kubernetes,ml/w-1,Job/w,full,7200,0.02,2000,2026-01-01T{second_start}:00Z"
        )
    };
    let together = advise(&table("00:01"));
    assert_advice(&together, Verdict::Keep, Some("full"), "runs-together");
    assert_eq!(advise(&table("01:00")).verdict, Verdict::Shrink);
    let independent = Target {
        kind: Some(Kind::Batch),
        ..Target::default()
    };
    assert_eq!(
        advise_under(&table("00:01"), independent).verdict,
        Verdict::Shrink
    );
}

#[test]
fn the_attempts_of_one_job_add_up() {
    let table = |scheduler, first, second, parent| {
        format!(
            "scheduler,job_id,parent_id,profile,duration_s,outcome,sm_active,memory_used_mib,started_at;
             {scheduler},{first},{parent},full,31200,failed,0.3,6000,2026-01-01T00:00:00Z;
             {scheduler},{second},{parent},full,1200,ok,0.3,2000,2026-01-01T10:00:00Z"
        )
    };
    let requeued = [
        table("slurm", "7", "7", ""),
        table("htcondor", "7.0", "7.0", ""),
        table("kubernetes", "ml/w-a", "ml/w-b", "Job/w"),
    ];
    for table in requeued {
        let advice = advise(&table);
        assert_eq!(seconds_on_whole_gpu(&advice), 32_400.0, "{table}");
        assert_eq!(advice.peak_memory_mib, Some(6000.0));
        assert_eq!(hours(&table).all, Some(9.0));
    }
    let two_jobs = advise(&table("slurm", "7", "8", ""));
    assert_eq!(seconds_on_whole_gpu(&two_jobs), 1200.0);
}

const SINGLE_RUNS: &str =
    "profile,gpu_count,duration_s,outcome,sm_active,memory_used_mib,started_at;
    full,1,360000,ok,0.02,2000,2026-01-01; full,1,360000,ok,0.02,2000,2026-01-07";

#[test]
fn a_short_try_on_two_gpus_does_not_decide_but_its_peak_does() {
    let with_try = |peak| {
        advise(&format!(
            "{SINGLE_RUNS}; full,2,600,ok,0.02,{peak},2026-01-20"
        ))
    };
    let advice = with_try(2000);
    assert_advice(&advice, Verdict::Shrink, Some("1g.5gb"), "smallest");
    assert!(has(&advice, "odd-runs"));
    assert_eq!(with_try(15_000).profile.as_deref(), Some("3g.20gb"));
}

#[test]
fn a_workload_that_has_moved_to_several_gpus_for_good_is_distributed() {
    let wide = ["20", "21", "22"]
        .map(|day| format!("full,2,3600,ok,0.02,2000,2026-01-{day}"))
        .join(";");
    assert_eq!(
        advise(&format!("{SINGLE_RUNS}; {wide}")).kind,
        Kind::Distributed
    );
}

#[test]
fn counted_gaps_outrank_the_guess_from_idle_time() {
    let table = |gaps: &str| {
        format!(
            "kind,profile,duration_s,idle_s,sm_active,gaps,gap_s,wakes; session,full,360000,324000,0.01,{gaps}"
        )
    };
    let not_counted = table(",,");
    let idleness = advise(&not_counted).facts.idleness.unwrap();
    assert_eq!(hours(&not_counted).in_gaps, 90.0);
    assert_eq!(idleness.gaps, 0);
    assert_eq!(idleness.wakes, 0);

    let counted = table("3,72000,2");
    let idleness = advise(&counted).facts.idleness.unwrap();
    assert_eq!(hours(&counted).in_gaps, 20.0);
    assert_eq!(idleness.gaps, 3);
    assert_eq!(idleness.wakes, 2);

    assert!(advise(&table("0,0,0")).facts.idleness.is_none());
}

#[test]
fn a_zero_means_an_unused_gpu_only_where_it_is_trusted() {
    let table = |doubtful| {
        format!(
            "profile,duration_s,gr_engine_active,memory_used_mib,counters_doubtful; full,7200,0,0,{doubtful}"
        )
    };
    let unused = advise(&table("false"));
    assert_advice(&unused, Verdict::Shrink, Some("1g.5gb"), "gpu-unused");
    assert!(unused.facts.leaves_gpu_unused);
    assert_eq!(hours(&table("false")).idle, Some(2.0));
    assert_eq!(advise(&table("true")).verdict, Verdict::Keep);
}

#[test]
fn advice_is_firm_after_an_hour_or_with_declared_memory() {
    let table =
        |seconds| format!("profile,duration_s,sm_active,memory_used_mib; full,{seconds},0.02,2000");
    assert!(advise(&table(3600)).firm);
    assert!(!advise(&table(3599)).firm);
    let declared = Target {
        memory_mib: Some(3000.0),
        ..Target::default()
    };
    assert!(advise_under(&table(60), declared).firm);
}

#[test]
fn a_light_service_is_told_of_its_bursts_and_can_limit_them() {
    let table = "kind,profile,duration_s,outcome,sm_active,gr_engine_active,memory_used_mib;
        service,full,172800,running,0.03,0.1,2000";
    let advice = advise(table);
    let smallest = advice.advised().unwrap();
    // Its kernels fill 0.3 of 108 SMs, and a 1g has 14.
    let burst_slowdown = smallest.burst_slowdown().unwrap();
    assert_eq!((burst_slowdown * 100.0).round(), 301.0);
    assert!(smallest.slowdown < 1.1);
    let bursts = reasons_of(&advice)
        .into_iter()
        .find_map(|reason| match reason {
            Reason::Bursts { slowdown, .. } => Some((slowdown * 10.0).ceil()),
            _ => None,
        });
    assert_eq!(bursts, Some(31.0));

    let limited = Target {
        max_burst_slowdown: Some(1.5),
        ..Target::default()
    };
    assert_eq!(
        advise_under(table, limited).profile.as_deref(),
        Some("3g.20gb")
    );
}

#[test]
fn time_sliced_pods_divide_the_hours_and_keep_the_devices_peak() {
    let pod =
        |name| format!("ml/{name},full,36000,ok,0.02,4000,time-slicing,2,dcgm-exporter,2026-01-01");
    let header = "job_id,profile,duration_s,outcome,sm_active,memory_used_mib,sharing,clients,counter_source,started_at";
    let table = format!("{header}; {}; {}", pod("a"), pod("b"));
    let advice = advise(&table);
    assert_eq!(hours(&table).all, Some(10.0));
    assert_eq!(advice.peak_memory_mib, Some(4000.0));
    assert_eq!(advice.profile.as_deref(), Some("1g.5gb"));
}
