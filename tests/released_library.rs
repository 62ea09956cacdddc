//! A program written against the library as 77f8586 released it. It is never edited, and must keep compiling.

use migtune::{
    Basis, Candidate, Error, Memory, Metric, Query, Reason, Recommendation, Report, Verdict,
};

const RUNS: &str = "workload,gpu,profile,duration_s,sm_active,memory_used_mib\nembed,A100-40GB,full,3600,0.05,3000\n";

fn has_traits<
    T: Clone + std::fmt::Debug + serde::Serialize + utoipa::ToSchema + Send + Sync + 'static,
>(
    _: &T,
) {
}

fn is_a_word<T: Copy + Ord + std::hash::Hash + serde::Serialize + utoipa::ToSchema>(_: T) {}

fn query() -> Query {
    let mut query = Query::default();
    query.workload = Some(String::from("embed"));
    query.gpu = Some(String::from("A100-40GB"));
    query.max_duration_s = Some(7200.0_f64);
    query.max_slowdown = None::<f64>;
    query.min_throughput = None::<f64>;
    query.max_latency_ms = None::<f64>;
    query.work = None::<f64>;
    query.confidence = Some(0.9_f64);
    query.profiles = Vec::<String>::new();
    query.allow_sharing = Vec::<String>::new();
    query
}

#[test]
fn every_released_field_has_its_type_and_its_meaning() {
    let report: Report = migtune::recommend(RUNS.as_bytes(), &query()).unwrap();
    let advice: &Recommendation = &report.recommendations[0];
    let Recommendation {
        workload,
        gpu,
        current_profile,
        verdict,
        profile,
        next_trial,
        metric,
        candidates,
        reasons,
        ..
    } = advice.clone();
    let names: [String; 3] = [workload, gpu, current_profile];
    let profiles: [Option<String>; 2] = [profile, next_trial];
    assert_eq!(names, ["embed", "A100-40GB", "full"]);
    assert_eq!(
        (verdict, metric, profiles[0].as_deref()),
        (Verdict::Shrink, Metric::DurationS, Some("1g.5gb"))
    );

    let Candidate {
        profile,
        estimate,
        bound,
        basis,
        memory,
        meets_target,
        ..
    } = candidates[0].clone();
    assert_eq!(
        (profile, basis, memory, meets_target),
        (String::from("1g.5gb"), Basis::Counters, Memory::Fits, true)
    );
    assert!(3600.0_f64 < estimate && estimate < bound && bound < 7200.0);
    let Reason { code, message, .. } = reasons[0].clone();
    let (code, message): (&'static str, String) = (code, message);
    assert!(!code.is_empty() && !message.is_empty());

    has_traits(&report);
    has_traits(advice);
    has_traits(&candidates[0]);
    has_traits(&reasons[0]);
    is_a_word(verdict);
    is_a_word(metric);
    is_a_word(basis);
    is_a_word(memory);
}

#[test]
fn every_released_variant_has_its_name() {
    let verdicts = [
        Verdict::Shrink,
        Verdict::Keep,
        Verdict::Grow,
        Verdict::NoFit,
        Verdict::Unsizable,
    ];
    assert_eq!(
        verdicts.map(Verdict::name),
        ["shrink", "keep", "grow", "no_fit", "unsizable"]
    );
    let metrics = [
        Metric::DurationS,
        Metric::Throughput,
        Metric::LatencyMs,
        Metric::Slowdown,
    ];
    assert_eq!(
        metrics.map(Metric::name),
        ["duration_s", "throughput", "latency_ms", "slowdown"]
    );
    let bases = [
        Basis::Measured,
        Basis::Curve,
        Basis::Counters,
        Basis::Assumed,
    ];
    assert_eq!(
        bases.map(Basis::name),
        ["measured", "curve", "counters", "assumed"]
    );
    assert_eq!(
        [Memory::Fits, Memory::TooSmall, Memory::Unknown].map(Memory::name),
        ["fits", "too_small", "unknown"]
    );
    assert!(verdicts.is_sorted() && bases.is_sorted());
}

#[test]
fn errors_keep_their_kinds() {
    let ask = |runs: &str, change: fn(&mut Query)| {
        let mut query = query();
        change(&mut query);
        migtune::recommend(runs.as_bytes(), &query).unwrap_err()
    };
    assert!(matches!(
        ask(RUNS, |query| query.confidence = Some(2.0)),
        Error::Usage(_)
    ));
    assert!(matches!(ask("", |_| ()), Error::Input(_)));
    assert!(matches!(
        ask(RUNS, |query| query.workload = Some("other".into())),
        Error::NotFound(_)
    ));
    let error: Box<dyn std::error::Error + Send + Sync> =
        Box::new(Error::Unavailable("away".into()));
    assert_eq!(error.to_string(), "away");
}

#[test]
fn a_query_is_still_a_group_of_flags() {
    #[derive(clap::Parser)]
    struct Tool {
        #[command(flatten)]
        query: Query,
    }
    let line = "tool --workload embed --gpu A100-40GB --target 2h --confidence 0.9";
    assert_eq!(
        <Tool as clap::Parser>::parse_from(line.split(' ')).query,
        query()
    );
    let _: fn() -> std::process::ExitCode = migtune::main;
}
