//! The ID in the names of what Services share. It lives in a ConfigMap, where Google's
//! controllers look for it too.

use serde_json::Value;
use wasm_ccm_sdk::{Cloud, Cluster, ObjectRef, ObjectWrite, Result};

use crate::json::object;

pub const PLACE: &str = "kube-system/ingress-uid";

pub enum ClusterId {
    Stored(String),
    /// What to store. It comes from the cluster's UID, so that every pass picks the same.
    Unstored(String),
    Broken,
}

fn config_map() -> ObjectRef {
    ObjectRef::new("ConfigMap", "kube-system", "ingress-uid")
}

impl ClusterId {
    pub fn read(cluster: &dyn Cluster) -> Self {
        let Some(json) = cluster.get_object(&config_map()) else {
            let uid = cluster.uid().replace('-', "");
            return Self::Unstored(uid.get(..16).unwrap_or("<cluster id>").to_owned());
        };
        let stored: Value = serde_json::from_str(&json).unwrap_or_default();
        let id = stored["data"]["provider-uid"].as_str().or(stored["data"]["uid"].as_str());
        let fits_in_a_name =
            |id: &&str| crate::paths::is_resource_name(&format!("k8s-{id}-node-http-hc"));
        id.filter(fits_in_a_name).map_or(Self::Broken, |id| Self::Stored(id.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Stored(id) | Self::Unstored(id) => id,
            Self::Broken => "",
        }
    }
}

pub fn store(cloud: &dyn Cloud, id: &str) -> Result<()> {
    let data = object(&[("uid", id.into()), ("provider-uid", id.into())]);
    cloud.write_object(&config_map(), &ObjectWrite::Create(object(&[("data", data)]).to_string()))
}
