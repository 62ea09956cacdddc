//! Orders runs in time, and says once where an undated run belongs. It knows nothing of the clock.

use crate::model::Run;

/// How recent a moment is. An unknown moment counts as older than every known one, and as old as any other unknown one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Recency {
    #[default]
    Undated,
    /// Epoch milliseconds.
    At(i64),
}

impl Recency {
    pub fn of_start(run: &Run) -> Self {
        run.started_at.map_or(Self::Undated, Self::At)
    }

    pub fn of_end(run: &Run) -> Self {
        run.ended_at().map_or(Self::Undated, Self::At)
    }

    pub fn is_dated(self) -> bool {
        self != Self::Undated
    }
}
