//! The flags that turn on HTTPS. They only name the files, and must not read them.

use std::path::PathBuf;

use clap::Args;

use crate::daemon::listen::TlsFiles;

/// The certificate and the key, which are given together or not at all.
#[derive(Args)]
pub(crate) struct TlsFlags {
    /// Serve HTTPS with this certificate chain (PEM)
    #[arg(
        long,
        value_name = "FILE",
        env = "MIGTUNE_TLS_CERT",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key (PEM)
    #[arg(
        long,
        value_name = "FILE",
        env = "MIGTUNE_TLS_KEY",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,
}

impl TlsFlags {
    /// None for plain HTTP.
    pub fn tls(&self) -> Option<TlsFiles> {
        Some(TlsFiles {
            cert: self.tls_cert.clone()?,
            key: self.tls_key.clone()?,
        })
    }
}
