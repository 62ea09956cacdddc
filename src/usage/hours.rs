//! GPU-hours of each sort, and their sums.

use super::Figures;
use crate::model::hours::{Frees, HoursHeld};

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Hours {
    pub held: f64,
    /// Those of `held` that the advice is about.
    pub advised: f64,
    pub idle: Option<f64>,
    /// Those of `idle` that were in gaps of hours.
    pub in_gaps: f64,
    pub savable: f64,
    pub saved: f64,
    /// Those of `held` that have an activity reading, and the same times that reading.
    pub read: f64,
    pub busy: f64,
}

impl Hours {
    /// With the hours that an Action frees as `savable`.
    pub(super) fn under(self, frees: Option<Frees>) -> Self {
        let held = HoursHeld {
            all: Some(self.held),
            now: Some(self.advised),
            in_gaps: self.in_gaps,
            ..HoursHeld::default()
        };
        let savable = frees.and_then(|frees| frees.of(held)).unwrap_or(0.0);
        Self { savable, ..self }
    }

    pub fn times(self, factor: f64) -> Self {
        Self {
            held: self.held * factor,
            advised: self.advised * factor,
            idle: self.idle.map(|idle| idle * factor),
            in_gaps: self.in_gaps * factor,
            savable: self.savable * factor,
            saved: self.saved * factor,
            read: self.read * factor,
            busy: self.busy * factor,
        }
    }

    pub fn add(&mut self, other: Self) {
        self.held += other.held;
        self.advised += other.advised;
        self.idle = self.idle.into_iter().chain(other.idle).reduce(|a, b| a + b);
        self.in_gaps += other.in_gaps;
        self.savable += other.savable;
        self.saved += other.saved;
        self.read += other.read;
        self.busy += other.busy;
    }
}

/// Hours over any GPU models, with their cost.
#[derive(Clone, Copy, Default)]
pub(super) struct Priced {
    hours: Hours,
    cost: Hours,
    lacks_price: bool,
}

/// So that the order of a sum does not show in its last digits.
fn rounded(number: f64) -> f64 {
    (number * 1e6).round() / 1e6 + 0.0
}

impl Priced {
    pub fn add(&mut self, hours: Hours, price: Option<f64>) {
        self.hours.add(hours);
        self.cost.add(hours.times(price.unwrap_or(0.0)));
        self.lacks_price |= price.is_none();
    }

    /// `length_h` is that of the period.
    pub fn figures(self, length_h: Option<f64>) -> Figures {
        let (hours, cost) = (
            self.hours,
            Some(self.cost).filter(|_| !self.lacks_price && self.hours.held > 0.0),
        );
        let gpus = length_h
            .filter(|length| *length > 0.0)
            .map(|length| hours.times(1.0 / length));
        Figures {
            held_gpu_hours: rounded(hours.held),
            idle_gpu_hours: hours.idle.map(rounded),
            savable_gpu_hours: rounded(hours.savable),
            saved_gpu_hours: rounded(hours.saved),
            activity: (hours.read > 0.0).then(|| rounded(hours.busy / hours.read)),
            held_gpus: gpus.map(|gpus| rounded(gpus.held)),
            idle_gpus: gpus.and_then(|gpus| gpus.idle).map(rounded),
            savable_gpus: gpus.map(|gpus| rounded(gpus.savable)),
            saved_gpus: gpus.map(|gpus| rounded(gpus.saved)),
            held_cost: cost.map(|cost| rounded(cost.held)),
            idle_cost: cost.and_then(|cost| cost.idle).map(rounded),
            savable_cost: cost.map(|cost| rounded(cost.savable)),
            saved_cost: cost.map(|cost| rounded(cost.saved)),
        }
    }
}
