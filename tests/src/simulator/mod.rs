//! Cloud simulators. Each is an HTTP server on loopback, behind one layer of latency, fault
//! injection and logging. None shares a type with a guest.

pub mod acme;
pub mod civo;
pub mod gce;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio::time::sleep;

#[derive(Debug, Clone)]
pub struct Call {
    pub method: String,
    /// With the query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: String,
}

#[derive(Clone)]
pub enum Effect {
    /// Answers without handling the request.
    Reply(u16, &'static str),
    /// Answers with this status and header, without handling the request.
    ReplyWithHeader(u16, &'static str, String),
    /// Handles the request, then breaks the connection.
    LoseReply,
    /// Handles the request only once the fault is lifted, even if the caller has gone.
    Stall,
}

/// A fault lasts until this is dropped.
#[must_use]
pub struct Fault(#[expect(dead_code, reason = "dropping it lifts the fault")] watch::Sender<()>);

struct Rule {
    /// A prefix of `METHOD /target`, or of `/target` for any method.
    prefix: String,
    remaining: usize,
    effect: Effect,
    lifted: watch::Receiver<()>,
}

#[derive(Default)]
struct Shared {
    latency: Duration,
    rules: Vec<Rule>,
    calls: Vec<Call>,
    in_flight: usize,
    most_in_flight: usize,
}

pub struct Server {
    pub url: String,
    shared: Arc<Mutex<Shared>>,
    _runtime: Runtime,
}

impl Server {
    pub fn start(router: Router) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let shared = Arc::<Mutex<Shared>>::default();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(
            axum::serve(listener, router.layer(from_fn_with_state(shared.clone(), intercept)))
                .into_future(),
        );
        Self { url, shared, _runtime: runtime }
    }

    pub fn set_latency(&self, latency: Duration) {
        self.shared.lock().latency = latency;
    }

    /// Hits every matching request.
    pub fn fail(&self, prefix: &str, effect: Effect) -> Fault {
        self.fail_times(usize::MAX, prefix, effect)
    }

    pub fn fail_times(&self, times: usize, prefix: &str, effect: Effect) -> Fault {
        let (fault, lifted) = watch::channel(());
        self.shared.lock().rules.push(Rule {
            prefix: prefix.to_owned(),
            remaining: times,
            effect,
            lifted,
        });
        Fault(fault)
    }

    pub fn calls(&self) -> Vec<Call> {
        self.shared.lock().calls.clone()
    }

    /// How many calls match, as for a fault.
    pub fn count(&self, prefix: &str) -> usize {
        self.shared.lock().calls.iter().filter(|call| call.matches(prefix)).count()
    }

    /// The method of each call that is not a GET.
    pub fn writes(&self) -> Vec<String> {
        self.shared
            .lock()
            .calls
            .iter()
            .map(|call| call.method.clone())
            .filter(|method| method != "GET")
            .collect()
    }

    pub fn most_in_flight(&self) -> usize {
        self.shared.lock().most_in_flight
    }

    pub fn forget_calls(&self) {
        let mut shared = self.shared.lock();
        (shared.calls, shared.most_in_flight) = (Vec::new(), 0);
    }
}

impl Call {
    fn matches(&self, prefix: &str) -> bool {
        self.target.starts_with(prefix)
            || format!("{} {}", self.method, self.target).starts_with(prefix)
    }
}

async fn intercept(
    State(shared): State<Arc<Mutex<Shared>>>,
    request: Request,
    next: Next,
) -> Response {
    let (parts, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let call = Call {
        method: parts.method.to_string(),
        target: parts.uri.to_string(),
        headers: parts.headers.clone(),
        body: String::from_utf8_lossy(&body).into_owned(),
    };
    let (latency, fault) = {
        let mut shared = shared.lock();
        shared.rules.retain(|rule| rule.remaining > 0 && rule.lifted.has_changed().is_ok());
        let fault = shared.rules.iter_mut().find(|rule| call.matches(&rule.prefix)).map(|rule| {
            rule.remaining -= 1;
            (rule.effect.clone(), rule.lifted.clone())
        });
        shared.calls.push(call);
        shared.in_flight += 1;
        shared.most_in_flight = shared.most_in_flight.max(shared.in_flight);
        (shared.latency, fault)
    };
    // A real server goes on with a request whose caller has gone.
    let work = tokio::spawn(async move {
        sleep(latency).await;
        let response = answer(fault, next.run(Request::from_parts(parts, body.into()))).await;
        shared.lock().in_flight -= 1;
        response
    });
    work.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

async fn answer(
    fault: Option<(Effect, watch::Receiver<()>)>,
    handle: impl Future<Output = Response>,
) -> Response {
    let status = |code| StatusCode::from_u16(code).unwrap();
    match fault {
        None => handle.await,
        Some((Effect::Reply(code, body), _)) => (status(code), body).into_response(),
        Some((Effect::ReplyWithHeader(code, name, value), _)) => {
            (status(code), [(name, value)]).into_response()
        }
        Some((Effect::LoseReply, _)) => {
            handle.await;
            Body::from_stream(futures::stream::iter([Err::<String, _>("lost")])).into_response()
        }
        Some((Effect::Stall, mut lifted)) => {
            lifted.changed().await.ok();
            handle.await
        }
    }
}
