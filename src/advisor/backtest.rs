//! Chooses the runs that a backtest is given. It must not know how a prediction is scored, which is up to `tuning`.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    Advisor, Query, WorkloadFilter,
    history_facts::HistoryFacts,
    sizing::{gpu_at_site, sizing_options},
};
use crate::{
    error::Result,
    history::Workload,
    model::{Run, Site},
    tuning::{self, SizingOptions, TrackRecord, Tuner, backtest::Backtest},
    usage::DecidedWorkload,
};

/// Checks the predictions against the real runs, for each workload that `query` asks about and each GPU model that it
/// ran on. The site plays no part. Fails if `query` is not valid.
pub(super) fn run(
    advisor: &Advisor,
    workloads: Arc<[Workload]>,
    query: &Query,
) -> Result<Backtest> {
    let facts = HistoryFacts::of(&workloads);
    let options = sizing_options(advisor, query, &facts)?;
    let filter = WorkloadFilter::new(&advisor.catalog, query)?;
    let analysis = advisor.analyse(workloads, &Site::default(), query, None)?;

    let mut backtest = Backtest::default();
    let shown = filter.apply(&analysis.decided_workloads);
    backtest.track_records = TrackRecord::by_model(shown.iter().map(DecidedWorkload::advice));
    for model in facts.models() {
        let gpu = gpu_at_site(advisor, &analysis.site, model);
        let tuner = Tuner::new(gpu, &advisor.prior);
        for workload in analysis.workloads.iter() {
            if workload.models().contains(model) && filter.shows(&workload.name, model) {
                let mut runs = workload.runs();
                runs.retain(|run| run.gpu == *model);
                let limits = facts.stand_in_limits(workload, model, &tuner.gpu);
                limits.fill_in(&mut runs);
                add_workload(&mut backtest, &tuner, &runs, &options);
            }
        }
    }
    Ok(backtest)
}

/// Adds to `backtest` the checks of one workload's runs on one GPU model. The runs of each setting, such as a batch
/// size, are checked apart. Then all are used together to check the predictions for sharing a device.
fn add_workload(backtest: &mut Backtest, tuner: &Tuner, runs: &[Run], options: &SizingOptions) {
    let runs = runs.iter().collect_vec();
    for runs_of_setting in tuning::by_setting(&runs).values() {
        backtest.add(tuner, runs_of_setting, options);
    }
    backtest.add_sharing(tuner, &runs);
}
