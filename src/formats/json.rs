//! Runs as a JSON array, as `{"runs": [...]}`, or as JSON Lines. A record may also be a scheduler's, or
//! the result of an LLM server's benchmark.

use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::{
    SourceContext,
    cells::{Fault, RunBuilder, near_miss},
    llm_benchmarks,
    numbers::DecimalMark,
    table::column_name,
};
use crate::{
    error::{Error, Result},
    model::{Run, run::COLUMNS},
};

#[derive(Deserialize)]
struct Wrapped<'a> {
    #[serde(borrow)]
    runs: Vec<&'a RawValue>,
}

pub(crate) type Record = Map<String, Value>;

/// Gives `keep` each run in turn, except those in a scheduler's own records, which `by_scheduler` reads and this returns.
pub(crate) fn read(
    name: &str,
    text: &str,
    context: SourceContext,
    by_scheduler: impl Fn(&Record) -> Option<Result<Vec<Run>, Fault>>,
    mut keep: impl FnMut(&Run),
) -> Result<Vec<Run>> {
    let mut of_schedulers = Vec::new();
    let text = &*llm_benchmarks::as_json(text);
    let mut builder = RunBuilder::new(context, DecimalMark::Usual('.'));
    let (mut count, mut has_warned) = (0, false);
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let document =
            document.map_err(|e| Error::Input(format!("{name}: not valid JSON: {e}")))?;
        let records = serde_json::from_str(document.get())
            .or_else(|_| serde_json::from_str(document.get()).map(|Wrapped { runs }| runs))
            .unwrap_or_else(|_| vec![document]);
        for record in records {
            count += 1;
            let place = || {
                let offset = record.get().as_ptr().addr() - text.as_ptr().addr();
                format!(
                    "{name}, line {}, record {}",
                    1 + text[..offset].matches('\n').count(),
                    count
                )
            };
            let fields: Map<String, Value> = serde_json::from_str(record.get()).map_err(|e| {
                Error::Input(format!("{}: a run must be a JSON object ({e})", place()))
            })?;

            let wrong = |(column, cause): Fault| {
                Error::Input(format!("{}, column {column}: {cause}", place()))
            };
            if let Some(runs) = by_scheduler(&fields) {
                of_schedulers.extend(runs.map_err(wrong)?);
                continue;
            }
            if llm_benchmarks::is_result(&fields) {
                keep(
                    &llm_benchmarks::run(&fields, &mut builder, context.benchmark)
                        .map_err(wrong)?,
                );
                continue;
            }
            if !has_warned {
                let keys: Vec<_> = fields.keys().map(|key| column_name(key)).collect();
                if let Some((key, meant)) = near_miss(&keys) {
                    tracing::warn!(
                        "{}, column {key}: is ignored; did you mean {meant}?",
                        place()
                    );
                    has_warned = true;
                }
            }
            keep(&run(&fields, &mut builder).map_err(wrong)?);
        }
    }
    Ok(of_schedulers)
}

pub(crate) fn run(fields: &Record, builder: &mut RunBuilder) -> Result<Run, Fault> {
    let mut run = Run::default();
    for (key, value) in fields {
        let key = column_name(key);
        let Some(column) = COLUMNS.iter().find(|column| column.name == key) else {
            continue;
        };
        match value {
            Value::Null => {}
            Value::String(text) => builder.set(&mut run, column, text)?,
            Value::Number(_) | Value::Bool(_) => {
                builder.set(&mut run, column, &value.to_string())?
            }
            _ => {
                return Err((
                    column.name,
                    "must be one value, not a list or an object".into(),
                ));
            }
        }
    }
    builder.finish(&mut run)?;
    Ok(run)
}
