//! One row of sacct's or squeue's table, and how Slurm writes times, sizes and TRES. It knows nothing of runs.

use csv::StringRecord;

use crate::{
    formats::{cells::ColumnFault, units},
    model::snapshot::MIB,
};

/// What Slurm prints in place of a value.
const UNSET: [&str; 4] = ["", "None", "Unknown", "None assigned"];

/// A row of a job or of a step, read by the names of its columns.
pub(super) struct SacctRow<'a> {
    pub columns: &'a [String],
    pub cells: &'a StringRecord,
}

/// What a job or a step was given of one kind of GRES.
pub(super) struct GrantedGres<'a> {
    pub count: u32,
    /// Empty if the devices have no type, or if accounting does not track that type.
    pub types: Vec<&'a str>,
}

impl SacctRow<'_> {
    /// None if the table lacks the column, or if the cell is unset.
    pub fn get(&self, column: &str) -> Option<&str> {
        let position = self.columns.iter().position(|name| name == column)?;
        let text = self.cells.get(position)?.trim();
        if UNSET.contains(&text) {
            return None;
        }
        Some(text)
    }

    /// Parses a cell, which may be unset but not malformed.
    pub fn parsed<T>(
        &self,
        column: &'static str,
        parse: fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, ColumnFault> {
        self.get(column)
            .map(|text| {
                parse(text).map_err(|cause| ColumnFault::new(column, format!("{text:?} {cause}")))
            })
            .transpose()
    }

    /// Returns the names and values in a cell such as `cpu=4,mem=16G,gres/gpu=1`.
    fn tres(&self, column: &str) -> impl Iterator<Item = (&str, &str)> {
        self.get(column)
            .unwrap_or("")
            .split(',')
            .filter_map(|pair| pair.split_once('='))
    }

    pub fn tres_value(&self, column: &str, name: &str) -> Option<&str> {
        self.tres(column)
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value)
    }

    /// Whether ReqTRES fails to show that the job named a GPU type. Where accounting tracks types and not `gres/gpu`, Slurm
    /// records an untyped request under any one type. False if the table lacks that column.
    pub fn may_have_asked_for_any_gpu(&self) -> bool {
        if self.get("reqtres").is_none() {
            return false;
        }
        let names_a_type = self
            .tres("reqtres")
            .any(|(name, _)| name.starts_with("gres/gpu:"));
        self.tres_value("reqtres", "gres/gpu").is_none() || !names_a_type
    }

    /// Reads one GRES from AllocTRES. `gres/gpu=1` and `gres/gpu:TYPE=1` are the same device, so the typed counts are
    /// added up only if there is no untyped one.
    pub fn granted(&self, gres: &str) -> GrantedGres<'_> {
        let mut types = Vec::new();
        let mut typed_count = 0_u32;
        for (key, count) in self.tres("alloctres") {
            let gres_type = key
                .strip_prefix(gres)
                .and_then(|rest| rest.strip_prefix(':'));
            if let Some(gres_type) = gres_type
                && let Ok(count) = count.parse()
            {
                types.push(gres_type);
                typed_count = typed_count.saturating_add(count);
            }
        }
        let untyped_count = self
            .tres_value("alloctres", gres)
            .and_then(|count| count.parse().ok());
        GrantedGres {
            count: untyped_count.unwrap_or(typed_count),
            types,
        }
    }
}

/// Reads a time as epoch milliseconds. Unless told otherwise, sacct prints the local time and no zone.
pub(super) fn time(text: &str) -> Result<i64, String> {
    units::local_time(text, "%Y-%m-%dT%H:%M:%S")
}

/// Reads a duration. In Slurm, one of two parts is minutes and seconds, not hours and minutes.
pub(crate) fn seconds(text: &str) -> Result<f64, String> {
    let lacks_hours = text.matches(':').count() == 1 && !text.contains('-');
    if lacks_hours {
        units::seconds(&format!("0:{text}"))
    } else {
        units::seconds(text)
    }
}

/// Reads a size. One without a unit, as under --noconvert, is in bytes. None for 0, and for what is no size.
pub(crate) fn mebibytes(text: &str) -> Option<f64> {
    let mib = match text.parse::<f64>() {
        Ok(bytes) => units::in_range(bytes / MIB).ok(),
        Err(_) => units::mebibytes(text).ok(),
    };
    mib.filter(|mib| *mib > 0.0)
}
