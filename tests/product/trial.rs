//! `migtune trial`, with shell scripts for jobs on simulated GPUs.

use std::process::Command;

use rustix::process::Signal;

use crate::support::{
    Server, eventually,
    node::{H100, Node},
};

/// A busy 3g, and an idle 2g and 1g.
fn node() -> Node {
    Node::new(&format!(
        "gpu GPU-h {H100} 1 1 100 NVIDIA H100 80GB HBM3
           device 0 1 MIG-busy 3g.40gb 60 4 9000 40448 0 0 0
           device 1 3 MIG-two 2g.20gb 32 0 11 20096 0 0 0
           device 2 9 MIG-one 1g.10gb 16 2 12 9984 0 0 0\n"
    ))
}

/// Returns the exit code, and all that was printed.
fn trial(node: &Node, flags: &str, script: &str) -> (i32, String) {
    node.write("job.sh", script);
    let output = node
        .migtune(&format!("trial --workload w {flags} -- sh job.sh"))
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

/// The same command, even if the tests run under `nohup`.
fn heeding_hangups(command: &Command) -> Command {
    let mut wrapped = Command::new("env");
    wrapped
        .arg("--default-signal=HUP")
        .arg(command.get_program())
        .args(command.get_args());
    wrapped
        .envs(
            command
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        )
        .current_dir(command.get_current_dir().unwrap());
    wrapped
}

fn outcomes(node: &Node) -> Vec<String> {
    node.runs("migtune.db")
        .iter()
        .map(|run| format!("{} {}", run["profile"], run["outcome"]))
        .collect()
}

#[test]
fn it_picks_idle_sizes_and_records_running_out_of_memory() {
    let node = node();
    let script = "echo $CUDA_VISIBLE_DEVICES >> used; [ $CUDA_VISIBLE_DEVICES = MIG-two ] || { echo 'CUDA out of memory.' >&2; exit 1; } 2>&1 | tee log";
    let (code, printed) = trial(&node, "", script);
    assert_eq!(
        (code, node.read("used").as_str()),
        (0, "MIG-two\nMIG-one\n"),
        "{printed}"
    );
    assert_eq!(outcomes(&node), ["2g.20gb ok", "1g.10gb oom"]);
    assert!(
        printed.starts_with("w on H100-SXM-80GB, now 2g.20gb (batch, 2 runs): keep")
            && printed.contains("[out-of-memory]"),
        "{printed}"
    );
}

#[test]
fn it_never_takes_a_busy_or_allocated_instance() {
    let node = node();
    node.write("map/MIG-one", "55\n");
    for flags in [
        "--profiles 2g.20gb,3g.40gb",
        "--profiles 1g.10gb --job-mapping-dir map",
    ] {
        let (code, printed) = trial(&node, flags, "touch ran");
        assert!(
            code == 1 && printed.contains("no idle") && !node.path("ran").exists(),
            "{printed}"
        );
    }
    let given = |device| {
        node.migtune("trial --workload w -- true")
            .env("CUDA_VISIBLE_DEVICES", device)
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!(
        (given("MIG-busy"), given("MIG-one"), outcomes(&node)),
        (Some(1), Some(0), vec!["1g.10gb ok".into()])
    );
}

#[test]
fn a_stopped_or_shortened_run_keeps_counters_and_proves_no_memory() {
    let node = node();
    let load = "cp scenario idle; sed 's/12 9984 0 0 0/3000 9984 0.5 1 0.1/' idle > new; mv new scenario; exec sleep 60";
    let (code, printed) = trial(&node, "--profiles 1g.10gb --stop-after 2s", load);
    assert_eq!(code, 0, "{printed}");
    let run = node.runs("migtune.db").remove(0);
    assert_eq!(
        [&run["outcome"], &run["memory_used_mib"], &run["co_running"]],
        ["running", "3000", "1"]
    );
    assert!(crate::support::number(&run, "sm_active") > 0.4);
    node.set(&node.read("idle"));
    assert_eq!(trial(&node, "--profiles 1g.10gb --work 5", "true").0, 0);
    assert_eq!(
        node.json("recommend --history migtune.db")["recommendations"][0]["candidates"][0]["memory"],
        "unknown"
    );
}

#[test]
fn a_crash_ends_the_trials() {
    let node = node();
    assert_eq!(
        (trial(&node, "", "exit 3").0, outcomes(&node)),
        (1, vec!["2g.20gb failed".into()])
    );
}

#[test]
fn a_command_that_never_uses_the_device_is_not_recorded() {
    let node = node();
    let (code, printed) = trial(&node, "--profiles 1g.10gb", "sleep 3");
    assert!(
        code == 1 && printed.contains("never seen to hold memory") && outcomes(&node).is_empty(),
        "{printed}"
    );
}

#[test]
fn ctrl_c_or_a_hangup_stops_the_command_and_records_nothing() {
    [Signal::INT, Signal::HUP].into_iter().for_each(interrupt);
}

fn interrupt(signal: Signal) {
    let node = node();
    node.write(
        "job.sh",
        "trap 'exit 0' TERM; sleep 60 & echo $! > new; mv new pid; wait",
    );
    let mut running = Server::spawn(
        heeding_hangups(&node.migtune("trial --workload w --profiles 1g.10gb -- sh job.sh")),
        String::new(),
    );
    let pid = eventually("the job", || {
        node.path("pid").exists().then(|| node.read("pid"))
    });
    assert!(
        trial(&node, "--profiles 1g.10gb", "true")
            .1
            .contains("no idle 1g.10gb")
    );
    assert_eq!(running.stop(signal), Some(1));
    eventually("its child to die", || {
        std::fs::read(format!("/proc/{}/cmdline", pid.trim()))
            .unwrap_or_default()
            .is_empty()
            .then_some(())
    });
    assert!(outcomes(&node).is_empty());
}
