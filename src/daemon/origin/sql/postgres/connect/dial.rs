//! Reaching a PostgreSQL server, with TLS as libpq would use it.

use sqlx::{
    ConnectOptions as _, PgConnection,
    postgres::{PgConnectOptions, PgSslMode},
};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use url::Url;

use crate::daemon::origin::sql::{
    tls::{Mode, Tls, failed_handshake},
    tunnel::{self, Relay, Stream, Tunnel},
};

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
/// What sqlx puts in every startup message.
const IN_UTC: &[u8] = b"\0TimeZone\0UTC";
const FOR_REPLICATION: &[u8] = b"\0replication\0database";

/// What a connection asks for as it starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Startup {
    Utc,
    /// The zone that the server gives a client that asks for none.
    DefaultZone,
    Replication,
}

type Connected = (PgConnection, Option<Relay>);

pub struct Dialer {
    tls: Tls,
    /// `hostaddr`: where to connect, when the host only names the certificate.
    address: Option<String>,
}

impl Dialer {
    pub fn new(tls: Tls, url: &Url) -> Self {
        let given = url.query_pairs().filter(|(name, _)| name == "hostaddr").last();
        Self { tls, address: given.map(|(_, address)| address.into()).or_else(|| std::env::var("PGHOSTADDR").ok()) }
    }

    pub async fn connect(&self, options: &PgConnectOptions, asks: Startup) -> sqlx::Result<PgConnection> {
        Ok(self.negotiate(options, asks).await?.0)
    }

    pub async fn connect_for_replication(&self, options: &PgConnectOptions) -> sqlx::Result<Stream> {
        let (driver, relay) = self.negotiate(options, Startup::Replication).await?;
        Ok(relay.ok_or(sqlx::Error::WorkerCrashed)?.take_over(driver).await?)
    }

    async fn negotiate(&self, options: &PgConnectOptions, asks: Startup) -> sqlx::Result<Connected> {
        let (first, second) = match self.tls.mode {
            Mode::Allow => (Mode::Disable, Some(Mode::Require)),
            Mode::Prefer => (Mode::Prefer, Some(Mode::Disable)),
            mode => (mode, None),
        };
        // pg_hba.conf may admit a user only with TLS, or only without.
        let may_differ = |error: &sqlx::Error| {
            failed_handshake(error) || error.as_database_error().and_then(|e| e.code()).as_deref() == Some("28000")
        };
        match (self.attempt(options, first, asks).await, second) {
            (Err(error), Some(mode)) if may_differ(&error) => self.attempt(options, mode, asks).await.or(Err(error)),
            (ended, _) => ended,
        }
    }

    async fn attempt(&self, options: &PgConnectOptions, mode: Mode, asks: Startup) -> sqlx::Result<Connected> {
        let tls = Tls { mode, ..self.tls.clone() };
        if asks != Startup::Utc || !tls.suits_driver() {
            return self.through_tunnel(options, &tls, asks).await;
        }
        // The empty authority replaces the one that sqlx took from the environment.
        let mut options = options.clone().ssl_root_cert_from_pem(Vec::new()).ssl_mode(match mode {
            Mode::Disable | Mode::Allow => PgSslMode::Disable,
            Mode::Prefer => PgSslMode::Prefer,
            Mode::Require => PgSslMode::Require,
            Mode::VerifyCa | Mode::VerifyFull => PgSslMode::VerifyFull,
        });
        if let Some((cert, key)) = &tls.identity {
            options = options.ssl_client_cert(cert).ssl_client_key(key);
        }
        Ok((options.connect().await?, None))
    }

    async fn through_tunnel(&self, options: &PgConnectOptions, tls: &Tls, asks: Startup) -> sqlx::Result<Connected> {
        let (host, port) = (options.get_host(), options.get_port());
        let name = format!(".s.PGSQL.{port}");
        let folder = options.get_socket().cloned().or_else(|| host.starts_with('/').then(|| host.into()));
        let address = self.address.as_deref().unwrap_or(host);
        let mut server = tunnel::dial(folder.map(|folder| folder.join(&name)), address, port).await?;
        if tls.mode != Mode::Disable {
            server.write_all(&SSL_REQUEST).await?;
            match server.read_u8().await? {
                b'S' => server = tls.handshake(server, host).await?,
                b'N' if tls.mode == Mode::Prefer => {}
                _ => return Err(sqlx::Error::Tls("server does not support TLS".into())),
            }
        }
        let tunnel = Tunnel::listen(&name)?;
        let start = async {
            let mut driver = tunnel.accept().await?;
            let mut startup = vec![0; (driver.read_u32().await? as usize).saturating_sub(4)];
            driver.read_exact(&mut startup).await?;
            let found = startup.windows(IN_UTC.len()).rposition(|bytes| bytes == IN_UTC);
            match (asks, found) {
                (Startup::DefaultZone, Some(at)) => drop(startup.drain(at..at + IN_UTC.len())),
                (Startup::Replication, Some(at)) => drop(startup.splice(at..at, FOR_REPLICATION.iter().copied())),
                _ => {}
            }
            server.write_all(&[&(startup.len() as u32 + 4).to_be_bytes(), &startup[..]].concat()).await?;
            server.flush().await?;
            Ok(Some(tunnel::relay(driver, server)))
        };
        let options = options.clone().socket(&tunnel.folder).ssl_mode(PgSslMode::Disable);
        tokio::try_join!(biased; start, options.connect()).map(|(relay, driver)| (driver, relay))
    }
}
