//! The runs of one name as bytes. Most of a run's columns are empty or are the first run's, and take no room here.
//!
//! A run begins with two sets, each with a bit for each column: the columns that the run fills, and the
//! columns whose values follow. A number takes eight bytes, and a text four for its length and then its own.
//!
//! These bytes live only in memory. This module knows a column's type, and not its meaning.

use crate::{
    formats::columns,
    model::{
        Run,
        run::{COLUMNS, Value, ValueType},
    },
};

/// A bit for each column.
type ColumnSet = u128;

const _: () = assert!(COLUMNS.len() <= ColumnSet::BITS as usize);
const SET_BYTES: usize = COLUMNS.len().div_ceil(8);

/// A list of runs that can only be added to, and read in order.
#[derive(Default)]
pub(super) struct PackedRuns {
    /// The first run, which is kept apart because the others are compared with it.
    first: Vec<u8>,
    others: Vec<u8>,
}

/// Appends a run, less the values that it shares with the packed run `first`.
fn append(bytes: &mut Vec<u8>, run: &Run, first: &[u8]) {
    let start = bytes.len();
    bytes.extend_from_slice(&[0; 2 * SET_BYTES]);
    let mut of_first = OwnValues::of(first).peekable();
    let mut filled: ColumnSet = 0;
    let mut own: ColumnSet = 0;
    run.for_each_filled(|column, value| {
        filled |= 1 << column;
        let number;
        let value_bytes = match value {
            Value::Empty => return,
            Value::Text(text) => text.as_bytes(),
            Value::Number(value) => {
                number = value.to_le_bytes();
                &number
            }
            Value::Integer(value) => {
                number = value.to_le_bytes();
                &number
            }
        };
        // Both runs give their columns in order, so this skips to the first run's value in this column, if it has one.
        while of_first.next_if(|(earlier, _)| *earlier < column).is_some() {}
        if of_first.peek() == Some(&(column, value_bytes)) {
            return;
        }
        own |= 1 << column;
        if matches!(value, Value::Text(_)) {
            bytes.extend_from_slice(&(value_bytes.len() as u32).to_le_bytes());
        }
        bytes.extend_from_slice(value_bytes);
    });
    bytes[start..][..SET_BYTES].copy_from_slice(&filled.to_le_bytes()[..SET_BYTES]);
    bytes[start + SET_BYTES..][..SET_BYTES].copy_from_slice(&own.to_le_bytes()[..SET_BYTES]);
}

/// Reads one packed run. Each item is a column that the run has its own value for, with the bytes of that value.
#[derive(Default)]
struct OwnValues<'a> {
    /// The columns that the run fills, with its own values or with the first run's.
    filled: ColumnSet,
    /// The columns whose values have not been read yet.
    own: ColumnSet,
    unread: &'a [u8],
}

impl<'a> OwnValues<'a> {
    /// Reads the run at the start of `bytes`. No bytes stand for a run that fills no column.
    fn of(bytes: &'a [u8]) -> Self {
        let mut values = Self {
            unread: bytes,
            ..Self::default()
        };
        if !bytes.is_empty() {
            values.filled = values.next_set();
            values.own = values.next_set();
        }
        values
    }

    #[inline]
    fn next_bytes(&mut self, count: usize) -> &'a [u8] {
        let (taken, unread) = self.unread.split_at(count);
        self.unread = unread;
        taken
    }

    #[inline]
    fn next_set(&mut self) -> ColumnSet {
        let mut bytes = [0; size_of::<ColumnSet>()];
        bytes[..SET_BYTES].copy_from_slice(self.next_bytes(SET_BYTES));
        ColumnSet::from_le_bytes(bytes)
    }

    /// Makes the run from a copy of `first`, which fills the columns `filled_in_first`. Leaves `unread` at the next
    /// run.
    fn unpack(&mut self, first: &Run, filled_in_first: ColumnSet) -> Run {
        let mut run = first.clone();
        let mut to_empty = filled_in_first & !self.filled;
        while let Some(column) = take_lowest(&mut to_empty) {
            (COLUMNS[column].set)(&mut run, Value::Empty);
        }
        for (column, bytes) in self {
            let value = match COLUMNS[column].kind.value_type() {
                ValueType::Number => Value::Number(f64::from_le_bytes(array(bytes))),
                ValueType::Integer => Value::Integer(i64::from_le_bytes(array(bytes))),
                ValueType::Text => Value::Text(String::from_utf8_lossy(bytes).as_ref().into()),
            };
            (COLUMNS[column].set)(&mut run, value);
        }
        run
    }
}

impl<'a> Iterator for OwnValues<'a> {
    type Item = (usize, &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let column = take_lowest(&mut self.own)?;
        let length = match COLUMNS[column].kind.value_type() {
            ValueType::Text => {
                u32::from_le_bytes(array(self.next_bytes(size_of::<u32>()))) as usize
            }
            ValueType::Number | ValueType::Integer => size_of::<u64>(),
        };
        Some((column, self.next_bytes(length)))
    }
}

/// Takes the first column out of a set.
#[inline]
fn take_lowest(columns: &mut ColumnSet) -> Option<usize> {
    if *columns == 0 {
        return None;
    }
    let column = columns.trailing_zeros() as usize;
    *columns &= *columns - 1;
    Some(column)
}

#[inline]
fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes
        .try_into()
        .expect("every value was written with its length")
}

impl PackedRuns {
    pub fn push(&mut self, run: &Run) {
        if self.first.is_empty() {
            append(&mut self.first, run, &[]);
            self.first.shrink_to_fit();
        } else {
            append(&mut self.others, run, &self.first);
        }
    }

    pub fn shrink_to_fit(&mut self) {
        self.others.shrink_to_fit();
    }

    /// Whether any run has a text in one of these columns that `passes`. No run is unpacked to find out.
    pub fn has_text<const N: usize>(
        &self,
        names: [&str; N],
        passes: impl Fn(&[u8]) -> bool,
    ) -> bool {
        let wanted = names.map(columns::index_of);
        for mut unread in [&self.first[..], &self.others[..]] {
            while !unread.is_empty() {
                let mut values = OwnValues::of(unread);
                for (column, bytes) in &mut values {
                    if wanted.contains(&Some(column)) && passes(bytes) {
                        return true;
                    }
                }
                unread = values.unread;
            }
        }
        false
    }

    /// Unpacks the runs, in the order in which they came.
    pub fn runs(&self) -> impl Iterator<Item = Run> {
        let mut values = OwnValues::of(&self.first);
        let filled_in_first = values.filled;
        let first = values.unpack(&Run::default(), 0);
        let first_if_any = if self.first.is_empty() {
            None
        } else {
            Some(first.clone())
        };
        let mut unread = &self.others[..];
        let others = std::iter::from_fn(move || {
            if unread.is_empty() {
                return None;
            }
            let mut values = OwnValues::of(unread);
            let run = values.unpack(&first, filled_in_first);
            unread = values.unread;
            Some(run)
        });
        first_if_any.into_iter().chain(others)
    }
}
