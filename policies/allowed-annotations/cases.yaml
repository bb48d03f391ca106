- {name: nothing is named, civo: {}, gce: {}}
- name: a firewall
  annotations: {kubernetes.civo.com/firewall-id: open}
  civo: {denied: may not name a firewall}
  gce: {}
- name: a firewall that Civo's controller wrote back
  annotations: {kubernetes.civo.com/firewall-id: open, kubernetes.civo.com/loadbalancer-id: 7c1f}
  civo: {}
  gce: {}
- name: the portable address
  annotations: {wasm-ccm.dev/address: 192.0.2.7}
  civo: {denied: may not name an address}
  gce: {denied: may not name an address}
- name: the spec's address
  spec: {loadBalancerIP: 192.0.2.7}
  civo: {denied: may not name an address}
  gce: {denied: may not name an address}
- name: an allowed namespace
  settings: {address: [default]}
  annotations: {wasm-ccm.dev/address: 192.0.2.7}
  civo: {shows: 192.0.2.7}
  gce: {shows: 192.0.2.7}
- name: a listed key
  settings: {annotations: {cloud.google.com/network-tier: [shop]}}
  annotations: {cloud.google.com/network-tier: Standard}
  civo: {denied: may not set this annotation}
  gce: {denied: may not set this annotation}
