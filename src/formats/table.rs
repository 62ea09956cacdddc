//! Finds the header and the delimiter of a table as people save it, and reads its rows. This module does not know what
//! any column means.

use std::io::{BufReader, Chain, Cursor, Read};

use csv::{ReaderBuilder, StringRecord, Terminator};

use crate::{
    error::{Error, Result},
    text::{self, LimitedReader},
};

/// The header, and the numbers that show the decimal mark, are looked for in this many bytes.
const HEAD_BYTES: u64 = 64 * 1024;
/// Lines that may stand above the header.
const MAX_TITLE_LINES: usize = 30;

/// A year of sacct for a million jobs is about 500 MiB.
const MAX_INPUT_MIB: u64 = 768;
const MAX_ROWS: u64 = 5_000_000;

/// The part of an input that has not been looked at.
type AfterHead<'a> = BufReader<Box<dyn Read + 'a>>;
/// The head, the rest, and a last line end that the file may lack.
type TableInput<'a> = Chain<Chain<Cursor<Vec<u8>>, AfterHead<'a>>, &'static [u8]>;

/// An input whose beginning can be looked at before it is read.
pub(crate) struct PeekableInput<'a> {
    pub name: &'a str,
    head: Vec<u8>,
    rest: AfterHead<'a>,
}

/// A heading in lower case, with its words joined by `_`, so that `Duration (s)` and ` duration_s ` are one name.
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

/// The line that names a table's columns, and where it stands.
struct TableHeader {
    lines_above: u64,
    /// The bytes above the line.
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

impl<'a> PeekableInput<'a> {
    pub fn new(name: &'a str, input: impl Read + 'a) -> Result<Self> {
        let mut rest: AfterHead = BufReader::new(Box::new(text::decoder(LimitedReader::new(
            input,
            MAX_INPUT_MIB,
        ))));
        let mut head = Vec::new();
        rest.by_ref()
            .take(HEAD_BYTES)
            .read_to_end(&mut head)
            .map_err(|e| Error::io(name, e))?;
        text::refuse_gzip(&head).map_err(|e| Error::Input(format!("{name}: {e}")))?;
        Ok(Self { name, head, rest })
    }

    /// The beginning of the input, without a last character that is cut in two.
    pub fn head(&self) -> &str {
        self.head
            .utf8_chunks()
            .next()
            .map_or("", |chunk| chunk.valid())
    }

    /// Reads the whole input.
    pub fn text(self) -> Result<String> {
        std::io::read_to_string(Cursor::new(self.head).chain(self.rest))
            .map_err(|e| Error::io(self.name, e))
    }

    /// A carriage return for a file that has no line feed at all, and otherwise a line feed.
    fn line_end(&self) -> &'static [u8] {
        if self.head.contains(&b'\r') && !self.head.contains(&b'\n') {
            b"\r"
        } else {
            b"\n"
        }
    }

    /// The first line whose names pass `is_header`. A line of one name may be a title, so it is the last resort.
    fn find_header(&self, is_header: impl Fn(&[String]) -> bool) -> Option<TableHeader> {
        let line_end = self.line_end()[0];
        let lines = self.head.split_inclusive(|byte| *byte == line_end);
        let mut offset = 0;
        let mut of_one_name = None;
        for (lines_above, line) in (0..).zip(lines).take(MAX_TITLE_LINES) {
            for delimiter in *b",;\t|" {
                let Some(Ok(record)) = reader(delimiter, line_end, line).into_records().next()
                else {
                    continue;
                };
                let columns: Vec<_> = record.iter().map(column_name).collect();
                if !is_header(&columns) {
                    continue;
                }
                let names = columns.iter().filter(|name| !name.is_empty()).count();
                let header = TableHeader {
                    lines_above,
                    offset,
                    delimiter,
                    columns,
                };
                if names > 1 {
                    return Some(header);
                }
                of_one_name.get_or_insert(header);
            }
            offset += line.len();
        }
        of_one_name
    }

    /// What `recognise` makes of the first line that it takes for a header. The rows below have no say.
    pub fn by_header<T>(&self, recognise: impl Fn(&[String]) -> Option<T>) -> Option<T> {
        let header = self.find_header(|columns| recognise(columns).is_some())?;
        recognise(&header.columns)
    }

    /// The error for an input in which no header has the column `key`.
    fn no_header(&self, key: &str) -> Error {
        let name = self.name;
        let head = self.head.trim_ascii();
        let message = if head.is_empty() {
            format!("{name} is empty")
        } else if head.contains(&0) {
            format!("{name} is not text; save it as CSV in UTF-8")
        } else {
            format!("{name}: no header with a `{key}` column in the first {MAX_TITLE_LINES} lines")
        };
        Error::Input(message)
    }

    /// The whole rows that the head has below `header`.
    fn sample_below(&self, header: &TableHeader) -> Vec<StringRecord> {
        let rows = reader(
            header.delimiter,
            self.line_end()[0],
            &self.head[header.offset..],
        );
        let mut sample: Vec<_> = rows.into_records().skip(1).flatten().collect();
        let may_end_within_row = self.head.len() as u64 == HEAD_BYTES;
        if may_end_within_row {
            sample.pop();
        }
        sample
    }

    /// The table whose header has the column `key`.
    pub fn table(self, key: &str) -> Result<InputTable<'a>> {
        let Some(header) = self.find_header(|columns| has_column(columns, key)) else {
            return Err(self.no_header(key));
        };
        let sample = self.sample_below(&header);
        let line_end = self.line_end();
        let from_header = Cursor::new(self.head[header.offset..].to_vec());
        let input = from_header.chain(self.rest).chain(line_end);
        let mut rows = reader(header.delimiter, line_end[0], input);
        // Skips the header.
        rows.read_byte_record(&mut csv::ByteRecord::new())
            .map_err(|e| Error::io(self.name, e))?;
        Ok(InputTable {
            name: self.name,
            columns: header.columns,
            delimiter: header.delimiter,
            sample,
            free_name: None,
            free_comment: None,
            lines_above: header.lines_above,
            rows,
            line: header.lines_above + 1,
        })
    }
}

/// Rows under a header.
pub(crate) struct InputTable<'a> {
    name: &'a str,
    pub columns: Vec<String>,
    pub delimiter: u8,
    /// The first rows, to be looked at ahead of reading.
    pub sample: Vec<StringRecord>,
    /// The positions of a job's name and comment, if these may hold the delimiter without quotes.
    free_name: Option<usize>,
    free_comment: Option<usize>,
    lines_above: u64,
    rows: csv::Reader<TableInput<'a>>,
    /// The number of the line on which the row last read ends.
    line: u64,
}

impl InputTable<'_> {
    /// The position of a column, or None if the table lacks it. Two columns of one name are refused.
    pub fn position(&self, column: &str) -> Result<Option<usize>> {
        let first = self.columns.iter().position(|name| name == column);
        if first != self.columns.iter().rposition(|name| name == column) {
            return Err(self.error(column, "appears twice in the header; remove one"));
        }
        Ok(first)
    }

    /// Lets the columns `name` and `comment` hold the delimiter without quotes, as they do in Slurm's output.
    pub fn allow_delimiter_in(&mut self, name: &str, comment: &str) -> Result<()> {
        self.free_name = self.position(name)?;
        self.free_comment = self.position(comment)?;
        Ok(())
    }

    /// The column that holds the delimiter in a row with too many cells: the comment if the row has one, and otherwise
    /// the name. None if no column may hold the delimiter.
    fn column_with_delimiter(&self, row: &StringRecord) -> Option<usize> {
        let (Some(name), Some(comment)) = (self.free_name, self.free_comment) else {
            return self.free_name.or(self.free_comment);
        };
        // Look for a comment where it would stand if all the extra cells were the name's.
        let extra_cells = row.len() - self.columns.len();
        let comment_cell = if comment > name {
            comment + extra_cells
        } else {
            comment
        };
        if row[comment_cell].is_empty() {
            Some(name)
        } else {
            Some(comment)
        }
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
        // The line end that was put after the input is used up only by a row that needs it.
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

    /// Whether a row is the header again. The test for digits comes first, because it quickly rules out nearly every
    /// row.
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
