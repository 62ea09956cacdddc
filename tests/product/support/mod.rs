//! Runs migtune and the servers that it talks to, on loopback only.

pub mod browser;
pub mod mock;
pub mod node;
pub mod postgres;
pub mod prometheus;
pub mod queue;
pub mod smtp;
pub mod untidy;

use std::{
    fs::File,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use proptest::test_runner::{Config, RngSeed};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_migtune");

pub const TOKEN: &str = "a-token-for-this-test";

pub fn repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// A path in the outside data, which must be there.
pub fn shared(path: &str) -> PathBuf {
    let path = PathBuf::from(repository("../shared")).join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

pub fn files_in(folder: &Path, ending: &str) -> Vec<String> {
    let names = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path().display().to_string());
    let mut found: Vec<_> = names.filter(|name| name.ends_with(ending)).collect();
    found.sort();
    assert!(!found.is_empty());
    found
}

/// A scratch folder in which commands run.
pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        // Renamed into place, so that a running process never reads half of it.
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(".new"), content).unwrap();
        std::fs::rename(self.path(".new"), self.path(name)).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `line` is split as a shell would split it. `migtune` stands for the binary under test.
    pub fn program(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let mut command = Command::new(if words[0] == "migtune" {
            BINARY
        } else {
            &words[0]
        });
        command
            .args(&words[1..])
            .current_dir(self.0.path())
            .stdin(Stdio::null());
        command
    }

    /// The standard output of any program, which must succeed.
    pub fn run(&self, line: &str) -> String {
        let output = self
            .program(line)
            .output()
            .unwrap_or_else(|e| panic!("{line}: {e}"));
        let out = String::from_utf8(output.stdout).unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{line}\n{out}\n{error}");
        out
    }

    pub fn ok(&self, arguments: &str) -> String {
        self.run(&format!("migtune {arguments}"))
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --output json"))).unwrap()
    }

    /// The standard error of a command that must exit with `code` and print no result.
    pub fn fails(&self, code: i32, arguments: &str) -> String {
        let output = self
            .program(&format!("migtune {arguments}"))
            .output()
            .unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{arguments}\n{error}");
        assert_eq!(output.stdout.len(), 0, "{arguments}\n{error}");
        error
    }

    /// Starts `migtune ARGUMENTS` on a free port. Unless the arguments name another, its token is [`TOKEN`].
    pub fn serve(&self, arguments: &str) -> Server {
        Server::migtune_with_token(self.program(&format!("migtune {arguments}")))
    }
}

/// A property test that tries the same cases every time.
pub fn seeded(seed: u64, cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

/// Polls until `probe` has an answer. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(answer) = probe() {
            return answer;
        }
        assert!(
            started.elapsed() < Duration::from_secs(90),
            "gave up waiting for {what}"
        );
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn client() -> &'static reqwest::blocking::Client {
    static CLIENT: std::sync::OnceLock<reqwest::blocking::Client> = std::sync::OnceLock::new();
    CLIENT.get_or_init(|| {
        reqwest::blocking::Client::builder()
            .no_proxy()
            .build()
            .unwrap()
    })
}

/// A process that is killed when this is dropped.
pub struct Server {
    child: Child,
    log: tempfile::NamedTempFile,
    pub url: String,
}

impl Server {
    pub fn spawn(mut command: Command, url: String) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let sink = || File::options().append(true).open(log.path()).unwrap();
        let child = command
            .stdout(sink())
            .stderr(sink())
            .spawn()
            .unwrap_or_else(|e| panic!("{command:?}: {e}"));
        Self { child, log, url }
    }

    pub fn migtune(mut command: Command) -> Self {
        command.env("MIGTUNE_LISTEN", "127.0.0.1:0");
        let mut server = Self::spawn(command, String::new());
        server.url = eventually("migtune to listen", || {
            assert!(
                server.child.try_wait().unwrap().is_none(),
                "{}",
                server.log()
            );
            let log = server.log();
            let (_, rest) = log.split_once("listening on ")?;
            let (url, _) = rest.split_once('\n')?;
            Some(url.to_string())
        });
        server
    }

    pub fn migtune_with_token(mut command: Command) -> Self {
        // The server has read the file by the time that it listens.
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, TOKEN).unwrap();
        command.env("MIGTUNE_TOKEN_FILE", file.path());
        Self::migtune(command)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn get(&self, path: &str) -> (u16, Value) {
        let reply = client().get(format!("{}{path}", self.url)).send().unwrap();
        (reply.status().as_u16(), reply.json().unwrap())
    }

    pub fn post(&self, path: &str, body: impl Into<reqwest::blocking::Body>) -> (u16, Value) {
        let reply = client()
            .post(format!("{}{path}", self.url))
            .bearer_auth(TOKEN)
            .body(body)
            .send()
            .unwrap();
        (reply.status().as_u16(), reply.json().unwrap())
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn signal(&mut self, signal: Signal) {
        if !self.has_ended() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// Sends a signal, and returns the exit code.
    pub fn stop(&mut self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        eventually("the process to exit", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- log of {}\n{}", self.url, self.log());
        }
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

/// A row of a CSV, by column.
pub type Row = std::collections::BTreeMap<String, String>;

pub fn rows(text: &str) -> Vec<Row> {
    csv::Reader::from_reader(text.as_bytes())
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

pub fn number(row: &Row, column: &str) -> f64 {
    row[column]
        .parse()
        .unwrap_or_else(|_| panic!("{column} in {row:?}"))
}

impl Desk {
    pub fn runs(&self, history: &str) -> Vec<Row> {
        rows(&self.ok(&format!("history export --history {history}")))
    }
}

/// The nodes that a plan's rollout drains, in order.
pub fn drained(plan: &Value) -> Value {
    let waves = plan["rollout"].as_array().unwrap();
    waves
        .iter()
        .flat_map(|wave| wave["nodes"].as_array().unwrap().clone())
        .collect()
}

/// The text of some HTML, without its tags.
pub fn without_tags(html: &str) -> String {
    regex::Regex::new("<[^>]*>")
        .unwrap()
        .replace_all(html, "")
        .into()
}
