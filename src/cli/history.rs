//! `migtune history`: lists, exports, clears and prunes what a history holds. It must not know the site.

use std::sync::Arc;

use clap::{Args, Subcommand};
use itertools::Itertools;

use super::{
    inputs::{CatalogFlag, HistoryFlag},
    output::{self, TableOrJson},
};
use crate::{
    advisor::{self, PruneCutoff, Pruner, WorkloadSelector, matching},
    error::Result,
    formats,
    history::{self, Store, Workload},
    model::display,
};

#[derive(Args)]
pub(super) struct HistoryArguments {
    #[command(subcommand)]
    command: HistoryCommand,
}

/// The history to open, and the workloads in it to work on.
#[derive(Args)]
struct HistorySelection {
    #[command(flatten)]
    history: HistoryFlag,
    /// Only workloads with this name, or that match this glob
    #[arg(long, value_name = "GLOB")]
    workload: Option<String>,
}

/// What to do with the history.
#[derive(Subcommand)]
enum HistoryCommand {
    /// Show each workload's runs and profiles
    List {
        #[command(flatten)]
        selection: HistorySelection,
        /// The form of the result
        #[arg(long, short, value_name = "FORMAT", default_value = "table")]
        output: TableOrJson,
    },
    /// Print the runs as CSV that `import` reads back whole
    Export {
        #[command(flatten)]
        selection: HistorySelection,
    },
    /// Let workloads that a failure withdrew back into the policy
    #[command(mut_arg("workload", |arg| arg.required(true)))]
    ClearFailures {
        #[command(flatten)]
        selection: HistorySelection,
    },
    /// Delete old runs, but for the few that later advice depends on
    Prune {
        #[command(flatten)]
        selection: HistorySelection,
        /// Delete runs that ended before this age (90d) or time, and undated ones
        #[arg(long, value_name = "T", value_parser = parse_cutoff)]
        before: i64,
        /// Also delete the runs that slowdown is measured against, and those that ran out of memory
        #[arg(long)]
        forget: bool,
        /// Only say how many would be deleted
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        catalog: CatalogFlag,
    },
}

impl HistoryCommand {
    fn selection(&self) -> &HistorySelection {
        match self {
            Self::List { selection, .. }
            | Self::Export { selection }
            | Self::ClearFailures { selection }
            | Self::Prune { selection, .. } => selection,
        }
    }
}

pub(super) async fn run(HistoryArguments { command }: HistoryArguments) -> Result<()> {
    let selection = command.selection();
    let store = Store::open(&selection.history.history, false).await?;
    let outcome = carry_out(&command, &store, selection.workload.as_deref()).await;
    store.close().await;
    outcome
}

/// Parses an age or a time, but refuses minutes: `6m` is far more likely to have meant six months.
fn parse_cutoff(text: &str) -> Result<i64, String> {
    let moment = advisor::query::moment(text)?;
    if let Some(number) = text.trim().strip_suffix('m')
        && number.trim().parse::<f64>().is_ok()
    {
        return Err(formats::units::MONTHS_OR_MINUTES.into());
    }
    Ok(moment)
}

fn list(all: &[Workload], pattern: Option<&str>, format: TableOrJson) -> Result<()> {
    let selector = WorkloadSelector::new(pattern);
    let shown = all
        .iter()
        .filter(|workload| selector.matches(&workload.name));
    let summaries = shown.flat_map(Workload::summaries).collect_vec();
    if let TableOrJson::Json = format {
        return output::print_json(&serde_json::json!({ "workloads": summaries }));
    }
    let rows = summaries.into_iter().map(|summary| {
        [
            summary.workload,
            summary.gpu,
            summary.runs.to_string(),
            output::cell(summary.last_started_at, String::from),
            summary.profiles.join(", "),
        ]
    });
    let table = output::table(
        ["WORKLOAD", "GPU", "RUNS", "LAST STARTED", "PROFILES"],
        rows,
    );
    output::print(|out| writeln!(out, "{table}"))
}

/// Prints each workload's runs, the undated ones first and then by their start.
fn export(workloads: &[Workload]) -> Result<()> {
    let in_order = |workload: &Workload| {
        let runs = workload.runs().into_iter();
        runs.sorted_by_cached_key(|run| {
            let started_at = run.started_at.unwrap_or(i64::MIN);
            (started_at, run.profile.clone(), history::identity(run))
        })
    };
    output::print(|out| formats::write_csv(out, workloads.iter().flat_map(in_order)))
}

async fn carry_out(command: &HistoryCommand, store: &Store, pattern: Option<&str>) -> Result<()> {
    let all = history::group(&store.all_runs().await?.by_name());
    match command {
        HistoryCommand::List { output, .. } => list(&all, pattern, *output),
        HistoryCommand::Export { .. } => export(&matching(&all, pattern)?),
        HistoryCommand::ClearFailures { .. } => {
            let workloads = matching(&all, pattern)?;
            let count = display::show_count(workloads.len(), "workload");
            store.clear_failures(workloads).await?;
            output::print(|out| writeln!(out, "Cleared {count}."))
        }
        HistoryCommand::Prune {
            before,
            forget,
            dry_run,
            catalog,
            ..
        } => {
            let pruner = Pruner {
                advisor: Arc::new(catalog.advisor()?),
                cutoff: PruneCutoff {
                    before: *before,
                    takes_undated: true,
                    forget: *forget,
                },
            };
            // A pattern that matches nothing is no error here, and deletes nothing.
            let workloads = matching(&all, pattern).unwrap_or_default();
            let preview = pruner.preview(&workloads);
            if *dry_run {
                let runs = display::show_count(preview.runs, "run");
                return output::print(|out| writeln!(out, "Would delete {runs}."));
            }
            let deleted = pruner.prune(store, &preview).await?;
            let runs = display::show_count(deleted, "run");
            output::print(|out| writeln!(out, "Deleted {runs}."))
        }
    }
}
