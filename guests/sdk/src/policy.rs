//! The trait that a policy's author implements, and its connection to the component's exports.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use crate::bindings::wasm_ccm::module::cluster::Subject;
use crate::cloud::to_json;
use crate::glue::{copy_service, keep_panic_messages};
use crate::{Description, Mutation, Service, Summary, Violation};
use bindings::exports::wasm_ccm::module::rules;
use bindings::wasm_ccm::module::review;

#[doc(hidden)]
#[allow(unsafe_code, reason = "the canonical ABI")]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "policy",
        pub_export_macro: true,
        export_macro_name: "export_policy_bindings",
        default_bindings_module: "wasm_ccm_sdk::policy::bindings",
        with: {
            "wasm-ccm:module/types@0.1.0": crate::bindings::wasm_ccm::module::types,
            "wasm-ccm:module/cluster@0.1.0": crate::bindings::wasm_ccm::module::cluster,
            "wasm-ccm:module/debug@0.1.0": crate::bindings::wasm_ccm::module::debug,
        },
    });
}

/// One rule for every cloud. The implementing type is the policy's settings.
pub trait Policy: DeserializeOwned {
    /// Its abilities say which of `mutate` and `validate` the host calls.
    fn describe() -> Description;

    /// What is wrong with the settings beyond their types. It keeps them from being loaded.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    fn mutate(&self, _: &Review) -> Vec<Mutation> {
        Vec::new()
    }

    fn validate(&self, _: &Review, _: &Exposure) -> Vec<Violation> {
        Vec::new()
    }
}

/// The functions of `review` in `wit/policy.wit` document the fields.
pub struct Review {
    pub service: Service,
    pub namespace_labels: BTreeMap<String, String>,
    pub module: String,
    pub references: Vec<(String, String)>,
    pub mutated: Vec<String>,
}

pub struct Exposure {
    pub summary: Summary,
    /// The vendor's request bodies as JSON. They grow with the Nodes, so they are read on demand.
    pub spec: fn() -> String,
}

impl Review {
    /// A pattern is a namespace's name, or its start and `*`.
    pub fn is_in(&self, patterns: &[String]) -> bool {
        let namespace = &self.service.namespace;
        patterns.iter().any(|it| {
            it.strip_suffix('*').map_or(it == namespace, |start| namespace.starts_with(start))
        })
    }
}

/// For [`Policy::check`]: a pattern that can match no namespace is a slip.
pub fn check_namespace_patterns<'a>(
    patterns: impl IntoIterator<Item = &'a String>,
) -> Result<(), String> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    let is_wrong =
        |it: &&String| it.is_empty() || !it.strip_suffix('*').unwrap_or(it).bytes().all(is_plain);
    patterns
        .into_iter()
        .find(is_wrong)
        .map_or(Ok(()), |it| Err(format!("{it:?} is not a namespace, or its start and `*`")))
}

impl Violation {
    pub fn new(field: &str, reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { field: field.to_owned(), reason: reason.into(), remedy: remedy.into() }
    }
}

#[doc(hidden)]
pub struct Component<P>(PhantomData<P>);

impl<P: Policy> rules::Guest for Component<P> {
    fn describe() -> String {
        keep_panic_messages();
        to_json(&P::describe())
    }

    fn check_settings() -> Result<(), String> {
        settings::<P>()?.check()
    }

    fn mutate(subject: Subject) -> Vec<Mutation> {
        let policy = settings::<P>().expect("they were checked");
        review_of(&subject).map(|review| policy.mutate(&review)).unwrap_or_default()
    }

    fn validate(subject: Subject) -> Vec<Violation> {
        let policy = settings::<P>().expect("they were checked");
        let exposure = Exposure { summary: review::exposure(), spec: review::spec };
        review_of(&subject).map(|review| policy.validate(&review, &exposure)).unwrap_or_default()
    }
}

fn settings<P: Policy>() -> Result<P, String> {
    keep_panic_messages();
    // The position would be one in JSON that the operator never saw.
    serde_json::from_str(&review::settings())
        .map_err(|it| it.to_string().split(" at line ").next().unwrap_or_default().to_owned())
}

fn review_of(subject: &Subject) -> Option<Review> {
    Some(Review {
        service: copy_service(&subject.service()?),
        namespace_labels: review::namespace_labels().into_iter().collect(),
        module: review::module(),
        references: review::references(),
        mutated: review::mutated(),
    })
}

/// Makes a [`Policy`] the component's export. Expands to nothing in a native build.
#[macro_export]
macro_rules! export_policy {
    ($policy:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::policy::Component<$policy>;
            $crate::policy::bindings::export_policy_bindings!(Exported with_types_in $crate::policy::bindings);
        };
    };
}
