//! Integer programs, by branch and bound over good_lp's linear relaxations.
//!
//! linfa pins a version of sprs that rules out every microlp with a time limit, and microlp's own search does not
//! round its bounds, which is what proves a count of GPUs. So the search is here.

use std::{cmp::Reverse, collections::BinaryHeap, sync::mpsc, time::Duration};

use good_lp::{
    Expression, ProblemVariables, ResolutionError, Solution, SolverModel, microlp, variable,
};

use super::Deadline;

const TOLERANCE: f64 = 1e-6;
/// The first dive goes on past the deadline for this many relaxations, so that there is a plan to give.
const FIRST_DIVE: usize = 2000;

/// With this many variables, one relaxation can take a noticeable part of a second.
const LARGE: usize = 1000;

/// Both were fitted to the times of the relaxations in `benches/plan_limits.py`.
const ROWS_OF_SETTING_UP: usize = 40;
const TERMS_PER_JOB: usize = 20;

pub(super) type Var = usize;
pub(super) type Terms = Vec<(Var, f64)>;

/// Whole numbers from 0 up, under linear limits. Earlier variables are branched on first.
#[derive(Debug, Clone, Default)]
pub(super) struct Program {
    most: Vec<f64>,
    /// Each sum is at most its number.
    rows: Vec<(Terms, f64)>,
}

/// How long a search may go on.
#[derive(Debug, Clone, Copy)]
pub(super) struct Budget<'a> {
    pub deadline: Deadline<'a>,
    pub relaxations: usize,
    /// Whether the first dive may go on past the deadline.
    pub must_answer: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Found {
    pub best: Option<Vec<f64>>,
    /// No solution has a lower objective. Infinite if there is none at all.
    pub bound: f64,
}

pub(super) fn value(terms: &Terms, solution: &[f64]) -> f64 {
    terms
        .iter()
        .map(|(var, factor)| factor * solution[*var])
        .sum()
}

pub(super) fn scaled(terms: &Terms, by: f64) -> impl Iterator<Item = (Var, f64)> {
    terms.iter().map(move |(var, factor)| (*var, factor * by))
}

enum Relaxed {
    Solved(Vec<f64>),
    Infeasible,
    Failed,
}

impl Program {
    pub fn var(&mut self, most: usize) -> Var {
        self.most.push(most as f64);
        self.most.len() - 1
    }

    pub fn at_most(&mut self, terms: impl IntoIterator<Item = (Var, f64)>, limit: f64) {
        self.rows.push((terms.into_iter().collect(), limit));
    }

    pub fn at_least(&mut self, terms: impl IntoIterator<Item = (Var, f64)>, limit: f64) {
        self.at_most(
            terms.into_iter().map(|(var, factor)| (var, -factor)),
            -limit,
        );
    }

    fn relax(&self, objective: &Terms, ranges: &[(f64, f64)]) -> Relaxed {
        let mut variables = ProblemVariables::new();
        let handles: Vec<_> = ranges
            .iter()
            .map(|(least, most)| variables.add(variable().min(*least).max(*most)))
            .collect();
        let sum = |terms: &Terms| {
            let mut sum = Expression::with_capacity(terms.len());
            terms
                .iter()
                .for_each(|(var, factor)| sum.add_mul(*factor, handles[*var]));
            sum
        };
        let problem = variables.minimise(sum(objective)).using(microlp);
        match problem
            .with_all(
                self.rows
                    .iter()
                    .map(|(terms, limit)| sum(terms).leq(*limit)),
            )
            .solve()
        {
            Ok(solution) => Relaxed::Solved(
                handles
                    .iter()
                    .map(|handle| solution.value(*handle))
                    .collect(),
            ),
            Err(ResolutionError::Infeasible) => Relaxed::Infeasible,
            Err(_) => Relaxed::Failed,
        }
    }

    /// What one relaxation costs, in replayed jobs. The simplex method passes over the terms about once for each row.
    fn work(&self) -> usize {
        let terms = self.most.len()
            + self
                .rows
                .iter()
                .map(|(terms, _)| terms.len())
                .sum::<usize>();
        terms * (ROWS_OF_SETTING_UP + self.rows.len()) / TERMS_PER_JOB
    }

    /// A relaxation cannot be interrupted, so a large one gets a thread that is left to end by itself.
    fn relax_within(&self, objective: &Terms, ranges: &[(f64, f64)], budget: Budget) -> Relaxed {
        if !budget.must_answer && self.work() > budget.deadline.work_left() {
            return Relaxed::Failed;
        }
        budget.deadline.spend(self.work());
        if budget.must_answer || self.most.len() < LARGE {
            return self.relax(objective, ranges);
        }
        let (program, objective, ranges) = (self.clone(), objective.clone(), ranges.to_vec());
        let (send, receive) = mpsc::channel();
        std::thread::spawn(move || send.send(program.relax(&objective, &ranges)).is_ok());
        loop {
            match receive.recv_timeout(Duration::from_millis(10)) {
                Ok(relaxed) => return relaxed,
                Err(mpsc::RecvTimeoutError::Timeout) if !budget.deadline.is_out_of_time() => {}
                Err(_) => return Relaxed::Failed,
            }
        }
    }

    fn holds(&self, solution: &[f64]) -> bool {
        self.rows
            .iter()
            .all(|(terms, limit)| value(terms, solution) <= limit + 1e-9 * limit.abs().max(1.0))
    }

    /// The objective's factors are whole numbers, so each bound is rounded up. `best` is a solution already known.
    pub fn minimise(&self, objective: &Terms, mut best: Option<Vec<f64>>, budget: Budget) -> Found {
        let cost = |best: &Option<Vec<f64>>| {
            best.as_ref()
                .map_or(f64::INFINITY, |best| value(objective, best))
        };
        let mut boxes = vec![
            self.most
                .iter()
                .map(|most| (0.0, *most))
                .collect::<Vec<_>>(),
        ];
        // The lowest bound first, and among equals the newest, which makes the search dive.
        let mut open = BinaryHeap::from([(Reverse(0_i64), 0)]);
        let (mut diving, mut undecided) = (None, f64::INFINITY);
        for done in 0.. {
            let Some((Reverse(bound), index)) = diving.take().or_else(|| open.pop()) else {
                break;
            };
            if bound as f64 >= cost(&best) {
                continue;
            }
            let late = budget.deadline.is_past();
            let may_stop = best.is_some() || done >= FIRST_DIVE || (late && !budget.must_answer);
            if (late || done >= budget.relaxations) && may_stop {
                open.push((Reverse(bound), index));
                break;
            }
            let ranges = std::mem::take(&mut boxes[index]);
            let relaxed = match self.relax_within(objective, &ranges, budget) {
                Relaxed::Solved(relaxed) => relaxed,
                Relaxed::Infeasible => continue,
                Relaxed::Failed => {
                    undecided = undecided.min(bound as f64);
                    continue;
                }
            };
            let bound = bound.max((value(objective, &relaxed) - 100.0 * TOLERANCE).ceil() as i64);
            let Some(var) = relaxed
                .iter()
                .position(|x| (x - x.round()).abs() > TOLERANCE)
            else {
                let rounded = Some(relaxed.iter().map(|x| x.round()).collect::<Vec<_>>())
                    .filter(|rounded| self.holds(rounded));
                if rounded.is_none() {
                    undecided = undecided.min(bound as f64);
                } else if cost(&rounded) < cost(&best) {
                    best = rounded;
                }
                continue;
            };
            let (mut below, mut above) = (ranges.clone(), ranges.clone());
            (below[var].1, above[var].0) = (relaxed[var].floor(), relaxed[var].ceil());
            let mut children = vec![below, above];
            if index == 0 {
                // Nearly all of a large plan is the relaxation's. Fixing that part leaves a small problem to try first.
                children.push(
                    ranges
                        .iter()
                        .zip(&relaxed)
                        .map(|((_, most), x)| ((x.floor() - 1.0).max(0.0), *most))
                        .collect(),
                );
            }
            for child in children {
                boxes.push(child);
                open.extend(diving.replace((Reverse(bound), boxes.len() - 1)));
            }
        }
        let still_open = open
            .into_iter()
            .map(|(Reverse(bound), _)| bound as f64)
            .fold(undecided, f64::min);
        Found {
            bound: still_open.min(cost(&best)),
            best,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::geometry::Effort;

    fn after(seconds: u64) -> Deadline<'static> {
        static NEVER: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
        Box::leak(Box::new(Effort::new(
            std::time::Instant::now() + Duration::from_secs(seconds),
            &NEVER,
        )))
        .deadline()
    }

    /// Cover a triangle's edges with its corners: the relaxation gives 1.5, and the answer is 2.
    fn triangle() -> (Program, Terms) {
        let mut program = Program::default();
        let corners = [(); 3].map(|()| (program.var(1), 1.0));
        (0..3).for_each(|edge| program.at_least([corners[edge], corners[(edge + 1) % 3]], 1.0));
        (program, corners.into())
    }

    #[test]
    fn it_proves_an_optimum_or_that_there_is_none() {
        let (mut program, objective) = triangle();
        let budget = Budget {
            deadline: after(600),
            relaxations: 1000,
            must_answer: true,
        };
        let found = program.minimise(&objective, None, budget);
        assert_eq!(
            (value(&objective, &found.best.unwrap()), found.bound),
            (2.0, 2.0)
        );
        program.at_most(objective.clone(), 1.6);
        assert!(matches!(
            program.minimise(&objective, None, budget),
            Found {
                best: None,
                bound: f64::INFINITY
            }
        ));
    }

    #[test]
    fn out_of_budget_it_keeps_what_it_has_and_an_honest_bound() {
        let (program, objective) = triangle();
        let found = program.minimise(
            &objective,
            Some(vec![1.0; 3]),
            Budget {
                deadline: after(0),
                relaxations: 0,
                must_answer: true,
            },
        );
        assert_eq!((found.best, found.bound), (Some(vec![1.0; 3]), 0.0));
    }
}
