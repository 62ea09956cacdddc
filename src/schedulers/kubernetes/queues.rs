//! Kueue's flavours and quotas, and JupyterHub's profile list, for the instances in a plan.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::json;

use super::nodes::resource;
use crate::{hardware::FULL, model::plan::Plan};

/// Instances by GPU model and profile, without the reserve.
fn instances(plan: &Plan) -> BTreeMap<&str, BTreeMap<&str, usize>> {
    let mut counts = BTreeMap::<_, BTreeMap<_, _>>::new();
    for gpu in plan.gpus().filter(|gpu| !gpu.reserved) {
        gpu.profiles().into_iter().for_each(|profile| {
            *counts
                .entry(gpu.model.as_str())
                .or_default()
                .entry(profile)
                .or_default() += 1
        });
    }
    counts
}

fn flavour(model: &str) -> String {
    model
        .to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-")
        .trim_matches('-')
        .into()
}

/// The label of a model's nodes. A model can be sold under several names, so the plan's commands set one of their own.
fn labelling(plan: &Plan) -> String {
    let label = |node: &crate::model::plan::PlannedNode| {
        let (name, model) = (
            crate::formats::shell::shell_word(&plan.name_in_commands(node)),
            &node.gpus.first()?.model,
        );
        Some(format!(
            "#   kubectl label nodes --overwrite {name} migtune/gpu={}\n",
            flavour(model)
        ))
    };
    format!(
        "# Label the nodes with their model first:\n{}",
        plan.nodes.iter().filter_map(label).join("")
    )
}

/// Every flavour of a group must list every resource of it.
pub(super) fn kueue(plan: &Plan) -> String {
    let counts = instances(plan);
    let profiles = counts
        .values()
        .flat_map(BTreeMap::keys)
        .sorted()
        .dedup()
        .collect_vec();
    let mut text = labelling(plan);
    let mut quotas = String::new();
    for (model, of_model) in &counts {
        let name = json!(flavour(model));
        text += &format!(
            "apiVersion: kueue.x-k8s.io/v1beta2\nkind: ResourceFlavor\nmetadata: {{name: {name}}}\nspec: {{nodeLabels: {{migtune/gpu: {name}}}}}\n---\n"
        );
        quotas += &format!("        - name: {name}\n          resources:\n");
        for profile in &profiles {
            quotas += &format!(
                "            - {{name: {}, nominalQuota: {}}}\n",
                json!(resource(profile)),
                of_model.get(*profile).unwrap_or(&0)
            );
        }
    }
    let covered = json!(
        profiles
            .iter()
            .map(|profile| resource(profile))
            .collect_vec()
    );
    format!(
        "{text}# Add your own group for cpu and memory: Kueue admits no job that asks for a resource which no group covers.\n\
         apiVersion: kueue.x-k8s.io/v1beta2\nkind: ClusterQueue\nmetadata: {{name: gpus}}\nspec:\n  namespaceSelector: {{}}\n  \
         resourceGroups:\n    - coveredResources: {covered}\n      flavors:\n{quotas}"
    )
}

/// For the values of the Zero to JupyterHub chart. Smaller slices come first.
pub(super) fn jupyterhub(plan: &Plan) -> String {
    let counts = instances(plan);
    let mut text = if counts.len() > 1 {
        labelling(plan)
    } else {
        String::new()
    } + "singleuser:\n  profileList:\n";
    for (model, profile) in counts
        .iter()
        .flat_map(|(model, of_model)| of_model.keys().map(move |profile| (model, *profile)))
    {
        let name = if profile == FULL {
            format!("A whole {model}")
        } else {
            format!("A part of an {model} ({profile})")
        };
        let mut settings = json!({"extra_resource_limits": {resource(profile): "1"}});
        if counts.len() > 1 {
            settings["node_selector"] = json!({"migtune/gpu": flavour(model)});
        }
        text += &format!(
            "    - display_name: {}\n      kubespawner_override: {settings}\n",
            json!(name)
        );
    }
    text
}
