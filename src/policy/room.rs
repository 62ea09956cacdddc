//! How much more work each of the fleet's slices has room for. A scheduler has no fallback for a job sent to a full one.

use foldhash::HashMap;

use crate::{
    hardware::FULL,
    model::{Kind, fleet::Offer, policy::TRIAL_ONE_IN},
    tuning::report::Candidate,
    usage::Books,
};

/// Jobs that come and go queue for long once they fill more of a few instances than this.
const BUSIEST: f64 = 0.7;

pub(super) struct Room<'a> {
    offer: &'a Offer,
    /// By GPU model and profile, in instances.
    taken: HashMap<(String, String), f64>,
}

/// The instances that a workload needs kept for it.
fn load(books: &Books, slice: &Candidate) -> f64 {
    let now = books.advice.candidate(&books.advice.current_profile).map_or(1.0, |now| now.slowdown);
    match books.advice.kind {
        Kind::Service => books.demand.peak as f64,
        Kind::Session => books.demand.mean / BUSIEST,
        _ => books.demand.mean * slice.slowdown / now / BUSIEST,
    }
}

impl<'a> Room<'a> {
    /// With every workload where it is today.
    pub fn new(offer: &'a Offer, all: &[&Books]) -> Self {
        let mut room = Self { offer, taken: HashMap::default() };
        all.iter().for_each(|books| room.add(books, books.advice.candidate(&books.advice.current_profile), 1.0));
        room
    }

    fn add(&mut self, books: &Books, slice: Option<&Candidate>, part: f64) {
        let Some(slice) = slice else { return };
        *self.taken.entry((books.advice.gpu.clone(), slice.profile.clone())).or_default() += part * load(books, slice);
    }

    fn count(&self, model: &str, profile: &str) -> usize {
        self.offer.get(model).and_then(|profiles| profiles.get(profile)).copied().unwrap_or(0)
    }

    pub fn has(&self, model: &str, profile: &str) -> bool {
        self.count(model, profile) > 0
    }

    /// For one in `one_in` of its jobs. As many of them must be able to run at once as can today.
    pub fn is_enough(&self, books: &Books, slice: &Candidate, one_in: u32) -> bool {
        let (advice, count) = (&books.advice, self.count(&books.advice.gpu, &slice.profile));
        let taken = self.taken.get(&(advice.gpu.clone(), slice.profile.clone())).copied().unwrap_or(0.0);
        let more = if slice.profile == advice.current_profile { 0.0 } else { load(books, slice) / f64::from(one_in) };
        let at_once = books.demand.peak.div_ceil(one_in as usize).min(self.count(&advice.gpu, FULL)).max(1);
        taken + more <= count as f64 + 1e-9 && at_once <= count
    }

    pub fn is_enough_to_try(&self, books: &Books, slice: &Candidate) -> bool {
        self.is_enough(books, slice, TRIAL_ONE_IN)
    }

    pub fn take(&mut self, books: &Books, slice: Option<&Candidate>, trial: Option<&Candidate>) {
        self.add(books, books.advice.candidate(&books.advice.current_profile), -1.0);
        self.add(books, slice, 1.0);
        self.add(books, trial, 1.0 / f64::from(TRIAL_ONE_IN));
    }
}
