//! Reaching a MySQL server, with TLS as the `mysql` client would use it.

use std::io::{self, ErrorKind};

use percent_encoding::percent_decode_str;
use sqlx::{
    ConnectOptions as _, MySqlConnection,
    mysql::{MySqlConnectOptions, MySqlSslMode},
};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use url::Url;

use crate::{
    daemon::{
        config::OriginConfig,
        origin::sql::{
            tls::{Mode, Tls, failed_handshake},
            tunnel::{self, Duplex, Relay, Stream, Tunnel},
        },
    },
    model::Secret,
};

/// The capability flag for TLS, which is in the second byte of the flags.
const CLIENT_SSL: u8 = 0x08;
/// A request for TLS is this much of the start of a login packet.
const SSL_REQUEST: usize = 32;

pub struct Dialer {
    options: MySqlConnectOptions,
    tls: Tls,
    password: Secret,
}

impl Dialer {
    pub fn new(config: &OriginConfig, tls: Tls, url: &Url) -> sqlx::Result<Self> {
        let mut options = MySqlConnectOptions::from_url(url)?;
        if let Some(username) = &config.username {
            options = options.username(username);
        }
        if let Some(password) = &config.password {
            options = options.password(password.expose());
        }
        if let Some((cert, key)) = &tls.identity {
            options = options.ssl_client_cert(cert).ssl_client_key(key);
        }
        if let Some(name) = &tls.server_name {
            options = options.tls_sni_servername(name);
        }
        options = options.ssl_mode(match tls.mode {
            _ if !tls.suits_driver() => MySqlSslMode::Disabled,
            Mode::Disable => MySqlSslMode::Disabled,
            Mode::Allow | Mode::Prefer => MySqlSslMode::Preferred,
            Mode::Require => MySqlSslMode::Required,
            Mode::VerifyCa | Mode::VerifyFull => MySqlSslMode::VerifyIdentity,
        });
        // A query must mean what it means to the application, so sqlx may change neither the zone nor the SQL mode.
        options = options.timezone(None).pipes_as_concat(false).no_engine_substitution(false);
        let in_url = || percent_decode_str(url.password().unwrap_or_default()).decode_utf8_lossy().into();
        let password = config.password.clone().unwrap_or_else(in_url);
        Ok(Self { options: options.disable_statement_logging(), tls, password })
    }

    pub async fn connect(&self) -> sqlx::Result<MySqlConnection> {
        let ended = match self.tls.suits_driver() {
            true => self.options.connect().await,
            false => self.through_tunnel().await.map(|(_, driver)| driver),
        };
        ended.map_err(Self::explained)
    }

    /// A connection that has logged in, and is no longer the driver's.
    pub async fn connect_for_replication(&self) -> sqlx::Result<Stream> {
        let (relay, driver) = self.through_tunnel().await.map_err(Self::explained)?;
        Ok(relay.take_over(driver).await?)
    }

    fn explained(error: sqlx::Error) -> sqlx::Error {
        match error {
            sqlx::Error::Io(ref cause) if failed_handshake(&error) => sqlx::Error::Tls(
                format!(
                    "the handshake failed ({cause}). keepwarm needs TLS 1.2 with ECDHE, or 1.3, which stock MySQL 5.7 \
                     lacks; to connect without TLS, add ?ssl-mode=disabled to url"
                )
                .into(),
            ),
            other => other,
        }
    }

    /// The driver logs in as if there were no TLS. It takes each packet's number from the server's last, so only its
    /// first packet needs another.
    async fn through_tunnel(&self) -> sqlx::Result<(Relay, MySqlConnection)> {
        let host = self.options.get_host();
        let mut server = tunnel::dial(self.options.get_socket().cloned(), host, self.options.get_port()).await?;
        let tunnel = Tunnel::listen("mysql")?;
        let log_in = async {
            let mut driver = tunnel.accept().await?;
            let (_, greeting) = receive(&mut server).await?;
            let refused = greeting.first() == Some(&0xff);
            // The flags follow the version, the connection's id, and nine bytes of the challenge.
            let flags = greeting.iter().position(|&byte| byte == 0).and_then(|end| greeting.get(end + 15));
            let has_tls = flags.is_some_and(|flags| flags & CLIENT_SSL != 0);
            if !refused && !has_tls && (self.tls.mode >= Mode::Require || !self.tls.suits_driver()) {
                return Err(sqlx::Error::Tls("server does not support TLS".into()));
            }
            send(&mut driver, 0, &greeting).await?;
            if refused || !has_tls || self.tls.mode == Mode::Disable {
                return Ok(tunnel::relay(driver, server));
            }
            let (_, mut login) = receive(&mut driver).await?;
            if login.len() < SSL_REQUEST {
                return Err(sqlx::Error::Tls(
                    "sha256_password does not work with ca or changes; use caching_sha2_password".into(),
                ));
            }
            login[1] |= CLIENT_SSL;
            send(&mut server, 1, &login[..SSL_REQUEST]).await?;
            let mut server = self.tls.handshake(server, host).await?;
            send(&mut server, 2, &login).await?;
            let password = [self.password.expose().as_bytes(), &[0]].concat();
            loop {
                let (number, packet) = receive(&mut server).await?;
                // Over TLS these want the password itself, where the driver would ask for a key to encrypt it with.
                if packet == [0x01, 0x04] || packet.starts_with(b"\xfesha256_password\0") {
                    send(&mut server, number.wrapping_add(1), &password).await?;
                    continue;
                }
                send(&mut driver, number, &packet).await?;
                match packet.first() {
                    // Another method, which the driver answers.
                    Some(0xfe) => send(&mut server, number.wrapping_add(1), &receive(&mut driver).await?.1).await?,
                    Some(0x01) => {}
                    _ => break,
                }
            }
            Ok(tunnel::relay(driver, server))
        };
        let options = self.options.clone().socket(tunnel.folder.join("mysql")).ssl_mode(MySqlSslMode::Disabled);
        tokio::try_join!(log_in, options.connect())
    }
}

/// The number and the payload of the next packet.
async fn receive(from: &mut impl Duplex) -> io::Result<(u8, Vec<u8>)> {
    let header = from.read_u32_le().await?;
    // No packet of a login is this long, so the other side does not speak MySQL.
    let length = u16::try_from(header & 0xff_ffff).map_err(|_| ErrorKind::InvalidData)?;
    let mut payload = vec![0; length.into()];
    from.read_exact(&mut payload).await?;
    Ok(((header >> 24) as u8, payload))
}

async fn send(to: &mut impl Duplex, number: u8, payload: &[u8]) -> io::Result<()> {
    let header = payload.len() as u32 | u32::from(number) << 24;
    to.write_all(&[&header.to_le_bytes(), payload].concat()).await?;
    to.flush().await
}
