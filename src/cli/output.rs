//! How commands print: results go to standard output, and all else to standard error.
//!
//! This module fits tables and text to the terminal, and does not know what is in them.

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
/// The spaces after each column.
const COLUMN_GAP: u16 = 2;

/// The `--output` of a command that has only these two forms.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum TableOrJson {
    Table,
    Json,
}

/// Sends migtune's own log to standard error. Only a server's lines have times.
pub(super) fn start_logging(is_server: bool) {
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false);
    let layer = if is_server {
        layer.boxed()
    } else {
        layer.without_time().boxed()
    };
    let _ = tracing_subscriber::registry()
        .with(layer)
        .with(Targets::new().with_target("migtune", Level::INFO))
        .try_init();
}

/// Has `write` print to standard output. A reader that stops early, as `head` does, is no failure.
pub(super) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(e) if !is_broken_pipe(&e) => Err(Error::io("standard output", e)),
        _ => Ok(()),
    }
}

/// Whether the reader has gone away. The csv crate wraps that error in one of its own.
fn is_broken_pipe(error: &io::Error) -> bool {
    if error.kind() == ErrorKind::BrokenPipe {
        return true;
    }
    let Some(wrapped) = error
        .get_ref()
        .and_then(|inner| inner.downcast_ref::<csv::Error>())
    else {
        return false;
    };
    matches!(wrapped.kind(), csv::ErrorKind::Io(cause) if cause.kind() == ErrorKind::BrokenPipe)
}

pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
    print(|out| {
        // serde writes a few bytes at a time, which is slow through `dyn Write`.
        let mut out = BufWriter::new(out);
        serde_json::to_writer(&mut out, value)?;
        writeln!(out)?;
        out.flush()
    })
}

/// The width that COLUMNS gives, or else the terminal's. None for a pipe or a file.
fn terminal_width() -> Option<u16> {
    let columns = std::env::var("COLUMNS").unwrap_or_default();
    match columns.parse() {
        Ok(width @ 1..) => Some(width),
        _ => Table::new().width(),
    }
}

fn table_width() -> u16 {
    terminal_width().unwrap_or(PIPED_WIDTH)
}

/// Draws a table without borders, no wider than there is room for.
fn fitted(mut table: Table) -> String {
    table.load_style(presets::NOTHING).set_width(table_width());
    for column in table.column_iter_mut() {
        column.set_padding((0, COLUMN_GAP));
    }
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
    for row in table.row_iter_mut() {
        row.max_height(1);
    }
    let column_widths = table
        .column_max_content_widths()
        .into_iter()
        .map(|width| usize::from(width) + usize::from(COLUMN_GAP))
        .collect_vec();
    let room = usize::from(table_width());
    let mut width: usize = column_widths.iter().sum();
    for name in optional {
        if width <= room {
            break;
        }
        if let Some(index) = header.iter().position(|heading| heading == name)
            && let Some(column) = table.column_mut(index)
        {
            column.set_constraint(ColumnConstraint::Hidden);
            width -= column_widths[index];
        }
    }
    fitted(table)
}

/// Writes text that wraps at the terminal's edge, between words only. In a pipe the text stays one line.
pub(super) fn paragraph(out: &mut dyn Write, indent: &str, text: &str) -> io::Result<()> {
    let width = terminal_width().map_or(usize::MAX, usize::from);
    let options = textwrap::Options::new(width)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .initial_indent(indent)
        .subsequent_indent(indent);
    writeln!(out, "{}", textwrap::fill(text, options))
}

/// How much of a long list is printed.
#[derive(clap::Args, Clone, Copy, Default)]
pub(super) struct ListLength {
    /// Show every action and every row, and not just the top ones
    #[arg(long)]
    all: bool,
}

impl ListLength {
    pub const WHOLE: Self = Self { all: true };

    /// The most actions to list.
    pub fn actions(self) -> usize {
        if self.all { usize::MAX } else { 5 }
    }

    /// The most rows of a table to print.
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

/// A cell for a figure, or `-` if the figure is unknown.
pub(super) fn cell<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| "-".into(), show)
}

pub(super) fn percent(part: f64) -> String {
    format!("{:.1}%", 100.0 * part)
}

/// Writes an answer's last line, which says where the site is from. Writes nothing if no site is known.
pub(super) fn site_age(out: &mut dyn Write, age: SiteAge) -> io::Result<()> {
    if age.source.is_some() {
        writeln!(out, "{age}.")
    } else {
        Ok(())
    }
}

/// Logs the offers that an answer leaves out, for a format that has no place to say so.
pub(super) fn warn_of_omissions(age: &SiteAge) {
    for omission in age.omissions() {
        tracing::warn!("{omission}");
    }
}
