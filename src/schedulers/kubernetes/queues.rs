//! Kueue's flavours and quotas, and JupyterHub's profile list. They print what the site offers after a plan.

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
struct Choice<'a> {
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

/// A model can be sold under several names, so the commands set a label of their own. Where the resource does not name
/// the slice, that label does.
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

/// Each with its number of devices, without the reserve.
fn choices(plan: &Plan) -> BTreeMap<Choice<'_>, usize> {
    let mut counts = BTreeMap::new();
    for node in &plan.nodes {
        let is_plain = has_plain_slices(plan, node);
        for gpu in node.gpus.iter().filter(|gpu| !gpu.reserved) {
            for profile in gpu.profiles() {
                let choice = Choice {
                    flavour: flavour(plan, node, gpu),
                    model: &gpu.model,
                    profile,
                    resource: if is_plain {
                        WHOLE.into()
                    } else {
                        resource(profile)
                    },
                };
                *counts.entry(choice).or_default() += 1;
            }
        }
    }
    counts
}

fn labelling(plan: &Plan) -> String {
    let label = |node: &PlannedNode| {
        let name = shell_word(&plan.name_in_commands(node));
        Some(format!(
            "#   kubectl label nodes --overwrite {name} migtune/gpu={}\n",
            flavour(plan, node, node.gpus.first()?)
        ))
    };
    format!(
        "# Label the nodes first:\n{}",
        plan.nodes.iter().filter_map(label).join("")
    )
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

/// Every flavour of a group must list every resource of it.
pub(super) fn kueue(plan: &Plan) -> String {
    let choices = choices(plan);
    let resources = choices
        .keys()
        .sorted_by_key(|choice| choice.profile)
        .map(|choice| &choice.resource)
        .unique()
        .collect_vec();
    let mut text = labelling(plan);
    let is_shared = !choices.keys().map(|choice| &choice.resource).all_unique();
    if is_shared {
        text += SELECT_A_FLAVOUR;
    }
    let mut quotas = String::new();
    for flavour in choices.keys().map(|choice| &choice.flavour).dedup() {
        let name = json!(flavour);
        // The request lines select by the product.
        let by_product = match product(plan, flavour) {
            Some(product) if is_shared => format!(", {PRODUCT}: {}", json!(product)),
            _ => String::new(),
        };
        text += &format!(
            "apiVersion: kueue.x-k8s.io/v1beta2\nkind: ResourceFlavor\nmetadata: {{name: {name}}}\nspec: {{nodeLabels: {{migtune/gpu: {name}{by_product}}}}}\n---\n"
        );
        quotas += &format!("        - name: {name}\n          resources:\n");
        for resource in &resources {
            let offered = choices
                .iter()
                .filter(|(choice, _)| choice.flavour == *flavour && choice.resource == **resource);
            let quota: usize = offered.map(|(_, count)| count).sum();
            quotas += &format!(
                "            - {{name: {}, nominalQuota: {quota}}}\n",
                json!(resource)
            );
        }
    }
    let covered = json!(resources);
    format!(
        "{text}# Add your own group for cpu and memory: Kueue admits no job that asks for a resource which no group covers.\n\
         apiVersion: kueue.x-k8s.io/v1beta2\nkind: ClusterQueue\nmetadata: {{name: gpus}}\nspec:\n  namespaceSelector: {{}}\n  \
         resourceGroups:\n    - coveredResources: {covered}\n      flavors:\n{quotas}"
    )
}

/// For the values of the Zero to JupyterHub chart. Smaller slices come first.
pub(super) fn jupyterhub(plan: &Plan) -> String {
    let choices = choices(plan)
        .into_keys()
        .sorted_by_key(|choice| (choice.model, choice.profile))
        .collect_vec();
    // A node that is kept in reserve has no choice of its own, but its resource may have the same name as one.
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
    for Choice {
        flavour,
        model,
        profile,
        resource,
    } in choices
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
