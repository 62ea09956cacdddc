//! Finishes the migration to format 5, which SQL alone cannot: it gives each job the identity without its cluster.

use sqlx::AssertSqlSafe;

use super::{Added, Store, rows};

const WAITING: &str = "SELECT workload FROM workloads_to_rekey";

impl Store {
    /// A job that was stored both with and without its cluster becomes one run.
    pub(super) async fn rekey_jobs(&self) -> sqlx::Result<()> {
        if sqlx::query(WAITING).fetch_all(&self.pool).await?.is_empty() {
            return Ok(());
        }
        let mut change = self.begin().await?;
        // Another process may have done it while this one waited for its turn.
        let workloads: Vec<String> = sqlx::query_scalar(WAITING)
            .fetch_all(&mut *change.transaction)
            .await?;
        let take_out = format!(
            "DELETE FROM runs WHERE workload = $1 AND cluster IS NOT NULL AND job_id IS NOT NULL \
             AND started_at IS NOT NULL RETURNING {}",
            rows::column_list()
        );
        let mut added = Added::default();
        for workload in workloads {
            let query = sqlx::query(AssertSqlSafe(take_out.as_str())).bind(&workload);
            let runs = query
                .try_map(|row| rows::run(&row))
                .fetch_all(&mut *change.transaction)
                .await?;
            change.add(&runs, &mut added).await?;
            change.touched.insert(workload.into());
        }
        sqlx::query("DELETE FROM workloads_to_rekey")
            .execute(&mut *change.transaction)
            .await?;
        change.commit().await
    }
}
