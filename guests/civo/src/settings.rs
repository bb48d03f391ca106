//! The module's settings: two from the operator, two from the cloud.

use wasm_ccm_sdk::{Result, Setting};

use crate::api::Api;

pub const REGION: Setting = Setting { key: "region", meaning: "The region, sent as it is written" };
pub const CLUSTER_ID: Setting =
    Setting { key: "cluster-id", meaning: "The UUID of the managed cluster" };
pub const CLUSTER_NAME: Setting = Setting {
    key: "cluster-name",
    meaning: "Starts each load balancer's name. Read from the cloud",
};
pub const NETWORK_ID: Setting =
    Setting { key: "network-id", meaning: "The cluster's network. Read from the cloud" };

pub const ALL: [Setting; 4] = [REGION, CLUSTER_ID, CLUSTER_NAME, NETWORK_ID];

pub fn discover(api: &Api) -> Result<Vec<(String, String)>> {
    let cluster = api.cluster()?;
    Ok(vec![
        (CLUSTER_NAME.key.to_owned(), cluster.name),
        (NETWORK_ID.key.to_owned(), cluster.network_id),
    ])
}
