//! `migtune trial`, with shell scripts for jobs on simulated GPUs.

use std::process::Command;

use rustix::process::Signal;

use crate::{
    policy::reason,
    recommend::find,
    support::{
        Server, eventually,
        node::{H100, Node},
    },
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

/// How a `migtune trial` ended.
struct TrialEnd {
    code: i32,
    /// Its standard output, and then its standard error.
    printed: String,
}

fn trial(node: &Node, flags: &str, script: &str) -> TrialEnd {
    node.write("job.sh", script);
    let output = node
        .migtune(&format!("trial --workload w {flags} -- sh job.sh"))
        .output()
        .unwrap();
    TrialEnd {
        code: output.status.code().unwrap(),
        printed: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    }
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
    let TrialEnd { code, printed } = trial(&node, "", script);
    assert_eq!(code, 0, "{printed}");
    assert_eq!(node.read("used"), "MIG-two\nMIG-one\n", "{printed}");
    assert_eq!(outcomes(&node), ["2g.20gb ok", "1g.10gb oom"]);
    let report = node.json("recommend --history migtune.db");
    let advice = find(&report, "w");
    assert_eq!(advice["current_profile"], "2g.20gb");
    assert_eq!(advice["action"], "keep");
    assert!(reason(advice, "out-of-memory").is_some(), "{advice}");
    let detail = node.ok("recommend --history migtune.db --workload w");
    assert!(printed.starts_with(&detail), "{printed}\n{detail}");
}

#[test]
fn it_never_takes_a_busy_or_allocated_instance() {
    let node = node();
    node.write("map/MIG-one", "55\n");
    for (flags, taken) in [
        ("--profiles 2g.20gb,3g.40gb", "3g.40gb"),
        ("--profiles 1g.10gb --job-mapping-dir map", "1g.10gb"),
    ] {
        let TrialEnd { code, printed } = trial(&node, flags, "touch ran");
        assert_eq!(code, 1, "{printed}");
        assert!(printed.contains(taken), "{printed}");
        assert!(!node.path("ran").exists(), "{printed}");
    }
    let given = |device| {
        node.migtune("trial --workload w -- true")
            .env("CUDA_VISIBLE_DEVICES", device)
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!(given("MIG-busy"), Some(1));
    assert_eq!(given("MIG-one"), Some(0));
    assert_eq!(outcomes(&node), ["1g.10gb ok"]);
}

#[test]
fn a_stopped_or_shortened_run_keeps_counters_and_proves_no_memory() {
    let node = node();
    let load = "cp scenario idle; sed 's/12 9984 0 0 0/3000 9984 0.5 1 0.1/' idle > new; mv new scenario; exec sleep 60";
    let TrialEnd { code, printed } = trial(&node, "--profiles 1g.10gb --stop-after 2s", load);
    assert_eq!(code, 0, "{printed}");
    let run = node.runs("migtune.db").remove(0);
    assert_eq!(
        [&run["outcome"], &run["memory_used_mib"], &run["co_running"]],
        ["running", "3000", "1"]
    );
    assert!(crate::support::number(&run, "sm_active") > 0.4);
    node.set(&node.read("idle"));
    assert_eq!(trial(&node, "--profiles 1g.10gb --work 5", "true").code, 0);
    assert_eq!(
        node.json("recommend --history migtune.db")["recommendations"][0]["candidates"][0]["memory"],
        "unknown"
    );
}

#[test]
fn a_crash_ends_the_trials() {
    let node = node();
    assert_eq!(trial(&node, "", "exit 3").code, 1);
    assert_eq!(outcomes(&node), ["2g.20gb failed"]);
}

#[test]
fn a_command_that_never_uses_the_device_is_not_recorded() {
    let node = node();
    let TrialEnd { code, printed } = trial(&node, "--profiles 1g.10gb", "sleep 3");
    assert_eq!(code, 1, "{printed}");
    assert!(printed.contains("MIG-one"), "{printed}");
    assert!(outcomes(&node).is_empty(), "{printed}");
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
    let second = trial(&node, "--profiles 1g.10gb", "true");
    assert_eq!(second.code, 1);
    assert!(second.printed.contains("1g.10gb"), "{}", second.printed);
    assert_eq!(running.stop(signal), Some(1));
    eventually("its child to die", || {
        let command = std::fs::read(format!("/proc/{}/cmdline", pid.trim())).unwrap_or_default();
        command.is_empty().then_some(())
    });
    assert!(outcomes(&node).is_empty());
}
