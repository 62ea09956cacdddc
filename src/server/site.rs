//! The site as the server knows it now, and `/site`.

use std::{path::PathBuf, sync::Arc};

use axum::{Json, body::Bytes, extract::State};
use tokio::sync::{Mutex, watch};

use super::{
    Server,
    api::{Reply, Shared},
    refusal::Refusal,
    service::Work,
};
use crate::{
    error::{Error, Result},
    model::{
        Site,
        site::{Listing, SiteSource},
    },
    report::site::SiteReport,
    schedulers::site::read,
    text,
};

/// When each file was written, and when the history's listing was stored.
type Versions = (Vec<Option<i64>>, Option<i64>);

/// The newer of the files and the history's listing. With neither, it is what telemetry last showed.
pub(crate) struct LiveSite {
    files: Vec<PathBuf>,
    /// The model of GPUs that name none.
    gpu: Option<String>,
    now: watch::Sender<Arc<Site>>,
    read: Mutex<Versions>,
}

fn written_at(files: &[PathBuf]) -> Vec<Option<i64>> {
    files
        .iter()
        .map(|file| read::written_at(file).ok())
        .collect()
}

impl LiveSite {
    /// `site` is that of the `files`.
    pub fn new(site: Site, files: Vec<PathBuf>, gpu: Option<String>) -> Self {
        Self {
            read: Mutex::new((written_at(&files), None)),
            files,
            gpu,
            now: watch::Sender::new(Arc::new(site)),
        }
    }

    /// Without a look at whether it has changed.
    pub fn last(&self) -> Arc<Site> {
        self.now.borrow().clone()
    }

    fn relist(&self, listing: Listing) {
        let spelling = self.last().spelling.clone();
        self.now
            .send_replace(Arc::new(Site::new(listing, spelling)));
    }

    /// A gap in telemetry leaves the last nodes in place, with their date. A listing outranks telemetry.
    pub fn observe(&self, seen: Listing) {
        let site = self.last();
        let is_listed = site.is_known()
            && !matches!(
                site.listing.source,
                Some(SiteSource::Telemetry | SiteSource::KubeStateMetrics)
            );
        if !seen.nodes.is_empty() && !is_listed {
            self.relist(seen);
        }
    }
}

impl Server {
    fn read_site(&self, stored: Option<(String, i64)>) -> Result<Listing> {
        let (files, context) = (
            &self.site.files,
            self.advisor.context(self.site.gpu.as_deref()),
        );
        let stored_at = stored.as_ref().map(|(_, at)| *at);
        if !files.is_empty() && written_at(files).into_iter().max().flatten() >= stored_at {
            return read::files(files, context);
        }
        Ok(read::stored(stored, context)?.unwrap_or_default())
    }

    /// It looks at the files and the history, so it sees what another replica was given. A listing that cannot be read,
    /// such as a file that is half written, leaves the last one in place.
    pub(super) async fn current_site(self: &Arc<Self>) -> Result<Arc<Site>, Refusal> {
        let versions = (written_at(&self.site.files), self.store.listed_at().await?);
        let mut read = self.site.read.lock().await;
        if *read != versions {
            let stored = self.store.listing().await?;
            let relist = move |service: &Self| {
                service
                    .read_site(stored)
                    .map(|listing| service.site.relist(listing))
            };
            if let Err(Refusal(_, cause)) = self.compute(None, relist).await {
                tracing::warn!("the site stays as it was: {cause}");
            }
            *read = versions;
        }
        Ok(self.site.last())
    }
}

/// What the scheduler offers, as migtune understands it
#[utoipa::path(get, path = "/site", responses((status = 200, description = "The offers", body = SiteReport)))]
pub(super) async fn show(State(service): Shared) -> Reply<SiteReport> {
    Ok(Json(SiteReport::of(&service.analysis().await?.site)))
}

/// Keep a listing in the history, in place of the last
#[utoipa::path(put, path = "/site", security(("token" = [])),
    request_body(description = "What scontrol or kubectl prints, or migtune's own list", content((String = "text/plain"))),
    responses((status = 200, description = "The offers", body = SiteReport)))]
pub(super) async fn put(State(service): Shared, body: Bytes) -> Reply<SiteReport> {
    let now = chrono::Utc::now().timestamp_millis();
    let checked = move |service: &Server| {
        let listing = text::decoded(&body[..])
            .map_err(|e| Error::Input(format!("the body: {e}")))?
            .replace('\0', "");
        let read = read::text(
            &listing,
            now,
            service.advisor.context(service.site.gpu.as_deref()),
        );
        read.map(|_| listing)
            .map_err(|cause| Error::Input(format!("the body: {cause}")))
    };
    let listing = service
        .compute(Some(service.turn(Work::Heavy).await?), checked)
        .await?;
    service.store.set_listing(Some((listing, now))).await?;
    Ok(Json(SiteReport::of(
        &service.analysis_with_write().await?.site,
    )))
}

/// Forget the listing that the history holds
#[utoipa::path(delete, path = "/site", security(("token" = [])),
    responses((status = 200, description = "The offers that are left", body = SiteReport)))]
pub(super) async fn forget(State(service): Shared) -> Reply<SiteReport> {
    service.store.set_listing(None).await?;
    Ok(Json(SiteReport::of(
        &service.analysis_with_write().await?.site,
    )))
}
