//! What the module remembers about a Service, in the host's record.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Memo {
    /// Proves ownership, since no tenant can edit the record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The name of a create whose reply may have been lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creating: Option<String>,
    /// A reserved IP that was unassigned, and that the load balancer may still report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released_ip: Option<String>,
}

impl Memo {
    /// Another module of this name may have left a memo of its own, which says nothing here.
    pub fn read(stored: Option<&str>) -> Self {
        stored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn write(&self) -> Option<String> {
        serde_json::to_string(self).ok()
    }
}
