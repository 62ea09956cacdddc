//! `/plan`.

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
    api::{Shared, question},
    refusal::Refusal,
    service::Work,
};
use crate::{
    advisor::{PlanQuery, Wanted, query::plan::count},
    error::{Error, Result},
    formats::{
        document::in_plain_words,
        nodes::{self, NodeEntry},
    },
    model::{
        Site,
        plan::Plan,
        site::{Listing, SiteSource},
    },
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

/// Stops the search when it is dropped, as a request's handler is when its client has gone.
struct Waiting(Arc<AtomicBool>);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[derive(clap::Args)]
pub(super) struct Parameters {
    #[command(flatten)]
    how: PlanQuery,
    /// json, or a layout's format as text: mig-parted, gpu-operator, nvidia-smi or slurm
    #[arg(long, default_value = "json")]
    output: String,
}

/// The format is None for JSON.
fn read(raw: RawQuery) -> Result<(PlanQuery, Option<LayoutFormat>)> {
    let Parameters { how, output } = question(raw)?;
    if how.time_limit > Some(MAX_SOLVER_TIME) {
        return Err(Error::Usage(format!(
            "time_limit may be at most {}s here",
            MAX_SOLVER_TIME.as_secs()
        )));
    }
    let format = layout_formats().find(|format| format.name == output);
    if format.is_none() && output != "json" {
        let names = layout_formats().map(|format| format.name).join(", ");
        return Err(Error::Usage(format!(
            "output {output:?} must be json, {names}"
        )));
    }
    Ok((how, format))
}

fn reply(plan: &Plan, format: Option<LayoutFormat>) -> Result<Response, Refusal> {
    Ok(match format {
        Some(format) => (format.write)(plan)?.into_response(),
        None => Json(plan).into_response(),
    })
}

/// Layouts for the history's jobs, on the server's site
#[utoipa::path(get, path = "/plan", responses((status = 200, description = "The plan", content((Plan = "application/json"), (String = "text/plain")))))]
pub(super) async fn from_history(
    State(service): Shared,
    raw: RawQuery,
) -> Result<Response, Refusal> {
    let is_plain = raw
        .0
        .as_deref()
        .is_none_or(|text| text.split('&').all(|pair| pair.starts_with("output=")));
    let (how, format) = read(raw)?;
    if let (true, Some((made, true))) = (is_plain, service.last_plan().await?)
        && let Ok(plan) = &made.plan
    {
        return reply(plan, format);
    }
    let _waiting = Waiting(how.cancelled.clone());
    let latest = service.analysis().await?;
    let turn = service
        .turn(service.work_of(&how.query).max(Work::Heavy))
        .await?;
    let plan = move |service: &Server| {
        let analysis = service.asked(&latest, &how.query)?;
        service
            .advisor
            .plan(Wanted::History(&analysis), &analysis.site, &how)
    };
    reply(&service.compute_aside(Some(turn), plan).await?, format)
}

/// Layouts for a demand or a queue
#[utoipa::path(post, path = "/plan", request_body = PlanRequest, responses((status = 200, description = "The plan", content((Plan = "application/json"), (String = "text/plain")))))]
pub(super) async fn from_demand(
    State(service): Shared,
    raw: RawQuery,
    body: Bytes,
) -> Result<Response, Refusal> {
    let (mut how, format) = read(raw)?;
    let latest = service.analysis().await?;
    let (turn, _waiting) = (
        service
            .turn(service.work_of(&how.query).max(Work::Heavy))
            .await?,
        Waiting(how.cancelled.clone()),
    );
    let request: PlanRequest = serde_json::from_slice(&body)
        .map_err(|e| Error::Input(format!("the body: {}", in_plain_words(&e.to_string()))))?;
    how.query.gpu = request.gpu.or(how.query.gpu);
    if let Some(gpus) = request.gpus {
        how.gpus =
            Some(count(&gpus.to_string()).map_err(|cause| Error::Usage(format!("gpus {cause}")))?);
    }
    let counts = |map: BTreeMap<String, u32>| {
        map.into_iter()
            .map(|(name, count)| (name, count as usize))
            .collect()
    };
    let plan = move |service: &Server| {
        let advisor = &service.advisor;
        let site = match request.nodes {
            Some(listed) => {
                let nodes = nodes::read(listed, &advisor.catalog, how.query.gpu.as_deref())
                    .map_err(Error::Input)?;
                latest
                    .site
                    .relisted(Listing::of(nodes, SiteSource::File, None))
            }
            None => Site::clone(&latest.site),
        };
        match (request.demand, request.queue) {
            (Some(demand), None) => advisor.plan(Wanted::Counts(counts(demand)), &site, &how),
            (None, Some(queue)) => {
                let analysis = service.asked(&latest, &how.query)?;
                advisor.plan(Wanted::Queue(counts(queue), &analysis), &site, &how)
            }
            _ => Err(Error::Input(
                "the body needs either `demand` or `queue`".into(),
            )),
        }
    };
    reply(&service.compute_aside(Some(turn), plan).await?, format)
}
