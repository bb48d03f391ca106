//! What a module's `describe` returns. Unknown fields are skipped, so that the format can grow.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    pub version: String,
    #[serde(default)]
    pub about: String,
    #[serde(default)]
    pub annotations: Vec<Annotation>,
    #[serde(default)]
    pub settings: Vec<Setting>,
    #[serde(default)]
    pub abilities: Vec<Ability>,
    /// The types of the conditions that it sets on Services.
    #[serde(default)]
    pub conditions: Vec<String>,
    /// Labels, with their values, of Nodes that it leaves alone.
    #[serde(default, rename = "ignoredNodes")]
    pub ignored_nodes: Vec<(String, String)>,
    /// The grant that it asks for, as YAML.
    #[serde(default)]
    pub grant: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Annotation {
    pub key: String,
    #[serde(rename = "type")]
    pub form: String,
    pub default: Option<String>,
    pub meaning: String,
    #[serde(default)]
    pub written: bool,
    /// What its value names in the cloud.
    pub names: Option<String>,
    /// The vendor's own controller writes it back.
    #[serde(default)]
    pub inherited: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Setting {
    pub key: String,
    pub meaning: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ability {
    Configure,
    Survey,
    Instances,
    Cluster,
    PodCidrs,
    Mutate,
    Validate,
}

impl Description {
    pub fn can(&self, ability: Ability) -> bool {
        self.abilities.contains(&ability)
    }

    pub fn ignores(&self, node: &super::Node) -> bool {
        self.ignored_nodes.iter().any(|(key, value)| node.labels.get(key) == Some(value))
    }

    pub fn writes_annotation(&self, key: &str) -> bool {
        self.annotations.iter().any(|annotation| annotation.written && annotation.key == key)
    }
}
