//! Resolves GPU and profile names as NVML, DCGM, Kubernetes, Slurm and vGPU spell them.

use std::{fmt, sync::LazyLock};

use arcstr::ArcStr;
use itertools::Itertools;
use regex::Regex;

use super::{Catalog, FULL, Gpu, MIXED, Profile, ProfileId, UNKNOWN};
use crate::{hardware::SHARD, text::bounded};

/// Tools round a profile's gigabytes differently. The widest gap reported is `1g.11gb` for `1g.12gb`.
const ROUNDING: f64 = 0.09;

static PROFILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)(?:^|[ _:/.-])(?:[0-9]c\.)?([0-9]{1,2})g\.([0-9]{1,4})gb(?:([ +._-])(me\.all|me|gfx))?$")
        .expect("valid pattern")
});
static VGPU: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i-u)^(?:(?:nvidia|grid) )?([a-z0-9]+)-([0-9])-([0-9]{1,4})[abcq](me|nome|meall|gfx)?$",
    )
    .expect("valid pattern")
});

/// The parts of a name such as `1g.10gb+me`. A compute instance (`1c.3g.20gb`) names its GPU instance.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ProfileName {
    pub slices: u32,
    pub gigabytes: u32,
    pub suffix: &'static str,
}

impl ProfileName {
    /// Reads the profile that `text` ends with.
    pub fn parse(text: &str) -> Option<Self> {
        Self::split(text).map(|(_, name)| name)
    }

    /// What stands before the profile, and the profile.
    pub fn split(text: &str) -> Option<(&str, Self)> {
        let found = PROFILE.captures(text)?;
        let suffix = match found.get(4) {
            Some(word) if &found[3] == "-" && word.as_str().eq_ignore_ascii_case("me") => "-me",
            word => suffix(word.map_or("", |w| w.as_str())),
        };
        let name = Self {
            slices: found[1].parse().ok()?,
            gigabytes: found[2].parse().ok()?,
            suffix,
        };
        Some((&text[..found.get(0)?.start()], name))
    }
}

impl fmt::Display for ProfileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}g.{}gb{}", self.slices, self.gigabytes, self.suffix)
    }
}

fn suffix(word: &str) -> &'static str {
    match word.to_ascii_lowercase().as_str() {
        "me" => "+me",
        "nome" => "-me",
        "me.all" | "meall" => "+me.all",
        "gfx" => "+gfx",
        _ => "",
    }
}

/// What else is known of a device, to tell apart GPUs that share a name.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Clues<'a> {
    /// The model that the user gave with `--gpu`.
    pub model: Option<&'a str>,
    pub pci_id: Option<u32>,
    /// The memory of a whole GPU.
    pub memory_mib: Option<f64>,
}

/// The words of a GPU name that tell models apart, sorted.
fn words(name: &str) -> Vec<String> {
    const NOISE: [&str; 8] = ["", "nvidia", "com", "tesla", "grid", "mig", "gpu", "gres"];
    let name = name.to_ascii_lowercase();
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !NOISE.contains(word));
    words
        .map(
            |word| match word.trim_end_matches(['g', 'b']).parse::<u16>() {
                Ok(gigabytes) if gigabytes < 1000 => format!("{gigabytes}gb"),
                _ if word.starts_with("sxm") => "sxm".into(),
                _ => word.into(),
            },
        )
        .filter(|word| word != "gb")
        .sorted()
        .collect()
}

impl Gpu {
    fn names(&self) -> impl Iterator<Item = Vec<String>> {
        std::iter::once(self.name.as_str())
            .chain(self.product_names.iter().map(String::as_str))
            .map(words)
    }

    /// Whether a shortened name such as `a100` or `H100 SXM` could mean this model.
    fn answers_to(&self, asked: &[String]) -> bool {
        let is_family =
            |word: &String| word.contains(|c: char| c.is_ascii_digit()) && !word.ends_with("gb");
        let known = self.names().flatten().collect_vec();
        asked.iter().any(is_family) && asked.iter().all(|word| known.contains(word))
    }

    /// Drivers also print a size that the catalog's names lack, as in `H200 141GB HBM3e`.
    fn answers_to_described(&self, asked: &[String]) -> bool {
        let is_own_size = |word: &str| {
            let gigabytes = word
                .strip_suffix("gb")
                .and_then(|number| number.parse::<f64>().ok());
            gigabytes
                .zip(self.memory_mib)
                .is_some_and(|(gigabytes, mib)| {
                    (gigabytes * 1024.0 / f64::from(mib) - 1.0).abs() < 0.03
                })
        };
        let telling = asked
            .iter()
            .filter(|word| !is_own_size(word))
            .cloned()
            .collect_vec();
        self.names().any(|known| known == telling)
    }

    fn closest(&self, asked: &ProfileName) -> Option<&Profile> {
        let gap = |profile: &Profile| {
            let known = ProfileName::parse(&profile.name)?;
            let gap =
                f64::from(known.gigabytes.abs_diff(asked.gigabytes)) / f64::from(known.gigabytes);
            // Slurm's fallback names a profile by its usable memory, rounded up.
            let as_slurm = profile
                .memory_mib
                .is_some_and(|mib| mib.div_ceil(1024) == asked.gigabytes);
            (known.slices == asked.slices
                && known.suffix == asked.suffix
                && (gap <= ROUNDING || as_slurm))
                .then_some(gap)
        };
        self.profiles
            .iter()
            .filter_map(|p| Some((p, gap(p)?)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(p, _)| p)
    }

    /// Whether one of `names` means this profile. An empty list allows all.
    pub fn is_among(&self, profile: ProfileId, names: &[String]) -> bool {
        let means_it = |name: &String| {
            self.resolve_profile(name)
                .is_ok_and(|meant| meant.name == self[profile].name)
        };
        names.is_empty() || names.iter().any(means_it)
    }

    /// The profile that `text` means on this GPU.
    pub fn resolve_profile(&self, text: &str) -> Result<&Profile, String> {
        let text = text.trim();
        let named = |keep: &dyn Fn(&Profile) -> bool| {
            self.profiles.iter().filter(|p| keep(p)).collect_vec()
        };
        let prefix = format!("{}.", text.to_ascii_lowercase());
        let found = match split(text) {
            (_, Some(name)) => self.closest(&name).into_iter().collect(),
            _ if text.eq_ignore_ascii_case(FULL) => named(&Profile::is_full),
            _ => named(&|p| p.is_plain() && p.name.starts_with(&prefix)),
        };
        let list = |profiles: &[&Profile]| profiles.iter().map(|p| &p.name).join(", ");
        match found[..] {
            [profile] => Ok(profile),
            [] => Err(format!(
                "{} has no profile \"{text}\"; use one of {}",
                self.name,
                list(&named(&|_| true))
            )),
            _ => Err(format!(
                "\"{text}\" is ambiguous on {}; use one of {}",
                self.name,
                list(&found)
            )),
        }
    }
}

/// Splits a device's name into what it says of the GPU and of the profile.
fn split(text: &str) -> (&str, Option<ProfileName>) {
    let vgpu = VGPU.captures(text).and_then(|found| {
        let suffix = suffix(found.get(4).map_or("", |word| word.as_str()));
        Some((
            text,
            ProfileName {
                slices: found[2].parse().ok()?,
                gigabytes: found[3].parse().ok()?,
                suffix,
            },
        ))
    });
    vgpu.or_else(|| ProfileName::split(text))
        .map_or((text, None), |(gpu, profile)| (gpu, Some(profile)))
}

/// Keeps the choices that pass, unless none does.
fn narrow(choices: &mut Vec<&Gpu>, passes: impl Fn(&Gpu) -> bool) {
    if choices.iter().any(|gpu| passes(gpu)) {
        choices.retain(|gpu| passes(gpu));
    }
}

impl Catalog {
    fn matching(&self, name: &str) -> Vec<&Gpu> {
        let those =
            |keep: &dyn Fn(&Gpu) -> bool| self.gpus.iter().filter(|gpu| keep(gpu)).collect_vec();
        if let Some(found) = VGPU.captures(name) {
            return those(&|gpu| {
                gpu.vgpu_boards
                    .iter()
                    .any(|board| board.eq_ignore_ascii_case(&found[1]))
            });
        }
        // The device plugin adds this word to the name of a time-sliced GPU.
        let asked = words(name)
            .into_iter()
            .filter(|word| word != "shared")
            .collect_vec();
        let exact = those(&|gpu| gpu.names().any(|known| known == asked));
        let by_part = if exact.is_empty() {
            those(&|gpu| gpu.answers_to(&asked))
        } else {
            exact
        };
        if !by_part.is_empty() {
            return by_part;
        }
        let asked = asked
            .into_iter()
            .filter(|word| !word.starts_with("hbm"))
            .collect_vec();
        let wider = [
            those(&|gpu| gpu.answers_to(&asked)),
            those(&|gpu| gpu.answers_to_described(&asked)),
        ];
        wider
            .into_iter()
            .find(|found| !found.is_empty())
            .unwrap_or_default()
    }

    /// The models that a name could mean.
    pub fn could_mean(&self, name: &str) -> Vec<&Gpu> {
        self.get(name)
            .map_or_else(|| self.matching(name), |gpu| vec![gpu])
    }

    pub fn with_profile(&self, profile: &str) -> Vec<&Gpu> {
        self.gpus
            .iter()
            .filter(|gpu| gpu.resolve_profile(profile).is_ok())
            .collect()
    }

    /// The name of a GPU that the catalog lacks, such as `v100`. None for a site's own word, such as `big` or `a100l`.
    pub fn other_model(&self, name: &str) -> Option<ArcStr> {
        static MODEL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(([ahklmptvb]|mi|rtxa?|gtx|g[bh])[0-9]{1,4}[a-z]{0,3}|[0-9]{4}(ti|ada)?|rtx|gtx|titan.*|quadro|gaudi.?)$")
                .expect("valid pattern")
        });
        let is_catalogued = |word: &String| {
            !self
                .matching(word.trim_end_matches(char::is_alphabetic))
                .is_empty()
        };
        let named = words(name)
            .into_iter()
            .filter(|word| MODEL.is_match(word))
            .collect_vec();
        let is_other =
            named.iter().any(|word| !is_catalogued(word)) && self.matching(name).is_empty();
        is_other.then(|| uncatalogued(name))
    }

    /// The model and the profile of a vGPU's product, such as `GRID A100-40C`, as far as it has them.
    pub fn vgpu(&self, product: &str) -> (Option<String>, Option<String>) {
        if let (true, Ok((gpu, profile))) = (
            VGPU.is_match(product),
            self.resolve(product, "", Clues::default()),
        ) {
            return (Some(gpu.to_string()), Some(profile.to_string()));
        }
        let (board, size) = product
            .rsplit(' ')
            .next()
            .and_then(|name| name.split_once('-'))
            .unwrap_or_default();
        let gpu = self
            .gpus
            .iter()
            .find(|gpu| gpu.vgpu_boards.iter().any(|known| known == board));
        let mib = size
            .trim_end_matches(char::is_alphabetic)
            .parse::<u16>()
            .ok()
            .map(|gib| u32::from(gib) * 1024);
        let is_whole = gpu
            .and_then(|gpu| gpu.memory_mib)
            .is_some_and(|all| mib >= Some(all));
        (
            gpu.map(|gpu| gpu.name.to_string()),
            is_whole.then(|| FULL.into()),
        )
    }

    fn choose(
        &self,
        name: &str,
        profile: Option<&ProfileName>,
        clues: Clues,
    ) -> Result<Option<&Gpu>, String> {
        let mut choices = self
            .gpus
            .iter()
            .filter(|g| clues.pci_id.is_some_and(|id| g.pci_ids.contains(&id)))
            .collect_vec();
        if choices.is_empty() {
            choices = self.matching(name);
        }
        if let Some(profile) = profile {
            narrow(&mut choices, |gpu| {
                gpu.profile(&profile.to_string()).is_some()
            });
            narrow(&mut choices, |gpu| gpu.closest(profile).is_some());
        }
        let given = clues
            .model
            .map(|model| self.matching(model))
            .unwrap_or_default();
        narrow(&mut choices, |gpu| {
            given.iter().any(|other| other.name == gpu.name)
        });
        if let (None, Some(seen)) = (profile, clues.memory_mib) {
            narrow(&mut choices, |gpu| {
                gpu.memory_mib
                    .is_none_or(|mib| (seen / f64::from(mib) - 1.0).abs() < ROUNDING)
            });
        }
        narrow(&mut choices, |gpu| words(&gpu.name) == words(name));
        match choices[..] {
            [] => Ok(None),
            [gpu] => Ok(Some(gpu)),
            _ => Err(format!(
                "\"{name}\" could be {}; write one of these, or give it with --gpu",
                choices.iter().map(|gpu| &gpu.name).join(" or ")
            )),
        }
    }

    /// The catalog's name for a GPU. One that it lacks keeps its own, less the maker's.
    pub fn model(&self, name: &str, clues: Clues) -> Result<ArcStr, String> {
        let (name, profile) = split(name.trim());
        Ok(self
            .choose(name, profile.as_ref(), clues)?
            .map_or_else(|| uncatalogued(name), |gpu| gpu.name.clone()))
    }

    /// The GPU model and profile of a device. Either name may carry the other, as `A100D-3-40C` does.
    pub fn resolve(
        &self,
        gpu: &str,
        profile: &str,
        clues: Clues,
    ) -> Result<(ArcStr, ArcStr), Unresolved> {
        let gpu = &*bounded(gpu);
        let (gpu_says, profile_in_gpu) = split(gpu);
        let profile = if profile.trim().is_empty() && profile_in_gpu.is_some() {
            gpu
        } else {
            profile.trim()
        };
        let (profile_says, parsed) = split(profile);
        if profile_in_gpu.is_some() && profile_in_gpu != parsed {
            return Err(Unresolved::Profile(format!(
                "\"{profile}\" contradicts the GPU's name, \"{gpu}\"; fix one"
            )));
        }
        let name = [
            Some(gpu_says),
            parsed.as_ref().map(|_| profile_says),
            clues.model,
        ]
        .into_iter()
        .flatten()
        .find(|name| !words(name).is_empty())
        .ok_or_else(|| {
            Unresolved::Gpu("the GPU model is missing; fill this column or give --gpu".into())
        })?;
        let known = self
            .choose(name, parsed.as_ref(), clues)
            .map_err(Unresolved::Gpu)?;
        let profile = match (known, parsed) {
            _ if profile.is_empty() => {
                Err("the profile is missing; write `full` for a whole GPU".into())
            }
            _ if [MIXED, SHARD, UNKNOWN].contains(&profile) => Ok(profile.into()),
            (Some(gpu), _) => gpu.resolve_profile(profile).map(|p| p.name.clone()),
            (None, Some(parsed)) => Ok(parsed.to_string().into()),
            (None, None) if profile.eq_ignore_ascii_case(FULL) => Ok(FULL.into()),
            (None, None) => Err(format!(
                "\"{profile}\" is not a profile; write `full` or a name such as 1g.10gb"
            )),
        };
        Ok((
            known.map_or_else(|| uncatalogued(name), |gpu| gpu.name.clone()),
            profile.map_err(Unresolved::Profile)?,
        ))
    }
}

/// Without the maker and the suffixes, in a form that reads back as itself.
fn uncatalogued(name: &str) -> ArcStr {
    static TRIMMINGS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:(?:NVIDIA|Tesla)\s+)+|(?:[\s_-]| MIG)+$").expect("valid pattern")
    });
    TRIMMINGS.replace_all(name, "").as_ref().into()
}

/// Which of a device's two names is at fault, and why.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unresolved {
    #[error("{0}")]
    Gpu(String),
    #[error("{0}")]
    Profile(String),
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(gpu: &str, profile: &str) -> String {
        static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::embedded);
        CATALOG
            .resolve(gpu, profile, Clues::default())
            .map_or_else(|e| e.to_string(), |(g, p)| format!("{g} {p}"))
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
                assert_eq!(
                    catalog
                        .model(
                            name,
                            Clues {
                                pci_id,
                                ..Clues::default()
                            }
                        )
                        .unwrap(),
                    model
                );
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
            assert_eq!(resolve(gpu, profile), expected, "{gpu} / {profile}");
        }
    }

    #[test]
    fn an_ambiguous_or_wrong_name_lists_the_choices() {
        assert!(resolve("A100", "1g.10gb").contains("could be A100-40GB or A100-80GB"));
        assert!(resolve("NVIDIA H100", "full").contains("H100-SXM-80GB or H100-PCIe-80GB"));
        assert!(resolve("A100-40GB", "1g").contains("use one of 1g.5gb, 1g.10gb"));
        assert!(resolve("A100-40GB", "3g.40gb").contains("has no profile"));
        assert!(resolve("A30", "1g.5gb").contains("has no profile"));
    }

    #[test]
    fn clues_settle_a_shared_name() {
        let catalog = Catalog::embedded();
        let model = |name, clues| catalog.model(name, clues).unwrap();
        assert_eq!(
            model(
                "a100",
                Clues {
                    model: Some("A100-80GB"),
                    ..Clues::default()
                }
            ),
            "A100-80GB"
        );
        assert_eq!(
            model(
                "a100",
                Clues {
                    memory_mib: Some(40384.0),
                    ..Clues::default()
                }
            ),
            "A100-40GB"
        );
        assert_eq!(
            model(
                "NVIDIA H100",
                Clues {
                    pci_id: Some(0x2339_10DE),
                    ..Clues::default()
                }
            ),
            "H100-SXM-94GB"
        );
    }

    #[test]
    fn every_catalog_name_resolves_to_itself() {
        for gpu in &Catalog::embedded().gpus {
            for profile in &gpu.profiles {
                assert_eq!(
                    resolve(&gpu.name, &profile.name),
                    format!("{} {}", gpu.name, profile.name)
                );
            }
        }
    }
}
