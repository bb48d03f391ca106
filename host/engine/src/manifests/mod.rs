//! Reads manifests as people have them, for offline translation.

mod documents;
mod files;
mod lines;
mod validation;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use k8s_openapi::api::core::v1 as api;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::cluster::Caches;
use crate::model::{Config, Key, Node, Service};

/// What is wrong with an object, and the path of the field within it.
struct Flaw {
    path: Vec<String>,
    message: String,
}

/// Fills caches as a cluster with these manifests would. Of two objects with one name the later
/// wins, as under `kubectl apply`.
pub fn read(sources: &[PathBuf]) -> Result<Arc<Caches>> {
    let caches = Caches::offline();
    for_each_object(sources, |object| take(&caches, object))?;
    if caches.nodes.generation() == 0 {
        caches.nodes.insert(Key::default(), Node::placeholder());
    }
    Ok(Arc::new(caches))
}

pub fn read_config_maps(source: PathBuf) -> Result<Vec<Config>> {
    let mut all = Vec::new();
    for_each_object(&[source], |object| {
        if object["apiVersion"] == "v1" && object["kind"] == "ConfigMap" {
            all.push(typed::<api::ConfigMap>(object)?.into());
        }
        Ok(())
    })?;
    Ok(all)
}

fn for_each_object(
    sources: &[PathBuf],
    mut take: impl FnMut(Value) -> Result<(), Flaw>,
) -> Result<()> {
    for file in files::read_all(sources) {
        let file = file?;
        documents::for_each_object(&file.text, &mut take)
            .map_err(|cause| anyhow!("{}: {cause}", file.name))?;
    }
    Ok(())
}

fn take(caches: &Caches, object: Value) -> Result<(), Flaw> {
    match (
        object["apiVersion"].as_str().unwrap_or_default(),
        object["kind"].as_str().unwrap_or_default(),
    ) {
        ("v1", "Service") => {
            let mut service: api::Service = typed(object.clone())?;
            validation::check_known_fields(&object, &service)?;
            validation::check_service(&service)?;
            service.metadata.namespace.take_if(|namespace| namespace.is_empty());
            service.metadata.namespace.get_or_insert_with(|| "default".to_owned());
            service.metadata.uid.get_or_insert_with(|| "<uid>".to_owned());
            let service = Service::from(service);
            caches.services.insert(service.key.clone(), service);
        }
        ("v1", "Node") => {
            let node: api::Node = typed(object)?;
            validation::check_name(&node.metadata)?;
            caches.nodes.insert(
                Key::new("", node.metadata.name.as_deref().unwrap_or_default()),
                node.into(),
            );
        }
        (version, kind) if validation::is_mistyped(version, kind) => {
            let message = format!("apiVersion {version:?} has no kind {kind:?}");
            return Err(Flaw { path: vec!["kind".to_owned()], message });
        }
        // A flaw in a kind that a module may never read is not this command's to report.
        _ => typed(object).into_iter().for_each(|object| caches.objects.insert_offline(object)),
    }
    Ok(())
}

fn typed<T: DeserializeOwned>(object: Value) -> Result<T, Flaw> {
    serde_path_to_error::deserialize(object).map_err(|error| {
        let path: Vec<_> = error
            .path()
            .iter()
            .map(|step| step.to_string().trim_matches(['[', ']']).to_owned())
            .collect();
        let mut message = error.inner().to_string();
        if message.ends_with("expected a string")
            && !message.contains("map")
            && !message.contains("sequence")
        {
            message += ": put the value in quotes";
        }
        Flaw { path, message }
    })
}
