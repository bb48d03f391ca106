//! Tells the API server where the webhook is, and whom to trust.

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use reqwest::Url;
use serde_json::{Value, json};

use crate::cluster::{MANAGER, explain};
use crate::model::Key;

const NAME: &str = "wasm-ccm";

/// How the API server reaches the webhook.
pub enum Address {
    /// On its port 443.
    Service(Key),
    Url(Url),
}

impl Address {
    /// What the certificate must name.
    pub fn host(&self) -> String {
        match self {
            Self::Service(key) => format!("{}.{}.svc", key.name, key.namespace),
            Self::Url(url) => {
                url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned()
            }
        }
    }
}

/// Sends nothing if the registration already leads here and trusts these.
pub async fn register(client: &Client, address: &Address, trusted_pem: &str) -> Result<()> {
    let mut reach = match address {
        Address::Service(key) => {
            json!({"service": {"namespace": key.namespace, "name": key.name, "port": 443}})
        }
        Address::Url(url) => json!({"url": url.as_str()}),
    };
    reach["caBundle"] = BASE64_STANDARD.encode(trusted_pem).into();
    let api = Api::<ValidatingWebhookConfiguration>::all(client.clone());
    let stored = serde_json::to_value(api.get_opt(NAME).await.map_err(explain)?)?;
    if stored["webhooks"][0]["clientConfig"] == reach {
        return Ok(());
    }
    let applied = api
        .patch(NAME, &PatchParams::apply(MANAGER).force(), &Patch::Apply(configuration(reach)))
        .await;
    applied.map(drop).map_err(explain).context("could not register the webhook")
}

fn configuration(reach: Value) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": NAME},
        "webhooks": [{
            "name": "services.wasm-ccm.dev",
            "clientConfig": reach,
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["services"], "operations": ["CREATE", "UPDATE"]}],
            "matchConditions": [{"name": "load-balancer", "expression": "has(object.spec.type) && object.spec.type == 'LoadBalancer'"}],
            "failurePolicy": "Ignore",
            "timeoutSeconds": 3,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }],
    })
}
