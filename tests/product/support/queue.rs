//! A first-come, first-served queue, so that made-up jobs start when a scheduler would have started them.

pub struct Queue {
    /// When each device is free again, in epoch seconds.
    free_at: Vec<i64>,
}

impl Queue {
    pub fn for_devices(count: usize) -> Self {
        Self {
            free_at: vec![0; count],
        }
    }

    /// Returns when the next job starts. Jobs must be given in the order of their submission.
    pub fn start(&mut self, submitted: i64, duration_s: i64, devices: usize) -> i64 {
        self.free_at.sort();
        let started = submitted.max(self.free_at[devices - 1]);
        self.free_at[..devices].fill(started + duration_s);
        started
    }
}
