//! What a hit costs: in Redis, beside a bare GET and parse, and in the local cache.
//!
//! The contenders take short turns, so that a noisy machine slows them alike.

mod service;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use keepwarm::{Reader, Source};
use redis::AsyncCommands;
use serde::{Deserialize, Serialize};

const KEYS: u32 = 1000;
const ROUNDS: usize = 101;

#[derive(Serialize, Deserialize)]
struct Product {
    id: u32,
    name: String,
    description: String,
    price_cents: u64,
    tags: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    expire_at: i64,
    loaded_at: i64,
    data: Product,
}

fn envelope(id: u32) -> Vec<u8> {
    let (name, description) = (format!("Kettle {id}"), "Boils a litre in three minutes. ".repeat(24));
    let data = Product { id, name, description, price_cents: 1990, tags: vec!["kitchen".into(), "sale".into()] };
    let now = support::now_ms();
    serde_json::to_vec(&Envelope { expire_at: now + 3_600_000, loaded_at: now, data }).unwrap()
}

/// The mean nanoseconds of one read, over one read of each key in turn.
async fn turn(mut read: impl AsyncFnMut(u32)) -> f64 {
    let start = Instant::now();
    for id in 0..KEYS {
        read(id).await;
    }
    start.elapsed().as_nanos() as f64 / f64::from(KEYS)
}

async fn hit(reader: &Reader<Product>, id: u32, source: Source) {
    let served = reader.get(id, || async { Err("every key is cached") }).await.unwrap();
    assert_eq!(black_box(served).source, source);
}

fn median(rounds: &[[f64; 4]], figure: impl Fn(&[f64; 4]) -> f64) -> f64 {
    let mut figures: Vec<f64> = rounds.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let redis = support::Redis::start();
    let mut bare = redis::Client::open(redis.url()).unwrap().get_multiplexed_async_connection().await.unwrap();
    for id in 0..KEYS {
        let () = bare.set(format!("product:detail:{id}"), envelope(id)).await.unwrap();
    }
    let builder = || Reader::builder(redis.url(), "product:detail:{id}", Duration::from_secs(3600));
    let remote = builder().build().await.unwrap();
    let local = builder().local_cache(10_000).build().await.unwrap();
    let counting = builder().local_cache(10_000).report_hot_keys("hot").build().await.unwrap();

    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let get_and_parse = async |id| {
            let bytes: Vec<u8> = bare.get(format!("product:detail:{id}")).await.unwrap();
            black_box(serde_json::from_slice::<Envelope>(&bytes).unwrap());
        };
        let (bare, remote) = (turn(get_and_parse).await, turn(async |id| hit(&remote, id, Source::Redis).await).await);
        let in_process = async |reader: &Reader<Product>| {
            reader.warm(0..KEYS).await;
            // The first turn also pays for the cache's housekeeping after those writes.
            turn(async |id| hit(reader, id, Source::Local).await).await;
            turn(async |id| hit(reader, id, Source::Local).await).await
        };
        rounds.push([bare, remote, in_process(&local).await, in_process(&counting).await]);
    }

    println!("{KEYS} values of {} bytes, one caller, median of {ROUNDS} rounds\n", envelope(0).len());
    println!("| Read | Time |\n|---|---|");
    let names =
        ["Bare GET and parse", "Reader, Redis hit", "Reader, local hit", "Reader, local hit, reporting hot keys"];
    for (index, name) in names.into_iter().enumerate() {
        println!("| {name} | {:.2} µs |", median(&rounds, |round| round[index]) / 1000.0);
    }
    println!("\nRedis hit / bare GET and parse: {:.3}", median(&rounds, |round| round[1] / round[0]));
    service::measure().await;
}
