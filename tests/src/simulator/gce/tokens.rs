//! The metadata server, and the services that give out access tokens.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Form, Json};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use parking_lot::Mutex;
use rcgen::KeyPair;
use serde_json::{Value, json};

use super::{Compute, PROJECT, PROJECT_NUMBER, ZONES};

pub const TOKEN_PREFIX: &str = "ya29.simulated-";
/// What the service at `/token` takes.
pub const TOKEN_BODY: &str = "token-body-4c1d";
const ACCOUNT: &str = "ccm@p1.iam.gserviceaccount.com";

static KEY: LazyLock<KeyPair> =
    LazyLock::new(|| KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap());

pub struct Tokens {
    pub lifetime: Duration,
    /// The only issuer whose tokens Compute takes: `metadata`, `key` or `service`.
    pub trusted: &'static str,
    issued: Vec<(String, Instant)>,
}

impl Tokens {
    pub(super) fn new() -> Self {
        Self { lifetime: Duration::from_secs(3600), trusted: "metadata", issued: Vec::new() }
    }

    /// A service account's key file, for the simulator at this URL.
    pub fn key_file(url: &str) -> String {
        let token_uri = format!("{url}/oauth2/token");
        json!({"type": "service_account", "client_email": ACCOUNT, "private_key": KEY.serialize_pem(), "private_key_id": "k1", "token_uri": token_uri})
            .to_string()
    }

    pub fn revoke_all(&mut self) {
        self.issued.clear();
    }

    pub(super) fn admits(&self, headers: &HeaderMap, issuer: &str) -> bool {
        let token = headers
            .get("authorization")
            .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let is_current = |token| {
            self.issued.iter().any(|(issued, until)| issued == token && *until > Instant::now())
        };
        token.is_some_and(|token| {
            token.starts_with(&format!("{TOKEN_PREFIX}{issuer}")) && is_current(token)
        })
    }

    fn issue(&mut self, issuer: &str) -> Value {
        let token = format!("{TOKEN_PREFIX}{issuer}-{}", uuid::Uuid::new_v4());
        self.issued.push((token.clone(), Instant::now() + self.lifetime));
        json!({"access_token": token, "expires_in": self.lifetime.as_secs(), "token_type": "Bearer"})
    }
}

type Shared = State<Arc<Mutex<Compute>>>;

pub async fn metadata(
    State(compute): Shared,
    Path(path): Path<String>,
    headers: HeaderMap,
) -> Response {
    if headers.get("metadata-flavor").is_none_or(|flavor| flavor != "Google") {
        return StatusCode::FORBIDDEN.into_response();
    }
    let text = match path.as_str() {
        "project/project-id" => PROJECT.to_owned(),
        "instance/zone" => format!("projects/{PROJECT_NUMBER}/zones/{}", ZONES[0]),
        "instance/network-interfaces/0/network" => {
            format!("projects/{PROJECT_NUMBER}/networks/default")
        }
        "instance/service-accounts/default/token" => {
            compute.lock().tokens.issue("metadata").to_string()
        }
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    ([("metadata-flavor", "Google")], text).into_response()
}

/// What `token-url` names.
pub async fn service(State(compute): Shared, headers: HeaderMap, body: String) -> Response {
    let tokens = &mut compute.lock().tokens;
    if !tokens.admits(&headers, "metadata") || body != TOKEN_BODY {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let expires = jiff::Timestamp::now() + tokens.lifetime;
    Json(json!({"accessToken": tokens.issue("service")["access_token"], "expireTime": expires.to_string()})).into_response()
}

/// Takes a JWT that the key file's key has signed.
pub async fn oauth(
    State(compute): Shared,
    headers: HeaderMap,
    Form(form): Form<HashMap<String, String>>,
) -> Response {
    let mut validation = Validation::new(Algorithm::RS256);
    validation
        .set_audience(&[format!("http://{}/oauth2/token", headers["host"].to_str().unwrap())]);
    validation.set_issuer(&[ACCOUNT]);
    let key = DecodingKey::from_rsa_pem(KEY.public_key_pem().as_bytes()).unwrap();
    let claims = form
        .get("assertion")
        .and_then(|jwt| jsonwebtoken::decode::<Value>(jwt, &key, &validation).ok());
    let is_valid = form
        .get("grant_type")
        .is_some_and(|it| it == "urn:ietf:params:oauth:grant-type:jwt-bearer")
        && claims.is_some_and(|it| {
            it.claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
        });
    if !is_valid {
        return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))).into_response();
    }
    Json(compute.lock().tokens.issue("key")).into_response()
}
