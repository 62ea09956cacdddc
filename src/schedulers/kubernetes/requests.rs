//! Writes the YAML with which a pod asks for a profile. It does not choose the resource or the labels: `route` does.

use itertools::Itertools;
use serde_json::json;

use super::{
    KUBERNETES,
    nodes::{WHOLE, resource},
    resource_slices::device_class,
    route::route,
};
use crate::{
    hardware::Profile,
    model::{
        Sharing,
        request::{Ask, Request},
        site::{ResourceKind, Route, Taint},
    },
};

/// For a request of several lines.
pub(crate) const WHERE_LINES_GO: &str =
    "the first line goes in the container, and the rest in the pod's spec";

/// Text as YAML, in quotes unless it can only be read as text.
fn yaml_text(text: &str) -> String {
    let is_plain = text.starts_with(char::is_alphabetic) && text.contains(['-', '/', '.']);
    let is_plain = is_plain
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-/._".contains(&byte));
    if is_plain {
        text.into()
    } else {
        json!(text).to_string()
    }
}

/// Writes a `nodeSelector`, or an affinity if a label may have several values. None for an empty selector.
fn node_selection(selector: &[(String, Vec<String>)]) -> Option<String> {
    if selector.is_empty() {
        return None;
    }
    if selector.iter().all(|(_, values)| values.len() == 1) {
        let labels = selector
            .iter()
            .map(|(key, values)| format!("{}: {}", yaml_text(key), yaml_text(&values[0])))
            .join(", ");
        return Some(format!("nodeSelector: {{{labels}}}"));
    }
    let mut expressions = String::new();
    for (key, values) in selector {
        let key = yaml_text(key);
        let values = values.iter().map(|value| yaml_text(value)).join(", ");
        expressions += &format!("\n        - {{key: {key}, operator: In, values: [{values}]}}");
    }
    Some(format!(
        "affinity:\n  nodeAffinity:\n    requiredDuringSchedulingIgnoredDuringExecution:\n      nodeSelectorTerms:\n      \
         - matchExpressions:{expressions}"
    ))
}

/// None if there is no taint to tolerate.
fn tolerations(taints: &[Taint]) -> Option<String> {
    if taints.is_empty() {
        return None;
    }
    let toleration = |Taint { key, value, effect }: &Taint| {
        format!(
            "{{key: {}, value: {}, effect: {}}}",
            yaml_text(key),
            yaml_text(value),
            yaml_text(effect)
        )
    };
    Some(format!(
        "tolerations: [{}]",
        taints.iter().map(toleration).join(", ")
    ))
}

pub(super) fn request(ask: &Ask) -> Request {
    let route = route(ask);
    if route.resource_kind == ResourceKind::Claim {
        request_by_claim(ask, &route)
    } else {
        request_by_resource(ask, &route)
    }
}

/// The line that sets how many replicas a service runs.
pub(crate) fn replicas(count: u32) -> Request {
    let note = "in the Deployment's or StatefulSet's spec; with an autoscaler, set its minReplicas instead";
    Request::new(KUBERNETES, format!("replicas: {count}"), note)
}

fn request_by_claim(ask: &Ask, route: &Route) -> Request {
    // The selector of a claim's route has only the product.
    let product = route
        .selector
        .first()
        .map(|(_, products)| products[0].as_str());
    let mut request = claim(ask, product);
    if let Some(line) = tolerations(&route.tolerations) {
        request.text += &format!("\n# In the pod's spec: {line}");
    }
    request
}

/// Says what the name of the resource rests on.
fn source_of_resource(ask: &Ask, route: &Route) -> &'static str {
    if route.resource_kind != ResourceKind::Unlisted {
        "from the site's listing"
    } else if route.ask == WHOLE && !ask.profile.is_full() {
        "with the single MIG strategy"
    } else {
        "with the mixed MIG strategy; --nodes reads your cluster's"
    }
}

fn request_by_resource(ask: &Ask, route: &Route) -> Request {
    let mut lines = vec![format!(
        "resources: {{limits: {{{}: {}}}}}",
        yaml_text(&route.ask),
        ask.count
    )];
    if !ask.is_only_a_new_count {
        lines.extend(node_selection(&route.selector));
        lines.extend(tolerations(&route.tolerations));
    }

    let mut notes = vec![source_of_resource(ask, route)];
    if lines.len() > 1 {
        notes.push(WHERE_LINES_GO);
    }
    Request::new(KUBERNETES, lines.join("\n"), &notes.join("; "))
}

/// Writes a test in CEL. The value loses any character that could end its quotes.
fn attribute_is(name: &str, value: &str) -> String {
    let value = value.replace(['\\', '\''], "_");
    format!("device.attributes['gpu.nvidia.com'].{name} == '{value}'")
}

/// Writes the lines of a claim's request for one kind of device. With no `product`, any GPU model will do.
fn device_request(profile: &Profile, product: Option<&str>, count: u32) -> String {
    let mut tests = Vec::new();
    if !profile.is_full() {
        tests.push(attribute_is("profile", &profile.name));
    }
    if let Some(product) = product {
        tests.push(attribute_is("productName", product));
    }

    let mut lines = vec![format!(
        "deviceClassName: {}",
        device_class(profile.is_full())
    )];
    if count > 1 {
        lines.push(format!("count: {count}"));
    }
    if !tests.is_empty() {
        lines.push("selectors:".into());
        lines.push(format!(
            "- cel: {{expression: {}}}",
            json!(tests.join(" && "))
        ));
    }
    lines
        .iter()
        .map(|line| format!("\n          {line}"))
        .collect()
}

/// Returns the catalog's product name for a pod that must name its model. None if the model has several.
fn only_product<'a>(ask: &Ask<'a>) -> Option<&'a str> {
    match &ask.gpu.product_names[..] {
        [only] if ask.names_model => Some(only),
        _ => None,
    }
}

/// Writes a claim for dynamic resource allocation. A pod for which no slice is free gets a whole GPU, and does not wait.
pub(crate) fn claim(ask: &Ask, listed_product: Option<&str>) -> Request {
    let product = listed_product.or(only_product(ask));
    let wanted = device_request(ask.profile, product, ask.count);
    let choice = if ask.profile.is_full() {
        format!("exactly:{wanted}")
    } else {
        let fallback = device_request(&ask.gpu[ask.gpu.whole()], product, ask.count);
        format!("firstAvailable:\n        - name: slice{wanted}\n        - name: whole{fallback}")
    };
    let text = format!(
        "apiVersion: resource.k8s.io/v1\nkind: ResourceClaimTemplate\nmetadata: {{name: gpu-{}}}\nspec:\n  spec:\n    \
         devices:\n      requests:\n      - name: gpu\n        {choice}",
        ask.profile.name.replace(['+', '.'], "-")
    );
    Request::new("dra", text, "name it in the pod's resourceClaims")
}

/// Writes the device plugin's settings for sharing. None for MPS on a fleet that may have MIG: the plugin does not start
/// with MPS under the `mixed` strategy, which the lines for slices need.
pub(crate) fn device_plugin(
    profile: &str,
    sharing: Sharing,
    copies: u32,
    may_have_mig: bool,
) -> Option<Request> {
    let (method, note) = match sharing {
        Sharing::Mps if may_have_mig => return None,
        Sharing::Mps => (
            "mps",
            "it applies to the whole node, and needs the MIG strategy none or single",
        ),
        Sharing::TimeSlicing => ("timeSlicing", "it applies to the whole node"),
    };
    let text = format!(
        "version: v1\nsharing:\n  {method}:\n    resources: [{{name: {}, replicas: {copies}}}]",
        resource(profile)
    );
    Some(Request::new("device-plugin", text, note))
}
