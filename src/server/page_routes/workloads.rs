//! The routes of the list of workloads, and of one workload's page. They must not know how a page looks.

use axum::extract::State;
use maud::html;

use super::{HtmlReply, empty_history::start_page, framed, plan::planned_request, status_of_form};
use crate::{
    advisor::{Analysis, search},
    error::{Error, Result},
    pages::{self, PageParameters, Tab, period_form::PeriodForm, target_form::TargetForm},
    server::{Server, api::ServerState, turns::RequestCost},
};

pub(super) async fn list(State(server): ServerState, given: PageParameters) -> HtmlReply {
    let body = server.answer(RequestCost::Light, move |server, latest| {
        if let Some(start) = start_page(server, latest) {
            return Ok(start);
        }
        let form = PeriodForm::read(&given);
        let found = given
            .get("search")
            .map(|text| search(latest, text))
            .transpose()?;
        let body = pages::overview::body(
            &latest.workloads_within(form.period),
            found.as_ref(),
            &form,
            &form.readable,
        );
        Ok((status_of_form(form.is_wrong()), body))
    });
    framed(&server, Tab::Workloads, "Workloads", None, body.await)
}

pub(super) async fn one(State(server): ServerState, given: PageParameters) -> HtmlReply {
    let cost = match TargetForm::read(&given, &server.advisor.targets, &server.commands) {
        Ok((_form, query)) => server.cost_of(&query),
        // The page will only name the mistake.
        Err(_) => RequestCost::Light,
    };
    let asked = given.clone();
    let body = server.answer(cost, move |server, latest| {
        workload_body(server, latest, &asked)
    });
    let title = given.get("workload").unwrap_or("Workload");
    framed(&server, Tab::Workloads, title, given.back(), body.await)
}

fn workload_body(server: &Server, latest: &Analysis, given: &PageParameters) -> Result<HtmlReply> {
    let Some(name) = given.get("workload") else {
        return Err(Error::Usage("name a workload".into()));
    };
    let (form, query) = TargetForm::read(given, &server.advisor.targets, &server.commands)?;
    let analysis = server.analysis_for(latest, &query)?;
    let mut shown = server.advisor.shown(&analysis, &query)?;
    // The query takes the name as a glob too, but this page is about one workload.
    shown.retain(|decided| decided.advice().workload == name);
    if shown.is_empty() {
        return Err(Error::NotFound(format!("no workload is named {name:?}")));
    }
    let body = html! {
        @if let Some(planned) = planned_request(server, given) { (planned) }
        (pages::workload::body(&shown, &form, given))
    };
    Ok((status_of_form(form.is_wrong()), body))
}
