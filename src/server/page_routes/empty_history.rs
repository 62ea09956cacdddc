//! What the pages show while the history is empty, and why it is. It must not know which page was asked for.

use axum::http::StatusCode;

use super::HtmlReply;
use crate::{
    advisor::Analysis,
    pages,
    server::{RecordsFrom, Server},
};

/// Why the source with this name could not be read. None if it could, or has not been tried.
fn fault_of(server: &Server, source_name: &str) -> Option<String> {
    let mut sources = server.published.sources().into_iter();
    sources.find(|source| source.name == source_name)?.fault
}

/// For a history that is empty: says whether anything is being recorded and, if not, why.
fn describe_recording(server: &Server) -> String {
    const NO_JOB_YET: &str = "This node's GPUs are being recorded. No job has run on them yet.";
    match server.records_from {
        RecordsFrom::Nowhere => {
            "Nothing is being recorded: this server has --no-sampling, and no --prometheus.".into()
        }
        RecordsFrom::Node => match fault_of(server, "nvml") {
            Some(cause) => {
                format!("Nothing is being recorded, because this node's GPUs cannot be read: {cause}.")
            }
            None => NO_JOB_YET.into(),
        },
        RecordsFrom::Prometheus => match fault_of(server, "prometheus") {
            // The cause names the address, which may be private.
            Some(_) => {
                "Nothing is being recorded, because Prometheus cannot be read. The server's log says why.".into()
            }
            None => {
                "Prometheus is being read, and has shown no GPU job yet. The server's log says what it looked for.".into()
            }
        },
        RecordsFrom::Simulation => NO_JOB_YET.into(),
    }
}

/// What is shown in place of a list while the history is empty. None once it has a workload.
pub(super) fn start_page(server: &Server, latest: &Analysis) -> Option<HtmlReply> {
    if !latest.decided_workloads.is_empty() {
        return None;
    }
    let body = pages::start::body(&describe_recording(server), &server.commands, &latest.site);
    Some((StatusCode::OK, body))
}
