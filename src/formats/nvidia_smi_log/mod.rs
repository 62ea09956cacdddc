//! The log that a job keeps with `nvidia-smi --query-gpu=... --format=csv -l`. Each job in it becomes one run. The log
//! says nothing of a scheduler, or of how a job ended.

mod columns;
mod jobs;
mod lines;

use std::cmp::Ordering;

use lines::{LogSample, SamplesByGpu};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    SourceContext,
    table::{PeekableInput, has_column},
};
use crate::{
    error::{Error, Result},
    hardware::{FULL, ModelClues},
    model::{
        Outcome, Run,
        counter::CounterSource,
        run::{DeviceReading, DeviceReadings, IDLE, Reading},
    },
    text::bounded,
};

const COMMAND: &str = "nvidia-smi --query-gpu=timestamp,index,name,utilization.gpu,memory.used,memory.total,power.draw,\
    enforced.power.limit --format=csv -l 30";
const UNDER_MIG: &str =
    "under MIG, nvidia-smi has no readings of one slice; use `migtune trial` there";
const UTILIZATION: &str = "utilization_gpu";
/// A GPU that nobody uses has a few MiB taken, and up to this much where the driver's reserve is counted.
const UNUSED_MIB: f64 = 1000.0;

/// A column by which to find a log's header. None if these are the columns of another table.
pub(crate) fn key_column(columns: &[String]) -> Option<&'static str> {
    if has_column(columns, UTILIZATION) {
        return Some(UTILIZATION);
    }
    if !has_column(columns, "timestamp") {
        return None;
    }
    ["memory_used_mib", "memory_used"]
        .into_iter()
        .find(|name| has_column(columns, name))
}

/// The mean to six decimals. None if there are no values.
fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut count = 0.0;
    let mut sum = 0.0;
    for value in values {
        count += 1.0;
        sum += value;
    }
    if count == 0.0 {
        return None;
    }
    Some((sum / count * 1e6_f64).round() / 1e6)
}

/// One GPU's readings over a job of so many seconds. A sample that lacks a reading is left out of that reading.
fn gpu_readings(product: Option<&str>, samples: &[LogSample], seconds: f64) -> Run {
    let known = |read: fn(&LogSample) -> Option<f64>| samples.iter().filter_map(read);
    let idle_part =
        mean(known(|sample| sample.busy).map(|busy| if busy < IDLE { 1.0 } else { 0.0 }));
    Run {
        gpu: product.unwrap_or("").into(),
        observed_s: seconds.into(),
        gr_engine_active: mean(known(|sample| sample.busy)).into(),
        idle_s: idle_part.map(|part| (part * seconds).round()).into(),
        memory_used_mib: known(|sample| sample.used_mib).reduce(f64::max).into(),
        memory_total_mib: known(|sample| sample.total_mib).reduce(f64::max).into(),
        power_w: mean(known(|sample| sample.watts)).map(f64::round).into(),
        power_limit_w: known(|sample| sample.limit_w).reduce(f64::min).into(),
        ..Run::default()
    }
}

/// Whether a GPU's readings show work or memory. An unknown reading shows neither.
fn is_used(gpu: &Run) -> bool {
    gpu.gr_engine_active.get().is_some_and(|busy| busy >= IDLE)
        || gpu
            .memory_used_mib
            .get()
            .is_some_and(|mib| mib > UNUSED_MIB)
}

/// Orders GPUs by activity, and then by memory. An unknown reading ranks below any known one.
fn by_busyness(a: &Run, b: &Run) -> Ordering {
    let rank = |reading: Reading| reading.get().unwrap_or(f64::NEG_INFINITY);
    let by_activity = rank(a.gr_engine_active).total_cmp(&rank(b.gr_engine_active));
    let by_memory = rank(a.memory_used_mib).total_cmp(&rank(b.memory_used_mib));
    by_activity.then(by_memory)
}

/// The readings of the busiest GPU, with the highest peak of any. A log also has the node's free GPUs, so only those
/// that were used are counted. None if there are no GPUs.
fn job_readings(gpus: Vec<Run>) -> Option<Run> {
    let used: DeviceReadings = gpus
        .iter()
        .filter(|gpu| is_used(gpu))
        .map(|gpu| DeviceReading {
            busy: gpu.gr_engine_active.get(),
            idle_part: gpu.idle_part().map(DeviceReading::rounded_idle_part),
            peak_mib: gpu.memory_used_mib.get(),
        })
        .collect();
    let peak = gpus
        .iter()
        .filter_map(|gpu| gpu.memory_used_mib.get())
        .reduce(f64::max);
    let mut run = gpus.into_iter().max_by(by_busyness)?;
    run.memory_used_mib = peak.into();
    // A node may have two models, and the busiest GPU may then be too small for the peak.
    if let (Some(peak), Some(total)) = (peak, run.memory_total_mib.get())
        && peak > total
    {
        run.memory_total_mib = None.into();
    }
    if used.each.len() > 1 {
        run.gpu_count = Some(used.each.len() as u32);
        run.device_readings = used.as_column();
    }
    Some(run)
}

/// None if the job has no samples.
fn run_of(job: &SamplesByGpu, workload: &str) -> Option<Run> {
    let first = job.values().flatten().min_by_key(|sample| sample.at)?;
    let end = job.values().flatten().map(|sample| sample.at).max()?;
    let seconds = (end - first.at) as f64 / 1000.0;
    // A single query says nothing of the job's length.
    let length = if seconds > 0.0 { Some(seconds) } else { None };
    // The id comes from the job's first line, so that a later copy of a growing log merges with an earlier one.
    let id = xxh3_64_with_seed(workload.as_bytes(), first.line_hash);
    let gpus = job
        .iter()
        .map(|(gpu, samples)| gpu_readings(gpu.product.as_deref(), samples, seconds));
    Some(Run {
        workload: workload.into(),
        job_id: Some(format!("log-{id:016x}").into()),
        started_at: Some(first.at),
        duration_s: length.into(),
        observed_s: length.into(),
        outcome: Outcome::Unknown,
        counter_source: Some(CounterSource::Nvml.name().into()),
        ..job_readings(gpus.collect())?
    })
}

/// One run for each job in the log. The workload is named after the file, unless a flag names it.
pub(crate) fn read(source: PeekableInput, context: SourceContext) -> Result<Vec<Run>> {
    let name = source.name;
    let flags = context.benchmark;
    let wrong = |cause: &str| Error::Input(format!("{name}: {cause}"));
    let key = source.by_header(key_column).unwrap_or(UTILIZATION);
    let file = std::path::Path::new(name)
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy();
    let workload = bounded(flags.name.as_deref().unwrap_or(&file));
    let is_said_to_be_cut = flags
        .profile
        .as_deref()
        .is_some_and(|profile| !profile.eq_ignore_ascii_case(FULL));

    let mut runs = Vec::new();
    let sections = lines::sections(source.table(key)?)?;
    for job in jobs::samples_by_job(sections) {
        let Some(mut run) = run_of(&job, &workload) else {
            continue;
        };
        if is_said_to_be_cut {
            return Err(wrong(UNDER_MIG));
        }
        if key == UTILIZATION && run.gr_engine_active.get().is_none() {
            return Err(wrong(&format!(
                "a job has no utilisation from 0 to 100%; {UNDER_MIG}"
            )));
        }
        let clues = ModelClues {
            model: context.gpu,
            memory_mib: run.memory_total_mib.get(),
            pci_id: None,
        };
        let resolved = context
            .catalog
            .resolve(&run.gpu, FULL, clues)
            .map_err(|cause| wrong(&cause.to_string()))?;
        run.gpu = resolved.model;
        run.profile = resolved.profile;
        runs.push(run);
    }
    Ok(runs)
}
