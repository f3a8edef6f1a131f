//! Cutting a stream into requests or replies. The redis crate parses them; this keeps their bytes, and a limit.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes, BytesMut};
use futures_util::FutureExt;
use redis::Value;
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};

/// What is asked of the socket at once.
const CHUNK: usize = 16 << 10;
/// How far to read ahead while only waiting for the other side to close.
const READ_AHEAD: usize = 64 << 10;
/// Redis's own limit for a request that is typed as one line.
const LONGEST_LINE: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub(super) enum StreamError {
    #[error("the connection is closed")]
    Closed,
    #[error("a message is larger than {0} bytes")]
    TooLarge(usize),
    #[error("a message is not valid RESP")]
    Invalid,
}

impl From<io::Error> for StreamError {
    fn from(_: io::Error) -> Self {
        Self::Closed
    }
}

/// A command with its arguments.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Request {
    /// In capitals.
    pub name: String,
    /// The name as it was sent, and then the arguments.
    pub words: Vec<Vec<u8>>,
}

impl Request {
    pub fn new(words: Vec<Vec<u8>>) -> Self {
        let name = words.first().map(|name| String::from_utf8_lossy(name).to_ascii_uppercase());
        Self { name: name.unwrap_or_default(), words }
    }

    pub fn of(words: &[impl AsRef<[u8]>]) -> Self {
        Self::new(words.iter().map(|word| word.as_ref().to_vec()).collect())
    }

    pub fn word_is(&self, index: usize, wanted: &str) -> bool {
        self.words.get(index).is_some_and(|word| word.eq_ignore_ascii_case(wanted.as_bytes()))
    }

    pub fn number(&self, index: usize) -> Option<i64> {
        str::from_utf8(self.words.get(index)?).ok()?.parse().ok()
    }

    pub fn size(&self) -> usize {
        self.words.iter().map(|word| word.len() + size_of::<Vec<u8>>()).sum()
    }

    pub fn pack(&self) -> Vec<u8> {
        redis::pack_command(&self.words)
    }
}

/// A reply or a pushed message, with the exact bytes that it came as.
#[derive(Clone, Debug)]
pub(super) struct Frame {
    pub raw: Bytes,
    pub value: Value,
}

impl Frame {
    /// A reply of the port's own, such as `+OK` or `-ERR no`.
    pub fn line(text: &str) -> Self {
        Self { raw: format!("{text}\r\n").into(), value: Value::Nil }
    }

    pub fn integer(number: i64) -> Self {
        Self { value: Value::Int(number), ..Self::line(&format!(":{number}")) }
    }

    pub fn bulk(text: &[u8]) -> Self {
        let raw = [format!("${}\r\n", text.len()).as_bytes(), text, b"\r\n"].concat();
        Self { raw: raw.into(), value: Value::BulkString(text.to_vec()) }
    }

    pub fn array(elements: &[Self]) -> Self {
        let mut raw = format!("*{}\r\n", elements.len()).into_bytes();
        elements.iter().for_each(|element| raw.extend_from_slice(&element.raw));
        Self { raw: raw.into(), value: Value::Nil }
    }

    /// The text of an error reply.
    pub fn error(&self) -> Option<String> {
        Some(String::from_utf8_lossy(self.raw.strip_prefix(b"-")?.trim_ascii_end()).into_owned())
    }

    pub fn is_error(&self) -> bool {
        self.raw.starts_with(b"-")
    }

    pub fn as_integer(&self) -> Option<i64> {
        if let Value::Int(number) = self.value { Some(number) } else { None }
    }

    /// The elements of an array.
    pub fn elements(&self) -> Option<Vec<Self>> {
        let Value::Array(values) = &self.value else { return None };
        let start = self.raw.iter().position(|&byte| byte == b'\n')? + 1;
        let mut reader = Reader::new(&self.raw[start..]);
        values.iter().map(|_| reader.frame(usize::MAX).now_or_never()?.ok()).collect()
    }
}

/// Nothing is lost when one of its futures is dropped.
pub(super) struct Reader<R> {
    stream: R,
    buffer: BytesMut,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(stream: R) -> Self {
        Self { stream, buffer: BytesMut::new() }
    }

    /// Whether more has already arrived.
    pub fn has_more(&self) -> bool {
        !self.buffer.is_empty()
    }

    pub async fn frame(&mut self, limit: usize) -> Result<Frame, StreamError> {
        // An error may quote bytes that are not text, which the crate refuses.
        if matches!(self.first_byte().await?, b'+' | b'-') {
            return Ok(Frame { raw: self.line(limit).await?, value: Value::Nil });
        }
        let (value, length) = self.parse(limit).await?;
        Ok(Frame { raw: self.buffer.split_to(length).freeze(), value })
    }

    pub async fn request(&mut self, limit: usize) -> Result<Request, StreamError> {
        loop {
            let words: Vec<_> = if self.first_byte().await? == b'*' {
                let (value, length) = self.parse(limit).await?;
                let word = |word| if let Value::BulkString(word) = word { Ok(word) } else { Err(StreamError::Invalid) };
                let words =
                    value.into_sequence().unwrap_or_default().into_iter().map(word).collect::<Result<_, _>>()?;
                self.buffer.advance(length);
                words
            } else {
                let line = self.line(LONGEST_LINE).await?;
                let words = shlex::bytes::split(line.trim_ascii_end());
                words.ok_or(StreamError::Invalid)?
            };
            // Redis does not answer an empty request.
            if !words.is_empty() {
                return Ok(Request::new(words));
            }
        }
    }

    /// Returns once the other side has closed the connection, unless much is still unread.
    pub async fn closed(&mut self) {
        while self.buffer.len() < READ_AHEAD {
            if self.fill().await.is_err() {
                return;
            }
        }
        std::future::pending().await
    }

    async fn fill(&mut self) -> Result<(), StreamError> {
        self.buffer.reserve(CHUNK);
        if self.stream.read_buf(&mut self.buffer).await? == 0 { Err(StreamError::Closed) } else { Ok(()) }
    }

    async fn first_byte(&mut self) -> Result<u8, StreamError> {
        if self.buffer.is_empty() {
            self.fill().await?;
        }
        Ok(self.buffer[0])
    }

    async fn line(&mut self, limit: usize) -> Result<Bytes, StreamError> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.buffer[searched..].iter().position(|&byte| byte == b'\n') {
                return Ok(self.buffer.split_to(searched + end + 1).freeze());
            }
            searched = self.buffer.len();
            if searched > limit {
                return Err(StreamError::TooLarge(limit));
            }
            self.fill().await?;
        }
    }

    /// The value at the start of the buffer, and its length. It stays in the buffer.
    async fn parse(&mut self, limit: usize) -> Result<(Value, usize), StreamError> {
        let mut decoder = Default::default();
        let mut peek = Peek { reader: self, given: 0, limit, failure: None };
        match redis::parse_redis_value_async(&mut decoder, &mut peek).await {
            Ok(value) => Ok((value, peek.given - decoder.buffer().len())),
            Err(_) => Err(peek.failure.unwrap_or(StreamError::Invalid)),
        }
    }
}

/// Gives the parser a reader's bytes without taking them out of its buffer.
struct Peek<'a, R> {
    reader: &'a mut Reader<R>,
    given: usize,
    limit: usize,
    failure: Option<StreamError>,
}

impl<R: AsyncRead + Unpin> AsyncRead for Peek<'_, R> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if this.given >= this.limit {
            this.failure = Some(StreamError::TooLarge(this.limit));
        } else if this.given == this.reader.buffer.len() {
            this.failure = ready!(std::pin::pin!(this.reader.fill()).poll(context)).err();
        }
        if this.failure.is_some() {
            return Poll::Ready(Err(io::ErrorKind::Other.into()));
        }
        // Growing pieces, so that a short message does not cost a copy of the pipeline behind it.
        let rest = &this.reader.buffer[this.given..];
        let count = rest.len().min(out.remaining()).min(this.given.max(512)).min(this.limit - this.given);
        out.put_slice(&rest[..count]);
        this.given += count;
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn requests_arrive_whole_wherever_the_stream_is_cut(
            sent in vec(vec(vec(any::<u8>(), 0..400), 1..4), 1..4), cut in any::<prop::sample::Index>(),
        ) {
            let bytes: Vec<u8> = sent.iter().flat_map(|words| Request::of(words).pack()).collect();
            let (first, second) = bytes.split_at(cut.index(bytes.len()));
            let mut reader = Reader::new(AsyncReadExt::chain(first, second));
            for words in sent {
                prop_assert_eq!(reader.request(1 << 20).now_or_never().unwrap().unwrap().words, words);
            }
            prop_assert!(matches!(reader.request(1 << 20).now_or_never(), Some(Err(StreamError::Closed))));
        }

        #[test]
        fn any_bytes_give_frames_that_add_up_to_a_prefix_of_them(text in r"([*$:%~>|_,#!=(+-]-?[0-9]{0,20}(\r\n)?){0,12}") {
            let (mut reader, mut read) = (Reader::new(text.as_bytes()), Vec::new());
            while let Ok(frame) = reader.frame(1000).now_or_never().unwrap() {
                read.extend_from_slice(&frame.raw);
            }
            prop_assert!(text.as_bytes().starts_with(&read));
        }
    }

    #[test]
    fn a_request_that_is_too_large_or_too_deep_is_refused() {
        let read = |bytes: &[u8], limit| Reader::new(bytes).request(limit).now_or_never().unwrap();
        let request = Request::of(&["SET", "k", &"v".repeat(1000)]).pack();
        assert!(read(&request, request.len()).is_ok());
        assert!(matches!(read(&request, request.len() - 1), Err(StreamError::TooLarge(_))));
        assert!(matches!(read("*1\r\n".repeat(100_000).as_bytes(), 1 << 20), Err(StreamError::Invalid)));
    }
}
