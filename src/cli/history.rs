//! `migtune history`

use clap::{Args, Subcommand};

use super::{
    inputs::{CatalogFlag, HistoryFlag},
    output::{self, TableOrJson},
};
use crate::{
    advisor::{self, Selector},
    error::Result,
    formats,
    history::Store,
    model::{Run, display},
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

async fn clear_failures(store: &Store, pattern: Option<&str>) -> Result<()> {
    let workloads = advisor::clear_failures(store, pattern.unwrap_or("")).await?;
    output::print(|out| {
        writeln!(
            out,
            "Cleared {}.",
            display::show_count(workloads.len(), "workload")
        )
    })
}

async fn act(action: &Action, store: &Store, pattern: Option<&str>) -> Result<()> {
    match action {
        Action::List { output, .. } => {
            let (mut workloads, selector) = (store.summaries().await?, Selector::new(pattern));
            workloads.retain(|summary| selector.matches(&summary.workload));
            if let TableOrJson::Json = output {
                return output::print_json(&serde_json::json!({ "workloads": workloads }));
            }
            let rows = workloads.into_iter().map(|w| {
                [
                    w.workload,
                    w.gpu,
                    w.runs.to_string(),
                    output::cell(w.last_started_at, String::from),
                    w.profiles.join(", "),
                ]
            });
            output::print(|out| {
                writeln!(
                    out,
                    "{}",
                    output::table(
                        ["WORKLOAD", "GPU", "RUNS", "LAST STARTED", "PROFILES"],
                        rows
                    )
                )
            })
        }
        Action::Export { .. } => {
            let mut runs = advisor::stored_runs(store, pattern).await?.into_vec();
            if let (Some(pattern), []) = (pattern, &runs[..]) {
                return Err(advisor::no_match(pattern));
            }
            runs.sort_by_cached_key(|run| {
                (
                    run.workload.clone(),
                    run.started_at,
                    run.profile.clone(),
                    crate::history::identity(run),
                )
            });
            output::print(|out| formats::write_csv(out, &runs))
        }
        Action::ClearFailures { .. } => clear_failures(store, pattern).await,
        Action::Prune {
            before,
            forget,
            dry_run,
            catalog,
            ..
        } => {
            let (advisor, is_old) = (catalog.advisor()?, |run: &Run| {
                run.ended_at() < Some(*before)
            });
            let (verb, count) = match dry_run {
                true => (
                    "Would delete",
                    advisor.would_prune(store, pattern, is_old, *forget).await?,
                ),
                false => (
                    "Deleted",
                    advisor.prune(store, pattern, is_old, *forget).await?,
                ),
            };
            output::print(|out| writeln!(out, "{verb} {}.", display::show_count(count, "run")))
        }
    }
}
