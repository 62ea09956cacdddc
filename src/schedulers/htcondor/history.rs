//! A job ad, as `condor_history -json` prints it.

use serde_json::{Map, Value};

use crate::{
    formats::{Context, cells::Fault, units},
    hardware::{Clues, FULL, ProfileName, UNKNOWN},
    model::{
        Outcome, Run,
        workload::{HTCONDOR, htcondor_job},
    },
    text::bounded,
};

/// Where a job's ad names its GPU, if the site has it recorded.
const MODEL_ATTRIBUTES: [&str; 4] =
    ["GPUs_DeviceName", "MachineAttrGPUs_DeviceName0", "CUDADeviceName", "MachineAttrCUDADeviceName0"];

pub(crate) fn is_ad(fields: &Map<String, Value>) -> bool {
    fields.keys().any(|key| key.eq_ignore_ascii_case("ClusterId"))
}

/// None for a job that had no GPU, or never started.
pub(crate) fn run(ad: &Map<String, Value>, context: Context) -> Result<Option<Run>, Fault> {
    let value = |name: &str| ad.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
    let text =
        |name: &str| value(name).and_then(Value::as_str).filter(|text| !text.is_empty() && !text.starts_with("/Expr("));
    let number = |name: &str| value(name).and_then(Value::as_f64).and_then(|number| units::in_range(number).ok());
    let positive = |name: &str| number(name).filter(|number| *number > 0.0);
    let time = |name: &str| units::timestamp(&positive(name)?.to_string()).ok();

    let assigned = text("AssignedGPUs").unwrap_or("");
    let count = positive("GPUsProvisioned")
        .or(positive("RequestGPUs"))
        .map_or(assigned.split_terminator(',').count() as u32, |count| count.min(1e6) as u32);
    let Some(started_at) = time("JobCurrentStartDate").or(time("JobStartDate")).filter(|_| count > 0) else {
        return Ok(None);
    };
    let attribute = |name: &str| text(name).map(String::from).or_else(|| Some(value(name)?.as_u64()?.to_string()));
    let name = htcondor_job(attribute, text("Owner").unwrap_or(HTCONDOR)).ok_or(("ProcId", "is missing".into()))?;

    let product = MODEL_ATTRIBUTES.into_iter().find_map(text).unwrap_or("");
    let profile = match ProfileName::parse(product) {
        Some(_) => "",
        None if assigned.contains("MIG-") => UNKNOWN,
        None => FULL,
    };
    let (gpu, profile) = context
        .catalog
        .resolve(product, profile, Clues { model: context.gpu, ..Clues::default() })
        .map_err(|e| ("GPUs_DeviceName", e.to_string()))?;
    let outcome = match (number("JobStatus"), number("ExitCode"), value("ExitBySignal").and_then(Value::as_bool)) {
        (Some(4.0), Some(0.0), None | Some(false)) => Outcome::Ok,
        (Some(4.0), None, None | Some(false)) => Outcome::Unknown,
        (Some(2.0), ..) => Outcome::Running,
        // The hold codes for AllowedJobDuration and AllowedExecuteDuration.
        _ if matches!(number("HoldReasonCode").or(number("LastHoldReasonCode")), Some(46.0 | 47.0)) => Outcome::Timeout,
        _ => Outcome::Failed,
    };
    let ended_at = time("CompletionDate").or(time("EnteredCurrentStatus")).filter(|end| *end > started_at);
    // HTCondor's monitor reads nothing useful under MIG.
    let [busy, memory] = ["GPUsAverageUsage", "GPUsMemoryUsage"].map(|name| positive(name).filter(|_| profile == FULL));
    Ok(Some(Run {
        workload: name.workload.into(),
        gpu,
        profile,
        duration_s: ended_at.map(|end| (end - started_at) as f64 / 1000.0).into(),
        memory_used_mib: memory.into(),
        gr_engine_active: busy.map(|devices_busy| (devices_busy / f64::from(count)).min(1.0)).into(),
        counter_source: busy.or(memory).map(|_| HTCONDOR.into()),
        outcome,
        time_limit_s: ["AllowedExecuteDuration", "AllowedJobDuration", "MaxRuntime"]
            .into_iter()
            .filter_map(positive)
            .reduce(f64::min)
            .into(),
        cluster: context.cluster.map(Into::into),
        scheduler: Some(HTCONDOR.into()),
        job_id: Some(name.id.into()),
        owner: text("Owner").map(|_| name.owner.into()),
        submitted_at: time("QDate"),
        started_at: Some(started_at),
        node: text("LastRemoteHost").and_then(|slot| slot.rsplit('@').next()).map(|host| bounded(host).into()),
        gpu_count: Some(count).filter(|count| *count > 1),
        cpus: positive("RequestCpus").into(),
        host_memory_mib: positive("RequestMemory").into(),
        ..Run::default()
    }))
}
