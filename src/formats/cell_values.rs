//! Reads the text of one cell as its column's kind of value. This module knows nothing of the row's other cells.
//!
//! An error goes on from the cell's text, as in `"soon" is not a duration`.

use arcstr::ArcStr;

use super::{numbers::DecimalMark, units};
use crate::model::{
    Kind, Outcome,
    llm::LlmServer,
    run::{BY_EVIDENCE, Column, ColumnKind, DeviceReadings, MAX_TEXT, Sharing, Value},
    steps::HeldSteps,
};

/// The counts that may be 0. Any other count is at least 1.
const COUNTS_FROM_ZERO: [&str; 3] = ["co_running", "gaps", "wakes"];

/// `mark` is the decimal mark of the cell's file.
#[inline]
pub(super) fn read(column: &Column, text: &str, mark: DecimalMark) -> Result<Value, String> {
    Ok(match column.kind {
        ColumnKind::Text => Value::Text(checked_text(column, text)?),
        ColumnKind::Outcome => Value::Text(outcome(text)?.name().into()),
        ColumnKind::Kind => Value::Text(Kind::named(text)?.name().into()),
        ColumnKind::Sharing => Value::Text(sharing(text)?.name().into()),
        ColumnKind::Seconds if is_unlimited_time(column, text) => Value::Empty,
        ColumnKind::Seconds => Value::Number(quantity(text, mark, units::seconds)?),
        ColumnKind::Milliseconds => Value::Number(quantity(text, mark, units::latency)?),
        ColumnKind::Mebibytes => Value::Number(quantity(text, mark, units::mebibytes)?),
        ColumnKind::Amount => Value::Number(bare_number(text, mark)?),
        ColumnKind::Ratio => Value::Number(ratio(text, mark)?),
        ColumnKind::Count => Value::Integer(count(column, text, mark)?),
        ColumnKind::Flag => Value::Integer(flag(text)?),
        ColumnKind::Time => Value::Integer(units::timestamp(text)?),
    })
}

fn checked_text(column: &Column, text: &str) -> Result<ArcStr, String> {
    if is_too_long(column, text) {
        return Err(format!("is longer than {MAX_TEXT} bytes"));
    }
    // A fold with no early exit lets the compiler test many bytes at once.
    let is_plain_ascii = text
        .bytes()
        .fold(true, |all, byte| all & byte.is_ascii_graphic());
    if !is_plain_ascii && text.contains(char::is_control) {
        return Err("holds a line break or another control character; check the quotes".into());
    }
    Ok(match column.name {
        "llm" => text.parse::<LlmServer>()?.to_string().into(),
        "held_steps" => text.parse::<HeldSteps>()?.to_string().into(),
        "device_readings" => {
            text.parse::<DeviceReadings>()?;
            text.into()
        }
        // A job id must match the scheduler's, byte for byte.
        name if is_plain_ascii || name == "job_id" => text.into(),
        _ => crate::text::composed(text).as_ref().into(),
    })
}

/// Two columns may hold several texts: `name_from` in an export, and `device_readings`. Each text has the usual limit.
fn is_too_long(column: &Column, text: &str) -> bool {
    if text.len() <= MAX_TEXT {
        return false;
    }
    let is_long = |part: &str| part.len() > MAX_TEXT;
    match column.name {
        "name_from" => text.splitn(2, BY_EVIDENCE).any(is_long),
        "device_readings" => text.split(' ').any(is_long),
        _ => true,
    }
}

fn outcome(text: &str) -> Result<Outcome, String> {
    for outcome in Outcome::ALL {
        if text.eq_ignore_ascii_case(outcome.name()) {
            return Ok(outcome);
        }
    }
    match text.to_ascii_lowercase().as_str() {
        "completed" | "succeeded" | "success" => Ok(Outcome::Ok),
        "error" | "cancelled" => Ok(Outcome::Failed),
        _ => Err("is not an outcome; write ok, oom, timeout, failed, running or unknown".into()),
    }
}

fn sharing(text: &str) -> Result<Sharing, String> {
    let letters = text.to_ascii_lowercase().replace(['-', '_', ' '], "");
    match letters.as_str() {
        "mps" => Ok(Sharing::Mps),
        "timeslicing" => Ok(Sharing::TimeSlicing),
        _ => Err("is not a way of sharing; write mps or time-slicing, or leave it empty".into()),
    }
}

fn is_unlimited_time(column: &Column, text: &str) -> bool {
    column.name == "time_limit_s" && text.eq_ignore_ascii_case("unlimited")
}

/// A bare number, which is in the column's own unit, or else what `with_unit` makes of the text.
#[inline]
fn quantity(
    text: &str,
    mark: DecimalMark,
    with_unit: impl Fn(&str) -> Result<f64, String>,
) -> Result<f64, String> {
    if let Some(number) = mark.parse(text)? {
        return units::in_range(number);
    }
    if mark == DecimalMark::Seen(',') {
        return with_unit(&text.replace(',', "."));
    }
    with_unit(text)
}

#[inline]
fn bare_number(text: &str, mark: DecimalMark) -> Result<f64, String> {
    match mark.parse(text)? {
        Some(number) => units::in_range(number),
        None => Err("is not a number".into()),
    }
}

/// A part of 1, from `0.45` or `45%`.
#[inline]
fn ratio(text: &str, mark: DecimalMark) -> Result<f64, String> {
    let ratio = match text.strip_suffix('%') {
        // Rounded, so that 45.1% is the same number as 0.451.
        Some(percent) => (bare_number(percent.trim_end(), mark)? * 1e12).round() / 1e14,
        None => bare_number(text, mark)?,
    };
    if ratio > 1.0 {
        return Err("is above 1; write an activity as 0.45 or 45%".into());
    }
    Ok(ratio)
}

fn count(column: &Column, text: &str, mark: DecimalMark) -> Result<i64, String> {
    let count = bare_number(text, mark)?;
    let least = if COUNTS_FROM_ZERO.contains(&column.name) {
        0.0
    } else {
        1.0
    };
    if count.fract() != 0.0 || !(least..=1e9).contains(&count) {
        return Err(format!("is not a whole number from {least} to 1e9"));
    }
    Ok(count as i64)
}

/// 1 for true, and 0 for false.
fn flag(text: &str) -> Result<i64, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "1" => Ok(1),
        "false" | "no" | "0" => Ok(0),
        _ => Err("is neither true nor false".into()),
    }
}
