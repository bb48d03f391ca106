//! Adds an endpoint's credential to its requests.

use anyhow::Result;
use reqwest::RequestBuilder;
use secrecy::{ExposeSecret, SecretString};

use super::Sources;
use crate::model::grant::Auth;

pub enum Signer {
    Anonymous,
    Bearer(SecretString),
}

impl Signer {
    pub async fn new(auth: Option<&Auth>, sources: &Sources<'_>) -> Result<Self> {
        Ok(match auth {
            None => Self::Anonymous,
            Some(Auth::Bearer(source)) => {
                Self::Bearer(sources.require("the token", source).await?.into())
            }
        })
    }

    pub fn sign(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::Anonymous => request,
            Self::Bearer(token) => request.bearer_auth(token.expose_secret()),
        }
    }

    /// Blanks the credential where a cloud has echoed it.
    pub fn hide(&self, text: String) -> String {
        match self {
            Self::Bearer(token) if text.contains(token.expose_secret()) => {
                text.replace(token.expose_secret(), "[redacted]")
            }
            _ => text,
        }
    }
}
