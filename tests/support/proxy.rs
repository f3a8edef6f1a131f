//! A TCP proxy on loopback that plays a bad network: it delays, goes silent, cuts and changes its target.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    target: AtomicU16,
    one_way_micros: AtomicU64,
    silent: AtomicBool,
    closed: AtomicBool,
    round_trips: AtomicU64,
    links: Mutex<Vec<Weak<Link>>>,
}

/// A client's socket and the server's.
struct Link {
    ends: [TcpStream; 2],
    /// The client spoke last.
    asking: AtomicBool,
    silent: AtomicBool,
}

impl Proxy {
    /// Forwards to another port of 127.0.0.1.
    pub fn start(target: u16) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", super::free_port())).unwrap();
        let shared = Arc::new(Shared { target: target.into(), ..Shared::default() });
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.closed.load(SeqCst)) {
                // If the target is down, the client sees its socket close.
                let _ = connect(&shared, client);
            }
        });
        proxy
    }

    /// Adds this much to a round trip, half each way. Bytes in flight do not wait for each other.
    pub fn delay(&self, round_trip: Duration) {
        self.shared.one_way_micros.store(round_trip.as_micros() as u64 / 2, SeqCst);
    }

    /// Every connection, open or new, swallows what it is sent and stays open.
    pub fn go_silent(&self) {
        self.shared.silent.store(true, SeqCst);
        self.each_link(|link| link.silent.store(true, SeqCst));
    }

    /// New connections work again. Those that went silent stay so, as after a firewall forgot them.
    pub fn heal(&self) {
        self.shared.silent.store(false, SeqCst);
    }

    /// Closes every open connection.
    pub fn cut(&self) {
        self.each_link(|link| link.ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both))));
    }

    /// Sends new connections elsewhere and leaves the open ones, as when a DNS name moves.
    pub fn retarget(&self, target: u16) {
        self.shared.target.store(target, SeqCst);
    }

    /// How often the server has begun to answer.
    pub fn round_trips(&self) -> u64 {
        self.shared.round_trips.load(SeqCst)
    }

    fn each_link(&self, act: impl Fn(&Link)) {
        self.shared.links.lock().unwrap().iter().filter_map(Weak::upgrade).for_each(|link| act(&link));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.closed.store(true, SeqCst);
        let _wakes_the_listener = TcpStream::connect(("127.0.0.1", self.port));
        self.cut();
    }
}

fn connect(shared: &Arc<Shared>, client: TcpStream) -> std::io::Result<()> {
    let ends = [client, TcpStream::connect(("127.0.0.1", shared.target.load(SeqCst)))?];
    ends.iter().try_for_each(|end| end.set_nodelay(true))?;
    let mut links = shared.links.lock().unwrap();
    let link = Arc::new(Link { ends, asking: false.into(), silent: shared.silent.load(SeqCst).into() });
    links.retain(|link| link.strong_count() > 0);
    links.push(Arc::downgrade(&link));
    for from in [0, 1] {
        carry(shared.clone(), link.clone(), from);
    }
    Ok(())
}

/// One direction. One thread stamps what arrives, and another sends it on when it is due.
fn carry(shared: Arc<Shared>, link: Arc<Link>, from: usize) {
    let (queue, in_flight) = mpsc::sync_channel::<(Instant, Vec<u8>)>(1024);
    let source = link.clone();
    thread::spawn(move || {
        let mut buffer = vec![0; 256 * 1024];
        while let Ok(count @ 1..) = (&source.ends[from]).read(&mut buffer) {
            let asked = source.asking.swap(from == 0, SeqCst);
            shared.round_trips.fetch_add((asked && from == 1).into(), SeqCst);
            let due = Instant::now() + Duration::from_micros(shared.one_way_micros.load(SeqCst));
            if queue.send((due, buffer[..count].to_vec())).is_err() {
                break;
            }
        }
    });
    thread::spawn(move || {
        let mut sink = &link.ends[1 - from];
        for (due, bytes) in in_flight {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if !link.silent.load(SeqCst) && sink.write_all(&bytes).is_err() {
                break;
            }
        }
        if !link.silent.load(SeqCst) {
            let _ = sink.shutdown(Shutdown::Both);
        }
    });
}
