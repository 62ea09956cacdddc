//! Real Prometheus and VictoriaMetrics servers, from Debian's packages.

use super::{Desk, Server, client, eventually, free_port};

/// Starts a server whose command has `{}` for its address, and waits until `ready` answers.
pub fn start(desk: &Desk, command: &str, port: u16, ready: &str) -> Server {
    let address = format!("127.0.0.1:{port}");
    let server = Server::spawn(
        desk.program(&command.replace("{}", &address)),
        format!("http://{address}"),
    );
    eventually(command, || {
        client()
            .get(format!("{}{ready}", server.url))
            .send()
            .ok()?
            .error_for_status()
            .ok()
    });
    server
}

/// On the configuration in p.yml and the blocks in data/.
pub fn prometheus(desk: &Desk, port: u16, flags: &str) -> Server {
    let command = "prometheus --config.file=p.yml --storage.tsdb.path=data --storage.tsdb.retention.time=100y --web.listen-address={}";
    start(desk, &format!("{command} {flags}"), port, "/-/ready")
}

pub fn scrape_config(target: &Server) -> String {
    let target = target.url.trim_start_matches("http://");
    format!(
        "global: {{scrape_interval: 500ms, evaluation_interval: 500ms}}\nscrape_configs: [{{job_name: migtune, static_configs: [{{targets: ['{target}']}}]}}]\n"
    )
}

/// A Prometheus that holds these OpenMetrics texts.
pub fn backfilled(desk: &Desk, texts: &[String], flags: &str) -> Server {
    for text in texts {
        desk.write("block.om", text)
            .run("promtool tsdb create-blocks-from openmetrics -q block.om data");
    }
    prometheus(desk.write("p.yml", "{}"), free_port(), flags)
}

pub fn victoria_metrics(desk: &Desk, texts: &[String]) -> Server {
    let server = start(
        desk,
        "victoria-metrics -httpListenAddr={} -storageDataPath=vm -retentionPeriod=100y",
        free_port(),
        "/health",
    );
    for text in texts {
        client()
            .post(format!("{}/api/v1/import/prometheus", server.url))
            .body(text.clone())
            .send()
            .unwrap()
            .error_for_status()
            .unwrap();
    }
    server
}
