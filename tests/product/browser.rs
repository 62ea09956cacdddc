//! The report in Chromium, on a phone's screen and by keyboard. All runs are made up.

use serde_json::{Value, json};

use crate::{
    report::{HOSTILE, hostile_server},
    support::{Desk, Server, client, eventually, free_port, prometheus::start, repository},
};

const ENTER: &str = "\u{e007}";

/// A WebDriver session.
struct Browser {
    url: String,
    _driver: Server,
}

impl Browser {
    fn new(desk: &Desk) -> Self {
        let port = free_port();
        let driver = start(desk, &format!("chromedriver --port={port}"), port, "/status");
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
        let flags: Vec<_> =
            flags.split(' ').chain(rustix::process::geteuid().is_root().then_some("--no-sandbox")).collect();
        let options = json!({"args": flags, "mobileEmulation": {"deviceMetrics": {"width": 390, "height": 800}}});
        let mut browser = Self { url: format!("{}/session", driver.url), _driver: driver };
        let session = browser.send("", json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": options}}}));
        browser.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    fn send(&self, path: &str, body: Value) -> Value {
        client().post(format!("{}{path}", self.url)).json(&body).send().unwrap().json::<Value>().unwrap()["value"]
            .take()
    }

    fn script(&self, expression: &str) -> Value {
        self.send("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    fn open(&self, server: &Server, path: &str) {
        self.send("/url", json!({"url": format!("{}{path}", server.url)}));
        assert_eq!(self.script("document.documentElement.scrollWidth <= 390"), true, "{path} is too wide");
    }

    fn press(&self, selector: &str, keys: &str) {
        let found = self.send("/element", json!({"using": "css selector", "value": selector}));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        assert_eq!(self.send(&format!("/element/{id}/value"), json!({"text": keys})), Value::Null, "{selector}");
    }

    /// Waits until the first element that matches has the text.
    fn shows(&self, selector: &str, text: &str) {
        let read = format!("document.querySelector({})?.textContent", json!(selector));
        eventually(&format!("{text} in {selector}"), || self.script(&read).as_str()?.contains(text).then_some(()));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(client().delete(&self.url).send());
    }
}

fn example_server(desk: &Desk) -> Server {
    desk.ok(&format!("import {} --history migtune.db", repository("examples/synthetic-cluster.csv")));
    desk.serve("serve --no-sampling --record-interval 50ms")
}

#[test]
#[ignore = "needs Chromium"]
fn a_link_and_the_form_work_under_any_name() {
    let desk = Desk::new();
    let (server, browser) = (hostile_server(&desk, ""), Browser::new(&desk));
    for (row, name) in (1..).zip(HOSTILE) {
        browser.open(&server, "/");
        browser.press(&format!("tbody tr:nth-child({row}) a"), ENTER);
        browser.shows("h2", &format!("{name}: keep"));
        browser.press("input[name=target]", &format!("5h{ENTER}"));
        browser.shows("h2", &format!("{name}: move to 1g.6gb"));
        browser.shows("svg .target-text", "target 5h");
        assert_eq!(browser.script("document.title"), format!("{name} · migtune"));
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_mistyped_target_keeps_the_form_and_a_tried_one_says_what_it_means() {
    let desk = Desk::new();
    let (server, browser) = (example_server(&desk), Browser::new(&desk));
    for typed in ["2hh", "2"] {
        browser.open(&server, "/workload?workload=bob/protein-fold");
        browser.press("input[name=target]", &format!("{typed}{ENTER}"));
        browser.shows("input[name=target] + [role=alert]", "with its unit");
        assert_eq!(browser.script("document.activeElement.value"), typed);
    }
    for typed in ["95", "95%25", "0.95"] {
        browser.open(&server, &format!("/workload?workload=bob/protein-fold&target=12h&confidence={typed}"));
        browser.shows("main", "what 95% of runs should stay within");
    }
    for text in ["is not saved", "own deadline aside", r#"{workload: "bob/protein-fold", max_duration: "12h"}"#] {
        browser.shows("[role=status]", text);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_list_puts_risks_first_and_the_way_back_keeps_its_search() {
    let desk = Desk::new();
    let (server, browser) = (example_server(&desk), Browser::new(&desk));
    browser.open(&server, "/");
    browser.shows("tbody tr", "dave/climate-sim");
    browser.shows("tbody tr:nth-child(2)", "risk/daily-report");
    browser.shows("main", "GPU-hours from 2026-03-02 to 2026-03-08");
    browser.open(&server, "/?show=shrink&kind=batch&sort=name&search=e");
    browser.press("tbody a", ENTER);
    browser.shows("h2", "ann/hyperparam-sweep");
    browser.shows("h3", "The line to paste");
    browser.press(".copy", ENTER);
    browser.shows(".copy", "Copied");
    assert!(browser.script("String(getSelection())").as_str().unwrap().starts_with("#SBATCH --gres=gpu:"));
    browser.shows("tbody tr", "no: too little memory");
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
    let (server, browser) = (desk.serve("serve --demo"), Browser::new(&desk));
    browser.open(&server, "/usage.html");
    browser.open(&server, "/plan.html");
    for text in ["Made at", "Requests to change", "Rollout", "The site is from"] {
        browser.shows("main", text);
    }
    let labels = "[...document.querySelectorAll('.layouts > div')].slice(0, 2).map(e => getComputedStyle(e, '::before').content)";
    assert_eq!(browser.script(labels), json!(["\"Now: \"", "\"Proposed: \""]));
    browser.press("summary", ENTER);
    let download =
        client().get(browser.script("document.querySelector('details[open] a[download]').href").as_str().unwrap());
    browser.shows("details[open] pre", &download.send().unwrap().text().unwrap());
}

#[test]
#[ignore = "needs Chromium"]
fn an_emptied_history_and_a_wrong_address_say_what_to_do() {
    let desk = Desk::new();
    let (server, browser) = (example_server(&desk), Browser::new(&desk));
    browser.open(&server, "/plan.html");
    browser.shows(".layouts", "Proposed");
    assert_eq!(browser.script("document.querySelectorAll('[data-label=Now]').length"), 0);
    desk.ok("history prune --history migtune.db --before 1d --forget");
    for path in ["/", "/plan.html", "/usage.html"] {
        browser.open(&server, path);
        browser.shows("[role=status]", "Nothing is being recorded: this server has --no-sampling");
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
    desk.write("runs.csv", format!("workload,gpu,profile,throughput,latency_ms,batch_size,memory_used_mib\n{rows}"));
    desk.ok("import runs.csv --history migtune.db");
    let (server, browser) = (desk.serve("serve --no-sampling"), Browser::new(&desk));
    browser.open(&server, "/workload?workload=w");
    browser.shows("main", "The advice is for batch 8");
    browser.shows("main", "4 x 1g.6gb");
    browser.press("input[name=max_latency]", &format!("11ms{ENTER}"));
    browser.shows("h2", "w: keep");
}
