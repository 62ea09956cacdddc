//! One execution of a workload, and the table of its columns that files and the store share.

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use super::policy;
use crate::{hardware::FULL, model::Kind};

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
/// So long without work is a gap, for which a job could have given its GPU back.
pub(crate) const GAP_S: f64 = 4.0 * 3600.0;
/// The time in which a job was alone on its device speaks for the rest if it is this part of the whole.
pub(crate) const ENOUGH_ALONE: f64 = 0.25;
/// Idle instances hold 3 to 17 MiB, and the smallest CUDA context several times as much.
const IDLE_MEMORY_MIB: f64 = 64.0;

/// An idle instance holds 36 to 64 MiB for each of its compute slices.
pub(crate) fn idle_memory_mib(profile: &str) -> f64 {
    IDLE_MEMORY_MIB
        * profile
            .split_once("g.")
            .and_then(|(slices, _)| slices.parse().ok())
            .unwrap_or(1.0)
}

/// Whether so many seconds can be a part of the whole. Each may have been rounded.
fn fits_within(part_s: f64, whole_s: f64) -> bool {
    part_s <= 1.01 * whole_s + 1.0
}

/// A number that may be unknown, in half the space of an `Option<f64>`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading(f64);

impl Reading {
    pub fn get(self) -> Option<f64> {
        (!self.0.is_nan()).then_some(self.0)
    }
}

impl Default for Reading {
    fn default() -> Self {
        Self(f64::NAN)
    }
}

impl PartialEq for Reading {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl From<f64> for Reading {
    fn from(value: f64) -> Self {
        Self(value)
    }
}

impl From<Option<f64>> for Reading {
    fn from(value: Option<f64>) -> Self {
        value.map_or_else(Self::default, Self)
    }
}

/// How a run ended, ordered by how much each says: a later one wins a merge.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[non_exhaustive]
pub enum Outcome {
    /// It has not ended, or it ends only when it is stopped.
    Running,
    /// It ended, and nothing says how.
    Unknown,
    /// It completed.
    #[default]
    Ok,
    /// It crashed, or was cancelled.
    Failed,
    /// It reached its time limit.
    Timeout,
    /// It ran out of GPU memory.
    Oom,
}

impl Outcome {
    pub(crate) const ALL: [Self; 6] = [
        Self::Ok,
        Self::Oom,
        Self::Timeout,
        Self::Failed,
        Self::Running,
        Self::Unknown,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Unknown => "unknown",
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Timeout => "timeout",
            Self::Oom => "oom",
        }
    }

    /// False for a crash, which says nothing of speed or of how busy the job keeps a GPU.
    pub(crate) fn did_work(self) -> bool {
        !matches!(self, Self::Failed | Self::Oom)
    }
}

/// How several processes share one instance.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Sharing {
    Mps,
    TimeSlicing,
}

impl Sharing {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mps => "mps",
            Self::TimeSlicing => "time-slicing",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Mps, Self::TimeSlicing]
            .into_iter()
            .find(|sharing| sharing.name() == name)
    }
}

/// How a workload was configured. Each setting has its own curve.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, utoipa::ToSchema)]
pub(crate) struct Setting {
    pub batch_size: Option<u32>,
    pub sharing: Option<Sharing>,
    pub clients: u32,
    /// The load that a benchmark offered, in requests per 1,000 seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests_per_ks: Option<u32>,
    /// The items in each of a benchmark's requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_batch_size: Option<u32>,
}

impl std::fmt::Display for Setting {
    /// Empty for one process with no batch size.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let batch = self.batch_size.map(|size| format!("batch {size}"));
        let way = self
            .sharing
            .map(|sharing| format!(" by {}", sharing.name()))
            .unwrap_or_default();
        let clients = (self.clients > 1).then(|| format!("{} clients{way}", self.clients));
        let rate = self
            .requests_per_ks
            .map(|rate| format!("{} requests/s", f64::from(rate) / 1000.0));
        let items = self
            .request_batch_size
            .map(|size| format!("{size} in each request"));
        f.write_str(
            &batch
                .into_iter()
                .chain(clients)
                .chain(rate)
                .chain(items)
                .collect::<Vec<_>>()
                .join(", "),
        )
    }
}

/// What a column holds, which decides how it is read, checked and stored.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum ColumnKind {
    Text,
    Outcome,
    Kind,
    Sharing,
    Seconds,
    Milliseconds,
    Mebibytes,
    Ratio,
    Amount,
    Count,
    Flag,
    /// Epoch milliseconds.
    Time,
}

/// The three types that the store has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ValueType {
    Text,
    Number,
    Integer,
}

impl ColumnKind {
    pub fn value_type(self) -> ValueType {
        match self {
            Self::Text | Self::Outcome | Self::Kind | Self::Sharing => ValueType::Text,
            Self::Seconds | Self::Milliseconds | Self::Mebibytes | Self::Ratio | Self::Amount => {
                ValueType::Number
            }
            Self::Count | Self::Flag | Self::Time => ValueType::Integer,
        }
    }
}

/// One cell. A run lends its text, and takes it shared.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Value<T = ArcStr> {
    Empty,
    Text(T),
    Number(f64),
    Integer(i64),
}

impl Value<&str> {
    pub fn into_owned(self) -> Value {
        match self {
            Self::Empty => Value::Empty,
            Self::Text(text) => Value::Text(text.into()),
            Self::Number(number) => Value::Number(number),
            Self::Integer(integer) => Value::Integer(integer),
        }
    }
}

/// A column of the runs table.
pub(crate) struct Column {
    pub name: &'static str,
    pub kind: ColumnKind,
    pub get: fn(&Run) -> Value<&str>,
    pub set: fn(&mut Run, Value),
}

trait Field: Default {
    fn value(&self) -> Value<&str>;
    fn read(value: Value) -> Option<Self>;
}

macro_rules! field {
    ($type:ty, $variant:ident, $write:expr, $read:expr) => {
        impl Field for $type {
            fn value<'a>(&'a self) -> Value<&'a str> {
                let write: fn(&'a Self) -> Option<_> = $write;
                write(self).map_or(Value::Empty, Value::$variant)
            }
            fn read(value: Value) -> Option<Self> {
                if let Value::$variant(inner) = value {
                    Some(inner).and_then($read)
                } else {
                    None
                }
            }
        }
    };
}

field!(ArcStr, Text, |text| Some(text.as_str()), Some);
field!(Option<ArcStr>, Text, Option::as_deref, |text| Some(Some(
    text
)));
field!(Reading, Number, |reading| reading.get(), |number| Some(
    Reading(number)
));
field!(
    Option<u32>,
    Integer,
    |count| count.map(i64::from),
    |count| Some(count.try_into().ok())
);
field!(Option<i64>, Integer, |time| *time, |time| Some(Some(time)));
field!(Option<bool>, Integer, |flag| flag.map(i64::from), |flag| {
    Some(Some(flag != 0))
});
field!(Outcome, Text, |o| Some(o.name()), |name| Outcome::ALL
    .into_iter()
    .find(|o| o.name() == name));
field!(
    Option<Kind>,
    Text,
    |kind| kind.map(|kind| kind.name()),
    |name| Some(Kind::named(&name).ok())
);
field!(
    Option<Sharing>,
    Text,
    |sharing| sharing.map(Sharing::name),
    |name| Some(Sharing::named(&name))
);

macro_rules! run {
    ($($name:ident: $type:ty = $kind:ident,)*) => {
        /// One execution of a workload. docs/runs.md describes each field.
        #[derive(Debug, Clone, Default, PartialEq)]
        pub(crate) struct Run {
            $(pub $name: $type,)*
        }

        /// Every field of [`Run`], in the order of an export.
        pub(crate) const COLUMNS: &[Column] = &[$(Column {
            name: stringify!($name),
            kind: ColumnKind::$kind,
            get: |run| run.$name.value(),
            set: |run, value| run.$name = Field::read(value).unwrap_or_default()},)*];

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
    workload: ArcStr = Text,
    gpu: ArcStr = Text,
    profile: ArcStr = Text,
    duration_s: Reading = Seconds,
    throughput: Reading = Amount,
    latency_ms: Reading = Milliseconds,
    work: Reading = Amount,
    memory_used_mib: Reading = Mebibytes,
    memory_total_mib: Reading = Mebibytes,
    sm_active: Reading = Ratio,
    gr_engine_active: Reading = Ratio,
    dram_active: Reading = Ratio,
    sm_occupancy: Reading = Ratio,
    tensor_active: Reading = Ratio,
    decoder_active: Reading = Ratio,
    idle_s: Reading = Seconds,
    observed_s: Reading = Seconds,
    counter_source: Option<ArcStr> = Text,
    counters_doubtful: Option<bool> = Flag,
    outcome: Outcome = Outcome,
    batch_size: Option<u32> = Count,
    sharing: Option<Sharing> = Sharing,
    clients: Option<u32> = Count,
    target_s: Reading = Seconds,
    time_limit_s: Reading = Seconds,
    cluster: Option<ArcStr> = Text,
    scheduler: Option<ArcStr> = Text,
    job_id: Option<ArcStr> = Text,
    owner: Option<ArcStr> = Text,
    submitted_at: Option<i64> = Time,
    started_at: Option<i64> = Time,
    node: Option<ArcStr> = Text,
    gpu_uuid: Option<ArcStr> = Text,
    gpu_count: Option<u32> = Count,
    co_running: Option<u32> = Count,
    cpus: Reading = Amount,
    host_memory_mib: Reading = Mebibytes,
    power_w: Reading = Amount,
    kind: Option<Kind> = Kind,
    team: Option<ArcStr> = Text,
    parent_id: Option<ArcStr> = Text,
    monitored_from: Option<i64> = Time,
    held_part: Reading = Ratio,
    held_steps: Option<ArcStr> = Text,
    policy: Option<ArcStr> = Text,
    llm: Option<ArcStr> = Text,
    request_rate: Reading = Amount,
    request_batch_size: Option<u32> = Count,
    cleared: Option<bool> = Flag,
    partition: Option<ArcStr> = Text,
    qos: Option<ArcStr> = Text,
    gres_type: Option<ArcStr> = Text,
    disrupted: Option<bool> = Flag,
    alone_s: Reading = Seconds,
    gaps: Option<u32> = Count,
    gap_s: Reading = Seconds,
    wakes: Option<u32> = Count,
    name_from: Option<ArcStr> = Text,
    power_limit_w: Reading = Amount,
    lost_s: Reading = Seconds,
    background_memory_mib: Reading = Mebibytes,
}

impl Run {
    pub fn setting(&self) -> Setting {
        let clients = self.clients.unwrap_or(1);
        Setting {
            batch_size: self.batch_size,
            sharing: if clients > 1 { self.sharing } else { None },
            clients,
            requests_per_ks: self
                .request_rate
                .get()
                .map(|rate| (rate * 1000.0).round() as u32),
            request_batch_size: self.request_batch_size,
        }
    }

    pub fn llm_server(&self) -> Option<super::llm::LlmServer> {
        self.llm.as_deref()?.parse().ok()
    }

    pub fn devices(&self) -> u32 {
        self.gpu_count.unwrap_or(1)
    }

    /// Whether it held several whole GPUs.
    pub fn spans_gpus(&self) -> bool {
        self.devices() > 1 && self.profile == FULL
    }

    /// The part of its devices' time that was its own. Jobs that share a device divide it.
    pub fn own_part(&self) -> f64 {
        self.held_part
            .get()
            .unwrap_or(1.0 / f64::from(self.clients.unwrap_or(1)))
    }

    /// Whether other jobs were on its device, and not just on other instances of its GPU.
    pub fn shares_device(&self) -> bool {
        /// A job that moves between devices loses a moment.
        const NEARLY_ALL: f64 = 0.95;
        let others_on_gpu = self.co_running.unwrap_or(0) >= self.clients.unwrap_or(1);
        let has_a_part =
            self.devices() == 1 && self.held_part.get().is_some_and(|part| part < NEARLY_ALL);
        has_a_part || (self.profile == FULL && others_on_gpu)
    }

    /// False where its counters include the work of other jobs.
    pub fn has_own_activity(&self) -> bool {
        !self.shares_device() || self.alone_s.get() > Some(0.0)
    }

    /// Whether it had no memory and no work on its GPU. The readers have already dropped the zeros that may be false.
    pub fn left_gpu_unused(&self) -> bool {
        let (Some(mib), Some(busy)) = (
            self.memory_used_mib.get(),
            self.gr_engine_active.get().or(self.sm_active.get()),
        ) else {
            return false;
        };
        self.counters_doubtful != Some(true) && busy < IDLE && mib <= idle_memory_mib(&self.profile)
    }

    /// The part of its time in which it did no work.
    pub fn idle_part(&self) -> Option<f64> {
        if self.left_gpu_unused() {
            return Some(1.0);
        }
        let watched = self
            .observed_s
            .get()
            .or(self.duration_s.get())
            .filter(|seconds| *seconds > 0.0)?;
        // Telemetry can go on naming a job that its scheduler has ended, and then sees an idle device.
        let after_end = self
            .duration_s
            .get()
            .filter(|length| *length > 0.0)
            .map_or(0.0, |length| (watched - length).max(0.0));
        let idle = self
            .idle_s
            .get()
            .filter(|idle| fits_within(*idle, watched))?;
        Some(((idle - after_end) / (watched - after_end)).clamp(0.0, 1.0))
    }

    /// The part of its time that was in gaps. Where those were not counted, it is the idle time of a mostly idle run.
    pub fn gap_part(&self) -> f64 {
        /// In three labs, runs this idle hold 96% of the idle hours.
        const MOSTLY_IDLE: f64 = 0.8;
        let (Some(idle), Some(watched)) = (
            self.idle_part(),
            self.observed_s.get().or(self.duration_s.get()),
        ) else {
            return 0.0;
        };
        match self
            .gap_s
            .get()
            .filter(|seconds| fits_within(*seconds, watched))
        {
            Some(seconds) if watched > 0.0 => (seconds / watched).min(idle),
            None if idle >= MOSTLY_IDLE && idle * watched >= GAP_S => idle,
            _ => 0.0,
        }
    }

    /// How busy it kept its device over all its time. One that is still going has the readings of its busy periods.
    pub fn mean_activity(&self) -> Option<f64> {
        let reading = self
            .sm_active
            .get()
            .or(self.gr_engine_active.get())
            .filter(|_| self.counters_doubtful != Some(true))?;
        let working_part = self
            .idle_part()
            .filter(|_| self.outcome == Outcome::Running)
            .map_or(1.0, |idle| 1.0 - idle);
        Some(reading * working_part)
    }

    /// Its length without the time that did no lasting work. None if either is unknown, or they contradict each other.
    pub fn lasting_work_s(&self) -> Option<f64> {
        let (held, lost) = (self.duration_s.get()?, self.lost_s.get()?);
        (lost <= held).then_some(held - lost)
    }

    /// Whether it says nothing of what the workload usually runs on.
    pub fn is_trial(&self) -> bool {
        self.scheduler.as_deref() == Some(TRIAL)
            || matches!(
                self.policy.as_deref(),
                Some(policy::TRIED | policy::NEVER_STARTED)
            )
    }

    /// When it ended or was last seen, in epoch milliseconds. None if its length would put that centuries away.
    pub fn ended_at(&self) -> Option<i64> {
        const YEAR_2400_MS: i64 = 13_569_465_600_000;
        let end = self.started_at? + (self.duration_s.get().unwrap_or(0.0) * 1000.0).round() as i64;
        (end < YEAR_2400_MS).then_some(end)
    }
}
