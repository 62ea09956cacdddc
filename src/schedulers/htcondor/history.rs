//! A job ad, as `condor_history -json` prints it.

use arcstr::ArcStr;
use serde_json::{Map, Value};

use super::{HTCONDOR, job_in_ad};
use crate::{
    formats::{SourceContext, cells::Fault, json::Record, units},
    hardware::{Clues, FULL, ProfileName, UNKNOWN},
    model::{Outcome, Run},
    text::bounded,
};

/// Where a job's ad names its GPU, if the site has it recorded.
const MODEL_ATTRIBUTES: [&str; 4] = [
    "GPUs_DeviceName",
    "MachineAttrGPUs_DeviceName0",
    "CUDADeviceName",
    "MachineAttrCUDADeviceName0",
];

/// Limits on a job's time, each with its unit in seconds: HTCondor's own, and those of CERN, DESY, Fermilab and the OSG.
const LIMITS: [(&str, f64); 9] = [
    ("AllowedExecuteDuration", 1.0),
    ("AllowedJobDuration", 1.0),
    ("BatchRuntime", 1.0),
    ("MaxRuntime", 1.0),
    ("RequestRuntime", 1.0),
    ("RequestWalltime", 1.0),
    ("JOB_EXPECTED_MAX_LIFETIME", 1.0),
    ("MaxWallTime", 60.0),
    ("MaxWallTimeMins", 60.0),
];
/// Limits that a site gives a name, in minutes: those of CERN, of CHTC's GPU Lab and of the OSPool.
const NAMED_LIMITS: [(&str, &str, f64); 12] = [
    ("JobFlavour", "espresso", 20.0),
    ("JobFlavour", "microcentury", 60.0),
    ("JobFlavour", "longlunch", 120.0),
    ("JobFlavour", "workday", 480.0),
    ("JobFlavour", "tomorrow", 1440.0),
    ("JobFlavour", "testmatch", 4320.0),
    ("JobFlavour", "nextweek", 10_080.0),
    ("GPUJobLength", "short", 720.0),
    ("GPUJobLength", "medium", 1440.0),
    ("GPUJobLength", "long", 10_080.0),
    ("JobDurationCategory", "Medium", 1200.0),
    ("JobDurationCategory", "Long", 2400.0),
];

/// The values of `JobStatus`. The other one, 3, is a removed job.
const IDLE: f64 = 1.0;
const RUNNING: f64 = 2.0;
const COMPLETED: f64 = 4.0;
const HELD: f64 = 5.0;
const SENDING_OUTPUT: f64 = 6.0;
const SUSPENDED: f64 = 7.0;

pub(crate) fn is_ad(fields: &Map<String, Value>) -> bool {
    fields
        .keys()
        .any(|key| key.eq_ignore_ascii_case("ClusterId"))
}

/// An ad's attributes, by name in any case.
struct Ad<'a>(&'a Record);

impl<'a> Ad<'a> {
    fn value(&self, name: &str) -> Option<&'a Value> {
        self.0
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }

    fn text(&self, name: &str) -> Option<&'a str> {
        self.value(name)?
            .as_str()
            .filter(|text| !text.is_empty() && !text.starts_with("/Expr("))
    }

    /// Text, or a whole number or a truth value as text.
    fn spelt(&self, name: &str) -> Option<String> {
        let plain = self
            .value(name)
            .filter(|value| value.is_u64() || value.is_boolean());
        self.text(name)
            .map(String::from)
            .or(plain.map(Value::to_string))
    }

    fn number(&self, name: &str) -> Option<f64> {
        let number = self
            .value(name)?
            .as_f64()
            .or_else(|| self.text(name)?.parse().ok());
        units::in_range(number?).ok()
    }

    fn positive(&self, name: &str) -> Option<f64> {
        self.number(name).filter(|number| *number > 0.0)
    }

    fn time(&self, name: &str) -> Option<i64> {
        units::timestamp(&self.positive(name)?.to_string()).ok()
    }

    fn assigned_gpus(&self) -> &'a str {
        self.text("AssignedGPUs").unwrap_or("")
    }

    fn gpu_count(&self) -> u32 {
        match self
            .positive("GPUsProvisioned")
            .or(self.positive("RequestGPUs"))
        {
            Some(count) => count as u32,
            None => self.assigned_gpus().split_terminator(',').count() as u32,
        }
    }

    /// The GPU's model and the profile.
    fn device(&self, context: SourceContext) -> Result<(ArcStr, ArcStr), Fault> {
        let product = MODEL_ATTRIBUTES
            .into_iter()
            .find_map(|name| self.text(name))
            .unwrap_or("");
        let profile = match ProfileName::parse(product) {
            Some(_) => "",
            None if self.assigned_gpus().contains("MIG-") => UNKNOWN,
            None => FULL,
        };
        let clues = Clues {
            model: context.gpu,
            ..Clues::default()
        };
        context
            .catalog
            .resolve(product, profile, clues)
            .map_err(|e| ("GPUs_DeviceName", e.to_string()))
    }

    /// The tightest. A site that knows both takes `MaxRuntime` over a name.
    fn time_limit_s(&self) -> Option<f64> {
        let numbers = LIMITS
            .iter()
            .filter_map(|(name, unit)| Some(self.positive(name)? * unit));
        let is_chosen = |name, value| {
            self.text(name)
                .is_some_and(|text| text.eq_ignore_ascii_case(value))
        };
        let named = NAMED_LIMITS
            .iter()
            .filter(|(name, value, _)| is_chosen(name, value))
            .map(|(.., minutes)| minutes * 60.0);
        numbers
            .chain(named.filter(|_| self.positive("MaxRuntime").is_none()))
            .reduce(f64::min)
    }

    /// A site enforces its own limits by removing the job, or by holding it.
    fn has_reached_limit(&self) -> bool {
        self.last_attempt_s()
            .zip(self.time_limit_s())
            .is_some_and(|(seconds, limit)| seconds >= limit)
    }

    /// True while it runs, sends its output or is suspended.
    fn holds_its_slot(&self) -> bool {
        matches!(
            self.number("JobStatus"),
            Some(RUNNING | SENDING_OUTPUT | SUSPENDED)
        )
    }

    fn last_start(&self) -> Option<i64> {
        self.time("JobCurrentStartDate")
            .or(self.time("JobStartDate"))
    }

    /// The seconds from its last start to the moment in an attribute, if that came later.
    fn seconds_until(&self, moment: &str) -> Option<f64> {
        let seconds = (self.time(moment)? - self.last_start()?) as f64 / 1000.0;
        (seconds > 0.0).then_some(seconds)
    }

    /// For how long the last attempt held its slot. A job may be removed days after it was held or evicted.
    fn last_attempt_by_its_dates_s(&self) -> Option<f64> {
        if self.holds_its_slot() {
            // condor_q says when it was asked.
            return self.seconds_until("ServerTime");
        }
        let stated = self
            .positive("LastRemoteWallClockTime")
            .or(self.seconds_until("CompletionDate"));
        if let Some(seconds) = stated.or(self.seconds_until("LastVacateTime")) {
            return Some(seconds);
        }
        let of_all_attempts = self.positive("RemoteWallClockTime");
        if matches!(self.number("LastJobStatus"), Some(IDLE | HELD)) {
            // It waited before its end. Several attempts cannot be told apart here, so this one stands for all.
            return of_all_attempts;
        }
        if self.number("NumJobStarts") == Some(1.0) && of_all_attempts.is_some() {
            return of_all_attempts;
        }
        self.seconds_until("EnteredCurrentStatus")
    }

    /// No attempt is longer than all of them together. A running job's total does not yet include its last.
    fn last_attempt_s(&self) -> Option<f64> {
        let seconds = self.last_attempt_by_its_dates_s()?;
        let of_all_attempts = self
            .positive("RemoteWallClockTime")
            .filter(|_| !self.holds_its_slot());
        Some(of_all_attempts.map_or(seconds, |total| seconds.min(total)))
    }

    fn outcome(&self) -> Outcome {
        // The hold codes for AllowedJobDuration and AllowedExecuteDuration.
        let timed_out = matches!(
            self.number("HoldReasonCode")
                .or(self.number("LastHoldReasonCode")),
            Some(46.0 | 47.0)
        );
        match (
            self.number("JobStatus"),
            self.number("ExitCode"),
            self.value("ExitBySignal").and_then(Value::as_bool),
        ) {
            (Some(COMPLETED), Some(0.0), None | Some(false)) => Outcome::Ok,
            (Some(COMPLETED), None, None | Some(false)) => Outcome::Unknown,
            _ if self.holds_its_slot() => Outcome::Running,
            _ if timed_out || self.has_reached_limit() => Outcome::Timeout,
            _ => Outcome::Failed,
        }
    }
}

/// An ad has the times of the job's last attempt. Those before it become one run, of their summed length.
pub(super) fn attempts(record: &Record, context: SourceContext) -> Result<Vec<Run>, Fault> {
    let Some(last) = last_attempt(record, context)? else {
        return Ok(Vec::new());
    };
    Ok(earlier_attempts(&Ad(record), &last)
        .into_iter()
        .chain([last])
        .collect())
}

/// A total that exceeds the last attempt by less than this is taken for overhead. It is a judgement.
const SHORTEST_ATTEMPT_S: f64 = 60.0;

fn earlier_attempts(ad: &Ad, last: &Run) -> Option<Run> {
    // A running job's total does not yet include the attempt that is under way.
    let counted = if last.outcome == Outcome::Running {
        0.0
    } else {
        last.duration_s.get()?
    };
    let (seconds, last_start) = (
        ad.positive("RemoteWallClockTime")? - counted,
        last.started_at?,
    );
    let first_start = ad
        .time("JobStartDate")
        .unwrap_or(last_start - (seconds * 1000.0) as i64);
    let seconds = seconds.min((last_start - first_start) as f64 / 1000.0);
    let was_restarted = ad.number("NumJobStarts").is_none_or(|starts| starts > 1.0)
        && seconds >= SHORTEST_ATTEMPT_S;
    was_restarted.then(|| Run {
        started_at: Some(first_start),
        duration_s: seconds.into(),
        lost_s: lost_in_earlier_attempts(ad, last, seconds).into(),
        outcome: Outcome::Failed,
        ..last.clone()
    })
}

/// `CommittedTime` is the time whose work was kept: all of an attempt that completed, and of others up to a checkpoint.
/// Until the job has completed, it does not tell the attempts apart.
fn lost_in_earlier_attempts(ad: &Ad, last: &Run, earlier_s: f64) -> Option<f64> {
    if ad.number("JobStatus") != Some(COMPLETED) {
        return None;
    }
    let kept_of_earlier = (ad.positive("CommittedTime")? - last.duration_s.get()?).max(0.0);
    let lost = earlier_s - kept_of_earlier;
    (lost > 0.0).then_some(lost)
}

/// None for a job that had no GPU, or never started.
fn last_attempt(record: &Record, context: SourceContext) -> Result<Option<Run>, Fault> {
    let ad = Ad(record);
    let (Some(started_at), count @ 1..) = (ad.last_start(), ad.gpu_count()) else {
        return Ok(None);
    };
    let name = job_in_ad(|name| ad.spelt(name), ad.text("Owner").unwrap_or(HTCONDOR))
        .ok_or(("ProcId", "is missing".into()))?;
    let name = context.names.apply(name);
    let (gpu, profile) = ad.device(context)?;
    // HTCondor's monitor reads nothing useful under MIG.
    let reading = |name| {
        if profile == FULL {
            ad.number(name)
        } else {
            None
        }
    };
    // The mean may include the time in which the job was suspended.
    let busy =
        reading("GPUsAverageUsage").filter(|_| ad.positive("CommittedSuspensionTime").is_none());
    let memory = reading("GPUsMemoryUsage");
    Ok(Some(Run {
        name_from: name.name_from().map(Into::into),
        workload: name.workload.into(),
        gpu,
        profile,
        duration_s: ad.last_attempt_s().into(),
        lost_s: ad.positive("CommittedSuspensionTime").into(),
        memory_used_mib: memory.into(),
        gr_engine_active: busy
            .map(|devices_busy| devices_busy / f64::from(count))
            .into(),
        counter_source: busy.or(memory).map(|_| HTCONDOR.into()),
        outcome: ad.outcome(),
        kind: name.role.kind,
        team: ad.text("AcctGroup").map(|group| bounded(group).into()),
        time_limit_s: ad.time_limit_s().into(),
        cluster: context.cluster.map(Into::into),
        scheduler: Some(HTCONDOR.into()),
        job_id: Some(name.id.into()),
        owner: ad.text("Owner").map(|_| name.owner.into()),
        submitted_at: ad.time("QDate"),
        started_at: Some(started_at),
        node: ad
            .text("LastRemoteHost")
            .and_then(|slot| slot.rsplit('@').next())
            .map(|host| bounded(host).into()),
        gpu_count: Some(count).filter(|count| *count > 1),
        cpus: ad.positive("RequestCpus").into(),
        host_memory_mib: ad.positive("RequestMemory").into(),
        ..Run::default()
    }))
}
