//! A workload's GPU-hours, and which of them an Action frees. `usage` counts them, so this module knows no runs or
//! periods.

/// The GPU-hours that one workload held. None means that no run has a known figure.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct HoursHeld {
    pub all: Option<f64>,
    /// The hours of the runs that the advice is about.
    pub now: Option<f64>,
    /// The part of `all` in which the workload did no work.
    pub idle: Option<f64>,
    /// The part of `idle` that was in gaps of four hours or more.
    pub in_gaps: f64,
    /// The hours of the GPUs or replicas that the workload does not need.
    pub surplus: f64,
    /// The hours that were freed by running on less than the workload once had.
    pub saved: Option<f64>,
}

/// Which hours an Action frees, in any period.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum FreedHours {
    /// Every hour that the workload held.
    All,
    /// The hours in its long idle gaps.
    Gaps,
    /// The hours of the GPUs or replicas that it does not need.
    Surplus,
    /// This part of the hours that the advice is about. The part is negative where the Action costs more.
    Part(f64),
}

impl FreedHours {
    /// The GPU-hours that are freed. None if the hours that they are a part of are unknown.
    pub fn of(self, hours: HoursHeld) -> Option<f64> {
        match self {
            Self::All => hours.all,
            Self::Gaps => Some(hours.in_gaps),
            Self::Surplus => Some(hours.surplus),
            Self::Part(part) => Some(hours.now? * part),
        }
    }
}
