//! `migtune plan`

use std::path::PathBuf;

use clap::Args;

use super::{flags::benchmark::BenchmarkFlags, output, plan_table, sources::Sources};
use crate::{
    advisor::{PlanQuery, Wanted, query::plan::count},
    error::{Error, Result},
    formats::{SourceContext, nodes, queue},
    schedulers::{layout_formats, traits::LayoutFormat},
};

#[derive(Args)]
#[command(mut_arg("nodes", |arg| arg.conflicts_with("gpus")))]
pub(super) struct Arguments {
    /// Fixed counts of instances, such as 1g.5gb=5,3g.20gb=2
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = counted, conflicts_with_all = ["queue", "files"])]
    demand: Vec<(String, usize)>,
    /// A batch to finish soonest, as a table of workload,count
    #[arg(long, value_name = "FILE")]
    queue: Option<PathBuf>,
    /// Your own layouts, in the form of --nodes, to replay with the requests that would suit them
    #[arg(long, value_name = "FILE", conflicts_with_all = ["gpus", "demand", "queue", "goal"])]
    proposal: Option<PathBuf>,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "table", value_parser = format())]
    output: Format,
    #[command(flatten)]
    how: PlanQuery,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    benchmark: BenchmarkFlags,
}

#[derive(Clone, Copy)]
enum Format {
    Table,
    Json,
    Layout(LayoutFormat),
}

fn format() -> impl clap::builder::TypedValueParser<Value = Format> {
    use clap::builder::{PossibleValuesParser, TypedValueParser};
    let names = ["table", "json"]
        .into_iter()
        .chain(layout_formats().map(|format| format.name));
    PossibleValuesParser::new(names).map(|name| {
        match layout_formats().find(|format| format.name == name) {
            Some(format) => Format::Layout(format),
            None if name == "json" => Format::Json,
            None => Format::Table,
        }
    })
}

fn counted(text: &str) -> Result<(String, usize), String> {
    let (profile, count) = text.split_once('=').ok_or("must be PROFILE=COUNT")?;
    Ok((profile.trim().into(), self::count(count)?))
}

pub(super) async fn run(
    Arguments {
        demand,
        queue,
        proposal,
        output,
        sources,
        benchmark,
        mut how,
    }: Arguments,
) -> Result<()> {
    let advisor = sources.advisor()?;
    how.proposal = proposal
        .map(|file| nodes::load(&file, &advisor.catalog, how.query.gpu.as_deref()))
        .transpose()?;
    if demand.is_empty() && sources.is_empty() {
        return Err(Error::Usage(
            "there is nothing to plan for; give --demand, a file of runs, --history or --prometheus".into(),
        ));
    }
    let open = |file: &PathBuf| std::fs::File::open(file).map_err(|e| Error::io(file.display(), e));
    let queue = queue
        .map(|file| queue::read(&file.display().to_string(), open(&file)?))
        .transpose()?;
    let plan = if demand.is_empty() {
        how.query = sources.dated(how.query)?;
        let context = SourceContext {
            benchmark: &benchmark.setup(),
            ..advisor.context(how.query.gpu.as_deref())
        };
        let analysis = sources.analyse(&advisor, &how.query, context).await?;
        let wanted = match queue {
            Some(queue) => Wanted::Queue(queue, &analysis),
            None => Wanted::History(&analysis),
        };
        advisor.plan(wanted, &analysis.site, &how)?
    } else {
        let site = sources.site(&advisor, &how.query).await?;
        advisor.plan(Wanted::Counts(demand), &site, &how)?
    };
    let text = match output {
        Format::Table => return output::print(|out| plan_table::write(out, &plan, &advisor)),
        Format::Json => return output::print_json(&plan),
        Format::Layout(format) => (format.write)(&plan)?,
    };
    // These formats have no place for them, and whoever applies one must know.
    plan.warnings()
        .iter()
        .for_each(|warning| tracing::warn!("{warning}"));
    output::print(|out| out.write_all(text.as_bytes()))
}
