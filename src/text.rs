//! Text that users give: a file of it, or a name.

use std::{fs::File, io::read_to_string, path::Path};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::{Error, Result};

/// The longest name that a job can choose, in bytes.
pub(crate) const MAX_NAME: usize = 128;

/// Untrusted text as a name: bounded, and without characters that a terminal would obey.
pub(crate) fn bounded(text: &str) -> String {
    let text = text.trim();
    text[..text.floor_char_boundary(MAX_NAME)].trim_end().replace(char::is_control, "_")
}

/// A small file, without its byte order mark.
pub(crate) fn read(path: &Path) -> Result<String> {
    let text = File::open(path).and_then(|file| read_to_string(DecodeReaderBytesBuilder::new().build(file)));
    text.map_err(|e| Error::io(path.display(), e))
}
