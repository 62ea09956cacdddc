//! `/usage`.

use std::sync::Arc;

use axum::{
    Json,
    extract::{RawQuery, State},
};

use super::{
    Server,
    api::{Reply, Shared, parameters},
    refusal::Refusal,
};
use crate::{
    advisor::{
        Query,
        query::{self, moment},
    },
    error::Result,
    usage::{Account, By, Usage},
};

#[derive(Default, clap::Args)]
pub(super) struct Parameters {
    /// What to group the hours by: owner, team, workload, kind, gpu or node
    #[arg(long, default_value = "owner", value_parser = By::named)]
    by: By,
    /// The start of the period, as an age such as 30d or a time [default: the history's]
    #[arg(long, value_parser = moment)]
    since: Option<i64>,
    /// Its end
    #[arg(long, value_parser = moment)]
    until: Option<i64>,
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
        let _turn = service.turn(service.is_heavy(&self.query, self.by)).await?;
        let (decided, filter) =
            (service.decided(&self.query, service.site().await?, self.by).await?, service.advisor.filter(&self.query)?);
        Ok(filter.apply(&decided.all))
    }

    pub async fn usage(&self, service: &Arc<Server>) -> Result<Usage, Refusal> {
        let usage = Usage::of(&self.accounts(service).await?, self.by, &service.advisor.prices);
        Ok(Usage { site: service.site.last().age(), ..usage })
    }
}

/// Who held, wasted and saved how much GPU time
#[utoipa::path(get, path = "/usage", responses((status = 200, description = "The hours", body = Usage)))]
pub(super) async fn usage(State(service): Shared, raw: RawQuery) -> Reply<Usage> {
    Parameters::new(parameters(raw)?)?.usage(&service).await.map(Json)
}
