//! `migtune serve`

use std::net::SocketAddr;

use clap::Args;

use super::inputs::AdvisorFlags;
use crate::{
    error::Result,
    history::Store,
    server::{self, Service},
};

#[derive(Args)]
pub(super) struct Arguments {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", env = "MIGTUNE_LISTEN", default_value = "127.0.0.1:9480")]
    listen: SocketAddr,
    /// A SQLite file, or a postgres:// URL
    #[arg(long, value_name = "DB", env = "MIGTUNE_HISTORY", hide_env_values = true, default_value = "migtune.db")]
    history: String,
    #[command(flatten)]
    advisor: AdvisorFlags,
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let advisor = arguments.advisor.advisor()?;
    let store = Store::open(&arguments.history, true).await?;
    let outcome = server::listen(arguments.listen, server::api(Service { advisor, store: store.clone() })).await;
    store.close().await;
    outcome
}
