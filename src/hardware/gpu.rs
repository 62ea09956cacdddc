//! One GPU model, with its profiles in order. A model knows no other model, and no real device.

use std::ops::Index;

use arcstr::ArcStr;
use itertools::Itertools;
use serde::Deserialize;

use super::{
    FULL, Profile, ProfileId, ProfileName, ProfileResources, Size, power_range::PowerRange,
    profile::MOST_SLICES, profile_names::DeviceNameParts,
};

/// A [`super::ProfileSet`] has one bit for each profile.
const MOST_PROFILES: usize = 32;

/// One GPU model. Its profiles are ordered smallest first and end with [`FULL`].
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Gpu {
    pub name: ArcStr,
    #[serde(default)]
    pub product_names: Vec<String>,
    #[serde(default)]
    pub pci_ids: Vec<u32>,
    #[serde(default)]
    pub vgpu_boards: Vec<String>,
    /// Ampere has no GPM, and its per-instance DCGM counters can read falsely low.
    #[serde(default)]
    pub ampere: bool,
    pub compute_slices: u32,
    pub memory_slices: u32,
    pub sm_count: Option<u32>,
    pub memory_mib: Option<u32>,
    pub power_w: Option<PowerRange>,
    #[serde(default)]
    pub profiles: Vec<Profile>,
    /// For each size, the first of its profiles.
    #[serde(skip)]
    first_of_size: Vec<ProfileId>,
}

impl Gpu {
    /// A model of which nothing is known but its name. Such a GPU is never cut.
    pub fn without_mig(name: ArcStr) -> Self {
        let mut gpu = Self {
            name,
            product_names: Vec::new(),
            pci_ids: Vec::new(),
            vgpu_boards: Vec::new(),
            ampere: false,
            compute_slices: 1,
            memory_slices: 1,
            sm_count: None,
            memory_mib: None,
            power_w: None,
            profiles: Vec::new(),
            first_of_size: Vec::new(),
        };
        gpu.profiles.push(gpu.full_profile());
        gpu.number_sizes();
        gpu
    }

    /// Checks a model from a catalog's file, puts its profiles in order, and adds the whole GPU as the last.
    pub(super) fn derive_profiles(&mut self) -> Result<(), String> {
        let slices = 1..=MOST_SLICES;
        if !slices.contains(&self.compute_slices) || !slices.contains(&self.memory_slices) {
            return Err(format!(
                "compute_slices and memory_slices must be from 1 to {MOST_SLICES}"
            ));
        }
        if self.profiles.len() > MOST_PROFILES {
            return Err(format!("a GPU can have at most {MOST_PROFILES} profiles"));
        }
        let whole = self.full_profile();
        for profile in &mut self.profiles {
            profile.derive_shares(&whole)?;
        }
        self.profiles.sort_by(Profile::smallest_first);
        self.profiles.push(whole);
        self.number_sizes();
        Ok(())
    }

    fn full_profile(&self) -> Profile {
        Profile {
            name: FULL.into(),
            memory_slices: self.memory_slices,
            sm_count: self.sm_count,
            memory_mib: self.memory_mib,
            max: 1,
            compute_slices: self.compute_slices,
            share: 1.0,
            resources: ProfileResources {
                sms: 1.0,
                bandwidth: 1.0,
            },
            ..Profile::default()
        }
    }

    /// Gives each profile its size. The profiles must be in order already, which puts those of one size side by side.
    fn number_sizes(&mut self) {
        let mut firsts: Vec<ProfileId> = Vec::new();
        for id in self.ids() {
            let is_new_size = match firsts.last() {
                Some(first) => !self[id].has_size_of(&self[*first]),
                None => true,
            };
            if is_new_size {
                firsts.push(id);
            }
            self.profiles[id.index()].size = Size::at(firsts.len() - 1);
        }
        self.first_of_size = firsts;
    }

    /// Fills in each memory figure that the catalog lacks with what the site has `reported` for that profile.
    pub fn with_memory(mut self, reported: impl Fn(&str) -> Option<u32>) -> Self {
        for profile in &mut self.profiles {
            if profile.memory_mib.is_none() {
                profile.memory_mib = reported(&profile.name);
                profile.has_memory_from_site = profile.memory_mib.is_some();
            }
        }
        self
    }

    pub fn has_mig(&self) -> bool {
        self.profiles.len() > 1
    }

    /// False where slices stand in for SMs, because a count is missing.
    pub fn has_sm_counts(&self) -> bool {
        self.sm_count.is_some()
            && self
                .profiles
                .iter()
                .all(|profile| profile.sm_count.is_some())
    }

    /// All profiles, smallest first.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = ProfileId> + Clone + use<> {
        (0..self.profiles.len()).map(ProfileId::at)
    }

    /// The id of the profile with exactly this name.
    pub fn id(&self, profile: &str) -> Option<ProfileId> {
        self.ids().find(|id| self[*id].name == profile)
    }

    /// The profile with exactly this name.
    pub fn profile(&self, name: &str) -> Option<&Profile> {
        self.id(name).map(|id| &self[id])
    }

    pub fn smallest(&self) -> ProfileId {
        ProfileId::at(0)
    }

    /// The GPU with MIG off.
    pub fn whole(&self) -> ProfileId {
        self.ids().next_back().unwrap_or(self.smallest())
    }

    /// All sizes, smallest first.
    pub fn sizes(&self) -> impl DoubleEndedIterator<Item = Size> + Clone + use<> {
        (0..self.first_of_size.len()).map(Size::at)
    }

    pub fn size_of(&self, profile: ProfileId) -> Size {
        self[profile].size
    }

    /// The size of the profile with exactly this name.
    pub fn size_named(&self, profile: &str) -> Option<Size> {
        self.profile(profile).map(|profile| profile.size)
    }

    /// The profile that stands for a size: the plain one, if the size has one.
    pub fn first_profile_of(&self, size: Size) -> ProfileId {
        self.first_of_size[size.index()]
    }

    /// The profile that `asked` means, though a tool may have rounded its gigabytes another way. None if none is close.
    pub(super) fn closest_profile(&self, asked: &ProfileName) -> Option<&Profile> {
        let close = self
            .profiles
            .iter()
            .filter_map(|profile| Some((profile, profile.gap_to(asked)?)));
        let (closest, _) = close.min_by(|(_, gap), (_, other_gap)| gap.total_cmp(other_gap))?;
        Some(closest)
    }

    /// The profiles that a text could mean: a name in any tool's spelling, `full`, or a beginning such as `3g`.
    fn profiles_meant_by(&self, text: &str) -> Vec<&Profile> {
        if let Some(name) = DeviceNameParts::of(text).profile {
            return self.closest_profile(&name).into_iter().collect();
        }
        if text.eq_ignore_ascii_case(FULL) {
            return self
                .profiles
                .iter()
                .filter(|profile| profile.is_full())
                .collect();
        }
        let prefix = format!("{}.", text.to_ascii_lowercase());
        self.profiles
            .iter()
            .filter(|profile| profile.is_plain() && profile.name.starts_with(&prefix))
            .collect()
    }

    /// The one profile that `text` means on this GPU. An error lists the choices.
    pub fn resolve_profile(&self, text: &str) -> Result<&Profile, String> {
        let text = text.trim();
        let meant = self.profiles_meant_by(text);
        match meant[..] {
            [profile] => Ok(profile),
            [] => Err(format!(
                "{} has no profile \"{text}\"; use one of {}",
                self.name,
                self.profiles.iter().map(|profile| &profile.name).join(", ")
            )),
            _ => Err(format!(
                "\"{text}\" is ambiguous on {}; use one of {}",
                self.name,
                meant.iter().map(|profile| &profile.name).join(", ")
            )),
        }
    }

    /// Whether one of `names` means this profile. An empty list allows all.
    pub fn is_among(&self, profile: ProfileId, names: &[String]) -> bool {
        let means_profile = |name: &String| {
            self.resolve_profile(name)
                .is_ok_and(|meant| meant.name == self[profile].name)
        };
        names.is_empty() || names.iter().any(means_profile)
    }
}

impl Index<ProfileId> for Gpu {
    type Output = Profile;

    fn index(&self, profile: ProfileId) -> &Profile {
        &self.profiles[profile.index()]
    }
}

/// A size gives the profile that stands for it.
impl Index<Size> for Gpu {
    type Output = Profile;

    fn index(&self, size: Size) -> &Profile {
        &self[self.first_profile_of(size)]
    }
}
