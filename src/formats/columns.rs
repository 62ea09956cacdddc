//! Finds a column of the runs table by its exact name. This module knows nothing of how a file spells its headings.

use crate::model::run::{COLUMNS, Column};

/// The column's index in [`COLUMNS`]. None if runs have no such column.
pub(crate) fn index_of(name: &str) -> Option<usize> {
    COLUMNS.iter().position(|column| column.name == name)
}

/// None if runs have no such column.
pub(crate) fn named(name: &str) -> Option<&'static Column> {
    Some(&COLUMNS[index_of(name)?])
}
