//! The table of routes, and the layers around them. It must not know what any handler does.

use std::sync::Arc;

use axum::{Router, extract::DefaultBodyLimit, http::StatusCode, middleware, routing::get};
use tower_http::compression::CompressionLayer;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Server, api, guard::guard, job, openapi, page_routes, planning, policy, policy_state,
    recommend, refusal::Refusal, site, usage,
};
use crate::daemon;

/// The JSON API. Each handler's `utoipa::path` gives its method and path, for the router and `/openapi.json` alike.
pub(super) fn api_routes() -> OpenApiRouter<Arc<Server>> {
    OpenApiRouter::default()
        .routes(routes!(recommend::recommend))
        .routes(routes!(job::job))
        .routes(routes!(api::add_runs))
        .routes(routes!(api::workloads))
        .routes(routes!(planning::from_history, planning::from_demand))
        .routes(routes!(policy::policy))
        .routes(routes!(policy::clear_failures))
        .routes(routes!(policy_state::add_renewal))
        .routes(routes!(policy_state::pause, policy_state::resume))
        .routes(routes!(policy_state::status))
        .routes(routes!(site::show, site::put, site::forget))
        .routes(routes!(usage::usage))
}

/// The routes that tell an orchestrator whether the server is alive, and ready.
pub(super) fn probe_routes() -> OpenApiRouter<Arc<Server>> {
    OpenApiRouter::default()
        .routes(routes!(daemon::healthy))
        .routes(routes!(api::ready))
}

/// Every route of `migtune serve`. A layer covers only the routes that are added before it.
pub(crate) fn routes(server: &Arc<Server>) -> Router {
    Router::from(api_routes())
        .merge(page_routes::routes())
        .route("/openapi.json", get(openapi::description))
        .layer(CompressionLayer::new())
        .merge(server.published.routes())
        .fallback(page_routes::not_found)
        .method_not_allowed_fallback(wrong_method)
        // The guard has its own limits on bodies.
        .layer(DefaultBodyLimit::disable())
        .layer(middleware::from_fn_with_state(server.clone(), guard))
        // Probes carry no token, and must be answered however busy the server is.
        .merge(probe_routes())
        .with_state(server.clone())
}

async fn wrong_method() -> Refusal {
    Refusal::new(
        StatusCode::METHOD_NOT_ALLOWED,
        "this route takes another method",
    )
}
