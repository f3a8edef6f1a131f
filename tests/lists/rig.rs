//! A group's lists, followed in this process.

use std::{sync::Arc, time::Duration};

use keepwarm::{
    daemon::{
        config::{GroupConfig, IdPattern, ListConfig, ListSource, NacosSource},
        lists::{ListReport, Lists},
        origin::Limiters,
    },
    model::{Format, GroupSpec, TimingOptions},
    store::{RedisSettings, Store},
};
use tokio::runtime::Runtime;

use super::joined;
use crate::support::{Redis, now_ms, wait_until};

pub fn list(source: ListSource) -> ListConfig {
    let every = Duration::from_millis(20);
    ListConfig {
        label: "list".into(),
        source,
        columns: Vec::new(),
        sheet: None,
        ca: None,
        every,
        from: None,
        until: None,
        excludes: false,
    }
}

pub fn nacos_source(url: String) -> NacosSource {
    let (data_id, group) = ("hot".into(), "DEFAULT_GROUP".into());
    NacosSource { urls: vec![url], data_id, group, namespace: None, username: None, password: None, access_key: None }
}

pub fn group(lists: Vec<ListConfig>) -> GroupConfig {
    let timing = TimingOptions { ttl: 60_000, ..TimingOptions::default() }.resolve(true).unwrap();
    GroupConfig {
        changes: Vec::new(),
        cutovers: Arc::default(),
        name: "product".into(),
        spec: Arc::new(GroupSpec::new("p:{id}", Format::Envelope, timing)),
        source: None,
        id_pattern: IdPattern::default(),
        ids: Arc::default(),
        lists,
        bloom: None,
    }
}

pub struct Rig {
    pub lists: Arc<Lists>,
    runtime: Runtime,
}

impl Rig {
    pub fn new(redis: &Redis, group: GroupConfig, previous: Option<&Rig>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let lists = runtime.block_on(async {
            let store = Store::new(&RedisSettings::url(&redis.url())).unwrap();
            Lists::new(Arc::new(group), store, &Limiters::default(), previous.map(|rig| &*rig.lists)).unwrap()
        });
        Self { lists: Arc::new(lists), runtime }
    }

    /// Reads one list once, as `status` does.
    pub fn once(redis: &Redis, list: ListConfig) -> Self {
        let rig = Self::new(redis, group(vec![list]), None);
        rig.read_all(false);
        rig
    }

    /// Reads one list and follows it, as `run` does.
    pub fn follow(redis: &Redis, list: ListConfig) -> Self {
        let rig = Self::new(redis, group(vec![list]), None);
        rig.read_all(true);
        let lists = rig.lists.clone();
        rig.runtime.spawn(async move { lists.follow().await });
        rig
    }

    pub fn read_all(&self, remember: bool) {
        self.runtime.block_on(self.lists.read_all(remember));
    }

    pub fn read_local(&self) {
        self.runtime.block_on(self.lists.read_local());
    }

    pub fn ids(&self) -> String {
        joined(&self.lists.ids_at(now_ms(), now_ms()))
    }

    pub fn report(&self) -> ListReport {
        self.lists.reports().remove(0)
    }

    /// Waits until the list works and has these ids.
    #[track_caller]
    pub fn wait_for_ids(&self, ids: &str) {
        wait_until(&format!("the ids {ids:?}"), || self.report().ok && self.ids() == ids);
    }

    /// Waits until the list fails for this reason, and checks that it still has `ids`.
    #[track_caller]
    pub fn wait_for_error(&self, reason: &str, ids: &str) {
        wait_until(&format!("the error {reason:?}"), || {
            assert_eq!(self.ids(), ids);
            self.report().error.is_some_and(|error| error.contains(reason))
        });
        assert!(!self.report().ok);
    }
}
