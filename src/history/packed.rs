//! Runs as bytes, one after another. Most of a run's columns are empty, and take no room here.
//!
//! A run is eight bytes with a bit for each column that it fills, and then those columns' values. A number takes eight
//! bytes, and a text four for its length and then its own.

use arcstr::ArcStr;
use foldhash::HashMap;

use crate::model::{
    Run,
    run::{COLUMNS, Value, ValueType},
};

const _: () = assert!(COLUMNS.len() <= u64::BITS as usize);

/// The first columns, `workload` and `gpu`, are left to whoever keeps the runs' places.
const NAME_COLUMNS: usize = 2;

#[derive(Default)]
pub(super) struct Packed(Vec<u8>);

impl Packed {
    /// Returns the run's place.
    pub fn push(&mut self, run: &Run) -> usize {
        let (place, mut filled) = (self.0.len(), 0_u64);
        self.0.extend_from_slice(&filled.to_le_bytes());
        run.for_each_filled(NAME_COLUMNS, |column, value| {
            filled |= 1 << column;
            self.write(value);
        });
        self.0[place..][..size_of::<u64>()].copy_from_slice(&filled.to_le_bytes());
        place
    }

    #[inline]
    fn write(&mut self, value: Value<&str>) {
        match value {
            Value::Empty => {}
            Value::Number(number) => self.0.extend_from_slice(&number.to_le_bytes()),
            Value::Integer(integer) => self.0.extend_from_slice(&integer.to_le_bytes()),
            Value::Text(text) => {
                self.0.extend_from_slice(&(text.len() as u32).to_le_bytes());
                self.0.extend_from_slice(text.as_bytes());
            }
        }
    }

    /// Gives each of `runs` the columns of the one at its place.
    pub fn fill(&self, runs: &mut [Run], places: &[usize]) {
        // The places are far apart. A short loop lets the processor fetch them all at once.
        let readers: Vec<_> = places
            .iter()
            .map(|place| Reader::new(&self.0[*place..]))
            .collect();
        let mut texts = Texts::default();
        readers
            .into_iter()
            .zip(runs)
            .for_each(|(reader, run)| reader.fill(run, &mut texts));
    }
}

/// Most of a run's texts are those of other runs too, so each is held once.
type Texts<'a> = HashMap<&'a [u8], ArcStr>;

/// Reads one run that [`Packed::push`] wrote.
struct Reader<'a> {
    filled: u64,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        let mut reader = Self {
            filled: 0,
            rest: bytes,
        };
        reader.filled = u64::from_le_bytes(reader.take());
        reader
    }

    fn fill(mut self, run: &mut Run, texts: &mut Texts<'a>) {
        while self.filled != 0 {
            let next = self.filled.trailing_zeros() as usize;
            self.filled &= !(1 << next);
            let value = match COLUMNS[next].kind.value_type() {
                ValueType::Number => Value::Number(f64::from_le_bytes(self.take())),
                ValueType::Integer => Value::Integer(i64::from_le_bytes(self.take())),
                ValueType::Text => Value::Text(self.text(texts)),
            };
            (COLUMNS[next].set)(run, value);
        }
    }

    fn text(&mut self, texts: &mut Texts<'a>) -> ArcStr {
        let length = u32::from_le_bytes(self.take());
        let text;
        (text, self.rest) = self.rest.split_at(length as usize);
        texts
            .entry(text)
            .or_insert_with(|| String::from_utf8_lossy(text).as_ref().into())
            .clone()
    }

    fn take<const N: usize>(&mut self) -> [u8; N] {
        let taken;
        (taken, self.rest) = self
            .rest
            .split_first_chunk()
            .expect("every filled column has its bytes");
        *taken
    }
}
