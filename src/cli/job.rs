//! `migtune job`: prints the answer about one job, from the runs or from a server. It holds no rule and no wording.

use std::path::PathBuf;

use clap::Args;
use serde::Deserialize;
use serde_json::Value;

use super::{
    output::{self, TableOrJson},
    sources::Sources,
};
use crate::{
    advisor::{JobQuery, Query, explain_job},
    error::{Error, Result},
    renewal::ServerClient,
    text::printable,
};

#[derive(Args)]
pub(super) struct JobArguments {
    /// The id that the job's owner knows, such as 4711, 36_5, or namespace/pod
    id: String,
    /// The job's user or namespace, where the jobs of several have its id
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Ask `migtune serve` at this URL, and read no history. MIGTUNE_SERVER is used if no runs are given either
    #[arg(long, value_name = "URL", conflicts_with_all = ["files"])]
    server: Option<String>,
    /// A file that holds the token of a server with --private
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// A certificate authority to trust for the server (PEM)
    #[arg(long, value_name = "FILE", env = "MIGTUNE_SERVER_CA_FILE")]
    server_ca_file: Option<PathBuf>,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: TableOrJson,
    #[command(flatten)]
    query: Query,
    #[command(flatten)]
    sources: Sources,
}

impl JobArguments {
    /// The server to ask. None if the answer is to come from the runs.
    fn server_url(&self) -> Option<String> {
        if self.server.is_none() && self.sources.is_empty() {
            return std::env::var("MIGTUNE_SERVER").ok();
        }
        self.server.clone()
    }

    async fn ask_server(&self, url: &str) -> Result<Value> {
        if self.query != Query::default() {
            return Err(Error::Usage(
                "a server answers by its own targets; to try others, give the runs".into(),
            ));
        }
        let token_file = self.token_file.as_deref();
        let client = ServerClient::new(url, token_file, self.server_ca_file.as_deref())?;
        client.job(&self.id, self.owner.as_deref()).await
    }

    async fn answer_from_runs(&self) -> Result<Value> {
        let sources = &self.sources;
        if sources.is_empty() {
            return Err(Error::Usage(
                "give --server, or the runs: a file, --history or --prometheus".into(),
            ));
        }
        let advisor = sources.advisor()?;
        let query = sources.dated(self.query.clone())?;
        let context = advisor.context(query.gpu.as_deref());
        let analysis = sources.analyse(&advisor, &query, context).await?;
        let renewals = sources.renewals().await?;
        let pauses = sources.pauses().await?;
        let asked = JobQuery {
            id: self.id.clone(),
            owner: self.owner.clone(),
        };
        let answer = explain_job(&analysis, &asked, renewals.as_deref(), &pauses)?;
        serde_json::to_value(answer).map_err(|e| Error::io("JSON", e))
    }
}

pub(super) async fn run(arguments: JobArguments) -> Result<()> {
    let answer = match arguments.server_url() {
        Some(url) => arguments.ask_server(&url).await?,
        None => arguments.answer_from_runs().await?,
    };
    match arguments.output {
        TableOrJson::Json => output::print_json(&answer),
        TableOrJson::Table => {
            let lines = Vec::<String>::deserialize(&answer["lines"])
                .map_err(|e| Error::io("the server's answer", e))?;
            output::print(|out| writeln!(out, "{}", printable(&lines.join("\n"))))
        }
    }
}
