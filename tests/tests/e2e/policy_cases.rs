//! Holds `translate --policy` against each `policies/NAME/cases.yaml`, on every built-in cloud.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use wasm_ccm_tests::objects::{annotations, service};
use wasm_ccm_tests::policies::{EXAMPLES, config_map};
use wasm_ccm_tests::stage::{Ran, run, wasm_ccm};

const CLOUDS: [&str; 2] = ["civo", "gce"];

fn translate(module: &str, flags: &[&str], input: &str) -> Ran {
    run(
        wasm_ccm().args(["translate", "--module", module, "-f", "-", "-o", "json"]).args(flags),
        input,
    )
}

fn check(policy: &str) {
    let path =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../policies/{policy}/cases.yaml"));
    let cases: Vec<Value> = serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    assert!(!cases.is_empty());
    let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
    for (case, cloud) in cases.iter().flat_map(|case| CLOUDS.map(|cloud| (case, cloud))) {
        fs::write(
            &file,
            config_map(policy, json!({"settings": case["settings"].to_string()})).to_string(),
        )
        .unwrap();
        let spec = case.get("spec").cloned().unwrap_or(json!({}));
        let input =
            service("web", json!({"metadata": {"annotations": case["annotations"]}, "spec": spec}));
        let ran =
            translate(cloud, &["--policy", file.path().to_str().unwrap()], &input.to_string());
        let expected = case[cloud].as_object().unwrap_or_else(|| panic!("{case} lacks {cloud}"));
        assert_eq!(
            ran.code,
            i32::from(expected.contains_key("denied")),
            "{cloud}: {case}: {ran:?}"
        );
        for text in expected.values() {
            assert!(ran.stdout.contains(text.as_str().unwrap()), "{cloud}: {case}: {ran:?}");
        }
    }
}

#[test]
fn restrict_public() {
    check("restrict-public");
}

#[test]
fn allowed_ports() {
    check("allowed-ports");
}

#[test]
fn defaults() {
    check("defaults");
}

#[test]
fn allowed_annotations() {
    check("allowed-annotations");
}

#[test]
fn cel() {
    check("cel");
}

#[test]
fn a_policy_is_named_with_its_settings_or_read_from_manifests() {
    let web = service("web", json!({})).to_string();
    translate("civo", &["--policy", "restrict-public"], &web).exits(1);
    translate(
        "civo",
        &["--policy=restrict-public", "--set=restrict-public.exemptNamespaces=[default]"],
        &web,
    )
    .exits(0);

    let file = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
    fs::write(&file, EXAMPLES).unwrap();
    let ran = translate("civo", &["--policy", file.path().to_str().unwrap()], &web).exits(0);
    assert!(
        ran.stdout.contains("needs an owner") && ran.stdout.contains(r#""server_timeout": "5m""#),
        "{ran:?}"
    );
}

#[test]
fn unusable_policies_and_settings_are_named() {
    for (flags, cause) in [
        ("--policy=restrict-pubic", "there is no stock policy"),
        ("--policy=restrict-public --set=restrict-public.exempt=[a]", "unknown field `exempt`"),
        ("--policy=restrict-public --set=cel.rules=[]", "no --policy is named so"),
        ("--policy=allowed-ports --set=allowed-ports.ports=[90-80]", "is not of the form"),
        ("--policy=cel --set=cel.rules=[{expression:\t'1+'}]", "rules[0]"),
        ("--policy=cel --set=cel.rules=[{expression:\tsumary.public}]", "sumary is not one of"),
    ] {
        let ran = translate(
            "civo",
            &flags.split(' ').collect::<Vec<_>>(),
            &service("web", json!({})).to_string(),
        )
        .exits(2);
        assert!(ran.stderr.contains(cause), "{flags}: {ran:?}");
    }
}

#[test]
fn each_cloud_maps_a_portable_annotation_or_refuses_it_by_name() {
    let cases = [
        ("internal", "true", [None, Some("INTERNAL")]),
        ("proxy-protocol", "v2", [Some("send-proxy-v2"), None]),
        ("algorithm", "least-connections", [Some("least_connections"), None]),
        ("algorithm", "source-ip", [None, Some("CLIENT_IP")]),
        ("idle-timeout", "90s", [Some(r#""client_timeout":"90s""#), None]),
        ("address", "192.0.2.7", [Some("192.0.2.7"), Some("192.0.2.7")]),
        ("internal", "yes", [None, None]),
    ];
    let document = |(index, (key, value, _)): (usize, &(&str, &str, _))| {
        service(&format!("web-{index}"), annotations(json!({format!("wasm-ccm.dev/{key}"): value})))
            .to_string()
    };
    let input = cases.iter().enumerate().map(document).collect::<Vec<_>>().join("\n---\n");
    for (column, cloud) in CLOUDS.into_iter().enumerate() {
        let output = translate(cloud, &[], &input).exits(1).json();
        for (index, (key, _, shown)) in cases.iter().enumerate() {
            let result = &output["results"][index];
            match shown[column] {
                Some(text) => assert!(result["spec"].to_string().contains(text), "{result}"),
                None => assert_eq!(
                    (&result["spec"], &result["diagnostics"][0]["field"]),
                    (&Value::Null, &json!(format!("wasm-ccm.dev/{key}")))
                ),
            }
        }
    }
}

#[test]
fn a_near_miss_of_a_portable_or_host_key_draws_a_hint() {
    let input = service(
        "web",
        annotations(json!({"wasm-ccm.dev/interal": "true", "wasm-ccm.dev/pause": "true"})),
    );
    for cloud in CLOUDS {
        let said = translate(cloud, &[], &input.to_string()).exits(0).stdout;
        assert!(
            said.contains("did you mean wasm-ccm.dev/internal?")
                && said.contains("did you mean wasm-ccm.dev/paused?"),
            "{said}"
        );
    }
}
