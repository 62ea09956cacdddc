//! Finds the open job that each LLM server's series belong to. It must not know what those series measure.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::job::OpenJob;
use crate::prometheus::{Series, llm::LlmSeries};

/// A server is scraped at other moments than its GPU, so its samples count this long before and after the job's.
const SLACK_MS: i64 = 120_000;

/// Returns the id of the pod or the Slurm job that a series names.
fn job_id(series: &Series) -> Option<String> {
    if let Some(namespace) = series.label(&["namespace", "kubernetes_namespace"])
        && let Some(pod) = series.label(&["pod", "kubernetes_pod_name", "pod_name"])
    {
        return Some(format!("{namespace}/{pod}"));
    }
    series
        .label(&["hpc_job", "jobid", "job_id"])
        .map(String::from)
}

/// Returns the addresses of the servers whose series name no job.
pub(super) fn bare_hosts(series: &[Series]) -> Vec<&str> {
    series
        .iter()
        .filter(|series| job_id(series).is_none())
        .filter_map(Series::host)
        .sorted()
        .dedup()
        .collect()
}

/// Returns the id of the job that a server runs in: by its own labels, else the one pod that has its address, else the
/// only job on its host. None if all three leave that open.
fn job_of_server(
    series: &Series,
    pods: &[Series],
    jobs: &BTreeMap<String, OpenJob>,
) -> Option<String> {
    if let Some(id) = job_id(series) {
        return Some(id);
    }
    let mut pods_at_address = pods
        .iter()
        .filter(|pod| pod.label(&["pod_ip"]) == series.host())
        .filter_map(job_id);
    if let Ok(id) = pods_at_address.all_equal_value() {
        return Some(id);
    }
    let host = series.host()?;
    let mut jobs_on_host = jobs
        .values()
        .filter(|job| job.node() == Some(host))
        .map(|job| &job.facts.name.id);
    jobs_on_host.all_equal_value().ok().cloned()
}

/// Groups the servers' series by the id of their job. Series whose job is unknown are left out.
fn series_by_job<'a>(
    series: &'a [Series],
    pods: &[Series],
    jobs: &BTreeMap<String, OpenJob>,
) -> BTreeMap<String, Vec<&'a Series>> {
    // The order of the targets only has to be the same each time, since it is the order in which they are summed.
    let mut by_target = BTreeMap::<_, Vec<&Series>>::new();
    for series in series {
        let target = (series.label(&["instance"]), job_id(series));
        by_target.entry(target).or_default().push(series);
    }
    let mut by_job = BTreeMap::<String, Vec<&Series>>::new();
    for of_target in by_target.into_values() {
        if let Some(id) = job_of_server(of_target[0], pods, jobs) {
            by_job.entry(id).or_default().extend(of_target);
        }
    }
    by_job
}

/// Adds each server's series to its job. `pods` are kube-state-metrics' series of the pods at the [`bare_hosts`].
pub(super) fn add_to_jobs(
    jobs: &mut BTreeMap<String, OpenJob>,
    series: &[Series],
    pods: &[Series],
) {
    let by_job = series_by_job(series, pods, jobs);
    for job in jobs.values_mut() {
        let Some(with_its_id) = by_job.get(&job.facts.name.id) else {
            continue;
        };
        let of_job = with_its_id
            .iter()
            .copied()
            .filter(|series| job.matches_cluster_of(series))
            .collect_vec();
        if let Some(server) = LlmSeries::new(&of_job)
            && let Some(first_at) = job.first_at()
            && let Some(last_at) = job.last_at()
        {
            let totals = job.llm.get_or_insert_default();
            totals.add(&server, first_at - SLACK_MS, last_at + SLACK_MS);
            job.changed = true;
        }
    }
}
