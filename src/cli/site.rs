//! `migtune site`: what the scheduler offers, as migtune understands it. The command reads no runs, and knows no
//! workload.

use std::io::Write;

use clap::Args;

use super::{
    flags::{dialect::DialectFlags, prometheus::PrometheusFlags, site::SiteFlags},
    inputs::CatalogFlag,
    output::{self, TableOrJson, cell, table},
    sources::close,
};
use crate::{
    advisor::query::moment,
    error::{Error, Result},
    history::Store,
    model::{display::show_duration, site::Partition},
    report::site::{ShownOffer, SiteReport, limits_in_words},
    text::printable,
};

#[derive(Args)]
pub(super) struct SiteArguments {
    #[command(flatten)]
    site: SiteFlags,
    /// A history that holds a listing: a SQLite file, or a postgres:// URL
    #[arg(
        long,
        value_name = "DB",
        env = "MIGTUNE_HISTORY",
        hide_env_values = true
    )]
    history: Option<String>,
    /// The model of GPUs that name none, or an ambiguous one
    #[arg(long, value_name = "MODEL")]
    gpu: Option<String>,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: TableOrJson,
    #[command(flatten)]
    catalog: CatalogFlag,
    #[command(flatten)]
    dialect: DialectFlags,
    #[command(flatten)]
    prometheus: PrometheusFlags,
    /// The moment of which to ask Prometheus [default: now]
    #[arg(long, value_name = "T", value_parser = moment)]
    until: Option<i64>,
}

const NO_SITE_GIVEN: &str = "no site is known. Give --prometheus, or --nodes with what one of these prints:\n  \
                   scontrol -a show nodes; scontrol -a show partitions\n  kubectl get nodes -o json";

pub(super) async fn run(arguments: SiteArguments) -> Result<()> {
    let catalog = arguments.catalog.load()?;
    let dialect = arguments.dialect.dialect()?;
    let context = dialect.context(&catalog, arguments.gpu.as_deref());
    // --nodes outranks the history's listing, so the history is then not even opened.
    let store = match &arguments.history {
        Some(location) if arguments.site.listed.nodes.is_empty() => {
            Some(Store::open(location, false).await?)
        }
        _ => None,
    };
    let listed = arguments.site.site(store.as_ref(), context).await;
    close(store).await;
    let site = arguments
        .prometheus
        .site(listed?, context, arguments.until, None)
        .await?;
    if !site.is_known() {
        return Err(if arguments.prometheus.is_given() {
            Error::NotFound("Prometheus shows no GPU node".into())
        } else {
            Error::Usage(NO_SITE_GIVEN.into())
        });
    }
    let report = SiteReport::of(&site);
    match arguments.output {
        TableOrJson::Json => output::print_json(&report),
        TableOrJson::Table => output::print(|out| write(out, &report)),
    }
}

fn offer_row(offer: &ShownOffer) -> [String; 7] {
    let ask = if offer.ask.is_empty() {
        "-"
    } else {
        &offer.ask
    };
    let partitions = if offer.partitions.is_empty() {
        "-".into()
    } else {
        offer.partitions.join(", ")
    };
    let cells = [
        offer.gpu.clone().unwrap_or("?".into()),
        offer.profile.clone().unwrap_or("?".into()),
        ask.into(),
        offer.count.to_string(),
        offer.healthy.to_string(),
        partitions,
        offer.remarks(),
    ];
    cells.map(|text| printable(&text).to_string())
}

fn partition_row((name, partition): (&String, &Partition)) -> [String; 3] {
    let cells = [
        name.clone(),
        cell(partition.max_time_s, show_duration),
        limits_in_words(partition),
    ];
    cells.map(|text| printable(&text).to_string())
}

fn write(out: &mut dyn Write, report: &SiteReport) -> std::io::Result<()> {
    let header = [
        "GPU", "PROFILE", "ASK FOR", "COUNT", "HEALTHY", "WHERE", "NOTES",
    ];
    let offers = table(header, report.offers.iter().map(offer_row));
    writeln!(out, "{offers}")?;
    if !report.partitions.is_empty() {
        let header = ["PARTITION", "MAX TIME", "LIMITS"];
        let partitions = table(header, report.partitions.iter().map(partition_row));
        writeln!(out, "\n{partitions}")?;
    }
    // Only the origin, without the omissions: the warnings below name what is not settled.
    writeln!(out, "\n{}.", report.site.origin())?;
    for warning in &report.warnings {
        writeln!(out, "Not settled: {}.", printable(warning))?;
    }
    Ok(())
}
