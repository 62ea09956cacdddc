//! Writes Kueue's flavours and quotas, and JupyterHub's profile list, for what the site offers after a plan.
//!
//! It knows no workload, and nothing of the queues or profiles that the site has today.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::json;

use super::nodes::{PRODUCT, WHOLE, resource};
use crate::{
    formats::shell::shell_word,
    hardware::FULL,
    model::plan::{Plan, PlannedGpu, PlannedNode},
};

/// Devices that a pod gets with one resource and one label.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FlavouredDevice<'a> {
    /// The value of the label `migtune/gpu`.
    flavour: String,
    model: &'a str,
    profile: &'a str,
    resource: String,
}

/// Whether a node offers its slices under the name of a whole GPU, as the `single` strategy has it.
fn has_plain_slices(plan: &Plan, node: &PlannedNode) -> bool {
    let has_one_profile = plan
        .site_after
        .node(&node.name)
        .is_some_and(|after| after.has_one_profile);
    has_one_profile && node.gpus.iter().any(|gpu| gpu.mig_enabled)
}

/// Returns a GPU's value for the label `migtune/gpu`. A model can be sold under several product names, so the commands
/// set this label of their own. It also names the slice, where the resource does not.
fn flavour(plan: &Plan, node: &PlannedNode, gpu: &PlannedGpu) -> String {
    let name = match gpu.profiles().first() {
        Some(profile) if has_plain_slices(plan, node) => format!("{}-{profile}", gpu.model),
        _ => gpu.model.clone(),
    };
    name.to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-")
        .trim_matches('-')
        .into()
}

/// Counts the devices of each kind. The GPUs in reserve are left out.
fn device_counts(plan: &Plan) -> BTreeMap<FlavouredDevice<'_>, usize> {
    let mut counts = BTreeMap::new();
    for node in &plan.nodes {
        let is_plain = has_plain_slices(plan, node);
        for gpu in node.gpus.iter().filter(|gpu| !gpu.reserved) {
            for profile in gpu.profiles() {
                let device = FlavouredDevice {
                    flavour: flavour(plan, node, gpu),
                    model: &gpu.model,
                    profile,
                    resource: if is_plain {
                        WHOLE.into()
                    } else {
                        resource(profile)
                    },
                };
                *counts.entry(device).or_default() += 1;
            }
        }
    }
    counts
}

/// Writes the commands that give each node its flavour, as comments.
fn labelling(plan: &Plan) -> String {
    let mut text = String::from("# Label the nodes first:\n");
    for node in &plan.nodes {
        if let Some(gpu) = node.gpus.first() {
            let name = shell_word(&plan.name_in_commands(node));
            let flavour = flavour(plan, node, gpu);
            text += &format!("#   kubectl label nodes --overwrite {name} migtune/gpu={flavour}\n");
        }
    }
    text
}

/// The product label that all nodes of a flavour will have, if the site's listing tells it.
fn product<'a>(plan: &'a Plan, name: &str) -> Option<&'a String> {
    let has_flavour =
        |node: &&PlannedNode| node.gpus.iter().any(|gpu| flavour(plan, node, gpu) == name);
    let mut products = plan
        .nodes
        .iter()
        .filter(has_flavour)
        .map(|node| plan.site_after.node(&node.name)?.labels.get(PRODUCT));
    products.all_equal_value().ok().flatten()
}

/// Kueue ignores each key of a job's selector that its flavours lack, and takes the first flavour with room.
const SELECT_A_FLAVOUR: &str = "# Several flavours offer one resource, and Kueue gives a job the first that has room. So every job, even one\n\
     # for a whole GPU, needs a nodeSelector with one of its flavour's nodeLabels.\n";

/// Writes a ResourceFlavor. With a `product`, it also matches the request lines, which select by the product.
fn resource_flavor(flavour: &str, product: Option<&String>) -> String {
    let name = json!(flavour);
    let by_product = match product {
        Some(product) => format!(", {PRODUCT}: {}", json!(product)),
        None => String::new(),
    };
    format!(
        "apiVersion: kueue.x-k8s.io/v1beta2\nkind: ResourceFlavor\nmetadata: {{name: {name}}}\nspec: {{nodeLabels: {{migtune/gpu: {name}{by_product}}}}}\n---\n"
    )
}

/// Writes a flavour's quotas. Kueue needs every flavour of a group to list every resource, even with a quota of 0.
fn flavour_quotas(
    flavour: &str,
    resources: &[&String],
    counts: &BTreeMap<FlavouredDevice, usize>,
) -> String {
    let mut text = format!("        - name: {}\n          resources:\n", json!(flavour));
    for resource in resources {
        let quota: usize = counts
            .iter()
            .filter(|(device, _)| device.flavour == flavour && device.resource == **resource)
            .map(|(_, count)| count)
            .sum();
        text += &format!(
            "            - {{name: {}, nominalQuota: {quota}}}\n",
            json!(resource)
        );
    }
    text
}

/// Writes a ResourceFlavor for each flavour, and one ClusterQueue over them all.
pub(super) fn kueue(plan: &Plan) -> String {
    let counts = device_counts(plan);
    let resources = counts
        .keys()
        .sorted_by_key(|device| device.profile)
        .map(|device| &device.resource)
        .unique()
        .collect_vec();
    let mut text = labelling(plan);
    let is_resource_ambiguous = !counts.keys().map(|device| &device.resource).all_unique();
    if is_resource_ambiguous {
        text += SELECT_A_FLAVOUR;
    }
    let mut quotas = String::new();
    for flavour in counts.keys().map(|device| &device.flavour).dedup() {
        let product = if is_resource_ambiguous {
            product(plan, flavour)
        } else {
            None
        };
        text += &resource_flavor(flavour, product);
        quotas += &flavour_quotas(flavour, &resources, &counts);
    }
    let covered = json!(resources);
    format!(
        "{text}# Add your own group for cpu and memory: Kueue admits no job that asks for a resource which no group covers.\n\
         apiVersion: kueue.x-k8s.io/v1beta2\nkind: ClusterQueue\nmetadata: {{name: gpus}}\nspec:\n  namespaceSelector: {{}}\n  \
         resourceGroups:\n    - coveredResources: {covered}\n      flavors:\n{quotas}"
    )
}

/// Writes the profile list for the values of the Zero to JupyterHub chart. Smaller slices come first.
pub(super) fn jupyterhub(plan: &Plan) -> String {
    let devices = device_counts(plan)
        .into_keys()
        .sorted_by_key(|device| (device.model, device.profile))
        .collect_vec();
    // A node that is kept in reserve has no profile of its own, but its resource may have the same name as one.
    let needs_labels = !plan
        .nodes
        .iter()
        .flat_map(|node| node.gpus.iter().map(move |gpu| flavour(plan, node, gpu)))
        .all_equal();
    let mut text = if needs_labels {
        labelling(plan)
    } else {
        String::new()
    };
    text += "singleuser:\n  profileList:\n";
    for FlavouredDevice {
        flavour,
        model,
        profile,
        resource,
    } in devices
    {
        let name = if profile == FULL {
            format!("A whole {model}")
        } else {
            format!("A part of an {model} ({profile})")
        };
        let mut settings = json!({"extra_resource_limits": {resource: "1"}});
        if needs_labels {
            settings["node_selector"] = json!({"migtune/gpu": flavour});
        }
        text += &format!(
            "    - display_name: {}\n      kubespawner_override: {settings}\n",
            json!(name)
        );
    }
    text
}
