//! What must hold on any untidy site whenever a plan says "apply". All sites and runs are made up.

use std::collections::BTreeMap;

use proptest::test_runner::TestRunner;
use serde_json::Value;

use crate::support::{
    Desk, Row, number, rows, seeded,
    untidy::{self, HEADER, Node, Site, Trouble},
};

const PLAN: &str = "plan runs.csv --nodes before.txt";

/// Whether some node that a run's request reaches has the devices that it asked for. A job that the policy moved asked
/// for a whole GPU.
fn can_start(run: &Row, site: &Site, counts: impl Fn(&Node) -> bool) -> bool {
    let profile = if run["policy"].is_empty() {
        &run["profile"]
    } else {
        "full"
    };
    let has_enough =
        |node: &Node| node.count_of(&run["gpu"], profile) as f64 >= number(run, "gpu_count");
    site.nodes
        .iter()
        .any(|node| counts(node) && site.is_submitted_to(node) && has_enough(node))
}

fn assert_every_job_can_still_start(runs: &[Row], before: &Site, after: &Site) {
    let is_in_service = |node: &Node| node.trouble != Trouble::Drained;
    for run in runs {
        assert!(can_start(run, after, |_| true), "{run:?}");
        if can_start(run, before, is_in_service) {
            assert!(can_start(run, after, is_in_service), "{run:?}");
        }
    }
}

/// Asserts that the policy on the new site sends jobs only to slices that exist, are in service and hold their memory.
fn assert_the_policy_is_safe(policy: &Value, runs: &[Row], after: &Site) {
    for entry in policy["entries"].as_array().unwrap() {
        let Some(profile) = entry["slice"]["profile"].as_str() else {
            continue;
        };
        let (_, memory) = profile.split_once('.').unwrap();
        let slice_mib = memory.trim_end_matches("gb").parse::<f64>().unwrap() * 1024.0;
        for run in runs
            .iter()
            .filter(|run| entry["workload"] == run["workload"])
        {
            assert!(number(run, "memory_used_mib") < slice_mib, "{entry}");
            let has_it =
                |node: &Node| node.trouble != Trouble::Drained && node.offers(&run["gpu"], profile);
            assert!(after.nodes.iter().any(has_it), "{entry}");
        }
    }
}

/// Asserts that no node gets new slices where a job that asks for `gpu:1` could be given one.
fn assert_no_untyped_job_meets_a_new_slice(before: &Site, after: &Site) {
    for (old, new) in before.nodes.iter().zip(&after.nodes) {
        if !has_same_devices(old, new) && after.is_submitted_to(new) {
            assert!(
                new.gpus.iter().flatten().all(|profile| profile == "full"),
                "{new:?}"
            );
        }
    }
}

fn has_same_devices(old: &Node, new: &Node) -> bool {
    let devices = |node: &Node| {
        let mut profiles = node.gpus.concat();
        profiles.sort();
        profiles
    };
    devices(old) == devices(new)
}

fn assert_commands_name_only_changed_nodes(desk: &Desk, before: &Site, after: &Site) {
    let of_scheduler = if before.is_slurm {
        "slurm"
    } else {
        "gpu-operator"
    };
    for format in [of_scheduler, "nvidia-smi", "mig-parted"] {
        let text = desk.ok(&format!("{PLAN} --output {format}"));
        let words: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric()).collect();
        for (number, (old, new)) in before.nodes.iter().zip(&after.nodes).enumerate() {
            let is_named = words.contains(&format!("n{number}").as_str());
            assert_eq!(is_named, !has_same_devices(old, new), "n{number} in {text}");
        }
    }
}

/// Says what is special about a site, so that the test can show that each kind was advised a recut.
fn kinds_of(site: &Site) -> Vec<String> {
    let mut kinds: Vec<_> = site
        .nodes
        .iter()
        .map(|node| format!("{:?} on {}", node.trouble, site.scheduler()))
        .collect();
    if site
        .nodes
        .iter()
        .any(|node| node.model != site.nodes[0].model)
    {
        kinds.push("two models".into());
    }
    if site.is_slurm && !site.is_typed {
        kinds.push("untyped".into());
    }
    kinds
}

#[test]
fn a_plan_that_is_advised_strands_no_job_shrinks_none_too_far_and_touches_nothing_else() {
    let advised = std::cell::RefCell::new(BTreeMap::<String, usize>::new());
    let check = |(before, workloads): (Site, Vec<_>)| {
        let desk = Desk::new();
        let table = format!("{HEADER}{}", untidy::rows(&workloads, &before).concat());
        let plan = desk
            .write("runs.csv", &table)
            .write("before.txt", before.listing())
            .json(PLAN);
        let says_apply = plan["verdict"].as_str().unwrap().starts_with("Apply");
        assert_eq!(says_apply, plan["replay"]["advice"] == "apply", "{plan}");
        if !says_apply {
            return Ok(());
        }

        let runs = rows(&table);
        let after = before
            .clone()
            .recut(&plan, &desk.ok(&format!("{PLAN} --output slurm")));
        let policy = desk.write("after.txt", after.listing()).json(&format!(
            "policy runs.csv --nodes after.txt --for {} --mode apply",
            after.scheduler()
        ));
        assert_every_job_can_still_start(&runs, &before, &after);
        assert_the_policy_is_safe(&policy, &runs, &after);
        if before.is_slurm && !before.is_typed {
            assert_no_untyped_job_meets_a_new_slice(&before, &after);
        }
        assert_commands_name_only_changed_nodes(&desk, &before, &after);
        for kind in kinds_of(&before) {
            *advised.borrow_mut().entry(kind).or_default() += 1;
        }
        Ok(())
    };
    let cases = (untidy::site(), untidy::workloads());
    TestRunner::new(seeded(5, 150)).run(&cases, check).unwrap();

    // Five troubles on each of two schedulers, two models, and untyped requests.
    let advised = advised.into_inner();
    assert_eq!(advised.len(), 12, "{advised:?}");
}
