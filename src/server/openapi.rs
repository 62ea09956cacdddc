//! `/openapi.json`, from the routes, the reply types, the flags and the table of columns.
//!
//! The description must not depend on the server's history or settings.

use axum::Json;
use serde_json::{Map, Value, json};
use utoipa::OpenApi;

use super::{
    planning::PlanParameters,
    policy::ClearFailuresParameters,
    policy_state::RenewalParameters,
    recommend::RecommendParameters,
    refusal::Problem,
    routes::{api_routes, probe_routes},
    usage::UsageParameters,
};
use crate::{
    advisor::query::policy::PauseQuery,
    advisor::{JobQuery, PolicyQuery, query::parameters::describe},
    model::run::{COLUMNS, ColumnKind},
};

/// What no route gives: the package's name and version, and the schema of a refusal.
#[derive(OpenApi)]
#[openapi(components(schemas(Problem)))]
struct ApiPreamble;

/// The flags of `T`, as query parameters.
fn parameters<T: clap::Args>() -> Value {
    describe::<T>()
        .into_iter()
        .map(|parameter| {
            json!({"name": parameter.name, "in": "query", "description": parameter.help, "schema": {"type": "string"}})
        })
        .collect()
}

/// The JSON types that a column takes. A number may also be text with a unit, as in a CSV.
fn json_types(kind: ColumnKind) -> Value {
    match kind {
        ColumnKind::Text | ColumnKind::Outcome | ColumnKind::Kind | ColumnKind::Sharing => {
            json!(["string", "number", "boolean", "null"])
        }
        ColumnKind::Flag => json!(["boolean", "integer", "string", "null"]),
        _ => json!(["number", "string", "null"]),
    }
}

/// The schema of a body of runs: a list, one run, or an object with a list under `runs`.
fn runs_schema() -> Value {
    let properties: Map<_, _> = COLUMNS
        .iter()
        .map(|column| {
            let schema =
                json!({"type": json_types(column.kind), "description": column.description});
            (column.name.into(), schema)
        })
        .collect();
    let example = json!({"workload": "train", "gpu": "A100-40GB", "profile": "full", "duration_s": 3600, "sm_active": 0.1});
    let run = json!({"type": "object", "properties": properties, "required": ["workload"], "examples": [example]});
    let list = json!({"type": "array", "items": run, "description": "The runs."});
    json!({"anyOf": [list, run, {"type": "object", "properties": {"runs": list}, "required": ["runs"]}]})
}

/// Says of every operation in `paths` that it may answer with a refusal.
fn add_refusals(paths: &mut Value) {
    let refusal = json!({"description": "A refusal or a failure", "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}});
    for path in members(paths) {
        for operation in members(path) {
            operation["responses"]["4XX"] = refusal.clone();
            operation["responses"]["5XX"] = refusal.clone();
        }
    }
}

/// utoipa describes a field that may be null only in one of its alternatives. This describes the field itself too.
fn describe_optional_fields(schema: &mut Value) {
    if schema["oneOf"][1]["type"] == "null"
        && let Some(description) = schema["oneOf"][0].get("description").cloned()
    {
        schema["description"] = description;
    }
    match schema {
        Value::Array(parts) => parts.iter_mut().for_each(describe_optional_fields),
        Value::Object(parts) => parts.values_mut().for_each(describe_optional_fields),
        _ => {}
    }
}

/// The values in a JSON object. Anything else has none.
fn members(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object.as_object_mut().into_iter().flat_map(Map::values_mut)
}

pub(super) async fn description() -> Json<Value> {
    let routes = api_routes().merge(probe_routes()).into_openapi();
    let mut api = json!(ApiPreamble::openapi().merge_from(routes));
    let paths = &mut api["paths"];
    paths["/recommend"]["get"]["parameters"] = parameters::<RecommendParameters>();
    paths["/job"]["get"]["parameters"] = parameters::<JobQuery>();
    paths["/policy"]["get"]["parameters"] = parameters::<PolicyQuery>();
    paths["/clear-failures"]["post"]["parameters"] = parameters::<ClearFailuresParameters>();
    paths["/renewals"]["post"]["parameters"] = parameters::<RenewalParameters>();
    paths["/pauses"]["post"]["parameters"] = parameters::<PauseQuery>();
    paths["/pauses"]["delete"]["parameters"] = parameters::<PauseQuery>();
    paths["/usage"]["get"]["parameters"] = parameters::<UsageParameters>();
    paths["/plan"]["get"]["parameters"] = parameters::<PlanParameters>();
    paths["/plan"]["post"]["parameters"] = parameters::<PlanParameters>();
    paths["/runs"]["post"]["requestBody"]["content"]["application/json"] =
        json!({"schema": runs_schema()});
    add_refusals(paths);
    describe_optional_fields(&mut api["components"]);
    api["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    Json(api)
}
