//! A plan, as the command line and the server give it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Serialize;

use super::{
    Sharing, Site,
    action::{ListedAction, Mover},
    display::{show_count, show_wait},
    site::SiteAge,
};
use crate::{
    hardware::FULL,
    model::{period::NamedPeriod, request::Request},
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
    pub(crate) goal: Option<Goal>,
    /// Whose moves it counts on.
    pub(crate) moves: Moves,
    /// Each workload's Action on today's layouts. `request_changes` has the moves on the proposed ones.
    pub(crate) actions: Vec<ListedAction>,
    /// Whether the time limit ended the search, so that another machine may find another plan.
    pub(crate) hit_time_limit: bool,
    /// The time that the replay covers.
    pub(crate) period: NamedPeriod,
    /// Those that the runs name.
    #[serde(skip)]
    pub(crate) schedulers: BTreeSet<String>,
    pub(crate) queue: Option<QueueFinish>,
    pub(crate) replay: Option<Comparison>,
    /// What may go wrong that the replay does not show.
    pub(crate) cautions: Vec<String>,
    pub(crate) notes: Vec<String>,
    /// Every node, with the layout of each of its GPUs.
    pub nodes: Vec<PlannedNode>,
}

/// Whose moves a plan counts on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Moves {
    /// The policy's, and those for which owners must edit their scripts.
    #[default]
    All,
    Policy,
}

impl Moves {
    pub(crate) fn count_on(self, mover: Mover) -> bool {
        mover == Mover::Policy || self == Self::All
    }
}

/// What a plan from a history makes as small as it can.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Goal {
    /// The waiting, on the fleet as it is.
    Waits,
    /// The GPUs that keep today's waits.
    Gpus,
}

impl Comparison {
    /// What it comes to if no owner edits a script.
    fn without_owners(&self) -> String {
        let (all, few) = (&self.proposal, &self.proposal_with_policy_only);
        let stranded = Some(few.jobs_stranded).filter(|jobs| *jobs > 0);
        let stranded = stranded
            .map(|jobs| format!(", with {} never starting", show_count(jobs, "job")))
            .unwrap_or_default();
        if !self.waits_known && few.jobs_stranded > 0 {
            return format!(
                "If only the policy's jobs move, {} can never start",
                show_count(few.jobs_stranded, "job")
            );
        }
        if !self.waits_known {
            let longer = if few.mean_wait_s > all.mean_wait_s {
                "longer"
            } else {
                "no longer"
            };
            return format!("In the replay, jobs wait {longer} if only the policy's jobs move");
        }
        let [today, all, few] = [&self.today, all, few].map(|result| show_wait(result.mean_wait_s));
        format!(
            "The mean wait is {today} today, {all} if all move, and {few} if only the policy's jobs move{stranded}"
        )
    }

    /// The mean wait and the 95th percentile, in words.
    pub fn waits(&self, result: &ReplayResult) -> [String; 2] {
        [result.mean_wait_s, result.p95_wait_s].map(|wait| {
            if self.waits_known {
                show_wait(wait)
            } else {
                "unknown".into()
            }
        })
    }

    /// Each replay with its name, as tables show them.
    pub fn rows(&self, moves: Moves) -> Vec<(&'static str, &ReplayResult)> {
        let all = (moves == Moves::All).then_some(("proposal, all move", &self.proposal));
        let by_policy = if moves == Moves::All {
            &self.proposal_with_policy_only
        } else {
            &self.proposal
        };
        let rest = [
            ("proposal, only the policy's jobs move", by_policy),
            ("proposal, nothing moves", &self.proposal_with_old_requests),
        ];
        [("today", &self.today)]
            .into_iter()
            .chain(all)
            .chain(rest)
            .collect()
    }
}

/// One step of a rollout, in the order of its fields.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Wave {
    /// Requests for profiles that only these nodes have.
    pub move_first: Vec<Move>,
    /// To drain and cut.
    pub nodes: Vec<String>,
    /// Workloads that no other node can run meanwhile.
    pub paused: Vec<String>,
    /// The profiles that the scheduler must then show on them.
    pub offers: Vec<String>,
    pub then_move: Vec<Move>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Move {
    pub workload: String,
    pub gpu: String,
    pub from: String,
    pub to: String,
}

/// The MIG strategy that Kubernetes needs for a plan.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MigStrategy {
    #[default]
    None,
    Single,
    Mixed,
}

impl MigStrategy {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Single => "single",
            Self::Mixed => "mixed",
        }
    }
}

/// Whether a proposal is better than what is there.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PlanAdvice {
    Apply,
    Keep,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Unplaced {
    pub gpu: String,
    pub workload: Option<String>,
    /// The smallest that would do. Absent if none does.
    pub profile: Option<String>,
    pub count: usize,
}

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
}

#[derive(Debug, Clone, Default, Serialize, utoipa::ToSchema)]
pub(crate) struct QueueFinish {
    pub jobs: usize,
    pub finish_s: f64,
    pub finish_on_whole_gpus_s: f64,
    /// What the jobs must ask for, to finish then.
    pub split: Vec<QueuedJobs>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct QueuedJobs {
    pub workload: String,
    pub gpu: String,
    pub profile: String,
    pub jobs: usize,
}

/// The history's arrivals, replayed on today's layouts and on the proposed ones.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Comparison {
    pub advice: PlanAdvice,
    /// False where no run has a submission time. Each job then arrives when it started, and no real wait is known.
    pub waits_known: bool,
    pub today: ReplayResult,
    pub proposal: ReplayResult,
    /// If no owner edits a script.
    pub proposal_with_policy_only: ReplayResult,
    pub proposal_with_old_requests: ReplayResult,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = Outcome)]
pub(crate) struct ReplayResult {
    pub gpus: usize,
    pub gpu_hours: f64,
    pub cost: Option<f64>,
    pub mean_wait_s: f64,
    pub p95_wait_s: f64,
    pub jobs: usize,
    /// Jobs whose run, waiting apart, is expected to meet their target.
    pub jobs_on_target: usize,
    /// Jobs that never start, because no instance is what they ask for.
    pub jobs_stranded: usize,
}

/// One node of a plan.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct PlannedNode {
    /// As the fleet has it, or `node-1` and so on.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cpus: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) memory_mib: Option<f64>,
    /// Whether only the counts of its instances are known, and not which GPU holds which.
    #[serde(skip)]
    pub(crate) is_inferred: bool,
    /// In the order of their indexes.
    pub gpus: Vec<PlannedGpu>,
}

/// One GPU of a plan.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct PlannedGpu {
    /// Its number on its node.
    pub index: u32,
    /// As the catalog names it.
    pub model: String,
    /// False for a GPU that is used whole.
    pub mig_enabled: bool,
    /// Whether it holds something wanted. With MIG off it has no instances to say so.
    pub(crate) used: bool,
    pub(crate) reserved: bool,
    pub(crate) changed: bool,
    /// Whether the catalog cannot account for its instances, so that it is left as it is.
    #[serde(skip)]
    pub(crate) is_unplannable: bool,
    /// What it is for, with MIG off.
    #[serde(flatten)]
    pub(crate) assignment: Assignment,
    /// In the order of their starts.
    pub instances: Vec<PlannedInstance>,
    /// Today's layout, where it changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) today: Option<Today>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Today {
    pub mig_enabled: bool,
    pub instances: Vec<PlannedInstance>,
}

/// One MIG instance of a plan.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct PlannedInstance {
    /// The profile's name.
    pub profile: String,
    /// Its placement on the GPU, as `nvidia-smi mig -cgi PROFILE:START` takes it.
    pub start: u32,
    #[serde(flatten)]
    pub(crate) assignment: Assignment,
    /// Whether it is there only to fill the GPU.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub spare: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, utoipa::ToSchema)]
pub(crate) struct Assignment {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_size: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clients: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sharing: Option<Sharing>,
}

impl Wave {
    /// No tool but migtune calls a whole GPU `full`.
    pub(crate) fn offers_in_words(&self) -> String {
        self.offers
            .iter()
            .map(|profile| {
                if profile == FULL {
                    "whole GPUs"
                } else {
                    profile
                }
            })
            .join(", ")
    }

    /// A sentence or two for each of its steps.
    pub(crate) fn steps(&self) -> Vec<String> {
        let moves = |moves: &[Move]| {
            let listed = moves
                .iter()
                .map(|step| format!("{} to {}", step.workload, step.to))
                .join(", ");
            (!moves.is_empty()).then(|| format!("Move {listed}."))
        };
        let (nodes, offers) = (self.nodes.join(", "), self.offers_in_words());
        let steps = [
            moves(&self.move_first),
            (!self.nodes.is_empty()).then(|| {
                format!("Drain and cut {nodes}. Check that the scheduler offers {offers} there.")
            }),
            (!self.paused.is_empty())
                .then(|| format!("Meanwhile no node can run {}.", self.paused.join(", "))),
            moves(&self.then_move),
        ];
        steps.into_iter().flatten().collect()
    }
}

impl PlannedNode {
    pub(crate) fn is_changed(&self) -> bool {
        self.gpus.iter().any(|gpu| gpu.changed)
    }

    /// Whether it suits Kubernetes' `single` strategy.
    pub(crate) fn has_one_profile(&self) -> bool {
        self.gpus.iter().all(|gpu| !gpu.profiles().is_empty())
            && self.gpus.iter().flat_map(PlannedGpu::profiles).all_equal()
    }

    /// The plan that brings it back to today's layouts.
    pub(crate) fn reversed(&self) -> Self {
        let mut node = self.clone();
        for gpu in &mut node.gpus {
            if let Some(today) = &mut gpu.today {
                std::mem::swap(&mut today.mig_enabled, &mut gpu.mig_enabled);
                std::mem::swap(&mut today.instances, &mut gpu.instances);
            }
        }
        node
    }
}

impl PlannedGpu {
    pub(crate) fn todays_profiles(&self) -> Vec<&str> {
        self.today.as_ref().map_or_else(
            || self.profiles(),
            |today| profiles(today.mig_enabled, &today.instances),
        )
    }

    /// Its profiles, in the order of their starts. With MIG off, that is `full`.
    pub(crate) fn profiles(&self) -> Vec<&str> {
        profiles(self.mig_enabled, &self.instances)
    }
}

fn profiles(mig_enabled: bool, instances: &[PlannedInstance]) -> Vec<&str> {
    if mig_enabled {
        instances
            .iter()
            .map(|instance| instance.profile.as_str())
            .collect()
    } else {
        vec![FULL]
    }
}

impl Plan {
    pub(crate) fn gpus(&self) -> impl Iterator<Item = &PlannedGpu> {
        self.nodes.iter().flat_map(|node| &node.gpus)
    }

    /// A node's name as commands give it. No Kubernetes node can have a made-up one's.
    pub(crate) fn name_in_commands(&self, node: &PlannedNode) -> String {
        if self.today_known {
            node.name.clone()
        } else {
            format!("PLACEHOLDER_{}", node.name)
        }
    }

    /// The nodes of each wave that cuts any.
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

    /// Whether the scheduler may be the cluster's: the runs name it, or none.
    pub(crate) fn may_be_for(&self, scheduler: &str) -> bool {
        self.schedulers.is_empty() || self.schedulers.contains(scheduler)
    }

    pub(crate) fn says_keep(&self) -> bool {
        self.replay
            .as_ref()
            .is_some_and(|replay| replay.advice == PlanAdvice::Keep)
    }

    /// What speaks against applying it as it is.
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
        for Unplaced {
            gpu,
            workload,
            profile,
            count,
        } in &self.unplaced
        {
            let whose = workload
                .as_ref()
                .map(|name| format!(" for {name:?}"))
                .unwrap_or_default();
            warnings.push(match profile {
                Some(profile) => format!("Unplaced: {count} x {profile} on {gpu}{whose}"),
                None => format!("Unplaced: no measured setting on {gpu} meets the target{whose}"),
            });
        }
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
        let by = |mover| self.movers.get(&mover).copied().unwrap_or(0);
        let (policy, owners) = (by(Mover::Policy), by(Mover::Owner));
        let by_policy = format!(
            "It counts on `migtune policy --mode apply` to move {}",
            show_count(policy, "workload")
        );
        let by_owners = format!(
            "It needs owners to edit the scripts of {}",
            show_count(owners, "workload")
        );
        let waits = self.replay.as_ref().filter(|_| owners > 0).map(|replay| {
            format!(
                "{}. `--moves policy` counts on no owner",
                replay.without_owners()
            )
        });
        [
            (policy > 0).then_some(by_policy),
            (owners > 0).then_some(by_owners),
            waits,
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// Whether to apply it, for one that was replayed.
    pub(crate) fn verdict(&self) -> Option<&'static str> {
        self.replay.as_ref()?;
        Some(
            match (self.says_keep() || self.gpus_changed == 0, self.today_known) {
                (true, _) => "Do not change the GPUs' layouts.",
                (false, true) => "Apply this plan, if you can meet the conditions below.",
                (false, false) => {
                    "Do not apply this plan yet: it assumes your nodes. Give their listing with --nodes."
                }
            },
        )
    }

    /// Its size, and how sure it is, in one sentence.
    pub(crate) fn headline(&self) -> String {
        let proof = match self.gap {
            _ if self.optimal => "proved optimal".into(),
            Some(gap) => format!(
                "not proved optimal: the best plan could be {:.1}% better",
                100.0 * gap
            ),
            None if self
                .replay
                .as_ref()
                .is_some_and(|replay| !replay.waits_known) =>
            {
                "the best found in a replay".into()
            }
            None if self.goal == Some(Goal::Waits) => "the least waiting that was found".into(),
            None if self.goal == Some(Goal::Gpus) => {
                "the fewest found that keep today's waits".into()
            }
            None => "not proved optimal".into(),
        };
        let reserve = if self.gpus_reserved > 0 {
            format!(", and {} in reserve", self.gpus_reserved)
        } else {
            String::new()
        };
        format!(
            "The plan uses {} of {}{reserve} ({proof}), and changes {}.",
            self.gpus_used,
            show_count(self.gpus().count(), "GPU"),
            self.gpus_changed
        )
    }
}
