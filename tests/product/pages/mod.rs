//! The pages in Chromium, on a phone's screen and by keyboard. All runs are made up, but for the labs'.

mod basics;
mod finding;
mod plan;
mod policy;
mod reading;
mod starting;
mod usage;
mod workload;

use crate::support::{Desk, Server, repository};

fn example_server(desk: &Desk) -> Server {
    desk.ok(&format!(
        "import {} --history migtune.db",
        repository("examples/synthetic-cluster.csv")
    ));
    desk.serve("serve --no-sampling --record-interval 50ms")
}

/// A server whose history is these runs.
fn server_of(desk: &Desk, runs: &str, flags: &str) -> Server {
    desk.write("runs.csv", runs)
        .ok("import runs.csv --history migtune.db");
    serve_here(desk, flags)
}

/// A server with no token, since the tests' token file is gone before a printed command could start the server again.
fn serve_here(desk: &Desk, flags: &str) -> Server {
    Server::migtune(desk.program(&format!("migtune serve --no-sampling {flags}")))
}

/// Runs a command as a page prints it, in a shell whose folder is the desk.
fn run_as_printed(desk: &Desk, command: &str) -> String {
    desk.write("printed.sh", command).run("bash -e printed.sh")
}

/// Starts a server by the command that a page prints.
fn serve_as_printed(desk: &Desk, command: &str) -> Server {
    Server::migtune(
        desk.write("printed.sh", format!("exec {command}"))
            .program("bash printed.sh"),
    )
}

/// The text with no backticks, as a page shows one of migtune's sentences.
fn as_on_a_page(sentence: &serde_json::Value) -> String {
    sentence.as_str().unwrap().replace('`', "")
}
