//! Accepts connections until told to stop.

use std::{net::SocketAddr, time::Duration};

use axum::Router;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use crate::error::{Error, Result};

/// How long requests in progress get to finish after SIGTERM.
const GRACE: Duration = Duration::from_secs(10);

/// Completes at SIGTERM or Ctrl-C. From this call on, neither ends the process by itself.
pub(crate) fn stop_signal() -> Result<impl Future<Output = ()>> {
    let [terminate, interrupt] = [SignalKind::terminate(), SignalKind::interrupt()]
        .map(|kind| signal(kind).map_err(|e| Error::io("signals", e)));
    let (mut terminate, mut interrupt) = (terminate?, interrupt?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

pub(crate) async fn listen(address: SocketAddr, routes: Router) -> Result<()> {
    let failed = |e| Error::io(format_args!("cannot listen on {address}"), e);
    let stop_signal = stop_signal()?;
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    tracing::info!("listening on http://{}", listener.local_addr().map_err(failed)?);
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let server =
        tokio::spawn(axum::serve(listener, routes).with_graceful_shutdown(async { drop(stopped.await) }).into_future());
    stop_signal.await;
    drop(stop);
    drop(tokio::time::timeout(GRACE, server).await);
    Ok(())
}
