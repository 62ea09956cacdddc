//! A renewal on Slurm's controller: it feeds the server, installs the Lua module, moves pending jobs, and reports.
//!
//! Only this folder runs Slurm's commands. It decides nothing about a workload: the module says what each job may have.

mod backlog;
mod blocking_limits;
mod choice;
mod client;
mod controller;
mod devices;
mod feed;
mod forecast;
mod install;
mod module;
mod queue;
mod request;
mod saved_job;
mod survey;
#[cfg(test)]
mod tests;
mod update;

use std::{path::PathBuf, time::Instant};

pub(crate) use client::ServerClient;
use controller::Controller;
use module::Module;
use queue::QueuedJob;

use crate::{
    error::{Error, Result},
    model::policy::Mode,
    schedulers::slurm::policy::with_blocking_limits,
};

/// What one renewal is to do.
pub(crate) struct RenewalSettings {
    /// `Off` removes the module.
    pub mode: Mode,
    pub has_trials: bool,
    pub valid_s: f64,
    /// The time until the next renewal.
    pub interval_s: f64,
    /// None puts the module beside slurm.conf.
    pub module_path: Option<PathBuf>,
    /// Whether only to say which jobs would be moved.
    pub is_dry_run: bool,
}

/// One renewal, while it runs.
struct RenewalRun<'a> {
    settings: &'a RenewalSettings,
    server: &'a ServerClient,
    controller: Controller,
    module_path: PathBuf,
    /// Is given a line for each job that is moved.
    tell: &'a dyn Fn(&str),
}

/// Does one renewal, and gives `tell` a line for each job that it moves. Fails if any part of it fails, although the
/// other parts may have been done.
pub(crate) async fn renew(
    settings: &RenewalSettings,
    server: &ServerClient,
    tell: &dyn Fn(&str),
) -> Result<()> {
    let controller = Controller::ask().await?;
    let beside_slurm_conf = controller.folder.join("migtune.lua");
    let run = RenewalRun {
        module_path: settings.module_path.clone().unwrap_or(beside_slurm_conf),
        settings,
        server,
        controller,
        tell,
    };
    if settings.is_dry_run {
        return run.rehearse().await;
    }
    let _lock = install::lock(&run.module_path)?;
    if settings.mode == Mode::Off {
        run.turn_off().await
    } else {
        run.feed_install_and_move().await
    }
}

impl RenewalRun<'_> {
    /// Fetches the module for `mode`, and returns it with the query that reports it as installed.
    async fn fetch(&self, mode: Mode) -> Result<(Module, String)> {
        let has_trials = self.settings.has_trials && mode == Mode::Apply;
        let fetched = self
            .server
            .slurm_policy(mode, has_trials, self.settings.valid_s)
            .await?;
        let mut text = fetched.text;
        if mode == Mode::Apply && self.controller.enforces_associations {
            text = with_blocking_limits(&text, &blocking_limits::all().await?);
        }
        Ok((Module::load(text)?, fetched.report))
    }

    /// Moves the pending jobs as `module` allows. Without a module, every job gets its first request back.
    async fn move_jobs(&self, module: Option<&Module>) -> Result<()> {
        if !self.controller.can_change_gpu_types() {
            return Ok(());
        }
        let queue = survey::plan(&self.controller, module, self.settings.interval_s).await?;
        let mut faults = queue.faults;
        let mut never_started = Vec::new();
        for planned in &queue.moves {
            if self.settings.is_dry_run {
                (self.tell)(&format!("would move {planned}"));
                continue;
            }
            match update::carry_out(&self.controller, planned).await {
                Ok(true) => (self.tell)(&format!("moved {planned}")),
                Ok(false) => continue,
                Err(fault) => faults.push(fault),
            }
            if planned.is_slices_failure() {
                never_started.push(planned.job.given_up());
            }
        }
        if !never_started.is_empty() {
            let sent = feed::send_pending_jobs(self.server, &never_started).await;
            faults.extend(sent.err());
        }
        let count = faults.len();
        match faults.into_iter().next() {
            None => Ok(()),
            Some(only) if count == 1 => Err(only),
            Some(first) => Err(Error::io(
                format!("{count} jobs had faults. The first"),
                first,
            )),
        }
    }

    async fn rehearse(&self) -> Result<()> {
        if !self.controller.can_change_gpu_types() {
            (self.tell)("would move no pending job, which needs Slurm 23.02 or later");
        }
        if self.settings.mode == Mode::Off {
            return self.move_jobs(None).await;
        }
        let (module, _) = self.fetch(self.settings.mode).await?;
        self.move_jobs(Some(&module)).await
    }

    /// The server is told last, so that the policy can be turned off while the server is down.
    async fn turn_off(&self) -> Result<()> {
        install::remove(&self.module_path, &self.controller).await?;
        let moved = self.move_jobs(None).await;
        self.server.report("for=slurm&mode=off", None).await?;
        moved
    }

    /// Fails if Slurm hides users' jobs from each other, and the server would show them to all.
    async fn check_privacy(&self) -> Result<()> {
        if self.controller.hides_jobs().await? && self.server.is_open_to_all().await? {
            let cause =
                "give the server MIGTUNE_PRIVATE=true, or it would show jobs that Slurm hides";
            return Err(Error::io("PrivateData", cause));
        }
        Ok(())
    }

    /// Sends every job that the server may lack, and keeps `sent_until` at how far that has come. The newest jobs go
    /// first, so that an old day that the server refuses cannot hold them back.
    async fn send_backlog(&self, jobs: &[QueuedJob], sent_until: &mut Option<i64>) -> Result<()> {
        let last_time = self.server.jobs_sent_until().await?;
        let batches = backlog::batches(last_time, chrono::Utc::now().timestamp());
        let Some((newest, older)) = batches.split_last() else {
            return Ok(());
        };
        feed::send_jobs(self.server, jobs, &newest.span).await?;
        let started = Instant::now();
        for batch in older {
            if started.elapsed() > backlog::LONGEST_CATCH_UP {
                let cause = "there are more jobs than one renewal can send, so the next will go on";
                return Err(Error::io("sacct", cause));
            }
            feed::send_jobs(self.server, jobs, &batch.span).await?;
            *sent_until = Some(batch.completes_until);
        }
        *sent_until = Some(newest.completes_until);
        Ok(())
    }

    async fn feed(&self, sent_until: &mut Option<i64>) -> Result<()> {
        self.check_privacy().await?;
        let moves_pending_jobs =
            self.settings.mode == Mode::Apply && self.controller.can_change_gpu_types();
        let jobs = queue::all(&self.controller).await?;
        feed::send_site(self.server, &self.controller, moves_pending_jobs).await?;
        self.send_backlog(&jobs, sent_until).await?;
        if !moves_pending_jobs {
            feed::send_pending_jobs(self.server, &jobs).await?;
        }
        Ok(())
    }

    /// A server that could not be fed may have missed a failure. The module then only advises, so that pending jobs
    /// get their first requests back. They also do if no module can be fetched. The last one then stays until it
    /// expires, unless the mode is `advise`: that module may be one that applies.
    async fn feed_install_and_move(&self) -> Result<()> {
        let mut sent_until = None;
        let fed = self.feed(&mut sent_until).await;
        let mode = match &fed {
            Ok(()) => self.settings.mode,
            Err(_) => Mode::Advise,
        };
        let (module, mut report) = match self.fetch(mode).await {
            Ok(fetched) => fetched,
            Err(fault) => {
                if self.settings.mode == Mode::Advise {
                    install::remove(&self.module_path, &self.controller).await?;
                }
                if let Err(another) = self.move_jobs(None).await {
                    tracing::warn!("{another}");
                }
                return fed.and(Err(fault));
            }
        };
        install::replace(&self.module_path, &module.text, &self.controller).await?;
        for warning in module.warnings() {
            tracing::warn!("{warning}");
        }
        let moved = self.move_jobs(Some(&module)).await;
        let outcome = fed
            .map_err(|fault| Error::io("the policy only advises, for want of the jobs", fault))
            .and(moved);
        let mut fault = outcome.as_ref().err().map(ToString::to_string);
        if let Some(why) = self.controller.why_module_is_unused() {
            tracing::warn!("{why}");
            fault.get_or_insert(why.into());
        }
        if let Some(moment) = sent_until {
            report += &format!("&jobs_sent_until={moment}");
        }
        let reported = self.server.report(&report, fault.as_deref()).await;
        outcome.and(reported)
    }
}
