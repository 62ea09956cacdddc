//! Files as people save them give the same answer as a clean one, or a message that names the cause.

use crate::support::{Desk, files_in, shared};

const CLEAN: &str = "workload,gpu,profile,duration_s,memory_used_mib,sm_active,outcome\n\
                     a,A100-40GB,full,5400,9354,0.45,ok\n\
                     a,A100-40GB,2g.10gb,93600.5,,0.901,\n";

#[test]
fn saved_and_typed_forms_give_the_clean_answer() {
    let desk = Desk::new();
    let answer = |content: &[u8]| {
        desk.write("runs", content)
            .ok("recommend runs --output json")
    };
    let clean = answer(CLEAN.as_bytes());
    let json = r#"{"workload":"a","gpu":"A100-40GB","profile":"full","duration_s":"1h30m","memory_used_mib":9354,"sm_active":0.45}
                  {"workload":"a","gpu":"A100-40GB","profile":"2g.10gb","duration_s":93600.5,"sm_active":0.901,"outcome":null}"#;
    let forms = [
        CLEAN.replace("workload,gpu,profile,duration_s", " Workload , GPU,Profile,Duration (s)"),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,,,,,\n").trim_end().into(),
        format!("March runs, cluster B\nsep=,\n\n{CLEAN}"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ";").replace("0.45", "0,45").replace("0.901", "0,901").replace("93600.5", "93.600,5").replace("9354", "9.354"),
        CLEAN.replace("0.45", "45%").replace("0.901", "90.1 %").replace(",,", ",N/A,"),
        CLEAN.replace("5400", "1h30m").replace("93600.5", "1-02:00:00.5").replace("9354", "\"9,354\""),
        CLEAN.replace("A100-40GB", "NVIDIA A100-SXM4-40GB").replace("2g.10gb", "nvidia.com/mig-2g.10gb"),
        CLEAN.replace("\na,A100-40GB,2g", &format!("\n{}\na,A100-40GB,2g", CLEAN.lines().next().unwrap())),
        "note,sm_active,profile,workload,memory_used_mib,gpu,duration_s\n\"x,\ny\",0.901,2g.10gb,a,,A100-40GB,93600.5\n,0.45,full,a,9354,A100-40GB,5400".into(),
        json.into(),
        format!("[{}]", json.replace("}\n", "},\n")),
        format!("{{\"runs\": [{}]}}", json.replace("}\n", "},\n")),
    ];
    for form in forms {
        assert_eq!(answer(form.as_bytes()), clean, "{form}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{}", CLEAN.replace(',', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(answer(&utf16), clean);
}

#[test]
fn what_is_wrong_or_ambiguous_is_refused_with_its_place_and_mend() {
    let desk = Desk::new();
    for (good, bad, message) in [
        (
            "5400",
            "-5",
            "line 2, column duration_s: \"-5\" is negative",
        ),
        (
            "5400",
            "NaN",
            "line 2, column duration_s: \"NaN\" is not a finite number",
        ),
        ("5400", "0", "line 2, column duration_s: is 0"),
        (
            "5400",
            "1:30",
            "line 2, column duration_s: \"1:30\" could be hours:minutes or minutes:seconds",
        ),
        (
            "0.901",
            "45",
            "line 3, column sm_active: \"45\" is above 1; write an activity as 0.45 or 45%",
        ),
        (
            "2g.10gb",
            "2g.20gb",
            "line 3, column profile: A100-40GB has no profile \"2g.20gb\"; use one of 1g.5gb",
        ),
        (
            "A100-40GB,full",
            "A100,full",
            "line 2, column gpu: \"A100\" could be A100-40GB or A100-80GB",
        ),
        (
            ",ok",
            ",fine",
            "line 2, column outcome: \"fine\" is not an outcome",
        ),
        ("0.45", "0,45", "line 2: 8 values under 7 headings"),
        (
            "outcome",
            "profile",
            "line 1, column profile: appears twice",
        ),
        (",ok", ",\"ok", "line 2: a quote is never closed"),
    ] {
        for line_end in ["\n", "\r\n"] {
            let error = desk
                .write("runs.csv", CLEAN.replace(good, bad).replace('\n', line_end))
                .fails(1, "recommend runs.csv");
            assert!(error.contains(&format!("runs.csv, {message}")), "{error}");
        }
    }
    let error = desk
        .write(
            "runs.csv",
            format!(
                "title\n\n{}",
                CLEAN.replace("\na", "\n\na").replace("0.901", "x")
            ),
        )
        .fails(1, "recommend runs.csv");
    assert!(error.contains("line 7, column sm_active"), "{error}");
    let error = desk
        .write("runs.json", "[\n{\"workload\": \"a\", \"work\": -1}]")
        .fails(1, "recommend runs.json");
    assert!(
        error.contains("runs.json, line 2, record 1, column work"),
        "{error}"
    );
}

#[test]
#[ignore = "needs ../shared"]
fn shared_curves_all_import() {
    let desk = Desk::new();
    for file in files_in(&shared("data/curves"), ".csv") {
        let rows = std::fs::read_to_string(&file).unwrap().lines().count() - 1;
        assert!(
            desk.ok(&format!("import {file} --history h.db"))
                .starts_with(&format!("Added {rows} runs")),
            "{file}"
        );
    }
    assert!(
        desk.json("recommend --history h.db")["recommendations"]
            .as_array()
            .unwrap()
            .len()
            > 600
    );
}

#[test]
#[ignore = "needs ../shared"]
fn shared_catalog_names_and_figures_are_ours() {
    let desk = Desk::new();
    let table = std::fs::read_to_string(shared("data/catalog/profiles.csv")).unwrap();
    let rows: Vec<Vec<_>> = table
        .lines()
        .skip(1)
        .map(|line| line.split(',').collect())
        .collect();
    assert!(!rows.is_empty());
    let runs: String = rows
        .iter()
        .map(|row| format!("{0} {1},{0},{1},100\n", row[0], row[1]))
        .collect();
    let report = desk
        .write(
            "runs.csv",
            format!("workload,gpu,profile,duration_s\n{runs}"),
        )
        .json("recommend runs.csv");
    for row in rows {
        let advice = crate::recommend::find(&report, &format!("{} {}", row[0], row[1]));
        let usable = &crate::recommend::candidate(advice, row[1])["usable_memory_mib"];
        // The catalog also has figures from sites' listings, where the table has none.
        let expected = row[6].parse().ok().or(usable.as_f64());
        assert_eq!(advice["gpu"].as_str(), Some(row[0]));
        assert_eq!(usable.as_f64(), expected);
    }
}

#[test]
fn names_that_look_like_blanks_survive_an_export() {
    let desk = Desk::new();
    let sacct = "JobID|JobName|Start|Elapsed|AllocTRES\n1|fit|2026-03-01T10:00:00|00:10:00|gres/gpu:a30=1\n";
    desk.write("s", sacct)
        .ok("import s --cluster na --history h.db");
    desk.write("out.csv", desk.ok("history export --history h.db"))
        .ok("import out.csv --history h.db");
    assert_eq!(desk.runs("h.db").len(), 1);
}

#[test]
fn two_spellings_of_one_letter_are_one_workload() {
    let desk = Desk::new();
    desk.write(
        "runs.csv",
        "workload,gpu,profile\ncaf\u{e9},A30,full\ncafe\u{301},A30,full\n",
    );
    assert_eq!(
        crate::recommend::find(&desk.json("recommend runs.csv"), "caf\u{e9}")["runs"],
        2
    );
}

#[test]
fn a_file_without_end_is_refused_with_the_limit() {
    let desk = Desk::new();
    assert!(
        desk.write("runs.csv", CLEAN)
            .fails(1, "recommend runs.csv --targets /dev/zero")
            .contains("64 MiB")
    );
}

#[test]
fn json_warns_of_a_column_that_is_nearly_right() {
    let desk = Desk::new();
    desk.write(
        "runs.json",
        r#"[{"workload": "a", "gpu": "A30", "profile": "full", "duration": 60}]"#,
    );
    let warnings = desk
        .program("migtune recommend runs.json")
        .output()
        .unwrap()
        .stderr;
    assert!(
        String::from_utf8(warnings)
            .unwrap()
            .contains("did you mean duration_s?")
    );
}

#[test]
fn a_large_fleet_is_read_as_yaml_with_or_without_anchors() {
    let desk = Desk::new();
    for (count, node) in [(500, "<<: *first"), (6000, "gpu: A30, count: 1")] {
        let others: String = (1..count)
            .map(|n| format!("  - {{{node}, name: n{n}}}\n"))
            .collect();
        desk.write(
            "nodes.yaml",
            format!("nodes:\n  - &first {{name: n0, gpu: A30, count: 1}}\n{others}"),
        );
        let plan = desk.json(&format!(
            "plan --nodes nodes.yaml --gpu A30 --demand 4g.24gb={count}"
        ));
        assert_eq!(plan["nodes"].as_array().unwrap().len(), count);
    }
}
