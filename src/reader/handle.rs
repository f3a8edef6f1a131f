//! What an app calls.

use std::{
    collections::HashMap,
    fmt::{self, Display},
    sync::Arc,
};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    core::Core,
    loader,
    lookup::Found,
    served::{Answer, Error, Served, Source},
};

/// Reads one kind of value through Redis, and loads it at most once at a time, however many
/// callers in however many processes ask.
///
/// ```no_run
/// use std::time::Duration;
///
/// use keepwarm::Reader;
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Product {
///     name: String,
/// }
/// # #[derive(Clone)] struct Db;
/// # impl Db { async fn product(&self, _: u64) -> std::io::Result<Option<Product>> { Ok(None) } }
/// # async fn example(db: Db) -> Result<(), keepwarm::Error> {
///
/// // Once, at start. Clones are cheap, and share everything.
/// let products = Reader::builder("redis://127.0.0.1:6379", "product:detail:{id}", Duration::from_secs(1800))
///     .local_cache(10_000)
///     .build()
///     .await?;
///
/// // On each request.
/// let served = products.get(42, move || async move { db.product(42).await }).await?;
/// match served.value {
///     Some(product) => println!("{}, from {}", product.name, served.source.label()),
///     None => println!("no such product"),
/// }
///
/// // After each change to the row.
/// products.invalidate(42).await?;
/// # Ok(()) }
/// ```
///
/// A read stops at the first of these that has an answer:
///
/// 1. The [local cache](crate::ReaderBuilder::local_cache), if it is on.
/// 2. Redis. A value past its `ttl` is returned too, while one caller reloads it in the background.
/// 3. The [Bloom filter](crate::ReaderBuilder::bloom_filter), if it is on, which turns away ids that cannot exist.
/// 4. The loader of the one caller that gets the key's lock. "No such id" is cached too, and a
///    failure is not. If the key changes during the load, that write wins.
/// 5. For the other callers, that load. After [`max_wait`](crate::ReaderBuilder::max_wait) they get the
///    last local value or [`Error::Busy`].
///
/// While Redis is down, reads are served from the local cache and by a
/// [limited number](crate::ReaderBuilder::max_loads) of loads. Trouble is logged with `tracing`.
///
/// Values are stored as JSON, in the format that the service calls `envelope`. It needs a Tokio runtime.
pub struct Reader<T>(pub(super) Arc<Core<T>>);

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Reader<T> {
    /// The value of `id`. `load` reads it from your origin, and gives `Ok(None)` if there is no such id.
    ///
    /// `load` may run after this call has returned, and more than once, so it owns what it uses:
    /// write `move || async move { … }` around a clone of your pool. If this call is cancelled, a
    /// load that has begun still finishes for the other callers, and its lock is released.
    ///
    /// # Errors
    ///
    /// [`Error::Busy`], [`Error::Load`] or [`Error::InvalidId`].
    pub async fn get<Fut, E>(
        &self,
        id: impl Display,
        load: impl FnOnce() -> Fut + Clone + Send + Sync + 'static,
    ) -> Result<Served<T>, Error>
    where
        Fut: Future<Output = Result<Option<T>, E>> + Send + 'static,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        let (core, id) = (&self.0, id.to_string());
        let answer = if let Some(served) = core.local_hit(&id) {
            Ok(served)
        } else {
            core.check(&id)?;
            match core.read_one(&id).await {
                Found::Fresh(value) => Ok(Served { value, source: Source::Redis }),
                // Boxed, so that a hit does not pay for the size of this future.
                found => Box::pin(core.resolve(&[&id], vec![found], loader::of_one(load))).await.remove(0),
            }
        };
        core.count(&id, &answer);
        answer
    }

    /// The values of `ids`, in their order, as [`get`](Self::get) would give them.
    ///
    /// `load` is given the ids that need loading, 500 at most, and returns a pair of id and value
    /// for each that exists, in any order: a `Vec` or a `HashMap` will do.
    pub async fn get_many<Id, Fut, Rows, E>(
        &self,
        ids: impl IntoIterator<Item = Id>,
        load: impl FnOnce(Vec<Id>) -> Fut + Clone + Send + Sync + 'static,
    ) -> Vec<Result<Served<T>, Error>>
    where
        Id: Display + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Rows, E>> + Send + 'static,
        Rows: IntoIterator<Item = (Id, T)>,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        let core = &self.0;
        let (mut asked, mut typed, mut unread) = (Vec::new(), HashMap::new(), Vec::new());
        for id in ids {
            let text = id.to_string();
            let at_once = core.check(&text).map(|()| core.local_hit(&text)).transpose();
            if at_once.is_none() && typed.insert(text.clone(), id).is_none() {
                unread.push(text.clone());
            }
            asked.push((text, at_once));
        }
        let unread: Vec<&str> = unread.iter().map(String::as_str).collect();
        let answers = core.resolve(&unread, core.read(&unread).await, loader::of_many(typed, load)).await;
        let answers: HashMap<&str, Answer<T>> = unread.into_iter().zip(answers).collect();
        let answer = |(id, at_once): (String, Option<Answer<T>>)| {
            let answer = at_once.unwrap_or_else(|| answers[&*id].clone());
            core.count(&id, &answer);
            answer
        };
        asked.into_iter().map(answer).collect()
    }

    /// Copies what Redis has of `ids` into the local cache, and returns how many that was. It
    /// loads nothing, so every process of a fleet can do it at start.
    pub async fn warm(&self, ids: impl IntoIterator<Item = impl Display>) -> usize {
        let core = &self.0;
        let wanted = |id: &String| core.local.is_some() && core.check(id).is_ok();
        let ids: Vec<String> = ids.into_iter().map(|id| id.to_string()).filter(wanted).collect();
        let found = core.read(&ids.iter().map(String::as_str).collect::<Vec<_>>()).await;
        found.iter().filter(|found| !matches!(found, Found::Not(_))).count()
    }

    /// Drops the cached value of `id`. Call it after your change has committed.
    ///
    /// If the key is being filled just then, this waits for that load, up to
    /// [`max_wait`](crate::ReaderBuilder::max_wait), and drops its value too.
    ///
    /// # Errors
    ///
    /// [`Error::Redis`], in which case other processes may go on serving the old value, or [`Error::InvalidId`].
    pub async fn invalidate(&self, id: impl Display) -> Result<(), Error> {
        let (core, id) = (&self.0, id.to_string());
        core.check(&id)?;
        let deleted = core.delete(&id).await;
        core.flights.close(&id);
        core.local.iter().for_each(|local| local.remove(&id));
        deleted.map_err(Error::redis)
    }

    /// Adds a new id to the [Bloom filter](crate::ReaderBuilder::bloom_filter). Call it before the
    /// transaction that creates the id commits, so that there is no moment at which it is refused.
    ///
    /// # Errors
    ///
    /// [`Error::Redis`], in which case the id may be refused until the filter is next rebuilt, or
    /// [`Error::InvalidId`].
    pub async fn add_id(&self, id: impl Display) -> Result<(), Error> {
        let (core, id) = (&self.0, id.to_string());
        core.check(&id)?;
        core.store().bloom_add(&core.spec().key, &[&id]).await.map_err(Error::redis)
    }
}

impl<T> Clone for Reader<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Reader<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("key", &self.0.spec().key.as_str()).finish_non_exhaustive()
    }
}
