//! The report page, the advice as metrics, and the demo.

use serde_json::{Value, json};

use crate::{
    recommend::{candidate, find},
    support::{Desk, Server, client, repository},
};

pub const HOSTILE: [&str; 3] = [
    "<script>document.title='owned'</script>",
    "=cmd|' /C calc'!A0",
    "a\"b\\c&x=#",
];

pub fn hostile_server(desk: &Desk, flags: &str) -> Server {
    let runs = HOSTILE.map(|name| json!({"workload": name, "gpu": "A30", "profile": "full", "duration_s": 3600, "sm_active": 0.4, "memory_used_mib": 900}));
    desk.write("runs.json", json!(runs).to_string())
        .ok("import runs.json --history migtune.db");
    desk.serve(&format!(
        "serve --no-sampling --record-interval 50ms {flags}"
    ))
}

pub fn page(server: &Server, path: &str) -> (u16, String) {
    let reply = client()
        .get(format!("{}{path}", server.url))
        .send()
        .unwrap();
    (reply.status().as_u16(), reply.text().unwrap())
}

#[test]
fn names_stay_text_in_pages_and_metrics() {
    let desk = Desk::new();
    let server = hostile_server(&desk, "");
    let scrape = server.scrape_until("the advice", |s| s.has("migtune_workload_info", &[]));
    assert!(scrape.has(
        "migtune_workload_bound_seconds",
        &[r#"workload="a\"b\\c&x=#""#]
    ));
    let script = "/workload?workload=%3Cscript%3Edocument.title%3D%27owned%27%3C%2Fscript%3E";
    for html in [
        page(&server, "/").1,
        page(&server, "/usage.html?by=workload").1,
        desk.ok("usage runs.json --by workload --output html"),
        page(&server, script).1,
        page(&server, "/workload?workload=<script>").1,
        desk.ok("recommend runs.json --output html"),
    ] {
        assert!(html.contains("&lt;script&gt;"), "{html}");
        assert!(!html.contains("<script"), "{html}");
        assert!(!html.contains("src="), "{html}");
    }
    assert_eq!(page(&server, &format!("{script}&target=soon")).0, 400);
}

#[test]
fn the_advice_follows_new_runs_within_its_cap() {
    let desk = Desk::new();
    let server = hostile_server(&desk, "--max-workloads 2");
    let scrape = server.scrape_until("the plan", |s| s.has("migtune_plan_layout_info", &[]));
    assert_eq!(scrape.values("migtune_workload_info", &[]).len(), 2);
    assert_eq!(scrape.values("migtune_workloads_omitted", &[]), vec![1.0]);
    server.post(
        "/runs",
        "workload,gpu,profile,duration_s,target_s\nlate,A30,full,100,50",
    );
    server.scrape_until("the new advice", |s| {
        s.has("migtune_workload_info", &["late", "no_fit"])
            && s.has("migtune_http_requests_total", &["/runs", "200"])
    });
}

#[test]
fn ten_thousand_workloads_make_a_small_page_that_can_be_searched() {
    let desk = Desk::new();
    let runs: String = (0..10_000).map(|n| format!("w{n},A30,full\n")).collect();
    desk.write("runs.csv", format!("workload,gpu,profile\n{runs}"))
        .ok("import runs.csv --history migtune.db");
    let server = desk.serve("serve --no-sampling");
    let last = page(&server, "/?page=100").1;
    let found = page(&server, "/?search=W999").1;
    assert!(last.len() < 200_000);
    assert!(last.contains("Page 100 of 100"));
    assert_eq!(found.matches("href=\"workload?").count(), 11);
}

#[test]
fn the_demo_says_that_it_is_simulated_and_keeps_out_of_real_histories() {
    let desk = Desk::new();
    assert!(
        desk.fails(2, "serve --demo --history real.db")
            .contains("cannot be used with")
    );
    let server = desk.serve("serve --demo");
    let report = server.get("/recommend").1;
    let advice = report["recommendations"].as_array().unwrap();
    assert_eq!(advice.len(), 10);
    assert!(advice.iter().all(|advice| {
        advice["workload"]
            .as_str()
            .unwrap()
            .starts_with("simulated/")
    }));
    assert_eq!(find(&report, "simulated/embed-docs")["profile"], "1g.10gb");
    let verdicts = ["chat-llm", "busy-llm"]
        .map(|name| find(&report, &format!("simulated/{name}"))["verdict"].clone());
    assert_eq!(verdicts, ["shrink", "grow"]);
    assert!(
        candidate(find(&report, "simulated/chat-llm"), "full")["llm"]["cache_tokens"].is_number()
    );
    assert!(
        page(&server, "/workload?workload=simulated/chat-llm")
            .1
            .contains("<h3>As an LLM server</h3>")
    );
    assert!(page(&server, "/").1.contains("Simulated data."));
    assert!(desk.path("").read_dir().unwrap().next().is_none());
    server.scrape_until("the mark", |s| s.values("migtune_simulated", &[]) == [1.0]);
}

#[test]
fn the_api_describes_its_routes_and_parameters() {
    let desk = Desk::new();
    let server = desk.serve("serve --no-sampling");
    let api = server.get("/openapi.json").1;
    assert_eq!(
        api["paths"].as_object().unwrap().keys().collect::<Vec<_>>(),
        [
            "/clear-failures",
            "/healthz",
            "/job",
            "/pauses",
            "/plan",
            "/policy",
            "/policy-status",
            "/readyz",
            "/recommend",
            "/renewals",
            "/runs",
            "/site",
            "/usage",
            "/workloads"
        ]
    );
    assert_eq!(api["components"]["schemas"]["Verdict"]["enum"][3], "no_fit");
    for path in ["/recommend", "/plan", "/usage"] {
        let parameters = api["paths"][path]["get"]["parameters"].as_array().unwrap();
        assert!(!parameters.is_empty(), "{path}");
        for parameter in parameters {
            let reply = server
                .get(&format!("{path}?{}=x", parameter["name"].as_str().unwrap()))
                .1;
            assert!(!reply.to_string().contains("unknown parameter"), "{reply}");
        }
    }
}

#[test]
fn every_metric_is_documented() {
    let desk = Desk::new();
    let docs = std::fs::read_to_string(repository("docs/metrics.md")).unwrap();
    let served = hostile_server(&desk, "")
        .scrape_until("a round", |s| s.has("migtune_http_requests_total", &[]))
        .0;
    let pages = served + &std::fs::read_to_string(repository("tests/golden/ampere.prom")).unwrap();
    let names: Vec<_> = pages
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE migtune_")?.split(' ').next())
        .collect();
    assert!(names.len() > 30, "{names:?}");
    let undocumented: Vec<_> = names
        .into_iter()
        .filter(|name| !docs.contains(&format!("`{name}`")))
        .collect();
    assert_eq!(undocumented, [""; 0]);
}

/// Adds the path of each field, and each parameter, under `schema` that has no description.
fn find_undescribed(schema: &Value, path: &str, found: &mut Vec<String>) {
    let lacks_description = |part: &Value| part["description"].as_str().is_none_or(str::is_empty);
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        if lacks_description(field) {
            found.push(format!("{path}/{name}"));
        }
    }
    if schema["in"] == "query" && lacks_description(schema) {
        found.push(format!("{path}/{}", schema["name"]));
    }
    for (name, part) in schema.as_object().into_iter().flatten() {
        find_undescribed(part, &format!("{path}/{name}"), found);
    }
    for part in schema.as_array().into_iter().flatten() {
        find_undescribed(part, path, found);
    }
}

#[test]
fn every_field_of_the_api_has_a_description() {
    let desk = Desk::new();
    let api = desk.serve("serve --no-sampling").get("/openapi.json").1;
    assert!(api.to_string().matches("\"description\"").count() > 500);
    let mut undescribed = Vec::new();
    find_undescribed(&api, "", &mut undescribed);
    assert_eq!(undescribed, [""; 0]);
}
