//! The simulated site's jobs, and how they truly behave on a slice. Nothing here is measured, or taken from migtune.

use rand_xoshiro::{
    Xoshiro256PlusPlus,
    rand_core::{RngCore, SeedableRng},
};

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;
/// 2026-03-02, in epoch seconds.
pub const FIRST_DAY: i64 = 1_772_409_600;

pub struct Workload {
    pub name: &'static str,
    /// Each owner's jobs of this name are a workload of their own to migtune.
    owners: &'static [&'static str],
    /// For each owner.
    jobs_a_day: usize,
    usual_length_s: i64,
    usual_memory_mib: i64,
    /// The part of its time on a whole GPU in which a kernel runs.
    pub busy_percent: i64,
}

/// Together they hold about nine tenths of eight GPUs.
const WORKLOADS: [Workload; 5] = [
    Workload {
        name: "embed",
        owners: &["ann", "bob", "cy"],
        jobs_a_day: 8,
        usual_length_s: 2 * HOUR,
        usual_memory_mib: 4000,
        busy_percent: 1,
    },
    Workload {
        name: "sweep",
        owners: &["di", "ed", "flo"],
        jobs_a_day: 6,
        usual_length_s: 2 * HOUR,
        usual_memory_mib: 14_000,
        busy_percent: 5,
    },
    // As light as `embed`, but it runs out of memory on any slice.
    Workload {
        name: "index",
        owners: &["gus"],
        jobs_a_day: 4,
        usual_length_s: 3 * HOUR,
        usual_memory_mib: 52_000,
        busy_percent: 1,
    },
    // As small as `embed`, but it misses its target on any slice.
    Workload {
        name: "simulate",
        owners: &["hal"],
        jobs_a_day: 6,
        usual_length_s: 3 * HOUR,
        usual_memory_mib: 4000,
        busy_percent: 70,
    },
    Workload {
        name: "train",
        owners: &["ivy", "jo"],
        jobs_a_day: 5,
        usual_length_s: 6 * HOUR,
        usual_memory_mib: 60_000,
        busy_percent: 95,
    },
];

#[derive(Clone, Copy)]
pub struct Job {
    pub workload: &'static Workload,
    pub owner: &'static str,
    pub submitted: i64,
    /// On a whole GPU.
    pub length_s: i64,
    pub memory_mib: i64,
}

/// What a job gets of an A100-80GB.
struct Resources {
    sms: f64,
    memory_mib: i64,
}

fn resources(profile: &str) -> Resources {
    let (sms, memory_mib) = match profile {
        "1g.10gb" => (14.0, 9728),
        "1g.20gb" => (14.0, 19_968),
        "2g.20gb" => (28.0, 19_968),
        "3g.40gb" => (42.0, 40_192),
        "4g.40gb" => (56.0, 40_192),
        "full" => (108.0, 81_000),
        _ => panic!("the simulation has no {profile}"),
    };
    Resources { sms, memory_mib }
}

impl Job {
    pub fn fits_in(&self, profile: &str) -> bool {
        self.memory_mib <= resources(profile).memory_mib
    }

    /// Every kernel fills the GPU, so the busy time grows in step with the SMs that are lost. The rest is the host's.
    pub fn slowdown_on(&self, profile: &str) -> f64 {
        let busy = self.workload.busy_percent as f64 / 100.0;
        1.0 - busy + busy * resources("full").sms / resources(profile).sms
    }
}

/// Each day's jobs, in the order of their submission. One seed always gives the same jobs.
pub fn jobs_by_day(seed: u64, days: i64) -> Vec<Vec<Job>> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut between = |low: i64, high: i64| low + i64::from(random.next_u32()) % (high - low);
    let mut all = Vec::new();
    for day in 0..days {
        let mut jobs = Vec::new();
        for workload in &WORKLOADS {
            for owner in workload.owners {
                for _ in 0..workload.jobs_a_day {
                    jobs.push(Job {
                        workload,
                        owner,
                        submitted: FIRST_DAY + day * DAY + between(8 * HOUR, 20 * HOUR),
                        length_s: workload.usual_length_s * between(90, 110) / 100,
                        memory_mib: workload.usual_memory_mib * between(95, 105) / 100,
                    });
                }
            }
        }
        jobs.sort_by_key(|job| job.submitted);
        all.push(jobs);
    }
    all
}
