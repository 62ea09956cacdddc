//! Orders a plan's changes in waves, so that every request names a profile that exists at every step.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::plan::{Move, PlannedGpu, PlannedNode, Wave};

/// Waves double in size, up to this part of the fleet.
const MOST_AT_ONCE: usize = 10;

/// What one workload asks for, before and after.
#[derive(Debug, Clone)]
pub(crate) struct Asker {
    pub workload: String,
    pub gpu: String,
    pub from: String,
    pub to: String,
    /// The profiles that it may take meanwhile, smallest first.
    pub fallbacks: Vec<String>,
    pub gpu_hours: f64,
}

/// Instances by GPU model and profile.
#[derive(Clone, Default)]
struct Offer<'a>(BTreeMap<(&'a str, &'a str), isize>);

impl<'a> Offer<'a> {
    fn add(&mut self, node: &'a PlannedNode, profiles: fn(&PlannedGpu) -> Vec<&str>, sign: isize) {
        for gpu in &node.gpus {
            profiles(gpu)
                .into_iter()
                .for_each(|profile| *self.0.entry((&gpu.model, profile)).or_default() += sign);
        }
    }

    fn of(nodes: &'a [PlannedNode], profiles: fn(&PlannedGpu) -> Vec<&str>) -> Self {
        let mut offer = Self::default();
        nodes.iter().for_each(|node| offer.add(node, profiles, 1));
        offer
    }

    fn count(&self, gpu: &str, profile: &str) -> isize {
        self.0.get(&(gpu, profile)).copied().unwrap_or(0)
    }

    /// The first that exists of what a workload asks for now, what it will ask for, and what it may take meanwhile.
    fn refuge<'s>(&self, asker: &'s Asker, now: &'s str) -> Option<&'s str> {
        let choices = [now, &asker.to]
            .into_iter()
            .chain(asker.fallbacks.iter().map(String::as_str));
        choices
            .into_iter()
            .find(|profile| self.count(&asker.gpu, profile) > 0)
    }
}

struct Rollout<'a> {
    /// Each with the request that is in force, largest first.
    askers: Vec<(&'a Asker, &'a str)>,
    offer: Offer<'a>,
    in_the_end: Offer<'a>,
    to_cut: Vec<&'a PlannedNode>,
}

pub(crate) fn waves(nodes: &[PlannedNode], askers: &[Asker]) -> Vec<Wave> {
    let in_the_end = Offer::of(nodes, PlannedGpu::profiles);
    let placed = askers
        .iter()
        .filter(|asker| in_the_end.count(&asker.gpu, &asker.to) > 0);
    let largest_first = placed.sorted_by(|a, b| b.gpu_hours.total_cmp(&a.gpu_hours));
    let mut rollout = Rollout {
        askers: largest_first
            .map(|asker| (asker, asker.from.as_str()))
            .collect(),
        offer: Offer::of(nodes, PlannedGpu::todays_profiles),
        in_the_end,
        to_cut: nodes.iter().filter(|node| node.is_changed()).collect(),
    };
    let (mut waves, mut size) = (Vec::new(), 1);
    while !rollout.to_cut.is_empty() || rollout.askers.iter().any(|(asker, now)| asker.to != *now) {
        waves.push(rollout.next_wave(size));
        size = (2 * size).min(nodes.len().div_ceil(MOST_AT_ONCE));
    }
    waves
}

impl<'a> Rollout<'a> {
    /// Takes up to `size` nodes that no request needs meanwhile or, if there is none, the next one.
    fn pick(&mut self, size: usize) -> Vec<&'a PlannedNode> {
        let asked = self
            .askers
            .iter()
            .map(|(asker, now)| (asker.gpu.as_str(), *now))
            .unique();
        let needed = asked
            .filter(|(gpu, profile)| self.offer.count(gpu, profile) > 0)
            .collect_vec();
        let (mut left, mut picked) = (self.offer.clone(), Vec::new());
        self.to_cut.retain(|node| {
            left.add(node, PlannedGpu::todays_profiles, -1);
            let is_spare = picked.len() < size
                && needed
                    .iter()
                    .all(|(gpu, profile)| left.count(gpu, profile) > 0);
            if is_spare {
                picked.push(*node)
            } else {
                left.add(node, PlannedGpu::todays_profiles, 1)
            }
            !is_spare
        });
        if picked.is_empty() && !self.to_cut.is_empty() {
            picked.push(self.to_cut.remove(0));
        }
        picked
    }

    /// Whether every workload that can run now could also run once `nodes` are cut.
    fn leaves_room(&self, nodes: &[&'a PlannedNode]) -> bool {
        let mut after = self.offer.clone();
        for node in nodes {
            after.add(node, PlannedGpu::todays_profiles, -1);
            after.add(node, PlannedGpu::profiles, 1);
        }
        let runs_now = self
            .askers
            .iter()
            .filter(|(asker, now)| self.offer.count(&asker.gpu, now) > 0);
        runs_now
            .into_iter()
            .all(|(asker, now)| after.refuge(asker, now).is_some())
    }

    fn next_wave(&mut self, size: usize) -> Wave {
        let mut nodes = self.pick(size);
        while !self.leaves_room(&nodes) && !self.to_cut.is_empty() {
            nodes.push(self.to_cut.remove(0));
        }
        nodes
            .iter()
            .for_each(|node| self.offer.add(node, PlannedGpu::todays_profiles, -1));
        let move_first = self.move_off_what_is_missing();
        let without = self
            .askers
            .iter()
            .filter(|(asker, now)| self.offer.count(&asker.gpu, now) == 0);
        let paused = without.map(|(asker, _)| asker.workload.clone()).collect();
        nodes
            .iter()
            .for_each(|node| self.offer.add(node, PlannedGpu::profiles, 1));
        let mut then_move = self.move_as_far_as_there_is_room();
        then_move.extend(self.move_off_what_is_missing());
        Wave {
            move_first,
            nodes: nodes.iter().map(|node| node.name.clone()).collect(),
            offers: nodes
                .iter()
                .flat_map(|node| &node.gpus)
                .flat_map(PlannedGpu::profiles)
                .sorted()
                .dedup()
                .map_into()
                .collect(),
            paused,
            then_move,
        }
    }

    fn move_off_what_is_missing(&mut self) -> Vec<Move> {
        let moved = |(asker, now): &mut (&'a Asker, &'a str)| {
            let refuge = self
                .offer
                .refuge(asker, now)
                .filter(|refuge| refuge != now)?;
            Some(make_move(asker, now, refuge))
        };
        self.askers.iter_mut().filter_map(moved).collect()
    }

    /// Where a third of a profile's instances exist, up to a third of the hours that will ask for it move there.
    fn move_as_far_as_there_is_room(&mut self) -> Vec<Move> {
        let mut room: BTreeMap<(&str, &str), f64> = BTreeMap::new();
        for (asker, now) in &self.askers {
            let part = self.offer.count(&asker.gpu, &asker.to) as f64
                / self.in_the_end.count(&asker.gpu, &asker.to) as f64;
            *room.entry((&asker.gpu, &asker.to)).or_default() +=
                asker.gpu_hours * (part - f64::from(asker.to == *now));
        }
        let mut moves = Vec::new();
        for (asker, now) in self
            .askers
            .iter_mut()
            .filter(|(asker, now)| asker.to != *now)
        {
            let (room, exists) = (
                room.entry((&asker.gpu, &asker.to)).or_default(),
                self.offer.count(&asker.gpu, &asker.to) > 0,
            );
            if self.to_cut.is_empty() || (exists && asker.gpu_hours <= *room + 1e-9) {
                *room -= asker.gpu_hours;
                moves.push(make_move(asker, now, &asker.to));
            }
        }
        moves
    }
}

fn make_move<'a>(asker: &Asker, now: &mut &'a str, to: &'a str) -> Move {
    let from = std::mem::replace(now, to);
    Move {
        workload: asker.workload.clone(),
        gpu: asker.gpu.clone(),
        from: from.into(),
        to: to.into(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;
    use crate::{
        geometry::nodes::as_it_is,
        hardware::Catalog,
        model::{
            plan::Today,
            site::{Node, NodeGpu},
        },
    };

    const PROFILES: [&str; 4] = ["1g.6gb", "2g.12gb", "4g.24gb", "full"];

    /// A node of one GPU, which has one profile today and one in the plan.
    fn node(number: usize, (today, planned): (usize, usize)) -> PlannedNode {
        let with = |profile: usize| {
            let instances = (profile < 3)
                .then(|| (PROFILES[profile].to_string(), None))
                .into_iter()
                .collect();
            let gpus = vec![NodeGpu {
                model: "A30".into(),
                mig_enabled: profile < 3,
                instances,
                ..NodeGpu::default()
            }];
            as_it_is(
                &Catalog::default(),
                &Node {
                    name: number.to_string(),
                    gpus,
                    ..Node::default()
                },
            )
        };
        let (before, mut node) = (with(today).gpus.remove(0), with(planned));
        node.gpus[0].changed = today != planned;
        node.gpus[0].today = Some(Today {
            mig_enabled: before.mig_enabled,
            instances: before.instances,
        });
        node
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn after_each_step_every_request_names_a_profile_that_exists(
            fleet in prop::collection::vec((0..4_usize, 0..4_usize), 1..25),
            picks in prop::collection::vec((0..25_usize, 0..25_usize, 0.0..100.0, any::<bool>()), 0..8),
        ) {
            let nodes = fleet.iter().enumerate().map(|(number, profiles)| node(number, *profiles)).collect_vec();
            let asker = |(number, &(from, to, gpu_hours, takes_any)): (usize, &(usize, usize, f64, bool))| Asker {
                workload: number.to_string(),
                gpu: "A30".into(),
                from: PROFILES[fleet[from % fleet.len()].0].into(),
                to: PROFILES[fleet[to % fleet.len()].1].into(),
                fallbacks: PROFILES.into_iter().filter(|_| takes_any).map_into().collect(),
                gpu_hours,
            };
            let askers = picks.iter().enumerate().map(asker).collect_vec();
            let mut asked: BTreeMap<_, _> = askers.iter().map(|asker| (asker.workload.clone(), asker.from.clone())).collect();
            let mut has = fleet.iter().map(|(today, _)| Some(PROFILES[*today])).collect_vec();
            for wave in waves(&nodes, &askers) {
                let cut = wave.nodes.iter().map(|name| name.parse::<usize>().unwrap()).collect_vec();
                let exists = |has: &[Option<&str>], profile: &str| has.contains(&Some(profile));
                asked.extend(wave.move_first.into_iter().map(|step| (step.workload, step.to)));
                prop_assert!(asked.values().all(|profile| exists(&has, profile)));
                cut.iter().for_each(|at| has[*at] = None);
                let waiting: BTreeSet<_> = asked.iter().filter(|request| !exists(&has, request.1)).map(|request| request.0).collect();
                prop_assert_eq!(waiting, wave.paused.iter().collect());
                cut.iter().for_each(|at| has[*at] = Some(PROFILES[fleet[*at].1]));
                asked.extend(wave.then_move.into_iter().map(|step| (step.workload, step.to)));
                prop_assert!(asked.values().all(|profile| exists(&has, profile)));
            }
            prop_assert!(askers.iter().all(|asker| asked[&asker.workload] == asker.to));
            prop_assert_eq!(has, fleet.iter().map(|(_, planned)| Some(PROFILES[*planned])).collect_vec());
        }
    }
}
