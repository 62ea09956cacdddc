//! The flags with which vLLM or SGLang is to be started on a profile. It does not judge whether the profile will do.

use super::Assessment;
use crate::{
    hardware::ProfileId,
    model::{
        llm::{Engine, LlmServer},
        request::Request,
    },
    tuning::memory::llm::{LlmGate, memory_part},
};

const VLLM_NOTE: &str = "before 0.24 it crashes on a MIG UUID in CUDA_VISIBLE_DEVICES, so set that to 0; on a slice, \
                         running out of memory shows as `NVML_SUCCESS == r INTERNAL ASSERT FAILED`";
const SGLANG_NOTE: &str =
    "leave --mem-fraction-static unset, so that it is worked out for the slice";

/// Returns the name of the engine's flag that limits the length of a request. An unknown engine gets vLLM's.
pub(crate) fn length_flag(engine: Engine) -> &'static str {
    match engine {
        Engine::Sglang => "--context-length",
        Engine::Vllm | Engine::Unknown => "--max-model-len",
    }
}

/// Returns the flags to start vLLM or SGLang with on a profile. They come from the running server's readings if the
/// profile is not its current one, and otherwise from the server that the workload's benchmarks ran against. None if
/// there is no such server, its engine is unknown, or no flag needs setting.
pub(super) fn engine_flags(assessment: &Assessment, profile: ProfileId) -> Option<Request> {
    // A running server's flags need no change on the profile that it has.
    let moving_server = if profile == assessment.evidence.current {
        None
    } else {
        assessment.llm.as_ref()
    };
    let server = match moving_server {
        Some(gate) => gate.server,
        None => assessment.benchmarked_server?,
    };
    let mut flags = Vec::new();
    if let Some(tokens) = moving_server.and_then(|gate| gate.max_len) {
        flags.push(format!("{} {tokens:.0}", length_flag(server.engine)));
    }
    let (tool, note) = match server.engine {
        Engine::Vllm => {
            flags.extend(vllm_flags(assessment, &server, profile));
            ("vllm", VLLM_NOTE)
        }
        Engine::Sglang => {
            flags.extend(sglang_flags(assessment, moving_server, profile));
            ("sglang", SGLANG_NOTE)
        }
        Engine::Unknown => return None,
    };
    if flags.is_empty() {
        return None;
    }
    Some(Request::new(tool, flags.join(" "), note))
}

/// Returns vLLM's flags for a profile: the fraction of memory to take, if the server names one today and the profile's
/// memory is known, and the batch size, if the setting has one.
fn vllm_flags(assessment: &Assessment, server: &LlmServer, profile: ProfileId) -> Vec<String> {
    let mut flags = Vec::new();
    if server.memory_part.is_some()
        && let Some(mib) = assessment.memory.usable_mib[profile]
    {
        flags.push(format!(
            "--gpu-memory-utilization {}",
            memory_part(server, mib)
        ));
    }
    if let Some(size) = assessment.evidence.setting.batch_size {
        flags.push(format!("--max-num-seqs {size}"));
    }
    flags
}

/// Returns SGLang's flags for a profile: the size of the cache, if a running server is moving there and that size is
/// known, and the batch size, if the setting has one.
fn sglang_flags(
    assessment: &Assessment,
    moving_server: Option<&LlmGate>,
    profile: ProfileId,
) -> Vec<String> {
    let mut flags = Vec::new();
    if let Some(tokens) = moving_server.and_then(|gate| gate.on[profile].cache_tokens) {
        flags.push(format!("--max-total-tokens {tokens:.0}"));
    }
    if let Some(size) = assessment.evidence.setting.batch_size {
        flags.push(format!("--max-running-requests {size}"));
    }
    flags
}
