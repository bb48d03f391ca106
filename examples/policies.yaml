# One of each stock policy. `kubectl apply -f` puts them in force; `translate --policy` reads them too.
apiVersion: v1
kind: ConfigMap
metadata: {name: policy-defaults, namespace: kube-system, labels: {wasm-ccm.dev/policy: defaults}}
data:
  settings: |
    rules:
      - modules: [civo]
        default: {wasm-ccm.dev/idle-timeout: 5m}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: policy-public, namespace: kube-system, labels: {wasm-ccm.dev/policy: restrict-public}}
data:
  settings: |
    exemptNamespaces: [default, ingress-*]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: policy-ports, namespace: kube-system, labels: {wasm-ccm.dev/policy: allowed-ports}}
data:
  settings: |
    ports: [80, 443, 8000-8099]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: policy-references, namespace: kube-system, labels: {wasm-ccm.dev/policy: allowed-annotations}}
data:
  settings: |
    address: [ingress-*]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: policy-owner, namespace: kube-system, labels: {wasm-ccm.dev/policy: owner}}
data:
  policy: cel
  mode: warn
  settings: |
    rules:
      - expression: '!summary.public || "team" in service.labels'
        message: a public load balancer needs an owner
        remedy: add the label team
