//! `/usage`.

use std::sync::Arc;

use axum::{
    Json,
    extract::{RawQuery, State},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};

use super::{
    Server,
    api::{Shared, parameters},
    refusal::Refusal,
};
use crate::{
    advisor::{
        Query,
        query::{self, moment},
    },
    error::{Error, Result},
    formats::units,
    model::period::MINUTE_MS,
    usage::{Account, By, Usage},
};

/// An age counts from the start of this minute, so that asking again names the same period, whose answer is kept.
fn start(text: &str) -> Result<i64, String> {
    units::moment(
        text,
        chrono::Utc::now().timestamp_millis() / MINUTE_MS * MINUTE_MS,
    )
}

#[derive(Default, clap::Args)]
pub(super) struct Parameters {
    /// What to group the hours by: owner, team, workload, kind, gpu or node
    #[arg(long, default_value = "owner", value_parser = By::named)]
    pub by: By,
    /// The start of the period, as an age such as 30d or a time [default: the history's]
    #[arg(long, value_parser = start)]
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

    pub async fn accounts(&self, service: &Arc<Server>) -> Result<Vec<Account>, Refusal> {
        let _turn = service.turn(service.is_heavy(&self.query)).await?;
        let (decided, filter) = (
            service.decided(&self.query, service.site().await?).await?,
            service.advisor.filter(&self.query)?,
        );
        Ok(filter.apply(&decided.all))
    }
}

/// Who held, wasted and saved how much GPU time
#[utoipa::path(get, path = "/usage", responses((status = 200, description = "The hours", content((Usage = "application/json"), (String = "text/csv")))))]
pub(super) async fn usage(State(service): Shared, raw: RawQuery) -> Result<Response, Refusal> {
    let question = Parameters::new(parameters(raw)?)?;
    let usage = Usage::with_actions(
        &question.accounts(&service).await?,
        question.by,
        &service.site.last(),
    );
    if question.output != "csv" {
        return Ok(Json(usage).into_response());
    }
    let mut table = Vec::new();
    usage
        .write_csv(&mut table)
        .map_err(|e| Error::io("the table", e))?;
    Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8")], table).into_response())
}
