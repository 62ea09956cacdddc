//! A number of a run that may be unknown. This module knows no units and no limits.

/// A number that may be unknown, in half the space of an `Option<f64>`. NaN stands for unknown.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading(f64);

impl Reading {
    pub fn get(self) -> Option<f64> {
        (!self.0.is_nan()).then_some(self.0)
    }
}

impl Default for Reading {
    fn default() -> Self {
        Self(f64::NAN)
    }
}

impl PartialEq for Reading {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl From<f64> for Reading {
    fn from(value: f64) -> Self {
        Self(value)
    }
}

impl From<Option<f64>> for Reading {
    fn from(value: Option<f64>) -> Self {
        value.map_or_else(Self::default, Self)
    }
}
