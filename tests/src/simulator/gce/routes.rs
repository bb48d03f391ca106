//! Compute's paths, authentication, filters and paging.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use regex_lite::Regex;
use serde_json::{Value, json};

use super::errors::{Checked, Problem};
use super::project::{Compute, last, link, parent};
use super::{HOST_PROJECT, PROJECT, PROJECT_NUMBER, discovery, tokens};
use crate::objects::merged;

type Parameters = HashMap<String, String>;

pub fn router(compute: Arc<Mutex<Compute>>) -> Router {
    Router::new()
        .route("/computeMetadata/v1/{*path}", get(tokens::metadata))
        .route("/token", post(tokens::service))
        .route("/oauth2/token", post(tokens::oauth))
        .route("/compute/v1/{*path}", any(handle))
        .layer(DefaultBodyLimit::disable())
        .with_state(compute)
}

async fn handle(
    State(compute): State<Arc<Mutex<Compute>>>,
    method: Method,
    Path(path): Path<String>,
    Query(query): Query<Parameters>,
    headers: HeaderMap,
    body: String,
) -> Response {
    if last(&path) == "wait" {
        let ends =
            compute.lock().operations.iter().find(|it| it.path == parent(&path)).map(|it| it.ends);
        tokio::time::sleep_until(ends.unwrap_or_else(std::time::Instant::now).into()).await;
    }
    let body = serde_json::from_str(&body).unwrap_or_default();
    let checked = discovery::check(method.as_str(), &path, &query, &body);
    let mut compute = compute.lock();
    compute.finish_due_operations();
    let result = match checked {
        Err(why) => {
            compute.violations.push(format!("{method} {path}: {why}"));
            Err(Problem::new(400, "invalid", "", why))
        }
        Ok(()) if !compute.tokens.admits(&headers, compute.tokens.trusted) => {
            Err(Problem::new(401, "authError", "", "Invalid Credentials".to_owned()))
        }
        Ok(()) => route(
            &mut compute,
            method.as_str(),
            &path.replace(&format!("projects/{PROJECT_NUMBER}"), &format!("projects/{PROJECT}")),
            &query,
            body,
        ),
    };
    match result {
        Ok(reply) => Json(reply).into_response(),
        Err(problem) => {
            (StatusCode::from_u16(problem.status).unwrap(), Json(problem.body())).into_response()
        }
    }
}

fn route(
    compute: &mut Compute,
    method: &str,
    path: &str,
    query: &Parameters,
    body: Value,
) -> Checked<Value> {
    let segments: Vec<_> = path.split('/').collect();
    if ![PROJECT, HOST_PROJECT].contains(&segments[1]) {
        return Err(Problem::not_found(&segments[..2].join("/")));
    }
    let within_scope = match &segments[2..] {
        [] => {
            return Ok(
                json!({"name": segments[1], "commonInstanceMetadata": {"items": [{"key": "ssh-keys"}]}}),
            );
        }
        ["global", rest @ ..] | ["regions" | "zones", _, rest @ ..] if !rest.is_empty() => rest,
        rest => rest,
    };
    let request_id = query.get("requestId");
    match (method, within_scope) {
        (_, ["operations", name, ..]) => {
            let scope = path.split("/operations/").next().unwrap();
            let operation = compute
                .operations
                .iter()
                .find(|it| it.path == format!("{scope}/operations/{name}"));
            operation.map(|operation| operation.show()).ok_or_else(|| Problem::not_found(path))
        }
        ("GET", [_]) => page(compute.list(path), query, compute.page_size),
        ("GET", _) => compute.get(path),
        ("POST", [_, _, "listInstances"]) => {
            compute.get(parent(path))?;
            let members = compute.members.get(parent(path)).into_iter().flatten();
            page(
                members
                    .map(|member| json!({"instance": link(member), "status": "RUNNING"}))
                    .collect(),
                query,
                compute.page_size,
            )
        }
        ("POST", [_]) => compute.write(
            "insert",
            &format!("{path}/{}", body["name"].as_str().unwrap_or_default()),
            body,
            request_id,
        ),
        ("POST", [_, _, verb]) => compute.write(verb, parent(path), body, request_id),
        ("PUT", _) => compute.write("update", path, body, request_id),
        _ => compute.write(&method.to_lowercase(), path, body, request_id),
    }
}

fn page(mut items: Vec<Value>, query: &Parameters, page_size: usize) -> Checked<Value> {
    let filter = query.get("filter").map_or("", String::as_str);
    let terms = filter
        .strip_prefix('(')
        .and_then(|it| it.strip_suffix(')'))
        .map_or(vec![filter], |it| it.split(") (").collect());
    for term in terms.into_iter().filter(|term| !term.is_empty()) {
        let invalid =
            || Problem::invalid("filter", &filter.into(), "Invalid list filter expression.");
        let [field, operator @ ("eq" | "ne"), pattern] =
            term.splitn(3, ' ').collect::<Vec<_>>()[..]
        else {
            return Err(invalid());
        };
        let pattern = Regex::new(&format!("^(?:{pattern})$")).map_err(|_| invalid())?;
        items.retain(|item| {
            pattern.is_match(item[field].as_str().unwrap_or_default()) == (operator == "eq")
        });
    }
    let number = |name: &str| query.get(name).and_then(|text| text.parse::<usize>().ok());
    let start = number("pageToken").unwrap_or(0).min(items.len());
    let end = (start
        + number("maxResults").filter(|&most| most > 0).unwrap_or(page_size).min(page_size))
    .min(items.len());
    let token = (end < items.len()).then(|| end.to_string());
    Ok(merged(
        json!({"kind": "compute#list"}),
        json!({"items": (start < end).then(|| &items[start..end]), "nextPageToken": token}),
    ))
}
