//! Reads a `--cloud-config` file. Errors never quote a value, since it holds credentials.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use gix_config::parse::{EventRef, Events};
use serde_json::{Map, Value};

use crate::model::grant::{ConfigFormat, ValueType};

/// Each key with its values in order. `None` is an INI name with no `=`. An INI key is
/// `section.name` in lower case.
#[derive(Debug, Default)]
pub struct ConfigFile(BTreeMap<String, Vec<Option<String>>>);

impl ConfigFile {
    pub fn read(path: &Path, format: ConfigFormat) -> Result<Self> {
        let parsed = std::fs::read(path).map_err(Into::into).and_then(|bytes| {
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            match format {
                ConfigFormat::Ini => Self::ini(&text),
                ConfigFormat::Json => Self::json(&text),
            }
        });
        parsed.with_context(|| format!("--cloud-config {}", path.display()))
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// The last value wins, except in a list, whose items come one to a line.
    pub fn get(&self, key: &str, kind: ValueType) -> Result<Option<String>> {
        let Some((values, last)) =
            self.0.get(key).and_then(|values| Some((values, values.last()?)))
        else {
            return Ok(None);
        };
        Ok(Some(match (kind, last) {
            (ValueType::Text, Some(text)) => text.clone(),
            (ValueType::Text, None) => bail!("--cloud-config: {key} has no `= VALUE`"),
            (ValueType::Boolean, last) => {
                match last.as_deref().unwrap_or("true").to_lowercase().as_str() {
                    "true" | "yes" | "on" | "1" => "true".to_owned(),
                    "false" | "no" | "off" | "0" => "false".to_owned(),
                    _ => bail!("--cloud-config: {key} must be true or false"),
                }
            }
            (ValueType::List, _) => {
                // A bare name clears what came before it.
                let items = values.rsplit(Option::is_none).next().into_iter().flatten().flatten();
                items.filter(|item| !item.is_empty()).cloned().collect::<Vec<_>>().join("\n")
            }
        }))
    }

    fn ini(text: &str) -> Result<Self> {
        let events = Events::from_str(text).map_err(|error| {
            anyhow!("line {} is not `[section]`, `name = value` or a comment", error.line_number())
        })?;
        let early = |event| matches!(event, EventRef::SectionValueName(_));
        ensure!(!events.frontmatter().any(early), "a name comes before the first `[section]`");
        let mut file = Self::default();
        let (mut section, mut key, mut written) = (String::new(), String::new(), None::<Vec<u8>>);
        for event in events.iter() {
            match event {
                EventRef::SectionHeader { name, subsection_name, .. } => {
                    section = subsection_name
                        .map_or(name.to_string(), |subsection| format!("{name}.{subsection}"));
                }
                EventRef::SectionValueName(name) => {
                    key = format!("{section}.{name}").to_lowercase()
                }
                EventRef::KeyValueSeparator => written = Some(Vec::new()),
                EventRef::ValueNotDone(part) => {
                    written.get_or_insert_default().extend_from_slice(part)
                }
                EventRef::Value(part) | EventRef::ValueDone(part) => {
                    let unquoted = |start: Vec<u8>| {
                        gix_config::value::normalize(&[&start[..], part].concat()[..]).to_string()
                    };
                    file.0.entry(key.clone()).or_default().push(written.take().map(unquoted));
                }
                _ => {}
            }
        }
        Ok(file)
    }

    fn json(text: &str) -> Result<Self> {
        let object: Map<String, Value> = serde_json::from_str(text).map_err(|error| {
            anyhow!("line {}, column {}: not a JSON object", error.line(), error.column())
        })?;
        let text =
            |value: &Value| Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        let values = |value: Value| match value {
            Value::Null => Vec::new(),
            Value::Array(items) => items.iter().map(text).collect(),
            scalar => vec![text(&scalar)],
        };
        Ok(Self(object.into_iter().map(|(key, value)| (key, values(value))).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::ValueType::*;
    use super::*;

    fn get(lines: &str, kind: ValueType) -> Result<String> {
        Ok(ConfigFile::ini(&format!("; note\r\n[Global]\r\n{lines}"))?
            .get("global.key", kind)?
            .unwrap())
    }

    #[test]
    fn ini_values_read_as_gcfg_reads_them() {
        for (lines, kind, expected) in [
            ("KEY = \"a;b\" # why\r\n", Text, "a;b"),
            ("key = old\n[global]\nkey=new;why\n[global \"x\"]\nkey = other", Text, "new"),
            ("key = 'a'\\\n\"\\\"b\"", Text, "'a'\"b"),
            ("key =", Text, ""),
            ("key\n", Boolean, "true"),
            ("key = No", Boolean, "false"),
            ("key = gone\nkey\nkey = a, b\nkey =\nkey = c", List, "a, b\nc"),
        ] {
            assert_eq!(get(lines, kind).unwrap(), expected, "{lines}");
        }
    }

    #[test]
    fn an_error_gives_the_place_and_not_the_value() {
        for (result, place) in [
            (get("secret_key = hunter2\n", Text), "line 3"),
            (get("key: hunter2\n", Text), "line 3"),
            (get("key = \"hunter2\n", Text), "line 3"),
            (get("key\n", Text), "global.key"),
            (get("key = hunter2", Boolean), "global.key"),
            (get("key =", Boolean), "global.key"),
            (ConfigFile::ini("key = hunter2").map(|_| String::new()), "before the first"),
            (ConfigFile::json("\n\"hunter2\"").map(|_| String::new()), "line 2"),
        ] {
            let message = result.unwrap_err().to_string();
            assert!(message.contains(place) && !message.contains("hunter2"), "{message}");
        }
    }
}
