//! Times, durations and numbers as people read them.

use chrono::{DateTime, SecondsFormat};
use thousands::Separable;

pub(crate) fn show_time(millis: i64) -> String {
    DateTime::from_timestamp_millis(millis)
        .unwrap_or_default()
        .to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

/// A duration in its two largest units.
pub(crate) fn show_duration(seconds: f64) -> String {
    let two = |total: f64, per: u64, large: &str, small: &str| match total.round() as u64 {
        total if total % per == 0 => format!("{}{large}", total / per),
        total => format!("{}{large}{:02}{small}", total / per, total % per),
    };
    match seconds {
        ..1.0 => format!("{}ms", show_number(seconds * 1000.0)),
        ..60.0 => format!("{}s", show_number(seconds)),
        ..3599.5 => two(seconds, 60, "m", "s"),
        ..172_800.0 => two(seconds / 60.0, 60, "h", "m"),
        _ => two(seconds / 3600.0, 24, "d", "h"),
    }
}

/// A number to three significant digits, or to the unit where it has more.
pub(crate) fn show_number(number: f64) -> String {
    let scale = 10f64.powf((2.0 - number.abs().log10().floor()).clamp(0.0, 9.0));
    ((number * scale).round() / scale + 0.0).to_string()
}

/// The same, with separators.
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
    match 60.0 * hours.abs() {
        _ if show_amount(hours) == "1" => "1 GPU-hour".into(),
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

/// With a capital and a full stop.
pub(crate) fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    let first: String = letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .collect();
    format!("{first}{}.", letters.as_str())
}

pub(crate) fn show_wait(seconds: f64) -> String {
    if seconds > 0.0 {
        show_duration(seconds)
    } else {
        "0".into()
    }
}

/// A list, cut short if it is long. JSON has such lists whole.
pub(crate) fn show_some<T: ToString>(
    items: impl ExactSizeIterator<Item = T>,
    separator: &str,
) -> String {
    const MOST_LISTED: usize = 20;
    let more = items
        .len()
        .checked_sub(MOST_LISTED)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more"));
    items
        .take(MOST_LISTED)
        .map(|item| item.to_string())
        .chain(more)
        .collect::<Vec<_>>()
        .join(separator)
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
