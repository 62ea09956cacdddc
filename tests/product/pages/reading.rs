//! That every page can be read at any width, and with large text.

use crate::support::{Desk, browser::Browser, repository};

/// The cells and the tiles that hold a number with no unit.
const BARE_NUMBERS: &str = "[...document.querySelectorAll('td, .tile strong, .bars .number')]
    .map(e => e.textContent).filter(text => /^[-0-9,.]+($| [(])/.test(text))";

#[test]
#[ignore = "needs Chromium"]
fn no_number_breaks_or_lacks_its_unit_and_no_backtick_shows() {
    let desk = Desk::new();
    let [runs, nodes, prices] = [
        "synthetic-cluster.csv",
        "synthetic-scontrol.txt",
        "prices.yaml",
    ]
    .map(|file| repository(&format!("examples/{file}")));
    desk.ok(&format!("import {runs} --history migtune.db"));
    let servers = [
        desk.serve("serve --demo"),
        desk.serve(&format!(
            "serve --no-sampling --nodes {nodes} --prices {prices}"
        )),
        desk.serve("serve --no-sampling --history empty.db"),
    ];
    let paths = [
        "/",
        "/usage.html",
        "/plan.html",
        "/policy.html",
        "/site.html",
        "/note.html?owner=simulated",
        "/note.html?owner=bob",
        "/workload?workload=simulated/chat-llm",
        "/workload?workload=bob/protein-fold&target=9h",
    ];
    for width in [320, 390, 768, 1280] {
        let browser = Browser::of_width(&desk, width);
        for server in &servers {
            for path in paths {
                browser.open(server, path);
                assert_eq!(
                    browser.script(BARE_NUMBERS),
                    serde_json::json!([]),
                    "{path}"
                );
                browser.set_text_size(200);
                browser.reads_well(&format!("{path} at {width} with large text"));
            }
        }
    }
}
