//! Files of settings, in YAML or JSON.

use std::path::Path;

use serde::de::DeserializeOwned;

use crate::{
    error::{Error, Result},
    text,
};

/// JSON is YAML too, but its own parser takes a fleet of any size.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(text).or_else(|_| serde_saphyr::from_str(text)).map_err(|e| e.to_string())
}

/// Reads a file and passes it through `check`. Any error names the file.
pub(crate) fn load<T: DeserializeOwned, U>(path: &Path, check: impl FnOnce(T) -> Result<U, String>) -> Result<U> {
    parse(&text::read(path)?).and_then(check).map_err(|e| Error::Input(format!("{}: {e}", path.display())))
}
