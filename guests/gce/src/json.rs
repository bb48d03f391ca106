//! Reads JSON the way Google writes it: what is empty is left out.

use serde_json::Value;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn text_or<'a>(value: &'a Value, default: &'a str) -> &'a str {
    value.as_str().filter(|text| !text.is_empty()).unwrap_or(default)
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn texts(value: &Value) -> impl Iterator<Item = &str> {
    items(value).iter().map(text)
}

/// An object with these fields, less the null ones. It makes far less code than `json!`.
pub fn object(fields: &[(&str, Value)]) -> Value {
    let mut object = serde_json::Map::new();
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        object.insert((*name).to_owned(), value.clone());
    }
    object.into()
}

pub fn list_of(item: impl Into<Value>) -> Value {
    Value::Array(vec![item.into()])
}

pub type Set<'a> = std::collections::BTreeSet<&'a str>;

/// Unlike `collect`, brings no sort into the component.
pub fn set<'a>(items: impl IntoIterator<Item = &'a str>) -> Set<'a> {
    let mut set = Set::new();
    set.extend(items);
    set
}
