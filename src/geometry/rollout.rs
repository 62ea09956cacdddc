//! Orders a plan's changes in waves, so that every request names a profile that exists at every step.
//! It takes the layouts and the requests as given, and replays nothing.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::{
    action::Mover,
    plan::{Move, PlannedNode, Wave},
    site::Offer,
};

/// Waves double in size, up to one in so many of the fleet's nodes.
const LARGEST_WAVE_ONE_IN: usize = 10;
/// Lets a workload that exactly fills the room move, whatever the error in the last digit.
const HOURS_TOLERANCE: f64 = 1e-9;

/// The profile that one workload asks for, before a rollout and after it.
#[derive(Debug, Clone)]
pub(super) struct RolloutRequest {
    pub workload: String,
    pub gpu: String,
    pub from: String,
    pub to: String,
    /// The profiles that it may take meanwhile, smallest first.
    pub fallbacks: Vec<String>,
    pub moved_by: Mover,
    pub gpu_hours: f64,
}

/// How many instances are in service, by GPU model and profile.
#[derive(Clone, Default)]
struct InstancesInService<'a> {
    counts: BTreeMap<(&'a str, &'a str), isize>,
}

impl<'a> InstancesInService<'a> {
    /// Adds the instances that a node has today.
    fn add_todays(&mut self, node: &'a PlannedNode) {
        for gpu in &node.gpus {
            self.change(&gpu.model, gpu.todays_profiles(), 1);
        }
    }

    /// Removes the instances that a node has today.
    fn drain(&mut self, node: &'a PlannedNode) {
        for gpu in &node.gpus {
            self.change(&gpu.model, gpu.todays_profiles(), -1);
        }
    }

    /// Adds the instances that a node has in the plan.
    fn add_planned(&mut self, node: &'a PlannedNode) {
        for gpu in &node.gpus {
            self.change(&gpu.model, gpu.profiles(), 1);
        }
    }

    /// Adds `by` to the count of each of a model's `profiles`, once for each time that it is listed.
    fn change(&mut self, model: &'a str, profiles: Vec<&'a str>, by: isize) {
        for profile in profiles {
            *self.counts.entry((model, profile)).or_default() += by;
        }
    }

    fn count(&self, model: &str, profile: &str) -> isize {
        self.counts.get(&(model, profile)).copied().unwrap_or(0)
    }

    fn has(&self, model: &str, profile: &str) -> bool {
        self.count(model, profile) > 0
    }
}

/// A workload part of the way through a rollout.
struct WorkloadInRollout<'a> {
    request: &'a RolloutRequest,
    /// The profile that it asks for at this step.
    asks_for: &'a str,
}

impl<'a> WorkloadInRollout<'a> {
    /// Whether the workload already asks for its planned profile.
    fn asks_for_planned_profile(&self) -> bool {
        self.asks_for == self.request.to
    }

    fn can_run_on(&self, instances: &InstancesInService) -> bool {
        instances.has(&self.request.gpu, self.asks_for)
    }

    /// Returns the first profile that has an instance in service, among what the workload asks for now, its planned
    /// profile, and its fallbacks. Returns None if none has.
    fn usable_profile(&self, instances: &InstancesInService) -> Option<&'a str> {
        let request = self.request;
        let fallbacks = request.fallbacks.iter().map(String::as_str);
        let mut best_first = [self.asks_for, &request.to].into_iter().chain(fallbacks);
        best_first.find(|profile| instances.has(&request.gpu, profile))
    }

    /// Makes the workload ask for `profile`, and returns that change as a step of the rollout.
    fn move_to(&mut self, profile: &'a str) -> Move {
        let from = std::mem::replace(&mut self.asks_for, profile);
        Move {
            workload: self.request.workload.clone(),
            gpu: self.request.gpu.clone(),
            from: from.into(),
            to: profile.into(),
            moved_by: self.request.moved_by,
        }
    }
}

/// Returns the waves that take the nodes and the requests from today to the plan. The first aims to recut one node, and
/// each later one twice as many, up to a fraction of the fleet. A workload is left out if the plan has no instance of
/// the profile that it is to ask for. `left_alone` has the offers of the site's other nodes.
pub(super) fn waves(
    nodes: &[PlannedNode],
    left_alone: &[Offer],
    requests: &[RolloutRequest],
) -> Vec<Wave> {
    let largest_wave = nodes.len().div_ceil(LARGEST_WAVE_ONE_IN);
    let mut rollout = Rollout::new(nodes, left_alone, requests);
    let mut waves = Vec::new();
    let mut size = 1;
    while !rollout.is_done() {
        waves.push(rollout.next_wave(size));
        size = (2 * size).min(largest_wave);
    }
    waves
}

/// The fleet and the requests, between two waves.
struct Rollout<'a> {
    /// The workloads with most GPU-hours come first.
    workloads: Vec<WorkloadInRollout<'a>>,
    in_service: InstancesInService<'a>,
    in_the_end: InstancesInService<'a>,
    to_cut: Vec<&'a PlannedNode>,
}

impl<'a> Rollout<'a> {
    /// Returns the state before the first wave: today's instances are in service, every workload asks for today's
    /// profile, and each changed node is still to be cut. A workload is left out if the plan has no instance of its
    /// planned profile.
    fn new(
        nodes: &'a [PlannedNode],
        left_alone: &'a [Offer],
        requests: &'a [RolloutRequest],
    ) -> Self {
        let mut in_service = InstancesInService::default();
        for offer in left_alone {
            if let (Some(model), Some(profile)) = (&offer.gpu, &offer.profile) {
                in_service.change(model, vec![profile], offer.healthy as isize);
            }
        }
        let mut in_the_end = in_service.clone();
        for node in nodes {
            in_service.add_todays(node);
            in_the_end.add_planned(node);
        }
        let workloads = requests
            .iter()
            .filter(|request| in_the_end.has(&request.gpu, &request.to))
            .sorted_by(|a, b| b.gpu_hours.total_cmp(&a.gpu_hours))
            .map(|request| WorkloadInRollout {
                request,
                asks_for: &request.from,
            })
            .collect();
        Self {
            workloads,
            in_service,
            in_the_end,
            to_cut: nodes.iter().filter(|node| node.is_changed()).collect(),
        }
    }

    fn is_done(&self) -> bool {
        self.to_cut.is_empty()
            && self
                .workloads
                .iter()
                .all(WorkloadInRollout::asks_for_planned_profile)
    }

    /// Advances the rollout by one wave, and returns that wave. It drains some nodes, moves workloads off the profiles
    /// that are then missing or pauses them, recuts the nodes, and moves workloads to their planned profiles where
    /// there is room.
    ///
    /// The wave takes up to `size` nodes that can be spared. It takes more while it has none, or while some workload
    /// would have nowhere to run afterwards.
    fn next_wave(&mut self, size: usize) -> Wave {
        let mut nodes = self.take_spare_nodes(size);
        while !self.to_cut.is_empty() && (nodes.is_empty() || !self.leaves_room_for_all(&nodes)) {
            nodes.push(self.to_cut.remove(0));
        }

        for node in &nodes {
            self.in_service.drain(node);
        }
        let move_first = self.move_off_missing_profiles();
        let paused = self
            .workloads
            .iter()
            .filter(|workload| !workload.can_run_on(&self.in_service))
            .map(|workload| workload.request.workload.clone())
            .collect();

        for node in &nodes {
            self.in_service.add_planned(node);
        }
        let mut then_move = self.move_as_far_as_there_is_room();
        then_move.extend(self.move_off_missing_profiles());

        let new_profiles = nodes
            .iter()
            .flat_map(|node| &node.gpus)
            .flat_map(|gpu| gpu.profiles());
        Wave {
            redirect_first: Vec::new(),
            move_first,
            nodes: nodes.iter().map(|node| node.name.clone()).collect(),
            offers: new_profiles.sorted().dedup().map_into().collect(),
            paused,
            then_move,
        }
    }

    /// Takes from `to_cut` up to `size` nodes that can be drained together without taking away the last instance of
    /// a profile that some workload asks for.
    fn take_spare_nodes(&mut self, size: usize) -> Vec<&'a PlannedNode> {
        let needed = self
            .workloads
            .iter()
            .map(|workload| (workload.request.gpu.as_str(), workload.asks_for))
            .unique()
            .filter(|(model, profile)| self.in_service.has(model, profile))
            .collect_vec();
        let mut left = self.in_service.clone();
        let mut spare = Vec::new();
        for node in std::mem::take(&mut self.to_cut) {
            left.drain(node);
            if spare.len() < size
                && needed
                    .iter()
                    .all(|(model, profile)| left.has(model, profile))
            {
                spare.push(node);
            } else {
                left.add_todays(node);
                self.to_cut.push(node);
            }
        }
        spare
    }

    /// Whether every workload that can run now would still find its current profile, its planned one or a fallback once
    /// `nodes` are recut.
    fn leaves_room_for_all(&self, nodes: &[&'a PlannedNode]) -> bool {
        let mut after = self.in_service.clone();
        for node in nodes {
            after.drain(node);
            after.add_planned(node);
        }
        self.workloads
            .iter()
            .filter(|workload| workload.can_run_on(&self.in_service))
            .all(|workload| workload.usable_profile(&after).is_some())
    }

    /// Moves each workload whose profile has no instance in service to its planned profile or a fallback that has one,
    /// and returns the moves. A workload with nowhere to go stays as it is.
    fn move_off_missing_profiles(&mut self) -> Vec<Move> {
        let mut moves = Vec::new();
        for workload in &mut self.workloads {
            if let Some(usable) = workload.usable_profile(&self.in_service)
                && usable != workload.asks_for
            {
                moves.push(workload.move_to(usable));
            }
        }
        moves
    }

    /// Returns, by GPU model and planned profile, how many more GPU-hours of workloads may move there now. If a third
    /// of the profile's planned instances are in service, they have room for a third of the hours that will ask for it,
    /// minus the hours of the workloads that already do. The result can be negative.
    fn hours_of_room(&self) -> BTreeMap<(&'a str, &'a str), f64> {
        let mut room = BTreeMap::new();
        for workload in &self.workloads {
            let RolloutRequest {
                gpu, to, gpu_hours, ..
            } = workload.request;
            let mut fraction =
                self.in_service.count(gpu, to) as f64 / self.in_the_end.count(gpu, to) as f64;
            if workload.asks_for_planned_profile() {
                fraction -= 1.0;
            }
            *room.entry((gpu.as_str(), to.as_str())).or_default() += gpu_hours * fraction;
        }
        room
    }

    /// Moves each workload to its planned profile if that is in service and has room for the workload's GPU-hours, and
    /// returns the moves. Workloads with most GPU-hours go first. Once every node is cut, all move, whatever the room.
    fn move_as_far_as_there_is_room(&mut self) -> Vec<Move> {
        let mut room = self.hours_of_room();
        let mut moves = Vec::new();
        for workload in &mut self.workloads {
            if workload.asks_for_planned_profile() {
                continue;
            }
            let RolloutRequest {
                gpu, to, gpu_hours, ..
            } = workload.request;
            let hours_left = room.entry((gpu, to)).or_default();
            let has_room =
                self.in_service.has(gpu, to) && *gpu_hours <= *hours_left + HOURS_TOLERANCE;
            if has_room || self.to_cut.is_empty() {
                *hours_left -= gpu_hours;
                moves.push(workload.move_to(to));
            }
        }
        moves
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
        hardware::{Catalog, FULL},
        model::{
            plan::TodaysLayout,
            site::{Node, NodeGpu},
        },
    };

    const PROFILES: [&str; 4] = ["1g.6gb", "2g.12gb", "4g.24gb", FULL];

    /// The one profile of a node of one GPU, today and in the plan.
    #[derive(Debug, Clone, Copy)]
    struct NodeProfiles {
        today: &'static str,
        planned: &'static str,
    }

    /// A workload that asks for one node's profile today, and for another node's in the plan.
    #[derive(Debug, Clone, Copy)]
    struct RandomRequest {
        from_node: usize,
        to_node: usize,
        gpu_hours: f64,
        takes_any_meanwhile: bool,
    }

    prop_compose! {
        fn node_profiles()(today in 0..PROFILES.len(), planned in 0..PROFILES.len()) -> NodeProfiles {
            NodeProfiles { today: PROFILES[today], planned: PROFILES[planned] }
        }
    }

    prop_compose! {
        fn random_request()(
            from_node in 0..25_usize,
            to_node in 0..25_usize,
            gpu_hours in 0.0..100.0,
            takes_any_meanwhile: bool,
        ) -> RandomRequest {
            RandomRequest { from_node, to_node, gpu_hours, takes_any_meanwhile }
        }
    }

    /// A node of one A30 that has one instance of a profile. Its name is its number.
    fn unchanged_node(number: usize, profile: &str) -> PlannedNode {
        let mut card = NodeGpu {
            model: "A30".into(),
            ..NodeGpu::default()
        };
        if profile != FULL {
            card.mig_enabled = true;
            card.instances.push((profile.to_string(), None));
        }
        let node = Node {
            name: number.to_string(),
            gpus: vec![card],
            ..Node::default()
        };
        as_it_is(&Catalog::default(), &node)
    }

    fn planned_node((number, profiles): (usize, &NodeProfiles)) -> PlannedNode {
        let before = unchanged_node(number, profiles.today).gpus.remove(0);
        let mut node = unchanged_node(number, profiles.planned);
        node.gpus[0].changed = profiles.today != profiles.planned;
        node.gpus[0].today = Some(TodaysLayout {
            mig_enabled: before.mig_enabled,
            instances: before.instances,
        });
        node
    }

    fn request(number: usize, random: RandomRequest, fleet: &[NodeProfiles]) -> RolloutRequest {
        let mut fallbacks = Vec::new();
        if random.takes_any_meanwhile {
            fallbacks.extend(PROFILES.map(String::from));
        }
        RolloutRequest {
            workload: number.to_string(),
            gpu: "A30".into(),
            from: fleet[random.from_node % fleet.len()].today.into(),
            to: fleet[random.to_node % fleet.len()].planned.into(),
            fallbacks,
            moved_by: Mover::Owner,
            gpu_hours: random.gpu_hours,
        }
    }

    /// A cluster on which an operator follows the waves.
    struct FollowedRollout {
        /// By node, with None while it is drained.
        profiles: Vec<Option<&'static str>>,
        /// By workload.
        requests: BTreeMap<String, String>,
    }

    impl FollowedRollout {
        fn make_moves(&mut self, moves: Vec<Move>) {
            self.requests
                .extend(moves.into_iter().map(|step| (step.workload, step.to)));
        }

        fn workloads_that_cannot_run(&self) -> BTreeSet<String> {
            self.requests
                .iter()
                .filter(|(_, profile)| !self.profiles.contains(&Some(profile.as_str())))
                .map(|(workload, _)| workload.clone())
                .collect()
        }
    }

    fn follow_the_waves(fleet: &[NodeProfiles], requests: &[RolloutRequest]) {
        let nodes = fleet.iter().enumerate().map(planned_node).collect_vec();
        let mut cluster = FollowedRollout {
            profiles: fleet.iter().map(|node| Some(node.today)).collect(),
            requests: requests
                .iter()
                .map(|request| (request.workload.clone(), request.from.clone()))
                .collect(),
        };
        for wave in waves(&nodes, &[], requests) {
            let recut: Vec<usize> = wave
                .nodes
                .iter()
                .map(|name| name.parse().unwrap())
                .collect();
            cluster.make_moves(wave.move_first);
            assert_eq!(cluster.workloads_that_cannot_run(), BTreeSet::new());

            for &node in &recut {
                cluster.profiles[node] = None;
            }
            assert_eq!(
                cluster.workloads_that_cannot_run(),
                BTreeSet::from_iter(wave.paused)
            );

            for &node in &recut {
                cluster.profiles[node] = Some(fleet[node].planned);
            }
            cluster.make_moves(wave.then_move);
            assert_eq!(cluster.workloads_that_cannot_run(), BTreeSet::new());
        }
        let planned_requests = requests
            .iter()
            .map(|request| (request.workload.clone(), request.to.clone()));
        assert_eq!(cluster.requests, planned_requests.collect());
        assert_eq!(
            cluster.profiles,
            fleet.iter().map(|node| Some(node.planned)).collect_vec()
        );
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn after_each_step_every_request_names_a_profile_that_exists(
            fleet in prop::collection::vec(node_profiles(), 1..25),
            random in prop::collection::vec(random_request(), 0..8),
        ) {
            let requests = (0..).zip(random).map(|(number, random)| request(number, random, &fleet));
            follow_the_waves(&fleet, &requests.collect_vec());
        }
    }
}
