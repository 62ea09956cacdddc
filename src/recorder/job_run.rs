//! Makes a run of what has been seen of a job: its kind, outcome, device and readings. It must not know of series.

use itertools::Itertools;

use super::{
    device_names::{may_read_low, model_and_profile, source_of},
    holds::{DeviceHold, ObservedHolds},
    job::{OpenJob, VACATED_MS},
};
use crate::{
    formats::SourceContext,
    hardware::MIXED,
    model::{
        Kind, Outcome, Run,
        counter::Counter,
        run::{DeviceReading, DeviceReadings, MAX_TEXT, STILL_RUNNING_MS},
    },
    text::bounded,
};

/// A job first seen this soon after the first moment read may have begun before that moment.
const CUT_OFF_MS: i64 = 60_000;

/// Returns the job's run so far, or None for a job that was seen only once. `since` is the first moment read.
pub(super) fn run_of(job: &OpenJob, since: i64, context: SourceContext) -> Option<Run> {
    let holds = ObservedHolds::among(job.devices.values().map(Box::as_ref))?;
    let observed = ObservedJob { job, holds, since };
    let mut run = Run {
        kind: Some(observed.kind()),
        outcome: observed.outcome(),
        ..Run::default()
    };
    fill_facts(&mut run, job, context);
    observed.fill_times(&mut run);
    observed.fill_busiest_device(&mut run, context);
    observed.fill_devices_held(&mut run, context);
    observed.fill_memory(&mut run, context);
    if let Some(ended_at) = observed.end_before_last_sample() {
        let seconds_after_end = (observed.holds.last_at - ended_at) as f64 / 1000.0;
        leave_out_the_end(&mut run, seconds_after_end);
    }
    Some(run)
}

/// Whether a job was seen more than once, and nothing says that it has ended.
pub(super) fn is_running(job: &OpenJob, since: i64) -> bool {
    let holds = ObservedHolds::among(job.devices.values().map(Box::as_ref));
    holds.is_some_and(|holds| !ObservedJob { job, holds, since }.has_ended())
}

/// Sets what the job's scheduler, its labels and its LLM server say.
fn fill_facts(run: &mut Run, job: &OpenJob, context: SourceContext) {
    let name = &job.facts.name;
    run.workload = name.workload.as_str().into();
    run.name_from = name_from(job).map(Into::into);
    run.given_name = name.given_name().map(Into::into);
    run.parent_id = name.role.parent.as_deref().map(Into::into);
    run.team = name.team.as_deref().map(Into::into);
    run.cluster = context.cluster.or(job.cluster.as_deref()).map(Into::into);
    run.scheduler = Some(name.scheduler.as_str().into());
    run.job_id = Some(name.id.as_str().into());
    if name.owner != name.scheduler {
        run.owner = Some(name.owner.as_str().into());
    }
    run.policy = job.facts.policy.as_deref().map(Into::into);
    run.disrupted = job.facts.is_disrupted.then_some(true);
    run.target_s = job.facts.target_s.or(job.target_s).into();
    run.images = images(job).map(Into::into);
    run.time_limit_s = job.facts.time_limit_s.into();
    if let Some(totals) = &job.llm {
        run.llm = Some(totals.server().to_string().into());
    }
}

/// Returns as many of the job's images as a column holds, with spaces between them. None if no image is known.
fn images(job: &OpenJob) -> Option<String> {
    let mut text = String::new();
    for image in &job.facts.images {
        if text.len() + image.len() < MAX_TEXT {
            text += image;
            text.push(' ');
        }
    }
    text.pop()?;
    Some(text)
}

/// Returns the run's `name_from`, if its name has one: the kind of the job's controller, where that is known.
fn name_from(job: &OpenJob) -> Option<&str> {
    let of_name = job.facts.name.name_from()?;
    match &job.facts.controller {
        Some((kind, _)) => Some(kind),
        None => Some(of_name),
    }
}

/// A job that was seen for long enough to make a run.
struct ObservedJob<'a> {
    job: &'a OpenJob,
    holds: ObservedHolds<'a>,
    /// The first moment that the recorder read.
    since: i64,
}

impl ObservedJob<'_> {
    /// Returns the job's start, or the time of its first sample if the start is unknown.
    fn started_at(&self) -> i64 {
        let start = self.job.started_at.unwrap_or(self.holds.first_at);
        start.min(self.holds.last_at)
    }

    fn duration_s(&self) -> f64 {
        (self.holds.last_at - self.started_at()) as f64 / 1000.0
    }

    /// Returns the kind that the job's owners, labels or name say. Failing those, a job that is mostly idle and was not
    /// seen to end is a session.
    fn kind(&self) -> Kind {
        let stated = self.job.facts.name.role.kind;
        if self.job.llm.is_some() && matches!(stated, None | Some(Kind::Batch)) {
            return Kind::Service;
        }
        if let Some(kind) = stated {
            return kind;
        }
        let totals = &self.holds.busiest.totals;
        let is_mostly_idle = Kind::looks_like_session(totals.observed_s(), totals.idle_part());
        if is_mostly_idle && self.job.facts.outcome.is_none() {
            Kind::Session
        } else {
            Kind::Batch
        }
    }

    /// Returns the end that the scheduler gives, if the job was seen after it and sat idle. A job that went on working
    /// had only one of its containers end.
    fn end_before_last_sample(&self) -> Option<i64> {
        let ObservedHolds {
            busiest,
            first_at,
            last_at,
            ..
        } = self.holds;
        let end = self.job.facts.ended_at?;
        if end <= first_at || end >= last_at {
            return None;
        }
        let has_idled_since =
            busiest.totals.idle_lately_s() >= (last_at - end - VACATED_MS) as f64 / 1000.0;
        let is_over = self.job.facts.outcome.is_some() && has_idled_since;
        (is_over && self.kind() != Kind::Service).then_some(end)
    }

    fn has_ended(&self) -> bool {
        let is_gone =
            self.job.over || self.end_before_last_sample().is_some() || self.holds.are_all_left();
        self.duration_s() > 0.0 && is_gone
    }

    fn start_was_missed(&self) -> bool {
        let was_there_at_once = self.holds.first_at - self.since < CUT_OFF_MS;
        self.job.started_at.is_none() && (self.job.start_unseen || was_there_at_once)
    }

    /// A service stays `running`. So does a job whose start was missed, since its length says nothing of its speed.
    fn outcome(&self) -> Outcome {
        if self.kind() == Kind::Service || !self.has_ended() {
            return Outcome::Running;
        }
        let outcome = self.job.facts.outcome.unwrap_or(Outcome::Unknown);
        if matches!(outcome, Outcome::Ok | Outcome::Unknown) && self.start_was_missed() {
            return Outcome::Running;
        }
        outcome
    }

    fn fill_times(&self, run: &mut Run) {
        let started_at = self.started_at();
        run.started_at = Some(started_at);
        run.duration_s = self.duration_s().into();
        // A job that started just before its first sample was watched from its start.
        run.monitored_from = if self.holds.first_at - started_at > STILL_RUNNING_MS {
            Some(self.holds.first_at)
        } else {
            Some(started_at)
        };
        // The scheduler's time of submission may be that of the earlier job with this id.
        if !self.job.follows_namesake {
            run.submitted_at = self.job.facts.submitted_at.filter(|at| *at <= started_at);
        }
    }

    /// Sets where the job ran, and the readings there. Those depend on the run's outcome, which must be set.
    fn fill_busiest_device(&self, run: &mut Run, context: SourceContext) {
        let busiest = self.holds.busiest;
        let device = &busiest.device;
        let resolved = model_and_profile(device, busiest.totals.memory_total, context);
        let may_read_low = may_read_low(device, &resolved, context);
        run.gpu = resolved.model;
        run.profile = resolved.profile;
        run.gpu_uuid = Some(device.gpu_uuid.as_str().into());
        run.counter_source = Some(source_of(device).into());
        run.observed_s = busiest.totals.observed_s().round().into();
        busiest.totals.fill(run, may_read_low);
        if busiest.background.has_other_work() {
            run.counters_doubtful = Some(true);
        }
        if run.clients.is_some() {
            run.sharing = self.job.sharing;
        }
    }

    /// Sets the devices that the job held at once: their nodes, what each did, and how much of them was the job's own.
    /// Unlike devices make the run `mixed`.
    fn fill_devices_held(&self, run: &mut Run, context: SourceContext) {
        let together = self.holds.with_busiest();
        run.node = nodes_of(&together).map(Into::into);
        if !together.iter().map(|held| &held.device.profile).all_equal() {
            run.profile = MIXED.into();
        }
        if together.len() > 1 {
            run.gpu_count = Some(together.len() as u32);
            run.device_readings = each_device(&together, context).as_column();
        }
        let own_part = self.holds.own_part(together.len());
        let mean_part = own_part.mean(self.holds.first_at, self.holds.last_at);
        if mean_part < 1.0 {
            run.held_part = mean_part.into();
        }
        if !own_part.is_level() {
            run.held_steps = Some(own_part.to_string().into());
        }
    }

    /// Sets the memory of the fullest device. With no total to check the peak against, the GPU's model must allow it.
    fn fill_memory(&self, run: &mut Run, context: SourceContext) {
        let fullest = self.holds.fullest();
        fullest.totals.fill_memory(run, fullest.background_memory());
        if run.memory_total_mib.get().is_none()
            && let Some(mib) = run.memory_used_mib.get()
            && !context.catalog.could_hold(&run.gpu, mib)
        {
            run.memory_used_mib = None.into();
        }
    }
}

/// Returns the names of the holds' nodes, with commas between them as in Slurm's lists. None if no node is known.
pub(super) fn nodes_of(holds: &[&DeviceHold]) -> Option<String> {
    let nodes = holds.iter().filter_map(|held| held.device.node.as_deref());
    let list = nodes.sorted().dedup().join(",");
    (!list.is_empty()).then(|| bounded(&list))
}

fn each_device(holds: &[&DeviceHold], context: SourceContext) -> DeviceReadings {
    let reading = |held: &&DeviceHold| {
        let names = model_and_profile(&held.device, held.totals.memory_total, context);
        held.reading(may_read_low(&held.device, &names, context))
    };
    holds.iter().map(reading).collect()
}

/// Takes the last `seconds` off a run, since an exporter may go on naming a pod that has ended. Those seconds are taken
/// for idle, which can only overstate the run's load.
fn leave_out_the_end(run: &mut Run, seconds: f64) {
    let observed = run.observed_s.get().unwrap_or(0.0);
    let stretch = observed / (observed - seconds).max(1.0);
    let stretched = |part: f64| (part * stretch).min(1.0);
    for counter in Counter::ALL {
        let reading = counter.column(run);
        *reading = reading.get().map(stretched).into();
    }
    run.mean_active = run.mean_active.get().map(stretched).into();
    if let Some(mut readings) = run.each_device() {
        for device in &mut readings.each {
            device.busy = device
                .busy
                .map(|mean| (stretched(mean) * 1e6).round() / 1e6);
            device.idle_part = device.idle_part.map(|idle| {
                let working = stretched(1.0 - idle);
                DeviceReading::rounded_idle_part(1.0 - working)
            });
        }
        run.device_readings = readings.as_column();
    }
    for time in [&mut run.duration_s, &mut run.observed_s, &mut run.idle_s] {
        *time = time
            .get()
            .map(|time| (time - seconds).max(0.0).round())
            .into();
    }
    run.gaps = None;
    run.gap_s = None.into();
    run.wakes = None;
    // The idle end lowers the mean power too, by an amount that is not known.
    if seconds * 1000.0 > VACATED_MS as f64 {
        run.power_w = None.into();
    }
}
