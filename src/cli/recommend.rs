//! `migtune recommend`

use std::io::Write;

use clap::{Args, ValueEnum};
use itertools::Itertools;

use super::{advice_table, flags::benchmark::BenchmarkFlags, output, sources::Sources};
use crate::{
    advisor::Query,
    error::{Error, Result},
    formats::{SourceContext, spreadsheet_text},
    history::Workload,
    model::Run,
    report::{Report, job::Job},
    usage::{self, DecidedWorkload},
};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    query: Query,
    /// Show what this job held and used, and the line for next time: Slurm's job id, or a pod's name
    #[arg(long, value_name = "ID", conflicts_with = "workload")]
    job: Option<String>,
    #[command(flatten)]
    length: output::Length,
    /// Also give the DRA claim, the Docker flag and the vGPU type for the advised profile
    #[arg(long)]
    all_requests: bool,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    benchmark: BenchmarkFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
    Html,
}

/// The runs of one job.
fn find(id: &str, workloads: &[Workload]) -> Result<Vec<Run>> {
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

pub(super) async fn run(
    Arguments {
        query,
        job,
        length,
        all_requests,
        output,
        sources,
        benchmark,
    }: Arguments,
) -> Result<()> {
    let advisor = sources.advisor()?;
    let query = sources.dated(query)?;
    let context = SourceContext {
        benchmark: &benchmark.setup(),
        ..advisor.context(query.gpu.as_deref())
    };
    let analysis = sources.analyse(&advisor, &query, context).await?;
    let asked = job.map(|id| find(&id, &analysis.workloads)).transpose()?;
    let mut shown = advisor.shown(&analysis, &query)?;
    shown.retain(|decided| {
        asked.as_ref().is_none_or(|runs| {
            runs.iter()
                .any(|run| decided.is_of(&run.workload, &run.gpu))
        })
    });
    // The process ends after this, so the accounts need not be freed piece by piece.
    let shown: &[DecidedWorkload] = shown.leak();
    let jobs = Job::all_of(asked.as_deref().unwrap_or_default(), shown);
    if query.workload.is_none() && query.gpu.is_none() && asked.is_none() {
        usage::price_mismatches(shown)
            .iter()
            .for_each(|warning| tracing::warn!("{warning}"));
        for pattern in advisor.rules.unused(
            shown
                .iter()
                .filter_map(|decided| decided.sized.listed_as.as_deref()),
        ) {
            tracing::warn!("the target for {pattern:?} matches no workload");
        }
    }
    match output {
        Format::Table => output::print(|out| {
            jobs.iter().try_for_each(|job| {
                output::paragraph(out, "", &format!("{}\n", job.sentences()))
            })?;
            advice_table::write(out, shown, length, all_requests)?;
            output::site_age(out, analysis.site.age())
        }),
        Format::Json => {
            output::print_json(&Report::streamed(shown, &analysis.site, all_requests, jobs))
        }
        Format::Html => output::print(|out| {
            out.write_all(
                crate::pages::overview::standalone(shown, &jobs)
                    .0
                    .as_bytes(),
            )
        }),
        Format::Csv => {
            output::warn_of_omissions(&analysis.site.age());
            output::print(|out| write_csv(out, shown))
        }
    }
}

fn write_csv(out: &mut dyn Write, all: &[DecidedWorkload]) -> std::io::Result<()> {
    type Column = (&'static str, fn(&DecidedWorkload) -> String);
    fn number(value: Option<f64>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let columns: [Column; 25] = [
        ("workload", |row| {
            spreadsheet_text(&row.advice().workload).into()
        }),
        ("gpu", |row| spreadsheet_text(&row.advice().gpu).into()),
        ("current_profile", |row| {
            row.advice().current_profile.to_string()
        }),
        ("verdict", |row| row.advice().verdict.name().into()),
        ("profile", |row| {
            row.advice()
                .profile
                .as_deref()
                .unwrap_or_default()
                .to_owned()
        }),
        ("metric", |row| row.advice().metric.name().into()),
        ("estimate", |row| {
            number(row.advice().advised().map(|slice| slice.estimate))
        }),
        ("bound", |row| {
            number(row.advice().advised().map(|slice| slice.bound_for_target))
        }),
        ("basis", |row| {
            row.advice()
                .advised()
                .map_or("", |slice| slice.basis.name())
                .into()
        }),
        ("targets", |row| row.advice().targets.iter().join("; ")),
        ("runs", |row| row.advice().runs.to_string()),
        ("gpu_hours_now", |row| number(row.hours.now)),
        ("savable_gpu_hours", |row| number(row.freed())),
        ("next_trial", |row| {
            row.advice()
                .next_trial
                .as_deref()
                .unwrap_or_default()
                .to_owned()
        }),
        ("reason_codes", |row| {
            row.reasons().iter().map(|reason| reason.code).join(" ")
        }),
        ("why", |row| spreadsheet_text(&row.why()).into()),
        ("kind", |row| row.advice().kind.name().into()),
        ("firm", |row| row.advice().firm.to_string()),
        ("gpu_hours_held", |row| number(row.hours.all)),
        ("activity", |row| number(row.advice().activity)),
        ("peak_memory_mib", |row| {
            number(row.advice().peak_memory_mib)
        }),
        ("action", |row| row.action.kind.name().into()),
        ("ask_for", |row| {
            row.shown_action().ask_for.unwrap_or_default()
        }),
        ("savable_cost", |row| number(row.shown_action().cost)),
        ("how", |row| spreadsheet_text(&row.how()).into()),
    ];
    let mut out = csv::Writer::from_writer(out);
    out.write_record(columns.map(|(name, _)| name))?;
    all.iter()
        .try_for_each(|decided| out.write_record(columns.map(|(_, read)| read(decided))))?;
    out.flush()
}
