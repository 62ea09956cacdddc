//! Bounds the memory and the time that requests and their replies can take.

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

/// About 200,000 runs as CSV.
const MAX_BODY: usize = 32 << 20;
/// A fleet of 10,000 nodes as JSON. Parsed, it takes about 30 times as much.
const MAX_OTHER_BODY: usize = 4 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REQUESTS: usize = 256;
/// The bodies of all requests in progress, in KiB.
const MAX_BODIES_KIB: usize = 256 << 10;
/// The large replies that have not been read yet.
const MAX_REPLIES_MIB: usize = 128;

pub(super) struct Limits {
    requests: Semaphore,
    bodies_kib: Semaphore,
    replies_mib: Arc<Semaphore>,
}

/// Bytes that hold their room for as long as they are in memory.
struct Counted {
    chunk: Bytes,
    _room: Arc<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.chunk
    }
}

fn too_large(most: usize) -> Refusal {
    let cause = format!(
        "the body is over {} MiB, or was cut short; send it in parts",
        most >> 20
    );
    Refusal(StatusCode::PAYLOAD_TOO_LARGE, cause)
}

/// A body that does not say its length counts as the `most`.
fn length_kib(body: &Body, most: usize) -> Result<u32, Refusal> {
    let length = body.size_hint().upper().unwrap_or(most as u64);
    if length > most as u64 {
        Err(too_large(most))
    } else {
        Ok(length.div_ceil(1024) as u32)
    }
}

async fn read(body: Body, most: usize) -> Result<Bytes, Refusal> {
    let Ok(read) = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, most)).await
    else {
        let cause = format!("the body took over {}s to arrive", BODY_TIMEOUT.as_secs());
        return Err(Refusal(StatusCode::REQUEST_TIMEOUT, cause));
    };
    read.map_err(|_| too_large(most))
}

impl Limits {
    pub fn new() -> Self {
        Self {
            requests: Semaphore::new(MAX_REQUESTS),
            bodies_kib: Semaphore::new(MAX_BODIES_KIB),
            replies_mib: Arc::new(Semaphore::new(MAX_REPLIES_MIB)),
        }
    }

    pub async fn answer(&self, request: Request, next: Next) -> Result<Response, Refusal> {
        let (parts, body) = request.into_parts();
        let most = if ["/runs", "/site"].contains(&parts.uri.path()) {
            MAX_BODY
        } else {
            MAX_OTHER_BODY
        };
        let kib = length_kib(&body, most)?;
        let _turn = self.requests.try_acquire().map_err(|_| Refusal::busy())?;
        let _room = self
            .bodies_kib
            .try_acquire_many(kib)
            .map_err(|_| Refusal::busy())?;
        let body = Body::from(read(body, most).await?);
        self.within_room(next.run(Request::from_parts(parts, body)).await)
    }

    /// A large reply keeps its room until its client has read it, or has gone.
    fn within_room(&self, response: Response) -> Result<Response, Refusal> {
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
            Bytes::from_owner(Counted {
                chunk,
                _room: room.clone(),
            })
        });
        Ok(Response::from_parts(parts, Body::from_stream(chunks)))
    }
}
