//! One test for each sizing rule, from a table of made-up runs to the advice. No test here knows of a site.

use std::sync::LazyLock;

use itertools::Itertools;

use super::{advice::Advice, *};
use crate::{
    formats::SourceContext,
    hardware::Catalog,
    history::input,
    model::{
        Reason,
        codes::{Memory, Metric, Origin, Verdict},
    },
};

pub(super) static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::embedded);
pub(super) static A100: LazyLock<Tuner> = LazyLock::new(|| {
    Tuner::new(
        CATALOG.get("A100-40GB").unwrap().clone(),
        &Prior::embedded(),
    )
});

/// Reads the runs of one workload on the A100-40GB. `table` is CSV without those two columns, with `;` for its line ends.
pub(super) fn runs(table: &str) -> Vec<Run> {
    let mut lines = table.split(';').map(str::trim);
    let mut csv = format!("workload,{}\n", lines.next().unwrap());
    for row in lines {
        csv += &format!("w,{row}\n");
    }
    let context = SourceContext::new(&CATALOG, Some("A100-40GB"));
    input::read("test", csv.as_bytes(), context)
        .unwrap()
        .into_vec()
}

/// `from_file` is the workload's entry in the targets file.
pub(super) fn advise_with(
    table: &str,
    from_file: Option<Target>,
    options: SizingOptions,
) -> Advice {
    A100.recommend(
        &runs(table).iter().collect_vec(),
        from_file.as_ref(),
        &options,
    )
}

/// The GPU-hours that the runs held, over all time.
pub(super) fn hours(table: &str) -> crate::model::hours::HoursHeld {
    let spans = crate::usage::Spans::of(
        &A100.gpu,
        &advise(table),
        &runs(table).iter().collect_vec(),
        i64::MAX,
    );
    spans.total(Default::default())
}

/// The options of `--max-duration`.
fn within(seconds: f64) -> SizingOptions {
    SizingOptions {
        target: Target {
            max_duration_s: Some(seconds),
            ..Target::default()
        },
        ..SizingOptions::default()
    }
}

pub(super) fn advise(table: &str) -> Advice {
    advise_with(table, None, SizingOptions::default())
}

/// Every reason for the advised size or, where there is none, for the current one.
pub(super) fn reasons_of(advice: &Advice) -> Vec<Reason> {
    let mut all = advice.reasons.leading.clone();
    let size = advice.profile.as_ref().unwrap_or(&advice.current_profile);
    if let Some(size) = A100.gpu.id(size) {
        all.extend(reasons::for_size::deciding(advice, &A100.gpu, size));
        all.extend(reasons::for_size::caveats(advice, &A100.gpu, size));
    }
    all.extend(&advice.reasons.caveats);
    all
}

/// The first reason that says more than that the target is met.
pub(super) fn main_reason(advice: &Advice) -> Reason {
    let reasons = reasons_of(advice);
    let telling = reasons
        .iter()
        .find(|reason| !matches!(reason, Reason::MeetsTarget { .. }));
    *telling.unwrap_or(&reasons[0])
}

/// What advice comes to, without its figures.
#[derive(Debug, PartialEq)]
struct AdviceGist {
    verdict: Verdict,
    profile: Option<String>,
    /// The code of the main reason.
    reason: &'static str,
}

impl AdviceGist {
    fn new(verdict: Verdict, profile: Option<&str>, reason: &'static str) -> Self {
        Self {
            verdict,
            profile: profile.map(String::from),
            reason,
        }
    }
}

fn gist(advice: &Advice) -> AdviceGist {
    AdviceGist::new(
        advice.verdict,
        advice.profile.as_deref(),
        main_reason(advice).code(),
    )
}

fn shrink(profile: &str, reason: &'static str) -> AdviceGist {
    AdviceGist::new(Verdict::Shrink, Some(profile), reason)
}

fn keep(profile: &str, reason: &'static str) -> AdviceGist {
    AdviceGist::new(Verdict::Keep, Some(profile), reason)
}

fn grow(profile: &str, reason: &'static str) -> AdviceGist {
    AdviceGist::new(Verdict::Grow, Some(profile), reason)
}

fn no_fit(profile: Option<&str>, reason: &'static str) -> AdviceGist {
    AdviceGist::new(Verdict::NoFit, profile, reason)
}

fn unsizable(reason: &'static str) -> AdviceGist {
    AdviceGist::new(Verdict::Unsizable, None, reason)
}

/// Whether any reason for the advised size has this code.
pub(super) fn has(advice: &Advice, code: &str) -> bool {
    reasons_of(advice)
        .iter()
        .any(|reason| reason.code() == code)
}

#[test]
fn two_of_red_hats_speeds_give_the_other_three_within_15_percent() {
    let advice = advise("profile,throughput; 1g.5gb,1; 7g.40gb,4.41");
    for (profile, published) in [("2g.10gb", 1.96), ("3g.20gb", 2.88), ("4g.20gb", 3.60)] {
        let candidate = advice.candidate(profile).unwrap();
        assert!(
            (candidate.estimate / published - 1.0).abs() < 0.15,
            "{candidate:?}"
        );
        assert!(candidate.bound < candidate.estimate);
    }
}

#[test]
fn a_light_job_shrinks_and_a_saturated_one_stays() {
    let table = |sm| format!("profile,duration_s,sm_active,memory_used_mib; full,3600,{sm},2000");
    assert_eq!(gist(&advise(&table(0.02))), shrink("1g.5gb", "smallest"));
    assert_eq!(gist(&advise(&table(0.95))), keep("full", "too-slow"));
}

#[test]
fn a_measured_size_keeps_its_measurement_and_at_even_odds_it_is_the_bound() {
    let options = SizingOptions {
        confidence: 0.5,
        ..within(110.0)
    };
    let advice = advise_with(
        "profile,duration_s; 1g.5gb,100; 1g.5gb,120; full,90; full,91; full,92",
        None,
        options,
    );
    let smallest = &advice.candidates[0];
    assert_eq!(smallest.estimate, 110.0);
    assert_eq!(smallest.bound, 110.0);
    assert!(smallest.meets_target);
}

#[test]
fn memory_is_compared_with_usable_size_after_headroom() {
    let table =
        |peak| format!("profile,duration_s,sm_active,memory_used_mib; full,3600,0.01,{peak}");
    assert_eq!(gist(&advise(&table(4400))), shrink("1g.5gb", "smallest"));
    assert_eq!(
        gist(&advise(&table(4500))),
        shrink("1g.10gb", "memory-too-small")
    );
}

#[test]
fn an_unknown_or_preallocated_peak_asks_for_a_trial_unless_memory_is_declared() {
    for (peak, code) in [("", "memory-unknown"), ("37000", "memory-filled")] {
        let table = format!("profile,duration_s,sm_active,memory_used_mib; full,3600,0.01,{peak}");
        let advice = advise(&table);
        assert_eq!(gist(&advice), keep("full", code));
        assert_eq!(advice.next_trial.as_deref(), Some("4g.20gb"));
        let declared = Target {
            memory_mib: Some(18.0 * 1024.0),
            ..Target::default()
        };
        assert_eq!(
            gist(&advise_with(
                &table,
                Some(declared),
                SizingOptions::default()
            )),
            shrink("3g.20gb", "memory-too-small")
        );
    }
}

#[test]
fn a_completed_run_proves_its_size_until_the_job_outgrows_it() {
    let table =
        "profile,duration_s,memory_used_mib,started_at; 1g.5gb,100,4700,2026-01-02; full,100,9900,";
    assert_eq!(
        advise(&format!("{table}2026-01-01")).candidates[0].memory,
        Memory::Fits
    );
    assert_eq!(
        advise(&format!("{table}2026-01-03")).candidates[0].memory,
        Memory::TooSmall
    );
}

#[test]
fn running_out_of_memory_rules_a_size_out_until_a_later_success() {
    let table = "profile,duration_s,outcome,started_at; full,100,ok,2026-01-01; 2g.10gb,5,oom,2026-01-03; 2g.10gb,100,ok,";
    assert_eq!(
        gist(&advise(&format!("{table}2026-01-02"))),
        grow("full", "out-of-memory")
    );
    assert_eq!(
        advise(&format!("{table}2026-01-04"))
            .candidate("2g.10gb")
            .unwrap()
            .memory,
        Memory::Fits
    );
    let beside = advise("profile,duration_s,outcome; 3g.20gb,,oom; 4g.20gb,100,ok");
    assert_eq!(
        ["3g.20gb", "4g.20gb"].map(|profile| beside.candidate(profile).unwrap().memory),
        [Memory::TooSmall, Memory::Fits]
    );
    let only = advise("profile,outcome; 1g.5gb,oom");
    assert_eq!(gist(&only), no_fit(None, "out-of-memory"));
    assert_eq!(only.next_trial.as_deref(), Some("full"));
}

#[test]
fn a_shortened_trial_teaches_speed_but_proves_no_memory() {
    let advice = advise(
        "profile,duration_s,work,scheduler; full,3600,,; full,60,5,trial; 1g.5gb,66,5,trial",
    );
    assert_eq!(gist(&advice), keep("full", "memory-unknown"));
    let smallest = &advice.candidates[0];
    assert_eq!(smallest.estimate, 3960.0);
    assert_eq!(smallest.memory, Memory::Unknown);
}

#[test]
fn a_crash_is_not_a_fast_run() {
    for outcome in ["failed", "unknown"] {
        let advice = advise(&format!(
            "profile,duration_s,memory_used_mib,outcome; full,3600,900,ok; 1g.5gb,3500,900,{outcome}"
        ));
        assert_eq!(advice.profile.as_deref(), Some("full"), "{outcome}");
    }
    assert_eq!(
        gist(&advise("profile,duration_s,outcome; full,5,failed")),
        unsizable("no-usable-run")
    );
}

#[test]
fn a_timeout_is_a_lower_limit() {
    let table = "profile,duration_s,sm_active,memory_used_mib,outcome; full,100,0.01,900,ok; 2g.10gb,500,,,timeout";
    let advice = advise_with(
        table,
        None,
        SizingOptions {
            confidence: 0.5,
            ..within(500.0)
        },
    );
    assert_eq!(advice.profile.as_deref(), Some("3g.20gb"));
    let never = advise("profile,duration_s,time_limit_s,outcome; 2g.10gb,500,500,timeout");
    assert_eq!(gist(&never), no_fit(Some("full"), "timed-out"));
}

#[test]
fn a_timeout_counts_without_its_work_or_its_duration() {
    let header =
        "profile,duration_s,work,outcome,started_at,time_limit_s,sm_active,memory_used_mib";
    for (work_of_good_run, duration_and_work_of_timeout) in
        [("100", "3600,"), ("", ","), ("", "3600,40")]
    {
        let table = format!(
            "{header}; full,1000,{work_of_good_run},ok,2026-01-01,3600,0.02,900; 1g.5gb,{duration_and_work_of_timeout},timeout,2026-02-01,3600,,"
        );
        let advice = advise(&table);
        assert_eq!(
            gist(&advice),
            grow("full", "not-proven-fast-enough"),
            "{table}"
        );
        assert!(advice.candidate("1g.10gb").unwrap().estimate > 3600.0);
    }
}

#[test]
fn a_job_that_just_timed_out_is_not_shrunk() {
    let days = (10..=29)
        .map(|day| format!("full,1000,ok,2026-01-{day},0.02,900"))
        .join(";");
    let table = format!(
        "profile,duration_s,outcome,started_at,sm_active,memory_used_mib; {days}; full,3600,timeout,"
    );
    assert_eq!(
        gist(&advise(&format!("{table}2026-02-01,,"))),
        keep("full", "timed-out")
    );
    assert_eq!(
        advise(&format!("{table}2026-01-01,,")).verdict,
        Verdict::Shrink
    );
}

#[test]
fn a_crash_or_a_smoke_test_does_not_set_the_size_of_the_job() {
    for outcome in ["failed", "unknown", "ok"] {
        let table = format!(
            "profile,duration_s,work,outcome,started_at; full,3000,100,ok,2026-01-01; full,30,1,{outcome},2026-01-02"
        );
        let advice = advise(&table);
        assert_eq!(advice.candidate("full").unwrap().estimate, 3000.0);
        assert_eq!(has(&advice, "work-assumed"), outcome != "failed");
    }
}

#[test]
fn a_crash_or_smoke_tests_do_not_set_the_need_for_memory() {
    let header = "profile,duration_s,memory_used_mib,outcome,started_at,sm_active";
    let crash = advise(&format!(
        "{header}; full,1000,,ok,2026-01-01,0.02; full,5,400,unknown,2026-01-02,"
    ));
    assert_eq!(gist(&crash), keep("full", "memory-unknown"));
    let days = (1..=6).map(|day| {
        let is_smoke_test = day > 3;
        let duration_and_peak = if is_smoke_test {
            "20,1000"
        } else {
            "1000,17000"
        };
        format!("full,{duration_and_peak},ok,2026-01-0{day},0.02")
    });
    assert_eq!(
        gist(&advise(&format!("{header}; {}", days.format(";")))),
        shrink("3g.20gb", "memory-unknown")
    );
}

#[test]
fn a_later_peak_is_taken_for_preallocation_only_if_it_is_the_same_part() {
    let after = |peak_on_slice: u32, day_of_high_peak: &str| {
        gist(&advise(&format!(
            "profile,duration_s,memory_used_mib,started_at; 1g.5gb,100,{peak_on_slice},2026-03-01; full,100,30000,{day_of_high_peak}; full,100,900,2026-07-01"
        )))
    };
    assert_eq!(after(3900, "2026-06-01"), shrink("1g.5gb", "memory-filled"));
    assert_eq!(after(4700, "2026-06-01"), keep("full", "memory-filled"));
    assert_eq!(after(4700, "2026-01-01"), shrink("1g.5gb", "smallest"));
}

#[test]
fn pruning_spares_timeouts_and_the_highest_peak() {
    let days = (2..=8)
        .map(|day| format!("full,100,900,ok,2026-01-0{day}"))
        .join(";");
    let all = runs(&format!(
        "profile,duration_s,memory_used_mib,outcome,started_at; 1g.5gb,900,,timeout,2025-01-01; full,100,18000,ok,2026-01-01; {days}"
    ));
    let spared = anchors(&A100.gpu, &all.iter().collect_vec());
    assert_eq!(
        spared,
        [true, true, false, false, true, true, true, true, true]
    );
}

#[test]
fn targets_rank_as_documented_and_the_time_limit_holds_too() {
    let origins = |table: &str, from_file: Option<Target>, options| {
        let advice = advise_with(table, from_file, options);
        advice
            .targets
            .iter()
            .map(|limit| limit.origin)
            .collect_vec()
    };
    let in_file = Some(Target {
        max_slowdown: Some(2.0),
        ..Target::default()
    });
    let for_this_workload = SizingOptions {
        target_is_specific: true,
        ..within(9.0)
    };
    let own_target = "profile,duration_s,target_s,time_limit_s; full,100,300,400";
    let no_target = "profile,duration_s; full,100";
    let no_duration = "profile,throughput; full,100";

    assert_eq!(
        origins(own_target, in_file, for_this_workload),
        [Origin::Request, Origin::TimeLimit]
    );
    assert_eq!(
        origins(own_target, in_file, within(9.0)),
        [Origin::Job, Origin::TimeLimit]
    );
    assert_eq!(
        origins(no_target, in_file, within(9.0)),
        [Origin::TargetsFile]
    );
    assert_eq!(origins(no_target, None, within(9.0)), [Origin::Flags]);
    assert_eq!(origins(no_duration, None, within(9.0)), [Origin::Default]);
}

#[test]
fn slowdown_does_not_ratchet_down() {
    let advice = advise(
        "profile,duration_s,memory_used_mib,started_at; full,100,900,2026-01-01; 3g.20gb,118,900,2026-01-02; 2g.10gb,140,900,2026-01-03",
    );
    assert_eq!(gist(&advice), grow("3g.20gb", "too-slow"));
    assert_eq!(advice.reference_profile.as_deref(), Some("full"));
}

#[test]
fn work_scales_a_short_run_to_the_real_job() {
    let options = SizingOptions {
        work: Some(100.0),
        ..within(7700.0)
    };
    let advice = advise_with(
        "profile,duration_s,work; full,60,2; 1g.5gb,65,1",
        None,
        options.clone(),
    );
    assert_eq!(advice.candidates[0].estimate, 6500.0);
    assert_eq!(gist(&advice), shrink("1g.5gb", "smallest"));
    assert_eq!(
        gist(&advise_with("profile,duration_s; full,60", None, options)),
        unsizable("work-unknown")
    );
}

#[test]
fn one_name_for_different_jobs_is_never_faster_on_less() {
    let advice = advise(
        "profile,duration_s,gr_engine_active,memory_used_mib; full,4800,0.98,900; full,4700,0.98,900; 2g.10gb,2000,0.9,900",
    );
    assert!(has(&advice, "runs-disagree"));
    assert_eq!(advice.verdict, Verdict::Keep);
    assert!(advice.candidates.len() > 1);
    assert!(
        advice
            .candidates
            .is_sorted_by(|smaller, larger| smaller.estimate >= larger.estimate)
    );
}

#[test]
fn doubtful_counters_never_shrink_a_job() {
    let table = "profile,duration_s,memory_used_mib,gr_engine_active,dram_active,counters_doubtful; 7g.40gb,99,900,";
    assert_eq!(
        advise(&format!("{table}0.08,0.01,")).verdict,
        Verdict::Shrink
    );
    for doubtful in [
        "0.08,0.45,",
        "0.08,0.01,true",
        "0.08,0.01,; 7g.40gb,99,900,0.98,0.4,",
    ] {
        assert_eq!(
            advise(&format!("{table}{doubtful}")).verdict,
            Verdict::Keep,
            "{doubtful}"
        );
    }
}

#[test]
fn a_zero_is_believed_unless_a_profiler_read_it() {
    let from = |source: &str| {
        advise(&format!("profile,duration_s,memory_used_mib,gr_engine_active,counter_source; full,99,900,0,{source}"))
            .verdict
    };
    assert_eq!(
        ["", "nvml", "dcgm"].map(from),
        [Verdict::Shrink, Verdict::Shrink, Verdict::Keep]
    );
}

/// Light jobs on a whole GPU, one on each day, from their minutes and their time limits in minutes.
fn within_limits(jobs: &[(u32, u32)]) -> Advice {
    let mut rows = String::new();
    for (day, (minutes, limit)) in (1..).zip(jobs) {
        rows += &format!("; full,{minutes}m,{limit}m,2026-01-{day:02},900,0.01");
    }
    advise(&format!(
        "profile,duration_s,time_limit_s,started_at,memory_used_mib,sm_active{rows}"
    ))
}

#[test]
fn each_run_is_held_against_its_own_time_limit() {
    let verdict = |jobs: &[(u32, u32)]| within_limits(jobs).verdict;
    assert_eq!(verdict(&[(400, 800), (40, 80), (4, 8)]), Verdict::Shrink);
    assert_eq!(verdict(&[(400, 410), (40, 80), (4, 8)]), Verdict::Keep);
    assert_eq!(verdict(&[(4, 4), (40, 80), (400, 800)]), Verdict::Keep);
}

#[test]
fn one_long_run_among_many_must_still_end_within_the_limit() {
    let usual = [(60, 480); 20];
    assert_eq!(within_limits(&usual).verdict, Verdict::Shrink);
    assert_eq!(
        within_limits(&[&[(470, 480)], &usual[..]].concat()).verdict,
        Verdict::Keep
    );
}

#[test]
fn a_limit_that_was_raised_for_good_holds_for_the_earlier_runs_too() {
    assert_eq!(
        within_limits(&[(60, 64), (60, 120), (60, 120), (60, 120)]).verdict,
        Verdict::Shrink
    );
}

#[test]
fn runs_that_hit_their_own_limit_count_against_a_shrink() {
    let verdict = |outcome: &str| {
        let row = |day, minutes, limit, outcome| {
            format!("; full,{minutes}m,{limit}m,2026-01-0{day},900,0.01,{outcome}")
        };
        let rows = [
            row(1, 400, 400, outcome),
            row(2, 40, 120, "ok"),
            row(3, 50, 200, "ok"),
        ]
        .concat();
        advise(&format!(
            "profile,duration_s,time_limit_s,started_at,memory_used_mib,sm_active,outcome{rows}"
        ))
        .verdict
    };
    assert_eq!(verdict("failed"), Verdict::Shrink);
    assert_ne!(verdict("timeout"), Verdict::Shrink);
}

#[test]
fn a_job_that_was_pre_empted_must_fit_its_limit_in_one_go() {
    let verdict = |minutes_before: u32| {
        let attempts = format!(
            "full,{minutes_before}m,4h,2026-01-01,900,0.01,failed,7; full,40m,4h,2026-01-02,900,0.01,ok,7"
        );
        advise(&format!(
            "profile,duration_s,time_limit_s,started_at,memory_used_mib,sm_active,outcome,job_id; {attempts}"
        ))
        .verdict
    };
    assert_eq!([10, 190].map(verdict), [Verdict::Shrink, Verdict::Keep]);
}

#[test]
fn neighbours_on_one_size_say_nothing_of_another() {
    let table = "profile,duration_s,memory_used_mib,co_running; 1g.5gb,150,900,0; 2g.10gb,100,900,1; 2g.10gb,100,900,1";
    assert_eq!(
        advise_with(table, None, within(160.0)).profile.as_deref(),
        Some("2g.10gb")
    );
}

#[test]
fn a_time_limit_allows_for_busy_neighbours() {
    let roomy = within_limits(&[(100, 1000)]);
    let on_largest_slice = roomy.candidate("4g.20gb").unwrap();
    assert!(on_largest_slice.bound_for_target > 1.13 * on_largest_slice.estimate);
    assert_eq!(
        [112, 125].map(|limit| within_limits(&[(100, limit)]).verdict),
        [Verdict::Keep, Verdict::Shrink]
    );
}

#[test]
fn recent_runs_win_when_they_stop_matching() {
    let days = (1..=9)
        .map(|day| format!("full,{},2026-01-0{day}", if day > 6 { 300 } else { 100 }))
        .join(";");
    let advice = advise(&format!(
        "profile,duration_s,started_at; 3g.20gb,110,2025-12-31; {days}"
    ));
    assert!(has(&advice, "runs-changed"));
    assert_eq!(
        ["full", "3g.20gb"].map(|profile| advice.candidate(profile).unwrap().estimate),
        [300.0, 330.0]
    );
}

#[test]
fn a_move_shows_predicted_against_actual() {
    let advice = advise(
        "profile,duration_s,sm_active,memory_used_mib,started_at; full,1000,0.02,900,2026-01-01; 1g.5gb,1050,0.15,900,2026-01-02",
    );
    let moved = advice.follow_up.unwrap();
    assert_eq!(moved.predicted.round(), 1012.0);
    assert_eq!(moved.actual, 1050.0);
    assert!(moved.was_advised);
    assert!(moved.within_bound);
}

#[test]
fn a_decoding_job_needs_a_decoder_and_variants_need_a_run() {
    let table =
        "profile,duration_s,sm_active,memory_used_mib,decoder_active; full,100,0.01,900,0.3";
    assert_eq!(gist(&advise(table)), shrink("1g.10gb", "needs-decoder"));
    assert_eq!(
        advise(&format!("{table}; 1g.5gb+me,101,0.08,900,0.9"))
            .profile
            .as_deref(),
        Some("1g.5gb+me")
    );
}

#[test]
fn savings_count_the_slowdown_and_may_be_negative() {
    let advice = advise_with(
        "profile,duration_s; full,3600; 1g.5gb,28800; 3g.20gb,6000",
        None,
        within(36_000.0),
    );
    // A seventh of the GPU, for eight times as long.
    let expected = 1.0 - 8.0 / 7.0;
    let part_savable = advice.advised().unwrap().part_savable.get().unwrap();
    assert!((part_savable - expected).abs() < 1e-6);
    assert!(has(&advice, "costs-more"));
    assert!(advice.cheapest_profile.is_some());
}

#[test]
fn an_abandoned_notebook_should_be_released() {
    let advice = advise(
        "profile,duration_s,idle_s,sm_active,memory_used_mib,outcome; full,36000,35900,0.001,900,running",
    );
    assert_eq!(gist(&advice), shrink("1g.5gb", "smallest"));
    assert_eq!(advice.metric, Metric::Slowdown);
    assert_eq!(advice.facts.idleness.unwrap().runs, 1);
}

#[test]
fn several_whole_gpus_or_mixed_profiles_cannot_be_sized() {
    assert_eq!(
        gist(&advise("profile,duration_s,gpu_count; full,100,4")),
        unsizable("several-gpus")
    );
    assert_eq!(
        gist(&advise("profile,duration_s,gpu_count; mixed,100,2")),
        unsizable("mixed-profiles")
    );
    assert_eq!(
        advise("profile,duration_s,gpu_count; 2g.10gb,100,4")
            .request_style
            .count,
        4
    );
}

#[test]
fn telemetry_of_a_small_part_of_a_run_shrinks_nothing() {
    let seen = |row: &str| {
        advise(&format!(
            "profile,sm_active,memory_used_mib,duration_s,observed_s,outcome; full,0.01,900,{row}"
        ))
    };
    for row in ["36000,570,ok", "3420,14370,ok", "300,300,running"] {
        let advice = seen(row);
        assert_eq!(advice.verdict, Verdict::Keep, "{row}");
        assert!(has(&advice, "partly-observed"), "{row}");
    }
    for row in ["36000,35000,ok", "200,60,ok", "900000,3600,running"] {
        assert_eq!(seen(row).verdict, Verdict::Shrink, "{row}");
    }
}

#[test]
fn pods_of_one_distributed_job_are_not_sized_one_by_one() {
    let beside = |second_pod: &str| {
        gist(&advise(&format!(
            "job_id,started_at,scheduler,profile,duration_s,sm_active,memory_used_mib; \
         ml/w-master-0,2026-01-01 10:00,kubernetes,full,600,0.01,900; {second_pod},kubernetes,full,600,0.01,900"
        )))
    };
    assert_eq!(
        beside("ml/w-worker-0,2026-01-01 10:01"),
        unsizable("several-gpus")
    );
    assert_eq!(
        beside("ml/w-master-0,2026-01-02 10:00"),
        shrink("1g.5gb", "smallest")
    );
}

#[test]
fn a_short_run_with_work_does_not_hide_longer_ones_without() {
    let table = "profile,duration_s,work,sm_active,memory_used_mib; full,1000,10,0.5,900; full,6000,,0.5,900";
    assert_eq!(
        advise_with(table, None, within(6500.0)).verdict,
        Verdict::Keep
    );
}

#[test]
fn running_out_of_memory_counts_for_batches_that_are_not_known_to_be_smaller() {
    let smallest = |rows: &str| {
        advise(&format!(
            "profile,outcome,batch_size,duration_s,memory_used_mib; full,ok,32,900,900; {rows}"
        ))
        .candidates[0]
            .memory
    };
    assert_eq!(
        ["1g.5gb,oom,,5,", "1g.5gb,oom,16,5,"].map(smallest),
        [Memory::TooSmall; 2]
    );
    assert_eq!(
        ["1g.5gb,oom,64,5,", "1g.5gb,oom,,5,; 1g.5gb,ok,32,900,"].map(smallest),
        [Memory::Fits; 2]
    );
}

#[test]
fn a_run_that_outlasts_the_finished_ones_blocks_a_shrink() {
    let after = |seconds: u32| {
        let table = format!(
            "profile,duration_s,outcome,started_at,memory_used_mib; full,600,ok,2026-01-01,900; full,{seconds},running,2026-01-02,900"
        );
        gist(&advise_with(&table, None, within(8200.0)))
    };
    assert_eq!(
        [300, 6500].map(after),
        [shrink("1g.5gb", "smallest"), keep("full", "running-long")]
    );
}

#[test]
fn failing_since_a_move_is_said_first() {
    let table = "profile,duration_s,outcome,started_at,memory_used_mib,sm_active; full,600,ok,2026-01-01,900,0.01; 1g.5gb,5,failed,2026-01-02,,";
    assert_eq!(gist(&advise(table)), keep("1g.5gb", "fails-here"));
}

#[test]
fn an_assumed_gain_is_never_called_cheaper() {
    assert_eq!(
        advise("profile,duration_s,memory_used_mib; 3g.20gb,1000,3000").cheapest_profile,
        None
    );
}

#[test]
fn pruning_spares_a_crashs_peak_and_the_latest_use() {
    let all = runs(
        "profile,duration_s,memory_used_mib,outcome,started_at,gpu_count; full,9,15000,failed,2026-01-01,; full,9,,failed,2026-01-02,; full,100,900,ok,2026-01-03,; full,100,900,ok,2026-01-04,4",
    );
    assert_eq!(
        anchors(&A100.gpu, &all.iter().collect_vec()),
        [true, false, true, true]
    );
}

#[test]
fn sharing_that_was_measured_on_a_variant_counts() {
    let table = "profile,duration_s,sm_active,memory_used_mib,sharing,clients,started_at; \
        1g.5gb+me,100,0.1,500,,,2026-03-02; 1g.5gb+me,900,,500,mps,2,2026-03-01";
    let advice = advise_with(table, None, within(300.0));
    assert_eq!(advice.profile.as_deref(), Some("1g.5gb+me"));
    let offers_mps = |advice: &Advice| {
        advice
            .sharing
            .iter()
            .any(|option| option.sharing == Sharing::Mps)
    };
    assert!(!offers_mps(&advice));
    // Only the slow shared run rules MPS out.
    let with_fast_shared_run = table.replace(",900,", ",110,");
    assert!(offers_mps(&advise_with(
        &with_fast_shared_run,
        None,
        within(300.0)
    )));
}

#[test]
fn repeats_agree_up_to_one_and_a_half_times_whatever_their_length() {
    for fast in [100, 600, 1000, 3600] {
        let disagree = |slow| {
            has(
                &advise(&format!("profile,duration_s; full,{fast}; full,{slow}")),
                "runs-disagree",
            )
        };
        let slowest_to_agree = fast * 3 / 2;
        assert!(!disagree(slowest_to_agree), "{fast}");
        assert!(disagree(slowest_to_agree + 1), "{fast}");
    }
}
