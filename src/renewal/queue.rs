//! Reads the controller's jobs from squeue. It does not know which of them may be moved.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{
    controller::{Controller, FieldSeparator, run},
    module::JobDescription,
    request::{GpuRequest, TRES_FIELDS},
};
use crate::{
    error::{Error, Result},
    schedulers::slurm::{
        marks::STAYS,
        sacct_row::{mebibytes, seconds},
    },
};

const FIELDS: [&str; 41] = [
    "JobID",
    "ArrayJobID",
    "ArrayTaskID",
    "State",
    "Reason",
    "PriorityLong",
    "UserName",
    "Name",
    "Comment",
    "admin_comment",
    "Account",
    "Partition",
    "QOS",
    "Feature",
    "SubmitTime",
    "EligibleTime",
    "StartTime",
    "EndTime",
    "TimeLimit",
    "MinTime",
    "NodeList",
    "NumNodes",
    "NumTasks",
    "NumCPUs",
    "MinCPUs",
    "MinTmpDisk",
    "Sockets",
    "Cores",
    "Threads",
    "NTPerSocket",
    "Deadline",
    "ReqNodes",
    "Reservation",
    "HetJobOffset",
    "BatchFlag",
    "OverSubscribe",
    "tres-alloc",
    "tres-per-node",
    "tres-per-job",
    "tres-per-task",
    "tres-per-socket",
];
/// From this release on, the field `Exclusive` says what `OverSubscribe=NO` used to.
const HAS_EXCLUSIVE: (u32, u32) = (26, 5);

/// One of squeue's rows: a job, a task of an array, or all of an array's tasks that Slurm has not yet told apart.
#[derive(Clone, Default)]
pub(super) struct QueuedJob {
    pub raw_id: String,
    /// The array's id, or else the job's own.
    pub array_id: u32,
    /// Such as `5` or `5-19:2,30%4`. None for a job that is no array.
    pub tasks: Option<String>,
    pub state: String,
    pub reason: String,
    pub priority: u64,
    pub user: String,
    pub name: String,
    pub comment: String,
    pub admin_comment: String,
    pub request: GpuRequest,
    /// In epoch seconds.
    pub submitted_at: Option<i64>,
    pub eligible_at: Option<i64>,
    /// None while the job is pending.
    pub started_at: Option<i64>,
    /// For a job that has not ended, it is a guess or None.
    pub ended_at: Option<i64>,
    pub node_list: String,
    pub has_script: bool,
    /// The fields of job_submit.lua that no move changes.
    pub description: JobDescription,
}

/// One row's text, by squeue's names for the fields.
struct SqueueRow<'a>(BTreeMap<&'static str, &'a str>);

impl SqueueRow<'_> {
    /// None for a field that is not set.
    fn get(&self, field: &str) -> Option<&str> {
        let text = *self.0.get(field)?;
        (!["", "(null)", "N/A"].contains(&text)).then_some(text)
    }

    fn owned(&self, field: &str) -> Option<String> {
        self.get(field).map(String::from)
    }

    fn text(&self, field: &str) -> String {
        self.owned(field).unwrap_or_default()
    }

    fn number<T: std::str::FromStr>(&self, field: &str) -> Option<T> {
        self.get(field)?.parse().ok()
    }

    /// None for no limit.
    fn minutes(&self, field: &str) -> Option<f64> {
        let minutes = seconds(self.get(field)?).ok()? / 60.0;
        (minutes > 0.0).then_some(minutes)
    }

    fn memory_mib(&self) -> Option<f64> {
        let mut items = self.get("tres-alloc")?.split(',');
        mebibytes(items.find_map(|item| item.strip_prefix("mem="))?)
    }

    fn wants_whole_node(&self) -> bool {
        match self.get("Exclusive") {
            Some(exclusive) => exclusive == "NODE",
            None => self.get("OverSubscribe") == Some("NO"),
        }
    }

    fn request(&self) -> GpuRequest {
        let tres = TRES_FIELDS
            .into_iter()
            .filter_map(|(field, _)| Some((field, self.owned(&field.replace('_', "-"))?)));
        GpuRequest {
            tres: tres.collect(),
            partitions: self.text("Partition"),
            qos: self.text("QOS"),
            features: self.text("Feature"),
            time_limit: self.text("TimeLimit"),
        }
    }

    fn description(&self) -> JobDescription {
        JobDescription {
            name: self.text("Name"),
            user_name: self.text("UserName"),
            comment: self.text("Comment"),
            account: self.owned("Account"),
            time_limit: self.minutes("TimeLimit"),
            time_min: self.minutes("MinTime"),
            min_nodes: self.number("NumNodes"),
            num_tasks: self.number("NumTasks"),
            sockets_per_node: self.number("Sockets"),
            cores_per_socket: self.number("Cores"),
            threads_per_core: self.number("Threads"),
            ntasks_per_socket: self.number("NTPerSocket"),
            pn_min_cpus: self.number("MinCPUs"),
            pn_min_tmp_disk: self.get("MinTmpDisk").and_then(mebibytes),
            deadline: self.number("Deadline"),
            min_cpus: self.number("NumCPUs"),
            min_mem_per_node: self.memory_mib(),
            req_nodes: self.owned("ReqNodes"),
            reservation: self.owned("Reservation"),
            shared: self.wants_whole_node().then_some(0),
            het_job_offset: self.number("HetJobOffset"),
            ..JobDescription::default()
        }
    }

    fn job(&self) -> Option<QueuedJob> {
        let state = self.text("State");
        Some(QueuedJob {
            raw_id: self.owned("JobID")?,
            array_id: self.number("ArrayJobID")?,
            tasks: self.owned("ArrayTaskID"),
            reason: self.text("Reason"),
            priority: self.number("PriorityLong").unwrap_or(0),
            user: self.text("UserName"),
            name: self.text("Name"),
            comment: self.text("Comment"),
            admin_comment: self.text("admin_comment"),
            request: self.request(),
            submitted_at: self.number("SubmitTime"),
            eligible_at: self.number("EligibleTime"),
            started_at: self.number("StartTime").filter(|_| state != "PENDING"),
            ended_at: self.number("EndTime"),
            node_list: self.text("NodeList"),
            has_script: self.get("BatchFlag") != Some("0"),
            description: self.description(),
            state,
        })
    }
}

/// The numbers of one range of an array's tasks, such as `7` or `5-19:2`. None for any other text.
fn task_range(text: &str) -> Option<impl Iterator<Item = u32> + use<>> {
    let (range, step) = text.split_once(':').unwrap_or((text, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let step = step.parse::<std::num::NonZeroUsize>().ok()?;
    Some((first.parse::<u32>().ok()?..=last.parse().ok()?).step_by(step.get()))
}

impl QueuedJob {
    pub fn is_pending(&self) -> bool {
        self.state == "PENDING"
    }

    pub fn holds_its_nodes(&self) -> bool {
        ["RUNNING", "CONFIGURING", "SUSPENDED", "COMPLETING"].contains(&self.state.as_str())
    }

    /// The job as a renewal reports it once it has found that the job cannot start on its slice.
    pub fn given_up(&self) -> Self {
        Self {
            admin_comment: format!("{} {STAYS}", self.admin_comment),
            ..self.clone()
        }
    }

    /// Empty for a job that is no array.
    fn task_numbers(&self) -> impl Iterator<Item = u32> {
        let tasks = self.tasks.as_deref().unwrap_or("");
        let ranges = tasks.split('%').next().unwrap_or(tasks).split(',');
        ranges.filter_map(task_range).flatten()
    }

    /// 0 for a job that is no array.
    pub fn first_task(&self) -> u32 {
        self.task_numbers().next().unwrap_or(0)
    }

    /// The id of the job, or of each of its tasks, as `scontrol update` takes it.
    pub fn ids(&self) -> impl Iterator<Item = String> {
        let own_id = self.tasks.is_none().then(|| self.raw_id.clone());
        let of_tasks = self
            .task_numbers()
            .map(|task| format!("{}_{task}", self.array_id));
        own_id.into_iter().chain(of_tasks)
    }

    /// How many of the array's tasks may run at once. None if this row gives no such limit.
    pub fn most_tasks_at_once(&self) -> Option<usize> {
        self.tasks.as_ref()?.split_once('%')?.1.parse().ok()
    }

    /// The job as job_submit.lua would see it with `request`, but for its script and environment.
    pub fn described_with(&self, request: &GpuRequest) -> JobDescription {
        let unless_empty = |text: &String| (!text.is_empty()).then(|| text.clone());
        JobDescription {
            tres: request.tres.clone(),
            partition: unless_empty(&request.partitions),
            qos: unless_empty(&request.qos),
            // Slurm has accepted this QOS for the job, as it would a default.
            default_qos: unless_empty(&request.qos),
            features: unless_empty(&request.features),
            ..self.description.clone()
        }
    }
}

/// Runs squeue for the jobs that `selection` names.
async fn ask(controller: &Controller, selection: &[&str]) -> Result<Vec<QueuedJob>> {
    let separator = FieldSeparator::random()?;
    let mut fields = FIELDS.to_vec();
    if controller.release >= HAS_EXCLUSIVE {
        fields.push("Exclusive");
    }
    let format = fields
        .iter()
        .map(|field| format!("{field}:{}", separator.0))
        .join(",");
    let mut arguments = vec![
        "--all",
        "--local",
        "--noheader",
        "--noconvert",
        "--states=all",
        "--Format",
        &format,
    ];
    arguments.extend(selection);
    let printed = run("squeue", &arguments).await?;

    let mut jobs = Vec::new();
    for cells in separator.rows(&printed) {
        let is_whole = cells.len() == fields.len();
        let job = SqueueRow(fields.iter().copied().zip(cells).collect()).job();
        match job {
            Some(job) if is_whole => jobs.push(job),
            _ => return Err(Error::io("squeue", "it printed a row that cannot be read")),
        }
    }
    Ok(jobs)
}

/// Every job that the controller remembers. By default it forgets a job five minutes after its end.
pub(super) async fn all(controller: &Controller) -> Result<Vec<QueuedJob>> {
    ask(controller, &[]).await
}

/// None if the controller no longer has the job.
pub(super) async fn one(controller: &Controller, id: &str) -> Result<Option<QueuedJob>> {
    let jobs = match ask(controller, &["--jobs", id]).await {
        Err(fault) if fault.to_string().contains("Invalid job id") => return Ok(None),
        outcome => outcome?,
    };
    Ok(jobs
        .into_iter()
        .find(|job| job.ids().any(|each| each == id)))
}

/// The nodes that each pending job excludes, by its raw id. Before 24.05, only squeue's short format has this field.
pub(super) async fn excluded_nodes() -> Result<BTreeMap<String, String>> {
    let arguments = [
        "--all",
        "--local",
        "--noheader",
        "--states=PENDING",
        "--format=%A %x",
    ];
    let printed = run("squeue", &arguments).await?;
    let pairs = printed
        .lines()
        .filter_map(|line| line.trim_end().split_once(' '))
        .map(|(id, nodes)| (id.into(), nodes.into()));
    Ok(pairs.collect())
}

/// The most nodes that a job may be spread over. None if its owner set no limit, which squeue does not tell from 1.
pub(super) async fn most_nodes(job: &QueuedJob) -> Result<Option<u32>> {
    let id = job.ids().next().unwrap_or_default();
    let shown = run("scontrol", &["show", "job", &id]).await?;
    let range = shown
        .lines()
        .find_map(|line| line.strip_prefix("   NumNodes=")?.split(' ').next());
    Ok(range.and_then(|range| range.split_once('-')?.1.parse().ok()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arrays_tasks_are_named_one_by_one() {
        let array = QueuedJob {
            array_id: 7,
            tasks: Some("1,5-9:2,12-13%4".into()),
            ..QueuedJob::default()
        };
        assert_eq!(array.ids().join(" "), "7_1 7_5 7_7 7_9 7_12 7_13");
        assert_eq!(array.most_tasks_at_once(), Some(4));
    }
}
