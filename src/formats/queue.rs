//! A batch of jobs, as a table of `workload,count`.

use std::io::Read;

use super::{numbers::DecimalMark, table::Source};
use crate::error::Result;

pub(crate) fn read(name: &str, input: impl Read) -> Result<Vec<(String, usize)>> {
    let mut table = Source::new(name, input)?.table("workload")?;
    let (Some(workload), Some(count)) = (table.position("workload")?, table.position("count")?)
    else {
        return Err(table.error("count", "is missing; the header must be workload,count"));
    };
    let mark = DecimalMark::infer(
        table.delimiter,
        table.sample.iter().filter_map(|row| row.get(count)),
    );
    let (mut queue, mut row) = (Vec::new(), csv::StringRecord::new());
    while table.next(&mut row)? {
        let text = row.get(count).unwrap_or("").trim();
        let number = mark
            .parse(text)
            .map_err(|cause| table.error("count", format!("{text:?} {cause}")))?;
        let number = number.filter(|number| number.fract() == 0.0 && *number >= 0.0);
        let number = number.ok_or_else(|| {
            table.error("count", format!("{text:?} is not a whole number of jobs"))
        })?;
        queue.push((
            row.get(workload).unwrap_or("").trim().to_string(),
            number as usize,
        ));
    }
    Ok(queue)
}
