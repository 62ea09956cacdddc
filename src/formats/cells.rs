//! Turns the text of a row's cells into a checked run. This module does not know which format the row came from.

use std::cell::Cell;

use arcstr::ArcStr;
use foldhash::HashMap;
use ordered_float::OrderedFloat;

use super::{SourceContext, cell_values, numbers::DecimalMark, table::has_column};
use crate::{
    hardware::{ModelClues, ProfileOfModel, UnresolvedName},
    model::{
        Outcome, Run,
        run::{Column, ColumnKind, Value, ValueType},
    },
};

/// The columns that [`RunBuilder::finish`] writes, whether or not the input has them.
pub(super) const FILLED_IN: [&str; 2] = ["gpu", "profile"];

/// Why a row cannot be read, and the column that is to blame.
#[derive(Debug)]
pub(crate) struct ColumnFault {
    pub column: &'static str,
    /// Worded to follow the column's name.
    pub cause: String,
}

impl ColumnFault {
    pub fn new(column: &'static str, cause: impl Into<String>) -> Self {
        Self {
            column,
            cause: cause.into(),
        }
    }
}

/// Builds the runs of one input, and remembers the names of devices that its rows repeat.
pub(crate) struct RunBuilder<'a> {
    context: SourceContext<'a>,
    mark: DecimalMark,
    devices: HashMap<WrittenDevice, ProfileOfModel>,
    has_warned_of_stray_byte: Cell<bool>,
}

/// What a row says of its device.
#[derive(PartialEq, Eq, Hash)]
struct WrittenDevice {
    gpu: ArcStr,
    profile: ArcStr,
    memory_mib: Option<OrderedFloat<f64>>,
}

/// Whether a cell is empty, or is one of the ways in which spreadsheets and databases write that.
#[inline]
pub(super) fn is_blank(text: &str) -> bool {
    const BLANKS: [&str; 11] = [
        "", "-", "–", "—", "n/a", "na", "#n/a", "[n/a]", "null", "none", "\\n",
    ];
    let could_be_blank =
        text.len() <= "[n/a]".len() && !text.starts_with(|c: char| c.is_ascii_digit());
    could_be_blank && BLANKS.iter().any(|blank| text.eq_ignore_ascii_case(blank))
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

    /// Warns once of a byte that was not UTF-8, because two names that differ only in such a byte become one.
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

    /// Sets one column from a cell. A blank cell empties the column, since `run` may still have the row before's value.
    #[inline]
    pub fn set(&self, run: &mut Run, column: &Column, text: &str) -> Result<(), ColumnFault> {
        let text = crate::text::trimmed(text);
        // A workload may really be called `na`.
        if text.is_empty() || (is_blank(text) && column.name != "workload") {
            (column.set)(run, Value::Empty);
            return Ok(());
        }
        self.set_as_written(run, column, text)
    }

    /// Sets one column from a text, even if the text looks like a blank.
    pub fn set_as_written(
        &self,
        run: &mut Run,
        column: &Column,
        text: &str,
    ) -> Result<(), ColumnFault> {
        // A text that the row before had too has been checked already.
        if column.kind.value_type() == ValueType::Text && (column.get)(run) == Value::Text(text) {
            return Ok(());
        }
        let value = cell_values::read(column, text, self.mark).map_err(|cause| {
            let shown: String = text.chars().take(60).collect();
            ColumnFault::new(column.name, format!("{shown:?} {cause}"))
        })?;
        if column.kind == ColumnKind::Text {
            self.warn_of_stray_byte(column, text);
        }
        (column.set)(run, value);
        Ok(())
    }

    /// Checks what spans several cells, and puts the catalog's names in place of the row's.
    pub fn finish(&mut self, run: &mut Run) -> Result<(), ColumnFault> {
        if run.workload.is_empty() {
            return Err(ColumnFault::new("workload", "is empty; name the workload"));
        }
        if let Some(column) = column_with_impossible_zero(run) {
            let cause =
                "is 0; leave it empty if it is unknown, or set the outcome of a run that failed";
            return Err(ColumnFault::new(column, cause));
        }
        if let (Some(used), Some(total)) = (run.memory_used_mib.get(), run.memory_total_mib.get())
            && total > 0.0
            && used > total
        {
            let cause = format!("{used} is above memory_total_mib, {total}; check the units");
            return Err(ColumnFault::new("memory_used_mib", cause));
        }
        if let Some(readings) = &run.device_readings
            && let listed = readings.split_ascii_whitespace().count()
            && listed > run.devices() as usize
        {
            let cause = format!("has {listed} devices, but gpu_count is {}", run.devices());
            return Err(ColumnFault::new("device_readings", cause));
        }
        self.name_device(run)
    }

    /// Gives the run the catalog's names for its GPU model and profile.
    fn name_device(&mut self, run: &mut Run) -> Result<(), ColumnFault> {
        let written = WrittenDevice {
            gpu: std::mem::take(&mut run.gpu),
            profile: std::mem::take(&mut run.profile),
            memory_mib: run.memory_total_mib.get().map(OrderedFloat),
        };
        if let Some(resolved) = self.devices.get(&written) {
            run.gpu = resolved_name(written.gpu, &resolved.model);
            run.profile = resolved_name(written.profile, &resolved.profile);
            return Ok(());
        }
        let resolved = self.resolve(&written)?;
        run.gpu = resolved.model.clone();
        run.profile = resolved.profile.clone();
        self.devices.insert(written, resolved);
        Ok(())
    }

    fn resolve(&self, written: &WrittenDevice) -> Result<ProfileOfModel, ColumnFault> {
        let clues = ModelClues {
            model: self.context.gpu,
            memory_mib: written.memory_mib.map(OrderedFloat::into_inner),
            ..ModelClues::default()
        };
        match self
            .context
            .catalog
            .resolve(&written.gpu, &written.profile, clues)
        {
            Ok(resolved) => Ok(resolved),
            Err(UnresolvedName::Gpu(cause)) => Err(ColumnFault::new("gpu", cause)),
            Err(UnresolvedName::Profile(cause)) => Err(ColumnFault::new("profile", cause)),
        }
    }
}

/// Always equal to `resolved`. Most rows have that name already, and a comparison costs less than a shared copy.
fn resolved_name(written: ArcStr, resolved: &ArcStr) -> ArcStr {
    if written == *resolved {
        written
    } else {
        resolved.clone()
    }
}

/// The first column that holds a 0 which cannot be true: a limit, or the speed of a run that completed.
fn column_with_impossible_zero(run: &Run) -> Option<&'static str> {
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
    let speeds_if_completed = if run.outcome == Outcome::Ok {
        &speeds[..]
    } else {
        &[]
    };
    for (column, reading) in speeds_if_completed.iter().chain(&limits) {
        if reading.get() == Some(0.0) {
            return Some(column);
        }
    }
    None
}

/// A heading that is not a column, but plainly means one.
pub(crate) struct MisnamedColumn<'a> {
    pub heading: &'a str,
    pub meant: &'static str,
}

/// Finds a heading to warn of, since ignoring it in silence would lose a peak or an outcome. A column that the table
/// also has under its right name is not missed.
pub(crate) fn near_miss(headings: &[String]) -> Option<MisnamedColumn<'_>> {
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
    for (meant, misnomers) in MEANT {
        if has_column(headings, meant) {
            continue;
        }
        if let Some(heading) = headings
            .iter()
            .find(|heading| misnomers.contains(&heading.as_str()))
        {
            return Some(MisnamedColumn { heading, meant });
        }
    }
    None
}
