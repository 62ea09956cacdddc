//! Finds the GPU types on which a limit of a QOS or an association could block a job. Slurm may refuse such a job at once,
//! and keep no record from which the policy could learn. This module does not know which jobs have that QOS or association.

use std::collections::BTreeSet;

use super::controller::run;
use crate::error::Result;

/// Yields the type and the amount of each item such as `gres/gpu:a100=1` in some cells of limits.
fn typed_limits<'a>(cells: &'a [&str]) -> impl Iterator<Item = (&'a str, &'a str)> {
    let items = cells.iter().flat_map(|cell| cell.split(','));
    items.filter_map(|item| item.strip_prefix("gres/gpu:")?.split_once('='))
}

/// The limits in minutes, for one job and for all. Slurm refuses, holds or ends a job that would pass one.
const MINUTES: &str = "MaxTRESMins,GrpTRESMins";

/// Adds `WHO TYPE` to `found` for each type that has any limit in minutes, or another limit of 0. `limits` begins with
/// the cells of [`MINUTES`].
fn add_blocked(found: &mut BTreeSet<String>, who: &str, limits: &[&str]) {
    let Some((minutes, others)) = limits.split_at_checked(MINUTES.split(',').count()) else {
        return;
    };
    let zeros = typed_limits(others).filter(|(_, amount)| *amount == "0");
    for (gres_type, _) in typed_limits(minutes).chain(zeros) {
        found.insert(format!("{who} {gres_type}"));
    }
}

/// Returns `qos NAME TYPE` and `association ACCOUNT USER TYPE` for each such limit. The user is empty for a whole account.
/// The type is `*` for a QOS whose jobs must have some other type.
pub(super) async fn all() -> Result<Vec<String>> {
    let mut found = BTreeSet::new();
    let format = format!(
        "format=Name,MinTRES,{MINUTES},MaxTRES,MaxTRESPerNode,MaxTRESPerUser,MaxTRESPerAccount,GrpTRES,GrpTRESRunMins"
    );
    for line in run("sacctmgr", &["-nP", "show", "qos", &format])
        .await?
        .lines()
    {
        if let [name, least, most @ ..] = &line.split('|').collect::<Vec<_>>()[..] {
            add_blocked(&mut found, &format!("qos {name}"), most);
            if typed_limits(&[least]).any(|(_, amount)| amount != "0") {
                found.insert(format!("qos {name} *"));
            }
        }
    }
    let format =
        format!("format=Account,User,{MINUTES},MaxTRES,MaxTRESPerNode,GrpTRES,GrpTRESRunMins");
    for line in run("sacctmgr", &["-nP", "show", "associations", &format])
        .await?
        .lines()
    {
        if let [account, user, most @ ..] = &line.split('|').collect::<Vec<_>>()[..] {
            add_blocked(&mut found, &format!("association {account} {user}"), most);
        }
    }
    Ok(found.into_iter().collect())
}
