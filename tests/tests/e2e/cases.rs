//! Holds `translate` against each `guests/MODULE/cases/NAME.yaml` and its `NAME.expect.json`.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use wasm_ccm_tests::stage::{run, wasm_ccm};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Expected {
    contains: Vec<Value>,
    lacks: Vec<Value>,
    warns: Vec<String>,
    refused: Vec<String>,
}

fn is_subset(fragment: &Value, value: &Value) -> bool {
    match (fragment, value) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().all(|(key, field)| is_subset(field, &value[key]))
        }
        (Value::Array(items), Value::Array(all)) => {
            items.iter().all(|item| all.iter().any(|it| is_subset(item, it)))
        }
        _ => fragment == value,
    }
}

fn occurs(fragment: &Value, value: &Value) -> bool {
    let mut children = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|it| it.values()));
    is_subset(fragment, value) || children.any(|child| occurs(fragment, child))
}

#[test]
fn civo_translates_its_cases() {
    check_cases("civo");
}

#[test]
fn gce_translates_its_cases() {
    check_cases("gce");
}

fn check_cases(module: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../guests/{module}/cases"));
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let cases: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|it| it == "yaml")).collect();
    assert!(!cases.is_empty());
    for case in cases {
        let expected: Expected =
            serde_json::from_slice(&fs::read(case.with_extension("expect.json")).unwrap()).unwrap();
        let ran = run(
            wasm_ccm().args(["translate", "--module", module, "-o", "json", "-f"]).arg(&case),
            "",
        );
        let result = ran.exits(i32::from(!expected.refused.is_empty())).json()["results"][0].take();
        for (fragments, wanted) in [(&expected.contains, true), (&expected.lacks, false)] {
            fragments
                .iter()
                .for_each(|it| assert_eq!(occurs(it, &result["spec"]), wanted, "{case:?}: {it}"));
        }
        for (texts, severity) in [(&expected.warns, "warning"), (&expected.refused, "error")] {
            let diagnostics = result["diagnostics"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["severity"] == severity);
            let said: String = diagnostics.map(Value::to_string).collect();
            texts.iter().for_each(|text| assert!(said.contains(text), "{case:?}: {text}"));
        }
    }
}
