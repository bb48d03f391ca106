//! Removes credentials, and the fields that a grant strips, from a reply.

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

/// Blanking anything shorter would mangle ordinary words and numbers in the reply.
const SHORTEST_HIDDEN: usize = 8;

/// Blanks what the request carried, where a cloud has echoed it.
pub fn hide(text: String, secrets: &[SecretString]) -> String {
    let secrets = secrets
        .iter()
        .map(ExposeSecret::expose_secret)
        .filter(|secret| secret.len() >= SHORTEST_HIDDEN);
    secrets.fold(text, |text, secret| {
        if text.contains(secret) { text.replace(secret, "[redacted]") } else { text }
    })
}

pub fn strip(body: String, fields: &[String]) -> String {
    if !fields.iter().any(|field| body.contains(field)) {
        return body;
    }
    match serde_json::from_str(&body) {
        Ok(mut value) => {
            remove(&mut value, fields);
            value.to_string()
        }
        // A reply that was cut short still holds the secret.
        Err(_) => "[withheld: the reply names a stripped field and is not JSON]".to_owned(),
    }
}

fn remove(value: &mut Value, fields: &[String]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| remove(item, fields)),
        Value::Object(object) => {
            object.retain(|key, _| !fields.contains(key));
            object.values_mut().for_each(|item| remove(item, fields));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_goes_at_any_depth_and_from_a_broken_reply() {
        let stripped = |body: &str| strip(body.to_owned(), &["password".to_owned()]);
        assert_eq!(stripped(r#"[{"a":{"password":"x","b":1}}]"#), r#"[{"a":{"b":1}}]"#);
        assert!(!stripped(r#"{"password":"hunter2","#).contains("hunter2"));
        assert_eq!(stripped("<html>"), "<html>");
    }
}
