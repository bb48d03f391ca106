//! What one pass sees of the cluster, and the note of what it read.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1 as api;
use kube::runtime::watcher;
use kube::{Api, Client};
use parking_lot::Mutex;

use super::Cache;
use super::client::cluster_uid;
use super::objects::{Object, Objects};
use crate::model::grant::KindRule;
use crate::model::wit::NodeScope;
use crate::model::{Key, Node, Pairs, Service, fingerprint};

/// The caches that modules read.
pub struct Caches {
    /// That of the Service `default/kubernetes`.
    pub cluster_uid: String,
    pub services: Arc<Cache<Service>>,
    pub nodes: Arc<Cache<Node>>,
    pub objects: Objects,
    snapshot: Mutex<Option<(u64, Arc<Snapshot>)>>,
}

impl Caches {
    /// Empty caches, to be filled from files.
    pub fn offline() -> Self {
        Self {
            cluster_uid: "<cluster uid>".to_owned(),
            services: Cache::keeping(|it| {
                it.is_load_balancer || it.is_marked() || !it.finalizers.is_empty()
            }),
            nodes: Cache::new(),
            objects: Objects::default(),
            snapshot: Mutex::default(),
        }
    }

    /// For translating single Services of a live cluster.
    pub fn without_nodes(client: &Client) -> Arc<Self> {
        let caches = Self { objects: Objects::new(client.clone()), ..Self::offline() };
        caches.nodes.insert(Key::default(), Node::placeholder());
        Arc::new(caches)
    }

    /// Returns once Services and Nodes are listed in full: a pass on part of the Nodes would
    /// remove live backends.
    pub async fn watch(client: &Client) -> Result<Arc<Self>> {
        let caches = Self {
            cluster_uid: cluster_uid(client).await?,
            objects: Objects::new(client.clone()),
            ..Self::offline()
        };
        tokio::try_join!(
            caches
                .services
                .watch(Api::<api::Service>::all(client.clone()), watcher::Config::default()),
            caches.nodes.watch(Api::<api::Node>::all(client.clone()), watcher::Config::default()),
        )?;
        Ok(Arc::new(caches))
    }

    pub fn view(self: &Arc<Self>) -> Arc<View> {
        Arc::new(View { caches: self.clone(), nodes: self.snapshot(), reads: Mutex::default() })
    }

    /// A view in which only these Nodes exist.
    pub fn view_of_nodes(self: &Arc<Self>, nodes: Vec<Arc<Node>>) -> Arc<View> {
        Arc::new(View {
            caches: self.clone(),
            nodes: Snapshot::new(nodes),
            reads: Mutex::default(),
        })
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        let mut held = self.snapshot.lock();
        let generation = self.nodes.generation();
        match &*held {
            Some((at, snapshot)) if *at == generation => snapshot.clone(),
            _ => held.insert((generation, Snapshot::new(self.nodes.values()))).1.clone(),
        }
    }
}

/// The Nodes at one moment. All passes share it, so its cost does not grow with the Services.
struct Snapshot {
    all: Vec<Arc<Node>>,
    eligible: Vec<Arc<Node>>,
    fingerprints: Mutex<HashMap<(NodeScope, Column), u64>>,
}

/// One thing that a module can read of every Node.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Column {
    Identity,
    Label(String),
    Annotation(String),
    PodCidrs,
}

impl Snapshot {
    fn new(all: Vec<Arc<Node>>) -> Arc<Self> {
        let eligible = all.iter().filter(|node| node.is_eligible_backend()).cloned().collect();
        Arc::new(Self { all, eligible, fingerprints: Mutex::default() })
    }

    fn nodes(&self, scope: NodeScope) -> &[Arc<Node>] {
        match scope {
            NodeScope::Eligible => &self.eligible,
            NodeScope::All => &self.all,
        }
    }

    fn fingerprint(&self, scope: NodeScope, column: &Column) -> u64 {
        let cell = |node: &Arc<Node>| match column {
            Column::Identity => {
                fingerprint(&(&node.name, &node.uid, &node.provider_id, &node.addresses))
            }
            Column::PodCidrs => fingerprint(&node.pod_cidrs),
            Column::Label(key) => fingerprint(&node.labels.get(key)),
            Column::Annotation(key) => fingerprint(&node.annotations.get(key)),
        };
        let whole = || fingerprint(&self.nodes(scope).iter().map(cell).collect::<Vec<_>>());
        *self.fingerprints.lock().entry((scope, column.clone())).or_insert_with(whole)
    }
}

pub struct View {
    caches: Arc<Caches>,
    nodes: Arc<Snapshot>,
    reads: Mutex<Reads>,
}

/// Each read of a pass, with a fingerprint of its answer.
#[derive(Default)]
pub struct Reads {
    nodes: HashMap<(NodeScope, Column), u64>,
    services: HashMap<Key, u64>,
    objects: Vec<(Arc<Cache<Object>>, Query, u64)>,
}

enum Query {
    One(Key),
    Matching { namespace: String, labels: Vec<(String, String)> },
}

impl Query {
    fn answer(&self, cache: &Cache<Object>) -> Vec<String> {
        let mut objects = match self {
            Self::One(key) => Vec::from_iter(cache.get(key)),
            Self::Matching { .. } => cache.values(),
        };
        if let Self::Matching { namespace, labels } = self {
            objects.retain(|object| {
                (namespace.is_empty() || object.key.namespace == *namespace)
                    && labels.iter().all(|(key, value)| object.labels.get(key) == Some(value))
            });
        }
        objects.iter().map(|object| object.json.clone()).collect()
    }
}

impl View {
    pub fn cluster_uid(&self) -> &str {
        &self.caches.cluster_uid
    }

    pub fn objects(&self) -> &Objects {
        &self.caches.objects
    }

    pub fn nodes(&self, scope: NodeScope, column: Column) -> &[Arc<Node>] {
        let answer = self.nodes.fingerprint(scope, &column);
        self.reads.lock().nodes.insert((scope, column), answer);
        self.nodes.nodes(scope)
    }

    /// Whether the module looked for backends, and there are none.
    pub fn lacked_backends(&self) -> bool {
        self.nodes.eligible.is_empty()
            && self.reads.lock().nodes.keys().any(|read| read.0 == NodeScope::Eligible)
    }

    pub fn service(&self, key: Key) -> Option<Arc<Service>> {
        let service = self.caches.services.get(&key);
        self.reads.lock().services.entry(key).or_insert(fingerprint(&service));
        service.filter(|service| service.is_load_balancer)
    }

    pub async fn object(&self, rule: &KindRule, key: Key) -> Result<Option<String>> {
        let cache = self.caches.objects.cache(rule, &key).await?;
        Ok(self.ask(cache, Query::One(key)).pop())
    }

    pub async fn matching(
        &self,
        rule: &KindRule,
        namespace: String,
        labels: Vec<(String, String)>,
    ) -> Result<Vec<String>> {
        let cache = self.caches.objects.cache(rule, &Key::new(&namespace, "")).await?;
        Ok(self.ask(cache, Query::Matching { namespace, labels }))
    }

    /// Offline, a namespace without a manifest has only the label that Kubernetes gives each.
    pub async fn namespace_labels(&self, name: &str) -> Result<Pairs> {
        let rule = KindRule {
            api_version: "v1".to_owned(),
            kind: "Namespace".to_owned(),
            resource: "namespaces".to_owned(),
            verbs: Vec::new(),
            namespaces: Vec::new(),
            names: Vec::new(),
        };
        let key = Key::new("", name);
        let cache = self.caches.objects.cache(&rule, &key).await?;
        self.ask(cache.clone(), Query::One(key.clone()));
        let labels = cache.get(&key).map(|namespace| namespace.labels.clone());
        ensure!(
            labels.is_some() || self.caches.objects.is_offline(),
            "the namespace {name} is not known yet"
        );
        let mut labels = labels.unwrap_or_default();
        labels.insert("kubernetes.io/metadata.name".to_owned(), name.to_owned());
        Ok(labels)
    }

    pub fn take_reads(&self) -> Reads {
        std::mem::take(&mut self.reads.lock())
    }

    fn ask(&self, cache: Arc<Cache<Object>>, query: Query) -> Vec<String> {
        let answer = query.answer(&cache);
        self.reads.lock().objects.push((cache, query, fingerprint(&answer)));
        answer
    }
}

impl Reads {
    /// Whether any read would now have another answer.
    pub fn are_stale(&self, caches: &Caches) -> bool {
        self.nodes
            .iter()
            .any(|((scope, column), seen)| caches.snapshot().fingerprint(*scope, column) != *seen)
            || self
                .services
                .iter()
                .any(|(key, seen)| fingerprint(&caches.services.get(key)) != *seen)
            || self
                .objects
                .iter()
                .any(|(cache, query, seen)| fingerprint(&query.answer(cache)) != *seen)
    }
}
