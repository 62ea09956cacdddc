//! Durations, sizes and times as people write them.

use chrono::{DateTime, Local, NaiveDate, NaiveDateTime, TimeDelta};

/// The largest quantity accepted. It keeps products of quantities, and times in milliseconds, far from overflow.
pub(crate) const MAX_QUANTITY: f64 = 1e15;

pub(crate) const MONTHS_OR_MINUTES: &str = "could be months or minutes; write 180d, or 6min";

/// A finite number from 0 to [`MAX_QUANTITY`].
#[inline]
pub(crate) fn in_range(number: f64) -> Result<f64, String> {
    match number {
        _ if !number.is_finite() => {
            Err("is not a finite number; leave it empty if it is unknown".into())
        }
        _ if number < 0.0 => Err("is negative; leave it empty if it is unknown".into()),
        _ if number > MAX_QUANTITY => Err("is above the limit of 1e15; check its unit".into()),
        _ => Ok(number.abs()),
    }
}

/// A number above zero.
pub(crate) fn positive(text: &str) -> Result<f64, String> {
    let number = text
        .trim()
        .parse()
        .ok()
        .and_then(|number| in_range(number).ok());
    number
        .filter(|number| *number > 0.0)
        .ok_or_else(|| "must be a number above 0".into())
}

/// A slowdown of at least 1, with or without its `x`.
pub(crate) fn slowdown(text: &str) -> Result<f64, String> {
    let number = positive(text.trim().trim_end_matches(['x', 'X'])).ok();
    number
        .filter(|x| *x >= 1.0)
        .ok_or_else(|| "must be a factor of at least 1, such as 1.25".into())
}

/// A part of 1, from `0.9` or `90%`.
pub(crate) fn part(text: &str) -> Result<f64, String> {
    let (number, whole) = text
        .trim()
        .strip_suffix('%')
        .map_or((text, 1.0), |percent| (percent, 100.0));
    // Rounded, so that `99.9%` is exactly 0.999.
    let part = number
        .trim()
        .parse::<f64>()
        .ok()
        .map(|number| (number * 1e12 / whole).round() / 1e12);
    part.filter(|part| (0.0..=1.0).contains(part))
        .ok_or_else(|| "must be from 0 to 1, or a percentage".into())
}

/// Seconds, from `90`, `1h30m`, `1.5h`, `01:30:00` or Slurm's `1-02:00:00`.
pub(crate) fn seconds(text: &str) -> Result<f64, String> {
    let text = text.trim();
    if let Ok(number) = text.parse() {
        return in_range(number);
    }
    if text.contains(':') {
        return in_range(clock(text)?);
    }
    // In lower case, so that `30M` is minutes and not humantime's months.
    let parsed = humantime::parse_duration(&text.to_lowercase());
    in_range(
        parsed
            .map_err(|_| "is not a duration; write seconds, or 1h30m, or 1-02:00:00")?
            .as_secs_f64(),
    )
}

fn clock(text: &str) -> Result<f64, String> {
    let wrong = || "is not a duration; write [days-]hours:minutes:seconds".to_string();
    let part = |text: &str, limit: f64| {
        let digits = text.bytes().all(|b| b.is_ascii_digit() || b == b'.');
        text.parse::<f64>()
            .ok()
            .filter(|number| digits && *number < limit)
            .ok_or_else(wrong)
    };
    let (days, time) = text
        .split_once('-')
        .map_or((None, text), |(days, time)| (Some(days), time));
    let (hours, minutes, seconds) = match time.split(':').collect::<Vec<_>>()[..] {
        [hours, minutes, seconds] => (hours, minutes, seconds),
        [hours, minutes] if days.is_some() => (hours, minutes, "0"),
        [_, _] => {
            return Err("could be hours:minutes or minutes:seconds; write all three parts".into());
        }
        _ => return Err(wrong()),
    };
    let hours = part(days.unwrap_or("0"), f64::MAX)? * 24.0 + part(hours, f64::MAX)?;
    Ok(hours * 3600.0 + part(minutes, 60.0)? * 60.0 + part(seconds, 60.0)?)
}

/// A duration above zero, in seconds.
pub(crate) fn time_span(text: &str) -> Result<f64, String> {
    seconds(text).and_then(|seconds| {
        if seconds > 0.0 {
            Ok(seconds)
        } else {
            Err("must be above 0".into())
        }
    })
}

/// A period between 1 ms and a day.
pub(crate) fn interval(text: &str) -> Result<std::time::Duration, String> {
    let seconds = Some(seconds(text)?).filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds
        .map(std::time::Duration::from_secs_f64)
        .ok_or_else(|| "must be from 1ms to 1d".into())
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
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let factor = match text[number.len()..]
        .trim_end_matches('b')
        .trim_end_matches('i')
    {
        "k" => 1.0 / 1024.0,
        "m" => 1.0,
        "g" => 1024.0,
        "t" => 1024.0 * 1024.0,
        _ => return Err("is not a size; write 18GiB or 900MiB".into()),
    };
    in_range(
        number
            .trim()
            .parse::<f64>()
            .map_err(|_| "is not a size; write 18GiB or 900MiB")?
            * factor,
    )
}

/// Epoch milliseconds, from RFC 3339, a year-first date and time (UTC), or Unix seconds or milliseconds.
pub(crate) fn timestamp(text: &str) -> Result<i64, String> {
    let text = text.trim();
    let naive = || {
        let text = text
            .trim_end_matches(" UTC")
            .replace('/', "-")
            .replacen('T', " ", 1);
        let formats = [
            "%Y-%m-%d %H:%M:%S%.f",
            "%Y-%m-%d %H:%M",
            "%Y-%m-%d %I:%M:%S %p",
            "%Y-%m-%d %I:%M %p",
        ];
        let time = formats
            .iter()
            .find_map(|format| NaiveDateTime::parse_from_str(&text, format).ok());
        Some(
            time.or_else(|| {
                NaiveDate::parse_from_str(&text, "%Y-%m-%d")
                    .ok()?
                    .and_hms_opt(0, 0, 0)
            })?
            .and_utc(),
        )
    };
    let unix = || {
        let number: f64 = text.parse().ok()?;
        Some(
            if number < 1e11 {
                number * 1000.0
            } else {
                number
            }
            .round() as i64,
        )
    };
    let zoned = || {
        let text = text.to_uppercase().replacen('T', " ", 1);
        let formats = ["%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M%#z"];
        formats
            .iter()
            .find_map(|format| DateTime::parse_from_str(&text, format).ok())
    };
    // No text has two of these forms, so the quickest are tried first.
    let millis = unix()
        .or_else(|| Some(DateTime::parse_from_rfc3339(text).ok()?.timestamp_millis()))
        .or_else(|| Some(naive()?.timestamp_millis()))
        .or_else(|| Some(zoned()?.timestamp_millis()));
    possible_time(millis)
}

/// From 1990 to 2200: anything else is a two-digit year or a spreadsheet's day number.
fn possible_time(millis: Option<i64>) -> Result<i64, String> {
    millis
        .filter(|millis| (631_152_000_000..7_258_118_400_000).contains(millis))
        .ok_or_else(|| "is not a time with the year first; write 2026-03-01T14:00:00Z".into())
}

/// Epoch milliseconds, from a time in this machine's zone if `text` has this `format`, and otherwise as [`timestamp`].
///
/// An hour that comes twice is taken for the first, and one that the clocks skip goes on from the hour before.
pub(crate) fn local_time(text: &str, format: &str) -> Result<i64, String> {
    let Ok(time) = NaiveDateTime::parse_from_str(text, format) else {
        return timestamp(text);
    };
    let hour = TimeDelta::hours(1);
    let in_zone = |time: NaiveDateTime| time.and_local_timezone(Local).earliest();
    let found =
        in_zone(time).or_else(|| in_zone(time.checked_sub_signed(hour)?)?.checked_add_signed(hour));
    possible_time(found.map(|time| time.timestamp_millis()))
}

/// Epoch milliseconds, from an age such as `14d` or a time.
pub(crate) fn moment(text: &str, now: i64) -> Result<i64, String> {
    timestamp(text).or_else(|_| match seconds(text) {
        Ok(_) if text.trim().ends_with('M') => Err(MONTHS_OR_MINUTES.into()),
        Ok(age) if text.trim().parse::<f64>().is_err() => Ok((now - (age * 1000.0) as i64).max(0)),
        _ => Err("is neither an age such as 14d nor a time such as 2026-03-01T14:00:00Z".into()),
    })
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
        assert_eq!(
            (latency("92ms"), latency("2895ms"), latency("0.5s")),
            (Ok(92.0), Ok(2895.0), Ok(500.0))
        );
        assert_eq!(
            (mebibytes("18GiB"), mebibytes("38888M"), mebibytes("2 Gi")),
            (Ok(18432.0), Ok(38888.0), Ok(2048.0))
        );
        assert!(latency("7").is_err() && mebibytes("18").is_err());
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
