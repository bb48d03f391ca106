//! Civo's paths, authentication, region rule and error bodies.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::account::{Account, Refusal};
use super::{API_KEY, CLUSTER_ID, NETWORK_ID, REGION, REPLY_SECRET};
use crate::objects::merged;

const IPS_PER_PAGE: usize = 20;

type Parameters = HashMap<String, String>;

pub fn router(account: Arc<Mutex<Account>>) -> Router {
    Router::new().fallback(handle).layer(DefaultBodyLimit::disable()).with_state(account)
}

async fn handle(
    State(account): State<Arc<Mutex<Account>>>,
    method: Method,
    uri: Uri,
    Query(query): Query<Parameters>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let body: Value = serde_json::from_str(&body).unwrap_or_default();
    let credential =
        headers.get("authorization").and_then(|value| value.to_str().ok()?.split_once(' '));
    let region = query.get("region").map(String::as_str).or(body["region"].as_str());
    let path: Vec<_> = uri.path().split('/').skip(1).collect();
    let result = match credential {
        None => {
            return (StatusCode::UNAUTHORIZED, Json(json!({"result": "requires_authentication"})))
                .into_response();
        }
        Some((scheme, key)) if !scheme.eq_ignore_ascii_case("bearer") || key != API_KEY => {
            Err((401, "authentication_invalid_key"))
        }
        Some(_) if region.is_none_or(|region| !region.eq_ignore_ascii_case(REGION)) => {
            Err((400, "region_unavailable"))
        }
        Some(_) => route(&mut account.lock(), method.as_str(), &path, &query, &body),
    };
    match result {
        Ok(Some(reply)) => Json(reply).into_response(),
        Ok(None) => (StatusCode::NOT_FOUND, "404 page not found").into_response(),
        Err((status, code)) => {
            let failure =
                json!({"code": code, "result": "failed", "reason": code.replace('_', " ")});
            (StatusCode::from_u16(status).unwrap(), Json(failure)).into_response()
        }
    }
}

/// None for a path that the API does not have.
fn route(
    account: &mut Account,
    method: &str,
    path: &[&str],
    query: &Parameters,
    body: &Value,
) -> Result<Option<Value>, Refusal> {
    let success = |()| json!({"result": "success"});
    let ["v2", path @ ..] = path else { return Ok(None) };
    Ok(Some(match (method, path) {
        (_, ["kubernetes", "clusters", id, ..]) if *id != CLUSTER_ID => {
            return Err((404, "database_kubernetes_cluster_not_found"));
        }
        ("GET", ["kubernetes", "clusters", id]) => json!({
            "id": id, "name": account.cluster_name, "network_id": NETWORK_ID, "status": "ACTIVE", "ready": true,
            "instances": instances(account), "pools": [], "kubeconfig": REPLY_SECRET,
        }),
        ("GET", ["kubernetes", "clusters", _, "instances"]) => instances(account),
        ("GET", ["loadbalancers"]) => account.list_balancers().into(),
        ("POST", ["loadbalancers"]) => account.create_balancer(body)?,
        ("GET", ["loadbalancers", id_or_name]) => account.get_balancer(id_or_name)?,
        ("PUT", ["loadbalancers", id]) => account.update_balancer(id, body)?,
        ("DELETE", ["loadbalancers", id]) => account.delete_balancer(id).map(success)?,
        ("GET", ["ips"]) => {
            let page =
                query.get("page").and_then(|page| page.parse().ok()).unwrap_or(1_usize).max(1);
            let items = account.ips.chunks(IPS_PER_PAGE).nth(page - 1).unwrap_or_default();
            json!({"page": page, "per_page": IPS_PER_PAGE, "pages": account.ips.len().div_ceil(IPS_PER_PAGE).max(1), "items": items})
        }
        ("GET", ["ips", id]) => {
            json!(account.ips.iter().find(|ip| ip.id == *id).ok_or((404, "database_ip_find"))?)
        }
        ("POST", ["ips", id, "actions"]) => {
            match ["action", "assign_to_type", "assign_to_id"].map(|key| body[key].as_str()) {
                [Some("assign"), Some("loadbalancer"), Some(balancer)] => {
                    account.assign_ip(id, Some(balancer)).map(success)?
                }
                [Some("unassign"), ..] => account.assign_ip(id, None).map(success)?,
                _ => return Err((400, "parameter_value_missing")),
            }
        }
        ("GET", ["firewalls"]) => account
            .firewalls
            .iter()
            .map(
                |(id, name)| json!({"id": id, "name": name, "network_id": NETWORK_ID, "rules": []}),
            )
            .collect(),
        _ => return Ok(None),
    }))
}

fn instances(account: &Account) -> Value {
    let common = json!({
        "region": REGION, "network_id": NETWORK_ID, "tags": [],
        "initial_password": REPLY_SECRET, "rescue_password": REPLY_SECRET, "civostatsd_token": REPLY_SECRET,
    });
    account.instances.iter().map(|instance| merged(json!(instance), common.clone())).collect()
}
