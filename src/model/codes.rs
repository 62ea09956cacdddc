//! The fixed words that advice is made of, each with its name in JSON. It knows no rule that chooses among them.

use serde::Serialize;
use strum::IntoStaticStr;
use utoipa::ToSchema;

use super::{
    display::{show_duration, show_number},
    rounding::tidy,
};

/// How the size that a workload needs compares with the size that it has.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, ToSchema, IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// A smaller profile meets the target.
    Shrink,
    /// The current profile is the smallest that is known to meet the target.
    Keep,
    /// The target needs a larger profile.
    Grow,
    /// No profile is known to meet the target.
    NoFit,
    /// MIG does not apply, or the runs say too little.
    Unsizable,
}

impl Verdict {
    /// The name in JSON.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A measure of speed.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, ToSchema, IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Metric {
    /// Seconds for one run.
    DurationS,
    /// Units per second, of one process.
    Throughput,
    /// Milliseconds for one request or step.
    LatencyMs,
    /// Time as a multiple of that on the largest profile seen.
    Slowdown,
    /// The slowdown in the moments in which a session or a service works.
    BurstSlowdown,
}

impl Metric {
    /// The name in JSON.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// A value with its unit, such as `2h` or `1.25x`.
    pub(crate) fn show(self, value: f64) -> String {
        match self {
            Self::DurationS => show_duration(value),
            Self::Throughput => format!("{}/s", show_number(value)),
            Self::LatencyMs => format!("{}ms", show_number(value)),
            Self::Slowdown => format!("{}x", show_number(value)),
            Self::BurstSlowdown => format!("{}x in bursts", show_number(value)),
        }
    }

    /// Whether the metric compares two sizes, and so has no unit.
    pub(crate) fn is_ratio(self) -> bool {
        matches!(self, Self::Slowdown | Self::BurstSlowdown)
    }

    /// The log time of a figure in this metric's unit.
    pub(crate) fn to_log(self, figure: f64) -> f64 {
        if self == Self::Throughput {
            -figure.ln()
        } else {
            figure.ln()
        }
    }

    /// The figure in this metric's unit that a log time stands for.
    pub(crate) fn of_log(self, log_time: f64) -> f64 {
        let log_figure = if self == Self::Throughput {
            -log_time
        } else {
            log_time
        };
        tidy(log_figure.exp())
    }

    /// The sign that stands before a bound.
    pub(crate) fn side(self) -> char {
        if self == Self::Throughput {
            '≥'
        } else {
            '≤'
        }
    }
}

/// What an estimate rests on, from the firmest.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, ToSchema, IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Basis {
    /// Runs on this size.
    Measured,
    /// Runs on other sizes.
    Curve,
    /// Activity counters on another size.
    Counters,
    /// Linear scaling.
    Assumed,
}

impl Basis {
    /// The name in JSON.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Whether a profile has the memory that a workload needs.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, ToSchema, IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Memory {
    /// A run proved the size, or the peak fits with headroom.
    Fits,
    /// The workload needs more.
    TooSmall,
    /// The runs cannot tell.
    Unknown,
}

impl Memory {
    /// The name in JSON.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Where a limit came from.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, ToSchema, IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// A target that was given together with a workload.
    Request,
    /// The job's own target.
    Job,
    /// The targets file.
    TargetsFile,
    /// A target that was given for all workloads.
    Flags,
    /// Nobody set one.
    Default,
    /// The scheduler's time limit.
    TimeLimit,
}

impl Origin {
    /// The name in JSON.
    pub fn name(self) -> &'static str {
        self.into()
    }
}
