//! The GPU models that migtune knows, and looking one up by any of its names. The catalog knows nothing of a site.

use std::path::Path;

use arcstr::ArcStr;
use serde::Deserialize;

use super::{
    FULL, Gpu, MIXED, ModelClues, ProfileName, SHARD, UNKNOWN,
    model_names::{choose, has_word_of_other_model, matching, uncatalogued, words},
    profile_names::{DeviceNameParts, vgpu_board},
};
use crate::{
    error::{Error, Result},
    formats::document::in_plain_words,
    text::{self, bounded},
};

/// Boards of one model differ in memory, by up to this factor.
const BOARD_SPREAD: f64 = 1.05;

/// Every GPU that migtune knows.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Catalog {
    #[serde(rename = "gpu")]
    gpus: Vec<Gpu>,
}

/// A profile and its GPU model, as the catalog names them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ProfileOfModel {
    pub model: ArcStr,
    pub profile: ArcStr,
}

impl ProfileOfModel {
    pub fn unknown() -> Self {
        Self {
            model: UNKNOWN.into(),
            profile: UNKNOWN.into(),
        }
    }
}

/// What the name of a vGPU's product says of the GPU behind it.
#[derive(Default)]
pub(crate) struct VgpuBacking {
    /// None for an unknown board.
    pub model: Option<String>,
    /// None unless the vGPU is a MIG instance, or has all of its GPU's memory.
    pub profile: Option<String>,
}

/// Which of a device's two names is at fault, and why.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum UnresolvedName {
    #[error("{0}")]
    Gpu(String),
    #[error("{0}")]
    Profile(String),
}

impl Catalog {
    pub fn embedded() -> Self {
        Self::parse(include_str!("catalog.toml")).expect("the embedded catalog is valid")
    }

    /// The embedded catalog, with the GPUs of `file` added or put in place of those with the same name.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let mut catalog = Self::embedded();
        let Some(file) = file else {
            return Ok(catalog);
        };
        let added = Self::parse(&text::read(file)?)
            .map_err(|e| Error::Input(format!("{}: {e}", file.display())))?;
        for gpu in added.gpus {
            catalog
                .gpus
                .retain(|known| !known.name.eq_ignore_ascii_case(&gpu.name));
            catalog.gpus.push(gpu);
        }
        Ok(catalog)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut catalog: Self = toml::from_str(text).map_err(|e| in_plain_words(&e.to_string()))?;
        for gpu in &mut catalog.gpus {
            gpu.derive_profiles()
                .map_err(|e| format!("{}: {e}", gpu.name))?;
        }
        Ok(catalog)
    }

    /// A GPU by its exact catalog name.
    pub fn get(&self, name: &str) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.name == name)
    }

    /// The memory of one GPU of a model. A model of unknown memory may be as large as any.
    pub fn memory_mib_of(&self, model: &str) -> f64 {
        match self.get(model).and_then(|gpu| gpu.memory_mib) {
            Some(capacity) => f64::from(capacity),
            None => self.largest_memory_mib(),
        }
    }

    fn largest_memory_mib(&self) -> f64 {
        let capacities = self.gpus.iter().filter_map(|gpu| gpu.memory_mib);
        f64::from(capacities.max().unwrap_or(0))
    }

    pub fn could_hold(&self, model: &str, mib: f64) -> bool {
        mib <= BOARD_SPREAD * self.memory_mib_of(model)
    }

    pub fn some_gpu_could_hold(&self, mib: f64) -> bool {
        mib <= BOARD_SPREAD * self.largest_memory_mib()
    }

    /// The models that a name could mean. An exact catalog name means only itself.
    pub fn could_mean(&self, name: &str) -> Vec<&Gpu> {
        match self.get(name) {
            Some(gpu) => vec![gpu],
            None => matching(&self.gpus, name),
        }
    }

    /// The models that have this profile, in any spelling.
    pub fn with_profile(&self, profile: &str) -> Vec<&Gpu> {
        self.gpus
            .iter()
            .filter(|gpu| gpu.resolve_profile(profile).is_ok())
            .collect()
    }

    /// The name of a GPU that the catalog lacks, such as `v100`. None for a model that the catalog has, and for a
    /// site's own word, such as `big` or `a100l`.
    pub fn other_model(&self, name: &str) -> Option<ArcStr> {
        if has_word_of_other_model(&self.gpus, name) && matching(&self.gpus, name).is_empty() {
            Some(uncatalogued(name))
        } else {
            None
        }
    }

    /// Looks up a vGPU's product, such as `GRID A100-40C`.
    pub fn vgpu(&self, product: &str) -> VgpuBacking {
        if vgpu_board(product).is_some()
            && let Ok(ProfileOfModel { model, profile }) =
                self.resolve(product, "", ModelClues::default())
        {
            return VgpuBacking {
                model: Some(model.to_string()),
                profile: Some(profile.to_string()),
            };
        }
        let last_word = product.rsplit(' ').next().unwrap_or(product);
        let (board, size) = last_word.split_once('-').unwrap_or_default();
        let has_board = |gpu: &&Gpu| gpu.vgpu_boards.iter().any(|known| known == board);
        let Some(gpu) = self.gpus.iter().find(has_board) else {
            return VgpuBacking::default();
        };
        let profile = if is_all_memory_of(gpu, size) {
            Some(FULL.into())
        } else {
            None
        };
        VgpuBacking {
            model: Some(gpu.name.to_string()),
            profile,
        }
    }

    /// The catalog's name for a GPU. A GPU that the catalog lacks keeps its own name, less the maker's.
    pub fn model(&self, name: &str, clues: ModelClues) -> Result<ArcStr, String> {
        let parts = DeviceNameParts::of(name.trim());
        let known = choose(&self.gpus, parts.model, parts.profile.as_ref(), clues)?;
        Ok(model_name(known, parts.model))
    }

    /// As [`Self::model`], except that an exact catalog name means itself, whatever the clues say.
    pub fn exact_or_likely_model(&self, name: &str, clues: ModelClues) -> Result<ArcStr, String> {
        match self.get(name) {
            Some(gpu) => Ok(gpu.name.clone()),
            None => self.model(name, clues),
        }
    }

    /// The GPU model and profile of a device. Either name may carry the other, as `A100D-3-40C` does.
    pub fn resolve(
        &self,
        gpu: &str,
        profile: &str,
        clues: ModelClues,
    ) -> Result<ProfileOfModel, UnresolvedName> {
        let gpu = &*bounded(gpu);
        let in_gpu = DeviceNameParts::of(gpu);
        let mut profile = profile.trim();
        if profile.is_empty() && in_gpu.profile.is_some() {
            profile = gpu;
        }
        let in_profile = DeviceNameParts::of(profile);
        if in_gpu.profile.is_some() && in_gpu.profile != in_profile.profile {
            return Err(UnresolvedName::Profile(format!(
                "\"{profile}\" contradicts the GPU's name, \"{gpu}\"; fix one"
            )));
        }
        let Some(written_model) = written_model(&in_gpu, &in_profile, clues) else {
            let cause = "the GPU model is missing; fill this column or give --gpu";
            return Err(UnresolvedName::Gpu(cause.into()));
        };
        let parsed = in_profile.profile.as_ref();
        let known =
            choose(&self.gpus, written_model, parsed, clues).map_err(UnresolvedName::Gpu)?;
        let profile = profile_name(known, profile, parsed).map_err(UnresolvedName::Profile)?;
        Ok(ProfileOfModel {
            model: model_name(known, written_model),
            profile,
        })
    }
}

/// Whether a vGPU's size, such as `40C`, is all of the model's memory. False if either is unknown.
fn is_all_memory_of(gpu: &Gpu, size: &str) -> bool {
    let gibibytes = size.trim_end_matches(char::is_alphabetic).parse::<u16>();
    match (gibibytes, gpu.memory_mib) {
        (Ok(gibibytes), Some(all_mib)) => u32::from(gibibytes) * 1024 >= all_mib,
        _ => false,
    }
}

/// The first text that says anything of a device's model: the GPU's name, what stands before the profile, or `--gpu`.
fn written_model<'a>(
    in_gpu: &DeviceNameParts<'a>,
    in_profile: &DeviceNameParts<'a>,
    clues: ModelClues<'a>,
) -> Option<&'a str> {
    let says_anything = |name: &str| !words(name).is_empty();
    if says_anything(in_gpu.model) {
        return Some(in_gpu.model);
    }
    if in_profile.profile.is_some() && says_anything(in_profile.model) {
        return Some(in_profile.model);
    }
    clues.model.filter(|model| says_anything(model))
}

/// `known` is None for a model that the catalog lacks.
fn model_name(known: Option<&Gpu>, written: &str) -> ArcStr {
    match known {
        Some(gpu) => gpu.name.clone(),
        None => uncatalogued(written),
    }
}

/// The name under which a `written` profile is stored. A model that the catalog lacks may have any well-formed profile.
fn profile_name(
    known: Option<&Gpu>,
    written: &str,
    parsed: Option<&ProfileName>,
) -> Result<ArcStr, String> {
    if written.is_empty() {
        return Err("the profile is missing; write `full` for a whole GPU".into());
    }
    if [MIXED, SHARD, UNKNOWN].contains(&written) {
        return Ok(written.into());
    }
    if let Some(gpu) = known {
        return Ok(gpu.resolve_profile(written)?.name.clone());
    }
    if let Some(parsed) = parsed {
        return Ok(parsed.to_string().into());
    }
    if written.eq_ignore_ascii_case(FULL) {
        return Ok(FULL.into());
    }
    Err(format!(
        "\"{written}\" is not a profile; write `full` or a name such as 1g.10gb"
    ))
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use super::*;

    #[test]
    fn profiles_are_ordered_by_share_and_use_real_sm_counts() {
        let catalog = Catalog::embedded();
        let h100 = catalog.get("H100-SXM-80GB").unwrap();
        let plain: Vec<_> = h100
            .profiles
            .iter()
            .filter(|profile| profile.is_plain())
            .map(|profile| profile.name.as_str())
            .collect();
        assert_eq!(
            plain,
            [
                "1g.10gb", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb", "full"
            ]
        );
        let three = h100.profile("3g.40gb").unwrap();
        assert_eq!(three.share, 0.5);
        assert_eq!(three.resources.sms, 60.0 / 132.0);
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

    /// The model and the profile, with a space between them.
    fn resolve(gpu: &str, profile: &str) -> Result<String, UnresolvedName> {
        static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::embedded);
        let ProfileOfModel { model, profile } =
            CATALOG.resolve(gpu, profile, ModelClues::default())?;
        Ok(format!("{model} {profile}"))
    }

    #[test]
    fn the_drivers_names_and_ids_give_the_right_card() {
        let catalog = Catalog::embedded();
        for (name, device, model) in [
            ("NVIDIA RTX PRO 5000 Blackwell", 0x2BB3, "RTX-PRO-5000-48GB"),
            (
                "NVIDIA RTX PRO 5000 72GB Blackwell",
                0x2BB3,
                "RTX PRO 5000 72GB Blackwell",
            ),
            (
                "NVIDIA RTX PRO 4500 Blackwell Server Edition",
                0x2C3A,
                "RTX-PRO-4500",
            ),
            ("NVIDIA PG506-232", 0x20B6, "PG506-96GB"),
            ("NVIDIA A100-SXM-64GB", 0x20B3, "A100-SXM-64GB"),
            ("NVIDIA H20 NVL16", 0x230E, "H20 NVL16"),
            ("NVIDIA B200", 0x2909, "B200"),
            ("NVIDIA RTX 6000D", 0x2BB9, "RTX 6000D"),
            ("NVIDIA GB300", 0x31C3, "GB300"),
        ] {
            for pci_id in [None, Some(device << 16 | 0x10DE)] {
                let clues = ModelClues {
                    pci_id,
                    ..ModelClues::default()
                };
                assert_eq!(catalog.model(name, clues).unwrap(), model);
            }
        }
        assert!(catalog.get("PG506-96GB").unwrap().ampere);
    }

    #[test]
    fn each_tools_spelling_resolves() {
        for (gpu, profile, expected) in [
            ("NVIDIA A100-SXM4-80GB", "7g.79gb", "A100-80GB 7g.80gb"),
            ("A100-SXM4-40GB", "1c.3g.20gb", "A100-40GB 3g.20gb"),
            (
                "NVIDIA-H100-80GB-HBM3",
                "nvidia.com/mig-1g.10gb",
                "H100-SXM-80GB 1g.10gb",
            ),
            (
                "NVIDIA-H100-80GB-HBM3-MIG-1g.10gb",
                "",
                "H100-SXM-80GB 1g.10gb",
            ),
            (
                "h100 pcie",
                "nvidia.com/mig-1g.10gb.me",
                "H100-PCIe-80GB 1g.10gb+me",
            ),
            ("", "nvidia_h100_80gb_hbm3_1g.10gb", "H100-SXM-80GB 1g.10gb"),
            ("", "gpu:a100_3g.20gb", "A100-40GB 3g.20gb"),
            ("", "A100D-3-40C", "A100-80GB 3g.40gb"),
            ("GRID A100D-1-10CME", "", "A100-80GB 1g.10gb+me"),
            ("NVIDIA H100 NVL", "1g.11gb", "H100-NVL-94GB 1g.12gb"),
            ("NVIDIA H200", "1g.16gb", "H200 1g.18gb"),
            ("NVIDIA H20", "FULL", "H20 full"),
            ("NVIDIA GH200 480GB", "3g", "GH200-96GB 3g.48gb"),
            ("NVIDIA GB200", "3g.95gb", "GB200-189GB 3g.95gb"),
            ("NVIDIA GB200", "full", "GB200 full"),
            ("RTX PRO 6000", "1g.24gb-me", "RTX-PRO-6000 1g.24gb-me"),
            ("NVIDIA RTX 6000D", "1g", "RTX 6000D 1g.42gb"),
            ("NVIDIA GB300X-3-139C", "", "GB300 3g.139gb"),
            ("Tesla T4", "full", "T4 full"),
            ("NVIDIA RTX A1000", "full", "RTX A1000 full"),
        ] {
            assert_eq!(
                resolve(gpu, profile),
                Ok(expected.into()),
                "{gpu} / {profile}"
            );
        }
    }

    #[test]
    fn an_ambiguous_or_wrong_name_lists_the_choices() {
        for (gpu, profile, choices) in [
            ("A100", "1g.10gb", "could be A100-40GB or A100-80GB"),
            ("NVIDIA H100", "full", "H100-SXM-80GB or H100-PCIe-80GB"),
        ] {
            let Err(UnresolvedName::Gpu(cause)) = resolve(gpu, profile) else {
                panic!("{gpu} is not refused as a model");
            };
            assert!(cause.contains(choices), "{cause}");
        }
        for (gpu, profile, choices) in [
            ("A100-40GB", "1g", "use one of 1g.5gb, 1g.10gb"),
            ("A100-40GB", "3g.40gb", "has no profile"),
            ("A30", "1g.5gb", "has no profile"),
        ] {
            let Err(UnresolvedName::Profile(cause)) = resolve(gpu, profile) else {
                panic!("{profile} is not refused as a profile of {gpu}");
            };
            assert!(cause.contains(choices), "{cause}");
        }
    }

    #[test]
    fn clues_settle_a_shared_name() {
        let catalog = Catalog::embedded();
        let flag = ModelClues {
            model: Some("A100-80GB"),
            ..ModelClues::default()
        };
        assert_eq!(catalog.model("a100", flag).unwrap(), "A100-80GB");
        let memory = ModelClues {
            memory_mib: Some(40384.0),
            ..ModelClues::default()
        };
        assert_eq!(catalog.model("a100", memory).unwrap(), "A100-40GB");
        let pci_id = ModelClues {
            pci_id: Some(0x2339_10DE),
            ..ModelClues::default()
        };
        assert_eq!(
            catalog.model("NVIDIA H100", pci_id).unwrap(),
            "H100-SXM-94GB"
        );
    }

    #[test]
    fn every_catalog_name_resolves_to_itself() {
        let catalog = Catalog::embedded();
        assert!(!catalog.gpus.is_empty());
        for gpu in &catalog.gpus {
            assert!(gpu.has_mig(), "{}", gpu.name);
            for profile in &gpu.profiles {
                let expected = format!("{} {}", gpu.name, profile.name);
                assert_eq!(resolve(&gpu.name, &profile.name), Ok(expected));
            }
        }
    }
}
