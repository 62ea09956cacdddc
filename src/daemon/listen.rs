//! Accepts connections until told to stop, and lets no slow client keep one for ever.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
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

/// PEM files.
pub(crate) struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl Tls {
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

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Router,
    mut stopping: watch::Receiver<()>,
) {
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(64 << 10);
    let mut connection = std::pin::pin!(
        builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes))
    );
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = timeout(CONNECTION_AGE, stopping.changed()) => connection.as_mut().graceful_shutdown(),
    }
    drop(timeout(CONNECTION_AGE, connection).await);
}

pub(crate) async fn listen(address: SocketAddr, tls: Option<Tls>, routes: Router) -> Result<()> {
    let failed = |e| Error::io(format_args!("cannot listen on {address}"), e);
    let (acceptor, stop_signal) = (tls.as_ref().map(Tls::acceptor).transpose()?, stop_signal()?);
    let mut listener = TcpListener::bind(address).await.map_err(failed)?;
    tracing::info!(
        "listening on http{}://{}",
        if acceptor.is_some() { "s" } else { "" },
        listener.local_addr().map_err(failed)?
    );
    let (stop, room) = (
        watch::Sender::new(()),
        Arc::new(Semaphore::new(MAX_CONNECTIONS)),
    );
    let accept = async {
        while let Ok(place) = room.clone().acquire_owned().await {
            let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
            let (acceptor, routes, stopping) = (acceptor.clone(), routes.clone(), stop.subscribe());
            drop(stream.set_nodelay(true));
            tokio::spawn(async move {
                let _place = place;
                let Some(acceptor) = acceptor else {
                    return converse(stream, routes, stopping).await;
                };
                if let Ok(Ok(stream)) = timeout(HEADER_TIMEOUT, acceptor.accept(stream)).await {
                    converse(stream, routes, stopping).await;
                }
            });
        }
    };
    tokio::select! {
        () = accept => {}
        () = stop_signal => {}
    }
    drop(listener);
    stop.send_replace(());
    _ = timeout(GRACE, stop.closed()).await;
    Ok(())
}
