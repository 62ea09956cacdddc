//! What a job ad says of its GPUs, its time limit and its last attempt. It knows nothing of workloads or runs.

use serde_json::Value;

use crate::{
    formats::{SourceContext, cells::ColumnFault, json::JsonObject, units},
    hardware::{FULL, ModelClues, ProfileName, ProfileOfModel, UNKNOWN},
    model::Outcome,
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

/// The values of `HoldReasonCode` for `AllowedJobDuration` and `AllowedExecuteDuration`.
const TIME_LIMIT_HOLDS: [f64; 2] = [46.0, 47.0];

/// A job's attributes, which are looked up by name in any case.
pub(super) struct JobAd<'a>(pub &'a JsonObject);

impl<'a> JobAd<'a> {
    fn value(&self, name: &str) -> Option<&'a Value> {
        self.0
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }

    /// None for an empty text, and for an expression, which is not evaluated.
    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.value(name)?
            .as_str()
            .filter(|text| !text.is_empty() && !text.starts_with("/Expr("))
    }

    /// Returns a text, or a whole number or a truth value as text.
    pub fn as_text(&self, name: &str) -> Option<String> {
        let value = self.value(name)?;
        if value.is_u64() || value.is_boolean() {
            return Some(value.to_string());
        }
        self.text(name).map(String::from)
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        let number = self
            .value(name)?
            .as_f64()
            .or_else(|| self.text(name)?.parse().ok());
        units::in_range(number?).ok()
    }

    pub fn positive(&self, name: &str) -> Option<f64> {
        self.number(name).filter(|number| *number > 0.0)
    }

    pub fn time(&self, name: &str) -> Option<i64> {
        units::timestamp(&self.positive(name)?.to_string()).ok()
    }

    fn assigned_gpus(&self) -> &'a str {
        self.text("AssignedGPUs").unwrap_or("")
    }

    pub fn gpu_count(&self) -> u32 {
        match self
            .positive("GPUsProvisioned")
            .or(self.positive("RequestGPUs"))
        {
            Some(count) => count as u32,
            None => self.assigned_gpus().split_terminator(',').count() as u32,
        }
    }

    /// Returns the GPU's model and the profile. A slice whose name does not give its profile has an unknown one.
    pub fn device(&self, context: SourceContext) -> Result<ProfileOfModel, ColumnFault> {
        let product = MODEL_ATTRIBUTES
            .into_iter()
            .find_map(|name| self.text(name))
            .unwrap_or("");
        let profile = match ProfileName::parse(product) {
            // The catalog takes the profile from the product's name.
            Some(_) => "",
            None if self.assigned_gpus().contains("MIG-") => UNKNOWN,
            None => FULL,
        };
        let clues = ModelClues {
            model: context.gpu,
            ..ModelClues::default()
        };
        context
            .catalog
            .resolve(product, profile, clues)
            .map_err(|e| ColumnFault::new("GPUs_DeviceName", e.to_string()))
    }

    /// Returns the tightest of the job's time limits. None if it has none.
    pub fn time_limit_s(&self) -> Option<f64> {
        let mut limits: Vec<f64> = LIMITS
            .iter()
            .filter_map(|(attribute, unit_s)| Some(self.positive(attribute)? * unit_s))
            .collect();
        // A site that knows both takes `MaxRuntime` over a named limit.
        if self.positive("MaxRuntime").is_none() {
            for (attribute, name, minutes) in NAMED_LIMITS {
                if self
                    .text(attribute)
                    .is_some_and(|chosen| chosen.eq_ignore_ascii_case(name))
                {
                    limits.push(minutes * 60.0);
                }
            }
        }
        limits.into_iter().reduce(f64::min)
    }

    /// Whether the last attempt lasted as long as the job's limit. A site enforces its own limits by removing or
    /// holding the job, and no code then says why. False if the length or the limit is unknown.
    fn has_reached_limit(&self) -> bool {
        match (self.last_attempt_s(), self.time_limit_s()) {
            (Some(seconds), Some(limit)) => seconds >= limit,
            _ => false,
        }
    }

    fn was_held_for_its_time(&self) -> bool {
        let code = self
            .number("HoldReasonCode")
            .or(self.number("LastHoldReasonCode"));
        code.is_some_and(|code| TIME_LIMIT_HOLDS.contains(&code))
    }

    pub fn has_completed(&self) -> bool {
        self.number("JobStatus") == Some(COMPLETED)
    }

    /// True while the job runs, sends its output or is suspended.
    fn holds_its_slot(&self) -> bool {
        matches!(
            self.number("JobStatus"),
            Some(RUNNING | SENDING_OUTPUT | SUSPENDED)
        )
    }

    pub fn last_start(&self) -> Option<i64> {
        self.time("JobCurrentStartDate")
            .or(self.time("JobStartDate"))
    }

    /// Returns the seconds from the job's last start to the moment in an attribute. None unless that moment came later.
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
        if let Some(seconds) = self.positive("LastRemoteWallClockTime") {
            return Some(seconds);
        }
        for end in ["CompletionDate", "LastVacateTime"] {
            if let Some(seconds) = self.seconds_until(end) {
                return Some(seconds);
            }
        }
        let of_all_attempts = self.positive("RemoteWallClockTime");
        if matches!(self.number("LastJobStatus"), Some(IDLE | HELD)) {
            // The job waited before its end. Several attempts cannot be told apart here, so this one stands for all.
            return of_all_attempts;
        }
        if self.number("NumJobStarts") == Some(1.0) && of_all_attempts.is_some() {
            return of_all_attempts;
        }
        self.seconds_until("EnteredCurrentStatus")
    }

    /// Returns the length of the last attempt, which is no more than that of all attempts together.
    pub fn last_attempt_s(&self) -> Option<f64> {
        let seconds = self.last_attempt_by_its_dates_s()?;
        // A running job's total does not yet include its last attempt.
        if self.holds_its_slot() {
            return Some(seconds);
        }
        match self.positive("RemoteWallClockTime") {
            Some(of_all_attempts) => Some(seconds.min(of_all_attempts)),
            None => Some(seconds),
        }
    }

    /// A job that completed without an exit code has an unknown outcome. Any ending that is not understood is a failure.
    pub fn outcome(&self) -> Outcome {
        let was_killed = self.value("ExitBySignal").and_then(Value::as_bool) == Some(true);
        if self.has_completed() && !was_killed {
            match self.number("ExitCode") {
                Some(0.0) => return Outcome::Ok,
                None => return Outcome::Unknown,
                Some(_) => {}
            }
        }
        if self.holds_its_slot() {
            Outcome::Running
        } else if self.was_held_for_its_time() || self.has_reached_limit() {
            Outcome::Timeout
        } else {
            Outcome::Failed
        }
    }

    /// Returns a reading of HTCondor's GPU monitor. None on anything but a whole GPU, where it reads nothing useful.
    pub fn gpu_reading(&self, name: &str, profile: &str) -> Option<f64> {
        if profile != FULL {
            return None;
        }
        self.number(name)
    }
}
