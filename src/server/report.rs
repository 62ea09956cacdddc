//! The report's pages.

use axum::{
    extract::{RawQuery, State},
    http::StatusCode,
};
use maud::{Markup, html};

use super::{
    api::{Shared, parameters},
    refusal::Refusal,
};
use crate::{
    advisor::Query,
    error::Error,
    pages::{self, overview, workload},
};

fn respond(service: &super::Server, title: &str, body: Result<Markup, Refusal>) -> (StatusCode, Markup) {
    let (status, body) = body.map_or_else(
        |Refusal(status, cause)| (status, html! { p.banner role="alert" { (cause) } p { "Go back to fix it, or see " a href="./" { "all workloads" } "." } }),
        |body| (StatusCode::OK, body),
    );
    (status, pages::frame(title, service.simulated, &body))
}

pub(super) async fn all(State(service): Shared, raw: RawQuery) -> (StatusCode, Markup) {
    let body = async {
        let given = parameters(raw)?;
        let get = |name: &str| given.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value);
        let (advice, plan) = (service.latest.advice(&service).await?, service.latest.plan());
        let ordered = overview::by_savings(advice.iter().map(|advice| &**advice));
        Ok(overview::body(&ordered, get("search"), get("page").parse().unwrap_or(1), plan.as_deref(), &service.advisor))
    };
    respond(&service, "GPU right-sizing", body.await)
}

pub(super) async fn one(State(service): Shared, raw: RawQuery) -> (StatusCode, Markup) {
    let mut title = String::from("Workload");
    let body = async {
        let (mut given, mut query) = (parameters(raw)?, Query::default());
        given.retain(|(_, value)| !value.trim().is_empty());
        given.iter().try_for_each(|(name, text)| query.set(name, text))?;
        title = query.workload.clone().ok_or_else(|| Error::Usage("name a workload".into()))?;
        let runs = service.store.runs_of(std::slice::from_ref(&title)).await?;
        query.extent = service.store.extent().await?;
        let report = service.compute(None, move |service| service.advisor.recommend(&runs, &query)).await?;
        Ok(html! {
            nav { a href="./" { "All workloads" } }
            @for advice in &report.recommendations { (workload::section(advice, &workload::form(advice, &given))) }
        })
    };
    let body = body.await;
    respond(&service, &title, body)
}
