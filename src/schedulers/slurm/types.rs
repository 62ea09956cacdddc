//! How the site spells a profile's GRES type, or would.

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
pub(super) enum Basis {
    Site,
    History,
    Guess,
}

/// The operator's word, by `MODEL:PROFILE` or else by `PROFILE`.
pub(super) fn named<'a>(
    names: &'a BTreeMap<String, String>,
    model: &str,
    profile: &str,
) -> Option<&'a String> {
    names
        .get(&format!("{model}:{profile}"))
        .or(names.get(profile))
}

/// Slurm takes any part of the name that it detects.
pub(super) fn plain(model: &str, profile: &str) -> String {
    if profile != FULL {
        return profile.into();
    }
    let mut words = model.split(|c: char| !c.is_ascii_alphanumeric());
    words
        .find(|word| word.contains(|c: char| c.is_ascii_digit()))
        .unwrap_or("nvidia")
        .to_ascii_lowercase()
}

/// `known` are one model's profiles and their types. A new slice is spelt as another is, or after the detected name.
fn like<'a>(
    known: impl Iterator<Item = (&'a str, &'a str)> + Clone,
    profile: &str,
) -> Option<String> {
    let mut known = known.filter(|(_, kind)| !kind.is_empty());
    let same = known
        .clone()
        .find(|(its, _)| *its == profile)
        .map(|(_, kind)| kind.to_string());
    if same.is_some() || profile == FULL {
        return same;
    }
    let of_slice = known.clone().find_map(|(_, kind)| {
        let (stem, _) = ProfileName::split(kind)?;
        kind.get(..stem.len() + usize::from(!stem.is_empty()))
    });
    let detected = known
        .find(|(its, kind)| *its == FULL && kind.starts_with("nvidia_"))
        .map(|(_, kind)| format!("{kind}_"));
    Some(format!(
        "{}{profile}",
        of_slice.map(String::from).or(detected)?
    ))
}

/// The type of a profile that may not exist yet.
pub(super) fn spelt(site: &Site, model: &str, profile: &str) -> (String, Basis) {
    let spelling = &site.spelling;
    let offered = site
        .offers_of(model)
        .filter(|offer| offer.resource_kind == ResourceKind::Gres);
    let listed = offered.filter_map(|offer| Some((offer.profile.as_deref()?, offer.ask.as_str())));
    let seen = spelling
        .in_history
        .iter()
        .filter(|((its, _), _)| its == model);
    let declared = spelling
        .whole_types
        .iter()
        .filter(|(_, its)| its == model)
        .map(|(kind, _)| (FULL, kind.as_str()));
    (named(&spelling.gres, model, profile)
        .cloned()
        .or_else(|| like(listed, profile))
        .map(|kind| (kind, Basis::Site)))
    .or_else(|| {
        Some((
            like(
                seen.map(|((_, its), (_, kind))| (its.as_str(), kind.as_str())),
                profile,
            )?,
            Basis::History,
        ))
    })
    .or_else(|| Some((like(declared, profile)?, Basis::Guess)))
    .unwrap_or_else(|| (plain(model, profile), Basis::Guess))
}

/// A node keeps its own spelling. Slurm does not allow an untyped GPU beside a typed one.
pub(super) fn spell_devices(cut: &mut Node, today: &Node, site: &Site) {
    let own = today
        .devices
        .iter()
        .filter_map(|devices| Some((devices.profile.as_deref()?, devices.ask.as_str())));
    let stays_untyped = cut.devices.len() == 1 && own.clone().eq([(FULL, "")]);
    for devices in &mut cut.devices {
        let (model, profile) = (
            devices.gpu.as_deref().unwrap_or(""),
            devices.profile.as_deref().unwrap_or(FULL),
        );
        let kept = own
            .clone()
            .find(|(its, kind)| *its == profile && !kind.is_empty())
            .map(|(_, kind)| kind.to_string());
        devices.ask = if stays_untyped && profile == FULL {
            String::new()
        } else {
            kept.unwrap_or_else(|| spelt(site, model, profile).0)
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_slice_is_spelt_as_the_sites_others_are() {
        let new = |known: &[(&'static str, &'static str)]| like(known.iter().copied(), "2g.20gb");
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
