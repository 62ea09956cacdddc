//! Accepts connections until told to stop, and lets no slow client keep one for ever. It must not know any route.
//!
//! The loop is written out because neither `axum::serve` nor axum-server bounds the number or the age of connections.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::{Semaphore, watch},
    time::timeout,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use super::stop_signal;
use crate::error::{Error, Result};

/// How long requests in progress get to finish after SIGTERM.
const GRACE: Duration = Duration::from_secs(10);
/// For a TLS handshake, for a request's headers, and for the next request on a connection that is kept alive.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection is asked to close at this age, and is cut at twice it.
const CONNECTION_AGE: Duration = Duration::from_secs(300);
/// Below the usual limit of 1024 open files. Further clients wait to be accepted.
const MAX_CONNECTIONS: usize = 768;
/// Bounds what one connection may buffer, and so the size of a request's headers.
const MAX_BUFFER: usize = 64 << 10;

/// A certificate chain and its private key, as PEM files. They are read once, at the start.
pub(crate) struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl TlsFiles {
    fn acceptor(&self) -> Result<TlsAcceptor> {
        let Self { cert, key } = self;
        let chain = CertificateDer::pem_file_iter(cert)
            .and_then(Iterator::collect)
            .map_err(|e| Error::io(cert.display(), e))?;
        let key = PrivateKeyDer::from_pem_file(key).map_err(|e| Error::io(key.display(), e))?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|e| Error::io(cert.display(), e))?;
        Ok(Arc::new(config).into())
    }
}

/// Answers one connection's requests until the client leaves, the connection is too old, or the server stops.
async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Router,
    mut stopping: watch::Receiver<()>,
) {
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_BUFFER);
    let mut connection = std::pin::pin!(
        builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes))
    );
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = timeout(CONNECTION_AGE, stopping.changed()) => connection.as_mut().graceful_shutdown(),
    }
    // The request in progress may finish, but not for ever.
    let _ = timeout(CONNECTION_AGE, connection).await;
}

/// Serves one client, over TLS if there is an `acceptor`. A handshake that fails or is too slow ends the connection.
async fn serve_client(
    stream: TcpStream,
    acceptor: Option<TlsAcceptor>,
    routes: Router,
    stopping: watch::Receiver<()>,
) {
    let _ = stream.set_nodelay(true);
    let Some(acceptor) = acceptor else {
        return serve_http(stream, routes, stopping).await;
    };
    if let Ok(Ok(encrypted)) = timeout(HEADER_TIMEOUT, acceptor.accept(stream)).await {
        serve_http(encrypted, routes, stopping).await;
    }
}

/// Gives each client a task, which holds a receiver of `stop` for as long as it runs. Never returns.
async fn accept_clients(
    mut listener: TcpListener,
    acceptor: Option<TlsAcceptor>,
    routes: Router,
    stop: &watch::Sender<()>,
) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        // Unlike tokio's, axum's `accept` waits and tries again after an error, such as too many open files.
        let (stream, _address) = axum::serve::Listener::accept(&mut listener).await;
        let client = serve_client(stream, acceptor.clone(), routes.clone(), stop.subscribe());
        tokio::spawn(async move {
            client.await;
            drop(place);
        });
    }
}

/// Serves `routes` until SIGTERM or Ctrl-C, and then gives the requests in progress a moment to finish.
pub(crate) async fn listen(
    address: SocketAddr,
    tls: Option<TlsFiles>,
    routes: Router,
) -> Result<()> {
    let acceptor = tls.as_ref().map(TlsFiles::acceptor).transpose()?;
    let stop_signal = stop_signal()?;
    let cannot_listen = |e| Error::io(format_args!("cannot listen on {address}"), e);
    let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
    let bound_to = listener.local_addr().map_err(cannot_listen)?;
    let scheme = if acceptor.is_some() { "https" } else { "http" };
    tracing::info!("listening on {scheme}://{bound_to}");
    // `systemctl start` waits for this, and so do the units that come after. Outside systemd it does nothing.
    if let Err(fault) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
        tracing::warn!("cannot tell systemd that the port is open: {fault}");
    }

    let stop = watch::Sender::new(());
    // The listener is dropped with the loop, so no new client gets in after the signal.
    tokio::select! {
        () = accept_clients(listener, acceptor, routes, &stop) => {}
        () = stop_signal => {}
    }
    stop.send_replace(());
    let all_clients_gone = stop.closed();
    let _ = timeout(GRACE, all_clients_gone).await;
    Ok(())
}
