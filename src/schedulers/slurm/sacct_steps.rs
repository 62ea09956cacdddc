//! What the row of a job's step adds to its run: the GPU's memory and utilisation. It sees one row at a time.

use super::{
    jobstats, sacct,
    sacct_row::{SacctRow, mebibytes},
};
use crate::{
    formats::units,
    hardware::{FULL, SHARD, UNKNOWN},
    model::{Kind, Run},
    schedulers::known::combine_known,
};

/// Parses a reading with `parse`, but also takes 0, with or without a unit.
fn reading(text: &str, parse: fn(&str) -> Option<f64>) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    if number.parse() == Ok(0.0) {
        Some(0.0)
    } else {
        parse(text)
    }
}

/// A step's usage of one GPU, by its largest task and by all its tasks together.
struct UsagePerGpu {
    largest_task: Option<f64>,
    all_tasks: Option<f64>,
}

impl UsagePerGpu {
    /// Slurm adds up a task's usage over its GPUs, and a step's over its tasks, so both are divided again here.
    fn of(row: &SacctRow, tres: &str, gpus: f64, parse: fn(&str) -> Option<f64>) -> Self {
        let read = |column| reading(row.tres_value(column, tres)?, parse);
        let largest_task = read("tresusageinmax").or(read("tresusageinave"));
        let total = read("tresusageintot");
        let tasks = match (total, largest_task) {
            (Some(total), Some(task)) if task > 0.0 => (total / task).round().max(1.0),
            // With one task for each GPU nothing is divided, which errs on the high side.
            _ => row
                .get("ntasks")
                .and_then(|count| units::positive(count).ok())
                .unwrap_or(gpus),
        };
        let gpus_per_task = (gpus / tasks).max(1.0);
        Self {
            largest_task: largest_task.map(|task| task / gpus_per_task),
            all_tasks: total.map(|total| total / gpus),
        }
    }

    fn highest(&self) -> Option<f64> {
        combine_known(self.largest_task, self.all_tasks, f64::max)
    }
}

/// Returns how busy a step kept one GPU, from 0 to 1.
fn utilization(row: &SacctRow, gpus: f64) -> Option<f64> {
    let mut percent = UsagePerGpu::of(row, "gres/gpuutil", gpus, |text| units::positive(text).ok());
    // Tasks that share a GPU peak at different moments, so the sum of their peaks may rightly exceed 100.
    if percent.largest_task.is_some() {
        percent.all_tasks = percent.all_tasks.map(|sum| sum.min(100.0));
    }
    Some(percent.highest()? / 100.0)
}

fn is_interactive(row: &SacctRow) -> bool {
    let id = row.get("jobidraw").or(row.get("jobid"));
    id.is_some_and(|id| id.ends_with(".interactive"))
}

/// Whether a step's reading replaces the run's. Any reading replaces none, and none replaces nothing.
fn is_new_peak(of_step: Option<f64>, of_run: Option<f64>) -> bool {
    match (of_step, of_run) {
        (Some(of_step), Some(of_run)) => of_step > of_run,
        (Some(_), None) => true,
        (None, _) => false,
    }
}

/// Keeps the highest readings of any step. Slurm has none for MIG devices, whatever it prints.
pub(super) fn add_step(run: &mut Run, row: &SacctRow) {
    if is_interactive(row) {
        run.kind = Some(Kind::Session);
    }
    if ![FULL, SHARD, UNKNOWN].contains(&run.profile.as_str()) {
        return;
    }
    let gpus = match row.granted("gres/gpu").count {
        0 => f64::from(run.devices()),
        of_step => f64::from(of_step),
    };
    let has_jobstats = run.counter_source.as_deref() == Some(jobstats::SOURCE);

    let memory = UsagePerGpu::of(row, "gres/gpumem", gpus, mebibytes)
        .highest()
        .map(f64::round);
    if is_new_peak(memory, run.memory_used_mib.get()) {
        run.memory_used_mib = memory.into();
        run.counter_source
            .get_or_insert_with(|| sacct::SOURCE.into());
    }

    let busy = utilization(row, gpus);
    let shows_work = busy.is_some_and(|busy| busy > 0.0);
    if run.profile == UNKNOWN && shows_work && !has_jobstats {
        // Only a whole GPU reports any utilisation.
        run.profile = FULL.into();
    }
    // Slurm's utilisation is that of one moment or of one step, and jobstats' is the mean of the whole job.
    let has_mean_of_job = has_jobstats && run.gr_engine_active.get().is_some();
    if !has_mean_of_job && is_new_peak(busy, run.gr_engine_active.get()) {
        run.gr_engine_active = busy.into();
        run.counter_source
            .get_or_insert_with(|| sacct::SOURCE.into());
    }
}
