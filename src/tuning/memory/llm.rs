//! The memory rule and the latencies of an LLM server, from its own cache and load. docs/llm.md has an outline.
//! It ignores the server's memory peak, which is only what the server was given.

use crate::{
    hardware::{Gpu, PerProfile, ProfileId},
    model::{
        Reason, Run,
        codes::Memory,
        llm::{LlmServer, ModelShape},
        period::DAY_MS,
        snapshot::MIB,
        target::LlmTarget,
    },
    tuning::{advice::LlmOnProfile, evidence::Evidence},
};

/// Before vLLM 0.21, CUDA graphs lie outside its budget. They took up to 1.57 GiB in 42 start-up logs.
const OUTSIDE_BUDGET_MIB: f64 = 1638.0;
/// On an H100, half the memory slices made the median time between tokens 2.17 times as long.
const BEYOND_ROOFLINE: f64 = 1.1;
/// llm-d's autoscaler calls a replica full at this use of its cache.
const FULL: f64 = 0.8;
/// Requests may wait for this part of the time, since one waits for a moment whenever a step is under way.
const QUEUEING: f64 = 0.02;
/// A full cache hides how much was wanted, so the next must hold this much more.
const WHEN_FULL: f64 = 1.5;
/// A server's peaks and troubles count for this long.
const RECENT_MS: i64 = 14 * DAY_MS;
/// A server that allows fewer tokens than this is of little use.
const SHORTEST_LENGTH: f64 = 1024.0;

/// What is known of an LLM server, and what it would have on each profile.
pub(crate) struct LlmGate {
    /// The setup of the latest run, with the peaks and the troubles of the recent ones.
    pub server: LlmServer,
    target: LlmTarget,
    /// The tokens of the longest request that the server allows.
    pub max_len: Option<f64>,
    /// Why the server must get no less than it has: it is busy, or too little is known of it.
    pub against_shrinking: Option<Reason>,
    pub on: PerProfile<LlmOnProfile>,
}

/// Returns the fraction of a device with `mib` of memory that vLLM may take: the fraction that the server takes today,
/// lowered if need be to a whole percent that leaves [`OUTSIDE_BUDGET_MIB`] free. Returns 1 if the server names no
/// fraction.
pub(crate) fn memory_part(server: &LlmServer, mib: f64) -> f64 {
    let Some(part) = server.memory_part else {
        return 1.0;
    };
    let most = (100.0 * (1.0 - OUTSIDE_BUDGET_MIB / mib)).floor() / 100.0;
    part.min(most)
}

/// Returns the whole tokens that a cache of `tokens_now` would hold if the server's memory went from `budget_now_mib`
/// to `budget_mib`, and at least 0. The weights and the activations stay, so all of the change is the cache's.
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

/// Whether a run ended within [`RECENT_MS`] before the `latest` run did. True if either end is unknown.
fn is_recent(run: &Run, latest: &Run) -> bool {
    match (run.ended_at(), latest.ended_at()) {
        (Some(end), Some(latest_end)) => latest_end - end <= RECENT_MS,
        _ => true,
    }
}

/// Returns the LLM server's setup in its latest run on the current size, with each reading of load and latency replaced
/// by the worst among its recent runs there. Benchmarks, which are the runs with a throughput, do not count. None if no
/// other run has a server's readings.
fn recent_readings(evidence: &Evidence) -> Option<LlmServer> {
    let served: Vec<(&Run, LlmServer)> = evidence.runs[evidence.current_size()]
        .iter()
        .filter(|run| run.throughput.get().is_none())
        .filter_map(|run| Some((*run, run.llm_server()?)))
        .collect();
    // A run without an end is the oldest. The text of the readings breaks ties, so that row order does not matter.
    let (latest_run, latest) = *served
        .iter()
        .max_by_key(|(run, _)| (run.ended_at().unwrap_or(i64::MIN), &run.llm))?;
    let most = |read: fn(&LlmServer) -> Option<f64>| {
        served
            .iter()
            .filter(|(run, _)| is_recent(run, latest_run))
            .filter_map(|(_, server)| read(server))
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

/// Whether the model is stored as float32, and its weights and today's cache would both fit in `budget_mib` at 4 bytes
/// a value. False if the model's float32 size or the cache's size is unknown.
fn is_float32_and_fits(server: &LlmServer, shape: ModelShape, budget_mib: f64) -> bool {
    match (shape.float32_mib, server.cache_tokens) {
        (Some(model_mib), Some(tokens)) => {
            model_mib + 4.0 * tokens * shape.values_per_token / MIB <= budget_mib
        }
        _ => false,
    }
}

/// Returns the bytes of one value in the server's KV cache: from the bits that it states, or 1 for fp8, or otherwise 2.
///
/// The exception is a float32 model, which may be served in 32 or in 16 bits. It is assumed to take 4 bytes if it would
/// fit in `budget_mib` that way.
fn bytes_per_value(server: &LlmServer, shape: ModelShape, budget_mib: f64) -> f64 {
    if let Some(bits) = server.cache_bits {
        bits / 8.0
    } else if server.is_fp8 {
        1.0
    } else if is_float32_and_fits(server, shape, budget_mib) {
        4.0
    } else {
        2.0
    }
}

/// Returns the bytes that the cache takes for each token: as the server reports, else as the targets file says, else
/// worked out from the model's shape. None if neither gives the figure, and the cache's type or the model's shape is
/// unknown.
fn bytes_per_token(server: &LlmServer, target: &LlmTarget, budget_mib: f64) -> Option<f64> {
    if let Some(bytes) = server.bytes_per_token.or(target.bytes_per_token) {
        return Some(bytes);
    }
    if server.has_unknown_cache {
        return None;
    }
    let shape = target.shape?;
    Some(shape.values_per_token * bytes_per_value(server, shape, budget_mib))
}

/// How many times as long a server's work takes after a move.
struct TokenSlowdowns {
    /// A prompt's work follows the SMs.
    first_token: f64,
    /// A token's work follows the bandwidth.
    between_tokens: f64,
    /// In a large batch, both follow whichever is scarcer.
    worst: f64,
}

impl TokenSlowdowns {
    /// Returns how many times as long an LLM server's tokens take after a move: the first token by the loss of SMs, and
    /// later ones by the loss of bandwidth. The worst case is the larger of the two with a margin, or 1 if neither
    /// resource shrinks.
    fn of_move(gpu: &Gpu, from: ProfileId, to: ProfileId) -> Self {
        let before = gpu[gpu.size_of(from)].resources;
        let after = gpu[gpu.size_of(to)].resources;
        let first_token = before.sms / after.sms;
        let between_tokens = before.bandwidth / after.bandwidth;
        let larger = first_token.max(between_tokens);
        let worst = if larger > 1.0 {
            BEYOND_ROOFLINE * larger
        } else {
            1.0
        };
        Self {
            first_token,
            between_tokens,
            worst,
        }
    }
}

/// Returns a time multiplied by `factor`, rounded to a tenth of a millisecond. None if the time is unknown.
fn slowed_ms(ms: Option<f64>, factor: f64) -> Option<f64> {
    Some((ms? * factor * 10.0).round() / 10.0)
}

/// Returns the first sign that the server is overloaded: it preempts requests, its cache gets nearly full, or requests
/// often wait. None if there is no such sign. A missing reading is no sign.
fn sign_of_overload(server: &LlmServer) -> Option<Reason> {
    if let Some(requests) = server.preemptions
        && requests > 0.0
    {
        return Some(Reason::LlmPreempts { requests });
    }
    if let Some(peak_use) = server.peak_use
        && peak_use >= FULL
    {
        return Some(Reason::LlmCacheFull { peak_use });
    }
    if let Some(part_of_time) = server.queued_part
        && part_of_time > QUEUEING
    {
        return Some(Reason::LlmQueues { part_of_time });
    }
    None
}

/// Today's cache, where enough is known to work out its size on another profile.
#[derive(Clone, Copy)]
struct ResizableCache {
    tokens: f64,
    bytes_per_token: f64,
    /// The memory that the server may take today.
    budget_mib: f64,
}

impl ResizableCache {
    /// Returns today's cache with its bytes per token and the server's memory budget, given the `usable_mib` of its
    /// current profile. A server that names no fraction of memory is assumed to take all.
    ///
    /// The error says why the cache's size on another profile cannot be worked out: there are several servers, the
    /// cache is fixed, the model is hybrid, a needed figure is unknown, or the figures give a cache larger than the
    /// budget.
    fn of(server: &LlmServer, target: &LlmTarget, usable_mib: Option<f64>) -> Result<Self, Reason> {
        if let Some(servers) = server.servers {
            return Err(Reason::LlmSeveralServers { servers });
        }
        if server.is_fixed {
            return Err(Reason::LlmFixedCache);
        }
        if server.is_hybrid || target.shape.is_some_and(|shape| shape.is_hybrid) {
            return Err(Reason::LlmHybridModel);
        }
        let (Some(tokens), Some(usable_mib), Some(_)) =
            (server.cache_tokens, usable_mib, server.peak_use)
        else {
            return Err(Reason::LlmCacheUnknown);
        };
        let budget_mib = usable_mib * server.memory_part.unwrap_or(1.0);
        let Some(bytes_per_token) = bytes_per_token(server, target, budget_mib) else {
            if server.has_unknown_cache {
                return Err(Reason::LlmCacheTypeUnknown);
            }
            let knows_longest_request = longest_request(server, target).is_some();
            return Err(Reason::LlmModelUnknown {
                knows_longest_request,
            });
        };
        if tokens * bytes_per_token / MIB > budget_mib {
            return Err(Reason::LlmCacheLargerThanDevice);
        }
        Ok(Self {
            tokens,
            bytes_per_token,
            budget_mib,
        })
    }

    /// The tokens that the cache would hold on a device with this much memory.
    fn tokens_on(self, server: &LlmServer, usable_mib: f64) -> f64 {
        let budget_mib = usable_mib * memory_part(server, usable_mib);
        tokens_within(
            self.tokens,
            self.budget_mib,
            budget_mib,
            self.bytes_per_token,
        )
    }
}

/// Returns the tokens of the longest request that the server allows: as the targets file says, else as the server
/// reports, else the model's whole context. None if all three are unknown.
fn longest_request(server: &LlmServer, target: &LlmTarget) -> Option<f64> {
    let of_model = target.shape.and_then(|shape| shape.context);
    target.max_len.or(server.max_len).or(of_model)
}

/// Returns the most tokens that the cache has held for running requests. None if its size or its peak use is unknown.
fn peak_tokens(server: &LlmServer) -> Option<f64> {
    Some((server.peak_use? * server.cache_tokens?).ceil())
}

impl LlmGate {
    /// Works out an LLM server's cache, load and token times on every profile, and whether it must not shrink because
    /// it is overloaded or too little is known of it. A figure that cannot be worked out is left None. Returns None
    /// unless the workload's runs on its current size have an LLM server's readings.
    pub fn new(
        evidence: &Evidence,
        target: LlmTarget,
        usable_mib: &PerProfile<Option<f64>>,
        headroom: f64,
    ) -> Option<Self> {
        let server = recent_readings(evidence)?;
        let current = evidence.current;
        let max_len = longest_request(&server, &target);
        let cache = ResizableCache::of(&server, &target, usable_mib[current]);

        let on = PerProfile::new(evidence.gpu, |profile| {
            let slowdowns = TokenSlowdowns::of_move(evidence.gpu, current, profile);
            let cache_tokens = if profile == current {
                server.cache_tokens
            } else if let Ok(cache) = cache
                && let Some(mib) = usable_mib[profile]
            {
                Some(cache.tokens_on(&server, mib))
            } else {
                None
            };
            LlmOnProfile {
                cache_tokens,
                // A slower server holds each request for longer, and so more of them at once.
                load_tokens: peak_tokens(&server)
                    .map(|tokens| (tokens * slowdowns.worst * (1.0 + headroom)).ceil()),
                longest_tokens: max_len,
                first_token_ms: slowed_ms(server.first_token_ms, slowdowns.first_token),
                first_token_bound_ms: slowed_ms(server.first_token_ms, slowdowns.worst),
                between_tokens_ms: slowed_ms(server.between_tokens_ms, slowdowns.between_tokens),
                between_tokens_bound_ms: slowed_ms(server.between_tokens_ms, slowdowns.worst),
            }
        });

        let against_shrinking = if let Some(reason) = sign_of_overload(&server) {
            Some(reason)
        } else if let Err(reason) = cache {
            Some(reason)
        } else if max_len.is_none() {
            Some(Reason::LlmLongestRequestUnknown)
        } else {
            None
        };
        Some(Self {
            server,
            target,
            max_len,
            against_shrinking,
            on,
        })
    }

    /// Whether the server needs more memory and could get it: it preempts requests or its cache gets nearly full, the
    /// cache's size is not fixed, and its profile has less than all of the GPU's memory.
    fn needs_more_cache(&self, evidence: &Evidence) -> bool {
        let is_short_of_cache = matches!(
            self.against_shrinking,
            Some(Reason::LlmPreempts { .. } | Reason::LlmCacheFull { .. })
        );
        let has_all_memory =
            evidence.gpu[evidence.current].memory_slices == evidence.gpu.memory_slices;
        is_short_of_cache && !self.server.is_fixed && !has_all_memory
    }

    /// Whether a profile gives a server that is short of cache enough more: it has more memory than the current one,
    /// and its cache would be at least [`WHEN_FULL`] times today's. More memory alone will do if the profile has all of
    /// the GPU's memory, or either cache size is unknown.
    fn gives_enough_more_cache(&self, evidence: &Evidence, profile: ProfileId) -> bool {
        let gpu = evidence.gpu;
        if gpu[profile].memory_slices <= gpu[evidence.current].memory_slices {
            return false;
        }
        if gpu[profile].memory_slices == gpu.memory_slices {
            return true;
        }
        match (self.on[profile].cache_tokens, self.server.cache_tokens) {
            (Some(there), Some(today)) => there >= WHEN_FULL * today,
            _ => true,
        }
    }

    /// Returns whether a profile has enough memory for the server. A server that is short of cache fits only where it
    /// gets clearly more. Any other server fits on a profile with at least its current size and memory, and elsewhere
    /// if the cache there holds both its load and its longest request. The answer is `Unknown` if any of those three
    /// figures is.
    pub fn verdict(&self, evidence: &Evidence, profile: ProfileId) -> Memory {
        let gpu = evidence.gpu;
        if self.needs_more_cache(evidence) {
            return if self.gives_enough_more_cache(evidence, profile) {
                Memory::Fits
            } else {
                Memory::TooSmall
            };
        }
        if profile >= evidence.current
            && gpu[profile].memory_slices >= gpu[evidence.current].memory_slices
        {
            return Memory::Fits;
        }
        let on = &self.on[profile];
        let (Some(cache), Some(load), Some(longest)) =
            (on.cache_tokens, on.load_tokens, on.longest_tokens)
        else {
            return Memory::Unknown;
        };
        if cache >= load.max(longest) {
            Memory::Fits
        } else {
            Memory::TooSmall
        }
    }

    /// Returns why a profile's cache will not do: whatever keeps the server from shrinking at all, or else that the
    /// cache is too small for any use, for the load, or for the longest request. None if the cache will do, or if its
    /// size, the load or the longest request is unknown.
    pub fn cache_reason(&self, profile: ProfileId) -> Option<Reason> {
        if self.against_shrinking.is_some() {
            return self.against_shrinking;
        }
        let cache_tokens = self.on[profile].cache_tokens?;
        let load_tokens = self.on[profile].load_tokens?;
        let longest_tokens = self.on[profile].longest_tokens?;
        let shorter_tokens = (cache_tokens / SHORTEST_LENGTH).floor() * SHORTEST_LENGTH;
        if cache_tokens >= load_tokens.max(longest_tokens) {
            None
        } else if shorter_tokens == 0.0 {
            Some(Reason::NoRoomForCache { profile })
        } else if cache_tokens < load_tokens {
            Some(Reason::CacheBelowLoad {
                profile,
                cache_tokens,
                load_tokens,
            })
        } else {
            let engine = self.server.engine;
            Some(Reason::CacheBelowLongestRequest {
                profile,
                engine,
                cache_tokens,
                longest_tokens,
                shorter_tokens,
            })
        }
    }

    /// Returns the limit on the time to the first token, or else between tokens, that a profile misses. None if it
    /// misses neither, or none is set. The times are first multiplied by `beside_neighbours`, the slowdown from busy
    /// jobs on the GPU's other slices.
    ///
    /// A limit on a time that was not measured counts as missed on every profile below the current one.
    pub fn missed_limit(
        &self,
        evidence: &Evidence,
        profile: ProfileId,
        beside_neighbours: f64,
    ) -> Option<Reason> {
        let on = &self.on[profile];
        // Toward a larger size the bound promises no gain, so there the estimate is all there is to go by.
        let worst = |estimate: Option<f64>, bound: Option<f64>| {
            let ms = if profile > evidence.current {
                estimate?
            } else {
                bound?
            };
            Some(ms * beside_neighbours)
        };
        let misses = |worst_ms: Option<f64>, limit_ms: f64| match worst_ms {
            Some(worst_ms) => worst_ms > limit_ms,
            None => profile < evidence.current,
        };
        let worst_ms = worst(on.first_token_ms, on.first_token_bound_ms);
        if let Some(limit_ms) = self.target.max_first_token_ms
            && misses(worst_ms, limit_ms)
        {
            return Some(Reason::FirstTokenTooSlow {
                profile,
                worst_ms,
                limit_ms,
            });
        }
        let worst_ms = worst(on.between_tokens_ms, on.between_tokens_bound_ms);
        if let Some(limit_ms) = self.target.max_between_tokens_ms
            && misses(worst_ms, limit_ms)
        {
            return Some(Reason::NextTokensTooSlow {
                profile,
                worst_ms,
                limit_ms,
            });
        }
        None
    }
}
