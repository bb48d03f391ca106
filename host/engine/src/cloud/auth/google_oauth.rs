//! Google's access tokens: from the metadata server, a key file, or a token service.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::{Client, RequestBuilder, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::cloud::Sources;
use crate::model::grant::GoogleOauthSources;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const DEFAULT_TOKEN_URI: &str = "https://oauth2.googleapis.com/token";
/// A token is renewed this long before it expires, or halfway if that is sooner.
const MARGIN: Duration = Duration::from_secs(60);
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(1);

pub struct GoogleOauth {
    mode: Mode,
    metadata_url: String,
    /// No proxy can reach the metadata server.
    direct: Client,
    client: Client,
    held: Mutex<Option<(Result<SecretString, String>, Instant)>>,
}

enum Mode {
    Metadata,
    KeyFile(String),
    Service { url: String, body: SecretString, limiter: DefaultDirectRateLimiter },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum KeyFile {
    ServiceAccount {
        client_email: String,
        private_key: String,
        private_key_id: Option<String>,
        token_uri: Option<String>,
    },
    AuthorizedUser {
        client_id: String,
        client_secret: String,
        refresh_token: String,
        token_uri: Option<String>,
    },
}

impl GoogleOauth {
    pub async fn new(
        places: &GoogleOauthSources,
        sources: &Sources<'_>,
        client: &Client,
    ) -> Result<Self> {
        let mode = match sources.find(&places.token_url).await? {
            None => Mode::Metadata,
            Some(url) if url == "nil" => {
                sources.find(&places.key_file).await?.map_or(Mode::Metadata, Mode::KeyFile)
            }
            Some(url) => {
                let quota = Quota::with_period(Duration::from_secs(20))
                    .zip(NonZeroU32::new(3))
                    .expect("not zero");
                let body = sources.find(&places.token_body).await?.unwrap_or_default().into();
                Mode::Service {
                    url,
                    body,
                    limiter: RateLimiter::direct(quota.0.allow_burst(quota.1)),
                }
            }
        };
        if let Mode::KeyFile(path) = &mode {
            read_key_file(path)?;
        }
        let direct = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .timeout(Duration::from_secs(10));
        let metadata = sources.require("the metadata server", &places.metadata_url).await?;
        Ok(Self {
            mode,
            metadata_url: format!("{metadata}/instance/service-accounts/default/token"),
            direct: direct.tls_certs_only([]).build()?,
            client: client.clone(),
            held: Mutex::default(),
        })
    }

    /// Requests that ask together share one fetch.
    pub async fn token(&self) -> Result<SecretString> {
        let mut held = self.held.lock().await;
        if held.as_ref().is_none_or(|(_, until)| *until <= Instant::now()) {
            *held = Some(match self.fetch().await {
                Ok((token, life)) => {
                    (Ok(token.into()), Instant::now() + (life - MARGIN.min(life / 2)))
                }
                Err(cause) => (Err(format!("{cause:#}")), Instant::now() + FAILURE_KEPT_FOR),
            });
        }
        held.as_ref()
            .expect("set above")
            .0
            .clone()
            .map_err(|cause| anyhow!("could not get a token: {cause}"))
    }

    pub async fn forget(&self) {
        self.held.lock().await.take_if(|(token, _)| token.is_ok());
    }

    async fn fetch(&self) -> Result<(String, Duration)> {
        let from_metadata =
            || oauth_token(self.direct.get(&self.metadata_url).header("metadata-flavor", "Google"));
        match &self.mode {
            Mode::Metadata => from_metadata().await.context("the metadata server"),
            // Read each time, so that a rotated key is picked up.
            Mode::KeyFile(path) => oauth_token(self.exchange(read_key_file(path)?)?)
                .await
                .context("the key's token_uri"),
            Mode::Service { url, body, limiter } => {
                #[derive(Deserialize)]
                #[serde(rename_all = "camelCase")]
                struct Reply {
                    access_token: String,
                    expire_time: String,
                }
                ensure!(limiter.check().is_ok(), "token-url may be asked only once in 20 s");
                let (own, _) = from_metadata().await.context("the metadata server")?;
                let request = self
                    .client
                    .post(url)
                    .bearer_auth(own)
                    .header("content-type", "application/json");
                let reply: Reply = ask(request.body(body.expose_secret().to_owned()))
                    .await
                    .context("token-url")?;
                let life = Timestamp::now().duration_until(reply.expire_time.parse()?);
                Ok((reply.access_token, life.try_into().unwrap_or_default()))
            }
        }
    }

    fn exchange(&self, key: KeyFile) -> Result<RequestBuilder> {
        let uri = |uri: Option<String>| uri.unwrap_or_else(|| DEFAULT_TOKEN_URI.to_owned());
        Ok(match key {
            KeyFile::ServiceAccount { client_email, private_key, private_key_id, token_uri } => {
                let (uri, now) = (uri(token_uri), Timestamp::now().as_second());
                let claims = json!({"iss": client_email, "scope": SCOPE, "aud": uri, "iat": now, "exp": now + 3600});
                let key = EncodingKey::from_rsa_pem(private_key.as_bytes())
                    .context("private_key is not an RSA key")?;
                let assertion = jsonwebtoken::encode(
                    &Header { kid: private_key_id, ..Header::new(Algorithm::RS256) },
                    &claims,
                    &key,
                )?;
                let grant_type = "urn:ietf:params:oauth:grant-type:jwt-bearer";
                self.client.post(uri).form(&[("grant_type", grant_type), ("assertion", &assertion)])
            }
            KeyFile::AuthorizedUser { client_id, client_secret, refresh_token, token_uri } => {
                self.client.post(uri(token_uri)).form(&[
                    ("grant_type", "refresh_token"),
                    ("client_id", &client_id),
                    ("client_secret", &client_secret),
                    ("refresh_token", &refresh_token),
                ])
            }
        })
    }
}

/// Errors quote nothing of the file.
fn read_key_file(path: &str) -> Result<KeyFile> {
    let bytes = std::fs::read(path).with_context(|| format!("the key file {path}"))?;
    let key = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).ok();
    key.with_context(|| {
        format!("the key file {path} is not JSON of type service_account or authorized_user")
    })
}

async fn oauth_token(request: RequestBuilder) -> Result<(String, Duration)> {
    #[derive(Deserialize)]
    struct Reply {
        access_token: String,
        expires_in: u32,
    }
    let reply: Reply = ask(request).await?;
    Ok((reply.access_token, Duration::from_secs(reply.expires_in.into())))
}

/// Errors quote nothing of the reply, which may hold a token.
async fn ask<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    let reply = request.send().await.map_err(reqwest::Error::without_url)?;
    ensure!(reply.status().is_success(), "HTTP {}", reply.status());
    serde_json::from_slice(&reply.bytes().await.map_err(reqwest::Error::without_url)?)
        .ok()
        .context("its reply holds no token")
}
