//! What the recorder's devices and open jobs are doing now. It must not know which of that is waste.

use foldhash::HashSet;
use itertools::Itertools;

use super::{
    Recorder,
    device_names::{may_read_low, model_and_profile},
    holds::DeviceHold,
    job::OpenJob,
    job_run::{is_running, nodes_of},
    latest::LatestScrape,
    window::DeviceNaming,
};
use crate::{
    formats::SourceContext,
    hardware::{FULL, ProfileOfModel},
    model::live::{LiveDevice, LiveFleet, LiveHold, LiveJob},
};

/// A device or a job that has not been seen for this long is gone, as it is for Prometheus's own queries.
const CURRENT_MS: i64 = 300_000;

/// Returns the devices and the running jobs at `now`, which is the last moment that the recorder has read.
pub(super) fn fleet(recorder: &Recorder, now: i64, context: SourceContext) -> LiveFleet {
    let mut fleet = LiveFleet::default();
    let mut held_keys = HashSet::default();
    for job in recorder.open.values() {
        let (keys, holds): (Vec<_>, Vec<_>) = job
            .devices
            .iter()
            .filter(|(_, held)| !held.left && now - held.totals.last_at <= CURRENT_MS)
            .map(|(key, held)| (key.as_str(), held.as_ref()))
            .unzip();
        if holds.is_empty() || !is_running(job, recorder.since) {
            continue;
        }
        let live_holds = keys
            .iter()
            .zip(&holds)
            .map(|(key, held)| live_hold(held, recorder.latest.by_key.get(*key), context));
        fleet
            .jobs
            .push(live_job(job, &holds, live_holds.collect_vec(), context));
        held_keys.extend(keys);
    }
    for (key, scrape) in current_scrapes(recorder, now) {
        let mut device = live_device(scrape, context);
        device.is_held = held_keys.contains(key.as_str());
        if recorder.namings_with_jobs.contains(&scrape.naming) {
            device.work_without_job_s = recorder.devices.work_without_job_s(key);
        }
        fleet.devices.push(device);
    }
    fleet
}

/// Returns the devices that were scraped lately, by their keys. slurm-job-exporter knows a GPU only by its number, and
/// only while a job holds it. Another exporter's series of the same GPU are then left out.
fn current_scrapes(recorder: &Recorder, now: i64) -> Vec<(&String, &LatestScrape)> {
    let all = recorder.latest.by_key.iter();
    let mut current = all
        .filter(|(_, scrape)| now - scrape.at <= CURRENT_MS)
        .collect_vec();
    let known_by_number: HashSet<_> = current
        .iter()
        .filter(|(_, scrape)| scrape.naming == DeviceNaming::GpuByNumber)
        .map(|(_, scrape)| (&scrape.device.node, &scrape.gpu_index))
        .collect();
    current.retain(|(_, scrape)| {
        scrape.naming != DeviceNaming::GpuByUuid
            || !known_by_number.contains(&(&scrape.device.node, &scrape.gpu_index))
    });
    current
}

/// The part of a GPU that a device takes. None if the catalog lacks its profile.
fn share(names: &ProfileOfModel, context: SourceContext) -> Option<f64> {
    if names.profile == FULL {
        return Some(1.0);
    }
    let gpu = context.catalog.get(&names.model)?;
    Some(gpu.profile(&names.profile)?.share)
}

/// Returns a device that no job holds.
fn live_device(scrape: &LatestScrape, context: SourceContext) -> LiveDevice {
    let device = &scrape.device;
    let names = model_and_profile(device, scrape.memory_total, context);
    LiveDevice {
        node: device.node.clone(),
        gpu_uuid: device.gpu_uuid.clone(),
        gpu_index: scrape.gpu_index.clone(),
        instance: scrape.instance,
        source: device.source.clone(),
        share: share(&names, context),
        is_held: false,
        now: scrape.readings(may_read_low(device, &names, context)),
        work_without_job_s: None,
        gpu_model: names.model,
        profile: names.profile,
    }
}

fn live_job(
    job: &OpenJob,
    holds: &[&DeviceHold],
    live_holds: Vec<LiveHold>,
    context: SourceContext,
) -> LiveJob {
    LiveJob {
        scheduler: job.facts.name.scheduler.clone(),
        id: job.facts.name.id.clone(),
        cluster: context.cluster.or(job.cluster.as_deref()).map(Into::into),
        nodes: nodes_of(holds),
        holds: live_holds,
    }
}

fn live_hold(held: &DeviceHold, scrape: Option<&LatestScrape>, context: SourceContext) -> LiveHold {
    let totals = &held.totals;
    let names = model_and_profile(&held.device, totals.memory_total, context);
    let may_read_low = may_read_low(&held.device, &names, context);
    let so_far = held.reading(may_read_low);
    let is_believed = so_far.busy.is_some();
    LiveHold {
        gpus: share(&names, context).map(|share| share * totals.own_part.at(totals.last_at)),
        now: scrape
            .map(|scrape| scrape.readings(may_read_low))
            .unwrap_or_default(),
        idle_s: totals.idle_lately_s(),
        light_s: if is_believed { totals.light_s } else { 0.0 },
        is_unused: so_far.is_unused(totals.observed_s()),
        peak_mib: so_far.peak_mib,
        profile: names.profile,
    }
}
