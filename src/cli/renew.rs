//! `migtune renew`: one renewal of Slurm's policy. It must not know any of Slurm's commands.

use std::path::PathBuf;

use clap::Args;

use super::{flags::server::ServerFlags, output};
use crate::{
    error::Result,
    formats::units,
    model::policy::Mode,
    renewal::{self, RenewalSettings},
    text,
};

#[derive(Args)]
pub(super) struct RenewArguments {
    /// The scheduler. On Kubernetes, the chart renews the policy
    #[arg(long = "for", value_name = "SCHEDULER", value_parser = ["slurm"])]
    scheduler: String,
    #[command(flatten)]
    server: ServerFlags,
    /// advise only tells the submitter. apply also rewrites requests and moves pending jobs. off removes the module
    #[arg(long, value_name = "MODE", env = "MIGTUNE_MODE", default_value = "advise", value_parser = Mode::named)]
    mode: Mode,
    /// Change nothing, and print the moves that the server's present advice would allow
    #[arg(long)]
    dry_run: bool,
    /// With apply: send one in eight of a recurring job's runs to its next trial, where that is safe
    #[arg(long, env = "MIGTUNE_TRIALS")]
    trials: bool,
    /// How long the module applies unless it is renewed
    #[arg(long, value_name = "DURATION", env = "MIGTUNE_VALID_FOR", default_value = "1h", value_parser = units::time_span)]
    valid_for: f64,
    /// The time until the next renewal
    #[arg(long, value_name = "DURATION", env = "MIGTUNE_NEXT_IN", default_value = "4min", value_parser = units::time_span)]
    next_in: f64,
    /// Where job_submit.lua looks for the module [default: migtune.lua beside slurm.conf]
    #[arg(long, value_name = "FILE", env = "MIGTUNE_MODULE")]
    module: Option<PathBuf>,
}

pub(super) async fn run(arguments: RenewArguments) -> Result<()> {
    let server = arguments.server.client()?;
    let settings = RenewalSettings {
        mode: arguments.mode,
        has_trials: arguments.trials,
        valid_s: arguments.valid_for,
        interval_s: arguments.next_in,
        module_path: arguments.module,
        is_dry_run: arguments.dry_run,
    };
    // The moves go on whether or not they can be printed.
    let tell = |line: &str| {
        let one_line = text::printable(&line.replace('\n', " "));
        let _ = output::print(|out| writeln!(out, "{one_line}"));
    };
    renewal::renew(&settings, &server, &tell).await
}
