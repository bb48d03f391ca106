//! What the host durably remembers about a subject.

use serde::{Deserialize, Serialize};

use super::wit::Mutation;
use super::{Input, Pairs};

pub const RECORD_FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub uid: String,
    pub module: String,
    pub group: String,
    /// The `loadBalancerClass` that chose the module.
    pub class: Option<String>,
    /// What translated the accepted input.
    pub mapping: Option<Mapping>,
    /// None after a take-over, until a pass has been let through.
    pub accepted: Option<Input>,
    /// What a vendor's controller may have written back before the take-over.
    #[serde(default, skip_serializing_if = "Pairs::is_empty")]
    pub inherited: Pairs,
    /// A pass began to create, delete or disrupt, and none has finished since.
    pub unfinished: bool,
    pub memo: Option<String>,
    /// Cloud ids.
    pub resources: Vec<String>,
}

/// Everything but the subject that decides its spec. While this stays the same, a disruptive
/// plan comes from the user's edit or from drift.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    pub module: String,
    pub settings: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mutations: Vec<Mutation>,
}
