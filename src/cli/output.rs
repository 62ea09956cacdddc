//! Results go to standard output, and all else to standard error.

use std::io::{self, BufWriter, ErrorKind, Write};

use clap::ValueEnum;
use comfy_table::{ContentArrangement, Table, presets};
use serde::Serialize;
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    error::{Error, Result},
    model::site::SiteAge,
};

/// The width of a table that is not on a terminal.
const PIPED_WIDTH: u16 = 160;

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum TableOrJson {
    Table,
    Json,
}

/// A server's log has times. A command's has not.
pub(super) fn start_logging(server: bool) {
    let layer = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    let layer = if server { layer.boxed() } else { layer.without_time().boxed() };
    let _ =
        tracing_subscriber::registry().with(layer).with(Targets::new().with_target("migtune", Level::INFO)).try_init();
}

/// A reader that stops early, as `head` does, is no failure.
pub(super) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(e) if e.kind() != ErrorKind::BrokenPipe && !is_closed_csv(&e) => Err(Error::io("standard output", e)),
        _ => Ok(()),
    }
}

fn is_closed_csv(error: &io::Error) -> bool {
    let inner = error.get_ref().and_then(|inner| inner.downcast_ref::<csv::Error>()).map(csv::Error::kind);
    matches!(inner, Some(csv::ErrorKind::Io(e)) if e.kind() == ErrorKind::BrokenPipe)
}

pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
    print(|out| {
        // serde writes a few bytes at a time, which is slow through `dyn Write`.
        let mut out = BufWriter::new(out);
        serde_json::to_writer(&mut out, value)?;
        writeln!(out).and_then(|()| out.flush())
    })
}

/// A table in which only the last column wraps, and only while that leaves it room to be read.
pub(super) fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    const LEAST_LAST_WIDTH: u16 = 36;
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    let fixed: u16 =
        table.column_max_content_widths()[..N - 1].iter().fold(0, |sum: u16, width| sum.saturating_add(width + 2));
    let room = table.width().unwrap_or(PIPED_WIDTH).saturating_sub(fixed);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if index == N - 1 && room >= LEAST_LAST_WIDTH {
            column.set_constraint(comfy_table::ColumnConstraint::UpperBoundary(comfy_table::Width::Fixed(room)));
        }
    }
    table.set_content_arrangement(ContentArrangement::Disabled).trim_fmt()
}

/// A cell for a figure that may be unknown.
pub(super) fn cell<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| "-".into(), show)
}

pub(super) fn percent(part: f64) -> String {
    format!("{:.1}%", 100.0 * part)
}

/// The last line of an answer. It is left out where no site is known.
pub(super) fn site_age(out: &mut dyn Write, age: SiteAge) -> io::Result<()> {
    if age.source.is_some() { writeln!(out, "{age}.") } else { Ok(()) }
}
