//! The invented cloud of `guests/examples/acme`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Server;

pub const TOKEN: &str = "acme-token-5f1c";
pub const ADMIN_PASSWORD: &str = "acme-password-9d2e";

type Gateways = Arc<Mutex<BTreeMap<String, Value>>>;

pub struct Acme {
    pub server: Server,
    pub gateways: Gateways,
}

impl Acme {
    pub fn start() -> Self {
        let gateways = Gateways::default();
        let router =
            Router::new().route("/v1/gateways/{name}", any(gateway)).with_state(gateways.clone());
        Self { server: Server::start(router), gateways }
    }
}

async fn gateway(
    State(gateways): State<Gateways>,
    Path(name): Path<String>,
    method: Method,
    headers: HeaderMap,
    body: String,
) -> Response {
    if headers.get("authorization").is_none_or(|value| *value != format!("Bearer {TOKEN}")) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let mut gateways = gateways.lock();
    if method == Method::PUT {
        let Ok(settings) = serde_json::from_str(&body) else {
            return StatusCode::BAD_REQUEST.into_response();
        };
        let assigned = json!({"address": "198.51.100.7", "admin_password": ADMIN_PASSWORD});
        gateways.insert(name.clone(), crate::objects::merged(settings, assigned));
    }
    match gateways.get(&name).cloned() {
        // As careless as real clouds can be: the error repeats the credential.
        None => {
            (StatusCode::NOT_FOUND, [("x-caller", TOKEN)], format!("no such gateway for {TOKEN}"))
                .into_response()
        }
        Some(_) if method == Method::DELETE => {
            gateways.remove(&name);
            StatusCode::NO_CONTENT.into_response()
        }
        Some(gateway) => Json(gateway).into_response(),
    }
}
