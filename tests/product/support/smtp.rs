//! A mail server on loopback that keeps what it is sent.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

/// One message, with its body decoded.
#[derive(Debug, Clone, Default)]
pub struct Mail {
    pub to: Vec<String>,
    pub text: String,
}

pub struct MailServer {
    pub address: String,
    inbox: Arc<Mutex<Vec<Mail>>>,
}

/// Undoes as much of quoted-printable as ASCII text needs.
fn decoded(text: &str) -> String {
    text.replace("=\n", "").replace("=3D", "=")
}

fn converse(stream: &TcpStream, inbox: &Mutex<Vec<Mail>>) {
    let reply = |line: &str| drop((&*stream).write_all(format!("{line}\r\n").as_bytes()));
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    let mut mail = Mail::default();
    reply("220 ready");
    while let Some(line) = lines.next() {
        if let Some(address) = line.strip_prefix("RCPT TO:") {
            mail.to.push(address.trim_matches(['<', '>']).into());
        } else if line == "DATA" {
            reply("354 go on");
            let body: Vec<_> = lines.by_ref().take_while(|line| line != ".").collect();
            mail.text = decoded(&body.join("\n"));
            inbox.lock().unwrap().push(std::mem::take(&mut mail));
        } else if line == "QUIT" {
            return reply("221 bye");
        }
        reply("250 ok");
    }
}

impl MailServer {
    pub fn start() -> Self {
        const MOST_CONNECTIONS: usize = 200;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let inbox = Arc::<Mutex<Vec<Mail>>>::default();
        let filled = inbox.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().take(MOST_CONNECTIONS).flatten() {
                converse(&stream, &filled);
            }
        });
        Self { address, inbox }
    }

    pub fn mails(&self) -> Vec<Mail> {
        self.inbox.lock().unwrap().clone()
    }
}
