//! Decides what a scheduler is to do with each workload's requests. No I/O.

mod gates;
mod room;

use itertools::Itertools;
use room::Room;

use crate::{
    formats::{conventions::SiteNames, targets::TargetRules},
    hardware::Catalog,
    model::{
        display::show_time,
        fleet::Offer,
        policy::{Entry, LeftOut, Mode, Policy, Slice, Spelling},
    },
    schedulers::Scheduler,
    tuning::{
        codes::Metric,
        report::{Candidate, Recommendation},
    },
    usage::Books,
};

/// A failure can withdraw a workload only once it is recorded.
const STALE_HISTORY_MS: i64 = 2 * 86_400_000;

pub(crate) struct Maker<'a> {
    pub scheduler: Scheduler,
    pub mode: Mode,
    pub has_trials: bool,
    pub valid_s: f64,
    pub spelling: &'a Spelling,
    pub offer: &'a Offer,
    pub names: &'a SiteNames,
    pub rules: &'a TargetRules,
    pub catalog: &'a Catalog,
    /// Epoch milliseconds.
    pub now: i64,
}

fn message(advice: &Recommendation, slice: &Candidate) -> String {
    let stretch = if advice.kind.is_open_ended() { 1.0 } else { slice.slowdown };
    let saved = 100.0 * (1.0 - slice.share * stretch);
    let bursts =
        slice.burst_slowdown.map(|factor| format!(", and bursts of work up to {factor:.1}x")).unwrap_or_default();
    let verb = if advice.firm { "fits" } else { "may fit" };
    format!(
        "this job {verb} on a {} slice, which saves {saved:.0}% of its GPU time. It should take {:.2}x as long{bursts}",
        slice.profile, slice.slowdown
    )
}

impl Maker<'_> {
    pub fn policy(&self, all: &[&Books]) -> Policy {
        let last_seen = all.iter().filter_map(|books| books.advice.last_run_at).max();
        let own = all.iter().filter(|books| books.advice.asking.scheduler.is_none_or(|own| own == self.scheduler));
        let by_workload = own.copied().into_group_map_by(|books| &books.advice.workload);
        let (mut room, mut entries, mut left_out) = (Room::new(self.offer, all), Vec::new(), Vec::new());
        for models in by_workload.into_values().sorted_by(|a, b| largest_first(main_model(a), main_model(b))) {
            let books = main_model(&models);
            match self.reason_to_leave_out(books, &models, last_seen).map_or_else(|| self.entry(books, &mut room), Err)
            {
                Ok(entry) => entries.extend(entry),
                Err(why) => left_out.push(LeftOut {
                    workload: books.advice.workload.clone(),
                    gpu: books.advice.gpu.clone(),
                    why,
                }),
            }
        }
        let expires_at = (self.now / 1000).saturating_add(self.valid_s as i64);
        Policy { mode: self.mode, expires_at, entries, left_out, warnings: self.warnings(last_seen) }
    }

    fn warnings(&self, last_seen: Option<i64>) -> Vec<String> {
        let no_fleet = self
            .offer
            .is_empty()
            .then(|| "the fleet is not known, so nothing is applied; give --nodes or --prometheus".into());
        let stale = last_seen.filter(|last| self.now - last > STALE_HISTORY_MS);
        let stale = stale.map(|last| {
            format!("the history ends at {}, so no later failure can withdraw a workload", show_time(last))
        });
        no_fleet.into_iter().chain(stale).filter(|_| self.mode == Mode::Apply).collect()
    }

    fn slice(&self, advice: &Recommendation, candidate: &Candidate) -> Slice {
        let models_with_it = self.offer.values().filter(|profiles| profiles.contains_key(&candidate.profile));
        Slice {
            profile: candidate.profile.clone(),
            bound_s: if advice.metric == Metric::DurationS { candidate.bound.ceil() } else { 0.0 },
            is_ambiguous: models_with_it.count() > 1,
        }
    }

    fn can_be_asked_for(&self, advice: &Recommendation, candidate: &Candidate) -> bool {
        self.scheduler.adapter().keeps_model(&advice.gpu, &self.slice(advice, candidate), self.spelling)
    }

    /// None where the workload needs its whole GPU, and there is nothing to try.
    fn entry(&self, books: &Books, room: &mut Room) -> Result<Option<Entry>, String> {
        let advice = &*books.advice;
        let would_do =
            advice.candidates.iter().filter(|own| own.qualifies && gates::is_a_gain(advice, own)).collect_vec();
        let offered = would_do
            .iter()
            .copied()
            .filter(|own| self.offer.is_empty() || room.has(&advice.gpu, &own.profile))
            .collect_vec();
        let (mut mode, mut why) = self.mode_of(books);
        let chosen =
            offered.iter().copied().find(|own| self.can_be_asked_for(advice, own) && room.is_enough(books, own, 1));
        let trial = gates::trial(books).filter(|_| self.has_trials && mode == Mode::Apply);
        let trial = trial.filter(|own| self.can_be_asked_for(advice, own) && room.is_enough_to_try(books, own));
        if mode > Mode::Advise && chosen.is_none() && (trial.is_none() || !offered.is_empty()) {
            (mode, why) = (
                Mode::Advise,
                Some("no slice that would do has room, and a name that keeps it on its GPU model".into()),
            );
        }
        let slice = chosen.filter(|_| mode > Mode::Advise).or(offered.first().copied());
        let trial = trial.filter(|own| mode == Mode::Apply && slice.is_none_or(|slice| own.share < slice.share));
        if slice.is_none() && trial.is_none() {
            return would_do.first().map_or(Ok(None), |own| {
                Err(format!("the fleet has no {}, nor another slice that would do", own.profile))
            });
        }
        if mode == Mode::Apply {
            room.take(books, slice, trial);
        }
        Ok(Some(Entry {
            workload: advice.workload.clone(),
            gpu: advice.gpu.clone(),
            mode,
            why,
            slice: slice.map(|own| self.slice(advice, own)),
            trial: trial.map(|own| self.slice(advice, own)),
            message: slice.map(|own| message(advice, own)).unwrap_or_default(),
            products: self
                .catalog
                .get(&advice.gpu)
                .map(crate::schedulers::kubernetes::requests::products)
                .unwrap_or_default(),
        }))
    }
}

fn held(books: &Books) -> f64 {
    books.advice.savings.gpu_hours_held.unwrap_or(0.0)
}

/// A workload's books on the GPU model where it held most.
fn main_model<'a>(models: &[&'a Books]) -> &'a Books {
    models[1..].iter().fold(models[0], |most, books| if held(books) > held(most) { books } else { most })
}

fn largest_first(a: &Books, b: &Books) -> std::cmp::Ordering {
    let gain = |books: &Books| {
        books.advice.hours_saved().unwrap_or(0.0) + books.advice.savings.gpu_hours_already_saved.unwrap_or(0.0)
    };
    gain(b).total_cmp(&gain(a)).then(a.advice.workload.cmp(&b.advice.workload))
}
