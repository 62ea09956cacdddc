//! The usage page's period, its download, and an owner's note.

use serde_json::json;

use super::server_of;
use crate::support::{
    Desk, Server,
    browser::{Browser, ENTER},
    rows,
};

/// In February the policy moved `ann/early`, which ran out of memory. In March, only bob and bea ran.
fn two_months(desk: &Desk) -> Server {
    let runs =
        "workload,team,gpu,profile,duration_s,policy,outcome,sm_active,memory_used_mib,started_at
ann/early,bio,A30,full,3600,,,0.01,900,2026-02-01
ann/early,bio,A30,1g.6gb,3600,apply,oom,0.04,900,2026-02-02
bob/late,cs,A30,full,7200,,,0.01,900,2026-03-01
bea/late,art,A30,full,10800,,,0.01,900,2026-03-02
";
    desk.write("prices.yaml", "currency: EUR\ndefault: 2");
    server_of(desk, runs, "--prices prices.yaml")
}

#[test]
#[ignore = "needs Chromium"]
fn every_table_follows_the_period() {
    let desk = Desk::new();
    let server = two_months(&desk);
    let browser = Browser::new(&desk);
    browser.open(&server, "/usage.html?by=workload&until=2026-02-28");
    for table in ["#list", "#moves", "#applied"] {
        browser.shows(table, "ann/early");
    }
    assert!(!browser.text("main").contains("/late"));
    browser.shows("#applied", "oom on 1g.6gb");
    browser.open(&server, "/usage.html?by=workload&since=2026-03-01");
    browser.shows("#list", "bob/late");
    assert!(!browser.text("main").contains("ann/early"));
}

#[test]
#[ignore = "needs Chromium"]
fn a_mistyped_date_keeps_the_other_choices() {
    let desk = Desk::new();
    let server = two_months(&desk);
    let browser = Browser::new(&desk);
    browser.open(&server, "/usage.html?by=team&since=2026-03-02");
    browser.press("input[name=until]", &format!("3/31{ENTER}"));
    browser.has_in_view("input[name=until] + [role=alert]", "To must be a date");
    assert_eq!(browser.texts(".list tbody .name"), ["art"]);
    assert_eq!(
        browser.script("[...new FormData(document.forms[0]).values()]"),
        json!(["2026-03-02", "3/31", "team", "", "today"])
    );
    assert_eq!(rows(&browser.download())[0]["name"], "art");
    for path in ["/usage.csv?until=3/31", "/note.html?owner=bob&until=3/31"] {
        assert_eq!(crate::report::page(&server, path).0, 400, "{path}");
    }
    browser.open(&server, "/usage.html?since=2026-03-02&until=2026-03-01");
    browser.has_in_view("[role=alert]", "To must not be before From");
}

#[test]
#[ignore = "needs Chromium"]
fn the_download_has_what_the_page_shows() {
    let desk = Desk::new();
    let server = two_months(&desk);
    let browser = Browser::new(&desk);
    browser.open(&server, "/usage.html?sort=name");
    browser.press("input[name=search]", &format!("B{ENTER}"));
    browser.has_in_view("[role=status]", "2 owners held 5 GPU-hours");
    browser.has_in_view("#list tbody tr", "bea");
    browser.shows("tfoot", "10.00 EUR");
    let cells = |row: &crate::support::Row| {
        ["name", "held_gpu_hours", "held_cost", "currency"]
            .map(|column| row[column].clone())
            .join(" ")
    };
    let download = browser.download();
    let downloaded: Vec<_> = rows(&download).iter().map(cells).collect();
    assert_eq!(
        downloaded,
        ["bea 3.0 6.0 EUR", "bob 2.0 4.0 EUR", "(total) 5.0 10.0 EUR"]
    );

    browser.open(&server, "/usage.html?search=nobody");
    assert_eq!(
        browser.download().trim_end(),
        download.lines().next().unwrap()
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_note_can_be_copied_and_downloaded() {
    let desk = Desk::new();
    let server = two_months(&desk);
    let browser = Browser::new(&desk);
    browser.open(&server, "/note.html?owner=bob");
    assert_eq!(
        browser.download(),
        desk.ok("usage --history migtune.db --prices prices.yaml --note bob")
    );
    browser.press(".note > .copy", ENTER);
    browser.shows(".note > .copy", "Copied");
    let copied = browser.script("String(getSelection())");
    let copied = copied.as_str().unwrap();
    assert!(
        copied.contains("held 2 GPU-hours") && copied.contains("bob/late"),
        "{copied}"
    );
}
