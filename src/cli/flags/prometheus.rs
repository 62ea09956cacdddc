//! The flags that say where Prometheus is, and how to get in. This module knows no query and no series.

use std::path::PathBuf;

use clap::Args;

use crate::{
    advisor::query::moment,
    error::Result,
    formats::SourceContext,
    model::{Site, period::DAY_MS},
    prometheus::client::{PrometheusAccess, PrometheusClient, matchers},
    recorder::backfill::Backfill,
    schedulers::site::relisted,
};

#[derive(Args, Clone)]
#[command(next_help_heading = "Prometheus")]
pub(crate) struct PrometheusFlags {
    /// Read runs from this Prometheus, Thanos, Mimir or VictoriaMetrics. It may have a path prefix
    #[arg(
        long,
        value_name = "URL",
        env = "MIGTUNE_PROMETHEUS",
        hide_env_values = true
    )]
    prometheus: Option<String>,
    /// Read only the series that match, such as 'cluster="east",node=~"gpu-.*"'
    #[arg(long, value_name = "MATCHERS", env = "MIGTUNE_SELECTOR", value_parser = matchers)]
    selector: Option<String>,
    /// A file that holds a bearer token. It is read for each query, so the token can be rotated
    #[arg(long, value_name = "FILE", env = "MIGTUNE_PROMETHEUS_TOKEN_FILE")]
    prometheus_token_file: Option<PathBuf>,
    /// A file that holds USER:PASSWORD for basic authentication
    #[arg(
        long,
        value_name = "FILE",
        env = "MIGTUNE_PROMETHEUS_BASIC_AUTH_FILE",
        conflicts_with = "prometheus_token_file"
    )]
    prometheus_basic_auth_file: Option<PathBuf>,
    /// Certificate authorities to trust (PEM)
    #[arg(long, value_name = "FILE", env = "MIGTUNE_PROMETHEUS_CA_FILE")]
    prometheus_ca_file: Option<PathBuf>,
    /// An extra header, such as 'X-Scope-OrgID: gpu'. May be repeated
    #[arg(
        long,
        value_name = "HEADER",
        env = "MIGTUNE_PROMETHEUS_HEADER",
        hide_env_values = true
    )]
    prometheus_header: Vec<String>,
    /// The Prometheus is Google's managed service, which takes only one metric's name in a query
    #[arg(long, env = "MIGTUNE_PROMETHEUS_GOOGLE")]
    prometheus_google: bool,
    /// Where to begin: an age such as 14d, or a time. Of files and histories it limits only the hours that count, and the jobs that a plan replays [default: 14d for Prometheus]
    #[arg(long, value_name = "T", env = "MIGTUNE_SINCE", value_parser = moment)]
    pub since: Option<i64>,
}

impl PrometheusFlags {
    /// Returns `listed` if it has nodes, or if no Prometheus is given. Otherwise returns the last site that Prometheus
    /// shows before `until`, which has no nodes if it shows none.
    pub async fn site(
        &self,
        listed: Site,
        context: SourceContext<'_>,
        until: Option<i64>,
        last_run_at: Option<i64>,
    ) -> Result<Site> {
        let Some(client) = self.client()? else {
            return Ok(listed);
        };
        if listed.is_known() {
            return Ok(listed);
        }
        let now = chrono::Utc::now().timestamp_millis();
        let seen = Backfill::new(&client, context)
            .last_fleet(self.start(), until.unwrap_or(now).min(now), last_run_at)
            .await?;
        Ok(relisted(&listed, seen.unwrap_or_default()))
    }

    /// The first moment to read, in epoch milliseconds: `--since`, or else two weeks ago.
    pub fn start(&self) -> i64 {
        const TWO_WEEKS_MS: i64 = 14 * DAY_MS;
        self.since
            .unwrap_or_else(|| chrono::Utc::now().timestamp_millis() - TWO_WEEKS_MS)
    }

    pub fn is_given(&self) -> bool {
        self.prometheus.is_some()
    }

    /// None if no Prometheus was asked for.
    pub fn client(&self) -> Result<Option<PrometheusClient>> {
        let Some(url) = self.prometheus.clone() else {
            return Ok(None);
        };
        let access = PrometheusAccess {
            url,
            selector: self.selector.clone(),
            token_file: self.prometheus_token_file.clone(),
            basic_auth_file: self.prometheus_basic_auth_file.clone(),
            ca_file: self.prometheus_ca_file.clone(),
            headers: self.prometheus_header.clone(),
            is_google: self.prometheus_google,
        };
        PrometheusClient::new(access).map(Some)
    }
}
