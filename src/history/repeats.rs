//! Decides which rows without a job id are new. Equal rows within one source are repeats, and all count. A row that an
//! earlier source had counts once.
//!
//! This module does not know whether the earlier rows are in the store or in another file.

use foldhash::HashMap;

use super::{
    identity::{detail_columns, hash_of},
    join::fill_in_empty,
};
use crate::model::{Run, run::Value};

/// Whether each detail is the same in both rows, or is missing from one.
fn details_agree(a: &Run, b: &Run) -> bool {
    detail_columns().all(|column| match ((column.get)(a), (column.get)(b)) {
        (Value::Empty, _) | (_, Value::Empty) => true,
        (ours, theirs) => ours == theirs,
    })
}

/// Returns `known` with the new ones among `rows`, all of which have one identity. Each known run accounts for at most
/// one row: a row with the same details if there is one, and otherwise a row whose details agree.
pub(super) fn with_new_rows<'a>(
    mut known: Vec<Run>,
    rows: impl Iterator<Item = &'a Run>,
) -> Vec<Run> {
    // The indices of the known runs that account for no row yet, by the hash of their details.
    let mut unmatched = HashMap::<u128, Vec<usize>>::default();
    for (index, run) in known.iter().enumerate() {
        let details = hash_of(run, detail_columns());
        unmatched.entry(details).or_default().push(index);
    }
    let mut without_equal = Vec::new();
    for row in rows {
        let details = hash_of(row, detail_columns());
        let equal_run = unmatched.get_mut(&details).and_then(Vec::pop);
        if equal_run.is_none() {
            without_equal.push(row);
        }
    }

    let mut unmatched: Vec<usize> = unmatched.into_values().flatten().collect();
    unmatched.sort_unstable();
    for row in without_equal {
        let agreeing = unmatched
            .iter()
            .position(|&index| details_agree(&known[index], row));
        match agreeing {
            Some(position) => {
                let index = unmatched.swap_remove(position);
                fill_in_empty(&mut known[index], row, detail_columns());
            }
            None => known.push(row.clone()),
        }
    }
    known
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The partitions that are left after importing several files, where `-` is an empty cell.
    fn imported(files: &[&str]) -> String {
        let mut known = Vec::new();
        for file in files {
            let row = |name: &str| Run {
                partition: if name == "-" { None } else { Some(name.into()) },
                ..Run::default()
            };
            let rows: Vec<_> = file.split(' ').map(row).collect();
            known = with_new_rows(known, rows.iter());
        }
        let mut partitions: Vec<_> = known
            .iter()
            .map(|run| run.partition.as_deref().unwrap_or("-"))
            .collect();
        partitions.sort_unstable();
        partitions.join(" ")
    }

    #[test]
    fn rows_that_differ_are_all_kept_and_none_is_added_twice() {
        assert_eq!(imported(&["short", "long"]), "long short");
        assert_eq!(
            imported(&["short long - long", "- long long short"]),
            "- long long short"
        );
    }

    #[test]
    fn a_row_that_was_stored_without_a_detail_is_the_same_run() {
        assert_eq!(imported(&["- -", "short long"]), "long short");
        assert_eq!(imported(&["short long", "- -"]), "long short");
    }
}
