//! What has been seen of one job, and the run that it makes.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    background::Background,
    totals::{Sample, Totals},
    tracks::{Place, Track},
};
use crate::{
    formats::SourceContext,
    hardware::{Clues, MIXED, UNKNOWN},
    model::{
        Kind, Outcome, Run, Sharing,
        counter::{Counter, CounterSource},
        doubt,
        run::STILL_RUNNING_MS,
        snapshot::MIB,
        steps::Steps,
        workload::JobFacts,
    },
};

/// A device scraped this long without a job has lost it: two scrapes at Prometheus's default interval, and a margin.
pub(super) const VACATED_MS: i64 = 150_000;
/// A job whose device is not scraped at all may still be there. If it is seen again within this time, it goes on.
const LONGEST_OUTAGE_MS: i64 = 12 * 3_600_000;
/// A job first seen this soon after the first moment read may have begun before it.
const CUT_OFF_MS: i64 = 60_000;

/// The job's hold on one device.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Hold {
    place: Place,
    #[serde(rename = "usage")]
    pub totals: Totals,
    /// Whether the job is known to have left it.
    pub left: bool,
    #[serde(default)]
    pub background: Background,
}

impl Hold {
    fn background_memory(&self) -> f64 {
        self.background.memory(&self.totals, &self.place.profile)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct OpenJob {
    #[serde(flatten)]
    pub facts: JobFacts,
    pub cluster: Option<String>,
    pub started_at: Option<i64>,
    target_s: Option<f64>,
    sharing: Option<Sharing>,
    /// Boxed, because a map takes room for eleven at once, and most jobs hold one.
    pub devices: BTreeMap<String, Box<Hold>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub llm: Option<Box<super::llm::LlmTotals>>,
    /// Whether its exporter came too late to see its start.
    start_unseen: bool,

    /// Whether an earlier job with its id was seen.
    #[serde(default)]
    pub follows_namesake: bool,
    /// Whether it was given out as over. It is kept only in case an outage hides it.
    pub over: bool,
    /// Since it was last given out.
    pub changed: bool,
}

impl OpenJob {
    /// The job, once another has taken its id.
    pub fn replaced(mut self) -> Self {
        self.devices.values_mut().for_each(|held| held.left = true);
        Self {
            changed: true,
            ..self
        }
    }

    pub fn node(&self) -> Option<&str> {
        self.devices
            .values()
            .find_map(|held| held.place.node.as_deref())
    }

    pub fn last_at(&self) -> Option<i64> {
        self.devices.values().map(|held| held.totals.last_at).max()
    }

    pub fn first_at(&self) -> Option<i64> {
        self.devices.values().map(|held| held.totals.first_at).min()
    }

    /// Whether nothing has shown that it ended.
    pub fn may_outlast(&self, unseen_ms: i64) -> bool {
        unseen_ms <= LONGEST_OUTAGE_MS
            && self.facts.outcome.is_none()
            && self.devices.values().any(|held| !held.left)
    }

    /// Whether a sample that comes long after the `last` is of the same job, on a device that nobody scraped between.
    pub fn went_on_unseen(&self, track: &Track, sample: &Sample, last: i64) -> bool {
        self.may_outlast(sample.at - last)
            && self
                .devices
                .get(&track.device)
                .is_some_and(|held| !held.left)
            && sample.scraped_before <= Some(last + VACATED_MS)
            && track.started_at <= Some(last)
    }

    /// A small lead over its first sample is the pull of its image. A large one means that its GPU was not watched
    /// from the start.
    pub fn take_start_from_scheduler(&mut self) {
        let (None, Some(placed_at @ 1..), Some(first_at)) =
            (self.started_at, self.facts.placed_at, self.first_at())
        else {
            return;
        };
        // A pod's name can be used again, so a start from before an earlier pod of that name is not this one's.
        if first_at - placed_at > STILL_RUNNING_MS && !self.follows_namesake {
            self.started_at = Some(placed_at);
        }
    }

    pub fn add(&mut self, track: &Track, sample: &Sample) {
        if self.devices.is_empty() {
            self.facts = JobFacts {
                name: track.name.clone(),
                ..JobFacts::default()
            };
            (self.cluster, self.start_unseen) = (track.cluster.clone(), track.start_unseen);
        } else {
            self.facts.name.learn_from(&track.name);
        }
        if !self.devices.contains_key(&track.device) {
            let hold = Hold {
                place: track.place.clone(),
                totals: Totals::default(),
                left: false,
                background: Background::default(),
            };
            self.devices.insert(track.device.clone(), Box::new(hold));
        }
        let Some(held) = self.devices.get_mut(&track.device) else {
            return;
        };
        if held.totals.add(sample) {
            (held.left, self.changed) = (sample.ended_at.is_some(), true);
            if held.place.source.is_none() {
                held.place.source.clone_from(&track.place.source);
            }
            self.started_at = self.started_at.into_iter().chain(track.started_at).min();
            self.target_s = track
                .target_s
                .filter(|seconds| *seconds > 0.0)
                .or(self.target_s);
            self.sharing = self.sharing.into_iter().chain([track.sharing]).min();
        }
    }

    /// What its owners, labels or name say. Failing those, a job that is mostly idle and was not seen to end is a session.
    fn kind(&self, seen: &Holds) -> Kind {
        if self.llm.is_some() && matches!(self.facts.name.role.kind, None | Some(Kind::Batch)) {
            return Kind::Service;
        }
        let totals = &seen.busiest.totals;
        let is_idle = Kind::looks_like_session(totals.observed_s(), totals.idle_part())
            && self.facts.outcome.is_none();
        self.facts
            .name
            .role
            .kind
            .unwrap_or(if is_idle { Kind::Session } else { Kind::Batch })
    }

    /// Its scheduler's end, if it was seen after that. If it went on working, only one of its containers had ended.
    fn ended_within(&self, seen: &Holds) -> Option<i64> {
        let end = self
            .facts
            .ended_at
            .filter(|end| (seen.first_at + 1..seen.last_at).contains(end))?;
        let has_idled_since = seen.busiest.totals.idle_lately_s()
            >= (seen.last_at - end - VACATED_MS) as f64 / 1000.0;
        let is_over = self.facts.outcome.is_some() && has_idled_since;
        (is_over && self.kind(seen) != Kind::Service).then_some(end)
    }

    /// The kind of its owner, if its name came from that or from its own.
    fn name_from(&self) -> Option<&str> {
        let owner = self
            .facts
            .controller
            .as_ref()
            .map(|(kind, _)| kind.as_str());
        self.facts.name.name_from().map(|own| owner.unwrap_or(own))
    }

    /// A service stays `running`, and so does a job whose start was missed, since its length says nothing of its speed.
    fn outcome(&self, seen: &Holds, duration_s: f64, over: bool, since: i64) -> Outcome {
        let has_ended = duration_s > 0.0
            && (over || self.ended_within(seen).is_some() || seen.all.iter().all(|held| held.left));
        let start_missed =
            self.started_at.is_none() && (self.start_unseen || seen.first_at - since < CUT_OFF_MS);
        match self.facts.outcome.unwrap_or(Outcome::Unknown) {
            _ if self.kind(seen) == Kind::Service || !has_ended => Outcome::Running,
            Outcome::Ok | Outcome::Unknown if start_missed => Outcome::Running,
            outcome => outcome,
        }
    }

    /// None for a job seen only once: exporters leave such a sample behind when a device changes hands.
    pub fn run(&self, over: bool, since: i64, context: SourceContext) -> Option<Run> {
        let seen = Holds::of(self)?;
        let (busiest, together, name) = (seen.busiest, seen.with_busiest(), &self.facts.name);
        let started_at = self.started_at.unwrap_or(seen.first_at).min(seen.last_at);
        let duration_s = (seen.last_at - started_at) as f64 / 1000.0;
        // A job that started just before its first sample was not missed.
        let monitored_from = if seen.first_at - started_at > STILL_RUNNING_MS {
            seen.first_at
        } else {
            started_at
        };
        let outcome = self.outcome(&seen, duration_s, over, since);
        let (gpu, profile) = resolve(busiest, context);
        let source = busiest
            .place
            .source
            .as_deref()
            .unwrap_or(CounterSource::Nvml.name());
        let may_read_low = doubt::may_read_low(
            context.catalog.get(&gpu),
            &profile,
            CounterSource::named(source),
        );
        let own_part = seen.own_part(together.len());
        let mut run = Run {
            workload: name.workload.as_str().into(),
            gpu,
            profile: if together.iter().map(|held| &held.place.profile).all_equal() {
                profile
            } else {
                MIXED.into()
            },
            duration_s: duration_s.into(),
            observed_s: busiest.totals.observed_s().round().into(),
            kind: Some(self.kind(&seen)),
            parent_id: name.role.parent.as_deref().map(Into::into),
            monitored_from: Some(monitored_from),
            llm: self
                .llm
                .as_ref()
                .map(|totals| totals.server().to_string().into()),
            policy: self.facts.policy.as_deref().map(Into::into),
            disrupted: self.facts.is_disrupted.then_some(true),
            team: name.team.as_deref().map(Into::into),
            held_part: Some(own_part.mean(seen.first_at, seen.last_at))
                .filter(|part| *part < 1.0)
                .into(),
            held_steps: (!own_part.is_level()).then(|| own_part.to_string().into()),
            counter_source: Some(source.into()),
            outcome,
            target_s: self.target_s.into(),
            time_limit_s: self.facts.time_limit_s.into(),
            name_from: self.name_from().map(Into::into),
            cluster: context.cluster.or(self.cluster.as_deref()).map(Into::into),
            scheduler: Some(name.scheduler.as_str().into()),
            job_id: Some(name.id.as_str().into()),
            owner: (name.owner != name.scheduler).then(|| name.owner.as_str().into()),
            started_at: Some(started_at),
            submitted_at: self
                .facts
                .submitted_at
                .filter(|at| *at <= started_at && !self.follows_namesake),
            node: busiest.place.node.as_deref().map(Into::into),
            gpu_uuid: Some(busiest.place.gpu_uuid.as_str().into()),
            gpu_count: (together.len() > 1).then_some(together.len() as u32),
            ..Run::default()
        };
        busiest.totals.fill(&mut run, may_read_low);
        if busiest.background.has_other_work() {
            run.counters_doubtful = Some(true);
        }
        let fullest = seen.fullest();
        fullest
            .totals
            .fill_memory(&mut run, fullest.background_memory());
        if run.memory_total_mib.get().is_none() {
            run.memory_used_mib = run
                .memory_used_mib
                .get()
                .filter(|mib| context.catalog.could_hold(&run.gpu, *mib))
                .into();
        }
        if run.clients.is_some() {
            run.sharing = self.sharing;
        }
        if let Some(ended_at) = self.ended_within(&seen) {
            leave_out_the_end(&mut run, (seen.last_at - ended_at) as f64 / 1000.0);
        }
        Some(run)
    }
}

/// An exporter may go on naming a pod that has ended. Those `seconds` are taken for idle, which can only overstate its load.
fn leave_out_the_end(run: &mut Run, seconds: f64) {
    let observed = run.observed_s.get().unwrap_or(0.0);
    let stretch = observed / (observed - seconds).max(1.0);
    for counter in Counter::ALL {
        let reading = counter.column(run);
        *reading = reading.get().map(|mean| (mean * stretch).min(1.0)).into();
    }
    for time in [&mut run.duration_s, &mut run.observed_s, &mut run.idle_s] {
        *time = time
            .get()
            .map(|time| (time - seconds).max(0.0).round())
            .into();
    }
    (run.gaps, run.gap_s, run.wakes) = Default::default();
    // Its mean power is lowered by the idle end too, by an amount that is not known.
    if seconds * 1000.0 > VACATED_MS as f64 {
        run.power_w = None.into();
    }
}

/// The devices on which a job was seen more than once.
struct Holds<'a> {
    all: Vec<&'a Hold>,
    busiest: &'a Hold,
    first_at: i64,
    last_at: i64,
}

impl<'a> Holds<'a> {
    fn of(job: &'a OpenJob) -> Option<Self> {
        let all = job.devices.values().map(Box::as_ref);
        let all = all
            .filter(|held| held.totals.samples > 1 || held.totals.observed_s() > 1.0)
            .collect_vec();
        Some(Self {
            busiest: all
                .iter()
                .max_by(|a, b| a.totals.mean_load().total_cmp(&b.totals.mean_load()))?,
            first_at: all.iter().map(|held| held.totals.first_at).min()?,
            last_at: all.iter().map(|held| held.totals.last_at).max()?,
            all,
        })
    }

    /// The busiest, and those that the job held at the same time.
    fn with_busiest(&self) -> Vec<&'a Hold> {
        let Totals {
            first_at, last_at, ..
        } = self.busiest.totals;
        let overlaps =
            |held: &Hold| held.totals.first_at <= last_at && held.totals.last_at >= first_at;
        self.all
            .iter()
            .copied()
            .filter(|held| overlaps(held) || std::ptr::eq(*held, self.busiest))
            .collect()
    }

    /// The part of `devices` that was its own: less where it shared one, or had one only at times.
    fn own_part(&self, devices: usize) -> Steps {
        let totals = || self.all.iter().map(|held| &held.totals);
        let changes = totals().flat_map(|totals| {
            totals
                .own_part
                .times_ms()
                .chain([totals.first_at, totals.last_at])
        });
        let mut steps = Steps::default();
        for time in changes
            .map(|time| time.max(self.first_at))
            .filter(|time| *time < self.last_at)
            .sorted()
            .dedup()
        {
            let held = totals().filter(|totals| (totals.first_at..totals.last_at).contains(&time));
            steps.push(
                time,
                (held.fold(0.0, |sum, totals| sum + totals.own_part.at(time)) / devices as f64)
                    .min(1.0),
            );
        }
        steps
    }

    /// The one with the highest memory peak. Among equals, the busiest.
    fn fullest(&self) -> &'a Hold {
        let all = self.all.iter().copied().chain([self.busiest]);
        all.max_by_key(|held| {
            held.totals
                .peak_mib(held.background_memory())
                .map(f64::to_bits)
        })
        .unwrap_or(self.busiest)
    }
}

/// The one GPU model that the site's listing gives a node. Telemetry may name the node with its domain, or with a port.
fn model_of_node<'a>(name: &str, context: SourceContext<'a>) -> Option<&'a str> {
    let site = context.site?;
    let node = site
        .node(name)
        .or_else(|| site.node(name.split([':', '.']).next()?))?;
    node.devices
        .iter()
        .map(|devices| devices.gpu.as_deref())
        .all_equal_value()
        .ok()
        .flatten()
}

/// A name that does not resolve is recorded as unknown, so that the run is not lost.
fn resolve(held: &Hold, context: SourceContext) -> (arcstr::ArcStr, arcstr::ArcStr) {
    let Place {
        product,
        profile,
        node,
        ..
    } = &held.place;
    let model = node
        .as_deref()
        .and_then(|name| model_of_node(name, context))
        .or(context.gpu);
    let clues = Clues {
        model,
        memory_mib: held.totals.memory_total.map(|bytes| bytes / MIB),
        pci_id: None,
    };
    let attempts = [
        (product.as_str(), profile.as_str()),
        (product, UNKNOWN),
        (UNKNOWN, profile),
    ];
    let found = attempts
        .into_iter()
        .find_map(|(gpu, profile)| context.catalog.resolve(gpu, profile, clues).ok());
    found.unwrap_or((UNKNOWN.into(), UNKNOWN.into()))
}
