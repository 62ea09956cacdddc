//! `migtune stuck-pods`, a step of the chart's renewal. It prints the pods that may be deleted, and never talks to
//! Kubernetes.

use serde::Deserialize;
use serde_json::Value;

use super::output;
use crate::{
    error::{Error, Result},
    schedulers::kubernetes::stuck,
};

/// What the chart pipes in: the installed advice, and the pods as Kubernetes lists them.
#[derive(Deserialize)]
struct Input {
    advice: Value,
    pods: Value,
}

pub(super) fn run() -> Result<()> {
    let input: Input = serde_json::from_reader(std::io::stdin().lock())
        .map_err(|e| Error::Input(format!("standard input: {e}")))?;
    let paths = stuck::to_delete(&input.pods, &input.advice, chrono::Utc::now());
    output::print(|out| paths.iter().try_for_each(|path| writeln!(out, "{path}")))
}
