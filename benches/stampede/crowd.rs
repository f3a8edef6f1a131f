//! The connections, each asking for the one product at a steady pace.

use std::time::Duration;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{Instant, sleep_until},
};

pub const CONNECTIONS: u32 = 200;
/// Between two requests on one connection.
pub const PACE: Duration = Duration::from_millis(50);

/// For each of `count` stretches of time, the latency of every request that falls due in it, shortest first.
#[tokio::main(flavor = "current_thread")]
pub async fn run(ports: &[u16], stretch: Duration, count: u32) -> Vec<Vec<Duration>> {
    let mut streams = Vec::new();
    for &port in ports.iter().cycle().take(CONNECTIONS as usize) {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        stream.set_nodelay(true).unwrap();
        ask(&mut stream).await;
        streams.push(stream);
    }
    let start = Instant::now();
    let visit = |(n, stream)| tokio::spawn(visit(stream, start + PACE * n / CONNECTIONS, start + stretch * count));
    let visits = futures_util::future::join_all((0..).zip(streams).map(visit)).await;
    let mut stretches = vec![Vec::new(); count as usize];
    for latencies in visits.into_iter().map(Result::unwrap) {
        let in_each = latencies.chunks(stretch.div_duration_f64(PACE).round() as usize);
        stretches.iter_mut().zip(in_each).for_each(|(all, some)| all.extend_from_slice(some));
    }
    stretches.iter_mut().for_each(|latencies| latencies.sort());
    stretches
}

async fn visit(mut stream: TcpStream, mut due: Instant, end: Instant) -> Vec<Duration> {
    let mut latencies = Vec::new();
    while due < end {
        // A request held up by the one before it counts from when it was due, or a stall would hide itself.
        let mut since = due;
        if Instant::now() < due {
            sleep_until(due).await;
            since = Instant::now();
        }
        ask(&mut stream).await;
        latencies.push(since.elapsed());
        due += PACE;
    }
    latencies
}

async fn ask(stream: &mut TcpStream) {
    stream.write_all(b"GET /products/1 HTTP/1.1\r\nHost: shop\r\n\r\n").await.unwrap();
    let mut reply = Vec::with_capacity(512);
    while !reply.ends_with(br#""price_cents":1990}"#) {
        let read = stream.read_buf(&mut reply).await.unwrap();
        assert!(read > 0 && reply.starts_with(b"HTTP/1.1 200"), "{}", String::from_utf8_lossy(&reply));
    }
}
