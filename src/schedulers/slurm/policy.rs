//! The Lua module that a site's job_submit.lua calls: a table of advice before the code of `policy.lua`.

use indexmap::IndexSet;
use itertools::Itertools;

use super::{CONVENTIONS, Slurm, route::flags, types::plain};
use crate::{
    formats::conventions::SiteNames,
    hardware::FULL,
    model::{
        Kind, Site,
        policy::{APPLIED, Mark, Policy, PolicyEntry, Slice, TRIAL_ONE_IN, TRIED},
        site::{Names, ResourceKind, Route},
    },
    schedulers::{names::stamps_in_lua, traits::JobNaming},
};

/// Lua 5.1 allows a function 262,143 constants, and an entry has up to four of its own.
pub(super) const MOST_ENTRIES: usize = 50_000;

/// A string in which every byte that could mean something to Lua is a number.
fn quoted(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b" %$()*+,-./:=?^_".contains(&byte);
    let bytes = text.bytes().map(|byte| {
        if is_plain(byte) {
            char::from(byte).to_string()
        } else {
            format!("\\{byte:03}")
        }
    });
    format!("\"{}\"", bytes.format(""))
}

/// Its name must be one that the conventions and the site's patterns leave as it is. The module takes a stamp off any
/// name, so the recorder must too, unless the name is one that a portal gives all its sessions.
pub(super) fn is_named_at_submission(
    workload: &str,
    job_id: Option<&str>,
    names: &SiteNames,
) -> bool {
    let Some((user, name)) = workload.split_once('/') else {
        return false;
    };
    let recorded = |given: &str| names.apply(Slurm.job_named("0", user, given));
    let is_placeholder = job_id.is_some_and(|id| name == crate::model::workload::placeholder(id));
    let as_it_is = recorded(name);
    let is_fixed = as_it_is.role.kind == Some(Kind::Session);
    !is_placeholder
        && as_it_is.workload == workload
        && (is_fixed || recorded(&format!("{name}-20260301")).workload == workload)
}

fn set<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    format!(
        "{{{}}}",
        names
            .into_iter()
            .map(|name| format!("[{}] = true", quoted(&name.to_lowercase())))
            .join(", ")
    )
}

fn names(Names { allowed, denied }: &Names) -> String {
    format!("{{allowed = {}, denied = {}}}", set(allowed), set(denied))
}

fn route(route: &Route) -> String {
    let (limits, features) = (
        &route.limits,
        route.selector.iter().map(|(feature, _)| feature).join("&"),
    );
    let texts = [
        ("gres", Some(route.ask.clone())),
        ("flags", Some(flags(route, 1).join(" "))),
        ("partition", route.partition.clone()),
        ("from", route.from_partition.clone()),
        ("qos", route.qos.clone()),
        (
            "features",
            Some(features).filter(|features| !features.is_empty()),
        ),
    ];
    let numbers = [
        ("minutes", limits.max_time_s.map(|seconds| seconds / 60.0)),
        ("cpus", limits.max_cpus),
        ("mib", limits.max_memory_mib),
        ("mib_per_cpu", limits.max_memory_per_cpu_mib),
    ];
    let texts = texts
        .into_iter()
        .filter_map(|(key, text)| Some(format!("{key} = {}", quoted(&text?))));
    let numbers = numbers
        .into_iter()
        .filter_map(|(key, number)| Some(format!("{key} = {}", number?)));
    let (has, accounts, allowed_qos) = (
        set(route.labels.keys()),
        names(&limits.accounts),
        names(&limits.qos),
    );
    let is_for_groups = !limits.groups.allowed.is_empty();
    format!(
        "{{{}, has = {has}, accounts = {accounts}, qos_names = {allowed_qos}, is_for_groups = {is_for_groups}}}",
        texts.chain(numbers).join(", ")
    )
}

/// Many entries have one route, which is written once.
fn slice(key: &str, slice: &Slice, mark: &str, routes: &mut IndexSet<String>) -> String {
    let number = routes.insert_full(route(&slice.route)).0 + 1;
    format!(
        ", {key} = {{route = ROUTES[{number}], bound_s = {}, mark = {}}}",
        slice.bound_s,
        quoted(mark)
    )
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
        .filter(|(_, its)| its == model)
        .map(|(kind, _)| kind);
    listed.chain(declared).unique().collect()
}

fn entry(entry: &PolicyEntry, site: &Site, routes: &mut IndexSet<String>) -> String {
    let kinds = whole_types(site, &entry.gpu);
    // A site that has said what its types mean needs no guess from a word of the model's name.
    let word = if kinds.is_empty() {
        quoted(&plain(&entry.gpu, FULL))
    } else {
        "nil".into()
    };
    let slices = [
        ("slice", &entry.slice, APPLIED),
        ("trial", &entry.trial, TRIED),
    ]
    .into_iter();
    let slices = slices.filter_map(|(key, offered, how)| {
        let offered = offered.as_ref()?;
        Some(slice(
            key,
            offered,
            &Mark::text(how, &entry.gpu, &offered.profile),
            routes,
        ))
    });
    let (kinds, slices) = (set(kinds), slices.collect::<String>());
    let [workload, mode, message] =
        [&entry.workload, entry.mode.name(), &entry.message].map(quoted);
    format!(
        "  [{workload}] = {{mode = {mode}, kinds = {kinds}, word = {word}, message = {message}{slices}}},\n"
    )
}

pub(super) fn write(policy: &Policy, site: &Site) -> String {
    let stamps = stamps_in_lua()
        .map(|stamp| format!("  \"{stamp}\",\n"))
        .join("");
    let tools = CONVENTIONS
        .in_lua()
        .map(|(field, pattern)| format!("  {{field = \"{field}\", pattern = \"{pattern}\"}},\n"))
        .join("");
    let mut routes = IndexSet::new();
    let entries = policy
        .entries
        .iter()
        .map(|each| entry(each, site, &mut routes))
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
    format!(
        "-- Made by `migtune policy`, in mode {}. docs/policy.md says how job_submit.lua calls it.\n{warnings}\
         local EXPIRES_AT = {}\nlocal TRIAL_ONE_IN = {TRIAL_ONE_IN}\nlocal DEFAULT_PARTITION = {}\n\
         local STAMPS = {{\n{stamps}}}\nlocal TOOLS = {{\n{tools}}}\nlocal ROUTES = {{\n{routes}}}\n\
         local ENTRIES = {{\n{entries}}}\n\n{}",
        policy.mode.name(),
        policy.expires_at,
        default.map_or("nil".into(), |(name, _)| quoted(name)),
        include_str!("policy.lua")
    )
}
