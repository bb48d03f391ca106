//! The portable annotations in Google's terms.

use wasm_ccm_sdk::Service;
use wasm_ccm_sdk::portable::{Algorithm, Mapped, Native, Wish};

use crate::annotations::{OLD_TYPE, TYPE};
use crate::ownership;

const PASSTHROUGH: &str = "Google's network load balancers pass packets through";

pub fn map(wish: &Wish, service: &Service) -> Mapped {
    Ok(match wish {
        Wish::Internal(internal) if ownership::is_internal_by_class(service) == Some(!internal) => {
            return Err("the Service's loadBalancerClass decides the kind");
        }
        Wish::Internal(internal) => {
            let kind = if *internal { "Internal" } else { "External" };
            [TYPE.key(), OLD_TYPE.key()].map(|key| Native::Annotation(key, kind.to_owned())).into()
        }
        Wish::ProxyProtocol(0) => Vec::new(),
        Wish::ProxyProtocol(_) | Wish::IdleTimeout(_) => return Err(PASSTHROUGH),
        Wish::Algorithm(Algorithm::SourceIp) => vec![Native::ClientIpAffinity],
        Wish::Algorithm(_) => {
            return Err("Google spreads connections by a hash, which may be of source-ip");
        }
        Wish::Address(address) => vec![Native::LoadBalancerIp(address.clone())],
    })
}
