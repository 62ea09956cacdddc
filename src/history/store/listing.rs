//! The site's listing, which replicas and commands share through the history.

use super::{Store, read::FIRST_ANSWER, sql::Row};
use crate::error::Result;

impl Store {
    /// When the listing was stored, in epoch milliseconds.
    pub async fn listed_at(&self) -> Result<Option<i64>> {
        self.read_within(FIRST_ANSWER, |sql| {
            Ok(sql
                .all("SELECT stored_at FROM site", &[], |row| row.integer(0))?
                .pop())
        })
        .await
    }

    /// Its text, and when it was stored.
    pub async fn listing(&self) -> Result<Option<(String, i64)>> {
        let read = |row: Row| Ok((row.text(0)?.to_string(), row.integer(1)?));
        self.with_connection(move |sql| {
            Ok(sql
                .all("SELECT listing, stored_at FROM site", &[], read)?
                .pop())
        })
        .await
    }

    /// None forgets the listing.
    pub async fn set_listing(&self, listing: Option<(String, i64)>) -> Result<()> {
        self.write(move |change| {
            change.sql().execute("DELETE FROM site", &[])?;
            if let Some((text, at)) = listing {
                let insert = "INSERT INTO site (listing, stored_at) VALUES (?, ?)";
                change
                    .sql()
                    .execute(insert, &[text.as_str().into(), at.into()])?;
            }
            Ok(())
        })
        .await
    }
}
