//! Reads the lines of a log as samples. This module knows nothing of jobs, except that each begins with a header and
//! that its end may cut a line short.

use csv::StringRecord;
use indexmap::IndexMap;
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::{COMMAND, UNDER_MIG, columns::LogColumns};
use crate::{
    error::{Error, Result},
    formats::{
        cells::is_blank,
        numbers::DecimalMark,
        table::{InputTable, column_name},
        units,
    },
    model::{counter::possible_ratio, power::possible_watts},
    text::bounded,
};

/// One query prints its GPUs within this many milliseconds of each other.
const SAME_QUERY_MS: i64 = 50;
/// No GPU has a TiB.
const MOST_MIB: f64 = 1024.0 * 1024.0;

/// One line of a log: one GPU's readings at one moment. A reading that is missing or impossible is None.
#[derive(Clone, Copy, Default)]
pub(super) struct LogSample {
    /// In epoch milliseconds.
    pub at: i64,
    pub line_hash: u64,
    /// From 0 to 1.
    pub busy: Option<f64>,
    pub used_mib: Option<f64>,
    pub total_mib: Option<f64>,
    pub watts: Option<f64>,
    pub limit_w: Option<f64>,
}

/// The cells that tell one GPU from another.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct LoggedGpu {
    host: Option<String>,
    id: Option<String>,
    pub product: Option<String>,
}

impl LoggedGpu {
    /// Whether a line that was cut short may be about `known`: each cell that the line still has is the same.
    fn may_be(&self, known: &Self) -> bool {
        let agrees =
            |ours: &Option<String>, theirs: &Option<String>| ours.is_none() || ours == theirs;
        agrees(&self.host, &known.host)
            && agrees(&self.id, &known.id)
            && agrees(&self.product, &known.product)
    }
}

/// The samples of one job, or of one section: the lines under one header.
pub(super) type SamplesByGpu = IndexMap<LoggedGpu, Vec<LogSample>>;

/// None for a missing or blank cell, and for one that nvidia-smi could not read, such as `[Not Supported]` or `ERR!`.
fn cell(row: &StringRecord, place: Option<usize>) -> Option<&str> {
    let text = row.get(place?)?.trim();
    if is_blank(text) || text.starts_with('[') || text == "ERR!" {
        return None;
    }
    Some(text)
}

/// nvidia-smi prints the local time, and no zone.
fn time(text: &str) -> Result<i64, String> {
    units::local_time(text, "%Y/%m/%d %H:%M:%S%.f")
}

/// A log that is being read.
struct LogReader<'a> {
    table: InputTable<'a>,
    columns: LogColumns,
    ended_sections: Vec<SamplesByGpu>,
    /// The samples since the last header.
    section: SamplesByGpu,
    /// The length of the last cell of the last whole line.
    last_cell_length: usize,
    /// What was wrong with the line last read. The next line shows whether that was a job's last.
    fault_of_last_line: Option<Error>,
}

impl LogReader<'_> {
    /// None for a cell with no reading, or with a number out of range. A text that is no number is an error.
    fn number(&self, row: &StringRecord, place: Option<usize>, unit: &str) -> Result<Option<f64>> {
        let (Some(text), Some(place)) = (cell(row, place), place) else {
            return Ok(None);
        };
        let digits = text.trim_end_matches(unit).trim();
        let mark = DecimalMark::infer(self.table.delimiter, [digits].into_iter());
        let cause = match mark.parse(digits) {
            Ok(Some(number)) => return Ok(units::in_range(number).ok()),
            Ok(None) => "is not a number".into(),
            Err(cause) => cause,
        };
        Err(self
            .table
            .error(&self.table.columns[place], format!("{text:?} {cause}")))
    }

    /// The memory in use, as the line gives it or else from what is free. None if that is more than the GPU has.
    fn used_mib(&self, row: &StringRecord, total_mib: Option<f64>) -> Result<Option<f64>> {
        let used = self.number(row, self.columns.used, "MiB")?;
        let free = self.number(row, self.columns.free, "MiB")?;
        if let Some(used) = used {
            let is_possible = used <= total_mib.unwrap_or(MOST_MIB);
            return Ok(is_possible.then_some(used));
        }
        let (Some(total), Some(free)) = (total_mib, free) else {
            return Ok(None);
        };
        let reserved = self
            .number(row, self.columns.reserved, "MiB")?
            .unwrap_or(0.0);
        if free > total {
            return Ok(None);
        }
        // The total is the sum of what is used, free and reserved by the driver. Each figure is rounded, so an idle
        // GPU's may come to just under 0.
        Ok(Some((total - free - reserved).max(0.0)))
    }

    fn sample(&self, row: &StringRecord) -> Result<LogSample> {
        let Some(timestamp) = cell(row, self.columns.timestamp) else {
            return Err(self
                .table
                .error("timestamp", format!("is missing; log with: {COMMAND}")));
        };
        let total_mib = self.number(row, self.columns.total, "MiB")?;
        let at = time(timestamp).map_err(|cause| {
            self.table
                .error("timestamp", format!("{timestamp:?} {cause}"))
        })?;
        let percent = self.number(row, self.columns.utilization, "%")?;
        let used_mib = self.used_mib(row, total_mib)?;
        let watts = self.number(row, self.columns.power, "W")?;
        let limit_w = self.number(row, self.columns.power_limit, "W")?;
        Ok(LogSample {
            at,
            line_hash: xxh3_64(row.as_slice().trim().as_bytes()),
            busy: percent.and_then(|percent| possible_ratio(percent / 100.0)),
            used_mib,
            total_mib,
            watts: watts.and_then(possible_watts),
            limit_w: limit_w.and_then(possible_watts),
        })
    }

    fn gpu_of(&self, row: &StringRecord) -> LoggedGpu {
        let text = |place| cell(row, place).map(|text| bounded(&text.split_whitespace().join(" ")));
        LoggedGpu {
            host: text(self.columns.host),
            id: text(self.columns.id),
            product: text(self.columns.product),
        }
    }

    fn add_whole_line(&mut self, row: &StringRecord, sample: LogSample) -> Result<()> {
        if cell(row, self.columns.mig_mode) == Some("Enabled") {
            return Err(self.table.error("mig.mode.current", UNDER_MIG));
        }
        let gpu = self.gpu_of(row);
        let has_id = gpu.id.is_some();
        let samples = self.section.entry(gpu).or_default();
        let is_second_of_query = samples
            .last()
            .is_some_and(|last| (sample.at - last.at).abs() < SAME_QUERY_MS);
        if is_second_of_query && !has_id {
            let cause = format!("is missing, and the log has several GPUs; log with: {COMMAND}");
            return Err(self.table.error("index", cause));
        }
        samples.push(sample);
        self.last_cell_length = row
            .get(self.columns.width - 1)
            .map_or(0, |last| last.trim().len());
        Ok(())
    }

    /// `6000 MiB` is whole. A bare `60` may be what is left of `6000`, unless the line before had nothing longer.
    fn last_cell_is_whole(&self, row: &StringRecord) -> bool {
        let last = row.iter().next_back().unwrap_or("").trim();
        let has_unit = [" MiB", " %", " W"].iter().any(|unit| last.ends_with(unit));
        let is_as_long = row.len() >= self.columns.width && last.len() >= self.last_cell_length;
        (has_unit || is_as_long) && self.sample(row).is_ok()
    }

    /// Keeps the whole cells of a job's last line, if they still say which GPU they are about.
    fn add_cut_line(&mut self, mut row: StringRecord) {
        if !self.last_cell_is_whole(&row) {
            row.truncate(row.len().saturating_sub(1));
        }
        let Ok(sample) = self.sample(&row) else {
            return;
        };
        let gpu = self.gpu_of(&row);
        let candidates = self
            .section
            .iter_mut()
            .filter(|(known, _)| gpu.may_be(known));
        if let Ok((_, samples)) = candidates.exactly_one() {
            samples.push(sample);
        } else if row.len() >= self.columns.width {
            self.section.entry(gpu).or_default().push(sample);
        }
    }

    /// A killed job leaves no line end, so the next job's header can stand on its last line. Returns the killed job's
    /// part of such a line, and None for any other line.
    fn before_header(&self, row: &StringRecord) -> Option<StringRecord> {
        let (first_heading, other_headings) = self.table.columns.split_first()?;
        // This cell has the end of the job's line, and then the first heading.
        let shared_cell = row.len().checked_sub(self.table.columns.len())?;
        let last_text = row[shared_cell].strip_suffix(first_heading.as_str())?;
        let later_cells = row.iter().skip(shared_cell + 1).map(column_name);
        if !later_cells.eq(other_headings.iter().map(String::as_str)) {
            return None;
        }
        Some(row.iter().take(shared_cell).chain([last_text]).collect())
    }

    fn end_section(&mut self) {
        if !self.section.is_empty() {
            self.ended_sections.push(std::mem::take(&mut self.section));
        }
    }

    /// Reads the next line, which is not the header.
    fn add_line(&mut self, row: &mut StringRecord) -> Result<()> {
        if row[0].starts_with("Unable to determine the device handle") {
            return Ok(());
        }
        if let Some(cut_line) = self.before_header(row) {
            self.add_cut_line(cut_line);
            self.end_section();
            return Ok(());
        }
        if row.iter().any(|cell| cell.trim() == "timestamp") {
            let cause =
                "this header differs from the first; put each part of the log in a file of its own";
            return Err(self.table.error("timestamp", cause));
        }
        self.table.fit_to_header(row)?;
        let read = if row.len() < self.columns.width {
            Err(self.table.error("timestamp", "the line is cut short"))
        } else {
            self.sample(row)
        };
        match read {
            Ok(sample) => {
                if !self.table.row_lacks_line_end() || self.last_cell_is_whole(row) {
                    return self.add_whole_line(row, sample);
                }
            }
            Err(fault) => self.fault_of_last_line = Some(fault),
        }
        self.add_cut_line(row.clone());
        Ok(())
    }
}

/// The samples under each header. A job's end can cut its last line short, so a fault there is forgiven, unless the log
/// has nothing else. A fault in any other line is an error.
pub(super) fn sections(table: InputTable) -> Result<Vec<SamplesByGpu>> {
    let mut reader = LogReader {
        columns: LogColumns::of(&table.columns),
        table,
        ended_sections: Vec::new(),
        section: SamplesByGpu::new(),
        last_cell_length: 0,
        fault_of_last_line: None,
    };
    let mut row = StringRecord::new();
    while reader.table.next_line(&mut row)? {
        let fault_of_last_line = reader.fault_of_last_line.take();
        if reader.table.is_header(&row) {
            reader.end_section();
            continue;
        }
        if let Some(fault) = fault_of_last_line {
            return Err(fault);
        }
        reader.add_line(&mut row)?;
    }
    reader.end_section();
    match reader.fault_of_last_line {
        Some(fault) if reader.ended_sections.is_empty() => Err(fault),
        _ => Ok(reader.ended_sections),
    }
}
