//! A control plane and a Civo simulator together, and the steps that users take on them.

use std::cell::Cell;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::api::Api;
use crate::control_plane::{ControlPlane, tool};
use crate::objects::{self, CONFIG_MAPS, NODES, SERVICES};
use crate::process::Process;
use crate::simulator::civo::{self, Civo};
use crate::until;

/// A killed controller's Lease would keep its successor waiting, and a failure its retry.
pub const QUICK: [&str; 2] = ["--leader-elect=false", "--retry-delay=100ms"];

pub struct Stage {
    pub plane: ControlPlane,
    pub api: Api,
    pub civo: Civo,
    started: Cell<usize>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// `WASM_CCM`, or else the binary that Cargo built beside this one.
pub fn binary() -> PathBuf {
    std::env::var_os("WASM_CCM").map(PathBuf::from).unwrap_or_else(|| {
        let this = std::env::current_exe().unwrap();
        this.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap().join("wasm-ccm")
    })
}

/// With an empty environment, so that no variable of the caller's can point it at a real cloud.
pub fn wasm_ccm() -> Command {
    let mut command = Command::new(binary());
    command.env_clear();
    command
}

pub fn run(command: &mut Command, stdin: impl AsRef<[u8]>) -> Ran {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child =
        piped.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}: run this through make"));
    let (mut pipe, stdin) = (child.stdin.take().unwrap(), stdin.as_ref());
    let output = std::thread::scope(|scope| {
        // A command may exit without reading all of it.
        scope.spawn(move || pipe.write_all(stdin).ok());
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran {
        code: output.status.code().unwrap(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

impl Stage {
    /// With the initialised Nodes `node-1` to `node-N`.
    pub fn with_nodes(count: usize) -> Self {
        let plane = ControlPlane::start();
        let stage =
            Self { api: plane.api.clone(), plane, civo: Civo::start(), started: Cell::new(0) };
        (1..=count).for_each(|number| drop(stage.add_node(&format!("node-{number}"))));
        stage
    }

    /// Gives its address.
    pub fn add_node(&self, name: &str) -> String {
        let instance = self.civo.add_instance(name);
        let node = objects::initialised_node(
            name,
            &format!("civo://{}", instance.id),
            &instance.private_ip,
        );
        self.api.create(NODES, &node);
        instance.private_ip
    }

    pub fn civo_variables(&self) -> [(&str, &str); 4] {
        [
            ("CIVO_API_URL", &self.civo.server.url),
            ("CIVO_API_KEY", civo::API_KEY),
            ("CIVO_REGION", civo::REGION),
            ("CIVO_CLUSTER_ID", civo::CLUSTER_ID),
        ]
    }

    /// The binary under the controller's account, with Civo's variables and no arguments.
    pub fn controller_command(&self) -> Command {
        let mut command = wasm_ccm();
        command.envs(self.civo_variables()).env("KUBECONFIG", self.plane.kubeconfig("controller"));
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        let folder = self
            .plane
            .folder()
            .join(format!("run-{}", self.started.replace(self.started.get() + 1)));
        std::fs::create_dir(&folder).unwrap();
        Process::spawn(command, &folder.join("controller.log"))
    }

    /// Starts the controller for Civo, and waits until it runs.
    #[track_caller]
    pub fn start(&self, flags: &[&str]) -> Process {
        let controller = self
            .spawn(self.controller_command().arg("--cloud-provider=civo").args(QUICK).args(flags));
        controller.wait_for_log("the controllers are running");
        controller
    }

    /// Runs a command as an administrator who has only a kubeconfig.
    pub fn cli(&self, arguments: &[&str]) -> Ran {
        run(wasm_ccm().args(arguments).env("KUBECONFIG", self.plane.kubeconfig("admin")), "")
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str], stdin: &str) -> String {
        self.try_kubectl(arguments, stdin).exits(0).stdout
    }

    pub fn try_kubectl(&self, arguments: &[&str], stdin: &str) -> Ran {
        let mut command = tool("kubectl");
        command
            .env("KUBECONFIG", self.plane.kubeconfig("admin"))
            .env("KUBECACHEDIR", self.plane.folder().join("cache"));
        run(command.args(arguments), stdin)
    }

    /// Writes a file into the stage's folder, and gives its path.
    pub fn file(&self, name: &str, bytes: &[u8]) -> String {
        let path = self.plane.folder().join(name);
        std::fs::write(&path, bytes).unwrap();
        path.display().to_string()
    }

    #[track_caller]
    pub fn create(&self, name: &str, overlay: Value) -> Value {
        self.api.create(SERVICES, &objects::service(name, overlay))
    }

    #[track_caller]
    pub fn edit(&self, name: &str, patch: Value) -> Value {
        self.api.patch(&format!("{SERVICES}/{name}"), &patch)
    }

    pub fn delete(&self, name: &str) {
        self.api.delete(&format!("{SERVICES}/{name}"));
    }

    /// Null if it is gone.
    pub fn service(&self, name: &str) -> Value {
        self.api.get(&format!("{SERVICES}/{name}"))
    }

    /// Waits for this reason in the Ready condition, and gives the condition's message.
    #[track_caller]
    pub fn reaches(&self, name: &str, reason: &str) -> String {
        let ready = until(
            || objects::condition(&self.service(name), "wasm-ccm.dev/Ready"),
            |it| it["reason"] == reason,
        );
        ready["message"].as_str().unwrap().to_owned()
    }

    /// Creates a Service, and gives it once it is ready.
    #[track_caller]
    pub fn serve(&self, name: &str, overlay: Value) -> Value {
        self.create(name, overlay);
        self.reaches(name, "Ready");
        self.service(name)
    }

    /// The simulator's load balancer for a Service of `default`, or null.
    pub fn balancer(&self, service: &str) -> Value {
        let name = format!("{}-default-{service}", civo::CLUSTER_NAME);
        self.civo
            .balancers()
            .into_iter()
            .find(|balancer| balancer["name"] == name)
            .unwrap_or_default()
    }

    /// Each as `IP:PORT>NODE_PORT`, sorted.
    pub fn backends(&self, service: &str) -> Vec<String> {
        let balancer = self.balancer(service);
        let show = |it: &Value| {
            format!("{}:{}>{}", it["ip"].as_str().unwrap(), it["source_port"], it["target_port"])
        };
        let mut backends: Vec<_> =
            balancer["backends"].as_array().into_iter().flatten().map(show).collect();
        backends.sort();
        backends
    }

    /// Each as `TYPE REASON: MESSAGE`.
    pub fn events(&self, object: &str) -> Vec<String> {
        let events =
            self.api.list(&format!("/api/v1/events?fieldSelector=involvedObject.name={object}"));
        let show = |event: &Value| {
            let [severity, reason, message] =
                ["type", "reason", "message"].map(|key| event[key].as_str().unwrap());
            format!("{severity} {reason}: {message}")
        };
        events.iter().map(show).collect()
    }

    /// Waits for an event that holds all of these texts.
    #[track_caller]
    pub fn announces(&self, object: &str, texts: &[&str]) {
        until(
            || self.events(object),
            |events| events.iter().any(|event| texts.iter().all(|text| event.contains(text))),
        );
    }

    pub fn offer(&self, module: &str, component: &[u8]) {
        self.offer_bytes(module, "module.wasm.gz", &objects::gzip(component));
    }

    pub fn offer_bytes(&self, module: &str, key: &str, bytes: &[u8]) {
        self.api.apply(
            &format!("{CONFIG_MAPS}/wasm-ccm-module-{module}"),
            &objects::module_config_map(module, key, bytes),
        );
    }

    pub fn withdraw(&self, module: &str) {
        self.api.delete(&format!("{CONFIG_MAPS}/wasm-ccm-module-{module}"));
    }

    pub fn grant(&self, grants: Value) {
        let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "wasm-ccm-grants"}, "data": grants});
        self.api.apply(&format!("{CONFIG_MAPS}/wasm-ccm-grants"), &config_map);
    }

    /// Stores a Secret, and lets the controller read it.
    pub fn secret(&self, name: &str, values: Value) {
        let metadata = json!({"name": name, "namespace": "kube-system"});
        self.plane.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": values}));
        self.allow(
            "kube-system",
            name,
            json!({"resources": ["secrets"], "resourceNames": [name], "verbs": ["get"]}),
        );
    }

    /// Adds a rule for the core group to the controller's rights in a namespace.
    pub fn allow(&self, namespace: &str, name: &str, rule: Value) {
        let group = "rbac.authorization.k8s.io";
        let object = |kind: &str, fields| {
            let base = json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": name, "namespace": namespace}});
            self.plane.create(&objects::merged(base, fields));
        };
        object("Role", json!({"rules": [objects::merged(rule, json!({"apiGroups": [""]}))]}));
        let subjects =
            json!([{"kind": "ServiceAccount", "name": "wasm-ccm", "namespace": "kube-system"}]);
        object(
            "RoleBinding",
            json!({"roleRef": {"apiGroup": group, "kind": "Role", "name": name}, "subjects": subjects}),
        );
    }

    pub fn add_namespace(&self, name: &str) {
        self.plane
            .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }
}
