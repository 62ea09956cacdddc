//! Chooses the idle device on which a trial would teach the most. This module reads no GPU, and runs nothing.

use itertools::Itertools;

use super::devices::TrialDevice;
use crate::{
    advisor::Advisor,
    error::{Error, Result},
    model::{Run, codes::Memory},
    tuning::Advice,
};

/// The devices among which the next trial is chosen.
pub(super) struct DeviceChoice<'a> {
    pub advisor: &'a Advisor,
    pub idle: &'a [TrialDevice],
}

impl<'a> DeviceChoice<'a> {
    /// Returns a device of the first of `profiles`, or None if the list is empty. Fails if any of the profiles has no
    /// idle device, so that the user hears of it before a run that may take hours.
    pub fn first_asked_for(&self, profiles: &[String]) -> Result<Option<&'a TrialDevice>> {
        let mut devices = Vec::new();
        for name in profiles {
            let device = self
                .idle
                .iter()
                .find(|device| self.has_profile(device, name));
            devices.push(device.ok_or_else(|| self.none_idle(name))?);
        }
        Ok(devices.first().copied())
    }

    /// Whether `name` is any spelling of the device's profile.
    fn has_profile(&self, device: &TrialDevice, name: &str) -> bool {
        self.advisor
            .gpu(&device.model)
            .resolve_profile(name)
            .is_ok_and(|profile| profile.name == device.id.profile)
    }

    /// The devices whose profile none of the `done` runs had, smallest first. A profile that the catalog lacks counts as
    /// the smallest.
    pub fn untried_by_size(&self, done: &[Run]) -> Vec<&'a TrialDevice> {
        let rank = |device: &TrialDevice| self.advisor.gpu(&device.model).id(&device.id.profile);
        self.idle
            .iter()
            .filter(|device| done.iter().all(|run| run.profile != device.id.profile))
            .sorted_by_key(|device| rank(device))
            .collect()
    }

    /// The error that no `wanted` device is idle, with the profiles of the devices that are.
    pub fn none_idle(&self, wanted: &str) -> Error {
        let profiles = if self.idle.is_empty() {
            "none".into()
        } else {
            let all = self.idle.iter().map(|device| &device.id.profile);
            all.unique().join(", ")
        };
        Error::Unavailable(format!("no idle {wanted} on this node (idle: {profiles})"))
    }
}

/// Whether the device is of the advice's GPU model, and is not known to have too little memory.
pub(super) fn may_fit(device: &TrialDevice, advice: &Advice) -> bool {
    let Some(candidate) = advice.candidate(&device.id.profile) else {
        return false;
    };
    candidate.memory != Memory::TooSmall && device.model == advice.gpu
}

/// The device whose share of a GPU is nearest, as a ratio, to that of the profile that the advice wants tried. The
/// earlier device wins a tie. None if the advice wants no trial.
pub(super) fn nearest_to_next_trial<'a>(
    devices: &[&'a TrialDevice],
    advice: &Advice,
) -> Option<&'a TrialDevice> {
    let wanted_share = advice.candidate(advice.next_trial.as_deref()?)?.share;
    let with_distances = devices.iter().filter_map(|device| {
        let share = advice.candidate(&device.id.profile)?.share;
        Some((*device, (share / wanted_share).ln().abs()))
    });
    let (nearest, _) = with_distances.min_by(|(_, a), (_, b)| a.total_cmp(b))?;
    Some(nearest)
}
