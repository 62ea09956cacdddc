//! Joins the workloads that a change has shown to be one family.

use sqlx::AssertSqlSafe;

use super::{rows, write::Change};
use crate::{
    history::families::{self, Member},
    model::run::BY_EVIDENCE,
};

/// The latest so many runs say how a workload behaves.
const MOST_READ: usize = 50;

impl Change<'_> {
    async fn member(&mut self, workload: &str) -> sqlx::Result<Option<Member>> {
        let select = format!(
            "SELECT {} FROM runs WHERE workload = $1 ORDER BY started_at DESC LIMIT {MOST_READ}",
            rows::column_list()
        );
        let query = sqlx::query(AssertSqlSafe(select))
            .bind(workload)
            .try_map(|row| rows::run(&row));
        Ok(Member::of(&query.fetch_all(&mut *self.transaction).await?))
    }

    pub(super) async fn join_families(&mut self) -> sqlx::Result<()> {
        let loose = std::mem::take(&mut self.loose);
        if loose.iter().all(|name| families::skeleton(name) == *name) {
            return Ok(());
        }
        let in_use = "SELECT workload FROM workloads WHERE EXISTS (SELECT 1 FROM runs WHERE runs.workload = workloads.workload)";
        let mut all: Vec<String> = sqlx::query_scalar(in_use)
            .fetch_all(&mut *self.transaction)
            .await?;
        all.extend(self.touched.iter().map(ToString::to_string));
        for names in families::sibling_groups(
            loose.iter().map(|name| name.as_str()),
            all.iter().map(String::as_str),
        ) {
            let mut members = Vec::new();
            for name in names {
                members.extend(self.member(name).await?);
            }
            for (old, family) in families::renamings(&members) {
                let rename = "UPDATE runs SET workload = $1, name_from = name_from || $2 || workload WHERE workload = $3";
                sqlx::query(rename)
                    .bind(family.as_str())
                    .bind(BY_EVIDENCE)
                    .bind(old.as_str())
                    .execute(&mut *self.transaction)
                    .await?;
                self.touched.extend([old, family]);
            }
        }
        Ok(())
    }
}
