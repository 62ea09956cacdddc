//! Makes text that users give safe to use: decodes and bounds a file of it, and cleans a name. This module knows no
//! format.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use unicode_normalization::UnicodeNormalization;

use crate::error::{Error, Result};

/// The largest file of settings. A plan's JSON for 50,000 cut GPUs is less.
const MAX_FILE_MIB: u64 = 64;
/// The longest name that a job can choose, in bytes.
pub(crate) const MAX_NAME: usize = 128;

/// Untrusted text as a name: bounded, and without characters that a terminal would obey.
pub(crate) fn bounded(text: &str) -> String {
    let text = &*composed(text.trim());
    text[..text.floor_char_boundary(MAX_NAME)]
        .trim_end()
        .replace(char::is_control, "_")
}

/// Trims as `str::trim` does, but is quicker for the usual text, which has nothing to trim.
#[inline]
pub(crate) fn trimmed(text: &str) -> &str {
    let ends = [text.as_bytes().first(), text.as_bytes().last()];
    if ends.iter().flatten().all(|end| end.is_ascii_graphic()) {
        text
    } else {
        text.trim()
    }
}

/// The text in Unicode's composed form. `é` can be one character or two, and must be one name either way.
pub(crate) fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        text.into()
    } else {
        text.nfc().collect::<String>().into()
    }
}

/// Untrusted text for a message: with its lines, and without characters that a terminal would obey.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// A reader that fails once more than `mib` has been read, where `Read::take` would end quietly.
pub(crate) struct LimitedReader<R> {
    input: std::io::Take<R>,
    mib: u64,
}

impl<R: Read> LimitedReader<R> {
    pub fn new(input: R, mib: u64) -> Self {
        Self {
            input: input.take((mib << 20) + 1),
            mib,
        }
    }
}

impl<R: Read> Read for LimitedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = self.input.read(buffer)?;
        if self.input.limit() == 0 {
            return Err(std::io::Error::other(format!(
                "it is over the limit of {} MiB",
                self.mib
            )));
        }
        Ok(count)
    }
}

/// The one place where users' bytes become UTF-8. The reader heeds a byte order mark, and gives U+FFFD for a stray
/// byte.
pub(crate) fn decoder(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .strip_bom(true)
        .build(input)
}

/// Fails if an input is gzip. `text` has been through [`decoder`], which has replaced the second of gzip's two first
/// bytes.
pub(crate) fn refuse_gzip(text: &[u8]) -> io::Result<()> {
    if text.starts_with("\u{1f}\u{fffd}".as_bytes()) {
        return Err(io::Error::other(
            "it is compressed with gzip; unpack it first, as with `gzip -dc`",
        ));
    }
    Ok(())
}

/// Reads and decodes all of a small input.
pub(crate) fn decoded(input: impl Read) -> io::Result<String> {
    let text = io::read_to_string(decoder(LimitedReader::new(input, MAX_FILE_MIB)))?;
    refuse_gzip(text.as_bytes())?;
    Ok(text)
}

/// Reads a small file, without its byte order mark.
pub(crate) fn read(path: &Path) -> Result<String> {
    let text = File::open(path).and_then(decoded);
    text.map_err(|e| Error::io(path.display(), e))
}
