//! Finds the header and the delimiter of a table as people save it, and reads its rows.

use std::io::{BufReader, Chain, Cursor, Read};

use csv::{ReaderBuilder, StringRecord, Terminator};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::{
    error::{Error, Result},
    text::Limited,
};

/// The header, and the numbers that show the decimal mark, are looked for in this many bytes.
const HEAD: u64 = 64 * 1024;
/// Lines that may stand above the header.
const MAX_TITLE_LINES: usize = 30;

/// A year of sacct for a million jobs is about 500 MiB.
const MAX_INPUT_MIB: u64 = 768;
const MAX_ROWS: u64 = 5_000_000;

type Rest<'a> = BufReader<DecodeReaderBytes<Box<dyn Read + 'a>, Vec<u8>>>;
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
    heading.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

fn reader<R: Read>(delimiter: u8, line_end: u8, input: R) -> csv::Reader<R> {
    let mut builder = ReaderBuilder::new();
    // sacct, the one source of `|`, does not quote. With one line end named, csv's line count is exact for CRLF too.
    builder.delimiter(delimiter).quoting(delimiter != b'|').terminator(Terminator::Any(line_end));
    builder.has_headers(false).flexible(true).from_reader(input)
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, input: impl Read + 'a) -> Result<Self> {
        let input: Box<dyn Read + 'a> = Box::new(Limited::new(input, MAX_INPUT_MIB));
        let mut rest = BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input));
        let mut head = Vec::new();
        rest.by_ref().take(HEAD).read_to_end(&mut head).map_err(|e| Error::io(name, e))?;
        Ok(Self { name, head, rest })
    }

    pub fn head(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.head)
    }

    pub fn text(self) -> Result<String> {
        std::io::read_to_string(Cursor::new(self.head).chain(self.rest)).map_err(|e| match e.kind() {
            std::io::ErrorKind::InvalidData => Error::Input(format!("{}: {e}; save it as UTF-8", self.name)),
            _ => Error::io(self.name, e),
        })
    }

    fn line_end(&self) -> &'static [u8] {
        if self.head.contains(&b'\r') && !self.head.contains(&b'\n') { b"\r" } else { b"\n" }
    }

    /// The lines above, byte offset, delimiter and names of the first line that has the column `key`.
    fn find_header(&self, key: &str) -> Option<(u64, usize, u8, Vec<String>)> {
        let (mut offset, mut single, line_end) = (0, None, self.line_end()[0]);
        for (lines_above, line) in (0..).zip(self.head.split_inclusive(|b| *b == line_end)).take(MAX_TITLE_LINES) {
            for delimiter in *b",;\t|" {
                let Some(Ok(record)) = reader(delimiter, line_end, line).into_byte_records().next() else { continue };
                let names: Vec<_> = record.iter().map(|cell| column_name(&String::from_utf8_lossy(cell))).collect();
                if names.iter().any(|name| name == key) {
                    let several = names.iter().filter(|name| !name.is_empty()).count() > 1;
                    let found = Some((lines_above, offset, delimiter, names));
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

    pub fn has_column(&self, key: &str) -> bool {
        self.find_header(key).is_some()
    }

    /// The table whose header has the column `key`.
    pub fn table(self, key: &str) -> Result<Table<'a>> {
        let name = self.name;
        let Some((lines_above, offset, delimiter, columns)) = self.find_header(key) else {
            return Err(Error::Input(match self.head.trim_ascii() {
                [] => format!("{name} is empty"),
                head if head.contains(&0) => format!("{name} is not text; save it as CSV in UTF-8"),
                _ => format!("{name}: no header with a `{key}` column in the first {MAX_TITLE_LINES} lines"),
            }));
        };
        let (head, line_end) = (self.head[offset..].to_vec(), self.line_end());
        let mut sample: Vec<_> = reader(delimiter, line_end[0], &head[..]).into_records().skip(1).flatten().collect();
        if self.head.len() as u64 == HEAD {
            sample.pop();
        }
        let mut rows = reader(delimiter, line_end[0], Cursor::new(head).chain(self.rest).chain(line_end));
        let mut header = csv::ByteRecord::new();
        rows.read_byte_record(&mut header).map_err(|e| Error::io(name, e))?;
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
    /// Each user chooses the encoding of their jobs' names, so in sacct's output a stray byte must not refuse the rest.
    fn read(&mut self, row: &mut StringRecord) -> csv::Result<bool> {
        if self.delimiter != b'|' {
            return self.rows.read_record(row);
        }
        let mut bytes = std::mem::take(row).into_byte_record();
        let found = self.rows.read_byte_record(&mut bytes)?;
        *row = StringRecord::from_byte_record_lossy(bytes);
        Ok(found)
    }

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
        let far_from_name = |at: usize| if Some(at) > name && name.is_some() { at + extra } else { at };
        comment.filter(|at| name.is_none() || !row[far_from_name(*at)].is_empty()).or(name)
    }

    /// An error in the row last read.
    pub fn error(&self, column: &str, cause: impl std::fmt::Display) -> Error {
        Error::Input(format!("{}, line {}, column {column}: {cause}", self.name, self.line))
    }

    /// Reads the next row that holds data: not an empty one, a comment or the header again. False at the end.
    pub fn next(&mut self, row: &mut StringRecord) -> Result<bool> {
        loop {
            let read = self.read(row);
            let after = self.rows.position();
            self.line = self.lines_above + (after.line() - 1).max(after.record());
            let (name, line, width) = (self.name, self.line, self.columns.len());
            let wrong = |cause: String| Err(Error::Input(format!("{name}, line {line}: {cause}")));
            match read {
                Ok(false) => return Ok(false),
                Ok(true) => {}
                Err(e) if e.is_io_error() => return Err(Error::io(name, e)),
                Err(_) => return wrong("this is not UTF-8; save the file as UTF-8".into()),
            }
            if self.rows.position().record() > MAX_ROWS {
                return wrong(format!("there are over {MAX_ROWS} rows; give them in parts"));
            }
            let cells = row.as_slice();
            if cells.ends_with('\n') && self.rows.get_ref().get_ref().1.is_empty() {
                let opened = line + 1 - cells.matches('\n').count() as u64;
                return Err(Error::Input(format!("{name}, line {opened}: a quote is never closed")));
            }
            let filled = |cell: &str| !cell.trim().is_empty();
            let is_comment = cells.starts_with('#') && row.len() != width;
            let is_header = !cells.bytes().any(|byte| byte.is_ascii_digit())
                && row.iter().map(column_name).eq(self.columns.iter().map(String::as_str));
            if !filled(cells) || is_comment || is_header {
                continue;
            }
            if row.len() > width
                && let Some(column) = self.column_with_delimiter(row)
            {
                let mut cells: Vec<_> = row.iter().map(String::from).collect();
                let text = cells
                    .drain(column..=column + row.len() - width)
                    .collect::<Vec<_>>()
                    .join(&char::from(self.delimiter).to_string());
                cells.insert(column, text);
                *row = cells.into();
            }
            if row.iter().skip(width).any(filled) {
                let fix = "quote any value that holds the delimiter";
                return wrong(format!("{} values under {width} headings; {fix}", row.len()));
            }
            return Ok(true);
        }
    }
}
