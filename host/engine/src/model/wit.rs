//! The values of `wit/types.wit`, which are also the host's own words for them.

wasmtime::component::bindgen!({
    path: "../../wit",
    interfaces: "import wasm-ccm:module/types@0.1.0;",
    additional_derives: [PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize],
});

pub use self::wasm_ccm::module::types::*;

impl Error {
    pub fn backoff(message: impl Into<String>) -> Self {
        Self::Backoff(Delay { message: message.into(), millis: 0 })
    }

    pub fn message(&self) -> &str {
        match self {
            Self::Input(message) | Self::Bug(message) => message,
            Self::Wait(delay) | Self::Backoff(delay) => &delay.message,
        }
    }
}

impl Report {
    pub fn new(outcome: Outcome) -> Self {
        Self {
            outcome,
            ingress: None,
            conditions: Vec::new(),
            events: Vec::new(),
            annotations: Vec::new(),
            memo: None,
            resources: None,
            nodes: Vec::new(),
        }
    }
}

impl Diagnostic {
    pub fn line(&self) -> String {
        format!("{}: {}", self.field, self.message)
    }
}

impl Mutation {
    /// Tells whether it changed anything.
    pub fn apply(&self, annotations: &mut super::Pairs) -> bool {
        let held = annotations.get(&self.key).filter(|value| !value.is_empty());
        if held == self.value.as_ref() || (held.is_some() && !self.forced) {
            return false;
        }
        match &self.value {
            Some(value) => annotations.insert(self.key.clone(), value.clone()),
            None => annotations.remove(&self.key),
        };
        true
    }
}

impl Verb {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
        }
    }
}

impl Change {
    /// One line for an event or a condition.
    pub fn line(&self) -> String {
        let side = |value: &Option<String>| value.clone().unwrap_or_else(|| "none".to_owned());
        let fields: Vec<_> = self
            .fields
            .iter()
            .filter(|field| !field.path.is_empty())
            .map(|field| {
                format!(" ({}: {} -> {})", field.path, side(&field.before), side(&field.after))
            })
            .collect();
        format!("{} {}{}", self.verb.as_str(), self.target, fields.concat())
    }
}

impl AddressKind {
    const NAMES: [(Self, &str); 5] = [
        (Self::Hostname, "Hostname"),
        (Self::InternalIp, "InternalIP"),
        (Self::ExternalIp, "ExternalIP"),
        (Self::InternalDns, "InternalDNS"),
        (Self::ExternalDns, "ExternalDNS"),
    ];

    pub fn parse(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|known| known.1 == name).map(|known| known.0)
    }

    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize].1
    }
}
