//! Does what a Service's annotation `do` says, within the sandbox's rules or against them. If
//! that returns, its result becomes the condition `Did`.

use std::hint::black_box;
use std::time::Duration;

use wasm_ccm_sdk::{
    Change, Cluster, Condition, Context, Description, Diagnostics, Goal, Impact, Member, ObjectRef,
    ObjectWrite, Outcome, Plan, Provider, Report, Request, Result, Service, Summary, Translation,
};

#[allow(unsafe_code, reason = "the canonical ABI")]
mod wasi {
    wit_bindgen::generate!({
        inline: "
            package test:wasi;
            package wasi:cli@0.2.0 {
                interface environment { get-environment: func() -> list<tuple<string, string>>; }
            }
            world imports { import wasi:cli/environment@0.2.0; }
        ",
        generate_all,
    });
}

pub struct Unruly;

wasm_ccm_sdk::export_provider!(Unruly);

fn order(service: &Service) -> (&str, &str) {
    let text = service.annotations.get("do").map_or("", String::as_str);
    text.split_once(' ').unwrap_or((text, ""))
}

fn gateway(method: &str, name: &str) -> Request {
    Request::new("api", method, &["v1", "gateways", name]).json(&[""; 0])
}

fn config_map(place: &str) -> ObjectRef {
    let (namespace, name) = place.split_once('/').expect("NAMESPACE/NAME");
    ObjectRef::new("ConfigMap", namespace, name)
}

fn show(request: Request, context: Context) -> Result<String> {
    context
        .cloud
        .send(request)
        .map(|reply| format!("{} {} {:?}", reply.status, reply.body, reply.headers))
}

impl Provider for Unruly {
    type Spec = String;
    type Observed = String;
    type Step = ();

    fn describe() -> Description {
        Description { name: "unruly", version: "1", conditions: &["Did"], ..Description::default() }
    }

    fn translate(
        service: &Service,
        _: &dyn Cluster,
        diagnostics: &mut Diagnostics,
    ) -> Option<Translation<String>> {
        if let ("return-mib", size) = order(service) {
            diagnostics.warn("do", "x".repeat(size.parse::<usize>().ok()? << 20));
        }
        let spec = String::new();
        let summary = Summary { public: false, listeners: Vec::new(), source_ranges: Vec::new() };
        Some(Translation {
            group: service.annotations.get("group").cloned(),
            spec,
            summary,
            fragile: Vec::new(),
        })
    }

    fn observe(member: &Member<String>, context: Context) -> Result<String> {
        let Context { cloud, cluster } = context;
        let (verb, argument) = order(&member.service);
        let number = || argument.parse::<usize>().expect("a number");
        Ok(match verb {
            _ if !matches!(member.goal, Goal::Serve(_)) => String::new(),
            "loop" => loop {
                black_box(());
            },
            "allocate-mib" => {
                black_box(Vec::<u8>::with_capacity(number() << 20)).capacity().to_string()
            }
            "panic" => panic!("{argument}"),
            "fail" => return Err(wasm_ccm_sdk::Error::Input(argument.to_owned())),
            "requests" => {
                cloud.send_all(&vec![gateway("GET", "flood"); number()]).len().to_string()
            }
            "sleep" => {
                (0..number()).for_each(|_| cloud.sleep(Duration::from_millis(15)));
                argument.to_owned()
            }
            "get" => show(gateway("GET", argument), context)?,
            "parameter" => {
                let (name, value) = argument.split_once(' ').expect("NAME VALUE");
                show(gateway("GET", "any").query(name, value), context)?
            }
            "get-path" => {
                show(Request::new("api", "GET", &argument.split(' ').collect::<Vec<_>>()), context)?
            }
            "get-from" => show(Request::new(argument, "GET", &["version"]), context)?,
            "header" => show(gateway("GET", "any").header(argument, "mine"), context)?,
            "write-early" => show(gateway("PUT", "early"), context)?,
            "read-object" => cluster.get_object(&config_map(argument)).unwrap_or_default(),
            "list-kind" => cluster.list_objects(argument, "shared", &[]).len().to_string(),
            "setting" => format!("{:?}", cluster.setting(argument)),
            "environment" => format!("{:?}", wasi::wasi::cli::environment::get_environment()),
            _ => String::new(),
        })
    }

    fn plan(member: &Member<String>, _: &String) -> Result<Plan<()>> {
        let mut plan = Plan::default();
        match order(&member.service) {
            _ if !matches!(member.goal, Goal::Serve(_)) => {}
            ("write" | "create-object" | "patch-object", _) => {
                plan.push((), [Change::update("it", Impact::Safe)])
            }
            ("finalizer", name) => plan.finalizers.push(name.to_owned()),
            _ => {}
        }
        Ok(plan)
    }

    fn apply(
        member: &Member<String>,
        _: Vec<()>,
        did: &mut String,
        context: Context,
    ) -> Result<()> {
        let (verb, argument) = order(&member.service);
        let (place, body) = argument.split_once(' ').unwrap_or((argument, "{}"));
        match verb {
            "write" => *did = show(gateway(argument, "late"), context)?,
            "create-object" => context
                .cloud
                .write_object(&config_map(place), &ObjectWrite::Create(body.to_owned()))?,
            _ => context
                .cloud
                .write_object(&config_map(place), &ObjectWrite::Patch(body.to_owned()))?,
        }
        Ok(())
    }

    fn report(member: &Member<String>, did: &String) -> Report {
        let mut report = Report::new(Outcome::Done);
        let message = did.clone();
        report.conditions.push(Condition {
            kind: "Did".to_owned(),
            holds: true,
            reason: "Done".to_owned(),
            message,
        });
        if let ("annotate", key) = order(&member.service) {
            report.annotations.push((key.to_owned(), Some("mine".to_owned())));
        }
        report
    }

    fn observe_group(members: &[Member<String>], context: Context) -> Vec<Result<String>> {
        let observe = |member: &Member<String>| match order(&member.service) {
            ("count-members", _) => Ok(members.len().to_string()),
            _ => Self::observe(member, context),
        };
        members.iter().map(observe).collect()
    }
}
