//! One MIG profile, and the part of a GPU that it has. A profile does not know its model's other profiles.

use std::cmp::Ordering;

use arcstr::ArcStr;
use serde::Deserialize;

use super::{FULL, ProfileName, ROUNDING, Size};

/// No GPU has more slices of either kind, or more slots, than this.
pub(super) const MOST_SLICES: u32 = 16;

/// One kind of GPU instance, or the whole GPU.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Profile {
    pub name: ArcStr,
    pub memory_slices: u32,
    pub sm_count: Option<u32>,
    /// Usable memory, which is below the figure in the name.
    pub memory_mib: Option<u32>,
    /// Whether `memory_mib` is the site's, because the catalog has none.
    #[serde(skip)]
    pub has_memory_from_site: bool,
    /// Instances of this profile that one GPU can hold.
    pub max: u32,
    /// The slots at which an instance may start. Empty if the catalog does not know them.
    #[serde(default)]
    pub starts: Vec<u32>,
    /// The slots that an instance takes, from its start.
    #[serde(default, rename = "size")]
    pub slots: u32,
    #[serde(skip)]
    pub(super) size: Size,
    /// The catalog says so only where a profile has no video decoder.
    pub(super) decoder: Option<bool>,
    #[serde(skip)]
    pub compute_slices: u32,
    /// What the profile costs: the larger of its shares of the compute slices and of the memory slices.
    #[serde(skip)]
    pub share: f64,
    #[serde(skip)]
    pub resources: ProfileResources,
}

/// What a profile offers a job, as parts of the whole GPU.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct ProfileResources {
    pub sms: f64,
    pub bandwidth: f64,
}

impl ProfileResources {
    /// The log of the factor by which the resource that shrinks most does so, on the way to `smaller`.
    pub fn log_loss(self, smaller: Self) -> f64 {
        (self.sms / smaller.sms)
            .max(self.bandwidth / smaller.bandwidth)
            .max(1.0)
            .ln()
    }
}

impl Profile {
    /// False for a profile whose placements the catalog does not know.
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

    /// A low estimate of the usable memory, from the profile's name alone. None for the whole GPU, whose name has no
    /// size.
    pub fn cautious_memory_mib(&self) -> Option<f64> {
        /// The least in the catalog is 89%, of an H200's 1g.18gb.
        const LEAST_USABLE: f64 = 0.85;
        let gigabytes = ProfileName::parse(&self.name)?.gigabytes;
        Some((LEAST_USABLE * 1024.0 * f64::from(gigabytes)).floor())
    }

    pub fn has_decoder(&self) -> bool {
        self.decoder.unwrap_or(true)
    }

    /// Checks a profile from a catalog's file, and works out its parts of `whole`, which is the same model with MIG
    /// off.
    pub(super) fn derive_shares(&mut self, whole: &Self) -> Result<(), String> {
        self.compute_slices = match ProfileName::parse(&self.name) {
            Some(parsed) if parsed.to_string() == self.name => parsed.slices,
            _ => {
                return Err(format!(
                    "\"{}\" is not a profile name such as 1g.10gb",
                    self.name
                ));
            }
        };
        let compute = f64::from(self.compute_slices) / f64::from(whole.compute_slices);
        let bandwidth = f64::from(self.memory_slices) / f64::from(whole.memory_slices);
        let sms = match (self.sm_count, whole.sm_count) {
            (Some(own), Some(all)) => f64::from(own) / f64::from(all),
            // Slices stand in for SMs where a count is missing.
            _ => compute,
        };
        let is_a_part = |part: f64| part > 0.0 && part <= 1.0;
        if !(is_a_part(compute) && is_a_part(bandwidth) && is_a_part(sms)) {
            return Err(format!(
                "{} must have at least one slice and SM, and no more than the GPU",
                self.name
            ));
        }
        let fits_at =
            |start: &u32| self.slots > 0 && start.saturating_add(self.slots) <= MOST_SLICES;
        if !self.starts.iter().all(fits_at) {
            return Err(format!(
                "{} needs a `size` above 0, and placements that end by {MOST_SLICES}",
                self.name
            ));
        }
        self.share = compute.max(bandwidth);
        self.resources = ProfileResources { sms, bandwidth };
        Ok(())
    }

    /// Orders profiles by share. The profiles of one size stand side by side, with the plain one first.
    pub(super) fn smallest_first(&self, other: &Self) -> Ordering {
        self.share
            .total_cmp(&other.share)
            .then(self.compute_slices.cmp(&other.compute_slices))
            .then(self.memory_slices.cmp(&other.memory_slices))
            .then(other.is_plain().cmp(&self.is_plain()))
            .then(self.name.cmp(&other.name))
    }

    /// The whole GPU is a size of its own, apart from the instance that has all its slices.
    pub(super) fn has_size_of(&self, other: &Self) -> bool {
        self.compute_slices == other.compute_slices
            && self.memory_slices == other.memory_slices
            && self.is_full() == other.is_full()
    }

    /// By what part the gigabytes in `asked` differ from those in the profile's name. None if `asked` cannot mean it.
    pub(super) fn gap_to(&self, asked: &ProfileName) -> Option<f64> {
        let own = ProfileName::parse(&self.name)?;
        if own.slices != asked.slices || own.suffix != asked.suffix {
            return None;
        }
        let gap = f64::from(own.gigabytes.abs_diff(asked.gigabytes)) / f64::from(own.gigabytes);
        // Slurm's fallback names a profile by its usable memory, rounded up.
        let is_slurms_name = self
            .memory_mib
            .is_some_and(|mib| mib.div_ceil(1024) == asked.gigabytes);
        if gap <= ROUNDING || is_slurms_name {
            Some(gap)
        } else {
            None
        }
    }
}
