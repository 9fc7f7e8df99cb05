//! Headless Chromium, driven through its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::json;

use super::{Json, Sandbox, needs};

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Browser {
    process: Child,
    messages: Receiver<Json>,
    calls: u64,
    session: Option<Json>,
    /// Since the page was opened.
    events: Vec<Json>,
    _profile: tempfile::TempDir,
}

impl Browser {
    /// None on a machine without Chromium.
    pub fn start() -> Option<Browser> {
        let names = ["chromium", "chromium-browser", "google-chrome"];
        let program = needs::required(
            "Chromium",
            names.into_iter().find_map(|name| which::which(name).ok()),
        )?;
        let profile = tempfile::tempdir().unwrap();
        needs::namespaces("-r -n")?;
        // Chromium reads commands from descriptor 3, and answers on 4. It gets no network.
        let mut process = Command::new("sh")
            .args([
                "-c",
                r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#,
                "sh",
            ])
            .args(["unshare", "-r", "-n"])
            .arg(program)
            .args([
                "--headless",
                "--remote-debugging-pipe",
                "--disable-gpu",
                "--disable-quic",
                "--no-first-run",
            ])
            .args([
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
            ])
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .arg("--no-sandbox")
            .arg("about:blank")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, messages) = channel();
        let answers = BufReader::new(process.stdout.take().unwrap())
            .split(0)
            .map_while(Result::ok);
        std::thread::spawn(move || {
            answers
                .map_while(|bytes| serde_json::from_slice(&bytes).ok())
                .try_for_each(|message| sender.send(message))
        });

        let mut browser = Browser {
            process,
            messages,
            calls: 0,
            session: None,
            events: Vec::new(),
            _profile: profile,
        };
        let target =
            browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.session = Some(
            browser.call(
                "Target.attachToTarget",
                json!({"targetId": target, "flatten": true}),
            )["sessionId"]
                .take(),
        );
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call(
            "Emulation.setFocusEmulationEnabled",
            json!({"enabled": true}),
        );
        browser.set_width(1280);
        Some(browser)
    }

    pub fn call(&mut self, method: &str, params: Json) -> Json {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        self.process
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{call}\0").as_bytes())
            .unwrap();
        loop {
            let mut message = self.receive();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    fn receive(&self) -> Json {
        self.messages
            .recv_timeout(PATIENCE)
            .expect("Chromium answers")
    }

    pub fn set_width(&mut self, width: u32) {
        self.call(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false}),
        );
    }

    pub fn open(&mut self, file: &Path) {
        self.events.clear();
        let loader = self.call(
            "Page.navigate",
            json!({"url": format!("file://{}", file.display())}),
        )["loaderId"]
            .take();
        let is_ours = |event: &Json| {
            event["method"] == "Page.frameNavigated"
                && event["params"]["frame"]["loaderId"] == loader
        };
        while !self
            .events
            .iter()
            .skip_while(|event| !is_ours(event))
            .any(|event| event["method"] == "Page.loadEventFired")
        {
            self.events.push(self.receive());
        }
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn eval(&mut self, expression: &str) -> Json {
        let mut answer = self.call(
            "Runtime.evaluate",
            json!({"expression": expression, "returnByValue": true, "awaitPromise": true}),
        );
        assert!(
            answer["exceptionDetails"].is_null(),
            "{expression}: {answer}"
        );
        answer["result"]["value"].take()
    }

    /// Waits until the page has been laid out and drawn again.
    pub fn settle(&mut self) {
        self.eval("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))");
    }

    /// Gives an element the focus, which it must take, and presses a key.
    #[track_caller]
    pub fn press(&mut self, selector: &str, key: &str) {
        let focus = format!(
            "(it => (it.focus(), it == document.activeElement))(document.querySelector({}))",
            json!(selector)
        );
        assert_eq!(self.eval(&focus), true, "{selector}");
        self.settle();
        let (code, text) = match key {
            "Enter" => (13, "\r"),
            " " => (32, " "),
            "ArrowLeft" => (37, ""),
            "ArrowRight" => (39, ""),
            _ => panic!("no code is known for {key}"),
        };
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code}),
            );
        }
        self.settle();
    }

    /// Presses a button, and returns the name and the content of the file that it saves.
    pub fn download(&mut self, button: &str, sandbox: &Sandbox) -> (String, Vec<u8>) {
        let folder = sandbox.path("downloads");
        self.call(
            "Browser.setDownloadBehavior",
            json!({"behavior": "allow", "downloadPath": folder, "eventsEnabled": true}),
        );
        self.events.retain(|event| {
            !event["method"]
                .as_str()
                .unwrap_or_default()
                .contains(".download")
        });
        self.press(button, "Enter");
        while !self
            .events
            .iter()
            .any(|event| event["params"]["state"] == "completed")
        {
            self.events.push(self.receive());
        }
        let name = self
            .events
            .iter()
            .find_map(|event| event["params"]["suggestedFilename"].as_str())
            .unwrap();
        (name.to_owned(), std::fs::read(folder.join(name)).unwrap())
    }

    /// Moves the mouse to a place in an element, given in fractions of its box, and returns the tip that shows.
    pub fn hover(&mut self, selector: &str, (right, down): (f64, f64)) -> String {
        let element = format!("document.querySelector({})", json!(selector));
        self.eval(&format!("{element}.scrollIntoView({{block: 'center'}})"));
        self.settle();
        let place = self.eval(&format!(
            "(box => [box.x + box.width * {right}, box.y + box.height * {down}])({element}.getBoundingClientRect())"
        ));
        self.call(
            "Input.dispatchMouseEvent",
            json!({"type": "mouseMoved", "x": place[0], "y": place[1]}),
        );
        self.settle();
        self.eval("document.querySelector('.tip:not([hidden])')?.textContent ?? ''")
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Console messages, exceptions, dialogs, and requests for anything but the page itself.
    pub fn complaints(&mut self) -> Vec<Json> {
        // Whatever the page has said arrives before this answer does.
        self.eval("0");
        let is_complaint = |event: &&Json| match event["method"].as_str().unwrap_or_default() {
            "Network.requestWillBeSent" => {
                let url = event["params"]["request"]["url"].as_str().unwrap();
                event["params"]["type"] != "Document" && !url.starts_with("data:")
            }
            "Runtime.consoleAPICalled"
            | "Runtime.exceptionThrown"
            | "Log.entryAdded"
            | "Page.javascriptDialogOpening" => true,
            _ => false,
        };
        self.events.iter().filter(is_complaint).cloned().collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium ends, with its children, when its pipe closes.
        drop(self.process.stdin.take());
        while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
