//! `migtune history`

use std::sync::Arc;

use clap::{Args, Subcommand};
use itertools::Itertools;

use super::{
    inputs::{CatalogFlag, HistoryFlag},
    output::{self, TableOrJson},
};
use crate::{
    advisor::{self, Cutoff, Selector, matching},
    error::Result,
    formats,
    history::{self, Store, Workload},
    model::display,
};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(Args)]
struct Scope {
    #[command(flatten)]
    history: HistoryFlag,
    /// Only workloads with this name, or that match this glob
    #[arg(long, value_name = "GLOB")]
    workload: Option<String>,
}

#[derive(Subcommand)]
enum Action {
    /// Show each workload's runs and profiles
    List {
        #[command(flatten)]
        scope: Scope,
        /// The form of the result
        #[arg(long, short, value_name = "FORMAT", default_value = "table")]
        output: TableOrJson,
    },
    /// Print the runs as CSV that `import` reads back whole
    Export {
        #[command(flatten)]
        scope: Scope,
    },
    /// Let workloads that a failure withdrew back into the policy
    #[command(mut_arg("workload", |arg| arg.required(true)))]
    ClearFailures {
        #[command(flatten)]
        scope: Scope,
    },
    /// Delete old runs, but for the few that later advice depends on
    Prune {
        #[command(flatten)]
        scope: Scope,
        /// Delete runs that ended before this age (90d) or time, and undated ones
        #[arg(long, value_name = "T", value_parser = cutoff)]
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

pub(super) async fn run(Arguments { action }: Arguments) -> Result<()> {
    let (Action::List { scope, .. }
    | Action::Export { scope }
    | Action::ClearFailures { scope }
    | Action::Prune { scope, .. }) = &action;
    let store = Store::open(&scope.history.history, false).await?;
    let outcome = act(&action, &store, scope.workload.as_deref()).await;
    store.close().await;
    outcome
}

/// `6m` is six minutes, but here it is far more likely to have meant months.
fn cutoff(text: &str) -> Result<i64, String> {
    let moment = advisor::query::moment(text)?;
    if text
        .trim()
        .strip_suffix('m')
        .is_some_and(|number| number.trim().parse::<f64>().is_ok())
    {
        return Err(formats::units::MONTHS_OR_MINUTES.into());
    }
    Ok(moment)
}

fn list(all: &[Workload], pattern: Option<&str>, format: TableOrJson) -> Result<()> {
    let selector = Selector::new(pattern);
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

fn export(workloads: &[Workload]) -> Result<()> {
    let in_order = |workload: &Workload| {
        let runs = workload.runs().into_iter();
        runs.sorted_by_cached_key(|run| {
            (run.started_at, run.profile.clone(), history::identity(run))
        })
    };
    output::print(|out| formats::write_csv(out, workloads.iter().flat_map(in_order)))
}

async fn act(action: &Action, store: &Store, pattern: Option<&str>) -> Result<()> {
    let all = history::group(&store.all_runs().await?.by_name());
    match action {
        Action::List { output, .. } => list(&all, pattern, *output),
        Action::Export { .. } => export(&matching(&all, pattern)?),
        Action::ClearFailures { .. } => {
            let workloads = matching(&all, pattern)?;
            let count = display::show_count(workloads.len(), "workload");
            store.clear_failures(workloads).await?;
            output::print(|out| writeln!(out, "Cleared {count}."))
        }
        Action::Prune {
            before,
            forget,
            dry_run,
            catalog,
            ..
        } => {
            let advisor = Arc::new(catalog.advisor()?);
            let cutoff = Cutoff {
                before: *before,
                takes_undated: true,
                forget: *forget,
            };
            let found = advisor.to_prune(&matching(&all, pattern).unwrap_or_default(), cutoff);
            let (verb, count) = if *dry_run {
                ("Would delete", found.iter().map(|(_, runs)| runs).sum())
            } else {
                ("Deleted", advisor.prune(store, &found, cutoff).await?)
            };
            output::print(|out| writeln!(out, "{verb} {}.", display::show_count(count, "run")))
        }
    }
}
