//! Plain types, with no I/O.

pub mod condition;
mod config_map;
mod description;
pub mod grant;
pub mod names;
mod node;
mod record;
mod service;
pub mod wit;

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use sha2::{Digest, Sha256};

pub use condition::Condition;
pub use config_map::Config;
pub use description::{Ability, Description};
pub use grant::Grant;
pub use node::{KUBELET_CONDITIONS, Node, parse_go_bool};
pub use record::{Mapping, RECORD_FORMAT, Record};
pub use service::{Input, Service};

pub type Pairs = BTreeMap<String, String>;

/// An object's namespace and name. The namespace is empty for a cluster-scoped one.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(metadata: &ObjectMeta) -> Self {
        Self {
            namespace: metadata.namespace.clone().unwrap_or_default(),
            name: metadata.name.clone().unwrap_or_default(),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.namespace, self.name)
    }
}

/// Tells values apart within one process. It is never stored.
pub fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// `sha256:` and 64 hex digits.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// The first 12 hex digits of a digest.
pub fn short(digest: &str) -> &str {
    let digits = digest.trim_start_matches("sha256:");
    digits.get(..12).unwrap_or(digits)
}

/// Whether an approval names the digest, in full or in short.
pub fn approves(approval: Option<&str>, digest: &str) -> bool {
    approval.map(str::trim).is_some_and(|text| text == digest || text == short(digest))
}

/// Cuts text that goes into an event or a condition, both of which have size limits.
pub fn clip(text: &str, most_bytes: usize) -> String {
    if text.len() <= most_bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(most_bytes - '…'.len_utf8())])
}
