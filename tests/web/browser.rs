//! Headless Chromium, driven through its DevTools pipe.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

use base64::Engine as _;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Service, wait_until};

/// Chromium reads commands on descriptor 3 and answers on 4. Its sandbox cannot start in a container.
const START: &str = r#"
for browser in google-chrome chromium "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
    command -v "$browser" >/dev/null && exec "$browser" --headless --no-sandbox --disable-gpu --hide-scrollbars \
        --disable-dev-shm-usage --disable-background-networking --disable-component-update --no-first-run \
        --no-proxy-server --host-resolver-rules="MAP * ~NOTFOUND, EXCLUDE 127.0.0.1" \
        --remote-debugging-pipe --user-data-dir="$1" 3<&0 4>&1 </dev/null >/dev/null 2>&1
done"#;

pub struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    /// Uncaught exceptions, and what the Content-Security-Policy refused.
    pub complaints: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    pub fn open(service: &Service) -> Self {
        let profile = TempDir::new().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", START, "sh"]).arg(profile.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, replies, session: None, complaints: Vec::new(), _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        browser.look(1040, false);
        browser.call("Page.navigate", json!({"url": format!("http://127.0.0.1:{}/", service.port)}));
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut message = json!({"id": 1, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        let _ = self.process.stdin.as_ref().unwrap().write_all(format!("{message}\0").as_bytes());
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has gone, or is not installed; `make test` installs it");
            let mut reply: Value = serde_json::from_slice(&bytes).unwrap();
            if reply["id"] == 1 {
                return reply["result"].take();
            }
            if reply["method"] == "Runtime.exceptionThrown" || reply["params"]["entry"]["source"] == "security" {
                self.complaints.push(reply);
            }
        }
    }

    pub fn eval(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}))["result"]["value"].take()
    }

    pub fn count(&mut self, selector: &str) -> u64 {
        self.eval(&format!("document.querySelectorAll({selector:?}).length")).as_u64().unwrap_or(0)
    }

    /// Waits until the first element that matches `selector` shows `words`.
    #[track_caller]
    pub fn wait_for(&mut self, selector: &str, words: &str) {
        let script = format!("document.querySelector({selector:?})?.innerText");
        wait_until(&format!("{selector} to show {words}"), || {
            std::thread::sleep(std::time::Duration::from_millis(50));
            self.eval(&script).as_str().is_some_and(|text| text.contains(words))
        });
    }

    pub fn text(&mut self, selector: &str) -> String {
        self.eval(&format!("document.querySelector({selector:?})?.innerText")).as_str().unwrap_or_default().into()
    }

    pub fn filter(&mut self, text: &str) {
        let typing = format!("box.value = {text:?}; box.dispatchEvent(new Event('input'))");
        self.eval(&format!("{{ const box = document.querySelector('#filter'); {typing} }}"));
    }

    /// Follows the first link that matches `selector`.
    pub fn follow(&mut self, selector: &str) {
        self.eval(&format!("document.querySelector({selector:?}).click()"));
    }

    pub fn move_to(&mut self, zone: &str) {
        self.call("Emulation.setTimezoneOverride", json!({"timezoneId": zone}));
    }

    pub fn look(&mut self, width: u32, dark: bool) {
        let screen = json!({"width": width, "height": 400, "deviceScaleFactor": 1.5, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
        let scheme = json!({"name": "prefers-color-scheme", "value": if dark { "dark" } else { "light" }});
        self.call("Emulation.setEmulatedMedia", json!({"features": [scheme]}));
    }

    pub fn photograph(&mut self, path: &Path) {
        let clip = self.eval("({x: 0, y: 0, width: innerWidth, height: document.body.offsetHeight, scale: 1})");
        let picture = self.call("Page.captureScreenshot", json!({"clip": clip, "captureBeyondViewport": true}));
        let bytes = base64::engine::general_purpose::STANDARD.decode(picture["data"].as_str().unwrap());
        std::fs::write(path, bytes.unwrap()).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It ends, with its own children, when its pipe closes; `wait` closes that.
        let _ = self.process.wait();
    }
}
