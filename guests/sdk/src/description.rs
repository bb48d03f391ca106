//! What a module says about itself.

use serde::Serialize;

use crate::Declared;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Description {
    pub name: &'static str,
    pub version: &'static str,
    /// One line for `wasm-ccm explain`.
    pub about: &'static str,
    pub annotations: Vec<Declared>,
    /// An annotation with one of these prefixes that is not declared draws a warning.
    #[serde(skip)]
    pub annotation_prefixes: &'static [&'static str],
    pub settings: Vec<Setting>,
    pub abilities: Vec<Ability>,
    /// The types of the conditions that it sets on Services.
    pub conditions: &'static [&'static str],
    /// Nodes with one of these labels and values are not initialised, deleted or given pod CIDRs.
    #[serde(rename = "ignoredNodes")]
    pub ignored_nodes: &'static [(&'static str, &'static str)],
    /// The grant that the module needs, as YAML.
    pub grant: &'static str,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Setting {
    pub key: &'static str,
    pub meaning: &'static str,
}

/// An optional method of [`Provider`](crate::Provider) that the module implements.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ability {
    Configure,
    Survey,
    Instances,
    Cluster,
    /// Not a method: the host allocates pod CIDRs when asked, as this vendor's controller does.
    PodCidrs,
    /// The methods of a [`Policy`](crate::policy::Policy).
    Mutate,
    Validate,
}
