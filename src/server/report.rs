//! The routes of the report's pages.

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
    api::{Shared, parameters},
    refusal::Refusal,
    usage::Parameters,
};
use crate::{
    error::Error,
    model::Run,
    pages::{self, Frame, Given, Tab, overview, target_form::TargetForm},
    report::{
        job::{self, Job},
        note,
    },
    usage::{Account, By, Usage},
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

/// The page with which to start, if the history is empty.
async fn start(service: &Arc<Server>) -> Result<Option<Page>, Refusal> {
    Ok(service
        .latest(service.site().await?)
        .await?
        .all
        .is_empty()
        .then(|| {
            (
                StatusCode::OK,
                pages::start(&recording(service), &service.store.for_a_shell()),
            )
        }))
}

/// Finding a job reads every run, so a part of a workload's name is taken for an id only if it has a digit.
async fn jobs_named(
    service: &Arc<Server>,
    search: Option<&str>,
    all: &[Account],
) -> Result<Vec<Run>, Refusal> {
    let is_in_a_name = |text: &str| {
        all.iter()
            .any(|account| account.advice().workload.contains(text))
    };
    let id = search
        .map(str::trim)
        .filter(|text| text.contains(char::is_numeric) || !is_in_a_name(text));
    let Some(id) = id else { return Ok(Vec::new()) };
    let _turn = service.turn(true).await?;
    Ok(service
        .store
        .runs_of_job(id)
        .await?
        .iter()
        .filter(|run| job::has_id(run, id))
        .collect())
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
    let body = async {
        let (given, all) = (
            Given(parameters(raw)?),
            service.latest(service.site().await?).await?.all,
        );
        if all.is_empty() {
            return Ok((
                StatusCode::OK,
                pages::start(&recording(&service), &service.store.for_a_shell()),
            ));
        }
        let jobs = Job::all_of(
            &jobs_named(&service, given.get("search"), &all).await?,
            &all,
        );
        let make = || overview::body(&all, &Usage::of(&all, By::Kind), &jobs, &given);
        Ok((
            StatusCode::OK,
            if given.0.is_empty() {
                service.latest.first_page(&all, make).await
            } else {
                make()
            },
        ))
    };
    framed(&service, Tab::Workloads, "Workloads", None, body.await)
}

pub(super) async fn one(State(service): Shared, raw: RawQuery) -> Page {
    let (mut title, mut given) = (String::from("Workload"), Given(Vec::new()));
    let body = async {
        given = Given(parameters(raw)?);
        title = given
            .get("workload")
            .ok_or_else(|| Error::Usage("name a workload".into()))?
            .into();
        let (form, query) = TargetForm::read(&given, &service.advisor.rules)?;
        let decided = service.decided(&query, service.site().await?).await?;
        let mut shown = service.advisor.shown(&decided.all, &query)?;
        shown.retain(|account| account.advice().workload == title);
        if shown.is_empty() {
            return Err(Error::NotFound(format!("no workload is named {title:?}")).into());
        }
        let status = if form.is_wrong() {
            StatusCode::BAD_REQUEST
        } else {
            StatusCode::OK
        };
        Ok((status, pages::workload::body(&shown, &form, &given)))
    };
    let body = body.await;
    framed(&service, Tab::Workloads, &title, given.back(), body)
}

pub(super) async fn usage(State(service): Shared, raw: RawQuery) -> Page {
    let body = async {
        if let Some(page) = start(&service).await? {
            return Ok(page);
        }
        let given = Given(parameters(raw)?);
        let asked = period_asked(&given, &["by"]);
        let (status, question, asked, mistake) = match Parameters::new(asked.0.clone()) {
            Ok(question) => (StatusCode::OK, question, asked, None),
            Err(cause) => (
                StatusCode::BAD_REQUEST,
                Parameters::default(),
                Given(Vec::new()),
                Some(cause.to_string()),
            ),
        };
        let all = question.accounts(&service).await?;
        Ok((
            status,
            pages::usage::body(
                &Usage::of(&all, question.by),
                &all,
                &given,
                &asked,
                mistake.as_deref(),
            ),
        ))
    };
    framed(&service, Tab::Usage, "Usage", None, body.await)
}

pub(super) async fn note(State(service): Shared, raw: RawQuery) -> Page {
    let mut given = Given(Vec::new());
    let body = async {
        given = Given(parameters(raw)?);
        let accounts = Parameters::new(period_asked(&given, &[]).0)?
            .accounts(&service)
            .await?;
        let found = note::to_owners(&accounts, |owner| Some(owner) == given.get("owner")).pop();
        let (owner, parts) =
            found.ok_or_else(|| Error::NotFound("that owner held no GPU in the period".into()))?;
        Ok((
            StatusCode::OK,
            html! { (given.way_back("usage.html")) h1 { "The note for " (owner) } section.card { (pages::note::body(&parts)) } },
        ))
    };
    let body = body.await;
    framed(&service, Tab::Usage, "Note", given.back(), body)
}

pub(super) async fn plan(State(service): Shared, raw: RawQuery) -> Page {
    let body = async {
        if let Some(page) = start(&service).await? {
            return Ok(page);
        }
        let given = Given(parameters(raw)?);
        let (made, is_fresh) = match service.quick_plan().await? {
            Some(last) if given.get("fresh").is_none() => last,
            _ => (service.fresh_plan().await?, true),
        };
        let plan = made
            .plan
            .as_ref()
            .map_err(|cause| Error::NotFound(cause.clone()))?;
        Ok((
            StatusCode::OK,
            pages::plan::body(plan, made.at, is_fresh, &service.advisor, &given),
        ))
    };
    framed(&service, Tab::Plan, "Plan", None, body.await)
}

pub(super) async fn policy(State(service): Shared) -> Page {
    let body = async {
        let all = service.latest(service.site().await?).await?.all;
        let usage = Usage::of(&all, By::Kind);
        Ok((
            StatusCode::OK,
            pages::policy::body(&service.policy_status(&all), &usage),
        ))
    };
    framed(&service, Tab::Policy, "Policy", None, body.await)
}

pub(super) async fn not_found(State(service): Shared, uri: Uri, headers: HeaderMap) -> Response {
    let cause = if wants_a_page(&headers) {
        "there is no page at this address"
    } else {
        "no such route"
    };
    refused(
        &service,
        &uri,
        &headers,
        Refusal(StatusCode::NOT_FOUND, cause.into()),
    )
}

fn wants_a_page(headers: &HeaderMap) -> bool {
    headers
        .get(header::ACCEPT)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|kinds| kinds.contains("text/html"))
}

/// A browser gets a page, and a program JSON.
pub(super) fn refused(
    service: &Server,
    uri: &Uri,
    headers: &HeaderMap,
    refusal: Refusal,
) -> Response {
    if !wants_a_page(headers) {
        return refusal.into_response();
    }
    let Refusal(status, cause) = refusal;
    let root = "../".repeat(uri.path().matches('/').count().saturating_sub(1));
    let frame = Frame {
        title: if status == StatusCode::NOT_FOUND {
            "Not found"
        } else {
            "Problem"
        },
        root: Some(&root),
        tab: Tab::None,
        is_simulated: service.is_simulated(),
        site: service.site.last().age(),
        back: None,
    };
    (status, frame.around(&pages::problem(&cause))).into_response()
}
