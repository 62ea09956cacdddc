//! Runs as a JSON array, as `{"runs": [...]}`, or as JSON Lines. A record may also be the result of an LLM server's
//! benchmark, or a scheduler's own. This module knows no scheduler's fields: the caller reads those records.

use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::{
    SourceContext,
    cells::{ColumnFault, MisnamedColumn, RunBuilder, near_miss},
    columns, llm_benchmarks,
    numbers::DecimalMark,
    table::column_name,
};
use crate::{
    error::{Error, Result},
    model::Run,
};

/// One JSON object of an input.
pub(crate) type JsonObject = Map<String, Value>;

/// A document of the form `{"runs": [...]}`.
#[derive(Deserialize)]
struct RunsDocument<'a> {
    #[serde(borrow)]
    runs: Vec<&'a RawValue>,
}

/// The items of a list, the `runs` of an object, or else the document itself.
fn records_in(document: &RawValue) -> Vec<&RawValue> {
    if let Ok(list) = serde_json::from_str(document.get()) {
        return list;
    }
    match serde_json::from_str(document.get()) {
        Ok(RunsDocument { runs }) => runs,
        Err(_) => vec![document],
    }
}

/// Where a record stands, for a message. Its line is counted only when it is shown.
struct RecordLocation<'a> {
    input_name: &'a str,
    text_before: &'a str,
    /// From 1.
    number: usize,
}

impl std::fmt::Display for RecordLocation<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let line = 1 + self.text_before.matches('\n').count();
        write!(
            f,
            "{}, line {line}, record {}",
            self.input_name, self.number
        )
    }
}

/// Returns true if a key of the record plainly means a column that it does not name, and was warned of.
fn warn_of_near_miss(fields: &JsonObject, location: &RecordLocation) -> bool {
    let keys: Vec<_> = fields.keys().map(|key| column_name(key)).collect();
    let Some(MisnamedColumn { heading, meant }) = near_miss(&keys) else {
        return false;
    };
    tracing::warn!("{location}, column {heading}: is ignored; did you mean {meant}?");
    true
}

/// Gives `keep` each run in turn. The runs of a scheduler's own records are returned instead: `by_scheduler` reads such
/// a record, and gives None for any other.
pub(crate) fn read(
    name: &str,
    text: &str,
    context: SourceContext,
    by_scheduler: impl Fn(&JsonObject) -> Option<Result<Vec<Run>, ColumnFault>>,
    mut keep: impl FnMut(&Run),
) -> Result<Vec<Run>> {
    let text = &*llm_benchmarks::as_json(text);
    let mut builder = RunBuilder::new(context, DecimalMark::Usual('.'));
    let mut of_schedulers = Vec::new();
    let mut count = 0;
    let mut has_warned = false;
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let document =
            document.map_err(|e| Error::Input(format!("{name}: not valid JSON: {e}")))?;
        for record in records_in(document) {
            count += 1;
            // A raw value is a slice of `text`.
            let offset = record.get().as_ptr().addr() - text.as_ptr().addr();
            let location = RecordLocation {
                input_name: name,
                text_before: &text[..offset],
                number: count,
            };
            let fields: JsonObject = serde_json::from_str(record.get()).map_err(|e| {
                Error::Input(format!("{location}: a run must be a JSON object ({e})"))
            })?;
            let wrong = |ColumnFault { column, cause }| {
                Error::Input(format!("{location}, column {column}: {cause}"))
            };

            if let Some(runs) = by_scheduler(&fields) {
                of_schedulers.extend(runs.map_err(wrong)?);
            } else if llm_benchmarks::is_result(&fields) {
                let measured = llm_benchmarks::run(&fields, &mut builder, context.benchmark);
                keep(&measured.map_err(wrong)?);
            } else {
                if !has_warned {
                    has_warned = warn_of_near_miss(&fields, &location);
                }
                keep(&run(&fields, &mut builder).map_err(wrong)?);
            }
        }
    }
    Ok(of_schedulers)
}

/// The run whose columns are a record's keys. Any other key is ignored.
pub(crate) fn run(fields: &JsonObject, builder: &mut RunBuilder) -> Result<Run, ColumnFault> {
    let mut run = Run::default();
    for (key, value) in fields {
        let Some(column) = columns::named(&column_name(key)) else {
            continue;
        };
        match value {
            Value::Null => {}
            Value::String(text) => builder.set(&mut run, column, text)?,
            Value::Number(_) | Value::Bool(_) => {
                builder.set(&mut run, column, &value.to_string())?
            }
            Value::Array(_) | Value::Object(_) => {
                return Err(ColumnFault::new(
                    column.name,
                    "must be one value, not a list or an object",
                ));
            }
        }
    }
    builder.finish(&mut run)?;
    Ok(run)
}
