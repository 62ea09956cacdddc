//! Reads the lines of a log as samples. It knows nothing of jobs, except that each begins with a header.

use csv::StringRecord;
use indexmap::IndexMap;
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::{COMMAND, UNDER_MIG};
use crate::{
    error::Result,
    formats::{
        cells::is_blank,
        numbers::DecimalMark,
        table::{Table, column_name},
        units,
    },
    model::{counter::possible_ratio, power::possible_watts},
    text::bounded,
};

/// One query prints its GPUs within this many milliseconds of each other.
const SAME_QUERY_MS: i64 = 50;
/// No GPU has a TiB.
const MOST_MIB: f64 = 1024.0 * 1024.0;

#[derive(Clone, Copy, Default)]
pub(super) struct Sample {
    pub at: i64,
    /// A hash of the line's text.
    pub line: u64,
    /// From 0 to 1.
    pub busy: Option<f64>,
    pub used_mib: Option<f64>,
    pub total_mib: Option<f64>,
    pub watts: Option<f64>,
    pub limit_w: Option<f64>,
}

/// The cells that tell one GPU from another.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct GpuName {
    host: Option<String>,
    id: Option<String>,
    pub product: Option<String>,
}

/// The samples under one header, by GPU.
pub(super) type Section = IndexMap<GpuName, Vec<Sample>>;

/// The places of the columns that are read.
struct Columns {
    width: usize,
    timestamp: Option<usize>,
    host: Option<usize>,
    id: Option<usize>,
    product: Option<usize>,
    mig_mode: Option<usize>,
    utilization: Option<usize>,
    used: Option<usize>,
    free: Option<usize>,
    reserved: Option<usize>,
    total: Option<usize>,
    power: Option<usize>,
    power_limit: Option<usize>,
}

impl Columns {
    fn of(table: &Table) -> Self {
        let letters = table
            .columns
            .iter()
            .map(|column| column.replace('_', ""))
            .collect_vec();
        // A heading may lack its unit, or its separators.
        let find = |names: &[&str], unit: &str| {
            names.iter().find_map(|name| {
                letters
                    .iter()
                    .position(|it| it == name || *it == format!("{name}{unit}"))
            })
        };
        Self {
            width: table
                .columns
                .iter()
                .rposition(|name| !name.is_empty())
                .map_or(0, |last| last + 1),
            timestamp: find(&["timestamp"], ""),
            host: find(&["hostname", "host", "node"], ""),
            id: find(
                &["uuid", "gpuuuid", "pcibusid", "gpubusid", "index", "serial"],
                "",
            ),
            product: find(&["name", "gpuname"], ""),
            mig_mode: find(&["migmodecurrent"], ""),
            utilization: find(&["utilizationgpu"], ""),
            used: find(&["memoryused"], "mib"),
            free: find(&["memoryfree"], "mib"),
            reserved: find(&["memoryreserved"], "mib"),
            total: find(&["memorytotal"], "mib"),
            power: find(&["powerdraw", "powerdrawaverage", "powerdrawinstant"], "w"),
            power_limit: find(&["enforcedpowerlimit", "powerlimit"], "w"),
        }
    }
}

/// What cannot be read is in brackets, as in `[Not Supported]`, or is `ERR!`.
fn cell(row: &StringRecord, place: Option<usize>) -> Option<&str> {
    row.get(place?)
        .map(str::trim)
        .filter(|text| !is_blank(text) && !text.starts_with('[') && *text != "ERR!")
}

/// nvidia-smi prints the local time, and no zone.
fn time(text: &str) -> Result<i64, String> {
    units::local_time(text, "%Y/%m/%d %H:%M:%S%.f")
}

struct Reader<'a> {
    table: Table<'a>,
    columns: Columns,
    sections: Vec<Section>,
    section: Section,
    /// The length of the last cell of the last whole line.
    last_cell_length: usize,
}

impl Reader<'_> {
    fn number(&self, row: &StringRecord, place: Option<usize>, unit: &str) -> Result<Option<f64>> {
        let Some((text, place)) = cell(row, place).zip(place) else {
            return Ok(None);
        };
        let digits = text.trim_end_matches(unit).trim();
        let number = DecimalMark::infer(self.table.delimiter, [digits].into_iter()).parse(digits);
        match number.and_then(|number| number.ok_or("is not a number".into())) {
            Ok(number) => Ok(units::in_range(number).ok()),
            Err(cause) => Err(self
                .table
                .error(&self.table.columns[place], format!("{text:?} {cause}"))),
        }
    }

    /// The total is the sum of what is used, free and reserved by the driver.
    fn used_mib(&self, row: &StringRecord, total_mib: Option<f64>) -> Result<Option<f64>> {
        let mut used = self.number(row, self.columns.used, "MiB")?;
        if let (None, Some(total), Some(free)) =
            (used, total_mib, self.number(row, self.columns.free, "MiB")?)
        {
            let reserved = self
                .number(row, self.columns.reserved, "MiB")?
                .unwrap_or(0.0);
            // Each figure is rounded, so an idle GPU's may come to just under 0.
            used = (free <= total).then_some((total - free - reserved).max(0.0));
        }
        Ok(used.filter(|used| *used <= total_mib.unwrap_or(MOST_MIB)))
    }

    fn sample(&self, row: &StringRecord) -> Result<Sample> {
        let Some(at) = cell(row, self.columns.timestamp) else {
            return Err(self
                .table
                .error("timestamp", format!("is missing; log with: {COMMAND}")));
        };
        let total_mib = self.number(row, self.columns.total, "MiB")?;
        Ok(Sample {
            at: time(at)
                .map_err(|cause| self.table.error("timestamp", format!("{at:?} {cause}")))?,
            line: xxh3_64(row.as_slice().trim().as_bytes()),
            busy: self
                .number(row, self.columns.utilization, "%")?
                .and_then(|percent| possible_ratio(percent / 100.0)),
            used_mib: self.used_mib(row, total_mib)?,
            total_mib,
            watts: self
                .number(row, self.columns.power, "W")?
                .and_then(possible_watts),
            limit_w: self
                .number(row, self.columns.power_limit, "W")?
                .and_then(possible_watts),
        })
    }

    fn gpu_name(&self, row: &StringRecord) -> GpuName {
        let text = |place| cell(row, place).map(|text| bounded(&text.split_whitespace().join(" ")));
        GpuName {
            host: text(self.columns.host),
            id: text(self.columns.id),
            product: text(self.columns.product),
        }
    }

    fn add_whole_line(&mut self, row: &StringRecord, sample: Sample) -> Result<()> {
        if cell(row, self.columns.mig_mode) == Some("Enabled") {
            return Err(self.table.error("mig.mode.current", UNDER_MIG));
        }
        let name = self.gpu_name(row);
        let has_id = name.id.is_some();
        let samples = self.section.entry(name).or_default();
        if !has_id
            && samples
                .last()
                .is_some_and(|last| (sample.at - last.at).abs() < SAME_QUERY_MS)
        {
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
        let cut = self.gpu_name(&row);
        let agrees =
            |ours: &Option<String>, known: &Option<String>| ours.is_none() || ours == known;
        let may_be_it = |known: &GpuName| {
            agrees(&cut.host, &known.host)
                && agrees(&cut.id, &known.id)
                && agrees(&cut.product, &known.product)
        };
        if let Ok((_, samples)) = self
            .section
            .iter_mut()
            .filter(|(known, _)| may_be_it(known))
            .exactly_one()
        {
            samples.push(sample);
        } else if row.len() >= self.columns.width {
            self.section.entry(cut).or_default().push(sample);
        }
    }

    /// A killed job leaves no line end, so the next job's header can stand on its last line. Returns the job's part.
    fn before_header(&self, row: &StringRecord) -> Option<StringRecord> {
        let (first, others) = self.table.columns.split_first()?;
        let shared = row.len().checked_sub(self.table.columns.len())?;
        let own_text = row[shared].strip_suffix(first.as_str())?;
        let ends_in_header = row
            .iter()
            .skip(shared + 1)
            .map(column_name)
            .eq(others.iter().map(String::as_str));
        ends_in_header.then(|| row.iter().take(shared).chain([own_text]).collect())
    }

    fn end_section(&mut self) {
        if !self.section.is_empty() {
            self.sections.push(std::mem::take(&mut self.section));
        }
    }
}

/// A job's end can cut its last line short, but no other.
pub(super) fn sections(table: Table) -> Result<Vec<Section>> {
    let columns = Columns::of(&table);
    let mut reader = Reader {
        table,
        columns,
        sections: Vec::new(),
        section: Section::new(),
        last_cell_length: 0,
    };
    let mut row = StringRecord::new();
    let mut fault_of_last_line = None;
    while reader.table.next_line(&mut row)? {
        if reader.table.is_header(&row) {
            fault_of_last_line = None;
            reader.end_section();
            continue;
        }
        if let Some(fault) = fault_of_last_line {
            return Err(fault);
        }
        if row[0].starts_with("Unable to determine the device handle") {
            continue;
        }
        if let Some(cut_line) = reader.before_header(&row) {
            reader.add_cut_line(cut_line);
            reader.end_section();
            continue;
        }
        if row.iter().any(|cell| cell.trim() == "timestamp") {
            let cause =
                "this header differs from the first; put each part of the log in a file of its own";
            return Err(reader.table.error("timestamp", cause));
        }
        reader.table.fit_to_header(&mut row)?;
        let read = if row.len() < reader.columns.width {
            Err(reader.table.error("timestamp", "the line is cut short"))
        } else {
            reader.sample(&row)
        };
        match read {
            Ok(sample) if !reader.table.row_lacks_line_end() || reader.last_cell_is_whole(&row) => {
                reader.add_whole_line(&row, sample)?;
            }
            Ok(_) => reader.add_cut_line(row.clone()),
            Err(fault) => {
                reader.add_cut_line(row.clone());
                fault_of_last_line = Some(fault);
            }
        }
    }
    reader.end_section();
    match fault_of_last_line {
        Some(fault) if reader.sections.is_empty() => Err(fault),
        _ => Ok(reader.sections),
    }
}
