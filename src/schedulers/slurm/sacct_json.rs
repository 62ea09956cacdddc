//! The output of `sacct --json`, turned into the rows that `sacct --parsable2` would print.
//!
//! It does not know what the values mean: `sacct` reads the rows, so that both forms follow the same rules.

use itertools::Itertools;
use serde_json::Value;

use super::{sacct, states};
use crate::{
    formats::{SourceContext, cells::ColumnFault, json::JsonObject, table::PeekableInput},
    model::Run,
};

const HEADER: &str = "JobIDRaw|User|State|Submit|Start|ElapsedRaw|TimelimitRaw|NodeList|AllocTRES|TRESUsageInMax|TRESUsageInTot|\
    Cluster|Account|Partition|QOS|AdminComment|Comment|ReqTRES|Eligible|End|JobID|JobName";

/// Returns a value as a cell of the table. From Slurm 23.02, a number may be `{"set": true, "number": 5}`, and a state
/// is a list.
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

/// Like [`text`], but 0 stays 0.
fn count(value: &Value) -> String {
    value
        .as_f64()
        .map_or_else(|| text(value), |number| number.to_string())
}

/// Joins a list of TRES as in `cpu=4,mem=16384M,gres/gpu=1`.
fn tres(list: &Value) -> String {
    list.as_array()
        .into_iter()
        .flatten()
        .map(tres_item)
        .join(",")
}

fn tres_item(item: &Value) -> String {
    let kind = text(&item["type"]);
    let name = text(&item["name"]);
    let count = count(&item["count"]);
    if kind == "mem" {
        // An allocation's memory is in MiB.
        format!("mem={count}M")
    } else if name.is_empty() {
        format!("{kind}={count}")
    } else {
        format!("{kind}/{name}={count}")
    }
}

/// Returns `36_5` for a task of an array, `12+1` for a part of a heterogeneous job, and nothing for any other job.
fn alias(job: &Value) -> String {
    let forms = [("array", '_', "task_id"), ("het", '+', "job_offset")];
    for (group, separator, index) in forms {
        let leader = text(&job[group]["job_id"]);
        // From Slurm 23.02, the index is an object that says whether it is set.
        let index = &job[group][index];
        let index = if index["set"] == true {
            &index["number"]
        } else {
            index
        };
        if !leader.is_empty() && index.is_number() {
            return format!("{leader}{separator}{index}");
        }
    }
    String::new()
}

/// Returns a job's own row, in the order of [`HEADER`].
fn job_row(job: &Value) -> String {
    let field = |pointer: &str| job.pointer(pointer).map(text).unwrap_or_default();
    let cells = [
        field("/job_id"),
        field("/user"),
        state(&job["state"]["current"]),
        field("/time/submission"),
        field("/time/start"),
        field("/time/elapsed"),
        field("/time/limit"),
        field("/nodes"),
        tres(&job["tres"]["allocated"]),
        // Only steps have TRESUsageInMax and TRESUsageInTot.
        String::new(),
        String::new(),
        field("/cluster"),
        field("/account"),
        field("/partition"),
        field("/qos"),
        field("/comment/administrator"),
        field("/comment/job"),
        tres(&job["tres"]["requested"]),
        field("/time/eligible"),
        field("/time/end"),
        alias(job),
        field("/name"),
    ];
    cells.join("|") + "\n"
}

fn step_row(job_id: &str, step: &Value) -> String {
    let name = text(&step["step"]["name"]);
    let allocated = tres(&step["tres"]["allocated"]);
    // Slurm calls what a step used "requested".
    let most_used = tres(&step["tres"]["requested"]["max"]);
    let total_used = tres(&step["tres"]["requested"]["total"]);
    format!("{job_id}.{name}||||||||{allocated}|{most_used}|{total_used}|||||||||||\n")
}

/// None unless `record` is the whole of sacct's reply.
pub(super) fn read(
    record: &JsonObject,
    context: SourceContext,
) -> Option<Result<Vec<Run>, ColumnFault>> {
    if !record.contains_key("meta") {
        return None;
    }
    let mut table = format!("{HEADER}\n");
    for job in record.get("jobs")?.as_array()? {
        table += &job_row(job);
        let job_id = text(&job["job_id"]);
        for step in job["steps"].as_array().into_iter().flatten() {
            table += &step_row(&job_id, step);
        }
    }
    let runs = PeekableInput::new("as sacct --parsable2 would print it", table.as_bytes())
        .and_then(|source| sacct::read(source, context));
    Some(runs.map_err(|cause| ColumnFault::new("jobs", cause.to_string())))
}
