//! Finds the workloads that keep their size only for want of a reading, or of a name. It does not judge whether the
//! answer is worth the trouble.

use super::{
    Advice, Sorted, Tuner,
    advice::OpenQuestion,
    advised_runs::advised_runs,
    assessment::{Assessment, savings},
    reasons,
};
use crate::{
    hardware::{Gpu, ProfileId},
    model::{
        Reason, Run, Target,
        codes::{Memory, Verdict},
        rounding::tidy,
    },
};

/// Small jobs are worth a name of their own from this part of a workload's hours. It is a judgement.
const WORTH_A_NAME: f64 = 0.2;

/// Returns the one missing name or reading that might let the workload shrink, trying the name first. None if there is
/// none, if the verdict is not `Keep`, if the workload is sized as a service, or if `--work` was given.
pub(super) fn find(
    tuner: &Tuner,
    assessment: &Assessment,
    advice: &Advice,
    recorded: &[&Run],
    from_file: Option<&Target>,
) -> Option<OpenQuestion> {
    if advice.verdict != Verdict::Keep
        || advice.service.is_some()
        || assessment.options.work.is_some()
    {
        return None;
    }
    if let Some(question) = missing_name(tuner, assessment, recorded, from_file) {
        return Some(question);
    }
    missing_reading(assessment)
}

/// Returns the largest profile below the current one that would save GPU time, and that only an unknown need for memory
/// rules out. None if there is none. The largest is taken because nothing says how little memory would do.
fn missing_reading(assessment: &Assessment) -> Option<OpenQuestion> {
    for profile in assessment.profiles().rev() {
        if assessment.verdict(profile) != Verdict::Shrink
            || !lacks_only_a_reading(assessment, profile)
        {
            continue;
        }
        let part_savable = savings::part_savable(assessment, profile);
        if part_savable > 0.0 {
            let reason = reasons::profile::reason_for(assessment, profile);
            return Some(OpenQuestion {
                reason,
                profile,
                part_savable,
            });
        }
    }
    None
}

/// Whether a profile is fast enough, and only an unknown need for memory speaks against it. An LLM server's unknown
/// model or unknown longest request counts as such a need.
fn lacks_only_a_reading(assessment: &Assessment, profile: ProfileId) -> bool {
    if !assessment.meets_target(profile) || assessment.memory.verdicts[profile] != Memory::Unknown {
        return false;
    }
    matches!(
        assessment.reason_to_rule_out(profile),
        None | Some(Reason::LlmModelUnknown { .. } | Reason::LlmLongestRequestUnknown)
    )
}

/// Sizes a workload's small runs (those that use at most half of their device) as if they had a name of their own.
/// Returns the profile that they would shrink to, and the fraction of the workload's GPU time that this would save.
///
/// Returns None if no other run has readings to show that it is larger, if the small runs hold less than
/// [`WORTH_A_NAME`] of the GPU time or an unknown amount, or if they would not shrink and save time.
fn missing_name(
    tuner: &Tuner,
    assessment: &Assessment,
    recorded: &[&Run],
    from_file: Option<&Target>,
) -> Option<OpenQuestion> {
    let gpu = &tuner.gpu;
    let evidence = assessment.evidence;
    let runs = advised_runs(gpu, evidence.current_size(), evidence.setting, recorded);
    let (small, others): (Vec<&Run>, Vec<&Run>) =
        runs.iter().partition(|run| is_small(assessment, run));
    // Runs without readings may be just as small.
    if !others.iter().any(|run| has_readings(run)) {
        return None;
    }
    let small_s = gpu_seconds(gpu, &small)?;
    let small_part = small_s / gpu_seconds(gpu, &runs)?;
    if small_part < WORTH_A_NAME {
        return None;
    }
    let apart = tuner.recommend(&small, from_file, assessment.options);
    let slice = apart.advised()?;
    let part_savable = slice.part_savable.get()?;
    if apart.verdict != Verdict::Shrink || part_savable <= 0.0 {
        return None;
    }
    Some(OpenQuestion {
        reason: Reason::UnlikeJobs {
            part: small_s / gpu_seconds(gpu, recorded)?,
        },
        profile: gpu.id(&slice.profile)?,
        part_savable: tidy(small_part * part_savable),
    })
}

fn has_readings(run: &Run) -> bool {
    run.memory_used_mib.get().is_some() && run.mean_activity().is_some()
}

/// Whether a run kept its device at most half busy, and its memory peak with headroom fits in half of the current
/// profile. False if either reading, or the profile's memory, is unknown.
fn is_small(assessment: &Assessment, run: &Run) -> bool {
    let Some(given_mib) = assessment.memory.usable_mib[assessment.evidence.current] else {
        return false;
    };
    let half_mib = given_mib / 2.0 / (1.0 + assessment.options.headroom);
    run.memory_used_mib
        .get()
        .is_some_and(|peak| peak <= half_mib)
        && run.mean_activity().is_some_and(|busy| busy <= 0.5)
}

/// Returns the GPU time that the runs held in all, leaving out those for which it is unknown. None if the sum is 0.
fn gpu_seconds(gpu: &Gpu, runs: &[&Run]) -> Option<f64> {
    let each = runs.iter().filter_map(|run| run.gpu_seconds(gpu));
    let seconds = Sorted::new(each)?.sum();
    if seconds > 0.0 { Some(seconds) } else { None }
}
