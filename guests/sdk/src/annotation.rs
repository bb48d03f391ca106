//! An annotation is declared once. The declaration reads it, words its errors and documents it.

use serde::Serialize;

use crate::{Diagnostics, Service};

/// The part of a declaration that `wasm-ccm explain` shows.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Declared {
    pub key: &'static str,
    /// The accepted form. It completes the sentence "expected …".
    #[serde(rename = "type")]
    pub form: &'static str,
    pub default: Option<&'static str>,
    pub meaning: &'static str,
    /// The module writes it back, and users do not set it.
    pub written: bool,
    /// What its value names in the cloud.
    pub names: Option<&'static str>,
    /// The vendor's own controller writes it back.
    pub inherited: bool,
}

/// An annotation whose value is a `T`.
pub struct Annotation<T> {
    pub declared: Declared,
    parse: fn(&str) -> Option<T>,
}

impl<T> Annotation<T> {
    /// `parse` answers `None` for a value that does not have the `form`.
    pub const fn new(
        key: &'static str,
        form: &'static str,
        parse: fn(&str) -> Option<T>,
        meaning: &'static str,
    ) -> Self {
        Self {
            declared: Declared {
                key,
                form,
                default: None,
                meaning,
                written: false,
                names: None,
                inherited: false,
            },
            parse,
        }
    }

    /// Documents what applies when the annotation is absent.
    pub const fn default(mut self, default: &'static str) -> Self {
        self.declared.default = Some(default);
        self
    }

    /// Lets the module write this annotation back.
    pub const fn written(mut self) -> Self {
        self.declared.written = true;
        self
    }

    /// Tells policies that the value names a `firewall`, an `address` or a `load-balancer`.
    pub const fn names(mut self, kind: &'static str) -> Self {
        self.declared.names = Some(kind);
        self
    }

    /// The vendor's own controller writes this back, so a value found at a take-over trips no
    /// policy and conflicts with nothing.
    pub const fn inherited(mut self) -> Self {
        self.declared.inherited = true;
        self
    }

    pub const fn key(&self) -> &'static str {
        self.declared.key
    }

    /// The value as written. An empty one counts as absent.
    pub fn raw<'a>(&self, service: &'a Service) -> Option<&'a str> {
        service.annotations.get(self.key()).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The typed value. A malformed one refuses the Service.
    pub fn read(&self, service: &Service, diagnostics: &mut Diagnostics) -> Option<T> {
        let raw = self.raw(service)?;
        let value = (self.parse)(raw);
        if value.is_none() {
            let form = self.declared.form;
            diagnostics.refuse(self.key(), format!("{raw:?} is not valid: expected {form}"));
        }
        value
    }
}

impl Annotation<String> {
    /// An annotation that takes any text.
    pub const fn text(key: &'static str, form: &'static str, meaning: &'static str) -> Self {
        Self::new(key, form, |value| Some(value.to_owned()), meaning)
    }
}
