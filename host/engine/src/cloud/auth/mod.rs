//! Adds an endpoint's credential to its requests. A scheme is one file.

mod cloudstack_hmac;
mod google_oauth;
mod tencent_tc3;

use anyhow::Result;
use jiff::Timestamp;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Client, Request};
use secrecy::{ExposeSecret, SecretString};

use super::Sources;
use crate::model::grant::Auth;
use google_oauth::GoogleOauth;

pub enum Signer {
    Anonymous,
    Bearer(SecretString),
    GoogleOauth(Box<GoogleOauth>),
    TencentTc3 { service: String, id: SecretString, key: SecretString },
    CloudstackHmac { api_key: SecretString, secret_key: SecretString },
}

impl Signer {
    pub async fn new(auth: Option<&Auth>, sources: &Sources<'_>, client: &Client) -> Result<Self> {
        let secret =
            async |what, source| sources.require(what, source).await.map(SecretString::from);
        Ok(match auth {
            None => Self::Anonymous,
            Some(Auth::Bearer(source)) => Self::Bearer(secret("the token", source).await?),
            Some(Auth::GoogleOauth(places)) => {
                Self::GoogleOauth(GoogleOauth::new(places, sources, client).await?.into())
            }
            Some(Auth::TencentTc3 { service, id, key }) => Self::TencentTc3 {
                service: service.clone(),
                id: secret("the key's id", id).await?,
                key: secret("the key", key).await?,
            },
            Some(Auth::CloudstackHmac { api_key, secret_key }) => Self::CloudstackHmac {
                api_key: secret("the API key", api_key).await?,
                secret_key: secret("the secret key", secret_key).await?,
            },
        })
    }

    /// Gives what the request now holds that a reply must not show.
    pub async fn sign(&self, request: &mut Request) -> Result<Vec<SecretString>> {
        let now = Timestamp::now();
        let token = match self {
            Self::Anonymous => return Ok(Vec::new()),
            Self::Bearer(token) => token.clone(),
            Self::GoogleOauth(source) => source.token().await?,
            Self::TencentTc3 { service, id, key } => {
                let signature = tencent_tc3::sign(
                    request,
                    service,
                    id.expose_secret(),
                    key.expose_secret(),
                    now,
                )?;
                return Ok(vec![id.clone(), key.clone(), signature.into()]);
            }
            Self::CloudstackHmac { api_key, secret_key } => {
                let signature = cloudstack_hmac::sign(
                    request,
                    api_key.expose_secret(),
                    secret_key.expose_secret(),
                    now,
                )?;
                return Ok(vec![api_key.clone(), secret_key.clone(), signature.into()]);
            }
        };
        authorize(request, &format!("Bearer {}", token.expose_secret()))?;
        Ok(vec![token])
    }

    /// The cloud has answered 401, so a token that can be renewed is not used again.
    pub async fn note_rejection(&self) {
        if let Self::GoogleOauth(source) = self {
            source.forget().await;
        }
    }
}

fn authorize(request: &mut Request, credential: &str) -> Result<()> {
    let mut value = HeaderValue::try_from(credential)?;
    value.set_sensitive(true);
    request.headers_mut().insert(AUTHORIZATION, value);
    Ok(())
}
