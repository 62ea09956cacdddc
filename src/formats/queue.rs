//! A batch of jobs, as a table of `workload,count`. This module does not know whether the workloads exist.

use std::io::Read;

use super::{numbers::DecimalMark, table::PeekableInput};
use crate::{error::Result, model::plan::JobsToFinish};

fn job_count(text: &str, mark: DecimalMark) -> Result<usize, String> {
    match mark.parse(text)? {
        Some(number) if number.fract() == 0.0 && number >= 0.0 => Ok(number as usize),
        _ => Err("is not a whole number of jobs".into()),
    }
}

/// Reads the rows in their order. A workload may have several.
pub(crate) fn read(name: &str, input: impl Read) -> Result<Vec<JobsToFinish>> {
    let mut table = PeekableInput::new(name, input)?.table("workload")?;
    let workload_column = table.position("workload")?;
    let count_column = table.position("count")?;
    let (Some(workload_column), Some(count_column)) = (workload_column, count_column) else {
        return Err(table.error("count", "is missing; the header must be workload,count"));
    };
    let counts = table.sample.iter().filter_map(|row| row.get(count_column));
    let mark = DecimalMark::infer(table.delimiter, counts);
    let mut queue = Vec::new();
    let mut row = csv::StringRecord::new();
    while table.next(&mut row)? {
        let workload = row.get(workload_column).unwrap_or("").trim();
        let text = row.get(count_column).unwrap_or("").trim();
        let count = job_count(text, mark)
            .map_err(|cause| table.error("count", format!("{text:?} {cause}")))?;
        queue.push(JobsToFinish {
            workload: workload.to_string(),
            count,
        });
    }
    Ok(queue)
}
