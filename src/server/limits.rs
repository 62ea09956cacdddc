//! Bounds the memory and the time that requests and their replies can take. It must not know what a body holds.
//!
//! Tower's layers bound each body alone, and refuse in plain text. These limits also bound all bodies together, and
//! refuse with the JSON that every other error has.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::Request,
    http::StatusCode,
    middleware::Next,
    response::Response,
};
use futures_util::TryStreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::refusal::Refusal;

/// For a body of runs, or a listing. This holds about 200,000 runs as CSV.
const MAX_UPLOAD: usize = 32 << 20;
/// This holds a fleet of 10,000 nodes as JSON. Parsed, such a fleet takes about 30 times as much.
const MAX_OTHER_BODY: usize = 4 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// The requests in progress, waiting ones included.
const MAX_REQUESTS: usize = 256;
/// The bodies of all requests in progress, in KiB.
const MAX_BODIES_KIB: usize = 256 << 10;
/// The large replies that have not been read yet.
const MAX_REPLIES_MIB: usize = 128;

/// The room that is left for requests, their bodies and their replies.
pub(super) struct RequestLimits {
    requests: Semaphore,
    bodies_kib: Semaphore,
    replies_mib: Arc<Semaphore>,
}

/// A part of a large reply, which holds the reply's room for as long as the part is in memory.
struct ReplyChunk {
    chunk: Bytes,
    _room: Arc<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for ReplyChunk {
    fn as_ref(&self) -> &[u8] {
        &self.chunk
    }
}

fn too_large(most_bytes: usize) -> Refusal {
    let cause = format!(
        "the body is over {} MiB, or was cut short; send it in parts",
        most_bytes >> 20
    );
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
}

/// The room that a body needs. One that does not say its length needs `most_bytes`, and a longer one is refused.
fn length_kib(body: &Body, most_bytes: usize) -> Result<u32, Refusal> {
    let length = body.size_hint().upper().unwrap_or(most_bytes as u64);
    if length > most_bytes as u64 {
        Err(too_large(most_bytes))
    } else {
        Ok(length.div_ceil(1024) as u32)
    }
}

/// Reads a whole body. Fails if it is too slow to arrive, is over `most_bytes`, or is cut short.
async fn read_body(body: Body, most_bytes: usize) -> Result<Bytes, Refusal> {
    let Ok(read) = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, most_bytes)).await
    else {
        let cause = format!("the body took over {}s to arrive", BODY_TIMEOUT.as_secs());
        return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, cause));
    };
    read.map_err(|_| too_large(most_bytes))
}

impl RequestLimits {
    pub fn new() -> Self {
        Self {
            requests: Semaphore::new(MAX_REQUESTS),
            bodies_kib: Semaphore::new(MAX_BODIES_KIB),
            replies_mib: Arc::new(Semaphore::new(MAX_REPLIES_MIB)),
        }
    }

    /// Reads the body and runs the handler. A request for which there is no room is refused, and does not wait.
    pub async fn answer(&self, request: Request, next: Next) -> Result<Response, Refusal> {
        let (parts, body) = request.into_parts();
        let most_bytes = if ["/runs", "/site"].contains(&parts.uri.path()) {
            MAX_UPLOAD
        } else {
            MAX_OTHER_BODY
        };
        let kib = length_kib(&body, most_bytes)?;
        let _turn = self.requests.try_acquire().map_err(|_| Refusal::busy())?;
        let _room = self
            .bodies_kib
            .try_acquire_many(kib)
            .map_err(|_| Refusal::busy())?;
        let body = Body::from(read_body(body, most_bytes).await?);
        let response = next.run(Request::from_parts(parts, body)).await;
        self.hold_room_for(response)
    }

    /// A reply of a MiB or more takes room until its client has read it, or has gone. One of unknown length takes none.
    fn hold_room_for(&self, response: Response) -> Result<Response, Refusal> {
        let (parts, body) = response.into_parts();
        let mib = body.size_hint().lower() >> 20;
        if mib == 0 {
            return Ok(Response::from_parts(parts, body));
        }
        let room = self
            .replies_mib
            .clone()
            .try_acquire_many_owned(mib.min(MAX_REPLIES_MIB as u64) as u32)
            .map_err(|_| Refusal::busy())?;
        let room = Arc::new(room);
        let chunks = body.into_data_stream().map_ok(move |chunk| {
            Bytes::from_owner(ReplyChunk {
                chunk,
                _room: room.clone(),
            })
        });
        Ok(Response::from_parts(parts, Body::from_stream(chunks)))
    }
}
