//! The log that a job keeps with `nvidia-smi --query-gpu=... --format=csv -l`.

use std::collections::BTreeMap;

use chrono::{Local, NaiveDateTime};
use csv::StringRecord;
use itertools::Itertools;

use super::{
    Context,
    cells::is_blank,
    numbers::DecimalMark,
    table::{Source, Table},
    units,
};
use crate::{
    error::{Error, Result},
    hardware::{Clues, FULL},
    model::{
        Outcome, Run,
        counter::CounterSource,
        run::{IDLE, STILL_RUNNING_MS},
    },
    text::bounded,
};

const COMMAND: &str = "nvidia-smi --query-gpu=timestamp,index,name,utilization.gpu,memory.used,memory.total,power.draw --format=csv -l 30";
const UNDER_MIG: &str = "under MIG, nvidia-smi has no readings of one slice; use `migtune trial` there";
/// A log has at least one of these.
const KEY_COLUMNS: [&str; 3] = ["utilization_gpu", "memory_used_mib", "memory_used"];
/// One query prints its GPUs within this many milliseconds of each other.
const SAME_QUERY_MS: i64 = 50;
/// A GPU that nobody uses has a few MiB taken, and up to this much with an old driver that counts its own.
const UNUSED_MIB: f64 = 900.0;

struct Sample {
    at: i64,
    /// From 0 to 1.
    busy: Option<f64>,
    used_mib: Option<f64>,
    total_mib: Option<f64>,
    watts: Option<f64>,
}

/// One GPU's product name, and its samples.
type Gpu = (String, Vec<Sample>);

pub(crate) fn wrote(source: &Source) -> bool {
    source.has_column("utilization_gpu") || source.head().contains("memory.used")
}

/// nvidia-smi prints the local time, and no zone.
fn time(text: &str) -> Result<i64, String> {
    let local = NaiveDateTime::parse_from_str(text, "%Y/%m/%d %H:%M:%S%.f").ok();
    let local = local.and_then(|time| time.and_local_timezone(Local).earliest());
    local.map_or_else(|| units::timestamp(text), |time| Ok(time.timestamp_millis()))
}

fn cell<'a>(table: &Table, row: &'a StringRecord, names: &[&str]) -> Option<&'a str> {
    let is_called = |column: &str, name: &str| column.split('_').flat_map(str::chars).eq(name.replace('_', "").chars());
    let at = names.iter().find_map(|name| table.columns.iter().position(|column| is_called(column, name)))?;
    // What cannot be read is in brackets, as in `[Not Supported]`.
    row.get(at).map(str::trim).filter(|text| !is_blank(text) && !text.starts_with('['))
}

fn sample(table: &Table, row: &StringRecord) -> Result<Sample> {
    let number = |names: &[&str], unit: &str| {
        let read = |text: &str| {
            let mark = DecimalMark::infer(table.delimiter, [text.trim_end_matches(unit).trim()].into_iter());
            let number = mark.parse(text.trim_end_matches(unit).trim());
            let number = number.and_then(|number| units::in_range(number.ok_or("is not a number")?));
            number.map_err(|cause| table.error(names[0], format!("{text:?} {cause}")))
        };
        cell(table, row, names).map(read).transpose()
    };
    let at = cell(table, row, &["timestamp"])
        .ok_or_else(|| table.error("timestamp", format!("is missing; log with: {COMMAND}")))?;
    let total_mib = number(&["memory_total_mib", "memory_total"], "MiB")?;
    let not_free =
        total_mib.zip(number(&["memory_free_mib", "memory_free"], "MiB")?).map(|(all, free)| (all - free).max(0.0));
    Ok(Sample {
        at: time(at).map_err(|cause| table.error("timestamp", format!("{at:?} {cause}")))?,
        busy: number(&["utilization_gpu"], "%")?.map(|percent| (percent / 100.0).min(1.0)),
        used_mib: number(&KEY_COLUMNS[1..], "MiB")?.or(not_free),
        total_mib,
        watts: number(&["power_draw_w", "power_draw"], "W")?,
    })
}

fn gpus(mut table: Table) -> Result<Vec<Gpu>> {
    let (mut gpus, mut row, mut cut_short) = (BTreeMap::<String, Gpu>::new(), StringRecord::new(), None);
    let width = table.columns.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    while table.next(&mut row)? {
        // The job's end can cut the last line short, but no other.
        cut_short.take().map_or(Ok(()), Err)?;
        let read = if row.len() < width {
            Err(table.error("timestamp", "the line is cut short"))
        } else {
            sample(&table, &row)
        };
        let Ok(sample) = read.map_err(|error| cut_short = Some(error)) else { continue };
        let id = cell(&table, &row, &["uuid", "gpu_uuid", "pci_bus_id", "gpu_bus_id", "index", "serial"]);
        if cell(&table, &row, &["mig_mode_current"]) == Some("Enabled") {
            return Err(table.error("mig.mode.current", UNDER_MIG));
        }
        let (host, name) =
            (cell(&table, &row, &["hostname", "host", "node"]), cell(&table, &row, &["name", "gpu_name"]));
        let first_seen = || (name.map(bounded).unwrap_or_default(), Vec::new());
        let (_, samples) = gpus.entry([host, id, name].into_iter().flatten().join(" ")).or_insert_with(first_seen);
        if id.is_none() && samples.last().is_some_and(|last| (sample.at - last.at).abs() < SAME_QUERY_MS) {
            return Err(table.error("index", format!("is missing, and the log has several GPUs; log with: {COMMAND}")));
        }
        samples.push(sample);
    }
    cut_short.filter(|_| gpus.is_empty()).map_or(Ok(gpus.into_values().collect()), Err)
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| (sum / count * 1e6).round() / 1e6)
}

/// One GPU's readings from `start` to `end`.
fn readings((product, samples): &Gpu, (start, end): (i64, i64)) -> Run {
    let within = samples.iter().filter(|sample| (start..=end).contains(&sample.at));
    let (busy, seconds) = (within.clone().filter_map(|sample| sample.busy), (end - start) as f64 / 1000.0);
    Run {
        gpu: product.into(),
        started_at: Some(start),
        duration_s: Some(seconds).filter(|seconds| *seconds > 0.0).into(),
        gr_engine_active: mean(busy.clone()).into(),
        idle_s: mean(busy.map(|busy| f64::from(busy < IDLE))).map(|part| (part * seconds).round()).into(),
        memory_used_mib: within.clone().filter_map(|sample| sample.used_mib).reduce(f64::max).into(),
        memory_total_mib: within.clone().find_map(|sample| sample.total_mib).into(),
        power_w: mean(within.filter_map(|sample| sample.watts)).map(f64::round).into(),
        ..Run::default()
    }
}

/// The busiest GPU, with the highest peak and the number of those that were used. A log also has the node's free GPUs.
fn joined(each: Vec<Run>) -> Option<Run> {
    let is_used = |run: &&Run| run.gr_engine_active.get() >= Some(IDLE) || run.memory_used_mib.get() > Some(UNUSED_MIB);
    let (used, peak) =
        (each.iter().filter(is_used).count(), each.iter().filter_map(|run| run.memory_used_mib.get()).reduce(f64::max));
    let load = |run: &Run| [run.gr_engine_active, run.memory_used_mib].map(|reading| reading.get().map(f64::to_bits));
    let busiest = each.into_iter().max_by_key(load)?;
    Some(Run { memory_used_mib: peak.into(), gpu_count: (used > 1).then_some(used as u32), ..busiest })
}

/// The first and last moment of each job. A later job may have added to the same file.
fn spans(gpus: &[Gpu]) -> Vec<(i64, i64)> {
    let times = gpus.iter().flat_map(|(_, samples)| samples).map(|sample| sample.at).sorted().collect_vec();
    let steps = gpus
        .iter()
        .flat_map(|(_, samples)| samples.windows(2))
        .map(|pair| (pair[1].at - pair[0].at).abs())
        .sorted()
        .collect_vec();
    let longest = STILL_RUNNING_MS.max(3 * steps.get(steps.len() / 2).unwrap_or(&0));
    times.chunk_by(|a, b| b - a <= longest).map(|times| (times[0], times[times.len() - 1])).collect()
}

pub(crate) fn read(source: Source, context: Context) -> Result<Vec<Run>> {
    let (name, flags) = (source.name, context.benchmark);
    let wrong = |cause: &str| Error::Input(format!("{name}: {cause}"));
    let key = KEY_COLUMNS.into_iter().find(|key| source.has_column(key)).unwrap_or(KEY_COLUMNS[0]);
    let gpus = gpus(source.table(key)?)?;
    let file = std::path::Path::new(name).file_stem().unwrap_or_default().to_string_lossy();
    let finish = |run: Run| {
        let is_cut = key == KEY_COLUMNS[0] && run.gr_engine_active.get().is_none();
        if is_cut || flags.profile.as_deref().is_some_and(|profile| !profile.eq_ignore_ascii_case(FULL)) {
            return Err(wrong(UNDER_MIG));
        }
        let clues = Clues { model: context.gpu, memory_mib: run.memory_total_mib.get(), pci_id: None };
        let (gpu, profile) =
            context.catalog.resolve(&run.gpu, FULL, clues).map_err(|cause| wrong(&cause.to_string()))?;
        let (workload, source) =
            (bounded(flags.name.as_deref().unwrap_or(&file)).into(), CounterSource::Nvml.name().into());
        Ok(Run { workload, gpu, profile, outcome: Outcome::Unknown, counter_source: Some(source), ..run })
    };
    let runs = spans(&gpus).into_iter().filter_map(|span| joined(gpus.iter().map(|gpu| readings(gpu, span)).collect()));
    runs.map(finish).collect()
}
