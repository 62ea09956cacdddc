//! The routes of the report's pages.

use axum::{
    extract::{RawQuery, State},
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use chrono::NaiveDate;
use maud::{Markup, html};

use super::{
    RecordsFrom, Server,
    api::{Shared, parameters},
    refusal::Refusal,
    service::Work,
    usage::Parameters,
};
use crate::{
    advisor::Analysis,
    error::{Error, Result},
    pages::{self, Frame, Given, Tab, overview, target_form::TargetForm},
    report::{job::Job, note},
    usage::{By, Usage},
};

type Page = (StatusCode, Markup);

fn framed(
    service: &Server,
    tab: Tab,
    title: &str,
    back: Option<&str>,
    body: Result<Page, Refusal>,
) -> Page {
    let (status, body) =
        body.unwrap_or_else(|Refusal(status, cause)| (status, pages::problem(&cause)));
    (
        status,
        Frame {
            title,
            root: Some(""),
            tab,
            is_simulated: service.is_simulated(),
            site: service.site.last().age(),
            back,
        }
        .around(&body),
    )
}

/// Whether anything is being recorded and, if not, why.
fn recording(service: &Server) -> String {
    let sources = service.published.sources();
    let fault = |name: &str| {
        sources
            .iter()
            .find(|source| source.name == name)
            .and_then(|source| source.fault.as_ref())
    };
    match (service.records_from, fault("nvml"), fault("prometheus")) {
        (RecordsFrom::Nowhere, ..) => {
            "Nothing is being recorded: this server has --no-sampling, and no --prometheus.".into()
        }
        (RecordsFrom::Node, Some(cause), _) => {
            format!("Nothing is being recorded, because this node's GPUs cannot be read: {cause}.")
        }
        // The cause names the address, which may be private.
        (RecordsFrom::Prometheus, _, Some(_)) => {
            "Nothing is being recorded, because Prometheus cannot be read. The server's log says why.".into()
        }
        (RecordsFrom::Prometheus, ..) => {
            "Prometheus is being read, and has shown no GPU job yet. The server's log says what it looked for.".into()
        }
        _ => "This node's GPUs are being recorded. No job has run on them yet.".into(),
    }
}

/// The page with which to start, for a history that is empty.
fn start(server: &Server) -> Page {
    (
        StatusCode::OK,
        pages::start(&recording(server), &server.store.for_a_shell()),
    )
}

/// The attempts of the job whose id was searched for.
fn jobs_named(search: Option<&str>, analysis: &Analysis) -> Vec<Job> {
    let Some(id) = search.map(str::trim).filter(|id| !id.is_empty()) else {
        return Vec::new();
    };
    let runs = analysis
        .workloads
        .iter()
        .flat_map(|workload| workload.runs_of_job(id));
    Job::all_of(&runs.collect::<Vec<_>>(), &analysis.decided_workloads)
}

/// The page's last day is a day of the period.
fn period_asked(given: &Given, others: &[&str]) -> Given {
    let next_day = |text: &str| {
        text.trim()
            .replace('/', "-")
            .parse::<NaiveDate>()
            .ok()?
            .succ_opt()
            .map(|day| day.to_string())
    };
    let until = given
        .get("until")
        .map(|text| ("until".into(), next_day(text).unwrap_or(text.into())));
    Given(
        given
            .only(others)
            .into_iter()
            .chain(given.only(&["since"]))
            .chain(until)
            .collect(),
    )
}

pub(super) async fn all(State(service): Shared, raw: RawQuery) -> Page {
    let body = service.answer(Work::Read, |server, latest| {
        let given = Given(parameters(raw)?);
        let all = &latest.decided_workloads;
        if all.is_empty() {
            return Ok(start(server));
        }
        let jobs = jobs_named(given.get("search"), latest);
        Ok((StatusCode::OK, overview::body(all, &jobs, &given)))
    });
    framed(&service, Tab::Workloads, "Workloads", None, body.await)
}

fn workload_page(server: &Server, latest: &Analysis, given: &Given) -> Result<Page> {
    let name = given
        .get("workload")
        .ok_or_else(|| Error::Usage("name a workload".into()))?;
    let (form, query) = TargetForm::read(given, &server.advisor.rules)?;
    let mut shown = server
        .advisor
        .shown(&server.asked(latest, &query)?, &query)?;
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

pub(super) async fn one(State(service): Shared, raw: RawQuery) -> Page {
    let given = match parameters(raw) {
        Ok(given) => Given(given),
        Err(mistake) => {
            return framed(
                &service,
                Tab::Workloads,
                "Workload",
                None,
                Err(mistake.into()),
            );
        }
    };
    let work = TargetForm::read(&given, &service.advisor.rules)
        .map_or(Work::Read, |(_, query)| service.work_of(&query));
    let asked = Given(given.0.clone());
    let body = service
        .answer(work, move |server, latest| {
            workload_page(server, latest, &asked)
        })
        .await;
    framed(
        &service,
        Tab::Workloads,
        given.get("workload").unwrap_or("Workload"),
        given.back(),
        body,
    )
}

fn usage_page(server: &Server, latest: &Analysis, given: &Given) -> Result<Page> {
    if latest.decided_workloads.is_empty() {
        return Ok(start(server));
    }
    let asked = period_asked(given, &["by"]);
    let (status, question, asked, mistake) = match Parameters::new(asked.0.clone()) {
        Ok(question) => (StatusCode::OK, question, asked, None),
        Err(cause) => (
            StatusCode::BAD_REQUEST,
            Parameters::default(),
            Given(Vec::new()),
            Some(cause.to_string()),
        ),
    };
    let all = question.decided_workloads(server, latest)?;
    Ok((
        status,
        pages::usage::body(
            &Usage::of(&all, question.by),
            &all,
            given,
            &asked,
            mistake.as_deref(),
        ),
    ))
}

pub(super) async fn usage(State(service): Shared, raw: RawQuery) -> Page {
    let body = service.answer(Work::Read, |server, latest| {
        usage_page(server, latest, &Given(parameters(raw)?))
    });
    framed(&service, Tab::Usage, "Usage", None, body.await)
}

fn note_page(server: &Server, latest: &Analysis, given: &Given) -> Result<Page> {
    let decided_workloads =
        Parameters::new(period_asked(given, &[]).0)?.decided_workloads(server, latest)?;
    let found = note::to_owners(&decided_workloads, |owner| {
        Some(owner) == given.get("owner")
    })
    .pop();
    let (owner, parts) =
        found.ok_or_else(|| Error::NotFound("that owner held no GPU in the period".into()))?;
    let body = html! {
        (given.way_back("usage.html"))
        h1 { "The note for " (owner) }
        section.card { (pages::note::body(&parts)) }
    };
    Ok((StatusCode::OK, body))
}

pub(super) async fn note(State(service): Shared, raw: RawQuery) -> Page {
    let given = match parameters(raw) {
        Ok(given) => Given(given),
        Err(mistake) => return framed(&service, Tab::Usage, "Note", None, Err(mistake.into())),
    };
    let asked = Given(given.0.clone());
    let body = service
        .answer(Work::Read, move |server, latest| {
            note_page(server, latest, &asked)
        })
        .await;
    framed(&service, Tab::Usage, "Note", given.back(), body)
}

pub(super) async fn plan(State(service): Shared, raw: RawQuery) -> Page {
    let body = async {
        if service.analysis().await?.decided_workloads.is_empty() {
            return Ok(start(&service));
        }
        let given = Given(parameters(raw)?);
        let (made, is_fresh) = match service.quick_plan().await? {
            Some(last) if given.get("fresh").is_none() => last,
            _ => (service.fresh_plan().await?, true),
        };
        let page = service.answer(Work::Read, move |server, _| {
            let plan = made
                .plan
                .as_ref()
                .map_err(|cause| Error::NotFound(cause.clone()))?;
            Ok((
                StatusCode::OK,
                pages::plan::body(plan, made.at, is_fresh, &server.advisor, &given),
            ))
        });
        page.await
    };
    framed(&service, Tab::Plan, "Plan", None, body.await)
}

pub(super) async fn policy(State(service): Shared) -> Page {
    let body = service.answer(Work::Read, |server, latest| {
        let all = &latest.decided_workloads;
        Ok((
            StatusCode::OK,
            pages::policy::body(&server.policy_status(all), &Usage::of(all, By::Kind)),
        ))
    });
    framed(&service, Tab::Policy, "Policy", None, body.await)
}

fn wants_a_page(headers: &HeaderMap) -> bool {
    headers
        .get(header::ACCEPT)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|kinds| kinds.contains("text/html"))
}

/// A browser gets a page, and a program JSON.
pub(super) async fn not_found(State(service): Shared, uri: Uri, headers: HeaderMap) -> Response {
    if !wants_a_page(&headers) {
        return Refusal(StatusCode::NOT_FOUND, "no such route".into()).into_response();
    }
    let root = "../".repeat(uri.path().matches('/').count().saturating_sub(1));
    let frame = Frame {
        title: "Not found",
        root: Some(&root),
        tab: Tab::None,
        is_simulated: service.is_simulated(),
        site: service.site.last().age(),
        back: None,
    };
    (
        StatusCode::NOT_FOUND,
        frame.around(&pages::problem("there is no page at this address")),
    )
        .into_response()
}
