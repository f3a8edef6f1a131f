//! Checks what a group makes of its rows: `type`, `value` and `omit`.

use super::{
    error::{Field, Problem},
    raw,
    scalar::TextOr,
    settings::Shape,
};
use crate::model::RedisType;

pub(super) fn shape(at: &Field, raw: &mut raw::Group, kind: RedisType) -> Result<Shape, Problem> {
    let fitting = match kind {
        RedisType::String => "row, rows or {column: NAME}",
        RedisType::Hash => "row, or {field: NAME, column: NAME}, for type: hash",
        RedisType::List | RedisType::Set => "rows or {column: NAME}, for a list or a set",
        RedisType::Zset => "{column: NAME, score: NAME}, for type: zset",
    };
    let refuse = |problem: String| Err(at.child("value").problem(problem));
    let shape = match raw.value.take() {
        None if matches!(kind, RedisType::List | RedisType::Set) => Shape::Rows,
        None => Shape::Row,
        Some(TextOr::Text(word)) if word.eq_ignore_ascii_case("row") => Shape::Row,
        Some(TextOr::Text(word)) if word.eq_ignore_ascii_case("rows") => Shape::Rows,
        Some(TextOr::Text(word)) => return refuse(format!("({word}) must be {fitting}")),
        Some(TextOr::Other(raw::Column { column, field, score })) => match (column.0, field, score) {
            (column, None, None) => Shape::Column(column),
            (column, Some(field), None) => Shape::Fields { field: field.0, column },
            (column, None, Some(score)) => Shape::Scored { column, score: score.0 },
            _ => return refuse("has both field, for a hash, and score, for a sorted set; keep one".into()),
        },
    };
    match (&shape, kind) {
        (Shape::Row, RedisType::String | RedisType::Hash)
        | (Shape::Rows | Shape::Column(_), RedisType::String | RedisType::List | RedisType::Set)
        | (Shape::Fields { .. }, RedisType::Hash)
        | (Shape::Scored { .. }, RedisType::Zset) => Ok(shape),
        (Shape::Fields { .. }, RedisType::String) => refuse("has a field, which needs `type: hash`".into()),
        (Shape::Scored { .. }, RedisType::String) => refuse("has a score, which needs `type: zset`".into()),
        _ => refuse(format!("must be {fitting}")),
    }
}

pub(super) fn omitted(at: &Field, raw: &mut raw::Group, shape: &Shape) -> Result<Vec<String>, Problem> {
    let unused = raw.omit.is_some() && !shape.named_columns().is_empty();
    at.forbid(&[("omit", unused)], "has no use, since only the columns that value names are stored")?;
    Ok(raw.omit.take().map(TextOr::into_texts).unwrap_or_default())
}
