//! YAML scalars, read as text so that `007` stays `007`, with `${VAR}` filled in.

use std::{borrow::Cow, collections::HashSet, fmt, marker::PhantomData, net::SocketAddr, time::Duration};

use chrono_tz::Tz;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, IntoDeserializer, MapAccess, Visitor},
};

use crate::model::{LockKind, Millis, Mode, NEVER, RedisType, TimeFormat, millis};

/// A value that is written as one piece of text.
pub trait FromText: Sized {
    const EXPECTED: &'static str;

    fn from_text(text: &str) -> Option<Self>;

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number", "boolean"]})
    }
}

#[derive(Clone, Debug)]
pub struct Scalar<T>(pub T);

pub type Text = Scalar<String>;

impl<'de, T: FromText> Deserialize<'de> for Scalar<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Read<T>(PhantomData<T>);
        impl<T: FromText> Visitor<'_> for Read<T> {
            type Value = Scalar<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(T::EXPECTED)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Scalar<T>, E> {
                // With no space after its colon, a field becomes part of the text before it.
                if text.split_whitespace().skip(1).any(is_secret_field) {
                    return Err(E::custom("runs on into a password; put a space after the colon of that field"));
                }
                let filled = expand(text, |name| std::env::var(name).ok()).map_err(E::custom)?;
                T::from_text(&filled).map(Scalar).ok_or_else(|| E::custom(format!("{text:?} is not {}", T::EXPECTED)))
            }
        }
        deserializer.deserialize_str(Read(PhantomData))
    }
}

impl<T: FromText> JsonSchema for Scalar<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::EXPECTED.into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::schema(generator)
    }
}

fn is_secret_field(word: &str) -> bool {
    // Two colons are a cast in SQL.
    word.split_once(':').is_some_and(|(name, rest)| matches!(name, "password" | "secret_key") && !rest.starts_with(':'))
}

/// Fills in `${NAME}` and `${NAME:-default}`. `$${` is a literal `${`.
pub(super) fn expand(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Cow<'_, str>, String> {
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            out.extend([before, "${"]);
            rest = after;
            continue;
        }
        let malformed =
            || "has a ${ that does not start ${NAME} or ${NAME:-default}; write $${ for the text itself".to_owned();
        let (inside, after) = after.split_once('}').ok_or_else(malformed)?;
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') || inside.contains("${") {
            return Err(malformed());
        }
        let value =
            variable(name).filter(|value| !value.is_empty() || default.is_none()).or(default.map(str::to_owned));
        let unset = || format!("the environment variable {name} is not set; set it, or write ${{{name}:-default}}");
        out.extend([before, &value.ok_or_else(unset)?]);
        rest = after;
    }
    Ok(if out.is_empty() && rest.len() == text.len() { text.into() } else { (out + rest).into() })
}

/// A span of time.
#[derive(Clone, Copy, Debug)]
pub struct Span(pub Millis);

/// A span of time, or `forever`.
#[derive(Clone, Copy, Debug)]
pub struct SpanOrForever(pub Millis);

/// A share, from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Percent(pub f64);

/// A number of bytes.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub usize);

/// How a value is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FormatName {
    /// JSON with a logical expiry around the value.
    Envelope,
    /// The bare value, with a real TTL.
    Plain,
    /// Whatever the app itself builds, of any Redis type.
    App,
}

macro_rules! from_text {
    ($($kind:ty, $expected:literal, $parse:expr;)*) => {$(
        impl FromText for $kind {
            const EXPECTED: &'static str = $expected;

            fn from_text(text: &str) -> Option<Self> {
                let parse: fn(&str) -> Option<Self> = $parse;
                parse(text)
            }
        }
    )*};
}

from_text! {
    String, "text (in quotes, if it starts with { or [)", |text| Some(text.to_owned());
    usize, "a whole number", |text| text.parse().ok();
    f64, "a number", |text| text.parse().ok().filter(|number: &f64| number.is_finite());
    bool, "true or false", |text| text.to_ascii_lowercase().parse().ok();
    Tz, "a time zone such as Asia/Shanghai or UTC", |text| text.parse().ok();
    SocketAddr, "an IP address and a port, such as 127.0.0.1:9464", |text| text.replace("localhost:", "127.0.0.1:").parse().ok();
    Span, "a duration with its unit, such as 500ms, 30s, 10m or 2h", |text| span(text).map(Span);
    SpanOrForever, "a duration such as 30m or 24h, or forever", |text| {
        if text.eq_ignore_ascii_case("forever") { Some(NEVER) } else { span(text) }.map(SpanOrForever)
    };
    Percent, "a percentage from 0% to 100%, such as 10%", |text| {
        let number: f64 = text.strip_suffix('%').or((text == "0").then_some(text))?.trim().parse().ok()?;
        (0.0..=100.0).contains(&number).then_some(Percent(number / 100.0))
    };
    Size, "a size such as 512KB or 8MB", |text| {
        let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let shift = match unit.trim().to_ascii_lowercase().as_str() {
            "" | "b" => 0,
            "kb" | "kib" => 10,
            "mb" | "mib" => 20,
            _ => return None,
        };
        number.parse::<usize>().ok()?.checked_mul(1 << shift).map(Size)
    };
}

fn span(text: &str) -> Option<Millis> {
    // To humantime `30M` is thirty months, which nobody means for a cache.
    let span: Duration = humantime::parse_duration(&text.to_ascii_lowercase()).ok()?;
    Some(millis(span).min(NEVER - 1))
}

macro_rules! words {
    ($($kind:ty, $expected:literal;)*) => {$(
        impl FromText for $kind {
            const EXPECTED: &'static str = $expected;

            fn from_text(text: &str) -> Option<Self> {
                Self::deserialize(text.to_ascii_lowercase().into_deserializer()).map_err(|_: de::value::Error| ()).ok()
            }

            fn schema(generator: &mut SchemaGenerator) -> Schema {
                json_schema!({"anyOf": [generator.subschema_for::<Self>(), {"type": "string", "pattern": "\\$\\{"}]})
            }
        }
    )*};
}

words! {
    FormatName, "envelope, plain or app";
    RedisType, "string, hash, list, set or zset";
    Mode, "reload or extend";
    LockKind, "string or redisson";
    TimeFormat, "epoch_ms, epoch_s, rfc3339, iso_local or datetime_local";
}

/// A map that keeps its order, and refuses a name that is given twice.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(inline)]
pub struct Named<T>(#[schemars(with = "std::collections::BTreeMap<String, T>")] pub Vec<(String, T)>);

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Read<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Read<T> {
            type Value = Named<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("names, each followed by a colon and its settings")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Named<T>, A::Error> {
                let (mut entries, mut seen) = (Vec::new(), HashSet::new());
                while let Some(name) = map.next_key::<String>()? {
                    if name == "<<" {
                        return Err(de::Error::unknown_field("<<", &[]));
                    }
                    if !seen.insert(name.clone()) {
                        return Err(de::Error::custom(format!("{name:?} is given twice; rename or remove one")));
                    }
                    entries.push((name, map.next_value()?));
                }
                Ok(Named(entries))
            }
        }
        deserializer.deserialize_map(Read(PhantomData))
    }
}

/// Either one piece of text, or a list or map of the form `T`.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(inline, untagged)]
pub enum TextOr<T> {
    Text(String),
    Other(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Read<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Read<T> {
            type Value = TextOr<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<TextOr<T>, E> {
                Text::deserialize(text.into_deserializer()).map(|text| TextOr::Text(text.0))
            }

            // A column may be called 2027.
            fn visit_u64<E: de::Error>(self, number: u64) -> Result<TextOr<T>, E> {
                Ok(TextOr::Text(number.to_string()))
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<TextOr<T>, A::Error> {
                T::deserialize(de::value::SeqAccessDeserializer::new(items)).map(TextOr::Other)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<TextOr<T>, A::Error> {
                T::deserialize(de::value::MapAccessDeserializer::new(map)).map(TextOr::Other)
            }
        }
        deserializer.deserialize_any(Read(PhantomData))
    }
}

/// One name, or a list of them.
pub type Names = TextOr<Vec<Text>>;

impl Names {
    pub fn into_texts(self) -> Vec<String> {
        match self {
            Self::Text(text) => vec![text],
            Self::Other(texts) => texts.into_iter().map(|text| text.0).collect(),
        }
    }
}

/// Like [`TextOr`], for text that YAML may take for a null, a number or a boolean.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(inline, untagged)]
pub enum TextOrMap<T> {
    Text(Text),
    Map(T),
    /// Its spelling is not known.
    Unquoted,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOrMap<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Read<T>(PhantomData<T>);
        macro_rules! unquoted {
            ($($visit:ident($($kind:ty)?)),*) => {$(
                fn $visit<E: de::Error>(self, $(_: $kind)?) -> Result<TextOrMap<T>, E> {
                    Ok(TextOrMap::Unquoted)
                }
            )*};
        }
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Read<T> {
            type Value = TextOrMap<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(String::EXPECTED)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<TextOrMap<T>, E> {
                Text::deserialize(text.into_deserializer()).map(TextOrMap::Text)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<TextOrMap<T>, A::Error> {
                T::deserialize(de::value::MapAccessDeserializer::new(map)).map(TextOrMap::Map)
            }

            unquoted!(visit_unit(), visit_bool(bool), visit_f64(f64));
            unquoted!(visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128));
        }
        deserializer.deserialize_any(Read(PhantomData))
    }
}

/// Addresses, as a list or with commas between them, so that one variable can hold them all.
pub type Addresses = TextOr<Vec<Text>>;

impl Addresses {
    pub fn into_vec(self) -> Vec<String> {
        let texts = match self {
            Self::Text(text) => text.split(',').map(|url| url.trim().to_owned()).collect(),
            list => list.into_texts(),
        };
        texts.into_iter().filter(|url| !url.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_filled_in_once_and_other_dollars_stay() {
        let variable = |name: &str| [("A", "${B}"), ("EMPTY", "")].iter().find(|v| v.0 == name).map(|v| v.1.to_owned());
        for (text, filled) in [
            ("x${A}y", "x${B}y"),
            ("${B:-redis://h:1}", "redis://h:1"),
            ("${EMPTY:-d}${EMPTY}", "d"),
            ("${EMPTY}", ""),
            ("$1 $$ $${A}", "$1 $$ ${A}"),
        ] {
            assert_eq!(expand(text, variable).unwrap(), filled);
        }
        assert!(expand("${B}", variable).unwrap_err().contains("B is not set"));
        assert!(expand("${A", variable).is_err());
    }

    #[test]
    fn a_capital_m_is_minutes_and_a_bare_number_is_refused() {
        assert_eq!(span("30M"), Some(1_800_000));
        assert_eq!(span("1h 30m"), Some(5_400_000));
        assert_eq!(span("30"), None);
    }

    #[test]
    fn no_text_makes_a_scalar_panic() {
        let mut random = fastrand::Rng::with_seed(7);
        let pieces = ["${", "}", "$", ":-", "A", "é", "9999999999999999999", "1", "%", "mb", "y", "-", ".", " "];
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            if !text.contains("${") {
                assert_eq!(expand(&text, |_| None).unwrap(), text);
            }
            let _ = (expand(&text, |_| Some("v".into())), Size::from_text(&text));
            assert!(Span::from_text(&text).is_none_or(|span| (0..NEVER).contains(&span.0)));
            assert!(Percent::from_text(&text).is_none_or(|share| (0.0..=1.0).contains(&share.0)));
        }
    }
}
