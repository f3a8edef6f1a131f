//! A connection whose start keepwarm makes itself, for what sqlx has no option for: trusting one authority alone,
//! and leaving a PostgreSQL session in the server's zone.
//!
//! The driver connects to a Unix socket that serves only this process, and its bytes are passed on to the server.

use std::{io, path::PathBuf};

use tokio::{
    io::{AsyncRead, AsyncWrite, BufReader, copy_buf, split},
    net::{TcpStream, UnixListener, UnixStream},
    task::JoinHandle,
};

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub type Stream = Box<dyn Duplex>;

/// Connects to the server: by `socket` if there is one.
pub async fn dial(socket: Option<PathBuf>, host: &str, port: u16) -> io::Result<Stream> {
    if let Some(path) = socket {
        return Ok(Box::new(UnixStream::connect(path).await?));
    }
    let stream = TcpStream::connect((host.trim_matches(['[', ']']), port)).await?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

/// The socket that the driver is to connect to.
pub struct Tunnel {
    pub folder: PathBuf,
    listener: UnixListener,
    _on_disk: Option<tempfile::TempDir>,
}

impl Tunnel {
    /// Listens at `name` in a folder of its own. On Linux the address is abstract, so no disk need be writable.
    pub fn listen(name: &str) -> io::Result<Self> {
        let on_disk = if cfg!(target_os = "linux") { None } else { Some(tempfile::tempdir()?) };
        let folder = on_disk
            .as_ref()
            .map_or_else(|| format!("\0keepwarm-{}", uuid::Uuid::new_v4()).into(), |dir| dir.path().to_owned());
        Ok(Self { listener: UnixListener::bind(folder.join(name))?, folder, _on_disk: on_disk })
    }

    pub async fn accept(&self) -> io::Result<UnixStream> {
        loop {
            let (driver, _) = self.listener.accept().await?;
            if driver.peer_cred()?.pid().and_then(|pid| u32::try_from(pid).ok()) == Some(std::process::id()) {
                return Ok(driver);
            }
        }
    }
}

/// Passes bytes both ways until either side closes. The driver reports that, as it would any lost connection.
pub fn relay(driver: UnixStream, mut server: Stream) -> Relay {
    Relay(tokio::spawn(async move {
        let ((from_driver, mut to_driver), (from_server, mut to_server)) = (driver.into_split(), split(&mut server));
        let (mut from_driver, mut from_server) =
            (BufReader::new(from_driver), BufReader::with_capacity(64 << 10, from_server));
        tokio::select! {
            _ = copy_buf(&mut from_driver, &mut to_server) => {}
            _ = copy_buf(&mut from_server, &mut to_driver) => {}
        }
        server
    }))
}

pub struct Relay(JoinHandle<Stream>);

impl Relay {
    /// The connection to the server, once `driver` has logged in on it. A driver that is dropped says no goodbye.
    pub async fn take_over(self, driver: impl sqlx::Connection) -> io::Result<Stream> {
        drop(driver);
        Ok(self.0.await?)
    }
}
