//! The plan's drawings, and its options.

use serde_json::Value;

use super::{as_on_a_page, server_of};
use crate::support::{
    Desk,
    browser::{Browser, ENTER},
    queue::Queue,
};

/// Twelve nodes of one GPU, for which light jobs queue each day. One more node has slices of a model with no jobs.
fn crowded_site(desk: &Desk) -> String {
    let nodes: String = (10..22)
        .map(|number| format!("- {{name: n{number}, gpu: A30, count: 1}}\n"))
        .collect();
    desk.write(
        "nodes.yaml",
        format!(
            "nodes:\n{nodes}- {{name: other, gpu: A100-40GB, gpus: [{{instances: [3g.20gb]}}]}}"
        ),
    );
    let mut queue = Queue::for_devices(12);
    let mut runs =
        "workload,gpu,profile,duration_s,sm_active,memory_used_mib,submitted_at,started_at\n"
            .to_string();
    for day in 0..3 {
        let submitted_at = 1_772_323_200 + day * 86_400;
        for _ in 0..40 {
            let started_at = queue.start(submitted_at, 3600, 1);
            runs += &format!("u/light,A30,full,3600,0.01,900,{submitted_at},{started_at}\n");
        }
    }
    runs
}

fn changed_nodes(plan: &Value) -> Vec<&str> {
    let nodes = plan["nodes"].as_array().unwrap().iter();
    let changed = nodes.filter(|node| node["gpus"][0]["changed"] == true);
    changed.map(|node| node["name"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs Chromium"]
fn every_changed_node_is_drawn_and_no_slice_in_use_is_called_unneeded() {
    let desk = Desk::new();
    let server = server_of(&desk, &crowded_site(&desk), "--nodes nodes.yaml");
    let plan = server.get("/plan").1;
    let changed = changed_nodes(&plan);
    assert!(changed.len() > 8, "{changed:?}");
    let browser = Browser::new(&desk);
    browser.open(&server, "/plan.html");
    assert_eq!(
        browser.texts("section > .alike .name"),
        [changed.join(", ")]
    );
    browser.shows(".unchanged", "left as it is");
    assert_eq!(browser.texts(".spare"), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_form_gives_the_plan_of_the_same_flags() {
    let desk = Desk::new();
    let server = server_of(&desk, &crowded_site(&desk), "--nodes nodes.yaml");
    let browser = Browser::new(&desk);
    browser.open(&server, "/plan.html?since=2026-03-02");
    browser.follow("u/light");
    browser.shows("h2", "Under the plan, ask for 1g.6gb");
    browser.follow("Back to the list");
    browser.press("input[name=only]", &format!("n[10-11]{ENTER}"));
    browser.shows(".unchanged h3", "2 nodes alike");
    let plan = desk
        .json("plan --history migtune.db --nodes nodes.yaml --since 2026-03-02 --only n[10-11]");
    assert_eq!(browser.text(".verdict"), as_on_a_page(&plan["verdict"]));
    browser.shows(
        "main",
        &format!("{} jobs from 2026-03-02", plan["replay"]["today"]["jobs"]),
    );

    browser.open(&server, "/plan.html");
    browser.press("input[name=time_limit]", &format!("5m{ENTER}"));
    browser.has_in_view("[role=alert]", "up to 30s");
    browser.open(&server, "/plan.html?only=nowhere");
    browser.has_in_view("[role=alert]", "nowhere");
    browser.follow("Back to the plan without options");
    browser.shows("h2", "Replayed");
}

#[test]
#[ignore = "needs Chromium"]
fn what_the_banner_suggests_is_a_link() {
    let desk = Desk::new();
    let server = desk.serve("serve --demo");
    let browser = Browser::new(&desk);
    browser.open(&server, "/plan.html");
    assert_eq!(
        browser.texts("ul.banner code"),
        browser.texts("ul.banner a")
    );
    assert!(!browser.texts(".spare").is_empty());
    browser.follow("--moves all");
    browser.shows(".verdict", "will edit their scripts");
    browser.shows("#list", "by its owner");
    browser.follow("migtune policy --mode apply");
    browser.shows("main", "Turning it on");
    let address =
        browser.script("document.querySelector('a[href^=\"policy?\"]').getAttribute('href')");
    assert!(server.get(&format!("/{}", address.as_str().unwrap())).1["entries"].is_array());
}

#[test]
fn a_plan_without_a_site_names_the_models_whose_jobs_are_too_old() {
    let desk = Desk::new();
    desk.write("runs.csv", "workload,gpu,profile,duration_s,started_at\nu/old,A30,full,60,2026-01-01\nu/new,A100-40GB,full,60,2026-03-01\n");
    assert!(
        desk.ok("plan runs.csv")
            .contains("No job has run on A30 since")
    );
    assert!(
        desk.fails(1, "plan runs.csv --gpu A30")
            .contains("An earlier --since")
    );
}
