//! A simulated GPU node: stub NVML and DCGM libraries, and a made-up /proc.

use std::{process::Command, sync::LazyLock};

use super::{Desk, Server, client, eventually, repository};

pub const A100: &str = "20B010DE";
pub const H100: &str = "233010DE";

/// NVML_INCLUDE names a folder with NVIDIA's own nvml.h, to build against.
fn build(name: &str) -> Vec<u8> {
    let desk = Desk::new();
    let header = std::env::var("NVML_INCLUDE")
        .map(|folder| format!("-DREAL_HEADER -isystem {folder}"))
        .unwrap_or_default();
    desk.run(&format!(
        "cc -shared -fPIC -Wall -Werror {header} -o stub.so {}",
        repository(&format!("tests/stubs/{name}.c"))
    ));
    std::fs::read(desk.path("stub.so")).unwrap()
}

static LIBRARIES: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| ["nvml", "dcgm"].map(build));

pub struct Node(pub Desk);

impl std::ops::Deref for Node {
    type Target = Desk;
    fn deref(&self) -> &Desk {
        &self.0
    }
}

impl Node {
    /// tests/stubs/scenario.h describes `scenario`.
    pub fn new(scenario: &str) -> Self {
        let desk = Desk::new();
        desk.write("nvml.so", &LIBRARIES[0])
            .write("dcgm.so", &LIBRARIES[1])
            .write("scenario", scenario);
        desk.write("proc/stat", "btime 1700000000\n");
        Self(desk)
    }

    pub fn set(&self, scenario: &str) {
        self.write("scenario", scenario);
    }

    /// A process of user 4242 that started five seconds after boot.
    pub fn process(
        &self,
        pid: u32,
        parent: u32,
        command: &str,
        cgroup: &str,
        environment: &[&str],
    ) -> &Self {
        let name = command.split(' ').next().unwrap();
        let stat = format!(
            "{pid} ({name}) S {parent} {} 500{}\n",
            "0 ".repeat(17).trim(),
            " 0".repeat(30)
        );
        let entries = [
            ("stat", stat),
            ("status", "Name:\tx\nUid:\t4242\t4242\t4242\t4242\n".into()),
            (
                "cmdline",
                if name.ends_with(':') {
                    command.into()
                } else {
                    command.replace(' ', "\0")
                },
            ),
            ("cgroup", format!("0::{cgroup}\n")),
            ("environ", environment.join("\0")),
        ];
        for (entry, text) in entries {
            self.write(&format!("proc/{pid}/{entry}"), text);
        }
        self
    }

    /// `migtune ARGUMENTS`, pointed at this node.
    pub fn migtune(&self, arguments: &str) -> Command {
        let mut command = self.program(&format!("migtune {arguments}"));
        command
            .env_remove("CUDA_VISIBLE_DEVICES")
            .env("STUB_SCENARIO", self.path("scenario"))
            .env("TMPDIR", self.path(""));
        command
            .env("MIGTUNE_NVML_LIBRARY", self.path("nvml.so"))
            .env("MIGTUNE_PROC_ROOT", self.path("proc"));
        command
            .env("MIGTUNE_NODE_NAME", "node-1")
            .env("MIGTUNE_INTERVAL", "50ms");
        command
    }

    pub fn exporter(&self, flags: &str) -> Server {
        Server::migtune(self.migtune(&format!("exporter {flags}")))
    }
}

/// A page of metrics.
pub struct Scrape(pub String);

impl Scrape {
    /// The values of the series of `name` whose labels contain every one of `parts`.
    pub fn values(&self, name: &str, parts: &[&str]) -> Vec<f64> {
        let named = self.0.lines().filter(|line| {
            line.strip_prefix(name)
                .is_some_and(|rest| rest.starts_with(['{', ' ']))
        });
        named
            .filter(|line| parts.iter().all(|part| line.contains(part)))
            .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
            .collect()
    }

    pub fn has(&self, name: &str, parts: &[&str]) -> bool {
        !self.values(name, parts).is_empty()
    }

    pub fn is_up(&self, source: &str) -> bool {
        self.values("migtune_source_up", &[&format!("\"{source}\"")]) == [1.0]
    }

    pub fn is_down(&self, source: &str) -> bool {
        self.values("migtune_source_up", &[&format!("\"{source}\"")]) == [0.0]
    }
}

impl Server {
    /// What another process writes shows a moment later.
    pub fn wait_for_workloads(&self, count: usize) {
        eventually("the server to see the write", || {
            let listed = self.get("/workloads").1["workloads"].as_array()?.len();
            (listed == count).then_some(())
        });
    }

    #[track_caller]
    pub fn scrape_until(&self, what: &str, ready: impl Fn(&Scrape) -> bool) -> Scrape {
        eventually(what, || {
            let reply = client()
                .get(format!("{}/metrics", self.url))
                .send()
                .unwrap();
            let scrape = Scrape(reply.text().unwrap());
            ready(&scrape).then_some(scrape)
        })
    }

    /// The first scrape after a cycle has ended.
    pub fn scrape(&self) -> Scrape {
        self.scrape_until("a cycle", |scrape| scrape.has("migtune_source_up", &[]))
    }
}
