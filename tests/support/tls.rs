//! A private certificate authority, and a Redis that speaks TLS.

use std::process::Command;

use tempfile::TempDir;

use super::{Redis, free_port};

/// `ca.crt`, and signed by it `server.crt` (for 127.0.0.1) and `client.crt`. Each has a `.key`.
pub struct Certificates {
    dir: TempDir,
}

impl Certificates {
    pub fn issue() -> Self {
        Self::issue_for("IP:127.0.0.1")
    }

    /// For another name, such as `DNS:cache.test`.
    pub fn issue_for(name: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let openssl = |args: String| {
            let output = Command::new("openssl").args(args.split(' ')).current_dir(&dir).output();
            let output = output.expect("cannot start openssl; `make test` installs it");
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        };
        let extensions = "[req]\ndistinguished_name=name\n[name]\n\
                          [ca]\nbasicConstraints=critical,CA:TRUE\nkeyUsage=keyCertSign\n\
                          [leaf]\nbasicConstraints=CA:FALSE\nsubjectAltName=";
        std::fs::write(dir.path().join("ext"), format!("{extensions}{name}\n")).unwrap();
        for name in ["ca", "server", "client"] {
            openssl(format!("ecparam -genkey -name prime256v1 -noout -out {name}.key"));
            openssl(format!("req -new -config ext -subj /CN={name} -key {name}.key -out {name}.csr"));
            let signer = match name {
                "ca" => "-extensions ca -signkey ca.key",
                _ => "-extensions leaf -CA ca.crt -CAkey ca.key -CAcreateserial",
            };
            openssl(format!("x509 -req -sha256 -days 2 -extfile ext {signer} -in {name}.csr -out {name}.crt"));
        }
        Self { dir }
    }

    pub fn path(&self, name: &str) -> String {
        self.dir.path().join(name).display().to_string()
    }

    /// The `tls:` field of a hotkeys.yaml that trusts the authority and presents the client certificate.
    pub fn client_config(&self) -> String {
        let [ca, cert, key] = ["ca.crt", "client.crt", "client.key"].map(|name| self.path(name));
        format!("tls: {{ca: {ca:?}, cert: {cert:?}, key: {key:?}}}")
    }

    /// The options that make Redis speak TLS on `port`.
    pub fn server_options(&self, port: u16, wants_client_certificate: bool) -> Vec<String> {
        let options = [
            ["--tls-port", &port.to_string()],
            ["--tls-cert-file", &self.path("server.crt")],
            ["--tls-key-file", &self.path("server.key")],
            ["--tls-ca-cert-file", &self.path("ca.crt")],
            ["--tls-auth-clients", if wants_client_certificate { "yes" } else { "no" }],
        ];
        options.as_flattened().iter().map(|&word| word.into()).collect()
    }

    /// A Redis and its `rediss://` URL. Its plain port stays open, for the test's own commands.
    pub fn redis(&self, wants_client_certificate: bool) -> (Redis, String) {
        let port = free_port();
        let options = self.server_options(port, wants_client_certificate);
        (
            Redis::start_with(&options.iter().map(String::as_str).collect::<Vec<_>>()),
            format!("rediss://127.0.0.1:{port}"),
        )
    }
}
