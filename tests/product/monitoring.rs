//! The rules and the dashboards, against a real Prometheus.

use std::sync::{Arc, Mutex};

use axum::{Router, routing::post};
use serde_json::Value;

use crate::support::{
    Desk, Server, client, eventually, files_in, free_port,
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

pub fn text(file: &str) -> String {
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
        let description = panel["description"].as_str().unwrap();
        assert!(description.contains(" Needs "), "{description}");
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

/// On the configuration in am.yml.
pub fn alertmanager(desk: &Desk) -> Server {
    let command = "prometheus-alertmanager --config.file=am.yml --storage.path=am --web.listen-address={} --cluster.listen-address=";
    start(desk, command, free_port(), "/-/ready")
}

/// Writes the rules, with waits of a second. Returns the lines of Prometheus's configuration that use them.
pub fn alerting_config(desk: &Desk, manager: &Server) -> String {
    let rules = text("rules/migtune.rules.yaml");
    let wait = regex::Regex::new(r"for: \w+").unwrap();
    desk.write("rules.yml", &*wait.replace_all(&rules, "for: 1s"));
    let target = manager.url.trim_start_matches("http://");
    format!(
        "rule_files: [rules.yml]\nalerting: {{alertmanagers: [{{static_configs: [{{targets: ['{target}']}}]}}]}}"
    )
}

/// The series that a query finds. The query must be valid.
pub fn query(prometheus: &Server, query: &str) -> Vec<Value> {
    let url = format!("{}/api/v1/query", prometheus.url);
    let request = client().post(url).form(&[("query", query)]);
    let reply: Value = request.send().unwrap().json().unwrap();
    assert_eq!(reply["status"], "success", "{query}: {reply}");
    reply["data"]["result"].as_array().unwrap().clone()
}

/// Runs every query of every dashboard. Returns the panels and the variables that none of their queries fills, sorted.
pub fn panels_without_data(prometheus: &Server, node: &str) -> Vec<String> {
    let finds_nothing = |expression: &str| {
        let mut expression = expression.replace("$node", node);
        for variable in ["$gpu_model", "$workload", "$owner"] {
            expression = expression.replace(variable, ".*");
        }
        query(prometheus, &expression).is_empty()
    };
    let mut empty = Vec::new();
    for dashboard in dashboards() {
        for panel in list(&dashboard["panels"]) {
            let targets = list(&panel["targets"]);
            let unanswered = targets
                .iter()
                .filter(|target| finds_nothing(target["expr"].as_str().unwrap()));
            if unanswered.count() == targets.len() {
                empty.push(panel["title"].as_str().unwrap().to_string());
            }
        }
        for variable in list(&dashboard["templating"]["list"]) {
            let definition = variable["query"].as_str().unwrap();
            if let Some(arguments) = definition.strip_prefix("label_values(")
                && let Some((series, label)) = arguments.trim_end_matches(')').rsplit_once(", ")
                && finds_nothing(&format!(
                    "{series} and {{{label}!=\"\", __name__=~\"migtune_.*_info\"}}"
                ))
            {
                empty.push(definition.into());
            }
        }
    }
    empty.sort();
    empty
}

/// The demo has migtune's own exporter. Its alerts wait a second here.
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
    let manager = alertmanager(&desk);
    let demo = desk.serve("serve --demo --record-interval 200ms");
    demo.post("/renewals?for=slurm&mode=advise", "");
    let config = scrape_config(&demo) + &alerting_config(&desk, &manager);
    let server = prometheus(
        desk.write("p.yml", config),
        free_port(),
        "--rules.alert.resend-delay=1s",
    );

    eventually("every panel", || {
        panels_without_data(&server, "simulated-node")
            .is_empty()
            .then_some(())
    });
    let expected = [
        "simulated/embed-docs: move",
        "simulated/risk-report may miss",
        "(simulated/notebook) has left its GPU idle",
        "GPU 7 of",
    ];
    for part in expected {
        eventually(part, || {
            received.lock().unwrap().contains(part).then_some(())
        });
    }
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
