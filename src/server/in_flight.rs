//! What happens to a request before its route: the history must answer, and equal requests share one reply.

use std::{collections::HashMap, sync::Arc};

use axum::{
    body::{Body, Bytes},
    extract::{Request, State},
    http::{self, Method, StatusCode, Uri},
    middleware::Next,
    response::Response,
};
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared, WeakShared},
};
use tokio::sync::Mutex;

use super::{Server, refusal::Refusal, report};

type Replying = BoxFuture<'static, Result<http::Response<Bytes>, Refusal>>;

/// The replies that are being made, by address and by the history's revision, so that a client sees its own writes.
/// One is dropped, and its plan stopped, when its last client has gone.
#[derive(Default)]
pub(super) struct InFlight(Mutex<HashMap<(Uri, i64), WeakShared<Replying>>>);

async fn whole_reply(request: Request, next: Next) -> Result<http::Response<Bytes>, Refusal> {
    let (parts, body) = next.run(request).await.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await;
    Ok(http::Response::from_parts(
        parts,
        body.map_err(|e| Refusal(StatusCode::INTERNAL_SERVER_ERROR, e.to_string()))?,
    ))
}

impl InFlight {
    async fn join_or_start(&self, key: (Uri, i64), reply: Replying) -> Shared<Replying> {
        let mut all = self.0.lock().await;
        all.retain(|_, reply| reply.upgrade().is_some_and(|reply| reply.peek().is_none()));
        if let Some(reply) = all.get(&key).and_then(WeakShared::upgrade) {
            return reply;
        }
        let reply = reply.shared();
        all.extend(reply.downgrade().map(|weak| (key, weak)));
        reply
    }
}

/// Routes wait for locks, so a database that is down would fail them one after another. Here they fail together.
pub(super) async fn share(
    State(service): State<Arc<Server>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let revision = match service.store.revision().await {
        Ok(revision) => revision,
        Err(cause) => {
            return Ok(report::refused(
                &service,
                request.uri(),
                request.headers(),
                cause.into(),
            ));
        }
    };
    if request.method() != Method::GET {
        return Ok(next.run(request).await);
    }
    let key = (request.uri().clone(), revision);
    let reply = service
        .in_flight
        .join_or_start(key, whole_reply(request, next).boxed())
        .await;
    Ok(reply.await?.map(Body::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_reply_is_shared_until_it_is_done_or_the_history_changes() {
        let in_flight = InFlight::default();
        let ask = |revision, text: &'static str| {
            let reply = async move { Ok(http::Response::new(Bytes::from(text))) };
            in_flight.join_or_start((Uri::from_static("/plan"), revision), reply.boxed())
        };
        let text = async |reply: Shared<Replying>| reply.await.ok().unwrap().into_body();
        let (first, equal, after_a_write) = (
            ask(1, "first").await,
            ask(1, "equal").await,
            ask(2, "new").await,
        );
        assert_eq!(
            [text(equal).await, text(after_a_write).await],
            ["first", "new"]
        );
        assert_eq!(text(ask(1, "later").await).await, "later");
        assert_eq!(text(first).await, "first");
    }
}
