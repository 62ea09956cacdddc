//! Times, durations and numbers as people read them. This module does not know what a figure is about, or where it is
//! shown.

use chrono::{DateTime, SecondsFormat};
use thousands::Separable;

/// Epoch milliseconds in RFC 3339, in UTC. A time that no calendar has is shown as the start of 1970.
pub(crate) fn show_time(millis: i64) -> String {
    DateTime::from_timestamp_millis(millis)
        .unwrap_or_default()
        .to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

/// A duration in its two largest units.
pub(crate) fn show_duration(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{}ms", show_number(seconds * 1000.0)),
        ..60.0 => format!("{}s", show_number(seconds)),
        ..3599.5 => in_two_units(seconds, "s", 60, "m"),
        ..172_800.0 => in_two_units(seconds / 60.0, "m", 60, "h"),
        _ => in_two_units(seconds / 3600.0, "h", 24, "d"),
    }
}

/// Writes an `amount` of the `small` unit as `11m24s`, or as `11m` if nothing is left over.
fn in_two_units(amount: f64, small: &str, per_large: u64, large: &str) -> String {
    let amount = amount.round() as u64;
    let whole = amount / per_large;
    match amount % per_large {
        0 => format!("{whole}{large}"),
        rest => format!("{whole}{large}{rest:02}{small}"),
    }
}

/// A number to three significant digits, or to the unit where it has more.
pub(crate) fn show_number(number: f64) -> String {
    let decimals = (2.0 - number.abs().log10().floor()).clamp(0.0, 9.0);
    let scale = 10f64.powf(decimals);
    // Adding 0 turns -0 into 0.
    ((number * scale).round() / scale + 0.0).to_string()
}

/// A number as [`show_number`] rounds it, with separators: `5,791`.
pub(crate) fn show_amount(number: f64) -> String {
    show_number(number).separate_with_commas()
}

/// For a column of hours: `5,791`, or `13 min`.
pub(crate) fn show_hours(hours: f64) -> String {
    match 60.0 * hours.abs() {
        0.0 | 59.5.. => show_amount(hours),
        ..1.0 => "<1 min".into(),
        _ => format!("{:.0} min", 60.0 * hours),
    }
}

/// For a sentence: `5,791 GPU-hours`, or `13 GPU-minutes`.
pub(crate) fn show_gpu_time(hours: f64) -> String {
    if show_amount(hours) == "1" {
        return "1 GPU-hour".into();
    }
    match 60.0 * hours.abs() {
        0.0 | 59.5.. => format!("{} GPU-hours", show_amount(hours)),
        ..1.0 => "under a GPU-minute".into(),
        minutes => show_count(minutes.round() as usize, "GPU-minute"),
    }
}

pub(crate) fn show_percent(part: f64) -> String {
    format!("{:.0}%", 100.0 * part + 0.0)
}

pub(crate) fn show_memory(mib: f64) -> String {
    format!("{:.1} GiB", mib / 1024.0)
}

/// Gives `text` a capital and a full stop.
pub(crate) fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    let Some(first) = letters.next() else {
        return ".".into();
    };
    format!("{}{}.", first.to_uppercase(), letters.as_str())
}

/// A wait as a duration, or `0s` for none.
pub(crate) fn show_wait(seconds: f64) -> String {
    if seconds > 0.0 {
        show_duration(seconds)
    } else {
        "0s".into()
    }
}

/// A list, cut short if it is long. JSON has such lists whole.
pub(crate) fn show_some<T: ToString>(
    items: impl ExactSizeIterator<Item = T>,
    separator: &str,
) -> String {
    const MOST_LISTED: usize = 20;
    let left_out = items.len().saturating_sub(MOST_LISTED);
    let mut shown: Vec<String> = items
        .take(MOST_LISTED)
        .map(|item| item.to_string())
        .collect();
    if left_out > 0 {
        shown.push(format!("and {left_out} more"));
    }
    shown.join(separator)
}

/// `1 run`, `2 runs`.
pub(crate) fn show_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_gpu_time_is_in_minutes_and_long_has_separators() {
        let hours = [0.0, 0.00361, 0.22, 0.999, 5791.2, -1234.0];
        assert_eq!(
            hours.map(show_hours),
            ["0", "<1 min", "13 min", "0.999", "5,791", "-1,234"]
        );
        assert_eq!(
            [0.00361, 0.22, 1.0].map(show_gpu_time),
            ["under a GPU-minute", "13 GPU-minutes", "1 GPU-hour"]
        );
    }

    #[test]
    fn durations_read_at_a_glance() {
        let shown = [0.0923, 12.34, 684.0, 3599.9, 7200.0, 35_640.0, 200_000.0].map(show_duration);
        assert_eq!(
            shown,
            ["92.3ms", "12.3s", "11m24s", "1h", "2h", "9h54m", "2d08h"]
        );
    }
}
