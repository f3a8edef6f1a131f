//! A high budget, which is paid for in blocks.

use std::{sync::Arc, time::Instant};

use futures_util::future::join_all;
use keepwarm::{
    daemon::{
        config::OriginConfig,
        metrics::Metrics,
        origin::{Budget, Limiter},
    },
    store::{RedisSettings, Store},
};

use crate::support::Redis;

#[tokio::test]
async fn three_processes_keep_to_a_high_rate_without_a_call_to_redis_for_each_request() {
    let (redis, metrics) = (Redis::start(), Metrics::new().unwrap());
    let config = Arc::new(OriginConfig { max_requests_per_second: 2000.0, ..super::origin("sqlite:unused.db") });
    let limiters = [(); 3].map(|()| {
        let store = Store::new(&RedisSettings::url(&redis.url())).unwrap();
        Limiter::new(&config, Budget::Shared(store), &metrics).unwrap()
    });

    let (start, spent) = (Instant::now(), std::cell::Cell::new(0.0));
    let spenders = limiters.iter().cycle().take(300).map(async |limiter| {
        for _ in 0..10 {
            limiter.spend().await.unwrap();
            spent.set(spent.get() + 1.0);
            assert!(spent.get() <= 2000.0 * (start.elapsed().as_secs_f64() + 0.5), "{} were let through", spent.get());
        }
    });
    join_all(spenders).await;
    assert_eq!(redis.calls("set"), 150);
}
