//! Writes Kueue's flavours and quotas, and JupyterHub's profile list, for what the site offers after a plan.
//!
//! It knows no workload, and nothing of the queues or profiles that the site has today.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::json;

use super::nodes::{GKE_MODEL, GKE_PROFILE, POOLS, PRODUCT, WHOLE, resource};
use crate::{
    formats::rollout::{comments, verdict},
    hardware::FULL,
    model::{
        display::show_count,
        plan::Plan,
        site::{Node, ResourceKind},
    },
};

/// The label that the operator must set on nodes whose listing has none that names their GPUs.
const OWN_LABEL: &str = "migtune/gpu";

/// Nodes of one GPU model that a pod can select together.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Flavour {
    /// The model, and also the slice where the resource's name does not tell it.
    name: String,
    labels: BTreeMap<String, String>,
}

/// Devices that a pod gets with one resource and one flavour.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FlavouredDevice<'a> {
    flavour: Flavour,
    model: &'a str,
    profile: &'a str,
    resource: String,
}

/// Whether any pod can ask for a node's devices by a resource, and the listing says what they are.
fn is_for_every_pod(node: &Node) -> bool {
    node.is_settled() && node.kept_for.is_none() && node.resource_kind != ResourceKind::Claim
}

/// Returns the flavour of a node's devices of one model and profile. It selects by the labels that the node will have
/// anyway, so that no node has to be relabelled.
fn flavour(node: &Node, model: &str, profile: &str) -> Flavour {
    let mut name = model.to_string();
    if node.has_one_profile && profile != FULL {
        name += &format!("-{profile}");
    }
    let name = name
        .to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let name = name.trim_matches('-').to_string();

    let mut keys = vec![PRODUCT, GKE_MODEL, GKE_PROFILE];
    if node.is_cut_by_cloud {
        keys.extend(POOLS);
    }
    let mut labels = node.labels.clone();
    labels.retain(|key, _| keys.contains(&key.as_str()));
    if labels.is_empty() {
        labels.insert(OWN_LABEL.into(), name.clone());
    }
    Flavour { name, labels }
}

/// Counts the devices of each kind on the whole site after the plan. The GPUs in reserve are left out, and so are the
/// nodes that are not for every pod.
fn device_counts(plan: &Plan) -> BTreeMap<FlavouredDevice<'_>, usize> {
    let in_reserve = plan
        .nodes
        .iter()
        .flat_map(|node| node.gpus.iter().map(move |gpu| (node, gpu)))
        .filter(|(_, gpu)| gpu.reserved)
        .counts_by(|(node, gpu)| (node.name.as_str(), gpu.model.as_str(), FULL));
    let mut counts = BTreeMap::new();
    for node in plan
        .site_after
        .nodes()
        .iter()
        .filter(|node| is_for_every_pod(node))
    {
        for devices in &node.devices {
            let (Some(model), Some(profile)) = (devices.gpu.as_deref(), devices.profile.as_deref())
            else {
                continue;
            };
            let reserved = in_reserve
                .get(&(node.name.as_str(), model, profile))
                .copied();
            let count = devices.count.saturating_sub(reserved.unwrap_or(0));
            if count > 0 {
                let device = FlavouredDevice {
                    flavour: flavour(node, model, profile),
                    model,
                    profile,
                    resource: resource_of(node, &devices.ask, profile),
                };
                *counts.entry(device).or_default() += count;
            }
        }
    }
    counts
}

/// The resource that Kubernetes lists as `ask`, or the one that it would list for a node that it has not.
fn resource_of(node: &Node, ask: &str, profile: &str) -> String {
    if node.resource_kind == ResourceKind::Resource {
        ask.into()
    } else if node.has_one_profile {
        WHOLE.into()
    } else {
        resource(profile)
    }
}

/// Writes, as comments, the verdict, which nodes are left out, and which of `flavours` need a label of their own.
fn heading<'a>(plan: &Plan, flavours: impl Iterator<Item = &'a Flavour>) -> String {
    let mut lines = Vec::from_iter(verdict(plan));
    let nodes = plan.site_after.nodes().iter();
    let left_out = nodes.filter(|node| !is_for_every_pod(node)).count();
    if left_out > 0 {
        lines.push(format!(
            "This leaves out {} kept for some pods, asked for by claim, or not settled.",
            show_count(left_out, "node")
        ));
    }
    let own_labels: BTreeSet<_> = flavours
        .filter_map(|flavour| flavour.labels.get(OWN_LABEL))
        .collect();
    if !own_labels.is_empty() {
        lines.push(format!(
            "The site was not listed with its labels. So give each node the label {OWN_LABEL} that names its GPUs: {}.",
            own_labels.iter().join(" or ")
        ));
    }
    comments(&lines)
}

/// Kueue ignores each key of a job's selector that its flavours lack, and takes the first flavour with room.
const SELECT_A_FLAVOUR: &str = "# Several flavours offer one resource, and Kueue gives a job the first that has room. So every job, even one\n\
     # for a whole GPU, needs a nodeSelector with one of its flavour's nodeLabels.\n";

fn resource_flavor(name: &str, flavour: &Flavour) -> String {
    let name = json!(name);
    let labels = json!(flavour.labels);
    format!(
        "apiVersion: kueue.x-k8s.io/v1beta2\nkind: ResourceFlavor\nmetadata: {{name: {name}}}\nspec: {{nodeLabels: {labels}}}\n---\n"
    )
}

/// Writes a flavour's quotas. Kueue needs every flavour of a group to list every resource, even with a quota of 0.
fn flavour_quotas(
    name: &str,
    flavour: &Flavour,
    resources: &[&String],
    counts: &BTreeMap<FlavouredDevice, usize>,
) -> String {
    let mut text = format!("        - name: {}\n          resources:\n", json!(name));
    for resource in resources {
        let quota: usize = counts
            .iter()
            .filter(|(device, _)| device.flavour == *flavour && device.resource == **resource)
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
    let flavours = counts
        .keys()
        .map(|device| &device.flavour)
        .dedup()
        .collect_vec();
    let mut text = heading(plan, flavours.iter().copied());
    let is_resource_ambiguous = !counts.keys().map(|device| &device.resource).all_unique();
    if is_resource_ambiguous {
        text += SELECT_A_FLAVOUR;
    }
    let mut quotas = String::new();
    for of_one_name in flavours.chunk_by(|a, b| a.name == b.name) {
        // One model can be sold as several products, or be in several node pools.
        for (number, flavour) in (1..).zip(of_one_name) {
            let name = match number {
                1 => flavour.name.clone(),
                _ => format!("{}-{number}", flavour.name),
            };
            text += &resource_flavor(&name, flavour);
            quotas += &flavour_quotas(&name, flavour, &resources, &counts);
        }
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
    // A node that is in reserve or left out has no profile of its own, but its resource may have the same name as one.
    let is_for_whole_site =
        plan.gpus_reserved == 0 && plan.site_after.nodes().iter().all(is_for_every_pod);
    let needs_labels =
        !is_for_whole_site || !devices.iter().map(|device| &device.flavour).all_equal();
    let selected = devices
        .iter()
        .filter(|_| needs_labels)
        .map(|device| &device.flavour);
    let mut text = heading(plan, selected);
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
            settings["node_selector"] = json!(flavour.labels);
        }
        text += &format!(
            "    - display_name: {}\n      kubespawner_override: {settings}\n",
            json!(name)
        );
    }
    text
}
