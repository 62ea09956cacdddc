//! The command line, one subcommand to a file.
//!
//! This file only parses, starts the runtime and picks the exit status. It knows no subcommand's flags.

mod action_list;
mod advice_detail;
mod advice_table;
mod backtest;
mod doctor;
mod exporter;
mod fit_prior;
pub(crate) mod flags;
mod help;
mod history;
mod import;
mod inputs;
mod job;
mod manual;
mod output;
mod own_commands;
mod pause;
mod plan;
mod plan_table;
mod policy;
mod recommend;
mod renew;
mod serve;
mod site;
mod sources;
mod stuck_pods;
mod trial;
mod usage;
mod usage_table;

use std::process::ExitCode;

use clap::{ArgMatches, FromArgMatches, Parser, Subcommand};

use crate::error::{Error, Result};

/// Finds the smallest NVIDIA MIG profile that meets each job's time target. It never reconfigures a GPU.
#[derive(Parser)]
#[command(name = "migtune", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is only ever one")]
enum Command {
    /// Show what the scheduler offers, as migtune understands it
    Site(site::SiteArguments),
    /// Advise the smallest profile that meets each workload's target
    Recommend(recommend::RecommendArguments),
    /// Show what one job held and used, and the line for next time
    Job(job::JobArguments),
    /// Propose how to cut the GPUs, and print what applies it
    Plan(plan::PlanArguments),
    /// Show who held, wasted and saved how much GPU time
    Usage(usage::UsageArguments),
    /// Print what has Slurm or Kubernetes pass the advice on, or apply it
    Policy(policy::PolicyArguments),
    /// On Slurm's controller: feed the server, install the policy, and move pending jobs
    Renew(renew::RenewArguments),
    /// Have the policy only advise: for all, or for a user, an account or a workload
    Pause(pause::PauseArguments),
    /// End the pause that was made with the same flags
    Resume(pause::PauseArguments),
    /// Add runs to a history, all or nothing
    Import(import::ImportArguments),
    /// List, export or prune a history
    History(history::HistoryArguments),
    /// Hide measured sizes in your runs, and score the predictions for them
    Backtest(backtest::BacktestArguments),
    /// Run a command on idle instances, and print the advice that follows
    Trial(trial::TrialArguments),
    /// Serve the advice over HTTP
    Serve(serve::ServeArguments),
    /// Publish this node's GPUs, instances and jobs to Prometheus
    Exporter(exporter::ExporterArguments),
    /// Show what this node offers, what is missing, and how to fix it
    Doctor(doctor::DoctorArguments),
    /// Learn curve shapes from measurements, for --prior
    FitPrior(fit_prior::FitPriorArguments),
    /// For the chart: read {"advice": …, "pods": …}, and print the stuck pods that may be deleted
    StuckPods,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write one for each subcommand into a folder
    Man { folder: Option<std::path::PathBuf> },
}

/// `given` are the arguments of the subcommand, as they were typed.
async fn run(command: Command, given: &ArgMatches) -> Result<()> {
    match command {
        Command::Site(arguments) => site::run(arguments).await,
        Command::Recommend(arguments) => recommend::run(arguments).await,
        Command::Job(arguments) => job::run(arguments).await,
        Command::Plan(arguments) => plan::run(arguments).await,
        Command::Usage(arguments) => usage::run(arguments).await,
        Command::Policy(arguments) => policy::run(arguments).await,
        Command::Renew(arguments) => renew::run(arguments).await,
        Command::Pause(arguments) => pause::pause(arguments).await,
        Command::Resume(arguments) => pause::resume(arguments).await,
        Command::Import(arguments) => import::run(arguments).await,
        Command::History(arguments) => history::run(arguments).await,
        Command::Backtest(arguments) => backtest::run(arguments).await,
        Command::Trial(arguments) => trial::run(arguments).await,
        Command::Serve(arguments) => serve::run(arguments, given).await,
        Command::Exporter(arguments) => exporter::run(arguments).await,
        Command::Doctor(arguments) => doctor::run(arguments).await,
        Command::StuckPods => stuck_pods::run(),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { folder } => manual::man(folder.as_deref()),
        Command::FitPrior(arguments) => fit_prior::run(&arguments),
    }
}

/// Runs a command on a runtime of its own.
fn run_to_its_end(command: Command, given: &ArgMatches) -> Result<()> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if let Command::Exporter(_) = command {
        // GPU nodes have hundreds of cores, and each thread costs memory.
        builder.worker_threads(2);
    }
    let runtime = builder
        .enable_all()
        .build()
        .map_err(|e| Error::io("cannot start", e))?;
    let outcome = runtime.block_on(run(command, given));
    // Work that was abandoned, such as a call stuck in a driver, must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Runs the `migtune` command with the arguments of this process.
pub fn main() -> ExitCode {
    let matches = help::command().get_matches();
    let Cli { command } = Cli::from_arg_matches(&matches).unwrap_or_else(|e| e.exit());
    let is_server = matches!(command, Command::Serve(_) | Command::Exporter(_));
    output::start_logging(is_server);
    let (_, given) = matches.subcommand().expect("clap requires a subcommand");
    let Err(error) = run_to_its_end(command, given) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {}", crate::text::printable(&error.to_string()));
    match error {
        // clap exits with 2 for a wrong flag too.
        Error::Usage(_) => ExitCode::from(2),
        _ => ExitCode::from(1),
    }
}
