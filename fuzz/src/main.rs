//! Fuzzes migtune's own parsers. They are private, so their source is compiled in here. PARSER chooses one.

#![no_main]
#![allow(dead_code, unused_imports)]

use std::sync::LazyLock;

#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/formats/mod.rs"]
mod formats;
#[path = "../../src/hardware/mod.rs"]
mod hardware;
/// The modules that read an input, without the store and the merging of rows.
#[path = "../../src/history"]
mod history {
    mod grouping;
    mod identity;
    mod impossible;
    pub mod input;
    mod named;
    mod packed;
    mod runs;
    mod workload;
    mod zeros;

    pub(crate) use named::NamedRuns;
    pub(crate) use runs::Runs;
    pub(crate) use workload::Workload;
}
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/prometheus/mod.rs"]
mod prometheus;
#[path = "../../src/schedulers/mod.rs"]
mod schedulers;
#[path = "../../src/text.rs"]
mod text;

use formats::units;
use history::input;
use schedulers::{cgroup, htcondor, kubernetes, slurm};

static CATALOG: LazyLock<hardware::Catalog> = LazyLock::new(hardware::Catalog::embedded);
static PARSER: LazyLock<String> =
    LazyLock::new(|| std::env::var("PARSER").expect("PARSER names a parser"));

/// Whatever is accepted must survive an export and an import.
fn runs(input: &[u8]) {
    let context = formats::SourceContext::new(&CATALOG, Some("A100-80GB"));
    let Ok(runs) = input::read("input", input, context) else {
        return;
    };
    let mut exported = Vec::new();
    formats::write_csv(&mut exported, runs.iter()).unwrap();
    let again = input::read("export", &exported[..], context).unwrap();
    assert_eq!(Vec::from_iter(again.iter()), Vec::from_iter(runs.iter()));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = &*String::from_utf8_lossy(input);
    match PARSER.as_str() {
        "exposition" => drop(prometheus::exposition::parse(text, 0)),
        "cgroup" => {
            let readers = [
                slurm::process::job_id,
                htcondor::process::slot,
                kubernetes::process::pod_uid,
                cgroup::container_id,
            ];
            drop(readers.map(|read| cgroup::Cgroups::new(text).find(read)));
        }
        "names" => {
            let (first, second) = text.split_once(',').unwrap_or((text, ""));
            drop((
                CATALOG.resolve(first, second, Default::default()),
                kubernetes::pod_names::pod_job(first, second),
            ));
        }
        "durations" => {
            for number in [
                units::seconds(text),
                units::latency(text),
                units::mebibytes(text),
            ]
            .into_iter()
            .flatten()
            {
                assert!(number.is_finite() && number >= 0.0);
            }
            drop(units::moment(text, 0));
        }
        "listing" => {
            let listing =
                schedulers::site::read::text(text, 0, formats::SourceContext::new(&CATALOG, None));
            drop(
                listing.map(|listing| schedulers::site::from_listing(listing, Default::default())),
            );
        }
        "sacct" | "runs" => runs(input),
        other => panic!("no parser {other}"),
    }
});
