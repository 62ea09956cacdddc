//! Fuzzes migtune's own parsers. They are private, so their source is compiled in here. PARSER chooses one.

#![no_main]
#![allow(dead_code, unused_imports)]

use std::sync::LazyLock;

#[path = "../../src/jobs/cgroup.rs"]
mod cgroup;
#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/prometheus/exposition.rs"]
mod exposition;
#[path = "../../src/history/formats/mod.rs"]
mod formats;
#[path = "../../src/hardware/mod.rs"]
mod hardware;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/prometheus/series.rs"]
mod series;
#[path = "../../src/text.rs"]
mod text;

use series::Series;

static CATALOG: LazyLock<hardware::Catalog> = LazyLock::new(hardware::Catalog::embedded);
static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("PARSER names a parser"));

/// Whatever is accepted must survive an export and an import.
fn runs(input: &[u8]) {
    let context = formats::Context::new(&CATALOG, Some("A100-80GB"));
    let Ok(runs) = formats::read("input", input, context) else { return };
    let mut exported = Vec::new();
    formats::write_csv(&mut exported, &runs).unwrap();
    assert_eq!(formats::read("export", &exported[..], context).unwrap(), runs);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = &*String::from_utf8_lossy(input);
    match PARSER.as_str() {
        "exposition" => drop(exposition::parse(text, 0)),
        "cgroup" => drop(cgroup::classify(text)),
        "names" => {
            let (first, second) = text.split_once(',').unwrap_or((text, ""));
            drop((CATALOG.resolve(first, second, Default::default()), model::workload::JobName::pod(first, second)));
        }
        "durations" => {
            for number in [model::units::seconds(text), model::units::latency(text), model::units::mebibytes(text)]
                .into_iter()
                .flatten()
            {
                assert!(number.is_finite() && number >= 0.0);
            }
            drop(model::units::moment(text, 0));
        }
        "sacct" | "runs" => runs(input),
        other => panic!("no parser {other}"),
    }
});
