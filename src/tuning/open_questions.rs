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

/// None unless the advice is to keep, and one missing reading or name might change that.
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

/// Looks at the nearest smaller profile that would save time, since nothing says how little memory would do.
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

/// Whether a smaller profile is fast enough, and only an unknown need for memory speaks against it.
fn lacks_only_a_reading(assessment: &Assessment, profile: ProfileId) -> bool {
    if !assessment.meets_target(profile) || assessment.memory.verdicts[profile] != Memory::Unknown {
        return false;
    }
    matches!(
        assessment.reason_to_rule_out(profile),
        None | Some(Reason::LlmModelUnknown { .. } | Reason::LlmLongestRequestUnknown)
    )
}

/// Sizes a workload's small runs as if they had a name of their own. None unless they would then shrink and save time.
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

/// Whether a run took no more than half of its device's memory and activity. False if a reading is missing.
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

/// The GPU time that some runs held. None if they are not known to have held any.
fn gpu_seconds(gpu: &Gpu, runs: &[&Run]) -> Option<f64> {
    let each = runs.iter().filter_map(|run| run.gpu_seconds(gpu));
    let seconds = Sorted::new(each)?.sum();
    if seconds > 0.0 { Some(seconds) } else { None }
}
