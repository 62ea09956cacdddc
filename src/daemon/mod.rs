//! What every command that keeps running needs: a clock, a signal to stop, and a port to listen on.
//!
//! This module must not know what is served, since the exporter and the server both use it.

pub(crate) mod hosts;
pub(crate) mod listen;

use axum::Json;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};
use utoipa::ToSchema;

use crate::error::{Error, Result};

/// A clock whose first tick is at once, and that does not hurry to make up for a slow round.
pub(crate) fn ticks(period: std::time::Duration) -> tokio::time::Interval {
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    ticks
}

/// Completes at SIGTERM or Ctrl-C. From this call on, neither ends the process by itself.
pub(crate) fn stop_signal() -> Result<impl Future<Output = ()>> {
    let catch = |kind| signal(kind).map_err(|e| Error::io("signals", e));
    let mut terminate = catch(SignalKind::terminate())?;
    let mut interrupt = catch(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// The reply to a probe.
#[derive(Serialize, ToSchema)]
#[schema(as = SourceHealth)]
pub(crate) struct ProbeReply {
    /// Always `ok`. A failure has another HTTP status.
    status: &'static str,
}

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "daemon", responses((status = 200, description = "It is", body = ProbeReply)))]
pub(crate) async fn healthy() -> Json<ProbeReply> {
    Json(ProbeReply { status: "ok" })
}
