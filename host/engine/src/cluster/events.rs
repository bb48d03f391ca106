//! Records core events, which every vendor's RBAC allows, off the path of a pass.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use tracing::{info, warn};

use super::{explain, found};
use crate::model::{Config, Key, Node, Service, clip, fingerprint, wit};

const MOST_MESSAGE_BYTES: usize = 1024;
/// Beyond this many waiting, an event is only logged.
const MOST_WAITING: usize = 2000;
/// Few, so that events leave the API server's connections to status writes.
const MOST_IN_FLIGHT: usize = 4;
const MOST_REMEMBERED: usize = 4096;

/// The object that an event is about.
#[derive(Debug, Clone, Hash)]
pub struct Target {
    kind: &'static str,
    key: Key,
    uid: String,
}

impl From<&Service> for Target {
    fn from(service: &Service) -> Self {
        Self { kind: "Service", key: service.key.clone(), uid: service.uid.clone() }
    }
}

impl From<&Node> for Target {
    fn from(node: &Node) -> Self {
        Self { kind: "Node", key: Key::new("", &node.name), uid: node.uid.clone() }
    }
}

impl From<&Config> for Target {
    fn from(config: &Config) -> Self {
        Self { kind: "ConfigMap", key: config.key.clone(), uid: config.uid.clone() }
    }
}

#[derive(Clone)]
pub struct Events {
    shared: Arc<Shared>,
    component: &'static str,
}

struct Shared {
    client: Client,
    waiting: TaskTracker,
    in_flight: Semaphore,
    /// The name and count of each event sent, so that a repeat raises the count.
    sent: Mutex<HashMap<u64, (String, i32)>>,
}

impl Events {
    pub fn new(client: Client) -> Self {
        let in_flight = Semaphore::new(MOST_IN_FLIGHT);
        let shared =
            Shared { client, waiting: TaskTracker::new(), in_flight, sent: Mutex::default() };
        Self { shared: Arc::new(shared), component: super::MANAGER }
    }

    /// The same recorder under the source name that upstream's controller uses.
    pub fn of(&self, component: &'static str) -> Self {
        Self { shared: self.shared.clone(), component }
    }

    pub fn normal(&self, target: impl Into<Target>, reason: &str, message: &str) {
        let target = target.into();
        info!(kind = target.kind, name = %target.key, reason, "{message}");
        self.record(target, "Normal", reason, message);
    }

    pub fn warning(&self, target: impl Into<Target>, reason: &str, message: &str) {
        let target = target.into();
        warn!(kind = target.kind, name = %target.key, reason, "{message}");
        self.record(target, "Warning", reason, message);
    }

    /// An event in a module's own words.
    pub fn relay(&self, target: impl Into<Target>, event: &wit::Event) {
        let record = if event.warning { Self::warning } else { Self::normal };
        record(self, target.into(), &event.reason, &event.message);
    }

    pub async fn flush(&self) {
        self.shared.waiting.close();
        self.shared.waiting.wait().await;
    }

    fn record(&self, target: Target, severity: &'static str, reason: &str, message: &str) {
        if self.shared.waiting.len() >= MOST_WAITING {
            return;
        }
        let (events, now) = (self.clone(), Timestamp::now());
        let (reason, message) = (clip(reason, 128), clip(message, MOST_MESSAGE_BYTES));
        self.shared.waiting.spawn(async move {
            let _permit = events.shared.in_flight.acquire().await;
            // Boxed, so that a waiting event does not hold the memory of a request.
            if let Err(error) = Box::pin(events.send(target, severity, reason, message, now)).await
            {
                warn!("could not record an event: {error}");
            }
        });
    }

    async fn send(
        &self,
        target: Target,
        severity: &str,
        reason: String,
        message: String,
        at: Timestamp,
    ) -> anyhow::Result<()> {
        let namespace = Some(target.key.namespace.clone()).filter(|it| !it.is_empty());
        let api = Api::<Event>::namespaced(
            self.shared.client.clone(),
            namespace.as_deref().unwrap_or("default"),
        );
        let (name, count) = {
            let mut sent = self.shared.sent.lock();
            if sent.len() >= MOST_REMEMBERED {
                sent.clear();
            }
            let name = || {
                (
                    format!(
                        "{}.{:x}",
                        target.key.name.get(..200).unwrap_or(&target.key.name),
                        at.as_nanosecond()
                    ),
                    0,
                )
            };
            let entry = sent.entry(fingerprint(&(&target, &reason, &message))).or_insert_with(name);
            entry.1 += 1;
            entry.clone()
        };
        if count > 1 {
            let patch = Patch::Merge(json!({"count": count, "lastTimestamp": Time(at)}));
            if found(api.patch(&name, &PatchParams::default(), &patch).await)?.is_some() {
                return Ok(());
            }
        }
        let event = Event {
            metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
            involved_object: ObjectReference {
                api_version: Some("v1".to_owned()),
                kind: Some(target.kind.to_owned()),
                namespace,
                name: Some(target.key.name),
                uid: Some(target.uid),
                ..ObjectReference::default()
            },
            type_: Some(severity.to_owned()),
            reason: Some(reason),
            message: Some(message),
            count: Some(count),
            first_timestamp: Some(Time(at)),
            last_timestamp: Some(Time(at)),
            source: Some(EventSource { component: Some(self.component.to_owned()), host: None }),
            reporting_component: Some(self.component.to_owned()),
            ..Event::default()
        };
        match api.create(&PostParams::default(), &event).await {
            // A repeat overtook the first, or the namespace is on its way out.
            Err(kube::Error::Api(status))
                if status.code == 409 || status.message.contains("being terminated") =>
            {
                Ok(())
            }
            other => other.map(drop).map_err(explain),
        }
    }
}
