//! `migtune plan`: reads the demand and prints the plan. It must not know how a plan is made.

use std::path::{Path, PathBuf};

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};

use super::{flags::benchmark::BenchmarkFlags, output, plan_table, sources::Sources};
use crate::{
    advisor::{self, Advisor, PlanQuery, PlanSubject, query::plan::parse_count},
    error::{Error, Result},
    formats::{SourceContext, nodes, queue},
    model::plan::JobsToFinish,
    model::plan::Plan,
    report,
    schedulers::{layout_formats, traits::LayoutFormat},
};

#[derive(Args)]
#[command(mut_arg("nodes", |arg| arg.conflicts_with("gpus")))]
pub(super) struct PlanArguments {
    /// Fixed counts of instances, such as 1g.5gb=5,3g.20gb=2
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_profile_count, conflicts_with_all = ["queue", "files"])]
    demand: Vec<(String, usize)>,
    /// A batch to finish soonest, as a table of workload,count
    #[arg(long, value_name = "FILE")]
    queue: Option<PathBuf>,
    /// Your own layouts, in the form of --nodes, to replay with the requests that would suit them
    #[arg(long, value_name = "FILE", conflicts_with_all = ["gpus", "demand", "queue", "goal", "only"])]
    proposal: Option<PathBuf>,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "table", value_parser = format_parser())]
    output: PlanFormat,
    #[command(flatten)]
    how: PlanQuery,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    benchmark: BenchmarkFlags,
}

/// The forms in which a plan can be printed.
#[derive(Clone, Copy)]
enum PlanFormat {
    Table,
    Json,
    Layout(LayoutFormat),
}

/// Each scheduler brings its own layout formats, so the names cannot be those of a `ValueEnum`.
fn format_parser() -> impl TypedValueParser<Value = PlanFormat> {
    let names = ["table", "json"]
        .into_iter()
        .chain(layout_formats().map(|format| format.name));
    PossibleValuesParser::new(names).map(|name| {
        if name == "json" {
            return PlanFormat::Json;
        }
        match layout_formats().find(|format| format.name == name) {
            Some(format) => PlanFormat::Layout(format),
            None => PlanFormat::Table,
        }
    })
}

fn parse_profile_count(text: &str) -> Result<(String, usize), String> {
    let (profile, count) = text.split_once('=').ok_or("must be PROFILE=COUNT")?;
    Ok((profile.trim().into(), parse_count(count)?))
}

fn read_queue(path: &Path) -> Result<Vec<JobsToFinish>> {
    let file = std::fs::File::open(path).map_err(|e| Error::io(path.display(), e))?;
    queue::read(&path.display().to_string(), file)
}

pub(super) async fn run(
    PlanArguments {
        demand,
        queue,
        proposal,
        output,
        sources,
        benchmark,
        mut how,
    }: PlanArguments,
) -> Result<()> {
    let advisor = sources.advisor()?;
    if let Some(file) = proposal {
        how.proposal = Some(nodes::load(
            &file,
            &advisor.catalog,
            how.query.gpu.as_deref(),
        )?);
    }
    if demand.is_empty() && sources.is_empty() {
        return Err(Error::Usage(
            "there is nothing to plan for; give --demand, a file of runs, --history or --prometheus".into(),
        ));
    }
    let queue = queue.as_deref().map(read_queue).transpose()?;
    let plan = if demand.is_empty() {
        how.query = sources.dated(how.query)?;
        let context = SourceContext {
            benchmark: &benchmark.setup(),
            ..advisor.context(how.query.gpu.as_deref())
        };
        let analysis = sources.analyse(&advisor, &how.query, context).await?;
        let subject = match queue {
            Some(queue) => PlanSubject::Queue(queue, &analysis),
            None => PlanSubject::History(&analysis),
        };
        advisor::plan(&advisor, subject, &analysis.site, &how)?
    } else {
        let site = sources.site(&advisor, &how.query).await?;
        advisor::plan(&advisor, PlanSubject::Counts(demand), &site, &how)?
    };
    print(&plan, output, &advisor)
}

fn print(plan: &Plan, format: PlanFormat, advisor: &Advisor) -> Result<()> {
    match format {
        PlanFormat::Table => output::print(|out| plan_table::write(out, plan, advisor)),
        PlanFormat::Json => output::print_json(plan),
        PlanFormat::Layout(layout) => {
            let text = (layout.write)(plan)?;
            // A layout's format has no place for the plan's warnings, and whoever applies the layout must see them.
            if !plan.objections.is_empty()
                && let Some(verdict) = &plan.verdict
            {
                tracing::warn!("{verdict}");
            }
            for warning in report::plan::warnings(plan) {
                tracing::warn!("{warning}");
            }
            output::print(|out| out.write_all(text.as_bytes()))
        }
    }
}
