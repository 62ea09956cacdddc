//! The flags that say how to reach `migtune serve`. They must not know what is asked of it.

use std::path::PathBuf;

use clap::Args;

use crate::{error::Result, renewal::ServerClient};

#[derive(Args)]
pub(in crate::cli) struct ServerFlags {
    /// Where `migtune serve` listens
    #[arg(
        long,
        value_name = "URL",
        env = "MIGTUNE_SERVER",
        hide_env_values = true,
        default_value = "http://127.0.0.1:9480"
    )]
    server: String,
    /// A file that holds the server's token
    #[arg(long, value_name = "FILE", env = "MIGTUNE_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// A certificate authority to trust for the server (PEM)
    #[arg(long, value_name = "FILE", env = "MIGTUNE_SERVER_CA_FILE")]
    server_ca_file: Option<PathBuf>,
}

impl ServerFlags {
    pub fn client(&self) -> Result<ServerClient> {
        ServerClient::new(
            &self.server,
            self.token_file.as_deref(),
            self.server_ca_file.as_deref(),
        )
    }
}
