//! `migtune import`: adds runs from files or Prometheus to a history. It must not judge them.

use clap::Args;

use super::{
    flags::{benchmark::BenchmarkFlags, site::NodesFlag},
    inputs::{CatalogFlag, HistoryFlag},
    output,
    sources::{OutsideSources, close},
};
use crate::{
    error::{Error, Result},
    formats::SourceContext,
    history::{ImportCounts, Runs, Spool, Store},
    model::display::show_count,
};

#[derive(Args)]
pub(super) struct ImportArguments {
    #[command(flatten)]
    history: HistoryFlag,
    /// The model of rows that name none, or an ambiguous one
    #[arg(long, value_name = "MODEL")]
    gpu: Option<String>,
    #[command(flatten)]
    catalog: CatalogFlag,
    #[command(flatten)]
    listed: NodesFlag,
    #[command(flatten)]
    outside: OutsideSources,
    #[command(flatten)]
    benchmark: BenchmarkFlags,
}

pub(super) async fn run(
    ImportArguments {
        history,
        gpu,
        catalog,
        listed,
        outside,
        benchmark,
    }: ImportArguments,
) -> Result<()> {
    if outside.is_empty() {
        return Err(Error::Usage(
            "there is nothing to import; give a file or --prometheus".into(),
        ));
    }
    if outside.has_until_without_prometheus() {
        return Err(Error::Usage(
            "--until needs --prometheus here; a file is imported whole".into(),
        ));
    }
    let catalog = catalog.load()?;
    let dialect = outside.dialect.dialect()?;
    let context = dialect.context(&catalog, gpu.as_deref());
    // An existing history may hold the site's listing. A new one is created only once every source has been read.
    let existing = match Store::open(&history.history, false).await {
        Err(Error::NotFound(_)) => None,
        opened => Some(opened?),
    };
    let site = listed.site(existing.as_ref(), context).await;
    close(existing).await;
    let context = SourceContext {
        site: Some(&site?),
        benchmark: &benchmark.setup(),
        ..context
    };
    let files = outside.read_files(context)?;
    let mut spool = Spool::new();
    outside
        .read_prometheus(context, |runs| spool.push(&runs))
        .await?;
    let batches = files
        .into_iter()
        .flat_map(Runs::into_batches)
        .map(Ok)
        .chain(spool.into_batches()?);
    let store = Store::open(&history.history, true).await?;
    let outcome = store.add(batches).await;
    store.close().await;
    let ImportCounts {
        added,
        merged,
        unchanged,
    } = outcome?;
    output::print(|out| {
        writeln!(
            out,
            "Added {}; {merged} merged into known runs, {unchanged} already there.",
            show_count(added, "run")
        )
    })
}
