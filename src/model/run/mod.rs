//! One execution of a workload, and what follows from that run alone.
//!
//! A run knows nothing of other runs, of targets, or of the file or store that it came from.

mod columns;
mod devices;
mod outcome;
mod reading;
mod setting;

use arcstr::ArcStr;
use columns::ColumnField;
pub(crate) use columns::{Column, ColumnKind, Value, ValueType};
pub(crate) use devices::{DeviceReading, DeviceReadings};
pub use outcome::Outcome;
pub(crate) use reading::Reading;
pub(crate) use setting::{Setting, Sharing};

use super::{Kind, llm::LlmServer, period::is_ahead, policy, steps::HeldSteps, workload::JobName};
use crate::hardware::{FULL, Gpu};

/// The `scheduler` of a run that `migtune trial` started.
pub(crate) const TRIAL: &str = "trial";
/// The longest text that a column holds, in bytes. A Kubernetes namespace and pod name take at most 317.
pub(crate) const MAX_TEXT: usize = 512;
/// In the `name_from` of a run that bears its family's name, this stands before the run's own name.
pub(crate) const BY_EVIDENCE: &str = "+evidence:";

/// A job is taken to go on this long after it was last seen, which bridges missed scrapes and restarts.
pub(crate) const STILL_RUNNING_MS: i64 = 15 * 60 * 1000;

/// Below this activity a device is idle. Idle ones read up to 0.0001.
pub(crate) const IDLE: f64 = 0.005;
/// Below this activity a device is lightly used: a seventh of it might do.
pub(crate) const LIGHT: f64 = 0.15;
/// So long without work is a gap, for which a job could have given its GPU back.
pub(crate) const GAP_S: f64 = 4.0 * 3600.0;
/// The time in which a job was alone on its device speaks for the rest if it is this part of the whole.
pub(crate) const ENOUGH_ALONE: f64 = 0.25;
/// The driver's reserve and a CUDA context with nothing in it take up to this much together.
pub(crate) const CONTEXT_MIB: f64 = 2048.0;
/// Idle instances hold 3 to 17 MiB, and the smallest CUDA context several times as much.
const IDLE_MEMORY_MIB: f64 = 64.0;

/// The most memory that an instance of this profile holds while nothing runs on it: 36 to 64 MiB for each of its
/// compute slices. A name that gives no slices, such as `full`, counts as one.
pub(crate) fn idle_memory_mib(profile: &str) -> f64 {
    let slices = profile
        .split_once("g.")
        .and_then(|(slices, _)| slices.parse().ok());
    IDLE_MEMORY_MIB * slices.unwrap_or(1.0)
}

/// Whether `part_s` seconds can be a part of `whole_s`, allowing for the rounding of both.
fn fits_within(part_s: f64, whole_s: f64) -> bool {
    part_s <= 1.01 * whole_s + 1.0
}

/// What a run made of all the devices that it held. Each figure is from 0 to 1, or None if it is unknown.
pub(crate) struct UseOfDevices {
    pub activity: Option<f64>,
    pub idle_part: Option<f64>,
}

/// Declares [`Run`] and [`COLUMNS`] from one list, so that no field can lack its column.
macro_rules! run {
    ($(#[doc = $description:literal] $name:ident: $type:ty = $kind:ident,)*) => {
        /// One execution of a workload.
        #[derive(Debug, Clone, Default, PartialEq)]
        pub(crate) struct Run {
            $(#[doc = $description] pub $name: $type,)*
        }

        /// Every field of [`Run`], in the order of an export.
        pub(crate) const COLUMNS: &[Column] = &[$(Column {
            name: stringify!($name),
            description: $description.trim_ascii(),
            kind: ColumnKind::$kind,
            get: |run| run.$name.value(),
            set: |run, value| run.$name = ColumnField::read(value).unwrap_or_default()},)*];

        impl Run {
            /// Gives `visit` each field that is not at its default, with its place in [`COLUMNS`].
            pub fn for_each_filled(&self, mut visit: impl FnMut(usize, Value<&str>)) {
                let mut places = 0..;
                $(if let Some(place) = places.next() && self.$name != <$type>::default() {
                    visit(place, self.$name.value());
                })*
            }
        }
    };
}

run! {
    /// The name under which runs are sized together, such as ann/sweep.
    workload: ArcStr = Text,
    /// The GPU model.
    gpu: ArcStr = Text,
    /// A MIG profile, or `full` for MIG off.
    profile: ArcStr = Text,
    /// How long the run took.
    duration_s: Reading = Seconds,
    /// What one process did each second.
    throughput: Reading = Amount,
    /// The latency of one request.
    latency_ms: Reading = Milliseconds,
    /// The units done, if runs differ in size.
    work: Reading = Amount,
    /// One process's peak of GPU memory.
    memory_used_mib: Reading = Mebibytes,
    /// The instance's memory.
    memory_total_mib: Reading = Mebibytes,
    /// The part of the SMs that were active, from 0 to 1. Telemetry gives the counters of a job's busiest device.
    sm_active: Reading = Ratio,
    /// The part of the time in which any kernel ran, from 0 to 1. A scheduler gives the mean over a job's GPUs.
    gr_engine_active: Reading = Ratio,
    /// The activity of the device's memory interface, from 0 to 1.
    dram_active: Reading = Ratio,
    /// The occupancy of the device's SMs, from 0 to 1.
    sm_occupancy: Reading = Ratio,
    /// The activity of the device's tensor cores, from 0 to 1.
    tensor_active: Reading = Ratio,
    /// The activity of the device's video decoder, from 0 to 1.
    decoder_active: Reading = Ratio,
    /// The time held unused.
    idle_s: Reading = Seconds,
    /// The time that was watched.
    observed_s: Reading = Seconds,
    /// Where the counters came from.
    counter_source: Option<ArcStr> = Text,
    /// Whether the counters may read low.
    counters_doubtful: Option<bool> = Flag,
    /// `ok`, `oom`, `timeout`, `failed`, `running` or `unknown`.
    outcome: Outcome = Outcome,
    /// The batch size.
    batch_size: Option<u32> = Count,
    /// How the clients shared the device: `mps` or `time-slicing`.
    sharing: Option<Sharing> = Sharing,
    /// How many processes shared the device.
    clients: Option<u32> = Count,
    /// The longest that the job's owner wanted it to take.
    target_s: Reading = Seconds,
    /// The scheduler's time limit.
    time_limit_s: Reading = Seconds,
    /// The job's cluster.
    cluster: Option<ArcStr> = Text,
    /// The job's scheduler, such as `slurm`.
    scheduler: Option<ArcStr> = Text,
    /// Slurm's raw id, or `namespace/pod`.
    job_id: Option<ArcStr> = Text,
    /// The job's user or namespace.
    owner: Option<ArcStr> = Text,
    /// When the job was submitted.
    submitted_at: Option<i64> = Time,
    /// When the job started.
    started_at: Option<i64> = Time,
    /// The job's node, or nodes.
    node: Option<ArcStr> = Text,
    /// The UUID of the job's GPU.
    gpu_uuid: Option<ArcStr> = Text,
    /// How many GPUs or instances the job held.
    gpu_count: Option<u32> = Count,
    /// How many other jobs were on the same GPU.
    co_running: Option<u32> = Count,
    /// The job's CPUs.
    cpus: Reading = Amount,
    /// The job's RAM.
    host_memory_mib: Reading = Mebibytes,
    /// The board's mean draw.
    power_w: Reading = Amount,
    /// `batch`, `session`, `service`, `distributed` or `system`.
    kind: Option<Kind> = Kind,
    /// Who pays for the job.
    team: Option<ArcStr> = Text,
    /// The id that pods share if they may be parts, or attempts, of one job.
    parent_id: Option<ArcStr> = Text,
    /// When monitoring first saw the job.
    monitored_from: Option<i64> = Time,
    /// The job's part of a shared device, from 0 to 1.
    held_part: Reading = Ratio,
    /// How that part changed over time.
    held_steps: Option<ArcStr> = Text,
    /// How a policy chose the job's slice, `off` if the job opted out, or `stuck` for an unmarked pod that was stuck.
    policy: Option<ArcStr> = Text,
    /// An LLM server's own readings, as JSON.
    llm: Option<ArcStr> = Text,
    /// The requests per second that a benchmark offered.
    request_rate: Reading = Amount,
    /// The items in each of a benchmark's requests.
    request_batch_size: Option<u32> = Count,
    /// Whether the operator has forgiven the run's failure.
    cleared: Option<bool> = Flag,
    /// The Slurm job's partition.
    partition: Option<ArcStr> = Text,
    /// The Slurm job's QOS.
    qos: Option<ArcStr> = Text,
    /// The GRES type that the Slurm job asked for.
    gres_type: Option<ArcStr> = Text,
    /// Whether a node's failure, an eviction, a pre-emption or a cancel ended the run.
    disrupted: Option<bool> = Flag,
    /// The time in which the job had a shared device to itself.
    alone_s: Reading = Seconds,
    /// How many idle stretches of four hours or more the run had.
    gaps: Option<u32> = Count,
    /// The length of those stretches together.
    gap_s: Reading = Seconds,
    /// How many of those stretches ended in more work.
    wakes: Option<u32> = Count,
    /// Where the workload's name came from. A run without it is never grouped with other names.
    name_from: Option<ArcStr> = Text,
    /// The board's power limit.
    power_limit_w: Reading = Amount,
    /// The part of the duration that did no lasting work.
    lost_s: Reading = Seconds,
    /// What the device held without the job. It is already taken off the peak.
    background_memory_mib: Reading = Mebibytes,
    /// The pod's container images, with spaces between them.
    images: Option<ArcStr> = Text,
    /// Each device's mean activity, idle part and peak MiB, as in `0.95/0.01/39514 0/1/0`.
    device_readings: Option<ArcStr> = Text,
    /// The id that the job's owner knows, such as `36_5`.
    job_alias: Option<ArcStr> = Text,
    /// The mean activity of a running job, from 0 to 1.
    mean_active: Reading = Ratio,
    /// The highest activity that two five-minute periods of a running job reached.
    peak_active: Reading = Ratio,
    /// The name that the job's owner gave it, if neither the workload's name nor the job's id has that.
    given_name: Option<ArcStr> = Text,
}

impl Run {
    /// A failed run that stands for a job which never started, and is dated by the submission. It names no device.
    pub(crate) fn unstarted(job: JobName, submitted_at: i64) -> Self {
        Self {
            workload: job.workload.into(),
            outcome: Outcome::Failed,
            scheduler: Some(job.scheduler.into()),
            job_id: Some(job.id.into()),
            owner: Some(job.owner.into()),
            started_at: Some(submitted_at),
            ..Self::default()
        }
    }

    /// How the workload was configured for this run. An unknown number of clients is taken as one, who shares with
    /// nobody.
    pub fn setting(&self) -> Setting {
        let clients = self.clients.unwrap_or(1);
        let requests_per_s = self.request_rate.get();
        Setting {
            batch_size: self.batch_size,
            sharing: if clients > 1 { self.sharing } else { None },
            clients,
            requests_per_ks: requests_per_s.map(|rate| (rate * 1000.0).round() as u32),
            request_batch_size: self.request_batch_size,
        }
    }

    /// What an LLM server's own metrics said of the run. None if the `llm` column is empty or cannot be read.
    pub fn llm_server(&self) -> Option<LlmServer> {
        self.llm.as_deref()?.parse().ok()
    }

    /// The GPUs or instances that the run held. One, if it does not say.
    pub fn devices(&self) -> u32 {
        self.gpu_count.unwrap_or(1)
    }

    /// What each of the run's devices did. None if no source told them apart, or if the run's counters are doubtful.
    pub fn each_device(&self) -> Option<DeviceReadings> {
        if self.counters_doubtful == Some(true) {
            return None;
        }
        self.device_readings.as_deref()?.parse().ok()
    }

    /// How many devices the run may have used, which is all but those that are known to have done no work. None if no
    /// source told them apart, or if the run's length is unknown.
    pub fn devices_used(&self) -> Option<u32> {
        let unused = self.each_device()?.unused(self.watched_s()?).count();
        Some(self.devices().saturating_sub(unused as u32))
    }

    /// Whether a source that told the run's devices apart has no activity for one of them. That one may have worked.
    fn has_unread_device(&self) -> bool {
        self.each_device()
            .is_some_and(|readings| readings.count_read() < self.devices() as usize)
    }

    /// The id by which the job's owner knows it, such as `36_5` for a task of an array.
    pub fn owners_job_id(&self) -> Option<&ArcStr> {
        self.job_alias.as_ref().or(self.job_id.as_ref())
    }

    /// Whether the run names several nodes, as in `n1,n2` or `n[1-2]`.
    pub fn spans_nodes(&self) -> bool {
        let nodes = self.node.as_deref();
        nodes.is_some_and(|nodes| nodes.contains([',', '[']))
    }

    /// Whether the run held several whole GPUs.
    pub fn spans_gpus(&self) -> bool {
        self.devices() > 1 && self.profile == FULL
    }

    /// The GPUs that the run's devices come to. None if the catalog lacks its profile.
    pub fn gpus(&self, gpu: &Gpu) -> Option<f64> {
        Some(gpu.profile(&self.profile)?.share * f64::from(self.devices()))
    }

    /// The part of its devices' time that was the run's own. Where that was not recorded, the clients have equal parts.
    pub fn own_part(&self) -> f64 {
        match self.held_part.get() {
            Some(part) => part,
            None => 1.0 / f64::from(self.clients.unwrap_or(1)),
        }
    }

    /// How the run's part of a shared device changed over time. None if that was not recorded, or cannot be read.
    pub fn steps(&self) -> Option<HeldSteps> {
        self.held_steps.as_deref()?.parse().ok()
    }

    /// The GPU-seconds that the whole run held. None if its length, or its share of a GPU, is not known.
    pub fn gpu_seconds(&self, gpu: &Gpu) -> Option<f64> {
        let length_s = self.duration_s.get()?;
        let gpus = self.gpus(gpu)?;
        let (Some(start), Some(end)) = (self.counted_from(), self.ended_at()) else {
            return Some(gpus * self.own_part() * length_s);
        };
        let own_part = match self.steps() {
            Some(steps) => steps.mean(start, end),
            None => self.own_part(),
        };
        Some(gpus * own_part * (end - start) as f64 / 1000.0)
    }

    /// Whether other jobs were on the run's device, and not just on other instances of its GPU. False if nothing says
    /// so.
    pub fn shares_device(&self) -> bool {
        /// A job that moves between devices loses a moment.
        const NEARLY_ALL: f64 = 0.95;
        let others_on_gpu = self.co_running.unwrap_or(0) >= self.clients.unwrap_or(1);
        let has_a_part =
            self.devices() == 1 && self.held_part.get().is_some_and(|part| part < NEARLY_ALL);
        has_a_part || (self.profile == FULL && others_on_gpu)
    }

    /// Whether the counters show this run's work alone. On a shared device, the run must be known to have had some time
    /// alone.
    pub fn has_own_activity(&self) -> bool {
        !self.shares_device() || self.alone_s.get().is_some_and(|seconds| seconds > 0.0)
    }

    /// Whether the run had no memory and no work on its GPU. False if either reading is unknown, the counters are
    /// doubtful, or one of its devices was not read. The readers have already dropped the zeros that may be false.
    pub fn left_gpu_unused(&self) -> bool {
        let Some(mib) = self.memory_used_mib.get() else {
            return false;
        };
        let Some(busy) = self.gr_engine_active.get().or(self.sm_active.get()) else {
            return false;
        };
        self.counters_doubtful != Some(true)
            && busy < IDLE
            && mib <= idle_memory_mib(&self.profile)
            && !self.has_unread_device()
    }

    /// The seconds for which the run's activity was read, or else its length. None if both are unknown.
    pub fn watched_s(&self) -> Option<f64> {
        self.observed_s.get().or(self.duration_s.get())
    }

    /// The part of the run's time in which its busiest device did no work. None if the idle or the watched time is unknown, or if they
    /// contradict each other.
    pub fn idle_part(&self) -> Option<f64> {
        if self.left_gpu_unused() {
            return Some(1.0);
        }
        let watched = self.watched_s()?;
        let idle = self.idle_s.get()?;
        if watched <= 0.0 || !fits_within(idle, watched) {
            return None;
        }
        // Telemetry can go on naming a job that its scheduler has ended, and then sees an idle device.
        let after_end = match self.duration_s.get() {
            Some(length) if length > 0.0 => (watched - length).max(0.0),
            _ => 0.0,
        };
        Some(((idle - after_end) / (watched - after_end)).clamp(0.0, 1.0))
    }

    /// The part of the run's time that was in gaps of at least [`GAP_S`]. Where gaps were not counted, all the idle
    /// time of a mostly idle run is taken for one. Where any device's idle time is unknown, no gap is claimed, and the part is
    /// 0.
    pub fn gap_part(&self) -> f64 {
        /// In three labs, runs this idle hold 96% of the idle hours.
        const MOSTLY_IDLE: f64 = 0.8;
        let (Some(idle_part), Some(watched)) = (self.idle_part(), self.watched_s()) else {
            return 0.0;
        };
        let counted_s = self
            .gap_s
            .get()
            .filter(|seconds| fits_within(*seconds, watched));
        let part = match counted_s {
            Some(seconds) if watched > 0.0 => (seconds / watched).min(idle_part),
            None if idle_part >= MOSTLY_IDLE && idle_part * watched >= GAP_S => idle_part,
            _ => 0.0,
        };
        if part > 0.0 && self.has_unread_device() {
            return 0.0;
        }
        part
    }

    /// How busy the run kept all its devices, and the part of their time in which they were idle. A device whose idle
    /// time is unknown counts as working. If no source told the devices apart, the run's own readings stand for each.
    pub fn use_of_all_devices(&self) -> UseOfDevices {
        let readings = self.each_device().unwrap_or_default();
        let idle_part = readings
            .idle_devices()
            .map(|idle| idle / f64::from(self.devices()));
        UseOfDevices {
            activity: readings.mean_busy().or_else(|| self.mean_activity()),
            idle_part: idle_part.or_else(|| self.idle_part()),
        }
    }

    /// How busy the run kept its busiest device over all its time. None if its counters are unknown or doubtful.
    pub fn mean_activity(&self) -> Option<f64> {
        if self.counters_doubtful == Some(true) {
            return None;
        }
        let reading = self.sm_active.get().or(self.gr_engine_active.get())?;
        if self.outcome != Outcome::Running {
            return Some(reading);
        }
        // The counters of a run that is still going are those of its busy periods only.
        if let Some(mean) = self.mean_active.get() {
            return Some(mean);
        }
        Some(reading * (1.0 - self.idle_part().unwrap_or(0.0)))
    }

    /// The run's length without the time that did no lasting work. None if either is unknown, or they contradict each
    /// other.
    pub fn lasting_work_s(&self) -> Option<f64> {
        let held = self.duration_s.get()?;
        let lost = self.lost_s.get()?;
        (lost <= held).then_some(held - lost)
    }

    /// Whether the job's owner told the policy to leave it alone.
    pub(crate) fn has_opted_out(&self) -> bool {
        self.policy.as_deref() == Some(policy::OPTED_OUT)
    }

    /// Whether the run bears the mark that the policy leaves on each job whose request it changes.
    pub(crate) fn is_marked(&self) -> bool {
        self.policy.is_some() && !self.has_opted_out() && !self.is_stuck_without_mark()
    }

    /// Whether the run only records a pod that was stuck on a slice while no pod's mark could be seen. Such a record
    /// names no GPU model, and nothing is sized by it.
    pub(crate) fn is_stuck_without_mark(&self) -> bool {
        self.policy.as_deref() == Some(policy::STUCK_WITHOUT_MARK)
    }

    /// Whether the run was a trial, or a job that never started. Neither says what the workload usually runs on.
    pub fn is_trial_or_unstarted(&self) -> bool {
        self.scheduler.as_deref() == Some(TRIAL)
            || matches!(
                self.policy.as_deref(),
                Some(policy::TRIED | policy::NEVER_STARTED | policy::STUCK_WITHOUT_MARK)
            )
    }

    /// The run's start as a key for ordering runs, in which a run with no date is older than every dated one.
    pub fn start_or_oldest(&self) -> i64 {
        self.started_at.unwrap_or(i64::MIN)
    }

    /// When the run's hours begin to count: at its start, or when monitoring first saw it if that was later. None if it
    /// has no date, or if the answer depends on an end that is impossible.
    pub fn counted_from(&self) -> Option<i64> {
        let start = self.started_at?;
        let seen_from = match (self.monitored_from, self.observed_s.get()) {
            (Some(first_seen), _) if first_seen <= self.ended_at()? => first_seen,
            // Monitoring cannot have first seen a job after its end.
            (Some(_), _) => start,
            // The first format of the history has only the time for which a service was watched.
            (None, Some(observed)) if self.outcome == Outcome::Running => {
                self.ended_at()? - (observed * 1000.0) as i64
            }
            (None, _) => start,
        };
        Some(seen_from.max(start))
    }

    /// When the run ended or was last seen, in epoch milliseconds. That is its start if its length is unknown. None if
    /// it has no date, or if its length would put the end centuries away.
    pub fn ended_at(&self) -> Option<i64> {
        const YEAR_2400_MS: i64 = 13_569_465_600_000;
        let length_ms = (self.duration_s.get().unwrap_or(0.0) * 1000.0).round() as i64;
        let end = self.started_at? + length_ms;
        (end < YEAR_2400_MS).then_some(end)
    }

    /// Whether the run starts so long after `now` that its date is wrong. False if it has no date.
    pub fn is_dated_ahead(&self, now: i64) -> bool {
        self.started_at.is_some_and(|start| is_ahead(start, now))
    }
}
