- name: by module
  settings:
    rules:
      - {modules: [civo], default: {wasm-ccm.dev/algorithm: least-connections}}
      - {modules: [gce], default: {wasm-ccm.dev/internal: true}}
  civo: {shows: least_connections}
  gce: {shows: INTERNAL}
- name: a default gives way to the vendor's own annotation
  settings:
    rules:
      - {modules: [civo], default: {wasm-ccm.dev/algorithm: least-connections}}
      - {modules: [gce], default: {wasm-ccm.dev/internal: true}}
  annotations: {kubernetes.civo.com/loadbalancer-algorithm: round_robin, networking.gke.io/load-balancer-type: External}
  civo: {shows: round_robin}
  gce: {shows: targetPools}
- name: a forced value wins
  settings: {rules: [{force: {kubernetes.civo.com/firewall-id: strict, networking.gke.io/load-balancer-type: Internal}}]}
  annotations: {kubernetes.civo.com/firewall-id: open, networking.gke.io/load-balancer-type: External}
  civo: {shows: strict}
  gce: {shows: INTERNAL}
- name: a forced value cannot be dodged under its other name
  settings: {rules: [{force: {kubernetes.civo.com/ipv4-address: front, networking.gke.io/load-balancer-type: Internal}}]}
  annotations: {wasm-ccm.dev/address: 192.0.2.7, wasm-ccm.dev/internal: "false"}
  civo: {denied: conflicts with kubernetes.civo.com/ipv4-address}
  gce: {denied: conflicts with networking.gke.io/load-balancer-type}
- name: another namespace
  settings: {rules: [{namespaces: [shop], force: {wasm-ccm.dev/algorithm: nonsense}}]}
  civo: {}
  gce: {}
