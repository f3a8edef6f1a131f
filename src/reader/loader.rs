//! The app's loader, as the refresh path takes it.

use std::{collections::HashMap, fmt::Display, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;

use super::served::{Cacheable, Cause, Error, Value};
use crate::{model::Loaded, refresh::Loader};

/// Gives the values of those of some ids that exist.
pub(super) type Load<T> = Arc<dyn Fn(&[&str]) -> BoxFuture<'static, Result<HashMap<String, T>, Cause>> + Send + Sync>;

pub(super) fn of_one<T, Fut, E>(load: impl FnOnce() -> Fut + Clone + Send + Sync + 'static) -> Load<T>
where
    Fut: Future<Output = Result<Option<T>, E>> + Send + 'static,
    E: Into<Cause>,
{
    Arc::new(move |ids| {
        let (id, loading) = (ids.concat(), load.clone()());
        async move { Ok(loading.await.map_err(Into::into)?.map(|value| (id, value)).into_iter().collect()) }.boxed()
    })
}

/// `typed` has each id as the app gave it, by its text.
pub(super) fn of_many<T, Id, Fut, Rows, E>(
    typed: HashMap<String, Id>,
    load: impl FnOnce(Vec<Id>) -> Fut + Clone + Send + Sync + 'static,
) -> Load<T>
where
    Id: Display + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<Rows, E>> + Send + 'static,
    Rows: IntoIterator<Item = (Id, T)>,
    E: Into<Cause>,
{
    Arc::new(move |ids| {
        let loading = load.clone()(ids.iter().filter_map(|&id| typed.get(id).cloned()).collect());
        let by_text = |rows: Rows| rows.into_iter().map(|(id, value)| (id.to_string(), value)).collect();
        loading.map(move |rows| rows.map(by_text).map_err(Into::into)).boxed()
    })
}

/// One use of a loader. It keeps the typed values, which the refresh path sees only as bytes.
pub(super) struct Attempt<'a, T> {
    load: &'a Load<T>,
    timeout: Duration,
    results: Mutex<HashMap<String, Result<Value<T>, Error>>>,
}

impl<'a, T: Cacheable> Attempt<'a, T> {
    pub fn new(load: &'a Load<T>, timeout: Duration) -> Self {
        Self { load, timeout, results: Mutex::default() }
    }

    /// What the loader gave for `id`, if it was asked.
    pub fn take(&self, id: &str) -> Option<Result<Value<T>, Error>> {
        self.results.lock().remove(id)
    }

    async fn call(&self, ids: &[&str]) -> Result<HashMap<String, T>, Error> {
        let guarded = AssertUnwindSafe(async { (self.load)(ids).await }).catch_unwind();
        match tokio::time::timeout(self.timeout, guarded).await {
            Ok(Ok(rows)) => rows.map_err(Error::load),
            Ok(Err(_)) => Err(Error::load("the loader panicked")),
            Err(_) => Err(Error::load(format!("the loader took longer than load_timeout ({:?})", self.timeout))),
        }
    }
}

impl<T: Cacheable> Loader for Attempt<'_, T> {
    async fn load(&self, ids: &[&str]) -> Vec<Loaded> {
        let mut rows = self.call(ids).await;
        let answer = |&id: &&str| {
            let row = rows.as_mut().map(|rows| rows.remove(id)).map_err(|error| error.clone());
            let encoded = row.and_then(|row| {
                let json = row.as_ref().map(serde_json::to_vec).transpose().map_err(Error::load)?;
                Ok((json.map_or(Loaded::NotFound, |json| Loaded::Found(json.into())), row.map(Arc::new)))
            });
            let (loaded, result) = match encoded {
                Ok((loaded, value)) => (loaded, Ok(value)),
                // The app's error may quote its data, so only the app gets the text.
                Err(error) => (Loaded::Failed("the loader failed".into()), Err(error)),
            };
            self.results.lock().insert(id.to_owned(), result);
            loaded
        };
        ids.iter().map(answer).collect()
    }
}
