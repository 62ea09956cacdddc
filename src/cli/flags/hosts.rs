//! The flag that says which names a server answers to. `daemon` checks the requests, and this module sees none.

use std::net::SocketAddr;

use clap::Args;

use crate::daemon::hosts::AllowedHosts;

#[derive(Args)]
pub(crate) struct HostsFlag {
    /// A name that clients may call this server by, such as migtune.example.org. The probes answer to any [default: on loopback, only localhost and its addresses; elsewhere, any]
    #[arg(
        long,
        value_name = "HOST",
        env = "MIGTUNE_ALLOWED_HOST",
        value_delimiter = ','
    )]
    allowed_host: Vec<String>,
}

impl HostsFlag {
    pub fn allowed_at(&self, address: SocketAddr) -> AllowedHosts {
        AllowedHosts::new(address, self.allowed_host.clone())
    }
}
