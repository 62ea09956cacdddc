//! The hash under which a run is stored. Rows with one identity may describe the same run.
//!
//! Histories on disk hold these hashes, so the bytes that go into them must never change. This module does not know how
//! rows are joined.

use xxhash_rust::xxh3::xxh3_128;

use crate::model::{
    Run,
    run::{COLUMNS, Column, Value},
};

/// Earlier formats of the history lacked these columns, so a row that was stored without them is still the same run.
/// The module `repeats` tells apart the rows that differ in them.
const DETAILS: [&str; 10] = [
    "partition",
    "qos",
    "gres_type",
    "disrupted",
    "power_limit_w",
    "device_readings",
    "job_alias",
    "mean_active",
    "peak_active",
    "given_name",
];
/// A stored run may differ in these columns from the row that it came from.
const AMENDED_LATER: [&str; 2] = ["name_from", "cleared"];

/// The columns of [`DETAILS`].
pub(super) fn detail_columns() -> impl Iterator<Item = &'static Column> {
    COLUMNS
        .iter()
        .filter(|column| DETAILS.contains(&column.name))
}

/// A hash of a run's values in `columns`. Empty columns take no part, so adding a column changes no stored identity.
pub(super) fn hash_of(run: &Run, columns: impl Iterator<Item = &'static Column>) -> u128 {
    let mut bytes = Vec::with_capacity(512);
    for column in columns {
        match (column.get)(run) {
            Value::Empty => continue,
            Value::Text(text) => bytes.extend(text.as_bytes()),
            Value::Number(number) => bytes.extend(number.to_le_bytes()),
            Value::Integer(integer) => bytes.extend(integer.to_le_bytes()),
        }
        bytes.push(0xff);
        bytes.extend(column.name.as_bytes());
        bytes.push(0xff);
    }
    xxh3_128(&bytes)
}

/// The identity of a row that belongs to no job: a hash of its values.
fn fingerprint(run: &Run) -> u128 {
    let identifying = COLUMNS
        .iter()
        .filter(|column| !DETAILS.contains(&column.name) && !AMENDED_LATER.contains(&column.name));
    hash_of(run, identifying)
}

/// A hash of the job's id and scheduler. The cluster is left out, because only some of a job's rows may name it.
///
/// None for a row with no job id, and for an undated row, which cannot be shown to overlap any other.
pub(super) fn job_identity(run: &Run) -> Option<u128> {
    let (Some(job_id), Some(_)) = (run.job_id.as_deref(), run.started_at) else {
        return None;
    };
    let scheduler = run.scheduler.as_deref().unwrap_or("");
    let mut bytes = Vec::with_capacity(64);
    // The empty part keeps the identities that are already stored.
    for part in [job_id, "", scheduler] {
        bytes.extend(part.as_bytes());
        bytes.push(0xfe);
    }
    Some(xxh3_128(&bytes))
}

/// The identity of the run's job or, without one, a hash of the run's values.
pub(crate) fn identity(run: &Run) -> u128 {
    job_identity(run).unwrap_or_else(|| fingerprint(run))
}

/// A row with its identity, which is slow to work out again.
pub(super) struct IdentifiedRow<'a> {
    pub identity: u128,
    pub run: &'a Run,
}

/// Rows of one identity keep their order.
pub(super) fn sorted_by_identity(runs: &[Run]) -> Vec<IdentifiedRow<'_>> {
    let mut rows: Vec<_> = runs
        .iter()
        .map(|run| IdentifiedRow {
            identity: identity(run),
            run,
        })
        .collect();
    rows.sort_by_key(|row| row.identity);
    rows
}
