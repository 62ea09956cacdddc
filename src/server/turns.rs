//! Bounds how many requests are worked on at once, by what each costs. It must not know what a request asks.

use std::{sync::Arc, time::Duration};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::refusal::Refusal;

/// Pages and totals that are worked out at once. Each takes memory for a moment, and more would be no faster.
const MAX_LIGHT: usize = 8;

/// Heavy requests that are worked on at once, and how long another waits for its turn before it is refused.
const MAX_HEAVY: usize = 4;
const HEAVY_WAIT: Duration = Duration::from_secs(5);

/// Sizing every workload again takes nearly as much memory as the server holds, so two such requests never run at once.
const TURNS_TO_SIZE_ALL: u32 = MAX_HEAVY as u32 / 2 + 1;

/// Policies take turns only with each other, so that no other request can hold up a renewal.
const MAX_POLICIES: usize = 2;

/// How much time and memory a request takes, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RequestCost {
    /// A page or a total from the latest Analysis.
    Light,
    /// A list of many workloads, a replay of the queues, a plan or a large body.
    Heavy,
    /// Every workload is sized again.
    SizingAll,
}

/// A request's right to be worked on, which lasts until this is dropped.
pub(super) type RequestTurn = OwnedSemaphorePermit;

/// The turns that requests wait for.
pub(super) struct RequestTurns {
    light: Arc<Semaphore>,
    heavy: Arc<Semaphore>,
    policies: Arc<Semaphore>,
}

impl RequestTurns {
    pub fn new() -> Self {
        Self {
            light: Arc::new(Semaphore::new(MAX_LIGHT)),
            heavy: Arc::new(Semaphore::new(MAX_HEAVY)),
            policies: Arc::new(Semaphore::new(MAX_POLICIES)),
        }
    }

    /// Light requests wait only for each other. A heavier one is refused if its turn does not come soon.
    pub async fn wait(&self, cost: RequestCost) -> Result<RequestTurn, Refusal> {
        match cost {
            RequestCost::Light => acquire(&self.light, 1).await,
            RequestCost::Heavy => self.wait_briefly_for_heavy(1).await,
            RequestCost::SizingAll => self.wait_briefly_for_heavy(TURNS_TO_SIZE_ALL).await,
        }
    }

    pub async fn wait_for_policy(&self) -> Result<RequestTurn, Refusal> {
        acquire(&self.policies, 1).await
    }

    async fn wait_briefly_for_heavy(&self, turns: u32) -> Result<RequestTurn, Refusal> {
        match tokio::time::timeout(HEAVY_WAIT, acquire(&self.heavy, turns)).await {
            Ok(turn) => turn,
            Err(_timed_out) => Err(Refusal::busy()),
        }
    }
}

async fn acquire(free: &Arc<Semaphore>, turns: u32) -> Result<RequestTurn, Refusal> {
    let acquired = free.clone().acquire_many_owned(turns).await;
    acquired.map_err(|_closed| Refusal::busy())
}
