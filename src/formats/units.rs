//! Durations, sizes and times as people write them. This module does not know which cell or flag a text came from, so
//! an error goes on from the text, as in `"soon" is not a duration`.

use chrono::{DateTime, Local, NaiveDate, NaiveDateTime, TimeDelta};

/// The largest quantity accepted. It keeps products of quantities, and times in milliseconds, far from overflow.
pub(crate) const MAX_QUANTITY: f64 = 1e15;

/// The error for a span such as `6M`.
pub(crate) const MONTHS_OR_MINUTES: &str = "could be months or minutes; write 180d, or 6min";

/// A finite number from 0 to [`MAX_QUANTITY`].
#[inline]
pub(crate) fn in_range(number: f64) -> Result<f64, String> {
    if !number.is_finite() {
        return Err("is not a finite number; leave it empty if it is unknown".into());
    }
    if number < 0.0 {
        return Err("is negative; leave it empty if it is unknown".into());
    }
    if number > MAX_QUANTITY {
        return Err("is above the limit of 1e15; check its unit".into());
    }
    // Turns -0 into 0.
    Ok(number.abs())
}

/// A number above zero.
pub(crate) fn positive(text: &str) -> Result<f64, String> {
    match text.trim().parse::<f64>() {
        Ok(number) if number > 0.0 && number <= MAX_QUANTITY => Ok(number),
        _ => Err("must be a number above 0".into()),
    }
}

/// A slowdown of at least 1, with or without its `x`.
pub(crate) fn slowdown(text: &str) -> Result<f64, String> {
    match positive(text.trim().trim_end_matches(['x', 'X'])) {
        Ok(factor) if factor >= 1.0 => Ok(factor),
        _ => Err("must be a factor of at least 1, such as 1.25".into()),
    }
}

/// A part of 1, from `0.9` or `90%`.
pub(crate) fn part(text: &str) -> Result<f64, String> {
    const WRONG: &str = "must be from 0 to 1, or a percentage";
    let text = text.trim();
    let whole = if text.ends_with('%') { 100.0 } else { 1.0 };
    let digits = text.strip_suffix('%').unwrap_or(text);
    let number: f64 = digits.trim().parse().map_err(|_| WRONG)?;
    // Rounded, so that `99.9%` is exactly 0.999.
    let part = (number * 1e12 / whole).round() / 1e12;
    if !(0.0..=1.0).contains(&part) {
        return Err(WRONG.into());
    }
    Ok(part)
}

/// Seconds, from `90`, `1h30m`, `1.5h`, `01:30:00` or Slurm's `1-02:00:00`.
pub(crate) fn seconds(text: &str) -> Result<f64, String> {
    let text = text.trim();
    if let Ok(number) = text.parse() {
        return in_range(number);
    }
    if text.contains(':') {
        return in_range(clock_seconds(text)?);
    }
    // In lower case, so that `30M` is minutes and not humantime's months.
    let duration = humantime::parse_duration(&text.to_lowercase())
        .map_err(|_| "is not a duration; write seconds, or 1h30m, or 1-02:00:00")?;
    in_range(duration.as_secs_f64())
}

const NOT_A_CLOCK: &str = "is not a duration; write [days-]hours:minutes:seconds";

/// Seconds, from `[days-]hours:minutes:seconds` or `days-hours:minutes`.
fn clock_seconds(text: &str) -> Result<f64, String> {
    let has_days = text.contains('-');
    let (days, time) = text.split_once('-').unwrap_or(("0", text));
    let [hours, minutes, seconds] = match time.split(':').collect::<Vec<_>>()[..] {
        [hours, minutes, seconds] => [hours, minutes, seconds],
        [hours, minutes] if has_days => [hours, minutes, "0"],
        [_, _] => {
            return Err("could be hours:minutes or minutes:seconds; write all three parts".into());
        }
        _ => return Err(NOT_A_CLOCK.into()),
    };
    let hours = clock_field(days, f64::MAX)? * 24.0 + clock_field(hours, f64::MAX)?;
    Ok(hours * 3600.0 + clock_field(minutes, 60.0)? * 60.0 + clock_field(seconds, 60.0)?)
}

/// A number below `limit`, with no sign or exponent.
fn clock_field(text: &str, limit: f64) -> Result<f64, String> {
    let is_digits = text
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'.');
    match text.parse::<f64>() {
        Ok(number) if is_digits && number < limit => Ok(number),
        _ => Err(NOT_A_CLOCK.into()),
    }
}

/// A duration above zero, in seconds.
pub(crate) fn time_span(text: &str) -> Result<f64, String> {
    let seconds = seconds(text)?;
    if seconds <= 0.0 {
        return Err("must be above 0".into());
    }
    Ok(seconds)
}

/// A period between 1 ms and a day.
pub(crate) fn interval(text: &str) -> Result<std::time::Duration, String> {
    let seconds = seconds(text)?;
    if !(0.001..=86_400.0).contains(&seconds) {
        return Err("must be from 1ms to 1d".into());
    }
    Ok(std::time::Duration::from_secs_f64(seconds))
}

/// Milliseconds, from a duration that names its unit.
pub(crate) fn latency(text: &str) -> Result<f64, String> {
    if text.trim().parse::<f64>().is_ok() {
        return Err("needs a unit, as in 7ms or 0.5s".into());
    }
    // Rounded to nanoseconds, so that `92ms` is exactly 92.
    time_span(text).map(|seconds| (seconds * 1e9).round() / 1e6)
}

/// Mebibytes, from `18GiB`, `18G` or `900 MiB`. GPU tools write GB for GiB, so all units are binary.
pub(crate) fn mebibytes(text: &str) -> Result<f64, String> {
    const WRONG: &str = "is not a size; write 18GiB or 900MiB";
    let text = text.trim().to_ascii_lowercase();
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = &text[digits.len()..];
    let factor = match unit.trim_end_matches('b').trim_end_matches('i') {
        "k" => 1.0 / 1024.0,
        "m" => 1.0,
        "g" => 1024.0,
        "t" => 1024.0 * 1024.0,
        _ => return Err(WRONG.into()),
    };
    let number: f64 = digits.trim().parse().map_err(|_| WRONG)?;
    in_range(number * factor)
}

/// Epoch milliseconds, from RFC 3339, a year-first date and time (UTC), or Unix seconds or milliseconds.
pub(crate) fn timestamp(text: &str) -> Result<i64, String> {
    let text = text.trim();
    // No text has two of these forms, so the quickest are tried first.
    let forms = [
        unix_time,
        rfc_3339_time,
        time_without_zone,
        time_with_offset,
    ];
    possible_time(forms.into_iter().find_map(|read| read(text)))
}

fn unix_time(text: &str) -> Option<i64> {
    /// As seconds this is past the year 5000, and as milliseconds it is in 1973.
    const LEAST_MILLISECONDS: f64 = 1e11;
    let number: f64 = text.parse().ok()?;
    let millis = if number < LEAST_MILLISECONDS {
        number * 1000.0
    } else {
        number
    };
    Some(millis.round() as i64)
}

fn rfc_3339_time(text: &str) -> Option<i64> {
    let time = DateTime::parse_from_rfc3339(text).ok()?;
    Some(time.timestamp_millis())
}

/// The time is taken to be in UTC, and a date alone to mean its midnight.
fn time_without_zone(text: &str) -> Option<i64> {
    const FORMATS: [&str; 4] = [
        "%Y-%m-%d %H:%M:%S%.f",
        "%Y-%m-%d %H:%M",
        "%Y-%m-%d %I:%M:%S %p",
        "%Y-%m-%d %I:%M %p",
    ];
    let text = text
        .trim_end_matches(" UTC")
        .replace('/', "-")
        .replacen('T', " ", 1);
    for format in FORMATS {
        if let Ok(time) = NaiveDateTime::parse_from_str(&text, format) {
            return Some(time.and_utc().timestamp_millis());
        }
    }
    let date = NaiveDate::parse_from_str(&text, "%Y-%m-%d").ok()?;
    Some(date.and_hms_opt(0, 0, 0)?.and_utc().timestamp_millis())
}

/// Reads what RFC 3339 lacks: an offset such as `+01`, or a time without seconds.
fn time_with_offset(text: &str) -> Option<i64> {
    const FORMATS: [&str; 2] = ["%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M%#z"];
    let text = text.to_uppercase().replacen('T', " ", 1);
    let time = FORMATS
        .iter()
        .find_map(|format| DateTime::parse_from_str(&text, format).ok())?;
    Some(time.timestamp_millis())
}

/// Refuses an unknown time, and one outside 1990 to 2200, which is a two-digit year or a spreadsheet's day number.
fn possible_time(millis: Option<i64>) -> Result<i64, String> {
    const POSSIBLE_MS: std::ops::Range<i64> = 631_152_000_000..7_258_118_400_000;
    match millis {
        Some(millis) if POSSIBLE_MS.contains(&millis) => Ok(millis),
        _ => Err("is not a time with the year first; write 2026-03-01T14:00:00Z".into()),
    }
}

/// Epoch milliseconds, from a time in this machine's zone if `text` has this `format`, and otherwise as [`timestamp`].
pub(crate) fn local_time(text: &str, format: &str) -> Result<i64, String> {
    let Ok(time) = NaiveDateTime::parse_from_str(text, format) else {
        return timestamp(text);
    };
    possible_time(in_local_zone(time).map(|time| time.timestamp_millis()))
}

/// An hour that comes twice is taken for the first, and one that the clocks skip goes on from the hour before.
fn in_local_zone(time: NaiveDateTime) -> Option<DateTime<Local>> {
    if let Some(local) = time.and_local_timezone(Local).earliest() {
        return Some(local);
    }
    let hour = TimeDelta::hours(1);
    let hour_before = time
        .checked_sub_signed(hour)?
        .and_local_timezone(Local)
        .earliest()?;
    hour_before.checked_add_signed(hour)
}

/// Epoch milliseconds, from an age such as `14d` or a time. An age must name its unit.
pub(crate) fn moment(text: &str, now: i64) -> Result<i64, String> {
    const WRONG: &str = "is neither an age such as 14d nor a time such as 2026-03-01T14:00:00Z";
    if let Ok(time) = timestamp(text) {
        return Ok(time);
    }
    let text = text.trim();
    let age_s = seconds(text).map_err(|_| WRONG)?;
    if text.ends_with('M') {
        return Err(MONTHS_OR_MINUTES.into());
    }
    if text.parse::<f64>().is_ok() {
        return Err(WRONG.into());
    }
    Ok((now - (age_s * 1000.0) as i64).max(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_in_every_spelling() {
        for text in [
            "5400",
            "1h30m",
            "1h 30min",
            "1.5h",
            "90M",
            "01:30:00",
            "0-01:30",
            "0-01:30:00.0",
        ] {
            assert_eq!(seconds(text), Ok(5400.0), "{text}");
        }
        assert_eq!(seconds("1-02:00:00"), Ok(93_600.0));
        assert!(seconds("1:30").unwrap_err().contains("could be"));
        for text in [
            "-5", "NaN", "inf", "1:99:00", "-1:00:00", "soon", "", "1e300",
        ] {
            assert!(seconds(text).is_err(), "{text}");
        }
    }

    #[test]
    fn latencies_and_sizes_need_units() {
        assert_eq!(latency("92ms"), Ok(92.0));
        assert_eq!(latency("2895ms"), Ok(2895.0));
        assert_eq!(latency("0.5s"), Ok(500.0));
        assert!(latency("7").is_err());
        assert_eq!(mebibytes("18GiB"), Ok(18432.0));
        assert_eq!(mebibytes("38888M"), Ok(38888.0));
        assert_eq!(mebibytes("2 Gi"), Ok(2048.0));
        assert!(mebibytes("18").is_err());
    }

    #[test]
    fn times_with_the_day_or_month_first_are_refused() {
        for text in [
            "2026-03-01T14:00Z",
            "2026-03-01T15:00+01:00",
            "2026-03-01T14:00:00Z",
            "2026-03-01 15:00:00+01",
            "2026/03/01 14:00",
            "1772373600",
            "1772373600000",
        ] {
            assert_eq!(timestamp(text), Ok(1_772_373_600_000), "{text}");
        }
        for text in ["01/03/2026", "01/03/26 14:00", "46082.58"] {
            assert!(timestamp(text).is_err(), "{text}");
        }
    }
}
