//! A replication connection, after its login.

use bytes::{BufMut as _, Bytes, BytesMut};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio_util::codec::{Decoder as _, LengthDelimitedCodec};

use crate::daemon::{changes::error::FollowError, origin::Stream};

/// A tag and a length.
const HEADER: usize = 5;
const LARGEST_MESSAGE: usize = 1 << 30;
const READ_AT_ONCE: usize = 64 << 10;
/// From 1970 to 2000, in microseconds.
const EPOCH: i64 = 946_684_800_000_000;

pub struct Wire {
    stream: Stream,
    buffer: BytesMut,
    frames: LengthDelimitedCodec,
}

impl Wire {
    pub fn new(stream: Stream) -> Self {
        let mut frames = LengthDelimitedCodec::builder();
        frames.length_field_offset(1).length_adjustment(1).num_skip(0).max_frame_length(LARGEST_MESSAGE);
        Self { stream, buffer: BytesMut::new(), frames: frames.new_codec() }
    }

    /// Runs a command until the server is ready for the next, or begins to stream.
    pub async fn command(&mut self, text: &str) -> Result<(), FollowError> {
        self.send(b'Q', &[text.as_bytes(), &[0]].concat()).await?;
        loop {
            match self.next()? {
                Some((b'Z' | b'W', _)) => return Ok(()),
                Some(_) => {}
                None => self.fill().await?,
            }
        }
    }

    /// Waits for some of the stream's messages, and gives them to `each`.
    pub async fn receive(&mut self, mut each: impl FnMut(Bytes) -> Result<(), FollowError>) -> Result<(), FollowError> {
        self.fill().await?;
        while let Some((tag, body)) = self.next()? {
            match tag {
                b'd' => each(body)?,
                b'c' | b'C' | b'Z' => return Err(FollowError::closed()),
                _ => {}
            }
        }
        Ok(())
    }

    /// Lets the server drop its WAL up to `position`, and asks it how far it has read.
    pub async fn confirm(&mut self, position: u64) -> Result<(), FollowError> {
        let mut update = vec![b'r'];
        // As written, flushed and applied.
        (0..3).for_each(|_| update.put_u64(position));
        update.put_i64(chrono::Utc::now().timestamp_micros() - EPOCH);
        update.put_u8(1);
        self.send(b'd', &update).await
    }

    async fn send(&mut self, tag: u8, body: &[u8]) -> Result<(), FollowError> {
        self.stream.write_all(&[&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()).await?;
        Ok(self.stream.flush().await?)
    }

    async fn fill(&mut self) -> Result<(), FollowError> {
        self.buffer.reserve(READ_AT_ONCE);
        if self.stream.read_buf(&mut self.buffer).await? == 0 { Err(FollowError::closed()) } else { Ok(()) }
    }

    fn next(&mut self) -> Result<Option<(u8, Bytes)>, FollowError> {
        match self.frames.decode(&mut self.buffer).or(Err(FollowError::Unreadable))?.map(BytesMut::freeze) {
            None => Ok(None),
            Some(frame) if frame.len() < HEADER => Err(FollowError::Unreadable),
            Some(frame) if frame[0] == b'E' => Err(refusal(&frame[HEADER..])),
            Some(frame) => Ok(Some((frame[0], frame.slice(HEADER..)))),
        }
    }
}

fn refusal(fields: &[u8]) -> FollowError {
    let field = |tag: u8| {
        let text = fields.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[tag]));
        String::from_utf8_lossy(text.unwrap_or_default()).into_owned()
    };
    FollowError::Refused { code: field(b'C'), message: field(b'M') }
}
