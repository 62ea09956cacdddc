//! What one size's activity counters say of other sizes.

use crate::{
    hardware::{FULL, Gpu, Resources},
    model::{
        Outcome, Run,
        snapshot::{DRAM_CEILING, dram_outruns_engine},
    },
    tuning::noise::{Sample, deviate},
};

/// MIGPerf's inference jobs scale as if saturated at an engine activity near one half.
const ENGINE_UNDERSTATEMENT: f64 = 2.0;
/// A busy slice hides how much more the job could use. With activity cut to this part, the bound on larger sizes held
/// in 86% of MIGER's pairs.
const UPWARD_ACTIVITY: f64 = 0.8;
/// The confidence at which the pessimistic forms below were checked.
const CHECKED_AT: f64 = 0.9;
/// Red Hat's falsely low instances read half of their peers, or less.
const FAR_BELOW: f64 = 0.6;

/// Counters speak for a run if they cover this part of it, give or take the scrapes at its two ends.
const COVERED: f64 = 0.8;
const UNSCRAPED_S: f64 = 180.0;
/// A job that is still running may spend this long on loading its data.
const WARM_UP_S: f64 = 600.0;

/// Counters that can be believed. Without any, a job is taken to fill whatever it is given.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Activity {
    pub sm: Option<f64>,
    pub engine: Option<f64>,
    pub dram: Option<f64>,
}

/// How log time changes from one size to another.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stretch {
    pub expected: f64,
    pub bound: f64,
}

/// The expected growth of time when a resource that was a part `used` busy shrinks by the factor `k`.
fn expected(used: f64, k: f64) -> f64 {
    (1.0 - used * used + (used * k).powi(2)).sqrt()
}

/// The growth if no busy time overlaps anything else.
fn at_worst(used: f64, k: f64) -> f64 {
    1.0 - used + used * k
}

fn may_read_low(gpu: &Gpu, run: &Run) -> bool {
    gpu.ampere && run.profile != FULL
}

/// Whether a run's readings are of only a part of it, or also of an earlier attempt under the same id.
pub(crate) fn is_partly_observed(run: &Run) -> bool {
    run.observed_s.get().zip(run.duration_s.get()).is_some_and(|(observed, duration)| match run.outcome {
        Outcome::Running => observed < WARM_UP_S,
        _ => observed.min(duration) < COVERED * observed.max(duration) - UNSCRAPED_S,
    })
}

/// Whether a run has counters, and they should not be believed.
pub(crate) fn is_doubtful(gpu: &Gpu, run: &Run) -> bool {
    let (engine, dram) = (run.gr_engine_active.get(), run.dram_active.get());
    run.sm_active.get().or(engine).is_some_and(|busy| {
        // A dead profiler reads exactly 0. An idle instance reads a little more.
        busy == 0.0
            || run.counters_doubtful == Some(true)
            || (may_read_low(gpu, run) && dram_outruns_engine(dram, engine))
    })
}

impl Activity {
    pub fn of(gpu: &Gpu, run: &Run) -> Self {
        if is_doubtful(gpu, run) || is_partly_observed(run) {
            return Self::default();
        }
        Self { sm: run.sm_active.get(), engine: run.gr_engine_active.get(), dram: run.dram_active.get() }
    }

    /// The typical activity of runs on one size, and that of a busy one.
    pub fn summary(gpu: &Gpu, runs: &[&Run]) -> (Self, Self) {
        let all: Vec<_> = runs.iter().map(|run| Self::of(gpu, run)).collect();
        let distrust_low = runs.first().is_some_and(|run| may_read_low(gpu, run));
        let [sm, engine, dram] = [|a: &Self| a.sm, |a: &Self| a.engine, |a: &Self| a.dram].map(|read| {
            let mut sample = Sample::new(all.iter().filter_map(read))?;
            if distrust_low {
                let floor = FAR_BELOW * sample.values().last()?;
                sample = Sample::new(sample.values().iter().copied().filter(|value| *value >= floor))?;
            }
            Some((sample.median(), sample.above(CHECKED_AT)))
        });
        let pick =
            |side: fn((f64, f64)) -> f64| Self { sm: sm.map(side), engine: engine.map(side), dram: dram.map(side) };
        (pick(|both| both.0), pick(|both| both.1))
    }

    pub fn busy(&self) -> Option<f64> {
        self.sm.or(self.engine)
    }

    /// How full the memory bus is.
    pub fn bus(&self) -> f64 {
        self.dram.map_or(0.0, |dram| (dram / DRAM_CEILING).min(1.0))
    }

    /// Raises each known counter to `other`'s.
    pub fn at_least(self, other: Self) -> Self {
        let higher = |own: Option<f64>, other: Option<f64>| own.map(|own| own.max(other.unwrap_or(0.0)));
        Self {
            sm: higher(self.sm, other.sm),
            engine: higher(self.engine, other.engine),
            dram: higher(self.dram, other.dram),
        }
    }

    /// What these counters would have read on another size.
    pub fn moved(self, from: Resources, to: Resources) -> Self {
        let scale = |used: Option<f64>, k: f64| used.map(|used| used * k / expected(used, k));
        let (k, k_bandwidth) = (from.sms / to.sms, from.bandwidth / to.bandwidth);
        Self { sm: scale(self.sm, k), engine: scale(self.engine, k), dram: scale(self.dram, k_bandwidth) }
    }

    /// The expected and the pessimistic factor on time.
    fn factors(&self, from: Resources, to: Resources) -> (f64, f64) {
        let (k, k_bandwidth) = (from.sms / to.sms, from.bandwidth / to.bandwidth);
        let likely = self.busy().unwrap_or(1.0);
        let dram = self.dram.map(|_| self.bus());
        if k <= 1.0 && k_bandwidth <= 1.0 {
            let bus = dram.unwrap_or(0.0) * k_bandwidth;
            let promised = self.sm.map_or(1.0, |sm| expected(UPWARD_ACTIVITY * sm, k));
            return (expected(likely, k).max(bus), promised.max(bus));
        }
        let cautious = self.sm.or(self.engine.map(|engine| (ENGINE_UNDERSTATEMENT * engine).min(1.0))).unwrap_or(1.0);
        match dram {
            Some(dram) => (
                expected(likely, k).max(expected(dram, k_bandwidth)),
                at_worst(cautious, k).max(at_worst(dram, k_bandwidth)),
            ),
            // Nothing says that bandwidth is not what the job lacks, so the bound meets it halfway.
            None => (expected(likely, k), at_worst(cautious, k.max((k * k_bandwidth).sqrt()))),
        }
    }
}

/// The change in log time that `typical` counters predict, and its bound by `busy` ones.
pub(crate) fn stretch(
    (typical, busy): (Activity, Activity),
    from: Resources,
    to: Resources,
    confidence: f64,
) -> Stretch {
    let expected = typical.factors(from, to).0.ln();
    let cautious = if to.sms >= from.sms { typical } else { busy };
    let margin = (cautious.factors(from, to).1.ln() - expected).max(0.0) * deviate(confidence) / deviate(CHECKED_AT);
    let linear = (from.sms / to.sms).max(from.bandwidth / to.bandwidth).max(1.0).ln();
    Stretch { expected, bound: (expected + margin).min(linear).max(expected) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHOLE: Resources = Resources { sms: 1.0, bandwidth: 1.0 };
    const QUARTER: Resources = Resources { sms: 0.25, bandwidth: 0.25 };

    fn factors(activity: Activity, from: Resources, to: Resources) -> [f64; 2] {
        let found = stretch((activity, activity), from, to, 0.9);
        [found.expected, found.bound].map(|log| (log.exp() * 100.0).round() / 100.0)
    }

    #[test]
    fn the_scarcer_resource_decides() {
        let light = Activity { sm: Some(0.1), dram: Some(0.04), engine: None };
        assert_eq!(factors(light, WHOLE, QUARTER), [1.07, 1.3]);
        assert_eq!(factors(Activity { dram: Some(0.8), ..light }, WHOLE, QUARTER), [4.0, 4.0]);
    }

    #[test]
    fn without_counters_scaling_is_linear_and_no_gain_is_promised() {
        assert_eq!(factors(Activity::default(), WHOLE, QUARTER), [4.0, 4.0]);
        assert_eq!(factors(Activity::default(), QUARTER, WHOLE), [0.25, 1.0]);
    }
}
