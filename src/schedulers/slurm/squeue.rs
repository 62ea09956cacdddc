//! Reads squeue's pending jobs. sacct shows a policy's mark only once a job has ended, so only squeue can show a job that
//! is stuck. It does not know how long is too long to wait: `sacct` has that rule.

use csv::StringRecord;

use super::{sacct, sacct_row::SacctRow, states};
use crate::{
    error::Result,
    formats::{
        SourceContext,
        table::{PeekableInput, has_column},
    },
    model::Run,
};

const MARK_COLUMN: &str = "admin_comment";
/// squeue's names for sacct's columns.
const COLUMNS: [(&str, &str); 4] = [
    (MARK_COLUMN, "admincomment"),
    ("submit_time", "submit"),
    ("eligible_time", "eligible"),
    ("name", "jobname"),
];

fn as_sacct_names_it(column: &str) -> &str {
    COLUMNS
        .iter()
        .find(|(in_squeue, _)| *in_squeue == column)
        .map_or(column, |(_, in_sacct)| in_sacct)
}

/// A pending job that gives no reason is taken to wait for its GPU.
fn waits_for_its_gpu(row: &SacctRow) -> bool {
    row.get("state") == Some("PENDING")
        && row.get("reason").is_none_or(states::may_wait_for_its_gpu)
}

pub(super) fn is_header(columns: &[String]) -> bool {
    has_column(columns, MARK_COLUMN)
}

pub(super) fn read(source: PeekableInput, context: SourceContext) -> Result<Vec<Run>> {
    let mut table = source.table(MARK_COLUMN)?;
    for column in ["jobid", "user", "state", "submit_time", "name"] {
        if !has_column(&table.columns, column) {
            return Err(table.error(column, "is missing; docs/policy.md has the squeue command"));
        }
    }
    table.allow_delimiter_in("name", "comment")?;
    let columns: Vec<String> = table
        .columns
        .iter()
        .map(|column| as_sacct_names_it(column).into())
        .collect();
    let mut cells = StringRecord::new();
    let mut runs = Vec::new();
    while table.next(&mut cells)? {
        let row = SacctRow {
            columns: &columns,
            cells: &cells,
        };
        if let Some(id) = row.get("jobid")
            && waits_for_its_gpu(&row)
        {
            runs.extend(sacct::never_started(&row, id, context));
        }
    }
    Ok(runs)
}
