//! Finds the columns of a log by their headings. This module reads no row.

use itertools::Itertools;

/// The positions of the columns that are read. Each is None if the log lacks that column.
pub(super) struct LogColumns {
    /// The number of cells in a whole line.
    pub width: usize,
    pub timestamp: Option<usize>,
    pub host: Option<usize>,
    pub id: Option<usize>,
    pub product: Option<usize>,
    pub mig_mode: Option<usize>,
    pub utilization: Option<usize>,
    pub used: Option<usize>,
    pub free: Option<usize>,
    pub reserved: Option<usize>,
    pub total: Option<usize>,
    pub power: Option<usize>,
    pub power_limit: Option<usize>,
}

/// The position of the first of `names` that is among `headings`, with or without its unit.
fn position_of(headings: &[String], names: &[&str], unit: &str) -> Option<usize> {
    names.iter().find_map(|name| {
        let with_unit = format!("{name}{unit}");
        headings
            .iter()
            .position(|heading| heading == name || *heading == with_unit)
    })
}

impl LogColumns {
    pub fn of(headings: &[String]) -> Self {
        let width = match headings.iter().rposition(|heading| !heading.is_empty()) {
            Some(last) => last + 1,
            None => 0,
        };
        // A heading may have lost its separators, so all are compared without them.
        let letters = headings
            .iter()
            .map(|heading| heading.replace('_', ""))
            .collect_vec();
        let find = |names: &[&str], unit: &str| position_of(&letters, names, unit);
        Self {
            width,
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
