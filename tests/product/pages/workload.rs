//! A workload's chart, its table, and a target that is tried and kept.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{example_server, serve_as_printed, server_of};
use crate::support::{
    Desk, Server,
    browser::{Browser, ENTER},
    files_in, shared,
};

/// For each size: its row's cells, whether its bound is drawn beyond the target, and whether its point is filled.
const SIZES: &str = "(() => {
    const chart = document.querySelector('svg.curve');
    const target = chart.querySelector('.target')?.y1.baseVal.value;
    const band = [...chart.querySelector('.band').points].reverse();
    const side = chart.ariaLabel.startsWith('Throughput') ? -1 : 1;
    return [...document.querySelector('.sizes tbody').rows].map((row, at) => ({
        cells: [...row.cells].map(cell => cell.textContent),
        beyond: side * (target - band[at].y),
        is_filled: chart.querySelectorAll('.point')[at].matches('.measured'),
    }));
})()";

fn check_size(size: &Value, page_text: &str) {
    let cell = |index: usize| size["cells"][index].as_str().unwrap();
    let beyond_target = size["beyond"].as_f64().unwrap();
    if cell(4) == "yes" {
        assert!(beyond_target <= 0.0, "{size}\n{page_text}");
    }
    if cell(4).ends_with("too slow") {
        assert!(beyond_target >= 0.0, "{size}\n{page_text}");
    }
    if cell(0).ends_with("(now)") {
        assert!(["measured", "runs here"].contains(&cell(3)), "{size}");
        assert_eq!(size["is_filled"], true);
    }
}

/// Checks the page of each workload that has sizes, and returns how many have.
fn check_every_chart(desk: &Desk, server: &Server) -> usize {
    let browser = Browser::new(desk);
    let report = server.get("/recommend").1;
    let all = report["recommendations"].as_array().unwrap().iter();
    let sized: Vec<_> = all
        .filter(|advice| advice["candidates"] != json!([]))
        .collect();
    for advice in &sized {
        let names = ["workload", "gpu"].map(|key| (key, advice[key].as_str().unwrap()));
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(names)
            .finish();
        browser.open(server, &format!("/workload?{query}"));
        let text = browser.text("main");
        for size in browser.script(SIZES).as_array().unwrap() {
            check_size(size, &text);
        }
        if advice["action"] == "keep"
            && advice["current_profile"] == "full"
            && advice["verdict"] == "keep"
        {
            assert!(
                !text.contains("its speed on that size is estimated"),
                "{text}"
            );
        }
    }
    sized.len()
}

#[test]
#[ignore = "needs Chromium"]
fn every_chart_and_table_agrees_with_its_verdicts() {
    let desk = Desk::new();
    assert!(check_every_chart(&desk, &example_server(&desk)) >= 8);
    assert!(check_every_chart(&desk, &desk.serve("serve --demo")) >= 8);

    // Runs that differ in length have a wide bound on their length, and none on their slowdown.
    let desk = Desk::new();
    let runs = [1000, 1400, 2000, 2900]
        .map(|seconds| format!("u/fit,A30,full,{seconds},0.9,900,unknown\n"));
    let header = "workload,gpu,profile,duration_s,sm_active,memory_used_mib,outcome\n";
    let server = server_of(&desk, &format!("{header}{}", runs.concat()), "");
    assert_eq!(check_every_chart(&desk, &server), 1);
}

#[test]
#[ignore = "needs Chromium and ../shared"]
fn shared_labs_charts_agree_with_their_verdicts() {
    let desk = Desk::new();
    let labs = files_in(&shared("data/labs"), ".csv").join(" ");
    desk.ok(&format!("import {labs} --history migtune.db"));
    assert!(check_every_chart(&desk, &desk.serve("serve --no-sampling")) > 150);
}

/// Jobs that are grouped into one workload by their names and their likeness.
fn numbered_jobs() -> String {
    let job =
        |number: u32| format!("ann/exp-{number},name,A30,full,3600,0.6,900,2026-03-0{number}\n");
    let header = "workload,name_from,gpu,profile,duration_s,sm_active,memory_used_mib,started_at\n";
    format!("{header}{}", (1..=6).map(job).collect::<String>())
}

#[test]
#[ignore = "needs Chromium"]
fn a_kept_target_outranks_an_entry_for_the_numbered_jobs() {
    let desk = Desk::new();
    let old = "- {workload: 'ann/exp-*', max_slowdown: 1.01}";
    desk.write("targets.yaml", format!("targets:\n{old}\n"));
    let server = server_of(
        &desk,
        &numbered_jobs(),
        "--targets targets.yaml --record-interval 50ms",
    );
    let browser = Browser::new(&desk);
    browser.open(&server, "/workload?workload=ann/exp");
    browser.press("input[name=target]", &format!("9h{ENTER}"));
    browser.shows("h2", "move to 1g.6gb");
    browser.shows("[role=status]", "above entry 1 (ann/exp-*)");
    let entry = browser.text("[role=status] pre");
    browser.follow("Back to the target in force");
    browser.shows("h2", "ann/exp: keep");

    desk.write("targets.yaml", format!("targets:\n{entry}\n{old}\n"));
    crate::support::eventually("the server to read the file", || {
        browser.open(&server, "/workload?workload=ann/exp");
        browser.text("h2").contains("move to 1g.6gb").then_some(())
    });
}

#[test]
#[ignore = "needs Chromium"]
fn a_server_without_a_targets_file_says_how_to_get_one() {
    let desk = Desk::new();
    let mut server = server_of(&desk, &numbered_jobs(), "");
    let browser = Browser::new(&desk);
    browser.open(&server, "/workload?workload=ann/exp&target=9h");
    desk.write("targets.yaml", browser.command_with("targets:"));
    server.stop(Signal::TERM);
    let server = serve_as_printed(&desk, &browser.command_with("--targets"));
    browser.open(&server, "/workload?workload=ann/exp");
    browser.shows("main", "9h (targets file)");
}

#[test]
#[ignore = "needs Chromium"]
fn a_mistyped_target_is_in_view() {
    let desk = Desk::new();
    let server = example_server(&desk);
    let browser = Browser::new(&desk);
    browser.open(&server, "/workload?workload=bob/protein-fold");
    browser.press("input[name=confidence]", &format!("20{ENTER}"));
    browser.has_in_view("[role=alert]", "from 50 to 99.9");
}

#[test]
#[ignore = "needs Chromium"]
fn a_targets_file_that_was_broken_by_an_edit_shows_at_the_top() {
    let desk = Desk::new();
    let server = server_of(
        desk.write("targets.yaml", "targets: []"),
        &numbered_jobs(),
        "--targets targets.yaml --record-interval 50ms",
    );
    let browser = Browser::new(&desk);
    desk.write("targets.yaml", "targets: [oops");
    crate::support::eventually("the banner", || {
        browser.open(&server, "/workload?workload=ann/exp");
        browser.texts(".unread-targets").pop()
    });
    browser.has_in_view(".unread-targets", "targets.yaml");
}
