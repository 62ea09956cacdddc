//! What weakens the advice.

use itertools::Itertools;

use crate::{
    hardware::ProfileId,
    model::{
        Outcome, Run,
        display::{show_count, show_number},
        doubt,
    },
    tuning::{
        TrackRecord,
        advice::Reason,
        assessment::Assessment,
        codes::{Basis, Code},
        evidence::{
            load::{is_partly_observed, preferring_own_activity},
            need::Readings,
            work::{usual_work, with_work},
        },
    },
};

fn caveat(applies: bool, code: Code, message: &str) -> Option<Reason> {
    applies.then(|| Reason::new(code, message))
}

impl Assessment<'_> {
    pub(super) fn caveats(&self, chosen: Option<ProfileId>) -> Vec<Reason> {
        let disagree = "its runs do not look like one job, so each is judged by its own counters; `work` would settle it";
        let changed =
            "its recent runs no longer match the earlier ones; the recent ones are trusted";
        let traits = &self.evidence.traits;
        let each = [
            self.unmeasurable_target(),
            caveat(self.speed.runs_disagree, Code::RunsDisagree, disagree),
            self.assumed_work(),
            self.odd_runs(),
            caveat(
                traits.takes_several_attempts,
                Code::SeveralAttempts,
                "the attempts of each job are added up, less any work that its scheduler says was lost",
            ),
            self.shared_device(),
            self.memory.out_of_memory.map(|size| self.oom_reason(size)),
            caveat(self.evidence.has_changed(), Code::RunsChanged, changed),
            self.doubtful_counters(),
            self.partial_telemetry(),
            self.timeouts(),
            self.unknown_outcomes(),
            chosen.and_then(|profile| self.weak_basis(profile)),
            self.missing_figures(),
            chosen.and_then(|profile| self.source_of_memory(profile)),
        ];
        each.into_iter().flatten().collect()
    }

    /// `2 runs`, for the runs of which `test` holds. None if there are none.
    pub(super) fn runs_that(&self, test: impl Fn(&Run) -> bool) -> Option<String> {
        let count = self.evidence.all().filter(|run| test(run)).count();
        (count > 0).then(|| show_count(count, "run"))
    }

    fn unmeasurable_target(&self) -> Option<Reason> {
        let limit = self.targets.unmeasurable.first()?;
        Some(Reason::new(
            Code::TargetUnmeasurable,
            format!(
                "no run has a {}, so {limit} cannot be checked",
                limit.metric.name()
            ),
        ))
    }

    /// Where neither the catalog nor a run says how much memory a slice has.
    fn source_of_memory(&self, profile: ProfileId) -> Option<Reason> {
        let slice = &self.evidence.gpu[profile];
        let (mib, source) = match self.memory.usable_mib[profile] {
            Some(mib) if slice.has_memory_from_site => (mib, "as the site's listing reports"),
            Some(_) => return None,
            None => (
                slice.cautious_memory_mib()?,
                "a cautious figure from its name",
            ),
        };
        let message = format!(
            "the catalog lacks the memory of {}, so it is taken as {mib:.0} MiB, {source}",
            slice.name
        );
        Some(Reason::new(Code::MemoryNotInCatalog, message))
    }

    fn shared_device(&self) -> Option<Reason> {
        let runs = preferring_own_activity(&self.evidence.all().collect_vec());
        if runs
            .iter()
            .any(|run| !run.has_own_activity() && Readings::of(self.evidence.gpu, run).is_some())
        {
            let message = "it shared its device, so the activity shown is not its own, and may be far too high";
            return Some(Reason::new(Code::OthersActivity, message));
        }
        let message =
            "it shares its device, so only the time in which it was alone shows its activity";
        caveat(
            self.evidence.traits.shared_part.is_some(),
            Code::SharedDevice,
            message,
        )
    }

    fn odd_runs(&self) -> Option<Reason> {
        let count = self.evidence.traits.odd_runs;
        let message = format!(
            "its speed is judged without {} unlike the others",
            show_count(count, "run")
        );
        caveat(count > 0, Code::OddRuns, &message)
    }

    fn assumed_work(&self) -> Option<Reason> {
        if !self.speed.per_work || self.options.work.is_some() {
            return None;
        }
        let sized = with_work(self.evidence);
        let message = format!(
            "its runs differ in work; durations are for {}, or give --work",
            show_number(usual_work(&sized)?)
        );
        caveat(
            !sized.iter().map(|run| run.work.get()).all_equal(),
            Code::WorkAssumed,
            &message,
        )
    }

    fn doubtful_counters(&self) -> Option<Reason> {
        let runs = self.runs_that(|run| {
            run.outcome.did_work() && doubt::of_stored_run(self.evidence.gpu, run)
        })?;
        Some(Reason::new(
            Code::CountersDoubtful,
            format!("the counters of {runs} may be wrong, and were not used"),
        ))
    }

    fn partial_telemetry(&self) -> Option<Reason> {
        let runs = self.runs_that(|run| run.outcome.did_work() && is_partly_observed(run))?;
        Some(Reason::new(
            Code::PartlyObserved,
            format!("telemetry covers too little of {runs} to size the job by"),
        ))
    }

    fn timeouts(&self) -> Option<Reason> {
        let runs = self.runs_that(|run| run.outcome == Outcome::Timeout)?;
        Some(Reason::new(
            Code::TimedOut,
            format!("{runs} hit the time limit"),
        ))
    }

    fn unknown_outcomes(&self) -> Option<Reason> {
        let has = |outcome| self.evidence.all().any(|run| run.outcome == outcome);
        let message = "no run is known to have completed; add the scheduler's records";
        caveat(
            has(Outcome::Unknown) && !has(Outcome::Ok),
            Code::OutcomeUnknown,
            message,
        )
    }

    /// Names the readings that most of its runs have, and the measurements behind their rule.
    fn how_counters_were_read(&self) -> String {
        let by_h200 = "fitted to an H200 with fewer SMs, which is gentler than a slice";
        let rules = self
            .evidence
            .all()
            .filter_map(|run| Readings::of(self.evidence.gpu, run))
            .map(|found| match found {
                Readings::SmAndPower { .. } => ("SM activity and power", by_h200),
                Readings::EngineAndPower { .. } => ("engine activity and power", by_h200),
                Readings::Sm(_) => ("SM activity", "fitted to ten jobs on an A100's slices"),
                Readings::Engine(_) => ("engine activity alone", "checked on an A100's slices"),
            });
        let commonest = rules
            .sorted()
            .dedup_with_count()
            .max()
            .map(|(_, rule)| rule);
        let (readings, source) =
            commonest.unwrap_or(("activity counters", "checked on an A100's slices"));
        let message = format!(
            "it has not run on that size; the estimate is from {readings}, by a rule {source}"
        );
        match TrackRecord::factor_on_an_eighth(self.options.widening) {
            1.0 => message,
            factor => {
                format!(
                    "{message}; such bounds have held too seldom here, so they are widened by up to {factor:.2}x"
                )
            }
        }
    }

    fn weak_basis(&self, chosen: ProfileId) -> Option<Reason> {
        match self.shown(chosen).basis {
            Basis::Counters => Some(Reason::new(
                Code::FromCounters,
                self.how_counters_were_read(),
            )),
            Basis::Assumed => Some(Reason::new(
                Code::AssumedLinear,
                "with no usable counters, linear scaling is assumed",
            )),
            Basis::Measured | Basis::Curve => None,
        }
    }

    fn missing_figures(&self) -> Option<Reason> {
        let gpu = self.evidence.gpu;
        let message = || {
            format!(
                "SM counts of {} are not all known, so slices stand in for them",
                gpu.name
            )
        };
        (!gpu.has_sm_counts()).then(|| Reason::new(Code::FiguresMissing, message()))
    }
}
