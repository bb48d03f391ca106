use std::fs;

use serde_json::{Value, json};
use wasm_ccm_tests::guests;
use wasm_ccm_tests::objects::{gzip, initialised_node, service};
use wasm_ccm_tests::stage::{Ran, run, wasm_ccm};

const WEB: &str = "\
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  type: LoadBalancer
  ports:
  - port: 80
";

fn cli(arguments: &[&str]) -> Ran {
    run(wasm_ccm().args(arguments), "")
}

fn translate(input: impl AsRef<[u8]>) -> Ran {
    run(wasm_ccm().args(["translate", "--module", "civo", "-f", "-", "-o", "json"]), input)
}

#[test]
fn a_manifest_that_is_not_applied_gets_placeholders() {
    let backend = json!({"ip": "<node address>", "protocol": "TCP", "source_port": 80, "target_port": "<node port>", "health_check_port": "<node port>"});
    let body = json!({
        "region": "LON1", "name": "<cluster-name>-default-web", "service_name": "web", "cluster_id": "<cluster-id>",
        "network_id": "<network-id>", "external_traffic_policy": "Local", "backends": [backend],
    });
    let result = json!({"kind": "Service", "namespace": "default", "name": "web", "module": "civo", "spec": {"load_balancer": body}, "diagnostics": []});
    let mut command = wasm_ccm();
    command
        .args(["translate", "--module=civo", "-f", "-", "--set", "region=LON1"])
        .env("CIVO_CLUSTER_ID", "unused");
    let yaml = run(&mut command, format!("{WEB}  externalTrafficPolicy: Local\n")).exits(0).stdout;
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), json!({"results": [result]}));
}

#[test]
fn a_file_as_people_have_it_gives_the_same_result() {
    let expected = translate(WEB).exits(0).json();
    let object: Value = serde_saphyr::from_str(WEB).unwrap();
    let untyped = json!({"metadata": object["metadata"], "spec": object["spec"]});
    let helm = format!(
        "---\n# Source: empty.yaml\n---\napiVersion: apps/v1\nkind: Deployment\nmetadata:\n  labels: {{a: b, a: c}}\n---\n{WEB}...\n---\n\
         apiVersion: serving.knative.dev/v1\nkind: Service\nmetadata: {{name: web}}\n---\n{}",
        WEB.replace("web", "internal").replace("LoadBalancer", "ClusterIP")
    );
    let anchors = "apiVersion: v1\nkind: List\nshared: &spec {type: LoadBalancer, ports: [{port: 1}]}\nitems:\n\
        - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {<<: *spec, ports: [{port: 80}]}}\n";
    let nulls = WEB.replace(
        "  name: web\n",
        "  name: web\n  namespace:\n  creationTimestamp: null\n  annotations:\n  labels: {a: }\n",
    );
    let utf16: Vec<u8> =
        format!("\u{feff}{WEB}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for input in [
        format!("\u{feff}{}", WEB.replace('\n', "\r\n")).into_bytes(),
        utf16,
        helm.into_bytes(),
        anchors.into(),
        (nulls + "    nodePort: ~\nstatus:\n").into_bytes(),
        serde_json::to_string_pretty(&object).unwrap().replace("  ", "\t").into_bytes(),
        json!({"apiVersion": "v1", "kind": "ServiceList", "items": [untyped]})
            .to_string()
            .into_bytes(),
        format!("{}---\n{WEB}", WEB.replace("80", "81")).into_bytes(),
    ] {
        assert_eq!(
            translate(&input).exits(0).json(),
            expected,
            "{}",
            String::from_utf8_lossy(&input)
        );
    }
}

#[test]
fn a_folder_is_read_whole_and_in_any_order() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    assert!(
        cli(&["translate", "--module", "civo", "-f", path]).exits(2).stderr.contains("no .yaml")
    );
    for (name, text) in [
        ("a.YML", WEB.to_owned()),
        ("b.json", service("refused", crate::civo("protocol", "gopher")).to_string()),
        ("nodes/z.yaml", initialised_node("one", "civo://1", "10.0.0.1").to_string()),
        ("README.md", "not: [yaml".to_owned()),
        (".git/config.yaml", "not: [yaml".to_owned()),
    ] {
        let file = folder.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    let results = cli(&["translate", "--module", "civo", "-o", "json", "-f", path]).exits(1).json()
        ["results"]
        .take();
    assert_eq!((&results[0]["name"], &results[0]["spec"]), (&json!("refused"), &Value::Null));
    assert_eq!(results[1]["spec"]["load_balancer"]["backends"][0]["ip"], "10.0.0.1");
}

#[test]
fn a_broken_file_gets_its_name_line_and_cause() {
    let second = |text: String| format!("# first\n---\n---\n{WEB}---\n{text}").into_bytes();
    let unquoted = WEB.replace(
        "  name: web\n",
        "  name: web\n  annotations:\n    kubernetes.civo.com/max-concurrent-requests: 20000\n",
    );
    for (input, said) in [
        (WEB.replace("  type", "\ttype").into_bytes(), ["line 6", "tab"]),
        (second(WEB.replace("80", "eighty")), ["line 20: spec.ports.0.port", "eighty"]),
        (second(WEB.replace("80", "70000")), ["line 20", "1 to 65535"]),
        (
            second(WEB.replace("LoadBalancer", "Loadbalancer")),
            ["line 18", "\"Loadbalancer\" is not one of"],
        ),
        (second(WEB.replace("kind: Service\n", "")), ["line 13", "no kind"]),
        (
            WEB.replace("  ports", "  loadBalancerSourceRange: [10.0.0.0/8]\n  ports").into_bytes(),
            ["line 7", "loadBalancerSourceRange"],
        ),
        (unquoted.into_bytes(), ["line 6", "put the value in quotes"]),
        (
            WEB.replace("  name: web\n", "  labels: {}\n").into_bytes(),
            ["line 4", "the name is missing"],
        ),
        ([WEB.as_bytes(), b"# caf\xe9\n"].concat(), ["line 9", "UTF-8"]),
        (WEB.replace("Service", "service").into_bytes(), ["line 2", "no kind \"service\""]),
        (WEB.replace("v1", "apps/v1").into_bytes(), ["line 2", "apps/v1"]),
        (b"Error: chart not found".to_vec(), ["line 1", "no kind"]),
    ] {
        let ran = translate(input).exits(2);
        assert!(
            ran.stderr.contains("standard input") && said.iter().all(|it| ran.stderr.contains(it)),
            "{said:?}: {ran:?}"
        );
        assert_eq!(ran.stdout, "");
    }
    assert!(
        cli(&["translate", "--module", "civo", "-f", "nowhere.yaml"])
            .exits(2)
            .stderr
            .contains("nowhere.yaml")
    );
}

#[test]
fn input_past_a_limit_is_refused() {
    let nested = |depth: usize| {
        format!("{WEB}---\nkind: Deep\nx: {}{}", "[".repeat(depth), "]".repeat(depth))
    };
    translate(nested(90)).exits(0);
    assert!(translate(nested(100_000)).exits(2).stderr.contains("limit"));
    let laughs: String = (1..12)
        .map(|level| format!("l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(9)))
        .collect();
    assert!(translate(format!("l0: &l0 ha\n{laughs}")).exits(2).stderr.contains("limit"));
    assert!(translate(vec![b'#'; 129 << 20]).exits(2).stderr.contains("limit of 128 MiB"));
}

#[test]
fn an_exported_module_is_the_built_in_one() {
    let folder = tempfile::tempdir().unwrap();
    let component = wasm_ccm().args(["module", "export", "civo"]).output().unwrap().stdout;
    let inspect = |module: &str| cli(&["module", "inspect", module, "-o", "json"]).exits(0).json();
    for (name, bytes) in [("civo.wasm", component.clone()), ("civo.wasm.gz", gzip(&component))] {
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        assert_eq!(inspect(path.to_str().unwrap()), inspect("civo"));
    }

    assert!(cli(&["module", "export", "nimbus"]).exits(2).stderr.contains("this binary has: civo"));
    assert!(
        cli(&["translate", "--module", "civo", "-f", "-", "--set", "regoin=x"])
            .exits(2)
            .stderr
            .contains("region")
    );
}

#[test]
fn pack_says_when_plain_apply_will_not_do() {
    let folder = tempfile::tempdir().unwrap();
    let pack = |padding: u32| {
        // A custom section with an empty name, and noise that does not compress.
        let size = (0..5).map(|group| {
            ((padding + 1) >> (7 * group)) as u8 & 0x7f | if group < 4 { 0x80 } else { 0 }
        });
        let noise = std::iter::repeat_with(uuid::Uuid::new_v4)
            .flat_map(uuid::Uuid::into_bytes)
            .take(padding as usize);
        let path = folder.path().join("acme.wasm");
        fs::write(
            &path,
            guests::ACME
                .iter()
                .copied()
                .chain([0])
                .chain(size)
                .chain([0])
                .chain(noise)
                .collect::<Vec<_>>(),
        )
        .unwrap();
        cli(&["module", "pack", path.to_str().unwrap()])
    };
    assert_eq!(pack(0).exits(0).stderr, "");
    assert!(pack(300_000).exits(0).stderr.contains("--server-side"));
    assert!(pack(1_200_000).exits(2).stderr.contains("a ConfigMap holds"));
}

#[test]
fn each_provider_fits_plain_apply_and_its_annotations_are_explained_and_in_the_manual() {
    for (module, manual) in [
        ("civo", include_str!("../../../docs/civo.md")),
        ("gce", include_str!("../../../docs/gce.md")),
    ] {
        let text = cli(&["explain", module]).exits(0).stdout;
        let described = cli(&["module", "inspect", module, "-o", "json"]).exits(0).json();
        assert!(
            described["gzippedBytes"].as_u64().unwrap() < 180_000,
            "{module}: {}",
            described["gzippedBytes"]
        );
        assert_eq!(described["annotations"].as_array().unwrap().len(), 16);
        for annotation in described["annotations"].as_array().unwrap() {
            let key = annotation["key"].as_str().unwrap();
            assert!(text.contains(key) && text.contains(annotation["meaning"].as_str().unwrap()));
            let portable = include_str!("../../../docs/policies.md");
            let manual = if key.starts_with("wasm-ccm.dev/") { portable } else { manual };
            assert!(manual.contains(&format!("{}`", key.rsplit('/').next().unwrap())), "{key}");
        }
    }
}
