//! A connection on which the server sends its binlog.

use bytes::BytesMut;
use mysql_common::{
    packets::ComBinlogDump,
    proto::{MySerialize as _, codec::PacketCodec},
};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};

use crate::daemon::{changes::error::FollowError, origin::Stream};

const LARGEST_PACKET: usize = 1 << 30;
const READ_AT_ONCE: usize = 64 << 10;
/// A query. It says that checksums and MariaDB's GTIDs are understood, and asks for a sign of life each second.
const SETTINGS: &[u8] = b"\x03SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', \
    @mariadb_slave_capability = 4, @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000";

pub struct Wire {
    stream: Stream,
    buffer: BytesMut,
    codec: PacketCodec,
    /// A long packet comes in pieces.
    packet: Vec<u8>,
}

impl Wire {
    /// Asks for the log from `offset` in `file`, and waits for the first event, which only repeats those two.
    pub async fn dump(stream: Stream, file: &str, offset: u32) -> Result<Self, FollowError> {
        let mut wire = Self { stream, buffer: BytesMut::new(), codec: PacketCodec::default(), packet: Vec::new() };
        wire.codec.max_allowed_packet = LARGEST_PACKET;
        wire.command(SETTINGS).await?;
        // A second reader with the same server id would end the first one's connection.
        let mut dump = Vec::new();
        ComBinlogDump::new(fastrand::u32(1 << 31..u32::MAX))
            .with_filename(file.as_bytes())
            .with_pos(offset)
            .serialize(&mut dump);
        wire.command(&dump).await?;
        Ok(wire)
    }

    /// Waits for some events, and gives them to `each`.
    pub async fn receive(&mut self, mut each: impl FnMut(&[u8]) -> Result<(), FollowError>) -> Result<(), FollowError> {
        self.fill().await?;
        while let Some(packet) = self.next()? {
            each(&packet[1..])?;
        }
        Ok(())
    }

    async fn command(&mut self, mut payload: &[u8]) -> Result<(), FollowError> {
        let mut packet = BytesMut::new();
        self.codec.reset_seq_id();
        self.codec.encode(&mut payload, &mut packet).or(Err(FollowError::Unreadable))?;
        self.stream.write_all(&packet).await?;
        self.stream.flush().await?;
        while self.next()?.is_none() {
            self.fill().await?;
        }
        Ok(())
    }

    async fn fill(&mut self) -> Result<(), FollowError> {
        self.buffer.reserve(READ_AT_ONCE);
        if self.stream.read_buf(&mut self.buffer).await? == 0 { Err(FollowError::closed()) } else { Ok(()) }
    }

    fn next(&mut self) -> Result<Option<Vec<u8>>, FollowError> {
        if !self.codec.decode(&mut self.buffer, &mut self.packet).or(Err(FollowError::Unreadable))? {
            return Ok(None);
        }
        match self.packet[..] {
            [0x00, ..] => Ok(Some(std::mem::take(&mut self.packet))),
            [0xff, low, high, b'#', _, _, _, _, _, ref message @ ..] | [0xff, low, high, ref message @ ..] => {
                let code = u16::from_le_bytes([low, high]).to_string();
                Err(FollowError::Refused { code, message: String::from_utf8_lossy(message).into() })
            }
            _ => Err(FollowError::closed()),
        }
    }
}
