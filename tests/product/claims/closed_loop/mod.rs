//! The whole loop on a simulated site: its history gives a plan and a policy, and the next week's jobs meet both.
//!
//! Every job here is made up. This shows that the parts work together, and not what a real site would gain.

mod jobs;
mod operator;
mod site;

use jobs::{DAY, FIRST_DAY, Job, jobs_by_day};
use operator::Operator;
use site::{PlacedJob, Request, Site};

const DAYS_BEFORE: usize = 14;
const DAYS_AFTER: usize = 7;
const CUT_AT: i64 = FIRST_DAY + DAYS_BEFORE as i64 * DAY;

/// migtune's default target.
const MAX_SLOWDOWN: f64 = 1.25;
/// The mean wait must fall to this part of the untouched site's.
const MAX_PART_OF_WAIT: f64 = 0.65;
/// Of the jobs that the plan counts on moving, the policy must move this part.
const MIN_PART_MOVED: f64 = 0.8;

fn run_on_whole_gpus(site: &mut Site, days: &[Vec<Job>]) {
    for job in days.iter().flatten() {
        site.submit(*job, Request::whole_gpu());
    }
}

/// The site after its first two weeks, and the jobs that are yet to come on each day.
fn site_with_history(seed: u64) -> (Site, Vec<Vec<Job>>) {
    let mut days = jobs_by_day(seed, (DAYS_BEFORE + DAYS_AFTER) as i64);
    let next_week = days.split_off(DAYS_BEFORE);
    let mut site = Site::of_whole_gpus();
    run_on_whole_gpus(&mut site, &days);
    (site, next_week)
}

fn jobs_after_the_cut(site: &Site) -> impl Iterator<Item = &PlacedJob> {
    site.placed
        .iter()
        .filter(|placed| placed.job.submitted >= CUT_AT)
}

fn mean_wait_s(site: &Site) -> f64 {
    let waits: Vec<_> = jobs_after_the_cut(site)
        .map(|placed| placed.started - placed.job.submitted)
        .collect();
    waits.iter().sum::<i64>() as f64 / waits.len() as f64
}

/// The mean wait of the next week's jobs if nothing is changed.
fn untouched_wait_s(seed: u64) -> f64 {
    let (mut site, next_week) = site_with_history(seed);
    run_on_whole_gpus(&mut site, &next_week);
    mean_wait_s(&site)
}

fn workload_of(placed: &PlacedJob) -> String {
    format!("{}/{}", placed.job.owner, placed.job.workload.name)
}

/// A line for each job that ran out of memory or missed its target.
fn harm_done(site: &Site) -> Vec<String> {
    let mut harm = Vec::new();
    for placed in jobs_after_the_cut(site) {
        let workload = workload_of(placed);
        let profile = &placed.profile;
        if !placed.job.fits_in(profile) {
            harm.push(format!("{workload} ran out of memory on {profile}"));
        } else if placed.job.slowdown_on(profile) > MAX_SLOWDOWN {
            harm.push(format!("{workload} missed its target on {profile}"));
        }
    }
    harm
}

fn assert_waits_fall_without_harm(seed: u64) {
    let (mut site, next_week) = site_with_history(seed);
    let operator = Operator::new();
    let counted_on = operator.cut_as_planned(&mut site, CUT_AT);
    for (day, jobs) in (0..).zip(next_week) {
        let policy = operator.renew_policy(&site, CUT_AT + day * DAY);
        for job in jobs {
            site.submit(job, policy.rewrite(&job));
        }
    }
    assert_eq!(harm_done(&site), Vec::<String>::new());

    let wait_s = mean_wait_s(&site);
    let untouched_s = untouched_wait_s(seed);
    println!(
        "simulated site {seed}: the mean wait is {wait_s:.0} s, against {untouched_s:.0} s untouched"
    );
    assert!(wait_s < MAX_PART_OF_WAIT * untouched_s);

    let to_move: Vec<_> = jobs_after_the_cut(&site)
        .filter(|placed| counted_on.contains(&workload_of(placed)))
        .collect();
    let moved = to_move
        .iter()
        .filter(|placed| placed.profile != "full")
        .count();
    println!(
        "{moved} of the {} jobs that the plan counts on were moved",
        to_move.len()
    );
    assert!(moved as f64 / to_move.len() as f64 >= MIN_PART_MOVED);
}

#[test]
fn on_a_simulated_site_waits_fall_and_no_job_is_harmed() {
    for seed in [1, 2, 3] {
        assert_waits_fall_without_harm(seed);
    }
}

/// Shows that the bar on waits can be missed, and that it takes the policy's rewrites to meet it.
#[test]
fn the_same_cuts_without_the_policy_make_waits_longer() {
    let (mut site, next_week) = site_with_history(1);
    Operator::new().cut_as_planned(&mut site, CUT_AT);
    run_on_whole_gpus(&mut site, &next_week);
    assert!(mean_wait_s(&site) > untouched_wait_s(1));
}

/// Shows that the site has jobs which a careless policy would harm, in both ways.
#[test]
fn sending_every_job_to_half_a_gpu_is_seen_to_do_harm() {
    let (mut site, next_week) = site_with_history(1);
    site.cut("gpu01", 0, &["3g.40gb", "3g.40gb"]);
    for job in next_week.into_iter().flatten() {
        site.submit(
            job,
            Request {
                gres_type: "3g.40gb".into(),
                admin_comment: String::new(),
            },
        );
    }
    let harm = harm_done(&site);
    for expected in [
        "gus/index ran out of memory on 3g.40gb",
        "hal/simulate missed its target on 3g.40gb",
    ] {
        assert!(harm.iter().any(|line| line == expected), "{expected}");
    }
}
