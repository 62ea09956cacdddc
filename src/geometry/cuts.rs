//! The ways to cut a fleet, and a hill climb over them. It does not know what makes one way better than another:
//! the caller gives the cost.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    iter::{repeat_n, successors},
};

use itertools::Itertools;

use super::{
    layouts::Layout,
    supply::{CutUnit, GpuSupply},
};
use crate::{
    decision::room::InstanceCounts,
    hardware::{PerProfile, ProfileId},
    model::site::Place,
};

/// A layout that leaves less of a GPU usable is not tried.
const LEAST_USABLE: f64 = 0.5;
/// The first moves of a climb recut one in so many of the fleet's units at once.
const FIRST_STEP_ONE_IN: usize = 8;
/// Each class that is cut part of the way takes four replays.
const MOST_CLASSES_PART_WAY: usize = 4;

/// An index into the layouts of a [`LayoutSpace`].
pub(super) type LayoutId = usize;

/// The id of the empty layout. A unit that is not needed gets this id, and stays as it is.
pub(super) const UNUSED: LayoutId = 0;

/// A class: units that are alike today, so that it only matters how many of them get each layout. A unit is a set of
/// GPUs that must be cut alike, and is usually one GPU.
#[derive(Clone)]
struct UnitClass {
    /// Indices into the supply's units, in the order in which they are cut.
    units: Vec<usize>,
    gpus_each: usize,
    place: Place,
    /// None if the units have no layout today that they may keep.
    today: Option<LayoutId>,
    /// The layouts that the units may have. Today's comes first, or the whole GPU where there is none.
    allowed: Vec<LayoutId>,
}

impl UnitClass {
    /// Returns the layout that these units have today, or the whole GPU if they have none that they may keep.
    fn default_layout(&self) -> LayoutId {
        self.allowed[0]
    }
}

/// One way to cut a whole fleet.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct FleetCuts {
    /// For each class of units, how many of them have each layout. No count is 0.
    by_class: Vec<BTreeMap<LayoutId, usize>>,
}

/// The units of one class that have one layout.
#[derive(Clone, Copy)]
pub(super) struct CutGroup {
    class: usize,
    layout: LayoutId,
}

impl FleetCuts {
    /// Lists each pair of a class (interchangeable GPUs or nodes) and a layout that some of that class have. Those that
    /// are not needed are left out.
    pub fn groups_in_use(&self) -> Vec<CutGroup> {
        let mut groups = Vec::new();
        for (class, counts) in self.by_class.iter().enumerate() {
            for &layout in counts.keys().filter(|layout| **layout != UNUSED) {
                groups.push(CutGroup { class, layout });
            }
        }
        groups
    }

    /// Returns a copy in which `units` of the units (GPUs or nodes) in the group `from` have the layout `to`, or all of
    /// them if the group has fewer. Returns None if the group is empty.
    pub fn recut(&self, from: CutGroup, to: LayoutId, units: usize) -> Option<Self> {
        let in_group = *self.by_class[from.class].get(&from.layout)?;
        let mut cuts = self.clone();
        let counts = &mut cuts.by_class[from.class];
        if in_group > units {
            counts.insert(from.layout, in_group - units);
        } else {
            counts.remove(&from.layout);
        }
        *counts.entry(to).or_default() += in_group.min(units);
        Some(cuts)
    }
}

/// The GPUs of one class that are in use with one layout.
struct GpusInUse<'a> {
    class: &'a UnitClass,
    layout: LayoutId,
    gpus: usize,
}

/// Every way in which a supply may be cut. It gives a [`FleetCuts`] its meaning.
pub(super) struct LayoutSpace<'a> {
    pub supply: GpuSupply<'a>,
    /// One layout for each list of profiles that has been met.
    layouts: Vec<Layout>,
    classes: Vec<UnitClass>,
}

impl<'a> LayoutSpace<'a> {
    /// Sorts the supply's units (GPUs that must be cut alike) into classes of interchangeable ones: those with the same
    /// layout today, number of GPUs and limits on instances, and which the same jobs can reach. Each class may keep
    /// today's layout if it has one, be left whole, or take a layout that offers `wanted` profiles and wastes little.
    pub fn new(supply: GpuSupply<'a>, wanted: &[ProfileId]) -> Self {
        let mut space = Self {
            supply,
            layouts: vec![Layout::default()],
            classes: Vec::new(),
        };
        let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, unit) in supply.units.iter().enumerate() {
            let limits = (unit.max_instances, unit.has_one_profile);
            let key = (
                space.id_of(unit.today.as_ref()),
                unit.gpus.len(),
                limits,
                unit.place,
            );
            alike.entry(key).or_default().push(index);
        }
        // Listing layouts is slow, and they depend only on a unit's limits.
        let mut layouts_by_limits = BTreeMap::new();
        for ((today, gpus_each, limits, place), units) in alike {
            let worth_trying = layouts_by_limits
                .entry(limits)
                .or_insert_with(|| space.layouts_worth_trying(&supply.units[units[0]], wanted));
            // A GPU with MIG on and no instance has the empty layout, which is nothing to keep.
            let today = if today == UNUSED { None } else { Some(today) };
            let allowed = today
                .iter()
                .chain(&*worth_trying)
                .copied()
                .unique()
                .collect();
            space.classes.push(UnitClass {
                units,
                gpus_each,
                place,
                today,
                allowed,
            });
        }
        space
    }

    /// Returns the id of the whole GPU's layout, and then those of the layouts that offer `wanted` profiles on `unit`
    /// and leave at least [`LEAST_USABLE`] of a GPU usable. A layout that is new gets an id here.
    fn layouts_worth_trying(&mut self, unit: &CutUnit, wanted: &[ProfileId]) -> Vec<LayoutId> {
        let gpu = self.supply.gpu;
        let mut ids = vec![self.id_of(Some(&Layout::whole(gpu)))];
        for layout in self.supply.layouts_for(unit, wanted) {
            if layout.usable_share(gpu) >= LEAST_USABLE {
                ids.push(self.id_of(Some(&layout)));
            }
        }
        ids
    }

    /// Returns the id of the known layout that has the same profiles as `layout`, and adds `layout` if there is none.
    /// Returns [`UNUSED`] if `layout` is None.
    fn id_of(&mut self, layout: Option<&Layout>) -> LayoutId {
        let Some(layout) = layout else {
            return UNUSED;
        };
        let profiles = layout.profiles();
        if let Some(id) = self
            .layouts
            .iter()
            .position(|known| known.profiles() == profiles)
        {
            return id;
        }
        self.layouts.push(layout.clone());
        self.layouts.len() - 1
    }

    pub fn layout_ids(&self) -> std::ops::Range<LayoutId> {
        0..self.layouts.len()
    }

    /// Counts how many units (GPUs or nodes) have each layout, within each class of interchangeable units. `layouts`
    /// must have one entry for each of the supply's units, with None for one that is not needed.
    pub fn cuts_of(&mut self, layouts: &[Option<Layout>]) -> FleetCuts {
        let ids = layouts
            .iter()
            .map(|layout| self.id_of(layout.as_ref()))
            .collect_vec();
        let count_layouts = |class: &UnitClass| {
            let mut counts = BTreeMap::new();
            for &unit in &class.units {
                *counts.entry(ids[unit]).or_default() += 1;
            }
            counts
        };
        FleetCuts {
            by_class: self.classes.iter().map(count_layouts).collect(),
        }
    }

    /// Splits each class of interchangeable units (GPUs or nodes) so that units stay together only if `layouts` gives
    /// them the same profiles, and returns `layouts` as counts over the new classes. Those counts then tell exactly
    /// which unit has which profiles, and any [`FleetCuts`] made earlier is no longer valid.
    ///
    /// `layouts` must have one entry for each unit. Units with None are not needed, and are split off together.
    pub fn split_classes_to_match(&mut self, layouts: &[Option<Layout>]) -> FleetCuts {
        let profiles_of = |unit: &usize| layouts[*unit].as_ref().map(Layout::profiles);
        for class in std::mem::take(&mut self.classes) {
            let alike = class.units.iter().copied().into_group_map_by(profiles_of);
            for units in alike.into_values().sorted() {
                self.classes.push(UnitClass {
                    units,
                    ..class.clone()
                });
            }
        }
        self.cuts_of(layouts)
    }

    /// Returns the way to cut the fleet in which each class of interchangeable GPUs has only the layout that
    /// `layout_of` gives it.
    fn one_layout_per_class(&self, layout_of: impl Fn(&UnitClass) -> LayoutId) -> FleetCuts {
        let all_units = |class: &UnitClass| BTreeMap::from([(layout_of(class), class.units.len())]);
        FleetCuts {
            by_class: self.classes.iter().map(all_units).collect(),
        }
    }

    /// Returns the way to cut the fleet in which every GPU is in use with today's layout, or whole if it has no layout
    /// that it may keep.
    pub fn today(&self) -> FleetCuts {
        self.one_layout_per_class(UnitClass::default_layout)
    }

    /// Returns the way to cut the fleet in which every GPU that may have `layout` has it. Any other GPU keeps today's
    /// layout, or is whole if it has none that it may keep.
    pub fn all_cut_as(&self, layout: LayoutId) -> FleetCuts {
        self.one_layout_per_class(|class| {
            if class.allowed.contains(&layout) {
                layout
            } else {
                class.default_layout()
            }
        })
    }

    /// Returns ways to cut the fleet that lie between today's and `goal`. Each gives a quarter, a half, three quarters or
    /// all of one large class of interchangeable units the new layout that `goal` has most of.
    pub fn part_way_to(&self, goal: &FleetCuts) -> Vec<FleetCuts> {
        let in_use = self.gpus_in_use_by_layout(goal);
        let changed = in_use.filter(|used| used.class.today != Some(used.layout));
        let Some(commonest) = changed.max_by_key(|used| used.gpus) else {
            return Vec::new();
        };
        let classes = self.classes.iter().enumerate();
        let largest = classes
            .filter(|(_, class)| class.allowed.contains(&commonest.layout))
            .sorted_by_key(|(_, class)| Reverse(class.units.len()))
            .take(MOST_CLASSES_PART_WAY);
        let today = self.today();
        let mut ways = Vec::new();
        for (index, class) in largest {
            let from = CutGroup {
                class: index,
                layout: class.default_layout(),
            };
            for quarters in 1..=4 {
                let units = (class.units.len() * quarters).div_ceil(4);
                ways.extend(today.recut(from, commonest.layout, units));
            }
        }
        ways.dedup();
        ways
    }

    /// Returns a copy of `cuts` that uses more of the fleet. In each class of interchangeable units (GPUs or nodes), up
    /// to `units` unused ones are put to use, with today's layout, or whole if they have none that they may keep.
    pub fn with_more_units_in_use(&self, cuts: &FleetCuts, units: usize) -> FleetCuts {
        let mut cuts = cuts.clone();
        for (index, class) in self.classes.iter().enumerate() {
            let unused = CutGroup {
                class: index,
                layout: UNUSED,
            };
            if let Some(with_more) = cuts.recut(unused, class.default_layout(), units) {
                cuts = with_more;
            }
        }
        cuts
    }

    /// Returns a copy of `cuts` that uses every GPU. Each that was unused gets today's layout, or is whole if it has
    /// none that it may keep.
    pub fn with_all_units_in_use(&self, cuts: &FleetCuts) -> FleetCuts {
        self.with_more_units_in_use(cuts, usize::MAX)
    }

    /// Yields how many GPUs have each layout, for each class of interchangeable GPUs. GPUs that are not needed are left
    /// out.
    fn gpus_in_use_by_layout<'s>(
        &'s self,
        cuts: &'s FleetCuts,
    ) -> impl Iterator<Item = GpusInUse<'s>> {
        let classes = self.classes.iter().zip(&cuts.by_class);
        classes.flat_map(|(class, counts)| {
            let used = counts.iter().filter(|(layout, _)| **layout != UNUSED);
            used.map(move |(&layout, units)| GpusInUse {
                class,
                layout,
                gpus: units * class.gpus_each,
            })
        })
    }

    pub fn gpus_used(&self, cuts: &FleetCuts) -> usize {
        self.gpus_in_use_by_layout(cuts).map(|used| used.gpus).sum()
    }

    /// Counts the GPUs in use whose layout is not today's. One that has no layout to keep always counts as changed.
    pub fn gpus_changed(&self, cuts: &FleetCuts) -> usize {
        self.gpus_in_use_by_layout(cuts)
            .filter(|used| used.class.today != Some(used.layout))
            .map(|used| used.gpus)
            .sum()
    }

    /// Counts the instances of each profile on the GPUs in use.
    pub fn instances(&self, cuts: &FleetCuts) -> PerProfile<usize> {
        let mut counts = PerProfile::new(self.supply.gpu, |_| 0);
        for used in self.gpus_in_use_by_layout(cuts) {
            for profile in self.layouts[used.layout].each_profile() {
                counts[profile] += used.gpus;
            }
        }
        counts
    }

    /// Adds the instances of the GPUs in use to `counts`, each in the queue that it serves.
    pub fn add_instances(&self, cuts: &FleetCuts, counts: &mut InstanceCounts) {
        let whole = self.supply.gpu.whole();
        for used in self.gpus_in_use_by_layout(cuts) {
            for profile in self.layouts[used.layout].each_profile() {
                let queue = used.class.place.queue_of_device(profile == whole);
                counts.add(profile, queue, used.gpus);
            }
        }
    }

    /// Returns a layout for each of the supply's units (GPUs or nodes), with None for one that is not needed. `cuts`
    /// only says how many interchangeable units have each layout. So the first of them get the new layouts, the next
    /// are left unused, and the last keep today's, which drains few nodes.
    pub fn layout_by_unit(&self, cuts: &FleetCuts) -> Vec<Option<&Layout>> {
        let mut layouts = vec![None; self.supply.units.len()];
        for (class, counts) in self.classes.iter().zip(&cuts.by_class) {
            let changed_then_unused_then_kept = counts.iter().sorted_by_key(|&(&id, _)| {
                let is_kept = class.today == Some(id);
                (is_kept, id == UNUSED)
            });
            let ids = changed_then_unused_then_kept.flat_map(|(&id, &units)| repeat_n(id, units));
            for (&unit, id) in class.units.iter().zip(ids) {
                if id != UNUSED {
                    layouts[unit] = Some(&self.layouts[id]);
                }
            }
        }
        layouts
    }

    /// Yields how many units (GPUs or nodes) a search should change in one move: a fraction of the fleet at first, and
    /// then half as many each time, down to 1.
    pub fn step_sizes(&self) -> impl Iterator<Item = usize> + use<> {
        let first = (self.supply.units.len() / FIRST_STEP_ONE_IN).max(1);
        successors(Some(first), |step| Some(step / 2)).take_while(|step| *step > 0)
    }

    /// Hill-climbs from `start`, and returns the cheapest way to cut the fleet that it finds. Each move gives another
    /// layout to some GPUs in use, many at first and fewer later, and is kept if it lowers the cost. If `cost_of`
    /// returns None, the climb ends at once with the best so far.
    pub fn climb<C: PartialOrd>(
        &self,
        start: FleetCuts,
        mut cost_of: impl FnMut(&FleetCuts) -> Option<C>,
    ) -> FleetCuts {
        let mut best = start;
        let Some(mut least_cost) = cost_of(&best) else {
            return best;
        };
        for units in self.step_sizes() {
            let mut has_improved = true;
            while has_improved {
                has_improved = false;
                for (from, to) in self.possible_moves(&best) {
                    let Some(candidate) = best.recut(from, to, units) else {
                        // An earlier move of this round has emptied the group.
                        continue;
                    };
                    let Some(cost) = cost_of(&candidate) else {
                        return best;
                    };
                    if cost < least_cost {
                        best = candidate;
                        least_cost = cost;
                        has_improved = true;
                    }
                }
            }
        }
        best
    }

    /// Lists the moves that a climb can try: each group of interchangeable GPUs that `cuts` uses, paired with each
    /// other layout that those GPUs may have.
    fn possible_moves(&self, cuts: &FleetCuts) -> Vec<(CutGroup, LayoutId)> {
        let mut moves = Vec::new();
        for from in cuts.groups_in_use() {
            for &to in &self.classes[from.class].allowed {
                if to != from.layout {
                    moves.push((from, to));
                }
            }
        }
        moves
    }
}
