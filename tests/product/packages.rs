//! What `packaging/build` has put in target/packages, and how `packaging/publish` would publish it.

use std::{collections::BTreeSet, path::Path};

use crate::support::{Desk, files_in, repository};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What each package must hold, under /usr or the tarball's one folder.
const PROMISED: [&str; 16] = [
    "bin/migtune",
    "lib/systemd/system/migtune.service",
    "lib/systemd/system/migtune-exporter.service",
    "lib/systemd/system/migtune-policy.service",
    "lib/systemd/system/migtune-policy.timer",
    "lib/tmpfiles.d/migtune.conf",
    "share/migtune/slurm/job_submit.lua",
    "share/migtune/slurm/mail-with-job-report",
    "share/migtune/rules/migtune.rules.yaml",
    "share/migtune/dashboards/fleet.json",
    "share/migtune/dashboards/node.json",
    "share/migtune/dashboards/right-sizing.json",
    "share/man/man1/migtune.1.gz",
    "share/man/man1/migtune-plan.1.gz",
    "share/bash-completion/completions/migtune",
    "share/doc/migtune/docs/runbook.md",
];

fn package(ending: &str) -> String {
    let found = files_in(Path::new(&repository("target/packages")), ending);
    assert_eq!(found.len(), 1, "{found:?}");
    found[0].clone()
}

/// Unpacks a package, and returns the folder that has its `bin`.
fn unpack(desk: &Desk, ending: &str) -> String {
    let file = package(ending);
    let (command, prefix) = match ending {
        ".deb" => (format!("dpkg-deb --extract {file} ."), "usr".into()),
        ".rpm" => (
            format!("sh -c 'rpm2archive - < {file} | tar -xz'"),
            "usr".into(),
        ),
        _ => (format!("tar -xf {file}"), format!("migtune-{VERSION}")),
    };
    desk.run(&command);
    prefix
}

/// The latest version that `text` names, as (2, 28) for GLIBC_2.28.
fn newest_glibc(text: &str) -> (u32, u32) {
    let named = regex::Regex::new(r"GLIBC_(\d+)\.(\d+)").unwrap();
    let versions = named
        .captures_iter(text)
        .map(|found| (found[1].parse().unwrap(), found[2].parse().unwrap()));
    versions.max().unwrap()
}

#[test]
#[ignore = "needs the packages, rpm and objdump"]
fn files_of_each_package_are_complete_and_run_outside_the_checkout() {
    for ending in [".tar.gz", ".deb", ".rpm"] {
        let desk = Desk::new();
        let prefix = unpack(&desk, ending);
        for file in PROMISED {
            let size = desk.path(&prefix).join(file).metadata().map(|m| m.len());
            assert!(size.is_ok_and(|size| size > 0), "{ending} lacks {file}");
        }
        let binary = desk.path(&format!("{prefix}/bin/migtune"));
        let binary = binary.display();
        let symbols = desk.run(&format!("objdump -T {binary}"));
        assert!(newest_glibc(&symbols) <= (2, 28), "{ending}");

        let job = format!("recommend {prefix}/share/migtune/examples/synthetic-cluster.csv");
        let advice = desk.run(&format!("env -i {binary} {job}"));
        assert!(advice.contains("move to 1g.10gb"), "{advice}");
        assert_eq!(advice, desk.ok(&job));
    }
}

#[test]
#[ignore = "needs the packages and rpm"]
fn files_of_the_rpm_are_the_tarballs_and_need_nothing_that_rhel_8_lacks() {
    let desk = Desk::new();
    let rpm = package(".rpm");
    let listed = desk.run(&format!(
        "rpm -qp --queryformat '[%{{FILEMODES:perms}} %{{FILEUSERNAME}} %{{FILENAMES}}\\n]' {rpm}"
    ));
    let files: BTreeSet<_> = listed
        .lines()
        .filter(|line| line.starts_with('-'))
        .collect();
    let prefix = unpack(&desk, ".tar.gz");
    let in_tarball = desk.run(&format!(
        "find {prefix} -type f -printf '%M root /usr/%P\\n'"
    ));
    assert_eq!(files, in_tarball.lines().collect());

    let requires = desk.run(&format!("rpm -qp --requires {rpm}"));
    assert!(newest_glibc(&requires) <= (2, 28), "{requires}");
    let of_any_system = [
        "/bin/",
        "ld-linux",
        "libc.",
        "libdl.",
        "libm.",
        "libpthread.",
        "rpmlib(",
        "rtld(",
    ];
    for line in requires.lines() {
        assert!(
            of_any_system.iter().any(|start| line.starts_with(start)),
            "{line}"
        );
    }
}

#[test]
#[ignore = "needs the packages, and glibc 2.28 under target/tools"]
fn the_binary_runs_on_glibc_2_28_itself() {
    let desk = Desk::new();
    let prefix = unpack(&desk, ".rpm");
    let glibc = repository("target/tools/glibc-2.28/x86_64-conda-linux-gnu/sysroot/lib64");
    let migtune =
        format!("{glibc}/ld-linux-x86-64.so.2 --library-path {glibc} {prefix}/bin/migtune");
    desk.run(&format!(
        "{migtune} import {prefix}/share/migtune/examples/synthetic-cluster.csv --history h.db"
    ));
    let advice = desk.run(&format!("{migtune} recommend --history h.db"));
    assert!(advice.contains("move to 1g.10gb"), "{advice}");
}

/// `docker`, `gh` and `helm push` are stand-ins that note their arguments, so nothing leaves this machine.
#[test]
#[ignore = "needs the packages and helm"]
fn publishing_pushes_the_image_then_the_chart_that_names_it_then_the_files() {
    let desk = Desk::new();
    let here = desk.path("").display().to_string();
    let helm = desk.run("sh -c 'command -v helm'");
    let helm = helm.trim();
    let note = format!("#!/bin/sh\necho \"${{0##*/}} $*\" >> {here}calls\n");
    let push = format!("{helm} template \"$2\" > {here}chart.yaml");
    desk.write("bin/docker", &note)
        .write("bin/gh", &note)
        .write(
            "bin/helm",
            format!("{note}if [ $1 = push ]; then {push}; else {helm} \"$@\"; fi"),
        )
        .run("chmod -R +x bin");
    let publish = |tag: &str| {
        let script = repository("packaging/publish");
        let line = format!("sh -c 'PATH={here}bin:$PATH {script} {tag} registry.example.org/Lab'");
        desk.program(&line).output().unwrap().status.success()
    };

    assert!(!publish("v9.9.9"));
    assert!(!desk.path("calls").exists());

    assert!(publish(&format!("v{VERSION}")));
    let calls = desk.read("calls");
    let order: Vec<_> = calls
        .lines()
        .map(|call| call.split(' ').take(2).collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        order,
        [
            "helm package",
            "docker build",
            "docker push",
            "helm push",
            "gh release"
        ]
    );
    let image = format!("registry.example.org/lab/migtune:{VERSION}");
    assert!(calls.contains(&format!("docker push {image}\n")), "{calls}");
    assert!(
        desk.read("chart.yaml")
            .contains(&format!("image: \"{image}\""))
    );
    let release = calls.lines().last().unwrap();
    for ending in [".tar.gz", ".deb", ".rpm", ".tgz", "SHA256SUMS"] {
        assert!(
            release.split(' ').any(|word| word.ends_with(ending)),
            "{release}"
        );
    }
}

#[test]
fn the_chart_and_the_manual_name_the_crates_version() {
    let read = |path: &str| std::fs::read_to_string(path).unwrap();
    let chart = read(&repository("deploy/helm/migtune/Chart.yaml"));
    assert!(chart.contains(&format!("\nversion: {VERSION}\nappVersion: {VERSION}\n")));
    let named = regex::Regex::new(r"(?:migtune[-_]|IMAGE:)(\d+\.\d+\.\d+)").unwrap();
    for page in files_in(Path::new(&repository("docs")), ".md") {
        for found in named.captures_iter(&read(&page)) {
            assert_eq!(&found[1], VERSION, "{page}");
        }
    }
}
