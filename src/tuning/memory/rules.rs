//! Whether one profile has enough memory. Each rule is one function; docs/sizing.md sums them up.
//! It reads no run itself, and knows nothing of LLM servers.

use super::{runs::MemoryHistory, uses::MemoryUse};
use crate::{
    hardware::{Gpu, PerProfile, ProfileId},
    model::codes::Memory,
};

/// The facts that a profile's memory is judged by. Amounts are in MiB.
pub(super) struct GateRules<'a> {
    pub gpu: &'a Gpu,
    pub usable_mib: &'a PerProfile<Option<f64>>,
    pub history: &'a MemoryHistory<'a>,
    /// The largest run that ran out of memory, unanswered by a later success.
    pub oom: Option<MemoryUse<'a>>,
    /// The run that proves the smallest size.
    pub proof: Option<MemoryUse<'a>>,
    /// The highest peak that preallocation cannot explain.
    pub sure_need: Option<f64>,
    /// The highest peak, if it can stand for the need.
    pub believed_peak: Option<f64>,
    pub declared_mib: Option<f64>,
    pub headroom: f64,
}

impl GateRules<'_> {
    /// The first rule that applies decides.
    pub fn verdict(&self, profile: ProfileId) -> Memory {
        if self.is_ruled_out_by_oom(profile) || self.is_known_to_lack(profile, self.declared_mib) {
            Memory::TooSmall
        } else if self.is_proven(profile) || self.survived_oom(profile) {
            Memory::Fits
        } else if self.lacks_sure_need(profile) {
            Memory::TooSmall
        } else if self.is_known_to_hold(profile, self.declared_mib)
            || self.is_known_to_hold(profile, self.with_headroom(self.believed_peak))
        {
            Memory::Fits
        } else {
            Memory::Unknown
        }
    }

    /// Running out of memory rules out every profile that has no more, unless that profile has succeeded since.
    fn is_ruled_out_by_oom(&self, profile: ProfileId) -> bool {
        let Some(oom) = self.oom else {
            return false;
        };
        self.gpu[profile].memory_slices <= oom.memory_slices && !self.survived_oom(profile)
    }

    /// Whether the profile is larger than the one that ran out, has the same memory, and has succeeded since.
    fn survived_oom(&self, profile: ProfileId) -> bool {
        let Some(oom) = self.oom else {
            return false;
        };
        let size = self.gpu.size_of(profile);
        self.history.survived_beside(&oom, size)
    }

    /// A proof holds for its own size and all larger ones. It also holds for a smaller size that has the same memory
    /// slices, unless that is known to lack the proof's peak.
    fn is_proven(&self, profile: ProfileId) -> bool {
        let Some(proof) = self.proof else {
            return false;
        };
        if self.gpu[profile].memory_slices < proof.memory_slices {
            return false;
        }
        self.gpu.size_of(profile) >= proof.size || !self.is_known_to_lack(profile, proof.peak)
    }

    /// Whether the profile is known to have less than the sure need with headroom. No headroom is asked of a size that
    /// the job has filled and still worked on.
    fn lacks_sure_need(&self, profile: ProfileId) -> bool {
        let need = if self.history.filled_and_worked_on(self.gpu.size_of(profile)) {
            self.sure_need
        } else {
            self.with_headroom(self.sure_need)
        };
        self.is_known_to_lack(profile, need)
    }

    fn with_headroom(&self, peak: Option<f64>) -> Option<f64> {
        peak.map(|peak| peak * (1.0 + self.headroom))
    }

    /// False if the need or the profile's memory is unknown.
    fn is_known_to_lack(&self, profile: ProfileId, need: Option<f64>) -> bool {
        match (need, self.usable_mib[profile]) {
            (Some(need), Some(usable)) => need > usable,
            _ => false,
        }
    }

    /// False if the need is unknown, or nothing is known of the profile's memory.
    fn is_known_to_hold(&self, profile: ProfileId, need: Option<f64>) -> bool {
        match (need, self.least_usable_mib(profile)) {
            (Some(need), Some(usable)) => need <= usable,
            _ => false,
        }
    }

    /// The memory that a profile surely has. One with no known figure has at least that of any profile with no more
    /// memory slices, and a cautious part of what its name says.
    fn least_usable_mib(&self, profile: ProfileId) -> Option<f64> {
        if let Some(known) = self.usable_mib[profile] {
            return Some(known);
        }
        let gpu = self.gpu;
        gpu.ids()
            .filter(|other| gpu[*other].memory_slices <= gpu[profile].memory_slices)
            .filter_map(|other| self.usable_mib[other].or(gpu[other].cautious_memory_mib()))
            .reduce(f64::max)
    }
}
