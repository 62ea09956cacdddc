//! Results go to standard output, and all else to standard error.

use std::io::{self, BufWriter, ErrorKind, Write};

use clap::ValueEnum;
use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};
use itertools::Itertools;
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
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false);
    let layer = if server {
        layer.boxed()
    } else {
        layer.without_time().boxed()
    };
    let _ = tracing_subscriber::registry()
        .with(layer)
        .with(Targets::new().with_target("migtune", Level::INFO))
        .try_init();
}

/// A reader that stops early, as `head` does, is no failure.
pub(super) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(e) if e.kind() != ErrorKind::BrokenPipe && !is_closed_csv(&e) => {
            Err(Error::io("standard output", e))
        }
        _ => Ok(()),
    }
}

fn is_closed_csv(error: &io::Error) -> bool {
    let inner = error
        .get_ref()
        .and_then(|inner| inner.downcast_ref::<csv::Error>())
        .map(csv::Error::kind);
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

/// That of the terminal, unless COLUMNS says otherwise. None for a pipe or a file.
fn terminal_width() -> Option<u16> {
    std::env::var("COLUMNS")
        .ok()
        .and_then(|text| text.parse().ok())
        .filter(|width| *width > 0)
        .or(Table::new().width())
}

fn fitted(mut table: Table) -> String {
    table
        .load_style(presets::NOTHING)
        .set_width(terminal_width().unwrap_or(PIPED_WIDTH));
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    table
        .set_content_arrangement(ContentArrangement::Dynamic)
        .trim_fmt()
}

/// A table whose widest cells wrap, if it would not fit otherwise.
pub(super) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.set_header(header).add_rows(rows);
    fitted(table)
}

/// A table with one line for each row. To fit, it does without the `optional` columns, in that order.
pub(super) fn lines<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    optional: &[&str],
) -> String {
    let mut table = Table::new();
    table.add_row(header).add_rows(rows);
    table.row_iter_mut().for_each(|row| _ = row.max_height(1));
    let widths = table
        .column_max_content_widths()
        .into_iter()
        .map(|width| usize::from(width) + 2)
        .collect_vec();
    let (mut width, room) = (
        widths.iter().sum::<usize>(),
        usize::from(terminal_width().unwrap_or(PIPED_WIDTH)),
    );
    for at in optional
        .iter()
        .filter_map(|name| header.iter().position(|heading| heading == name))
    {
        if let Some(column) = table.column_mut(at).filter(|_| width > room) {
            column.set_constraint(ColumnConstraint::Hidden);
            width -= widths[at];
        }
    }
    fitted(table)
}

/// Text that wraps at the terminal's edge. In a pipe it stays one line.
pub(super) fn paragraph(out: &mut dyn Write, indent: &str, text: &str) -> io::Result<()> {
    let options = textwrap::Options::new(terminal_width().map_or(usize::MAX, usize::from));
    let whole_words = options
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    writeln!(
        out,
        "{}",
        textwrap::fill(
            text,
            whole_words.initial_indent(indent).subsequent_indent(indent)
        )
    )
}

/// How much of a long list is printed.
#[derive(clap::Args, Clone, Copy, Default)]
pub(super) struct Length {
    /// Show every action and every row, and not just the top ones
    #[arg(long)]
    all: bool,
}

impl Length {
    pub fn actions(self) -> usize {
        if self.all { usize::MAX } else { 5 }
    }

    pub fn rows(self) -> usize {
        if self.all { usize::MAX } else { 15 }
    }

    /// Says how many of `count` rows were left out, if any.
    pub fn rest(self, out: &mut dyn Write, count: usize) -> io::Result<()> {
        match count.saturating_sub(self.rows()) {
            0 => Ok(()),
            more => writeln!(out, "And {more} more; --all shows them."),
        }
    }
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
    if age.source.is_some() {
        writeln!(out, "{age}.")
    } else {
        Ok(())
    }
}

/// For a result whose format has no place for the last line of an answer.
pub(super) fn warn_of_omissions(age: &SiteAge) {
    age.omissions()
        .for_each(|omission| tracing::warn!("{omission}"));
}
