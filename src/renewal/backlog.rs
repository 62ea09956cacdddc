//! Which days of jobs a renewal has yet to send. This module runs no command.

use std::{ops::Range, time::Duration};

const DAY_S: i64 = 86_400;
/// As far back as a plan replays by default.
const LONGEST_BACKLOG_S: i64 = 30 * DAY_S;
/// Asked for beyond a span's end. Each command reads the clock at its own start, and no job may fall between two spans.
const OVERLAP_S: i64 = 600;
/// After this long, a renewal leaves the rest of a backlog to the next one.
pub(super) const LONGEST_CATCH_UP: Duration = Duration::from_secs(120);

/// One call of sacct.
#[derive(Debug, PartialEq)]
pub(super) struct Batch {
    /// What to ask sacct for, in epoch seconds.
    pub span: Range<i64>,
    /// Up to when the server has every job once this batch and those before it are sent.
    pub completes_until: i64,
}

/// Returns the batches that bring the server up to `now`, oldest first. Each is about a day, which bounds sacct's work.
///
/// They begin a day before `sent_until`, since a job's record can reach accounting late.
pub(super) fn batches(sent_until: i64, now: i64) -> Vec<Batch> {
    let mut until = sent_until.clamp(now - LONGEST_BACKLOG_S, now);
    let mut start = until - DAY_S;
    let mut batches = Vec::new();
    loop {
        until = (until + DAY_S).min(now);
        batches.push(Batch {
            span: start..until + OVERLAP_S,
            completes_until: until,
        });
        if until == now {
            return batches;
        }
        start = until;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1000 * DAY_S;

    #[test]
    fn an_ordinary_renewal_asks_once_for_the_last_day() {
        let only = Batch {
            span: NOW - 240 - DAY_S..NOW + OVERLAP_S,
            completes_until: NOW,
        };
        assert_eq!(batches(NOW - 240, NOW), [only]);
    }

    #[test]
    fn the_first_renewal_and_one_after_an_outage_leave_no_gap() {
        for (sent_until, count) in [(0, 30), (NOW - 3 * DAY_S - 1, 4), (NOW + DAY_S, 1)] {
            let all = batches(sent_until, NOW);
            assert_eq!(all.len(), count);
            assert!(all[0].span.start < sent_until.clamp(NOW - 30 * DAY_S, NOW));
            for (earlier, later) in all.iter().zip(&all[1..]) {
                assert!(later.span.start < earlier.span.end);
            }
            assert_eq!(all[count - 1].completes_until, NOW);
        }
    }
}
