//! `/plan`: reads a request for a plan, and writes the reply. It must not know how a plan is made.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{
    Json,
    body::Bytes,
    extract::{RawQuery, State},
    response::{IntoResponse, Response},
};
use itertools::Itertools;
use serde::Deserialize;

use super::{
    Server,
    api::{ServerState, parameters},
    refusal::Refusal,
    standing_plan,
    turns::{RequestCost, RequestTurn},
};
use crate::{
    advisor::{
        self, Analysis, PlanQuery, PlanSubject,
        query::{self, moment, plan::parse_count},
    },
    error::{Error, Result},
    formats::{
        document::in_plain_words,
        nodes::{self, NodeEntry},
    },
    model::plan::JobsToFinish,
    model::{
        Site,
        plan::Plan,
        site::{SiteListing, SiteSource},
    },
    schedulers::site::relisted,
    schedulers::{layout_formats, traits::LayoutFormat},
};

const MAX_SOLVER_TIME: Duration = Duration::from_secs(30);

/// Either `demand` or `queue`.
#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"gpu": "A100-40GB", "demand": {"1g.5gb": 5, "3g.20gb": 2}})))]
pub(super) struct PlanRequest {
    /// The GPU model, as the parameter of that name.
    gpu: Option<String>,
    /// The GPUs at hand, as the parameter of that name.
    gpus: Option<u32>,
    /// Instances by profile.
    demand: Option<BTreeMap<String, u32>>,
    /// Jobs by workload.
    queue: Option<BTreeMap<String, u32>>,
    /// The fleet, as in a nodes file. Without it, or `gpus`, the plan is for the server's site.
    nodes: Option<Vec<NodeEntry>>,
}

/// Cancels a plan's search when it is dropped. A handler holds one, since a handler is dropped when its client has gone.
pub(super) struct CancelOnDrop(pub Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The query string of `/plan`.
#[derive(clap::Args)]
pub(super) struct PlanParameters {
    #[command(flatten)]
    pub how: PlanQuery,
    /// In a plan from the history, replay only the jobs from this age or time on, such as 30d
    #[arg(long, value_parser = moment)]
    since: Option<i64>,
    /// json, or a layout's format as text: mig-parted, gpu-operator, nvidia-smi or slurm
    #[arg(long, default_value = "json")]
    output: String,
}

impl PlanParameters {
    /// Fails if a parameter is not valid, or if the time limit is longer than a server allows.
    pub fn parse(given: &[(String, String)]) -> Result<Self> {
        let mut parameters: Self = query::parameters::parse(given)?;
        parameters.how.query.period.since = parameters.since;
        // The default limit is short enough.
        if let Some(limit) = parameters.how.time_limit
            && limit > MAX_SOLVER_TIME
        {
            return Err(Error::Usage(format!(
                "time_limit may be at most {}s here",
                MAX_SOLVER_TIME.as_secs()
            )));
        }
        Ok(parameters)
    }
}

/// The layout format that `output` names. None for `json`.
fn layout_format(output: &str) -> Result<Option<LayoutFormat>> {
    let format = layout_formats().find(|format| format.name == output);
    if format.is_none() && output != "json" {
        let names = layout_formats().map(|format| format.name).join(", ");
        return Err(Error::Usage(format!(
            "output {output:?} must be json, {names}"
        )));
    }
    Ok(format)
}

/// The plan in a layout's format, or as JSON if there is no `format`.
fn reply(plan: &Plan, format: Option<LayoutFormat>) -> Result<Response, Refusal> {
    Ok(match format {
        Some(format) => (format.write)(plan)?.into_response(),
        None => Json(plan).into_response(),
    })
}

/// Whether a query string chooses no more than the format, so that the standing plan answers it.
fn has_no_options(RawQuery(text): &RawQuery) -> bool {
    match text {
        Some(text) => text.split('&').all(|pair| pair.starts_with("output=")),
        None => true,
    }
}

/// A plan is a heavy request at the least.
pub(super) async fn wait_for_turn(
    server: &Server,
    how: &PlanQuery,
) -> Result<RequestTurn, Refusal> {
    let cost = server.cost_of(&how.query).max(RequestCost::Heavy);
    server.turns.wait(cost).await
}

/// Layouts for the history's jobs, on the server's site
#[utoipa::path(get, path = "/plan", tag = "planning", responses((status = 200, description = "The plan", content((Plan = "application/json"), (String = "text/plain")))))]
pub(super) async fn from_history(
    State(server): ServerState,
    raw: RawQuery,
) -> Result<Response, Refusal> {
    let has_no_options = has_no_options(&raw);
    let PlanParameters { how, output, .. } = PlanParameters::parse(&parameters(raw)?)?;
    let format = layout_format(&output)?;
    if let Some(last) = standing_plan::last(&server).await?
        && has_no_options
        && last.is_fresh
        && let Ok(plan) = &last.attempt.plan
    {
        return reply(plan, format);
    }
    let _cancel = CancelOnDrop(how.cancelled.clone());
    let latest = server.analyst.latest().await?;
    let turn = wait_for_turn(&server, &how).await?;
    let work = move |server: &Server| {
        let analysis = server.analysis_for(&latest, &how.query)?;
        advisor::plan(
            &server.advisor,
            PlanSubject::History(&analysis),
            &analysis.site,
            &how,
        )
    };
    let plan = server.compute_at_low_priority(Some(turn), work).await?;
    reply(&plan, format)
}

/// Layouts for a demand or a queue
#[utoipa::path(post, path = "/plan", tag = "planning", request_body = PlanRequest, responses((status = 200, description = "The plan", content((Plan = "application/json"), (String = "text/plain")))))]
pub(super) async fn from_demand(
    State(server): ServerState,
    raw: RawQuery,
    body: Bytes,
) -> Result<Response, Refusal> {
    let PlanParameters { how, output, .. } = PlanParameters::parse(&parameters(raw)?)?;
    let format = layout_format(&output)?;
    let latest = server.analyst.latest().await?;
    let turn = wait_for_turn(&server, &how).await?;
    let _cancel = CancelOnDrop(how.cancelled.clone());
    let request: PlanRequest = serde_json::from_slice(&body)
        .map_err(|e| Error::Input(format!("the body: {}", in_plain_words(&e.to_string()))))?;
    let work = move |server: &Server| plan_for_request(server, &latest, request, how);
    let plan = server.compute_at_low_priority(Some(turn), work).await?;
    reply(&plan, format)
}

/// The plan that a body asks for. The body's `gpu` and `gpus` outrank the parameters of those names.
fn plan_for_request(
    server: &Server,
    latest: &Analysis,
    request: PlanRequest,
    mut how: PlanQuery,
) -> Result<Plan> {
    let advisor = &server.advisor;
    if let Some(model) = request.gpu {
        how.query.gpu = Some(model);
    }
    if let Some(gpus) = request.gpus {
        let checked = parse_count(&gpus.to_string())
            .map_err(|cause| Error::Usage(format!("gpus {cause}")))?;
        how.gpus = Some(checked);
    }
    let site = match request.nodes {
        Some(entries) => {
            let nodes = nodes::read(entries, &advisor.catalog, how.query.gpu.as_deref())
                .map_err(Error::Input)?;
            relisted(&latest.site, SiteListing::of(nodes, SiteSource::File, None))
        }
        None => Site::clone(&latest.site),
    };
    match (request.demand, request.queue) {
        (Some(demand), None) => {
            advisor::plan(advisor, PlanSubject::Counts(as_counts(demand)), &site, &how)
        }
        (None, Some(queue)) => {
            let analysis = server.analysis_for(latest, &how.query)?;
            let subject = PlanSubject::Queue(as_queue(queue), &analysis);
            advisor::plan(advisor, subject, &site, &how)
        }
        _ => Err(Error::Input(
            "the body needs either `demand` or `queue`".into(),
        )),
    }
}

fn as_queue(by_workload: BTreeMap<String, u32>) -> Vec<JobsToFinish> {
    by_workload
        .into_iter()
        .map(|(workload, count)| JobsToFinish {
            workload,
            count: count as usize,
        })
        .collect()
}

fn as_counts(by_name: BTreeMap<String, u32>) -> Vec<(String, usize)> {
    by_name
        .into_iter()
        .map(|(name, count)| (name, count as usize))
        .collect()
}
