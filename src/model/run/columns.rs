//! A run as a row of cells, the form that files and the store share.
//!
//! This module knows no file format and no SQL, and does not check that a value is possible.

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use super::{Outcome, Reading, Run, Sharing};
use crate::model::Kind;

/// What a column holds, which decides how it is read, checked and stored.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum ColumnKind {
    Text,
    Outcome,
    Kind,
    Sharing,
    Seconds,
    Milliseconds,
    Mebibytes,
    Ratio,
    Amount,
    Count,
    Flag,
    /// Epoch milliseconds.
    Time,
}

/// The three types that the store has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ValueType {
    Text,
    Number,
    Integer,
}

impl ColumnKind {
    pub fn value_type(self) -> ValueType {
        match self {
            Self::Text | Self::Outcome | Self::Kind | Self::Sharing => ValueType::Text,
            Self::Seconds | Self::Milliseconds | Self::Mebibytes | Self::Ratio | Self::Amount => {
                ValueType::Number
            }
            Self::Count | Self::Flag | Self::Time => ValueType::Integer,
        }
    }
}

/// One cell. Text that is read from a run is borrowed, as `Value<&str>`. Text that is put into one is shared, as
/// `ArcStr`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Value<T = ArcStr> {
    Empty,
    Text(T),
    Number(f64),
    Integer(i64),
}

impl Value<&str> {
    pub fn into_owned(self) -> Value {
        match self {
            Self::Empty => Value::Empty,
            Self::Text(text) => Value::Text(text.into()),
            Self::Number(number) => Value::Number(number),
            Self::Integer(integer) => Value::Integer(integer),
        }
    }
}

/// A column of the runs table.
pub(crate) struct Column {
    pub name: &'static str,
    pub description: &'static str,
    pub kind: ColumnKind,
    pub get: fn(&Run) -> Value<&str>,
    pub set: fn(&mut Run, Value),
}

/// The type of one of a run's fields, and how it becomes a cell and back.
pub(super) trait ColumnField: Default {
    fn value(&self) -> Value<&str>;
    /// None if the cell is empty or of another type. The field then takes its default.
    fn read(value: Value) -> Option<Self>;
}

/// Implements [`ColumnField`] for a type that is kept in one variant of [`Value`]. `write` gives None for an empty
/// cell.
macro_rules! column_field {
    ($type:ty as $variant:ident, write: $write:expr, read: $read:expr $(,)?) => {
        impl ColumnField for $type {
            fn value<'a>(&'a self) -> Value<&'a str> {
                let write: fn(&'a Self) -> Option<_> = $write;
                write(self).map_or(Value::Empty, Value::$variant)
            }

            fn read(value: Value) -> Option<Self> {
                let Value::$variant(content) = value else {
                    return None;
                };
                let read: fn(_) -> Option<Self> = $read;
                read(content)
            }
        }
    };
}

column_field!(ArcStr as Text,
    write: |text| Some(text.as_str()),
    read: Some,
);
column_field!(Option<ArcStr> as Text,
    write: Option::as_deref,
    read: |text| Some(Some(text)),
);
column_field!(Reading as Number,
    write: |reading| reading.get(),
    read: |number: f64| Some(Reading::from(number)),
);
column_field!(Option<u32> as Integer,
    write: |count| count.map(i64::from),
    read: |count: i64| Some(count.try_into().ok()),
);
column_field!(Option<i64> as Integer,
    write: |time| *time,
    read: |time| Some(Some(time)),
);
column_field!(Option<bool> as Integer,
    write: |flag| flag.map(i64::from),
    read: |flag: i64| Some(Some(flag != 0)),
);
column_field!(Outcome as Text,
    write: |outcome| Some(outcome.name()),
    read: |name: ArcStr| Outcome::ALL.into_iter().find(|outcome| outcome.name() == name),
);
column_field!(Option<Kind> as Text,
    write: |kind| kind.map(Kind::name),
    read: |name: ArcStr| Some(Kind::named(&name).ok()),
);
column_field!(Option<Sharing> as Text,
    write: |sharing| sharing.map(Sharing::name),
    read: |name: ArcStr| Some(Sharing::named(&name)),
);
