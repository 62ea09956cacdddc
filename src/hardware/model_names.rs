//! Finds the GPU model that a name means, as drivers, schedulers and people spell it. This module is given the models
//! to choose from, and does not know where a name came from.

use std::sync::LazyLock;

use arcstr::ArcStr;
use itertools::Itertools;
use regex::Regex;

use super::{Gpu, ProfileName, ROUNDING, profile_names::vgpu_board};

/// What else is known of a device, to tell apart GPUs that share a name.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ModelClues<'a> {
    /// The model that the user gave with `--gpu`.
    pub model: Option<&'a str>,
    pub pci_id: Option<u32>,
    /// The memory of a whole GPU.
    pub memory_mib: Option<f64>,
}

/// The words of a GPU name that tell models apart, sorted.
pub(super) fn words(name: &str) -> Vec<String> {
    const NOISE: [&str; 9] = [
        "", "nvidia", "com", "tesla", "grid", "mig", "gpu", "gres", "gb",
    ];
    name.to_ascii_lowercase()
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !NOISE.contains(word))
        .map(in_one_spelling)
        .sorted()
        .collect()
}

/// `80`, `80g` and `80gb` are one word, and so are `sxm` and `sxm4`.
fn in_one_spelling(word: &str) -> String {
    if let Ok(gigabytes) = word.trim_end_matches(['g', 'b']).parse::<u16>()
        && gigabytes < 1000
    {
        return format!("{gigabytes}gb");
    }
    if word.starts_with("sxm") {
        return "sxm".into();
    }
    word.into()
}

/// The words of each name that the catalog has for a model.
fn words_of_names(gpu: &Gpu) -> impl Iterator<Item = Vec<String>> {
    let product_names = gpu.product_names.iter().map(String::as_str);
    std::iter::once(gpu.name.as_str())
        .chain(product_names)
        .map(words)
}

fn has_exact_name(gpu: &Gpu, asked: &[String]) -> bool {
    words_of_names(gpu).any(|known| known == asked)
}

/// Whether a shortened name such as `a100` or `H100 SXM` could mean this model. The name must have a word such as
/// `a100`.
fn has_shortened_name(gpu: &Gpu, asked: &[String]) -> bool {
    let is_family =
        |word: &String| word.contains(|c: char| c.is_ascii_digit()) && !word.ends_with("gb");
    let known = words_of_names(gpu).flatten().collect_vec();
    asked.iter().any(is_family) && asked.iter().all(|word| known.contains(word))
}

/// Whether a name is the model's with its size added. Drivers print sizes that the catalog's names lack: `H200 141GB`.
fn has_name_with_size(gpu: &Gpu, asked: &[String]) -> bool {
    let without_size = asked
        .iter()
        .filter(|word| !is_size_of(gpu, word))
        .cloned()
        .collect_vec();
    has_exact_name(gpu, &without_size)
}

/// Whether a word such as `141gb` is within 3% of the model's memory. False if that memory is unknown.
fn is_size_of(gpu: &Gpu, word: &str) -> bool {
    let (Some(digits), Some(mib)) = (word.strip_suffix("gb"), gpu.memory_mib) else {
        return false;
    };
    let Ok(gigabytes) = digits.parse::<f64>() else {
        return false;
    };
    (gigabytes * 1024.0 / f64::from(mib) - 1.0).abs() < 0.03
}

/// The models among `gpus` that a name could mean. Ever looser rules are tried, until one finds any.
pub(super) fn matching<'a>(gpus: &'a [Gpu], name: &str) -> Vec<&'a Gpu> {
    if let Some(board) = vgpu_board(name) {
        let has_board = |gpu: &&Gpu| {
            gpu.vgpu_boards
                .iter()
                .any(|known| known.eq_ignore_ascii_case(board))
        };
        return gpus.iter().filter(has_board).collect();
    }
    let mut asked = words(name);
    // The device plugin adds this word to the name of a time-sliced GPU.
    asked.retain(|word| word != "shared");
    for rule in [has_exact_name, has_shortened_name] {
        let found = gpus.iter().filter(|gpu| rule(gpu, &asked)).collect_vec();
        if !found.is_empty() {
            return found;
        }
    }
    // Drivers may add the kind of memory, as in `HBM3e`.
    asked.retain(|word| !word.starts_with("hbm"));
    for rule in [has_shortened_name, has_name_with_size] {
        let found = gpus.iter().filter(|gpu| rule(gpu, &asked)).collect_vec();
        if !found.is_empty() {
            return found;
        }
    }
    Vec::new()
}

/// Keeps the choices that pass, unless none does.
fn narrow(choices: &mut Vec<&Gpu>, passes: impl Fn(&Gpu) -> bool) {
    if choices.iter().any(|gpu| passes(gpu)) {
        choices.retain(|gpu| passes(gpu));
    }
}

/// Whether a whole GPU of this model could report so much memory. True if the catalog has no figure.
fn may_report_memory(gpu: &Gpu, reported_mib: f64) -> bool {
    gpu.memory_mib
        .is_none_or(|mib| (reported_mib / f64::from(mib) - 1.0).abs() < ROUNDING)
}

/// The one model that a name means, given the device's profile and the other clues. None if the name means none of
/// `gpus`, and an error if it could still mean several.
pub(super) fn choose<'a>(
    gpus: &'a [Gpu],
    name: &str,
    profile: Option<&ProfileName>,
    clues: ModelClues,
) -> Result<Option<&'a Gpu>, String> {
    let mut choices = Vec::new();
    if let Some(pci_id) = clues.pci_id {
        choices.extend(gpus.iter().filter(|gpu| gpu.pci_ids.contains(&pci_id)));
    }
    if choices.is_empty() {
        choices = matching(gpus, name);
    }
    if let Some(profile) = profile {
        narrow(&mut choices, |gpu| {
            gpu.profile(&profile.to_string()).is_some()
        });
        narrow(&mut choices, |gpu| gpu.closest_profile(profile).is_some());
    }
    if let Some(model) = clues.model {
        let given = matching(gpus, model);
        narrow(&mut choices, |gpu| {
            given.iter().any(|other| other.name == gpu.name)
        });
    }
    // The memory of an instance says nothing of the whole GPU's.
    if let (None, Some(mib)) = (profile, clues.memory_mib) {
        narrow(&mut choices, |gpu| may_report_memory(gpu, mib));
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

/// Whether a name has a word that reads as a GPU model, such as `v100`, and which is none of `gpus`, even without the
/// letters at its end.
pub(super) fn has_word_of_other_model(gpus: &[Gpu], name: &str) -> bool {
    static MODEL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(([ahklmptvb]|mi|rtxa?|gtx|g[bh])[0-9]{1,4}[a-z]{0,3}|[0-9]{4}(ti|ada)?|rtx|gtx|titan.*|quadro|gaudi.?)$")
            .expect("valid pattern")
    });
    words(name).iter().any(|word| {
        MODEL.is_match(word)
            && matching(gpus, word.trim_end_matches(char::is_alphabetic)).is_empty()
    })
}

/// The name for a model that the catalog lacks: its own, without the maker and the suffixes, in a form that reads back
/// as itself.
pub(super) fn uncatalogued(name: &str) -> ArcStr {
    static TRIMMINGS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:(?:NVIDIA|Tesla)\s+)+|(?:[\s_-]| MIG)+$").expect("valid pattern")
    });
    TRIMMINGS.replace_all(name, "").as_ref().into()
}
