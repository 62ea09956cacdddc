//! Fits the rules that use power to the table in data/h200, and scores them on families that they were not fitted to.

use itertools::Itertools;
use linfa::{Dataset, traits::Fit};
use linfa_linear::LinearRegression;
use ndarray::{Array1, Array2};
use serde::Deserialize;

use super::counters::{CHECKED_AT, need_behind, time_change};
use crate::{
    hardware::{Gpu, Profile, Resources},
    tuning::{
        Sorted,
        evidence::{
            load::{Load, LoadRange},
            need::{Need, Rule},
        },
        noise::{REPEAT_SCALE, deviate},
    },
};

/// The table's limits on SMs, as the profiles that have as many.
const PROFILES: [&str; 3] = ["1g.18gb", "2g.35gb", "4g.71gb"];
const WHOLE: Resources = Resources {
    sms: 1.0,
    bandwidth: 1.0,
};
/// More than the 90% that is promised, since a real slice is harsher than a limit on SMs.
const BOUNDS_TO_HOLD: f64 = 0.93;
const TARGETS: [f64; 5] = [1.25, 1.5, 2.0, 3.0, 5.0];
/// A target is missed if it is passed by more than the table's timings are rough.
const NOISE: f64 = 1.05;

#[derive(Deserialize)]
pub(crate) struct Row {
    workload: String,
    sm_active: f64,
    gr_engine_active: f64,
    dram_active: f64,
    sm_occupancy: f64,
    tensor_active: f64,
    power_w: f64,
    slowdown_16: f64,
    slowdown_32: f64,
    slowdown_64: f64,
    dram_active_16: f64,
    dram_active_32: f64,
    dram_active_64: f64,
}

/// One workload, as a site with some of the counters sees it.
struct Case<'a> {
    family: &'a str,
    activity: f64,
    power: f64,
    least_need: f64,
    dram: f64,
    /// On each of the slices.
    slowdowns: [f64; 3],
}

/// A case's true slowdown on one slice, its estimate and its bound.
#[derive(Clone, Copy)]
struct Answer {
    real: f64,
    estimate: f64,
    bound: f64,
}

struct Table<'a> {
    cases: Vec<Case<'a>>,
    slices: [&'a Profile; 3],
}

impl Row {
    /// Where a run used more bandwidth than the slice has, it would have taken that much longer.
    fn slowdowns(&self, slices: [&Profile; 3]) -> [f64; 3] {
        let times = [self.slowdown_16, self.slowdown_32, self.slowdown_64];
        let dram = [
            self.dram_active_16,
            self.dram_active_32,
            self.dram_active_64,
        ];
        [0, 1, 2].map(|at| times[at] * (dram[at] / slices[at].resources.bandwidth).max(1.0))
    }
}

fn bounds_held(answers: &[[Answer; 3]]) -> f64 {
    let all = answers.as_flattened();
    all.iter()
        .filter(|answer| answer.real <= answer.bound)
        .count() as f64
        / all.len() as f64
}

impl Table<'_> {
    /// Least squares on the need that each slowdown on the smallest slice implies.
    fn fit(&self, left_out: Option<&str>) -> Result<Rule, String> {
        let cases = self
            .cases
            .iter()
            .filter(|case| Some(case.family) != left_out);
        let readings = Array2::from(
            cases
                .clone()
                .map(|case| [case.activity, case.power])
                .collect_vec(),
        );
        let needs = Array1::from_iter(
            cases.map(|case| need_behind(case.slowdowns[0], 1.0 / self.slices[0].resources.sms)),
        );
        let fitted = LinearRegression::new()
            .with_intercept(false)
            .fit(&Dataset::new(readings, needs));
        let weights =
            fitted.map_err(|cause| format!("the table has too few workloads to fit: {cause}"))?;
        Ok(Rule {
            activity: weights.params()[0],
            power: weights.params()[1],
            margin: 1.0,
        })
    }

    fn answers(&self, case: &Case, rule: Rule) -> [Answer; 3] {
        let need = rule
            .need(case.activity, case.power)
            .at_least(Need::exactly(case.least_need));
        let load = LoadRange::exactly(Load {
            need: Some(need),
            dram: Some(case.dram),
            ..Load::default()
        });
        [0, 1, 2].map(|at| {
            let change = time_change(load, WHOLE, self.slices[at].resources, CHECKED_AT);
            let bound = change.bound + deviate(CHECKED_AT) * REPEAT_SCALE;
            Answer {
                real: case.slowdowns[at],
                estimate: change.expected.exp(),
                bound: bound.exp(),
            }
        })
    }

    /// The part of the targets that are missed, and the part of the possible savings that are found.
    fn missed_and_savings(&self, answers: &[[Answer; 3]]) -> (f64, f64) {
        let (mut missed, mut freed, mut freeable) = (0.0, 0.0, 0.0);
        for (answers, target) in answers.iter().cartesian_product(TARGETS) {
            let Some(best) = answers
                .iter()
                .position(|answer| answer.real <= target * NOISE)
            else {
                missed += f64::from(answers.iter().any(|answer| answer.bound <= target));
                continue;
            };
            freeable += 1.0 - self.slices[best].share;
            match answers.iter().position(|answer| answer.bound <= target) {
                Some(chosen) if answers[chosen].real > target * NOISE => missed += 1.0,
                Some(chosen) => freed += 1.0 - self.slices[chosen].share,
                None => {}
            }
        }
        (
            missed / (answers.len() * TARGETS.len()) as f64,
            freed / freeable,
        )
    }

    /// Its margin is the least at which enough bounds hold, when each family is left out of the fit in turn.
    fn rule_as_toml(&self, name: &str) -> Result<String, String> {
        let without_family: Vec<_> = self
            .cases
            .iter()
            .map(|case| self.fit(Some(case.family)))
            .try_collect()?;
        let answers_at = |margin: f64| {
            let each = self.cases.iter().zip(&without_family);
            each.map(|(case, rule)| self.answers(case, Rule { margin, ..*rule }))
                .collect_vec()
        };
        let mut margins = (100..=300)
            .step_by(5)
            .map(|percent| f64::from(percent) / 100.0);
        let margin = margins.find(|margin| bounds_held(&answers_at(*margin)) >= BOUNDS_TO_HOLD);
        let margin = margin.ok_or_else(|| format!("no margin makes the bounds of {name} hold"))?;
        let (
            answers,
            Rule {
                activity, power, ..
            },
        ) = (answers_at(margin), self.fit(None)?);
        let errors = Sorted::new(
            answers
                .as_flattened()
                .iter()
                .map(|answer| (answer.estimate / answer.real - 1.0).abs()),
        );
        let (missed, savings) = self.missed_and_savings(&answers);
        let [error, held, missed, savings] = [
            errors.map_or(0.0, |errors| errors.median()),
            bounds_held(&answers),
            missed,
            savings,
        ]
        .map(|part| 100.0 * part);
        Ok(format!(
            "\n# Each family left out: median error {error:.1}%, bound held {held:.1}%, missed {missed:.1}%, savings {savings:.1}%.\n\
             {name} = {{ activity = {activity:.2}, power = {power:.2}, margin = {margin:.2} }}\n"
        ))
    }
}

/// The text of `evidence/need.toml`.
pub(crate) fn fit(h200: &Gpu, rows: &[Row]) -> Result<String, String> {
    let [Some(small), Some(middle), Some(large)] = PROFILES.map(|name| h200.profile(name)) else {
        return Err("the catalog lacks the H200's profiles".into());
    };
    let slices = [small, middle, large];
    let table = |read: fn(&Row) -> (f64, f64)| {
        let cases = rows.iter().map(|row| Case {
            family: row.workload.split('/').next().unwrap_or_default(),
            activity: read(row).0,
            least_need: read(row).1,
            power: h200
                .power_w
                .and_then(|range| range.part(row.power_w, range.limit_w()))
                .unwrap_or(0.0),
            dram: row.dram_active,
            slowdowns: row.slowdowns(slices),
        });
        Table {
            cases: cases.collect(),
            slices,
        }
    };
    let by_sm = table(|row| (row.sm_active, row.tensor_active.max(row.sm_occupancy)))
        .rule_as_toml("sm_and_power")?;
    let by_engine =
        table(|row| (row.gr_engine_active, row.tensor_active)).rule_as_toml("engine_and_power")?;
    Ok(format!(
        "# Made by `migtune fit-prior --one-run`, from {} workloads. See docs/model.md.\n{by_sm}{by_engine}",
        rows.len()
    ))
}
