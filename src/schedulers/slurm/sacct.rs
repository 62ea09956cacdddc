//! The output of `sacct --parsable2`. A job's row has its outcome; its steps' rows have its use of the GPU.

use csv::StringRecord;
use foldhash::HashMap;

use super::{
    CONVENTIONS, SLURM,
    devices::{DeviceClues, KnownTypes, doubt_untyped_beside_slices},
    jobstats::{self, Summary},
    states,
};
use crate::{
    error::{Error, Result},
    formats::{
        SourceContext,
        cells::Fault,
        table::{Source, has_column},
        units,
    },
    hardware::{FULL, MIXED, SHARD, UNKNOWN},
    model::{Kind, Outcome, Run, display, policy::Mark, snapshot::MIB, workload::JobName},
    schedulers::{slurm::Slurm, traits::JobNaming},
    text::bounded,
};

pub(super) const SOURCE: &str = "sacct";
pub(crate) const COMMAND: &str = "SLURM_TIME_FORMAT=%s sacct --allusers --duplicates --starttime now-30days --parsable2 --format \
    JobIDRaw,User,State,Submit,Start,ElapsedRaw,Timelimit,NodeList,AllocTRES,TRESUsageInMax,TRESUsageInTot,Account,Partition,QOS,\
    AdminComment,Comment,JobName | grep -aE 'JobIDRaw|gres/(gpu[:=]|shard|mps)|migtune='";

/// Each is held whole until the end, since a step of it may still come. These take 900 MiB.
const MOST_GPU_JOBS: usize = 1_400_000;

/// A row, read by the names of its columns.
pub(super) struct Row<'a>(pub &'a [String], pub &'a StringRecord);

impl Row<'_> {
    pub fn get(&self, name: &str) -> Option<&str> {
        let text = self
            .1
            .get(self.0.iter().position(|column| column == name)?)?
            .trim();
        Some(text).filter(|text| !["", "None", "Unknown", "None assigned"].contains(text))
    }

    fn parsed<T>(
        &self,
        name: &'static str,
        parse: fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, Fault> {
        self.get(name)
            .map(|text| parse(text).map_err(|cause| (name, format!("{text:?} {cause}"))))
            .transpose()
    }

    fn tres(&self, column: &str) -> impl Iterator<Item = (&str, &str)> {
        self.get(column)
            .unwrap_or("")
            .split(',')
            .filter_map(|pair| pair.split_once('='))
    }

    fn tres_value(&self, column: &str, name: &str) -> Option<&str> {
        self.tres(column)
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value)
    }
}

/// Unless told otherwise, sacct prints the local time and no zone.
fn time(text: &str) -> Result<i64, String> {
    units::local_time(text, "%Y-%m-%dT%H:%M:%S")
}

/// In Slurm, two parts are minutes and seconds.
pub(super) fn seconds(text: &str) -> Result<f64, String> {
    units::seconds(&if text.matches(':').count() == 1 && !text.contains('-') {
        format!("0:{text}")
    } else {
        text.into()
    })
}

/// Without a unit, as under --noconvert, it is bytes.
fn mebibytes(text: &str) -> Option<f64> {
    text.parse()
        .map_or_else(
            |_| units::mebibytes(text).ok(),
            |bytes: f64| units::in_range(bytes / MIB).ok(),
        )
        .filter(|mib| *mib > 0.0)
}

/// A reading that is 0, with or without a unit, or else what `parse` makes of it.
fn reading(text: &str, parse: impl Fn(&str) -> Option<f64>) -> Option<f64> {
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
    /// Slurm adds up a task's usage over its GPUs, and a step's over its tasks.
    fn of(row: &Row, name: &str, gpus: f64, parse: impl Fn(&str) -> Option<f64> + Copy) -> Self {
        let read = |column| reading(row.tres_value(column, name)?, parse);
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
        Self {
            largest_task: largest_task.map(|task| task / (gpus / tasks).max(1.0)),
            all_tasks: total.map(|total| total / gpus),
        }
    }

    fn highest(&self) -> Option<f64> {
        self.largest_task
            .into_iter()
            .chain(self.all_tasks)
            .reduce(f64::max)
    }
}

/// As a part of 1. Tasks that share a GPU peak at different moments, so the sum of their peaks may rightly exceed 100.
fn utilization(row: &Row, gpus: f64) -> Option<f64> {
    let mut percent = UsagePerGpu::of(row, "gres/gpuutil", gpus, |text| units::positive(text).ok());
    if percent.largest_task.is_some() {
        percent.all_tasks = percent.all_tasks.map(|sum| sum.min(100.0));
    }
    Some(percent.highest()? / 100.0)
}

/// What a job was given of one kind of GRES.
struct Granted<'a> {
    count: u32,
    types: Vec<&'a str>,
}

impl<'a> Granted<'a> {
    /// `gres/gpu=1` and `gres/gpu:TYPE=1` are the same device.
    fn of(row: &'a Row, gres: &str) -> Self {
        let typed = row.tres("alloctres").filter_map(|(key, count)| {
            Some((
                key.strip_prefix(gres)?.strip_prefix(':')?,
                count.parse::<u32>().ok()?,
            ))
        });
        let (types, counts): (Vec<_>, Vec<_>) = typed.unzip();
        let untyped = row
            .tres_value("alloctres", gres)
            .and_then(|count| count.parse().ok());
        Self {
            count: untyped.unwrap_or_else(|| counts.into_iter().fold(0, u32::saturating_add)),
            types,
        }
    }
}

/// The GPUs of a job, or else its part of one, with the profile that stands for such a part.
fn granted<'a>(row: &'a Row) -> (Granted<'a>, Option<&'static str>) {
    let gpus = Granted::of(row, "gres/gpu");
    let parts = ["gres/shard", "gres/mps"]
        .into_iter()
        .map(|gres| Granted::of(row, gres))
        .find(|part| part.count > 0);
    match parts {
        Some(part) if gpus.count == 0 => (Granted { count: 1, ..part }, Some(SHARD)),
        _ => (gpus, None),
    }
}

fn name(row: &Row, id: &str, context: SourceContext) -> JobName {
    let job = Slurm.job_named(
        id,
        row.get("user").unwrap_or(SLURM),
        row.get("jobname").unwrap_or(""),
    );
    context
        .names
        .apply(CONVENTIONS.label(job, |column| row.get(column).map(String::from)))
}

/// What a policy wrote into AdminComment, which a job's owner cannot set.
fn mark<'a>(row: &'a Row) -> Option<Mark<'a>> {
    row.get("admincomment")?
        .split([' ', ';', ','])
        .find_map(|word| Mark::parse(word.strip_prefix("migtune=")?))
}

/// A job that a policy sent to a slice, and that was cancelled while it waited or has waited too long.
pub(super) fn never_started(row: &Row, id: &str, context: SourceContext) -> Option<Run> {
    const LONGEST_WAIT_MS: i64 = 6 * 3_600_000;
    let (mark, submitted_at) = (mark(row)?, time(row.get("submit")?).ok()?);
    let waits_since = row
        .get("eligible")
        .and_then(|text| time(text).ok())
        .unwrap_or(submitted_at);
    let may_yet_start = row.get("state") == Some("PENDING")
        && chrono::Utc::now().timestamp_millis() - waits_since < LONGEST_WAIT_MS;
    let cluster = context
        .cluster
        .or(row.get("cluster"))
        .map(|name| bounded(name).into());
    (!may_yet_start).then(|| Run {
        cluster,
        ..mark.never_started(name(row, id, context), submitted_at, context.catalog)
    })
}

/// Elapsed leaves out the time in which a job was suspended, and End less Start does not.
fn seconds_at_work(row: &Row, started_at: Option<i64>) -> Result<Option<f64>, Fault> {
    if let Some(elapsed) = row
        .parsed("elapsedraw", seconds)?
        .or(row.parsed("elapsed", seconds)?)
    {
        return Ok(Some(elapsed));
    }
    let Some((start, end)) = started_at.zip(row.parsed("end", time)?) else {
        return Ok(None);
    };
    let suspended = row.parsed("suspended", seconds)?.unwrap_or(0.0);
    Ok(Some((end - start) as f64 / 1000.0 - suspended))
}

/// None for a job that had no GPU, unless a policy sent it to a slice and it never started.
fn job(
    row: &Row,
    id: &str,
    summary: Option<&Summary>,
    devices: &mut KnownTypes,
    context: SourceContext,
) -> Result<Option<Run>, Fault> {
    let (Granted { count, types }, part) = granted(row);
    let started_at = row.parsed("start", time)?;
    if count == 0 || (started_at.is_none() && row.0.iter().any(|column| column == "start")) {
        return Ok(never_started(row, id, context));
    }
    let (mark, kind) = (mark(row), types.first().copied().unwrap_or(""));
    let clues = DeviceClues {
        kind,
        node_list: row.get("nodelist"),
        partition: row.get("partition"),
        mark,
        total_mib: summary.and_then(Summary::total_mib),
    };
    let (gpu, profile) = devices
        .device(&clues, context)
        .map_err(|cause| ("alloctres", cause))?;
    let text = |column| row.get(column).map(|text| bounded(text).into());
    let duration_s = seconds_at_work(row, started_at)?;
    let limit = row.get("timelimit").and_then(|text| seconds(text).ok());
    let limit = limit.or_else(|| Some(units::positive(row.get("timelimitraw")?).ok()? * 60.0));
    let name = name(row, id, context);
    Ok(Some(Run {
        name_from: name.name_from().map(Into::into),
        workload: name.workload.into(),
        gpu,
        profile: if types.len() > 1 {
            MIXED.into()
        } else {
            part.map_or(profile, Into::into)
        },
        kind: name.role.kind,
        policy: mark.map(|mark| mark.how.into()),
        team: text("account"),
        partition: text("partition"),
        qos: text("qos"),
        gres_type: (types.len() == 1 && part.is_none()).then(|| bounded(kind).into()),
        disrupted: row
            .get("state")
            .is_some_and(states::is_disruption)
            .then_some(true),
        duration_s: duration_s.filter(|seconds| *seconds > 0.0).into(),
        outcome: row.get("state").map_or(Outcome::Unknown, states::outcome),
        time_limit_s: limit.filter(|seconds| *seconds > 0.0).into(),
        cluster: context
            .cluster
            .or(row.get("cluster"))
            .map(|name| bounded(name).into()),
        scheduler: Some(SLURM.into()),
        job_id: Some(name.id.into()),
        owner: row.get("user").map(|_| name.owner.into()),
        submitted_at: row.parsed("submit", time)?,
        started_at,
        node: text("nodelist"),
        gpu_count: Some(count).filter(|count| *count > 1),
        cpus: row
            .tres_value("alloctres", "cpu")
            .and_then(|cpus| units::positive(cpus).ok())
            .into(),
        host_memory_mib: row
            .tres_value("alloctres", "mem")
            .and_then(mebibytes)
            .into(),
        ..Run::default()
    }))
}

/// Keeps the highest readings of any step. Slurm has none for MIG devices, whatever it prints.
fn add_step(run: &mut Run, row: &Row) {
    if row
        .get("jobidraw")
        .or(row.get("jobid"))
        .is_some_and(|id| id.ends_with(".interactive"))
    {
        run.kind = Some(Kind::Session);
    }
    if ![FULL, SHARD, UNKNOWN].contains(&run.profile.as_str()) {
        return;
    }
    let of_step = Granted::of(row, "gres/gpu").count;
    let gpus = f64::from(if of_step > 0 { of_step } else { run.devices() });
    let memory = UsagePerGpu::of(row, "gres/gpumem", gpus, mebibytes)
        .highest()
        .map(f64::round);
    let busy = utilization(row, gpus);
    if run.profile == UNKNOWN
        && busy > Some(0.0)
        && run.counter_source.as_deref() != Some(jobstats::SOURCE)
    {
        // Only a whole GPU reports any.
        run.profile = FULL.into();
    }
    // Slurm's utilisation is that of one moment or of one step, and jobstats' is the mean of the whole job.
    let busy = busy.filter(|_| {
        run.gr_engine_active.get().is_none()
            || run.counter_source.as_deref() != Some(jobstats::SOURCE)
    });
    for (field, value) in [
        (&mut run.memory_used_mib, memory),
        (&mut run.gr_engine_active, busy),
    ] {
        if value > field.get() {
            *field = value.into();
            run.counter_source.get_or_insert_with(|| SOURCE.into());
        }
    }
}

/// Also true of a header that lacks the columns needed.
pub(super) fn is_header(columns: &[String]) -> bool {
    let has = |name| has_column(columns, name);
    has("alloctres") || has("jobidraw") || (has("jobid") && has("jobname"))
}

fn lacks_header() -> String {
    format!("looks like sacct's output, but has no header with AllocTRES; run: {COMMAND}")
}

pub(super) fn explain_headless_table(text: &str) -> Option<String> {
    ["gres/gpu", "JobID"]
        .iter()
        .any(|sign| text.contains(sign))
        .then(lacks_header)
}

pub(super) fn read(source: Source, context: SourceContext) -> Result<Vec<Run>> {
    if source.by_header(|columns| is_header(columns).then(|| has_column(columns, "alloctres")))
        != Some(true)
    {
        return Err(Error::Input(format!("{} {}", source.name, lacks_header())));
    }
    let mut table = source.table("alloctres")?;
    let Some(id_column) = ["jobidraw", "jobid"]
        .into_iter()
        .find(|name| has_column(&table.columns, name))
    else {
        return Err(table.error("jobidraw", format!("is missing; run: {COMMAND}")));
    };
    table.allow_delimiter_in("jobname", "comment")?;
    let mut contradicted = 0;
    let (columns, mut record, mut damaged) = (table.columns.clone(), StringRecord::new(), 0);
    let (mut runs, mut latest, mut devices) =
        (Vec::new(), HashMap::default(), KnownTypes::default());
    while table.next(&mut record)? {
        let row = Row(&columns, &record);
        let id = row
            .get(id_column)
            .ok_or_else(|| table.error(id_column, "is empty"))?;
        let job_id = id.split('.').next().unwrap_or(id);
        if job_id == id {
            let summary = row
                .get("admincomment")
                .filter(|_| granted(&row).0.count > 0)
                .and_then(Summary::within);
            damaged += usize::from(matches!(summary, Some(Err(()))));
            let summary = summary.and_then(Result::ok);
            let mut found = job(&row, id, summary.as_ref(), &mut devices, context)
                .map_err(|(column, cause)| table.error(column, cause))?;
            if let Some((summary, run)) = summary.zip(found.as_mut()) {
                if summary.contradicts(run, context.catalog) {
                    (run.profile, contradicted) = (UNKNOWN.into(), contradicted + 1);
                }
                summary.fill(run);
            }
            latest.insert(id.to_string(), found.as_ref().map(|_| runs.len()));
            runs.extend(found);
        }
        if runs.len() > MOST_GPU_JOBS {
            return Err(table.error(
                id_column,
                format!("there are over {MOST_GPU_JOBS} GPU jobs; import them in parts"),
            ));
        }
        if let Some(&Some(position)) = latest.get(job_id) {
            add_step(&mut runs[position], &row);
        }
    }
    doubt_untyped_beside_slices(&mut runs, context);
    if contradicted > 0 {
        tracing::warn!(
            "for {}, jobstats saw a device with other memory than the GRES type means, so the size is unknown; \
             check --gpu-type, and that AccountingStorageTRES lists each MIG type",
            display::show_count(contradicted, "job")
        );
    }
    if damaged > 0 {
        tracing::warn!(
            "jobstats' summary is damaged or cut short for {}, and is left out",
            display::show_count(damaged, "job")
        );
    }
    if runs.is_empty() && !latest.is_empty() {
        tracing::warn!(
            "none of sacct's {} had a GPU in AllocTRES; is gres/gpu in AccountingStorageTRES?",
            display::show_count(latest.len(), "job")
        );
    }
    Ok(runs)
}
