//! The route of the plan's page: which plan its reader gets. It must not know how a plan is made.

use std::sync::Arc;

use axum::{extract::State, http::StatusCode};
use itertools::Itertools;
use maud::Markup;

use super::{HtmlReply, empty_history::start_page, framed};
use crate::{
    advisor::Analysis,
    error::Error,
    pages::{
        self, PageParameters, Tab,
        plan::DatedPlan,
        plan_form::{PlanForm, option_names, wrong_fields},
    },
    server::{
        Server,
        api::ServerState,
        plan_with_options,
        planning::PlanParameters,
        refusal::Refusal,
        standing_plan::{self, LastPlan},
        turns::RequestCost,
    },
};

pub(super) async fn page(State(server): ServerState, given: PageParameters) -> HtmlReply {
    let body = body(&server, given).await;
    framed(&server, Tab::Plan, "Plan", None, body)
}

/// Fails for a parameter that the form lacks, since the plan would otherwise seem to have been made with it.
fn check_names(given: &PageParameters) -> Result<(), Error> {
    let options = option_names();
    for (name, _) in &given.0 {
        if !options.contains(&name.as_str()) && name != "fresh" && name != "page" {
            return Err(Error::Usage(format!(
                "this page has no option {name:?}, so give that to /plan or `migtune plan`"
            )));
        }
    }
    Ok(())
}

async fn plan_asked_for(server: &Arc<Server>, given: &PageParameters) -> Result<LastPlan, Refusal> {
    let options = given.only(&option_names());
    let must_be_fresh = given.get("fresh").is_some();
    if !options.is_empty() {
        plan_with_options::plan_for(server, options, must_be_fresh).await
    } else if must_be_fresh {
        standing_plan::fresh(server).await
    } else {
        standing_plan::fresh_if_quick(server).await
    }
}

fn gpu_models(latest: &Analysis) -> Vec<&str> {
    let each = latest
        .decided_workloads
        .iter()
        .map(|decided| decided.advice().gpu.as_str());
    each.unique().sorted().collect()
}

async fn body(server: &Arc<Server>, given: PageParameters) -> Result<HtmlReply, Refusal> {
    let latest = server.analyst.latest().await?;
    if let Some(start) = start_page(server, &latest) {
        return Ok(start);
    }
    check_names(&given)?;
    let wrong = wrong_fields(&given, |option| PlanParameters::parse(option).is_ok());
    if !wrong.is_empty() {
        let form = PlanForm::new(&given, gpu_models(&latest), wrong);
        return Ok((
            StatusCode::BAD_REQUEST,
            pages::plan::body_without_plan(None, &form),
        ));
    }
    let LastPlan { attempt, is_fresh } = plan_asked_for(server, &given).await?;
    let draw = move |server: &Server, latest: &Analysis| {
        let form = PlanForm::new(&given, gpu_models(latest), Vec::new());
        Ok(match &attempt.plan {
            Ok(plan) => {
                let dated = DatedPlan {
                    plan,
                    made_at: attempt.at,
                    is_fresh,
                };
                (
                    StatusCode::OK,
                    pages::plan::body(&dated, &form, &server.advisor, &given),
                )
            }
            Err(why_none) => (
                StatusCode::NOT_FOUND,
                pages::plan::body_without_plan(Some(why_none), &form),
            ),
        })
    };
    server.answer(RequestCost::Light, draw).await
}

/// The plan's own request for a workload, for a reader who came from the plan's page. None for any other reader, if
/// that plan is no longer kept, and if it does not change that request.
pub(super) fn planned_request(server: &Server, given: &PageParameters) -> Option<Markup> {
    let back = given.back().filter(|back| back.starts_with("plan.html"))?;
    let options = PageParameters::of_address(back).only(&option_names());
    let attempt = if options.is_empty() {
        server.standing_plan.last_attempt()?
    } else {
        server.plan_with_options.kept_for(&options)?
    };
    let plan = attempt.plan.as_ref().ok()?;
    let change = plan.change_of(given.get("workload")?, given.get("gpu")?)?;
    Some(pages::plan::planned_request(change))
}
