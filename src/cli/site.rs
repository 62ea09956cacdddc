//! `migtune site`

use std::io::Write;

use clap::Args;
use itertools::Itertools;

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
    model::{
        display::{show_duration, show_number},
        site::{Names, Partition},
    },
    report::site::{ShownOffer, SiteReport},
    text::printable,
};

#[derive(Args)]
pub(super) struct Arguments {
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

const HOW: &str = "no site is known. Give --prometheus, or --nodes with what one of these prints:\n  \
                   scontrol -a show nodes; scontrol -a show partitions\n  kubectl get nodes -o json";

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let (catalog, dialect) = (arguments.catalog.load()?, arguments.dialect.dialect()?);
    let context = dialect.context(&catalog, arguments.gpu.as_deref());
    let store = match arguments
        .history
        .as_deref()
        .filter(|_| arguments.site.listed.nodes.is_empty())
    {
        Some(location) => Some(Store::open(location, false).await?),
        None => None,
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
            Error::Usage(HOW.into())
        });
    }
    let report = SiteReport::of(&site);
    match arguments.output {
        TableOrJson::Json => output::print_json(&report),
        TableOrJson::Table => output::print(|out| write(out, &report)),
    }
}

fn offer_row(offer: &ShownOffer) -> [String; 7] {
    let taints = offer
        .taints
        .iter()
        .map(|taint| format!("taint {}", taint.key));
    let is_settled = offer.gpu.is_some() && offer.profile.is_some();
    let notes = taints
        .chain(offer.note.clone().filter(|_| is_settled))
        .join("; ");
    let cells = [
        offer.gpu.clone().unwrap_or("?".into()),
        offer.profile.clone().unwrap_or("?".into()),
        cell(
            Some(offer.ask.clone()).filter(|ask| !ask.is_empty()),
            |ask| ask,
        ),
        offer.count.to_string(),
        offer.healthy.to_string(),
        cell(
            offer
                .partitions
                .iter()
                .cloned()
                .reduce(|a, b| format!("{a}, {b}")),
            |names| names,
        ),
        notes,
    ];
    cells.map(|text| printable(&text).to_string())
}

fn who(what: &str, Names { allowed, denied }: &Names) -> Option<String> {
    match (allowed.is_empty(), denied.is_empty()) {
        (false, _) => Some(format!("only {what} {}", allowed.join(", "))),
        (_, false) => Some(format!("not {what} {}", denied.join(", "))),
        _ => None,
    }
}

fn partition_row((name, limits): (&String, &Partition)) -> [String; 3] {
    let facts = [
        limits.is_default.then(|| "default".into()),
        limits.is_out.then(|| "takes no jobs now".into()),
        (limits.preempts == Some(true)).then(|| "jobs can be pre-empted".into()),
        limits
            .max_cpus
            .map(|cpus| format!("at most {} CPUs on a node", show_number(cpus))),
        limits
            .max_memory_mib
            .map(|mib| format!("at most {} GiB on a node", show_number(mib / 1024.0))),
        who("accounts", &limits.accounts),
        who("groups", &limits.groups),
        who("QOS", &limits.qos),
    ];
    let cells = [
        name.clone(),
        cell(limits.max_time_s, show_duration),
        facts.into_iter().flatten().join("; "),
    ];
    cells.map(|text| printable(&text).to_string())
}

fn write(out: &mut dyn Write, report: &SiteReport) -> std::io::Result<()> {
    let header = [
        "GPU", "PROFILE", "ASK FOR", "COUNT", "HEALTHY", "WHERE", "NOTES",
    ];
    writeln!(
        out,
        "{}",
        table(header, report.offers.iter().map(offer_row))
    )?;
    if !report.partitions.is_empty() {
        writeln!(
            out,
            "\n{}",
            table(
                ["PARTITION", "MAX TIME", "LIMITS"],
                report.partitions.iter().map(partition_row)
            )
        )?;
    }
    // The warnings below name what is not settled.
    writeln!(out, "\n{}.", report.site.origin())?;
    report
        .warnings
        .iter()
        .try_for_each(|warning| writeln!(out, "Not settled: {}.", printable(warning)))
}
