//! Small plans against brute force, which knows nothing of layouts or programs.

use std::time::Duration;

use itertools::Itertools;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;
use crate::{
    hardware::{Catalog, Gpu, ProfileId},
    model::{
        plan::{Plan, PlannedGpu},
        site::{self, Node, NodeGpu},
    },
};

static CATALOG: std::sync::LazyLock<Catalog> = std::sync::LazyLock::new(Catalog::embedded);
const MODELS: [&str; 4] = ["A100-40GB", "H100-SXM-80GB", "A30", "RTX-PRO-6000"];

fn solve(gpu: &Gpu, demand: Demand, fleet: Option<&[Node]>) -> Plan {
    let (cpus_each, memory_mib_each, cancelled) = (None, None, false.into());
    let effort = Effort::new(
        std::time::Instant::now() + Duration::from_secs(600),
        &cancelled,
    );
    let context = crate::decision::DecisionContext {
        site: &Default::default(),
        names: &Default::default(),
        replayed: Default::default(),
    };
    let rules = Rules {
        single: false,
        profiles: Vec::new(),
        reserve: 0,
        cpus_each,
        memory_mib_each,

        has_wide_jobs: false,
        deadline: effort.deadline(),
        proposal: None,
        left_alone: &[],
        decisions: &Decisions::new([].into_iter(), context),
        prices: &Default::default(),
    };
    plan(&CATALOG, vec![(gpu.clone(), demand)], fleet, &rules).unwrap()
}

/// Each job as the profiles that it may take.
fn jobs(gpu: &Gpu, picks: &[(usize, usize)]) -> Vec<Vec<ProfileId>> {
    let plain = gpu
        .ids()
        .filter(|id| gpu[*id].is_plain() && *id != gpu.whole())
        .collect_vec();
    picks
        .iter()
        .map(|(a, b)| {
            [a, b]
                .map(|pick| plain[pick % plain.len()])
                .into_iter()
                .sorted()
                .dedup()
                .collect()
        })
        .collect()
}

fn needs(jobs: &[Vec<ProfileId>]) -> Demand {
    Demand::Needs(
        jobs.iter()
            .map(|job| Need::Instances {
                count: 1,
                profiles: job.clone(),
                purpose: Purpose::default(),
            })
            .collect(),
    )
}

/// Tries every start of every profile on every GPU. `taken` has a bit for each slot.
fn fits(gpu: &Gpu, jobs: &[Vec<ProfileId>], taken: &mut [u32]) -> bool {
    let Some((job, rest)) = jobs.split_first() else {
        return true;
    };
    let placements = job
        .iter()
        .map(|at| &gpu[*at])
        .flat_map(|p| p.starts.iter().map(|start| ((1 << p.slots) - 1) << start));
    placements
        .cartesian_product(0..taken.len())
        .any(|(slots, at)| {
            let is_new_choice = !taken[..at].contains(&taken[at]);
            is_new_choice && taken[at] & slots == 0 && {
                taken[at] |= slots;
                let found = fits(gpu, rest, taken);
                taken[at] &= !slots;
                found
            }
        })
}

/// Tries every job, given as its seconds on each size, on every instance. `ends` is when each is free.
fn soonest_end(jobs: &[[u32; 3]], sizes: &[usize], ends: &mut [u32]) -> u32 {
    let Some((job, rest)) = jobs.split_first() else {
        return *ends.iter().max().unwrap();
    };
    let on = |at: usize| {
        ends[at] += job[sizes[at]];
        let end = soonest_end(rest, sizes, ends);
        ends[at] -= job[sizes[at]];
        end
    };
    (0..sizes.len()).map(on).min().unwrap()
}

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

fn picks(most: usize) -> impl Strategy<Value = Vec<(usize, usize)>> {
    prop::collection::vec(
        prop_oneof![
            (0..6_usize).prop_map(|pick| (pick, pick)),
            (0..6_usize, 0..6_usize)
        ],
        1..most,
    )
}

proptest! {
    #![proptest_config(Config { cases: 120, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn it_uses_as_few_gpus_as_brute_force(model in 0..MODELS.len(), picks in picks(8)) {
        let gpu = CATALOG.get(MODELS[model]).unwrap();
        let jobs = jobs(gpu, &picks).into_iter().sorted().rev().collect_vec();
        let plan = solve(gpu, needs(&jobs), None);
        let wanted = plan.gpus().flat_map(|gpu| &gpu.instances).filter(|instance| !instance.spare).count();
        prop_assert_eq!((plan.optimal, wanted, Some(plan.gpus_used)), (true, jobs.len(), (1..).find(|count| fits(gpu, &jobs, &mut vec![0; *count]))));
    }

    #[test]
    fn on_too_few_gpus_it_places_as_many_as_brute_force(model in 0..MODELS.len(), picks in picks(7)) {
        let gpu = CATALOG.get(MODELS[model]).unwrap();
        let jobs = jobs(gpu, &picks);
        let most = jobs.iter().cloned().powerset().filter(|some| fits(gpu, some, &mut [0])).map(|some| some.len()).max().unwrap();
        let plan = solve(gpu, needs(&jobs), Some(&site::uniform(&gpu.name, 1, 8)));
        prop_assert_eq!(plan.unplaced.iter().map(|left| left.count).sum::<usize>(), jobs.len() - most);
        prop_assert_eq!(plan.more_gpus_needed + 1, solve(gpu, needs(&jobs), None).gpus_used);
    }

    #[test]
    fn planning_again_on_the_result_changes_nothing(model in 0..MODELS.len(), before in picks(20), after in picks(20)) {
        let gpu = CATALOG.get(MODELS[model]).unwrap();
        let old = solve(gpu, needs(&jobs(gpu, &before)), Some(&site::uniform(&gpu.name, 12, 4)));
        let new = solve(gpu, needs(&jobs(gpu, &after)), Some(&as_fleet(&old)));
        prop_assert_eq!(solve(gpu, needs(&jobs(gpu, &after)), Some(&as_fleet(&new))).gpus_changed, 0);
    }

    #[test]
    fn a_small_mixed_queue_ends_as_soon_as_by_brute_force(kinds in prop::collection::vec((1..4_usize, prop::array::uniform3(10..90_u32)), 2..4)) {
        let gpu = CATALOG.get("A30").unwrap();
        let profiles = ["1g.6gb", "2g.12gb", "4g.24gb"].map(|name| gpu.id(name).unwrap());
        let jobs = kinds.iter().flat_map(|(count, seconds)| std::iter::repeat_n(*seconds, *count)).collect_vec();
        let layouts: [&[usize]; 4] = [&[0; 4], &[0, 0, 1], &[1, 1], &[2]];
        let soonest = layouts.map(|sizes| soonest_end(&jobs, sizes, &mut vec![0; sizes.len()])).into_iter().min().unwrap();
        let batch = |(count, seconds): &(usize, [u32; 3])| Batch { workload: "w".into(), count: *count, whole_gpu_seconds: 1.0, seconds: profiles.into_iter().zip(seconds.map(f64::from)).collect() };
        let plan = solve(gpu, Demand::Queue(kinds.iter().map(batch).collect()), Some(&site::uniform("A30", 1, 8)));
        prop_assert_eq!((plan.queue.unwrap().finish_s, plan.optimal), (f64::from(soonest), true));
    }

    #[test]
    fn one_workloads_queue_ends_as_soon_as_on_any_layout(count in 1..60_usize, seconds in prop::array::uniform3(10..90_u32)) {
        let gpu = CATALOG.get("A30").unwrap();
        let seconds = ["1g.6gb", "2g.12gb", "4g.24gb"].into_iter().zip(seconds).map(|(name, s)| (gpu.id(name).unwrap(), f64::from(s))).collect_vec();
        let done_by = |time: u32, counts: [u32; 3]| counts.iter().zip(&seconds).map(|(n, (_, each))| n * (time / *each as u32)).sum::<u32>();
        let on_one_gpu = |time| [[4, 0, 0], [2, 1, 0], [0, 2, 0], [0, 0, 1]].map(|counts| done_by(time, counts)).into_iter().max().unwrap();
        let soonest = (1..).find(|time| 2 * on_one_gpu(*time) as usize >= count).unwrap();
        let batch = Batch { workload: "w".into(), count, whole_gpu_seconds: 1.0, seconds: seconds.clone() };
        let plan = solve(gpu, Demand::Queue(vec![batch]), Some(&site::uniform("A30", 2, 8)));
        prop_assert_eq!((plan.queue.unwrap().finish_s, plan.optimal, plan.unplaced.len()), (f64::from(soonest), true, 0));
    }
}
