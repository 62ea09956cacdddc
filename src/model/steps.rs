//! A job's part of its devices over time. It changes whenever another job joins or leaves a shared one.

use std::{fmt, str::FromStr};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// As many as fit in a column's text. Beyond that, the shortest neighbours are replaced by their mean.
const MAX_STEPS: usize = 24;

/// Each part holds from its time, in epoch seconds, until the next. The first also holds before its time.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Steps(Vec<(i64, f64)>);

impl Steps {
    /// `from_ms` must be no earlier than the last step.
    pub fn push(&mut self, from_ms: i64, part: f64) {
        let (from, part) = (from_ms / 1000, (part * 1e4 + 1e-6).floor() / 1e4);
        self.0.pop_if(|last| last.0 == from);
        if self.0.last().is_none_or(|last| last.1 != part) {
            self.0.push((from, part));
        }
        if self.0.len() > MAX_STEPS {
            self.join_shortest_pair();
        }
    }

    fn join_shortest_pair(&mut self) {
        let Some(at) = self
            .0
            .windows(3)
            .position_min_by_key(|three| three[2].0 - three[0].0)
        else {
            return;
        };
        let mean = self.mean(self.0[at].0 * 1000, self.0[at + 2].0 * 1000);
        self.0[at].1 = (mean * 1e4).round() / 1e4;
        self.0.remove(at + 1);
    }

    pub fn is_level(&self) -> bool {
        self.0.len() < 2
    }

    pub fn times_ms(&self) -> impl Iterator<Item = i64> {
        self.0.iter().map(|step| step.0 * 1000)
    }

    /// With no steps, the device is all its own.
    pub fn at(&self, time_ms: i64) -> f64 {
        let place = self
            .0
            .partition_point(|step| step.0 * 1000 <= time_ms)
            .saturating_sub(1);
        self.0.get(place).map_or(1.0, |step| step.1)
    }

    pub fn mean(&self, from_ms: i64, to_ms: i64) -> f64 {
        if to_ms <= from_ms {
            return self.at(from_ms);
        }
        let pieces = self.pieces(from_ms, to_ms);
        pieces
            .map(|(start, end, part)| part * (end - start) as f64)
            .sum::<f64>()
            / (to_ms - from_ms) as f64
    }

    /// The start, the end and the part of each step between two times, in epoch milliseconds.
    pub fn pieces(&self, from_ms: i64, to_ms: i64) -> impl Iterator<Item = (i64, i64, f64)> {
        let changes = self
            .times_ms()
            .filter(move |time| from_ms < *time && *time < to_ms);
        let times = [from_ms].into_iter().chain(changes).chain([to_ms]);
        times
            .tuple_windows()
            .map(|(start, end)| (start, end, self.at(start)))
    }
}

impl fmt::Display for Steps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}",
            self.0
                .iter()
                .map(|(time, part)| format!("{time}={part}"))
                .format(" ")
        )
    }
}

impl FromStr for Steps {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let step = |text: &str| {
            let (time, part) = text.split_once('=')?;
            Some((
                i64::from(time.parse::<u32>().ok()?),
                part.parse()
                    .ok()
                    .filter(|part| (0.0..=1.0).contains(part))?,
            ))
        };
        let steps: Option<Vec<_>> = text.split_whitespace().map(step).collect();
        steps.filter(|steps| steps.is_sorted_by_key(|step| step.0)).map(Self).ok_or_else(|| {
            "must be Unix times in order, each with a part from 0 to 1, such as 1772373600=1 1772377200=0.5".into()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_steps_fit_a_column_and_keep_their_sum() {
        let mut steps = Steps::default();
        let at = |hour: i64| 1_772_373_600_000 + hour * 3_600_000;
        (0..200).for_each(|hour| steps.push(at(hour), if hour % 2 == 0 { 1.0 } else { 1.0 / 3.0 }));
        assert!((steps.mean(at(0), at(200)) - 2.0 / 3.0).abs() < 1e-3);
        assert!(steps.to_string().len() <= crate::model::run::MAX_TEXT);
        assert_eq!(steps.to_string().parse(), Ok(steps));
    }
}
