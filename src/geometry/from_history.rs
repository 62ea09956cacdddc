//! Plans one GPU model from its history: seeds the search with the exact solver, and writes the result into the plan.

use itertools::Itertools;

use super::{
    GPUS_PER_NODE, MAX_COUNT, Need, Purpose, Rules,
    choice::{Choice, Chooser},
    cuts::{Cuts, Space},
    history::{
        Past,
        search::{Fixed, Proposal, Search},
    },
    layouts::Layout,
    nodes, packing,
    planner::{Planner, least_instances},
    solver::Budget,
    supply::Supply,
    units,
};
use crate::{
    decision::room::{Counts, Replay, ReplayedJobs},
    error::{Error, Result},
    hardware::{Gpu, PerProfile, Profile, ProfileId},
    model::{
        display::show_count,
        plan::{Comparison, Goal, PlanAdvice, ReplayResult, Unplaced},
        site::{self, Node},
    },
};

/// The first guess at a layout, and a fleet that is made up, have room for this part of the busy time.
const PART_OF_BUSY_TIME: f64 = 0.95;
/// Each seed may take this part of the work that is left.
const SEEDING: usize = 8;
/// A seed is only a start, so its solver stops after so many relaxations.
const SEED_RELAXATIONS: usize = 200;
/// Placing the fixed instances may take this part of the work.
const PLACING: usize = 3;

/// The replays of all GPU models.
#[derive(Default)]
pub(super) struct Replays {
    today: Replay,
    proposal: Replay,
    with_policy_only: Replay,
    with_old_requests: Replay,
    is_worthwhile: bool,
    waits_known: bool,
}

impl Replays {
    /// None if no job was replayed. `has_changes` may come from a model that has none.
    pub fn comparison(&self, gpus_used: usize, has_changes: bool) -> Option<Comparison> {
        Some(Comparison {
            advice: if self.is_worthwhile || has_changes {
                PlanAdvice::Apply
            } else {
                PlanAdvice::Keep
            },
            waits_known: self.waits_known,
            today: Some(self.today.result()).filter(|today| today.jobs > 0)?,
            proposal: ReplayResult {
                gpus: gpus_used,
                ..self.proposal.result()
            },
            proposal_with_policy_only: self.with_policy_only.result(),
            proposal_with_old_requests: self.with_old_requests.result(),
        })
    }
}

/// One instance that takes a whole GPU is not.
fn is_worth_cutting(profile: &Profile) -> bool {
    profile.share < 1.0 && profile.can_be_placed()
}

/// The profiles that a layout may have.
fn wanted(gpu: &Gpu, history: &ReplayedJobs, fixed: &PerProfile<usize>) -> Vec<ProfileId> {
    let asked = history
        .workloads
        .iter()
        .flat_map(|needs| needs.acceptable.iter());
    let slices = asked.filter(|profile| is_worth_cutting(&gpu[*profile]));
    slices
        .chain(gpu.ids().filter(|profile| fixed[*profile] > 0))
        .sorted()
        .dedup()
        .collect()
}

/// What the exact solver is asked for: the fixed instances, and enough for the jobs that ran at once.
fn needs_at(gpu: &Gpu, history: &ReplayedJobs, fixed: &PerProfile<usize>, part: f64) -> Vec<Need> {
    let of = |(profile, count): (ProfileId, &usize)| Need::Instances {
        count: *count,
        profiles: vec![profile],
        purpose: Purpose::default(),
    };
    let fixed = fixed.iter().filter(|(_, count)| **count > 0).map(of);

    let coming =
        history
            .concurrent_needs(gpu, part)
            .into_iter()
            .map(|need| match need.profiles()[0] {
                profile if is_worth_cutting(&gpu[profile]) => need,
                _ => of((gpu.whole(), &need.least_instances())),
            });
    fixed.chain(coming).collect()
}

fn refuse_too_many(gpu: &Gpu, history: &ReplayedJobs) -> Result<()> {
    let at_once = least_instances(&history.concurrent_needs(gpu, 1.0));
    if at_once > MAX_COUNT {
        let model = &gpu.name;
        return Err(Error::Input(format!(
            "the runs on {model} held {at_once} devices at once; the limit is {MAX_COUNT}"
        )));
    }
    Ok(())
}

fn seeds(space: &mut Space, past: &Past, fixed: &PerProfile<usize>, budget: Budget) -> Vec<Cuts> {
    let seed = |part: f64| {
        let budget = Budget {
            deadline: budget.deadline.first_of(SEEDING),
            relaxations: SEED_RELAXATIONS,
            ..budget
        };
        let packing = packing::pack(
            space.supply,
            &needs_at(space.supply.gpu, &past.history, fixed, part),
            budget,
        );
        space.cuts_of(&packing.layouts)
    };
    [PART_OF_BUSY_TIME, 1.0]
        .into_iter()
        .dedup()
        .map(seed)
        .dedup()
        .collect()
}

/// Each unit's layout in the operator's own proposal, or else today's.
fn proposed(supply: Supply, fleet: &[Node], proposal: &[Node]) -> Vec<Option<Layout>> {
    let by_name = proposal.iter().into_group_map_by(|node| &node.name);
    let of = |(node, position): (usize, usize)| {
        let (listed, index) = (
            by_name.get(&fleet[node].name)?.first()?,
            fleet[node].gpus[position].index,
        );
        units::today(
            supply.gpu,
            listed.gpus.iter().find(|card| card.index == index)?,
        )
    };
    supply
        .units
        .iter()
        .map(|unit| of(unit.gpus[0]).or(unit.today.clone()))
        .collect()
}

/// The `fixed` instances, and as many more as the replay held at once.
fn purposes(
    space: &Space,
    chosen: &Proposal,
    goal: Goal,
    fixed: PerProfile<Vec<Purpose>>,
) -> PerProfile<Vec<Purpose>> {
    let (whole, mut purposes) = (space.supply.gpu.whole(), fixed);
    let instances = space.instances(&chosen.cuts);
    for (profile, peak) in chosen.peaks.iter() {
        // Part of the peak may have been on nodes that the plan leaves alone.
        let (fixed, is_all) = (
            purposes[profile].len(),
            profile == whole && goal == Goal::Gpus,
        );
        let in_use = if is_all {
            instances[profile]
        } else {
            instances[profile].min(fixed + peak)
        };
        purposes[profile].resize(in_use.max(fixed), Purpose::default());
    }
    purposes
}

impl Planner<'_> {
    pub(super) fn add_history(
        &mut self,
        supply: Supply,
        mut past: Past,
        budget: Budget,
    ) -> Result<()> {
        let gpu = supply.gpu;
        past.fixed = self.with_reserve(gpu, std::mem::take(&mut past.fixed))?;
        past.goal = if self.rules.proposal.is_some() {
            Some(Goal::Waits)
        } else {
            past.goal
        };
        self.plan.gap = None;
        self.replays.waits_known |= past.history.has_submissions;
        if self.fleet.is_some() {
            self.leave_out_too_wide(supply, &mut past.history);
        }
        refuse_too_many(gpu, &past.history)?;
        if self.fleet.is_some() {
            self.search(supply, 0, &past, budget);
            return Ok(());
        }

        let count =
            past.history.whole_gpus_at_once(gpu, PART_OF_BUSY_TIME) + least_instances(&past.fixed);
        let count = if self.rules.single {
            count.next_multiple_of(GPUS_PER_NODE)
        } else {
            count
        };
        let assumed = site::uniform(&gpu.name, count, GPUS_PER_NODE);
        let (first, units) = (
            self.add_nodes(&assumed),
            units::units(gpu, &assumed, self.rules),
        );
        past.goal = past.goal.or(Some(Goal::Gpus));
        self.search(
            Supply {
                units: &units,
                ..supply
            },
            first,
            &past,
            budget,
        );
        self.drop_unneeded_gpus(first);
        Ok(())
    }

    fn leave_out_too_wide(&mut self, supply: Supply, history: &mut ReplayedJobs) {
        if let too_wide @ 1.. = history.leave_out_wider_than(supply.gpus()) {
            let (jobs, model) = (show_count(too_wide, "job"), &supply.gpu.name);
            let caution = format!(
                "The replay leaves out {jobs} that took more {model} GPUs than the fleet has"
            );
            self.plan.cautions.push(caution);
        }
    }

    /// Of the made-up nodes from `first` on.
    fn drop_unneeded_gpus(&mut self, first: usize) {
        for mut node in self.plan.nodes.split_off(first) {
            node.gpus
                .retain(|gpu| gpu.used || gpu.reserved || gpu.changed);
            node.gpus
                .iter_mut()
                .zip(0..)
                .for_each(|(gpu, index)| gpu.index = index);
            node.name = format!("node-{}", self.plan.nodes.len() + 1);
            self.plan
                .nodes
                .extend((!node.gpus.is_empty()).then_some(node));
        }
    }

    /// The units' nodes begin at `first` in the plan.
    fn search(&mut self, supply: Supply, first: usize, past: &Past, budget: Budget) {
        let (gpu, history) = (supply.gpu, &past.history);
        let packed = packing::pack(
            supply,
            &past.fixed,
            Budget {
                deadline: budget.deadline.first_of(PLACING),
                ..budget
            },
        );
        self.note_unplaced(gpu, &past.fixed, &packed);
        let fixed = Fixed {
            all: packed.purposes.map(|_, purposes| purposes.len()),
            in_use: packed
                .purposes
                .map(|_, purposes| purposes.iter().filter(|purpose| !purpose.reserved).count()),
            beside: Counts::of(
                gpu,
                self.rules
                    .left_alone
                    .iter()
                    .filter(|offer| offer.gpu.as_deref() == Some(&gpu.name)),
            ),
        };
        let mut space = Space::new(supply, &wanted(gpu, history, &fixed.all));
        let given = self.rules.proposal.zip(self.fleet);
        let given =
            given.map(|(proposal, fleet)| space.pinned_to(&proposed(supply, fleet, proposal)));
        let seeds = if given.is_none() {
            seeds(&mut space, past, &fixed.all, budget)
        } else {
            Vec::new()
        };

        let mut search = Search::new(past, &space, &fixed, budget.deadline);
        let chooser = Chooser {
            space: &space,
            past,
            rules: self.rules,
            nodes: &self.plan.nodes,
            first,
        };
        let choice = chooser.choose(&mut search, given, seeds);
        let today = self.without_new_rules(supply, past, &fixed, budget);
        self.note_replays(
            gpu,
            today.as_ref().unwrap_or(&search.today.replay),
            &search,
            &choice,
        );
        let purposes = purposes(&space, &choice.proposal, search.goal, packed.purposes);
        let left = nodes::apply(
            &mut self.plan.nodes[first..],
            gpu,
            supply.units,
            &choice.layouts,
            purposes,
        );
        if self.note_stranded(gpu, &choice.proposal.replay, &left) {
            self.note_missing_gpus(
                supply,
                &needs_at(gpu, history, &fixed.all, PART_OF_BUSY_TIME),
                usize::MAX,
                budget,
            );
        }
    }

    /// The search starts from today's fleet with the reserve taken out, and under `single`. This replays it as it is.
    fn without_new_rules(
        &self,
        supply: Supply,
        past: &Past,
        fixed: &Fixed,
        budget: Budget,
    ) -> Option<Replay> {
        let fleet = self
            .fleet
            .filter(|_| self.rules.single || self.rules.reserve > 0)?;
        let as_they_are = fleet.iter().map(|node| Node {
            has_one_profile: false,
            ..node.clone()
        });
        let units = units::units(
            supply.gpu,
            &as_they_are.collect_vec(),
            &Rules {
                single: false,
                ..self.rules.clone()
            },
        );
        let space = Space::new(
            Supply {
                units: &units,
                ..supply
            },
            &[],
        );
        let fixed = Fixed {
            all: fixed.in_use.clone(),
            in_use: fixed.in_use.clone(),
            beside: fixed.beside.clone(),
        };
        Some(
            Search::new(past, &space, &fixed, budget.deadline)
                .today
                .replay,
        )
    }

    fn note_replays(&mut self, gpu: &Gpu, today: &Replay, search: &Search, choice: &Choice) {
        let (price, chosen) = (self.rules.prices.of(&gpu.name), &choice.proposal);
        self.replays.today.add(today, price);
        self.replays.proposal.add(&chosen.replay, price);
        self.replays.with_policy_only.add(
            &search.replayed(&chosen.cuts, &choice.asks_without_owners).0,
            price,
        );
        self.replays
            .with_old_requests
            .add(&search.replayed(&chosen.cuts, &search.today.asks).0, price);
        self.replays.is_worthwhile |= choice.is_worthwhile;
        self.plan.goal = self.plan.goal.min(Some(search.goal)).or(Some(search.goal));
    }

    /// Returns whether anything is.
    fn note_stranded(
        &mut self,
        gpu: &Gpu,
        replay: &Replay,
        left: &PerProfile<Vec<Purpose>>,
    ) -> bool {
        let fixed = left.iter().flat_map(|(id, left)| {
            left.iter()
                .map(move |purpose| ((id, purpose.workload.clone()), 1))
        });
        let jobs = replay
            .stranded
            .iter()
            .map(|(profile, devices)| ((*profile, None), *devices));
        let counts = fixed.chain(jobs).into_grouping_map().sum();
        let is_any = !counts.is_empty();
        self.plan.unplaced.extend(counts.into_iter().sorted().map(
            |((profile, workload), count)| Unplaced {
                gpu: gpu.name.to_string(),
                workload,
                profile: Some(gpu[profile].name.to_string()),
                count,
            },
        ));
        is_any
    }
}
