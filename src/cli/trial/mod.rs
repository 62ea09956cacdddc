//! `migtune trial`

mod child;
mod devices;

use std::{ffi::OsString, time::Duration};

use clap::Args;
use devices::TrialDevice;
use itertools::Itertools;

use super::{advice_table, flags::node::NodeFlags, inputs::AdvisorFlags, output};
use crate::{
    advisor::{Advisor, Query},
    daemon::ticks,
    error::{Error, Result},
    exporter::Sampler,
    formats::units,
    history::{self, Runs, Store, Workload},
    model::{
        Outcome, Run,
        codes::Memory,
        counter::{Activity, CounterSource},
        display,
        run::{MAX_TEXT, TRIAL},
    },
    recorder::{HoldTotals, JobSample},
    usage::DecidedWorkload,
};

/// Without --profiles: one run to measure against, one on a small slice, and one to confirm.
const MAX_CHOSEN: usize = 3;
/// A command that ran this long would have been seen on the device, had it used it.
const SURELY_SEEN_S: f64 = 3.0;
/// dcgm-exporter's page changes every 30 s, and then shows the mean of the 30 s before.
const DCGM_EXPORTER_LAG_MS: i64 = 60_000;
/// On an H200, GPM's counters of SMs and DRAM show work this much later.
const GPM_LAG_S: f64 = 0.1;

#[derive(Args)]
#[command(mut_arg("workload", |arg| arg.required(true).value_name("NAME").help("The name to record the runs under")))]
#[command(mut_arg("profiles", |arg| arg.help("The profiles to run on [default: those that teach the most]")))]
#[command(mut_arg("work", |arg| arg.help("Marks the command as a shortened run of this many units. It proves no memory size")))]
pub(super) struct TrialArguments {
    #[command(flatten)]
    query: Query,
    /// Stop the command after this long, and keep only its counters. It proves no memory size
    #[arg(long, value_name = "DURATION", value_parser = units::interval)]
    stop_after: Option<Duration>,
    /// A SQLite file, or a postgres:// URL
    #[arg(
        long,
        value_name = "DB",
        env = "MIGTUNE_HISTORY",
        hide_env_values = true,
        default_value = "migtune.db"
    )]
    history: String,
    #[command(flatten)]
    advisor: AdvisorFlags,
    /// The job's command
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    node: NodeFlags,
}

struct Trials<'a> {
    arguments: &'a TrialArguments,
    workload: &'a str,
    advisor: Advisor,
    store: Store,
    sampler: Sampler,
    done: Vec<Run>,
}

/// Engine activity does not lag, and SMs cannot be active for longer than the engine is.
fn make_up_for_lag(run: &mut Run, seconds: f64) {
    let (factor, most) = (
        1.0 + GPM_LAG_S / seconds,
        run.gr_engine_active.get().unwrap_or(1.0),
    );
    for reading in [
        &mut run.sm_active,
        &mut run.sm_occupancy,
        &mut run.tensor_active,
        &mut run.dram_active,
    ] {
        *reading = reading
            .get()
            .map(|low| (low * factor).min(most).max(low))
            .into();
    }
}

pub(super) async fn run(arguments: TrialArguments) -> Result<()> {
    let workload = arguments.query.workload.as_deref().unwrap_or("").trim();
    if workload.is_empty() || workload.len() > MAX_TEXT || workload.contains(char::is_control) {
        return Err(Error::Usage(format!(
            "--workload must be a name of 1 to {MAX_TEXT} bytes, on one line"
        )));
    }
    let advisor = arguments.advisor.advisor()?;
    let sampler = arguments.node.sampler(&advisor.catalog)?;
    let store = Store::open(&arguments.history, true).await?;
    let mut trials = Trials {
        arguments: &arguments,
        workload,
        advisor,
        store,
        sampler,
        done: Vec::new(),
    };
    let outcome = trials.run_all().await;
    trials.store.close().await;
    outcome
}

impl Trials<'_> {
    async fn run_all(&mut self) -> Result<()> {
        let mut interrupted = std::pin::pin!(child::interruption()?);
        let given = std::env::var("CUDA_VISIBLE_DEVICES").ok();
        let most = match self.arguments.query.profiles.len() {
            _ if given.is_some() => 1,
            0 => MAX_CHOSEN,
            asked => asked,
        };
        while self.done.len() < most {
            let snapshot = self.sampler.sample().await;
            let mut free = match &given {
                Some(name) => vec![devices::given(&snapshot, name)?],
                None => devices::idle(&snapshot)?,
            };
            let model = self
                .done
                .first()
                .map(|run| run.gpu.to_string())
                .or(self.model()?);
            free.retain(|device| model.as_ref().is_none_or(|model| device.model == *model));
            // Locked while choosing, so that no other trial takes the same one.
            let free = free
                .into_iter()
                .filter_map(|device| Some((device.lock()?, device)))
                .collect_vec();
            let Some(position) = self
                .choose(&free.iter().map(|(_, device)| device).collect_vec())
                .await?
            else {
                break;
            };
            let Some((_lock, device)) = free.into_iter().nth(position) else {
                break;
            };

            tracing::info!("running on {} ({})", device.id.profile, device.uuid);
            let Some(run) = self
                .run_on(&device, given.is_none(), interrupted.as_mut())
                .await?
            else {
                return Err(Error::Unavailable(format!(
                    "interrupted; the run on {} was not recorded",
                    device.id.profile
                )));
            };
            tracing::info!(
                "{}: {} after {}",
                run.profile,
                run.outcome.name(),
                display::show_duration(run.duration_s.get().unwrap_or(0.0))
            );
            self.store.add([Ok(vec![run.clone()])]).await?;
            if run.outcome == Outcome::Failed {
                return Err(Error::Unavailable(format!(
                    "the command failed on {}, which says nothing of its size; fix it first",
                    run.profile
                )));
            }
            self.done.push(run);
        }
        let report = self.report(&self.done[0].gpu).await?;
        output::print(|out| advice_table::write(out, &report, output::Length::default(), false))
    }

    fn model(&self) -> Result<Option<String>> {
        let named = self
            .arguments
            .query
            .gpu
            .as_deref()
            .map(|name| self.advisor.catalog.model(name, Default::default()));
        Ok(named
            .transpose()
            .map_err(Error::Usage)?
            .map(|model| model.to_string()))
    }

    async fn report(&self, model: &str) -> Result<Vec<DecidedWorkload>> {
        let workloads = history::group(&self.store.all_runs().await?.by_name());
        let its_own = workloads
            .iter()
            .filter(|workload| workload.name == self.workload);
        let runs: Runs = its_own
            .flat_map(Workload::runs)
            .filter(|run| run.gpu == model)
            .collect();
        let query = Query {
            workload: (runs.count() > 0).then(|| self.workload.into()),
            gpu: None,
            work: None,
            profiles: Vec::new(),
            ..self.arguments.query.clone()
        };
        self.advisor.advise(runs, &query)
    }

    /// The device to run on next, or None when the trials are done.
    async fn choose(&self, free: &[&TrialDevice]) -> Result<Option<usize>> {
        let none_free = |wanted: &str| {
            let profiles = free
                .iter()
                .map(|device| &device.id.profile)
                .unique()
                .join(", ");
            Error::Unavailable(format!(
                "no idle {wanted} on this node (idle: {})",
                if free.is_empty() { "none" } else { &profiles }
            ))
        };
        let is = |device: &TrialDevice, name: &str| {
            self.advisor
                .gpu(&device.model)
                .resolve_profile(name)
                .is_ok_and(|p| p.name == device.id.profile)
        };
        let asked = &self.arguments.query.profiles;
        if !asked.is_empty() {
            // All are checked before the first run, which may take hours.
            let positions = asked[self.done.len()..].iter().map(|name| {
                free.iter()
                    .position(|device| is(device, name))
                    .ok_or_else(|| none_free(name))
            });
            return Ok(positions.collect::<Result<Vec<_>>>()?.first().copied());
        }
        let untried = (0..free.len()).filter(|at| {
            self.done
                .iter()
                .all(|run| run.profile != free[*at].id.profile)
        });
        let by_size = untried
            .sorted_by_key(|at| self.advisor.gpu(&free[*at].model).id(&free[*at].id.profile))
            .collect_vec();
        let Some(&largest) = by_size.last() else {
            return if self.done.is_empty() {
                Err(none_free("instance"))
            } else {
                Ok(None)
            };
        };
        let decided = self.report(&free[largest].model).await?.pop();
        let advice = decided
            .as_ref()
            .map(DecidedWorkload::advice)
            .filter(|advice| !advice.candidates.is_empty());
        // A shortened run means something only beside another of its kind.
        let needs_reference = self.done.is_empty() && self.arguments.query.work.is_some();
        let (Some(advice), false) = (advice, needs_reference) else {
            return Ok(Some(largest));
        };
        let share = |name: &str| advice.candidate(name).map(|candidate| candidate.share);
        let may_fit = |at: &usize| {
            advice
                .candidate(&free[*at].id.profile)
                .is_some_and(|c| c.memory != Memory::TooSmall)
                && free[*at].model == advice.gpu
        };
        let possible = by_size.into_iter().filter(may_fit).collect_vec();
        let gap = |at: &usize| {
            Some(
                (share(&free[*at].id.profile)? / share(advice.next_trial.as_deref()?)?)
                    .ln()
                    .abs(),
            )
        };
        let nearest = possible
            .iter()
            .filter_map(|at| Some((*at, gap(at)?)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(at, _)| at);
        if nearest.is_some() || !self.done.is_empty() {
            return Ok(nearest);
        }
        possible
            .first()
            .map(|at| Some(*at))
            .ok_or_else(|| none_free("instance with enough memory"))
    }

    async fn run_on(
        &mut self,
        device: &TrialDevice,
        select: bool,
        interrupted: impl Future<Output = ()>,
    ) -> Result<Option<Run>> {
        let (arguments, started_at) = (self.arguments, chrono::Utc::now().timestamp_millis());
        let (mut totals, mut source) = (HoldTotals::default(), None);
        let watch = async {
            // Often, since a trial is short and its memory peak decides.
            let mut ticks = ticks(arguments.node.interval.min(Duration::from_secs(1)));
            ticks.tick().await;
            loop {
                ticks.tick().await;
                let snapshot = self.sampler.sample().await;
                let Some((board, instance)) = device.find(&snapshot) else {
                    continue;
                };
                source = instance.activity_source.or(source);
                let others = board.instances.iter().filter(|other| {
                    other.id != instance.id && (other.holds_memory() || !other.jobs.is_empty())
                });
                let lag_ms = match instance.activity_source {
                    Some(CounterSource::DcgmExporter) => DCGM_EXPORTER_LAG_MS,
                    Some(CounterSource::Dcgm) => arguments.node.interval.as_millis() as i64,
                    _ => 0,
                };
                totals.add(&JobSample {
                    at: snapshot.at,
                    // Until then, the reading is still partly of the time before the command.
                    activity: if snapshot.at - started_at < lag_ms {
                        Activity::default()
                    } else {
                        instance.activity
                    },
                    // Until the command has made its CUDA context, the reading is the idle instance's.
                    memory_used: instance
                        .memory_used
                        .filter(|_| instance.holds_memory())
                        .into_iter()
                        .chain(instance.memory_peak)
                        .reduce(f64::max),
                    memory_total: instance.memory_total,
                    doubtful: instance.doubtful,
                    neighbours: others.count() as u32,
                    ..JobSample::default()
                });
            }
        };
        let ending = tokio::select! {
            ending = child::run(&arguments.command, select.then_some(&device.uuid), arguments.stop_after, interrupted) => ending?,
            never = watch => never,
        };
        let Some((outcome, seconds)) = ending else {
            return Ok(None);
        };
        let mut run = Run {
            workload: self.workload.into(),
            gpu: device.model.as_str().into(),
            profile: device.id.profile.as_str().into(),
            duration_s: seconds.into(),
            work: arguments.query.work.into(),
            counter_source: source.map(|source| source.name().into()),
            outcome,
            scheduler: Some(TRIAL.into()),
            started_at: Some(started_at),
            node: Some(self.sampler.node.as_str().into()),
            gpu_uuid: Some(device.id.gpu_uuid.as_str().into()),
            ..Run::default()
        };
        totals.fill(&mut run, false);
        if source == Some(CounterSource::Gpm) {
            make_up_for_lag(&mut run, seconds);
        }
        if run.memory_used_mib.get().is_none() && outcome.did_work() {
            let unseen = format!(
                "the command was never seen to hold memory on {}",
                device.uuid
            );
            if seconds >= SURELY_SEEN_S {
                return Err(Error::Unavailable(format!(
                    "{unseen}, so the run was not recorded; check that it follows CUDA_VISIBLE_DEVICES"
                )));
            }
            tracing::warn!("{unseen}, so the run proves no memory size");
        }
        Ok(Some(run))
    }
}
