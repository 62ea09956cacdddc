//! GPU-hours of each sort, and their sums. It knows nothing of runs, or of whose hours they are.

use super::UsageFigures;
use crate::{decision::Action, model::hours::HoursHeld};

/// GPU-hours of each sort.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Hours {
    pub held: f64,
    /// The held hours that the advice is about.
    pub advised: f64,
    /// The held hours without work. None if no run's idle time is known.
    pub idle: Option<f64>,
    /// The idle hours that were in gaps of several hours.
    pub in_gaps: f64,
    /// The held hours of GPUs or replicas that the workload does not need.
    pub surplus: f64,
    /// What the workload's Action would free.
    pub savable: f64,
    /// The part of `savable` that needs neither a recut nor a measurement.
    pub savable_today: f64,
    /// What earlier moves have freed.
    pub saved: f64,
    /// The held hours that have an activity reading.
    pub read: f64,
    /// The `read` hours, each times its reading.
    pub busy: f64,
}

impl Hours {
    /// Sets `savable` to what an Action frees of the hours. That is 0 if it frees nothing, or an unknown part.
    pub(super) fn under(self, action: &Action) -> Self {
        let held = HoursHeld {
            all: Some(self.held),
            now: Some(self.advised),
            in_gaps: self.in_gaps,
            surplus: self.surplus,
            ..HoursHeld::default()
        };
        let savable = action.frees.and_then(|frees| frees.of(held)).unwrap_or(0.0);
        let savable_today = if action.kind.frees_hours_today() {
            savable
        } else {
            0.0
        };
        Self {
            savable,
            savable_today,
            ..self
        }
    }

    pub fn times(self, factor: f64) -> Self {
        Self {
            held: self.held * factor,
            advised: self.advised * factor,
            idle: self.idle.map(|idle| idle * factor),
            in_gaps: self.in_gaps * factor,
            surplus: self.surplus * factor,
            savable: self.savable * factor,
            savable_today: self.savable_today * factor,
            saved: self.saved * factor,
            read: self.read * factor,
            busy: self.busy * factor,
        }
    }

    /// The idle hours of the sum are those that are known, and None only if neither side's are.
    pub fn add(&mut self, other: Self) {
        self.held += other.held;
        self.advised += other.advised;
        self.idle = match (self.idle, other.idle) {
            (Some(ours), Some(theirs)) => Some(ours + theirs),
            (known, None) | (None, known) => known,
        };
        self.in_gaps += other.in_gaps;
        self.surplus += other.surplus;
        self.savable += other.savable;
        self.savable_today += other.savable_today;
        self.saved += other.saved;
        self.read += other.read;
        self.busy += other.busy;
    }
}

/// Hours over any GPU models, with their cost.
#[derive(Clone, Copy, Default)]
pub(super) struct PricedHours {
    hours: Hours,
    /// Each sort of hours times its price.
    cost: Hours,
    /// Whether some of the hours have no price, so that `cost` is too low to show.
    lacks_price: bool,
}

/// Rounds to six decimals, so that the order of a sum does not show in its last digits. Adding 0 turns -0 into 0.
fn rounded(number: f64) -> f64 {
    (number * 1e6).round() / 1e6 + 0.0
}

impl PricedHours {
    /// `price` is that of one GPU-hour.
    pub fn add(&mut self, hours: Hours, price: Option<f64>) {
        self.hours.add(hours);
        self.cost.add(hours.times(price.unwrap_or(0.0)));
        self.lacks_price |= price.is_none();
    }

    /// None if no hours were held, or any of them has no price.
    fn known_cost(self) -> Option<Hours> {
        if self.lacks_price || self.hours.held <= 0.0 {
            return None;
        }
        Some(self.cost)
    }

    /// The hours as mean numbers of GPUs over a period. None if the period's length is unknown, or 0.
    fn mean_gpus(self, period_h: Option<f64>) -> Option<Hours> {
        let period_h = period_h.filter(|hours| *hours > 0.0)?;
        Some(self.hours.times(1.0 / period_h))
    }

    /// The rounded figures that a report shows, for a period of so many hours.
    pub fn figures(self, period_h: Option<f64>) -> UsageFigures {
        let hours = self.hours;
        let cost = self.known_cost();
        let gpus = self.mean_gpus(period_h);
        UsageFigures {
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
            savable_today_gpu_hours: rounded(hours.savable_today),
        }
    }
}
