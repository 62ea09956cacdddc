//! A job's part of its devices over time, which changes whenever another job joins or leaves a shared device.
//!
//! This module does not know which jobs those are, or how the parts are worked out.

use std::{fmt, str::FromStr};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// The most steps that fit in a column's text. Beyond that, the shortest neighbours are replaced by their mean.
const MAX_STEPS: usize = 24;

/// From this time on, the job has this part of its devices. The stored form is a pair.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "(i64, f64)", into = "(i64, f64)")]
struct HeldStep {
    /// Epoch seconds.
    from_s: i64,
    part: f64,
}

impl HeldStep {
    fn time_ms(self) -> i64 {
        self.from_s * 1000
    }

    /// Reads `1772373600=0.5`. None for any other text, or a part outside 0 to 1.
    fn parse(text: &str) -> Option<Self> {
        let (time, part) = text.split_once('=')?;
        let from_s = i64::from(time.parse::<u32>().ok()?);
        let part = part.parse().ok()?;
        (0.0..=1.0).contains(&part).then_some(Self { from_s, part })
    }
}

impl From<(i64, f64)> for HeldStep {
    fn from((from_s, part): (i64, f64)) -> Self {
        Self { from_s, part }
    }
}

impl From<HeldStep> for (i64, f64) {
    fn from(step: HeldStep) -> Self {
        (step.from_s, step.part)
    }
}

/// A job's part of its devices, oldest first. Each step holds until the next, and the first also holds before its time.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct HeldSteps {
    steps: Vec<HeldStep>,
}

/// A stretch of time, in epoch milliseconds, in which a job's part of its devices stays the same.
pub(crate) struct StepPiece {
    pub from: i64,
    pub until: i64,
    pub part: f64,
}

impl HeldSteps {
    /// Adds a step, which replaces one in the same second. `from_ms` must be no earlier than the last step.
    pub fn push(&mut self, from_ms: i64, part: f64) {
        let from_s = from_ms / 1000;
        // Rounded down to four decimals, so that the parts of one device never add up to more than 1.
        let part = (part * 1e4 + 1e-6).floor() / 1e4;
        self.steps.pop_if(|last| last.from_s == from_s);
        if self.steps.last().is_none_or(|last| last.part != part) {
            self.steps.push(HeldStep { from_s, part });
        }
        if self.steps.len() > MAX_STEPS {
            self.join_shortest_pair();
        }
    }

    /// Replaces the two neighbouring steps that together last least by one with their mean.
    fn join_shortest_pair(&mut self) {
        let shortest = self
            .steps
            .iter()
            .tuple_windows()
            .position_min_by_key(|(first, _second, next)| next.from_s - first.from_s);
        let Some(first) = shortest else {
            return;
        };
        let mean = self.mean(self.steps[first].time_ms(), self.steps[first + 2].time_ms());
        self.steps[first].part = (mean * 1e4).round() / 1e4;
        self.steps.remove(first + 1);
    }

    /// Whether the part never changes.
    pub fn is_level(&self) -> bool {
        self.steps.len() < 2
    }

    /// When each step begins, in epoch milliseconds.
    pub fn times_ms(&self) -> impl Iterator<Item = i64> {
        self.steps.iter().map(|step| step.time_ms())
    }

    /// The job's part at a moment. With no steps, the device is all its own.
    pub fn at(&self, time_ms: i64) -> f64 {
        let begun = self.steps.partition_point(|step| step.time_ms() <= time_ms);
        let in_force = self.steps.get(begun.saturating_sub(1));
        in_force.map_or(1.0, |step| step.part)
    }

    /// The job's mean part between two moments. For a stretch of no length, that is its part at `from_ms`.
    pub fn mean(&self, from_ms: i64, to_ms: i64) -> f64 {
        if to_ms <= from_ms {
            return self.at(from_ms);
        }
        let held_ms: f64 = self
            .pieces(from_ms, to_ms)
            .map(|piece| piece.part * (piece.until - piece.from) as f64)
            .sum();
        held_ms / (to_ms - from_ms) as f64
    }

    /// Cuts the time between two moments into one piece for each step.
    pub fn pieces(&self, from_ms: i64, to_ms: i64) -> impl Iterator<Item = StepPiece> {
        let changes = self
            .times_ms()
            .filter(move |time| from_ms < *time && *time < to_ms);
        let times = [from_ms].into_iter().chain(changes).chain([to_ms]);
        times.tuple_windows().map(|(from, until)| StepPiece {
            from,
            until,
            part: self.at(from),
        })
    }
}

impl fmt::Display for HeldSteps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self
            .steps
            .iter()
            .map(|step| format!("{}={}", step.from_s, step.part));
        write!(f, "{}", steps.format(" "))
    }
}

impl FromStr for HeldSteps {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXPECTED: &str = "must be Unix times in order, each with a part from 0 to 1, such as 1772373600=1 1772377200=0.5";
        let steps: Option<Vec<_>> = text.split_whitespace().map(HeldStep::parse).collect();
        match steps {
            Some(steps) if steps.is_sorted_by_key(|step| step.from_s) => Ok(Self { steps }),
            _ => Err(EXPECTED.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_steps_fit_a_column_and_keep_their_sum() {
        let mut steps = HeldSteps::default();
        let at = |hour: i64| 1_772_373_600_000 + hour * 3_600_000;
        for hour in 0..200 {
            let part = if hour % 2 == 0 { 1.0 } else { 1.0 / 3.0 };
            steps.push(at(hour), part);
        }
        assert!((steps.mean(at(0), at(200)) - 2.0 / 3.0).abs() < 1e-3);
        assert!(steps.to_string().len() <= crate::model::run::MAX_TEXT);
        assert_eq!(steps.to_string().parse(), Ok(steps));
    }

    #[test]
    fn steps_are_stored_as_a_list_of_pairs() {
        let steps: HeldSteps = "100=1 200=0.5".parse().unwrap();
        let stored = serde_json::to_string(&steps).unwrap();
        assert_eq!(stored, "[[100,1.0],[200,0.5]]");
        assert_eq!(serde_json::from_str::<HeldSteps>(&stored).unwrap(), steps);
    }
}
