//! squeue's pending jobs. sacct shows a policy's mark only once a job has ended, so only these can show one that is stuck.

use csv::StringRecord;

use super::{
    sacct::{self, Row},
    states,
};
use crate::{
    error::Result,
    formats::{
        SourceContext,
        table::{Source, has_column},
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

fn waits_for_its_gpu(row: &Row) -> bool {
    row.get("state") == Some("PENDING")
        && row.get("reason").is_none_or(states::may_wait_for_its_gpu)
}

pub(super) fn is_header(columns: &[String]) -> bool {
    has_column(columns, MARK_COLUMN)
}

pub(super) fn read(source: Source, context: SourceContext) -> Result<Vec<Run>> {
    let mut table = source.table(MARK_COLUMN)?;
    if let Some(column) = ["jobid", "user", "state", "submit_time", "name"]
        .into_iter()
        .find(|name| !has_column(&table.columns, name))
    {
        return Err(table.error(column, "is missing; docs/policy.md has the squeue command"));
    }
    table.allow_delimiter_in("name", "comment")?;
    let renamed = |column: &String| {
        COLUMNS
            .iter()
            .find(|(its, _)| its == column)
            .map_or(column.clone(), |(_, ours)| ours.to_string())
    };
    let (columns, mut record, mut runs) = (
        table.columns.iter().map(renamed).collect::<Vec<_>>(),
        StringRecord::new(),
        Vec::new(),
    );
    while table.next(&mut record)? {
        let row = Row(&columns, &record);
        runs.extend(
            row.get("jobid")
                .filter(|_| waits_for_its_gpu(&row))
                .and_then(|id| sacct::never_started(&row, id, context)),
        );
    }
    Ok(runs)
}
