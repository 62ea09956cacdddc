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
    /// Returns whether a profile has enough memory. The first of these rules that applies decides:
    ///
    /// 1. Too small, if a run ran out of memory with as much, or the targets file declares more.
    /// 2. Fits, if a run succeeded with as little.
    /// 3. Too small, if the profile has less than the job surely needs.
    /// 4. Fits, if the profile holds the declared memory, or the believed peak with headroom.
    /// 5. Otherwise `Unknown`, as when no run has a peak.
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

    /// Whether a run ran out of memory with at least as many memory slices as this profile has. False if none ran out,
    /// or if the profile is a larger size with the same memory that has succeeded since.
    fn is_ruled_out_by_oom(&self, profile: ProfileId) -> bool {
        let Some(oom) = self.oom else {
            return false;
        };
        self.gpu[profile].memory_slices <= oom.memory_slices && !self.survived_oom(profile)
    }

    /// Whether the profile is larger than the one that ran out, has the same memory, and has succeeded since. False if
    /// no run ran out.
    fn survived_oom(&self, profile: ProfileId) -> bool {
        let Some(oom) = self.oom else {
            return false;
        };
        let size = self.gpu.size_of(profile);
        self.history.survived_beside(&oom, size)
    }

    /// Whether the successful run in `proof` shows that this profile has enough memory. The profile must have at least
    /// that run's memory slices. If it is a smaller size, it must also not be known to have less than that run's peak.
    /// False without such a run.
    fn is_proven(&self, profile: ProfileId) -> bool {
        let Some(proof) = self.proof else {
            return false;
        };
        if self.gpu[profile].memory_slices < proof.memory_slices {
            return false;
        }
        self.gpu.size_of(profile) >= proof.size || !self.is_known_to_lack(profile, proof.peak)
    }

    /// Whether the profile is known to have less memory than the job surely needs, with headroom. No headroom is asked
    /// of a size that the job has filled and still worked on. False if the need or the profile's memory is unknown.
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

    /// Whether the profile has less memory than `need`. False if either is unknown.
    fn is_known_to_lack(&self, profile: ProfileId, need: Option<f64>) -> bool {
        match (need, self.usable_mib[profile]) {
            (Some(need), Some(usable)) => need > usable,
            _ => false,
        }
    }

    /// Whether the memory that the profile surely has covers `need`. False if the need is unknown, or nothing is known
    /// of the profile's memory.
    fn is_known_to_hold(&self, profile: ProfileId, need: Option<f64>) -> bool {
        match (need, self.least_usable_mib(profile)) {
            (Some(need), Some(usable)) => need <= usable,
            _ => false,
        }
    }

    /// Returns the memory that a profile surely has. If its own figure is unknown, that is the most of any profile with
    /// no more memory slices, each by its known figure or else by a cautious reading of its name. None if none of them
    /// has either.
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
