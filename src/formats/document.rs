//! Parses files of settings, in YAML or JSON, and words the parsers' errors for users. This module knows no file's
//! keys.

use std::{path::Path, sync::LazyLock};

use regex::Regex;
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

/// The YAML parser's limits. Its defaults refuse a fleet of 5,000 nodes, or of 101 that share an anchor.
fn options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: MOST_NODES, max_nodes: MOST_NODES, max_aliases: MOST_ALIASES, max_merge_keys: MOST_ALIASES,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// A parser's message, with the user's words for Rust's types.
pub(crate) fn in_plain_words(message: &str) -> String {
    static TYPES: LazyLock<[(Regex, &str); 6]> = LazyLock::new(|| {
        let plain = [
            (
                r"invalid (u8|u16|u32|u64|usize)\b",
                "this must be a whole number, 0 or more",
            ),
            (
                r"invalid (f32|f64|floating point|i32|i64)\b( value)?",
                "this must be a number",
            ),
            (
                r"expected (u8|u16|u32|u64|usize)\b",
                "expected a whole number, 0 or more",
            ),
            (r"expected (f32|f64|i32|i64)\b", "expected a number"),
            (
                r"expected (struct \w+|mapping start)",
                "expected keys with their values",
            ),
            (r"expected (a sequence|sequence start)", "expected a list"),
        ];
        plain.map(|(pattern, words)| (Regex::new(pattern).expect("valid pattern"), words))
    });
    let mut message = message.to_string();
    for (pattern, words) in TYPES.iter() {
        message = pattern.replace_all(&message, *words).into();
    }
    message
}

fn yaml_error_message(error: serde_saphyr::Error) -> String {
    let rendered = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    in_plain_words(rendered.trim_start_matches("error: "))
}

/// Parses one document. JSON is YAML too, but JSON's own parser comes first, because it takes a fleet of any size.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    if let Ok(document) = serde_json::from_str(text) {
        return Ok(document);
    }
    serde_saphyr::from_str_with_options(text, options()).map_err(yaml_error_message)
}

/// Parses several documents that stand one after another.
pub(crate) fn parse_all<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, String> {
    if let Ok(documents) = serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect()
    {
        return Ok(documents);
    }
    serde_saphyr::from_multiple_with_options(text, options()).map_err(yaml_error_message)
}

/// Reads a file and passes it through `check`. Any error names the file.
pub(crate) fn load<T: DeserializeOwned, U>(
    path: &Path,
    check: impl FnOnce(T) -> Result<U, String>,
) -> Result<U> {
    parse(&text::read(path)?)
        .and_then(check)
        .map_err(|e| Error::Input(format!("{}: {e}", path.display())))
}

/// The text of a value, whether or not YAML would take it for a number.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct ScalarText(pub String);

impl<'de> Deserialize<'de> for ScalarText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => Ok(Self(text)),
            serde_json::Value::Number(number) => Ok(Self(number.to_string())),
            _ => Err(de::Error::custom("expected one value, such as 2h or 1.5")),
        }
    }
}
