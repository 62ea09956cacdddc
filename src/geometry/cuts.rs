//! The ways to cut a fleet, and a hill climb over them.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    layouts::Layout,
    supply::{Supply, Unit},
};
use crate::{
    decision::room::Counts,
    hardware::{PerProfile, ProfileId},
    model::site::Place,
};

/// The place of the empty layout, which stands for a unit that is not needed and stays as it is.
pub(super) const UNUSED: usize = 0;
/// A cut that leaves less of a GPU usable is not tried.
const LEAST_USABLE: f64 = 0.5;
/// The first moves of a climb recut this part of the fleet at once.
const FIRST_STEP: usize = 8;

/// Units that are alike today, in the order in which they are cut.
#[derive(Clone)]
struct Class {
    units: Vec<usize>,
    gpus_each: usize,
    place: Place,
    today: Option<usize>,
    /// Today's comes first, or the whole GPU where there is none.
    allowed: Vec<usize>,
}

/// For each class, how many of its units have each layout.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Cuts(Vec<BTreeMap<usize, usize>>);

/// The units of one class that have one layout.
#[derive(Clone, Copy)]
pub(super) struct Group {
    class: usize,
    pub layout: usize,
}

pub(super) struct Space<'a> {
    pub supply: Supply<'a>,
    layouts: Vec<Layout>,
    classes: Vec<Class>,
}

impl Cuts {
    pub fn groups(&self) -> Vec<Group> {
        let of_class = |(class, counts): (usize, &BTreeMap<usize, usize>)| {
            counts
                .keys()
                .map(|&layout| Group { class, layout })
                .collect_vec()
        };
        self.0.iter().enumerate().flat_map(of_class).collect()
    }

    /// With up to `units` of a group cut as `to`. None if the group is empty.
    pub fn recut(&self, from: Group, to: usize, units: usize) -> Option<Self> {
        let mut cuts = self.clone();
        let counts = &mut cuts.0[from.class];
        let had = counts.remove(&from.layout)?;
        counts.extend((had > units).then(|| (from.layout, had - units)));
        *counts.entry(to).or_default() += had.min(units);
        Some(cuts)
    }
}

impl<'a> Space<'a> {
    pub fn new(supply: Supply<'a>, wanted: &[ProfileId]) -> Self {
        let mut space = Self {
            supply,
            layouts: vec![Layout::default()],
            classes: Vec::new(),
        };
        let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (at, unit) in supply.units.iter().enumerate() {
            let today = unit
                .today
                .as_ref()
                .map(|today| space.place_of(today))
                .filter(|place| *place != UNUSED);
            alike
                .entry((
                    today,
                    unit.gpus.len(),
                    (unit.max_instances, unit.has_one_profile),
                    unit.place,
                ))
                .or_default()
                .push(at);
        }
        let mut worthwhile = BTreeMap::new();
        for ((today, gpus_each, limits, place), units) in alike {
            let new = worthwhile
                .entry(limits)
                .or_insert_with(|| space.worthwhile(wanted, &supply.units[units[0]]));
            let allowed = today
                .into_iter()
                .chain(new.iter().copied())
                .unique()
                .collect();
            space.classes.push(Class {
                units,
                gpus_each,
                place,
                today,
                allowed,
            });
        }
        space
    }

    /// The whole GPU, and the cuts that leave enough of it usable.
    fn worthwhile(&mut self, wanted: &[ProfileId], unit: &Unit) -> Vec<usize> {
        let gpu = self.supply.gpu;
        let usable = |layout: &Layout| {
            layout
                .0
                .iter()
                .map(|(profile, _)| gpu[*profile].share)
                .sum::<f64>()
        };
        let cuts = self
            .supply
            .cuts(wanted, unit)
            .into_iter()
            .filter(|layout| usable(layout) >= LEAST_USABLE);
        [Layout::whole(gpu)]
            .into_iter()
            .chain(cuts)
            .map(|layout| self.place_of(&layout))
            .collect()
    }

    fn place_of(&mut self, layout: &Layout) -> usize {
        let profiles = layout.profiles();
        self.layouts
            .iter()
            .position(|known| known.profiles() == profiles)
            .unwrap_or_else(|| {
                self.layouts.push(layout.clone());
                self.layouts.len() - 1
            })
    }

    /// `layouts` is by unit, with None for one that is not needed.
    pub fn cuts_of(&mut self, layouts: &[Option<Layout>]) -> Cuts {
        let places = layouts
            .iter()
            .map(|layout| {
                layout
                    .as_ref()
                    .map_or(UNUSED, |layout| self.place_of(layout))
            })
            .collect_vec();
        let counts = |class: &Class| {
            class
                .units
                .iter()
                .map(|unit| places[*unit])
                .counts()
                .into_iter()
                .collect()
        };
        Cuts(self.classes.iter().map(counts).collect())
    }

    /// As [`Self::cuts_of`], but no two units are alike unless they have the same one of `layouts`, so each keeps its own.
    pub fn pinned_to(&mut self, layouts: &[Option<Layout>]) -> Cuts {
        let split = |class: Class| {
            let alike = class
                .units
                .iter()
                .copied()
                .into_group_map_by(|unit| layouts[*unit].as_ref().map(Layout::profiles));
            alike.into_values().sorted().map(move |units| Class {
                units,
                ..class.clone()
            })
        };
        self.classes = std::mem::take(&mut self.classes)
            .into_iter()
            .flat_map(split)
            .collect();
        self.cuts_of(layouts)
    }

    /// Every unit with the layout at `place` if it may have that, and else as it is today.
    pub fn all_cut_as(&self, place: usize) -> Cuts {
        let layout = |class: &Class| {
            if class.allowed.contains(&place) {
                place
            } else {
                class.allowed[0]
            }
        };
        Cuts(
            self.classes
                .iter()
                .map(|class| [(layout(class), class.units.len())].into())
                .collect(),
        )
    }

    pub fn today(&self) -> Cuts {
        Cuts(
            self.classes
                .iter()
                .map(|class| [(class.allowed[0], class.units.len())].into())
                .collect(),
        )
    }

    pub fn places(&self) -> std::ops::Range<usize> {
        0..self.layouts.len()
    }

    /// With up to `units` of each class's unused ones put to use as they are.
    pub fn with_more_in_use(&self, cuts: &Cuts, units: usize) -> Cuts {
        let unused = cuts
            .groups()
            .into_iter()
            .filter(|group| group.layout == UNUSED);
        unused.fold(cuts.clone(), |cuts, group| {
            cuts.recut(group, self.classes[group.class].allowed[0], units)
                .unwrap_or(cuts)
        })
    }

    /// Each class and layout in use, with its number of GPUs.
    fn in_use<'s>(&'s self, cuts: &'s Cuts) -> impl Iterator<Item = (&'s Class, usize, usize)> {
        self.classes
            .iter()
            .zip(&cuts.0)
            .flat_map(|(class, counts)| {
                let used = counts.iter().filter(|(layout, _)| **layout != UNUSED);
                used.map(move |(layout, units)| (class, *layout, units * class.gpus_each))
            })
    }

    pub fn gpus_used(&self, cuts: &Cuts) -> usize {
        self.in_use(cuts).map(|(.., gpus)| gpus).sum()
    }

    pub fn gpus_changed(&self, cuts: &Cuts) -> usize {
        self.in_use(cuts)
            .filter(|(class, layout, _)| class.today != Some(*layout))
            .map(|(.., gpus)| gpus)
            .sum()
    }

    pub fn instances(&self, cuts: &Cuts) -> PerProfile<usize> {
        let mut counts = PerProfile::new(self.supply.gpu, |_| 0);
        for (_, layout, gpus) in self.in_use(cuts) {
            self.layouts[layout]
                .0
                .iter()
                .for_each(|(profile, _)| counts[*profile] += gpus);
        }
        counts
    }

    pub fn add_instances(&self, cuts: &Cuts, counts: &mut Counts) {
        for (class, layout, gpus) in self.in_use(cuts) {
            for &(profile, _) in &self.layouts[layout].0 {
                counts.add(
                    profile,
                    class.place.queue(profile == self.supply.gpu.whole()),
                    gpus,
                );
            }
        }
    }

    /// Each unit's layout. A class's first units change and its last are kept, so that few nodes are drained.
    pub fn by_unit(&self, cuts: &Cuts) -> Vec<Option<&Layout>> {
        let mut layouts = vec![None; self.supply.units.len()];
        for (class, counts) in self.classes.iter().zip(&cuts.0) {
            let in_order = counts
                .iter()
                .sorted_by_key(|(place, _)| (class.today == Some(**place), **place == UNUSED));
            let places = in_order.flat_map(|(place, units)| std::iter::repeat_n(*place, *units));
            for (unit, place) in class
                .units
                .iter()
                .zip(places)
                .filter(|(_, place)| *place != UNUSED)
            {
                layouts[*unit] = Some(&self.layouts[place]);
            }
        }
        layouts
    }

    /// How many units to move at once: many at first, and then half as many each time.
    pub fn steps(&self) -> impl Iterator<Item = usize> + use<> {
        let first = (self.supply.units.len() / FIRST_STEP).max(1);
        std::iter::successors(Some(first), |step| (*step > 1).then_some(step / 2))
    }

    /// Recuts units in use while that lowers the cost. `cost` ends the climb by giving None.
    pub fn climb<C: PartialOrd>(
        &self,
        mut cuts: Cuts,
        mut cost: impl FnMut(&Cuts) -> Option<C>,
    ) -> Cuts {
        let Some(mut least) = cost(&cuts) else {
            return cuts;
        };
        for step in self.steps() {
            let mut improved = true;
            while std::mem::take(&mut improved) {
                for (from, to) in self.moves(&cuts) {
                    let Some(tried) = cuts.recut(from, to, step) else {
                        continue;
                    };
                    let Some(found) = cost(&tried) else {
                        return cuts;
                    };
                    if found < least {
                        (cuts, least, improved) = (tried, found, true);
                    }
                }
            }
        }
        cuts
    }

    fn moves(&self, cuts: &Cuts) -> Vec<(Group, usize)> {
        let in_use = cuts
            .groups()
            .into_iter()
            .filter(|group| group.layout != UNUSED);
        let moves = in_use.flat_map(|from| {
            self.classes[from.class]
                .allowed
                .iter()
                .map(move |to| (from, *to))
        });
        moves.filter(|(from, to)| from.layout != *to).collect()
    }
}
