//! Files of settings, in YAML or JSON.

use std::path::Path;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, DeserializeOwned},
};

use crate::{
    error::{Error, Result},
    text,
};

const MOST_NODES: usize = 4_000_000;
const MOST_ALIASES: usize = 200_000;

/// The defaults refuse a fleet of 5,000 nodes, or of 101 that share an anchor.
fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: MOST_NODES, max_nodes: MOST_NODES, max_aliases: MOST_ALIASES, max_merge_keys: MOST_ALIASES,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// JSON is YAML too, but its own parser takes a fleet of any size.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(text)
        .or_else(|_| serde_saphyr::from_str_with_options(text, options()))
        .map_err(|e| e.to_string())
}

/// Several documents, one after another.
pub(crate) fn parse_all<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, String> {
    let as_json: Result<_, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    as_json.or_else(|_| serde_saphyr::from_multiple_with_options(text, options())).map_err(|e| e.to_string())
}

/// Reads a file and passes it through `check`. Any error names the file.
pub(crate) fn load<T: DeserializeOwned, U>(path: &Path, check: impl FnOnce(T) -> Result<U, String>) -> Result<U> {
    parse(&text::read(path)?).and_then(check).map_err(|e| Error::Input(format!("{}: {e}", path.display())))
}

/// The text of a value, whether or not YAML would take it for a number.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Scalar(pub String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => Ok(Self(text)),
            serde_json::Value::Number(number) => Ok(Self(number.to_string())),
            _ => Err(de::Error::custom("expected one value, such as 2h or 1.5")),
        }
    }
}
