//! The table of the site's listing, which replicas and commands share through the history. The listing is only text
//! here, and is never looked into.

use super::sql::{SqlConnection, SqlResult};
use crate::model::site::StoredListing;

/// When the listing was stored, in epoch milliseconds. None if there is no listing.
pub(super) fn stored_at(sql: &mut SqlConnection) -> SqlResult<Option<i64>> {
    sql.last_row("SELECT stored_at FROM site", &[], |row| row.integer(0))
}

/// None if there is no listing.
pub(super) fn read(sql: &mut SqlConnection) -> SqlResult<Option<StoredListing>> {
    sql.last_row("SELECT listing, stored_at FROM site", &[], |row| {
        Ok(StoredListing {
            text: row.text(0)?.to_string(),
            stored_at: row.integer(1)?,
        })
    })
}

/// Puts `listing` in place of the stored one. None leaves no listing.
pub(super) fn replace(sql: &mut SqlConnection, listing: Option<StoredListing>) -> SqlResult<()> {
    sql.execute("DELETE FROM site", &[])?;
    if let Some(StoredListing { text, stored_at }) = listing {
        let insert = "INSERT INTO site (listing, stored_at) VALUES (?, ?)";
        sql.execute(insert, &[text.as_str().into(), stored_at.into()])?;
    }
    Ok(())
}
