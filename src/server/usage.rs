//! `/usage`.

use axum::{
    extract::{RawQuery, State},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};

use super::{
    Server,
    api::{Shared, parameters, to_json},
    refusal::Refusal,
};
use crate::{
    advisor::{
        Analysis, Query,
        query::{self, moment},
    },
    error::{Error, Result},
    usage::{By, DecidedWorkload, Usage},
};

#[derive(Default, clap::Args)]
pub(super) struct Parameters {
    /// What to group the hours by: owner, team, workload, kind, gpu or node
    #[arg(long, default_value = "owner", value_parser = By::named)]
    pub by: By,
    /// The start of the period, as an age such as 30d or a time [default: the history's]
    #[arg(long, value_parser = moment)]
    since: Option<i64>,
    /// Its end
    #[arg(long, value_parser = moment)]
    until: Option<i64>,
    /// json or csv
    #[arg(long, default_value = "json", value_parser = ["json", "csv"])]
    output: String,
    #[command(flatten)]
    query: Query,
}

impl Parameters {
    /// An empty value is left out, as a form sends one for a field that was not filled in.
    pub fn new(mut given: Vec<(String, String)>) -> Result<Self> {
        given.retain(|(_, text)| !text.is_empty());
        let mut asked: Self = query::parameters::parse(&given)?;
        (asked.query.period, asked.query.work) = (query::period(asked.since, asked.until)?, None);
        Ok(asked)
    }

    pub fn decided_workloads(
        &self,
        server: &Server,
        latest: &Analysis,
    ) -> Result<Vec<DecidedWorkload>> {
        let analysis = server.asked(latest, &self.query)?;
        Ok(server
            .advisor
            .filter(&self.query)?
            .apply(&analysis.decided_workloads))
    }
}

/// Who held, wasted and saved how much GPU time
#[utoipa::path(get, path = "/usage", responses((status = 200, description = "The hours", content((Usage = "application/json"), (String = "text/csv")))))]
pub(super) async fn usage(State(service): Shared, raw: RawQuery) -> Result<Response, Refusal> {
    let question = Parameters::new(parameters(raw)?)?;
    let work = service.work_of(&question.query);
    let reply = service.answer(work, move |server, latest| {
        let usage = Usage::with_actions(
            &question.decided_workloads(server, latest)?,
            question.by,
            &latest.site,
        );
        if question.output != "csv" {
            return to_json(&usage);
        }
        let mut table = Vec::new();
        usage
            .write_csv(&mut table)
            .map_err(|e| Error::io("the table", e))?;
        Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8")], table).into_response())
    });
    reply.await
}
