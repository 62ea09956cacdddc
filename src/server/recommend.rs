//! `/recommend`: reads a question about advice, and writes the reply. It must not decide anything itself.

use axum::{
    extract::{RawQuery, State},
    response::Response,
};

use super::{
    api::{ServerState, question, to_csv, to_json},
    refusal::Refusal,
    turns::RequestCost,
};
use crate::{
    advisor::{Query, Selection, WorkloadSelector, query::moment},
    report::{Report, spreadsheet},
};

/// The query string of `/recommend`.
#[derive(clap::Args)]
pub(super) struct RecommendParameters {
    #[command(flatten)]
    query: Query,
    #[command(flatten)]
    selection: Selection,
    /// Count only the hours from this age or time on, such as 30d. It changes no action
    #[arg(long, value_parser = moment)]
    since: Option<i64>,
    /// json or csv
    #[arg(long, default_value = "json", value_parser = ["json", "csv"])]
    output: String,
}

/// The smallest profile that meets each workload's target
#[utoipa::path(get, path = "/recommend", tag = "api", responses((status = 200, description = "The advice", content((Report = "application/json"), (String = "text/csv")))))]
pub(super) async fn recommend(
    State(server): ServerState,
    raw: RawQuery,
) -> Result<Response, Refusal> {
    let RecommendParameters {
        mut query,
        selection,
        since,
        output,
    } = question(raw)?;
    query.period.since = since;
    let mut cost = server.cost_of(&query);
    // Listing many workloads is heavy, even if none of them is sized again.
    if !WorkloadSelector::new(query.workload.as_deref()).is_one_name() {
        cost = cost.max(RequestCost::Heavy);
    }
    let reply = server.answer(cost, move |server, latest| {
        let analysis = server.analysis_for(latest, &query)?;
        let shown = selection.apply(server.advisor.shown(&analysis, &query)?)?;
        if output == "csv" {
            return to_csv(|out| spreadsheet::write(out, &shown));
        }
        let with_all_requests = false;
        to_json(&Report::streamed(&shown, &analysis.site, with_all_requests))
    });
    reply.await
}
