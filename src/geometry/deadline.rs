//! When a search must stop.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Instant,
};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Deadline<'a> {
    pub at: Instant,
    /// Set when nobody waits for the answer any more.
    pub cancelled: &'a AtomicBool,
}

impl Deadline<'_> {
    pub fn is_past(self) -> bool {
        self.cancelled.load(Ordering::Relaxed) || Instant::now() >= self.at
    }

    /// The deadline of the first of `parts` equal parts of the time that is left.
    pub fn first_of(self, parts: usize) -> Self {
        let now = Instant::now();
        Self { at: now + self.at.saturating_duration_since(now) / parts as u32, ..self }
    }
}
