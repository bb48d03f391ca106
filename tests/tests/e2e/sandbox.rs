use serde_json::{Value, json};
use wasm_ccm_tests::guests::UNRULY;
use wasm_ccm_tests::objects::{annotations, condition, merged};
use wasm_ccm_tests::process::Process;
use wasm_ccm_tests::simulator::Effect;
use wasm_ccm_tests::simulator::acme::{ADMIN_PASSWORD, Acme, TOKEN};
use wasm_ccm_tests::stage::Stage;
use wasm_ccm_tests::{until, until_eq};

const SHARED: &str = "/api/v1/namespaces/shared/configmaps";

/// The module `unruly`, under a grant for Acme's gateways and the ConfigMaps of `shared`.
struct Pen {
    controller: Process,
    stage: Stage,
    acme: Acme,
    ordered: std::cell::Cell<usize>,
}

impl Pen {
    fn new(flags: &[&str]) -> Self {
        let (stage, acme) = (Stage::with_nodes(1), Acme::start());
        stage.secret("acme", json!({"token": TOKEN}));
        stage.add_namespace("shared");
        stage.allow(
            "shared",
            "objects",
            json!({"resources": ["configmaps", "secrets"], "verbs": ["*"]}),
        );
        let version = json!([{"method": "GET", "path": "/version"}]);
        let grant = json!({
            "cloudConfig": "ini",
            "settings": {"zone": {"config": "global.zone"}},
            "endpoints": {
                "api": {
                    "url": {"config": "global.url"},
                    "auth": {"bearer": {"secret": {"namespace": "kube-system", "name": "acme", "key": "token"}}},
                    "headers": ["x-action", "authorization"],
                    "reads": [{"method": "GET", "path": "/v1/gateways/*"}],
                    "writes": [{"method": "PUT", "path": "/v1/gateways/*"}],
                    "strip": ["admin_password"],
                    "secretParameters": ["password"],
                },
                "trusted": {"url": {"value": stage.plane.url}, "caBundle": {"value": stage.plane.certificate()}, "reads": version},
                "untrusted": {"url": {"value": stage.plane.url}, "reads": version},
            },
            "kubernetes": [{
                "apiVersion": "v1", "kind": "ConfigMap", "resource": "configmaps", "namespaces": ["shared"],
                "verbs": ["get", "list", "create", "patch"],
            }],
            "finalizers": ["example.com/granted"],
        });
        stage.grant(json!({"unruly": grant.to_string()}));
        stage.offer("unruly", UNRULY);
        let config =
            format!("[Global]\nurl = {}\nzone = north\npassword = hidden\n", acme.server.url);
        let config = stage.file("cloud.conf", config.as_bytes());
        let controller = stage
            .start(&[&["--retry-delay=1h", "-v=9", "--cloud-config", &config], flags].concat());
        Self { controller, stage, acme, ordered: 0.into() }
    }

    /// Creates a Service that tells the module what to do, and gives its name.
    fn order(&self, order: &str, overlay: Value) -> String {
        let name = format!("order-{}", self.ordered.replace(self.ordered.get() + 1));
        let class = json!({"spec": {"loadBalancerClass": "wasm-ccm.dev/unruly"}});
        self.stage.create(&name, merged(merged(class, annotations(json!({"do": order}))), overlay));
        name
    }

    fn did(&self, name: &str) -> String {
        condition(&self.stage.service(name), "Did")["message"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    /// Gives what the module saw.
    #[track_caller]
    fn allows(&self, order: &str) -> String {
        let name = self.order(order, json!({}));
        self.stage.reaches(&name, "Ready");
        self.did(&name)
    }

    #[track_caller]
    fn stops(&self, order: &str, said: &str) {
        let name = self.order(order, json!({}));
        let message = self.stage.reaches(&name, "ModuleFailed");
        assert!(message.contains(said), "{order}: {message}");
        self.stage.announces(&name, &["Warning", said]);
    }
}

#[test]
fn cpu_is_limited_and_waiting_does_not_count() {
    let pen = Pen::new(&["--module-cpu-limit=1s"]);
    pen.stops("loop", "more than 1s of CPU time");
    assert_eq!(pen.allows("sleep 120"), "120");
    pen.acme.server.set_latency(std::time::Duration::from_millis(1500));
    assert!(pen.allows("get slow").starts_with("404"));
}

#[test]
fn other_services_go_on_while_modules_spin() {
    let pen = Pen::new(&["--module-cpu-limit=10m"]);
    let spinning = [(); 4].map(|()| pen.order("loop", json!({})));
    pen.allows("");
    pen.stage.serve("web", json!({}));
    assert!(spinning.iter().all(|name| pen.stage.service(name)["status"]["conditions"].is_null()));
}

#[test]
fn memory_output_and_requests_are_limited_and_a_panic_keeps_its_message() {
    let pen = Pen::new(&[]);
    pen.allows("allocate-mib 200");
    pen.stops("allocate-mib 300", "more than 256 MiB of memory");
    pen.allows("return-mib 8");
    pen.stops("return-mib 70", "more than 64 MiB");
    assert_eq!(pen.allows("requests 1900"), "1900");
    pen.stops("requests 2001", "more than 2000 requests");
    assert_eq!(pen.acme.server.count("GET /v1/gateways/flood"), 1900);
    pen.stops("panic the roof is on fire", "the roof is on fire");
}

#[test]
fn requests_stay_within_the_grant_and_writes_behind_the_gate() {
    let pen = Pen::new(&[]);
    pen.stops("write-early", "before the gate accepted a change");
    pen.stops("write DELETE", "does not allow DELETE /v1/gateways/late");
    pen.stops("get-path v1 keys", "does not allow GET /v1/keys");
    pen.stops("get-from elsewhere", "no endpoint \"elsewhere\"");
    pen.stops("get ..", "could leave its endpoint");
    pen.stops("get a/../../keys", "could leave its endpoint");
    pen.stops("header Authorization", "does not allow the header");
    pen.stops("header X-HTTP-Method-Override", "does not allow the header");
    assert_eq!(pen.acme.server.count("/"), 0);

    pen.allows("header X-Action");
    pen.allows("get a?b#c %2e");
    pen.allows("write PUT");
    let calls = pen.acme.server.calls();
    assert_eq!(calls[0].headers["x-action"], "mine");
    assert_eq!(calls[1].target, "/v1/gateways/a%3Fb%23c%20%252e");
    assert_eq!(pen.acme.server.writes(), ["PUT"]);
}

#[test]
fn a_redirect_is_not_followed_and_a_private_ca_needs_its_bundle() {
    let pen = Pen::new(&[]);
    let elsewhere = Acme::start();
    let location = format!("{}/v1/gateways/loot", elsewhere.server.url);
    let _fault = pen.acme.server.fail("/", Effect::ReplyWithHeader(307, "location", location));
    pen.stage.announces(&pen.order("get any", json!({})), &["Warning", "redirect"]);
    assert_eq!(elsewhere.server.count("/"), 0);

    assert!(pen.allows("get-from trusted").contains("gitVersion"));
    pen.stage.announces(&pen.order("get-from untrusted", json!({})), &["Warning", "certificate"]);
}

#[test]
fn no_credential_or_stripped_field_reaches_a_module_or_a_log() {
    let pen = Pen::new(&[]);
    let seen =
        ["write PUT", "get missing", "setting zone", "setting global.password", "environment"]
            .map(|order| pen.allows(order));
    assert!(
        seen[0].contains("198.51.100.7") && seen[1].contains("no such gateway for [redacted]"),
        "{seen:?}"
    );
    assert_eq!(seen[2..], ["Some(\"north\")", "None", "[]"]);
    let said = seen.concat() + &pen.controller.log();
    assert!(!said.contains(TOKEN) && !said.contains(ADMIN_PASSWORD), "{said}");
}

#[test]
fn cluster_access_stays_within_the_grant_and_the_named_object() {
    let pen = Pen::new(&[]);
    let reader = pen.order("read-object shared/notes", json!({}));
    pen.stage.reaches(&reader, "Ready");
    pen.allows(r#"create-object shared/notes {"data":{"word":"first"}}"#);
    until(|| pen.did(&reader), |seen| seen.contains("first"));
    pen.allows(r#"patch-object shared/notes {"data":{"word":"second"}}"#);
    until(|| pen.did(&reader), |seen| seen.contains("second"));
    assert_eq!(pen.allows("list-kind ConfigMap"), "1");
    pen.allows("finalizer example.com/granted");

    let before = pen.stage.api.list(SHARED);
    pen.stops("list-kind Secret", "does not allow list on Secret");
    pen.stops(
        "read-object kube-system/wasm-ccm-grants",
        "does not allow get on ConfigMap in kube-system",
    );
    pen.stops(
        "patch-object kube-system/wasm-ccm-grants",
        "does not allow patch on ConfigMap in kube-system",
    );
    pen.stops("patch-object shared/../secrets/any", "is not the name of an object");
    pen.stops(r#"patch-object shared/notes {"metadata":{"name":"other"}}"#, "names another object");
    pen.stops(r#"create-object shared/new {"kind":"Secret"}"#, "names another object");
    pen.stops("annotate wasm-ccm.dev/approve", "may not write the annotation");
    pen.stops("annotate example.com/undeclared", "may not write the annotation");
    pen.stops("finalizer example.com/other", "does not allow the finalizer");
    assert_eq!(pen.stage.api.list(SHARED), before);
}

#[test]
fn members_of_a_group_share_a_pass_and_a_bad_one_holds_up_no_other() {
    let pen = Pen::new(&[]);
    let join = |order| pen.order(order, annotations(json!({"group": "one"})));
    let (bad, first, second) = (join("fail no good"), join("count-members"), join("count-members"));
    assert_eq!(pen.stage.reaches(&bad, "Blocked"), "no good");
    until_eq(|| [pen.did(&first), pen.did(&second)], ["3", "3"]);

    pen.stage.edit(&second, annotations(json!({"group": "two"})));
    until_eq(|| pen.did(&second), "1");
    pen.stage.delete(&first);
    until_eq(|| pen.stage.service(&first), Value::Null);
}

#[test]
fn the_host_fills_in_a_secret_of_the_subjects_namespace_in_granted_parameters() {
    let pen = Pen::new(&[]);
    let metadata = json!({"name": "registry", "namespace": "default"});
    pen.stage.plane.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"word": "open-sesame"}}));
    pen.stage.allow("default", "secrets", json!({"resources": ["secrets"], "verbs": ["get"]}));
    let _echo = pen
        .acme
        .server
        .fail("/v1/gateways/any?password", Effect::Reply(400, "open-sesame is too weak"));

    assert!(
        pen.allows("parameter password secret:registry/word").contains("[redacted] is too weak")
    );
    pen.allows("parameter comment secret:registry/word");
    let targets: Vec<_> = pen.acme.server.calls().into_iter().map(|call| call.target).collect();
    assert_eq!(
        targets,
        [
            "/v1/gateways/any?password=open-sesame",
            "/v1/gateways/any?comment=secret%3Aregistry%2Fword"
        ]
    );

    let elsewhere = pen.order("parameter password secret:acme/token", json!({}));
    pen.stage.announces(&elsewhere, &["Warning", "the Secret default/acme has no key token"]);
    pen.stops("parameter password secret:../x", "not of the form");
    assert!(!pen.controller.log().contains("open-sesame"));
}
