//! Tells the server of the site and of its jobs, as Slurm prints them. It does not know what the server makes of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use foldhash::HashMap;
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    ServerClient,
    controller::{Controller, FieldSeparator, run},
    queue::QueuedJob,
};
use crate::{
    error::Result,
    schedulers::slurm::{listing::MOVES_PENDING_JOBS, marks, partition_rules::ASSOCIATIONS, sacct},
};

/// A quarter of what the server takes at once.
const MOST_BYTES_IN_A_POST: usize = 8 << 20;

/// Returns, for each partition that some association names, a hash of those associations' accounts and users.
async fn associations_by_partition() -> Result<BTreeMap<String, u64>> {
    let format = "format=Partition,Cluster,Account,User";
    let table = run("sacctmgr", &["-nP", "show", "associations", format]).await?;
    let mut members = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (partition, member) in table.lines().filter_map(|line| line.split_once('|')) {
        if !partition.is_empty() {
            members.entry(partition).or_default().insert(member);
        }
    }
    let hashed = members.into_iter().map(|(partition, members)| {
        let all = members.into_iter().join("\n");
        (partition.into(), xxh3_64(all.as_bytes()))
    });
    Ok(hashed.collect())
}

/// An association can keep a job out of a partition, and scontrol does not show that. So it is added as one more rule.
pub(super) async fn send_site(
    server: &ServerClient,
    controller: &Controller,
    moves_pending_jobs: bool,
) -> Result<()> {
    let mut listing = String::new();
    if moves_pending_jobs {
        listing += MOVES_PENDING_JOBS;
    }
    listing += &run("scontrol", &["--all", "show", "nodes"]).await?;
    let mut associations = BTreeMap::new();
    if controller.enforces_associations {
        associations = associations_by_partition().await?;
    }
    for line in run("scontrol", &["--all", "show", "partitions"])
        .await?
        .lines()
    {
        listing += line;
        if let Some(name) = line.strip_prefix("PartitionName=")
            && let Some(hash) = associations.get(name.trim())
        {
            listing += &format!(" {ASSOCIATIONS}={hash:x}");
        }
        listing.push('\n');
    }
    server.put_site(listing).await
}

/// The words about migtune that the controller has for a job, and that accounting may lack or lose.
fn words_to_keep(job: &QueuedJob) -> Vec<String> {
    let mut words = Vec::new();
    let mut admin_words = job.admin_comment.split(' ');
    words.extend(
        admin_words
            .find(|word| marks::mark(word).is_some())
            .map(String::from),
    );
    if let Some(seconds) = marks::target_s(&job.admin_comment, &job.comment) {
        words.push(format!("{}{seconds}", marks::TARGET));
    }
    if marks::opts_out(&job.comment) {
        words.push(marks::OPT_OUT.into());
    }
    words
}

/// Joins cells into one line of a table with `|` between them. Only the last cell, which is the job's name, may keep one.
fn line_of(cells: &[&str]) -> String {
    let Some((name, others)) = cells.split_last() else {
        return String::new();
    };
    let others = others.iter().map(|cell| cell.replace('|', "_")).join("|");
    format!("{others}|{name}").replace(char::is_control, " ")
}

/// Returns a line for each of sacct's `rows` that is about a GPU job, with the words of [`words_to_keep`] in its
/// AdminComment. sacct shows that comment only once a job has ended, and jobstats then writes over it.
fn gpu_lines(rows: Vec<Vec<&str>>, jobs: &[QueuedJob]) -> Vec<String> {
    let position = |name| sacct::COLUMNS.split(',').position(|column| column == name);
    let start = position("Start").expect("sacct is asked for Start");
    let admin_comment = position("AdminComment").expect("sacct is asked for AdminComment");
    let words_by_attempt: HashMap<_, _> = jobs
        .iter()
        .filter_map(|job| Some(((job.raw_id.as_str(), job.started_at?), words_to_keep(job))))
        .collect();
    let mut lines = Vec::new();
    for row in rows {
        if !row.iter().any(|cell| sacct::may_be_of_gpu_job(cell)) {
            continue;
        }
        let kept;
        let mut cells = row;
        if cells.len() > admin_comment
            && let Ok(started_at) = cells[start].parse()
            && let Some(words) = words_by_attempt.get(&(cells[0], started_at))
        {
            kept = format!("{} {}", words.join(" "), cells[admin_comment]);
            cells[admin_comment] = &kept;
        }
        lines.push(line_of(&cells));
    }
    lines
}

/// Joins rows into tables that the server will take. A job's steps stay with the job, and there is always one table.
fn in_tables(rows: Vec<String>, most_bytes: usize) -> Vec<String> {
    let header = sacct::COLUMNS.replace(',', "|") + "\n";
    let mut tables = Vec::new();
    let mut table = header.clone();
    for row in rows {
        let is_a_step = row.split('|').next().is_some_and(|id| id.contains('.'));
        if table.len() > most_bytes && !is_a_step {
            tables.push(std::mem::replace(&mut table, header.clone()));
        }
        table += &row;
        table.push('\n');
    }
    tables.push(table);
    tables
}

/// Writes a moment as its distance from now, which is the same in every time zone.
fn for_sacct(moment_s: i64) -> String {
    format!("now{:+}", moment_s - chrono::Utc::now().timestamp())
}

/// Sends the jobs of one span of time, given in epoch seconds. `jobs` are those that the controller remembers.
pub(super) async fn send_jobs(
    server: &ServerClient,
    jobs: &[QueuedJob],
    span: &Range<i64>,
) -> Result<()> {
    let separator = FieldSeparator::random()?;
    let arguments = [
        "--allusers",
        "--duplicates",
        "--starttime",
        &for_sacct(span.start),
        "--endtime",
        &for_sacct(span.end),
        "--parsable",
        "--delimiter",
        &separator.0,
        "--noheader",
        "--format",
        sacct::COLUMNS,
    ];
    let printed = run("sacct", &arguments).await?;
    let lines = gpu_lines(separator.rows(&printed), jobs);
    for table in in_tables(lines, MOST_BYTES_IN_A_POST) {
        server.post_runs(table).await?;
    }
    Ok(())
}

/// Sends the pending jobs that bear a mark, so that the server learns of those that are stuck.
pub(super) async fn send_pending_jobs(server: &ServerClient, jobs: &[QueuedJob]) -> Result<()> {
    let mut table = String::from(
        "JOBID|USER|STATE|REASON|SUBMIT_TIME|ELIGIBLE_TIME|ADMIN_COMMENT|COMMENT|NAME\n",
    );
    let marked = jobs
        .iter()
        .filter(|job| job.is_pending() && marks::mark(&job.admin_comment).is_some());
    let time = |moment: Option<i64>| {
        moment
            .map(|seconds| seconds.to_string())
            .unwrap_or_default()
    };
    for job in marked {
        let cells = [
            &job.raw_id,
            &job.user,
            &job.state,
            &job.reason,
            &time(job.submitted_at),
            &time(job.eligible_at),
            &job.admin_comment,
            &job.comment,
            &job.name,
        ];
        table += &line_of(&cells.map(String::as_str));
        table.push('\n');
    }
    server.post_runs(table).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_day_is_split_between_jobs_and_never_within_one() {
        let rows = ["1|a", "1.batch|", "1.0|", "2|b", "2.batch|"].map(String::from);
        let header_bytes = sacct::COLUMNS.len() + 1;
        let tables = in_tables(rows.into(), header_bytes);
        let bodies = tables
            .iter()
            .map(|table| &table[header_bytes..])
            .collect_vec();
        assert_eq!(bodies, ["1|a\n1.batch|\n1.0|\n", "2|b\n2.batch|\n"]);
    }
}
