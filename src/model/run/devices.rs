//! What each of a run's devices did. This module knows no source of readings, and gives no advice.

use std::{fmt, str::FromStr};

use arcstr::ArcStr;
use itertools::Itertools;

use super::IDLE;

/// The most devices whose readings one run keeps.
const MOST_DEVICES: usize = 20_000;
/// Creating a CUDA context shows as a sample or two of a few percent. This many seconds of full load is real work.
const REAL_WORK_S: f64 = 10.0;

/// One sample of a job of ten minutes is a tenth of its time.
const IDLE_BUT_FOR_A_BLIP: f64 = 0.9;

/// What one device did over a whole run. None is a reading that is missing, or cannot be believed.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct DeviceReading {
    /// The mean activity of the SMs, or else of the engine, from 0 to 1.
    pub busy: Option<f64>,
    /// The part of the time in which the device did no work.
    pub idle_part: Option<f64>,
    pub peak_mib: Option<f64>,
}

impl DeviceReading {
    /// Whether the device did no work in a run that was watched for `watched_s`. False if its activity is unknown.
    /// Memory is no sign of work, since TensorFlow and JAX fill every GPU that they can see.
    pub fn is_unused(self, watched_s: f64) -> bool {
        let Some(busy) = self.busy else {
            return false;
        };
        let is_only_a_blip = busy < IDLE && busy * watched_s < REAL_WORK_S;
        match self.idle_part {
            Some(1.0) => busy < IDLE,
            Some(idle_part) => is_only_a_blip && idle_part >= IDLE_BUT_FOR_A_BLIP,
            None => is_only_a_blip,
        }
    }

    /// Rounds down to four decimals, so that only a device that never worked has an idle part of 1.
    pub fn rounded_idle_part(part: f64) -> f64 {
        (part * 1e4 + 1e-9).floor() / 1e4
    }

    /// Reads `0.95/0.01/39514`. None for any other text, or for an impossible reading.
    fn parse(text: &str) -> Option<Self> {
        let (busy, idle_part, peak_mib) = text.split('/').collect_tuple()?;
        let number_up_to = |text: &str, most: f64| {
            if text.is_empty() {
                return Some(None);
            }
            let number = text.parse().ok()?;
            (0.0..=most).contains(&number).then_some(Some(number))
        };
        Some(Self {
            busy: number_up_to(busy, 1.0)?,
            idle_part: number_up_to(idle_part, 1.0)?,
            peak_mib: number_up_to(peak_mib, f64::MAX)?,
        })
    }
}

impl fmt::Display for DeviceReading {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let readings = [self.busy, self.idle_part, self.peak_mib];
        for (position, reading) in readings.into_iter().enumerate() {
            if position > 0 {
                out.write_str("/")?;
            }
            if let Some(number) = reading {
                write!(out, "{number}")?;
            }
        }
        Ok(())
    }
}

/// The readings of those of a run's devices that a source told apart. The run may have held more devices.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct DeviceReadings {
    pub each: Vec<DeviceReading>,
}

impl DeviceReadings {
    /// Returns the text of the column `device_readings`. None for one device, which the run's other columns describe,
    /// and if nothing was read.
    pub fn as_column(&self) -> Option<ArcStr> {
        let has_a_reading = self
            .each
            .iter()
            .any(|device| *device != DeviceReading::default());
        if !has_a_reading || !(2..=MOST_DEVICES).contains(&self.each.len()) {
            return None;
        }
        Some(self.each.iter().join(" ").into())
    }

    /// How many devices have an activity.
    pub fn count_read(&self) -> usize {
        self.each
            .iter()
            .filter(|device| device.busy.is_some())
            .count()
    }

    /// The mean activity of the devices that have one. None if none has.
    pub fn mean_busy(&self) -> Option<f64> {
        let known = || self.each.iter().filter_map(|device| device.busy);
        let count = known().count();
        (count > 0).then(|| known().sum::<f64>() / count as f64)
    }

    /// The idle time of all devices together, as a multiple of the run's length. None if no device's is known.
    pub fn idle_devices(&self) -> Option<f64> {
        let known = self.each.iter().filter_map(|device| device.idle_part);
        known.reduce(|sum, part| sum + part)
    }

    /// The devices that did no work in a run that was watched for `watched_s`.
    pub fn unused(&self, watched_s: f64) -> impl Iterator<Item = &DeviceReading> {
        let all = self.each.iter();
        all.filter(move |device| device.is_unused(watched_s))
    }
}

impl FromIterator<DeviceReading> for DeviceReadings {
    fn from_iter<I: IntoIterator<Item = DeviceReading>>(devices: I) -> Self {
        Self {
            each: devices.into_iter().collect(),
        }
    }
}

impl FromStr for DeviceReadings {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let entries = text.split_ascii_whitespace().take(MOST_DEVICES + 1);
        let Some(each) = entries
            .map(DeviceReading::parse)
            .collect::<Option<Vec<_>>>()
        else {
            return Err(
                "is not a list of devices; write ACTIVITY/IDLE/MIB for each, as in 0.95/0.01/39514 0/1/0".into(),
            );
        };
        if each.len() > MOST_DEVICES {
            return Err(format!("has over {MOST_DEVICES} devices"));
        }
        Ok(Self { each })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unused(text: &str, watched_s: f64) -> usize {
        let readings: DeviceReadings = text.parse().unwrap();
        readings.unused(watched_s).count()
    }

    #[test]
    fn a_list_reads_back_as_it_was_written() {
        let text = "0.95/0.01/39514 0/1/ //416";
        let readings: DeviceReadings = text.parse().unwrap();
        assert_eq!(readings.as_column().unwrap(), text);
        assert_eq!(readings.mean_busy(), Some(0.475));
        assert_eq!(readings.idle_devices(), Some(1.01));
    }

    #[test]
    fn an_impossible_reading_is_refused() {
        for text in ["95/0/1", "0.5/2/1", "0.5/0/-1", "NaN//", "0.5", "0/0/0/0"] {
            assert!(text.parse::<DeviceReadings>().is_err(), "{text}");
        }
    }

    #[test]
    fn only_a_device_that_is_known_to_have_done_no_work_is_unused() {
        let ten_days_s = 864_000.0;
        assert_eq!(unused("0/1/0 0//70000 0.0001/1/400", ten_days_s), 3);
        assert_eq!(unused("//0 /1/0", ten_days_s), 0);
        // Tiny kernels, all the time.
        assert_eq!(unused("0.004/0/1500", 1200.0), 0);
        // The blip of a new context, and then a quarter of an hour's evaluation at the end of a long job.
        assert_eq!(unused("0.0005/0.98/416", 3600.0), 1);
        assert_eq!(unused("0.001/0.999/9000", ten_days_s), 0);
    }
}
