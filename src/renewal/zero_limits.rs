//! Finds the GPU types that a QOS or an association forbids. Slurm may refuse such a job at once, and keep no record from
//! which the policy could learn. This module does not know which jobs have that QOS or association.

use std::collections::BTreeSet;

use super::controller::run;
use crate::error::Result;

/// Yields the type and the amount of each item such as `gres/gpu:a100=1` in some cells of limits.
fn typed_limits<'a>(cells: &'a [&str]) -> impl Iterator<Item = (&'a str, &'a str)> {
    let items = cells.iter().flat_map(|cell| cell.split(','));
    items.filter_map(|item| item.strip_prefix("gres/gpu:")?.split_once('='))
}

/// Adds `WHO TYPE` to `found` for each type whose limit is 0.
fn add_zeros(found: &mut BTreeSet<String>, who: &str, limits: &[&str]) {
    for (gres_type, amount) in typed_limits(limits) {
        if amount == "0" {
            found.insert(format!("{who} {gres_type}"));
        }
    }
}

/// Returns `qos NAME TYPE` and `association ACCOUNT USER TYPE` for each such limit. The user is empty for a whole account.
/// The type is `*` for a QOS whose jobs must have some other type.
pub(super) async fn all() -> Result<Vec<String>> {
    let mut found = BTreeSet::new();
    let format =
        "format=Name,MinTRES,MaxTRES,MaxTRESPerNode,MaxTRESPerUser,MaxTRESPerAccount,GrpTRES";
    for line in run("sacctmgr", &["-nP", "show", "qos", format])
        .await?
        .lines()
    {
        if let [name, least, most @ ..] = &line.split('|').collect::<Vec<_>>()[..] {
            add_zeros(&mut found, &format!("qos {name}"), most);
            if typed_limits(&[least]).any(|(_, amount)| amount != "0") {
                found.insert(format!("qos {name} *"));
            }
        }
    }
    let format = "format=Account,User,MaxTRES,MaxTRESPerNode,GrpTRES";
    for line in run("sacctmgr", &["-nP", "show", "associations", format])
        .await?
        .lines()
    {
        if let [account, user, most @ ..] = &line.split('|').collect::<Vec<_>>()[..] {
            add_zeros(&mut found, &format!("association {account} {user}"), most);
        }
    }
    Ok(found.into_iter().collect())
}
