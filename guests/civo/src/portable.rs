//! The portable annotations in Civo's terms.

use wasm_ccm_sdk::portable::{Algorithm, Mapped, Native, Wish};

use crate::annotations::{ALGORITHM, CLIENT_TIMEOUT, PROXY_PROTOCOL, RESERVED_IP, SERVER_TIMEOUT};

pub fn map(wish: &Wish) -> Mapped {
    let set = |key, value: &str| Native::Annotation(key, value.to_owned());
    Ok(match wish {
        Wish::Internal(false) => Vec::new(),
        Wish::Internal(true) => return Err("every Civo load balancer has a public address"),
        Wish::ProxyProtocol(version) => vec![set(
            PROXY_PROTOCOL.key(),
            ["", "send-proxy", "send-proxy-v2"][usize::from(*version)],
        )],
        Wish::Algorithm(Algorithm::RoundRobin) => vec![set(ALGORITHM.key(), "round_robin")],
        Wish::Algorithm(Algorithm::LeastConnections) => {
            vec![set(ALGORITHM.key(), "least_connections")]
        }
        Wish::Algorithm(Algorithm::SourceIp) => {
            return Err("Civo has round-robin and least-connections");
        }
        Wish::IdleTimeout(timeout) => {
            vec![set(SERVER_TIMEOUT.key(), timeout), set(CLIENT_TIMEOUT.key(), timeout)]
        }
        Wish::Address(address) => vec![set(RESERVED_IP.key(), address)],
    })
}
