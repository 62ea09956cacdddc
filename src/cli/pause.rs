//! `migtune pause` and `migtune resume`. They must not know whose jobs a pause covers: the server says.

use clap::Args;
use reqwest::Method;

use super::{flags::server::ServerFlags, output};
use crate::{advisor::query::policy::PauseQuery, error::Result, model::display::show_count};

#[derive(Args)]
pub(super) struct PauseArguments {
    #[command(flatten)]
    whom: PauseQuery,
    #[command(flatten)]
    server: ServerFlags,
}

pub(super) async fn pause(arguments: PauseArguments) -> Result<()> {
    let pause = arguments.whom.pause();
    let reply = arguments
        .server
        .client()?
        .change_pause(Method::POST, &pause)
        .await?;
    let covered = show_count(reply.workloads, "known workload");
    output::print(|out| {
        writeln!(
            out,
            "From its next renewal, the policy is paused {pause}. That covers {covered}."
        )
    })
}

pub(super) async fn resume(arguments: PauseArguments) -> Result<()> {
    let pause = arguments.whom.pause();
    let reply = arguments
        .server
        .client()?
        .change_pause(Method::DELETE, &pause)
        .await?;
    output::print(|out| {
        writeln!(out, "The pause {pause} ends at the next renewal.")?;
        for left in &reply.pauses {
            writeln!(out, "The policy is still paused {left}.")?;
        }
        Ok(())
    })
}
