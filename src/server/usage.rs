//! `/usage`: reads a question about hours, and writes the reply. It must not count any hours itself.

use axum::{
    extract::{RawQuery, State},
    response::Response,
};

use super::{
    Server,
    api::{ServerState, parameters, to_csv, to_json},
    refusal::Refusal,
};
use crate::{
    advisor::{
        Analysis, Query, WorkloadFilter,
        query::{self, moment},
    },
    error::Result,
    report::usage::{with_actions, write_csv},
    usage::{By, DecidedWorkload, Usage},
};

/// A question about hours: for which workloads and period, and how to group them.
#[derive(clap::Args)]
pub(super) struct UsageParameters {
    /// What to group the hours by: owner, team, workload, kind, gpu or node
    #[arg(long, default_value = "owner", value_parser = By::named)]
    by: By,
    /// The start of the period, as an age such as 30d or a time [default: the history's]
    #[arg(long, value_parser = moment)]
    since: Option<i64>,
    /// The end of the period
    #[arg(long, value_parser = moment)]
    until: Option<i64>,
    /// json or csv
    #[arg(long, default_value = "json", value_parser = ["json", "csv"])]
    output: String,
    #[command(flatten)]
    query: Query,
}

impl UsageParameters {
    /// An empty value is left out, as a form sends one for a field that was not filled in.
    fn parse(mut given: Vec<(String, String)>) -> Result<Self> {
        given.retain(|(_, text)| !text.is_empty());
        let mut asked: Self = query::parameters::parse(&given)?;
        asked.query.period = query::period(asked.since, asked.until)?;
        // The hours are those that were held, whatever size the next job has.
        asked.query.work = None;
        Ok(asked)
    }

    /// The workloads asked about, with the hours of the period. A name that matches none gives an empty list.
    fn decided_workloads(
        &self,
        server: &Server,
        latest: &Analysis,
    ) -> Result<Vec<DecidedWorkload>> {
        let analysis = server.analysis_for(latest, &self.query)?;
        let filter = WorkloadFilter::new(&server.advisor.catalog, &self.query)?;
        Ok(filter.apply(&analysis.decided_workloads))
    }
}

/// Who held, wasted and saved how much GPU time
#[utoipa::path(get, path = "/usage", tag = "usage", responses((status = 200, description = "The hours", content((Usage = "application/json"), (String = "text/csv")))))]
pub(super) async fn usage(State(server): ServerState, raw: RawQuery) -> Result<Response, Refusal> {
    let question = UsageParameters::parse(parameters(raw)?)?;
    let cost = server.cost_of(&question.query);
    let reply = server.answer(cost, move |server, latest| {
        let workloads = question.decided_workloads(server, latest)?;
        let usage = with_actions(&workloads, question.by, &latest.site);
        if question.output != "csv" {
            return to_json(&usage);
        }
        to_csv(|out| write_csv(&usage, &usage.groups, out))
    });
    reply.await
}
