//! GPU models, their MIG profiles and placements, and the names that other tools give them.

pub(crate) mod ids;
mod names;

use std::path::Path;

use arcstr::ArcStr;
pub(crate) use ids::{PerProfile, PerSize, ProfileId, ProfileSet, Size};
pub(crate) use names::{Clues, ProfileName, Unresolved};
use serde::Deserialize;

use crate::{
    error::{Error, Result},
    text,
};

/// The profile of a GPU with MIG off.
pub(crate) const FULL: &str = "full";
/// The profile of a run that held instances of different profiles.
pub(crate) const MIXED: &str = "mixed";
/// The profile of a run that had a part of a GPU that was not cut: Slurm's shards, or its MPS percentages.
pub(crate) const SHARD: &str = "shard";
/// The profile of a MIG instance whose source did not say which it was.
pub(crate) const UNKNOWN: &str = "unknown";

/// Every GPU that migtune knows.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Catalog {
    #[serde(rename = "gpu")]
    gpus: Vec<Gpu>,
}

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
    /// The most that a busy job has drawn on this model at the site.
    #[serde(skip)]
    pub highest_draw_w: Option<f64>,
    #[serde(default)]
    pub profiles: Vec<Profile>,
    #[serde(skip)]
    first_of_size: Vec<ProfileId>,
}

/// What a board draws with no work, and the most that it may draw.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PowerRange {
    idle: u32,
    limit: u32,
}

impl PowerRange {
    pub fn limit_w(self) -> f64 {
        f64::from(self.limit)
    }

    /// The catalog has the lowest limit of a model's boards, and no other board's is twice that.
    pub fn is_possible(self, watts: f64) -> bool {
        f64::from(self.idle) <= watts && watts <= 2.0 * self.limit_w()
    }

    /// How far `watts` is on the way from idle to `limit_w`, or 1 beyond that. None if either is not possible.
    pub fn part(self, watts: f64, limit_w: f64) -> Option<f64> {
        let idle = f64::from(self.idle);
        let is_known = self.is_possible(watts) && self.is_possible(limit_w) && idle < limit_w;
        is_known.then(|| ((watts - idle) / (limit_w - idle)).min(1.0))
    }
}

/// One kind of GPU instance, or the whole GPU.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Profile {
    pub name: ArcStr,

    pub memory_slices: u32,
    pub sm_count: Option<u32>,
    /// Usable memory, which is below the figure in the name.
    pub memory_mib: Option<u32>,
    /// Whether that figure is the site's, because the catalog has none.
    #[serde(skip)]
    pub has_memory_from_site: bool,
    /// Instances of this profile that one GPU can hold.
    pub max: u32,
    #[serde(default)]
    pub starts: Vec<u32>,
    /// The slots that an instance takes, from its start.
    #[serde(default, rename = "size")]
    pub slots: u32,
    #[serde(skip)]
    size: Size,
    decoder: Option<bool>,
    #[serde(skip)]
    pub compute_slices: u32,
    /// The larger of its shares of compute slices and memory slices: what it costs.
    #[serde(skip)]
    pub share: f64,
    #[serde(skip)]
    pub resources: Resources,
}

/// What a profile offers a job, as parts of the whole GPU.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Resources {
    pub sms: f64,
    pub bandwidth: f64,
}

impl Resources {
    /// The log of the factor by which the resource that shrinks most does so, on the way to `smaller`.
    pub fn log_loss(self, smaller: Self) -> f64 {
        (self.sms / smaller.sms)
            .max(self.bandwidth / smaller.bandwidth)
            .max(1.0)
            .ln()
    }
}

impl Profile {
    pub fn can_be_placed(&self) -> bool {
        self.is_full() || !self.starts.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.name == FULL
    }

    /// False for variants such as `+me` and `+gfx`.
    pub fn is_plain(&self) -> bool {
        !self.name.contains(['+', '-'])
    }

    /// From its name alone, for a profile whose usable memory is not known.
    pub fn cautious_memory_mib(&self) -> Option<f64> {
        /// The least in the catalog is 89%, of an H200's 1g.18gb.
        const LEAST_USABLE: f64 = 0.85;
        Some((LEAST_USABLE * 1024.0 * f64::from(ProfileName::parse(&self.name)?.gigabytes)).floor())
    }

    pub fn has_decoder(&self) -> bool {
        self.decoder.unwrap_or(true)
    }
}

impl Gpu {
    /// A model of which nothing is known but its name. It is never cut.
    pub fn without_mig(name: ArcStr) -> Self {
        let (product_names, pci_ids, vgpu_boards) = Default::default();
        let mut gpu = Self {
            name,
            product_names,
            pci_ids,
            vgpu_boards,
            ampere: false,
            compute_slices: 1,
            memory_slices: 1,
            sm_count: None,
            memory_mib: None,
            power_w: None,
            highest_draw_w: None,
            profiles: Vec::new(),
            first_of_size: Vec::new(),
        };
        gpu.add_full();
        gpu
    }

    /// Fills in each memory figure that it lacks.
    pub fn with_memory(mut self, reported: impl Fn(&str) -> Option<u32>) -> Self {
        for profile in self
            .profiles
            .iter_mut()
            .filter(|profile| profile.memory_mib.is_none())
        {
            profile.memory_mib = reported(&profile.name);
            profile.has_memory_from_site = profile.memory_mib.is_some();
        }
        self
    }

    pub fn has_mig(&self) -> bool {
        self.profiles.len() > 1
    }

    pub fn profile(&self, name: &str) -> Option<&Profile> {
        self.id(name).map(|id| &self[id])
    }

    /// False where slices stand in for SMs, because a count is missing.
    pub fn has_sm_counts(&self) -> bool {
        self.sm_count.is_some() && self.profiles.iter().all(|p| p.sm_count.is_some())
    }

    fn add_full(&mut self) {
        self.profiles.push(Profile {
            name: FULL.into(),
            memory_slices: self.memory_slices,
            sm_count: self.sm_count,
            memory_mib: self.memory_mib,
            max: 1,
            compute_slices: self.compute_slices,
            share: 1.0,
            resources: Resources {
                sms: 1.0,
                bandwidth: 1.0,
            },
            ..Profile::default()
        });
        self.number_sizes();
    }

    fn derive_profiles(&mut self) -> Result<(), String> {
        let slices = 1..=16;
        if !slices.contains(&self.compute_slices) || !slices.contains(&self.memory_slices) {
            return Err("compute_slices and memory_slices must be from 1 to 16".into());
        }
        if self.profiles.len() > 32 {
            return Err("a GPU can have at most 32 profiles".into());
        }
        for profile in &mut self.profiles {
            let name = ProfileName::parse(&profile.name)
                .filter(|parsed| parsed.to_string() == profile.name)
                .ok_or_else(|| {
                    format!("\"{}\" is not a profile name such as 1g.10gb", profile.name)
                })?;
            profile.compute_slices = name.slices;
            let compute = f64::from(name.slices) / f64::from(self.compute_slices);
            let bandwidth = f64::from(profile.memory_slices) / f64::from(self.memory_slices);
            let sms = profile
                .sm_count
                .zip(self.sm_count)
                .map_or(compute, |(sms, all)| f64::from(sms) / f64::from(all));
            if [compute, bandwidth, sms]
                .iter()
                .any(|part| !(*part > 0.0 && *part <= 1.0))
            {
                return Err(format!(
                    "{} must have at least one slice and SM, and no more than the GPU",
                    profile.name
                ));
            }
            if profile
                .starts
                .iter()
                .any(|start| profile.slots == 0 || start.saturating_add(profile.slots) > 16)
            {
                return Err(format!(
                    "{} needs a `size` above 0, and placements that end by 16",
                    profile.name
                ));
            }
            profile.share = compute.max(bandwidth);
            profile.resources = Resources { sms, bandwidth };
        }
        self.profiles.sort_by(|a, b| {
            let rest = |p: &Profile| {
                (
                    p.compute_slices,
                    p.memory_slices,
                    !p.is_plain(),
                    p.name.clone(),
                )
            };
            a.share
                .total_cmp(&b.share)
                .then_with(|| rest(a).cmp(&rest(b)))
        });
        self.add_full();
        Ok(())
    }
}

impl Catalog {
    pub fn embedded() -> Self {
        Self::parse(include_str!("catalog.toml")).expect("the embedded catalog is valid")
    }

    /// The embedded catalog, with the GPUs of `file` added or put in place of those with the same name.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let mut catalog = Self::embedded();
        if let Some(file) = file {
            let text = text::read(file)?;
            for gpu in Self::parse(&text)
                .map_err(|e| Error::Input(format!("{}: {e}", file.display())))?
                .gpus
            {
                catalog
                    .gpus
                    .retain(|known| !known.name.eq_ignore_ascii_case(&gpu.name));
                catalog.gpus.push(gpu);
            }
        }
        Ok(catalog)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut catalog: Self = toml::from_str(text)
            .map_err(|e| crate::formats::document::in_plain_words(&e.to_string()))?;
        for gpu in &mut catalog.gpus {
            gpu.derive_profiles()
                .map_err(|e| format!("{}: {e}", gpu.name))?;
        }
        Ok(catalog)
    }

    /// Whether one GPU of a model could hold so much memory. Boards of one model differ by a few percent.
    pub fn could_hold(&self, model: &str, mib: f64) -> bool {
        match self.get(model).and_then(|gpu| gpu.memory_mib) {
            Some(capacity) => mib <= 1.05 * f64::from(capacity),
            None => self.some_gpu_could_hold(mib),
        }
    }

    pub fn some_gpu_could_hold(&self, mib: f64) -> bool {
        self.gpus
            .iter()
            .filter_map(|gpu| gpu.memory_mib)
            .any(|capacity| mib <= 1.05 * f64::from(capacity))
    }

    /// A GPU by its exact catalog name.
    pub fn get(&self, name: &str) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.name == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn profiles_are_ordered_by_share_and_use_real_sm_counts() {
        let catalog = Catalog::embedded();
        let h100 = catalog.get("H100-SXM-80GB").unwrap();
        let plain: Vec<_> = h100
            .profiles
            .iter()
            .filter(|p| p.is_plain())
            .map(|p| p.name.as_str())
            .collect();
        assert_eq!(
            plain,
            [
                "1g.10gb", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb", "full"
            ]
        );
        let three = h100.profile("3g.40gb").unwrap();
        assert_eq!((three.share, three.resources.sms), (0.5, 60.0 / 132.0));
    }

    #[test]
    fn a_variant_has_the_size_of_its_plain_profile() {
        let catalog = Catalog::embedded();
        let gpu = catalog.get("A100-40GB").unwrap();
        let plain = |name| gpu[gpu.size_named(name).unwrap()].name.as_str();
        assert_eq!(
            ["1g.5gb+me", "1g.10gb", "7g.40gb", "full"].map(plain),
            ["1g.5gb", "1g.10gb", "7g.40gb", "full"]
        );
    }

    #[test]
    fn a_missing_figure_stays_missing() {
        let catalog = Catalog::embedded();
        let b200 = catalog.get("B200").unwrap();
        assert_eq!(b200.profile("3g.90gb").unwrap().memory_mib, None);
        assert!(!b200.has_sm_counts());
    }

    #[test]
    fn a_profile_larger_than_its_gpu_is_refused() {
        let text = "[[gpu]]\nname='X'\ncompute_slices=2\nmemory_slices=2\nprofiles=[{name='3g.9gb',memory_slices=1,max=1}]";
        assert!(
            Catalog::parse(text)
                .unwrap_err()
                .starts_with("X: 3g.9gb must have")
        );
    }
}
