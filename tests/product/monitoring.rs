//! The rules and the dashboards, against a real Prometheus.

use std::sync::{Arc, Mutex};

use axum::{Router, routing::post};
use serde_json::Value;

use crate::support::{
    Desk, client, eventually, files_in, free_port,
    mock::Mock,
    prometheus::{prometheus, scrape_config, start},
    repository,
};

fn dashboards() -> Vec<Value> {
    files_in(repository("dashboards").as_ref(), ".json")
        .iter()
        .map(|file| serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap())
        .collect()
}

fn text(file: &str) -> String {
    std::fs::read_to_string(repository(file)).unwrap()
}

/// The items of a list, which must have some.
fn list(value: &Value) -> &[Value] {
    let items = value.as_array().unwrap();
    assert!(!items.is_empty());
    items
}

#[test]
fn every_alert_has_its_runbook_section_and_both_tests() {
    let rules = text("rules/migtune.rules.yaml");
    let tests = text("rules/tests.yaml");
    let runbook = text("docs/runbook.md");
    let alerts: Vec<_> = rules
        .lines()
        .filter_map(|line| line.split_once("- alert: "))
        .map(|(_, name)| name)
        .collect();
    assert!(!alerts.is_empty());
    for alert in alerts {
        assert!(runbook.contains(&format!("## {alert}\n")), "{alert}");
        assert!(
            rules.contains(&format!("runbook.md#{}\n", alert.to_lowercase())),
            "{alert}"
        );
        let case = |expected: &str| {
            tests.contains(&format!(
                "alertname: {alert}\n        eval_time: 125m\n        exp_alerts:{expected}"
            ))
        };
        assert!(case("\n"), "{alert}");
        assert!(case(" []"), "{alert}");
    }
}

#[test]
fn panels_are_core_described_and_on_the_chosen_data_source() {
    for panel in dashboards()
        .iter()
        .flat_map(|dashboard| list(&dashboard["panels"]))
    {
        assert!(
            ["stat", "table", "timeseries", "bargauge"].contains(&panel["type"].as_str().unwrap())
        );
        assert!(panel["description"].is_string());
        assert!(panel["fieldConfig"]["defaults"]["unit"].is_string());
        assert_eq!(panel["datasource"]["uid"], "${datasource}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn rules_pass_their_tests() {
    assert!(
        Desk::new()
            .run(&format!(
                "promtool test rules {}",
                repository("rules/tests.yaml")
            ))
            .contains("SUCCESS")
    );
}

#[test]
#[ignore = "needs npm"]
fn dashboards_match_grafanas_schema() {
    let desk = Desk::new();
    desk.write("package.json", "{}")
        .run("npm install --silent @grafana/schema@13.2.3 typescript@5");
    let check = |dashboards: String| {
        // JSON has no enums, so each is widened to its values.
        let plain = "type Plain<T> = T extends string ? `${T}` : T extends number ? number : T extends object ? {[K in keyof T]: Plain<T[K]>} : T;";
        desk.write("check.ts", format!("import type {{Dashboard}} from '@grafana/schema';\n{plain}\nexport const all: Plain<Dashboard>[] = {dashboards};"));
        let checked = desk
            .program("node_modules/.bin/tsc --noEmit --strict --skipLibCheck --moduleResolution node check.ts")
            .output()
            .unwrap();
        String::from_utf8(checked.stdout).unwrap()
    };
    let all = serde_json::to_string_pretty(&dashboards()).unwrap();
    assert_eq!(check(all.clone()), "");
    assert!(check(all.replace("\"unit\":", "\"unitt\":")).contains("unitt"));
}

/// The alerts wait a second here, not hours.
#[test]
#[ignore = "needs Prometheus and Alertmanager"]
fn the_demo_fills_every_panel_and_its_alerts_reach_a_webhook() {
    let desk = Desk::new();
    let received = Arc::new(Mutex::new(String::new()));
    let inbox = received.clone();
    let webhook = Mock::http(Router::new().route(
        "/",
        post(async move |body: String| *inbox.lock().unwrap() += &body),
    ));
    desk.write("am.yml", format!("{{route: {{receiver: h, group_by: [alertname], group_wait: 1s, group_interval: 1s}}, receivers: [{{name: h, webhook_configs: [{{url: '{}'}}]}}]}}", webhook.url));
    let manager = start(
        &desk,
        "prometheus-alertmanager --config.file=am.yml --storage.path=am --web.listen-address={} --cluster.listen-address=",
        free_port(),
        "/-/ready",
    );
    let demo = desk.serve("serve --demo --record-interval 200ms");
    let hasty = regex::Regex::new(r"for: \w+")
        .unwrap()
        .replace_all(&text("rules/migtune.rules.yaml"), "for: 1s")
        .into_owned();
    let alerting = format!(
        "alerting: {{alertmanagers: [{{static_configs: [{{targets: ['{}']}}]}}]}}",
        manager.url.trim_start_matches("http://")
    );
    desk.write("rules.yml", hasty).write(
        "p.yml",
        format!(
            "{}rule_files: [rules.yml]\n{alerting}",
            scrape_config(&demo)
        ),
    );
    let server = prometheus(&desk, free_port(), "--rules.alert.resend-delay=1s");

    let answers = |query: &str| {
        let query = query
            .replace("$node", "simulated-node")
            .replace("$gpu_model", ".*")
            .replace("$workload", ".*");
        let reply: Value = client()
            .post(format!("{}/api/v1/query", server.url))
            .form(&[("query", &query)])
            .send()
            .unwrap()
            .json()
            .unwrap();
        assert_eq!(reply["status"], "success", "{query}: {reply}");
        reply["data"]["result"].get(0).map(drop)
    };
    for dashboard in dashboards() {
        for target in list(&dashboard["panels"])
            .iter()
            .flat_map(|panel| list(&panel["targets"]))
        {
            eventually(&target.to_string(), || {
                answers(target["expr"].as_str().unwrap())
            });
        }
        for query in list(&dashboard["templating"]["list"])
            .iter()
            .filter_map(|variable| variable["query"].as_str()?.strip_prefix("label_values("))
        {
            let (metric, label) = query.trim_end_matches(')').split_once(", ").unwrap();
            eventually(query, || answers(&format!("{metric}{{{label}!=\"\"}}")));
        }
    }
    let expected = [
        "simulated/embed-docs: move",
        "simulated/risk-report may miss",
        "simulated/notebook has held",
        "Underutilized",
        "NearlyFull",
        "GPU 7 of",
    ];
    for part in expected {
        eventually(part, || {
            received.lock().unwrap().contains(part).then_some(())
        });
    }
    assert!(
        !received
            .lock()
            .unwrap()
            .contains("GPU 3 of simulated-node uses")
    );
    assert!(
        desk.fails(
            1,
            &format!(
                "import --prometheus {} --since 10m --history real.db",
                server.url
            )
        )
        .contains("no GPU series")
    );
    desk.write("page.prom", demo.scrape().0)
        .run("sh -c 'promtool check metrics < page.prom'");
}
