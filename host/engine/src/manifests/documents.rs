//! Splits YAML or JSON text into objects, through documents and lists.

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Options, UserMessageFormatter};

use super::files::MOST_BYTES;
use super::{Flaw, lines};

const MOST_DEPTH: usize = 100;
/// What aliases may expand to.
const MOST_REPLAYED_EVENTS: usize = 1_000_000;

pub fn for_each_object(text: &str, mut take: impl FnMut(Value) -> Result<(), Flaw>) -> Result<()> {
    for (index, document) in parse::<Value>(text)?.into_iter().enumerate() {
        visit(document, None, &mut take).map_err(|Flaw { path, message }| {
            let line = lines::line_of(text, index, &path);
            let field =
                if path.is_empty() { String::new() } else { format!("{}: ", path.join(".")) };
            anyhow!("line {line}: {field}{message}")
        })?;
    }
    Ok(())
}

/// Leaves out empty documents.
pub(super) fn parse<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    serde_saphyr::from_multiple_with_options(text, options())
        .map_err(|error| anyhow!("{}", error.render_with_formatter(&UserMessageFormatter)))
}

/// The size of the file bounds everything but nesting and aliases.
fn options() -> Options {
    let size = MOST_BYTES as usize;
    serde_saphyr::options! {
        with_snippet: false,
        // As kubectl reads them. Helm charts often repeat a label.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_REPLAYED_EVENTS },
        budget: serde_saphyr::budget! {
            max_depth: MOST_DEPTH,
            max_documents: size,
            max_events: size,
            max_nodes: size,
            max_aliases: size,
            max_anchors: size,
            max_merge_keys: size,
            max_total_scalar_bytes: size,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// `implied` is the kind of a typed list's items, which the API server leaves out.
fn visit(
    mut value: Value,
    implied: Option<(&Value, &str)>,
    take: &mut impl FnMut(Value) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    let within = |step: String| {
        move |mut flaw: Flaw| {
            flaw.path.insert(0, step);
            flaw
        }
    };
    let flaw = |message: &str| Err(Flaw { path: Vec::new(), message: message.to_owned() });
    let object = match &mut value {
        Value::Null => return Ok(()),
        Value::Object(object) if object.is_empty() => return Ok(()),
        Value::Object(object) => object,
        Value::Array(items) => {
            let mut items = std::mem::take(items).into_iter().enumerate();
            return items.try_for_each(|(index, item)| {
                visit(item, implied, take).map_err(within(index.to_string()))
            });
        }
        _ => return flaw("expected a Kubernetes object, and found plain text"),
    };
    if let Some((version, kind)) = implied {
        object.entry("apiVersion").or_insert_with(|| version.clone());
        object.entry("kind").or_insert_with(|| kind.into());
    }
    let Some(kind) = object.get("kind").and_then(Value::as_str).map(str::to_owned) else {
        return flaw("the object has no kind");
    };
    if let Some((item_kind, items)) =
        kind.strip_suffix("List").and_then(|it| Some((it, object.remove("items")?)))
    {
        let implied = Some((&value["apiVersion"], item_kind)).filter(|_| !item_kind.is_empty());
        return visit(items, implied, take).map_err(within("items".to_owned()));
    }

    settle_nulls(&mut value, false);
    take(value)
}

/// As the API server reads it: a null field is absent, and a null label or annotation is empty.
fn settle_nulls(value: &mut Value, holds_text: bool) {
    match value {
        Value::Null if holds_text => *value = "".into(),
        Value::Array(items) => items.iter_mut().for_each(|item| settle_nulls(item, false)),
        Value::Object(object) if holds_text => {
            object.values_mut().for_each(|item| settle_nulls(item, true))
        }
        Value::Object(object) => {
            object.retain(|_, item| !item.is_null());
            for (key, item) in object {
                settle_nulls(item, matches!(key.as_str(), "labels" | "annotations" | "selector"));
            }
        }
        _ => {}
    }
}
