//! The library, as a scheduler's author would use it.

use migtune::{Metric, Origin, Outcome, Query, RunRecord, Verdict};

#[test]
fn typed_runs_give_savings_targets_and_requests() {
    let mut run = RunRecord::new("ann/embed", "NVIDIA A100-SXM4-80GB", "full");
    run.duration_s = Some(3600.0);
    run.sm_active = Some(0.01);
    run.memory_used_mib = Some(3000.0);
    run.target_s = Some(7200.0);
    run.scheduler = Some("slurm".into());
    run.started_at_ms = Some(1_772_409_600_000);
    let mut crash = RunRecord::new("ann/embed", "A100-80GB", "1g.10gb");
    crash.outcome = Outcome::Failed;

    let advice = migtune::recommend_runs(&[run, crash], &Query::default())
        .unwrap()
        .recommendations
        .remove(0);
    let target = advice.targets[0];
    assert_eq!(advice.verdict, Verdict::Shrink);
    assert_eq!(
        advice.requests[0].text.as_str(),
        "#SBATCH --gres=gpu:1g.10gb:1"
    );
    assert_eq!(target.metric, Metric::DurationS);
    assert_eq!(target.limit, 7200.0);
    assert_eq!(target.origin, Origin::Job);
    assert_eq!(advice.savings.gpu_hours_now, Some(1.0));
    assert!((0.85..0.86).contains(&advice.savable_gpu_hours().unwrap()));
}

#[test]
fn a_wrong_typed_run_is_named() {
    let mut run = RunRecord::new("w", "A30", "full");
    run.sm_active = Some(45.0);
    let error = migtune::recommend_runs(
        &[RunRecord::new("v", "A30", "full"), run],
        &Query::default(),
    )
    .unwrap_err();
    assert!(
        error.to_string().contains("record 2, column sm_active"),
        "{error}"
    );
}

#[test]
fn a_demand_gets_its_instances() {
    let plan = migtune::plan("A30", &[("1g.6gb", 5), ("2g.12gb", 1)]).unwrap();
    let instances = plan
        .nodes
        .iter()
        .flat_map(|node| &node.gpus)
        .flat_map(|gpu| &gpu.instances);
    assert_eq!(plan.gpus_used, 2);
    assert_eq!(instances.filter(|instance| !instance.spare).count(), 6);
    assert!(migtune::plan("A30", &[("1g.6gb", usize::MAX)]).is_err());
    assert!(migtune::plan("A30", &[("9g", 1)]).is_err());
}
