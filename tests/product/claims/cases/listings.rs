//! What a site's nodes and GRES types say about its GPUs.

use serde_json::json;

use super::{
    A100_TYPE, all_advice, desk_with, each, items,
    made_up_slurm::{CUT_NODE, Job, LIGHT_JOB, Node, WHOLE_NODE, sacct, scontrol},
    only_advice,
};
use crate::{recommend::line_for, support::Desk};

/// The type a100 covers 40 and 80 GB cards, and the listing says which node has which.
#[test]
fn a_job_gets_its_nodes_model_where_one_type_covers_two() {
    let desk = desk_with(&["one-type-two-cards.txt", "one-type-two-cards.yaml"]);
    let all = all_advice(
        &desk,
        "one-type-two-cards.txt --nodes one-type-two-cards.yaml",
    );
    assert_eq!(each(&all, "workload"), ["ann/segment", "bob/pretrain"]);
    assert_eq!(each(&all, "gpu"), ["A100-40GB", "A100-80GB"]);
}

/// Only the jobs' records show that the site calls a slice nvidia_h100_80gb_hbm3_3g.40gb.
#[test]
fn the_line_to_paste_spells_a_type_as_the_site_does() {
    let advice = only_advice(
        &desk_with(&["site-gres-spelling.txt"]),
        "site-gres-spelling.txt --gpu-type h100=H100-SXM-80GB --profiles 1g.10gb,2g.20gb,3g.40gb --workload ann/embed",
    );
    let gres_type = format!(
        "nvidia_h100_80gb_hbm3_{}",
        advice["profile"].as_str().unwrap()
    );
    let line = line_for(&advice, "slurm").unwrap();
    assert!(line.contains(&gres_type), "{line}");
}

/// A plan names a slice just 3g.40gb. The next dump has that beside a100, and is read with the same flags.
#[test]
fn a_plans_own_types_are_read_back() {
    let desk = desk_with(&["requeued-on-a-slice.txt"]);
    let advice = only_advice(&desk, &format!("requeued-on-a-slice.txt {A100_TYPE}"));
    assert_eq!(advice["gpu"], "A100-80GB");
    assert_eq!(advice["current_profile"], "3g.40gb");
}

/// The slices' model cannot be told, so the advice must ask for it, and not say that the site has no slices.
#[test]
fn advice_names_the_flag_that_settles_the_slices_model() {
    let whole = Node {
        gres: "gpu:a100_80gb:4",
        features: "(null)",
        ..WHOLE_NODE
    };
    let cut = Node {
        gres: "gpu:1g.10gb:7",
        features: "(null)",
        ..CUT_NODE
    };
    let job = Job {
        gres_type: Some("a100_80gb"),
        readings: Some(("5G", 1)),
        ..LIGHT_JOB
    };
    let table = Desk::new()
        .write("jobs.txt", sacct(&job.daily(3)))
        .write("site.txt", scontrol(&[whole, cut]))
        .ok("recommend jobs.txt --nodes site.txt");
    assert!(table.contains("--gpu-type"), "{table}");
}

/// Three idle nodes sleep, and a fourth is DOWN.
#[test]
fn a_node_in_power_saving_can_take_jobs() {
    let site = desk_with(&["sleeping-nodes.txt"])
        .json("site --nodes sleeping-nodes.txt --gpu-type a100=A100-40GB");
    let mut offers = items(&site["offers"]).to_vec();
    offers.sort_by_key(|offer| offer["profile"].to_string());
    assert_eq!(each(&offers, "profile"), ["1g.5gb", "full"]);
    assert_eq!(each(&offers, "healthy"), [56, 16]);
}

#[test]
fn kubectls_list_of_nodes_is_the_fleet() {
    let plan = desk_with(&["cluster-nodes.json"])
        .json("plan --nodes cluster-nodes.json --demand 1g.12gb=2");
    let nodes = items(&plan["nodes"]);
    assert_eq!(each(nodes, "name"), ["gpu-a"]);
    let gpus = items(&nodes[0]["gpus"]);
    assert_eq!(each(gpus, "model"), ["H100-NVL-94GB"]);
    assert_eq!(each(gpus, "changed"), [false]);
}

/// HAMi advertises each of this node's eight GPUs ten times.
#[test]
fn a_plan_does_not_count_on_hamis_replicas() {
    let plan =
        desk_with(&["hami-node.yaml"]).json("plan --nodes hami-node.yaml --demand 1g.10gb=1");
    let gpus: usize = items(&plan["nodes"])
        .iter()
        .map(|node| items(&node["gpus"]).len())
        .sum();
    assert!(gpus <= 8, "{gpus}");
}

/// The DRA driver lists every slice that a claim could make.
#[test]
fn a_slice_that_is_cut_on_demand_needs_no_recut() {
    let desk = desk_with(&["slices-on-demand.csv", "slices-on-demand.json"]);
    let advice = only_advice(&desk, "slices-on-demand.csv --nodes slices-on-demand.json");
    assert_eq!(
        json!([advice["action"], advice["ask_for"]]),
        json!(["move", "1g.12gb"])
    );
}

#[test]
fn one_yaml_anchor_serves_two_thousand_nodes() {
    let mut nodes = String::from("nodes:\n  - &first {name: n0, gpu: A100-80GB, count: 8}\n");
    for number in 1..2000 {
        nodes += &format!("  - {{<<: *first, name: n{number}}}\n");
    }
    let site = Desk::new()
        .write("nodes.yaml", nodes)
        .json("site --nodes nodes.yaml");
    assert_eq!(each(items(&site["offers"]), "count"), [16_000]);
}
