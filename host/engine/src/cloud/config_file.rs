//! Reads a `--cloud-config` file into keys and values.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde_json::{Map, Value};

use crate::model::Pairs;
use crate::model::grant::ConfigFormat;

/// An INI key is `section.name` in lower case. Errors never quote the file, which holds
/// credentials.
pub fn read(path: &Path, format: ConfigFormat) -> Result<Pairs> {
    let parsed = std::fs::read(path).map_err(Into::into).and_then(|bytes| {
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        match format {
            ConfigFormat::Ini => ini(&text),
            ConfigFormat::Json => json(&text),
        }
    });
    parsed.with_context(|| format!("--cloud-config {}", path.display()))
}

fn ini(text: &str) -> Result<Pairs> {
    let file = gix_config::File::try_from(text).map_err(|error| {
        anyhow!("line {} is not `[section]`, `name = value` or a comment", error.line_number())
    })?;
    let mut pairs = Pairs::new();
    for section in file.sections().filter(|section| section.header().subsection_name().is_none()) {
        for name in section.value_names() {
            // A name with no `=` is a flag that is on.
            let value = section.value(&name).map_or("true".to_owned(), |value| value.to_string());
            pairs.insert(format!("{}.{name}", section.header().name()).to_lowercase(), value);
        }
    }
    Ok(pairs)
}

fn json(text: &str) -> Result<Pairs> {
    let object: Map<String, Value> = serde_json::from_str(text).map_err(|error| {
        anyhow!("line {}, column {}: not a JSON object", error.line(), error.column())
    })?;
    let pair = |(key, value)| match value {
        Value::Null => None,
        Value::String(text) => Some((key, text)),
        other => Some((key, other.to_string())),
    };
    Ok(object.into_iter().filter_map(pair).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ini_ignores_case_comments_and_quotes() {
        let pairs = ini(
            "; note\r\n[Global]\r\nAPI-URL = \"http://x;y\" # why\r\nflag\r\n[global \"x\"]\r\nflag=no\r\n",
        );
        let expected = [("global.api-url", "http://x;y"), ("global.flag", "true")];
        assert_eq!(pairs.unwrap(), expected.map(|(key, value)| (key.into(), value.into())).into());
    }

    #[test]
    fn an_error_gives_the_line_and_not_its_text() {
        for error in [ini("[global]\nsecret_key: hunter2\n"), json("\n\"hunter2\"")] {
            let message = error.unwrap_err().to_string();
            assert!(message.contains("line 2") && !message.contains("hunter2"), "{message}");
        }
    }
}
