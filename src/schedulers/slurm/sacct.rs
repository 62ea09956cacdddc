//! Turns the output of `sacct --parsable2` into runs. A job's row has its outcome, and its steps' rows have its use of
//! the GPU. It does not know the history, so it merges nothing.

use arcstr::ArcStr;
use csv::StringRecord;
use foldhash::HashMap;

use super::{
    CONVENTIONS, SLURM,
    devices::{DeviceClues, JobDeviceFinder, doubt_untyped_beside_slices},
    jobstats::{self, JobstatsSummary},
    marks,
    sacct_row::{SacctRow, mebibytes, seconds, time},
    sacct_steps::add_step,
    states,
};
use crate::{
    error::{Error, Result},
    formats::{
        SourceContext,
        cells::ColumnFault,
        table::{PeekableInput, has_column},
        units,
    },
    hardware::{Catalog, MIXED, SHARD, UNKNOWN},
    model::{
        Outcome, Run, display,
        policy::{OPTED_OUT, PolicyMark},
        workload::JobName,
    },
    schedulers::{slurm::Slurm, traits::JobNaming},
    text::bounded,
};

pub(super) const SOURCE: &str = "sacct";

/// The columns that migtune asks sacct for.
pub(crate) const COLUMNS: &str = "JobIDRaw,JobID,User,State,Submit,Eligible,Start,End,ElapsedRaw,Timelimit,NodeList,ReqTRES,AllocTRES,\
    TRESUsageInMax,TRESUsageInTot,Account,Partition,QOS,AdminComment,Comment,JobName";

/// The command that users are told to run.
pub(crate) fn command() -> String {
    format!(
        "SLURM_TIME_FORMAT=%s sacct --allusers --duplicates --starttime now-30days --parsable2 --format {COLUMNS} \
         | grep -aE 'JobIDRaw|gres/(gpu[:=]|shard|mps)|migtune='"
    )
}

/// Whether the `grep` of [`command`] would keep a row that has this text.
pub(crate) fn may_be_of_gpu_job(text: &str) -> bool {
    let signs = [
        "gres/gpu:",
        "gres/gpu=",
        "gres/shard",
        "gres/mps",
        marks::MARK,
    ];
    signs.iter().any(|sign| text.contains(sign))
}

/// Each job is held until the table ends, since a step of it may still come. This many take 900 MiB.
const MOST_GPU_JOBS: usize = 1_400_000;

/// The GPUs that a job was given.
struct GrantedGpus<'a> {
    count: u32,
    types: Vec<&'a str>,
    /// Whether the job had shards or an MPS share, and no GPU of its own. That counts as one device.
    is_shard: bool,
    /// Whether the job asked for a GPU of any type. `types` then has only the one that it happened to get.
    is_untyped_request: bool,
}

impl<'a> GrantedGpus<'a> {
    fn of(row: &'a SacctRow) -> Self {
        let gpus = row.granted("gres/gpu");
        if gpus.count == 0 {
            for gres in ["gres/shard", "gres/mps"] {
                let shards = row.granted(gres);
                if shards.count > 0 {
                    return Self {
                        count: 1,
                        types: shards.types,
                        is_shard: true,
                        is_untyped_request: false,
                    };
                }
            }
        }
        Self {
            count: gpus.count,
            types: gpus.types,
            is_shard: false,
            is_untyped_request: row.may_have_asked_for_any_gpu(),
        }
    }

    /// Returns the run's profile, given that of its first type.
    fn profile(&self, of_first_type: ArcStr) -> ArcStr {
        if self.types.len() > 1 {
            MIXED.into()
        } else if self.is_shard {
            SHARD.into()
        } else {
            of_first_type
        }
    }

    /// The type that the job asked for. None for shards, for an untyped request, and for a job that had several types.
    /// Without the column ReqTRES, a job is taken to have asked for the type that it had.
    fn gres_type(&self) -> Option<&'a str> {
        match self.types[..] {
            [only] if !self.is_shard && !self.is_untyped_request => Some(only),
            _ => None,
        }
    }
}

fn job_name(row: &SacctRow, id: &str, context: SourceContext) -> JobName {
    let owner = row.get("user").unwrap_or(SLURM);
    let job = Slurm.job_named(id, owner, row.get("jobname").unwrap_or(""));
    let job = CONVENTIONS.label(job, |column| row.get(column).map(String::from));
    context.names.apply(job)
}

/// The operator's name for the cluster outranks Slurm's.
fn cluster(row: &SacctRow, context: SourceContext) -> Option<ArcStr> {
    let name = context.cluster.or(row.get("cluster"))?;
    Some(bounded(name).into())
}

/// The id that squeue shows for a task of an array or a part of a heterogeneous job. None if that is the job's own `id`.
fn alias(row: &SacctRow, id: &str) -> Option<ArcStr> {
    let shown = row.get("jobid").filter(|shown| *shown != id)?;
    Some(bounded(shown).into())
}

/// Empty if the table lacks the column.
fn comment<'a>(row: &'a SacctRow, column: &str) -> &'a str {
    row.get(column).unwrap_or("")
}

/// What a policy wrote into AdminComment, which a job's owner cannot set.
fn mark<'a>(row: &'a SacctRow) -> Option<PolicyMark<'a>> {
    marks::mark(comment(row, "admincomment"))
}

/// What the policy did with a job, or that its owner opted out. None if neither is so. Where accounting keeps no
/// Comment, a renewal passes the opt-out on in AdminComment.
fn policy_column<'a>(mark: Option<PolicyMark<'a>>, row: &SacctRow) -> Option<&'a str> {
    if let Some(mark) = mark {
        return Some(mark.how);
    }
    let opts_out = |column| marks::opts_out(comment(row, column));
    (opts_out("comment") || opts_out("admincomment")).then_some(OPTED_OUT)
}

/// Whether a job is known to have waited for six hours, until it started or was cancelled, or until now if it is still
/// pending. Time in which it was held or waited for another job does not count, if the row tells that apart.
fn has_waited_long(row: &SacctRow) -> bool {
    const LONGEST_WAIT_MS: i64 = 6 * 3_600_000;
    let moment = |column| time(row.get(column)?).ok();
    let since = if has_column(row.columns, "eligible") {
        moment("eligible")
    } else {
        moment("submit")
    };
    let until = if row.get("state") == Some("PENDING") {
        Some(chrono::Utc::now().timestamp_millis())
    } else {
        moment("start").or(moment("end"))
    };
    match (since, until) {
        (Some(since), Some(until)) => until - since >= LONGEST_WAIT_MS,
        _ => false,
    }
}

/// Whether a job's end says nothing against its device: the cluster ended it, or somebody cancelled it. A cancel does
/// count against a slice to which the policy sent the job, if the job had waited long for it.
fn is_disrupted(row: &SacctRow) -> bool {
    let state = row.get("state").unwrap_or("");
    if states::is_cancel(state) {
        return !(mark(row).is_some() && has_waited_long(row));
    }
    states::is_disruption(state)
}

/// Returns the run of a job that a policy sent to a slice, and that cannot start there or ended without a start. None
/// for a job without a policy's mark or a time of submission, for one that may yet start, and for a disrupted one.
pub(super) fn never_started(row: &SacctRow, id: &str, context: SourceContext) -> Option<Run> {
    let mark = mark(row)?;
    let submitted_at = time(row.get("submit")?).ok()?;
    let is_given_up = comment(row, "admincomment").contains(marks::STAYS) || has_waited_long(row);
    let may_yet_start = row.get("state") == Some("PENDING") && !is_given_up;
    if may_yet_start || is_disrupted(row) {
        return None;
    }
    Some(Run {
        cluster: cluster(row, context),
        job_alias: alias(row, id),
        ..mark.never_started(job_name(row, id, context), submitted_at, context.catalog)
    })
}

/// Returns how long a job ran, without the time in which it was suspended. Elapsed leaves that out, and End less Start
/// does not. None if the row has neither.
fn seconds_at_work(row: &SacctRow, started_at: Option<i64>) -> Result<Option<f64>, ColumnFault> {
    let elapsed_raw = row.parsed("elapsedraw", seconds)?;
    let elapsed = row.parsed("elapsed", seconds)?;
    if let Some(elapsed) = elapsed_raw.or(elapsed) {
        return Ok(Some(elapsed));
    }
    let ended_at = row.parsed("end", time)?;
    let (Some(start), Some(end)) = (started_at, ended_at) else {
        return Ok(None);
    };
    let suspended = row.parsed("suspended", seconds)?.unwrap_or(0.0);
    Ok(Some((end - start) as f64 / 1000.0 - suspended))
}

/// None for a limit that is no duration, such as `UNLIMITED`.
fn time_limit_s(row: &SacctRow) -> Option<f64> {
    if let Some(Ok(limit)) = row.get("timelimit").map(seconds) {
        return Some(limit);
    }
    let minutes = units::positive(row.get("timelimitraw")?).ok()?;
    Some(minutes * 60.0)
}

/// Returns the run in a job's own row. None for a job that had no GPU or did not start, unless [`never_started`] has one.
fn run_of_job(
    row: &SacctRow,
    id: &str,
    summary: Option<&JobstatsSummary>,
    devices: &mut JobDeviceFinder,
    context: SourceContext,
) -> Result<Option<Run>, ColumnFault> {
    let granted = GrantedGpus::of(row);
    let started_at = row.parsed("start", time)?;
    // Without a Start column, a job that has GPUs is taken to have started.
    let has_not_started = started_at.is_none() && has_column(row.columns, "start");
    if granted.count == 0 || has_not_started {
        return Ok(never_started(row, id, context));
    }
    let mark = mark(row);
    let clues = DeviceClues {
        gres_type: granted.types.first().copied().unwrap_or(""),
        node_list: row.get("nodelist"),
        partition: row.get("partition"),
        mark,
        total_mib: summary.and_then(JobstatsSummary::total_mib),
    };
    let device = devices
        .device(&clues, context)
        .map_err(|cause| ColumnFault::new("alloctres", format!("job {}: {cause}", bounded(id))))?;
    // A job's owner may have changed the request again, and cannot take the mark off.
    let mark = mark.filter(|mark| device.profile == UNKNOWN || device.profile == mark.profile());
    let text = |column| row.get(column).map(|text| bounded(text).into());
    let duration_s = seconds_at_work(row, started_at)?;
    let state = row.get("state");
    let has_user = row.get("user").is_some();
    let name = job_name(row, id, context);
    Ok(Some(Run {
        name_from: name.name_from().map(Into::into),
        given_name: name.given_name().map(Into::into),
        workload: name.workload.into(),
        gpu: device.model,
        profile: granted.profile(device.profile),
        kind: name.role.kind,
        policy: policy_column(mark, row).map(Into::into),
        team: text("account"),
        partition: text("partition"),
        qos: text("qos"),
        gres_type: granted.gres_type().map(|name| bounded(name).into()),
        disrupted: is_disrupted(row).then_some(true),
        target_s: marks::target_s(comment(row, "admincomment"), comment(row, "comment")).into(),
        duration_s: duration_s.filter(|seconds| *seconds > 0.0).into(),
        outcome: state.map_or(Outcome::Unknown, states::outcome),
        time_limit_s: time_limit_s(row).filter(|seconds| *seconds > 0.0).into(),
        cluster: cluster(row, context),
        scheduler: Some(SLURM.into()),
        job_id: Some(name.id.into()),
        job_alias: alias(row, id),
        owner: has_user.then(|| name.owner.into()),
        submitted_at: row.parsed("submit", time)?,
        started_at,
        node: text("nodelist"),
        gpu_count: (granted.count > 1).then_some(granted.count),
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

/// The runs of the rows that have been read so far.
#[derive(Default)]
struct SacctJobs {
    runs: Vec<Run>,
    /// For each job id, the position in `runs` of its latest attempt. None if that attempt gave no run.
    latest_attempts: HashMap<String, Option<usize>>,
    devices: JobDeviceFinder,
    /// How many jobs had a device of another size than their type means, according to jobstats.
    contradicted_jobs: usize,
    damaged_summaries: usize,
}

impl SacctJobs {
    fn add_job(
        &mut self,
        row: &SacctRow,
        id: &str,
        context: SourceContext,
    ) -> Result<(), ColumnFault> {
        let summary = self.summary_of(row);
        let Some(mut run) = run_of_job(row, id, summary.as_ref(), &mut self.devices, context)?
        else {
            self.latest_attempts.insert(id.into(), None);
            return Ok(());
        };
        if let Some(summary) = summary {
            if summary.contradicts(&run, context.catalog) {
                run.profile = UNKNOWN.into();
                self.contradicted_jobs += 1;
            }
            summary.fill(&mut run);
        }
        self.latest_attempts
            .insert(id.into(), Some(self.runs.len()));
        self.runs.push(run);
        Ok(())
    }

    /// Returns jobstats' summary of a job that had a GPU. None if there is none, or if it is damaged, which is counted.
    fn summary_of(&mut self, row: &SacctRow) -> Option<JobstatsSummary> {
        let comment = row.get("admincomment")?;
        if GrantedGpus::of(row).count == 0 {
            return None;
        }
        let summary = JobstatsSummary::decode(jobstats::encoded_summary(comment)?);
        if summary.is_none() {
            self.damaged_summaries += 1;
        }
        summary
    }

    /// Adds a row's readings to the latest attempt of its job, if that had a GPU.
    fn add_readings(&mut self, row: &SacctRow, job_id: &str, catalog: &Catalog) {
        if let Some(&Some(position)) = self.latest_attempts.get(job_id) {
            add_step(&mut self.runs[position], row, catalog);
        }
    }

    fn warn_of_what_is_left_out(&self) {
        if self.contradicted_jobs > 0 {
            tracing::warn!(
                "for {}, jobstats saw a device with other memory than the GRES type means, so the size is unknown; \
                 check --gpu-type, and that AccountingStorageTRES lists each MIG type",
                display::show_count(self.contradicted_jobs, "job")
            );
        }
        if self.damaged_summaries > 0 {
            tracing::warn!(
                "jobstats' summary is damaged or cut short for {}, and is left out",
                display::show_count(self.damaged_summaries, "job")
            );
        }
        if self.runs.is_empty() && !self.latest_attempts.is_empty() {
            tracing::warn!(
                "none of sacct's {} had a GPU in AllocTRES; is gres/gpu in AccountingStorageTRES?",
                display::show_count(self.latest_attempts.len(), "job")
            );
        }
    }
}

/// Whether a header is sacct's, even one that lacks a needed column: [`read`] then says which command to run.
pub(super) fn is_header(columns: &[String]) -> bool {
    let has = |name| has_column(columns, name);
    has("alloctres") || has("jobidraw") || (has("jobid") && has("jobname"))
}

fn lacks_header() -> String {
    format!(
        "looks like sacct's output, but has no header with AllocTRES; run: {}",
        command()
    )
}

pub(super) fn explain_headless_table(text: &str) -> Option<String> {
    let looks_like_sacct = text.contains("gres/gpu") || text.contains("JobID");
    looks_like_sacct.then(lacks_header)
}

pub(super) fn read(source: PeekableInput, context: SourceContext) -> Result<Vec<Run>> {
    let has_alloctres =
        source.by_header(|columns| is_header(columns).then(|| has_column(columns, "alloctres")));
    if has_alloctres != Some(true) {
        return Err(Error::Input(format!("{} {}", source.name, lacks_header())));
    }
    let mut table = source.table("alloctres")?;
    let Some(id_column) = ["jobidraw", "jobid"]
        .into_iter()
        .find(|name| has_column(&table.columns, name))
    else {
        return Err(table.error("jobidraw", format!("is missing; run: {}", command())));
    };
    table.allow_delimiter_in("jobname", "comment")?;

    let columns = table.columns.clone();
    let mut cells = StringRecord::new();
    let mut jobs = SacctJobs::default();
    while table.next(&mut cells)? {
        let row = SacctRow {
            columns: &columns,
            cells: &cells,
        };
        let id = row
            .get(id_column)
            .ok_or_else(|| table.error(id_column, "is empty"))?;
        // A step's id is `JOB.STEP`.
        let job_id = id.split('.').next().unwrap_or(id);
        if job_id == id {
            jobs.add_job(&row, id, context)
                .map_err(|fault| table.error(fault.column, fault.cause))?;
        }
        if jobs.runs.len() > MOST_GPU_JOBS {
            return Err(table.error(
                id_column,
                format!("there are over {MOST_GPU_JOBS} GPU jobs; import them in parts"),
            ));
        }
        jobs.add_readings(&row, job_id, context.catalog);
    }
    doubt_untyped_beside_slices(&mut jobs.runs, context);
    jobs.warn_of_what_is_left_out();
    Ok(jobs.runs)
}
