//! The routes of the report's pages: what each reads, and its status. It must not know how a page looks, which is up
//! to `pages`.

mod empty_history;
mod plan;
mod usage;
mod workloads;

use std::sync::Arc;

use axum::{
    Router,
    extract::{FromRequestParts, RawQuery, State},
    http::{HeaderMap, StatusCode, Uri, header, request::Parts},
    response::{IntoResponse, Response},
    routing::get,
};
use maud::Markup;

use super::{
    Server,
    api::{ServerState, parameters},
    policy_state::PolicyState,
    refusal::Refusal,
    turns::RequestCost,
};
use crate::{
    model::Site,
    pages::{self, PageFrame, PageParameters, Tab, settling::SettlingForm},
    report::site::unlisted_types,
    usage::{By, Usage},
};

/// A page, or only its body, with the status to send.
type HtmlReply = (StatusCode, Markup);

pub(super) fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/", get(workloads::list))
        .route("/workload", get(workloads::one))
        .route("/usage.html", get(usage::page))
        .route("/usage.csv", get(usage::download))
        .route("/note.html", get(usage::note))
        .route("/plan.html", get(plan::page))
        .route("/policy.html", get(policy))
        .route("/site.html", get(site))
}

impl FromRequestParts<Arc<Server>> for PageParameters {
    type Rejection = HtmlReply;

    async fn from_request_parts(
        request: &mut Parts,
        server: &Arc<Server>,
    ) -> Result<Self, HtmlReply> {
        match parameters(RawQuery(request.uri.query().map(String::from))) {
            Ok(pairs) => Ok(Self(pairs)),
            Err(mistake) => Err(framed(
                server,
                Tab::None,
                "Mistake",
                None,
                Err(mistake.into()),
            )),
        }
    }
}

/// The status of a page that is shown even if its form has a mistake.
fn status_of_form(is_wrong: bool) -> StatusCode {
    if is_wrong {
        StatusCode::BAD_REQUEST
    } else {
        StatusCode::OK
    }
}

/// The frame of a page that stands beside the others and belongs to no tab.
fn frame_of<'a>(server: &Server, site: &'a Site, title: &'a str) -> PageFrame<'a> {
    PageFrame {
        title,
        root: Some(""),
        tab: Tab::None,
        is_simulated: server.is_simulated(),
        site,
        fault_of_targets: server.advisor.targets.fault(),
        fault_of_listing: server.site.fault(),
        back: None,
    }
}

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
    let site = server.site.last();
    let frame = PageFrame {
        tab,
        back,
        ..frame_of(server, &site, title)
    };
    (status, frame.around(&body))
}

async fn policy(State(server): ServerState, given: PageParameters) -> HtmlReply {
    let body = async {
        let state = PolicyState::read(&server).await?;
        let page = server.answer(RequestCost::Light, move |_, latest| {
            let workloads = &latest.decided_workloads;
            let usage = Usage::of(workloads, By::Kind);
            Ok((
                StatusCode::OK,
                pages::policy::body(&state.status(workloads), &usage, &latest.site, &given),
            ))
        });
        page.await
    };
    framed(&server, Tab::Policy, "Policy", None, body.await)
}

async fn site(State(server): ServerState, given: PageParameters) -> HtmlReply {
    let body = server.answer(RequestCost::Light, move |server, latest| {
        let site = &latest.site;
        let remarks = unlisted_types(site, &server.advisor.dialect.gpu_types);
        let form = SettlingForm::read(site, &given, server.site.context(&server.advisor));
        let body = pages::site::body(site, &form, &remarks, &server.commands);
        Ok((status_of_form(form.is_wrong()), body))
    });
    framed(&server, Tab::Site, "Site", None, body.await)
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
    let site = server.site.last();
    let frame = PageFrame {
        root: Some(&root),
        ..frame_of(&server, &site, "Not found")
    };
    let page = frame.around(&pages::problem("there is no page at this address"));
    (StatusCode::NOT_FOUND, page).into_response()
}
