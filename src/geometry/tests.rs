//! Small plans against brute force, which knows nothing of layouts or programs.

use std::{
    iter::repeat_n,
    sync::{LazyLock, atomic::AtomicBool},
    time::{Duration, Instant},
};

use itertools::Itertools;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;
use crate::{
    decision::DecisionContext,
    hardware::{Catalog, Gpu, ProfileId},
    model::{
        plan::{Plan, PlannedGpu},
        site::{self, Node, NodeGpu},
    },
};

static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::embedded);
const MODELS: [&str; 4] = ["A100-40GB", "H100-SXM-80GB", "A30", "RTX-PRO-6000"];
const A30_SIZES: [&str; 3] = ["1g.6gb", "2g.12gb", "4g.24gb"];
/// Every full layout of an A30, as the index in `A30_SIZES` of each instance.
const A30_LAYOUTS: [&[usize]; 4] = [&[0; 4], &[0, 0, 1], &[1, 1], &[2]];

/// The profiles of which a job may take any one.
type JobProfiles = Vec<ProfileId>;
/// The seconds that a job takes on each of `A30_SIZES`.
type SecondsBySize = [u32; 3];

fn solve(gpu: &Gpu, demand: Demand, fleet: Option<&[Node]>) -> Plan {
    let never_cancelled = AtomicBool::new(false);
    let effort = PlanEffort::new(Instant::now() + Duration::from_secs(600), &never_cancelled);
    let context = DecisionContext {
        site: &Default::default(),
        names: &Default::default(),
        replayed: Default::default(),
    };
    let rules = PlanRules {
        single: false,
        profiles: Vec::new(),
        reserve: 0,
        cpus_each: None,
        memory_mib_each: None,
        has_wide_jobs: false,
        deadline: effort.deadline(),
        proposal: None,
        left_alone: &[],
        decisions: &DecisionCache::new([].into_iter(), context),
        prices: &Default::default(),
    };
    plan(&CATALOG, vec![(gpu.clone(), demand)], fleet, &rules).unwrap()
}

/// Plans one instance for each job.
fn place(gpu: &Gpu, jobs: &[JobProfiles], fleet: Option<&[Node]>) -> Plan {
    let one_instance = |profiles: &JobProfiles| InstanceNeed::Instances {
        count: 1,
        profiles: profiles.clone(),
        purpose: InstancePurpose::default(),
    };
    solve(
        gpu,
        Demand::Needs(jobs.iter().map(one_instance).collect()),
        fleet,
    )
}

/// Plans a queue on so many A30s. Each kind of job has a count and its seconds.
fn schedule_on_a30s(kinds: &[(usize, SecondsBySize)], gpus: usize) -> Plan {
    let gpu = CATALOG.get("A30").unwrap();
    let profiles = A30_SIZES.map(|name| gpu.id(name).unwrap());
    let batch = |&(count, seconds): &(usize, SecondsBySize)| Batch {
        workload: "w".into(),
        count,
        whole_gpu_seconds: 1.0,
        seconds: profiles.into_iter().zip(seconds.map(f64::from)).collect(),
    };
    let queue = Demand::Queue(kinds.iter().map(batch).collect());
    solve(gpu, queue, Some(&site::uniform("A30", gpus, 8)))
}

/// From one to fewer than `most` pairs of numbers, each of which picks one job's profiles. Many pick one profile twice.
fn picks(most: usize) -> impl Strategy<Value = Vec<(usize, usize)>> {
    let same = (0..6_usize).prop_map(|pick| (pick, pick));
    prop::collection::vec(prop_oneof![same, (0..6_usize, 0..6_usize)], 1..most)
}

/// One job for each pair of numbers, which may take the plain slices that they pick.
fn jobs(gpu: &Gpu, picks: &[(usize, usize)]) -> Vec<JobProfiles> {
    let slices = gpu
        .ids()
        .filter(|id| gpu[*id].is_plain() && *id != gpu.whole())
        .collect_vec();
    let job = |&(first, second): &(usize, usize)| {
        let profiles = [first, second].map(|pick| slices[pick % slices.len()]);
        profiles.into_iter().sorted().dedup().collect()
    };
    picks.iter().map(job).collect()
}

/// Whether the jobs fit, by trying every start of every profile on every GPU. `taken` has a number for each GPU,
/// with a bit for each slot.
fn fits(gpu: &Gpu, jobs: &[JobProfiles], taken: &mut [u32]) -> bool {
    let Some((job, rest)) = jobs.split_first() else {
        return true;
    };
    let placements = job.iter().flat_map(|id| {
        let profile = &gpu[*id];
        profile
            .starts
            .iter()
            .map(|start| ((1 << profile.slots) - 1) << start)
    });
    for (slots, card) in placements.cartesian_product(0..taken.len()) {
        let is_like_an_earlier_gpu = taken[..card].contains(&taken[card]);
        if is_like_an_earlier_gpu || taken[card] & slots != 0 {
            continue;
        }
        taken[card] |= slots;
        let rest_fits = fits(gpu, rest, taken);
        taken[card] &= !slots;
        if rest_fits {
            return true;
        }
    }
    false
}

fn fewest_gpus_by_brute_force(gpu: &Gpu, jobs: &[JobProfiles]) -> usize {
    (1..)
        .find(|gpus| fits(gpu, jobs, &mut vec![0; *gpus]))
        .unwrap()
}

fn most_on_one_gpu_by_brute_force(gpu: &Gpu, jobs: &[JobProfiles]) -> usize {
    let subsets = jobs.iter().cloned().powerset();
    let fitting = subsets.filter(|subset| fits(gpu, subset, &mut [0]));
    fitting.map(|subset| subset.len()).max().unwrap()
}

/// When the jobs can all end, by trying every job on every instance. `free_at` is when each instance is free.
fn soonest_end(jobs: &[SecondsBySize], sizes: &[usize], free_at: &mut [u32]) -> u32 {
    let Some((job, rest)) = jobs.split_first() else {
        return *free_at.iter().max().unwrap();
    };
    let mut soonest = u32::MAX;
    for (instance, &size) in sizes.iter().enumerate() {
        free_at[instance] += job[size];
        soonest = soonest.min(soonest_end(rest, sizes, free_at));
        free_at[instance] -= job[size];
    }
    soonest
}

fn soonest_end_on_one_a30(kinds: &[(usize, SecondsBySize)]) -> u32 {
    let jobs = kinds
        .iter()
        .flat_map(|&(count, seconds)| repeat_n(seconds, count))
        .collect_vec();
    let on_layout = |sizes: &[usize]| soonest_end(&jobs, sizes, &mut vec![0; sizes.len()]);
    A30_LAYOUTS.into_iter().map(on_layout).min().unwrap()
}

/// The most equal jobs that one A30 ends within a time, on any layout.
fn most_done_on_one_a30(seconds: SecondsBySize, time: u32) -> usize {
    let on_layout = |sizes: &[usize]| sizes.iter().map(|size| time / seconds[*size]).sum::<u32>();
    A30_LAYOUTS.into_iter().map(on_layout).max().unwrap() as usize
}

/// The nodes as they are once a plan has been applied.
fn as_fleet(plan: &Plan) -> Vec<Node> {
    let gpu = |gpu: &PlannedGpu| NodeGpu {
        index: gpu.index,
        model: gpu.model.clone(),
        mig_enabled: gpu.mig_enabled,
        busy: false,
        place: Default::default(),
        instances: gpu
            .instances
            .iter()
            .map(|instance| (instance.profile.clone(), Some(instance.start)))
            .collect(),
    };
    plan.nodes
        .iter()
        .map(|node| Node {
            name: node.name.clone(),
            gpus: node.gpus.iter().map(gpu).collect(),
            ..Node::default()
        })
        .collect()
}

proptest! {
    #![proptest_config(Config { cases: 120, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn it_uses_as_few_gpus_as_brute_force(model in 0..MODELS.len(), picks in picks(8)) {
        let gpu = CATALOG.get(MODELS[model]).unwrap();
        // Brute force is quickest with the largest jobs first.
        let jobs = jobs(gpu, &picks).into_iter().sorted().rev().collect_vec();
        let plan = place(gpu, &jobs, None);
        let instances = plan.gpus().flat_map(|gpu| &gpu.instances);
        prop_assert_eq!(instances.filter(|instance| !instance.spare).count(), jobs.len());
        prop_assert_eq!(plan.gpus_used, fewest_gpus_by_brute_force(gpu, &jobs));
        prop_assert!(plan.optimal);
    }

    #[test]
    fn on_too_few_gpus_it_places_as_many_as_brute_force(model in 0..MODELS.len(), picks in picks(7)) {
        let gpu = CATALOG.get(MODELS[model]).unwrap();
        let jobs = jobs(gpu, &picks);
        let plan = place(gpu, &jobs, Some(&site::uniform(&gpu.name, 1, 8)));
        let unplaced: usize = plan.unplaced.iter().map(|left| left.count).sum();
        prop_assert_eq!(unplaced, jobs.len() - most_on_one_gpu_by_brute_force(gpu, &jobs));
        prop_assert_eq!(plan.more_gpus_needed + 1, place(gpu, &jobs, None).gpus_used);
    }

    #[test]
    fn planning_again_on_the_result_changes_nothing(
        model in 0..MODELS.len(),
        before in picks(20),
        after in picks(20),
    ) {
        let gpu = CATALOG.get(MODELS[model]).unwrap();
        let old = place(gpu, &jobs(gpu, &before), Some(&site::uniform(&gpu.name, 12, 4)));
        let new = place(gpu, &jobs(gpu, &after), Some(&as_fleet(&old)));
        let again = place(gpu, &jobs(gpu, &after), Some(&as_fleet(&new)));
        prop_assert_eq!(again.gpus_changed, 0);
    }

    #[test]
    fn a_small_mixed_queue_ends_as_soon_as_by_brute_force(
        kinds in prop::collection::vec((1..4_usize, prop::array::uniform3(10..90_u32)), 2..4),
    ) {
        let plan = schedule_on_a30s(&kinds, 1);
        prop_assert!(plan.optimal);
        prop_assert_eq!(plan.queue.unwrap().finish_s, f64::from(soonest_end_on_one_a30(&kinds)));
    }

    #[test]
    fn one_workloads_queue_ends_as_soon_as_on_any_layout(
        count in 1..60_usize,
        seconds in prop::array::uniform3(10..90_u32),
    ) {
        let soonest = (1..).find(|time| 2 * most_done_on_one_a30(seconds, *time) >= count).unwrap();
        let plan = schedule_on_a30s(&[(count, seconds)], 2);
        prop_assert!(plan.optimal);
        prop_assert_eq!(plan.unplaced.len(), 0);
        prop_assert_eq!(plan.queue.unwrap().finish_s, f64::from(soonest));
    }
}
