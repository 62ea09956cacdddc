//! `/site`: shows the site, and stores or forgets its listing. It must not know which listing counts, which is up to
//! `live_site`.

use axum::{Json, body::Bytes, extract::State};

use super::{
    Server,
    api::{JsonReply, ServerState},
    turns::RequestCost,
};
use crate::{
    error::{Error, Result},
    model::site::StoredListing,
    report::site::SiteReport,
    schedulers::site::read,
    text,
};

/// What the scheduler offers, as migtune understands it
#[utoipa::path(get, path = "/site", tag = "site", responses((status = 200, description = "The offers", body = SiteReport)))]
pub(super) async fn show(State(server): ServerState) -> JsonReply<SiteReport> {
    let latest = server.analyst.latest().await?;
    Ok(Json(SiteReport::of(&latest.site)))
}

/// Keep a listing in the history, in place of the last
#[utoipa::path(put, path = "/site", tag = "site", security(("token" = [])),
    request_body(description = "What scontrol or kubectl prints, or migtune's own list", content((String = "text/plain"))),
    responses((status = 200, description = "The offers", body = SiteReport)))]
pub(super) async fn put(State(server): ServerState, body: Bytes) -> JsonReply<SiteReport> {
    let now = chrono::Utc::now().timestamp_millis();
    let turn = server.turns.wait(RequestCost::Heavy).await?;
    let check = move |server: &Server| checked_listing(server, &body, now);
    let listing = server.compute(Some(turn), check).await?;
    let stored = StoredListing {
        text: listing,
        stored_at: now,
    };
    server.store.set_listing(Some(stored)).await?;
    let latest = server.analyst.refreshed().await?;
    Ok(Json(SiteReport::of(&latest.site)))
}

/// The body as text to store. Fails unless it can be read as a listing.
fn checked_listing(server: &Server, body: &[u8], now: i64) -> Result<String> {
    let decoded = text::decoded(body).map_err(|e| Error::Input(format!("the body: {e}")))?;
    // PostgreSQL cannot store a NUL in text.
    let listing = decoded.replace('\0', "");
    read::text(&listing, now, server.site.context(&server.advisor))
        .map_err(|cause| Error::Input(format!("the body: {cause}")))?;
    Ok(listing)
}

/// Forget the listing that the history holds
#[utoipa::path(delete, path = "/site", tag = "site", security(("token" = [])),
    responses((status = 200, description = "The offers that are left", body = SiteReport)))]
pub(super) async fn forget(State(server): ServerState) -> JsonReply<SiteReport> {
    server.store.set_listing(None).await?;
    let latest = server.analyst.refreshed().await?;
    Ok(Json(SiteReport::of(&latest.site)))
}
