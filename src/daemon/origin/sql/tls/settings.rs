//! What `ca` and the parameters of a database's URL ask of TLS. They mean what they do to libpq and to `mysql`.

use std::path::PathBuf;

use url::Url;

use crate::daemon::config::{Backend, OriginConfig};

/// From the weakest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Disable,
    /// TLS only if the server refuses a connection without it.
    Allow,
    /// TLS if the server has it.
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Authority {
    System,
    Pem(Vec<u8>),
    /// Read for each connection, as the client certificate is.
    File(PathBuf),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tls {
    pub mode: Mode,
    /// Who must have signed the server's certificate. `None` takes any certificate.
    pub authority: Option<Authority>,
    /// The files of a client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The name in the certificate, if it is not the host's.
    pub server_name: Option<String>,
}

const POSTGRES_MODES: &[(&str, Mode)] = &[
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];
const MYSQL_MODES: &[(&str, Mode)] = &[
    ("disabled", Mode::Disable),
    ("preferred", Mode::Prefer),
    ("required", Mode::Require),
    ("verify_ca", Mode::VerifyCa),
    ("verify_identity", Mode::VerifyFull),
];

/// The parameters as they are written.
#[derive(Default)]
struct Given {
    mode: Option<String>,
    root: Option<String>,
    cert: Option<String>,
    key: Option<String>,
    server_name: Option<String>,
}

impl Given {
    fn read(url: &Url, postgres: bool) -> Result<Self, String> {
        let variable = |name| std::env::var(name).ok().filter(|value| postgres && !value.is_empty());
        let mut given = Self {
            mode: variable("PGSSLMODE"),
            root: variable("PGSSLROOTCERT"),
            cert: variable("PGSSLCERT"),
            key: variable("PGSSLKEY"),
            server_name: None,
        };
        for (name, value) in url.query_pairs() {
            let text = Some(value.to_string());
            match (&*name, &*value, postgres) {
                ("sslmode" | "ssl-mode", ..) => given.mode = text,
                ("sslrootcert" | "ssl-root-cert", _, true) | ("sslca", _, false) | ("ssl-ca", ..) => given.root = text,
                ("sslcert" | "ssl-cert", ..) => given.cert = text,
                ("sslkey" | "ssl-key", ..) => given.key = text,
                ("tls-sni-servername", _, false) => given.server_name = text,
                ("ssl", "true", true) | ("requiressl", "1", true) => given.mode = Some("require".into()),
                // These ask for nothing more than is done anyway.
                ("requiressl" | "sslcompression", "0", true)
                | ("sslsni", "1", true)
                | ("sslnegotiation", "postgres", true)
                | ("sslcertmode", "allow", true)
                | ("channel_binding" | "gssencmode", "disable" | "prefer", true)
                | ("ssl_min_protocol_version", "TLSv1" | "TLSv1.1" | "TLSv1.2", true) => {}
                _ if is_about_security(&name) => {
                    let known = match postgres {
                        true => "sslmode (such as verify-full, or disable), sslrootcert, sslcert and sslkey",
                        false => "ssl-mode (such as verify_identity, or disabled), ssl-ca, ssl-cert and ssl-key",
                    };
                    // With a mistyped `=`, the name runs on into the value.
                    let name = name.split(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c)).next();
                    let name = name.unwrap_or_default();
                    return Err(format!("url has {name}, which keepwarm cannot follow; remove it, and use {known}"));
                }
                _ => {}
            }
        }
        Ok(given)
    }
}

fn is_about_security(parameter: &str) -> bool {
    let words =
        ["ssl", "tls", "cert", "crypt", "trust", "secure", "keystore", "gssenc", "binding", "require", "verify"];
    let parameter = parameter.to_ascii_lowercase();
    !parameter.starts_with("options[") && (parameter == "ca" || words.iter().any(|word| parameter.contains(word)))
}

impl Tls {
    /// The settings, and the origin's URL without them.
    pub fn split(config: &OriginConfig) -> Result<(Self, Url), String> {
        let mut url = Url::parse(config.url.expose()).map_err(|error| format!("url is not valid: {error}"))?;
        let postgres = config.backend == Backend::Postgres;
        let given = Given::read(&url, postgres)?;
        let rest: Vec<_> = url.query_pairs().into_owned().filter(|(name, _)| !is_about_security(name)).collect();
        url.query_pairs_mut().clear().extend_pairs(rest);

        let (setting, modes) = if postgres { ("sslmode", POSTGRES_MODES) } else { ("ssl-mode", MYSQL_MODES) };
        let spelled = |mode| modes.iter().find(|known| known.1 == mode).map_or("", |known| known.0);
        let asked = given.mode.map(|word| {
            modes.iter().find(|known| known.0.eq_ignore_ascii_case(&word)).map(|known| known.1).ok_or_else(|| {
                format!("{setting} must be one of {}", modes.iter().map(|known| known.0).collect::<Vec<_>>().join(", "))
            })
        });
        let in_home = |name| {
            let file = std::env::home_dir().filter(|_| postgres)?.join(".postgresql").join(name);
            file.exists().then_some(file)
        };
        let file = |path: &str| Some(Authority::File(path.into()));
        let (mode, authority) = match (&config.ca, given.root.as_deref(), asked.transpose()?) {
            (Some(_), _, Some(Mode::Disable)) => {
                return Err(format!("ca needs TLS, which {setting} turns off; remove one of them"));
            }
            (Some(ca), _, Some(Mode::VerifyCa)) => (Mode::VerifyCa, Some(Authority::Pem(ca.clone()))),
            (Some(ca), ..) => (Mode::VerifyFull, Some(Authority::Pem(ca.clone()))),
            (None, Some("system"), None | Some(Mode::VerifyFull)) => (Mode::VerifyFull, Some(Authority::System)),
            (None, Some("system"), _) => {
                return Err(format!("the system's authorities need {setting}={}", spelled(Mode::VerifyFull)));
            }
            (None, _, Some(Mode::Disable)) => (Mode::Disable, None),
            (None, Some(path), None) if !postgres => (Mode::VerifyCa, file(path)),
            (None, Some(path), mode) => (mode.unwrap_or(Mode::Prefer), file(path)),
            (None, None, mode) => match (mode.unwrap_or(Mode::Prefer), in_home("root.crt")) {
                (mode, Some(path)) if mode >= Mode::Require => (mode, Some(Authority::File(path))),
                (Mode::VerifyCa, _) => {
                    return Err(format!(
                        "{setting}={} needs the authority to trust; set ca, or use {} for a public certificate",
                        spelled(Mode::VerifyCa),
                        spelled(Mode::VerifyFull)
                    ));
                }
                (mode, _) => (mode, (mode == Mode::VerifyFull).then_some(Authority::System)),
            },
        };
        let cert = given.cert.map(PathBuf::from).or_else(|| in_home("postgresql.crt"));
        let identity = match (cert, given.key.map(PathBuf::from).or_else(|| in_home("postgresql.key"))) {
            (Some(cert), Some(key)) => Some((cert, key)),
            (None, None) => None,
            _ => return Err("a client certificate needs both sslcert and sslkey".into()),
        };
        Ok((Self { mode, authority, identity, server_name: given.server_name }, url))
    }

    /// Whether the driver can make this connection. It adds any authority to the system's, so it cannot trust one alone.
    pub fn suits_driver(&self) -> bool {
        self.mode == Mode::Disable || matches!(self.authority, None | Some(Authority::System))
    }
}
