//! A real etcd and kube-apiserver in a temporary folder.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::api::Api;
use crate::process::Process;
use crate::until;

const CONTROLLER_USER: &str = "system:serviceaccount:kube-system:wasm-ccm";
/// Another process may take a port between our finding it free and the server binding it.
const START_TRIES: usize = 3;

pub struct ControlPlane {
    pub api: Api,
    pub url: String,
    // Fields drop in order: the servers go before their folder.
    _servers: [Process; 2],
    folder: TempDir,
}

/// From `KUBEBUILDER_ASSETS`, or else from `PATH`.
pub fn tool(name: &str) -> Command {
    Command::new(
        env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from).unwrap_or_default().join(name),
    )
}

impl ControlPlane {
    /// The controller's account has the rights of `deploy/rbac.yaml` and no more.
    pub fn start() -> Self {
        let plane =
            (1..=START_TRIES).find_map(|attempt| Self::try_start(attempt == START_TRIES)).unwrap();
        let authority = BASE64_STANDARD.encode(plane.certificate());
        for user in ["admin", "controller"] {
            let config = json!({
                "apiVersion": "v1", "kind": "Config", "current-context": "local",
                "clusters": [{"name": "local", "cluster": {"server": plane.url, "certificate-authority-data": authority}}],
                "users": [{"name": user, "user": {"token": user}}],
                "contexts": [{"name": "local", "context": {"cluster": "local", "user": user}}],
            });
            fs::write(plane.kubeconfig(user), config.to_string()).unwrap();
        }

        let rbac: Vec<Value> =
            serde_saphyr::from_multiple(include_str!("../../deploy/rbac.yaml")).unwrap();
        rbac.iter().for_each(|object| plane.create(object));
        let controller = Api::new(&plane.url, "controller");
        let needed = [
            "/api/v1/namespaces/default/services/kubernetes",
            "/api/v1/namespaces/kube-system/configmaps",
        ];
        until(|| needed.iter().all(|path| controller.answers(path)), |&ready| ready);
        plane
    }

    /// For kinds whose plural is their name with an `s`.
    pub fn create(&self, object: &Value) {
        let version = object["apiVersion"].as_str().unwrap();
        let root = if version == "v1" { "api" } else { "apis" };
        let namespace =
            object["metadata"]["namespace"].as_str().map(|name| format!("namespaces/{name}/"));
        let plural = object["kind"].as_str().unwrap().to_lowercase() + "s";
        self.api.create(
            &format!("/{root}/{version}/{}{plural}", namespace.unwrap_or_default()),
            object,
        );
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// For `admin` or `controller`.
    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        self.folder().join(format!("{user}.kubeconfig"))
    }

    pub fn certificate(&self) -> String {
        fs::read_to_string(self.folder().join("certs/apiserver.crt")).unwrap()
    }

    /// Every write that the controller's account has tried, but for the Lease, from the audit log.
    pub fn controller_writes(&self) -> Vec<String> {
        let log = fs::read_to_string(self.folder().join("audit.log")).unwrap_or_default();
        let entries = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let describe = |line| {
            let entry: Value = serde_json::from_str(line).unwrap();
            format!("{} {}", entry["verb"].as_str().unwrap(), entry["requestURI"].as_str().unwrap())
        };
        entries.map(describe).collect()
    }

    fn try_start(is_last_try: bool) -> Option<Self> {
        let folder = tempfile::Builder::new().prefix("wasm-ccm-").tempdir().unwrap();
        let write = |name: &str, text: String| fs::write(folder.path().join(name), text).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        write("account.key", key.serialize_pem());
        write("account.pub", key.public_key_pem());
        write(
            "tokens.csv",
            format!("admin,admin,1,system:masters\ncontroller,{CONTROLLER_USER},2\n"),
        );
        let audit = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["ResponseComplete"],
            "rules": [
                {"level": "None", "resources": [{"group": "coordination.k8s.io"}]},
                {"level": "Metadata", "users": [CONTROLLER_USER], "verbs": ["create", "update", "patch", "delete"]},
            ],
        });
        write("audit.json", audit.to_string());

        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [client, peer, secure] = listeners.map(|listener| listener.local_addr().unwrap());
        let etcd = format!(
            "--data-dir=etcd --listen-client-urls=http://{client} --advertise-client-urls=http://{client} \
             --listen-peer-urls=http://{peer} --initial-advertise-peer-urls=http://{peer} \
             --initial-cluster=default=http://{peer} --heartbeat-interval=10 --election-timeout=100"
        );
        let apiserver = format!(
            "--etcd-servers=http://{client} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={} \
             --endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC \
             --disable-admission-plugins=ServiceAccount --service-account-key-file=account.pub \
             --service-account-signing-key-file=account.key --service-account-issuer=https://{secure} \
             --service-cluster-ip-range=10.96.0.0/16 --service-node-port-range=20000-60000 \
             --audit-policy-file=audit.json --audit-log-path=audit.log",
            secure.port()
        );
        let mut servers = [("etcd", etcd), ("kube-apiserver", apiserver)].map(|(name, flags)| {
            let log = folder.path().join(format!("{name}.log"));
            Process::spawn(tool(name).args(flags.split(' ')).current_dir(&folder), &log)
        });

        let url = format!("https://{secure}");
        let api = Api::new(&url, "admin");
        let look = || (api.answers("/readyz"), servers.iter_mut().any(Process::has_exited));
        let (_, exited) = until(look, |&(ready, exited)| ready || exited);
        assert!(!(exited && is_last_try), "the control plane did not start");
        (!exited).then_some(Self { api, url, _servers: servers, folder })
    }
}
