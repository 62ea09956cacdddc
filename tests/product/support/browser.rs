//! Chromium, driven through WebDriver. Its screen is a small phone's unless a test asks for another width.

use serde_json::{Value, json};

use super::{Desk, Server, client, eventually, free_port, prometheus::start};

pub const ENTER: &str = "\u{e007}";

/// A WebDriver session.
pub struct Browser {
    url: String,
    _driver: Server,
}

impl Browser {
    pub fn new(desk: &Desk) -> Self {
        Self::of_width(desk, 390)
    }

    pub fn of_width(desk: &Desk, width: u32) -> Self {
        let port = free_port();
        let driver = start(
            desk,
            &format!("chromedriver --port={port}"),
            port,
            "/status",
        );
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
        let mut flags: Vec<_> = flags.split(' ').collect();
        if rustix::process::geteuid().is_root() {
            flags.push("--no-sandbox");
        }
        let options = json!({"args": flags, "mobileEmulation": {"deviceMetrics": {"width": width, "height": 667}}});
        let mut browser = Self {
            url: format!("{}/session", driver.url),
            _driver: driver,
        };
        let session = browser.send(
            "",
            json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": options}}}),
        );
        browser.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    fn send(&self, path: &str, body: Value) -> Value {
        client()
            .post(format!("{}{path}", self.url))
            .json(&body)
            .send()
            .unwrap()
            .json::<Value>()
            .unwrap()["value"]
            .take()
    }

    pub fn script(&self, expression: &str) -> Value {
        self.send(
            "/execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    pub fn open(&self, server: &Server, path: &str) {
        self.send("/url", json!({"url": format!("{}{path}", server.url)}));
        self.reads_well(path);
    }

    /// Asserts that the page fits the screen, shows no backtick, and breaks no number across lines.
    pub fn reads_well(&self, what: &str) {
        let check = json!({"script": include_str!("page_faults.js"), "args": []});
        assert_eq!(self.send("/execute/sync", check), json!([]), "{what}");
    }

    /// Sets the size of text, as a reader does in the browser's settings.
    pub fn set_text_size(&self, percent: u32) {
        self.script(&format!(
            "document.documentElement.style.fontSize = '{percent}%'"
        ));
    }

    /// The text of every element that matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!(
            "[...document.querySelectorAll({})].map(e => e.textContent)",
            json!(selector)
        );
        serde_json::from_value(self.script(&all)).unwrap()
    }

    /// The text of the first command, or other text to copy, that has `part`.
    pub fn command_with(&self, part: &str) -> String {
        let all = self.texts("pre");
        let found = all.iter().find(|text| text.contains(part));
        found.unwrap_or_else(|| panic!("{part} in {all:?}")).clone()
    }

    /// Follows the first link that has this text, and waits for what it leads to.
    pub fn follow(&self, text: &str) {
        let link = format!(
            "[...document.links].find(a => a.textContent.includes({}))",
            json!(text)
        );
        let address = self.script(&format!("{link}.href"));
        assert!(
            address.is_string(),
            "no link has {text}: {}",
            self.text("main")
        );
        self.send("/url", json!({"url": address}));
        self.reads_well(text);
    }

    /// What the page's first download holds.
    pub fn download(&self) -> String {
        let address = self.script("document.querySelector('a[download]').href");
        let address = address.as_str().unwrap();
        if address.starts_with("data:") {
            let text = self.script(&format!(
                "decodeURIComponent({}.replace(/^.*?,/, ''))",
                json!(address)
            ));
            return text.as_str().unwrap().into();
        }
        client().get(address).send().unwrap().text().unwrap()
    }

    /// Waits until the first element that matches has the text, and begins on the screen with room for a line of it.
    pub fn has_in_view(&self, selector: &str, text: &str) {
        self.shows(selector, text);
        let top = format!(
            "document.querySelector({}).getBoundingClientRect().top",
            json!(selector)
        );
        eventually(&format!("{selector} to be in view"), || {
            (self.script(&format!("{top} >= 0 && {top} + 24 <= innerHeight")) == true).then_some(())
        });
    }

    pub fn text(&self, selector: &str) -> String {
        self.script(&format!(
            "document.querySelector({}).textContent",
            json!(selector)
        ))
        .as_str()
        .unwrap()
        .into()
    }

    pub fn press(&self, selector: &str, keys: &str) {
        let found = self.send(
            "/element",
            json!({"using": "css selector", "value": selector}),
        );
        let id = found
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap()
            .as_str()
            .unwrap();
        assert_eq!(
            self.send(&format!("/element/{id}/value"), json!({"text": keys})),
            Value::Null,
            "{selector}"
        );
    }

    /// Waits until the first element that matches has the text.
    pub fn shows(&self, selector: &str, text: &str) {
        let read = format!("document.querySelector({})?.textContent", json!(selector));
        eventually(&format!("{text} in {selector}"), || {
            let shown = self.script(&read);
            shown.as_str()?.contains(text).then_some(())
        });
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(client().delete(&self.url).send());
    }
}
