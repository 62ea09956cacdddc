//! The measures of how busy an instance is, and where they come from.
//!
//! This module knows no source's field ids or series names.

use std::{
    collections::BTreeMap,
    ops::{Index, IndexMut},
};

use serde::{Deserialize, Deserializer, Serialize};
use strum::{EnumString, IntoStaticStr};

use super::{Run, run::Reading};

/// A measure of how busy an instance is, from 0 to 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Counter {
    Sm,
    Engine,
    Dram,
    Occupancy,
    Tensor,
    Decoder,
}

impl Counter {
    /// In the order of declaration, which [`PerCounter`] relies on.
    pub const ALL: [Self; 6] = [
        Self::Sm,
        Self::Engine,
        Self::Dram,
        Self::Occupancy,
        Self::Tensor,
        Self::Decoder,
    ];

    /// The field of `run` that holds this counter.
    pub fn column(self, run: &mut Run) -> &mut Reading {
        match self {
            Self::Sm => &mut run.sm_active,
            Self::Engine => &mut run.gr_engine_active,
            Self::Dram => &mut run.dram_active,
            Self::Occupancy => &mut run.sm_occupancy,
            Self::Tensor => &mut run.tensor_active,
            Self::Decoder => &mut run.decoder_active,
        }
    }
}

/// Returns `reading` if it is from 0 to 1, and otherwise None. A saturated GPM counter overshoots by a rounding error,
/// which is taken as 1.
pub(crate) fn possible_ratio(reading: f64) -> Option<f64> {
    const HIGHEST_ROUNDING: f64 = 1.01;
    if !(0.0..=HIGHEST_ROUNDING).contains(&reading) {
        return None;
    }
    Some(reading.min(1.0))
}

/// One value for each [`Counter`]. The values are stored by name, so that a counter which is added later starts out
/// empty.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct PerCounter<T>([T; Counter::ALL.len()]);

impl<T> PerCounter<T> {
    pub fn new(value: impl FnMut(Counter) -> T) -> Self {
        Self(Counter::ALL.map(value))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

impl<T> Index<Counter> for PerCounter<T> {
    type Output = T;

    fn index(&self, counter: Counter) -> &T {
        &self.0[counter as usize]
    }
}

impl<T> IndexMut<Counter> for PerCounter<T> {
    fn index_mut(&mut self, counter: Counter) -> &mut T {
        &mut self.0[counter as usize]
    }
}

impl<T: Serialize> Serialize for PerCounter<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Counter::ALL.map(|counter| (counter, &self[counter])))
    }
}

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for PerCounter<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut by_name = BTreeMap::<Counter, T>::deserialize(deserializer)?;
        Ok(Self::new(|counter| {
            by_name.remove(&counter).unwrap_or_default()
        }))
    }
}

/// An instance's reading of each counter. None is a counter that was not read.
pub(crate) type Activity = PerCounter<Option<f64>>;

impl Activity {
    /// Whether either of the counters that a job can be sized by was read.
    pub fn is_known(&self) -> bool {
        self[Counter::Sm].is_some() || self[Counter::Engine].is_some()
    }
}

/// What read an instance's activity.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum CounterSource {
    Nvml,
    Gpm,
    Dcgm,
    DcgmExporter,
    SlurmJobExporter,
    Hami,
    Simulated,
}

impl CounterSource {
    pub const fn name(self) -> &'static str {
        self.into_str()
    }

    /// None for any other name, such as that of a scheduler's accounting.
    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }
}
