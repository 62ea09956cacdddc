//! The legal ways to cut one GPU, derived from its profiles' placements. It knows nothing of nodes or of workloads.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::hardware::{Gpu, ProfileId};

/// An instance at one of its profile's placements.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PlacedInstance {
    pub profile: ProfileId,
    /// The first slot that it takes.
    pub start: u32,
}

impl PlacedInstance {
    /// Returns a mask with one bit set for each slot of the GPU that the instance takes.
    fn slot_mask(self, gpu: &Gpu) -> u32 {
        ((1 << gpu[self.profile].slots) - 1) << self.start
    }

    /// Whether two instances can be on one GPU: their slots do not overlap, and at most one takes the media engines.
    fn can_share_a_gpu_with(self, other: Self, gpu: &Gpu) -> bool {
        let overlap = self.slot_mask(gpu) & other.slot_mask(gpu) != 0;
        // No source shows that two profiles which take the media engines can be on one GPU.
        let takes_media = |instance: Self| gpu[instance.profile].name.contains("+me");
        !(overlap || (takes_media(self) && takes_media(other)))
    }
}

/// How one GPU is cut. MIG off is one instance of the whole GPU's profile.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Layout {
    /// In order of start.
    pub instances: Vec<PlacedInstance>,
}

impl Layout {
    pub fn whole(gpu: &Gpu) -> Self {
        let profile = gpu.whole();
        Self {
            instances: vec![PlacedInstance { profile, start: 0 }],
        }
    }

    /// The profile of each instance, in order of start.
    pub fn each_profile(&self) -> impl Iterator<Item = ProfileId> {
        self.instances.iter().map(|instance| instance.profile)
    }

    /// Returns the profile of each instance, smallest first. Layouts with equal lists are the same to a scheduler.
    pub fn profiles(&self) -> Vec<ProfileId> {
        self.each_profile().sorted().collect()
    }

    pub fn is_whole(&self, gpu: &Gpu) -> bool {
        self.each_profile().any(|profile| gpu[profile].is_full())
    }

    pub fn count(&self, profile: ProfileId) -> usize {
        self.each_profile()
            .filter(|placed| *placed == profile)
            .count()
    }

    pub fn has_one_profile(&self) -> bool {
        self.each_profile().all_equal()
    }

    /// Whether all instances have equally many compute slices. Only then can an A100's counters be trusted.
    pub fn is_uniform(&self, gpu: &Gpu) -> bool {
        self.each_profile()
            .map(|profile| gpu[profile].compute_slices)
            .all_equal()
    }

    /// Returns the fraction of the GPU that the instances make usable.
    pub fn usable_share(&self, gpu: &Gpu) -> f64 {
        self.each_profile().map(|profile| gpu[profile].share).sum()
    }

    /// Whether `instance` can be added: its profile is below its maximum count, and it conflicts with no instance of
    /// the layout. `instance` must be at one of its profile's placements.
    fn has_room_for(&self, gpu: &Gpu, instance: PlacedInstance) -> bool {
        self.count(instance.profile) < gpu[instance.profile].max as usize
            && self
                .instances
                .iter()
                .all(|other| instance.can_share_a_gpu_with(*other, gpu))
    }

    /// Returns a copy of the layout with `instance` added, without checking that it fits.
    fn with(&self, instance: PlacedInstance) -> Self {
        let instances = self.instances.iter().copied().chain([instance]);
        Self {
            instances: instances.sorted_by_key(|instance| instance.start).collect(),
        }
    }

    /// Yields an instance of `profile` at each placement where the layout has room for one.
    fn free_placements(
        &self,
        gpu: &Gpu,
        profile: ProfileId,
    ) -> impl Iterator<Item = PlacedInstance> {
        let starts = gpu[profile].starts.iter();
        starts
            .map(move |&start| PlacedInstance { profile, start })
            .filter(move |instance| self.has_room_for(gpu, *instance))
    }

    /// Returns a copy of the layout with `instances` added, each given as a profile and its start. One whose start is
    /// None gets the first start that leaves room for the rest. Returns None if they cannot all be on one GPU.
    pub fn try_with_instances(
        &self,
        gpu: &Gpu,
        instances: &[(ProfileId, Option<u32>)],
    ) -> Option<Self> {
        let Some((&(profile, known_start), rest)) = instances.split_first() else {
            return Some(self.clone());
        };
        self.free_placements(gpu, profile)
            .filter(|instance| known_start.is_none_or(|start| start == instance.start))
            .find_map(|instance| self.with(instance).try_with_instances(gpu, rest))
    }
}

/// Lists every layout of `profiles` to which no instance can be added, because there is no room or because it has
/// `max_instances` already. The empty layout is left out.
fn maximal_layouts(gpu: &Gpu, profiles: &[ProfileId], max_instances: usize) -> Vec<Layout> {
    let mut found = Vec::new();
    let mut open = vec![Layout::default()];
    while let Some(layout) = open.pop() {
        let additions = profiles
            .iter()
            .flat_map(|profile| layout.free_placements(gpu, *profile))
            .collect_vec();
        if layout.instances.len() >= max_instances || additions.is_empty() {
            if !layout.instances.is_empty() {
                found.push(layout);
            }
            continue;
        }
        // Instances are added from left to right, so that each layout is reached once.
        let first_start = layout.instances.last().map_or(0, |last| last.start + 1);
        for instance in additions {
            if instance.start >= first_start {
                open.push(layout.with(instance));
            }
        }
    }
    found
}

/// Whether the GPU is an Ampere and the layout's instances all have one size, which Ampere's counters need. False for
/// any other GPU, where no layout is preferred for this.
fn keeps_counters_right(gpu: &Gpu, layout: &Layout) -> bool {
    gpu.ampere && layout.is_uniform(gpu)
}

/// Orders layouts that offer the same wanted instances. Greater is better, and an earlier field decides.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LayoutMerit<'a> {
    keeps_counters_right: bool,
    compute_slices: u32,
    memory_slices: u32,
    instances: usize,
    /// Breaks the last ties, in a fixed way.
    layout: &'a Layout,
}

impl<'a> LayoutMerit<'a> {
    fn of(gpu: &Gpu, layout: &'a Layout) -> Self {
        let profiles = || layout.each_profile().map(|profile| &gpu[profile]);
        Self {
            keeps_counters_right: keeps_counters_right(gpu, layout),
            compute_slices: profiles().map(|profile| profile.compute_slices).sum(),
            memory_slices: profiles().map(|profile| profile.memory_slices).sum(),
            instances: layout.instances.len(),
            layout,
        }
    }
}

/// Whether `other` makes `layout` useless: it is a different layout with at least as many instances of each wanted
/// profile, and keeps an Ampere GPU's counters right if `layout` does.
fn is_outdone_by(gpu: &Gpu, layout: &Layout, other: &Layout, wanted: &[ProfileId]) -> bool {
    other != layout
        && wanted
            .iter()
            .all(|profile| other.count(*profile) >= layout.count(*profile))
        && (keeps_counters_right(gpu, other) || !keeps_counters_right(gpu, layout))
}

/// Returns the best layout for each combination of `wanted` instances that fits on a GPU, with leftover room given to
/// `fillers` and at most `max_instances` in all. A layout is left out if it has no wanted profile, or if another has as
/// many of each and is no worse for the GPU's counters.
pub(super) fn offering(
    gpu: &Gpu,
    wanted: &[ProfileId],
    fillers: &[ProfileId],
    max_instances: usize,
) -> Vec<Layout> {
    let profiles = wanted
        .iter()
        .chain(fillers)
        .copied()
        .sorted()
        .dedup()
        .collect_vec();
    let mut best_by_mix: BTreeMap<Vec<ProfileId>, Layout> = BTreeMap::new();
    for layout in maximal_layouts(gpu, &profiles, max_instances) {
        let mut mix = layout.profiles();
        mix.retain(|profile| wanted.contains(profile));
        if mix.is_empty() {
            continue;
        }
        let is_best = match best_by_mix.get(&mix) {
            Some(best) => LayoutMerit::of(gpu, &layout) > LayoutMerit::of(gpu, best),
            None => true,
        };
        if is_best {
            best_by_mix.insert(mix, layout);
        }
    }
    let is_useful = |layout: &&Layout| {
        !best_by_mix
            .values()
            .any(|other| is_outdone_by(gpu, layout, other, wanted))
    };
    best_by_mix.values().filter(is_useful).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hardware::Catalog;

    #[test]
    fn maximal_layouts_match_the_published_counts() {
        let catalog = Catalog::embedded();
        let published = [
            ("A100-40GB", "1g.5gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb", 19),
            (
                "A100-40GB",
                "1g.5gb 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb",
                78,
            ),
            (
                "A100-40GB",
                "1g.5gb 1g.5gb+me 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb",
                239,
            ),
            ("A30", "1g.6gb 2g.12gb 4g.24gb", 5),
            ("RTX-PRO-6000", "1g.24gb 2g.48gb 4g.96gb", 5),
        ];
        for (model, names, count) in published {
            let gpu = catalog.get(model).unwrap();
            let profiles = names
                .split(' ')
                .map(|name| gpu.id(name).unwrap())
                .collect_vec();
            let layouts = maximal_layouts(gpu, &profiles, usize::MAX);
            assert_eq!(layouts.len(), count, "{names} on {model}");
        }
    }

    #[test]
    fn slices_that_add_up_can_still_be_illegal() {
        let catalog = Catalog::embedded();
        let gpu = catalog.get("A100-40GB").unwrap();
        let fits = |names: [&str; 3]| {
            let instances = names.map(|name| (gpu.id(name).unwrap(), None));
            Layout::default()
                .try_with_instances(gpu, &instances)
                .is_some()
        };
        assert!(fits(["3g.20gb", "2g.10gb", "2g.10gb"]));
        assert!(!fits(["3g.20gb", "3g.20gb", "1g.5gb"]));
    }
}
