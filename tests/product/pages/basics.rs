//! The pages' links, forms and lists.

use serde_json::json;

use super::example_server;
use crate::{
    report::{HOSTILE, hostile_server},
    support::{
        Desk,
        browser::{Browser, ENTER},
        eventually, rows as rows_of,
    },
};

#[test]
#[ignore = "needs Chromium"]
fn a_link_and_the_form_work_under_any_name() {
    let desk = Desk::new();
    let server = hostile_server(&desk, "");
    let browser = Browser::new(&desk);
    for (row, name) in (1..).zip(HOSTILE) {
        browser.open(&server, "/");
        browser.press(&format!("tbody tr:nth-child({row}) a"), ENTER);
        browser.shows("h2", &format!("{name}: keep"));
        browser.press("input[name=target]", &format!("5h{ENTER}"));
        browser.shows("h2", &format!("{name}: move to 1g.6gb"));
        browser.shows("svg .target-text", "target 5h");
        assert_eq!(
            browser.script("document.title"),
            format!("{name} · migtune")
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_mistyped_target_keeps_the_form_and_a_tried_one_says_what_it_means() {
    let desk = Desk::new();
    let server = example_server(&desk);
    let browser = Browser::new(&desk);
    for typed in ["2hh", "2"] {
        browser.open(&server, "/workload?workload=bob/protein-fold");
        browser.press("input[name=target]", &format!("{typed}{ENTER}"));
        browser.shows("input[name=target] + [role=alert]", "with its unit");
        assert_eq!(browser.script("document.activeElement.value"), typed);
    }
    for typed in ["95", "95%25", "0.95"] {
        browser.open(
            &server,
            &format!("/workload?workload=bob/protein-fold&target=12h&confidence={typed}"),
        );
        browser.shows("main", "what 95% of runs should stay within");
    }
    for text in [
        "is not saved",
        "own deadline aside",
        "This target cannot be kept",
        "confidence cannot be kept",
    ] {
        browser.shows("[role=status]", text);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_list_puts_risks_first_and_the_way_back_keeps_its_search() {
    let desk = Desk::new();
    let server = example_server(&desk);
    let browser = Browser::new(&desk);
    browser.open(&server, "/");
    browser.shows("tbody tr", "risk/daily-report");
    browser.shows("tbody tr:nth-child(2)", "dave/climate-sim");
    browser.shows("main", "GPU-hours from 2026-03-02 to 2026-03-08");
    browser.open(&server, "/?show=shrink&kind=batch&sort=name&search=e");
    browser.press("tbody a", ENTER);
    browser.shows("h2", "ann/hyperparam-sweep");
    browser.shows("h3", "The line to paste");
    browser.press(".copy", ENTER);
    browser.shows(".copy", "Copied");
    eventually("the button to reset", || {
        (browser.text(".copy") == "Copy").then_some(())
    });
    assert!(
        browser
            .script("String(getSelection())")
            .as_str()
            .unwrap()
            .starts_with("#SBATCH --gres=gpu:")
    );
    browser.shows("tbody tr", "no: too little memory");
    assert_eq!(
        browser
            .script("document.querySelector('header [aria-current]').href == document.querySelector('.back a').href"),
        true
    );
    browser.press(".back a", ENTER);
    browser.shows("h1", "Workloads");
    assert_eq!(
        browser.script("[...new FormData(document.forms[0]).values()]"),
        json!(["e", "shrink", "batch", "name"])
    );
}

#[test]
#[ignore = "needs Chromium"]
fn the_plan_has_its_requests_its_configuration_and_its_labels() {
    let desk = Desk::new();
    let server = desk.serve("serve --demo");
    let browser = Browser::new(&desk);
    browser.open(&server, "/usage.html");
    browser.open(&server, "/plan.html");
    for text in [
        "Made at",
        "Requests to change",
        "Rollout",
        "The site is from",
    ] {
        browser.shows("main", text);
    }
    let labels = "[...document.querySelectorAll('.layouts > div')].slice(0, 2).map(e => getComputedStyle(e, '::before').content)";
    assert_eq!(
        browser.script(labels),
        json!(["\"Now: \"", "\"Proposed: \""])
    );
    browser.press("#configuration summary", ENTER);
    let download = browser
        .script("decodeURIComponent(document.querySelector('details[open] a[download]').href)");
    assert_eq!(
        download,
        format!(
            "data:text/plain;charset=utf-8,{}",
            browser.text("#configuration pre")
        )
    );
    browser.shows(".verdict", "Apply this plan");
}

#[test]
#[ignore = "needs Chromium"]
fn an_emptied_history_and_a_wrong_address_say_what_to_do() {
    let desk = Desk::new();
    let server = example_server(&desk);
    let browser = Browser::new(&desk);
    browser.open(&server, "/plan.html");
    browser.shows(".layouts", "Proposed");
    assert_eq!(
        browser.script("document.querySelectorAll('[data-label=Now]').length"),
        0
    );
    desk.ok("history prune --history migtune.db --before 1d --forget");
    server.wait_for_workloads(0);
    for path in ["/", "/plan.html", "/usage.html"] {
        browser.open(&server, path);
        browser.shows(
            "[role=status]",
            "Nothing is being recorded: this server has --no-sampling",
        );
        browser.shows("main", "migtune import");
    }
    browser.open(&server, "/no/such/page");
    browser.press("header a", ENTER);
    browser.shows("h1", "No runs yet");
}

#[test]
#[ignore = "needs Chromium"]
fn a_service_shows_its_setting_its_splits_and_a_latency_field() {
    let desk = Desk::new();
    let rows = "w,A30,full,400,10,8,900\nw,A30,1g.6gb,350,12,8,900\n";
    desk.write(
        "runs.csv",
        format!("workload,gpu,profile,throughput,latency_ms,batch_size,memory_used_mib\n{rows}"),
    );
    desk.ok("import runs.csv --history migtune.db");
    let server = desk.serve("serve --no-sampling");
    let browser = Browser::new(&desk);
    browser.open(&server, "/workload?workload=w");
    assert_eq!(browser.text("p.soft strong"), "batch 8");
    browser.shows("main", "4 x 1g.6gb");
    browser.press("input[name=max_latency]", &format!("11ms{ENTER}"));
    browser.shows("h2", "w: keep");
}

#[test]
#[ignore = "needs Chromium"]
fn the_empty_pages_command_fills_this_servers_history() {
    let desk = Desk::new();
    let elsewhere = Desk::new();
    let server = desk.serve("serve --no-sampling --history 'our runs.db'");
    let browser = Browser::new(&desk);
    browser.open(&server, "/");
    elsewhere.write(
        "runs.csv",
        "workload,gpu,profile,duration_s\nw,A30,full,60\n",
    );
    super::run_as_printed(&elsewhere, &browser.command_with("import runs.csv"));
    server.wait_for_workloads(1);
    browser.open(&server, "/");
    browser.shows("tbody", "w");
}

#[test]
#[ignore = "needs Chromium"]
fn a_kept_target_gives_what_was_tried() {
    let desk = Desk::new();
    let old = "- {workload: 'a/*', max_slowdown: 1.01, memory: 10GiB}";
    desk.write(
        "runs.csv",
        "workload,gpu,profile,duration_s\na/w,A30,full,3600\n",
    )
    .ok("import runs.csv --history migtune.db");
    desk.write("targets.yaml", format!("targets:\n{old}\n"));
    let server = desk.serve("serve --no-sampling --targets targets.yaml");
    let browser = Browser::new(&desk);
    browser.open(&server, "/workload?workload=a/w&target=9h&confidence=99.9");
    browser.shows("h2", "move to 2g.12gb");
    browser.shows("[role=status]", "above entry 1 (a/*)");
    desk.write(
        "targets.yaml",
        format!("targets:\n{}\n{old}\n", browser.text("[role=status] pre")),
    );
    assert_eq!(
        desk.json("recommend runs.csv --targets targets.yaml")["recommendations"][0]["profile"],
        "2g.12gb"
    );
}

#[test]
#[ignore = "needs Chromium"]
fn usage_includes_its_last_day_and_downloads_what_it_shows() {
    let desk = Desk::new();
    let moved = (0..101)
        .map(|n| format!("b/w{n},A30,full,60,2026-02-01\nb/w{n},A30,1g.6gb,60,2026-03-01\n"));
    let rows = moved.collect::<String>()
        + "a/w,A30,full,36000,2026-03-02\na/w,A30,full,36000,2026-03-03\nc/w,A30,full,60,\n";
    desk.write(
        "runs.csv",
        format!("workload,gpu,profile,duration_s,started_at\n{rows}"),
    )
    .ok("import runs.csv --history migtune.db");
    let server = desk.serve("serve --no-sampling");
    let browser = Browser::new(&desk);
    browser.open(&server, "/usage.html?since=2026-03-01&until=2026-03-02");
    for text in [
        "from 2026-03-01 to 2026-03-02",
        "101 workloads ran on less than before",
        "Not counted",
    ] {
        browser.shows("main", text);
    }
    assert_eq!(rows_of(&browser.download())[0]["held_gpu_hours"], "10.0");
    browser.press("tbody a", ENTER);
    browser.shows("main", "held 10 GPU-hours");
    browser.press(".back a", ENTER);
    browser.shows("h1", "Usage");
    assert_eq!(
        browser.script("document.forms[0].until.value"),
        "2026-03-02"
    );
}

#[test]
#[ignore = "needs Chromium"]
fn the_list_is_readable_on_a_tablet_and_the_tabs_with_large_text() {
    let desk = Desk::new();
    let server = example_server(&desk);
    for width in [740, 768, 1030] {
        let browser = Browser::of_width(&desk, width);
        browser.open(&server, "/");
        assert_eq!(
            browser.script("document.querySelector('td[data-label=Why]').offsetWidth > 200"),
            true,
            "{width}"
        );
    }
    let browser = Browser::new(&desk);
    browser.open(&server, "/");
    browser.shows(".actions li", "release");
    browser.set_text_size(200);
    assert_eq!(
        browser.script(
            "document.querySelector('header a:last-child').getBoundingClientRect().right <= 390"
        ),
        true
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_slice_too_small_for_a_model_and_a_job_that_never_finished_read_plainly() {
    let desk = Desk::new();
    let llm = json!({"engine": "vllm", "cache_tokens": 400_000, "peak_use": 0.01, "max_len": 8192, "bytes_per_token": 131_072, "memory_part": 0.9});
    let runs = json!([
        {"workload": "chat", "gpu": "A100-80GB", "profile": "full", "duration_s": 90_000, "outcome": "running", "llm": llm.to_string()},
        {"workload": "late", "gpu": "A100-80GB", "profile": "1g.10gb", "duration_s": 600, "outcome": "timeout"},
    ]);
    desk.write("runs.json", runs.to_string())
        .ok("import runs.json --history migtune.db");
    let server = desk.serve("serve --no-sampling");
    let browser = Browser::new(&desk);
    browser.open(&server, "/workload?workload=chat");
    browser.shows(".bars", "no room beside its model");
    browser.open(&server, "/workload?workload=late");
    browser.shows("h2", "late: grow to full");
}
