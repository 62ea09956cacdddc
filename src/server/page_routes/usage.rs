//! The routes of the usage page, of its download, and of an owner's note. They must not count any hours themselves.

use axum::{extract::State, http::StatusCode, response::Response};

use super::{HtmlReply, empty_history::start_page, framed, status_of_form};
use crate::{
    error::{Error, Result},
    pages::{self, PageParameters, Tab, period_form::PeriodForm, usage::ListedGroups},
    report::{note, usage::write_csv},
    server::{
        api::{ServerState, to_csv},
        refusal::Refusal,
        standing_plan,
        turns::RequestCost,
    },
    usage::{By, Usage},
};

fn grouping(given: &PageParameters) -> Result<By> {
    match given.get("by") {
        Some(name) => By::named(name).map_err(|cause| Error::Usage(format!("by {cause}"))),
        None => Ok(By::default()),
    }
}

/// An end of the period that cannot be read is left open, here and wherever the page leads. The form says so.
pub(super) async fn page(State(server): ServerState, given: PageParameters) -> HtmlReply {
    let body = server.answer(RequestCost::Light, move |server, latest| {
        if let Some(start) = start_page(server, latest) {
            return Ok(start);
        }
        let form = PeriodForm::read(&given);
        let workloads = latest.workloads_within(form.period);
        let usage = Usage::of(&workloads, grouping(&given)?);
        let body = pages::usage::body(&usage, &workloads, &form, &form.readable);
        Ok((status_of_form(form.is_wrong()), body))
    });
    framed(&server, Tab::Usage, "Usage", None, body.await)
}

/// The page's main table, with all its pages and its total.
pub(super) async fn download(
    State(server): ServerState,
    given: PageParameters,
) -> Result<Response, Refusal> {
    let reply = server.answer(RequestCost::Light, move |_, latest| {
        let workloads = latest.workloads_within(PeriodForm::checked(&given)?);
        let usage = Usage::of(&workloads, grouping(&given)?);
        let ListedGroups { mut groups, total } = ListedGroups::of(&usage, &workloads, &given);
        if !groups.is_empty() {
            groups.push(&total);
        }
        to_csv(|out| write_csv(&usage, groups, out))
    });
    reply.await
}

pub(super) async fn note(State(server): ServerState, given: PageParameters) -> HtmlReply {
    // Without a plan there is no change to warn of, and the note still stands.
    let last_plan = standing_plan::fresh_if_quick(&server).await.ok();
    let asked = given.clone();
    let body = server.answer(RequestCost::Light, move |_, latest| {
        let plan = last_plan
            .as_ref()
            .and_then(|last| last.attempt.plan.as_ref().ok());
        let workloads = latest.workloads_within(PeriodForm::checked(&asked)?);
        let mut notes =
            note::to_owners(&workloads, plan, |owner| asked.get("owner") == Some(owner));
        let Some(note) = notes.pop() else {
            return Err(Error::NotFound(
                "that owner held no GPU in the period".into(),
            ));
        };
        Ok((
            StatusCode::OK,
            pages::note::body(note.owner, &note.parts, &asked),
        ))
    });
    framed(&server, Tab::Usage, "Note", given.back(), body.await)
}
