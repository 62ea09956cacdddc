//! How a pod asks for a profile.

use itertools::Itertools;
use serde_json::json;

use super::{
    KUBERNETES,
    nodes::{WHOLE, resource},
    resource_slices::{SLICE_CLASS, WHOLE_CLASS},
    route::route,
};
use crate::{
    hardware::Profile,
    model::{
        Sharing,
        request::{Ask, Request},
        site::{ResourceKind, Taint},
    },
};

/// Text as YAML, in quotes unless it can only be read as text.
fn word(text: &str) -> String {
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

fn on_nodes(selector: &[(String, Vec<String>)]) -> Option<String> {
    if selector.iter().all(|(_, values)| values.len() == 1) {
        let labels = selector
            .iter()
            .map(|(key, values)| format!("{}: {}", word(key), word(&values[0])))
            .join(", ");
        return (!labels.is_empty()).then(|| format!("nodeSelector: {{{labels}}}"));
    }
    let test = |(key, values): &(String, Vec<String>)| {
        format!(
            "\n        - {{key: {}, operator: In, values: [{}]}}",
            word(key),
            values.iter().map(|value| word(value)).join(", ")
        )
    };
    Some(format!(
        "affinity:\n  nodeAffinity:\n    requiredDuringSchedulingIgnoredDuringExecution:\n      nodeSelectorTerms:\n      \
         - matchExpressions:{}",
        selector.iter().map(test).join("")
    ))
}

fn tolerating(taints: &[Taint]) -> Option<String> {
    let each = |Taint { key, value, effect }: &Taint| {
        format!(
            "{{key: {}, value: {}, effect: {}}}",
            word(key),
            word(value),
            word(effect)
        )
    };
    (!taints.is_empty()).then(|| format!("tolerations: [{}]", taints.iter().map(each).join(", ")))
}

pub(super) fn request(ask: &Ask) -> Request {
    let route = route(ask);
    if route.resource_kind == ResourceKind::Claim {
        let mut request = claim(
            ask,
            route
                .selector
                .first()
                .map(|(_, product)| product[0].as_str()),
        );
        request.text.extend(
            tolerating(&route.tolerations).map(|line| format!("\n# In the pod's spec: {line}")),
        );
        return request;
    }
    let in_spec = on_nodes(&route.selector)
        .into_iter()
        .chain(tolerating(&route.tolerations))
        .collect_vec();
    let source = match route.resource_kind {
        ResourceKind::Unlisted if route.ask == WHOLE && !ask.profile.is_full() => {
            "with the single MIG strategy"
        }
        ResourceKind::Unlisted => "with the mixed MIG strategy; --nodes reads your cluster's",
        _ => "from the site's listing",
    };
    let place = (!in_spec.is_empty())
        .then_some("the first line goes in the container, and the rest in the pod's spec");
    let limits = format!(
        "resources: {{limits: {{{}: {}}}}}",
        word(&route.ask),
        ask.count
    );
    let note = [Some(source), place, route.barred, route.doubt]
        .into_iter()
        .flatten()
        .join("; ");
    Request::new(
        KUBERNETES,
        [limits].into_iter().chain(in_spec).join("\n"),
        &note,
    )
}

/// The lines of a claim's request for one kind of device.
fn devices(profile: &Profile, product: Option<&str>, count: u32) -> String {
    let tests = [
        (
            "profile",
            (!profile.is_full()).then_some(profile.name.as_str()),
        ),
        ("productName", product),
    ];
    let tests = tests.into_iter().filter_map(|(name, value)| {
        Some(format!(
            "device.attributes['gpu.nvidia.com'].{name} == '{}'",
            value?.replace(['\\', '\''], "_")
        ))
    });
    let expression = Some(tests.collect_vec().join(" && ")).filter(|text| !text.is_empty());
    let lines = [
        Some(format!(
            "deviceClassName: {}",
            if profile.is_full() {
                WHOLE_CLASS
            } else {
                SLICE_CLASS
            }
        )),
        (count > 1).then(|| format!("count: {count}")),
        expression.map(|text| {
            format!(
                "selectors:\n          - cel: {{expression: {}}}",
                json!(text)
            )
        }),
    ];
    lines
        .into_iter()
        .flatten()
        .map(|line| format!("\n          {line}"))
        .collect()
}

/// For dynamic resource allocation. A pod for which no slice is free gets a whole GPU, and does not wait.
pub(crate) fn claim(ask: &Ask, listed_product: Option<&str>) -> Request {
    let only_product = ask
        .gpu
        .product_names
        .iter()
        .exactly_one()
        .ok()
        .filter(|_| ask.names_model);
    let (product, whole) = (
        listed_product.or(only_product.map(String::as_str)),
        &ask.gpu[ask.gpu.whole()],
    );
    let [wanted, fallback] =
        [ask.profile, whole].map(|profile| devices(profile, product, ask.count));
    let choice = match ask.profile.is_full() {
        true => format!("exactly:{wanted}"),
        false => format!(
            "firstAvailable:\n        - name: slice{wanted}\n        - name: whole{fallback}"
        ),
    };
    let text = format!(
        "apiVersion: resource.k8s.io/v1\nkind: ResourceClaimTemplate\nmetadata: {{name: gpu-{}}}\nspec:\n  spec:\n    \
         devices:\n      requests:\n      - name: gpu\n        {choice}",
        ask.profile.name.replace(['+', '.'], "-")
    );
    Request::new("dra", text, "name it in the pod's resourceClaims")
}

/// The device plugin does not start with MPS under the `mixed` strategy, which the lines for slices need.
pub(crate) fn device_plugin(
    profile: &str,
    sharing: Sharing,
    copies: u32,
    may_have_mig: bool,
) -> Option<Request> {
    let (resource_kind, note) = match sharing {
        Sharing::Mps if may_have_mig => return None,
        Sharing::Mps => (
            "mps",
            "it applies to the whole node, and needs the MIG strategy none or single",
        ),
        Sharing::TimeSlicing => ("timeSlicing", "it applies to the whole node"),
    };
    let text = format!(
        "version: v1\nsharing:\n  {resource_kind}:\n    resources: [{{name: {}, replicas: {copies}}}]",
        resource(profile)
    );
    Some(Request::new("device-plugin", text, note))
}
