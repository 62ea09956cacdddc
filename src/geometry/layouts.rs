//! The legal ways to cut a GPU, derived from its profiles' placements.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::hardware::{Gpu, Profile, ProfileId};

/// Instances as a profile and a start, in order of start. MIG off is one instance of the last profile.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Layout(pub Vec<(ProfileId, u32)>);

fn slots(gpu: &Gpu, (profile, start): (ProfileId, u32)) -> u32 {
    ((1 << gpu[profile].slots) - 1) << start
}

impl Layout {
    pub fn whole(gpu: &Gpu) -> Self {
        Self(vec![(gpu.whole(), 0)])
    }

    pub fn is_whole(&self, gpu: &Gpu) -> bool {
        self.0.iter().any(|(profile, _)| gpu[*profile].is_full())
    }

    pub fn count(&self, profile: ProfileId) -> usize {
        self.0
            .iter()
            .filter(|(placed, _)| *placed == profile)
            .count()
    }

    /// Its profiles in order: all that matters to a scheduler.
    pub fn profiles(&self) -> Vec<ProfileId> {
        self.0
            .iter()
            .map(|(profile, _)| *profile)
            .sorted()
            .collect()
    }

    /// Whether an A100's counters can be trusted on it.
    pub fn is_uniform(&self, gpu: &Gpu) -> bool {
        self.0
            .iter()
            .map(|(profile, _)| gpu[*profile].compute_slices)
            .all_equal()
    }

    fn admits(&self, gpu: &Gpu, instance: (ProfileId, u32)) -> bool {
        let profile = &gpu[instance.0];
        // No source shows that two profiles which claim the media engines can be on one GPU.
        let claims_media = |profile: ProfileId| gpu[profile].name.contains("+me");
        profile.starts.contains(&instance.1)
            && self.count(instance.0) < profile.max as usize
            && self.0.iter().all(|other| {
                slots(gpu, *other) & slots(gpu, instance) == 0
                    && !(claims_media(other.0) && claims_media(instance.0))
            })
    }

    fn with(&self, instance: (ProfileId, u32)) -> Self {
        Self(
            self.0
                .iter()
                .copied()
                .chain([instance])
                .sorted_by_key(|(_, start)| *start)
                .collect(),
        )
    }

    /// The layout with one more instance of any of `profiles`, in every way.
    fn grown<'a>(
        &'a self,
        gpu: &'a Gpu,
        profiles: &'a [ProfileId],
    ) -> impl Iterator<Item = (ProfileId, u32)> + 'a {
        let placements = profiles.iter().flat_map(|&profile| {
            gpu[profile]
                .starts
                .iter()
                .map(move |start| (profile, *start))
        });
        placements.filter(|instance| self.admits(gpu, *instance))
    }

    /// Gives a start to each instance that lacks one. None if they cannot all be on one GPU.
    pub fn arranged(&self, gpu: &Gpu, instances: &[(ProfileId, Option<u32>)]) -> Option<Self> {
        let Some((&(profile, start), rest)) = instances.split_first() else {
            return Some(self.clone());
        };
        let starts = gpu[profile]
            .starts
            .iter()
            .filter(|possible| start.is_none_or(|start| start == **possible));
        starts
            .map(|start| (profile, *start))
            .filter(|instance| self.admits(gpu, *instance))
            .find_map(|instance| self.with(instance).arranged(gpu, rest))
    }
}

/// Every layout of at most `most` instances of `profiles` to which no further one can be added.
pub(super) fn maximal(gpu: &Gpu, profiles: &[ProfileId], most: usize) -> Vec<Layout> {
    let (mut found, mut open) = (Vec::new(), vec![Layout::default()]);
    while let Some(layout) = open.pop() {
        if layout.0.len() >= most || layout.grown(gpu, profiles).next().is_none() {
            found.extend(Some(layout).filter(|layout| !layout.0.is_empty()));
            continue;
        }
        let last_start = layout.0.last().map(|(_, start)| *start);
        open.extend(
            layout
                .grown(gpu, profiles)
                .filter(|(_, start)| Some(*start) > last_start)
                .map(|instance| layout.with(instance)),
        );
    }
    found
}

/// One layout for each way of offering the `wanted` profiles, filled up with the best spares from `fillers`.
pub(super) fn choices(
    gpu: &Gpu,
    wanted: &[ProfileId],
    fillers: &[ProfileId],
    most: usize,
) -> Vec<Layout> {
    let profiles = wanted
        .iter()
        .chain(fillers)
        .copied()
        .sorted()
        .dedup()
        .collect_vec();
    let merit = |layout: &Layout| {
        let sum = |slices: fn(&Profile) -> u32| {
            layout.0.iter().map(|(p, _)| slices(&gpu[*p])).sum::<u32>()
        };
        (
            gpu.ampere && layout.is_uniform(gpu),
            sum(|p| p.compute_slices),
            sum(|p| p.memory_slices),
            layout.0.len(),
            layout.clone(),
        )
    };
    let mut best: BTreeMap<Vec<ProfileId>, Layout> = BTreeMap::new();
    for layout in maximal(gpu, &profiles, most) {
        let offer = layout
            .profiles()
            .into_iter()
            .filter(|profile| wanted.contains(profile))
            .collect_vec();
        if !offer.is_empty()
            && best
                .get(&offer)
                .is_none_or(|other| merit(&layout) > merit(other))
        {
            best.insert(offer, layout);
        }
    }
    // An offer within another is of use only if it is uniform and the other is not.
    let covers = |a: &Layout, b: &Layout| {
        a != b && wanted.iter().all(|p| a.count(*p) >= b.count(*p)) && merit(a).0 >= merit(b).0
    };
    best.values()
        .filter(|layout| !best.values().any(|other| covers(other, layout)))
        .cloned()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hardware::Catalog;

    #[test]
    fn maximal_layouts_match_the_published_counts() {
        let catalog = Catalog::embedded();
        let count = |model, names: &str| {
            let gpu = catalog.get(model).unwrap();
            maximal(
                gpu,
                &names
                    .split(' ')
                    .map(|name| gpu.id(name).unwrap())
                    .collect_vec(),
                usize::MAX,
            )
            .len()
        };
        assert_eq!(
            count("A100-40GB", "1g.5gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb"),
            19
        );
        assert_eq!(
            count(
                "A100-40GB",
                "1g.5gb 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb"
            ),
            78
        );
        assert_eq!(
            count(
                "A100-40GB",
                "1g.5gb 1g.5gb+me 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb"
            ),
            239
        );
        assert_eq!(
            [
                count("A30", "1g.6gb 2g.12gb 4g.24gb"),
                count("RTX-PRO-6000", "1g.24gb 2g.48gb 4g.96gb")
            ],
            [5, 5]
        );
    }

    #[test]
    fn slices_that_add_up_can_still_be_illegal() {
        let catalog = Catalog::embedded();
        let gpu = catalog.get("A100-40GB").unwrap();
        let fits = |names: [&str; 3]| {
            Layout::default()
                .arranged(gpu, &names.map(|name| (gpu.id(name).unwrap(), None)))
                .is_some()
        };
        assert!(fits(["3g.20gb", "2g.10gb", "2g.10gb"]) && !fits(["3g.20gb", "3g.20gb", "1g.5gb"]));
    }
}
