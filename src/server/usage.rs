//! `/usage`.

use std::sync::Arc;

use axum::{
    Json,
    extract::{RawQuery, State},
};

use super::{
    Server,
    api::{Reply, Shared, parameters},
    latest::AllBooks,
    refusal::Refusal,
};
use crate::{
    advisor::{self, Query, Selector},
    error::{Error, Result},
    formats::units,
    model::Period,
    usage::{By, Usage},
};

pub(super) const PARAMETERS: [(&str, &str); 4] = [
    ("by", "What to group the hours by: owner, team, workload, kind, gpu or node [default: owner]"),
    ("since", "The start of the period, as an age such as 30d or a time [default: the history's]"),
    ("until", "Its end"),
    ("workload", "Only workloads with this name, or that match this glob"),
];

#[derive(Default)]
pub(super) struct Question {
    pub by: By,
    period: Period,
    workload: Option<String>,
}

impl Question {
    /// An empty value is left out, as a form sends one for a field that was not filled in.
    pub fn new(given: &[(String, String)]) -> Result<Self> {
        let (mut question, now) = (Self::default(), chrono::Utc::now().timestamp_millis());
        for (name, text) in given.iter().filter(|(_, text)| !text.is_empty()) {
            let wrong = |cause| Error::Usage(format!("{name} {text:?} {cause}"));
            match name.as_str() {
                "by" => question.by = By::named(text).map_err(wrong)?,
                "since" => question.period.since = Some(units::moment(text, now).map_err(wrong)?),
                "until" => question.period.until = Some(units::moment(text, now).map_err(wrong)?),
                "workload" => question.workload = Some(text.clone()),
                _ => return Err(Error::Usage(format!("unknown parameter {name:?}; use by, since, until or workload"))),
            }
        }
        if question.period.since.zip(question.period.until).is_some_and(|(since, until)| since >= until) {
            return Err(Error::Usage("since must be before until".into()));
        }
        Ok(question)
    }

    /// The whole history's are at hand, except by node. Others are worked out.
    pub async fn books(&self, service: &Arc<Server>) -> Result<AllBooks, Refusal> {
        let selector = Selector::new(self.workload.as_deref());
        if self.period == Period::default() && self.by != By::Node {
            let all = service.latest_books().await?;
            return Ok(all.into_iter().filter(|books| selector.matches(&books.advice.workload)).collect());
        }
        let _turn = service.turn(true).await?;
        let names = advisor::matching(&service.store, self.workload.as_deref()).await?;
        let query = Query { period: self.period, extent: service.extent().await?, ..Query::default() };
        service.books_of(&names, &query, self.by).await
    }

    pub async fn usage(&self, service: &Arc<Server>) -> Result<Usage, Refusal> {
        Ok(Usage::of(self.books(service).await?.iter().map(AsRef::as_ref), self.by, &service.advisor.prices))
    }
}

/// Who held, wasted and saved how much GPU time
#[utoipa::path(get, path = "/usage", responses((status = 200, description = "The hours", body = Usage)))]
pub(super) async fn usage(State(service): Shared, raw: RawQuery) -> Reply<Usage> {
    Question::new(&parameters(raw)?)?.usage(&service).await.map(Json)
}
