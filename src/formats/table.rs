//! Finds the header and the delimiter of a table as people save it, and reads its rows.

use std::io::{BufReader, Chain, Cursor, Read};

use csv::{ReaderBuilder, StringRecord, Terminator};

use crate::{
    error::{Error, Result},
    text::{self, Limited},
};

/// The header, and the numbers that show the decimal mark, are looked for in this many bytes.
const HEAD: u64 = 64 * 1024;
/// Lines that may stand above the header.
const MAX_TITLE_LINES: usize = 30;

/// A year of sacct for a million jobs is about 500 MiB.
const MAX_INPUT_MIB: u64 = 768;
const MAX_ROWS: u64 = 5_000_000;

type Rest<'a> = BufReader<Box<dyn Read + 'a>>;
/// The head, the rest, and a last line end that the file may lack.
type Whole<'a> = Chain<Chain<Cursor<Vec<u8>>, Rest<'a>>, &'static [u8]>;

/// An input whose beginning can be looked at before it is read.
pub(crate) struct Source<'a> {
    pub name: &'a str,
    head: Vec<u8>,
    rest: Rest<'a>,
}

/// `Duration (s)` and ` duration_s ` are one name.
pub(crate) fn column_name(heading: &str) -> String {
    let heading = heading.to_lowercase();
    heading
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}

pub(crate) fn has_column(columns: &[String], name: &str) -> bool {
    columns.iter().any(|column| column == name)
}

struct Header {
    lines_above: u64,
    /// In bytes.
    offset: usize,
    delimiter: u8,
    columns: Vec<String>,
}

fn reader<R: Read>(delimiter: u8, line_end: u8, input: R) -> csv::Reader<R> {
    let mut builder = ReaderBuilder::new();
    // sacct, the one source of `|`, does not quote. With one line end named, csv's line count is exact for CRLF too.
    builder
        .delimiter(delimiter)
        .quoting(delimiter != b'|')
        .terminator(Terminator::Any(line_end));
    builder.has_headers(false).flexible(true).from_reader(input)
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, input: impl Read + 'a) -> Result<Self> {
        let mut rest: Rest =
            BufReader::new(Box::new(text::decoder(Limited::new(input, MAX_INPUT_MIB))));
        let mut head = Vec::new();
        rest.by_ref()
            .take(HEAD)
            .read_to_end(&mut head)
            .map_err(|e| Error::io(name, e))?;
        text::refuse_gzip(&head).map_err(|e| Error::Input(format!("{name}: {e}")))?;
        Ok(Self { name, head, rest })
    }

    /// The beginning, without a character that its end cuts in two.
    pub fn head(&self) -> &str {
        self.head
            .utf8_chunks()
            .next()
            .map_or("", |chunk| chunk.valid())
    }

    pub fn text(self) -> Result<String> {
        std::io::read_to_string(Cursor::new(self.head).chain(self.rest))
            .map_err(|e| Error::io(self.name, e))
    }

    fn line_end(&self) -> &'static [u8] {
        if self.head.contains(&b'\r') && !self.head.contains(&b'\n') {
            b"\r"
        } else {
            b"\n"
        }
    }

    /// The first line whose names pass `is_header`. A line of one name may be a title, so it is the last resort.
    fn find_header(&self, is_header: impl Fn(&[String]) -> bool) -> Option<Header> {
        let (mut offset, mut single, line_end) = (0, None, self.line_end()[0]);
        for (lines_above, line) in (0..)
            .zip(self.head.split_inclusive(|b| *b == line_end))
            .take(MAX_TITLE_LINES)
        {
            for delimiter in *b",;\t|" {
                let Some(Ok(record)) = reader(delimiter, line_end, line).into_records().next()
                else {
                    continue;
                };
                let columns: Vec<_> = record.iter().map(column_name).collect();
                if is_header(&columns) {
                    let several = columns.iter().filter(|name| !name.is_empty()).count() > 1;
                    let found = Some(Header {
                        lines_above,
                        offset,
                        delimiter,
                        columns,
                    });
                    if several {
                        return found;
                    }
                    single = single.or(found);
                }
            }
            offset += line.len();
        }
        single
    }

    /// What `recognise` makes of the first line that it takes for a header. The rows below have no say.
    pub fn by_header<T>(&self, recognise: impl Fn(&[String]) -> Option<T>) -> Option<T> {
        recognise(
            &self
                .find_header(|columns| recognise(columns).is_some())?
                .columns,
        )
    }

    /// The table whose header has the column `key`.
    pub fn table(self, key: &str) -> Result<Table<'a>> {
        let name = self.name;
        let header = self.find_header(|columns| has_column(columns, key));
        let Some(Header {
            lines_above,
            offset,
            delimiter,
            columns,
        }) = header
        else {
            return Err(Error::Input(match self.head.trim_ascii() {
                [] => format!("{name} is empty"),
                head if head.contains(&0) => format!("{name} is not text; save it as CSV in UTF-8"),
                _ => format!(
                    "{name}: no header with a `{key}` column in the first {MAX_TITLE_LINES} lines"
                ),
            }));
        };
        let (head, line_end) = (self.head[offset..].to_vec(), self.line_end());
        let mut sample: Vec<_> = reader(delimiter, line_end[0], &head[..])
            .into_records()
            .skip(1)
            .flatten()
            .collect();
        if self.head.len() as u64 == HEAD {
            sample.pop();
        }
        let mut rows = reader(
            delimiter,
            line_end[0],
            Cursor::new(head).chain(self.rest).chain(line_end),
        );
        let mut header = csv::ByteRecord::new();
        rows.read_byte_record(&mut header)
            .map_err(|e| Error::io(name, e))?;
        Ok(Table {
            name,
            columns,
            delimiter,
            sample,
            free_text: (None, None),
            lines_above,
            rows,
            line: lines_above + 1,
        })
    }
}

/// Rows under a header.
pub(crate) struct Table<'a> {
    name: &'a str,
    pub columns: Vec<String>,
    pub delimiter: u8,
    /// The first rows, to be looked at ahead of reading.
    pub sample: Vec<StringRecord>,
    /// The name and the comment, which may hold the delimiter without quotes.
    free_text: (Option<usize>, Option<usize>),
    lines_above: u64,
    rows: csv::Reader<Whole<'a>>,
    line: u64,
}

impl Table<'_> {
    /// The position of a column. Two columns of one name are refused.
    pub fn position(&self, column: &str) -> Result<Option<usize>> {
        let first = self.columns.iter().position(|name| name == column);
        if first != self.columns.iter().rposition(|name| name == column) {
            return Err(self.error(column, "appears twice in the header; remove one"));
        }
        Ok(first)
    }

    pub fn allow_delimiter_in(&mut self, name: &str, comment: &str) -> Result<()> {
        self.free_text = (self.position(name)?, self.position(comment)?);
        Ok(())
    }

    /// For a row with too many cells: the comment if it has one, and else the name.
    fn column_with_delimiter(&self, row: &StringRecord) -> Option<usize> {
        let (name, comment) = self.free_text;
        let extra = row.len() - self.columns.len();
        let far_from_name = |at: usize| {
            if Some(at) > name && name.is_some() {
                at + extra
            } else {
                at
            }
        };
        comment
            .filter(|at| name.is_none() || !row[far_from_name(*at)].is_empty())
            .or(name)
    }

    /// An error in the row last read.
    pub fn error(&self, column: &str, cause: impl std::fmt::Display) -> Error {
        Error::Input(format!(
            "{}, line {}, column {column}: {cause}",
            self.name, self.line
        ))
    }

    /// Whether the row last read ends the input, and has no line end of its own.
    pub fn row_lacks_line_end(&self) -> bool {
        let (_, spare_line_end) = self.rows.get_ref().get_ref();
        spare_line_end.is_empty()
    }

    fn wrong_row(&self, cause: String) -> Error {
        Error::Input(format!("{}, line {}: {cause}", self.name, self.line))
    }

    /// Reads the next row that is neither empty nor a comment, as it stands. False at the end.
    pub fn next_line(&mut self, row: &mut StringRecord) -> Result<bool> {
        loop {
            let found = self
                .rows
                .read_record(row)
                .map_err(|e| Error::io(self.name, e))?;
            let after = self.rows.position();
            self.line = self.lines_above + (after.line() - 1).max(after.record());
            if !found {
                return Ok(false);
            }
            if after.record() > MAX_ROWS {
                return Err(self.wrong_row(format!(
                    "there are over {MAX_ROWS} rows; give them in parts"
                )));
            }
            let cells = row.as_slice();
            if cells.ends_with('\n') && self.row_lacks_line_end() {
                let opened = self.line + 1 - cells.matches('\n').count() as u64;
                return Err(Error::Input(format!(
                    "{}, line {opened}: a quote is never closed",
                    self.name
                )));
            }
            let is_comment = cells.starts_with('#') && row.len() != self.columns.len();
            if is_filled(cells) && !is_comment {
                return Ok(true);
            }
        }
    }

    /// Whether a row is the header again.
    pub fn is_header(&self, row: &StringRecord) -> bool {
        !row.as_slice().bytes().any(|byte| byte.is_ascii_digit())
            && row
                .iter()
                .map(column_name)
                .eq(self.columns.iter().map(String::as_str))
    }

    /// Joins the cells of a free text that holds the delimiter, and refuses any other row that is too wide.
    pub fn fit_to_header(&self, row: &mut StringRecord) -> Result<()> {
        let width = self.columns.len();
        if row.len() > width
            && let Some(column) = self.column_with_delimiter(row)
        {
            let mut cells: Vec<_> = row.iter().map(String::from).collect();
            let parts: Vec<_> = cells.drain(column..=column + row.len() - width).collect();
            cells.insert(column, parts.join(&char::from(self.delimiter).to_string()));
            *row = cells.into();
        }
        if row.iter().skip(width).any(is_filled) {
            let fix = "quote any value that holds the delimiter";
            return Err(self.wrong_row(format!(
                "{} values under {width} headings; {fix}",
                row.len()
            )));
        }
        Ok(())
    }

    /// Reads the next row that holds data. False at the end.
    pub fn next(&mut self, row: &mut StringRecord) -> Result<bool> {
        while self.next_line(row)? {
            if !self.is_header(row) {
                self.fit_to_header(row)?;
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn is_filled(cell: &str) -> bool {
    !cell.trim().is_empty()
}
