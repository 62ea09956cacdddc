//! Searching, paging, and the links from a count to its rows.

use super::{example_server, server_of};
use crate::support::{
    Desk,
    browser::{Browser, ENTER},
    repository,
};

#[test]
#[ignore = "needs Chromium"]
fn a_job_is_found_by_the_name_that_its_owner_gave_it() {
    let desk = Desk::new();
    let sacct = repository("examples/synthetic-sacct.txt");
    desk.ok(&format!(
        "import {sacct} --gpu A100-80GB --history migtune.db"
    ));
    let job = |number: u32| {
        format!("bob/exp-{number},name,{number},A30,full,3600,0.6,2026-03-0{number}\n")
    };
    let runs = format!(
        "workload,name_from,job_id,gpu,profile,duration_s,sm_active,started_at\n{}\
         ml/nightly,,ml/nightly-29012345-x7k2p,A30,full,60,,\ncy/old,,,A30,full,60,,\n",
        (1..=6).map(job).collect::<String>()
    );
    let tasks = "workload,job_id,job_alias,gpu,profile\ndee/array,9004,9003_0,A30,full\n";
    desk.write("tasks.csv", tasks)
        .ok("import tasks.csv --history migtune.db");
    let server = server_of(&desk, &runs, "");
    let browser = Browser::new(&desk);
    for (typed, selector, answer) in [
        ("sweep-20260301", ".job", "Job 101 (ann/sweep)"),
        ("SWEEP-2026", "tbody tr", "ann/sweep"),
        ("exp-4", ".job", "Job 4 (bob/exp)"),
        ("nightly-29012345", "tbody tr", "ml/nightly"),
        ("old-20250101", "tbody tr", "cy/old"),
        ("101", ".job", "Job 101"),
        ("101.batch", ".job", "Job 101"),
        ("9003", ".job", "Job 9003_0"),
        ("9003_[0-4]", ".job", "Job 9003_0"),
        ("no such job", "[role=status]", "No workload or job matches"),
    ] {
        browser.open(&server, "/");
        browser.press("input[name=search]", &format!("{typed}{ENTER}"));
        browser.shows("[role=status]", "Show all");
        browser.has_in_view(selector, answer);
        assert!(browser.texts("tbody tr").len() <= 1, "{typed}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn paging_and_the_way_back_keep_the_readers_place() {
    let desk = Desk::new();
    let runs: String = (100..350)
        .map(|number| format!("u{number}/w,A30,full,3600\n"))
        .collect();
    let server = server_of(
        &desk,
        &format!("workload,gpu,profile,duration_s\n{runs}"),
        "",
    );
    let browser = Browser::new(&desk);
    for list in ["/", "/usage.html"] {
        browser.open(&server, list);
        browser.follow("Next");
        browser.has_in_view("#list tbody tr", "u200");
        browser.press("#list tbody tr:nth-child(70) a", ENTER);
        browser.shows(".back", "Back to the list");
        browser.follow("Back to the list");
        browser.has_in_view("tr:target", "u269");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn each_count_in_the_headline_leads_to_its_rows() {
    let desk = Desk::new();
    let server = example_server(&desk);
    let browser = Browser::new(&desk);
    for path in ["/", "/usage.html?since=2026-03-08"] {
        browser.open(&server, path);
        let count = browser.text(".actions .lead a");
        browser.follow(&count);
        browser.has_in_view("tbody tr", "/");
        assert_eq!(
            format!("{} actions", browser.texts("tbody tr").len()),
            count,
            "{path}"
        );
    }
    browser.open(&server, "/");
    browser.press(".actions p.grow a", ENTER);
    browser.shows("[role=status]", "Show all");
    browser.has_in_view("tbody tr", "risk/daily-report");
}
