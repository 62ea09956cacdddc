//! Integer programs, by branch and bound over good_lp's linear relaxations. It knows nothing of GPUs.
//!
//! linfa pins a version of sprs that rules out every microlp with a time limit, and microlp's own search does not
//! round its bounds, which is what proves a count of GPUs. So the search is here.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use good_lp::{
    Expression, ProblemVariables, ResolutionError, Solution, SolverModel, microlp, variable,
};

use super::Deadline;

/// A value this close to a whole number counts as whole.
const TOLERANCE: f64 = 1e-6;
/// A relaxation's objective may be this far above a whole number, by rounding errors, and still not be rounded up.
const OBJECTIVE_TOLERANCE: f64 = 100.0 * TOLERANCE;
/// A solution may exceed a limit by this fraction of it.
const LIMIT_TOLERANCE: f64 = 1e-9;
/// Without a solution, the search may go on for this many steps whatever its budget, so that there is a plan to give.
const FIRST_DIVE: usize = 2000;

/// With this many variables, one relaxation can take a noticeable part of a second.
const MANY_VARIABLES: usize = 1000;
/// How often the time limit is checked while a relaxation runs on another thread.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// Both were fitted to the times of the relaxations in `benches/plan_limits.py`.
const ROWS_OF_SETTING_UP: usize = 40;
const TERMS_PER_JOB: usize = 20;

/// A variable, as its index in a program and in that program's solutions.
pub(super) type Var = usize;
/// A sum of variables, each with its factor.
pub(super) type Terms = Vec<(Var, f64)>;

/// Returns what a sum of variables, each times its factor, comes to in a solution.
pub(super) fn value(terms: &Terms, solution: &[f64]) -> f64 {
    terms
        .iter()
        .map(|(var, factor)| factor * solution[*var])
        .sum()
}

pub(super) fn scaled(terms: &Terms, by: f64) -> impl Iterator<Item = (Var, f64)> {
    terms.iter().map(move |(var, factor)| (*var, factor * by))
}

/// How long the solver may go on.
#[derive(Debug, Clone, Copy)]
pub(super) struct SolverBudget<'a> {
    pub deadline: Deadline<'a>,
    pub relaxations: usize,
    /// Whether the search for a first solution may go on past the deadline.
    pub must_answer: bool,
}

impl<'a> SolverBudget<'a> {
    /// Returns a budget that allows any number of relaxations until the deadline. The search for a first solution may
    /// go on past it.
    pub fn until(deadline: Deadline<'a>) -> Self {
        Self {
            deadline,
            relaxations: usize::MAX,
            must_answer: true,
        }
    }

    /// Returns a copy of the budget that may spend only `1 / parts` of the work that is left.
    pub fn one_part_in(self, parts: usize) -> Self {
        Self {
            deadline: self.deadline.one_part_in(parts),
            ..self
        }
    }

    pub fn with_relaxations(self, relaxations: usize) -> Self {
        Self {
            relaxations,
            ..self
        }
    }

    /// Returns a copy of the budget under which the solver stops at the deadline even without a solution. It is for a
    /// caller that has an answer already.
    pub fn allowed_to_give_up(self) -> Self {
        Self {
            must_answer: false,
            ..self
        }
    }
}

/// What the solver found, and what it proved.
#[derive(Debug, Clone)]
pub(super) struct SolverOutcome {
    /// The value of each variable. None if no solution was found, whether or not there is one.
    pub best: Option<Vec<f64>>,
    /// No solution has a lower objective. Infinite if it is proved that there is no solution.
    pub bound: f64,
}

/// The outcome of solving a program with fractions allowed.
enum Relaxation {
    Solved(Vec<f64>),
    Infeasible,
    /// Nothing is known: the work or the time ran out, or microlp failed.
    Undecided,
}

/// The values that a variable may take.
#[derive(Debug, Clone, Copy)]
struct VarRange {
    least: f64,
    most: f64,
}

/// A sum that may be at most `limit`.
#[derive(Debug, Clone)]
struct LinearLimit {
    terms: Terms,
    limit: f64,
}

/// Whole numbers from 0 up, under linear limits. Earlier variables are branched on first.
#[derive(Debug, Clone, Default)]
pub(super) struct IntegerProgram {
    ranges: Vec<VarRange>,
    rows: Vec<LinearLimit>,
}

impl IntegerProgram {
    /// Adds a variable that is a whole number from 0 to `most`.
    pub fn var_up_to(&mut self, most: usize) -> Var {
        self.ranges.push(VarRange {
            least: 0.0,
            most: most as f64,
        });
        self.ranges.len() - 1
    }

    pub fn at_most(&mut self, terms: impl IntoIterator<Item = (Var, f64)>, limit: f64) {
        let terms = terms.into_iter().collect();
        self.rows.push(LinearLimit { terms, limit });
    }

    pub fn at_least(&mut self, terms: impl IntoIterator<Item = (Var, f64)>, limit: f64) {
        let negated = terms.into_iter().map(|(var, factor)| (var, -factor));
        self.at_most(negated, -limit);
    }

    /// Looks within the budget for the solution with the lowest objective, and returns the best that it has, if any,
    /// with a proved lower bound. `known` is a solution to beat, or None to start without one. The objective's factors
    /// must be whole numbers, because each bound is rounded up.
    pub fn minimise(
        &self,
        objective: &Terms,
        known: Option<Vec<f64>>,
        budget: SolverBudget,
    ) -> SolverOutcome {
        BranchAndBound::new(self, objective, known, budget).run()
    }

    /// Solves the relaxation: minimises `objective` with fractions allowed, and with each variable within its entry of
    /// `ranges`. Returns `Undecided` if microlp fails for any reason but infeasibility.
    fn relax(&self, objective: &Terms, ranges: &[VarRange]) -> Relaxation {
        let mut variables = ProblemVariables::new();
        let handles: Vec<_> = ranges
            .iter()
            .map(|range| variables.add(variable().min(range.least).max(range.most)))
            .collect();
        let expression = |terms: &Terms| {
            let mut sum = Expression::with_capacity(terms.len());
            for &(var, factor) in terms {
                sum.add_mul(factor, handles[var]);
            }
            sum
        };
        let constraints = self
            .rows
            .iter()
            .map(|row| expression(&row.terms).leq(row.limit));
        let problem = variables.minimise(expression(objective)).using(microlp);
        match problem.with_all(constraints).solve() {
            Ok(solution) => {
                let values = handles.iter().map(|handle| solution.value(*handle));
                Relaxation::Solved(values.collect())
            }
            Err(ResolutionError::Infeasible) => Relaxation::Infeasible,
            Err(_) => Relaxation::Undecided,
        }
    }

    /// Estimates the work of solving the program once with fractions allowed, where replaying one job counts as 1. The
    /// simplex method passes over the terms about once for each row.
    fn work_of_a_relaxation(&self) -> usize {
        let in_rows: usize = self.rows.iter().map(|row| row.terms.len()).sum();
        let terms = self.ranges.len() + in_rows;
        terms * (ROWS_OF_SETTING_UP + self.rows.len()) / TERMS_PER_JOB
    }

    /// Minimises `objective` within `ranges` with fractions allowed, and charges the work to the budget. If the budget
    /// must answer, this always runs to the end. Otherwise it returns `Undecided` if too little work is left, or if the
    /// program is large and the time runs out while it is solved.
    fn relax_and_charge_budget(
        &self,
        objective: &Terms,
        ranges: &[VarRange],
        budget: SolverBudget,
    ) -> Relaxation {
        let work = self.work_of_a_relaxation();
        if !budget.must_answer && work > budget.deadline.work_left() {
            return Relaxation::Undecided;
        }
        budget.deadline.spend(work);
        if budget.must_answer || self.ranges.len() < MANY_VARIABLES {
            self.relax(objective, ranges)
        } else {
            self.relax_until_time_limit(objective, ranges, budget.deadline)
        }
    }

    /// Minimises `objective` within `ranges` with fractions allowed, on another thread, and waits for the result.
    /// Returns `Undecided` if the time runs out first or the thread dies. The thread cannot be interrupted, so a late
    /// one is left to end by itself.
    fn relax_until_time_limit(
        &self,
        objective: &Terms,
        ranges: &[VarRange],
        deadline: Deadline,
    ) -> Relaxation {
        let program = self.clone();
        let objective = objective.clone();
        let ranges = ranges.to_vec();
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(program.relax(&objective, &ranges)).is_ok());
        loop {
            match receiver.recv_timeout(CLOCK_CHECK_INTERVAL) {
                Ok(relaxation) => return relaxation,
                Err(RecvTimeoutError::Disconnected) => return Relaxation::Undecided,
                Err(RecvTimeoutError::Timeout) => {
                    if deadline.is_out_of_time() {
                        return Relaxation::Undecided;
                    }
                }
            }
        }
    }

    /// Whether a solution keeps to every linear limit, allowing for rounding errors.
    fn is_within_limits(&self, solution: &[f64]) -> bool {
        self.rows.iter().all(|row| {
            let tolerance = LIMIT_TOLERANCE * row.limit.abs().max(1.0);
            value(&row.terms, solution) <= row.limit + tolerance
        })
    }
}

/// A part of the search that is still to be explored. The greatest is explored first: the one with the lowest bound,
/// and among equals the newest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct OpenBranch {
    /// No solution in the branch has a lower objective.
    bound: Reverse<i64>,
    /// Branches are numbered as they are made, and 0 is the whole program.
    number: usize,
}

impl OpenBranch {
    fn bound(self) -> i64 {
        let Reverse(bound) = self.bound;
        bound
    }
}

/// One search for the best solution of a program.
struct BranchAndBound<'a> {
    program: &'a IntegerProgram,
    objective: &'a Terms,
    budget: SolverBudget<'a>,
    best: Option<Vec<f64>>,
    /// By a branch's number, the range of each variable in it. Emptied once the branch is explored.
    ranges: Vec<Vec<VarRange>>,
    /// The newest branch. It is explored before any in `open`, so that the search dives to a solution.
    dive: Option<OpenBranch>,
    open: BinaryHeap<OpenBranch>,
    /// The lowest bound of the branches that could be neither solved nor ruled out.
    undecided_bound: f64,
}

impl<'a> BranchAndBound<'a> {
    /// Starts a search whose only branch is the whole program. `known` is a solution to beat, or None if there is none
    /// yet.
    fn new(
        program: &'a IntegerProgram,
        objective: &'a Terms,
        known: Option<Vec<f64>>,
        budget: SolverBudget<'a>,
    ) -> Self {
        let mut search = Self {
            program,
            objective,
            budget,
            best: known,
            ranges: Vec::new(),
            dive: None,
            open: BinaryHeap::new(),
            undecided_bound: f64::INFINITY,
        };
        search.add_branch(program.ranges.clone(), 0);
        search
    }

    /// Explores branches until none is left or the budget is used up, and skips those that cannot beat the best
    /// solution. Returns that solution, if there is one, and the lowest objective that has not been ruled out.
    fn run(mut self) -> SolverOutcome {
        for steps in 0.. {
            let Some(branch) = self.next_branch() else {
                break;
            };
            if branch.bound() as f64 >= self.best_objective() {
                continue;
            }
            if self.must_stop(steps) {
                self.open.push(branch);
                break;
            }
            self.explore(branch);
        }
        let open_bounds = self.open.iter().map(|branch| branch.bound() as f64);
        let unexplored_bound = open_bounds.fold(self.undecided_bound, f64::min);
        SolverOutcome {
            bound: unexplored_bound.min(self.best_objective()),
            best: self.best,
        }
    }

    /// Takes the branch to explore next: the newest if it is still waiting, or else the one with the lowest bound.
    /// Returns None if no branch is left.
    fn next_branch(&mut self) -> Option<OpenBranch> {
        match self.dive.take() {
            Some(newest) => Some(newest),
            None => self.open.pop(),
        }
    }

    /// Adds a branch with these ranges for the variables, and makes it the next to be explored. No solution in it may
    /// have an objective below `bound`.
    fn add_branch(&mut self, ranges: Vec<VarRange>, bound: i64) {
        let branch = OpenBranch {
            bound: Reverse(bound),
            number: self.ranges.len(),
        };
        self.ranges.push(ranges);
        if let Some(older) = self.dive.replace(branch) {
            self.open.push(older);
        }
    }

    /// Returns the objective of the best solution so far, or infinity while there is none.
    fn best_objective(&self) -> f64 {
        match &self.best {
            Some(best) => value(self.objective, best),
            None => f64::INFINITY,
        }
    }

    /// Whether the search must stop after so many steps. With a solution, it stops at the deadline or at the budget's
    /// number of relaxations. Without one, it goes on for at least [`FIRST_DIVE`] steps, unless the deadline is past
    /// and the budget need not answer.
    fn must_stop(&self, steps: usize) -> bool {
        let is_late = self.budget.deadline.is_past();
        let is_used_up = is_late || steps >= self.budget.relaxations;
        let gives_up = is_late && !self.budget.must_answer;
        is_used_up && (self.best.is_some() || steps >= FIRST_DIVE || gives_up)
    }

    /// Solves a branch with fractions allowed. An infeasible branch is dropped, one that could not be solved is left
    /// undecided, and a solution in whole numbers is kept if it is the best. Otherwise the branch is split in two at
    /// its first fractional variable. Branch 0, the whole program, also gets a third branch close to its fractional
    /// solution, which is tried first.
    fn explore(&mut self, branch: OpenBranch) {
        let ranges = std::mem::take(&mut self.ranges[branch.number]);
        let relaxation = self
            .program
            .relax_and_charge_budget(self.objective, &ranges, self.budget);
        let relaxed = match relaxation {
            Relaxation::Solved(relaxed) => relaxed,
            Relaxation::Infeasible => return,
            Relaxation::Undecided => return self.leave_undecided(branch.bound()),
        };
        let rounded_up = (value(self.objective, &relaxed) - OBJECTIVE_TOLERANCE).ceil() as i64;
        let bound = branch.bound().max(rounded_up);
        let is_fractional = |value: &f64| (value - value.round()).abs() > TOLERANCE;
        let Some(var) = relaxed.iter().position(is_fractional) else {
            return self.keep_solution_if_best(&relaxed, bound);
        };
        let mut below = ranges.clone();
        below[var].most = relaxed[var].floor();
        self.add_branch(below, bound);
        let mut above = ranges.clone();
        above[var].least = relaxed[var].ceil();
        self.add_branch(above, bound);
        if branch.number == 0 {
            self.add_branch(ranges_near_solution(&relaxed, &ranges), bound);
        }
    }

    /// Rounds `relaxed`, whose values must be nearly whole, and keeps it if it is the best solution so far. If the
    /// rounding breaks a limit, its branch, whose lower bound is `bound`, is left undecided.
    fn keep_solution_if_best(&mut self, relaxed: &[f64], bound: i64) {
        let rounded: Vec<f64> = relaxed.iter().map(|value| value.round()).collect();
        if !self.program.is_within_limits(&rounded) {
            self.leave_undecided(bound);
        } else if value(self.objective, &rounded) < self.best_objective() {
            self.best = Some(rounded);
        }
    }

    /// Records that a branch was neither solved nor ruled out, so that the search claims no lower bound above that
    /// branch's `bound`.
    fn leave_undecided(&mut self, bound: i64) {
        self.undecided_bound = self.undecided_bound.min(bound as f64);
    }
}

/// Returns narrower ranges around the fractional solution `relaxed`. Each variable keeps its upper limit, and its lower
/// limit becomes its value rounded down, minus 1, and at least 0: a value of 5.7 gives 4. The fractional solution gets
/// nearly all of a large plan right, so this leaves a small problem to try first.
fn ranges_near_solution(relaxed: &[f64], ranges: &[VarRange]) -> Vec<VarRange> {
    let near = |(range, value): (&VarRange, &f64)| VarRange {
        least: (value.floor() - 1.0).max(0.0),
        most: range.most,
    };
    ranges.iter().zip(relaxed).map(near).collect()
}

#[cfg(test)]
mod tests {
    use std::{sync::atomic::AtomicBool, time::Instant};

    use super::*;
    use crate::geometry::PlanEffort;

    fn effort_of(seconds: u64) -> PlanEffort<'static> {
        static NEVER_CANCELLED: AtomicBool = AtomicBool::new(false);
        PlanEffort::new(
            Instant::now() + Duration::from_secs(seconds),
            &NEVER_CANCELLED,
        )
    }

    /// Cover a triangle's edges with the fewest corners: the relaxation gives 1.5, and the answer is 2.
    /// Returns the program and its objective.
    fn triangle() -> (IntegerProgram, Terms) {
        let mut program = IntegerProgram::default();
        let corners: Terms = (0..3).map(|_| (program.var_up_to(1), 1.0)).collect();
        for edge in 0..3 {
            program.at_least([corners[edge], corners[(edge + 1) % 3]], 1.0);
        }
        (program, corners)
    }

    #[test]
    fn it_proves_an_optimum_or_that_there_is_none() {
        let (mut program, objective) = triangle();
        let effort = effort_of(600);
        let budget = SolverBudget::until(effort.deadline()).with_relaxations(1000);
        let optimum = program.minimise(&objective, None, budget);
        assert_eq!(value(&objective, &optimum.best.unwrap()), 2.0);
        assert_eq!(optimum.bound, 2.0);

        program.at_most(objective.clone(), 1.6);
        let impossible = program.minimise(&objective, None, budget);
        assert_eq!(impossible.best, None);
        assert_eq!(impossible.bound, f64::INFINITY);
    }

    #[test]
    fn out_of_budget_it_keeps_what_it_has_and_an_honest_bound() {
        let (program, objective) = triangle();
        let effort = effort_of(0);
        let budget = SolverBudget::until(effort.deadline()).with_relaxations(0);
        let outcome = program.minimise(&objective, Some(vec![1.0; 3]), budget);
        assert_eq!(outcome.best, Some(vec![1.0; 3]));
        assert_eq!(outcome.bound, 0.0);
    }
}
