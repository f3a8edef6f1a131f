//! Reading what keys hold, of any type. No read returns more than a collection may have.

use redis::{FromRedisValue as _, Pipeline};

use super::{
    Key, PerKey, Store, StoreError, ValueSize,
    inspect::{KEY_WEIGHT, array, ask_all},
};
use crate::model::{Content, GroupSpec, KeyTemplate, MOST_ELEMENTS, Millis, RedisType, Value};

/// A key, and the type that it is believed to have.
struct Typed<'a>(&'a Key<'a>, RedisType);

impl<'a> AsRef<Key<'a>> for Typed<'a> {
    fn as_ref(&self) -> &Key<'a> {
        self.0
    }
}

impl Store {
    /// The bytes of each key that is a string.
    pub async fn values(&self, keys: &[&Key<'_>], size: &ValueSize) -> PerKey<Option<Vec<u8>>> {
        let bytes = |value| if let redis::Value::BulkString(bytes) = value { Some(bytes) } else { None };
        let values = self.for_each_read(
            keys,
            |_| KEY_WEIGHT + size.get(),
            |part, _, pipeline| ask_all("MGET", part, pipeline),
            |_, replies| Ok(array(&mut replies.into_iter())?.into_iter().map(bytes).collect()),
        );
        values.await
    }

    /// What each key holds, as far as the group has a use for it.
    pub async fn contents(&self, spec: &GroupSpec, keys: &[&Key<'_>], size: &ValueSize) -> PerKey<Content> {
        if spec.kind != RedisType::String && spec.null_value.is_none() {
            let typed: Vec<_> = keys.iter().map(|key| Typed(key, spec.kind)).collect();
            let contents = self.collections(&typed, size).await;
            // One key of another type fails its whole request.
            if !contents.iter().any(|content| content.as_ref().is_err_and(StoreError::is_refusal)) {
                return contents;
            }
        }
        self.any_contents(keys, |kind| spec.reads(kind), size).await
    }

    /// The value of any key, with the TTL that it has left. A collection that is too large is an error.
    pub async fn read_value(&self, name: &str) -> Result<Option<(Value, Option<Millis>)>, StoreError> {
        let key = self.key(&KeyTemplate::new("{id}"), name);
        let content = self.any_contents(&[&key], |_| true, &ValueSize::default()).await.pop();
        let left: Millis = self.query(redis::cmd("PTTL").arg(name)).await?;
        match content.transpose()? {
            Some(Content::Value(value)) if left != -2 => Ok(Some((value, (left >= 0).then_some(left)))),
            Some(Content::Unread(kind)) => Err(StoreError::new(format!(
                "the key is a {kind} that is too large, or of a type that keepwarm does not write"
            ))),
            _ => Ok(None),
        }
    }

    async fn any_contents(
        &self,
        keys: &[&Key<'_>],
        wanted: impl Fn(RedisType) -> bool,
        size: &ValueSize,
    ) -> PerKey<Content> {
        let strings = self.values(keys, size).await;
        let rest: Vec<&Key<'_>> =
            keys.iter().zip(&strings).filter(|(_, bytes)| **bytes == Ok(None)).map(|(key, _)| *key).collect();
        let mut rest = self.other_types(&rest, wanted, size).await.into_iter();
        let content = |bytes: Result<Option<Vec<u8>>, _>| match bytes? {
            Some(bytes) => Ok(Content::Value(bytes.into())),
            None => rest.next().unwrap_or(Ok(Content::Absent)),
        };
        strings.into_iter().map(content).collect()
    }

    /// What each key holds that was not a string a moment ago. One that is a string now was absent then.
    pub(super) async fn other_types(
        &self,
        keys: &[&Key<'_>],
        wanted: impl Fn(RedisType) -> bool,
        size: &ValueSize,
    ) -> PerKey<Content> {
        let names = self.for_each_part(
            keys,
            |_| KEY_WEIGHT,
            |part, _, pipeline| part.items.iter().for_each(|key| _ = pipeline.cmd("TYPE").arg(&key.name)),
            |_, replies| Ok(Vec::<String>::from_redis_value(redis::Value::Array(replies))?),
        );
        let names = names.await;
        let to_read = |name: &str| RedisType::named(name).filter(|&kind| kind != RedisType::String && wanted(kind));
        let typed = keys.iter().zip(&names).filter_map(|(key, name)| Some(Typed(key, to_read(name.as_ref().ok()?)?)));
        let mut collections = self.collections(&typed.collect::<Vec<_>>(), size).await.into_iter();
        let content = |name: Result<String, _>| match name? {
            name if to_read(&name).is_some() => collections.next().unwrap_or(Ok(Content::Absent)),
            name if name == "string" || name == "none" => Ok(Content::Absent),
            name => Ok(Content::Unread(name)),
        };
        names.into_iter().map(content).collect()
    }

    async fn collections(&self, keys: &[Typed<'_>], size: &ValueSize) -> PerKey<Content> {
        let collections = self.for_each_read(
            keys,
            |_| KEY_WEIGHT + 2 * size.get(),
            |part, _, pipeline| part.items.iter().for_each(|typed| typed.ask(pipeline)),
            |part, replies| {
                let contents: Vec<_> =
                    part.items.iter().zip(replies).map(|(typed, reply)| typed.read(reply)).collect::<Result<_, _>>()?;
                size.learn(contents.iter().filter_map(Content::value).map(|value| value.bytes().len()));
                Ok(contents)
            },
        );
        collections.await
    }
}

impl Typed<'_> {
    /// Asks for one element more than the limit. Asked for more than it has, a collection gives all that it has.
    fn ask(&self, pipeline: &mut Pipeline) {
        let name = &self.0.name;
        match self.1 {
            RedisType::Hash => pipeline.cmd("HRANDFIELD").arg(name).arg(MOST_ELEMENTS + 1).arg("WITHVALUES"),
            RedisType::Set => pipeline.cmd("SRANDMEMBER").arg(name).arg(MOST_ELEMENTS + 1),
            RedisType::Zset => pipeline.cmd("ZRANGE").arg(name).arg(0).arg(MOST_ELEMENTS).arg("WITHSCORES"),
            RedisType::List | RedisType::String => pipeline.cmd("LRANGE").arg(name).arg(0).arg(MOST_ELEMENTS),
        };
    }

    fn read(&self, reply: redis::Value) -> Result<Content, StoreError> {
        let mut items = Vec::new();
        flatten(reply, &mut items)?;
        Ok(match Value::from_items(self.1, &items) {
            _ if items.is_empty() => Content::Absent,
            Some(value) if !value.is_too_large() => Content::Value(value),
            _ => Content::Unread(self.1.name().into()),
        })
    }
}

/// Under RESP3 pairs are nested, and scores are numbers.
fn flatten(reply: redis::Value, items: &mut Vec<Vec<u8>>) -> Result<(), StoreError> {
    match reply {
        redis::Value::BulkString(item) => items.push(item),
        redis::Value::Double(score) => items.push(score.to_string().into()),
        redis::Value::Array(inner) | redis::Value::Set(inner) => {
            items.reserve(inner.len());
            return inner.into_iter().try_for_each(|item| flatten(item, items));
        }
        _ => return Err(StoreError::unexpected_reply()),
    }
    Ok(())
}
