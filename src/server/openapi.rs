//! `/openapi.json`, from the routes, the reply types, the flags and the table of columns.

use axum::Json;
use serde_json::{Map, Value, json};
use utoipa::OpenApi;

use super::{api, planning, policy, refusal::Problem, site, usage};
use crate::{
    advisor::{PolicyQuery, Query, query::parameters::describe},
    daemon,
    model::run::{COLUMNS, ColumnKind},
};

#[derive(OpenApi)]
#[openapi(
    paths(
        api::recommend,
        api::add_runs,
        api::workloads,
        daemon::healthy,
        api::ready,
        planning::from_history,
        planning::from_demand,
        usage::usage,
        policy::policy,
        site::show,
        site::put,
        site::forget,
        policy::clear_failures
    ),
    components(schemas(Problem))
)]
struct Routes;

fn parameters<T: clap::Args>() -> Value {
    let parameter = |(name, help)| json!({"name": name, "in": "query", "description": help, "schema": {"type": "string"}});
    describe::<T>().into_iter().map(parameter).collect()
}

/// A number may also be text with a unit, as in a CSV.
fn runs() -> Value {
    let types = |kind| match kind {
        ColumnKind::Text | ColumnKind::Outcome | ColumnKind::Kind | ColumnKind::Sharing => {
            json!(["string", "number", "boolean", "null"])
        }
        ColumnKind::Flag => json!(["boolean", "integer", "string", "null"]),
        _ => json!(["number", "string", "null"]),
    };
    let properties: Map<_, _> = COLUMNS
        .iter()
        .map(|column| (column.name.into(), json!({"type": types(column.kind)})))
        .collect();
    let example = json!({"workload": "train", "gpu": "A100-40GB", "profile": "full", "duration_s": 3600, "sm_active": 0.1});
    let run = json!({"type": "object", "properties": properties, "required": ["workload"], "examples": [example]});
    let list = json!({"type": "array", "items": run});
    json!({"anyOf": [list, run, {"type": "object", "properties": {"runs": list}, "required": ["runs"]}]})
}

pub(super) async fn description() -> Json<Value> {
    let mut api = json!(Routes::openapi());
    api["paths"]["/recommend"]["get"]["parameters"] = parameters::<Query>();
    api["paths"]["/policy"]["get"]["parameters"] = parameters::<PolicyQuery>();
    api["paths"]["/clear-failures"]["post"]["parameters"] = parameters::<policy::Clearing>();
    api["paths"]["/usage"]["get"]["parameters"] = parameters::<usage::Parameters>();
    api["paths"]["/plan"]["get"]["parameters"] = parameters::<planning::Parameters>();
    api["paths"]["/plan"]["post"]["parameters"] = parameters::<planning::Parameters>();
    api["paths"]["/runs"]["post"]["requestBody"]["content"]["application/json"] =
        json!({"schema": runs()});
    api["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    let problem = json!({"description": "A refusal or a failure", "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}});
    let paths = api["paths"]
        .as_object_mut()
        .into_iter()
        .flat_map(Map::values_mut);
    for operation in paths
        .filter_map(Value::as_object_mut)
        .flat_map(Map::values_mut)
    {
        ["4XX", "5XX"]
            .into_iter()
            .for_each(|status| operation["responses"][status] = problem.clone());
    }
    Json(api)
}
