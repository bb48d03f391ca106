//! Takes AdmissionReviews over HTTPS.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use k8s_openapi::api::core::v1 as api;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::Webhook;
use super::verdict::Verdict;
use crate::model::Service;

/// Two objects of the largest size that the API server takes.
const MOST_BODY_BYTES: usize = 7 << 20;
/// Anyone in the cluster can connect, and must not be able to starve the controller.
const MOST_CONNECTIONS: usize = 64;
const MOST_REVIEWS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection, so that it never picks a closing one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
struct Review {
    request: Admission,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Admission {
    uid: String,
    sub_resource: Option<String>,
    object: Option<Value>,
    old_object: Option<Value>,
}

pub async fn serve(listener: TcpListener, tls: TlsAcceptor, webhook: Arc<Webhook>) {
    let (connections, reviews) =
        (Arc::new(Semaphore::new(MOST_CONNECTIONS)), Arc::new(Semaphore::new(MOST_REVIEWS)));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        // Closing at once lets the API server go on without us.
        let Ok(permit) = connections.clone().try_acquire_owned() else { continue };
        let (tls, webhook, reviews) = (tls.clone(), webhook.clone(), reviews.clone());
        tokio::spawn(async move {
            let _permit = permit;
            stream.set_nodelay(true).ok();
            let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(stream)).await else { return };
            let service = service_fn(|request| async {
                let _turn = reviews.acquire().await;
                Ok::<_, Infallible>(respond(
                    timeout(PATIENCE, review(&webhook, request))
                        .await
                        .unwrap_or_else(|late| Err(late.into())),
                ))
            });
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new())
                .header_read_timeout(IDLE_TIMEOUT)
                .serve_connection(TokioIo::new(stream), service)
                .await
                .ok();
        });
    }
}

async fn review(webhook: &Webhook, request: Request<Incoming>) -> Result<Value> {
    let body = Limited::new(request.into_body(), MOST_BODY_BYTES)
        .collect()
        .await
        .map_err(|cause| anyhow!(cause))?;
    let Review { request } = serde_json::from_slice(&body.to_bytes())?;
    let service = |object: Option<Value>| {
        serde_json::from_value::<api::Service>(object?).ok().map(Service::from)
    };
    let is_the_service_itself = request.sub_resource.is_none_or(|it| it.is_empty());
    let verdict = match service(request.object).filter(|_| is_the_service_itself) {
        Some(new) => webhook.judge(&new, service(request.old_object).as_ref()).await,
        None => Verdict::default(),
    };

    let mut response = json!({"uid": request.uid, "allowed": verdict.denials.is_empty()});
    // The API server drops a warning that holds a control character.
    response["warnings"] =
        verdict.warnings.iter().map(|it| it.replace(char::is_control, " ")).collect();
    if !verdict.denials.is_empty() {
        response["status"] =
            json!({"code": 403, "reason": "Forbidden", "message": verdict.denials.join("; ")});
    }
    if !verdict.audits.is_empty() {
        response["auditAnnotations"] = json!({"policies": verdict.audits.join("; ")});
    }
    Ok(
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    )
}

fn respond(review: Result<Value>) -> Response<String> {
    let response = match review {
        Ok(review) => Response::builder()
            .header(header::CONTENT_TYPE, "application/json")
            .body(review.to_string()),
        Err(cause) => Response::builder()
            .status(StatusCode::BAD_REQUEST)
            .body(format!("not an AdmissionReview: {cause}\n")),
    };
    response.expect("the parts are constants")
}
