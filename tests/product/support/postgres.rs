//! A real PostgreSQL in a scratch folder. `initdb`, `postgres` and `psql` must be on PATH.

use rustix::process::Signal;

use super::{Desk, Server, eventually, free_port};

pub struct Postgres {
    server: Option<Server>,
    desk: Desk,
    port: u16,
    pub url: String,
}

/// PostgreSQL refuses to run as root.
fn as_owner() -> &'static str {
    if rustix::process::geteuid().is_root() {
        "setpriv --reuid postgres --regid postgres --init-groups"
    } else {
        ""
    }
}

impl Postgres {
    pub fn new() -> Self {
        let desk = Desk::new();
        let port = free_port();
        desk.run("chmod 777 .");
        desk.run(&format!(
            "{} initdb --no-sync -U postgres -A trust -E UTF8 -D data",
            as_owner()
        ));
        let mut postgres = Self {
            server: None,
            desk,
            port,
            url: format!("postgres://postgres@127.0.0.1:{port}/postgres"),
        };
        postgres.start();
        postgres
    }

    pub fn start(&mut self) {
        let command = self.desk.program(&format!(
            "{} postgres -D data -h 127.0.0.1 -p {} -k ''",
            as_owner(),
            self.port
        ));
        self.server = Some(Server::spawn(command, self.url.clone()));
        let mut ask = self
            .desk
            .program(&format!("psql {} -c 'select 1'", self.url));
        eventually("PostgreSQL", || {
            ask.output().unwrap().status.success().then_some(())
        });
    }

    /// Stops the server as a crash would, without a checkpoint.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.stop(Signal::QUIT);
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
