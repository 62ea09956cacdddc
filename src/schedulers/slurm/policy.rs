//! Writes the Lua module that a site's job_submit.lua calls: a table of advice, before the code in the folder `lua`.
//!
//! The entries arrive decided. Nothing here knows why a workload gets its slice.

use indexmap::IndexSet;
use itertools::Itertools;

use super::{CONVENTIONS, Slurm, route::flags_for_one, types::guessed_type};
use crate::{
    formats::conventions::SiteNames,
    hardware::FULL,
    model::{
        Kind, Site,
        policy::{Policy, PolicyEntry, PolicyMark, PolicySlice, RunLength, TRIAL_ONE_IN},
        site::{AccessList, ResourceKind},
        workload::placeholder,
    },
    schedulers::{names::stamps_in_lua, traits::JobNaming},
};

/// Lua 5.1 allows a function 262,143 constants, and an entry has up to four of its own.
pub(super) const MOST_ENTRIES: usize = 50_000;
/// A workload that is left out has up to two constants.
const MOST_LEFT_OUT: usize = 10_000;

/// Writes a Lua string in which every byte that could mean something to Lua is a number.
fn quoted(text: &str) -> String {
    let mut lua = String::with_capacity(text.len() + 2);
    lua.push('"');
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b" %$()*+,-./:=?^_".contains(&byte) {
            lua.push(char::from(byte));
        } else {
            lua += &format!("\\{byte:03}");
        }
    }
    lua.push('"');
    lua
}

/// Whether the Lua module would give a new job of this workload the name that the recorder gave it.
pub(super) fn is_named_at_submission(
    workload: &str,
    job_id: Option<&str>,
    names: &SiteNames,
) -> bool {
    let Some((user, name)) = workload.split_once('/') else {
        return false;
    };
    if job_id.is_some_and(|id| name == placeholder(id)) {
        return false;
    }
    // The conventions and the site's patterns must leave the name as it is.
    let recorded_as = |given: &str| names.apply(Slurm.job_named("0", user, given));
    let job = recorded_as(name);
    if job.workload != workload {
        return false;
    }
    // A portal gives all its sessions one name, which never has a stamp.
    if job.role.kind == Some(Kind::Session) {
        return true;
    }
    // The module takes a stamp off any name, so the recorder must too.
    recorded_as(&format!("{name}-20260301")).workload == workload
}

/// Writes a Lua table in which each name, in lower case, is true.
fn lua_set<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let items = names
        .into_iter()
        .map(|name| format!("[{}] = true", quoted(&name.to_lowercase())))
        .join(", ");
    format!("{{{items}}}")
}

fn lua_names(AccessList { allowed, denied }: &AccessList) -> String {
    format!(
        "{{allowed = {}, denied = {}}}",
        lua_set(allowed),
        lua_set(denied)
    )
}

/// Writes the route to a slice of a GPU model as a Lua table. What is unknown or not needed is left out, and so is nil.
fn lua_route(slice: &PolicySlice, gpu: &str) -> String {
    let route = &slice.route;
    let limits = &route.limits;
    let features = route.selector.iter().map(|(feature, _)| feature).join("&");
    let texts = [
        ("gres", Some(route.ask.clone())),
        ("profile", Some(slice.profile.clone())),
        ("mark", Some(PolicyMark::text("", gpu, &slice.profile))),
        ("doubt", slice.doubt.clone()),
        ("flags", Some(flags_for_one(route).join(" "))),
        ("partition", route.partition.clone()),
        ("from", route.from_partition.clone()),
        ("qos", route.qos.clone()),
        ("features", (!features.is_empty()).then_some(features)),
    ];
    let numbers = [
        ("minutes", limits.max_time_s.map(|seconds| seconds / 60.0)),
        ("cpus", limits.max_cpus),
        ("mib", limits.max_memory_mib),
        ("mib_per_cpu", limits.max_memory_per_cpu_mib),
    ];
    let mut fields = Vec::new();
    for (key, text) in texts {
        if let Some(text) = text {
            fields.push(format!("{key} = {}", quoted(&text)));
        }
    }
    for (key, number) in numbers {
        if let Some(number) = number {
            fields.push(format!("{key} = {number}"));
        }
    }
    fields.extend([
        format!("has = {}", lua_set(route.labels.keys())),
        format!("accounts = {}", lua_names(&limits.accounts)),
        format!("qos_names = {}", lua_names(&limits.qos)),
        format!("is_for_groups = {}", !limits.groups.allowed.is_empty()),
    ]);
    format!("{{{}}}", fields.join(", "))
}

/// Writes each of an entry's sizes as `ROLES ROUTE EXPECTED BOUND;`. They are one string, since a Lua function can hold
/// only so many numbers. Many entries share a route, so it is added to `routes` and referred to by number.
///
/// A job with no target of its own goes to the `usual` slice at submission, and to any that is `enough` at a renewal. A
/// job's own target chooses among those that are `open`. The `whole` GPU has no route.
fn lua_sizes(entry: &PolicyEntry, routes: &mut IndexSet<String>) -> String {
    let size = |roles: &str, route: usize, length: RunLength| {
        format!("{roles} {route} {} {};", length.expected_s, length.bound_s)
    };
    let mut slice_as = |roles: &str, slice: &PolicySlice| {
        let (index, _) = routes.insert_full(lua_route(slice, &entry.gpu));
        // Lua counts from 1.
        size(roles, index + 1, slice.length)
    };
    let mut text = size("whole", 0, entry.whole);
    for slice in &entry.choices {
        let roles = if slice.meets_usual_target {
            "open,enough"
        } else {
            "open"
        };
        text += &slice_as(roles, slice);
    }
    if let Some(usual) = &entry.slice {
        text += &slice_as("usual,enough", usual);
    }
    if let Some(trial) = &entry.trial {
        text += &slice_as("trial", trial);
    }
    text
}

/// The types under which the site has a model's whole GPUs.
fn whole_types<'a>(site: &'a Site, model: &'a str) -> Vec<&'a String> {
    let listed = site
        .offers_of(model)
        .filter(|offer| offer.resource_kind == ResourceKind::Gres && offer.has(FULL))
        .map(|offer| &offer.ask);
    let declared = site
        .spelling
        .whole_types
        .iter()
        .filter(|(_, of_model)| of_model == model)
        .map(|(gres_type, _)| gres_type);
    listed.chain(declared).unique().collect()
}

/// Writes one line of the table `ENTRIES`.
fn lua_entry(entry: &PolicyEntry, site: &Site, routes: &mut IndexSet<String>) -> String {
    let whole_types = whole_types(site, &entry.gpu);
    // A site that has said what its types mean needs no guess from a word of the model's name.
    let word = if whole_types.is_empty() {
        quoted(&guessed_type(&entry.gpu, FULL))
    } else {
        "nil".into()
    };
    let mut fields = vec![
        format!("mode = {}", quoted(entry.mode.name())),
        format!("kinds = {}", lua_set(whole_types)),
        format!("word = {word}"),
        format!("message = {}", quoted(&entry.message)),
        format!("sizes = \"{}\"", lua_sizes(entry, routes)),
    ];
    if let Some(why) = &entry.why_for_submitter {
        fields.push(format!("why = {}", quoted(why)));
    }
    format!(
        "  [{}] = {{{}}},\n",
        quoted(&entry.workload),
        fields.join(", ")
    )
}

pub(super) fn write(policy: &Policy, site: &Site) -> String {
    let stamps = stamps_in_lua()
        .map(|stamp| format!("  \"{stamp}\",\n"))
        .join("");
    let tools = CONVENTIONS
        .in_lua()
        .into_iter()
        .map(|(field, pattern)| format!("  {{field = \"{field}\", pattern = \"{pattern}\"}},\n"))
        .join("");
    let mut routes = IndexSet::new();
    let entries = policy
        .entries_and_standby()
        .map(|entry| lua_entry(entry, site, &mut routes))
        .join("");
    let routes = routes.iter().map(|route| format!("  {route},\n")).join("");
    let warnings = policy
        .warnings
        .iter()
        .cloned()
        .chain(policy.site.omissions())
        .map(|warning| format!("-- Warning: {}\n", warning.replace(char::is_control, " ")))
        .join("");
    let default = site
        .listing
        .partitions
        .iter()
        .find(|(_, partition)| partition.is_default);
    let left_out = policy
        .left_out
        .iter()
        .filter_map(|left_out| Some((&left_out.workload, left_out.why_for_submitter.as_ref()?)))
        .take(MOST_LEFT_OUT)
        .map(|(workload, why)| format!("  [{}] = {},\n", quoted(workload), quoted(why)))
        .join("");
    let locals = [
        ("EXPIRES_AT", policy.expires_at.to_string()),
        ("TRIAL_ONE_IN", TRIAL_ONE_IN.to_string()),
        (
            "MOVES_PENDING_JOBS",
            site.listing.moves_pending_jobs.to_string(),
        ),
        (
            "DEFAULT_PARTITION",
            default.map_or("nil".into(), |(name, _)| quoted(name)),
        ),
        ("PAUSED_ACCOUNTS", lua_set(&policy.paused_accounts)),
        ("BLOCKING_LIMITS", lua_set([])),
        ("STAMPS", format!("{{\n{stamps}}}")),
        ("TOOLS", format!("{{\n{tools}}}")),
        ("ROUTES", format!("{{\n{routes}}}")),
        ("ENTRIES", format!("{{\n{entries}}}")),
        ("LEFT_OUT", format!("{{\n{left_out}}}")),
        ("DURATION", result_of(include_str!("lua/duration.lua"))),
        ("JOB", result_of(include_str!("lua/job.lua"))),
        ("OBSTACLES", result_of(include_str!("lua/obstacles.lua"))),
    ];
    let locals = locals
        .iter()
        .map(|(name, value)| format!("local {name} = {value}\n"))
        .join("");
    format!(
        "-- Made by `migtune policy`, in mode {}. docs/policy.md says how job_submit.lua calls it.\n{warnings}{locals}\n{}",
        policy.mode.name(),
        include_str!("lua/policy.lua")
    )
}

/// Returns `module` with the GPU types on which an accounting limit could block a job, which only a renewal can ask.
pub(crate) fn with_blocking_limits(module: &str, limits: &[String]) -> String {
    let line = |set: String| format!("\nlocal BLOCKING_LIMITS = {set}\n");
    module.replacen(&line(lua_set([])), &line(lua_set(limits)), 1)
}

/// Writes a Lua expression whose value is what a file of Lua returns.
fn result_of(code: &str) -> String {
    format!("(function()\n{code}end)()")
}
