//! A plan, as the command line and the server give it.
//!
//! This module does not know how a plan is found, or any scheduler's commands for applying one.

mod nodes;
mod objection;
mod replay;
mod rollout;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use nodes::{Assignment, LeftAsIs, NodesLeftAlone, TodaysLayout};
pub use nodes::{PlannedGpu, PlannedInstance, PlannedNode};
pub(crate) use objection::{Harm, Objection, ReplayMismatch};
pub(crate) use replay::{OwnersGain, PlanAdvice, ReplayComparison, ReplayResult, SizeResult};
pub(crate) use rollout::{Move, Wave};
use serde::Serialize;
use strum::IntoStaticStr;

use super::{
    Site,
    action::{ListedAction, Mover},
    period::NamedPeriod,
    request::Request,
    site::SiteAge,
};

/// How to cut the GPUs: a site before and a site after. Its JSON shows how they differ.
#[derive(Debug, Clone, Default, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Plan {
    /// Whether to apply the plan, for people. Null for a plan that is not from a history of jobs.
    pub(crate) verdict: Option<String>,
    /// What speaks against applying the plan.
    #[serde(skip)]
    pub(crate) objections: Vec<Objection>,
    /// Whether the layouts are the operator's own.
    #[serde(skip)]
    pub(crate) is_proposal: bool,
    /// GPUs that hold something wanted.
    pub gpus_used: usize,
    /// GPUs that are left whole and free, as `reserve` asked.
    pub(crate) gpus_reserved: usize,
    /// GPUs that get another layout.
    pub(crate) gpus_changed: usize,
    /// Whether it is proved that no plan places more, uses fewer GPUs or, for a queue, ends sooner.
    pub optimal: bool,
    /// By what part the best possible plan could be better. Absent if that is not known.
    pub(crate) gap: Option<f64>,
    /// What is wanted, and has no room.
    pub(crate) unplaced: Vec<Unplaced>,
    /// The further GPUs that would place it all.
    pub(crate) more_gpus_needed: usize,
    /// The MIG strategy that Kubernetes needs for the layouts.
    pub(crate) mig_strategy: MigStrategy,
    /// The requests that must change, largest first. The rollout says when.
    pub(crate) request_changes: Vec<RequestChange>,
    /// The changes in an order in which every request names a profile that exists. Undo them in reverse to go back.
    pub(crate) rollout: Vec<Wave>,
    /// False if the nodes are made up, and today's layout is only assumed.
    pub today_known: bool,
    /// Where the site is from, and what it leaves unsettled.
    pub(crate) site: SiteAge,
    #[serde(skip)]
    pub(crate) site_before: Site,
    #[serde(skip)]
    pub(crate) site_after: Site,
    /// How many workloads the policy and the owners must move, whichever of them are shown.
    #[serde(skip)]
    pub(crate) movers: BTreeMap<Mover, usize>,
    /// How many owners the workloads have that their owners must move.
    #[serde(skip)]
    pub(crate) owners_to_act: usize,
    /// Whether the plan counts on owners because no policy could move any job.
    #[serde(skip)]
    pub(crate) lacks_policy: bool,
    /// Whether the plan puts slices beside whole GPUs in a Slurm partition, where `gpu:1` could then get either.
    #[serde(skip)]
    pub(crate) needs_typed_requests: bool,
    /// What a plan from a history was made for.
    pub(crate) goal: Option<PlanGoal>,
    /// Whose moves it counts on.
    pub(crate) moves: CountedMoves,
    /// Each workload's Action on today's layouts. `request_changes` has the moves on the proposed ones.
    pub(crate) actions: Vec<ListedAction>,
    /// Whether the time limit ended the search, so that another machine may find another plan.
    pub(crate) hit_time_limit: bool,
    /// The time that the replay covers.
    pub(crate) period: NamedPeriod,
    /// The schedulers that the runs name.
    #[serde(skip)]
    pub(crate) schedulers: BTreeSet<String>,
    /// When the queue would finish. Null unless the plan is for a queue.
    pub(crate) queue: Option<QueueFinish>,
    /// The history's jobs on today's layouts and on the proposed ones. Null unless the plan is from a history.
    pub(crate) replay: Option<ReplayComparison>,
    /// What may go wrong that the replay does not show.
    pub(crate) cautions: Vec<String>,
    /// What else to know about how the plan was made, for people.
    pub(crate) notes: Vec<String>,
    /// The site's nodes that the plan may not cut. `nodes` has all the others.
    pub(crate) left_alone: Vec<NodesLeftAlone>,
    /// Every node that the plan may cut, with the layout of each of its GPUs.
    pub nodes: Vec<PlannedNode>,
}

/// Whose moves a plan counts on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = Moves)]
pub(crate) enum CountedMoves {
    /// The policy's, and those for which owners must edit their scripts.
    #[default]
    All,
    Policy,
}

impl CountedMoves {
    /// Whether a plan may assume that this mover makes its moves.
    pub(crate) fn count_on(self, mover: Mover) -> bool {
        mover == Mover::Policy || self == Self::All
    }
}

/// What a plan from a history makes as small as it can.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = Goal)]
pub(crate) enum PlanGoal {
    /// The waiting, on the fleet as it is.
    Waits,
    /// The GPUs that keep today's waits.
    Gpus,
}

/// The MIG strategy that Kubernetes needs for a plan.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, IntoStaticStr, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum MigStrategy {
    #[default]
    None,
    Single,
    Mixed,
}

impl MigStrategy {
    pub(crate) fn name(self) -> &'static str {
        self.into()
    }
}

/// Wanted instances for which the plan has no room.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Unplaced {
    /// The GPU model, as the catalog names it.
    pub gpu: String,
    /// The workload that wants them, if the plan knows it.
    pub workload: Option<String>,
    /// The smallest that would do. Absent if none does.
    pub profile: Option<String>,
    /// How many instances have no room.
    pub count: usize,
}

/// A workload that must ask for another profile under the plan.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct RequestChange {
    /// The workload's name.
    pub workload: String,
    /// The GPU model, as the catalog names it.
    pub gpu: String,
    /// The profile that it uses now.
    pub from: String,
    /// The profile to ask for, and then the others in the plan that would do.
    pub to: Vec<String>,
    /// Who changes the request.
    pub moved_by: Mover,
    /// What it held in the period.
    pub gpu_hours: f64,
    /// What the change would have freed of those hours.
    pub savable_gpu_hours: Option<f64>,
    /// Why it is not to ask for the profile that `recommend` advises.
    pub why: Option<String>,
    /// The lines with which its jobs ask for the first of `to`.
    pub requests: Vec<Request>,
    /// The first of `to`, and the reason behind `why`. `report` writes `requests` and `why` from these.
    #[serde(skip)]
    pub ask: crate::hardware::ProfileId,
    #[serde(skip)]
    pub reason: Option<super::Reason>,
}

/// So many jobs of one workload, in a queue that is to be planned for.
pub(crate) struct JobsToFinish {
    pub workload: String,
    pub count: usize,
}

/// When a given queue of jobs would finish under the plan.
#[derive(Debug, Clone, Default, Serialize, utoipa::ToSchema)]
pub(crate) struct QueueFinish {
    /// The jobs in the queue.
    pub jobs: usize,
    /// How long they are expected to take under the plan.
    pub finish_s: f64,
    /// How long they are expected to take on whole GPUs.
    pub finish_on_whole_gpus_s: f64,
    /// What the jobs must ask for, to finish then.
    pub split: Vec<QueuedJobs>,
}

/// The jobs of one queued workload that are to ask for one profile.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct QueuedJobs {
    /// The workload's name.
    pub workload: String,
    /// The GPU model, as the catalog names it.
    pub gpu: String,
    /// The profile to ask for.
    pub profile: String,
    /// How many jobs are to ask for it.
    pub jobs: usize,
}

impl Plan {
    pub(crate) fn gpus(&self) -> impl Iterator<Item = &PlannedGpu> {
        self.nodes.iter().flat_map(|node| &node.gpus)
    }

    /// A node's name as commands give it. A made-up node gets a name that no Kubernetes node can have, so that
    /// a pasted command cannot touch a real one.
    pub(crate) fn name_in_commands(&self, node: &PlannedNode) -> String {
        if self.today_known {
            node.name.clone()
        } else {
            format!("PLACEHOLDER_{}", node.name)
        }
    }

    /// Each wave that cuts any node, with the nodes that it cuts.
    pub(crate) fn waves(&self) -> Vec<(&Wave, Vec<&PlannedNode>)> {
        let by_name: BTreeMap<_, _> = self.nodes.iter().map(|node| (&node.name, node)).collect();
        let nodes = |wave: &Wave| {
            wave.nodes
                .iter()
                .filter_map(|name| by_name.get(name).copied())
                .collect()
        };
        self.rollout
            .iter()
            .filter(|wave| !wave.nodes.is_empty())
            .map(|wave| (wave, nodes(wave)))
            .collect()
    }

    /// Whether the cluster may use this scheduler: the runs name it, or they name no scheduler at all.
    pub(crate) fn may_be_for(&self, scheduler: &str) -> bool {
        self.schedulers.is_empty() || self.schedulers.contains(scheduler)
    }

    /// The nodes of which any GPU gets another layout.
    pub(crate) fn changed_nodes(&self) -> impl Iterator<Item = &PlannedNode> {
        self.nodes.iter().filter(|node| node.is_changed())
    }

    /// How many of the nodes' GPUs the plan was made for. The others are left as they are.
    pub(crate) fn gpus_planned(&self) -> usize {
        self.gpus().filter(|gpu| gpu.left_as_is.is_none()).count()
    }

    pub(crate) fn gpus_not_needed(&self) -> usize {
        self.gpus().filter(|gpu| gpu.not_needed).count()
    }

    /// Whether the replay of today's layouts is too unlike what really happened for any advice to rest on it.
    pub(crate) fn is_replay_in_doubt(&self) -> bool {
        self.objections
            .iter()
            .any(|objection| matches!(objection, Objection::ReplayMismatch(_)))
    }

    /// Returns `Apply` if the plan changes a GPU and nothing speaks against that, and otherwise `Keep`.
    pub(crate) fn advice(&self) -> PlanAdvice {
        if self.gpus_changed > 0 && self.objections.is_empty() {
            PlanAdvice::Apply
        } else {
            PlanAdvice::Keep
        }
    }

    /// Records what speaks against applying the plan, unless the same is recorded already.
    pub(crate) fn object(&mut self, objection: Objection) {
        if !self.objections.contains(&objection) {
            self.objections.push(objection);
        }
        if let Some(replay) = &mut self.replay {
            replay.advice = PlanAdvice::Keep;
        }
    }

    /// Whether the plan changes a GPU, and may be applied now or once the operator has seen to something.
    pub(crate) fn may_be_rolled_out(&self) -> bool {
        self.gpus_changed > 0 && self.objections.iter().all(Objection::can_be_met)
    }

    /// The plan's change to one workload's request. None if that request stays as it is.
    pub(crate) fn change_of(&self, workload: &str, gpu: &str) -> Option<&RequestChange> {
        self.request_changes
            .iter()
            .find(|change| change.workload == workload && change.gpu == gpu)
    }

    /// The workloads that today's Actions send to a size which the plan takes away.
    pub(crate) fn redirected(&self) -> &[Move] {
        match self.rollout.first() {
            Some(wave) => &wave.redirect_first,
            None => &[],
        }
    }
}
