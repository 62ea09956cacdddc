//! Step 5: the reasons behind the advice, as facts. It has no sentences, and does not know which size an Action will
//! name, so `for_size` gives the reasons for any size that it is asked about.

mod caveats;
pub(crate) mod for_size;
pub(super) mod profile;

use super::{TrackRecord, advice::Service, assessment::Assessment, evidence::Evidence};
use crate::{
    hardware::Gpu,
    model::{Reason, reason::CountersUsed, run::Reading},
};

/// The reasons that hold whichever size is named, and the facts from which those of one size follow.
#[derive(Debug, Clone, Default)]
pub(crate) struct WorkloadReasons {
    /// The reasons that outrank any about a size, such as that the GPU is never used.
    pub leading: Vec<Reason>,
    /// What in the runs weakens the advice.
    pub caveats: Vec<Reason>,
    /// Why the advice is only something to try.
    pub not_firm: Option<Reason>,
    /// The memory that the workload is known to need.
    pub need_mib: Reading,
    /// Whether the peak may be only what the job was given.
    fills_memory: bool,
    /// Whether a run has taken more memory than the size that an earlier run proved.
    pub took_more_since_proof: bool,
    counters: Option<CountersUsed>,
    /// The most by which the site's track record widens a bound from counters.
    widening: f64,
    /// The part of an LLM server's prompt tokens that come from its cache.
    prefix_hits: Reading,
}

impl WorkloadReasons {
    /// Collects the reasons of a workload that was sized. `leading` are the reasons that were found before sizing, and
    /// stay first. `not_firm` is why the advice is only something to try, or None if it is firm.
    pub(super) fn of(
        assessment: &Assessment,
        mut leading: Vec<Reason>,
        not_firm: Option<Reason>,
    ) -> Self {
        leading.extend(fails_here(assessment.evidence));
        let mut caveats = caveats::of(assessment);
        caveats.shrink_to_fit();
        let server = assessment.llm.as_ref().map(|gate| gate.server);
        Self {
            leading,
            caveats,
            not_firm,
            need_mib: assessment.memory.need_mib.into(),
            fills_memory: assessment.memory.peak_may_be_preallocated,
            took_more_since_proof: assessment.memory.took_more_since_proof,
            counters: caveats::commonest_counters(assessment.evidence),
            widening: TrackRecord::factor_on_an_eighth(assessment.options.widening),
            prefix_hits: server.and_then(|server| server.prefix_hits).into(),
        }
    }
}

/// Returns a reason if the workload has worked on a larger size, and every run on its current size failed. None
/// otherwise, or if the current size has no runs.
fn fails_here(evidence: &Evidence) -> Option<Reason> {
    if evidence.reference <= evidence.current_size() {
        return None;
    }
    Some(Reason::FailsHere {
        worked_on: evidence.gpu.first_profile_of(evidence.reference),
        runs: evidence.only_failures()?,
    })
}

/// Returns a reason that says how many replicas of which profile serve the service's rate on the fewest GPUs. None if
/// it has no rate, or no measured option meets the target.
pub(super) fn replicas(gpu: &Gpu, service: &Service) -> Option<Reason> {
    let option = service.cheapest()?;
    Some(Reason::Replicas {
        profile: gpu.id(&option.profile)?,
        replicas: option.replicas?,
        rate: service.rate?,
        throughput_of_each: option.throughput_bound,
    })
}
