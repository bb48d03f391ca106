- {name: open by default, civo: {denied: open to every source}, gce: {denied: open to every source}}
- name: restricted sources count only where the cloud enforces them
  spec: {loadBalancerSourceRanges: [203.0.113.0/24]}
  civo: {denied: does not enforce its source ranges}
  gce: {}
- name: two halves
  spec: {loadBalancerSourceRanges: [0.0.0.0/1, 128.0.0.0/1]}
  civo: {denied: open to every source}
  gce: {denied: open to every source}
- name: everything but multicast
  spec: {loadBalancerSourceRanges: [0.0.0.0/1, 128.0.0.0/2, 192.0.0.0/3]}
  civo: {denied: open to every source}
  gce: {denied: open to every source}
- name: all of IPv6
  spec: {loadBalancerSourceRanges: ["::/0"]}
  civo: {denied: open to every source}
  gce: {denied: would admit nobody}
- name: internal
  annotations: {wasm-ccm.dev/internal: "true"}
  civo: {denied: not supported by this cloud}
  gce: {}
- {name: exempt, settings: {exemptNamespaces: [def*]}, civo: {}, gce: {}}
- name: another namespace is exempt
  settings: {exemptNamespaces: [def]}
  civo: {denied: have the namespace default exempted}
  gce: {denied: have the namespace default exempted}
