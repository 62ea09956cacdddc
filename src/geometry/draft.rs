//! A plan while it is written, one GPU model after another. It records results, and solves nothing.

use itertools::Itertools;

use super::{PlanRules, nodes};
use crate::{
    decision::room::Replay,
    hardware::{Catalog, Gpu, ProfileId},
    model::{
        Site,
        plan::{
            MigStrategy, Plan, PlanGoal, PlannedNode, ReplayComparison, ReplayResult, Unplaced,
        },
        site::Node,
    },
    schedulers::site::{back_in_service, planned},
};

/// The replays that a plan compares, each added up over the GPU models so far.
#[derive(Default)]
pub(super) struct ComparedReplays {
    /// What really happened. None if the site is not known.
    pub observed: Option<Replay>,
    pub today: Replay,
    pub proposal: Replay,
    /// The proposed layouts, if no owner edits a script.
    pub with_policy_only: Replay,
    /// The proposed layouts, if no request changes at all.
    pub with_old_requests: Replay,
    /// Whether any job has a recorded time of submission.
    pub waits_known: bool,
}

impl ComparedReplays {
    /// Returns the replays of `plan` side by side, or None if no job was replayed.
    fn comparison(&self, plan: &Plan) -> Option<ReplayComparison> {
        let today = self.today.result();
        if today.jobs == 0 {
            return None;
        }
        Some(ReplayComparison {
            advice: plan.advice(),
            waits_known: self.waits_known,
            observed: self.observed.as_ref().map(Replay::result),
            today,
            proposal: ReplayResult {
                gpus: plan.gpus_used,
                ..self.proposal.result()
            },
            proposal_with_policy_only: self.with_policy_only.result(),
            proposal_with_old_requests: self.with_old_requests.result(),
            with_owners: None,
        })
    }
}

/// A plan to which GPU models are still being added, and what it is made from.
pub(super) struct PlanDraft<'a> {
    pub plan: Plan,
    pub rules: &'a PlanRules<'a>,
    /// None if the plan is to make up its own GPUs.
    pub fleet: Option<&'a [Node]>,
    pub replays: ComparedReplays,
}

impl<'a> PlanDraft<'a> {
    /// Returns a draft in which every node of the fleet stays as it is. It has no nodes if `fleet` is None. Its gap to
    /// the best possible plan starts at 0, and each GPU model may widen it.
    pub fn new(catalog: &Catalog, fleet: Option<&'a [Node]>, rules: &'a PlanRules<'a>) -> Self {
        let listed = fleet.unwrap_or_default();
        let plan = Plan {
            nodes: listed
                .iter()
                .map(|node| nodes::as_it_is(catalog, node))
                .collect(),
            gap: Some(0.0),
            is_proposal: rules.proposal.is_some(),
            ..Plan::default()
        };
        Self {
            plan,
            rules,
            fleet,
            replays: ComparedReplays::default(),
        }
    }

    /// Records how far one GPU model's result `found` (GPUs or seconds) may be from the best, which is proved to be at
    /// least `least`. The plan keeps the widest gap of any model, as a fraction of `found`. Once `least` is None for
    /// any model, the plan's gap stays unknown.
    pub fn widen_gap(&mut self, found: f64, least: Option<f64>) {
        let (Some(widest), Some(least)) = (self.plan.gap, least) else {
            self.plan.gap = None;
            return;
        };
        if found > least {
            self.plan.gap = Some(widest.max(1.0 - least / found));
        }
    }

    /// Records one GPU model's goal as the plan's. Once any model's goal is shorter waits, that stays the plan's goal.
    pub fn note_goal(&mut self, goal: PlanGoal) {
        if self.plan.goal != Some(PlanGoal::Waits) {
            self.plan.goal = Some(goal);
        }
    }

    /// Records that so many instances have no room. The workload and the profile are None where there is none to name.
    pub fn note_unplaced(
        &mut self,
        gpu: &Gpu,
        workload: Option<String>,
        profile: Option<ProfileId>,
        count: usize,
    ) {
        self.plan.unplaced.push(Unplaced {
            gpu: gpu.name.to_string(),
            workload,
            profile: profile.map(|profile| gpu[profile].name.to_string()),
            count,
        });
    }

    /// Returns the site as it is today, with the made-up nodes so far, and with the nodes that are away back in service.
    pub fn site_today(&self) -> Site {
        let is_single = false;
        let site = self.rules.decisions.context.site;
        back_in_service(&planned::before(site, &self.plan.nodes, is_single))
    }

    /// Adds made-up nodes to the plan, and names them. Returns the index of the first.
    pub fn add_made_up_nodes(&mut self, made_up: &[Node]) -> usize {
        let first = self.plan.nodes.len();
        for node in made_up {
            // Made-up GPUs are whole, so there is no layout to look up in a catalog.
            self.push_made_up(nodes::as_it_is(&Catalog::default(), node));
        }
        first
    }

    /// Removes the GPUs that are not needed from the made-up nodes, which begin at `first_node`, and then the nodes
    /// that are left empty. What remains is numbered anew.
    pub fn drop_unneeded_gpus(&mut self, first_node: usize) {
        for mut node in self.plan.nodes.split_off(first_node) {
            node.gpus
                .retain(|gpu| gpu.used || gpu.reserved || gpu.changed);
            for (index, gpu) in (0..).zip(&mut node.gpus) {
                gpu.index = index;
            }
            if !node.gpus.is_empty() {
                self.push_made_up(node);
            }
        }
    }

    fn push_made_up(&mut self, mut node: PlannedNode) {
        node.name = format!("node-{}", self.plan.nodes.len() + 1);
        self.plan.nodes.push(node);
    }

    /// Returns the finished plan, after filling in what depends on all GPU models: the counts of GPUs, the sites before
    /// and after, whether it is proved optimal, the MIG strategy and the comparison of replays.
    pub fn finish(self) -> Plan {
        let Self {
            mut plan,
            rules,
            fleet,
            replays,
        } = self;
        plan.gpus_used = plan.gpus().filter(|gpu| gpu.used).count();
        plan.gpus_reserved = plan.gpus().filter(|gpu| gpu.reserved).count();
        plan.gpus_changed = plan.gpus().filter(|gpu| gpu.changed).count();
        let site = rules.decisions.context.site;
        plan.site_before = planned::before(site, &plan.nodes, rules.single);
        plan.site_after = planned::after(site, &plan.nodes, rules.single);
        plan.optimal = plan.gap == Some(0.0);
        plan.mig_strategy = mig_strategy(&plan, fleet, rules.single);
        plan.replay = replays.comparison(&plan);
        plan
    }
}

/// Returns the strategy for Kubernetes' device plugin, which is `MigStrategy::None` if no GPU has MIG on. It is
/// `Single` if every node of the site has one profile, and `single` was asked for or is in use on every node of a real
/// fleet. Otherwise it is `Mixed`.
fn mig_strategy(plan: &Plan, fleet: Option<&[Node]>, is_single_asked_for: bool) -> MigStrategy {
    let all_nodes = plan.site_after.nodes();
    if !plan.gpus().any(|gpu| gpu.mig_enabled) && !all_nodes.iter().any(Node::has_slices) {
        return MigStrategy::None;
    }
    let is_single_today = fleet.is_some_and(|nodes| nodes.iter().all(|node| node.has_one_profile));
    let offers_one_profile = |node: &Node| {
        node.devices
            .iter()
            .map(|devices| &devices.profile)
            .all_equal()
    };
    let suits_single = plan.nodes.iter().all(PlannedNode::has_one_profile)
        && all_nodes.iter().all(offers_one_profile);
    if (is_single_asked_for || is_single_today) && suits_single {
        MigStrategy::Single
    } else {
        MigStrategy::Mixed
    }
}
