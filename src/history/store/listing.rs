//! The site's listing, which replicas and commands share through the history.

use super::Store;
use crate::error::Result;

impl Store {
    /// When the listing was stored, in epoch milliseconds.
    pub async fn listed_at(&self) -> Result<Option<i64>> {
        sqlx::query_scalar("SELECT stored_at FROM site")
            .fetch_optional(&self.pool)
            .await
            .map_err(|e| self.failed(e))
    }

    /// Its text, and when it was stored.
    pub async fn listing(&self) -> Result<Option<(String, i64)>> {
        let query = sqlx::query_as("SELECT listing, stored_at FROM site");
        query
            .fetch_optional(&self.pool)
            .await
            .map_err(|e| self.failed(e))
    }

    /// None forgets the listing.
    pub async fn set_listing(&self, listing: Option<(&str, i64)>) -> Result<()> {
        let write = async {
            let mut change = self.begin().await?;
            sqlx::query("DELETE FROM site")
                .execute(&mut *change.transaction)
                .await?;
            if let Some((text, at)) = listing {
                let insert = sqlx::query("INSERT INTO site (listing, stored_at) VALUES ($1, $2)");
                insert
                    .bind(text)
                    .bind(at)
                    .execute(&mut *change.transaction)
                    .await?;
            }
            change.commit().await
        };
        write.await.map_err(|e| self.failed(e))
    }
}
