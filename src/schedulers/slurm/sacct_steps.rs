//! What the row of a job's step adds to its run: the GPU's memory and utilisation. It sees one row at a time.

use super::{
    jobstats, sacct,
    sacct_row::{SacctRow, mebibytes},
};
use crate::{
    formats::units,
    hardware::{Catalog, FULL, SHARD, UNKNOWN},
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

/// What a step used of one TRES. Slurm adds up a task's usage over its GPUs, and a step's over its tasks.
struct StepUsage {
    largest_task: Option<f64>,
    all_tasks: Option<f64>,
}

impl StepUsage {
    fn of(row: &SacctRow, tres: &str, parse: fn(&str) -> Option<f64>) -> Self {
        let read = |column| reading(row.tres_value(column, tres)?, parse);
        Self {
            largest_task: read("tresusageinmax").or(read("tresusageinave")),
            all_tasks: read("tresusageintot"),
        }
    }

    /// None if neither the usage nor the row says how many tasks there were.
    fn tasks(&self, row: &SacctRow) -> Option<f64> {
        match (self.all_tasks, self.largest_task) {
            (Some(total), Some(task)) if task > 0.0 => Some((total / task).round().max(1.0)),
            _ => units::positive(row.get("ntasks")?).ok(),
        }
    }
}

/// Returns how busy a step kept its GPUs on average, from 0 to 1.
fn utilization(row: &SacctRow, gpus: f64) -> Option<f64> {
    let percent = StepUsage::of(row, "gres/gpuutil", |text| units::positive(text).ok());
    // With one task for each GPU nothing is divided, which errs on the high side.
    let gpus_per_task = (gpus / percent.tasks(row).unwrap_or(gpus)).max(1.0);
    let by_largest_task = percent.largest_task.map(|task| task / gpus_per_task);
    let mut by_all_tasks = percent.all_tasks.map(|total| total / gpus);
    // Tasks that share a GPU peak at different moments, so the sum of their peaks may rightly exceed 100.
    if by_largest_task.is_some() {
        by_all_tasks = by_all_tasks.map(|sum| sum.min(100.0));
    }
    Some(combine_known(by_largest_task, by_all_tasks, f64::max)? / 100.0)
}

/// What jobstats saw on all of a run's GPUs but the fullest. It is 0 without readings of each.
fn mib_on_other_gpus(run: &Run) -> f64 {
    let readings = run.each_device().unwrap_or_default();
    let peaks = || readings.each.iter().filter_map(|device| device.peak_mib);
    peaks().sum::<f64>() - peaks().fold(0.0, f64::max)
}

/// Returns a step's memory peak on one GPU. Slurm's sum does not say which GPUs had it. So what is not known to have
/// been on the others is spread over the fewest GPUs that could hold it.
fn peak_mib(row: &SacctRow, gpus: u32, run: &Run, catalog: &Catalog) -> Option<f64> {
    let usage = StepUsage::of(row, "gres/gpumem", mebibytes);
    let sum = combine_known(usage.largest_task, usage.all_tasks, f64::max)?;
    let unplaced = (sum - mib_on_other_gpus(run)).max(0.0);
    let fewest_gpus = (unplaced / catalog.memory_mib_of(&run.gpu)).ceil();
    Some((unplaced / fewest_gpus.clamp(1.0, f64::from(gpus))).round())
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
pub(super) fn add_step(run: &mut Run, row: &SacctRow, catalog: &Catalog) {
    if is_interactive(row) {
        run.kind = Some(Kind::Session);
    }
    if ![FULL, SHARD, UNKNOWN].contains(&run.profile.as_str()) {
        return;
    }
    let gpus = match row.granted("gres/gpu").count {
        0 => run.devices(),
        of_step => of_step,
    };
    let has_jobstats = run.counter_source.as_deref() == Some(jobstats::SOURCE);

    let memory = peak_mib(row, gpus, run, catalog);
    if is_new_peak(memory, run.memory_used_mib.get()) {
        run.memory_used_mib = memory.into();
        run.counter_source
            .get_or_insert_with(|| sacct::SOURCE.into());
    }

    let busy = utilization(row, f64::from(gpus));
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
