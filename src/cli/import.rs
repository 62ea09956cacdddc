//! `migtune import`

use std::path::PathBuf;

use clap::Args;

use super::{
    inputs::{CatalogFlag, HistoryFlag},
    output,
};
use crate::{
    error::Result,
    history::{Added, Store, formats},
    model::units::show_count,
};

#[derive(Args)]
pub(super) struct Arguments {
    /// Runs as CSV, JSON or JSON Lines; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    history: HistoryFlag,
    /// The model of rows that name none, or an ambiguous one
    #[arg(long, value_name = "MODEL")]
    gpu: Option<String>,
    #[command(flatten)]
    catalog: CatalogFlag,
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let advisor = arguments.catalog.advisor()?;
    let context = advisor.context(arguments.gpu.as_deref());
    let files = arguments.files.iter().map(|file| formats::read_file(file, context)).collect::<Result<Vec<_>>>()?;
    let store = Store::open(&arguments.history.history, true).await?;
    let added = store.add(&files).await;
    store.close().await;
    let Added { added, merged, unchanged } = added?;
    output::print(|out| {
        writeln!(out, "Added {}; {merged} merged into known runs, {unchanged} already there.", show_count(added, "run"))
    })
}
