use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use wasm_ccm_tests::objects::{self, annotations, merged};
use wasm_ccm_tests::policies::EXAMPLES;
use wasm_ccm_tests::stage::{Ran, Stage};
use wasm_ccm_tests::{until, until_eq};

use crate::{civo, left_by_vendor, ports};

const REGISTRATION: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/wasm-ccm";

fn apply(stage: &Stage, name: &str, overlay: Value) -> Ran {
    stage.try_kubectl(&["apply", "-f", "-"], &objects::service(name, overlay).to_string())
}

/// Tries a Service out, and gives what `kubectl` complains of.
fn complaint(stage: &Stage, overlay: Value) -> String {
    stage
        .try_kubectl(
            &["create", "--dry-run=server", "-f", "-"],
            &objects::service("probe", overlay).to_string(),
        )
        .stderr
}

fn rejects_bad_input(stage: &Stage) -> bool {
    complaint(stage, civo("protocol", "gopher")).contains("denied the request")
}

#[test]
fn kubectl_apply_is_rejected_or_warned_at_once() {
    let stage = Stage::with_nodes(1);
    stage.kubectl(&["apply", "-f", "-"], EXAMPLES);
    let (controller, _) = stage.start_with_webhook(&[]);
    until_eq(|| rejects_bad_input(&stage), true);

    let denied = apply(&stage, "ssh", ports(&[(22, 30022)])).exits(1).stderr;
    assert!(
        denied.contains("denied by the policy allowed-ports") && denied.contains("Remedy: "),
        "{denied}"
    );
    assert_eq!(stage.service("ssh"), Value::Null);
    let warned =
        apply(&stage, "web", annotations(json!({"wasm-ccm.dev/algoritm": "x"}))).exits(0).stderr;
    assert!(
        warned.contains("did you mean wasm-ccm.dev/algorithm?")
            && warned.contains("needs an owner"),
        "{warned}"
    );

    stage.reaches("web", "Ready");
    let safe = apply(&stage, "web", annotations(json!({"wasm-ccm.dev/idle-timeout": "1m"})))
        .exits(0)
        .stderr;
    assert!(!safe.contains("disruptive"), "{safe}");
    let disruptive =
        apply(&stage, "web", annotations(json!({"wasm-ccm.dev/proxy-protocol": "v1"})))
            .exits(0)
            .stderr;
    assert!(disruptive.contains("this edit is disruptive"), "{disruptive}");

    controller.terminate();
    apply(&stage, "ssh", ports(&[(22, 30022)])).exits(0);
    let _controller = stage.start(&[]);
    stage.reaches("ssh", "Refused");
}

#[test]
fn only_an_edit_that_adds_a_problem_is_blocked() {
    let stage = Stage::with_nodes(1);
    left_by_vendor(&stage, "taken", json!({}), json!({}));
    stage.create("flawed", merged(ports(&[(25, 30025)]), civo("protocol", "gopher")));
    let (_controller, _) = stage.start_with_webhook(&[]);
    let ssh = ports(&[(22, 30022)]);
    apply(&stage, "ssh", ssh.clone()).exits(0);
    stage.reaches("ssh", "Ready");
    stage.policy("allowed-annotations", json!({}));
    stage.policy("allowed-ports", json!({}));
    until(|| complaint(&stage, ports(&[(23, 30023)])), |it| it.contains("allowed-ports"));

    stage.edit("flawed", civo("protocol", Value::Null));
    // The controller's own status edit gets through.
    stage.reaches("ssh", "Refused");
    let labelled =
        apply(&stage, "ssh", merged(ssh, json!({"metadata": {"labels": {"a": "b"}}}))).exits(0);
    assert!(labelled.stderr.contains("22/TCP"), "{labelled:?}");
    apply(&stage, "ssh", ports(&[(22, 30022), (23, 30023)])).exits(1);
    stage.edit("ssh", json!({"metadata": {"finalizers": [crate::FINALIZER, "example.com/hold"]}}));
    stage.delete("ssh");
    until_eq(
        || stage.service("ssh")["metadata"]["finalizers"].clone(),
        json!(["example.com/hold"]),
    );
    stage.edit("ssh", json!({"metadata": {"finalizers": null}}));
    assert_eq!(stage.service("ssh"), Value::Null);

    for spec in [json!({"type": "NodePort"}), json!({"loadBalancerClass": "example.com/other"})] {
        assert_eq!(
            complaint(&stage, merged(civo("protocol", "gopher"), json!({"spec": spec}))),
            ""
        );
    }
    apply(&stage, "taken", annotations(json!({"wasm-ccm.dev/algorithm": "least-connections"})))
        .exits(0);
    apply(&stage, "taken", civo("firewall-id", "another")).exits(1);

    stage.offer_policy("absent", json!({}));
    let warned = until(|| complaint(&stage, json!({})), |it| it.contains("cannot judge"));
    assert!(warned.starts_with("Warning"), "{warned}");
}

#[test]
fn the_certificate_is_renewed_before_it_expires() {
    let stage = Stage::with_nodes(1);
    let (_controller, _) = stage.start_with_webhook(&["--webhook-certificate-lifetime=8s"]);
    let trusted = || {
        let bundle = stage.api.get(REGISTRATION)["webhooks"][0]["clientConfig"]["caBundle"].take();
        String::from_utf8(BASE64_STANDARD.decode(bundle.as_str().unwrap()).unwrap()).unwrap()
    };
    let first = trusted().lines().nth(3).unwrap().to_owned();
    until(trusted, |bundle| !bundle.contains(&first));
    until_eq(|| rejects_bad_input(&stage), true);
}

#[test]
fn a_given_certificate_is_used_and_followed() {
    let stage = Stage::with_nodes(1);
    let issue = || {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = stage.file("tls.key", issued.signing_key.serialize_pem().as_bytes());
        (stage.file("tls.crt", issued.cert.pem().as_bytes()), key, issued.cert.pem())
    };
    let (certificate, key, first) = issue();
    let (_controller, url) = stage.start_with_webhook(&[
        "--webhook-tls-cert-file",
        &certificate,
        "--webhook-tls-private-key-file",
        &key,
    ]);
    assert_eq!(stage.api.get(REGISTRATION), Value::Null);
    let register = |pem: &str| {
        let webhook = json!({
            "name": "services.wasm-ccm.dev", "sideEffects": "None", "admissionReviewVersions": ["v1"], "failurePolicy": "Ignore",
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(pem)},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["services"], "operations": ["CREATE"]}],
        });
        let kind = "ValidatingWebhookConfiguration";
        stage.api.apply(REGISTRATION, &json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "wasm-ccm"}, "webhooks": [webhook]}));
    };
    register(&first);
    until_eq(|| rejects_bad_input(&stage), true);
    register(&rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap().cert.pem());
    until_eq(|| rejects_bad_input(&stage), false);
    register(&issue().2);
    until_eq(|| rejects_bad_input(&stage), true);
}
