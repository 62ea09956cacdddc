//! The site as the server knows it now, from files, the history or telemetry. It must not know any workload.

use std::{path::PathBuf, sync::Arc};

use tokio::sync::{Mutex, watch};

use super::{Server, refusal::Refusal};
use crate::{
    advisor::Advisor,
    error::Result,
    formats::SourceContext,
    model::site::StoredListing,
    model::{
        Site,
        site::{SiteListing, SiteSource},
    },
    schedulers::site,
    schedulers::site::read,
};

/// When each source of a listing last changed, in epoch milliseconds.
#[derive(PartialEq)]
struct ListingDates {
    /// One for each file. None for a file whose date cannot be read.
    files: Vec<Option<i64>>,
    /// None if the history holds no listing.
    stored: Option<i64>,
}

/// The newer of the files and the history's listing. With neither, the site is what telemetry last showed.
pub(crate) struct LiveSite {
    files: Vec<PathBuf>,
    /// The model of GPUs that name none.
    gpu: Option<String>,
    last: watch::Sender<Arc<Site>>,
    dates_last_read: Mutex<ListingDates>,
    /// Why the latest listing could not be read. None if it could.
    fault: watch::Sender<Option<String>>,
}

impl LiveSite {
    /// `site` is what the `files` list now.
    pub fn new(site: Site, files: Vec<PathBuf>, gpu: Option<String>) -> Self {
        let dates = ListingDates {
            files: written_at(&files),
            stored: None,
        };
        Self {
            files,
            gpu,
            last: watch::Sender::new(Arc::new(site)),
            dates_last_read: Mutex::new(dates),
            fault: watch::Sender::default(),
        }
    }

    /// The site as it was last read or seen. [`current_site`] first looks whether it has changed.
    pub fn last(&self) -> Arc<Site> {
        self.last.borrow().clone()
    }

    /// Why the latest listing could not be read, so that an older one is in use. None if it could.
    pub(super) fn fault(&self) -> Option<String> {
        self.fault.borrow().clone()
    }

    /// Takes the nodes that telemetry shows as the site, unless a listing gives the site.
    ///
    /// A gap in telemetry leaves the last nodes in place, with their date.
    pub fn observe(&self, seen: SiteListing) {
        let site = self.last();
        let is_from_telemetry = matches!(
            site.listing.source,
            Some(SiteSource::Telemetry | SiteSource::KubeStateMetrics)
        );
        let is_listed = site.is_known() && !is_from_telemetry;
        if !seen.nodes.is_empty() && !is_listed {
            self.replace_listing(seen);
        }
    }

    /// What a reader of this site's listings needs to know.
    pub(super) fn context<'a>(&'a self, advisor: &'a Advisor) -> SourceContext<'a> {
        advisor.context(self.gpu.as_deref())
    }

    fn replace_listing(&self, listing: SiteListing) {
        let spelling = self.last().spelling.clone();
        self.last
            .send_replace(Arc::new(site::from_listing(listing, spelling)));
    }

    /// Reads the newer of the files and the `stored` listing. With neither, it lists nothing.
    fn read_again(&self, advisor: &Advisor, stored: Option<StoredListing>) -> Result<()> {
        let context = self.context(advisor);
        let stored_at = stored.as_ref().map(|stored| stored.stored_at);
        let listing = if self.files_outrank(stored_at) {
            read::files(&self.files, context)?
        } else {
            read::stored(stored, context)?.unwrap_or_default()
        };
        self.replace_listing(listing);
        Ok(())
    }

    /// Whether there are files, and no stored listing is newer. Files whose dates are all unknown count as older.
    fn files_outrank(&self, stored_at: Option<i64>) -> bool {
        if self.files.is_empty() {
            return false;
        }
        let Some(stored_at) = stored_at else {
            return true;
        };
        let mut known_dates = written_at(&self.files).into_iter().flatten();
        known_dates.any(|written_at| written_at >= stored_at)
    }
}

/// When each file was last written. None for a file whose date cannot be read.
fn written_at(files: &[PathBuf]) -> Vec<Option<i64>> {
    files
        .iter()
        .map(|file| read::written_at(file).ok())
        .collect()
}

/// The site, read again if the files or the history's listing have changed, as when another replica was given one.
///
/// A listing that cannot be read, such as a file that is half written, leaves the last one in place.
pub(super) async fn current_site(server: &Arc<Server>) -> Result<Arc<Site>, Refusal> {
    let dates = ListingDates {
        files: written_at(&server.site.files),
        stored: server.store.listed_at().await?,
    };
    let mut dates_last_read = server.site.dates_last_read.lock().await;
    if *dates_last_read != dates {
        let stored = server.store.listing().await?;
        let read_again = move |server: &Server| server.site.read_again(&server.advisor, stored);
        let fault = server
            .compute(None, read_again)
            .await
            .err()
            .map(|refusal| refusal.cause);
        if let Some(cause) = &fault {
            tracing::warn!("the site stays as it was: {cause}");
        }
        server.site.fault.send_replace(fault);
        *dates_last_read = dates;
    }
    Ok(server.site.last())
}
