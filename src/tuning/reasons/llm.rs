//! The reasons for an LLM server, and its engine's flags.

use crate::{
    hardware::ProfileId,
    model::{llm::Engine, request::Request},
    tuning::{
        advice::Reason,
        assessment::Assessment,
        codes::{Code, Memory, Metric},
        memory::llm::{Hindrance, LlmGate, memory_part},
    },
};

/// Fewer hits than this are not worth a warning.
const NOTABLE_HITS: f64 = 0.1;
/// A server that allows fewer tokens than this is of little use.
const SHORTEST_LENGTH: f64 = 1024.0;

fn length_flag(engine: Engine) -> &'static str {
    if engine == Engine::Sglang {
        "--context-length"
    } else {
        "--max-model-len"
    }
}

fn peak(server: &LlmGate) -> String {
    match (server.server.peak_use, server.peak_tokens) {
        (Some(part), Some(tokens)) => format!(
            "its cache peaked at {:.0}% ({tokens:.0} tokens)",
            100.0 * part
        ),
        (Some(part), None) => format!("its cache peaked at {:.0}%", 100.0 * part),
        _ => "its use of its cache is not known".into(),
    }
}

impl Assessment<'_> {
    pub(super) fn llm_hindrance(&self) -> Option<Reason> {
        let server = self.llm.as_ref()?;
        let workload = serde_json::json!(globset::escape(&self.evidence.all().next()?.workload));
        let line = |keys: &str| {
            format!("to size it, add to the targets file: {{workload: {workload}, {keys}}}")
        };
        let (code, cause) = match server.hindrance? {
            Hindrance::Preempts => (
                Code::LlmBusy,
                format!("it preempted {:.0} requests", server.server.preemptions?),
            ),
            Hindrance::Full => (Code::LlmBusy, "that leaves it no room".into()),
            Hindrance::Queues => (
                Code::LlmBusy,
                format!(
                    "requests waited for {:.0}% of the time",
                    100.0 * server.server.queued_part?
                ),
            ),
            Hindrance::SeveralServers => (
                Code::LlmUnknown,
                format!(
                    "{:.0} servers share its device, and a slice would have to hold the weights of them all; to size them, give each a pod of its own",
                    server.server.servers?
                ),
            ),
            Hindrance::CacheTypeUnknown => (
                Code::LlmUnknown,
                format!(
                    "its cache's type is not known; {}",
                    line("kv_bytes_per_token: N, max_model_len: N")
                ),
            ),
            Hindrance::FixedCache => (
                Code::LlmUnknown,
                "its size is fixed, so it would not follow a smaller device".into(),
            ),
            Hindrance::Hybrid => (
                Code::LlmUnknown,
                "with sliding-window or Mamba layers, what a slice would hold is not known".into(),
            ),
            Hindrance::CacheUnknown => (
                Code::LlmUnknown,
                "its metrics do not give both the cache's size and its use".into(),
            ),
            Hindrance::Implausible => (
                Code::LlmUnknown,
                "at the bytes per token given, it would be larger than its device; check them"
                    .into(),
            ),
            Hindrance::BytesUnknown if server.max_len.is_some() => {
                (Code::LlmUnknown, line("model_config: PATH/config.json"))
            }
            Hindrance::BytesUnknown => (
                Code::LlmUnknown,
                line("model_config: PATH/config.json, max_model_len: N"),
            ),
            Hindrance::LengthUnknown => (Code::LlmUnknown, line("max_model_len: N")),
        };
        Some(Reason::new(code, format!("{}; {cause}", peak(server))))
    }

    /// Why a profile's cache will not do, with the shorter requests that would make it.
    pub(super) fn cache_reason(&self, profile: ProfileId) -> Option<Reason> {
        let (server, name) = (self.llm.as_ref()?, self.name(profile));
        if server.hindrance.is_some() {
            return self.llm_hindrance();
        }
        let on = server.on[profile];
        let (cache, load, longest) = (on.cache_tokens?, on.load_tokens?, on.longest_tokens?);
        let shorter = (cache / SHORTEST_LENGTH).floor() * SHORTEST_LENGTH;
        let message = if cache >= load.max(longest) {
            return None;
        } else if shorter == 0.0 {
            format!("on {name} its model would leave no room for a cache")
        } else if cache < load {
            format!("{name} would cache {cache:.0} tokens, and its load would need {load:.0}")
        } else {
            let flag = length_flag(server.server.engine);
            format!(
                "{name} would cache {cache:.0} tokens, and one request may have {longest:.0}; {flag} {shorter:.0} would allow it"
            )
        };
        Some(Reason::new(Code::CacheTooSmall, message))
    }

    pub(super) fn token_speed_reason(&self, profile: ProfileId) -> Option<Reason> {
        let server = self
            .llm
            .as_ref()
            .filter(|_| !self.meets_token_limits(profile))?;
        let has_allowance = self.cost_of_new_neighbours(profile) > 0.0;
        let allowance = if has_allowance {
            ", before the cost of busy neighbours"
        } else {
            ""
        };
        let [.., first, between] = server.on[profile].shown();
        let limits = [
            server.target.max_first_token_ms,
            server.target.max_between_tokens_ms,
        ];
        let [first_limit, between_limit] =
            limits.map(|limit| limit.map_or("no limit".into(), |ms| Metric::LatencyMs.show(ms)));
        let message = format!(
            "on {} the first token is estimated at {first}, against {first_limit}, and each next at {between}, against {between_limit}{allowance}",
            self.name(profile)
        );
        Some(Reason::new(Code::TokensTooSlow, message))
    }

    pub(super) fn cache_fits(&self, profile: ProfileId) -> Option<String> {
        let on = self
            .llm
            .as_ref()
            .filter(|_| self.memory.verdicts[profile] == Memory::Fits)?
            .on[profile];
        Some(format!(
            ", and would cache {:.0} tokens where it needs {:.0}",
            on.cache_tokens?,
            on.needed_tokens()?
        ))
    }

    /// The cache's use leaves out the prefixes that it keeps for later requests.
    pub(super) fn lost_hits(&self, advised: ProfileId) -> Option<Reason> {
        let server = self.llm.as_ref()?;
        let (hits, kept) = (
            server.server.prefix_hits?,
            server.on[advised].cache_tokens? / server.server.cache_tokens?,
        );
        let message = format!(
            "{:.0}% of its prompts' tokens come from its cache, and with {:.0}% of that cache it would lose some of those hits",
            100.0 * hits,
            100.0 * kept
        );
        (hits >= NOTABLE_HITS && kept < 1.0).then(|| Reason::new(Code::PrefixHits, message))
    }

    /// What to start the server with on a profile.
    pub fn engine_flags(&self, profile: ProfileId) -> Option<Request> {
        let gate = self
            .llm
            .as_ref()
            .filter(|_| profile != self.evidence.current);
        let server = gate.map(|gate| gate.server).or(self.benchmarked_server)?;
        let batch = self.evidence.setting.batch_size;
        let length = gate
            .and_then(|gate| gate.max_len)
            .map(|tokens| format!("{} {tokens:.0}", length_flag(server.engine)));
        let (tool, note, memory, batch) = match server.engine {
            Engine::Vllm => (
                "vllm",
                "before 0.24 it crashes on a MIG UUID in CUDA_VISIBLE_DEVICES, so set that to 0; on a slice, running out of \
                 memory shows as `NVML_SUCCESS == r INTERNAL ASSERT FAILED`",
                server
                    .memory_part
                    .and(self.memory.usable_mib[profile])
                    .map(|mib| format!("--gpu-memory-utilization {}", memory_part(&server, mib))),
                batch.map(|size| format!("--max-num-seqs {size}")),
            ),
            Engine::Sglang => (
                "sglang",
                "leave --mem-fraction-static unset, so that it is worked out for the slice",
                gate.and_then(|gate| gate.on[profile].cache_tokens)
                    .map(|tokens| format!("--max-total-tokens {tokens:.0}")),
                batch.map(|size| format!("--max-running-requests {size}")),
            ),
            Engine::Unknown => return None,
        };
        let flags: Vec<_> = [length, memory, batch].into_iter().flatten().collect();
        (!flags.is_empty()).then(|| Request::new(tool, flags.join(" "), note))
    }
}
