//! The memory rule and the latencies of an LLM server, from its own cache and load. docs/llm.md has an outline.

use crate::{
    hardware::{Gpu, PerProfile, ProfileId},
    model::{
        Run,
        llm::{LlmServer, ModelShape},
        period::DAY_MS,
        snapshot::MIB,
        target::LlmTarget,
    },
    tuning::{advice::LlmOnProfile, codes::Memory, evidence::Evidence},
};

/// Before vLLM 0.21, CUDA graphs lie outside its budget. They took up to 1.57 GiB in 42 start-up logs.
const OUTSIDE_BUDGET_MIB: f64 = 1638.0;
/// On an H100, half the memory slices made the median time between tokens 2.17 times as long.
const BEYOND_ROOFLINE: f64 = 1.1;
/// llm-d's autoscaler calls a replica full at this use of its cache.
const FULL: f64 = 0.8;
/// A request waits for a moment whenever a step is under way.
const QUEUEING: f64 = 0.02;
/// A full cache hides how much was wanted, so the next must hold this much more.
const WHEN_FULL: f64 = 1.5;
const RECENT_MS: i64 = 14 * DAY_MS;

/// Why a server is not shrunk.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Hindrance {
    Preempts,
    Full,
    Queues,
    SeveralServers,
    CacheTypeUnknown,
    FixedCache,
    Hybrid,
    CacheUnknown,
    BytesUnknown,
    LengthUnknown,
    /// Its cache would be larger than its device.
    Implausible,
}

pub(crate) struct LlmGate {
    /// The setup of its latest run, with the peaks and the troubles of its recent ones.
    pub server: LlmServer,
    pub target: LlmTarget,
    pub peak_tokens: Option<f64>,
    pub max_len: Option<f64>,
    pub hindrance: Option<Hindrance>,
    pub on: PerProfile<LlmOnProfile>,
}

/// The part of a device's memory that vLLM may take there.
pub(crate) fn memory_part(server: &LlmServer, mib: f64) -> f64 {
    server.memory_part.map_or(1.0, |part| {
        part.min((100.0 * (1.0 - OUTSIDE_BUDGET_MIB / mib)).floor() / 100.0)
    })
}

/// The weights and the activations stay, so all of a change in its budget is the cache's.
pub(crate) fn tokens_within(
    tokens_now: f64,
    budget_now_mib: f64,
    budget_mib: f64,
    bytes_per_token: f64,
) -> f64 {
    (tokens_now - (budget_now_mib - budget_mib) * MIB / bytes_per_token)
        .floor()
        .max(0.0)
}

fn recent(evidence: &Evidence) -> Option<LlmServer> {
    let here = evidence.runs[evidence.current_size()]
        .iter()
        .filter(|run| run.throughput.get().is_none());
    let here: Vec<(&Run, LlmServer)> = here
        .filter_map(|run| Some((*run, run.llm_server()?)))
        .collect();
    let (last, latest) = *here
        .iter()
        .max_by_key(|(run, _)| (run.ended_at(), &run.llm))?;
    let is_recent = |run: &Run| {
        run.ended_at()
            .zip(last.ended_at())
            .is_none_or(|(end, last)| last - end <= RECENT_MS)
    };
    let most = |read: fn(&LlmServer) -> Option<f64>| {
        here.iter()
            .filter(|reading| is_recent(reading.0))
            .filter_map(|reading| read(&reading.1))
            .reduce(f64::max)
    };
    Some(LlmServer {
        peak_use: most(|server| server.peak_use),
        queued_part: most(|server| server.queued_part),
        servers: most(|server| server.servers),
        preemptions: most(|server| server.preemptions),
        first_token_ms: most(|server| server.first_token_ms),
        between_tokens_ms: most(|server| server.between_tokens_ms),
        ..latest
    })
}

/// The engines serve a float32 model in 16 bits unless told otherwise, which shows where 32 would not fit.
fn bytes_per_value(server: &LlmServer, shape: ModelShape, budget_mib: Option<f64>) -> f64 {
    let in_float32 = shape
        .float32_mib
        .zip(server.cache_tokens)
        .map(|(mib, tokens)| mib + 4.0 * tokens * shape.values_per_token / MIB);
    if let Some(bits) = server.cache_bits.or(server.is_fp8.then_some(8.0)) {
        return bits / 8.0;
    }
    match in_float32 {
        Some(mib) if Some(mib) <= budget_mib => 4.0,
        _ => 2.0,
    }
}

fn bytes_per_token(server: &LlmServer, target: &LlmTarget, budget_mib: Option<f64>) -> Option<f64> {
    let by_shape = target
        .shape
        .filter(|_| !server.has_unknown_cache)
        .map(|shape| shape.values_per_token * bytes_per_value(server, shape, budget_mib));
    server
        .bytes_per_token
        .or(target.bytes_per_token)
        .or(by_shape)
}

/// A prompt's work follows the SMs, and a token's the bandwidth. In a large batch both follow whichever is scarcer.
fn latencies(gpu: &Gpu, server: &LlmServer, from: ProfileId, to: ProfileId) -> (LlmOnProfile, f64) {
    let (was, is) = (
        gpu[gpu.size_of(from)].resources,
        gpu[gpu.size_of(to)].resources,
    );
    let (by_sms, by_bandwidth) = (was.sms / is.sms, was.bandwidth / is.bandwidth);
    let worst = if by_sms.max(by_bandwidth) > 1.0 {
        BEYOND_ROOFLINE * by_sms.max(by_bandwidth)
    } else {
        1.0
    };
    let times = |ms: Option<f64>, factor: f64| ms.map(|ms| (ms * factor * 10.0).round() / 10.0);
    let on = LlmOnProfile {
        first_token_ms: times(server.first_token_ms, by_sms),
        first_token_bound_ms: times(server.first_token_ms, worst),
        between_tokens_ms: times(server.between_tokens_ms, by_bandwidth),
        between_tokens_bound_ms: times(server.between_tokens_ms, worst),
        ..LlmOnProfile::default()
    };
    (on, worst)
}

fn first_that_holds<const N: usize>(rules: [(bool, Hindrance); N]) -> Option<Hindrance> {
    rules
        .into_iter()
        .find(|(holds, _)| *holds)
        .map(|(_, hindrance)| hindrance)
}

/// How the server shows that it needs all it has.
fn overload(server: &LlmServer) -> Option<Hindrance> {
    first_that_holds([
        (server.preemptions > Some(0.0), Hindrance::Preempts),
        (server.peak_use >= Some(FULL), Hindrance::Full),
        (server.queued_part > Some(QUEUEING), Hindrance::Queues),
    ])
}

impl LlmGate {
    /// None unless the workload's runs on its current size have an LLM server's readings.
    pub fn new(
        evidence: &Evidence,
        target: LlmTarget,
        usable_mib: &PerProfile<Option<f64>>,
        headroom: f64,
    ) -> Option<Self> {
        let (server, gpu, current) = (recent(evidence)?, evidence.gpu, evidence.current);

        let peak_tokens = server
            .peak_use
            .zip(server.cache_tokens)
            .map(|(part, tokens)| (part * tokens).ceil());
        let max_len = target
            .max_len
            .or(server.max_len)
            .or(target.shape.and_then(|shape| shape.context));
        let budget_mib = usable_mib[current].map(|mib| mib * server.memory_part.unwrap_or(1.0));
        let bytes = bytes_per_token(&server, &target, budget_mib);
        let cache_mib = server
            .cache_tokens
            .zip(bytes)
            .map(|(tokens, bytes)| tokens * bytes / MIB);
        let is_hybrid = server.is_hybrid || target.shape.is_some_and(|shape| shape.is_hybrid);
        let against_resizing = first_that_holds([
            (server.servers.is_some(), Hindrance::SeveralServers),
            (server.is_fixed, Hindrance::FixedCache),
            (is_hybrid, Hindrance::Hybrid),
            (
                peak_tokens.is_none() || budget_mib.is_none(),
                Hindrance::CacheUnknown,
            ),
            (
                bytes.is_none() && server.has_unknown_cache,
                Hindrance::CacheTypeUnknown,
            ),
            (bytes.is_none(), Hindrance::BytesUnknown),
            (cache_mib > budget_mib, Hindrance::Implausible),
        ]);
        let can_subtract = against_resizing.is_none();
        let on = PerProfile::new(gpu, |profile| {
            let (on, slowdown) = latencies(gpu, &server, current, profile);
            let moved = || {
                let budget = usable_mib[profile]
                    .map(|mib| mib * memory_part(&server, mib))
                    .filter(|_| can_subtract)?;
                Some(tokens_within(
                    server.cache_tokens?,
                    budget_mib?,
                    budget,
                    bytes?,
                ))
            };
            let grown = peak_tokens.map(|tokens| (tokens * slowdown * (1.0 + headroom)).ceil());
            let cache_tokens = if profile == current {
                server.cache_tokens
            } else {
                moved()
            };
            LlmOnProfile {
                cache_tokens,
                load_tokens: grown,
                longest_tokens: max_len,
                ..on
            }
        });
        let hindrance = overload(&server)
            .or(against_resizing)
            .or(max_len.is_none().then_some(Hindrance::LengthUnknown));
        Some(Self {
            server,
            target,
            peak_tokens,
            max_len,
            hindrance,
            on,
        })
    }

    /// Whether more memory would relieve it, and there is more to be had.
    pub fn is_cramped(&self, evidence: &Evidence) -> bool {
        let has_most = evidence.gpu[evidence.current].memory_slices == evidence.gpu.memory_slices;
        matches!(self.hindrance, Some(Hindrance::Preempts | Hindrance::Full))
            && !self.server.is_fixed
            && !has_most
    }

    /// In place of the verdict by its memory peak, which is only what it was given.
    pub fn verdict(&self, evidence: &Evidence, profile: ProfileId) -> Memory {
        let (gpu, on) = (evidence.gpu, &self.on[profile]);
        let fits = |holds: bool| {
            if holds {
                Memory::Fits
            } else {
                Memory::TooSmall
            }
        };
        let more_memory = gpu[profile]
            .memory_slices
            .cmp(&gpu[evidence.current].memory_slices);
        if self.is_cramped(evidence) {
            let is_enough = on
                .cache_tokens
                .zip(self.server.cache_tokens)
                .is_none_or(|(new, now)| new >= WHEN_FULL * now);
            return fits(
                more_memory.is_gt()
                    && (is_enough || gpu[profile].memory_slices == gpu.memory_slices),
            );
        }
        match (on.cache_tokens, on.load_tokens, on.longest_tokens) {
            _ if profile >= evidence.current && more_memory.is_ge() => Memory::Fits,
            (Some(cache), Some(load), Some(longest)) => fits(cache >= load.max(longest)),
            _ => Memory::Unknown,
        }
    }

    /// A limit on a time that was not measured is met only where the server gets no less than it has.
    pub fn meets_target(
        &self,
        evidence: &Evidence,
        profile: ProfileId,
        beside_neighbours: f64,
    ) -> bool {
        let within = |bound: Option<f64>, limit: Option<f64>| match (bound, limit) {
            (Some(bound), Some(limit)) => bound * beside_neighbours <= limit,
            (_, limit) => limit.is_none() || profile >= evidence.current,
        };
        let on = &self.on[profile];
        // Toward a larger size the bound promises no gain, so there the estimate is all there is to go by.
        let (first, between) = match profile > evidence.current {
            true => (on.first_token_ms, on.between_tokens_ms),
            false => (on.first_token_bound_ms, on.between_tokens_bound_ms),
        };
        within(first, self.target.max_first_token_ms)
            && within(between, self.target.max_between_tokens_ms)
    }
}
