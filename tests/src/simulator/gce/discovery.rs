//! Holds a request against Google's discovery document: its path, parameters and body.

use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::Mutex;
use regex_lite::Regex;
use serde_json::Value;

static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    let path = std::env::var("GCE_DISCOVERY")
        .expect("GCE_DISCOVERY names compute.v1.json: run this through make");
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
});

/// Its path and its description.
type Method = (&'static str, &'static Value);

/// The methods by their verb and the number of segments in their path.
static METHODS: LazyLock<HashMap<(&str, usize), Vec<Method>>> = LazyLock::new(|| {
    let mut index = HashMap::<_, Vec<_>>::new();
    for resource in DOCUMENT["resources"].as_object().unwrap().values() {
        for method in resource["methods"].as_object().unwrap().values() {
            let (verb, path) =
                (method["httpMethod"].as_str().unwrap(), method["path"].as_str().unwrap());
            index.entry((verb, path.split('/').count())).or_default().push((path, method));
        }
    }
    index
});

static PATTERNS: LazyLock<Mutex<HashMap<String, Regex>>> = LazyLock::new(Mutex::default);

pub fn load() {
    LazyLock::force(&METHODS);
}

/// `path` starts at `projects`.
pub fn check(
    verb: &str,
    path: &str,
    query: &HashMap<String, String>,
    body: &Value,
) -> Result<(), String> {
    let methods = METHODS.get(&(verb, path.split('/').count())).into_iter().flatten();
    let mut matches =
        methods.filter_map(|(template, method)| Some((method, bind(template, path)?)));
    let (method, bound) = matches.next().ok_or("no such method")?;

    for (name, value) in
        bound.into_iter().chain(query.iter().map(|(name, value)| (name.as_str(), value.as_str())))
    {
        let declared = method["parameters"].get(name).or(DOCUMENT["parameters"].get(name));
        check_text(declared.ok_or(format!("no parameter {name}"))?, value)
            .map_err(|why| format!("{name}: {why}"))?;
    }
    if query
        .get("requestId")
        .is_some_and(|id| uuid::Uuid::parse_str(id).unwrap_or_default().is_nil())
    {
        return Err("requestId is not a UUID".to_owned());
    }
    match (&method["request"], body) {
        (Value::Null, Value::Null) => Ok(()),
        (Value::Null, _) => Err("this method takes no body".to_owned()),
        (schema, _) => check_value(schema, body),
    }
}

/// The path's parameters, if it is this method's.
fn bind<'a>(template: &'a str, path: &'a str) -> Option<Vec<(&'a str, &'a str)>> {
    let (mut template, mut bound) = (template.split('/'), Vec::new());
    for segment in path.split('/') {
        let expected = template.next()?;
        match expected.strip_prefix('{') {
            Some(name) => bound.push((name.trim_end_matches('}'), segment)),
            None => (expected == segment).then_some(())?,
        }
    }
    template.next().is_none().then_some(bound)
}

fn check_text(schema: &Value, text: &str) -> Result<(), String> {
    let listed =
        schema["enum"].as_array().is_none_or(|values| values.iter().any(|value| value == text));
    let fits = schema["pattern"].as_str().is_none_or(|pattern| {
        let compile = || Regex::new(&format!("^(?:{pattern})$")).unwrap();
        PATTERNS.lock().entry(pattern.to_owned()).or_insert_with(compile).is_match(text)
    });
    if listed && fits { Ok(()) } else { Err(format!("{text:?} is not allowed")) }
}

fn check_value(schema: &Value, value: &Value) -> Result<(), String> {
    let schema = schema["$ref"].as_str().map_or(schema, |name| &DOCUMENT["schemas"][name]);
    match (schema["type"].as_str().unwrap(), value) {
        ("string", Value::String(text)) => check_text(schema, text),
        ("integer", Value::Number(number)) if number.is_i64() => Ok(()),
        ("number", Value::Number(_)) | ("boolean", Value::Bool(_)) | ("any", _) => Ok(()),
        ("array", Value::Array(items)) => {
            items.iter().try_for_each(|item| check_value(&schema["items"], item))
        }
        ("object", Value::Object(fields)) => fields.iter().try_for_each(|(name, field)| {
            let declared = schema["properties"].get(name).or(schema.get("additionalProperties"));
            check_value(declared.ok_or(format!("no field {name}"))?, field)
                .map_err(|why| format!("{name}: {why}"))
        }),
        (expected, _) => Err(format!("{value} is not of type {expected}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wrong_path_parameter_field_type_or_value_is_caught() {
        let rules = "projects/example/regions/us-central1/forwardingRules";
        let post = |path: &str, query: &[(&str, &str)], body| {
            check(
                "POST",
                path,
                &query.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
                &body,
            )
        };
        post(rules, &[], json!({"name": "a", "IPProtocol": "TCP", "ports": ["80"]})).unwrap();
        for result in [
            post(&rules.replace("Rules", "Rule"), &[], json!({})),
            post(rules, &[("requestID", "x")], json!({})),
            post(rules, &[("requestId", "x")], json!({})),
            post(rules, &[], json!({"ipProtocol": "TCP"})),
            post(rules, &[], json!({"IPProtocol": "tcp"})),
            post(rules, &[], json!({"ports": [80]})),
            post(rules, &[], json!({"name": "Upper"})),
        ] {
            result.unwrap_err();
        }
    }
}
