//! The output of `sacct --json`, turned into the rows that `sacct --parsable2` would print.

use itertools::Itertools;
use serde_json::Value;

use super::{sacct, states};
use crate::{
    formats::{SourceContext, cells::Fault, json::Record, table::Source},
    model::Run,
};

const HEADER: &str = "JobIDRaw|User|State|Submit|Start|ElapsedRaw|TimelimitRaw|NodeList|AllocTRES|TRESUsageInMax|TRESUsageInTot|\
    Cluster|Account|Partition|QOS|AdminComment|Comment|JobName";

/// From Slurm 23.02, a number may be `{"set": true, "number": 5}`, and a state is a list.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.replace(|c: char| c == '|' || c.is_control(), "_"),
        // A 0 stands for a time or a limit that is not set.
        Value::Number(number) if number.as_f64() != Some(0.0) => count(value),
        Value::Array(items) => items.first().map(text).unwrap_or_default(),
        Value::Object(_) if value["set"] != false && value["infinite"] != true => {
            text(&value["number"])
        }
        _ => String::new(),
    }
}

/// From Slurm 23.11, a requeued attempt is `["PENDING", "REQUEUED"]`. sacct's table prints the flag.
fn state(value: &Value) -> String {
    let mut words = value.as_array().into_iter().flatten().map(text);
    words
        .find(|word| states::is_disruption(word))
        .unwrap_or_else(|| text(value))
}

fn count(value: &Value) -> String {
    value
        .as_f64()
        .map_or_else(|| text(value), |number| number.to_string())
}

fn tres(list: &Value) -> String {
    let item = |item: &Value| match (
        text(&item["type"]),
        text(&item["name"]),
        count(&item["count"]),
    ) {
        // An allocation's memory is in MiB.
        (kind, _, count) if kind == "mem" => format!("mem={count}M"),
        (kind, name, count) if name.is_empty() => format!("{kind}={count}"),
        (kind, name, count) => format!("{kind}/{name}={count}"),
    };
    list.as_array().into_iter().flatten().map(item).join(",")
}

fn rows(job: &Value) -> String {
    let field = |pointer: &str| job.pointer(pointer).map(text).unwrap_or_default();
    let fields = |pointers: &[&str]| pointers.iter().map(|pointer| field(pointer)).join("|");
    let id = field("/job_id");
    let times = fields(&[
        "/time/submission",
        "/time/start",
        "/time/elapsed",
        "/time/limit",
    ]);
    let before = [
        field("/user"),
        state(&job["state"]["current"]),
        times,
        field("/nodes"),
    ]
    .join("|");
    let after = fields(&[
        "/cluster",
        "/account",
        "/partition",
        "/qos",
        "/comment/administrator",
        "/comment/job",
        "/name",
    ]);
    // Slurm calls what a step used "requested".
    let step = |step: &Value| {
        let (of_step, name) = (&step["tres"], text(&step["step"]["name"]));
        format!(
            "{id}.{name}||||||||{}|{}|{}|||||||\n",
            tres(&of_step["allocated"]),
            tres(&of_step["requested"]["max"]),
            tres(&of_step["requested"]["total"])
        )
    };
    let steps = job["steps"]
        .as_array()
        .into_iter()
        .flatten()
        .map(step)
        .join("");
    format!(
        "{id}|{before}|{}|||{after}\n{steps}",
        tres(&job["tres"]["allocated"])
    )
}

/// None unless `record` is the whole of sacct's reply.
pub(super) fn read(record: &Record, context: SourceContext) -> Option<Result<Vec<Run>, Fault>> {
    let jobs = record
        .get("jobs")?
        .as_array()
        .filter(|_| record.contains_key("meta"))?;
    let table = format!("{HEADER}\n{}", jobs.iter().map(rows).join(""));
    let runs = Source::new("as sacct --parsable2 would print it", table.as_bytes())
        .and_then(|source| sacct::read(source, context));
    Some(runs.map_err(|cause| ("jobs", cause.to_string())))
}
