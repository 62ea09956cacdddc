//! Turns the text of a row's cells into a checked run.

use std::cell::Cell;

use arcstr::ArcStr;
use foldhash::HashMap;

use super::{SourceContext, numbers::DecimalMark, units};
use crate::{
    hardware::{Clues, Unresolved},
    model::{
        Kind, Outcome, Run,
        llm::LlmServer,
        run::{BY_EVIDENCE, Column, ColumnKind, MAX_TEXT, Value, ValueType},
        steps::Steps,
    },
};

/// The columns that [`RunBuilder::finish`] writes, whether or not the input has them.
pub(super) const FILLED_IN: [&str; 2] = ["gpu", "profile"];

/// The column at fault, and why.
pub(crate) type Fault = (&'static str, String);

/// Builds the runs of one input, and remembers the names of devices that its rows repeat.
pub(crate) struct RunBuilder<'a> {
    context: SourceContext<'a>,
    mark: DecimalMark,
    devices: HashMap<(ArcStr, ArcStr, Option<u64>), (ArcStr, ArcStr)>,
    has_warned_of_stray_byte: Cell<bool>,
}

#[inline]
pub(super) fn is_blank(text: &str) -> bool {
    const BLANKS: [&str; 11] = [
        "", "-", "–", "—", "n/a", "na", "#n/a", "[n/a]", "null", "none", "\\n",
    ];
    let may_be = text.len() <= "[n/a]".len() && !text.starts_with(|c: char| c.is_ascii_digit());
    may_be && BLANKS.iter().any(|blank| text.eq_ignore_ascii_case(blank))
}

fn outcome(text: &str) -> Result<Outcome, String> {
    let as_named = Outcome::ALL
        .into_iter()
        .find(|outcome| text.eq_ignore_ascii_case(outcome.name()));
    as_named
        .map(Ok)
        .unwrap_or_else(|| match text.to_ascii_lowercase().as_str() {
            "completed" | "succeeded" | "success" => Ok(Outcome::Ok),
            "error" | "cancelled" => Ok(Outcome::Failed),
            _ => {
                Err("is not an outcome; write ok, oom, timeout, failed, running or unknown".into())
            }
        })
}

/// In an export, `name_from` may hold two texts, and each has the usual limit.
fn is_too_long(column: &Column, text: &str) -> bool {
    if column.name == "name_from" {
        return text
            .splitn(2, BY_EVIDENCE)
            .any(|part| part.len() > MAX_TEXT);
    }
    text.len() > MAX_TEXT
}

fn checked_text(column: &Column, text: &str) -> Result<ArcStr, String> {
    let is_plain = text
        .bytes()
        .fold(true, |all, byte| all & byte.is_ascii_graphic());
    if is_too_long(column, text) {
        return Err(format!("is longer than {MAX_TEXT} bytes"));
    }
    if !is_plain && text.contains(char::is_control) {
        return Err("holds a line break or another control character; check the quotes".into());
    }
    Ok(match column.name {
        "llm" => text.parse::<LlmServer>()?.to_string().into(),
        "held_steps" => text.parse::<Steps>()?.to_string().into(),
        name if is_plain || name == "job_id" => text.into(),
        _ => crate::text::composed(text).as_ref().into(),
    })
}

impl<'a> RunBuilder<'a> {
    pub fn new(context: SourceContext<'a>, mark: DecimalMark) -> Self {
        Self {
            context,
            mark,
            devices: HashMap::default(),
            has_warned_of_stray_byte: Cell::new(false),
        }
    }

    /// Two names that differ only in such a byte become one.
    fn warn_of_stray_byte(&self, column: &Column, text: &str) {
        if !text.is_ascii()
            && text.contains(char::REPLACEMENT_CHARACTER)
            && !self.has_warned_of_stray_byte.replace(true)
        {
            tracing::warn!(
                "the {} {text:?} had a byte that is not UTF-8; save the file as UTF-8",
                column.name
            );
        }
    }

    /// `run` may still have the values of the row before.
    #[inline]
    pub fn set(&self, run: &mut Run, column: &Column, text: &str) -> Result<(), Fault> {
        let text = crate::text::trimmed(text);
        // A workload may really be called `na`.
        if text.is_empty() || (is_blank(text) && column.name != "workload") {
            (column.set)(run, Value::Empty);
            return Ok(());
        }
        self.set_as_written(run, column, text)
    }

    /// Even if it looks like a blank.
    pub fn set_as_written(&self, run: &mut Run, column: &Column, text: &str) -> Result<(), Fault> {
        if column.kind.value_type() == ValueType::Text && (column.get)(run) == Value::Text(text) {
            return Ok(());
        }
        let value = self.value(column, text).map_err(|cause| {
            let shown: String = text.chars().take(60).collect();
            (column.name, format!("{shown:?} {cause}"))
        })?;
        (column.set)(run, value);
        Ok(())
    }

    #[inline]
    fn number(
        &self,
        text: &str,
        with_unit: impl Fn(&str) -> Result<f64, String>,
    ) -> Result<f64, String> {
        match self.mark.parse(text)? {
            Some(number) => units::in_range(number),
            None if self.mark == DecimalMark::Seen(',') => with_unit(&text.replace(',', ".")),
            None => with_unit(text),
        }
    }

    #[inline]
    fn value(&self, column: &Column, text: &str) -> Result<Value, String> {
        let no_unit = |_: &str| Err("is not a number".to_string());
        Ok(match column.kind {
            ColumnKind::Text => {
                let checked = checked_text(column, text)?;
                self.warn_of_stray_byte(column, text);
                Value::Text(checked)
            }
            ColumnKind::Outcome => Value::Text(outcome(text)?.name().into()),
            ColumnKind::Kind => Value::Text(Kind::named(text)?.name().into()),
            ColumnKind::Sharing => match text
                .to_ascii_lowercase()
                .replace(['-', '_', ' '], "")
                .as_str()
            {
                "mps" => Value::Text("mps".into()),
                "timeslicing" => Value::Text("time-slicing".into()),
                _ => {
                    return Err(
                        "is not a way of sharing; write mps or time-slicing, or leave it empty"
                            .into(),
                    );
                }
            },
            ColumnKind::Seconds
                if column.name == "time_limit_s" && text.eq_ignore_ascii_case("unlimited") =>
            {
                Value::Empty
            }
            ColumnKind::Seconds => Value::Number(self.number(text, units::seconds)?),
            ColumnKind::Milliseconds => Value::Number(self.number(text, units::latency)?),
            ColumnKind::Mebibytes => Value::Number(self.number(text, units::mebibytes)?),
            ColumnKind::Amount => Value::Number(self.number(text, no_unit)?),
            ColumnKind::Ratio => {
                let ratio = match text.strip_suffix('%') {
                    // Rounded, so that 45.1% is the same number as 0.451.
                    Some(percent) => {
                        (self.number(percent.trim_end(), no_unit)? * 1e12).round() / 1e14
                    }
                    None => self.number(text, no_unit)?,
                };
                if ratio > 1.0 {
                    return Err("is above 1; write an activity as 0.45 or 45%".into());
                }
                Value::Number(ratio)
            }
            ColumnKind::Count => {
                let (count, least) = (
                    self.number(text, no_unit)?,
                    if ["co_running", "gaps", "wakes"].contains(&column.name) {
                        0.0
                    } else {
                        1.0
                    },
                );
                if count.fract() != 0.0 || !(least..=1e9).contains(&count) {
                    return Err(format!("is not a whole number from {least} to 1e9"));
                }
                Value::Integer(count as i64)
            }
            ColumnKind::Flag => match text.to_ascii_lowercase().as_str() {
                "true" | "yes" | "1" => Value::Integer(1),
                "false" | "no" | "0" => Value::Integer(0),
                _ => return Err("is neither true nor false".into()),
            },
            ColumnKind::Time => Value::Integer(units::timestamp(text)?),
        })
    }

    /// Checks what spans several cells, and puts the catalog's names in place of the row's.
    pub fn finish(&mut self, run: &mut Run) -> Result<(), Fault> {
        if run.workload.is_empty() {
            return Err(("workload", "is empty; name the workload".into()));
        }
        let speeds = [
            ("duration_s", run.duration_s),
            ("throughput", run.throughput),
            ("latency_ms", run.latency_ms),
        ];
        let limits = [
            ("work", run.work),
            ("target_s", run.target_s),
            ("time_limit_s", run.time_limit_s),
        ];
        let completed = if run.outcome == Outcome::Ok {
            &speeds[..]
        } else {
            &[]
        };
        if let Some((column, _)) = completed
            .iter()
            .chain(&limits)
            .find(|(_, value)| value.get() == Some(0.0))
        {
            return Err((
                column,
                "is 0; leave it empty if it is unknown, or set the outcome of a run that failed"
                    .into(),
            ));
        }
        if let Some((used, total)) = run.memory_used_mib.get().zip(run.memory_total_mib.get())
            && total > 0.0
            && used > total
        {
            return Err((
                "memory_used_mib",
                format!("{used} is above memory_total_mib, {total}; check the units"),
            ));
        }
        self.name_device(run)
    }

    fn name_device(&mut self, run: &mut Run) -> Result<(), Fault> {
        let memory_mib = run.memory_total_mib.get();
        let key = (
            std::mem::take(&mut run.gpu),
            std::mem::take(&mut run.profile),
            memory_mib.map(f64::to_bits),
        );
        if let Some((gpu, profile)) = self.devices.get(&key) {
            // Most rows have the catalog's names already, and a comparison costs less than a shared copy.
            let known = |written: ArcStr, known: &ArcStr| {
                if written == *known {
                    written
                } else {
                    known.clone()
                }
            };
            (run.gpu, run.profile) = (known(key.0, gpu), known(key.1, profile));
            return Ok(());
        }
        let clues = Clues {
            model: self.context.gpu,
            memory_mib,
            ..Clues::default()
        };
        (run.gpu, run.profile) = self
            .context
            .catalog
            .resolve(&key.0, &key.1, clues)
            .map_err(|fault| match fault {
                Unresolved::Gpu(cause) => ("gpu", cause),
                Unresolved::Profile(cause) => ("profile", cause),
            })?;

        self.devices
            .insert(key, (run.gpu.clone(), run.profile.clone()));
        Ok(())
    }
}

/// Names a heading that is not a column but plainly means one. Ignoring it would lose a peak or an outcome silently.
pub(crate) fn near_miss(headings: &[String]) -> Option<(&str, &'static str)> {
    const MEANT: [(&str, &[&str]); 11] = [
        ("batch_size", &["batch", "batchsize", "bs"]),
        ("gpu_count", &["gpus", "num_gpus", "ngpus", "n_gpus"]),
        ("time_limit_s", &["time_limit", "timelimit", "walltime"]),
        ("target_s", &["target", "deadline"]),
        ("clients", &["processes", "mps_clients", "concurrency"]),
        (
            "duration_s",
            &[
                "duration",
                "runtime",
                "run_time",
                "elapsed",
                "duration_seconds",
                "duration_sec",
            ],
        ),
        ("latency_ms", &["latency"]),
        (
            "memory_used_mib",
            &[
                "memory_used",
                "memory_mib",
                "memory_used_mb",
                "memory_used_gb",
                "peak_memory",
            ],
        ),
        ("outcome", &["status", "state"]),
        ("sm_active", &["sm_activity"]),
        ("started_at", &["start_time", "started"]),
    ];
    let missing = MEANT
        .iter()
        .filter(|(column, _)| !headings.iter().any(|heading| heading == column));
    missing.into_iter().find_map(|(column, others)| {
        headings
            .iter()
            .find(|heading| others.contains(&heading.as_str()))
            .map(|heading| (heading.as_str(), *column))
    })
}
