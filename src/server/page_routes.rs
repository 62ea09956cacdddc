//! The routes of the report's pages: what each reads, and its status. It must not know how a page looks, which is up
//! to `pages`.

use std::sync::Arc;

use axum::{
    extract::{RawQuery, State},
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use chrono::NaiveDate;
use maud::{Markup, html};

use super::{
    RecordsFrom, Server,
    api::{ServerState, parameters},
    policy_state::PolicyState,
    refusal::Refusal,
    standing_plan::{self, LastPlan},
    turns::RequestCost,
    usage::UsageParameters,
};
use crate::{
    advisor::{Analysis, attempts_of_job},
    error::{Error, Result},
    model::plan::Plan,
    pages::{self, PageFrame, PageParameters, Tab, target_form::TargetForm},
    report::{
        job::ShownJob,
        note::{self, Note},
    },
    usage::{By, Usage},
};

/// A page, or only its body, with the status to send.
type HtmlReply = (StatusCode, Markup);

/// Puts the title and the tabs around a page's body. A refusal becomes a page that gives its cause.
fn framed(
    server: &Server,
    tab: Tab,
    title: &str,
    back: Option<&str>,
    body: Result<HtmlReply, Refusal>,
) -> HtmlReply {
    let (status, body) = match body {
        Ok(reply) => reply,
        Err(refusal) => (refusal.status, pages::problem(&refusal.cause)),
    };
    let frame = PageFrame {
        title,
        root: Some(""),
        tab,
        is_simulated: server.is_simulated(),
        site: server.site.last().age(),
        back,
    };
    (status, frame.around(&body))
}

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

/// What is shown in place of a list while the history is empty.
fn start_page(server: &Server) -> HtmlReply {
    let body = pages::start(&describe_recording(server), &server.store.for_a_shell());
    (StatusCode::OK, body)
}

/// The attempts of the job whose id was searched for. Empty if nothing was searched for, or no job has that id.
fn jobs_with_id(search: Option<&str>, analysis: &Analysis) -> Vec<ShownJob> {
    let attempts = attempts_of_job(analysis, search.unwrap_or_default());
    attempts.iter().map(ShownJob::of).collect()
}

/// A page's `since`, `until` and `others`, as `/usage` takes them.
///
/// On a page, the day in `until` is the period's last. For `/usage`, the period ends when that day begins.
fn as_usage_parameters(given: &PageParameters, others: &[&str]) -> Vec<(String, String)> {
    let mut parameters = given.only(others);
    parameters.extend(given.only(&["since"]));
    if let Some(until) = given.get("until") {
        let end = day_after(until).unwrap_or_else(|| until.into());
        parameters.push(("until".into(), end));
    }
    parameters
}

/// The day after a date such as 2026-03-09 or 2026/03/09. None for any other text, such as an age or a time.
fn day_after(text: &str) -> Option<String> {
    let day: NaiveDate = text.trim().replace('/', "-").parse().ok()?;
    Some(day.succ_opt()?.to_string())
}

pub(super) async fn overview(State(server): ServerState, raw: RawQuery) -> HtmlReply {
    let body = server.answer(RequestCost::Light, |server, latest| {
        let given = PageParameters(parameters(raw)?);
        let workloads = &latest.decided_workloads;
        if workloads.is_empty() {
            return Ok(start_page(server));
        }
        let jobs = jobs_with_id(given.get("search"), latest);
        Ok((
            StatusCode::OK,
            pages::overview::body(workloads, &jobs, &given),
        ))
    });
    framed(&server, Tab::Workloads, "Workloads", None, body.await)
}

pub(super) async fn workload(State(server): ServerState, raw: RawQuery) -> HtmlReply {
    let parameters = match parameters(raw) {
        Ok(parameters) => parameters,
        Err(mistake) => {
            return framed(
                &server,
                Tab::Workloads,
                "Workload",
                None,
                Err(mistake.into()),
            );
        }
    };
    let given = PageParameters(parameters.clone());
    let cost = match TargetForm::read(&given, &server.advisor.targets.rules()) {
        Ok((_form, query)) => server.cost_of(&query),
        // The page will only name the mistake.
        Err(_) => RequestCost::Light,
    };
    let mut body = server
        .answer(cost, move |server, latest| {
            workload_body(server, latest, &PageParameters(parameters))
        })
        .await;
    if let Ok((_, page)) = &mut body
        && let Some(planned) = planned_request(&server, &given)
    {
        *page = html! { (planned) (page) };
    }
    let title = given.get("workload").unwrap_or("Workload");
    framed(&server, Tab::Workloads, title, given.back(), body)
}

/// The plan's own request for a workload, for a reader who came from the plan's page. None for any other reader, and if
/// the plan does not change that request.
fn planned_request(server: &Server, given: &PageParameters) -> Option<Markup> {
    if !given.back()?.starts_with("plan.html") {
        return None;
    }
    let attempt = server.standing_plan.last_attempt()?;
    let plan = attempt.plan.as_ref().ok()?;
    let change = plan.change_of(given.get("workload")?, given.get("gpu")?)?;
    Some(pages::plan::planned_request(change))
}

fn workload_body(server: &Server, latest: &Analysis, given: &PageParameters) -> Result<HtmlReply> {
    let Some(name) = given.get("workload") else {
        return Err(Error::Usage("name a workload".into()));
    };
    let targets = server.advisor.targets.rules();
    let (form, query) = TargetForm::read(given, &targets)?;
    let analysis = server.analysis_for(latest, &query)?;
    let mut shown = server.advisor.shown(&analysis, &query)?;
    // The query takes the name as a glob too, but this page is about one workload.
    shown.retain(|decided| decided.advice().workload == name);
    if shown.is_empty() {
        return Err(Error::NotFound(format!("no workload is named {name:?}")));
    }
    let status = if form.is_wrong() {
        StatusCode::BAD_REQUEST
    } else {
        StatusCode::OK
    };
    Ok((status, pages::workload::body(&shown, &form, given)))
}

pub(super) async fn usage(State(server): ServerState, raw: RawQuery) -> HtmlReply {
    let body = server.answer(RequestCost::Light, |server, latest| {
        usage_body(server, latest, &PageParameters(parameters(raw)?))
    });
    framed(&server, Tab::Usage, "Usage", None, body.await)
}

/// If the form holds a mistake, the page names it, and shows the whole history by owner.
fn usage_body(server: &Server, latest: &Analysis, given: &PageParameters) -> Result<HtmlReply> {
    if latest.decided_workloads.is_empty() {
        return Ok(start_page(server));
    }
    let body_for = |question: UsageParameters, applied, mistake: Option<&str>| -> Result<Markup> {
        let workloads = question.decided_workloads(server, latest)?;
        let usage = Usage::of(&workloads, question.by);
        Ok(pages::usage::body(
            &usage,
            &workloads,
            given,
            &PageParameters(applied),
            mistake,
        ))
    };
    let asked = as_usage_parameters(given, &["by"]);
    match UsageParameters::parse(asked.clone()) {
        Ok(question) => Ok((StatusCode::OK, body_for(question, asked, None)?)),
        Err(mistake) => {
            let body = body_for(
                UsageParameters::default(),
                Vec::new(),
                Some(&mistake.to_string()),
            )?;
            Ok((StatusCode::BAD_REQUEST, body))
        }
    }
}

pub(super) async fn note(State(server): ServerState, raw: RawQuery) -> HtmlReply {
    let parameters = match parameters(raw) {
        Ok(parameters) => parameters,
        Err(mistake) => return framed(&server, Tab::Usage, "Note", None, Err(mistake.into())),
    };
    let given = PageParameters(parameters.clone());
    // Without a plan there is no change to warn of, and the note still stands.
    let last_plan = standing_plan::fresh_if_quick(&server).await.ok();
    let body = server
        .answer(RequestCost::Light, move |server, latest| {
            let plan = last_plan
                .as_ref()
                .and_then(|last| last.attempt.plan.as_ref().ok());
            note_body(server, latest, plan, &PageParameters(parameters))
        })
        .await;
    framed(&server, Tab::Usage, "Note", given.back(), body)
}

fn note_body(
    server: &Server,
    latest: &Analysis,
    plan: Option<&Plan>,
    given: &PageParameters,
) -> Result<HtmlReply> {
    let question = UsageParameters::parse(as_usage_parameters(given, &[]))?;
    let workloads = question.decided_workloads(server, latest)?;
    let mut notes = note::to_owners(&workloads, plan, |owner| given.get("owner") == Some(owner));
    let Some(Note { owner, parts, .. }) = notes.pop() else {
        return Err(Error::NotFound(
            "that owner held no GPU in the period".into(),
        ));
    };
    let body = html! {
        (given.way_back("usage.html"))
        h1 { "The note for " (owner) }
        section.card { (pages::note::body(&parts)) }
    };
    Ok((StatusCode::OK, body))
}

pub(super) async fn plan(State(server): ServerState, raw: RawQuery) -> HtmlReply {
    let body = plan_body(&server, raw).await;
    framed(&server, Tab::Plan, "Plan", None, body)
}

async fn plan_body(server: &Arc<Server>, raw: RawQuery) -> Result<HtmlReply, Refusal> {
    if server.analyst.latest().await?.decided_workloads.is_empty() {
        return Ok(start_page(server));
    }
    let given = PageParameters(parameters(raw)?);
    if let Some((name, _)) = given
        .0
        .iter()
        .find(|(name, _)| name != "fresh" && name != "page")
    {
        let message = format!(
            "this page shows the plan with no options, so give {name:?} to /plan or `migtune plan`"
        );
        return Err(Error::Usage(message).into());
    }
    let LastPlan { attempt, is_fresh } = match given.get("fresh") {
        Some(_) => standing_plan::fresh(server).await?,
        None => standing_plan::fresh_if_quick(server).await?,
    };
    let draw = move |server: &Server, _: &Analysis| match &attempt.plan {
        Ok(plan) => {
            let body = pages::plan::body(plan, attempt.at, is_fresh, &server.advisor, &given);
            Ok((StatusCode::OK, body))
        }
        Err(why_none) => Err(Error::NotFound(why_none.clone())),
    };
    server.answer(RequestCost::Light, draw).await
}

pub(super) async fn policy(State(server): ServerState) -> HtmlReply {
    let body = async {
        let state = PolicyState::read(&server).await?;
        let page = server.answer(RequestCost::Light, |_, latest| {
            let workloads = &latest.decided_workloads;
            let usage = Usage::of(workloads, By::Kind);
            let page = pages::policy::body(&state.status(workloads), &usage);
            Ok((StatusCode::OK, page))
        });
        page.await
    };
    framed(&server, Tab::Policy, "Policy", None, body.await)
}

/// A client that does not say what it accepts is taken for a program.
fn accepts_html(headers: &HeaderMap) -> bool {
    headers
        .get(header::ACCEPT)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|kinds| kinds.contains("text/html"))
}

/// Answers an unknown path: with a page for a browser, and with JSON for a program.
pub(super) async fn not_found(
    State(server): ServerState,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    if !accepts_html(&headers) {
        return Refusal::new(StatusCode::NOT_FOUND, "no such route").into_response();
    }
    // Links are relative, so that they hold behind a proxy's path prefix.
    let folders_deep = uri.path().matches('/').count().saturating_sub(1);
    let root = "../".repeat(folders_deep);
    let frame = PageFrame {
        title: "Not found",
        root: Some(&root),
        tab: Tab::None,
        is_simulated: server.is_simulated(),
        site: server.site.last().age(),
        back: None,
    };
    let page = frame.around(&pages::problem("there is no page at this address"));
    (StatusCode::NOT_FOUND, page).into_response()
}
