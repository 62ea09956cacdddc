//! How well one run on a whole H200 predicts the same workload's time with fewer SMs.
//!
//! The times are measured: see data/h200/README.md. The scoring is the test's own, and reads only what `recommend` prints.

use serde_json::Value;

use crate::{
    recommend::{candidate, find},
    support::{Desk, Row, number, repository, rows},
};

const WORKLOADS: &str = "data/h200/workloads.csv";
const WHOLE_RUN_S: f64 = 7200.0;
const SLOWDOWN_TARGETS: [f64; 5] = [1.25, 1.5, 2.0, 3.0, 5.0];
/// Repeats of one measurement differ by this much, so only a larger miss counts.
const NOISE: f64 = 1.05;

/// A profile for which a limit on SMs stands in.
struct Slice {
    profile: &'static str,
    sms: u32,
    share_of_gpu: f64,
    share_of_bandwidth: f64,
}

/// Smallest first.
const SLICES: [Slice; 3] = [
    Slice {
        profile: "1g.18gb",
        sms: 16,
        share_of_gpu: 1.0 / 7.0,
        share_of_bandwidth: 1.0 / 8.0,
    },
    Slice {
        profile: "2g.35gb",
        sms: 32,
        share_of_gpu: 2.0 / 7.0,
        share_of_bandwidth: 1.0 / 4.0,
    },
    Slice {
        profile: "4g.71gb",
        sms: 64,
        share_of_gpu: 4.0 / 7.0,
        share_of_bandwidth: 1.0 / 2.0,
    },
];

/// A counter's column in a file of runs, and the measurement that fills it.
type Counter = (&'static str, &'static str);

const OWN_EXPORTER: &[Counter] = &[
    ("sm_active", "sm_active"),
    ("gr_engine_active", "gr_engine_active"),
    ("dram_active", "dram_active"),
    ("sm_occupancy", "sm_occupancy"),
    ("tensor_active", "tensor_active"),
    ("power_w", "power_w"),
];
const DCGM_EXPORTER: &[Counter] = &[
    ("gr_engine_active", "gr_engine_active"),
    ("dram_active", "dram_active"),
    ("tensor_active", "tensor_active"),
    ("power_w", "power_w"),
];
const SACCT: &[Counter] = &[("gr_engine_active", "utilisation")];

/// One workload's slowdown on one slice.
struct Slowdown {
    share_of_gpu: f64,
    measured: f64,
    estimate: f64,
    bound: f64,
}

/// In percent. docs/figures.md says what each means.
#[derive(Debug)]
struct Score {
    median_error: f64,
    bound_held: f64,
    missed: f64,
    savings: f64,
}

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

/// A limit on SMs leaves the bandwidth whole. So a run that used more than the slice has is made longer by the excess.
fn measured_slowdown(workload: &Row, slice: &Slice) -> f64 {
    let with_fewer_sms = number(workload, &format!("slowdown_{}", slice.sms));
    let bandwidth_used = number(workload, &format!("dram_active_{}", slice.sms));
    with_fewer_sms * (bandwidth_used / slice.share_of_bandwidth).max(1.0)
}

/// The advice from one run of each workload, of which migtune sees only these counters.
fn recommend(workloads: &[Row], counters: &[Counter]) -> Value {
    let mut table = String::from("workload,gpu,profile,duration_s,memory_used_mib");
    for (column, _) in counters {
        table += &format!(",{column}");
    }
    for (index, workload) in workloads.iter().enumerate() {
        table += &format!("\nw{index},H200,full,{WHOLE_RUN_S},1024");
        for (_, measurement) in counters {
            table += &format!(",{}", workload[*measurement]);
        }
    }
    Desk::new()
        .write("runs.csv", table)
        .json("recommend runs.csv --target 3h")
}

/// Each workload's slowdowns, smallest slice first.
fn slowdowns(counters: &[Counter]) -> Vec<[Slowdown; 3]> {
    let workloads = rows(&read(WORKLOADS));
    let report = recommend(&workloads, counters);
    let mut all = Vec::new();
    for (index, workload) in workloads.iter().enumerate() {
        let advice = find(&report, &format!("w{index}"));
        all.push(SLICES.map(|slice| {
            let predicted = candidate(advice, slice.profile);
            Slowdown {
                share_of_gpu: slice.share_of_gpu,
                measured: measured_slowdown(workload, &slice),
                estimate: predicted["estimate"].as_f64().unwrap() / WHOLE_RUN_S,
                bound: predicted["bound"].as_f64().unwrap() / WHOLE_RUN_S,
            }
        }));
    }
    all
}

fn score(counters: &[Counter]) -> Score {
    let workloads = slowdowns(counters);
    let mut errors = Vec::new();
    let mut bounds_held = 0.0;
    for slowdown in workloads.iter().flatten() {
        errors.push((slowdown.estimate / slowdown.measured - 1.0).abs());
        if slowdown.measured <= slowdown.bound {
            bounds_held += 1.0;
        }
    }
    errors.sort_by(f64::total_cmp);

    let mut choices = 0.0;
    let mut misses = 0.0;
    let mut gpus_freed = 0.0;
    let mut gpus_freed_at_best = 0.0;
    for slices in &workloads {
        for target in SLOWDOWN_TARGETS {
            choices += 1.0;
            let best = slices.iter().find(|slice| slice.measured <= target);
            let best_share = best.map_or(1.0, |slice| slice.share_of_gpu);
            gpus_freed_at_best += 1.0 - best_share;
            let Some(chosen) = slices.iter().find(|slice| slice.bound <= target) else {
                continue;
            };
            if chosen.measured > target * NOISE {
                misses += 1.0;
            } else {
                // A choice that only the noise excuses earns no more than the best one.
                gpus_freed += 1.0 - chosen.share_of_gpu.max(best_share);
            }
        }
    }
    Score {
        median_error: 100.0 * errors[errors.len() / 2],
        bound_held: 100.0 * bounds_held / errors.len() as f64,
        missed: 100.0 * misses / choices,
        savings: 100.0 * gpus_freed / gpus_freed_at_best,
    }
}

fn assert_meets_bars(score: &Score, highest_median_error: f64, lowest_savings: f64) {
    assert!(score.median_error <= highest_median_error, "{score:?}");
    assert!(score.bound_held >= 88.0, "{score:?}");
    assert!(score.missed <= 1.5, "{score:?}");
    assert!(score.savings >= lowest_savings, "{score:?}");
}

#[test]
fn with_migtunes_exporter_the_error_is_within_12_percent_and_81_percent_is_saved() {
    assert_meets_bars(&score(OWN_EXPORTER), 12.0, 81.0);
}

#[test]
fn with_dcgm_exporters_defaults_the_error_is_within_15_percent_and_75_percent_is_saved() {
    assert_meets_bars(&score(DCGM_EXPORTER), 15.0, 75.0);
}

#[test]
fn with_sacct_the_error_is_within_20_percent_and_62_percent_is_saved() {
    assert_meets_bars(&score(SACCT), 20.0, 62.0);
}

/// A page with each line break as a space, so that a sentence may be wrapped anywhere.
fn unwrapped(path: &str) -> String {
    read(path).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The percentages in the first line of `text` that starts with `start`.
fn percentages(text: &str, start: &str) -> Vec<f64> {
    let line = text.lines().find(|line| line.starts_with(start));
    let line = line.unwrap_or_else(|| panic!("no line starts with {start}"));
    let percentage = regex::Regex::new(r"([\d.]+)%").unwrap();
    percentage
        .captures_iter(line)
        .map(|found| found[1].parse().unwrap())
        .collect()
}

/// The four figures that `fit-prior` prints above a rule, for which it leaves each family out of the fit.
fn figures_with_families_left_out(rule: &str) -> Vec<f64> {
    let fitted = Desk::new().ok(&format!("fit-prior --one-run {}", repository(WORKLOADS)));
    let paragraph = fitted
        .split("\n\n")
        .find(|paragraph| paragraph.contains(rule));
    let figures = percentages(paragraph.unwrap(), "# Each family left out");
    assert_eq!(figures.len(), 4, "{fitted}");
    figures
}

#[test]
fn the_manuals_table_has_todays_figures() {
    let workloads = rows(&read(WORKLOADS)).len();
    assert!(unwrapped("docs/figures.md").contains(&format!("for {workloads} workloads")));

    let page = read("docs/figures.md");
    let (_, section) = page.split_once("## One run on an H200").unwrap();
    assert_eq!(
        percentages(section, "| migtune's exporter"),
        figures_with_families_left_out("sm_and_power")
    );
    assert_eq!(
        percentages(section, "| dcgm-exporter's defaults"),
        figures_with_families_left_out("engine_and_power")
    );

    // sacct's rule is not fitted, so its row is that of `recommend` itself.
    let sacct = score(SACCT);
    let figures = [
        sacct.median_error,
        sacct.bound_held,
        sacct.missed,
        sacct.savings,
    ];
    let rounded = figures.map(|figure| (10.0 * figure).round() / 10.0);
    assert_eq!(percentages(section, "| sacct"), rounded);
}

#[test]
fn the_readme_has_todays_error_and_under_1_percent_of_sizes_miss() {
    let left_out = figures_with_families_left_out("engine_and_power");
    let median_error = left_out[0];
    let claim = format!("{median_error:.0}% on an H200");
    assert!(
        unwrapped("README.md").contains(&format!(" {claim}")),
        "README.md should say {claim}"
    );

    let as_shipped = score(DCGM_EXPORTER);
    assert_eq!(as_shipped.median_error.round(), median_error.round());
    assert!(as_shipped.missed < 1.0, "{as_shipped:?}");
}
