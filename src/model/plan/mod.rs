//! A plan, as the command line and the server give it, and the sentences that sum it up.
//!
//! This module does not know how a plan is found, or any scheduler's commands for applying one.

mod nodes;
mod replay;
mod rollout;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use nodes::{Assignment, TodaysLayout};
pub use nodes::{PlannedGpu, PlannedInstance, PlannedNode};
pub(crate) use replay::{PlanAdvice, ReplayComparison, ReplayResult};
pub(crate) use rollout::{Move, Wave};
use serde::Serialize;
use strum::IntoStaticStr;

use super::{
    Site,
    action::{ListedAction, Mover},
    display::show_count,
    period::NamedPeriod,
    request::Request,
    site::SiteAge,
};

/// How to cut the GPUs: a site before and a site after. Its JSON shows how they differ.
#[derive(Debug, Clone, Default, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Plan {
    /// GPUs that hold something wanted.
    pub gpus_used: usize,
    pub(crate) gpus_reserved: usize,
    pub(crate) gpus_changed: usize,
    /// Whether it is proved that no plan places more, uses fewer GPUs or, for a queue, ends sooner.
    pub optimal: bool,
    /// By what part the best possible plan could be better. Absent if that is not known.
    pub(crate) gap: Option<f64>,
    pub(crate) unplaced: Vec<Unplaced>,
    /// The further GPUs that would place it all.
    pub(crate) more_gpus_needed: usize,
    pub(crate) mig_strategy: MigStrategy,
    /// The requests that must change, largest first. The rollout says when.
    pub(crate) request_changes: Vec<RequestChange>,
    /// The changes in an order in which every request names a profile that exists. Undo them in reverse to go back.
    pub(crate) rollout: Vec<Wave>,
    /// False if the nodes are made up, and today's layout is only assumed.
    pub today_known: bool,
    pub(crate) site: SiteAge,
    #[serde(skip)]
    pub(crate) site_before: Site,
    #[serde(skip)]
    pub(crate) site_after: Site,
    /// How many workloads the policy and the owners must move, whichever of them are shown.
    #[serde(skip)]
    pub(crate) movers: BTreeMap<Mover, usize>,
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
    pub(crate) queue: Option<QueueFinish>,
    pub(crate) replay: Option<ReplayComparison>,
    /// What may go wrong that the replay does not show.
    pub(crate) cautions: Vec<String>,
    pub(crate) notes: Vec<String>,
    /// Every node, with the layout of each of its GPUs.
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
    pub gpu: String,
    pub workload: Option<String>,
    /// The smallest that would do. Absent if none does.
    pub profile: Option<String>,
    pub count: usize,
}

impl Unplaced {
    /// A sentence without its full stop.
    fn warning(&self) -> String {
        let Self {
            gpu,
            workload,
            profile,
            count,
        } = self;
        let whose = match workload {
            Some(name) => format!(" for {name:?}"),
            None => String::new(),
        };
        match profile {
            Some(profile) => format!("Unplaced: {count} x {profile} on {gpu}{whose}"),
            None => format!("Unplaced: no measured setting on {gpu} meets the target{whose}"),
        }
    }
}

/// A workload that must ask for another profile under the plan.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct RequestChange {
    pub workload: String,
    pub gpu: String,
    pub from: String,
    /// The profile to ask for, and then the others in the plan that would do.
    pub to: Vec<String>,
    pub moved_by: Mover,
    /// What it held in the period, and what the change would have freed of that.
    pub gpu_hours: f64,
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
    pub jobs: usize,
    pub finish_s: f64,
    pub finish_on_whole_gpus_s: f64,
    /// What the jobs must ask for, to finish then.
    pub split: Vec<QueuedJobs>,
}

/// The jobs of one queued workload that are to ask for one profile.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct QueuedJobs {
    pub workload: String,
    pub gpu: String,
    pub profile: String,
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

    /// Whether the replay advises keeping today's layouts. False for a plan that was not replayed.
    pub(crate) fn says_keep(&self) -> bool {
        self.replay
            .as_ref()
            .is_some_and(|replay| replay.advice == PlanAdvice::Keep)
    }

    /// What speaks against applying the plan as it is. Each sentence lacks its full stop.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = self.cautions.clone();
        warnings.extend(self.site.omissions());
        if self.says_keep() {
            let verdict = if self.gpus_changed > 0 {
                "The proposal is no better"
            } else {
                "No layout was found that does better"
            };
            warnings.push(format!(
                "{verdict} than today's in the replay, without harm to any job. Keep what is there"
            ));
        }
        if !self.today_known {
            warnings.push(
                "Today's layout is assumed to be MIG off, and the nodes' names are placeholders"
                    .into(),
            );
        }
        warnings.extend(self.unplaced.iter().map(Unplaced::warning));
        if self.more_gpus_needed > 0 {
            warnings.push(format!(
                "Placing it all takes {}",
                show_count(self.more_gpus_needed, "more GPU")
            ));
        }
        if self.hit_time_limit {
            warnings.push(
                "The time limit ended the search, so a longer one may find a better plan".into(),
            );
        }
        warnings.extend(self.who_must_move());
        warnings
    }

    /// Who must change requests, and what the waits are if the owners do not.
    fn who_must_move(&self) -> Vec<String> {
        let workloads_moved_by = |mover| self.movers.get(&mover).copied().unwrap_or(0);
        let by_policy = workloads_moved_by(Mover::Policy);
        let by_owners = workloads_moved_by(Mover::Owner);

        let mut sentences = Vec::new();
        if by_policy > 0 {
            let workloads = show_count(by_policy, "workload");
            sentences.push(format!(
                "It counts on `migtune policy --mode apply` to move {workloads}"
            ));
        }
        if by_owners > 0 {
            let workloads = show_count(by_owners, "workload");
            sentences.push(format!(
                "It needs owners to edit the scripts of {workloads}"
            ));
            if let Some(replay) = &self.replay {
                let waits = replay.without_owners();
                sentences.push(format!("{waits}. `--moves policy` counts on no owner"));
            }
        }
        sentences
    }

    /// A sentence that says whether to apply the plan. None for a plan that was not replayed.
    pub(crate) fn verdict(&self) -> Option<&'static str> {
        let replay = self.replay.as_ref()?;
        let verdict = if replay.advice == PlanAdvice::Keep || self.gpus_changed == 0 {
            "Do not change the GPUs' layouts."
        } else if self.today_known {
            "Apply this plan, if you can meet the conditions below."
        } else {
            "Do not apply this plan yet: it assumes your nodes. Give their listing with --nodes."
        };
        Some(verdict)
    }

    /// The plan's size, and how good it is known to be, in one sentence.
    pub(crate) fn headline(&self) -> String {
        let reserve = if self.gpus_reserved > 0 {
            format!(", and {} in reserve", self.gpus_reserved)
        } else {
            String::new()
        };
        format!(
            "The plan uses {} of {}{reserve} ({}), and changes {}.",
            self.gpus_used,
            show_count(self.gpus().count(), "GPU"),
            self.optimality_in_words(),
            self.gpus_changed
        )
    }

    /// How close to the best possible plan this one is known to be.
    fn optimality_in_words(&self) -> String {
        if self.optimal {
            return "proved optimal".into();
        }
        if let Some(gap) = self.gap {
            return format!(
                "not proved optimal: the best plan could be {:.1}% better",
                100.0 * gap
            );
        }
        if self
            .replay
            .as_ref()
            .is_some_and(|replay| !replay.waits_known)
        {
            return "the best found in a replay".into();
        }
        match self.goal {
            Some(PlanGoal::Waits) => "the least waiting that was found".into(),
            Some(PlanGoal::Gpus) => "the fewest found that keep today's waits".into(),
            None => "not proved optimal".into(),
        }
    }
}
