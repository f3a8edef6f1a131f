//! An extra instance of the app, and the API from which it gets its rows.

use std::sync::{Arc, Mutex};

use super::rows::Rows;
use crate::support::*;

pub struct Extra {
    pub instance: Instance,
    pub capture: u16,
    /// How many seconds old a row is when the app gets it.
    pub delay: Arc<Mutex<f64>>,
    _rows: Api,
}

impl Extra {
    pub fn start(shop: &Shop, ttl: i64, delay: f64) -> Self {
        let (rows, capture, delay) = (Rows::open(shop), free_port(), Arc::new(Mutex::new(delay)));
        let age = delay.clone();
        let api = Api::start(move |request| {
            let (id, age) = (request.ids()[0], *age.lock().unwrap());
            let Ok(version) = rows.version(id.parse().unwrap()) else { return Answer::new(500, &[], "") };
            std::thread::sleep(seconds(age));
            Answer::json(format!(r#"{{"id":{id},"version":{version}}}"#))
        });
        Self { instance: Instance::start("page_shop.py", capture, &api.url(), ttl / 1000), capture, delay, _rows: api }
    }
}
