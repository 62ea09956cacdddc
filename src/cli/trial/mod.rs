//! `migtune trial`: runs a command on one profile after another, records each run, and prints the advice. This module
//! never creates or destroys an instance, and knows no rule of sizing.

mod child;
mod choice;
mod devices;
mod watch;

use std::{ffi::OsString, fs::File, time::Duration};

use child::CommandEnding;
use choice::DeviceChoice;
use clap::Args;
use devices::TrialDevice;
use watch::DeviceWatch;

use super::{advice_table, flags::node::NodeFlags, inputs::AdvisorFlags, output};
use crate::{
    advisor::{Advisor, Query},
    error::{Error, Result},
    exporter::Sampler,
    formats::units,
    hardware::ModelClues,
    history::{self, Runs, Store, Workload},
    model::{
        Outcome, Run, display,
        run::{MAX_TEXT, TRIAL},
    },
    usage::DecidedWorkload,
};

/// Without --profiles: one run to measure against, one on a small slice, and one to confirm.
const MAX_CHOSEN: usize = 3;
/// A command that ran this long would have been seen on the device, had it used it.
const SURELY_SEEN_S: f64 = 3.0;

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

/// The trials of one `migtune trial`, which are all of one workload and on one GPU model.
struct TrialSeries<'a> {
    arguments: &'a TrialArguments,
    workload: &'a str,
    /// The value of CUDA_VISIBLE_DEVICES. If it is set, there is one trial, on that device.
    given_device: Option<String>,
    advisor: Advisor,
    store: Store,
    sampler: Sampler,
    done: Vec<Run>,
}

/// A device that other trials keep off until this is dropped.
struct LockedDevice {
    device: TrialDevice,
    _lock: File,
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
    let mut trials = TrialSeries {
        arguments: &arguments,
        workload,
        given_device: std::env::var("CUDA_VISIBLE_DEVICES").ok(),
        advisor,
        store,
        sampler,
        done: Vec::new(),
    };
    let outcome = trials.run_all().await;
    trials.store.close().await;
    outcome
}

impl TrialSeries<'_> {
    async fn run_all(&mut self) -> Result<()> {
        let mut interrupted = std::pin::pin!(child::interruption()?);
        while self.done.len() < self.most_trials() {
            let Some(locked) = self.lock_next_device().await? else {
                break;
            };
            let run = self.run_on(&locked.device, interrupted.as_mut()).await?;
            self.record(run).await?;
        }
        // The first choice either finds a device or fails, so there is a run.
        let report = self.advise(&self.done[0].gpu).await?;
        output::print(|out| advice_table::write(out, &report, output::ListLength::default(), false))
    }

    fn most_trials(&self) -> usize {
        if self.given_device.is_some() {
            return 1;
        }
        match self.arguments.query.profiles.len() {
            0 => MAX_CHOSEN,
            asked => asked,
        }
    }

    /// The GPU model of the first trial, or before that the model of `--gpu`. None if any model will do.
    fn required_model(&self) -> Result<Option<String>> {
        if let Some(first) = self.done.first() {
            return Ok(Some(first.gpu.to_string()));
        }
        let Some(name) = &self.arguments.query.gpu else {
            return Ok(None);
        };
        let model = self.advisor.catalog.model(name, ModelClues::default());
        Ok(Some(model.map_err(Error::Usage)?.to_string()))
    }

    async fn idle_devices(&mut self) -> Result<Vec<TrialDevice>> {
        let snapshot = self.sampler.sample().await;
        let mut idle = match &self.given_device {
            Some(name) => vec![devices::given(&snapshot, name)?],
            None => devices::idle(&snapshot)?,
        };
        if let Some(model) = self.required_model()? {
            idle.retain(|device| device.model == model);
        }
        Ok(idle)
    }

    /// The device to run on next, or None when the trials are done.
    async fn lock_next_device(&mut self) -> Result<Option<LockedDevice>> {
        // Every idle device is locked during the choice, so that no other trial takes the chosen one.
        let mut idle = Vec::new();
        let mut locks = Vec::new();
        for device in self.idle_devices().await? {
            if let Some(lock) = device.lock() {
                idle.push(device);
                locks.push(lock);
            }
        }
        let Some(chosen) = self.choose(&idle).await? else {
            return Ok(None);
        };
        let chosen_uuid = chosen.uuid.clone();
        let mut all = idle
            .into_iter()
            .zip(locks)
            .map(|(device, _lock)| LockedDevice { device, _lock });
        Ok(all.find(|locked| locked.device.uuid == chosen_uuid))
    }

    /// The `idle` device to run on next. None if a trial has run, and no other would teach anything.
    async fn choose<'d>(&'d self, idle: &'d [TrialDevice]) -> Result<Option<&'d TrialDevice>> {
        let query = &self.arguments.query;
        let choice = DeviceChoice {
            advisor: &self.advisor,
            idle,
        };
        if !query.profiles.is_empty() {
            return choice.first_asked_for(&query.profiles[self.done.len()..]);
        }

        let is_first_trial = self.done.is_empty();
        let mut untried = choice.untried_by_size(&self.done);
        let Some(&largest) = untried.last() else {
            if is_first_trial {
                return Err(choice.none_idle("instance"));
            }
            return Ok(None);
        };
        let Some(decided) = self.advise(&largest.model).await?.pop() else {
            return Ok(Some(largest));
        };
        let advice = decided.advice();
        // A shortened run means something only beside another of its kind.
        let needs_reference = is_first_trial && query.work.is_some();
        if advice.candidates.is_empty() || needs_reference {
            return Ok(Some(largest));
        }

        untried.retain(|device| choice::may_fit(device, advice));
        if let Some(nearest) = choice::nearest_to_next_trial(&untried, advice) {
            return Ok(Some(nearest));
        }
        if !is_first_trial {
            return Ok(None);
        }
        // The advice wants no trial, but the user asked for one.
        match untried.first() {
            Some(&smallest) => Ok(Some(smallest)),
            None => Err(choice.none_idle("instance with enough memory")),
        }
    }

    /// The advice for the workload, from the history's runs on one GPU model. Empty if there is no such run.
    async fn advise(&self, model: &str) -> Result<Vec<DecidedWorkload>> {
        let workloads = history::group(&self.store.all_runs().await?.by_name());
        let runs: Runs = workloads
            .iter()
            .filter(|workload| workload.name == self.workload)
            .flat_map(Workload::runs)
            .filter(|run| run.gpu == model)
            .collect();
        // To ask by name for a workload that has no runs is an error.
        let workload = match runs.count() {
            0 => None,
            _ => Some(self.workload.into()),
        };
        let query = Query {
            workload,
            gpu: None,
            work: None,
            profiles: Vec::new(),
            ..self.arguments.query.clone()
        };
        self.advisor.advise(runs, &query)
    }

    /// Runs the command on the device, and returns the run. Fails if `interrupted` comes first.
    async fn run_on(
        &mut self,
        device: &TrialDevice,
        interrupted: impl Future<Output = ()>,
    ) -> Result<Run> {
        tracing::info!("running on {} ({})", device.id.profile, device.uuid);
        let arguments = self.arguments;
        // The user's own CUDA_VISIBLE_DEVICES is passed on as it is.
        let device_to_select = match self.given_device {
            Some(_) => None,
            None => Some(device.uuid.as_str()),
        };
        let started_at = chrono::Utc::now().timestamp_millis();
        let mut watch = DeviceWatch::new(started_at, arguments.node.interval);
        let command = child::run(
            &arguments.command,
            device_to_select,
            arguments.stop_after,
            interrupted,
        );
        let ending = tokio::select! {
            ending = command => ending?,
            never = watch.keep_reading(&mut self.sampler, device) => match never {},
        };
        let Some(CommandEnding { outcome, seconds }) = ending else {
            return Err(Error::Unavailable(format!(
                "interrupted; the run on {} was not recorded",
                device.id.profile
            )));
        };

        let mut run = Run {
            workload: self.workload.into(),
            gpu: device.model.as_str().into(),
            profile: device.id.profile.as_str().into(),
            duration_s: seconds.into(),
            work: arguments.query.work.into(),
            outcome,
            scheduler: Some(TRIAL.into()),
            started_at: Some(started_at),
            node: Some(self.sampler.node.as_str().into()),
            gpu_uuid: Some(device.id.gpu_uuid.as_str().into()),
            ..Run::default()
        };
        watch.fill(&mut run, seconds);
        if run.memory_used_mib.get().is_none() && outcome.may_have_worked() {
            refuse_or_warn_of_unseen_command(device, seconds)?;
        }
        Ok(run)
    }

    /// Stores a run. Fails afterwards if the command failed, since further trials would fail too.
    async fn record(&mut self, run: Run) -> Result<()> {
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
        Ok(())
    }
}

/// A command that held no memory on its device ran somewhere else, unless it was too short to be seen.
fn refuse_or_warn_of_unseen_command(device: &TrialDevice, seconds: f64) -> Result<()> {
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
    Ok(())
}
