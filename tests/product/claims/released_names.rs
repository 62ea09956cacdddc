//! Every flag, variable, route, JSON field, CSV column, metric and rule of the last release still exists, unless
//! CHANGELOG.md names it. The library and the chart's values are not covered.
//!
//! `interface.txt` has one name on each line, in the forms that the functions below give.

use std::{
    collections::BTreeSet,
    path::Path,
    time::{Duration, Instant},
};

use regex::Regex;
use serde_json::Value;

use crate::{
    report::page,
    support::{Desk, Server, files_in, repository},
};

const LAST_RELEASE: &str = "tests/data/releases/9538c0d";
/// The demo follows the clock, and has these metrics only at some times of day.
const NOT_ALWAYS_IN_THE_DEMO: [&str; 2] =
    ["migtune_job_target_seconds", "migtune_job_end_time_seconds"];

type Names = BTreeSet<String>;

/// What the first group of `pattern` captures, for each match.
fn captured(pattern: &str, text: &str) -> Vec<String> {
    let pattern = Regex::new(pattern).unwrap();
    pattern
        .captures_iter(text)
        .map(|found| found[1].to_string())
        .collect()
}

/// Such as `history prune --before` and `serve MIGTUNE_LISTEN`, for a command and all those below it.
fn flags_and_variables(desk: &Desk, command: &str) -> Names {
    let help = desk.ok(&format!("{command} --help"));
    let flags = captured(r"(?m)^\s+(?:-\w, )?(--[\w-]+)", &help);
    let variables = captured(r"(MIGTUNE_\w+)", &help);
    let mut names = Names::new();
    for word in flags.iter().chain(&variables) {
        names.insert(format!("{command} {word}"));
    }
    let list_of_commands = captured(r"(?m)^Commands:\n((?:  .*\n)+)", &help).concat();
    for subcommand in captured(r"(?m)^  ([a-z][\w-]*)", &list_of_commands) {
        if subcommand != "help" {
            names.extend(flags_and_variables(
                desk,
                format!("{command} {subcommand}").trim(),
            ));
        }
    }
    names
}

/// Such as `usage.total.activity`. An empty list is `usage.warnings[]`.
fn json_fields(value: &Value, path: &str) -> Names {
    let mut names = Names::new();
    match value {
        Value::Array(items) if items.is_empty() => {
            names.insert(format!("{path}[]"));
        }
        Value::Array(items) => {
            for item in items {
                names.extend(json_fields(item, path));
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                let path = format!("{path}.{key}");
                names.extend(json_fields(field, &path));
                names.insert(path);
            }
        }
        _ => {}
    }
    names
}

/// The JSON fields of each report, and columns such as `recommend csv workload`.
fn fields_and_columns(desk: &Desk) -> Names {
    let runs = repository(&format!("{LAST_RELEASE}/input.csv"));
    let mut names = Names::new();
    for (command, flags) in [
        ("recommend", ""),
        // The search ends long before this limit, so a busy machine gets the same fields.
        ("plan", "--time-limit 5min"),
        ("backtest", ""),
        ("usage", ""),
        ("policy", "--for slurm"),
    ] {
        let report = desk.json(&format!("{command} {runs} {flags}"));
        names.extend(json_fields(&report, command));
    }
    let table = desk.ok(&format!("recommend {runs} --output csv"));
    for column in table.lines().next().unwrap().split(',') {
        names.insert(format!("recommend csv {column}"));
    }
    names
}

/// Such as `get /plan` and `get /plan?goal`.
fn routes(server: &Server) -> Names {
    let (_, api) = server.get("/openapi.json");
    let mut names = Names::new();
    for (path, methods) in api["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            names.insert(format!("{method} {path}"));
            for parameter in operation["parameters"].as_array().into_iter().flatten() {
                names.insert(format!(
                    "{method} {path}?{}",
                    parameter["name"].as_str().unwrap()
                ));
            }
        }
    }
    names
}

/// Such as `migtune_gpu_up` and `migtune_gpu_up{node}`.
fn metrics(server: &Server) -> Names {
    let sample = Regex::new(r"(?m)^(migtune_\w+)(\{.*\}|) ").unwrap();
    let label = Regex::new(r#"(\w+)="(?:[^"\\]|\\.)*""#).unwrap();
    let (_, scrape) = page(server, "/metrics");
    let mut names = Names::new();
    for found in sample.captures_iter(&scrape) {
        let (_, [metric, labels]) = found.extract();
        names.insert(metric.to_string());
        for found in label.captures_iter(labels) {
            names.insert(format!("{metric}{{{}}}", &found[1]));
        }
    }
    names
}

fn alerts_and_recording_rules() -> Names {
    let mut names = Names::new();
    for file in files_in(Path::new(&repository("rules")), ".rules.yaml") {
        let rules = std::fs::read_to_string(file).unwrap();
        names.extend(captured(r"- (?:alert|record): (\S+)", &rules));
    }
    names
}

fn words(text: &str) -> Vec<String> {
    captured(r"([\w/:-]+)", text)
}

/// Returns true if `name` is a field, label or parameter of `holder`.
fn is_part_of(name: &str, holder: &str) -> bool {
    name.strip_prefix(holder)
        .is_some_and(|rest| rest.starts_with(['.', '{', '?']))
}

/// Returns true if today's reports cannot show this field, because the list that would hold it is always empty.
fn is_in_an_empty_list(name: &str, today: &Names) -> bool {
    let mut lists = today.iter().filter_map(|other| other.strip_suffix("[]"));
    lists.any(|list| is_part_of(name, list) && !today.iter().any(|other| is_part_of(other, list)))
}

/// A variable counts as announced if its flag is.
fn is_announced(name: &str, announced: &[String]) -> bool {
    let last_word = words(name).pop().unwrap();
    let flag = last_word
        .trim_start_matches("MIGTUNE_")
        .to_lowercase()
        .replace('_', "-");
    announced.contains(&last_word) || announced.contains(&format!("--{flag}"))
}

/// The released names that are gone today, and that do not stand in backticks in the changelog.
fn gone_unannounced(released: &Names, today: &Names, changelog: &str) -> Vec<String> {
    let announced = words(&captured("`([^`\n]+)`", changelog).join(" "));
    let gone: Vec<_> = released.difference(today).collect();
    let mut unannounced = Vec::new();
    for name in &gone {
        let cannot_be_seen = name.ends_with("[]")
            || is_in_an_empty_list(name, today)
            || NOT_ALWAYS_IN_THE_DEMO
                .iter()
                .any(|metric| name.starts_with(metric));
        let went_with_its_holder = gone.iter().any(|holder| is_part_of(name, holder));
        if !cannot_be_seen && !went_with_its_holder && !is_announced(name, &announced) {
            unannounced.push(name.to_string());
        }
    }
    unannounced
}

/// Some metrics appear only once the demo has recorded and advised, so this waits a while for any that are missing.
fn metrics_once_settled(demo: &Server, released: &Names, changelog: &str) -> Names {
    let mut released_metrics = released.clone();
    released_metrics.retain(|name| name.starts_with("migtune_"));
    let give_up_at = Instant::now() + Duration::from_secs(60);
    let mut seen = metrics(demo);
    while !gone_unannounced(&released_metrics, &seen, changelog).is_empty()
        && Instant::now() < give_up_at
    {
        std::thread::sleep(Duration::from_millis(200));
        seen.extend(metrics(demo));
    }
    seen
}

#[test]
fn no_name_of_the_last_release_is_gone_unannounced() {
    let read = |path: &str| std::fs::read_to_string(repository(path)).unwrap();
    let released: Names = read(&format!("{LAST_RELEASE}/interface.txt"))
        .lines()
        .map(String::from)
        .collect();
    let changelog = read("CHANGELOG.md");
    let desk = Desk::new();
    let demo = desk.serve("serve --demo --record-interval 200ms");

    let mut today = flags_and_variables(&desk, "");
    today.extend(fields_and_columns(&desk));
    today.extend(alerts_and_recording_rules());
    today.extend(routes(&demo));
    today.extend(metrics_once_settled(&demo, &released, &changelog));

    let unannounced = gone_unannounced(&released, &today, &changelog);
    assert!(
        unannounced.is_empty(),
        "gone, and not in CHANGELOG.md: {unannounced:#?}"
    );
}

#[test]
fn a_name_that_is_gone_is_excused_only_by_backticks_in_the_changelog() {
    let names = |list: &[&str]| -> Names { list.iter().map(|name| name.to_string()).collect() };
    let released = names(&[
        "plan --goal",
        "plan --old-flag",
        "plan MIGTUNE_OLD_FLAG",
        "plan.drain",
        "plan.drain.node",
    ]);
    let today = names(&["plan --goal"]);
    assert_eq!(
        gone_unannounced(&released, &today, "We drain less, and --old-flag is gone."),
        ["plan --old-flag", "plan MIGTUNE_OLD_FLAG", "plan.drain"]
    );
    assert!(gone_unannounced(&released, &today, "`drain` and `--old-flag` are gone.").is_empty());
}
