//! The log that a job keeps with nvidia-smi. All readings are made up.

use chrono::{NaiveDateTime, TimeDelta};

use crate::{
    sources::{column, imported},
    support::{BINARY, Desk},
};

const HEADER: &str = "timestamp, index, name, utilization.gpu [%], memory.used [MiB]\n";

/// One line a minute, from a time as the node's clock shows it.
fn lines(from: &str, minutes: i64, mib: u32) -> String {
    let start = NaiveDateTime::parse_from_str(from, "%Y-%m-%d %H:%M").unwrap();
    let line = |minute| {
        let time = (start + TimeDelta::minutes(minute)).format("%Y/%m/%d %H:%M:%S%.3f");
        format!("{time}, 0, NVIDIA A30, 10 %, {mib} MiB\n")
    };
    (0..minutes).map(line).collect()
}

/// Each job's seconds and peak.
fn jobs(log: &str) -> Vec<String> {
    let mut rows = imported(&Desk::new(), log, "");
    rows.sort_by_key(|row| row["started_at"].clone());
    rows.iter()
        .map(|row| format!("{}s {}MiB", row["duration_s"], row["memory_used_mib"]))
        .collect()
}

#[test]
fn gives_a_run_for_each_job_on_the_gpus_that_it_used() {
    let line = |time: &str, index, busy, mib| {
        format!("2026/03/02 {time}:00.10{index}, {index}, NVIDIA A30, {busy} %, {mib} MiB\n")
    };
    let query = |time, mib| line(time, 0, 0, 4) + &line(time, 1, 10, mib);
    let queries = [
        ("10:00", 2000),
        ("10:05", 6000),
        ("10:10", 3000),
        ("14:00", 900),
        ("14:05", 950),
    ]
    .map(|(time, mib)| query(time, mib));
    let log = format!(
        "timestamp, index, name, utilization.gpu [%], memory.used [MiB]\n{}2026/03/02 14:10:00.100, 0, NV",
        queries.concat()
    );
    let rows = imported(&Desk::new(), &log, "--name fit");
    assert_eq!(column(&rows, "memory_used_mib"), ["6000", "950"]);
    assert_eq!(column(&rows, "gpu_count"), ["", ""]);
    assert_eq!(column(&rows, "gr_engine_active"), ["0.1", "0.1"]);

    let desk = Desk::new();
    desk.write(
        "log.csv",
        "timestamp, name, utilization.gpu [%]\n2026/03/02 10:00:00.100, A30, 1 %\n2026/03/02 10:00:00.102, A30, 90 %\n",
    );
    assert!(desk.fails(1, "recommend log.csv").contains("several GPUs"));
    desk.write(
        "log.csv",
        "timestamp, name, utilization.gpu [%]\n2026/03/02 10:00:00.100, A30, [N/A]\n",
    );
    assert!(desk.fails(1, "recommend log.csv").contains("under MIG"));
}

#[test]
fn a_header_starts_a_job_unless_every_query_has_one() {
    let first = lines("2026-03-02 10:00", 11, 2000);
    let second = lines("2026-03-02 10:11", 21, 9000);
    assert_eq!(
        jobs(&format!("{HEADER}{first}{HEADER}{second}")),
        ["600s 2000MiB", "1200s 9000MiB"]
    );
    let in_a_loop: String = first
        .lines()
        .map(|line| format!("{HEADER}{line}\n"))
        .collect();
    assert_eq!(jobs(&in_a_loop), ["600s 2000MiB"]);
}

#[test]
fn a_header_with_other_columns_is_named() {
    let job = lines("2026-03-02 10:00", 3, 2000);
    let desk = Desk::new();
    desk.write(
        "log.csv",
        format!("{HEADER}{job}timestamp, name, utilization.gpu [%]\n{job}"),
    );
    assert!(
        desk.fails(1, "recommend log.csv")
            .contains("line 5, column timestamp: this header differs")
    );
}

#[test]
fn a_cut_line_keeps_its_whole_cells_at_the_end_and_before_the_next_job() {
    let whole = format!("{HEADER}{}", lines("2026-03-02 10:00", 10, 2000));
    let next_job = format!("{HEADER}{}", lines("2026-03-02 10:20", 6, 500));
    for (cut, expected) in [
        (
            "2026/03/02 10:10:00.000, 0, NVIDIA A30, 10 %, 21000 MiB",
            "600s 21000MiB",
        ),
        (
            "2026/03/02 10:10:00.000, 0, NVIDIA A30, 10 %, 2100",
            "600s 2000MiB",
        ),
        ("2026/03/02 10:10:00.000, 0, NVID", "600s 2000MiB"),
        ("2026/03/02 10:1", "540s 2000MiB"),
    ] {
        assert_eq!(jobs(&format!("{whole}{cut}")), [expected], "{cut}");
        assert_eq!(
            jobs(&format!("{whole}{cut}{next_job}")),
            [expected, "300s 500MiB"],
            "{cut}"
        );
    }
}

#[test]
fn a_log_that_has_grown_since_its_import_is_still_one_run() {
    let desk = Desk::new();
    let whole = lines("2026-03-02 10:00", 40, 900) + &lines("2026-03-02 10:40", 21, 1061);
    for minutes in [10, 61, 30] {
        let so_far: String = whole.split_inclusive('\n').take(minutes).collect();
        imported(&desk, &format!("{HEADER}{so_far}"), "");
    }
    let rows = desk.runs("h.db");
    assert_eq!(
        [
            column(&rows, "duration_s"),
            column(&rows, "memory_used_mib")
        ],
        [["3600"], ["1061"]]
    );
}

#[test]
fn a_change_of_the_clocks_neither_splits_a_job_nor_changes_its_length_in_any_zone() {
    let in_spring = lines("2026-03-29 01:00", 60, 900) + &lines("2026-03-29 03:00", 61, 900);
    let in_autumn = lines("2026-10-25 02:00", 60, 900) + &lines("2026-10-25 02:00", 61, 900);
    for log in [in_spring, in_autumn] {
        for zone in ["UTC0", "CET-1CEST,M3.5.0,M10.5.0/3"] {
            let desk = Desk::new();
            desk.write("log.csv", format!("{HEADER}{log}"));
            desk.run(&format!(
                "env TZ={zone} {BINARY} import log.csv --history h.db"
            ));
            assert_eq!(column(&desk.runs("h.db"), "duration_s"), ["7200"], "{zone}");
        }
    }
}

#[test]
fn an_hours_pause_on_an_ordinary_day_is_no_change_of_the_clocks() {
    let log = lines("2026-12-02 01:00", 60, 900) + &lines("2026-12-02 03:00", 61, 800);
    assert_eq!(
        jobs(&format!("{HEADER}{log}")),
        ["3540s 900MiB", "3600s 800MiB"]
    );
}

#[test]
fn an_impossible_or_failed_reading_is_left_out() {
    let log = format!("{HEADER}{}", lines("2026-03-02 10:00", 10, 900));
    for (good, bad) in [
        ("10 %", "4294967295 %"),
        ("10 %", "ERR!"),
        ("900 MiB", "4294967295 MiB"),
        (
            "900 MiB\n",
            "900 MiB\nUnable to determine the device handle for GPU0000:3B:00.0: Unknown Error\n",
        ),
    ] {
        let run = &imported(&Desk::new(), &log.replacen(good, bad, 1), "")[0];
        assert_eq!(
            [&run["gr_engine_active"], &run["memory_used_mib"]],
            ["0.1", "900"],
            "{bad}"
        );
    }
}
