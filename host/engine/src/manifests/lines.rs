//! Finds the line of a field. Positions are costly to keep, so the text is read again for an error.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use super::documents;

/// A value's children, each under its key or index.
#[derive(Default)]
struct Tree(Vec<(String, Spanned<Tree>)>);

/// The line of the field, or of its nearest parent that is written.
pub fn line_of(text: &str, document: usize, path: &[String]) -> u64 {
    let documents = documents::parse::<Spanned<Tree>>(text).unwrap_or_default();
    let Some(mut node) = documents.get(document) else { return 1 };
    for step in path {
        match node.value.0.iter().rfind(|(key, _)| key == step) {
            Some((_, child)) => node = child,
            None => break,
        }
    }
    node.defined.line()
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! leaves {
    ($($method:ident($($scalar:ty)?))*) => {$(
        fn $method<E>(self $(, _: $scalar)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Tree {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("any value")
    }

    leaves! { visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str) visit_unit() visit_none() }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.0.push((self.0.len().to_string(), item));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
