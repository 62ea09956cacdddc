//! Turns a job ad, as `condor_history -json` prints it, into runs. It sees one ad at a time, so it merges nothing.

use super::{HTCONDOR, job_ad::JobAd, job_in_ad};
use crate::{
    formats::{SourceContext, cells::ColumnFault, json::JsonObject},
    model::{Outcome, Run},
    text::bounded,
};

pub(crate) fn is_ad(record: &JsonObject) -> bool {
    record
        .keys()
        .any(|key| key.eq_ignore_ascii_case("ClusterId"))
}

/// An ad has the times of the job's last attempt. Those before it become one run, of their summed length.
pub(super) fn attempts(
    record: &JsonObject,
    context: SourceContext,
) -> Result<Vec<Run>, ColumnFault> {
    let ad = JobAd(record);
    let Some(last) = last_attempt(&ad, context)? else {
        return Ok(Vec::new());
    };
    match earlier_attempts(&ad, &last) {
        Some(earlier) => Ok(vec![earlier, last]),
        None => Ok(vec![last]),
    }
}

/// A total that exceeds the last attempt by less than this is taken for overhead. The figure is a judgement.
const SHORTEST_ATTEMPT_S: f64 = 60.0;

/// Returns one failed run for all attempts before the last. None if there were none, or if their length is unknown.
fn earlier_attempts(ad: &JobAd, last: &Run) -> Option<Run> {
    // A running job's total does not yet include the attempt that is under way.
    let last_in_total_s = if last.outcome == Outcome::Running {
        0.0
    } else {
        last.duration_s.get()?
    };
    let rest_of_total_s = ad.positive("RemoteWallClockTime")? - last_in_total_s;
    let last_start = last.started_at?;
    let first_start = ad
        .time("JobStartDate")
        .unwrap_or(last_start - (rest_of_total_s * 1000.0) as i64);
    let seconds = rest_of_total_s.min((last_start - first_start) as f64 / 1000.0);
    let may_have_restarted = ad.number("NumJobStarts").is_none_or(|starts| starts > 1.0);
    if !may_have_restarted || seconds < SHORTEST_ATTEMPT_S {
        return None;
    }
    Some(Run {
        started_at: Some(first_start),
        duration_s: seconds.into(),
        lost_s: lost_in_earlier_attempts(ad, last, seconds).into(),
        outcome: Outcome::Failed,
        ..last.clone()
    })
}

/// Returns the seconds of earlier attempts whose work was not kept. None if there are none, or if that is unknown.
///
/// `CommittedTime` is the time whose work was kept: all of an attempt that completed, and of others up to a checkpoint.
/// Until the job has completed, it does not tell the attempts apart.
fn lost_in_earlier_attempts(ad: &JobAd, last: &Run, earlier_s: f64) -> Option<f64> {
    if !ad.has_completed() {
        return None;
    }
    let kept_of_earlier = (ad.positive("CommittedTime")? - last.duration_s.get()?).max(0.0);
    let lost = earlier_s - kept_of_earlier;
    (lost > 0.0).then_some(lost)
}

/// None for a job that had no GPU, or never started.
fn last_attempt(ad: &JobAd, context: SourceContext) -> Result<Option<Run>, ColumnFault> {
    let Some(started_at) = ad.last_start() else {
        return Ok(None);
    };
    let count = ad.gpu_count();
    if count == 0 {
        return Ok(None);
    }
    let name = job_in_ad(
        |name| ad.as_text(name),
        ad.text("Owner").unwrap_or(HTCONDOR),
    )
    .ok_or_else(|| ColumnFault::new("ProcId", "is missing"))?;
    let name = context.names.apply(name);
    let device = ad.device(context)?;
    let suspended_s = ad.positive("CommittedSuspensionTime");
    // The mean may include the time in which the job was suspended.
    let busy = match suspended_s {
        Some(_) => None,
        None => ad.gpu_reading("GPUsAverageUsage", &device.profile),
    };
    let memory = ad.gpu_reading("GPUsMemoryUsage", &device.profile);
    let has_owner = ad.text("Owner").is_some();
    let has_readings = busy.is_some() || memory.is_some();
    Ok(Some(Run {
        name_from: name.name_from().map(Into::into),
        given_name: name.given_name().map(Into::into),
        workload: name.workload.into(),
        gpu: device.model,
        profile: device.profile,
        duration_s: ad.last_attempt_s().into(),
        lost_s: suspended_s.into(),
        memory_used_mib: memory.into(),
        gr_engine_active: busy
            .map(|devices_busy| devices_busy / f64::from(count))
            .into(),
        counter_source: has_readings.then(|| HTCONDOR.into()),
        outcome: ad.outcome(),
        kind: name.role.kind,
        team: ad.text("AcctGroup").map(|group| bounded(group).into()),
        time_limit_s: ad.time_limit_s().into(),
        cluster: context.cluster.map(Into::into),
        scheduler: Some(HTCONDOR.into()),
        job_id: Some(name.id.into()),
        owner: has_owner.then(|| name.owner.into()),
        submitted_at: ad.time("QDate"),
        started_at: Some(started_at),
        node: ad
            .text("LastRemoteHost")
            .and_then(|slot| slot.rsplit('@').next())
            .map(|host| bounded(host).into()),
        gpu_count: (count > 1).then_some(count),
        cpus: ad.positive("RequestCpus").into(),
        host_memory_mib: ad.positive("RequestMemory").into(),
        ..Run::default()
    }))
}
