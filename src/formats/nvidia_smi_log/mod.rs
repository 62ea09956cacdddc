//! The log that a job keeps with `nvidia-smi --query-gpu=... --format=csv -l`. Each job in it becomes one run.

mod jobs;
mod lines;

use lines::{Sample, Section};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    SourceContext,
    table::{Source, has_column},
};
use crate::{
    error::{Error, Result},
    hardware::{Clues, FULL},
    model::{Outcome, Run, counter::CounterSource, run::IDLE},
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
    let of_memory = ["memory_used_mib", "memory_used"]
        .into_iter()
        .find(|name| has_column(columns, name))?;
    has_column(columns, "timestamp").then_some(of_memory)
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| (sum / count * 1e6).round() / 1e6)
}

/// One GPU's readings over a job of so many seconds.
fn readings(product: Option<&str>, samples: &[Sample], seconds: f64) -> Run {
    let known = |read: fn(&Sample) -> Option<f64>| samples.iter().filter_map(read);
    let idle_part = mean(known(|sample| sample.busy).map(|busy| f64::from(busy < IDLE)));
    Run {
        gpu: product.unwrap_or("").into(),
        gr_engine_active: mean(known(|sample| sample.busy)).into(),
        idle_s: idle_part.map(|part| (part * seconds).round()).into(),
        memory_used_mib: known(|sample| sample.used_mib).reduce(f64::max).into(),
        memory_total_mib: known(|sample| sample.total_mib).reduce(f64::max).into(),
        power_w: mean(known(|sample| sample.watts)).map(f64::round).into(),
        power_limit_w: known(|sample| sample.limit_w).reduce(f64::min).into(),
        ..Run::default()
    }
}

/// The busiest GPU, with the highest peak and the number of those that were used. A log also has the node's free GPUs.
fn joined(each: Vec<Run>) -> Option<Run> {
    let is_used = |run: &&Run| {
        run.gr_engine_active.get() >= Some(IDLE) || run.memory_used_mib.get() > Some(UNUSED_MIB)
    };
    let used = each.iter().filter(is_used).count();
    let peak = each
        .iter()
        .filter_map(|run| run.memory_used_mib.get())
        .reduce(f64::max);
    let load = |run: &Run| {
        [run.gr_engine_active, run.memory_used_mib].map(|reading| reading.get().map(f64::to_bits))
    };
    let busiest = each.into_iter().max_by_key(load)?;
    // A node may have two models, and the busiest GPU may then be the smaller.
    let total = busiest
        .memory_total_mib
        .get()
        .filter(|total| peak.is_none_or(|peak| peak <= *total));
    Some(Run {
        memory_used_mib: peak.into(),
        memory_total_mib: total.into(),
        gpu_count: (used > 1).then_some(used as u32),
        ..busiest
    })
}

/// A job's id comes from its first line, so that a later copy of a growing log merges with an earlier one.
fn run(job: &Section, workload: &str) -> Option<Run> {
    let first = job.values().flatten().min_by_key(|sample| sample.at)?;
    let end = job.values().flatten().map(|sample| sample.at).max()?;
    let seconds = (end - first.at) as f64 / 1000.0;
    let length = (seconds > 0.0).then_some(seconds);
    let each = job
        .iter()
        .map(|(gpu, samples)| readings(gpu.product.as_deref(), samples, seconds));
    Some(Run {
        workload: workload.into(),
        job_id: Some(
            format!(
                "log-{:016x}",
                xxh3_64_with_seed(workload.as_bytes(), first.line)
            )
            .into(),
        ),
        started_at: Some(first.at),
        duration_s: length.into(),
        observed_s: length.into(),
        outcome: Outcome::Unknown,
        counter_source: Some(CounterSource::Nvml.name().into()),
        ..joined(each.collect())?
    })
}

pub(crate) fn read(source: Source, context: SourceContext) -> Result<Vec<Run>> {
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
    for job in jobs::of(lines::sections(source.table(key)?)?) {
        let Some(mut run) = run(&job, &workload) else {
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
        let clues = Clues {
            model: context.gpu,
            memory_mib: run.memory_total_mib.get(),
            pci_id: None,
        };
        (run.gpu, run.profile) = context
            .catalog
            .resolve(&run.gpu, FULL, clues)
            .map_err(|cause| wrong(&cause.to_string()))?;
        runs.push(run);
    }
    Ok(runs)
}
