//! Counts XID errors. NVML reports them only to a program that is listening at that moment.

use std::collections::BTreeMap;

use nvml_wrapper::{EventSet, Nvml, bitmasks::event::EventTypes, enums::event::XidError};

use crate::model::snapshot::{Board, BoardReading};

/// A GPU that reports errors without end must not hold up the cycle.
const MOST_PER_CYCLE: usize = 1000;

/// By GPU UUID. It outlasts a restart of NVML.
pub(super) type Totals = BTreeMap<String, BTreeMap<BoardReading, f64>>;

/// One for each GPU that can report them, by UUID.
#[derive(Default)]
pub(super) struct Listeners<'nvml>(BTreeMap<String, EventSet<'nvml>>);

impl<'nvml> Listeners<'nvml> {
    pub fn start(nvml: &'nvml Nvml) -> Self {
        let listen = |index| {
            let device = nvml.device_by_index(index).ok()?;
            let events = device
                .register_events(
                    EventTypes::CRITICAL_XID_ERROR,
                    nvml.create_event_set().ok()?,
                )
                .ok()?;
            Some((device.uuid().ok()?, events))
        };
        Self(
            (0..nvml.device_count().unwrap_or(0))
                .filter_map(listen)
                .collect(),
        )
    }

    /// Adds the new errors to `totals`, and the board's totals to its readings.
    pub fn read(&self, totals: &mut Totals, board: &mut Board) {
        let Some(events) = self.0.get(&board.uuid) else {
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
