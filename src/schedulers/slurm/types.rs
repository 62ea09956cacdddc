//! How the site spells a profile's GRES type, or would. It knows no job, so it chooses no partition.

use std::collections::BTreeMap;

use crate::{
    hardware::{FULL, ProfileName},
    model::{
        Site,
        site::{Node, ResourceKind},
    },
};

/// Where a spelling comes from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum SpellingSource {
    /// The operator's `--gres`, or the site's listing.
    Site,
    /// The types that recorded jobs had.
    History,
    Guess,
}

/// The GRES type by which jobs would ask for a profile.
pub(super) struct SpeltType {
    pub gres_type: String,
    pub source: SpellingSource,
}

/// A profile of one GPU model, and the GRES type that it is known to have. The type is empty for untyped GPUs.
#[derive(Clone, Copy)]
struct TypedProfile<'a> {
    profile: &'a str,
    gres_type: &'a str,
}

/// Looks up the operator's `--gres` or `--partition`, by `MODEL:PROFILE` or else by `PROFILE`.
pub(super) fn set_by_operator<'a>(
    names: &'a BTreeMap<String, String>,
    model: &str,
    profile: &str,
) -> Option<&'a String> {
    names
        .get(&format!("{model}:{profile}"))
        .or(names.get(profile))
}

/// Guesses a type: a slice's profile, or the word of a whole GPU's name that has a digit, such as `a100`. Slurm takes any
/// part of the name that it detects.
pub(super) fn guessed_type(model: &str, profile: &str) -> String {
    if profile != FULL {
        return profile.into();
    }
    let mut words = model.split(|c: char| !c.is_ascii_alphanumeric());
    words
        .find(|word| word.contains(|c: char| c.is_ascii_digit()))
        .unwrap_or("nvidia")
        .to_ascii_lowercase()
}

/// Returns a profile's type among one model's `known` types, or spells a new slice after them. None if they show no
/// pattern to follow.
fn spelt_like<'a>(
    known: impl Iterator<Item = TypedProfile<'a>> + Clone,
    profile: &str,
) -> Option<String> {
    let mut typed = known.filter(|known| !known.gres_type.is_empty());
    if let Some(same) = typed.clone().find(|known| known.profile == profile) {
        return Some(same.gres_type.into());
    }
    if profile == FULL {
        return None;
    }
    if let Some(prefix) = typed
        .clone()
        .find_map(|known| before_profile(known.gres_type))
    {
        return Some(format!("{prefix}{profile}"));
    }
    // Slurm detects a slice under its GPU's detected name, followed by the profile.
    let detected =
        typed.find(|known| known.profile == FULL && known.gres_type.starts_with("nvidia_"))?;
    Some(format!("{}_{profile}", detected.gres_type))
}

/// Returns `a100-` for `a100-1g.10gb`, and an empty text for `1g.10gb`. None for a type that has no profile in it.
fn before_profile(gres_type: &str) -> Option<&str> {
    let (stem, _) = ProfileName::split(gres_type)?;
    if stem.is_empty() {
        return Some("");
    }
    // One separator follows the stem.
    gres_type.get(..stem.len() + 1)
}

fn listed_types<'a>(
    site: &'a Site,
    model: &'a str,
) -> impl Iterator<Item = TypedProfile<'a>> + Clone {
    site.offers_of(model)
        .filter(|offer| offer.resource_kind == ResourceKind::Gres)
        .filter_map(|offer| {
            Some(TypedProfile {
                profile: offer.profile.as_deref()?,
                gres_type: &offer.ask,
            })
        })
}

fn recorded_types<'a>(
    site: &'a Site,
    model: &'a str,
) -> impl Iterator<Item = TypedProfile<'a>> + Clone {
    site.spelling
        .in_history
        .iter()
        .filter(move |((of_model, _), _)| of_model == model)
        .map(|((_, profile), latest)| TypedProfile {
            profile,
            gres_type: &latest.gres_type,
        })
}

/// The types that `--gpu-type` gives to a model's whole GPUs.
fn declared_types<'a>(
    site: &'a Site,
    model: &'a str,
) -> impl Iterator<Item = TypedProfile<'a>> + Clone {
    site.spelling
        .whole_types
        .iter()
        .filter(move |(_, of_model)| of_model == model)
        .map(|(gres_type, _)| TypedProfile {
            profile: FULL,
            gres_type,
        })
}

/// Returns the type of a profile that may not exist yet, and what that spelling rests on.
pub(super) fn spelt(site: &Site, model: &str, profile: &str) -> SpeltType {
    if let Some(gres_type) = set_by_operator(&site.spelling.gres, model, profile) {
        return SpeltType {
            gres_type: gres_type.clone(),
            source: SpellingSource::Site,
        };
    }
    if let Some(gres_type) = spelt_like(listed_types(site, model), profile) {
        return SpeltType {
            gres_type,
            source: SpellingSource::Site,
        };
    }
    if let Some(gres_type) = spelt_like(recorded_types(site, model), profile) {
        return SpeltType {
            gres_type,
            source: SpellingSource::History,
        };
    }
    if let Some(gres_type) = spelt_like(declared_types(site, model), profile) {
        return SpeltType {
            gres_type,
            source: SpellingSource::Guess,
        };
    }
    SpeltType {
        gres_type: guessed_type(model, profile),
        source: SpellingSource::Guess,
    }
}

/// Gives each device of a recut node its type. A profile that the node has today keeps its type there.
pub(super) fn spell_devices(cut: &mut Node, today: &Node, site: &Site) {
    let todays_types: Vec<_> = today
        .devices
        .iter()
        .filter_map(|devices| {
            Some(TypedProfile {
                profile: devices.profile.as_deref()?,
                gres_type: &devices.ask,
            })
        })
        .collect();
    let is_untyped_today = matches!(
        todays_types[..],
        [TypedProfile {
            profile: FULL,
            gres_type: ""
        }]
    );
    // Slurm does not allow an untyped GPU beside a typed one.
    let may_stay_untyped = is_untyped_today && cut.devices.len() == 1;
    for devices in &mut cut.devices {
        let model = devices.gpu.as_deref().unwrap_or("");
        let profile = devices.profile.as_deref().unwrap_or(FULL);
        let kept = todays_types
            .iter()
            .find(|known| known.profile == profile && !known.gres_type.is_empty());
        devices.ask = if may_stay_untyped && profile == FULL {
            String::new()
        } else if let Some(kept) = kept {
            kept.gres_type.into()
        } else {
            spelt(site, model, profile).gres_type
        };
    }
}

/// Gives a node with slices its GPU model as a feature, unless it has that already. A type such as `1g.20gb` is the same
/// on several models, so a later listing would not settle the model, and no job could choose between them.
pub(super) fn name_model_in_features(cut: &mut Node) {
    for devices in cut.devices.iter().filter(|devices| devices.may_be_slices()) {
        if let Some(model) = &devices.gpu
            && !cut
                .labels
                .keys()
                .any(|feature| feature.eq_ignore_ascii_case(model))
        {
            cut.labels.insert(model.to_ascii_lowercase(), String::new());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_slice_is_spelt_as_the_sites_others_are() {
        let new = |known: &[(&'static str, &'static str)]| {
            let known = known
                .iter()
                .map(|&(profile, gres_type)| TypedProfile { profile, gres_type });
            spelt_like(known, "2g.20gb")
        };
        assert_eq!(
            new(&[(FULL, "a100"), ("1g.10gb", "a100-1g.10gb")]).unwrap(),
            "a100-2g.20gb"
        );
        assert_eq!(
            new(&[("1g.10gb", "1g.10gb"), (FULL, "nvidia_h200")]).unwrap(),
            "2g.20gb"
        );
        assert_eq!(
            new(&[(FULL, "nvidia_h100_80gb_hbm3")]).unwrap(),
            "nvidia_h100_80gb_hbm3_2g.20gb"
        );
        assert_eq!(new(&[(FULL, "a100"), ("1g.10gb", "small")]), None);
    }
}
