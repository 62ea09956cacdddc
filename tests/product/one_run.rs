//! What one run on a whole GPU says of slices, and how a site's own results correct that.

use serde_json::Value;

use crate::{
    recommend::{assert_golden, find, reason_codes},
    report::page,
    support::{Desk, number, repository, rows, shared},
};

/// The bound on each size's slowdown, smallest size first. The workload must have sizes.
fn bounds(advice: &Value) -> Vec<f64> {
    let sizes = advice["candidates"].as_array().unwrap();
    assert!(!sizes.is_empty(), "{advice}");
    sizes
        .iter()
        .map(|size| size["slowdown_bound"].as_f64().unwrap())
        .collect()
}

fn advice(table: &str) -> Value {
    find(
        &Desk::new()
            .write("runs.csv", table)
            .json("recommend runs.csv"),
        "w",
    )
    .clone()
}

#[test]
fn the_built_in_rules_are_what_the_table_gives() {
    let fitted = Desk::new().ok(&format!(
        "fit-prior --one-run {}",
        repository("data/h200/workloads.csv")
    ));
    assert_eq!(
        fitted,
        std::fs::read_to_string(repository("src/tuning/evidence/need.toml")).unwrap()
    );
}

#[test]
fn low_power_lets_a_job_shrink_and_the_reason_names_the_readings() {
    let runs = |watts: &str| {
        format!(
            "workload,gpu,profile,duration_s,memory_used_mib,gr_engine_active,power_limit_w,power_w\nw,H200,full,7200,900,0.4,700,{watts}"
        )
    };
    let profiles = ["130", "650", ""].map(|watts| advice(&runs(watts))["profile"].take());
    assert_eq!(profiles, ["3g.71gb", "full", "full"]);
    assert_golden(
        "low-power.txt",
        &Desk::new()
            .write("runs.csv", runs("130"))
            .ok("recommend runs.csv"),
    );
}

#[test]
fn runs_of_unlike_lengths_give_no_bound_far_above_the_loss_and_no_bold_advice() {
    for runs in [
        "full,143559,1,\nfull,277,0,",
        "3g.40gb,143559,1,\n3g.40gb,277,0,",
        "3g.40gb,143559,,\nfull,277,,",
        "1g.10gb,143559,,0.01\nfull,277,,0.01",
    ] {
        let rows: String = runs
            .lines()
            .map(|run| format!("w,H100-PCIe-80GB,900,{run}\n"))
            .collect();
        let advice = advice(&format!(
            "workload,gpu,memory_used_mib,profile,duration_s,co_running,gr_engine_active\n{rows}"
        ));
        assert!(
            bounds(&advice).iter().all(|bound| *bound <= 20.0),
            "{runs}: {:?}",
            bounds(&advice)
        );
        assert!(advice["verdict"] != "shrink", "{runs}");
        assert!(advice["profile"] != "1g.10gb", "{runs}");
    }
}

#[test]
fn activity_on_a_shared_gpu_is_not_taken_for_the_jobs_own() {
    let header = "workload,gpu,profile,duration_s,memory_used_mib,sm_active,held_part,co_running\n";
    for company in ["0.5,", ",1"] {
        let shared = format!("{header}w,H200,full,3600,900,0.56,{company}\n");
        assert!(
            reason_codes(&advice(&shared)).contains(&"others-activity"),
            "{company}"
        );
        let also_alone = advice(&format!("{shared}w,H200,full,3600,900,0.015,,0"));
        assert_eq!(also_alone["activity"], 0.015);
        assert_eq!(also_alone["profile"], "1g.18gb");
        assert_eq!(also_alone["firm"], false);
    }
}

/// Made up: `w` is as busy as its neighbour, but its board stops at 350 W where the neighbour's stops at 700.
#[test]
fn a_cap_on_some_nodes_or_from_some_day_does_not_make_a_job_look_light() {
    let table = |neighbours_place: &str| {
        format!(
            "workload,gpu,profile,duration_s,memory_used_mib,gr_engine_active,power_w,target_s,node,started_at\n\
             w,H200,full,7200,900,0.99,350,12600,n1,2026-03-20T12:00:00Z\n\
             other,H200,full,7200,900,0.99,700,,{neighbours_place}T12:00:00Z"
        )
    };
    let advised = |place: &str| advice(&table(place))["profile"].clone();
    assert_eq!(advised("n2,2026-03-20"), "full");
    assert_eq!(advised("n1,2026-03-10"), "full");
    // On the same node and in the same days, the board could have drawn more, so the job really is light.
    assert_eq!(advised("n1,2026-03-19"), "4g.71gb");

    // The server sizes `w` again when such a neighbour turns up.
    let desk = Desk::new();
    let server = desk.serve("serve --no-sampling");
    for place in ["n2,2026-03-20", "n1,2026-03-19"] {
        assert_eq!(server.post("/runs", table(place)).0, 200);
        let served = server.get("/recommend?workload=w").1;
        assert_eq!(find(&served, "w")["profile"], advised(place));
    }
}

#[test]
fn a_light_run_with_sm_activity_does_not_hide_heavy_ones_without() {
    let beside = |engine: f64| {
        let header = "workload,gpu,profile,duration_s,memory_used_mib,sm_active,gr_engine_active";
        advice(&format!(
            "{header}\nw,H200,full,7200,900,0.01,0.4\nw,H200,full,7200,900,,{engine}"
        ))["profile"]
            .clone()
    };
    assert_eq!([beside(0.42), beside(0.99)], ["1g.18gb", "full"]);
}

#[test]
fn timeouts_and_wildly_slow_runs_on_slices_count_against_the_bounds() {
    let with_outcomes = site(4)
        .replace(",sm_active\n", ",sm_active,outcome\n")
        .replace("0.02\n", "0.02,\n");
    let timed_out = with_outcomes
        .replace("7200,900,\n", "7200,900,,timeout\n")
        .replace("3700,900,\n", "3700,900,,\n");
    for runs in [timed_out, site(4).replace("7200", "80000")] {
        assert!(bounds(&advice(&runs))[0] >= 2.0, "{runs}");
    }
}

/// Ten made-up workloads that are 2% busy, of which some take twice as long on a slice, and one that is new.
fn site(slow: usize) -> String {
    let moved = (0..10).map(|at| {
        let on_slice = if at < slow { 7200 } else { 3700 };
        format!("m{at},A100-40GB,full,3600,900,0.02\nm{at},A100-40GB,1g.5gb,{on_slice},900,\n")
    });
    let new = "w,A100-40GB,full,3600,900,0.02\nother,H200,full,3600,900,0.02\n";
    format!(
        "workload,gpu,profile,duration_s,memory_used_mib,sm_active\n{new}{}",
        moved.collect::<String>()
    )
}

#[test]
fn bounds_that_held_too_seldom_are_widened_for_that_model_in_every_output() {
    let desk = Desk::new();
    let trusted = advice(&site(1));
    assert_eq!(trusted["profile"], "1g.5gb");
    let all = desk.write("runs.csv", site(4)).json("recommend runs.csv");
    let widened = bounds(find(&all, "w"));
    assert!((2.0..2.2).contains(&widened[0]), "{widened:?}");
    assert!(widened.is_sorted_by(|a, b| a >= b), "{widened:?}");
    assert_eq!(find(&all, "other")["profile"], "1g.18gb");

    assert_golden("widened-bounds.txt", &desk.ok("backtest runs.csv"));
    let server = desk.serve("serve --no-sampling");
    assert_eq!(server.post("/runs", site(1)).0, 200);
    assert_eq!(
        bounds(find(&server.get("/recommend?workload=w").1, "w")),
        bounds(&trusted)
    );
    assert_eq!(server.post("/runs", site(4).replace("\nm", "\nn")).0, 200);
    let stored = desk.json("recommend --history migtune.db --workload w");
    assert!(bounds(find(&stored, "w"))[0] >= 2.0);
    assert_eq!(
        bounds(find(&server.get("/recommend?workload=w").1, "w")),
        bounds(find(&stored, "w"))
    );
    // The page says what backtest says in its last line.
    let backtest = desk.ok("backtest --history migtune.db");
    let track_record = backtest.lines().last().unwrap();
    assert!(track_record.contains("A100-40GB"), "{backtest}");
    assert!(
        crate::support::without_tags(&page(&server, "/").1).contains(track_record),
        "{track_record}"
    );
}

/// MISO measured real slices of an A100, and took no part in fitting the rule.
#[test]
#[ignore = "needs ../shared"]
fn shared_a100_slices_stay_within_the_bounds_from_engine_activity_and_power() {
    let read = |file: &str| {
        rows(&std::fs::read_to_string(shared(&format!("data/curves/{file}"))).unwrap())
    };
    let whole = read("extras/miso_nvml_whole_gpu.csv");
    let curves = read("miso.csv");
    let run = |row: &crate::support::Row| {
        format!(
            "{},full,3600,{},{}\n",
            row["workload"], row["utilization_gpu"], row["power_w"]
        )
    };
    let table = format!(
        "workload,profile,duration_s,gr_engine_active,power_w\n{}",
        whole.iter().map(run).collect::<String>()
    );
    let report = Desk::new()
        .write("runs.csv", table)
        .json("recommend runs.csv --gpu A100-40GB");
    let mut errors = Vec::new();
    let mut held = 0;
    for advice in report["recommendations"].as_array().unwrap() {
        let time = |profile: &Value| {
            let found = curves
                .iter()
                .find(|row| advice["workload"] == row["workload"] && *profile == row["profile"]);
            found
                .filter(|row| row["outcome"] == "ok")
                .map(|row| number(row, "latency_ms"))
        };
        for size in advice["candidates"].as_array().unwrap() {
            if size["share"].as_f64().unwrap() >= 1.0 {
                continue;
            }
            let (Some(on_slice), Some(on_whole)) =
                (time(&size["profile"]), time(&"7g.40gb".into()))
            else {
                continue;
            };
            errors.push((size["slowdown"].as_f64().unwrap() * on_whole / on_slice - 1.0).abs());
            if on_slice / on_whole <= size["slowdown_bound"].as_f64().unwrap() {
                held += 1;
            }
        }
    }
    errors.sort_by(f64::total_cmp);
    let cases = errors.len();
    let median = errors[errors.len() / 2];
    println!("{cases} slices: median error {median:.3}, bound held for {held}");
    assert!(cases > 80);
    assert!(median < 0.15);
    assert!(held * 10 >= cases * 9);
}
