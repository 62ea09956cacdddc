//! Which names become one workload, and which stay apart. All runs here are made up.

use super::*;
use crate::{history::Runs, model::Kind};

/// One run of each name, an hour after the last. `name:MiB` gives it another memory peak.
fn runs(names: &str) -> Vec<Run> {
    let run = |(hour, text): (i64, &str)| {
        let (name, mib) = text.split_once(':').unwrap_or((text, "3000"));
        Run {
            workload: format!("ml/{name}").into(),
            name_from: Some("name".into()),
            job_id: Some(format!("{name}-{hour}").into()),
            started_at: Some(hour * 3_600_000),
            duration_s: 1800.0.into(),
            memory_used_mib: mib.parse::<f64>().unwrap().into(),
            ..Run::default()
        }
    };
    (0..).zip(names.split(' ')).map(run).collect()
}

/// The names of the workloads that these runs make, without their owner.
fn names_of(runs: Vec<Run>) -> String {
    group(&Runs::from_iter(runs).by_name())
        .iter()
        .map(|workload| &workload.name[3..])
        .join(" ")
}

#[test]
fn generated_tokens_and_counters_go() {
    for (names, family) in [
        ("tune-b7x9k2mq tune-w4r7qz5d", "tune"),
        (
            "etl-x7k2p-embed etl-bq4zt-embed etl-w4r7q-embed etl-bq425-embed",
            "etl-embed",
        ),
        ("fit-mnist-k3xa9w1e fit-mnist-p0o2i8u7", "fit-mnist"),
        ("exp_1 exp_2 exp_3 exp_5", "exp"),
        ("run7.sh run8.sh run9.sh", "run.sh"),
        ("ci-1041 ci-1057 ci-1090 ci-1102", "ci"),
        ("tune-b7x9k2mq tune-w4r7qz5d tune-n6v8c2hj:60000", "tune"),
        ("score score-k3xa9w1e", "score"),
        (
            "tune-b7x9k2mq tune-w4r7qz5d tune-n6v8c2hj:26000 tune",
            "tune",
        ),
        ("exp-1 exp-2 exp-3 exp-1-1 exp-1-2 exp-1-3", "exp"),
    ] {
        assert_eq!(names_of(runs(names)), family, "{names}");
    }
}

#[test]
fn parameters_words_and_unlike_jobs_stay_apart() {
    for names in [
        "resnet-101 resnet-152 resnet-18 resnet-34 resnet-50",
        "probe probe-bs256 probe-bs448 probe-bs512",
        "fit-bs1 fit-bs2 fit-bs3",
        "net-layers-2 net-layers-3 net-layers-4",
        "llama-2 llama-3",
        "yolov5 yolov6 yolov7",
        "img-224 img-256 img-320 img-384",
        "run-h256l4 run-h4096l32 run-h512l4",
        "ft-seq512bs16 ft-seq512bs8 ft-seq8192bs64",
        "cfd-512x512x512 cfd-64x64x64 cfd-96x96x96",
        "seg-2dunet seg-3dunet seg-3dvnet",
        "bert-finetune bert-pretrain bert-training",
        "fit-lr1e3 fit-lr1e4 fit-lr3e4",
        "exp-1:2000 exp-2:9000 exp-3:40000",
        "tune-b7x9k2mq:2000 tune-w4r7qz5d:40000",
        "tune:60000 tune-b7x9k2mq tune-w4r7qz5d",
    ] {
        assert_eq!(
            names_of(runs(names)),
            names
                .split(' ')
                .map(|name| name.split(':').next().unwrap())
                .join(" ")
        );
    }
    assert_eq!(
        names_of(runs("fit-x7k2p fit-bq4zt fit-w4r7q fit-bs256")),
        "fit fit-bs256"
    );
    assert_eq!(names_of(runs("m-1 m-2 m-3 m-1 m-2 m-3")), "m-1 m-2 m-3");
}

#[test]
fn sessions_chosen_names_and_other_owners_stay_apart() {
    let changes: [fn(&mut Run); 3] = [
        |run| run.kind = Some(Kind::Session),
        |run| run.name_from = None,
        |run| run.name_from = run.job_id.clone(),
    ];
    for change in changes {
        let mut all = runs("nb-b7x9k2mq nb-w4r7qz5d");
        all.iter_mut().for_each(change);
        assert_eq!(names_of(all), "nb-b7x9k2mq nb-w4r7qz5d");
    }
}

#[test]
fn numbered_stages_of_unlike_lengths_stay_apart() {
    let mut all = runs("stage1 stage2 stage3");
    all[1].duration_s = 70_000.0.into();
    assert_eq!(names_of(all), "stage1 stage2 stage3");
}

#[test]
fn a_name_that_recurs_is_its_own_workload_and_keeps_its_old_peak() {
    for sweep in ["s1 s2 s3 s4", "s-b7x9k2mq s-w4r7qz5d s-n6v8c2hj"] {
        let mut all = runs(&sweep.replace(' ', ":70000 "));
        all.last_mut().unwrap().memory_used_mib = 70_000.0.into();
        let again = Run {
            job_id: Some("again".into()),
            started_at: Some(90_000_000),
            memory_used_mib: 900.0.into(),
            ..all[0].clone()
        };
        all.push(again.clone());
        all.push(Run {
            job_id: Some("once more".into()),
            ..again.clone()
        });
        let workloads = group(&Runs::from_iter(all).by_name());
        assert_eq!(
            [workloads[0].name.as_str(), workloads[1].name.as_str()],
            ["ml/s", &again.workload]
        );
        let peaks = workloads[1]
            .runs()
            .iter()
            .filter_map(|run| run.memory_used_mib.get())
            .collect_vec();
        assert_eq!(peaks, [70_000.0, 900.0, 900.0]);
    }
}

#[test]
fn an_exported_run_gets_its_own_name_back_unless_its_workload_was_edited() {
    let own = runs("exp-1 exp-2 exp-3");
    let mut exported = group(&Runs::from_iter(own.clone()).by_name())[0].runs();
    let names = exported
        .iter()
        .map(|run| run.workload.as_str())
        .collect_vec();
    assert_eq!(names, ["ml/exp"; 3]);
    exported[2].workload = "ml/edited".into();
    exported.iter_mut().for_each(restore_own_name);
    assert_eq!(exported[..2], own[..2]);
    assert_eq!(exported[2].workload, "ml/edited");
    assert_eq!(exported[2].name_from, None);
}

#[test]
fn a_name_recurs_even_where_its_runs_have_no_job_id() {
    let mut all = runs("stage-1 stage-2 stage-3 stage-1 stage-2 stage-3");
    for (night, run) in [0, 0, 0, 1, 1, 1].into_iter().zip(&mut all) {
        run.job_id = None;
        run.started_at = Some(night * crate::model::period::DAY_MS);
    }
    assert_eq!(names_of(all), "stage-1 stage-2 stage-3");
}

#[test]
fn a_family_that_was_given_another_number_keeps_that_name() {
    let mut run = runs("exp-1").remove(0);
    rename(&mut run, &"ml/exp".into());
    run.workload = "ml/exp-2026".into();
    restore_own_name(&mut run);
    assert_eq!(run.workload, "ml/exp-2026");
}

#[test]
fn a_large_job_with_a_random_name_stays_in_its_family_when_it_is_run_again() {
    let mut all =
        runs("fit-b7x9k2mq fit-w4r7qz5d fit-n6v8c2hj fit-p0o2i8u7:37000 fit-p0o2i8u7:37000");
    all[4].started_at = Some(3 * crate::model::period::DAY_MS);
    assert_eq!(names_of(all), "fit");
}
