//! `migtune recommend`: reads the runs, and prints the advice in one format. It holds no rule and no wording.

use clap::{Args, ValueEnum};

use super::{advice_table, flags::benchmark::BenchmarkFlags, output, sources::Sources};
use crate::{
    advisor::{Advisor, Query, Selection},
    error::Result,
    formats::SourceContext,
    pages::overview,
    report::{Report, lead::selected_part, spreadsheet},
    usage::{self, DecidedWorkload},
};

#[derive(Args)]
pub(super) struct RecommendArguments {
    #[command(flatten)]
    query: Query,
    #[command(flatten)]
    selection: Selection,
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
    let shown = advisor.shown(&analysis, &query)?;
    if query.workload.is_none() && query.gpu.is_none() {
        warn_of_unused_settings(&advisor, &shown);
    }
    let count = shown.len();
    let shown = arguments.selection.apply(shown)?;
    let remark = selected_part(shown.len(), count);
    let length = match arguments.selection.limit {
        Some(_) => output::ListLength::WHOLE,
        None => arguments.length,
    };
    match arguments.output {
        RecommendFormat::Table => output::print(|out| {
            if let Some(remark) = &remark {
                writeln!(out, "{remark}")?;
                if shown.is_empty() {
                    return Ok(());
                }
            }
            advice_table::write(out, &shown, length, arguments.all_requests)?;
            output::site_age(out, analysis.site.age())
        }),
        RecommendFormat::Json => output::print_json(&Report::streamed(
            &shown,
            &analysis.site,
            arguments.all_requests,
        )),
        RecommendFormat::Html => {
            let page =
                overview::standalone(&shown, remark.as_deref(), &analysis.site).into_string();
            output::print(|out| out.write_all(page.as_bytes()))
        }
        RecommendFormat::Csv => {
            output::warn_of_omissions(&analysis.site.age());
            output::print(|out| spreadsheet::write(out, &shown))
        }
    }
}
