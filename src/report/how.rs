//! How to carry out each Action, for an operator or an owner.

use itertools::Itertools;

use crate::{
    decision::Why,
    model::{
        Kind,
        action::ActionKind,
        display::{sentence, show_count, show_number, show_percent},
    },
    tuning::{
        advice::{Advice, Doubt, Idleness, Missing},
        codes::Code,
    },
    usage::DecidedWorkload,
};

/// JAX takes 75% of a device, and TensorFlow nearly all.
const MOST_OF_JAX: f64 = 0.85;

fn way_to_release(advice: &Advice) -> String {
    let limit = advice
        .request_style
        .scheduler
        .map(|scheduler| format!(" ({})", scheduler.requesting().time_limit_setting()));
    let limit = limit.unwrap_or_default();
    match advice.kind {
        _ if advice.may_be_vllm() => {
            "Scale it to zero replicas while nobody calls it. Where others can share its GPU, vLLM's sleep mode \
            (--enable-sleep-mode) frees most of its memory, and wakes faster."
                .into()
        }
        Kind::Service => "Scale it to zero replicas while nobody calls it.".into(),
        Kind::Session => format!(
            "Close it when it is not in use. An operator can add an idle culler, which closes unused sessions, or a time limit{limit}."
        ),
        _ if advice.facts.idleness.is_some_and(|idleness| idleness.wakes > 0) => {
            "A time limit would kill it in mid-run. Find what it waits for, and move that step to a job without a GPU."
                .into()
        }
        _ => format!(
            "End it when its work is done. A time limit{limit} does that, if it is longer than the longest run that works."
        ),
    }
}

fn wakes(idleness: Idleness) -> String {
    let Idleness {
        runs,
        runs_that_worked,
        gaps,
        wakes,
        ..
    } = idleness;
    let counted = match (gaps, wakes) {
        (1, 0) => "It sat idle for four hours or more once, and never woke again.".into(),
        (1, _) => "It sat idle for four hours or more once, and then woke again.".into(),
        _ => format!(
            "It sat idle for four hours or more {gaps} times, and woke again after {wakes} of them."
        ),
    };
    let others = show_count(runs, if gaps > 0 { "other run" } else { "run" });
    let uncounted = match runs_that_worked {
        0 => format!("{others} sat idle for four hours or more, and never worked."),
        _ => format!(
            "{others} sat idle for four hours or more. Over half of such jobs are used again later, so check before you stop one."
        ),
    };
    [
        (gaps > 0).then_some(counted),
        (runs > 0).then_some(uncounted),
    ]
    .into_iter()
    .flatten()
    .join(" ")
}

impl DecidedWorkload {
    /// The Action's [`Doubt`], if that is what it is about.
    pub fn doubt(&self) -> Option<Doubt> {
        self.advice()
            .facts
            .doubt
            .filter(|_| self.action.kind == ActionKind::Measure && self.action.ask.is_none())
    }

    fn settling(&self, doubt: Doubt) -> String {
        let profile = &self.sized.gpu[doubt.profile].name;
        let filled = format!(
            "It may fit on {profile}, but it fills its GPU's memory, perhaps only because that is there."
        );
        let or_declare = "If it does need that much, give its `memory` in the targets file.";
        match doubt.missing {
            Missing::MemoryInUse(..=MOST_OF_JAX) => {
                format!(
                    "{filled} If it uses JAX, run it once with XLA_PYTHON_CLIENT_PREALLOCATE=false. {or_declare}"
                )
            }
            Missing::MemoryInUse(_) => {
                format!(
                    "{filled} If it uses TensorFlow, run it once with TF_FORCE_GPU_ALLOW_GROWTH=true. {or_declare}"
                )
            }
            Missing::ServerMetrics => {
                format!(
                    "{filled} If it is vLLM or SGLang, have Prometheus scrape its /metrics. {or_declare}"
                )
            }
            Missing::ServerModel => {
                format!(
                    "It may fit on {profile}. To size its cache, give its `model_config` and `max_model_len` in the targets file."
                )
            }
            Missing::MemoryPeak => {
                format!(
                    "{profile} should be fast enough, but no whole run's memory was recorded. Try one run on {profile}."
                )
            }
            Missing::OwnName(part) => format!(
                "This name covers unlike jobs, and {} of its hours are small jobs that would fit on {profile}. Give those a job name of their own, or set MIGTUNE_WORKLOAD in them.",
                show_percent(part)
            ),
        }
    }

    fn bursts(&self) -> Option<String> {
        let (after, before) = (
            self.candidate()?.burst_slowdown()?,
            self.advice().current()?.burst_slowdown()?,
        );
        (after > before).then(|| {
            format!(
                "Its bursts of work may take {:.1} times as long.",
                after / before
            )
        })
    }

    fn resizing(&self) -> String {
        let (advice, profile) = (
            self.advice(),
            self.candidate().map_or("", |slice| &slice.profile),
        );
        let cause = self.site_reason().map(|reason| sentence(&reason.message));
        let ask = format!("Ask for {profile} in place of {}.", advice.current_profile);
        let parts = match self.action.kind {
            ActionKind::MoveAfterRecut => [
                Some(format!("It would fit on {profile}.")),
                cause,
                Some("The plan says whether a recut would pay.".into()),
            ],
            ActionKind::Measure if self.action.why == Some(Why::FailedOnSlice) => [
                cause,
                Some("One run on a whole GPU will show whether the slice was the cause.".into()),
                None,
            ],
            ActionKind::Measure => {
                let doubt = advice
                    .reasons
                    .iter()
                    .find(|reason| reason.code == Code::NotFirm.name());
                [
                    Some(format!("Try one run on {profile}.")),
                    doubt.map(|reason| sentence(&reason.message)),
                    self.bursts(),
                ]
            }
            ActionKind::Grow => {
                let need = advice
                    .main_reason()
                    .filter(|_| advice.is_at_risk())
                    .map(|reason| sentence(&reason.message));
                [need, cause.or(Some(ask)), self.who().map(String::from)]
            }
            _ => [Some(ask), self.bursts(), self.who().map(String::from)],
        };
        parts.into_iter().flatten().join(" ")
    }

    /// For a workload that is to give up its GPU, and has a line for a slice all the same.
    fn otherwise(&self) -> String {
        let Some(ask) = self.action.ask else {
            return String::new();
        };
        let bursts = self
            .bursts()
            .map(|bursts| format!(" {bursts}"))
            .unwrap_or_default();
        format!(
            " If it must keep a GPU, ask for {}.{bursts}",
            self.sized.gpu[ask].name
        )
    }

    /// What to do, in a few sentences. Empty for `keep`.
    pub fn how(&self) -> String {
        let advice = self.advice();
        match (self.action.kind, advice.facts.idleness, self.doubt()) {
            (ActionKind::Keep, ..) => String::new(),
            (ActionKind::DropGpu, ..) => {
                format!(
                    "It never used its GPU. Take the GPU out of its request, and nothing should get slower.{}",
                    self.otherwise()
                )
            }
            (ActionKind::Release, Some(idleness), _) => {
                format!(
                    "{} {}{}",
                    wakes(idleness),
                    way_to_release(advice),
                    self.otherwise()
                )
            }
            (ActionKind::FewerGpus, ..) => format!(
                "It takes several GPUs, and keeps them {}% busy. Try one run on half as many, if its model fits in their memory.",
                show_number((100.0 * advice.activity.unwrap_or(0.0)).round())
            ),
            (.., Some(doubt)) => self.settling(doubt),
            _ => self.resizing(),
        }
    }
}
