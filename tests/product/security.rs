//! Tokens, browsers, TLS and limits.

use std::{
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
};

use crate::support::{Desk, Server, TOKEN, client};

const RUN: &str = "workload,gpu,profile\nw,A30,full";

fn status(request: reqwest::blocking::RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

#[test]
fn a_token_guards_writes_and_with_private_reads_too() {
    let desk = Desk::new();
    assert!(
        desk.write("token", "short")
            .fails(1, "serve --token-file token")
            .contains("at least 16")
    );
    desk.write("token", format!("{TOKEN}\n"));
    for (flags, read) in [("", 200), ("--private", 401)] {
        let server = desk.serve(&format!("serve --no-sampling --token-file token {flags}"));
        let post = || client().post(format!("{}/runs", server.url)).body(RUN);
        let get = |path| client().get(format!("{}{path}", server.url));
        assert_eq!(
            [
                status(post()),
                status(post().bearer_auth("a-token-for-this-tesT")),
                status(post().bearer_auth(TOKEN))
            ],
            [401, 401, 200]
        );
        assert_eq!(
            ["/recommend", "/", "/metrics", "/readyz"].map(|path| status(get(path))),
            [read, read, read, 200]
        );
        assert_eq!(status(get("/recommend").bearer_auth(TOKEN)), 200);
        let as_a_browser = |password| status(get("/").basic_auth("anyone", Some(password)));
        assert_eq!([TOKEN, "a-guess"].map(as_a_browser), [200, read]);
        assert!(!server.log().contains(TOKEN));
    }
}

#[test]
fn a_web_page_cannot_write() {
    let desk = Desk::new();
    let server = desk.serve("serve --no-sampling");
    for origin in ["https://example.com", "null", &server.url] {
        assert_eq!(
            status(
                client()
                    .post(format!("{}/runs", server.url))
                    .bearer_auth(TOKEN)
                    .header("origin", origin)
                    .header("content-type", "text/plain")
                    .body(RUN)
            ),
            403
        );
    }
    assert!(desk.runs("migtune.db").is_empty());
}

#[test]
fn without_a_token_nothing_is_written_even_on_loopback() {
    let desk = Desk::new();
    let server = Server::migtune(desk.program("migtune serve --no-sampling"));
    let url = |path: &str| format!("{}{path}", server.url);
    for write in [
        client().post(url("/runs")).body(RUN),
        client().post(url("/runs")).bearer_auth("").body(RUN),
        client().put(url("/site")).body("nodes: []"),
        client().delete(url("/site")),
        client().post(url("/clear-failures?workload=w")),
    ] {
        assert_eq!(status(write), 403);
    }
    assert_eq!(
        server
            .post("/plan", r#"{"gpu": "A30", "demand": {"1g.6gb": 1}}"#)
            .0,
        200
    );
    assert!(desk.runs("migtune.db").is_empty());
}

#[test]
fn on_loopback_only_its_own_names_are_answered_but_for_probes() {
    let desk = Desk::new();
    for command in ["serve --no-sampling", "exporter"] {
        for (flags, of_listed_name) in [("", 403), ("--allowed-host a.example", 200)] {
            let server = desk.serve(&format!("{command} {flags}"));
            let ask = |path: &str, host: &str| {
                status(
                    client()
                        .get(format!("{}{path}", server.url))
                        .header("host", host),
                )
            };
            assert_eq!(
                [ask("/", "localhost:9480"), ask("/", "A.example:9480")],
                [200, of_listed_name],
                "{command}"
            );
            assert_eq!(
                [ask("/metrics", "b.example"), ask("/healthz", "b.example")],
                [403, 200],
                "{command}"
            );
        }
    }
}

#[test]
fn a_new_history_and_its_journal_are_their_owners_alone() {
    let desk = Desk::new();
    let server = desk.serve("serve --no-sampling");
    assert_eq!(server.post("/runs", RUN).0, 200);
    for file in ["migtune.db", "migtune.db-wal", "migtune.db-shm"] {
        assert_eq!(
            desk.path(file).metadata().unwrap().permissions().mode() & 0o777,
            0o600,
            "{file}"
        );
    }
}

fn raw(server: &Server, request: &str) -> String {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream
        .set_read_timeout(Some(std::time::Duration::from_secs(90)))
        .unwrap();
    let request = request.replacen("\r\n", &format!("\r\nauthorization: Bearer {TOKEN}\r\n"), 1);
    stream.write_all(request.as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn input_past_a_limit_is_refused_with_the_limit() {
    let desk = Desk::new();
    let server = desk.serve("serve --no-sampling");
    let unsent = raw(
        &server,
        "POST /runs HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: 9999999999\r\n\r\n",
    );
    assert!(unsent.starts_with("HTTP/1.1 413"), "{unsent}");
    assert!(unsent.contains("32 MiB"), "{unsent}");
    let unsent = raw(
        &server,
        "POST /plan HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: 5000000\r\n\r\n",
    );
    assert!(unsent.starts_with("HTTP/1.1 413"), "{unsent}");
    assert!(unsent.contains("4 MiB"), "{unsent}");
    for ((status, body), expected, limit) in [
        (
            server.post("/runs", format!("{RUN}{}", "\nw,A30,full".repeat(200_000))),
            413,
            "200000 runs",
        ),
        (
            server.post("/runs", RUN.replace("w,", &format!("{},", "w".repeat(513)))),
            400,
            "512 bytes",
        ),
        (
            server.post(
                "/plan",
                r#"{"gpu": "A30", "demand": {"1g.6gb": 4000000000}}"#,
            ),
            400,
            "limit is 200000",
        ),
        (server.get("/plan?time_limit=1h"), 400, "at most 30s"),
    ] {
        assert_eq!(status, expected, "{status} {body}");
        assert!(
            body["error"].as_str().unwrap().contains(limit),
            "{status} {body}"
        );
    }
}

#[test]
#[ignore = "waits out the server's timeouts"]
fn slow_clients_are_cut_off_and_cannot_fill_memory() {
    let desk = Desk::new();
    let server = desk.serve("serve --no-sampling");
    let stalled = "POST /runs HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: 33554432\r\n\r\nw";
    let replies = std::thread::scope(|scope| {
        let clients: Vec<_> = [stalled; 9]
            .into_iter()
            .chain(["GET / HT"])
            .map(|request| scope.spawn(|| raw(&server, request)))
            .collect();
        assert_eq!(server.get("/recommend").0, 200);
        clients
            .into_iter()
            .map(|client| client.join().unwrap())
            .collect::<Vec<_>>()
    });
    let count = |status: &str| {
        replies[..9]
            .iter()
            .filter(|reply| reply.starts_with(&format!("HTTP/1.1 {status}")))
            .count()
    };
    assert_eq!(count("408"), 8);
    assert_eq!(count("429"), 1);
}

#[test]
#[ignore = "needs openssl"]
fn tls_works_as_a_server_and_with_a_ca_file_as_a_client() {
    let desk = Desk::new();
    desk.run("openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false");
    let server = desk.serve("serve --no-sampling --tls-cert cert.pem --tls-key key.pem");
    let ask = format!("recommend --prometheus {} --since 1m", server.url);
    assert!(
        desk.fails(1, &format!("{ask} --prometheus-ca-file cert.pem"))
            .contains("401 Unauthorized")
    );
    assert!(desk.fails(1, &ask).contains("certificate"));
}
