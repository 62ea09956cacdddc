//! Finds a MIG profile in a name, as NVML, DCGM, Kubernetes, Slurm and vGPU spell it. This module does not know which
//! profiles any model has.

use std::{fmt, sync::LazyLock};

use regex::Regex;

/// The groups are the slices, the gigabytes, the character before a variant, and the variant.
static PROFILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)(?:^|[ _:/.-])(?:[0-9]c\.)?([0-9]{1,2})g\.([0-9]{1,4})gb(?:([ +._-])(me\.all|me|gfx))?$")
        .expect("valid pattern")
});
/// A vGPU type such as `GRID A100D-1-10CME`. The groups are the board, the slices, the gigabytes and a variant.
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
    /// A variant such as `+me`, or nothing.
    pub suffix: &'static str,
}

impl ProfileName {
    /// Reads the profile that `text` ends with. None if it ends with no profile.
    pub fn parse(text: &str) -> Option<Self> {
        Self::split(text).map(|(_, name)| name)
    }

    /// What stands before the profile, and the profile.
    pub fn split(text: &str) -> Option<(&str, Self)> {
        let found = PROFILE.captures(text)?;
        let variant = found.get(4).map_or("", |variant| variant.as_str());
        // After any separator but `-`, `me` means with media engines.
        let suffix = if variant.eq_ignore_ascii_case("me") && &found[3] == "-" {
            "-me"
        } else {
            suffix_for(variant)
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

/// NVIDIA's own spelling of a variant. Empty for no variant.
fn suffix_for(variant: &str) -> &'static str {
    match variant.to_ascii_lowercase().as_str() {
        "me" => "+me",
        "nome" => "-me",
        "me.all" | "meall" => "+me.all",
        "gfx" => "+gfx",
        _ => "",
    }
}

/// The board in the name of a vGPU that is backed by MIG, such as `A100D` in `A100D-3-40C`. None for any other name.
pub(super) fn vgpu_board(name: &str) -> Option<&str> {
    Some(VGPU.captures(name)?.get(1)?.as_str())
}

/// The profile of a vGPU that is backed by MIG. None for any other name.
fn vgpu_profile(name: &str) -> Option<ProfileName> {
    let found = VGPU.captures(name)?;
    let variant = found.get(4).map_or("", |variant| variant.as_str());
    Some(ProfileName {
        slices: found[2].parse().ok()?,
        gigabytes: found[3].parse().ok()?,
        suffix: suffix_for(variant),
    })
}

/// What the name of a device says of its GPU model, and of its profile.
pub(super) struct DeviceNameParts<'a> {
    pub model: &'a str,
    /// None if the name has no profile.
    pub profile: Option<ProfileName>,
}

impl<'a> DeviceNameParts<'a> {
    pub fn of(name: &'a str) -> Self {
        if let Some(profile) = vgpu_profile(name) {
            // The whole name is kept, because a board is only recognised within one.
            return Self {
                model: name,
                profile: Some(profile),
            };
        }
        match ProfileName::split(name) {
            Some((model, profile)) => Self {
                model,
                profile: Some(profile),
            },
            None => Self {
                model: name,
                profile: None,
            },
        }
    }
}
