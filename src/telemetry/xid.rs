//! Counts XID errors, which NVML reports only to a program that is listening at that moment. It must not know what any
//! XID means.

use std::collections::BTreeMap;

use nvml_wrapper::{EventSet, Nvml, bitmasks::event::EventTypes, enums::event::XidError};

use crate::model::snapshot::{Board, BoardReading};

/// A GPU that reports errors without end must not hold up the cycle.
const MOST_PER_CYCLE: usize = 1000;

/// Each GPU's count of errors and its last XID, by UUID. They are kept apart from the listeners to outlast a restart
/// of NVML.
pub(super) type XidTotals = BTreeMap<String, BTreeMap<BoardReading, f64>>;

/// A listener for each GPU that can report errors.
#[derive(Default)]
pub(super) struct XidListeners<'nvml> {
    by_uuid: BTreeMap<String, EventSet<'nvml>>,
}

/// Returns a GPU's UUID and a listener for its errors, or None if the GPU cannot report them.
fn listen(nvml: &Nvml, index: u32) -> Option<(String, EventSet<'_>)> {
    let device = nvml.device_by_index(index).ok()?;
    let events = nvml.create_event_set().ok()?;
    let events = device
        .register_events(EventTypes::CRITICAL_XID_ERROR, events)
        .ok()?;
    Some((device.uuid().ok()?, events))
}

impl<'nvml> XidListeners<'nvml> {
    pub fn start(nvml: &'nvml Nvml) -> Self {
        let indexes = 0..nvml.device_count().unwrap_or(0);
        Self {
            by_uuid: indexes.filter_map(|index| listen(nvml, index)).collect(),
        }
    }

    /// Adds the new errors to `totals`, and the board's totals to its readings.
    pub fn read(&self, totals: &mut XidTotals, board: &mut Board) {
        let Some(events) = self.by_uuid.get(&board.uuid) else {
            return;
        };
        let of_board = totals
            .entry(board.uuid.clone())
            .or_insert_with(|| [(BoardReading::XidErrors, 0.0)].into());
        for event in std::iter::from_fn(|| events.wait(0).ok()).take(MOST_PER_CYCLE) {
            *of_board.entry(BoardReading::XidErrors).or_default() += 1.0;
            if let Some(XidError::Value(xid)) = event.event_data {
                of_board.insert(BoardReading::LastXid, xid as f64);
            }
        }
        board.readings.extend(of_board.iter());
    }
}
