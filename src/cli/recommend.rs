//! `migtune recommend`: reads the runs, and prints the advice in one format. It holds no rule and no wording.

use clap::{Args, ValueEnum};
use itertools::Itertools;

use super::{advice_table, flags::benchmark::BenchmarkFlags, output, sources::Sources};
use crate::{
    advisor::{Advisor, Query},
    error::{Error, Result},
    formats::SourceContext,
    history::Workload,
    model::Run,
    pages::overview,
    report::{Report, job::ShownJob, spreadsheet},
    usage::{self, DecidedWorkload},
};

#[derive(Args)]
pub(super) struct RecommendArguments {
    #[command(flatten)]
    query: Query,
    /// Show what this job held and used, and the line for next time: Slurm's job id, or a pod's name
    #[arg(long, value_name = "ID", conflicts_with = "workload")]
    job: Option<String>,
    #[command(flatten)]
    length: output::ListLength,
    /// Also give the DRA claim, the Docker flag and the vGPU type for the advised profile
    #[arg(long)]
    all_requests: bool,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: RecommendFormat,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    benchmark: BenchmarkFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum RecommendFormat {
    Table,
    Json,
    Csv,
    Html,
}

/// Every attempt of one job. It is an error if there is none.
fn runs_of_job(id: &str, workloads: &[Workload]) -> Result<Vec<Run>> {
    let found = workloads
        .iter()
        .flat_map(|workload| workload.runs_of_job(id.trim()))
        .collect_vec();
    if found.is_empty() {
        let hint = "For a task of a Slurm array, give the JobIDRaw that sacct prints";
        return Err(Error::NotFound(format!(
            "no GPU job has the id {id:?}. {hint}"
        )));
    }
    Ok(found)
}

/// Warns of prices and targets that match nothing. `all` must be every workload.
fn warn_of_unused_settings(advisor: &Advisor, all: &[DecidedWorkload]) {
    for warning in usage::price_mismatches(all) {
        tracing::warn!("{warning}");
    }
    let names = all
        .iter()
        .filter_map(|decided| decided.sized.listed_as.as_deref());
    for pattern in advisor.targets.rules().unused(names) {
        tracing::warn!("the target for {pattern:?} matches no workload");
    }
}

pub(super) async fn run(arguments: RecommendArguments) -> Result<()> {
    let advisor = arguments.sources.advisor()?;
    let query = arguments.sources.dated(arguments.query)?;
    let context = SourceContext {
        benchmark: &arguments.benchmark.setup(),
        ..advisor.context(query.gpu.as_deref())
    };
    let analysis = arguments.sources.analyse(&advisor, &query, context).await?;
    let mut shown = advisor.shown(&analysis, &query)?;
    let mut jobs = Vec::new();
    if let Some(id) = &arguments.job {
        let runs = runs_of_job(id, &analysis.workloads)?;
        shown.retain(|decided| {
            runs.iter()
                .any(|run| decided.is_of(&run.workload, &run.gpu))
        });
        jobs = ShownJob::all_of(&runs, &shown);
    } else if query.workload.is_none() && query.gpu.is_none() {
        warn_of_unused_settings(&advisor, &shown);
    }
    match arguments.output {
        RecommendFormat::Table => output::print(|out| {
            for job in &jobs {
                output::paragraph(out, "", &format!("{}\n", job.sentences()))?;
            }
            advice_table::write(out, &shown, arguments.length, arguments.all_requests)?;
            output::site_age(out, analysis.site.age())
        }),
        RecommendFormat::Json => output::print_json(&Report::streamed(
            &shown,
            &analysis.site,
            arguments.all_requests,
            jobs,
        )),
        RecommendFormat::Html => {
            let page = overview::standalone(&shown, &jobs).into_string();
            output::print(|out| out.write_all(page.as_bytes()))
        }
        RecommendFormat::Csv => {
            output::warn_of_omissions(&analysis.site.age());
            output::print(|out| spreadsheet::write(out, &shown))
        }
    }
}
