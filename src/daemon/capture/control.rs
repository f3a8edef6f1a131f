//! Loading through a port that another keepwarm holds, as `warm` does beside a service.
//!
//! The caller shows that it may by leaving a ticket in Redis, which the holder takes out. Then each message is JSON.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use redis::Value;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::AsyncWriteExt,
    net::{
        TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    time::Instant,
};

use super::{
    loads::{Loads, Swap},
    outcome::{CaptureError, Written},
    resp::{Frame, Reader, Request, StreamError},
};
use crate::store::Store;

pub(super) const COMMAND: &str = "KEEPWARM.CAPTURE";
const LARGEST_MESSAGE: usize = 64 << 10;
/// How long the holder may take to answer, beyond any wait that it was asked for.
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
enum Message {
    Begin { key: String, scratch: String, time: Duration },
    Settle { id: String, patience: Duration },
    Cancel,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ControlError {
    #[error("another program holds it, or a keepwarm that uses another Redis")]
    Stranger,
    #[error("the keepwarm that holds it does not answer")]
    Silent,
    #[error(transparent)]
    Store(#[from] crate::store::StoreError),
}

fn ticket_key(ticket: &str) -> String {
    format!("keepwarm:ticket:{ticket}")
}

/// Either end of a connection between two keepwarms.
pub(super) struct Channel {
    reader: Reader<OwnedReadHalf>,
    writer: OwnedWriteHalf,
}

impl Channel {
    pub fn new(reader: Reader<OwnedReadHalf>, writer: OwnedWriteHalf) -> Self {
        Self { reader, writer }
    }

    async fn send(&mut self, message: &impl Serialize) -> Result<(), StreamError> {
        let json = serde_json::to_vec(message).map_err(|_| StreamError::Invalid)?;
        Ok(self.writer.write_all(&Frame::bulk(&json).raw).await?)
    }

    async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, StreamError> {
        match self.reader.frame(LARGEST_MESSAGE).await?.value {
            Value::BulkString(json) => serde_json::from_slice(&json).map_err(|_| StreamError::Invalid),
            _ => Err(StreamError::Invalid),
        }
    }

    /// The holder's side: whether the caller has left the ticket that its first request names.
    pub async fn admit(&mut self, first: &Request, store: &Store) -> bool {
        let ticket = first.words.get(1).and_then(|ticket| uuid::Uuid::try_parse_ascii(ticket).ok());
        let admitted = match ticket {
            Some(ticket) => store.query(redis::cmd("DEL").arg(ticket_key(&ticket.to_string()))).await == Ok(1),
            None => false,
        };
        self.send(&admitted).await.is_ok() && admitted
    }

    /// The holder's side: runs the caller's loads, one at a time. One that it leaves open is given up.
    pub async fn serve(mut self, loads: &Arc<Loads>) -> Result<(), StreamError> {
        let mut swap: Option<Swap> = None;
        loop {
            let message = match &swap {
                Some(swap) => {
                    tokio::time::timeout_at(swap.deadline(), self.receive()).await.map_err(|_| StreamError::Closed)?
                }
                None => self.receive().await,
            };
            match (message?, swap.take()) {
                (Message::Begin { key, scratch, time }, None) => {
                    let begun = loads.begin(key.as_bytes(), &scratch, time).await;
                    self.send(&begun.map(|begun| swap = Some(begun))).await?;
                }
                (Message::Settle { id, patience }, Some(swap)) => self.send(&swap.settle(&id, patience).await).await?,
                (Message::Cancel, Some(swap)) => self.send(&swap.cancel()).await?,
                _ => return Err(StreamError::Invalid),
            }
        }
    }

    pub async fn open(address: SocketAddr, store: &Store) -> Result<Self, ControlError> {
        let ticket = uuid::Uuid::new_v4().to_string();
        store.query::<()>(redis::cmd("SET").arg(ticket_key(&ticket)).arg(&["", "PX", "5000"])).await?;
        let open = async {
            let stream = TcpStream::connect(address).await.map_err(|_| ControlError::Silent)?;
            let _ = stream.set_nodelay(true);
            let (reader, writer) = stream.into_split();
            let mut channel = Self::new(Reader::new(reader), writer);
            channel
                .writer
                .write_all(&Request::of(&[COMMAND, &ticket]).pack())
                .await
                .map_err(|_| ControlError::Silent)?;
            if matches!(channel.receive().await, Ok(true)) { Ok(channel) } else { Err(ControlError::Stranger) }
        };
        tokio::time::timeout(TIMEOUT, open).await.map_err(|_| ControlError::Silent)?
    }

    async fn ask<T: DeserializeOwned>(&mut self, message: Message, until: Instant) -> Result<T, ControlError> {
        let ask = async {
            self.send(&message).await?;
            self.receive().await
        };
        tokio::time::timeout_at(until + TIMEOUT, ask).await.ok().and_then(Result::ok).ok_or(ControlError::Silent)
    }

    pub async fn begin(
        &mut self,
        key: &str,
        scratch: &str,
        time: Duration,
    ) -> Result<Result<(), CaptureError>, ControlError> {
        self.ask(Message::Begin { key: key.into(), scratch: scratch.into(), time }, Instant::now() + time).await
    }

    pub async fn settle(
        &mut self,
        id: &str,
        patience: Duration,
        deadline: Instant,
    ) -> Result<Result<Written, CaptureError>, ControlError> {
        self.ask(Message::Settle { id: id.into(), patience }, deadline).await
    }

    pub async fn cancel(&mut self) -> Result<(), ControlError> {
        self.ask(Message::Cancel, Instant::now()).await
    }
}
