//! A Service with its record, and which module answers for it.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::RwLock;

use super::World;
use super::screening::inheritable;
use crate::model::wit::Mutation;
use crate::model::{Description, Grant, Key, Pairs, Record, Service, names};

/// Either part may be missing, and the record may be that of an earlier Service of the name.
#[derive(Clone)]
pub struct Subject {
    pub key: Key,
    pub service: Option<Arc<Service>>,
    pub record: Option<Arc<Record>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct GroupId {
    /// None for a Service that has only our marks left to remove.
    pub module: Option<String>,
    pub key: String,
}

pub struct Routing {
    /// Serves Nodes, and Services without a class.
    pub default_module: Option<String>,
    /// Its grant, which names the vendor's classes and finalizers.
    default_grant: RwLock<Arc<Grant>>,
}

impl Routing {
    pub fn new(default_module: Option<String>) -> Self {
        Self { default_module, default_grant: RwLock::default() }
    }

    pub fn note_grant(&self, module: &str, grant: &Arc<Grant>) {
        if self.default_module.as_deref() == Some(module) {
            *self.default_grant.write() = grant.clone();
        }
    }

    pub fn module_for_class(&self, class: Option<&str>) -> Option<String> {
        match class.filter(|&class| !self.default_grant.read().classes.iter().any(|it| it == class))
        {
            None => self.default_module.clone(),
            Some(class) => class.strip_prefix(names::PREFIX).map(str::to_owned),
        }
    }

    /// Where the subject belongs, if we have anything to do with it. Clean-up starts from the
    /// record, so that decides while there is one.
    pub fn group_of(&self, subject: &Subject) -> Option<GroupId> {
        if subject.is_cluster() {
            return Some(GroupId {
                module: Some(subject.key.name.clone()),
                key: subject.key.to_string(),
            });
        }
        if let Some(record) = &subject.record {
            // With no default module, classless Services are another controller's again.
            self.module_for_class(record.class.as_deref())?;
            return Some(GroupId {
                module: Some(record.module.clone()),
                key: record.group.clone(),
            });
        }
        let service = subject.service.as_ref()?;
        let by_class = self.module_for_class(service.input.class.as_deref());
        let holds = |finalizer| service.finalizers.contains(finalizer);
        let module = if service.wants_load_balancer() {
            Some(by_class?)
        } else if holds(names::STANDARD_FINALIZER) {
            Some(self.default_module.clone()?)
        } else if holds(names::CLASS_FINALIZER) {
            by_class.filter(|_| service.input.class.is_some())
        } else if self
            .default_grant
            .read()
            .finalizers
            .iter()
            .any(|it| service.finalizers.contains(it))
        {
            self.default_module.clone()
        } else {
            service.is_marked().then_some(None)?
        };
        Some(GroupId { module, key: subject.key.to_string() })
    }
}

impl World {
    pub fn subject(&self, key: &Key) -> Subject {
        Subject {
            key: key.clone(),
            service: self.caches.services.get(key),
            record: self.records.get(key),
        }
    }

    pub fn keys(&self) -> BTreeSet<Key> {
        let live = self.caches.services.values().into_iter().map(|service| service.key.clone());
        live.chain(self.records.all().into_iter().map(|(key, _)| key)).collect()
    }

    pub fn subjects_of(&self, module: &str) -> Vec<Subject> {
        let serves = |subject: &Subject| {
            self.routing.group_of(subject).and_then(|it| it.module).is_some_and(|it| it == module)
        };
        self.keys()
            .iter()
            .chain([&Subject::cluster_key(module)])
            .map(|key| self.subject(key))
            .filter(serves)
            .collect()
    }
}

impl Subject {
    /// Each module has a cluster subject, for what belongs to no Service. It has no object and no record.
    pub fn cluster_key(module: &str) -> Key {
        Key::new("", module)
    }

    pub fn is_cluster(&self) -> bool {
        self.key.namespace.is_empty()
    }

    /// The Service, unless it is a newer one than the record's.
    pub fn own_service(&self) -> Option<&Arc<Service>> {
        let recorded = |service: &&Arc<Service>| {
            self.record.as_ref().is_none_or(|record| record.uid == service.uid)
        };
        self.service.as_ref().filter(recorded)
    }

    /// The Service, while its author wants the load balancer that the record describes.
    pub fn staying_service(&self) -> Option<&Arc<Service>> {
        self.own_service().filter(|service| {
            service.wants_load_balancer()
                && self.record.as_ref().is_none_or(|record| record.class == service.input.class)
        })
    }

    /// What a vendor's controller may have written back. Only one that has served a Service
    /// leaves it an address and no record.
    pub fn inherited(&self, description: &Description) -> Pairs {
        match (&self.record, self.own_service()) {
            (Some(record), _) => record.inherited.clone(),
            (None, Some(service)) if !service.ingress.is_empty() => {
                inheritable(service, description)
            }
            (None, _) => Pairs::new(),
        }
    }

    /// Whether someone is waiting for it: it is new, changed or leaving.
    pub fn is_fresh(&self) -> bool {
        let changed = |service: &Arc<Service>| {
            let accepted = self.record.as_ref().and_then(|record| record.accepted.as_ref());
            service.ingress.is_empty()
                || accepted.is_some_and(|accepted| *accepted != service.input)
        };
        self.staying_service().is_none_or(changed)
    }

    pub(super) fn accepted_mutations(&self) -> &[Mutation] {
        let mapping = self.record.as_ref().and_then(|record| record.mapping.as_ref());
        mapping.map_or(&[], |mapping| &mapping.mutations)
    }

    /// The Service with its last accepted input, made up from the record if it is gone.
    pub(super) fn as_accepted(&self) -> Arc<Service> {
        let uid = self.record.as_ref().map(|record| record.uid.clone()).unwrap_or_default();
        let gone = || Service { key: self.key.clone(), uid, ..Service::default() };
        let mut service = self.own_service().map_or_else(gone, |service| Service::clone(service));
        if let Some(accepted) = self.record.as_ref().and_then(|record| record.accepted.clone()) {
            service.input = accepted;
        }
        let inherited =
            self.record.as_ref().map(|record| record.inherited.clone()).unwrap_or_default();
        Arc::new(service.effective(self.accepted_mutations(), &inherited))
    }
}
