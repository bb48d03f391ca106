//! What the operator lets a module do. `docs/grants.md` gives the format.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;

use anyhow::Result;
use serde::Deserialize;

use super::wit::Request;
use super::{Key, Pairs};

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Grant {
    /// The format of the `--cloud-config` file. Without it the file is not read.
    pub cloud_config: Option<ConfigFormat>,
    pub settings: BTreeMap<String, Source>,
    pub endpoints: BTreeMap<String, Endpoint>,
    pub kubernetes: Vec<KindRule>,
    /// The vendor's finalizers that the module may add and release.
    pub finalizers: Vec<String>,
    /// The vendor's `loadBalancerClass` values that it serves as the default module.
    pub classes: Vec<String>,
    /// The types of the conditions that it may set on Nodes.
    pub node_conditions: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ConfigFormat {
    Ini,
    Json,
}

/// Where a value comes from. The first of these that is not empty wins.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    pub flag: Option<String>,
    pub config: Option<String>,
    pub env: Option<String>,
    pub secret: Option<SecretKey>,
    pub value: Option<String>,
    /// How the `--cloud-config` file's value is read.
    #[serde(rename = "type")]
    pub kind: ValueType,
    /// Text around the value, which stands at `{}`.
    pub template: Option<String>,
    /// For a setting: the module is not used without it.
    pub required: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    #[default]
    Text,
    Boolean,
    List,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretKey {
    pub namespace: String,
    pub name: String,
    pub key: String,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Endpoint {
    pub url: Source,
    /// PEM certificates that replace the system's roots.
    pub ca_bundle: Option<Source>,
    pub auth: Option<Auth>,
    /// Ignores the proxy variables.
    #[serde(default)]
    pub direct: bool,
    /// Query parameters whose value may refer to a Secret.
    #[serde(default)]
    pub secret_parameters: Vec<String>,
    /// The request headers that the module may set.
    #[serde(default)]
    pub headers: Vec<String>,
    #[serde(default)]
    pub reads: Vec<Operation>,
    #[serde(default)]
    pub writes: Vec<Operation>,
    /// Fields that are removed from replies, at any depth.
    #[serde(default)]
    pub strip: Vec<String>,
    pub rate_limit: Option<RateLimit>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Auth {
    Bearer(Source),
    GoogleOauth(Box<GoogleOauthSources>),
    TencentTc3 { service: String, id: Source, key: Source },
    CloudstackHmac { api_key: Source, secret_key: Source },
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct GoogleOauthSources {
    pub metadata_url: Source,
    pub token_url: Source,
    pub token_body: Source,
    pub key_file: Source,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RateLimit {
    pub per_second: NonZeroU32,
    pub burst: NonZeroU32,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operation {
    pub method: String,
    /// `*` stands for one segment, and `a|b` for either.
    pub path: String,
    #[serde(default)]
    pub headers: Pairs,
    #[serde(default)]
    pub parameters: Pairs,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KindRule {
    pub api_version: String,
    pub kind: String,
    /// The plural, as in RBAC.
    pub resource: String,
    pub verbs: Vec<KindVerb>,
    /// Empty for all, and for a cluster-scoped kind.
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// Empty for all.
    #[serde(default)]
    pub names: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KindVerb {
    Get,
    List,
    Create,
    Patch,
    Delete,
}

impl Grant {
    pub fn parse(yaml: &str) -> Result<Self> {
        let options = serde_saphyr::options! { with_snippet: false };
        Ok(serde_saphyr::from_str_with_options::<Option<Self>>(yaml, options)?.unwrap_or_default())
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.settings.values().chain(self.endpoints.values().flat_map(Endpoint::sources))
    }

    /// An empty namespace or name means all of them.
    pub fn rule_for(
        &self,
        kind: &str,
        verb: KindVerb,
        Key { namespace, name }: &Key,
    ) -> Result<&KindRule, String> {
        let allows = |rule: &&KindRule| {
            rule.kind == kind
                && rule.verbs.contains(&verb)
                && (rule.namespaces.is_empty() || rule.namespaces.contains(namespace))
                && (rule.names.is_empty() || rule.names.contains(name))
        };
        self.kubernetes.iter().find(allows).ok_or_else(|| {
            let place = if namespace.is_empty() { "the whole cluster" } else { namespace };
            let which = if name.is_empty() { String::new() } else { format!(", named {name}") };
            format!("{} on {kind} in {place}{which}", format!("{verb:?}").to_lowercase())
        })
    }

    /// What `asked` needs and this grant does not give.
    pub fn shortfall(&self, asked: &Self) -> Vec<String> {
        let mut missing = Vec::new();
        for (name, wanted) in &asked.endpoints {
            let Some(given) = self.endpoints.get(name) else {
                missing.push(format!("endpoint {name}"));
                continue;
            };
            for (wanted, given) in [(&wanted.reads, &given.reads), (&wanted.writes, &given.writes)]
            {
                let lacking =
                    wanted.iter().filter(|it| !given.iter().any(|given| given.covers(it)));
                missing.extend(lacking.map(|operation| format!("{operation} on endpoint {name}")));
            }
            let lacking = wanted.headers.iter().filter(|header| !given.allows_header(header));
            missing.extend(lacking.map(|header| format!("header {header} on endpoint {name}")));
        }
        for wanted in &asked.kubernetes {
            // The operator chooses the namespaces, so any will do.
            let given = |verb| {
                self.kubernetes.iter().any(|it| it.kind == wanted.kind && it.verbs.contains(verb))
            };
            if !wanted.verbs.iter().all(given) {
                missing.push(format!(
                    "{} on {}",
                    format!("{:?}", wanted.verbs).to_lowercase(),
                    wanted.kind
                ));
            }
        }
        for (what, wanted, given) in [
            ("finalizer", &asked.finalizers, &self.finalizers),
            ("class", &asked.classes, &self.classes),
            ("Node condition", &asked.node_conditions, &self.node_conditions),
        ] {
            missing.extend(
                wanted
                    .iter()
                    .filter(|name| !given.contains(name))
                    .map(|name| format!("{what} {name}")),
            );
        }
        missing
    }
}

impl Endpoint {
    fn sources(&self) -> impl Iterator<Item = &Source> {
        let credentials = match &self.auth {
            None => Vec::new(),
            Some(Auth::Bearer(token)) => vec![token],
            Some(Auth::GoogleOauth(it)) => {
                vec![&it.metadata_url, &it.token_url, &it.token_body, &it.key_file]
            }
            Some(Auth::TencentTc3 { id, key, .. }) => vec![id, key],
            Some(Auth::CloudstackHmac { api_key, secret_key }) => vec![api_key, secret_key],
        };
        credentials.into_iter().chain([&self.url]).chain(&self.ca_bundle)
    }

    pub fn allows_header(&self, name: &str) -> bool {
        self.headers.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
    }
}

impl Operation {
    pub fn matches(&self, request: &Request) -> bool {
        self.method == request.method
            && self.matches_path(request.path.iter().map(|segment| [segment.as_str()]))
            && only_values(&self.headers, &request.headers)
            && only_values(&self.parameters, &request.query)
    }

    fn covers(&self, other: &Self) -> bool {
        let within = |ours: &Pairs, theirs: &Pairs| {
            ours.iter().all(|(key, value)| theirs.get(key) == Some(value))
        };
        self.method == other.method
            && self.matches_path(other.segments().map(|segment| segment.split('|')))
            && within(&self.headers, &other.headers)
            && within(&self.parameters, &other.parameters)
    }

    fn segments(&self) -> impl Iterator<Item = &str> {
        self.path.split('/').filter(|segment| !segment.is_empty())
    }

    /// Each segment comes as the texts that it may be.
    fn matches_path<'a>(
        &self,
        mut path: impl Iterator<Item: IntoIterator<Item = &'a str>>,
    ) -> bool {
        let allows =
            |pattern: &str, text: &str| pattern == "*" || pattern.split('|').any(|it| it == text);
        self.segments().all(|pattern| {
            path.next().is_some_and(|texts| texts.into_iter().all(|it| allows(pattern, it)))
        }) && path.next().is_none()
    }
}

/// A repeated key must not smuggle a second value past the check.
fn only_values(required: &Pairs, given: &[(String, String)]) -> bool {
    required.iter().all(|(key, value)| {
        let mut values = given.iter().filter(|pair| pair.0.eq_ignore_ascii_case(key)).peekable();
        values.peek().is_some() && values.all(|pair| pair.1 == *value)
    })
}

impl fmt::Display for Operation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}", self.method, self.path)?;
        self.headers
            .iter()
            .chain(&self.parameters)
            .try_for_each(|(key, value)| write!(out, " {key}={value}"))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let places = [
            self.flag.as_ref().map(|name| format!("the flag --{name}")),
            self.config.as_ref().map(|key| format!("{key} in the --cloud-config file")),
            self.env.as_ref().map(|name| format!("the variable {name}")),
            self.secret
                .as_ref()
                .map(|it| format!("{} in the Secret {}/{}", it.key, it.namespace, it.name)),
            self.value.as_ref().map(|_| "a value in the grant".to_owned()),
        ];
        out.write_str(&places.into_iter().flatten().collect::<Vec<_>>().join(", or "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn operation(yaml: &str) -> Operation {
        serde_saphyr::from_str(yaml).unwrap()
    }

    fn get(path: &[&str], query: &[(&str, &str)]) -> Request {
        Request {
            endpoint: "api".into(),
            method: "GET".into(),
            path: path.iter().map(ToString::to_string).collect(),
            query: query.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect(),
            headers: Vec::new(),
            body: None,
        }
    }

    #[test]
    fn a_star_is_exactly_one_segment() {
        let one = operation("{method: GET, path: /things/*}");
        assert!(one.matches(&get(&["things", "a"], &[])));
        assert!(!one.matches(&get(&["things"], &[])));
        assert!(!one.matches(&get(&["things", "a", "keys"], &[])));
    }

    #[test]
    fn a_bar_gives_a_choice_within_one_segment() {
        let either = operation("{method: GET, path: /a|b}");
        assert!(either.matches(&get(&["b"], &[])) && !either.matches(&get(&["a|b"], &[])));
        assert!(
            either.covers(&operation("{method: GET, path: /b|a}"))
                && !either.covers(&operation("{method: GET, path: /a|c}"))
        );
    }

    #[test]
    fn a_repeated_parameter_cannot_turn_a_read_into_a_write() {
        let list = operation("{method: GET, path: /, parameters: {command: list}}");
        assert!(list.matches(&get(&[], &[("command", "list"), ("id", "1")])));
        assert!(!list.matches(&get(&[], &[("command", "list"), ("COMMAND", "delete")])));
        assert!(!list.matches(&get(&[], &[])));
    }

    #[test]
    fn a_shortfall_names_what_is_missing() {
        let grant = |path| {
            let yaml = format!(
                "endpoints: {{api: {{url: {{}}, writes: [{{method: PUT, path: {path}}}]}}}}"
            );
            Grant::parse(&yaml).unwrap()
        };
        assert_eq!(grant("/things/*").shortfall(&grant("/things/one")), [""; 0]);
        assert_eq!(
            grant("/things/one").shortfall(&grant("/things/*")),
            ["PUT /things/* on endpoint api"]
        );
    }

    #[test]
    fn a_misspelt_key_is_an_error() {
        assert!(Grant::parse("endpoint: {}").unwrap_err().to_string().contains("endpoint"));
    }
}
