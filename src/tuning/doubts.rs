//! Finds the workloads that are kept only for want of a reading, or of a name.

use super::{
    Advice, Sorted, Tuner,
    advice::{Doubt, Missing},
    assessment::{Assessment, Obstacle},
    codes::{Memory, Verdict},
    ledger::advised_runs,
    memory::llm::Hindrance,
    tidy,
};
use crate::{
    hardware::ProfileId,
    model::{Kind, Run, Target},
};

/// Small jobs are worth a name of their own from this part of a workload's hours. It is a judgement.
const WORTH_A_NAME: f64 = 0.2;

impl Assessment<'_> {
    /// The reading without which a profile cannot be advised, if nothing else speaks against it.
    fn missing_for(&self, profile: ProfileId, advice: &Advice) -> Option<Missing> {
        if !self.meets_target(profile) || self.memory.verdicts[profile] != Memory::Unknown {
            return None;
        }
        let filled = self
            .memory
            .peak_mib
            .zip(self.memory.usable_mib[self.evidence.current])
            .filter(|_| self.memory.filled);
        match (
            self.obstacle(profile)?,
            self.llm.as_ref().and_then(|server| server.hindrance),
            filled,
        ) {
            (Obstacle::Llm, Some(Hindrance::BytesUnknown | Hindrance::LengthUnknown), _) => {
                Some(Missing::ServerModel)
            }
            (Obstacle::Memory, _, Some(_))
                if advice.kind == Kind::Service || advice.may_be_vllm() =>
            {
                Some(Missing::ServerMetrics)
            }
            (Obstacle::Memory, _, Some((peak, given))) => Some(Missing::MemoryInUse(peak / given)),
            (Obstacle::Memory, ..) => Some(Missing::MemoryPeak),
            _ => None,
        }
    }

    /// About the nearest smaller profile, since nothing says how little memory would do.
    fn missing_reading(&self, advice: &Advice) -> Option<Doubt> {
        let mut smaller = self
            .profiles()
            .rev()
            .filter(|profile| self.verdict(*profile) == Verdict::Shrink);
        smaller.find_map(|profile| {
            let (missing, part_savable) = (
                self.missing_for(profile, advice)?,
                self.part_savable(profile),
            );
            (part_savable > 0.0).then_some(Doubt {
                missing,
                profile,
                part_savable,
            })
        })
    }

    /// Whether a run, by its own readings, took no more than half of what it had.
    fn is_small(&self, run: &Run) -> bool {
        let half = self.memory.usable_mib[self.evidence.current]
            .map(|mib| mib / 2.0 / (1.0 + self.options.headroom));
        let fits = run
            .memory_used_mib
            .get()
            .zip(half)
            .is_some_and(|(peak, half)| peak <= half);
        fits && run.mean_activity().is_some_and(|busy| busy <= 0.5)
    }
}

impl Tuner {
    /// None if the runs are not known to have held any.
    fn gpu_seconds(&self, runs: &[&Run]) -> Option<f64> {
        let each = runs.iter().filter_map(|run| run.gpu_seconds(&self.gpu));
        Some(Sorted::new(each)?.sum()).filter(|seconds| *seconds > 0.0)
    }

    /// Sizes a workload's small runs as if they had a name of their own.
    fn small_part(
        &self,
        assessed: &Assessment,
        recorded: &[&Run],
        from_file: Option<&Target>,
    ) -> Option<Doubt> {
        let (evidence, options) = (assessed.evidence, assessed.options);
        let runs = advised_runs(
            &self.gpu,
            evidence.current_size(),
            evidence.setting,
            recorded,
        );
        let (small, large): (Vec<&Run>, Vec<&Run>) =
            runs.iter().partition(|run| assessed.is_small(run));
        let has_readings =
            |run: &&Run| run.memory_used_mib.get().and(run.mean_activity()).is_some();
        if !large.iter().any(has_readings) {
            return None;
        }
        let small_s = self.gpu_seconds(&small)?;
        let part = small_s / self.gpu_seconds(&runs)?;
        if part < WORTH_A_NAME {
            return None;
        }
        let apart = self.recommend(&small, from_file, options);
        let slice = apart
            .advised()
            .filter(|_| apart.verdict == Verdict::Shrink)?;
        let part_savable = tidy(part * slice.part_savable.get().filter(|part| *part > 0.0)?);
        Some(Doubt {
            missing: Missing::OwnName(small_s / self.gpu_seconds(recorded)?),
            profile: self.gpu.id(&slice.profile)?,
            part_savable,
        })
    }

    pub(super) fn doubt(
        &self,
        assessed: &Assessment,
        advice: &Advice,
        recorded: &[&Run],
        from_file: Option<&Target>,
    ) -> Option<Doubt> {
        if advice.verdict != Verdict::Keep
            || advice.service.is_some()
            || assessed.options.work.is_some()
        {
            return None;
        }
        self.small_part(assessed, recorded, from_file)
            .or_else(|| assessed.missing_reading(advice))
    }
}
