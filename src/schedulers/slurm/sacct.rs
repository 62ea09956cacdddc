//! The output of `sacct --parsable2`. A job's row has its outcome; its steps' rows have its use of the GPU.

use std::collections::hash_map::Entry;

use arcstr::ArcStr;
use chrono::{Local, NaiveDateTime};
use csv::StringRecord;
use foldhash::HashMap;
use itertools::Itertools;

use super::{
    CONVENTIONS, SLURM,
    jobstats::{self, Summary},
};
use crate::{
    error::{Error, Result},
    formats::{Context, cells::Fault, table::Source, units},
    hardware::{Clues, FULL, MIXED, SHARD, UNKNOWN},
    model::{Kind, Outcome, Run, display, policy::Mark, site::Devices, snapshot::MIB, workload::JobName},
    schedulers::{adapter::Adapter, site::models::meaning, slurm::Slurm},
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
        let text = self.1.get(self.0.iter().position(|column| column == name)?)?.trim();
        Some(text).filter(|text| !["", "None", "Unknown", "None assigned"].contains(text))
    }

    fn parsed<T>(&self, name: &'static str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, Fault> {
        self.get(name).map(|text| parse(text).map_err(|cause| (name, format!("{text:?} {cause}")))).transpose()
    }

    fn tres(&self, column: &str) -> impl Iterator<Item = (&str, &str)> {
        self.get(column).unwrap_or("").split(',').filter_map(|pair| pair.split_once('='))
    }

    fn tres_value(&self, column: &str, name: &str) -> Option<&str> {
        self.tres(column).find(|(key, _)| *key == name).map(|(_, value)| value)
    }
}

/// Unless told otherwise, sacct prints the local time and no zone.
fn time(text: &str) -> Result<i64, String> {
    let local = NaiveDateTime::parse_from_str(text, "%Y-%m-%dT%H:%M:%S")
        .ok()
        .and_then(|time| time.and_local_timezone(Local).earliest());
    local.map_or_else(|| units::timestamp(text), |time| Ok(time.timestamp_millis()))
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
        .map_or_else(|_| units::mebibytes(text).ok(), |bytes: f64| units::in_range(bytes / MIB).ok())
        .filter(|mib| *mib > 0.0)
}

/// A reading that is 0, with or without a unit, or else what `parse` makes of it.
fn reading(text: &str, parse: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    if number.parse() == Ok(0.0) { Some(0.0) } else { parse(text) }
}

/// Slurm adds up a task's usage over its GPUs, and a step's over its tasks. This is the step's usage of one GPU.
fn usage_per_gpu(row: &Row, name: &str, gpus: f64, parse: impl Fn(&str) -> Option<f64> + Copy) -> Option<f64> {
    let read = |column| reading(row.tres_value(column, name)?, parse);
    let (largest_task, total) = (read("tresusageinmax").or(read("tresusageinave")), read("tresusageintot"));
    let tasks = match (total, largest_task) {
        (Some(total), Some(task)) if task > 0.0 => (total / task).round().max(1.0),
        // With one task for each GPU nothing is divided, which errs on the high side.
        _ => row.get("ntasks").and_then(|count| units::positive(count).ok()).unwrap_or(gpus),
    };
    let by_task = largest_task.map(|task| task / (gpus / tasks).max(1.0));
    by_task.into_iter().chain(total.map(|total| total / gpus)).reduce(f64::max)
}

/// OUT_OF_MEMORY is about the host's memory, and says nothing of the GPU's.
fn outcome(state: &str) -> Outcome {
    match state.split(' ').next() {
        Some("COMPLETED") => Outcome::Ok,
        Some("TIMEOUT" | "DEADLINE") => Outcome::Timeout,
        Some("RUNNING" | "SUSPENDED" | "COMPLETING") => Outcome::Running,
        _ => Outcome::Failed,
    }
}

/// The job did nothing wrong.
fn is_disruption(state: &str) -> bool {
    ["NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "REQUEUE", "RESIZING", "REVOKED"].iter().any(|word| state.starts_with(word))
}

type Device = (ArcStr, ArcStr);

/// The model and profile of a GRES type, which a site may name as it likes.
fn device(kind: &str, context: Context) -> Result<Device, String> {
    let (model, profile) = meaning(kind, context);
    let only_model = || {
        let has_it = |name: &&str| {
            context.catalog.get(name).zip(profile.as_ref()).is_some_and(|(gpu, it)| gpu.resolve_profile(it).is_ok())
        };
        let declared = context
            .gpu_types
            .iter()
            .flat_map(|(_, meant)| context.catalog.could_mean(meant))
            .map(|gpu| gpu.name.as_str());
        let listed = context.site.iter().flat_map(|site| site.offers.iter()).filter_map(|offer| offer.gpu.as_deref());
        declared.chain(listed).filter(|name| profile.is_none() || has_it(name)).all_equal_value().ok()
    };
    let of_site = || if model.is_empty() { only_model() } else { only_listed(model, context) };
    let clues = Clues { model: context.gpu.or_else(of_site), ..Clues::default() };
    context.catalog.resolve(model, profile.as_deref().unwrap_or(FULL), clues).map_err(|cause| match model {
        "" => format!("{cause} (the job's GRES names no model), or the site's listing with --nodes"),
        _ => format!("{cause}, or say what this site's type means with --gpu-type {model}=MODEL"),
    })
}

/// The one model that a name such as `a100` can mean, if the listing settles every offer's model.
fn only_listed<'a>(name: &str, context: Context<'a>) -> Option<&'a str> {
    let listed: Vec<_> = context.site?.offers.iter().map(|offer| offer.gpu.as_deref()).collect::<Option<_>>()?;
    let is_meant = |model: &&str| context.catalog.could_mean(name).into_iter().any(|gpu| gpu.name == **model);
    listed.into_iter().filter(is_meant).all_equal_value().ok()
}

/// The first host of a list such as `gpu[03-05,08],big1`.
fn first_host(list: &str) -> String {
    let is_end = |c| c == ',' || c == '[';
    let (prefix, rest) = list.split_at(list.find(is_end).unwrap_or(list.len()));
    let Some((numbers, suffix)) = rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) else {
        return prefix.into();
    };
    let first = |text: &'_ str, ends: &[char]| text.split(ends).next().unwrap_or("").to_string();
    format!("{prefix}{}{}", first(numbers, &[',', '-']), first(suffix, &[',']))
}

/// Remembers what each type has meant, by the model that a job's mark or node gave.
#[derive(Default)]
struct KnownTypes(HashMap<(String, Option<String>), Device>);

impl KnownTypes {
    /// A job's node says what its type is there. A node that has since been cut anew still tells the model.
    /// For a node that is gone, the type means what it does on the others.
    fn device(&mut self, kind: &str, row: &Row, total_mib: Option<f64>, context: Context) -> Result<Device, String> {
        let node = context.site.zip(row.get("nodelist")).and_then(|(site, list)| site.node(&first_host(list)));
        let devices = node.map_or(&[][..], |node| &node.devices);
        // A type that accounting does not track is not printed, so a job with none may have had any.
        let is_it = |devices: &&Devices| kind.is_empty() || devices.ask.eq_ignore_ascii_case(kind);
        if let Ok(Devices { gpu: Some(gpu), profile: Some(profile), .. }) = devices.iter().filter(is_it).exactly_one()
            && (profile == FULL || !kind.is_empty())
        {
            return Ok((gpu.into(), profile.into()));
        }
        let of_node = devices.iter().filter_map(|devices| devices.gpu.as_deref()).all_equal_value().ok();
        let offers = context.site.iter().flat_map(|site| site.offers.iter());
        let of_type = || {
            let alike = offers.filter(|offer| !kind.is_empty() && offer.ask.eq_ignore_ascii_case(kind));
            alike.map(|offer| offer.gpu.as_deref()).all_equal_value().ok().flatten()
        };
        let by_memory = || {
            let has_it = |mib: u32| total_mib.is_some_and(|total| (total / f64::from(mib) - 1.0).abs() < 0.05);
            let models = context.catalog.could_mean(meaning(kind, context).0).into_iter();
            Some(models.filter(|gpu| gpu.memory_mib.is_some_and(has_it)).exactly_one().ok()?.name.as_str())
        };
        let gpu = mark(row)
            .map(|mark| mark.gpu())
            .or(of_node)
            .or(context.gpu)
            .or_else(of_type)
            .or_else(|| total_mib.and_then(|_| by_memory()));
        match self.0.entry((kind.into(), gpu.map(String::from))) {
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(new) => Ok(new.insert(device(kind, Context { gpu, ..context })?).clone()),
        }
    }
}

/// What a job was given of one kind of GRES.
struct Granted<'a> {
    count: u32,
    types: Vec<&'a str>,
}

impl<'a> Granted<'a> {
    /// `gres/gpu=1` and `gres/gpu:TYPE=1` are the same device.
    fn of(row: &'a Row, gres: &str) -> Self {
        let typed = row
            .tres("alloctres")
            .filter_map(|(key, count)| Some((key.strip_prefix(gres)?.strip_prefix(':')?, count.parse::<u32>().ok()?)));
        let (types, counts): (Vec<_>, Vec<_>) = typed.unzip();
        let untyped = row.tres_value("alloctres", gres).and_then(|count| count.parse().ok());
        Self { count: untyped.unwrap_or_else(|| counts.into_iter().fold(0, u32::saturating_add)), types }
    }
}

/// The GPUs of a job, or else its part of one, with the profile that stands for such a part.
fn granted<'a>(row: &'a Row) -> (Granted<'a>, Option<&'static str>) {
    let gpus = Granted::of(row, "gres/gpu");
    let parts = ["gres/shard", "gres/mps"].into_iter().map(|gres| Granted::of(row, gres)).find(|part| part.count > 0);
    match parts {
        Some(part) if gpus.count == 0 => (Granted { count: 1, ..part }, Some(SHARD)),
        _ => (gpus, None),
    }
}

fn name(row: &Row, id: &str, context: Context) -> JobName {
    let job = Slurm.job_named(id, row.get("user").unwrap_or(SLURM), row.get("jobname").unwrap_or(""));
    context.names.apply(CONVENTIONS.label(job, |column| row.get(column).map(String::from)))
}

/// What a policy wrote into AdminComment, which a job's owner cannot set.
fn mark<'a>(row: &'a Row) -> Option<Mark<'a>> {
    row.get("admincomment")?.split([' ', ';', ',']).find_map(|word| Mark::parse(word.strip_prefix("migtune=")?))
}

/// A job that a policy sent to a slice, and that was cancelled while it waited or has waited too long.
pub(super) fn never_started(row: &Row, id: &str, context: Context) -> Option<Run> {
    const LONGEST_WAIT_MS: i64 = 6 * 3_600_000;
    let (mark, submitted_at) = (mark(row)?, time(row.get("submit")?).ok()?);
    let waits_since = row.get("eligible").and_then(|text| time(text).ok()).unwrap_or(submitted_at);
    let may_yet_start =
        row.get("state") == Some("PENDING") && chrono::Utc::now().timestamp_millis() - waits_since < LONGEST_WAIT_MS;
    let cluster = context.cluster.or(row.get("cluster")).map(|name| bounded(name).into());
    (!may_yet_start)
        .then(|| Run { cluster, ..mark.never_started(name(row, id, context), submitted_at, context.catalog) })
}

/// None for a job that had no GPU, unless a policy sent it to a slice and it never started.
fn job(
    row: &Row,
    id: &str,
    summary: Option<&Summary>,
    devices: &mut KnownTypes,
    context: Context,
) -> Result<Option<Run>, Fault> {
    let (Granted { count, types }, part) = granted(row);
    let started_at = row.parsed("start", time)?;
    if count == 0 || (started_at.is_none() && row.0.iter().any(|column| column == "start")) {
        return Ok(never_started(row, id, context));
    }
    let (mark, kind) = (mark(row), types.first().copied().unwrap_or(""));
    let (gpu, profile) = devices
        .device(kind, row, summary.and_then(Summary::total_mib), context)
        .map_err(|cause| ("alloctres", cause))?;
    let text = |column| row.get(column).map(|text| bounded(text).into());
    let span = row.parsed("end", time)?.zip(started_at).map(|(end, start)| (end - start).max(0) as f64 / 1000.0);
    let duration_s = row.parsed("elapsedraw", seconds)?.or(row.parsed("elapsed", seconds)?).or(span);
    let limit = row.get("timelimit").and_then(|text| seconds(text).ok());
    let limit = limit.or_else(|| Some(units::positive(row.get("timelimitraw")?).ok()? * 60.0));
    let name = name(row, id, context);
    Ok(Some(Run {
        name_from: name.name_from().map(Into::into),
        workload: name.workload.into(),
        gpu,
        profile: if types.len() > 1 { MIXED.into() } else { part.map_or(profile, Into::into) },
        kind: name.role.kind,
        policy: mark.map(|mark| mark.how.into()),
        team: text("account"),
        partition: text("partition"),
        qos: text("qos"),
        gres_type: (types.len() == 1 && part.is_none()).then(|| bounded(kind).into()),
        disrupted: row.get("state").is_some_and(is_disruption).then_some(true),
        duration_s: duration_s.filter(|seconds| *seconds > 0.0).into(),
        outcome: row.get("state").map_or(Outcome::Unknown, outcome),
        time_limit_s: limit.filter(|seconds| *seconds > 0.0).into(),
        cluster: context.cluster.or(row.get("cluster")).map(|name| bounded(name).into()),
        scheduler: Some(SLURM.into()),
        job_id: Some(name.id.into()),
        owner: row.get("user").map(|_| name.owner.into()),
        submitted_at: row.parsed("submit", time)?,
        started_at,
        node: text("nodelist"),
        gpu_count: Some(count.min(1_000_000)).filter(|count| *count > 1),
        cpus: row.tres_value("alloctres", "cpu").and_then(|cpus| units::positive(cpus).ok()).into(),
        host_memory_mib: row.tres_value("alloctres", "mem").and_then(mebibytes).into(),
        ..Run::default()
    }))
}

/// Keeps the highest readings of any step. Slurm has none for MIG devices, whatever it prints.
fn add_step(run: &mut Run, row: &Row) {
    if row.get("jobidraw").or(row.get("jobid")).is_some_and(|id| id.ends_with(".interactive")) {
        run.kind = Some(Kind::Session);
    }
    if run.profile != FULL && run.profile != SHARD {
        return;
    }
    let of_step = Granted::of(row, "gres/gpu").count;
    let gpus = f64::from(if of_step > 0 { of_step } else { run.devices() });
    let memory = usage_per_gpu(row, "gres/gpumem", gpus, mebibytes).map(f64::round);
    let percent = usage_per_gpu(row, "gres/gpuutil", gpus, |text| units::positive(text).ok());
    let busy = percent.map(|percent| (percent / 100.0).min(1.0));
    // Slurm's utilisation is that of one moment or of one step, and jobstats' is the mean of the whole job.
    let busy = busy
        .filter(|_| run.gr_engine_active.get().is_none() || run.counter_source.as_deref() != Some(jobstats::SOURCE));
    for (field, value) in [(&mut run.memory_used_mib, memory), (&mut run.gr_engine_active, busy)] {
        if value > field.get() {
            *field = value.into();
            run.counter_source.get_or_insert_with(|| SOURCE.into());
        }
    }
}

/// Also true of sacct's output that lacks the header or the columns needed.
pub(super) fn wrote(source: &Source) -> bool {
    source.has_column("alloctres") || ["gres/gpu", "JobID"].iter().any(|sign| source.head().contains(sign))
}

pub(super) fn read(source: Source, context: Context) -> Result<Vec<Run>> {
    if !source.has_column("alloctres") {
        let name = source.name;
        return Err(Error::Input(format!(
            "{name} looks like sacct's output, but has no header with AllocTRES; run: {COMMAND}"
        )));
    }
    let mut table = source.table("alloctres")?;
    let Some(id_column) =
        ["jobidraw", "jobid"].into_iter().find(|name| table.columns.iter().any(|column| column == name))
    else {
        return Err(table.error("jobidraw", format!("is missing; run: {COMMAND}")));
    };
    table.allow_delimiter_in("jobname", "comment")?;
    let mut contradicted = 0;
    let (columns, mut record, mut damaged) = (table.columns.clone(), StringRecord::new(), 0);
    let (mut runs, mut latest, mut devices) = (Vec::new(), HashMap::default(), KnownTypes::default());
    while table.next(&mut record)? {
        let row = Row(&columns, &record);
        let id = row.get(id_column).ok_or_else(|| table.error(id_column, "is empty"))?;
        let job_id = id.split('.').next().unwrap_or(id);
        if job_id == id {
            let summary = row.get("admincomment").filter(|_| granted(&row).0.count > 0).and_then(Summary::within);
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
            return Err(
                table.error(id_column, format!("there are over {MOST_GPU_JOBS} GPU jobs; import them in parts"))
            );
        }
        if let Some(&Some(position)) = latest.get(job_id) {
            add_step(&mut runs[position], &row);
        }
    }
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
