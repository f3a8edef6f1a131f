//! One client of the port: its socket, and when its connection ends.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::{
    io::{AsyncWriteExt, BufWriter},
    net::{
        TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{Notify, mpsc},
    time::{Instant, sleep, sleep_until},
};

use super::{
    commands,
    control::{self, Channel},
    links::{Hangup, LARGEST_REPLY},
    load::ConnectionId,
    relay::{PortState, Relay},
    resp::{Frame, Reader, Request, StreamError},
};

/// The most requests that go to Redis at once.
const LONGEST_PIPELINE: usize = 500;
/// For how long a client that has left is still served, since it may only have finished sending.
const LINGER: Duration = Duration::from_secs(1);

/// Serves a client until either side leaves. `crowded` ends one that has not logged in.
pub(super) async fn serve(
    port: Arc<PortState>,
    id: ConnectionId,
    stream: TcpStream,
    is_local: bool,
    crowded: Arc<Notify>,
) -> Result<(), Hangup> {
    let _ = stream.set_nodelay(true);
    let (reader, mut writer) = stream.into_split();
    let (mut reader, relay) = (Reader::new(reader), Relay::new(port.clone(), id, is_local));
    let first = tokio::select! {
        first = reader.request(relay.largest_request()) => first.ok(),
        () = crowded.notified() => return Ok(()),
    };
    if let Some(first) = first.as_ref().filter(|first| first.name == control::COMMAND) {
        let mut channel = Channel::new(reader, writer);
        let admitted = channel.admit(first, &port.upstream.store).await;
        return if admitted { Ok(channel.serve(&port.loads).await?) } else { Ok(()) };
    }

    // A client may send a whole pipeline before it reads, so reading never waits for writing.
    let ((outbox, queue), unread) = (mpsc::unbounded_channel(), AtomicUsize::new(0));
    let mut session = Session { reader, relay, next: first, outbox, unread: &unread };
    let finished = Notify::new();
    let relaying = async {
        let ended = session.run(&port, &crowded).await;
        session.finish(&ended).await;
        finished.notify_one();
        ended
    };
    let writing = async {
        tokio::select! {
            _ = write(&mut writer, queue, &unread) => {}
            () = finished.notified().then(|()| sleep(LINGER)) => {}
        }
    };
    tokio::join!(biased; relaying, writing).0
}

async fn write(
    writer: &mut OwnedWriteHalf,
    mut queue: mpsc::UnboundedReceiver<Bytes>,
    unread: &AtomicUsize,
) -> std::io::Result<()> {
    let mut writer = BufWriter::new(writer);
    while let Some(bytes) = queue.recv().await {
        writer.write_all(&bytes).await?;
        unread.fetch_sub(bytes.len(), Relaxed);
        if queue.is_empty() {
            writer.flush().await?;
        }
    }
    Ok(())
}

struct Session<'a> {
    reader: Reader<OwnedReadHalf>,
    relay: Relay,
    /// A request that was read, and is to begin the next pipeline.
    next: Option<Request>,
    outbox: mpsc::UnboundedSender<Bytes>,
    unread: &'a AtomicUsize,
}

impl Session<'_> {
    async fn run(&mut self, port: &PortState, crowded: &Notify) -> Result<(), Hangup> {
        let mut primaries = port.upstream.watch().await.map_err(Hangup::Unreachable)?;
        loop {
            let is_stranger = !self.relay.logged_in;
            tokio::select! {
                biased;
                // As Sentinel does, this leaves it to the client to connect again.
                _ = primaries.changed() => return Ok(()),
                () = crowded.notified(), if is_stranger => return Ok(()),
                stepped = self.step() => stepped?,
            }
            self.send_output()?;
        }
    }

    /// Waits for a request, a pushed message or a delete that falls due, and handles it.
    async fn step(&mut self) -> Result<(), Hangup> {
        let (limit, due) = (self.relay.largest_request(), self.relay.next_delete());
        let read = match self.next.take() {
            Some(request) => Ok(request),
            None => tokio::select! {
                biased;
                read = self.reader.request(limit) => read,
                pushed = self.relay.links.next_pushed() => return pushed.map(|frame| self.relay.output.push(frame)),
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => return self.relay.send_deletes(due).await,
            },
        };
        let first = match read {
            Err(StreamError::TooLarge(_)) if self.relay.try_without_login().await? => return Ok(()),
            read => read?,
        };
        let now = (!commands::may_block(&first)).then(Instant::now);
        let pipeline = self.gather(first);
        let run = async {
            self.relay.send_deletes(now).await?;
            self.relay.run(pipeline).await
        };
        tokio::select! {
            biased;
            ran = run => ran,
            () = self.reader.closed().then(|()| sleep(LINGER)) => Err(StreamError::Closed.into()),
        }
    }

    /// The requests that have already arrived. One that may block, or ends the connection, holds up no other's reply.
    fn gather(&mut self, first: Request) -> Vec<Request> {
        let (mut room, mut pipeline) = (self.relay.largest_request().min(1 << 20), vec![first]);
        while pipeline.len() < LONGEST_PIPELINE
            && pipeline.last().is_some_and(|last| last.name != "QUIT")
            && self.reader.has_more()
            && let Some(Ok(request)) = self.reader.request(room).now_or_never()
        {
            if commands::may_block(&request) {
                self.next = Some(request);
                break;
            }
            room = room.saturating_sub(request.size());
            pipeline.push(request);
        }
        pipeline
    }

    fn send_output(&mut self) -> Result<(), StreamError> {
        for frame in self.relay.output.drain(..) {
            if self.unread.fetch_add(frame.raw.len(), Relaxed) > LARGEST_REPLY {
                return Err(StreamError::TooLarge(LARGEST_REPLY));
            }
            // A client that reads no more may still have sent commands.
            let _ = self.outbox.send(frame.raw);
        }
        Ok(())
    }

    async fn finish(mut self, ended: &Result<(), Hangup>) {
        // A pipeline that was cut short may have left the reply to a part of a request.
        let was_whole = std::mem::take(&mut self.relay.output).is_empty();
        let _ = tokio::time::timeout(LINGER, self.relay.send_deletes(None)).await;
        if let Err(error) = ended
            && was_whole
            && !matches!(error, Hangup::Stream(StreamError::Closed))
        {
            self.relay
                .output
                .push(Frame::line(&format!("-ERR keepwarm's capture port: {error}").replace(['\r', '\n'], " ")));
        }
        let _ = self.send_output();
    }
}
