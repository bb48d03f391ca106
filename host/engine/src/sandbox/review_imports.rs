//! The host's side of `review` in `wit/policy.wit`.

use std::sync::Arc;

use wasmtime::{Result, bail};

use super::bindings::policy::wasm_ccm::module::review::Host;
use super::state::State;
use crate::model::wit::Summary;

/// What a policy may know besides its subject.
#[derive(Clone, Default)]
pub struct Review {
    pub settings: Arc<str>,
    pub namespace_labels: Vec<(String, String)>,
    pub module: String,
    pub references: Vec<(String, String)>,
    pub mutated: Vec<String>,
    /// The spec and the summary, in `validate`.
    pub exposure: Option<(Arc<str>, Summary)>,
}

impl State {
    fn review(&self) -> Result<&Review> {
        let Some(review) = &self.review else { bail!("it used the interface for policies") };
        Ok(review)
    }

    fn translated(&self) -> Result<&(Arc<str>, Summary)> {
        let Some(exposure) = &self.review()?.exposure else {
            bail!("it asked for the translation outside validate")
        };
        Ok(exposure)
    }
}

impl Host for State {
    fn settings(&mut self) -> Result<String> {
        Ok(self.review()?.settings.to_string())
    }

    fn namespace_labels(&mut self) -> Result<Vec<(String, String)>> {
        Ok(self.review()?.namespace_labels.clone())
    }

    fn module(&mut self) -> Result<String> {
        Ok(self.review()?.module.clone())
    }

    fn references(&mut self) -> Result<Vec<(String, String)>> {
        Ok(self.review()?.references.clone())
    }

    fn mutated(&mut self) -> Result<Vec<String>> {
        Ok(self.review()?.mutated.clone())
    }

    fn spec(&mut self) -> Result<String> {
        Ok(self.translated()?.0.to_string())
    }

    fn exposure(&mut self) -> Result<Summary> {
        Ok(self.translated()?.1.clone())
    }
}
